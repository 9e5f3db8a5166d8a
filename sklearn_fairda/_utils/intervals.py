"""Confidence intervals of means, of smooth figures, and of differences.

A share gets its Jeffreys interval: a bootstrap would give 100%, which is what a fair
model scores, an interval of no width. A smooth figure gets a jackknife interval, from
its values with each block of rows left out. All models have the same blocks, so the
jackknife of a difference between two models is paired. Groups are compared by the
tests of ``Means.p_values``, which ``_data.verdict`` turns into intervals.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import stats
from scipy.special import betainc, betaincinv, stdtr

_MOST_BLOCKS = 50
_DRAWS = 10_000
_ENOUGH_FOR_NORMAL = 30
_GRID_POINTS, _GRID_TAIL = 400, 1e-9
# A beta distribution with a parameter of nearly 0 is a point mass at that end.
_NEARLY_ZERO = 1e-12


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
    shares = np.linspace(low, high, 5 * _GRID_POINTS)
    law = stats.binom(n_rows, shares)
    # A share's p-value is the tail of the hits, and the largest other tail within it.
    above, below = law.sf(hits - 1), law.cdf(hits)
    other_below = law.cdf(law.ppf(above) - 1)
    other_above = law.sf(law.isf(below))
    pvalues = np.minimum(above + other_below, below + other_above)
    kept = np.flatnonzero(pvalues > 1 - confidence)
    ends = np.clip([kept[0] - 1, kept[-1] + 1], 0, len(shares) - 1)
    return around(hits / n_rows, *shares[ends])


def _unskewed(t: Any, skew: Any) -> Any:
    """Hall's (1992) cubic, which makes Student's ``t`` of a skewed mean symmetric."""
    return t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6


def _margins(quantile: Any, skew: Any) -> tuple[Any, Any]:
    """How many standard errors an interval reaches down and up.

    A sample that lacks a long tail's values has both too small a mean and too small an
    error. That side is widened by inverting ``_unskewed``. A sample's own skew is too
    noisy to justify narrowing the other side.
    """
    size = np.maximum(np.abs(skew), 1e-6)
    longer = 3 * (1 - np.cbrt(1 - size * (quantile + size / 6))) / size
    longer = np.maximum(longer, quantile)
    return np.where(skew < 0, longer, quantile), np.where(skew > 0, longer, quantile)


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
    skews : ndarray of shape (n_groups,) or float
        The skewness of each quantity's mean.
    """

    values: np.ndarray
    sizes: np.ndarray
    effective: np.ndarray
    errors: np.ndarray | None = None
    skews: Any = 0.0

    @classmethod
    def of_counts(cls, counts: np.ndarray, sizes: np.ndarray) -> Self:
        """The shares of ``counts`` among ``sizes`` independent rows."""
        return cls(counts / np.where(sizes > 0, sizes, np.nan), sizes, sizes)

    @classmethod
    def of_rows(
        cls,
        values: np.ndarray,
        weights: np.ndarray,
        codes: np.ndarray,
        n_groups: int,
        *,
        units: np.ndarray | None,
        confidence: float,
    ) -> Self:
        """The mean in each group of ``codes``; boolean ``values`` give shares.

        ``units`` are the codes of clusters of rows that are not independent.
        ``weights`` are the parts of a row that its entries stand for, at most 1.
        """
        sizes = np.bincount(codes, weights, n_groups)
        found = cls.of_counts(np.bincount(codes, values * weights, n_groups), sizes)
        if values.dtype == bool and units is None:
            return found

        means = found.values
        residuals = weights * (values - means[codes])
        if units is not None:
            cells, at = np.unique(units * n_groups + codes, return_inverse=True)
            residuals, codes = np.bincount(at, residuals), cells % n_groups
        n_units = np.bincount(codes, minlength=n_groups)
        squares = np.bincount(codes, residuals**2, n_groups)
        with np.errstate(divide="ignore", invalid="ignore"):
            variances = squares / sizes**2 * n_units / (n_units - 1)
            worth = np.minimum(means * (1 - means) / variances, sizes)
            cubes = np.bincount(codes, residuals**2 * residuals, n_groups)
            skews = np.where(squares > 0, cubes / squares**1.5, 0)
            # A small group may lack a tail that the other groups show.
            common = skews @ n_units**1.5 / n_units.sum() / np.sqrt(n_units)
            skews = np.where(np.abs(common) > np.abs(skews), common, skews)
        if values.dtype != bool:
            return cls(means, sizes, n_units, np.sqrt(variances), skews)
        # Korn and Graubard's effective size, which shrinks if the clusters are few.
        tail = (1 - confidence) / 2
        worth *= (stats.norm.isf(tail) / stats.t.isf(tail, n_units - 1)) ** 2
        return cls(means, sizes, np.where(worth > 0, worth, n_units))

    def take(self, groups: np.ndarray) -> Self:
        """The means of these groups."""
        fields: Any = self.values, self.sizes, self.effective, self.errors, self.skews
        return type(self)(*(each[groups] if np.ndim(each) else each for each in fields))

    def moved(self, offsets: np.ndarray) -> Self:
        """The means plus ``offsets``, as uncertain as before."""
        means = self.values + offsets
        return replace(self, values=means.clip(0, 1) if self.errors is None else means)

    @property
    def variances(self) -> np.ndarray:
        """The sampling variance of each mean."""
        if self.errors is not None:
            return self.errors**2
        return self.values * (1 - self.values) / self.effective

    def bounds(self, tail: float) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds, each wrong with probability ``tail``."""
        if self.errors is not None:
            down, up = (
                np.where(self.effective > 1, steps * self.errors, np.inf)
                for steps in _margins(stats.t.isf(tail, self.effective - 1), self.skews)
            )
            return self.values - down, self.values + up
        hits, misses = self.values * self.effective, (1 - self.values) * self.effective
        low = stats.beta.ppf(tail, hits + 0.5, misses + 0.5)
        high = stats.beta.isf(tail, hits + 0.5, misses + 0.5)
        return np.where(hits > 0, low, 0), np.where(misses > 0, high, 1)

    def estimates(self, confidence: float) -> list[Estimate]:
        """Each group's mean with its interval."""
        return list(map(around, self.values, *self.bounds((1 - confidence) / 2)))

    def widest_gap(self, tail: float) -> float:
        """A difference that no two groups exceed, but with probability ``tail``."""
        if self.errors is None:
            return 1.0
        low, high = self.bounds(tail / 2)
        return float(high.max() - low.min()) if self.sizes.all() else np.inf

    def p_values(self, slope: float, slack: float) -> np.ndarray:
        """Test ``mean[b] < slope * mean[a] - slack`` for each row a and column b.

        Quantities get Welch's test, with an allowance for skew. For shares, the exact
        (Clopper–Pearson) upper limits of a are melded with the lower limits of b, as in
        Fay, Proschan and Brittain (2015). Adding their margins in quadrature would be
        simpler, but errs up to 1.7 times too often when one group is much smaller.
        """
        if self.errors is not None:
            return self._welch(self.errors, slope, slack)
        hits, grid, upper_mass = self._upper_limits
        lower = np.maximum(hits, _NEARLY_ZERO), self.effective - hits + 1
        return upper_mass.T @ betainc(*lower, (slope * grid - slack).clip(0, 1))

    @cached_property
    def _upper_limits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The counts, a grid, and how much of each share's upper limit is at a point.

        The mass is rounded up to the grid, which can only raise a p-value.
        """
        hits = np.nan_to_num(self.values) * self.effective
        upper = hits + 1, np.maximum(self.effective - hits, _NEARLY_ZERO)
        first = betaincinv(*upper, _GRID_TAIL).min()
        last = betaincinv(*upper, 1 - _GRID_TAIL).max()
        grid = np.append(np.linspace(first, last, _GRID_POINTS), 1.0)[:, np.newaxis]
        return hits, grid, np.diff(betainc(*upper, grid), axis=0, prepend=0)

    def _welch(self, errors: np.ndarray, slope: float, slack: float) -> np.ndarray:
        shortfall = slope * self.values[:, np.newaxis] - slack - self.values
        of_a, of_b = np.square(slope * errors[:, np.newaxis]), np.square(errors)
        freedom = self.effective - 1
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = of_a**2 / freedom[:, np.newaxis] + of_b**2 / freedom
            variance = of_a + of_b
            cubes = self.skews * errors**3
            skew = (slope**3 * cubes[:, np.newaxis] - cubes) / variance**1.5
            t = shortfall / np.sqrt(variance)
            by_pair = stdtr(variance**2 / spread, np.maximum(t, _unskewed(t, skew)))
        # Constant values leave no doubt, and fewer than two rows show nothing.
        return np.where(variance == 0, shortfall > 0, np.nan_to_num(by_pair, nan=1))


@dataclass(frozen=True, eq=False)
class Brackets:
    """Several estimates of a mean in each group, between which the truth lies.

    It serves in place of ``Means``. An interval covers those of all the estimates, and
    a test must hold for all of them. The first estimate is the value.

    Attributes
    ----------
    ends : ndarray of shape (n_estimates, n_groups)
    covariance : ndarray of shape (n_estimates, n_groups, n_estimates, n_groups)
    steps : ndarray of shape (n_estimates, n_groups)
        For shares, the change that one unit can make. The normal law is too narrow for
        a rare event, so each share is moved by a step, and its variance is raised by
        four squared steps. That is about the exact Poisson limit of any count.
    sizes : ndarray of shape (n_groups,)
        The expected numbers of rows.
    n_units : int
        The number of independent rows or clusters.
    """

    ends: np.ndarray
    covariance: np.ndarray
    steps: np.ndarray
    sizes: np.ndarray
    n_units: int
    are_shares: bool

    def _possible(self, means: np.ndarray) -> np.ndarray:
        return means.clip(0, 1) if self.are_shares else means

    @property
    def values(self) -> np.ndarray:
        """The first estimate."""
        return self._possible(self.ends[0])

    @property
    def _variances(self) -> np.ndarray:
        return np.einsum("iaia->ia", self.covariance).clip(0) + 4 * self.steps**2

    @property
    def variances(self) -> np.ndarray:
        """The sampling variance of each value."""
        return self._variances[0]

    def take(self, groups: np.ndarray) -> Self:
        """The means of these groups."""
        return replace(
            self,
            ends=self.ends[:, groups],
            covariance=self.covariance[:, groups][..., groups],
            steps=self.steps[:, groups],
            sizes=self.sizes[groups],
        )

    def moved(self, offsets: np.ndarray) -> Self:
        """The means plus ``offsets``, as uncertain as before."""
        return replace(self, ends=self.ends + offsets)

    def bounds(self, tail: float) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds, each wrong with probability ``tail``."""
        quantile = stats.t.isf(tail, self.n_units - 1)
        margins = quantile * np.sqrt(self._variances) + self.steps
        low = np.where(np.isnan(margins), -np.inf, self.ends - margins).min(axis=0)
        high = np.where(np.isnan(margins), np.inf, self.ends + margins).max(axis=0)
        return self._possible(low), self._possible(high)

    def estimates(self, confidence: float) -> list[Estimate]:
        """Each group's mean with its interval."""
        return list(map(around, self.values, *self.bounds((1 - confidence) / 2)))

    def widest_gap(self, tail: float) -> float:
        """A difference that no two groups exceed, but with probability ``tail``."""
        low, high = self.bounds(tail / 2)
        return 1.0 if self.are_shares else float(high.max() - low.min())

    def p_values(self, slope: float, slack: float) -> np.ndarray:
        """Test ``mean[b] < slope * mean[a] - slack`` for each row a and column b."""
        of_a = np.s_[:, :, np.newaxis, np.newaxis]
        shortfall = slope * self.ends[of_a] - slack - self.ends
        shortfall += np.hypot(slope * self.steps[of_a], self.steps)
        variance = slope**2 * self._variances[of_a] + self._variances
        with np.errstate(divide="ignore", invalid="ignore"):
            t = shortfall / np.sqrt(variance - 2 * slope * self.covariance)
        return np.nan_to_num(stdtr(self.n_units - 1, t.max(axis=(0, 2))), nan=1)


