"""The sets of moves that a certificate covers, as the model's last step sees them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from ..._math.geometry import Geometry
from ..._math.neighbourhood import Neighbourhood
from ..._utils.memory import require_memory


@dataclass(frozen=True, eq=False)
class Stretch:
    """Multiplies each coordinate by its factor."""

    factors: np.ndarray

    def transform(self, X: np.ndarray) -> np.ndarray:
        """The stretched rows."""
        return X * self.factors


@dataclass(frozen=True, eq=False)
class LinearMap:
    """What a move becomes in the steps before the model.

    It is multiplied by ``matrix``, if there is one, and then passes through the
    ``parts``: changes of units, and fair metrics directly before the model.
    ``roundoff`` is the relative error of one operation in these steps, and ``grid`` an
    absolute one.
    """

    matrix: np.ndarray | None = None
    parts: tuple[Geometry | Stretch, ...] = ()
    roundoff: float = 0.0
    grid: float = 0.0

    def divided_by(self, scale: np.ndarray) -> Self:
        """This map, followed by a division of each coordinate."""
        parts, factors = self.parts, 1 / scale
        if parts and isinstance(last := parts[-1], Stretch):
            parts, factors = parts[:-1], last.factors / scale
        return replace(self, parts=(*parts, Stretch(factors)))

    def push(self, moves: np.ndarray) -> np.ndarray:
        """The change in the model's input."""
        moves = moves if self.matrix is None else moves @ self.matrix
        for part in self.parts:
            moves = part.transform(moves)
        return moves

    def pull(self, slopes: np.ndarray) -> np.ndarray:
        """Linear functions of the model's input, as functions of the move."""
        for part in reversed(self.parts):
            slopes = part.transform(slopes)
        return slopes if self.matrix is None else slopes @ self.matrix.T

    def rounding(self, sizes: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Bound the error of ``inputs``, made of coordinates of these ``sizes``."""
        n_roundings = 1
        if self.matrix is not None:
            sizes = sizes @ np.abs(self.matrix)
            n_roundings += 8 + np.count_nonzero(self.matrix, axis=0).max(initial=0)
        for part in self.parts:
            if isinstance(part, Stretch):
                sizes, n_roundings = part.transform(sizes), n_roundings + 4
                continue
            directions = np.abs(part.directions)
            along = sizes @ directions.T * np.abs(part.scales - 1)
            sizes = sizes + along @ directions
            n_roundings += 2 + sum(directions.shape)
        # What the steps add or subtract is at most as large as these two together.
        error = n_roundings * self.roundoff * (sizes + np.abs(inputs)) + self.grid
        return 2 * error  # once in the row, and once in its neighbour


class Moves(ABC):
    """A sum of ellipsoids: all ``Σ uᵢ @ Mᵢ`` with each ``‖uᵢ‖ ≤ 1``, then ``map``."""

    map: LinearMap

    @abstractmethod
    def factors(self, slopes: np.ndarray) -> list[np.ndarray]:
        """Each ``slopes @ Mᵢᵀ``, for linear functions of the model's input."""

    @abstractmethod
    def combine(self, units: list[np.ndarray]) -> np.ndarray:
        """``Σ uᵢ @ Mᵢ``, before the map."""

    @property
    @abstractmethod
    def radius(self) -> float:
        """An upper bound on the Euclidean length of a move, after the map."""

    @abstractmethod
    def extent(self) -> np.ndarray:
        """The most that each coordinate moves, before the map."""

    def largest_change(self, slopes: np.ndarray) -> np.ndarray:
        """The most that a move adds to each linear function."""
        norms = (linalg.norm(factor, axis=1) for factor in self.factors(slopes))
        return sum(norms, np.zeros(len(slopes)))

    def best_move(self, slopes: np.ndarray) -> np.ndarray:
        """The move, before the map, that adds that much."""
        return self.combine(
            [
                factor / linalg.norm(factor, axis=1, keepdims=True).clip(min=1e-300)
                for factor in self.factors(slopes)
            ]
        )


@dataclass(frozen=True, eq=False)
class MetricMoves(Moves):
    """The two ellipsoids of a fair metric's neighbourhood."""

    neighbourhood: Neighbourhood
    map: LinearMap

    def factors(self, slopes: np.ndarray) -> list[np.ndarray]:
        slopes, around = self.map.pull(slopes), self.neighbourhood
        return [slopes @ around.free_axes.T, around.budget_moves(slopes)]

    def combine(self, units: list[np.ndarray]) -> np.ndarray:
        around = self.neighbourhood
        return units[0] @ around.free_axes + around.budget_moves(units[1])

    def extent(self) -> np.ndarray:
        return self.neighbourhood.extent()

    @cached_property
    def radius(self) -> float:
        own, parts = self.neighbourhood.geometry, self.map.parts
        is_even = all(not np.ptp(p.factors) for p in parts if isinstance(p, Stretch))
        if self.map.matrix is None and is_even:
            # Outside the span of these directions, everything is a multiple of the
            # identity, so one more vector stands for all the rest.
            spanning = [g.directions for g in (own, *parts) if isinstance(g, Geometry)]
            vectors = np.vstack([*spanning, np.ones(own.n_features)])
        else:
            require_memory(
                6 * 8 * own.n_features**2,
                f"Bounding the moves of {own.n_features} features",
                "Reduce the features, or set standardize=False.",
            )
            vectors = self.map.push(np.eye(own.n_features))
        free, budget = self.factors(linalg.qr(vectors.T, mode="economic")[0].T)
        a, b, cross = (
            linalg.svdvals(matrix).max() if matrix.size else 0.0
            for matrix in (free, budget, free.T @ budget)
        )
        return float(np.sqrt(a**2 + b**2 + 2 * cross))


@dataclass(frozen=True, eq=False)
class BoxMoves(Moves):
    """Each coordinate moves by at most its amount: a segment is a flat ellipsoid."""

    amounts: np.ndarray
    map: LinearMap

    def factors(self, slopes: np.ndarray) -> list[np.ndarray]:
        return list((self.map.pull(slopes) * self.amounts).T[..., np.newaxis])

    def combine(self, units: list[np.ndarray]) -> np.ndarray:
        return np.hstack(units) * self.amounts

    def extent(self) -> np.ndarray:
        return self.amounts

    @cached_property
    def radius(self) -> float:
        if not len(self.amounts):
            return 0.0
        segments = self.map.push(np.diag(self.amounts))
        return float(np.sqrt(np.abs(segments @ segments.T).sum()))
