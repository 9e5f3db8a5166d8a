"""The search for each group's best threshold when the groups are known exactly.

A limit holds if all groups' rates lie in one *window*, an interval that is determined
by its top rate. Given the window, each group takes the threshold that is nearest to a
common threshold and keeps its rate inside. So the search is only over the top rate, or
over two top rates for equalised odds. It is a branch and bound: the gain for the union
of a range of windows is an upper bound on the gain for each of them.

A row's *lead* is the score of the limited class minus the best other score.
"""

from dataclasses import dataclass

import numpy as np

from .._data.limit import GroupLimit
from ._scored_rows import ScoredRows, cuts_between, lead_of, rank, running_sum

# Ranges of windows that stay open at one time. Past this, the least promising go.
_MOST_RANGES = 4000
_ROUNDING = 1e-12


@dataclass(frozen=True)
class _Curve:
    """One group, as 0, 1, 2, ... of its distinct leads are selected."""

    leads: np.ndarray
    weight: np.ndarray
    gain: np.ndarray
    rates: list[np.ndarray]

    def steps_above(self, thresholds: np.ndarray) -> np.ndarray:
        """How many of the leads exceed each threshold."""
        return len(self.leads) - self.leads[::-1].searchsorted(thresholds, "right")

    def steps_within(
        self, limit: GroupLimit, lowest: np.ndarray, highest: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The first and last step in any window whose top lies in the given range."""
        firsts, lasts = [], []
        for rates, low, high in zip(self.rates, lowest.T, highest.T, strict=True):
            near = rates[rates.searchsorted(limit.floor(low) - _ROUNDING)]
            allowed = limit.allows(near, low)
            firsts.append(rates.searchsorted(near + np.where(allowed, 0, _ROUNDING)))
            lasts.append(rates.searchsorted(high, "right") - 1)
        return np.max(firsts, axis=0), np.min(lasts, axis=0)


class ThresholdSearch:
    """Sorted rows with one limited class, to solve at any limit."""

    def __init__(self, rows: ScoredRows) -> None:
        leads = lead_of(rows.scores, rows.limited[0])
        weights, self.quota = rows.weights, None
        gains = weights * leads
        if rows.selection_rate is not None:
            self.quota = rows.selection_rate * weights.sum() * (1 + _ROUNDING)
            self.cuts = cuts_between(rank(leads)[0])
            # Every row then gains something, so that the quota is filled.
            gains = gains + 4 * weights
        compared = [each.sum(axis=0) for _, each in rows.sets]
        self.curves = []
        for group in range(rows.n_groups):
            own = np.flatnonzero((rows.groups.codes == group) & (weights > 0))
            distinct, positions = rank(leads[own])
            weight, gain, *counts = (
                running_sum(positions, each[own])
                for each in (weights, gains, *compared)
            )
            rates = [count / count[-1] for count in counts]
            self.curves.append(_Curve(distinct, weight, gain, rates))
        by_set = zip(*(curve.rates for curve in self.curves), strict=True)
        self.tops = [np.unique(np.concatenate(rates)) for rates in by_set]

    def solve(self, limit: GroupLimit) -> np.ndarray:
        """The lead above which each group is selected."""
        low = np.zeros((1, len(self.tops)), dtype=np.intp)
        high = np.array([[len(tops) - 1 for tops in self.tops]])
        best, best_gain = low, self._fill(limit, low, low)[0][0]
        while len(low):
            middle = (low + high) // 2
            gains = self._fill(limit, middle, middle)[0]
            if gains.max() > best_gain:
                best, best_gain = middle[[gains.argmax()]], gains.max()
            bounds = self._fill(limit, low, high)[0]
            is_open = (bounds > best_gain) & (low < high).any(axis=1)
            order = np.argsort(-bounds, kind="stable")
            kept = order[is_open[order]][:_MOST_RANGES]
            low, high = _halves(low[kept], high[kept])

        _, steps, (common,) = self._fill(limit, best, best)
        return np.array(
            [
                common
                if curve.steps_above(common + np.array([-1e-9, 1e-9])).tolist()
                == [step, step]
                else cuts_between(curve.leads)[step]
                for curve, (step,) in zip(self.curves, steps, strict=True)
            ]
        )

    def _fill(
        self, limit: GroupLimit, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """In each range of windows: the best gain, the steps, the common threshold."""
        lowest, highest = (
            np.column_stack(
                [tops[at] for tops, at in zip(self.tops, end.T, strict=True)]
            )
            for end in (low, high)
        )
        spans = [curve.steps_within(limit, lowest, highest) for curve in self.curves]
        possible = np.all([first <= last for first, last in spans], axis=0)

        def steps_at(common: np.ndarray) -> list[np.ndarray]:
            pairs = zip(self.curves, spans, strict=True)
            return [curve.steps_above(common).clip(*span) for curve, span in pairs]

        def total(name: str, common: np.ndarray) -> np.ndarray:
            pairs = zip(self.curves, steps_at(common), strict=True)
            return np.sum([getattr(curve, name)[at] for curve, at in pairs], axis=0)

        common = np.zeros(len(low))
        if self.quota is not None:
            # Bisect for the lowest threshold that stays within the quota.
            within = np.zeros(len(low), dtype=np.intp)
            for power in reversed(range(len(self.cuts).bit_length())):
                trial = np.minimum(within + 2**power, len(self.cuts) - 1)
                fits = total("weight", self.cuts[trial]) <= self.quota
                within = np.where(fits, trial, within)
            common = self.cuts[within]
            possible &= total("weight", common) <= self.quota
        gains = np.where(possible, total("gain", common), -np.inf)
        return gains, steps_at(common), common


def _halves(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split each range of windows along its longest side."""
    is_split = np.arange(low.shape[1]) == (high - low).argmax(axis=1)[:, np.newaxis]
    middle = (low + high) // 2
    return (
        np.vstack([low, np.where(is_split, middle + 1, low)]),
        np.vstack([np.where(is_split, middle, high), high]),
    )
