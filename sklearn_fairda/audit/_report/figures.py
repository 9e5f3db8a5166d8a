"""The figures of a comparison, from the pooled test answers of all folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import stats

from ..._data.groups import Groups
from ..._data.rates import group_means
from ..._utils.intervals import (
    Estimate,
    Figure,
    Means,
    around,
    cut_into_blocks,
    jackknife,
)
from ...metrics._groups import mean_of_worst

_DRAWS = 10_000


@dataclass(frozen=True, eq=False)
class Pooled:
    """The test answers of all folds; a row tested twice counts half each time.

    ``units`` are independent of each other. They are the rows, or if ``clustered``
    the ``groups`` of the cross-validation.
    """

    rows: np.ndarray
    weights: np.ndarray
    truth: np.ndarray
    labels: np.ndarray
    units: np.ndarray
    blocks: np.ndarray
    clustered: bool

    @classmethod
    def of(
        cls,
        rows: Sequence[np.ndarray],
        labels: Sequence[np.ndarray],
        y: np.ndarray,
        clusters: np.ndarray | None = None,
    ) -> Self:
        """Join the folds' ``labels`` for their ``rows`` of ``y``."""
        joined = np.concatenate(rows)
        units = rows if clusters is None else [clusters[fold] for fold in rows]
        return cls(
            rows=joined,
            weights=1 / np.bincount(joined)[joined],
            truth=y[joined],
            labels=np.concatenate(labels),
            units=np.concatenate(units),
            blocks=np.concatenate(cut_into_blocks(units)),
            clustered=clusters is not None,
        )

    def replicates(self, values: np.ndarray, among: Any = True) -> np.ndarray:
        """The mean ``among`` some rows, and that mean without each block."""
        totals, sizes = (
            np.bincount(self.blocks, self.weights * np.where(among, column, 0))
            for column in (values, 1)
        )
        totals, sizes = (v.sum() - np.append(0, v) for v in (totals, sizes))
        return totals / np.where(sizes > 0, sizes, np.nan)

    def means(
        self,
        values: np.ndarray,
        among: Any,
        confidence: float,
        groups: Groups | None = None,
    ) -> Means:
        """The mean ``among`` some rows, by group; boolean ``values`` give shares."""
        kept = np.broadcast_to(among, len(self.rows))
        values, weights = values[kept], self.weights[kept]
        codes = 0 * self.rows[kept] if groups is None else groups.codes[self.rows[kept]]
        labels = [0] if groups is None else groups.labels
        means = group_means(values, Groups(codes, labels, codes[:, None]), weights)
        sizes = np.bincount(codes, weights, len(labels))
        if values.dtype == bool and not self.clustered:
            return Means(means, sizes, sizes)

        cells, at = np.unique(
            self.units[kept] * len(labels) + codes, return_inverse=True
        )
        residuals = np.bincount(at, weights * (values - means[codes]))
        n_units = np.bincount(cells % len(labels), minlength=len(labels))
        squares = np.bincount(cells % len(labels), residuals**2, len(labels))
        with np.errstate(divide="ignore", invalid="ignore"):
            variances = squares / sizes**2 * n_units / (n_units - 1)
            worth = np.minimum(means * (1 - means) / variances, sizes)
        if values.dtype != bool:
            return Means(means, sizes, n_units, np.sqrt(variances))
        # Korn and Graubard's effective size, which shrinks if the clusters are few.
        tail = (1 - confidence) / 2
        worth *= (stats.norm.isf(tail) / stats.t.isf(tail, n_units - 1)) ** 2
        return Means(means, sizes, np.where(worth > 0, worth, n_units))

    def share(self, events: np.ndarray, among: Any, confidence: float) -> Figure:
        """The share of ``events`` ``among`` some rows."""
        found = self.means(events, among, confidence)
        step = 1 / max(found.effective[0], 1)
        return Figure(
            found.estimates(confidence)[0], self.replicates(events, among), step
        )


