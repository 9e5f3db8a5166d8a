"""Folds, and answers for each row from a fit that has not seen it.

A plain estimator goes to scikit-learn's ``cross_val_predict`` with these folds as
``cv``. ``out_of_fold`` serves the fits that it cannot do, such as those with side data.
"""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, check_cv

# The positions of the training rows and of the held-out rows of each fold.
Folds: TypeAlias = list[tuple[np.ndarray, np.ndarray]]


def shuffled_folds(n_rows: int, n_folds: int, random_state: Any) -> Folds:
    """Random folds; fewer of them if there are fewer rows."""
    splitter = KFold(min(n_folds, n_rows), shuffle=True, random_state=random_state)
    return list(splitter.split(np.arange(n_rows)))


def stratified_folds(strata: np.ndarray, n_folds: int, random_state: Any) -> Folds:
    """Random folds that share out each stratum evenly, however small some are."""
    _, codes, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    if sizes.max() < n_folds:
        return shuffled_folds(len(codes), n_folds, random_state)
    splitter = StratifiedKFold(n_folds, shuffle=True, random_state=random_state)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        warnings.filterwarnings("ignore", "The number of unique classes")
        return list(splitter.split(codes, codes))


def check_folds(
    cv: Any, X: Any, y: Any, strata: np.ndarray, random_state: Any
) -> Folds:
    """The folds of the user's ``cv``, stratified by ``strata`` if it is a number."""
    if isinstance(cv, Integral):
        return stratified_folds(strata, int(cv), random_state)
    splits = check_cv(cv).split(X, y)
    folds = [(np.asarray(train), np.asarray(test)) for train, test in splits]
    tested = np.sort(np.hstack([[], *(test for _, test in folds)]))
    leaks = any(np.isin(test, train).any() for train, test in folds)
    if leaks or not np.array_equal(tested, np.arange(len(strata))):
        raise ValueError(
            f"cv must test each of the {len(strata)} rows exactly once, in a fold that "
            "does not train on it, as KFold does. For a single split, fit the model on "
            "one part, and pass it in a FrozenEstimator with the other."
        )
    return folds


def out_of_fold(
    fit_predict: Callable[[np.ndarray, np.ndarray], np.ndarray], folds: Folds
) -> np.ndarray:
    """``fit_predict(train, test)`` of every fold, in the order of the rows."""
    answers = np.concatenate([fit_predict(train, test) for train, test in folds])
    tested = np.concatenate([test for _, test in folds])
    return answers[tested.argsort()]
