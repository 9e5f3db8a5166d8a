"""The choice of a search, and of the limit that it is given."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._data.limit import GroupLimit
from .._data.margin import leave_margin
from ._offsets import OffsetSearch
from ._scored_rows import ScoredRows, lead_of
from ._thresholds import ThresholdSearch

# The most expected accuracy that is given up to meet the limit with both versions.
_PRICE_OF_BOTH = 0.01


class RuleSearch:
    """Finds rules for some rows: by exact thresholds if it can, or else by offsets."""

    def __init__(self, rows: ScoredRows, by_group: bool) -> None:
        self.rows = rows
        self._search: ThresholdSearch | OffsetSearch
        if by_group and len(rows.limited) == 1:
            self._search = ThresholdSearch(rows)
        else:
            self._search = OffsetSearch(replace(rows, versions=rows.versions[:1]))

    def roughly(self, limit: GroupLimit) -> np.ndarray:
        """Return a candidate for the test, which may slightly break ``limit``."""
        if isinstance(self._search, OffsetSearch):
            return self._search.near(limit)
        offsets = np.zeros((self.rows.n_groups + 1, self.rows.scores.shape[1]))
        offsets[:-1, self.rows.limited[0]] = self._search.solve(limit)
        return offsets

    def exactly(self, limit: GroupLimit) -> np.ndarray:
        """Return a rule that meets ``limit`` out of fold.

        It also meets it with the final model of the groups, unless that costs much.
        """
        rows, search = self.rows, self._search
        if isinstance(search, ThresholdSearch):
            return self.roughly(limit)
        if (offsets := search.solve(limit)) is None:
            offsets = search.last_resort(limit)
        # The final model's rates need no margin, as they say nothing of new rows.
        is_met = rows.limit.is_met(rows.rates(rows.decide(offsets, -1)))
        if len(rows.versions) > 1 and (rows.selection_rate or not is_met):
            both, least = OffsetSearch(rows), rows.value(offsets) - _PRICE_OF_BOTH
            for solve in (both.solve, partial(both.repaired, offsets)):
                if (other := solve(limit)) is not None and rows.value(other) >= least:
                    return other
        return offsets

    def with_margin(self, offsets: np.ndarray) -> np.ndarray:
        """Tighten a rule that meets the limit, until it is likely to on new rows."""
        rows = self.rows
        constant = np.average(rows.scores, axis=0, weights=rows.weights).max()

        def skill(rule: np.ndarray) -> float:
            if not rows.selection_rate:
                return rows.value(rule) - constant
            # The rival selects as many at random. A rule must still fill the quota.
            decisions, gains = rows.decide(rule), lead_of(rows.scores, rows.limited[0])
            gains = gains - np.average(gains, weights=rows.weights)
            if rows.selected(decisions) < 0.95 * rows.selected(rows.decide(offsets)):
                return -np.inf
            return (rows.weights * gains) @ (decisions == rows.limited[0])

        return leave_margin(
            offsets,
            lambda share: self.exactly(rows.limit.scaled(share)),
            lambda rule: rows.forecast(rows.decide(rule)),
            skill,
        )
