"""Measuring rows of complete numbers: each column in its standard deviation.

It measures a column as a ``TableView`` does, but all columns at once, so it also serves
rows that are wide, sparse or memory-mapped.
"""

import mmap
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from .._utils.memory import row_blocks
from .._utils.versioned import Versioned
from .rows import Matrix, dense

_MOST_DENSIFIED = 2**24  # values; centring more sparse ones would fill the memory


def is_memory_mapped(array: Any) -> bool:
    """Whether the values of ``array`` lie in a file."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def empty_like(X: Matrix, dtype: Any, n_rows: int | None = None) -> np.ndarray:
    """An array for rows like those of ``X``, in a temporary file if they are in one."""
    shape = (n_rows or X.shape[0], *X.shape[1:])
    if not is_memory_mapped(X) or np.dtype(dtype).hasobject:
        return np.empty(shape, dtype)
    with TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


@dataclass(frozen=True, eq=False)
class Scaling(Versioned):
    """Measures a row as ``(row - centre) / scale``.

    A column of two values is scaled by their difference, as a 0/1 column already is.
    """

    scale: np.ndarray
    centre: np.ndarray | None = None

    @classmethod
    def fit(
        cls, X: Matrix, weights: np.ndarray | None = None, *, centred: bool = False
    ) -> Self:
        """Learn validated rows, each as often as its weight says."""
        scaler, ends = StandardScaler(with_mean=False), []
        weights = np.ones(X.shape[0]) if weights is None else weights / weights.max()
        is_sparse = sparse.issparse(X)
        for block in [slice(None)] if is_sparse else row_blocks(*X.shape):
            if (kept := weights[block] > 0).any():
                rows = X[block][kept].astype(np.float64)
                with np.errstate(over="ignore", invalid="ignore"):
                    scaler.partial_fit(rows, sample_weight=weights[block][kept])
                ends += [dense(end(axis=0)).ravel() for end in (rows.min, rows.max)]
        low, high, mean = np.min(ends, axis=0), np.max(ends, axis=0), scaler.mean_
        span = np.where(high > low, high - low, 1.0)
        # The variance reaches this bound only for two values (Bhatia and Davis, 2000).
        bound = (mean - low) / span * ((high - mean) / span)
        has_more = np.square(scaler.scale_ / span) < (1 - 1e-9) * bound
        centred &= not is_sparse or X.shape[0] * X.shape[1] <= _MOST_DENSIFIED
        return cls(np.where(has_more, scaler.scale_, span), mean if centred else None)

    def measure(self, X: Matrix) -> Matrix:
        """A copy of validated rows in these units, on disk if they are."""
        if sparse.issparse(X) and self.centre is None:
            X = X.copy()
            X.data /= self.scale[X.indices]
            return X
        result = empty_like(X, X.dtype)
        centre = 0.0 if self.centre is None else self.centre
        for block in row_blocks(*X.shape):
            result[block] = (dense(X[block]) - centre) / self.scale
        return result


def measured(X: Matrix, scaling: Scaling | None) -> Matrix:
    """Validated rows in the units of ``scaling``, if there is one."""
    return X if scaling is None else scaling.measure(X)
