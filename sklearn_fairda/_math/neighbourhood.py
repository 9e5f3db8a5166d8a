"""The fair neighbourhood: what SenSeI trains against, and a certificate covers."""

import math
from dataclasses import dataclass

import numpy as np

from .geometry import Geometry


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The moves ``u @ A + v @ B`` with ``‖u‖ ≤ 1`` and ``‖v‖ ≤ 1``.

    Attributes
    ----------
    geometry : Geometry
        The fair metric ``Σ``.
    eps : float
        The budget of squared fair distance: ``B`` is ``√eps · Σ^(-½)`` on the
        directions that are not free, and 0 on the free ones.
    reach : float
        ``A`` is this long along each free direction. For a soft metric, which has
        none, it is this many standard deviations of the variants.
    max_move : float
        ``B`` is at most this long along any direction, since a nearly free one would
        otherwise send a row far from all data. A cap below the length along the
        direction of the largest scale counts as that length.
    """

    geometry: Geometry
    eps: float
    reach: float
    max_move: float = math.inf

    @property
    def free_axes(self) -> np.ndarray:
        """``A``, with an orthogonal row for each direction that ``reach`` covers."""
        scales, spread = self.geometry.scales, self.geometry.spread
        lengths = self.reach * (scales == 0 if spread is None else spread)
        return (self.geometry.directions * lengths[:, np.newaxis])[lengths > 0]

    @property
    def inverse_root(self) -> Geometry:
        """``B / √eps`` as a symmetric map: ``Σ^(-½)``, capped, and 0 where free."""
        scales = self.geometry.scales
        floor = min(math.sqrt(self.eps) / self.max_move, self.geometry.largest_scale)
        inverse = np.zeros_like(scales)
        np.divide(1, np.maximum(scales, floor), out=inverse, where=scales > 0)
        return Geometry(self.geometry.directions, inverse)

    def budget_moves(self, v: np.ndarray) -> np.ndarray:
        """``v @ B``, for a vector in each row; ``B`` is symmetric."""
        return math.sqrt(self.eps) * self.inverse_root.transform(v)

    def extent(self) -> np.ndarray:
        """The most that any move changes each feature."""
        root = self.inverse_root
        along = np.square(root.directions)
        across = 1 - along.sum(axis=0)
        squared = root.scales**2 @ along + np.where(across > 1e-12, across, 0)
        return np.linalg.norm(self.free_axes, axis=0) + np.sqrt(self.eps * squared)

    def share_used(self, moves: np.ndarray) -> np.ndarray:
        """By what factor the neighbourhood must grow to hold each move; 1 fills it.

        It is exact unless the metric is soft. There the two ellipsoids overlap, and
        a move along both may need less than this.
        """
        root, axes = self.inverse_root, self.free_axes
        u = moves @ axes.T / np.square(axes).sum(axis=1)
        slack = 1e-9 * np.linalg.norm(moves, axis=1)

        def budget_used(rest: np.ndarray) -> np.ndarray:
            along = rest @ root.directions.T
            across = np.linalg.norm(rest - along @ root.directions, axis=1)
            is_free = root.scales == 0
            priced = np.linalg.norm(along[:, ~is_free] / root.scales[~is_free], axis=1)
            unpriced = np.linalg.norm(along[:, is_free], axis=1)
            used = np.hypot(across, priced) / max(math.sqrt(self.eps), 1e-150)
            used[unpriced > slack] = np.inf
            return np.where(np.linalg.norm(rest, axis=1) > slack, used, 0)

        with_axes = np.maximum(np.linalg.norm(u, axis=1), budget_used(moves - u @ axes))
        return np.minimum(with_axes, budget_used(moves))
