"""Overall scores of predictions. They need no model and no folds."""

import numpy as np

from ..._data.groups import Groups
from ..._utils.intervals import UNDEFINED, Estimate, PairedEstimate, around, jackknife
from ..._utils.means import mean_of_least
from .._decisions.predictions import Predictions


def worst_recall(
    predictions: Predictions, groups: Groups | None, fewest: int = 0
) -> Estimate:
    """The recall in the group where it is lowest, averaged over the classes.

    Groups of fewer than ``fewest`` rows are left out.
    """
    y_true = predictions.y_true
    right = predictions.y_pred == y_true
    recalls = [predictions.means(right, y_true == c, groups) for c in np.unique(y_true)]
    if groups is not None:
        kept = np.flatnonzero(predictions.sizes(groups).round() >= fewest)
        recalls = [recall.take(kept) for recall in recalls]
    if not all(recall.sizes.any() for recall in recalls):
        return UNDEFINED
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
        "root_mean_squared_error": PairedEstimate.of_scale(
            np.sqrt(squared), confidence
        ),
    }
