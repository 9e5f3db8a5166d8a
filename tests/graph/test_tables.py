"""GLIF on tables as they were read: strings, categories, missing values, any units."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_fairda import GLIFClassifier, GLIFRegressor, glif_smooth
from sklearn_fairda.bounds import extrapolation_map
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import ProtectedAttributeMetric
from sklearn_fairda.metrics import prediction_consistency

RNG = np.random.default_rng(0)
INCOME = np.where(RNG.random(300) < 0.1, np.nan, RNG.normal(5e4, 1e4, 300))
COLUMNS = {
    "income": INCOME,
    "age": RNG.uniform(20, 70, 300),
    "sex": RNG.choice(["f", "m"], 300).tolist(),
    "job": RNG.choice(["a", "b", "c"], 300).tolist(),
}
FRAME = pd.DataFrame(COLUMNS, index=range(300, 0, -1)).astype({"job": "category"})
POLARS = pl.DataFrame(COLUMNS, nan_to_null=True).cast({"job": pl.Categorical})


def response(X):
    """It depends on every column, so that GLIF reads them all."""
    income = np.nan_to_num(np.asarray(X["income"], dtype=float), nan=5e4) / 1e5
    is_a, is_man = np.asarray(X["job"] == "a"), np.asarray(X["sex"] == "m")
    return np.asarray(X["age"]) / 15 + is_man + income + is_a / 5 - 0.5


Y = response(FRAME)


class Reader(RegressorMixin, BaseEstimator):
    """Works only on the user's own frame."""

    def fit(self, X, y):
        self.form_ = type(X), list(X.dtypes)
        return self

    def predict(self, X):
        assert (type(X), list(X.dtypes)) == self.form_
        return response(X)


class Sum(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        return self

    def predict(self, X):
        return np.nansum(X, axis=1)


def encoded():
    income = (INCOME - np.nanmean(INCOME)) / np.nanstd(INCOME)
    age = (COLUMNS["age"] - COLUMNS["age"].mean()) / COLUMNS["age"].std()
    levels = pd.get_dummies(FRAME[["sex", "job"]])
    return np.column_stack([np.nan_to_num(income), np.isnan(INCOME), age, levels])


@pytest.mark.parametrize("frame", [FRAME, POLARS])
def test_a_frame_is_measured_one_hot_and_standardised(frame):
    expected = glif_smooth(Y, encoded(), standardize=False)
    assert_allclose(glif_smooth(Y, frame), expected, atol=1e-7)
    model = GLIFRegressor(Reader()).fit(frame, Y)
    assert_allclose(model.transduction_, expected, atol=1e-7)
    assert np.abs(expected - Y).max() > 0.1


def test_units_do_not_matter():
    cents = FRAME.assign(income=100 * FRAME["income"])
    assert_allclose(glif_smooth(Y, cents), glif_smooth(Y, FRAME), atol=1e-7)


@pytest.mark.parametrize("frame", [FRAME, POLARS])
def test_target_rows_and_variants_reach_the_model_as_frames(frame):
    swap = ColumnSwap(["sex"])
    model = GLIFRegressor(Reader(), fair_metric=ProtectedAttributeMetric(["sex"]))
    side = {"X_target": frame[200:], "X_counterfactual": swap}
    model.fit(frame[:200], Y[:200], **side)
    assert model.transduction_.shape == (200 + 100 + 200,)
    variants, _ = swap.fit(frame).generate(frame)
    assert np.abs(model.predict(frame) - model.predict(variants)).mean() < 0.5


def test_boosted_trees_on_categories_and_gaps():
    frame = FRAME.astype({"sex": "category"})
    trees = HistGradientBoostingClassifier(max_iter=20).fit(frame, Y > 3.5)
    metric, swap = ProtectedAttributeMetric(["sex"]), ColumnSwap(["sex"])
    model = GLIFClassifier(FrozenEstimator(trees), fair_metric=metric).fit(frame)
    gain = [prediction_consistency(each, frame, swap) for each in (trees, model)]
    assert gain[1] > gain[0] + 0.1


@pytest.mark.parametrize("where", ["X", "X_target", "new rows"])
def test_an_array_may_have_missing_values_anywhere(where):
    gappy = FRAME[["age", "income"]].to_numpy() / [15, 1e4]
    complete = np.nan_to_num(gappy, nan=5)
    model = GLIFRegressor(HistGradientBoostingRegressor(max_iter=20))
    target = gappy if where == "X_target" else None
    model.fit(gappy if where == "X" else complete, gappy[:, 0], X_target=target)
    assert model.score(gappy, gappy[:, 0]) > 0.9


def test_unseen_levels_and_columns_without_values():
    frame = FRAME.astype({"job": str}).assign(empty=np.nan)
    model = GLIFRegressor(Reader()).fit(frame, Y)
    assert_allclose(
        model.transduction_, glif_smooth(Y, encoded(), standardize=False), atol=1e-7
    )
    assert model.score(frame.assign(job="new", income=np.nan), Y) > 0.9
    with pytest.raises(ValueError, match="pet"):
        model.predict(frame.assign(pet=1))
    with pytest.raises(ValueError, match="X_target.*lacks.*job"):
        model.fit(frame, Y, X_target=frame.drop(columns="job"))
    with pytest.raises(ValueError, match="'gender'"):
        glif_smooth(Y, frame, fair_metric=ProtectedAttributeMetric(["gender"]))


def test_the_graph_of_the_bounds_takes_a_frame_too():
    expected = extrapolation_map(encoded(), encoded()[:20], standardize=False)
    assert_allclose(extrapolation_map(FRAME, FRAME[:20]), expected, atol=1e-6)


def test_weights_reach_the_last_step_of_a_wrapped_pipeline():
    X, weights = encoded(), np.arange(300) % 7 + 1
    inner = make_pipeline(StandardScaler(), Ridge())
    model = GLIFRegressor(inner).fit(X, Y, sample_weight=weights)
    expected = inner.fit(X, Y, ridge__sample_weight=weights)[-1].coef_
    assert_allclose(model.estimator_[-1].coef_, expected)


def test_a_missing_number_is_the_weighted_mean():
    X = FRAME[["age", "income"]].dropna().to_numpy() / [1, 1e3]
    weights = np.digitize(X[:, 0], [40, 55])
    model, gappy = GLIFRegressor(Sum()), X * [np.nan, 1]
    weighted = model.fit(X, X[:, 0], sample_weight=weights).predict(gappy)
    repeated = X.repeat(weights, axis=0)
    assert_allclose(weighted, model.fit(repeated, repeated[:, 0]).predict(gappy))


def test_the_graph_of_the_bounds_takes_gaps_in_the_target_alone():
    gappy = FRAME[["age", "income"]]
    assert_allclose(extrapolation_map(gappy.dropna(), gappy[:50]).sum(axis=1), 1)
