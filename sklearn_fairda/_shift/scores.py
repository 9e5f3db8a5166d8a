"""Fitting any model on weighted rows, and getting its out-of-fold answers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator

from .._data.rows import count_rows, take_rows
from .._data.table import TableView
from .._utils.models import scores_of, two_columns
from .._utils.out_of_fold import shuffled_folds, stratified_folds
from .._utils.routing import fit_keywords
from .domains import is_table

N_FOLDS = 3


def fit_clone(estimator: Any, X: Any, y: Any, weights: np.ndarray | None = None) -> Any:
    """A fitted clone. One that takes no weights gets rows repeated in proportion."""
    if isinstance(estimator, FrozenEstimator):
        return estimator
    model, keywords = clone(estimator), fit_keywords(estimator, sample_weight=weights)
    if weights is not None and not keywords:
        rows = repeated(weights)
        if is_classifier(model):  # no class may drop out
            rows = np.sort(with_each_value(rows, [y]))
        X, y = take_rows(X, rows), y[rows]
    model.fit(X, y, **keywords)
    return model


def repeated(weights: np.ndarray) -> np.ndarray:
    """The position of each row, about as often as its weight says."""
    copies = np.diff(np.round(np.cumsum(weights)), prepend=0).astype(int)
    return np.repeat(np.arange(len(weights)), copies)


def answers_of(model: Any, X: Any) -> np.ndarray:
    """A classifier's logits, with a column for each class, or a regressor's output."""
    if is_classifier(model):
        return two_columns(scores_of(model, X, log=True))
    return scores_of(model, X, "predict").reshape(-1)


def cross_fit(
    estimator: Any, X: Any, y: np.ndarray, seed: int, answer: Callable[[Any, Any], Any]
) -> tuple[list[tuple[Any, np.ndarray]], np.ndarray]:
    """Each fold's model and rows, and ``answer(model, rows)`` in the order of ``X``.

    Every fit keeps a row of each class. Rows of ``X`` past those that ``y`` labels are
    dealt out among the folds, so that like rows get answers of one distribution.
    """
    n_rows = count_rows(X)
    if isinstance(estimator, FrozenEstimator):
        return [(estimator, np.arange(n_rows))], answer(estimator, X)
    if is_classifier(estimator):
        folds, classes = stratified_folds(y, N_FOLDS, seed), [y]
    else:
        folds, classes = shuffled_folds(len(y), N_FOLDS, seed), []

    def fit_answer(train: np.ndarray, test: np.ndarray, kept: list[Any]) -> Any:
        train = np.sort(with_each_value(train, kept))
        model = fit_clone(estimator, take_rows(X, train), y[train])
        return (model, test), answer(model, take_rows(X, test))

    found = []
    for number, (train, test) in enumerate(folds):
        test = np.r_[test, np.arange(len(y) + number, n_rows, len(folds))]
        try:
            found.append(fit_answer(train, test, classes))
        except ValueError:  # an encoder may refuse a rare level that its fold lacked
            if not (levels := _columns_of_levels(take_rows(X, np.arange(len(y))))):
                raise
            found.append(fit_answer(train, test, classes + levels))
    fits, answers = zip(*found, strict=True)
    order = np.concatenate([test for _, test in fits]).argsort()
    return list(fits), np.concatenate(answers)[order]


def with_each_value(rows: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
    """The ``rows``, and then one more for each value of ``columns`` that they lack."""
    for column in columns:
        values, first = np.unique(column, return_index=True)
        rows = np.r_[rows, first[~np.isin(values, column[rows])]]
    return rows


def _columns_of_levels(X: Any) -> list[np.ndarray]:
    """The values of each column of a table that an encoder may take for categories."""
    if not is_table(X):
        return []
    columns = np.nan_to_num(TableView.fit(X).values(X), nan=-np.inf).T
    return [column for column in columns if len(np.unique(column)) <= len(column) / 4]
