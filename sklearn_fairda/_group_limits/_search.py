"""The choice between the search for thresholds and the search for offsets."""

from functools import cached_property, partial

import numpy as np

from .._data.limit import GroupLimit
from ._offsets import OffsetSearch
from ._scored_rows import ScoredRows
from ._thresholds import ThresholdSearch
from ._warnings import warn_of_overfit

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

    def exactly(self) -> np.ndarray:
        """Return a rule that meets the rows' limit out of fold.

        The rule also meets it with the final model of the groups, unless that costs
        much accuracy. That model may predict the groups of its training rows far better
        than those of new rows.
        """
        limit = self.rows.limit
        if self._thresholds is not None:
            return self.roughly(limit)
        alone = self._out_of_fold
        if (offsets := alone.solve(limit)) is None:
            offsets = alone.last_resort(limit)
        if len(self.versions) == 1:
            return offsets
        both = OffsetSearch(self.rows, self.versions)
        rates = both.rates(offsets)[-1]
        if self.rows.selection_rate or not limit.is_met(rates):
            least = alone.value(offsets) - _PRICE_OF_BOTH
            for search in (both.solve, partial(both.repaired, offsets)):
                other = search(limit)
                if other is not None and alone.value(other) >= least:
                    return other
        if not limit.is_met(rates):
            warn_of_overfit(self.rows.describe(rates))
        return offsets
