"""The rows whose answer changes in one of their variants."""

from difflib import SequenceMatcher
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._base.groups import is_missing
from .._base.rows import as_array, column_names, dense, is_frame, take_rows
from .._base.variants import Variants
from ._figures import Pooled

_MOST_FIELDS = 12
_MOST_CHARACTERS = 400


def first_flips(
    variants: Variants, pooled: Pooled, variant_labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pooled answers that flip, and the first such variant of each, and its label.

    ``variant_labels`` are the answers to ``variants[pooled.rows]``.
    """
    counts = variants.counts[pooled.rows]
    owners = np.repeat(np.arange(len(counts)), counts)
    differing = np.flatnonzero(variant_labels != pooled.labels[owners])
    flipped, first = np.unique(owners[differing], return_index=True)
    among_own = differing[first] - (np.cumsum(counts) - counts)[flipped]
    positions = np.searchsorted(variants.rows, pooled.rows[flipped]) + among_own
    return flipped, positions, variant_labels[differing[first]]


def describe(X: Any, row: int, variants: Any, variant: int) -> tuple[str, str]:
    """A row as text, and what its variant changes."""
    before, after = _values(X, row), _values(variants, variant)
    if len(before) == 1 and isinstance(before[0], str):
        return _shorten(before[0]), _shorten(_edits(before[0], after[0]))
    names = column_names(X) or [f"x{position}" for position in range(len(before))]
    fields = list(zip(names, before, after, strict=True))
    changes = [
        f"{name}: {_show(old)} → {_show(new)}"
        for name, old, new in fields
        if is_missing(old) != is_missing(new) or (not is_missing(old) and old != new)
    ]
    return _join([f"{name} = {_show(old)}" for name, old, _ in fields]), _join(changes)


def _values(X: Any, position: int) -> list[Any]:
    row = take_rows(X, np.array([position]))
    if is_frame(row):
        return list(nw.from_native(row).row(0))
    return (dense(row) if sparse.issparse(row) else as_array(row)).ravel().tolist()


def _edits(before: str, after: str) -> str:
    old, new = before.split(), after.split()
    return "; ".join(
        f"{' '.join(old[i:j])} → {' '.join(new[k:m])}"
        for kind, i, j, k, m in SequenceMatcher(a=old, b=new).get_opcodes()
        if kind != "equal"
    )


def _show(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float | np.floating) else _shorten(value)


def _shorten(value: Any) -> str:
    text = str(value)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


def _join(fields: list[str]) -> str:
    return ", ".join(fields[:_MOST_FIELDS] + ["…"] * (len(fields) > _MOST_FIELDS))