Rates = Means | Brackets


def mean_of_least(shares: Sequence[Means], confidence: float) -> Estimate:
    """The mean over ``shares`` of the least in any group, from Jeffreys draws."""
    rng = np.random.default_rng(0)
    lows, highs = np.zeros((2, _DRAWS))
    for share in shares:
        values, sizes = (v[share.sizes > 0] for v in (share.values, share.effective))
        hits, misses = values * sizes, (1 - values) * sizes
        draws = rng.beta(hits + 0.5, misses + 0.5, (_DRAWS, len(sizes)))
        lows += draws.min(axis=1)
        # A group may look worst by bad luck, so for the upper end every group is
        # given the best of as many ranks as there are groups (Šidák's correction).
        ranks = rng.integers(_DRAWS, size=draws.shape).max(axis=1)
        highs += np.sort(draws, axis=0).min(axis=1)[ranks]
    low = np.quantile(lows / len(shares), (1 - confidence) / 2)
    high = np.quantile(highs / len(shares), (1 + confidence) / 2)
    return around(np.mean([np.nanmin(share.values) for share in shares]), low, high)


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
    parts, freedom = terms / (error or 1), len(terms) - 1
    if long_tail:
        freedom = 1 / max(1 / freedom, (np.sum(parts**4) - 1 / len(terms)) / 2)
    down, up = _margins(stats.t.isf((1 - confidence) / 2, freedom), np.sum(parts**3))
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
