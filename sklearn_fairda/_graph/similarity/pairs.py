"""Squared distances of the pairs that a graph keeps, and their weights."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

_STRIP_ROWS = 128  # few enough for a strip to stay in the processor's cache


@dataclass(frozen=True, eq=False)
class SparsePairs:
    """The stored entries of ``squares``, where a distance of 0 is an explicit zero."""

    squares: sparse.csr_array

    def mean_square(self) -> float:
        """The mean ``d²``; 0 without pairs."""
        return float(self.squares.data.sum()) / max(self.squares.nnz, 1)

    def weigh(self, gamma: float) -> sparse.csr_array:
        """Overwrite the squares with ``exp(-gamma * d²)``."""
        np.exp(-gamma * self.squares.data, out=self.squares.data)
        return self.squares


class DensePairs:
    """All pairs within ``radius``. If ``is_self``, each is computed only once."""

    def __init__(
        self, queries: np.ndarray, nodes: np.ndarray, radius: float, is_self: bool
    ) -> None:
        self.radius, self.is_self = radius, is_self
        self.squares = np.empty((len(queries), len(nodes)))
        # As euclidean_distances(squared=True), in one product instead of four passes.
        left = np.c_[queries, np.square(queries).sum(axis=1), np.ones(len(queries))]
        right = np.c_[-2 * nodes, np.ones(len(nodes)), np.square(nodes).sum(axis=1)]
        for rows, columns in self._strips():
            strip = self.squares[rows, columns]
            np.abs(np.matmul(left[rows], right[columns].T, out=strip), out=strip)

    def _strips(self) -> Iterator[tuple[slice, slice]]:
        for rows in gen_batches(len(self.squares), _STRIP_ROWS):
            yield rows, slice(rows.start if self.is_self else 0, None)

    def _kept(self, strip: np.ndarray) -> np.ndarray:
        kept = strip <= self.radius**2
        if self.is_self:
            kept[:, : len(strip)] &= ~np.tri(len(strip), dtype=bool)
        return kept

    def mean_square(self) -> float:
        """The mean ``d²``; 0 without pairs."""
        total, count = 0.0, 0
        for index in self._strips():
            kept = self._kept(self.squares[index])
            total += np.vdot(self.squares[index], kept)
            count += int(np.count_nonzero(kept))
        return total / max(count, 1)

    def weigh(self, gamma: float) -> np.ndarray:
        """Overwrite the squares with ``exp(-gamma * d²)``, and 0 for other pairs."""
        for rows, columns in self._strips():
            strip = self.squares[rows, columns]
            kept = self._kept(strip)
            strip *= -gamma
            np.exp(strip, out=strip)
            strip *= kept
            if self.is_self:
                self.squares[rows, rows] += self.squares[rows, rows].T
                self.squares[rows, : rows.start] = self.squares[: rows.start, rows].T
        return self.squares
