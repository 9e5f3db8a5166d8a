"""Fitting any model on weighted rows, and getting its out-of-fold predictions."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator

from .._data.rows import count_rows, is_text, take_rows
from .._data.table import TableView
from .._utils.models import scores_of, steps_of, two_columns
from .._utils.out_of_fold import Folds, shuffled_folds, stratified_folds
from .._utils.routing import fit_keyword
from .._utils.warnings import warn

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


def threshold_of(model: Any, X: Any) -> float:
    """The log-odds, or score, above which ``model`` predicts the second of two classes.

    It is 0 for more classes. A warning says if no threshold gives its answers on ``X``.
    """
    logits, classes = answers_of(model, X), np.asarray(model.classes_)
    answers, threshold = np.asarray(model.predict(X)), 0.0
    if len(classes) > 2:
        own = logits[
            np.arange(len(logits)), (answers[:, None] == classes).argmax(axis=1)
        ]
        wrong = np.mean(own < logits.max(axis=1))
    else:
        odds, chosen = logits[:, 1] - logits[:, 0], answers == classes[1]
        last = steps_of(model)[-1]
        stated = getattr(last, "best_threshold_", getattr(last, "threshold", None))
        options = [0.0]
        if isinstance(stated, Real):  # a probability of either class, or a score
            cut = float(stated)
            options = [logit(cut), -logit(cut), cut, -cut, 0.0]
        ends = np.r_[odds.min() - 1, np.sort(odds), odds.max() + 1]
        options.append(ends[(~chosen).sum() :][:2].mean())
        options = [option for option in options if np.isfinite(option)]
        # A row that lies on a threshold may go either way.
        errors = [
            np.mean(((odds > t) != chosen) & ~np.isclose(odds, t)) for t in options
        ]
        threshold, wrong = options[np.argmin(errors)], min(errors)
    if wrong > 0.01:
        warn(
            f"The estimator's predict departs from its scores on {wrong:.0%} of the "
            "rows, as with a threshold for each group. The corrected model decides by "
            "its scores alone, so put such a rule around it, and not inside it."
        )
    return float(threshold)


def folds_of(y: np.ndarray, stratify: bool, seed: int) -> Folds:
    """The folds of every out-of-fold fit that a shift needs."""
    if stratify:
        return stratified_folds(y, N_FOLDS, seed)
    return shuffled_folds(len(y), N_FOLDS, seed)


def fit_folds(
    estimator: Any,
    X: Any,
    y: np.ndarray,
    seed: int,
    read: Callable[[Any, np.ndarray], Any],
) -> list[Any]:
    """``read(model, test)`` of each fold, with a clone fitted on the other folds.

    Every fit keeps a row of each class.
    """
    classes = [y] if is_classifier(estimator) else []

    def fit(train: np.ndarray) -> Any:
        return fit_clone(estimator, take_rows(X, train), y[train], None)

    def fit_read(train: np.ndarray, test: np.ndarray) -> Any:
        try:
            return read(fit(_with_each_value(train, classes)), test)
        except ValueError:
            # An encoder may refuse a rare level that its fold did not have.
            if not (levels := _columns_of_levels(X)):
                raise
            return read(fit(_with_each_value(train, classes + levels)), test)

    return [fit_read(*fold) for fold in folds_of(y, is_classifier(estimator), seed)]


def cross_fit(
    estimator: Any,
    X: Any,
    y: np.ndarray,
    seed: int,
    X_target: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """``answers_of`` each row of ``X``, from a clone fitted on the other folds.

    Each clone also predicts a part of ``X_target``, so that without a shift both sets
    of predictions have one distribution.
    """
    n_target = count_rows(X_target)
    done: list[np.ndarray] = []

    def read(model: Any, test: np.ndarray) -> np.ndarray:
        answers = [answers_of(model, take_rows(X, test))]
        if len(part := np.arange(len(done), n_target, min(N_FOLDS, len(y)))):
            answers.append(answers_of(model, take_rows(X_target, part)))
        done.append(np.r_[test, len(y) + part])
        return np.concatenate(answers)

    found = np.concatenate(fit_folds(estimator, X, y, seed, read))
    found = found[np.concatenate(done).argsort()]
    return found[: len(y)], found[len(y) :]


def _with_each_value(rows: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
    """The ``rows``, and one more for each value of ``columns`` that they lack."""
    for column in columns:
        values, first = np.unique(column, return_index=True)
        rows = np.union1d(rows, first[~np.isin(values, column[rows])])
    return rows


def _columns_of_levels(X: Any) -> list[np.ndarray]:
    """The values of each column of a table that an encoder may take for categories."""
    if sparse.issparse(X) or is_text(X):
        return []
    columns = np.nan_to_num(TableView.fit(X).values(X), nan=-np.inf).T
    return [column for column in columns if len(np.unique(column)) <= len(column) / 4]
