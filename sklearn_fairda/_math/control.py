"""Offsets that take the groups' effects on the labels away from a boosted model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

# Sums an array over all the processes that hold rows.
Reduce = Callable[[np.ndarray], np.ndarray]

_LONGEST_STEP = 2.0  # Newton's method overshoots where a group has one class
_N_BINS, _REACH = 16, 3.0  # of scores, to this many standard deviations
_SHRINKAGE = 1.0  # the curvature at which a cell's step in a bin counts by half


def by_entry(matrix: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """Each row's value, once for each of its entries in ``matrix``."""
    sizes = np.diff(matrix.indptr)
    return values if (sizes == 1).all() else values.repeat(sizes)


class Control:
    """The ``offsets`` of one fit, with a column for each of the model's outputs.

    ``cells`` holds each row's share in each offset, and ``precision`` is the inverse of
    their prior covariance. The rows' own offsets are ``cells @ offsets``.
    """

    def __init__(
        self,
        cells: sparse.csr_array,
        precision: np.ndarray,
        n_outputs: int,
        reduce: Reduce,
    ) -> None:
        self.cells, self.by_cell = cells, cells.T
        self.precision, self.reduce = precision, reduce
        self.offsets = np.zeros((len(precision), n_outputs), np.float32)
        self.n_steps = self.refresh_at = self.rebin_at = 0

    def absorb(self, gradient: np.ndarray, hessian: np.ndarray) -> None:
        """Take a Newton step, and take what it explains off the ``gradient``.

        Then a tree has nothing to gain from telling the groups apart.
        """
        if self.n_steps >= self.refresh_at:  # the curvature changes ever more slowly
            self.inverses = np.array([self._inverse(own) for own in hessian.T])
            self.refresh_at = self.n_steps * 3 // 2 + 1
        self.n_steps += 1
        slopes = self.reduce(self.by_cell @ gradient) + self.precision @ self.offsets
        step = -np.einsum("kij,jk->ik", self.inverses, slopes).astype(np.float32)
        step /= max(np.abs(step).max() / _LONGEST_STEP, 1)
        self.offsets = self.offsets + step
        change = self.cells @ step
        change *= hessian
        gradient += change

    def level(
        self, gradient: np.ndarray, hessian: np.ndarray, scores: np.ndarray
    ) -> None:
        """Change the ``gradient``, so that cells want the same step at like ``scores``.

        While logits are still too small, the offsets are too small at middling scores
        and too large at extreme ones. Trees would mend that with proxies.
        """
        # The order of the scores changes ever more slowly.
        if self.n_steps >= self.rebin_at:
            self.binned = list(map(self._binned, scores.T, hessian.T))
            self.rebin_at = self.n_steps + 1 + self.n_steps // 8
        for slope, curvature, (binned, by_cell) in zip(
            gradient.T, hessian.T, self.binned, strict=True
        ):
            sums = np.array([by_cell @ slope, by_cell @ curvature])
            g, h = self.reduce(sums).reshape(2, -1, _N_BINS)
            step = (h * g.sum(axis=0) / (h.sum(axis=0) + 1e-12) - g) / (h + _SHRINKAGE)
            change = binned @ step.astype(np.float32).ravel()
            change *= curvature
            slope += change

    def _binned(self, scores: np.ndarray, weights: np.ndarray) -> tuple[Any, Any]:
        """The rows' shares in each bin of each cell, and their transpose."""
        weighted = np.multiply(weights, scores, dtype=np.float64)
        sums = [weights.sum(dtype=np.float64), weighted.sum(), weighted @ scores]
        size, total, square = self.reduce(np.array(sums)) + np.array([1e-12, 0, 0])
        deviation = np.sqrt(max(square / size - (total / size) ** 2, 1e-8))
        places = (scores - float(total / size)) / float(2 * _REACH * deviation) + 0.5
        bins = (places * _N_BINS).clip(0, _N_BINS - 1).astype(np.int32)
        cells = self.cells
        columns = cells.indices * _N_BINS + by_entry(cells, bins)
        shape = len(scores), cells.shape[1] * _N_BINS
        binned = sparse.csr_array((cells.data, columns, cells.indptr), shape)
        return binned, binned.T

    def _inverse(self, hessian: np.ndarray) -> np.ndarray:
        cells = self.cells
        entries = cells.data * by_entry(cells, hessian.astype(np.float64))
        weighted = sparse.csr_array((entries, cells.indices, cells.indptr), cells.shape)
        curvature = self.reduce((weighted.T @ cells).toarray())
        return np.linalg.inv(curvature + self.precision)
