"""A Mahalanobis metric stored as the identity plus a low-rank term."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from .._data.rows import Matrix, dense
from .._utils.memory import row_blocks
from .._utils.versioned import Versioned


@dataclass(frozen=True, eq=False)
class Geometry(Versioned):
    """The metric ``Σ = I + directions.T @ diag(scales**2 - 1) @ directions``.

    Attributes
    ----------
    directions : ndarray of shape (k, n_features)
        Orthonormal rows; ``k`` is 0 for the Euclidean metric.
    scales : ndarray of shape (k,)
        Fair length of a unit step along each direction; exactly 0 where it is free.
    spread : ndarray of shape (k,), or None
        Standard deviation of the variants along each direction, for a metric
        whose cheap directions were learned from variants without becoming free.
    """

    directions: np.ndarray
    scales: np.ndarray
    spread: np.ndarray | None = None

    @classmethod
    def ignoring(cls, vectors: np.ndarray) -> Self:
        """The metric in which the span of ``vectors`` (one a row) is free."""
        # Gram–Schmidt keeps axes exact, and has one answer where an SVD could order
        # tied vectors freely. Its second pass removes what rounding left of the first.
        basis, rank = np.zeros(vectors.shape), 0
        for vector in vectors:
            rest = vector - basis[:rank] @ vector @ basis[:rank]
            rest -= basis[:rank] @ rest @ basis[:rank]
            if (length := linalg.norm(rest)) > 1e-6 * linalg.norm(vector):
                basis[rank], rank = rest / length, rank + 1
        return cls(basis[:rank].copy(), np.zeros(rank))

    @classmethod
    def euclidean(cls, n_features: int) -> Self:
        """The identity."""
        return cls(np.zeros((0, n_features)), np.zeros(0))

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> Self:
        """The metric of a positive semi-definite matrix."""
        values, vectors = linalg.eigh(matrix)
        values[values < 1e-12 * values.max()] = 0
        kept = np.abs(values - 1) > 1e-12
        return cls(vectors.T[kept], np.sqrt(values[kept]))

    @property
    def n_features(self) -> int:
        """The dimension of the space."""
        return self.directions.shape[1]

    @property
    def largest_scale(self) -> float:
        """The largest fair length of a unit step, over all directions."""
        has_rest = len(self.scales) < self.n_features
        return float(self.scales.max(initial=has_rest))

    def transform(self, X: Matrix) -> np.ndarray:
        """``X @ Σ^½``, dense: coordinates in which the fair distance is Euclidean."""
        X = dense(X)
        directions = self.directions.astype(np.result_type(X, np.float32), copy=False)
        along = X @ directions.T
        along *= self.scales - 1
        moved = along @ directions
        moved += X
        return moved

    def coordinates(self, X: Matrix, sizes: np.ndarray) -> np.ndarray:
        """As ``transform``, but rows at distance 0 get identical coordinates.

        Trees would split on the rounding errors that tell such rows apart. So each
        coordinate is rounded to about eleven digits of the terms that it is the sum of,
        for features whose absolute values reach ``sizes``.
        """
        free = np.abs(self.directions[self.scales == 0])
        if not len(free):
            return self.transform(X)
        terms = free.any(axis=0) * (sizes + free @ sizes @ free)
        touched = np.flatnonzero(terms)
        grid = 2 ** (np.floor(np.log2(terms[touched])) - 38)
        result = np.empty(X.shape, X.dtype)
        for block in row_blocks(*X.shape):
            moved = self.transform(X[block].astype(np.float64))
            moved[:, touched] = np.rint(moved[:, touched] / grid) * grid + 0.0
            result[block] = moved
        return result

    def matrix(self) -> np.ndarray:
        """``Σ`` in full."""
        low_rank = (self.directions.T * (self.scales**2 - 1)) @ self.directions
        return np.eye(self.n_features) + low_rank
