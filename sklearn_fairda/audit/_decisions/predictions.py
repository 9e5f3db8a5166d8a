"""Predictions for rows that may repeat or form clusters, and their means by group."""

from functools import cached_property
from typing import Any

import numpy as np

from ..._data.groups import Groups, encode_labels
from ..._data.limit import GroupLimit
from ..._data.membership import expected_counts, group_brackets
from ..._utils.intervals import PairedEstimate, cut_into_blocks
from ..._utils.means import Means, Rates


def check_clusters(groups: Any, n_rows: int, of: str = "X") -> np.ndarray | None:
    """The codes of the clusters in the argument ``groups``."""
    if groups is None:
        return None
    clusters = encode_labels(groups, n_rows, name="groups", of=of)
    if len(clusters.labels) < 2:
        raise ValueError("groups must hold at least two different values.")
    return clusters.codes


class Predictions:
    """Predictions for some ``rows``; a row that occurs twice counts half each time.

    ``y``, ``clusters`` and ``blocks`` describe all rows, and each may be ``None``. The
    ``units`` are independent of each other: they are the clusters, or else the rows.
    """

    def __init__(
        self,
        y: np.ndarray | None,
        rows: np.ndarray,
        y_pred: np.ndarray,
        confidence: float,
        clusters: np.ndarray | None = None,
        blocks: np.ndarray | None = None,
    ) -> None:
        self.rows, self.y_pred, self.confidence = rows, y_pred, confidence
        self.y_true: Any = None if y is None else y[rows]
        self.weights = 1 / np.bincount(rows)[rows]
        self.clustered = clusters is not None
        self.units = rows if clusters is None else clusters[rows]
        are_independent = not self.clustered and self.weights.min() == 1
        self._dependent_units = None if are_independent else self.units
        if blocks is not None:  # those of the models that this is paired with
            self.blocks = blocks[rows]

    @cached_property
    def blocks(self) -> np.ndarray:
        """The jackknife leaves out one of these at a time."""
        return cut_into_blocks([self.units])[0]

    def sizes(self, groups: Groups) -> np.ndarray:
        """The number of rows in each group; with probabilities, the expected number."""
        codes = groups.codes[self.rows]
        if groups.proba is None:
            return np.bincount(codes + 1, self.weights, len(groups.labels) + 1)[1:]
        return expected_counts(codes, groups.proba[self.rows], self.weights)

    def replicates(self, values: np.ndarray, among: Any = True) -> np.ndarray:
        """The mean ``among`` some rows, and that mean without each block."""
        totals, sizes = (
            np.bincount(self.blocks, self.weights * np.where(among, column, 0))
            for column in (values, 1)
        )
        totals, sizes = (v.sum() - np.append(0, v) for v in (totals, sizes))
        return totals / np.where(sizes > 0, sizes, np.nan)

    def means(
        self, values: np.ndarray, among: Any, groups: Groups | None = None
    ) -> Means:
        """The mean ``among`` some rows, by known group; booleans give shares."""
        kept = np.broadcast_to(among, len(self.rows))
        if groups is not None:
            kept = kept & groups.known[self.rows]
        rows, units = self.rows[kept], self._dependent_units
        are_counts = values.dtype == bool and not self.clustered
        return Means.of_rows(
            values[kept],
            self.weights[kept],
            codes=np.zeros_like(rows) if groups is None else groups.codes[rows],
            n_groups=1 if groups is None else len(groups.labels),
            units=None if are_counts or units is None else units[kept],
            confidence=self.confidence,
        )

    def by_group(self, values: np.ndarray, among: Any, groups: Groups) -> Rates:
        """Like ``means``, but with the groups' probabilities where they are needed."""
        if groups.proba is None or groups.is_certain:
            return self.means(values, among, groups)
        own = groups.codes[self.rows], groups.proba.take(self.rows, axis=0)
        return group_brackets(values, self.weights * among, *own, self._dependent_units)

    def rates(self, limit: GroupLimit, groups: Groups) -> list[Rates]:
        """The rates that ``limit`` compares between the ``groups``."""
        y_true = self.y_pred if self.y_true is None else self.y_true  # for its length
        compared = limit.compared(y_true, self.y_pred)
        return [self.by_group(*rate, groups) for rate in compared]

    def share(self, events: np.ndarray, among: Any = True) -> PairedEstimate:
        """The share of ``events`` ``among`` some rows."""
        found = self.means(events, among)
        (estimate,) = found.estimates(self.confidence)
        step = 1 / max(found.effective[0], 1)
        return PairedEstimate(estimate, self.replicates(events, among), step)
