"""The figures of a comparison, and their intervals.

Every figure is made of rates in disjoint sets of rows. Each rate is drawn from its
Jeffreys distribution and the draws are combined as the rates are. A bootstrap would
give a rate of 100%, which is what a fair model scores, an interval of no width.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import stats
from sklearn.metrics import accuracy_score

from .._base.groups import Groups

Estimate = tuple[float, float, float]  # the value, and the ends of its interval
_DRAWS = 20_000


@dataclass(frozen=True, eq=False)
class Pooled:
    """The test answers of all folds; a row tested twice counts half each time."""

    rows: np.ndarray
    weights: np.ndarray
    truth: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(
        cls, rows: Sequence[np.ndarray], labels: Sequence[np.ndarray], y: np.ndarray
    ) -> Self:
        """Join the folds' ``labels`` for their ``rows`` of ``y``."""
        joined = np.concatenate(rows)
        weights = 1 / np.bincount(joined)[joined]
        return cls(joined, weights, y[joined], np.concatenate(labels))


def rate(hits: float, size: float, confidence: float) -> Estimate:
    """A share with its Jeffreys interval; NaN if there is no row."""
    if not size:
        return np.nan, np.nan, np.nan
    low, high = stats.beta.interval(confidence, hits + 0.5, size - hits + 0.5)
    return _around(hits / size, low, high)


def _around(value: Any, low: Any, high: Any) -> Estimate:
    return float(value), float(min(low, value)), float(max(high, value))


def worst_recall(pooled: Pooled, groups: np.ndarray, confidence: float) -> Estimate:
    """The mean over classes of the least recall in a group that has the class."""
    classes, codes = np.unique(pooled.truth, return_inverse=True)
    rng, right = np.random.default_rng(0), pooled.labels == pooled.truth
    values, lows, highs = [], [], []
    for code in range(len(classes)):
        sizes = np.bincount(groups, pooled.weights * (codes == code))
        hits = np.bincount(groups, pooled.weights * (codes == code) * right)
        hits, sizes = hits[sizes > 0], sizes[sizes > 0]
        draws = rng.beta(hits + 0.5, sizes - hits + 0.5, (_DRAWS, len(hits)))
        values.append(np.min(hits / sizes))
        lows.append(draws.min(axis=1))
        # A group may look worst by bad luck, so for the upper end every group is
        # given the best of as many ranks as there are groups (Šidák's correction).
        ranks = rng.integers(_DRAWS, size=draws.shape).max(axis=1)
        highs.append(np.sort(draws, axis=0).min(axis=1)[ranks])
    low = np.quantile(np.mean(lows, axis=0), (1 - confidence) / 2)
    high = np.quantile(np.mean(highs, axis=0), (1 + confidence) / 2)
    return _around(np.mean(values), low, high)


def accuracies(pooled: Pooled, confidence: float) -> dict[str, Estimate]:
    """Accuracy, plain and balanced."""
    hits = pooled.weights @ (pooled.labels == pooled.truth)
    everyone = np.zeros_like(pooled.rows)
    return {
        "accuracy": rate(hits, pooled.weights.sum(), confidence),
        "balanced_accuracy": worst_recall(pooled, everyone, confidence),
    }


def group_rates(
    pooled: Pooled, groups: Groups, classes: np.ndarray, confidence: float
) -> dict[Any, dict[str, tuple[Any, ...]]]:
    """By group and rate: fairlearn's value, its interval and its number of rows."""
    from fairlearn import metrics

    codes = groups.codes[pooled.rows]
    truth, labels = (np.searchsorted(classes, v) for v in (pooled.truth, pooled.labels))
    # Each rate, and the rows of which it is a share.
    rates: dict[str, tuple[Callable, Any]] = {"accuracy": (accuracy_score, True)}
    if len(classes) == 2:
        rates |= {
            "selection_rate": (metrics.selection_rate, True),
            "true_positive_rate": (metrics.true_positive_rate, truth == 1),
            "false_positive_rate": (metrics.false_positive_rate, truth == 0),
        }
    by_group = metrics.MetricFrame(
        metrics={name: function for name, (function, _) in rates.items()},
        y_true=truth,
        y_pred=labels,
        sensitive_features=codes,
        sample_params={name: {"sample_weight": pooled.weights} for name in rates},
    ).by_group
    table: dict[Any, dict[str, tuple[Any, ...]]] = {}
    for name, (_, counted) in rates.items():
        sizes = np.bincount(codes, pooled.weights * counted)
        for code, value in by_group[name].items():
            estimate = rate(value * sizes[code], sizes[code], confidence)
            row = table.setdefault(groups.labels[code], {})
            row[name] = (*estimate, round(sizes[code]))
    return table
