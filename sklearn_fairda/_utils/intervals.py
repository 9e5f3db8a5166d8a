"""Confidence intervals of means, of smooth figures, and of differences.

A share gets its Jeffreys interval: a bootstrap would give 100%, which is what a fair
model scores, an interval of no width. A smooth figure gets a jackknife interval, from
its values with each block of rows left out. All models have the same blocks, so the
jackknife of a difference between two models is paired.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

Estimate = tuple[float, float, float]  # the value, and the ends of its interval
UNDEFINED: Estimate = (np.nan, np.nan, np.nan)
_MOST_BLOCKS = 50


def around(value: Any, low: Any, high: Any) -> Estimate:
    """An estimate whose interval holds its value."""
    if np.isnan(value):
        return UNDEFINED
    return float(value), float(np.minimum(low, value)), float(np.maximum(high, value))


@dataclass(frozen=True, eq=False)
class Means:
    """A mean in each group; it is NaN in a group without rows.

    Attributes
    ----------
    values, sizes : ndarray of shape (n_groups,)
        The means, and their numbers of rows.
    effective : ndarray of shape (n_groups,)
        The number of independent rows that each mean is worth.
    errors : ndarray of shape (n_groups,) or None
        The standard errors of quantities; ``None`` for shares.
    """

    values: np.ndarray
    sizes: np.ndarray
    effective: np.ndarray
    errors: np.ndarray | None = None

    def bounds(self, tail: float, *, exact: bool = False) -> tuple[np.ndarray, ...]:
        """Lower and upper bounds, each wrong with probability ``tail``.

        ``exact`` gives a share the wider bounds of Clopper and Pearson.
        """
        if self.errors is not None:
            margin = stats.t.isf(tail, self.effective - 1) * self.errors
            margin = np.where(self.effective > 1, margin, np.inf)
            return self.values - margin, self.values + margin
        hits, misses = self.values * self.effective, (1 - self.values) * self.effective
        towards, away = (0, 1) if exact else (0.5, 0.5)
        low = stats.beta.ppf(tail, hits + towards, misses + away)
        high = stats.beta.isf(tail, hits + away, misses + towards)
        return np.where(hits > 0, low, 0), np.where(misses > 0, high, 1)

    def estimates(self, confidence: float) -> list[Estimate]:
        """Each group's mean with its interval."""
        ends = self.bounds((1 - confidence) / 2)
        return [around(*three) for three in zip(self.values, *ends, strict=True)]


def cut_into_blocks(units: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The jackknife's block of each test row, given the units that each fold tests.

    A unit is never divided, and most blocks lie within one fold, so that leaving one
    out changes only that fold's score.
    """
    sizes = [len(fold) for fold in units]
    _, first, codes = np.unique(
        np.concatenate(units), return_index=True, return_inverse=True
    )
    folds = np.repeat(np.arange(len(units)), sizes)[first]
    order = np.lexsort((np.random.default_rng(0).random(len(first)), folds))
    blocks = np.argsort(order) * min(_MOST_BLOCKS, len(first)) // len(first)
    return np.split(blocks[codes], np.cumsum(sizes)[:-1])


def deviations(replicates: np.ndarray) -> np.ndarray:
    """Terms whose squares add up to the jackknife's variance.

    ``replicates`` are a figure on all rows, and then without each block.
    """
    left_out = replicates[1:]
    return (left_out - left_out.mean(axis=0)) * np.sqrt(1 - 1 / len(left_out))


def jackknife(replicates: np.ndarray, confidence: float, floor: float = 0) -> Estimate:
    """A figure with Student's interval; ``floor`` is added to its variance."""
    error = np.sqrt(np.square(deviations(replicates)).sum() + floor)
    margin = stats.t.isf((1 - confidence) / 2, len(replicates) - 2) * error
    return around(replicates[0], replicates[0] - margin, replicates[0] + margin)


@dataclass(frozen=True, eq=False)
class Figure:
    """An estimate, and what is needed to subtract another model's from it.

    Attributes
    ----------
    estimate : (value, low, high)
    replicates : ndarray of shape (1 + n_blocks,) or None
        ``None`` for a minimum or an absolute value, where the jackknife fails.
    step : float
        For a share, the change that one row can make.
    """

    estimate: Estimate
    replicates: np.ndarray | None = None
    step: float = 0.0

    @classmethod
    def smooth(
        cls,
        replicates: np.ndarray,
        confidence: float,
        least: float = -np.inf,
        most: float = np.inf,
    ) -> "Figure":
        """A figure with its jackknife interval, cut to the possible values."""
        value, *ends = jackknife(replicates, confidence)
        return cls(around(value, *np.clip(ends, least, most)), replicates)

    def minus(self, other: "Figure", confidence: float) -> Estimate:
        """The difference from ``other``, paired if both have replicates."""
        if self.replicates is not None and other.replicates is not None:
            # As if one more row went each way (Bonett and Price), so that two models
            # that agree on all test rows are not declared equal.
            floor = 2 * self.step**2
            return jackknife(self.replicates - other.replicates, confidence, floor)
        (a, a_low, a_high), (b, b_low, b_high) = self.estimate, other.estimate
        down, up = np.hypot(a - a_low, b_high - b), np.hypot(a_high - a, b - b_low)
        return around(a - b, a - b - down, a - b + up)
