"""Reading the entries that 0.1.0 wrote to an embedding cache.

They have no checksum, and their keys leave out the tokenizer's rules, so another model
with the same weights may have written them.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..text._embeddings.store import Embedding, open_store

_CHECKED_OF_EACH_KIND = 3


def older_entries(embedder: Any, texts: list[str]) -> dict[str, Embedding]:
    """The entries of 0.1.0 for these texts that are this ``Embedder``'s, and intact.

    Models with the same weights differ on texts with capitals, with accents or with a
    cut. A few entries of each kind are compared with this model's vectors, and the
    kind is taken or left as a whole.
    """
    keys = {embedder.key(text, embedder.fingerprint.weights): text for text in texts}
    stored = {
        keys[key]: found
        for key in sorted(keys)  # as good as random, and the same in every fold
        if (found := embedder.store.get(key, verify=False))
    }
    if not stored:
        return {}
    rounding = _rounding_error(embedder.model)
    kinds: dict[Any, dict[str, Embedding]] = defaultdict(dict)
    for text, found in _plausible(stored, embedder.normalize, rounding):
        kind = text == text.lower(), text.isascii(), found.is_truncated
        kinds[*kind, len(found.vector)][text] = found

    taken: dict[str, Embedding] = {}
    for entries in kinds.values():
        sample = list(entries)[:_CHECKED_OF_EACH_KIND]
        # In memory, since the folder may be read-only.
        with open_store(None) as memory:
            own = replace(embedder, store=memory).embed(sample)
        if all(_agree(own[t].vector, entries[t].vector, rounding) for t in sample):
            taken |= entries
    return taken


def _rounding_error(model: Any) -> float:
    """The relative precision of the model's coarsest weights."""
    import torch

    dtypes = {weights.dtype for weights in model.parameters()} | {torch.float32}
    return max(torch.finfo(dtype).eps for dtype in dtypes if dtype.is_floating_point)


def _plausible(
    stored: dict[str, Embedding], normalize: bool, rounding: float
) -> Iterator[tuple[str, Embedding]]:
    """Without a checksum, the length of a vector is all that can show damage."""
    with np.errstate(invalid="ignore"):
        lengths = np.array(
            [np.linalg.norm(e.vector.astype(float)) for e in stored.values()]
        )
    if normalize:
        fits = abs(lengths - 1) <= max(1e-5, 2 * rounding)
    else:
        fits = lengths <= 100 * np.median(np.nan_to_num(lengths, posinf=0))
    return (entry for entry, fit in zip(stored.items(), fits, strict=True) if fit)


def _agree(own: np.ndarray, stored: np.ndarray, rounding: float) -> bool:
    """Whether the vectors differ only as between devices, or batches."""
    allowed = max(1e-4, 4 * rounding) * np.linalg.norm(own)
    return own.shape == stored.shape and bool(np.linalg.norm(own - stored) <= allowed)
