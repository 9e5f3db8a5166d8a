"""A Mahalanobis metric stored as the identity plus a low-rank term."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from .rows import Matrix, dense


@dataclass(frozen=True, eq=False)
class Geometry:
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
        norms = np.linalg.norm(vectors, axis=1)
        # Unit rows, or the rank test would drop a short vector beside a long one.
        units = vectors[norms > 0] / norms[norms > 0, np.newaxis]
        basis = linalg.orth(units.T, rcond=1e-6).T if len(units) else units
        return cls(basis, np.zeros(len(basis)))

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

    def transform(self, X: Matrix) -> np.ndarray:
        """``X @ Σ^½``, dense: coordinates in which the fair distance is Euclidean."""
        X = dense(X)
        directions = self.directions.astype(np.result_type(X, np.float32), copy=False)
        along = X @ directions.T
        along *= self.scales - 1
        moved = along @ directions
        moved += X
        return moved

    def matrix(self) -> np.ndarray:
        """``Σ`` in full."""
        low_rank = (self.directions.T * (self.scales**2 - 1)) @ self.directions
        return np.eye(self.n_features) + low_rank
