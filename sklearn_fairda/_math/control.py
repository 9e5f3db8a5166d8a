"""Offsets that take the groups' effects on the labels away from a boosted model."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

# Sums an array over all the processes that hold rows.
Reduce = Callable[[np.ndarray], np.ndarray]

_LONGEST_STEP = 2.0  # Newton's method overshoots where a group has one class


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

    def _inverse(self, hessian: np.ndarray) -> np.ndarray:
        cells = self.cells
        entries = cells.data * hessian.astype(np.float64).repeat(np.diff(cells.indptr))
        weighted = sparse.csr_array((entries, cells.indices, cells.indptr), cells.shape)
        curvature = self.reduce((weighted.T @ cells).toarray())
        return np.linalg.inv(curvature + self.precision)
