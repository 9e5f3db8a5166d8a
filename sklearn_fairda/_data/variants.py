"""``X_counterfactual``: the variants of each row, in one flat form."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from .._utils.models import is_fitted
from .groups import check_length
from .rows import (
    as_array,
    count_rows,
    in_form_of,
    is_frame,
    is_series,
    stack_rows,
    take_rows,
)

_NAME = "X_counterfactual"
_BLOCK_CELLS = 2**21


@dataclass(frozen=True, eq=False)
class Variants:
    """Variants stored flat, that cross-validation slices like ``X`` itself.

    Attributes
    ----------
    values : rows in the form of X
        All variants.
    rows : ndarray of shape (n_variants,)
        The sorted positions of their originals.
    n_rows : int
        The number of originals, with or without variants.
    """

    values: Any
    rows: np.ndarray
    n_rows: int

    @property
    def shape(self) -> tuple[int]:
        """One entry for each original."""
        return (self.n_rows,)

    @property
    def counts(self) -> np.ndarray:
        """The number of variants of each original."""
        return np.bincount(self.rows, minlength=self.n_rows)

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, key: Any) -> "Variants":
        """The variants of ``X[key]``."""
        kept = np.atleast_1d(np.arange(self.n_rows)[key])
        counts = self.counts[kept]
        shift = np.searchsorted(self.rows, kept) - (np.cumsum(counts) - counts)
        rows = np.repeat(np.arange(len(kept)), counts)
        picked = np.arange(len(rows)) + shift[rows]
        return Variants(take_rows(self.values, picked), rows, len(kept))


def check_generator(generator: Any, name: str) -> None:
    """Require an object that makes variants."""
    if isinstance(generator, type) or not hasattr(generator, "generate"):
        raise ValueError(
            f"{name} must be a generator such as ColumnSwap(['sex']) or "
            f"WordSwap('gender'); got {generator!r:.60}. If you have made the "
            "variants already, pass them as X_counterfactual."
        )


def fit_generator(generator: Any, X: Any, y: Any = None) -> Any:
    """``generator`` if it is fitted, and otherwise a clone that is fitted on ``X``."""
    if is_fitted(generator):
        return generator
    takes_labels = y is not None and has_fit_parameter(generator, "y")
    return clone(generator).fit(X, **({"y": y} if takes_labels else {}))


def generate_variants(generator: Any, X: Any) -> Variants:
    """All the variants that a generator makes of ``X``."""
    values, rows = fit_generator(generator, X).generate(X)
    return Variants(values, np.asarray(rows, dtype=np.intp), count_rows(X))


def variant_blocks(
    given: Any, X: Any, y: Any = None
) -> Iterator[tuple[np.ndarray, Variants]]:
    """Positions of rows of ``X`` and the variants of these, a block at a time.

    ``given`` is any form of ``X_counterfactual``. A generator is fitted once, on all
    of ``X`` and ``y``, and then makes about 16 MiB of variants at a time. A block's
    ``rows`` count from its own first row, and it may hold no variant.
    """
    is_generator = hasattr(given, "generate")
    source = fit_generator(given, X, y) if is_generator else flatten_variants(given, X)
    n_rows, start, size = count_rows(X), 0, 256
    most = max(1, _BLOCK_CELLS // _row_cells(X))
    while start < n_rows:
        rows = np.arange(start, min(start + size, n_rows))
        block = (
            generate_variants(source, take_rows(X, rows))
            if is_generator
            else source[rows]
        )
        yield rows, block
        start += size
        size = max(1, min(16 * size, int(most // max(len(block.rows) / size, 1))))


def training_variants(given: Any, X: Any, y: Any = None) -> Variants:
    """The variants for a fit. Those that a generator makes of a table are sampled.

    Each row keeps a random sample of its variants. The sample is as large as possible
    with all variants within 64 MiB, but its limit is never below 4.
    """
    if not hasattr(given, "generate"):
        return flatten_variants(given, X)
    if not _row_ndim(X):
        return generate_variants(fit_generator(given, X, y), X)
    n_rows, rng = count_rows(X), np.random.default_rng(0)
    most = max(4, 4 * _BLOCK_CELLS // (n_rows * _row_cells(X)))
    values, owners = [], []
    for rows, block in variant_blocks(given, X, y):
        shuffled = np.lexsort([rng.random(len(block.rows)), block.rows])
        rank = np.arange(len(shuffled)) - np.searchsorted(block.rows, block.rows)
        kept = np.sort(shuffled[rank < most])
        values.append(take_rows(block.values, kept))
        owners.append(rows[block.rows[kept]])
    return Variants(stack_rows(values), np.concatenate(owners), n_rows)


def _row_cells(X: Any) -> int:
    """About how many numbers a row holds; a text counts as its embedding will."""
    if not _row_ndim(X):
        return 512
    return int(np.prod(X.shape[1:] if hasattr(X, "shape") else np.shape(X[0])))


def is_flat_pair(given: Any) -> bool:
    """Whether ``given`` is the ``(variants, rows)`` that ``generate`` returns."""
    return (
        isinstance(given, tuple)
        and len(given) == 2
        and isinstance(rows := given[1], np.ndarray)
        and rows.ndim == 1
        and rows.dtype.kind in "iu"
        and count_rows(given[0]) == len(rows)
    )


def flatten_variants(given: Any, X: Any) -> Variants:
    """Read any accepted form of ``X_counterfactual`` for the raw rows ``X``."""
    if hasattr(given, "generate"):
        return generate_variants(given, X)
    if is_flat_pair(given):
        raise ValueError(
            f"{_NAME} is a (variants, rows) pair, which cross-validation cannot "
            "slice. Pass the generator itself, or a list of each row's variants."
        )
    if isinstance(given, str) or not (hasattr(given, "__len__") or np.ndim(given)):
        raise ValueError(f"{_NAME} must have an entry for each row; got {given!r:.60}.")
    n_rows = count_rows(X)
    check_length(_NAME, count_rows(given), n_rows)
    if isinstance(given, Variants):
        return Variants(in_form_of(X, given.values, _NAME), given.rows, n_rows)
    values, counts = _flatten(given, _row_ndim(X))
    rows = np.repeat(np.arange(n_rows), counts)
    if not len(rows):
        return Variants(take_rows(X, rows), rows, n_rows)
    return Variants(in_form_of(X, values, _NAME), rows, n_rows)


def _row_ndim(X: Any) -> int:
    """0 when a row is one text, 1 when it is a vector."""
    if isinstance(X, list | tuple):
        return np.ndim(X[0])
    return len(X.shape if hasattr(X, "shape") else np.asarray(X).shape) - 1


def _flatten(given: Any, row_ndim: int) -> tuple[Any, Any]:
    """All variants, and how many each row has."""
    if is_frame(given) or sparse.issparse(given):
        if row_ndim:
            return given, 1
        given = np.asarray(given)  # a column of texts for each kind of variant
    if isinstance(given, np.ndarray):
        if given.ndim == row_ndim + 2:
            return given.reshape(-1, *given.shape[2:]), given.shape[1]
        if given.ndim > 1 and given.ndim == row_ndim + 1:
            return given, 1
    blocks = [_as_block(entry, row_ndim, row) for row, entry in enumerate(given)]
    counts = [count_rows(block) for block in blocks]
    filled = [block for block, count in zip(blocks, counts, strict=True) if count]
    try:
        return stack_rows(filled) if filled else [], counts
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The variants in {_NAME} must all have the columns of X: {error}"
        ) from error


def _as_block(entry: Any, row_ndim: int, row: int) -> Any:
    """One row's entry, a variant or a collection of them, as a collection."""
    if is_frame(entry) or sparse.issparse(entry):
        return entry
    block = as_array(entry.to_list() if is_series(entry) else entry)
    if block.size == 0:
        return []
    if block.ndim == row_ndim and entry is not None:
        block = block[np.newaxis]
    if block.ndim != row_ndim + 1:
        raise ValueError(
            f"Entry {row} of {_NAME} is neither a row like those of X nor a "
            "collection of such rows. Use [] for a row without variants."
        )
    return block if row_ndim else block.tolist()
