"""The choice of a search, and of the limit that it is given."""

from functools import cached_property, partial

import numpy as np

from .._data.groups import Groups
from .._data.limit import GroupLimit
from .._data.margin import Forecast
from ._offsets import OffsetSearch
from ._scored_rows import ScoredRows, decide
from ._thresholds import ThresholdSearch

# The most expected accuracy that is given up for what cannot keep the limit on new rows:
# meeting it with both versions, or a margin when even equal rates would not be enough.
_SMALL_PRICE = 0.01
_MOST_MARGINS = 3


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

        The rule also meets it with the final model of the groups, unless that costs
        much accuracy. That model may predict the groups of its training rows far better
        than those of new rows.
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
            least = alone.value(offsets) - _SMALL_PRICE
            for search in (both.solve, partial(both.repaired, offsets)):
                other = search(limit)
                if other is not None and alone.value(other) >= least:
                    return other
        return offsets

    def decisions(self, offsets: np.ndarray, version: int = 0) -> np.ndarray:
        """What a rule decides, out of fold by default."""
        return decide(self.rows.scores, self.versions[version], offsets)

    def value(self, offsets: np.ndarray) -> float:
        """The rule's mean gain, out of fold."""
        return self.rows.value(self.decisions(offsets))

    def with_margin(self, offsets: np.ndarray, groups: Groups) -> np.ndarray:
        """Tighten a rule that meets the limit, until it is likely to on new rows.

        Tied scores, or equalised odds, may leave only useless rules within a tighter
        limit. Half of the margin is then tried.
        """
        rows = self.rows

        def forecast(rule: np.ndarray) -> Forecast:
            return rows.forecast(self.decisions(rule), groups)

        def selected(rule: np.ndarray) -> float:
            is_chosen = self.decisions(rule) == rows.limited[0]
            return float(np.average(is_chosen, weights=rows.weights))

        found, value = forecast(offsets), self.value(offsets)
        constant = np.average(rows.scores, axis=0, weights=rows.weights).max()
        price = max((value - constant) / 2, _SMALL_PRICE)
        least = value - (_SMALL_PRICE if found.is_hopeless else price)
        fewest = 0.95 * selected(offsets) if rows.selection_rate else 0
        reached, refused = 1.0, None
        for _ in range(_MOST_MARGINS):
            if found.is_safe:
                break
            share = found.safe_share() if refused is None else (reached + refused) / 2
            if share >= reached:
                break
            trial = self.exactly(rows.limit.scaled(share))
            if self.value(trial) < least or selected(trial) < fewest:
                refused = share
            else:
                offsets, found, reached = trial, forecast(trial), share
        return offsets
