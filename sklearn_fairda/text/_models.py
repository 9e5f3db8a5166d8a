"""Loading a sentence-transformers model, and telling one model from another."""

import hashlib
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .._base.extras import import_extra


def sentence_transformers() -> ModuleType:
    """The package, or an error that says how to install it."""
    return import_extra(
        "sentence_transformers", extra="text", needed_by="SentenceEncoder"
    )


def load_model(source: str, revision: str | None, device: str) -> tuple[Any, bytes]:
    """The model of this name or folder, shared in the process, and its fingerprint."""
    folder, saved_at = Path(source).expanduser(), None
    if folder.is_dir():
        source = str(folder.resolve())
        saved_at = max((f.stat().st_mtime_ns for f in folder.rglob("*")), default=0)
    return _load(source, revision, device, saved_at)


@lru_cache(maxsize=4)
def _load(
    source: str, revision: str | None, device: str, saved_at: int | None
) -> tuple[Any, bytes]:
    """``saved_at`` only keys the cache: a folder that was saved again loads again."""
    import torch

    build = sentence_transformers().SentenceTransformer
    try:
        # Layers draw initial weights before the saved ones replace them.
        with torch.random.fork_rng(devices=[]):
            model = build(source, revision=revision, device=device)
    except (OSError, ValueError) as error:
        raise OSError(
            f"Cannot load model_name_or_path={source!r}. Check the name and the "
            "connection to the Hugging Face Hub, or give a folder written by "
            f"SentenceTransformer.save. The cause: {error}"
        ) from error
    return model, fingerprint(model)


def fingerprint(model: Any) -> bytes:
    """A hash of the layers, settings, vocabulary and weights; a name can be reused."""
    settings = (model, model.max_seq_length, model.truncate_dim)
    vocabulary = sorted(model.tokenizer.get_vocab().items())
    digest = hashlib.sha256(repr((settings, vocabulary)).encode())
    for weights in model.parameters():
        digest.update(weights.detach().float().cpu().contiguous().numpy())
    return digest.digest()


def count_tokens(model: Any, texts: list[str]) -> np.ndarray:
    """The length of each text before truncation."""
    if not callable(model.tokenizer):  # static embeddings have a bare tokenizer
        return np.array([len(e) for e in model.tokenizer.encode_batch(texts)])
    tokens = model.tokenizer(texts, truncation=False, verbose=False)["input_ids"]
    return np.array([len(ids) for ids in tokens])
