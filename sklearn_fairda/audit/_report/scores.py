"""Scores of predictions, overall and by group. They need no model and no folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..._data.groups import Groups
from ..._data.limit import GroupLimit
from ..._data.verdict import Disparity, can_pass, disparities, of_all_fits
from ..._utils.intervals import (
    Estimate,
    Means,
    PairedEstimate,
    around,
    cut_into_blocks,
    jackknife,
    mean_of_least,
)
from .results import Score

if TYPE_CHECKING:
    from .fits import Fits


@dataclass(frozen=True, eq=False)
class Predictions:
    """Predictions for some ``rows``; a row that occurs twice counts half each time.

    ``units`` are independent of each other: they are the rows, or if ``clustered``
    their clusters. The jackknife leaves out one of the ``blocks`` at a time.
    """

    rows: np.ndarray
    weights: np.ndarray
    y_true: np.ndarray
    y_pred: np.ndarray
    units: np.ndarray
    blocks: np.ndarray
    clustered: bool
    confidence: float

    @classmethod
    def of(
        cls,
        y: np.ndarray,
        rows: Sequence[np.ndarray],
        y_pred: Sequence[np.ndarray],
        confidence: float,
        clusters: np.ndarray | None = None,
    ) -> Self:
        """Join the predictions for one or several sets of ``rows`` of ``y``."""
        joined = np.concatenate(rows)
        units = rows if clusters is None else [clusters[part] for part in rows]
        return cls(
            rows=joined,
            weights=1 / np.bincount(joined)[joined],
            y_true=y[joined],
            y_pred=np.concatenate(y_pred),
            units=np.concatenate(units),
            blocks=np.concatenate(cut_into_blocks(units)),
            clustered=clusters is not None,
            confidence=confidence,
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
        self, values: np.ndarray, among: Any, groups: Groups | None = None
    ) -> Means:
        """The mean ``among`` some rows, by group; boolean ``values`` give shares."""
        kept = np.broadcast_to(among, len(self.rows))
        rows = self.rows[kept]
        are_counts = values.dtype == bool and not self.clustered
        return Means.of_rows(
            values[kept],
            self.weights[kept],
            codes=np.zeros_like(rows) if groups is None else groups.codes[rows],
            n_groups=1 if groups is None else len(groups.labels),
            units=None if are_counts else self.units[kept],
            confidence=self.confidence,
        )

    def rates(self, limit: GroupLimit, groups: Groups) -> list[Means]:
        """The rates that ``limit`` compares between the ``groups``."""
        compared = limit.compared(self.y_true, self.y_pred)
        return [self.means(*rate, groups) for rate in compared]

    def share(self, events: np.ndarray, among: Any = True) -> PairedEstimate:
        """The share of ``events`` ``among`` some rows."""
        found = self.means(events, among)
        (estimate,) = found.estimates(self.confidence)
        step = 1 / max(found.effective[0], 1)
        return PairedEstimate(estimate, self.replicates(events, among), step)


def worst_recall(predictions: Predictions, groups: Groups | None) -> Estimate:
    """The recall in the group where it is lowest, averaged over the classes."""
    y_true = predictions.y_true
    right = predictions.y_pred == y_true
    recalls = [predictions.means(right, y_true == c, groups) for c in np.unique(y_true)]
    return mean_of_least(recalls, predictions.confidence)


def accuracies(predictions: Predictions) -> dict[str, PairedEstimate]:
    """A classifier's accuracy, plain and balanced."""
    right = predictions.y_pred == predictions.y_true
    classes, codes = np.unique(predictions.y_true, return_inverse=True)
    recalls = np.array(
        [predictions.replicates(right, codes == c) for c in range(len(classes))]
    )
    replicates = np.where(np.isnan(recalls), recalls[:, :1], recalls).mean(axis=0)
    value, low, high = worst_recall(predictions, None)
    # The draws' priors add up over many small classes; the jackknife has no such bias.
    _, lower, higher = np.clip(jackknife(replicates, predictions.confidence), 0, 1)
    balanced = around(value, np.fmin(low, lower), np.fmax(high, higher))
    step = 1 / (len(classes) * np.bincount(codes, predictions.weights).min())
    return {
        "accuracy": predictions.share(right),
        "balanced_accuracy": PairedEstimate(balanced, replicates, step),
    }


