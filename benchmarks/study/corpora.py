"""The corpora in one form, from the local samples or from the full downloads."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from benchmarks.data import read_table
from sklearn_fairda import datasets

HATE_SPEECH_ROWS = 8000
_ROLL_UPS = "race religion origin gender sexuality age disability"


@dataclass(frozen=True)
class Corpus:
    """Labelled texts, with a gender (biographies) or a mask of annotated groups."""

    name: str
    texts: np.ndarray
    y: np.ndarray
    gender: np.ndarray | None = None
    annotated: np.ndarray | None = None

    @property
    def is_bios(self) -> bool:
        return self.gender is not None


def _corpus(name: str, texts: ArrayLike, y: ArrayLike, **groups: ArrayLike) -> Corpus:
    groups = {kind: np.asarray(values) for kind, values in groups.items()}
    return Corpus(name, np.asarray(texts, dtype=object), np.asarray(y), **groups)


def local_samples() -> list[Corpus]:
    """Three small files of ``FAIRDA_DATA``."""
    bios, civil = read_table("bios_medical"), read_table("civil_comments")
    kinds = pd.get_dummies(civil["subset"]).filter(like="identity_")
    mentioned = kinds.to_numpy() & (civil[["identity_annotated"]] == 1).to_numpy()
    # The file is in random order, so its first rows are a random sample.
    hate = read_table("measuring_hate_speech").head(HATE_SPEECH_ROWS)
    roll_ups = [f"target_{kind}" for kind in _ROLL_UPS.split()]
    targets = hate.filter(like="target_").drop(columns=roll_ups) == 1
    return [
        _corpus("civil_comments", civil["text"], civil["toxic"], annotated=mentioned),
        _corpus(
            "bios_medical", bios["text"], bios["profession"], gender=bios["gender"]
        ),
        _corpus("measuring_hate_speech", hate["text"], hate["hate"], annotated=targets),
    ]


def full_corpora() -> list[Corpus]:
    """Bias in Bios and Civil Comments, downloaded."""
    bios, civil = datasets.fetch_bios(), datasets.fetch_civil_comments()
    return [
        _corpus("bios", bios.data, bios.target, gender=bios.sensitive_features),
        _corpus("toxicity", civil.data, civil.target, annotated=civil.membership),
    ]
