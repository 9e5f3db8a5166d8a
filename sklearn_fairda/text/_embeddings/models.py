"""Loading a sentence-transformers model, and asking how it reads a text."""

import math
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from ..._utils.extras import import_extra
from .fingerprint import Fingerprint, fingerprint, tokenizer_of


def sentence_transformers() -> ModuleType:
    """The package, or an error that says how to install it."""
    return import_extra(
        "sentence_transformers", extra="text", needed_by="SentenceEncoder"
    )


def load_model(
    source: str, revision: str | None, device: str
) -> tuple[Any, Fingerprint]:
    """The model of this name or folder, shared in the process, and its fingerprint."""
    folder, saved_at = Path(source).expanduser(), None
    if folder.is_dir():
        source = str(folder.resolve())
        saved_at = max((f.stat().st_mtime_ns for f in folder.rglob("*")), default=0)
    return _load(source, revision, device, saved_at)


@lru_cache(maxsize=4)
def _load(
    source: str, revision: str | None, device: str, saved_at: int | None
) -> tuple[Any, Fingerprint]:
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


def forget_models() -> None:
    """Make the next use of each name or folder load it again."""
    _load.cache_clear()


def count_tokens(model: Any, texts: list[str]) -> list[int]:
    """The length of each text; of one that the model cuts, at least one token more."""
    tokenizer = tokenizer_of(model)
    if tokenizer is None:
        return [0] * len(texts)
    if callable(tokenizer):
        tokens = tokenizer(texts, truncation=False, verbose=False)["input_ids"]
    elif hasattr(tokenizer, "encode_batch"):  # of static embeddings, and cuts by itself
        encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
        return [len(each) + len(each.overflowing) for each in encodings]
    else:
        tokens = map(tokenizer.tokenize, texts)
    return [len(ids) for ids in tokens]


def most_tokens(model: Any) -> float:
    """The length at which the model cuts a text."""
    cut = getattr(tokenizer_of(model), "truncation", None) or {}
    overrides = getattr(model[0], "processing_kwargs", {})
    limits = cut | overrides.get("common", {}) | overrides.get("text", {})
    return limits.get("max_length") or model.max_seq_length or math.inf


def rounding_error(model: Any) -> float:
    """The relative precision of the model's coarsest weights."""
    import torch

    dtypes = {weights.dtype for weights in model.parameters()} | {torch.float32}
    return max(torch.finfo(dtype).eps for dtype in dtypes if dtype.is_floating_point)
