"""The moves that a certificate covers."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from .._base.geometry import Geometry


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The sum of two ellipsoids: moves ``u @ A + v @ B`` with ``‖u‖, ‖v‖ ≤ 1``.

    ``A`` is ``reach`` along the free directions, or times the variants' spread for
    a soft metric. ``B`` is ``√eps · Σ^(-½)`` on the rest. The move then passes
    through the ``maps``: the fair metrics that stand before a pipeline's model.
    """

    geometry: Geometry
    eps: float
    reach: float
    maps: tuple[Geometry, ...] = ()

    @property
    def _lengths(self) -> np.ndarray:
        spread = self.geometry.spread
        return self.reach * (self.geometry.scales == 0 if spread is None else spread)

    def _paid(self, vectors: np.ndarray) -> np.ndarray:
        """``vectors @ B``; ``B`` is symmetric."""
        scales = self.geometry.scales
        inverse = np.divide(1, scales, out=np.zeros_like(scales), where=scales > 0)
        root = Geometry(self.geometry.directions, inverse)
        return np.sqrt(self.eps) * root.transform(vectors)

    def factors(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``slopes @ Aᵀ`` and ``slopes @ Bᵀ``, for linear functions, one a row."""
        for geometry in reversed(self.maps):
            slopes = geometry.transform(slopes)
        return slopes @ self.geometry.directions.T * self._lengths, self._paid(slopes)

    def largest_change(self, slopes: np.ndarray) -> np.ndarray:
        """The most that a move adds to each linear function."""
        free, paid = self.factors(slopes)
        return linalg.norm(free, axis=1) + linalg.norm(paid, axis=1)

    def best_move(self, slopes: np.ndarray) -> np.ndarray:
        """The move, before the maps, that adds that much."""
        u, v = (
            part / linalg.norm(part, axis=1, keepdims=True).clip(min=1e-300)
            for part in self.factors(slopes)
        )
        return u * self._lengths @ self.geometry.directions + self._paid(v)

    def radius(self) -> float:
        """An upper bound on the Euclidean length of a move."""
        # Outside the span of these directions, everything is a multiple of the
        # identity, so one more vector stands for all the rest.
        spanning = [geometry.directions for geometry in (self.geometry, *self.maps)]
        other = np.ones(self.geometry.n_features)
        basis = linalg.qr(np.vstack([*spanning, other]).T, mode="economic")[0].T
        free, paid = self.factors(basis)
        a, b, cross = (
            linalg.svdvals(matrix).max() if matrix.size else 0.0
            for matrix in (free, paid, free.T @ paid)
        )
        return float(np.sqrt(a**2 + b**2 + 2 * cross))
