"""Offsets that take the groups' effects on the labels away from a boosted model."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

# Sums an array over all the processes that hold rows.
Reduce = Callable[[np.ndarray], np.ndarray]

_LONGEST_STEP = 2.0  # Newton's method overshoots where a group has one class
_N_BINS, _REACH = 16, 2.0  # of scores, to this many standard deviations
_SHRINKAGE = 4.0  # the curvature at which a cell's step in a bin counts by half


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
        self.n_steps, self.refresh_at = 0, 0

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
        cells, shape = self.cells, (self.cells.shape[1], _N_BINS)
        for slope, curvature, own in zip(gradient.T, hessian.T, scores.T, strict=True):
            sums = np.array([len(own), own.sum(), own @ own], np.float64)
            mean, square = (sums := self.reduce(sums))[1:] / sums[0]
            deviation = np.sqrt(max(square - mean**2, 1e-8))
            places = own - float(mean - _REACH * deviation)
            places *= float(_N_BINS / (2 * _REACH * deviation))
            bins = places.clip(0, _N_BINS - 1, out=places).astype(np.int32)
            columns = cells.indices * _N_BINS
            columns += by_entry(cells, bins)
            binned = sparse.csr_array(
                (cells.data, columns, cells.indptr), (len(own), np.prod(shape))
            )
            by_cell = binned.T
            sums = np.array([by_cell @ slope, by_cell @ curvature])
            g, h = self.reduce(sums).reshape(2, *shape)
            step = (h * g.sum(axis=0) / (h.sum(axis=0) + 1e-12) - g) / (h + _SHRINKAGE)
            slope += curvature * (binned @ step.astype(np.float32).ravel())

    def _inverse(self, hessian: np.ndarray) -> np.ndarray:
        cells = self.cells
        entries = cells.data * by_entry(cells, hessian.astype(np.float64))
        weighted = sparse.csr_array((entries, cells.indices, cells.indptr), cells.shape)
        curvature = self.reduce((weighted.T @ cells).toarray())
        return np.linalg.inv(curvature + self.precision)
