"""The columns that drive a gap: how far it narrows when each of them is shuffled."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse, stats
from sklearn.inspection import permutation_importance

from ..._data.groups import Groups
from ..._data.rows import as_table, column_labels, take_rows
from ..._data.used_columns import take_cells
from .._decisions.predictions import Predictions
from .._decisions.scores import Score
from .._page.table import Table
from .data import ComparisonData, is_table
from .folds import FittedFold
from .results import Driver

_MOST_COLUMNS = 100  # each costs a prediction for the shuffled rows
_SHUFFLES = 5  # of each column, over all folds; their spread gives the interval


def _attributes(data: ComparisonData) -> Sequence[Groups]:
    """Each attribute alone, if ``X`` is a dense table of few enough columns."""
    if data.grouping is None or not (data.max_shuffled and is_table(data.X)):
        return ()
    if sparse.issparse(data.X) or as_table(data.X, "X").shape[1] > _MOST_COLUMNS:
        return ()
    return data.grouping.groups.parts or [data.grouping.groups]


def shuffle_columns(fold: FittedFold) -> dict[tuple[str, int, int], np.ndarray]:
    """By attribute, rate and group: how far the rate falls, by column and shuffle."""
    data, n_folds = fold.data, len(fold.data.splits)
    if not (attributes := _attributes(data)):
        return {}
    rng = np.random.RandomState([data.seed, fold.index])
    rows = rng.permutation(fold.test)[: -(-data.max_shuffled // n_folds)]
    X, own = as_table(take_rows(data.X, rows), "X"), np.arange(len(rows))
    attributes = [groups.take(rows) for groups in attributes]

    def rates(_: Any, donors: np.ndarray, y: np.ndarray) -> dict[Any, float]:
        moved = {j: each for j, each in enumerate(donors.T) if (each != own).any()}
        y_pred = fold.predict(take_cells(X, own, moved), rows)
        return {
            (groups.name, *place): rate
            for groups in attributes
            for place, rate in np.ndenumerate(data.limit.rates(y, y_pred, groups))
        }

    # The cells' row numbers are shuffled, so that a table of any kind keeps its types.
    donors = np.tile(own[:, np.newaxis], X.shape[1])
    how = {"n_repeats": -(-_SHUFFLES // n_folds), "n_jobs": 1, "random_state": rng}
    found = permutation_importance(
        fold.model, donors, data.y[rows], scoring=rates, **how
    )
    return {key: each.importances for key, each in found.items()}


def find_drivers(
    folds: Sequence[Mapping[Any, np.ndarray]],
    tested: Predictions,
    scores: Table[Score],
    data: ComparisonData,
) -> Iterator[Driver]:
    """Each column's part in the widest gap of each attribute, the largest first."""
    for groups in _attributes(data) if all(folds) else ():
        own = scores.where(attribute=groups.name, kind="rate", status="compared")
        rates = data.limit.rates(
            tested.y_true, tested.y_pred, groups.take(tested.rows), tested.weights
        )
        rates[:, [label not in own.by("group") for label in groups.labels]] = np.nan
        gaps = np.nan_to_num(rates[:, :, np.newaxis] - rates[:, np.newaxis])
        if data.grouping and groups.name in (references := data.grouping.references):
            is_reference = np.arange(len(groups.labels)) == references[groups.name]
            gaps *= is_reference[:, np.newaxis] != is_reference
        k, high, low = np.unravel_index(gaps.argmax(), gaps.shape)
        falls = np.hstack(
            [f[groups.name, k, high] - f[groups.name, k, low] for f in folds]
        )
        falls = falls[:, np.isfinite(falls).all(axis=0)]  # a fold may lack a group
        if high == low or (n := falls.shape[1]) < 2:
            continue
        means = falls.mean(axis=1)
        arms = stats.sem(falls, axis=1) * stats.t.isf((1 - data.confidence) / 2, n - 1)
        names = column_labels(as_table(data.X, "X"))
        pair = groups.name, groups.labels[high], groups.labels[low], gaps[k, high, low]
        for j in np.argsort(-means, kind="stable"):
            yield Driver(
                *pair, names[j], means[j], means[j] - arms[j], means[j] + arms[j]
            )
