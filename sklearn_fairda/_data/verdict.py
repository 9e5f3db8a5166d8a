"""The test of a limit between groups in the population, and the intervals it gives.

A model passes only if every pair of groups is shown to be within the limit, which needs
no correction for multiple testing. It fails if any one pair is shown to be beyond the
limit, so for that verdict the error rate is divided among the pairs. An interval holds
the limits at which the model would neither pass nor fail. With a ``reference``, the
position of a group, only the pairs that hold it are compared, in both directions.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from .._utils.intervals import UNDEFINED, Estimate, around
from .._utils.means import Rates
from .degenerate import degeneracy
from .limit import OF_ERRORS, GroupLimit

_NEARLY_ZERO = 1e-12


class Disparity(NamedTuple):
    """The ``"gap"`` or the ``"ratio"``; without a limit on it, it has no verdict."""

    measure: str
    value: float
    low: float
    high: float
    limit: float | None
    verdict: str | None

    def without_pass(self) -> "Disparity":
        """The same, but undecided if it passed."""
        return self._replace(verdict="undecided") if self.verdict == "pass" else self


def _pairs(rate: Rates, reference: int | None) -> np.ndarray:
    """A mask of the ordered pairs of groups that are compared."""
    groups = np.arange(len(rate.sizes))
    sides = groups if reference is None else groups == reference
    return sides[:, np.newaxis] != sides


def p_within(
    limit: GroupLimit, rates: Sequence[Rates], reference: int | None = None
) -> float:
    """A p-value that is small if all of the population's ``rates`` meet ``limit``."""
    if not all(rate.sizes.all() for rate in rates):
        return 1.0  # nothing is shown for a group without rows
    return max(
        float(rate.p_values(slope, slack)[_pairs(rate, reference)].max())
        for rate in rates
        for slope, slack in limit.lines
    )


def p_beyond(
    limit: GroupLimit, rates: Sequence[Rates], reference: int | None = None
) -> float:
    """A p-value that is small if any of them breaks it; it is not capped at 1."""
    tests = []
    for slope, slack in limit.lines:
        # A breach is ``top > (low + slack) / slope``.
        inverse = 1 / max(slope, _NEARLY_ZERO)
        tests += [
            rate.p_values(inverse, -slack * inverse)[_pairs(rate, reference)]
            for rate in rates
        ]
    by_pair = np.concatenate(tests)
    return float(by_pair.min() * len(by_pair))


def verdict(
    limit: GroupLimit,
    rates: Sequence[Rates],
    confidence: float,
    reference: int | None = None,
) -> str | None:
    """``"pass"``, ``"fail"`` or ``"undecided"``; ``None`` if no limit is set.

    A wrong pass and a wrong fail each have a chance of at most half of
    ``1 - confidence``.
    """
    if not limit.is_set:
        return None
    if len(rates[0].values) < 2:
        return "undecided"
    tail = (1 - confidence) / 2
    if p_within(limit, rates, reference) <= tail:
        return "pass"
    return "fail" if p_beyond(limit, rates, reference) <= tail else "undecided"


def overall(verdicts: Collection[str | None]) -> str | None:
    """The worst of the verdicts."""
    return next((v for v in ("fail", "undecided", "pass") if v in verdicts), None)


def disparities(
    limit: GroupLimit,
    rates: Sequence[Rates],
    confidence: float,
    reference: int | None = None,
) -> list[Disparity]:
    """The ratio, unless in a regression, and the gap, each with its own verdict."""
    limits = {"ratio": limit.min_ratio, "gap": limit.max_gap}
    found = []
    for measure in limits if limit.classes else ["gap"]:
        ends = interval(limit, measure, rates, confidence, reference)
        ruling = verdict(_only(measure, limits[measure]), rates, confidence, reference)
        found.append(Disparity(measure, *ends, limits[measure], ruling))
    return found


