"""Which rows and variants each seed trains, validates and tests on, embedded."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from sklearn_fairda.counterfactuals import WordSwap
from sklearn_fairda.text import SentenceEncoder

from .corpora import Corpus

VALIDATION_SHARE, TEST_SHARE = 0.15, 0.20
# Encoding variants is most of the study's cost, so comments that get them are short.
MOST_WORDS = 70
VARIANTS_OF_A_COMMENT = {"train": 8, "loose": 6}
COMMENTS_WITH_VARIANTS = {"train": 500, "loose": 800, "validation": 70, "test": 200}


@dataclass(frozen=True)
class Part:
    """Embedded rows of a corpus, and the variants of those at the positions ``owner``.

    ``domain`` is the gender, or whether a comment has a term that training knows.
    """

    rows: np.ndarray
    X: np.ndarray
    y: np.ndarray
    domain: np.ndarray
    variants: np.ndarray
    owner: np.ndarray

    @property
    def X_counterfactual(self) -> list[np.ndarray]:
        starts = np.searchsorted(self.owner, np.arange(1, len(self.X)))
        return np.split(self.variants, starts)


def training_terms(seed: int) -> list[str]:
    """A random 25 of the 50 terms for even seeds, and the other 25 for odd ones."""
    terms = WordSwap("identity").fit([]).terms_
    return np.random.RandomState(0).permutation(terms)[seed % 2 :: 2].tolist()


@dataclass(eq=False)
class Protocol:
    """The parts of one corpus; ``scale`` multiplies ``COMMENTS_WITH_VARIANTS``."""

    corpus: Corpus
    encoder: SentenceEncoder
    scale: int = 1

    def rows(self, seed: int) -> dict[str, np.ndarray]:
        """Validation rows are the same for all seeds, so no seed tests on them.

        Biographies are split anew for each seed. Comments are not, as each new test
        row would bring 49 variants to encode.
        """
        y = self.corpus.y
        rest, validation = train_test_split(
            np.arange(len(y)), test_size=VALIDATION_SHARE, stratify=y, random_state=0
        )
        train, test = train_test_split(
            rest,
            test_size=round(TEST_SHARE * len(y)),
            stratify=y[rest],
            random_state=seed if self.corpus.is_bios else 0,
        )
        return {"train": train, "validation": validation, "test": test}

    @cached_property
    def terms(self) -> np.ndarray:
        """Which of the 50 terms each text holds."""
        return WordSwap("identity").membership(self.corpus.texts)

    def part(self, role: str, seed: int) -> Part:
        """The ``"train"``, ``"loose"``, ``"validation"`` or ``"test"`` part of a seed.

        Training and validation swap only the seed's 25 terms. ``"loose"`` has the
        training rows too, but any of the 50 terms gives way to one of the 25.
        """
        return _part(self, role, seed if self.corpus.is_bios else seed % 2)


@lru_cache(maxsize=16)
def _part(protocol: Protocol, role: str, seed: int) -> Part:
    corpus, known = protocol.corpus, training_terms(seed)
    rows = protocol.rows(seed)["train" if role == "loose" else role]
    texts = corpus.texts[rows]
    if corpus.is_bios:
        domain = corpus.gender[rows]
        variants, owner = WordSwap("gender").generate(texts)
    else:
        domain = WordSwap(known).membership(texts).any(axis=1)
        most = COMMENTS_WITH_VARIANTS[role] * protocol.scale
        variants, owner = _identity_variants(texts, role, known, most)
    embed = protocol.encoder.transform
    return Part(rows, embed(texts), corpus.y[rows], domain, embed(variants), owner)


def _identity_variants(
    texts: np.ndarray, role: str, known: list[str], most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The variants of the first ``most`` short comments with a term, and their rows."""
    swap = WordSwap(
        "identity" if role in ("loose", "test") else known,
        max_variants=VARIANTS_OF_A_COMMENT["train"] if role == "train" else None,
    ).fit(texts)
    is_short = np.array([len(text.split()) < MOST_WORDS for text in texts])
    chosen = np.flatnonzero(swap.membership(texts).any(axis=1) & is_short)[:most]
    variants, owner = swap.generate(texts[chosen])
    if role == "loose":
        held_out = swap.membership(variants)[:, ~np.isin(swap.terms_, known)]
        allowed = pd.Series(owner)[~held_out.any(axis=1)].sample(frac=1, random_state=0)
        kept = np.sort(allowed.groupby(allowed).head(VARIANTS_OF_A_COMMENT[role]).index)
        variants, owner = variants[kept], owner[kept]
    return variants, chosen[owner]
