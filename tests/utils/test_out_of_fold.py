"""Folds, and the answers that come from them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import ShuffleSplit, cross_val_predict

from sklearn_fairda._utils.out_of_fold import check_folds, out_of_fold, stratified_folds


@pytest.mark.parametrize("strata", [[0] * 9 + [1] * 6 + [2], [0, 0, 1, 1], [0, 1]])
def test_the_answers_are_those_of_cross_val_predict(strata):
    X = np.random.default_rng(0).normal(size=(len(strata), 2))
    y, folds = X.sum(axis=1), stratified_folds(np.array(strata), 3, 0)

    def fit_predict(train, test):
        return Ridge().fit(X[train], y[train]).predict(X[test])

    expected = cross_val_predict(Ridge(), X, y, cv=folds)
    assert_allclose(out_of_fold(fit_predict, folds), expected)


def test_a_number_of_folds_is_stratified_and_other_splits_must_cover_the_rows():
    strata = np.repeat([0, 1], [9, 3])
    assert [
        strata[test].sum() for _, test in check_folds(3, strata, None, strata, 0)
    ] == [1, 1, 1]
    with pytest.raises(ValueError, match="exactly once"):
        check_folds(ShuffleSplit(2), strata, None, strata, 0)


@pytest.mark.parametrize("cv", [[], [(np.arange(6), np.arange(6))]])
def test_a_fold_may_not_test_the_rows_that_it_trains_on(cv):
    with pytest.raises(ValueError, match="does not train on it"):
        check_folds(cv, np.eye(6), None, np.zeros(6), 0)