def regression_errors(predictions: Predictions) -> dict[str, PairedEstimate]:
    """A regressor's R², and its mean absolute and root mean squared errors."""
    mean, confidence = predictions.replicates, predictions.confidence
    misses = predictions.y_pred - predictions.y_true
    centred = predictions.y_true - predictions.y_true.mean()
    absolute, squared = mean(np.abs(misses)), mean(misses**2)
    variance = mean(centred**2) - mean(centred) ** 2
    r2 = 1 - squared / np.where(variance > 0, variance, np.nan)
    smooth = PairedEstimate.smooth
    return {
        "r2": smooth(r2, confidence, most=1),
        "mean_absolute_error": smooth(absolute, confidence, least=0),
        "root_mean_squared_error": smooth(np.sqrt(squared), confidence, least=0),
    }


def group_scores(
    model: str,
    predictions: Predictions,
    groups: Groups,
    limits: Sequence[GroupLimit],
    fits: "Fits | None" = None,
) -> Iterator[Score]:
    """The rates and the disparities of each attribute, and then of all crossed.

    If ``predictions`` come from several ``fits``, the disparities hold for each.
    """
    attributes, confidence = groups.by_attribute(), predictions.confidence
    for name, attribute in attributes.items():
        rates = {
            metric: predictions.means(values, among, attribute)
            for metric, values, among in _shown_rates(predictions, limits[0])
        }
        estimates = {metric: rates[metric].estimates(confidence) for metric in rates}
        for (code, group), metric in product(enumerate(attribute.labels), rates):
            n_rows = round(rates[metric].sizes[code])
            where = {"attribute": name, "group": group, "n_rows": n_rows}
            yield Score("rate", model, metric, *estimates[metric][code], **where)
    for limit, (name, attribute) in product(limits, attributes.items()):
        where = {"attribute": name, "constraint": limit.constraint}
        for found, moved in _disparities(limit, predictions, attribute, fits):
            if found.measure == "gap" or limit.has_ratio:
                yield Score("disparity", model, *found, **where, is_of_refit=moved)


def _disparities(
    limit: GroupLimit, predictions: Predictions, groups: Groups, fits: "Fits | None"
) -> Iterator[tuple[Disparity, bool]]:
    """Each disparity, and whether its value is no longer that of the pooled rates."""
    rates, confidence = predictions.rates(limit, groups), predictions.confidence
    decided, by_fit = [(predictions.y_true, predictions.y_pred)], []
    if fits is not None:
        decided += fits.on_training_rows
        for own in fits.rates(limit, groups, rates):
            by_fit.append(disparities(limit, own, confidence))
    for k, pooled in enumerate(disparities(limit, rates, confidence)):
        found = of_all_fits(pooled, [own[k] for own in by_fit])
        if not all(can_pass(limit, found.measure, *pair) for pair in decided):
            found = found.without_pass()
        yield found, abs(found.value - pooled.value) > 0


def _shown_rates(
    predictions: Predictions, limit: GroupLimit
) -> Iterator[tuple[str, np.ndarray, Any]]:
    """The name and the values of each rate, and the rows of which it is a mean."""
    y_true, y_pred = predictions.y_true, predictions.y_pred
    if not limit.classes:
        yield "mean_prediction", y_pred, True
        yield "mean_error", y_pred - y_true, True
        yield "mean_absolute_error", np.abs(y_pred - y_true), True
        return
    yield "accuracy", y_pred == y_true, True
    if limit.pos_label is not None:
        selected, positive = y_pred == limit.pos_label, y_true == limit.pos_label
        yield "selection_rate", selected, True
        yield "true_positive_rate", selected, positive
        yield "false_positive_rate", selected, ~positive
