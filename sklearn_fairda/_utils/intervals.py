"""Confidence intervals of single figures, and of differences between models.

A smooth figure gets a jackknife interval, from its values with each block of rows left
out. All models have the same blocks, so the jackknife of a difference is paired.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import stats

_MOST_BLOCKS = 50
_ENOUGH_FOR_NORMAL = 30


class Estimate(NamedTuple):
    """A value, and the ends of its interval."""

    value: float
    low: float
    high: float


UNDEFINED = Estimate(np.nan, np.nan, np.nan)


def around(value: Any, low: Any, high: Any) -> Estimate:
    """An estimate whose interval holds its value."""
    if np.isnan(value):
        return UNDEFINED
    low, high = np.minimum(low, value), np.maximum(high, value)
    return Estimate(float(value), float(low), float(high))


def exact_share(hits: int, n_rows: int, confidence: float) -> Estimate:
    """Blaker's (2000) interval: exact, and within Clopper and Pearson's."""
    low, high = stats.binomtest(hits, n_rows).proportion_ci(confidence)
    shares = np.linspace(low, high, 2000)
    law = stats.binom(n_rows, shares)
    # A share's p-value is the tail of the hits, and the largest other tail within it.
    above, below = law.sf(hits - 1), law.cdf(hits)
    other_below = law.cdf(law.ppf(above) - 1)
    other_above = law.sf(law.isf(below))
    pvalues = np.minimum(above + other_below, below + other_above)
    kept = np.flatnonzero(pvalues > 1 - confidence)
    ends = np.clip([kept[0] - 1, kept[-1] + 1], 0, len(shares) - 1)
    return around(hits / n_rows, *shares[ends])


def unskewed(t: Any, skew: Any) -> Any:
    """Hall's (1992) cubic, which makes Student's ``t`` of a skewed mean symmetric."""
    return t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6


def skewed_margins(quantile: Any, skew: Any) -> tuple[Any, Any]:
    """How many standard errors an interval reaches down and up.

    A sample that lacks a long tail's values has both too small a mean and too small an
    error. That side is widened by inverting ``unskewed``. A sample's own skew is too
    noisy to justify narrowing the other side.
    """
    size = np.maximum(np.abs(skew), 1e-6)
    longer = 3 * (1 - np.cbrt(1 - size * (quantile + size / 6))) / size
    longer = np.maximum(longer, quantile)
    return np.where(skew < 0, longer, quantile), np.where(skew > 0, longer, quantile)


def _law_of_mean(n_values: int) -> Any:
    """The normal law, as in the audit's paper, unless that would need more values."""
    return stats.norm() if n_values >= _ENOUGH_FOR_NORMAL else stats.t(n_values - 1)


def mean_lower_bound(values: np.ndarray, confidence: float) -> float:
    """The one-sided bound on the mean of independent ``values``."""
    margin = _law_of_mean(len(values)).ppf(confidence) * stats.sem(values)
    return float(values.mean() - margin)


def mean_p_value(values: np.ndarray, most: float) -> float:
    """The p-value, by the same test, of a mean that is at ``most`` this."""
    excess, error = values.mean() - most, stats.sem(values)
    return float(_law_of_mean(len(values)).sf(excess / error) if error else excess <= 0)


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


def jackknife(
    replicates: np.ndarray,
    confidence: float,
    floor: float = 0,
    *,
    long_tail: bool = False,
) -> Estimate:
    """A figure with Student's interval; ``floor`` is added to its variance.

    With ``long_tail``, a few blocks may hold most of the variance, which is then known
    less well. Satterthwaite's degrees of freedom allow for that.
    """
    terms = -deviations(replicates)  # a block that raises the figure is positive
    error = np.sqrt(np.square(terms).sum() + floor)
    parts, freedom = terms / (error or 1), len(terms) - 1.0
    if long_tail:
        freedom = 1 / max(1 / freedom, (np.sum(parts**4) - 1 / len(terms)) / 2)
    down, up = skewed_margins(
        stats.t.isf((1 - confidence) / 2, freedom), np.sum(parts**3)
    )
    value = replicates[0]
    return around(value, value - down * error, value + up * error)


def absolute_sum(replicates: np.ndarray, confidence: float, n_units: int) -> Estimate:
    """The sum of the absolute values of several shares of ``n_units``."""
    # A share of a few units may vary little by luck, so each gets one more coin toss.
    tosses = np.eye(replicates.shape[1]) / (2 * n_units)
    terms = np.vstack([deviations(replicates), tosses])
    # Noise alone adds to a sum of absolute values, but by no more than its own sum.
    noise = np.random.default_rng(0).normal(size=(2000, len(terms))) @ terms
    margin = np.quantile(np.abs(noise).sum(axis=1), confidence)
    value = np.abs(replicates[0]).sum()
    return around(value, *np.clip([value - margin, value + margin], 0, 1))


@dataclass(frozen=True, eq=False)
class PairedEstimate:
    """An estimate, and what is needed to subtract another model's from it.

    Attributes
    ----------
    estimate : Estimate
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
    ) -> Self:
        """A figure with its jackknife interval, cut to the possible values."""
        value, *ends = jackknife(replicates, confidence)
        return cls(around(value, *np.clip(ends, least, most)), replicates)

    @classmethod
    def of_scale(cls, replicates: np.ndarray, confidence: float) -> Self:
        """A root mean square, whose interval is taken on the scale of its logarithm.

        Its standard error grows with its value, so a sample that lacks the largest
        errors understates both.
        """
        value, *ends = jackknife(replicates, confidence, long_tail=True)
        ends = value * np.exp(np.divide(ends, value or 1) - 1)
        return cls(around(value, *ends), replicates)

    def minus(self, other: Self, confidence: float) -> Estimate:
        """The difference from ``other``, paired if both have replicates."""
        if self.replicates is not None and other.replicates is not None:
            # As if one more row went each way (Bonett and Price), so that two models
            # that agree on all test rows are not declared equal.
            floor = 2 * self.step**2
            return jackknife(self.replicates - other.replicates, confidence, floor)
        (a, a_low, a_high), (b, b_low, b_high) = self.estimate, other.estimate
        down, up = np.hypot(a - a_low, b_high - b), np.hypot(a_high - a, b - b_low)
        return around(a - b, a - b - down, a - b + up)