def worst_recall(pooled: Pooled, groups: np.ndarray, confidence: float) -> Estimate:
    """Worst-group accuracy; its interval combines Jeffreys draws of each recall."""
    rng, right = np.random.default_rng(0), pooled.labels == pooled.truth
    by_row = Groups(groups, list(range(groups.max() + 1)), groups[:, None])
    recalls, lows, highs = [], np.zeros(_DRAWS), np.zeros(_DRAWS)
    for label in np.unique(pooled.truth):
        found = pooled.means(right, pooled.truth == label, confidence, by_row)
        recalls.append(found.values)
        shares, sizes = (v[found.sizes > 0] for v in (found.values, found.effective))
        hits, misses = shares * sizes, (1 - shares) * sizes
        draws = rng.beta(hits + 0.5, misses + 0.5, (_DRAWS, len(sizes)))
        lows += draws.min(axis=1)
        # A group may look worst by bad luck, so for the upper end every group is
        # given the best of as many ranks as there are groups (Šidák's correction).
        ranks = rng.integers(_DRAWS, size=draws.shape).max(axis=1)
        highs += np.sort(draws, axis=0).min(axis=1)[ranks]
    low = np.quantile(lows / len(recalls), (1 - confidence) / 2)
    high = np.quantile(highs / len(recalls), (1 + confidence) / 2)
    return around(mean_of_worst(np.array(recalls)), low, high)


def accuracies(pooled: Pooled, confidence: float) -> dict[str, Figure]:
    """A classifier's accuracy, plain and balanced."""
    right, everyone = (
        pooled.labels == pooled.truth,
        np.zeros(pooled.rows.max() + 1, int),
    )
    classes, codes = np.unique(pooled.truth, return_inverse=True)
    recalls = np.array(
        [pooled.replicates(right, codes == c) for c in range(len(classes))]
    )
    replicates = np.where(np.isnan(recalls), recalls[:, :1], recalls).mean(axis=0)
    value, low, high = worst_recall(pooled, everyone, confidence)
    # The draws' priors add up over many small classes; the jackknife has no such bias.
    _, lower, higher = np.clip(jackknife(replicates, confidence), 0, 1)
    balanced = around(value, np.fmin(low, lower), np.fmax(high, higher))
    step = 1 / (len(classes) * np.bincount(codes, pooled.weights).min())
    return {
        "accuracy": pooled.share(right, True, confidence),
        "balanced_accuracy": Figure(balanced, replicates, step),
    }


def errors(pooled: Pooled, confidence: float) -> dict[str, Figure]:
    """A regressor's R², and its mean absolute and root mean squared errors."""
    misses, centred = pooled.labels - pooled.truth, pooled.truth - pooled.truth.mean()
    absolute, squared = pooled.replicates(np.abs(misses)), pooled.replicates(misses**2)
    variance = pooled.replicates(centred**2) - pooled.replicates(centred) ** 2
    r2 = 1 - squared / np.where(variance > 0, variance, np.nan)
    return {
        "r2": Figure.smooth(r2, confidence, most=1),
        "mean_absolute_error": Figure.smooth(absolute, confidence, least=0),
        "root_mean_squared_error": Figure.smooth(np.sqrt(squared), confidence, least=0),
    }


def _shown_rates(
    pooled: Pooled, positives: list[Any] | None
) -> Iterator[tuple[str, np.ndarray, Any]]:
    """The name and the values of each rate, and the rows of which it is a mean."""
    if positives is None:
        yield "mean_prediction", pooled.labels, True
        yield "mean_error", pooled.labels - pooled.truth, True
        yield "mean_absolute_error", np.abs(pooled.labels - pooled.truth), True
        return
    yield "accuracy", pooled.labels == pooled.truth, True
    if len(positives) == 1:
        chosen, actual = pooled.labels == positives[0], pooled.truth == positives[0]
        yield "selection_rate", chosen, True
        yield "true_positive_rate", chosen, actual
        yield "false_positive_rate", chosen, ~actual


def group_rates(
    pooled: Pooled, groups: Groups, positives: list[Any] | None, confidence: float
) -> dict[Any, dict[str, tuple[Any, ...]]]:
    """By group and rate: the value, its interval and its number of rows."""
    table: dict[Any, dict[str, tuple[Any, ...]]] = {}
    for name, values, among in _shown_rates(pooled, positives):
        found = pooled.means(values, among, confidence, groups)
        for code, estimate in enumerate(found.estimates(confidence)):
            row = table.setdefault(groups.labels[code], {})
            row[name] = (*estimate, round(found.sizes[code]))
    return table
