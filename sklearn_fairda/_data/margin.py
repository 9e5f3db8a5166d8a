"""The margin that a limit between groups leaves for sampling noise.

A group's rate on the fitted rows misses its rate in the population by a nearly normal
error, and its rate on as many new rows misses that by a second, independent one. So the
rates to expect are the measured ones plus normal noise of twice the sampling variance.
Draws of that noise give the chance that any pair of groups breaks the limit, which has
no closed form for unequal groups, ratios or correlated rates. More new rows have less
noise, and break the limit less often.

The rates must come from rows that the model was not fitted on. A rule with only a few
numbers for each group may have been chosen on them, which hardly changes their error.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from .._utils.warnings import warn
from ..exceptions import TooFewRowsWarning
from .groups import Groups
from .limit import GroupLimit, ratio_or_one

RISK = 0.15  # the accepted chance that new rows break a limit
# Fits aim lower. The forecast leaves out that a rule was chosen on the measured rows,
# and that the final model is not those of the folds.
AIM = 0.10
_RANGE = (0.025, 0.975)
_DRAWS = 4000  # they give a chance near RISK to about half a point
_HALVINGS = 10
# Rates this many standard errors apart are as safe as equal ones, to a point of risk.
_AS_GOOD_AS_EQUAL = 0.25
_MOST_REFITS = 3

Rule = TypeVar("Rule")


@dataclass(frozen=True, eq=False)
class Forecast:
    """The groups' measured rates or means, and what new rows may make of them.

    Attributes
    ----------
    limit : GroupLimit
    rates, sizes : ndarray of shape (n_rates, n_groups)
        The rates, and the number of equally weighted rows that each is worth.
    spreads : ndarray of shape (n_rates, n_groups) or None
        The standard deviation of one row; ``None`` for shares, whose rate implies it.
    noise : ndarray of shape (n_draws, n_rates, n_groups)
        Standard normal draws, correlated as the rates are.
    labels : list
        The groups.
    """

    limit: GroupLimit
    rates: np.ndarray
    sizes: np.ndarray
    spreads: np.ndarray | None
    noise: np.ndarray
    labels: list[object]

    @classmethod
    def of(
        cls,
        limit: GroupLimit,
        compared: Iterable[tuple[np.ndarray, np.ndarray]],
        groups: Groups,
        weights: np.ndarray | float = 1.0,
    ) -> Self:
        """Measure the pairs of ``GroupLimit.compared``, of one or several cut-offs.

        Every group needs weight in every pair. Weights that are whole multiples of
        the smallest count as repeated rows. With any others, such as a survey's, each
        row is one draw, so unequal weights make the rows worth fewer.
        """
        values, among = map(np.array, zip(*compared, strict=True))
        shape = len(values), len(groups.labels)
        rates, sizes, variances = np.empty((3, *shape))
        noise = np.random.default_rng(0).standard_normal((_DRAWS, *shape))
        weights = np.broadcast_to(weights, len(groups.codes))
        repeats = weights / weights[weights > 0].min()
        is_whole = np.allclose(repeats, repeats.round(), rtol=0, atol=1e-6)
        roots = np.sqrt(repeats.round().clip(1) if is_whole else np.ones(len(weights)))
        members, blocks = groups.members.tocsc(), []
        for group in range(shape[1]):
            entries = slice(*members.indptr[group : group + 2])
            rows = members.indices[entries]
            own = values[:, rows]
            parts = among[:, rows] * (weights[rows] * members.data[entries])
            totals = parts.sum(axis=1, dtype=np.float64)
            rates[:, group] = (own * parts).sum(axis=1) / totals
            parts = parts / totals[:, np.newaxis] / roots[rows]
            sizes[:, group] = 1 / np.square(parts).sum(axis=1)  # Kish's
            terms = parts * (own - rates[:, [group]])
            covariance = terms @ terms.T
            variances[:, group] = covariance.diagonal()
            if groups.is_estimated:
                blocks.append(np.zeros(values.shape, np.float32))
                blocks[-1][:, rows] = terms
            else:
                noise[..., group] = noise[..., group] @ correlation_root(covariance)
        if blocks:  # the groups share rows, so their errors are correlated too
            terms = np.stack(blocks, axis=1).reshape(rates.size, -1)
            root = correlation_root(terms @ terms.T)
            noise = (noise.reshape(_DRAWS, -1) @ root).reshape(noise.shape)
        spreads = None
        if values.dtype == bool:
            # The rows are worth fewer still if the heavy ones differ from the rest.
            rates = rates.clip(0, 1)
            worth = rates * (1 - rates) / np.where(variances > 1e-24, variances, np.nan)
            sizes = np.fmin(sizes, np.where(worth > 0, worth, np.nan))
        else:
            spreads = np.sqrt(variances * sizes**2 / np.maximum(sizes - 1, 1))
        if not groups.is_certain:
            parts, shares = among * weights, groups.shares
            whole = (parts @ shares) ** 2 / ((parts / roots) ** 2 @ shares)
            whole *= len(shares) / (len(shares) - groups.n_unknown)
            sizes = with_true_groups(sizes, whole)
        return cls(limit, rates, sizes, spreads, noise, groups.labels)

    @cached_property
    def errors(self) -> np.ndarray:
        """The standard error of each rate."""
        if self.spreads is not None:
            return self.spreads / np.sqrt(self.sizes)
        # Jeffreys' half rows, so that a rate of 0 or 1 is not taken for certain.
        shares = (self.rates * self.sizes + 0.5) / (self.sizes + 1)
        return np.sqrt(shares * (1 - shares) / self.sizes)

    def _extremes(self, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest rate of each draw, with this many samples' noise."""
        draws = self.rates + np.sqrt(n_samples) * self.errors * self.noise
        ends = np.array([draws.min(axis=-1), draws.max(axis=-1)])
        low, top = ends.clip(0, 1) if self.spreads is None else ends
        return low, top

    def _risk(self, n_samples: int) -> float:
        is_met = self.limit.allows(*self._extremes(n_samples)).all(axis=1)
        return float(1 - is_met.mean())

    @cached_property
    def risk(self) -> float:
        """The chance that as many new rows break the limit."""
        return self._risk(2)

    @property
    def is_hopeless(self) -> bool:
        """Whether even equal rates here would mostly break it in the population."""
        return self.within(0)._risk(1) > 0.5

    @property
    def is_safe(self) -> bool:
        """Whether the rates meet the limit with the margin."""
        return self.risk <= AIM and self.limit.is_met(self.rates)

    def ranges(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """The 95% ranges of the gap and of the ratio, on as many new rows or more.

        The ratio's is NaN where ``GroupLimit.ratio`` is, and for means.
        """
        gaps, ratios = [], []
        for n_samples in range(3):  # these rows, the population, and new rows
            low, top = self._extremes(n_samples)
            gaps.append(np.quantile((top - low).max(axis=1), _RANGE))
            ratios.append(np.quantile(ratio_or_one(low, top).min(axis=1), _RANGE))
        if self.spreads is not None or np.isnan(self.limit.ratio(self.rates)):
            ratios = [np.full(2, np.nan)]
        gap, ratio = ((float(np.min(v)), float(np.max(v))) for v in (gaps, ratios))
        return gap, ratio

    @cached_property
    def _pooled(self) -> np.ndarray:
        return np.average(self.rates, axis=1, weights=self.sizes, keepdims=True)

    def within(self, share: float) -> Self:
        """The forecast once the outer groups are moved into this share of the limit."""
        limit, pooled = self.limit.scaled(share), self._pooled
        above = self.rates.max(axis=1, keepdims=True) - pooled
        span = np.ptp(self.rates, axis=1, keepdims=True)
        # The window lies about the pooled rate as the rates do now.
        side = np.divide(above, span, out=np.zeros_like(span), where=span > 0)
        top = pooled + side * (pooled - limit.floor(pooled))
        return replace(self, rates=self.rates.clip(limit.floor(top), top))

    @property
    def least_share(self) -> float:
        """The share of the limit below which a tighter one is no safer.

        It also leaves room for one row of the smallest group, as shares move in steps.
        """
        if self.limit.max_gap == 0 or self.limit.min_ratio == 1:
            return 1.0
        width = _AS_GOOD_AS_EQUAL * self.within(0).errors
        if self.spreads is None:
            width = np.maximum(width, 1 / self.sizes)
        ends = self._pooled + width.max(axis=1, keepdims=True) * [0, 1]
        return min(float(self.limit.usage(ends)), 1.0)

    def safe_share(self) -> float:
        """The largest share of the limit that is safe, or else ``least_share``.

        A fit leaves the margin by meeting ``limit.scaled(share)``.
        """
        safe, unsafe = self.least_share, 1.0
        if self.within(unsafe).risk <= AIM:
            return unsafe
        for _ in range(_HALVINGS):
            middle = (safe + unsafe) / 2
            if self.within(middle).risk <= AIM:
                safe = middle
            else:
                unsafe = middle
        return safe

    def warn_if_too_few(self) -> bool:
        """Warn if even equal rates would not be safe, and return whether that is so."""
        equal = self.within(0)
        if equal.risk <= RISK:
            return False
        rate, group = np.unravel_index(equal.errors.argmax(), self.rates.shape)
        warn(
            f"The rows are too few to keep the limit on new rows. {self._outlook} Even "
            f"equal rates here would leave a chance of {equal.risk:.0%}. The least "
            f"certain group is {self.labels[group]!r}, which is measured on the "
            f"equivalent of {self.sizes[rate, group]:.0f} rows. Add rows, merge small "
            "groups, or loosen the limit.",
            TooFewRowsWarning,
        )
        return True

    def warn_if_unsafe(self) -> None:
        """Warn if the rows are too few, or if the fit could not leave the margin."""
        if not self.warn_if_too_few() and self.risk > RISK:
            warn(
                "No useful model was found that leaves a margin for noise inside the "
                f"limit. {self._outlook} Add rows, loosen the limit, or use a model "
                "that overfits less or has more distinct scores.",
                TooFewRowsWarning,
            )

    @property
    def _outlook(self) -> str:
        gaps, ratios = self.ranges()
        name, (low, high) = ("ratio", ratios) if self.limit.min_ratio else ("gap", gaps)
        return (
            f"As many new rows will have a {name} of about {low:.3g} to {high:.3g}, "
            f"and break the limit with a chance of {self.risk:.0%}."
        )


def leave_margin(
    rule: Rule,
    solve: Callable[[float], Rule],
    forecast: Callable[[Rule], Forecast],
    skill: Callable[[Rule], float],
) -> Rule:
    """Tighten a ``rule`` that meets its limit, until it is likely to on new rows.

    ``solve`` gives the rule for a share of the limit, and ``skill`` a rule's lead over
    a constant one. Tied scores may leave only useless rules within a tighter limit, so
    half of the margin is tried if all of it costs half of the skill. Less is paid
    where the rows are too few for any margin to be enough.
    """
    found = forecast(rule)
    price = 0.1 if found.is_hopeless else 0.25 if found.within(0).risk > RISK else 0.5
    least = skill(rule) - price * abs(skill(rule))
    reached, refused = 1.0, None
    for _ in range(_MOST_REFITS):
        if found.is_safe or found.least_share >= reached:
            break
        # A model that overfits uses more of the limit than it was given.
        drift = max(float(found.limit.usage(found.rates)) - reached, 0)
        share = max(found.safe_share() - drift, found.least_share)
        if refused is not None:
            share = max(share, (reached + refused) / 2)
        if share >= reached:
            break
        if skill(trial := solve(share)) < least:
            refused = share
        else:
            rule, found, reached = trial, forecast(trial), share
    return rule


def joint_risk(forecasts: Iterable[Forecast]) -> float:
    """The chance that new rows break the limit for any of several attributes.

    Their noise is taken to be independent. If it is not, two-sided limits are broken
    less often than this (Šidák's inequality).
    """
    return float(1 - np.prod([1 - forecast.risk for forecast in forecasts]))


def with_true_groups(sizes: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """The sizes for a forecast, if rates from uncertain groups are worth ``sizes``.

    New rows are judged by their true groups, so their noise is that of the ``whole``.
    """
    return 2 / (1 / sizes + 1 / np.maximum(whole, sizes))


def correlation_root(covariance: np.ndarray) -> np.ndarray:
    """The symmetric root of the correlations; a constant rate is uncorrelated."""
    scale = np.sqrt(covariance.diagonal())
    scale = np.where(scale > 0, scale, 1)
    correlation = covariance / np.outer(scale, scale)
    np.fill_diagonal(correlation, 1)
    sizes, axes = np.linalg.eigh(correlation)
    return axes * np.sqrt(sizes.clip(0)) @ axes.T
