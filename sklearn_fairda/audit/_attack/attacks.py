"""Attacks, which search near each row for a similar row with a high loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._data.columns import Categories
from ..._data.table import TableView
from ..._math.geometry import Geometry
from .._models.formulas import Formula
from .._models.linearize import features_of
from .._models.moves import LinearMap
from .._models.perturbed import MovedRows, PerturbedModel
from .losses import Loss

# A step along a cheap direction costs at most this share of the most expensive one.
_CHEAP = 0.5
# And along a free direction this share, which allows for rounding.
_FREE = 1e-6

# The rows that an attack reaches along the free directions, and anywhere.
Attacked = tuple[MovedRows, MovedRows]


def free_limit(geometry: Geometry) -> float:
    """The largest scale that counts as free, or as cheap if no direction is free."""
    largest = geometry.largest_scale or 1
    has_free = (geometry.scales <= _FREE * largest).any()
    return (_FREE if has_free else _CHEAP) * largest


def has_free_moves(perturbed: PerturbedModel) -> bool:
    """Whether there is a free or cheap direction, or a group that may change."""
    geometry = perturbed.space.geometry
    return perturbed.moves_groups or any(geometry.scales <= free_limit(geometry))


def directions_within(geometry: Geometry, limit: float) -> np.ndarray:
    """The directions whose scale is at most ``limit``."""
    directions = geometry.directions[geometry.scales <= limit]
    # A residue of rounding in another feature could cross a tree's threshold.
    return np.where(np.abs(directions) > 1e-12, directions, 0)


@dataclass(frozen=True, eq=False)
class GradientAttack:
    """Plain gradient steps on ``loss - weight · d²`` from each row."""

    weight: float
    n_steps: int
    step: float
    formula: Formula
    map: LinearMap

    def __call__(self, perturbed: PerturbedModel, loss: Loss) -> Attacked:
        geometry, start = perturbed.space.geometry, perturbed.start
        sigma = Geometry(geometry.directions, geometry.scales**2)
        inputs = features_of(perturbed.model, perturbed.inputs(start))
        moves = np.zeros_like(start.features)
        for _ in range(self.n_steps):
            scores, gradient = self.formula.forward(inputs + self.map.push(moves))
            ascent = self.map.pull(gradient(loss.slopes(scores)))
            moves += self.step * (ascent - 2 * self.weight * sigma.transform(moves))
        free = directions_within(geometry, free_limit(geometry))
        along = perturbed.nearest(start.features + moves @ free.T @ free, start)
        return along, perturbed.nearest(start.features + moves, start)


@dataclass(frozen=True, eq=False)
class SearchAttack:
    """Maximise ``loss - weight · d² - ‖move‖² / (2 · n_steps · step)`` at random.

    The maximiser is one implicit gradient step that is as long as all the steps of the
    gradient attack together. So the two attacks agree while the loss is nearly linear.
    The last term only keeps numeric features from moving without limit, so it does not
    apply to a change of category.

    Each step tries one move for each row, and keeps it if it raises the objective. The
    first half of the steps stay in the free directions, and half of the others stay in
    the cheap directions.
    """

    weight: float
    n_steps: int
    step: float
    rng: np.random.RandomState

    @property
    def _ridge(self) -> float:
        return 1 / (2 * self.n_steps * self.step)

    def __call__(self, perturbed: PerturbedModel, loss: Loss) -> Attacked:
        geometry, start = perturbed.space.geometry, perturbed.start
        limit = free_limit(geometry)
        n_free_steps = -(-self.n_steps // 2) if has_free_moves(perturbed) else 0
        is_level, prices = _single_features(perturbed.view, geometry)
        rows, along = start.copy(), start
        best = loss(perturbed.scores(rows, loss.classes))
        for turn in range(self.n_steps):
            is_free, shape = turn < n_free_steps, rows.features.shape
            if perturbed.moves_groups and turn % 3 == 0:
                groups = self._groups(perturbed, shape[0])
                trial = MovedRows(rows.features, rows.values, groups)
            else:
                if perturbed.view is not None and turn % 4 < 2:
                    moves = self._single_moves(shape, is_level, prices)
                else:
                    cheap = _CHEAP * geometry.largest_scale if turn % 2 else -1
                    moves = self._moves(shape, geometry, limit if is_free else cheap)
                trial = perturbed.nearest(rows.features + moves, rows)
            moved = trial.features - start.features
            squared = np.square(geometry.transform(moved)).sum(axis=1)
            gain = loss(perturbed.scores(trial, loss.classes)) - self.weight * squared
            moved *= moved
            gain -= self._ridge * (moved @ ~is_level)
            better = gain > best
            if is_free:
                better &= squared <= 1.001 * limit**2 * moved.sum(axis=1)
            rows.put(better, trial.take(better))
            best[better] = gain[better]
            if turn + 1 == n_free_steps:
                along = rows.copy()
        return along, rows

    def _lengths(self, n_rows: int) -> np.ndarray:
        """Random lengths: long moves cross a tree's splits, and short ones refine."""
        return 10 ** self.rng.uniform(-1.7, 0, (n_rows, 1))

    def _moves(self, shape: Any, geometry: Geometry, limit: float) -> np.ndarray:
        """Moves that cost up to about 1, along any directions that are within limit."""
        stretches = (self.weight * geometry.scales**2 + self._ridge) ** -0.5
        narrow = directions_within(geometry, limit)
        units = self.rng.standard_normal((shape[0], len(narrow) or shape[1]))
        units *= self._lengths(shape[0]) / np.sqrt(units.shape[1])
        if len(narrow):
            return units * stretches[geometry.scales <= limit] @ narrow
        usual = (self.weight + self._ridge) ** -0.5
        return usual * Geometry(geometry.directions, stretches / usual).transform(units)

    def _single_moves(
        self, shape: Any, is_level: np.ndarray, prices: np.ndarray
    ) -> np.ndarray:
        """Moves of one feature, most often a cheap one: a level, or a number."""
        odds = (prices + (prices.max() or 1) / 20) ** -2.0
        picked = self.rng.choice(shape[1], shape[0], p=odds / odds.sum())
        steps = self.rng.standard_normal(shape[0]) * self._lengths(shape[0])[:, 0]
        steps /= np.sqrt(self.weight * prices[picked] + self._ridge)
        moves = np.zeros(shape)
        moves[np.arange(shape[0]), picked] = np.where(is_level[picked], 2, 2 * steps)
        return moves

    def _groups(self, perturbed: PerturbedModel, n_rows: int) -> np.ndarray:
        """For each row, a row of a random group."""
        codes = perturbed.space.data.groups.codes  # type: ignore[union-attr]
        return self.rng.choice(np.unique(codes, return_index=True)[1], n_rows)


def _single_features(
    view: TableView | None, geometry: Geometry
) -> tuple[np.ndarray, np.ndarray]:
    """Which features are levels, and the ``d²`` of a unit move towards each feature."""
    is_level, along = np.zeros(geometry.n_features, bool), geometry.directions.copy()
    for column, span in zip(view.columns, view.spans, strict=True) if view else ():
        if isinstance(column, Categories):
            is_level[span], n_levels = True, span.stop - span.start
            # Taking one level means leaving the others.
            along[:, span] -= along[:, span].mean(axis=1, keepdims=True)
            along[:, span] /= np.sqrt(1 - 1 / max(n_levels, 2))
    return is_level, (1 + (geometry.scales**2 - 1) @ along**2).clip(min=0)
