"""The choice of a search, and of the limit that it is given."""

from functools import cached_property, partial

import numpy as np

from .._data.limit import GroupLimit
from .._data.margin import leave_margin
from ._offsets import OffsetSearch
from ._scored_rows import ScoredRows, decide, lead_of
from ._thresholds import ThresholdSearch

# The most expected accuracy that is given up to meet the limit with both versions.
_PRICE_OF_BOTH = 0.01


class RuleSearch:
    """Rows, and their features out of fold and from the final model of the groups.

    A rule is a matrix of offsets, with a row for each feature and a column a class.
    """

    def __init__(
        self, rows: ScoredRows, versions: list[np.ndarray], by_group: bool
    ) -> None:
        self.rows, self.versions = rows, versions
        has_thresholds = by_group and len(rows.limited) == 1
        self._thresholds = ThresholdSearch(rows) if has_thresholds else None

    @cached_property
    def _out_of_fold(self) -> OffsetSearch:
        return OffsetSearch(self.rows, self.versions[:1])

    def roughly(self, limit: GroupLimit) -> np.ndarray:
        """Return a candidate for the test, which may slightly break ``limit``."""
        if self._thresholds is None:
            return self._out_of_fold.near(limit)
        offsets = np.zeros((self.rows.n_groups + 1, self.rows.scores.shape[1]))
        offsets[:-1, self.rows.limited[0]] = self._thresholds.solve(limit)
        return offsets

    def exactly(self, limit: GroupLimit) -> np.ndarray:
        """Return a rule that meets ``limit`` out of fold.

        It also meets it with the final model of the groups, unless that costs much.
        """
        if self._thresholds is not None:
            return self.roughly(limit)
        alone = self._out_of_fold
        if (offsets := alone.solve(limit)) is None:
            offsets = alone.last_resort(limit)
        if len(self.versions) == 1:
            return offsets
        both = OffsetSearch(self.rows, self.versions)
        rates = both.rates(offsets)[-1]
        # Those rates need no margin, as they say nothing of new rows.
        if self.rows.selection_rate or not self.rows.limit.is_met(rates):
            least = alone.value(offsets) - _PRICE_OF_BOTH
            for search in (both.solve, partial(both.repaired, offsets)):
                other = search(limit)
                if other is not None and alone.value(other) >= least:
                    return other
        return offsets

    def decisions(self, offsets: np.ndarray, version: int = 0) -> np.ndarray:
        """What a rule decides, out of fold by default."""
        return decide(self.rows.scores, self.versions[version], offsets)

    def with_margin(self, offsets: np.ndarray) -> np.ndarray:
        """Tighten a rule that meets the limit, until it is likely to on new rows."""
        rows = self.rows
        constant = np.average(rows.scores, axis=0, weights=rows.weights).max()

        def skill(rule: np.ndarray) -> float:
            decisions = self.decisions(rule)
            if not rows.selection_rate:
                return rows.value(decisions) - constant
            # The rival selects as many at random. A rule must still fill the quota.
            gains = lead_of(rows.scores, rows.limited[0])
            gains = gains - np.average(gains, weights=rows.weights)
            if rows.selected(decisions) < 0.95 * rows.selected(self.decisions(offsets)):
                return -np.inf
            return (rows.weights * gains) @ (decisions == rows.limited[0])

        return leave_margin(
            offsets,
            lambda share: self.exactly(rows.limit.scaled(share)),
            lambda rule: rows.forecast(self.decisions(rule)),
            skill,
        )
