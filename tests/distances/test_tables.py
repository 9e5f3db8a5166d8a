"""Fair metrics on raw tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler

from sklearn_fairda import LaplacianFairRegressor
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import (
    CounterfactualMetric,
    ExploreMetric,
    MahalanobisMetric,
    ProtectedAttributeMetric,
    SubspaceMetric,
)
from sklearn_fairda.metrics import prediction_consistency
from sklearn_fairda.pipeline import FairPipeline
from tests.tables import make_table

X, SCORE, _ = make_table(600)
NUMBERS = pd.get_dummies(X.drop(columns="pay"), drop_first=True).astype(float)


def distance(metric, table, **change):
    return metric.pairwise(table[:1], table[:1].assign(**change)).item()


def test_a_raw_table_is_measured_as_if_encoded_by_hand():
    table = X[["sex", "role", "height"]]
    by_hand = pd.get_dummies(table)[
        ["sex_f", "sex_m", "role_husband", "role_single", "role_wife", "height"]
    ].assign(height=StandardScaler().fit_transform(X[["height"]]))
    raw = ProtectedAttributeMetric(["sex"]).fit(table)
    encoded = ProtectedAttributeMetric().fit(by_hand, sensitive_features=X["sex"])
    assert_allclose(raw.transform(table), encoded.transform(by_hand), atol=1e-6)
    assert list(raw.get_feature_names_out()) == list(by_hand)


@pytest.mark.parametrize("table", [X, NUMBERS], ids=["raw", "encoded"])
def test_each_protected_column_has_its_own_type(table):
    attributes = X[["sex", "age", "role"]]
    by_default = ProtectedAttributeMetric().fit(table, sensitive_features=attributes)
    assert len(by_default.components_) > len(by_default.protected_features_)
    stated = ProtectedAttributeMetric(sensitive_type={"age": "continuous", 0: "groups"})
    stated.fit(table, sensitive_features=attributes)
    assert_array_equal(stated.components_, by_default.components_)
    with pytest.raises(ValueError, match="'sex' holds strings"):
        ProtectedAttributeMetric(sensitive_type="continuous").fit(
            table, sensitive_features=attributes
        )


def test_a_given_matrix_is_in_the_users_units():
    table = pd.DataFrame({"pay": [0, 1e3, 5e3], "sex": [*"fmm"], "job": [*"abc"]})
    metric = MahalanobisMetric([[1e-6, 1e-3, 0], [1e-3, 4, 0], [0, 0, 9]]).fit(table)
    assert distance(metric, table, pay=2000) == pytest.approx(2)
    assert distance(metric, table, job="c") == pytest.approx(3)
    assert distance(metric, table, pay=1000, sex="m") == pytest.approx(np.sqrt(7))
    with pytest.raises(ValueError, match="mixes the category 'job'"):
        MahalanobisMetric(np.ones((3, 3))).fit(table)


def test_given_directions_are_in_the_users_units():
    table = pd.DataFrame({"pay": [0, 1e3, 5e3], "sex": [*"fmm"], "job": [*"abc"]})
    metric = SubspaceMetric([[700, 1, 0], [0, 0, 1]]).fit(table)
    assert distance(metric, table, pay=700, sex="m", job="c") < 1e-9
    assert distance(metric, table, sex="m") > 0.1


def test_a_direction_that_names_its_columns_is_not_read_by_position():
    table, gap = NUMBERS[["age", "hours"]], pd.Series({"age": 1.0, "hours": 0.0})
    for same in (gap, gap.reset_index(drop=True)):
        assert distance(SubspaceMetric(same).fit(table), table, age=99) == 0
    with pytest.raises(ValueError, match="directions must have the columns of X"):
        SubspaceMetric(gap[::-1]).fit(table)


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_judged_pairs_teach_the_levels_of_both_sides(form):
    rng = np.random.default_rng(0)
    first = pd.DataFrame({"job": "a", "pay": rng.normal(size=200)})
    second = first.assign(job=rng.choice(["b", "c"], 200))
    metric = ExploreMetric().fit_pairs(first, form(second), second["job"] == "b")
    assert distance(metric, first, job="b") < 0.1 < 1 < distance(metric, first, job="c")


def test_rows_at_distance_zero_get_identical_coordinates():
    swap = ColumnSwap({"age": [25, 60], "sex_m": [0, 1], "role_wife": [0, 1]})
    steps = [
        ("metric", CounterfactualMetric(3)),
        ("trees", HistGradientBoostingClassifier()),
    ]
    model = FairPipeline(steps, counterfactuals=swap).fit(NUMBERS, SCORE > 0)
    assert prediction_consistency(model, NUMBERS, swap) == 1

    rng = np.random.default_rng(0)
    rows, direction = rng.integers(5, size=(300, 4)).astype(float), [1, -3, 2, 0]
    metric = SubspaceMetric([direction]).fit(rows)
    assert_array_equal(metric.transform(rows + direction), metric.transform(rows))


def test_sparse_and_dense_rows_give_one_basis():
    rows = NUMBERS.to_numpy() / NUMBERS.to_numpy().std(axis=0)
    dense, other = (
        ProtectedAttributeMetric([2, 4]).fit(form).components_
        for form in (rows, sparse.csr_array(rows))
    )
    assert_allclose(dense, other, atol=1e-3)


def test_a_frozen_metric_is_not_applied_to_reordered_columns_without_a_word():
    table = NUMBERS[["sex_m", "age", "hours"]]
    metric = FrozenEstimator(SubspaceMetric([[1, 0, 0]]).fit(table))
    model = LaplacianFairRegressor(fair_metric=metric)
    reorder = make_column_transformer(
        (StandardScaler(), [1, 2]), remainder="passthrough"
    )
    with pytest.raises(ValueError, match="fitted on the columns"):
        FairPipeline([("reorder", reorder), ("model", model)]).fit(table, SCORE)
    with pytest.warns(UserWarning, match="applied by position"):
        model.fit(reorder.fit_transform(table), SCORE)