def _only(measure: str, bound: float | None) -> GroupLimit:
    """A limit on the ``"gap"`` or on the ``"ratio"`` alone."""
    return (
        GroupLimit(max_gap=bound) if measure == "gap" else GroupLimit(min_ratio=bound)
    )


def of_all_fits(pooled: Disparity, fits: Sequence[Disparity]) -> Disparity:
    """A disparity whose interval and verdict hold for each of a model's ``fits``.

    Its value is the ``pooled`` one, unless no fit is like their mixture.
    """
    measured = [fit for fit in fits if not np.isnan(fit.value)]
    if np.isnan(pooled.value) or not measured:
        return pooled
    low, high = min(fit.low for fit in measured), max(fit.high for fit in measured)
    value = pooled.value if low <= pooled.value <= high else measured[0].value
    verdicts = {fit.verdict for fit in fits}
    ruling = verdicts.pop() if len(verdicts) == 1 else "undecided"
    return pooled._replace(value=value, low=low, high=high, verdict=ruling)


def can_pass(
    limit: GroupLimit, measure: str, y_true: np.ndarray | None, y_pred: np.ndarray
) -> bool:
    """False if the predictions are within the limit only by being (nearly) constant."""
    is_known = limit.pos_label is not None
    decisions = y_pred == limit.pos_label if is_known else y_pred
    if (decisions == decisions[0]).all():
        return False
    # A ratio of rare selections can be anything, however few they are.
    of_selections = is_known and limit.constraint not in OF_ERRORS
    if measure == "ratio" and of_selections and decisions.mean() < 0.5:
        return True
    if y_true is None:  # nothing says how many selections to expect
        return True
    outcomes = y_true == limit.pos_label if is_known else y_true
    return degeneracy(outcomes, decisions, regression=not limit.classes) is None


def interval(
    limit: GroupLimit,
    measure: str,
    rates: Sequence[Rates],
    confidence: float,
    reference: int | None = None,
) -> Estimate:
    """The largest ``"gap"`` or least ``"ratio"`` of two groups in any of the rates."""
    paired = np.vstack([r.values[np.argwhere(_pairs(r, reference))] for r in rates])
    value = limit.gap(paired) if measure == "gap" else limit.ratio(paired)
    if np.isnan(value):
        return UNDEFINED
    tail = (1 - confidence) / 2

    def end(p_value: Callable[..., float], start: float) -> float:
        return _edge(
            lambda at: p_value(_only(measure, at), rates, reference), tail, start, value
        )

    if measure == "ratio":
        return around(value, end(p_within, 0), end(p_beyond, 1))
    widest = max(rate.widest_gap(tail) for rate in rates)
    return around(value, end(p_beyond, 0), end(p_within, widest))


def impact_ratio(rate: Rates, group: int, other: int, confidence: float) -> Estimate:
    """One group's share over another's, with an interval from the verdict's test."""
    pair, tail = rate.take(np.array([group, other])), (1 - confidence) / 2
    own, base = pair.values
    if np.isnan(own) or not base > 0:
        return UNDEFINED
    low = _edge(lambda r: pair.p_values(r, 0)[1, 0], tail, 0, own / base)
    # The inverse ratio may have no bound, so it is searched as the odds of a number.
    top = base / (base + max(own, 1e-6 * base))
    edge = _edge(lambda x: pair.p_values(x / (1 - x), 0)[0, 1], tail, 0, top)
    return around(own / base, low, 1 / edge - 1 if edge else np.inf)


def _edge(
    p_value: Callable[[float], float], level: float, start: float, stop: float
) -> float:
    """Where, from ``start`` to ``stop``, a rising ``p_value`` passes ``level``."""

    def excess(limit: float) -> float:
        # On the normal scale it is nearly a straight line, which takes few steps.
        return ndtri(np.clip(p_value(limit), _NEARLY_ZERO, 0.999)) - ndtri(level)

    if np.isinf(start) or start == stop or excess(start) > 0:
        return start
    if excess(stop) <= 0:
        return stop
    return brentq(excess, start, stop, xtol=1e-7 * abs(stop - start))
