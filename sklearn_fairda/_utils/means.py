"""A mean or share in each group, with its intervals and the tests between groups.

A share gets its Jeffreys interval: a bootstrap would give 100%, which is what a fair
model scores, an interval of no width. ``_data.verdict`` turns the tests into intervals.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import stats
from scipy.special import betainc, betaincinv, stdtr

from .intervals import Estimate, around, skewed_margins, unskewed

_DRAWS = 10_000
_GRID_POINTS, _GRID_TAIL = 400, 1e-9
# A beta distribution with a parameter of nearly 0 is a point mass at that end.
_NEARLY_ZERO = 1e-12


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
                for steps in skewed_margins(
                    stats.t.isf(tail, self.effective - 1), self.skews
                )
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
            by_pair = stdtr(variance**2 / spread, np.maximum(t, unskewed(t, skew)))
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
