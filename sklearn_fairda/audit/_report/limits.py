"""The gap and the ratio between groups, their intervals, and verdicts on limits.

The confidence bounds for a pair of groups are computed from each group's own bounds
(the MOVER method of Newcombe, and of Donner and Zou). A model passes only if every pair
is shown to be within the limit, which needs no correction for multiple testing. It
fails if any one pair is beyond the limit, so for that verdict the error rate is divided
among the pairs.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ..._data.rates import largest_gap, least_ratio
from ..._utils.intervals import Estimate, Means, around


def gap_of(rates: Sequence[Means], confidence: float) -> Estimate:
    """The largest difference between two groups in any of the ``rates``."""
    one, each = _tails(rates, confidence)
    low = _over_pairs(rates, each, _difference_above, np.fmax, 0)
    high = -_over_pairs(rates, one, _difference_above, np.minimum, 0)
    if np.isnan(high):  # a group has no rows, so its rate could be anything
        high = 1.0 if rates[0].errors is None else np.inf
    return around(largest_gap(np.array([rate.values for rate in rates])), low, high)


def ratio_of(rates: Sequence[Means], confidence: float) -> Estimate:
    """The least ratio between two groups in any of the ``rates``."""
    one, each = _tails(rates, confidence)
    low = np.nan_to_num(_over_pairs(rates, one, _ratio_above, np.minimum, 1))
    high = 1 / _over_pairs(rates, each, _ratio_above, np.fmax, 1)
    return around(least_ratio(np.array([rate.values for rate in rates])), low, high)


def verdict(measure: str, estimate: Estimate, limit: float | None) -> str | None:
    """Whether the whole interval is within the limit, beyond it, or neither."""
    if limit is None:
        return None
    _, low, high = estimate
    if measure == "ratio":
        return "pass" if low >= limit else "fail" if high < limit else "undecided"
    return "pass" if high <= limit else "fail" if low > limit else "undecided"


def overall(verdicts: Sequence[str | None]) -> str | None:
    """The worst of the verdicts."""
    return next((v for v in ("fail", "undecided", "pass") if v in verdicts), None)


def _tails(rates: Sequence[Means], confidence: float) -> tuple[float, float]:
    """The chance of error at one end, and each ordered pair's share of it."""
    n_groups, tail = len(rates[0].values), (1 - confidence) / 2
    return tail, tail / max(len(rates) * n_groups * (n_groups - 1), 1)


def _over_pairs(
    rates: Sequence[Means], tail: float, bound: Callable, pick: np.ufunc, start: float
) -> float:
    """The least or the greatest lower ``bound`` over all ordered pairs of groups."""
    found = start
    for rate in rates:
        low, high = rate.bounds(tail, exact=True)
        pairs = bound(rate.values[:, None], low[:, None], rate.values, high)
        np.fill_diagonal(pairs, start)
        found = pick(found, pick.reduce(pairs, axis=None))
    return float(found)


def _difference_above(
    a: np.ndarray, a_low: np.ndarray, b: np.ndarray, b_high: np.ndarray
) -> np.ndarray:
    """A lower bound on ``a - b``."""
    return a - b - np.hypot(a - a_low, b_high - b)


def _ratio_above(
    a: np.ndarray, a_low: np.ndarray, b: np.ndarray, b_high: np.ndarray
) -> np.ndarray:
    """A lower bound on ``a / b``: the ``r`` at which that on ``a - r b`` is 0."""
    top = a**2 - (a - a_low) ** 2
    bottom = a * b + np.sqrt(((a * b) ** 2 - top * (b**2 - (b_high - b) ** 2)).clip(0))
    return top / np.where(top == 0, 1 + 0 * b, bottom)
