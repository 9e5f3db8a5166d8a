"""Fitting any model on weighted rows, and getting its out-of-fold predictions."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, StratifiedKFold

from .._data.rows import count_rows, take_rows
from .._data.table import TableView
from .._utils.models import scores_of, two_columns
from .._utils.routing import fit_keyword
from .domains import is_text

N_FOLDS = 3


def check_model(estimator: Any) -> None:
    """Require an estimator instance that can be cloned and can predict."""
    if isinstance(estimator, type) or not all(
        hasattr(estimator, method) for method in ("predict", "get_params")
    ):
        raise ValueError(
            "estimator must be a scikit-learn classifier, regressor or pipeline "
            f"instance; got {estimator!r}."
        )


def fit_clone(estimator: Any, X: Any, y: Any, weights: np.ndarray | None) -> Any:
    """A fitted clone. One that takes no weights gets rows repeated in proportion."""
    if isinstance(estimator, FrozenEstimator):
        return estimator
    model = clone(estimator)
    if weights is None:
        model.fit(X, y)
    elif keyword := fit_keyword(model, "sample_weight"):
        model.fit(X, y, **{keyword: weights})
    else:
        copies = np.diff(np.round(np.cumsum(weights)), prepend=0).astype(int)
        if is_classifier(model):  # no class may drop out
            first = np.unique(y, return_index=True)[1]
            copies[first] = np.maximum(copies[first], 1)
        rows = np.repeat(np.arange(len(y)), copies)
        model.fit(take_rows(X, rows), y[rows])
    return model


def answers_of(model: Any, X: Any) -> np.ndarray:
    """A classifier's logits, with a column for each class, or a regressor's output."""
    if is_classifier(model):
        return two_columns(scores_of(model, X, log=True))
    return scores_of(model, X, "predict").reshape(-1)


def folds_of(y: np.ndarray, stratify: bool, seed: int) -> list[np.ndarray]:
    """The held-out rows of each fold."""
    stratify = stratify and np.unique(y, return_counts=True)[1].max() >= N_FOLDS
    splitter = (StratifiedKFold if stratify else KFold)(
        min(N_FOLDS, len(y)), shuffle=True, random_state=seed
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return [held_out for _, held_out in splitter.split(y, y)]


def cross_fit(
    estimator: Any,
    X: Any,
    y: np.ndarray,
    weights: np.ndarray | None,
    seed: int,
    X_target: Any = None,
) -> tuple[np.ndarray, np.ndarray]:
    """``answers_of`` each row of ``X``, from a clone fitted on the other folds.

    Each clone also predicts a part of ``X_target``, so that without a shift both sets
    of predictions have one distribution. Every fit keeps a row of each class.
    """
    stratify = is_classifier(estimator)
    folds, own, other = folds_of(y, stratify, seed), [], []
    n_target = 0 if X_target is None else count_rows(X_target)
    turns = [np.arange(first, n_target, len(folds)) for first in range(len(folds))]

    def ask(held_out: np.ndarray, turn: np.ndarray, columns: list[np.ndarray]) -> None:
        rows = _training_rows(len(y), held_out, columns)
        cut = None if weights is None else weights[rows]
        model = fit_clone(estimator, take_rows(X, rows), y[rows], cut)
        answers = answers_of(model, take_rows(X, held_out))
        other.append(
            answers_of(model, take_rows(X_target, turn)) if len(turn) else answers[:0]
        )
        own.append(answers)

    for held_out, turn in zip(folds, turns, strict=True):
        try:
            ask(held_out, turn, [y] * stratify)
        except ValueError:
            # An encoder may refuse a rare level that its fold did not have.
            if not (levels := _columns_of_levels(X)):
                raise
            ask(held_out, turn, [y] * stratify + levels)
    return _in_order(own, folds), _in_order(other, turns)


def _training_rows(
    n_rows: int, held_out: np.ndarray, columns: list[np.ndarray]
) -> np.ndarray:
    """The other rows, and one for each value of ``columns`` that they lack."""
    kept = np.ones(n_rows, bool)
    kept[held_out] = False
    for column in columns:
        values, first = np.unique(column, return_index=True)
        kept[first[~np.isin(values, column[kept])]] = True
    return np.flatnonzero(kept)


def _columns_of_levels(X: Any) -> list[np.ndarray]:
    """The values of each column of a table that an encoder may take for categories."""
    if sparse.issparse(X) or is_text(X):
        return []
    columns = np.nan_to_num(TableView.fit(X).values(X), nan=-np.inf).T
    return [column for column in columns if len(np.unique(column)) <= len(column) / 4]


def _in_order(parts: list[np.ndarray], positions: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts)[np.argsort(np.concatenate(positions))]
