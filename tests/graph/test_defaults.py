"""``penalty_weight="auto"``, and the warning of a model that is of no use."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge

from sklearn_fairda import (
    GLIFClassifier,
    GLIFRegressor,
    LaplacianFairClassifier,
    LaplacianFairRegressor,
)
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import ProtectedAttributeMetric, SubspaceMetric
from sklearn_fairda.exceptions import DegenerateModelWarning

RNG = np.random.default_rng(1)
X = RNG.normal(size=(4000, 20))
REGRESSORS = [LaplacianFairRegressor(), GLIFRegressor(Ridge())]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_classes", [2, 5, 28, 100])
def test_the_default_costs_at_most_five_points_with_any_number_of_classes(n_classes):
    y = (X @ np.random.default_rng(n_classes).normal(size=(20, n_classes))).argmax(1)
    plain, default = (
        LaplacianFairClassifier(**settings).fit(X[:2000], y[:2000])
        for settings in ({"penalty_weight": 0}, {})
    )
    assert default.score(X[2000:], y[2000:]) > plain.score(X[2000:], y[2000:]) - 0.05
    assert np.abs(default.coef_).sum() < 0.9 * np.abs(plain.coef_).sum()


@pytest.mark.parametrize("model", REGRESSORS)
@pytest.mark.parametrize("told", ["by a metric", "by variants"])
def test_defaults_remove_most_of_the_gap_in_law_school_grades(real_data, model, told):
    table = real_data.read_table("law_school").sample(4000, random_state=1)
    rows = table[["lsat", "ugpa", "fulltime", "fam_inc", "tier"]]
    rows = ((rows - rows.mean()) / rows.std()).assign(
        male=table["male"], race=1.0 * (table["race"] == "White")
    )
    grades, protected = table["zfygpa"], ["male", "race"]
    model, side = clone(model), {"X_counterfactual": ColumnSwap(protected)}
    if told == "by a metric":
        model, side = model.set_params(fair_metric=SubspaceMetric(np.eye(7)[5:])), {}
    model.fit(rows[:3000], grades[:3000], **side)
    plain, new = Ridge().fit(rows[:3000], grades[:3000]), rows[3000:]

    def gap(model):
        cells = [new.assign(male=a, race=b) for a in (0.0, 1.0) for b in (0.0, 1.0)]
        return np.ptp([model.predict(cell) for cell in cells], axis=0).mean()

    assert gap(model) < gap(plain) / 3
    assert model.score(new, grades[3000:]) > 0.6 * plain.score(new, grades[3000:])


@pytest.mark.parametrize("model", REGRESSORS)
def test_the_stored_weight_gives_the_same_model_in_any_units(model):
    rows, y = X[:300, :8], X[:300, :8].sum(axis=1)
    model = clone(model).set_params(fair_metric=ProtectedAttributeMetric([0]))
    rows = np.column_stack([rows[:, 0] > 0, rows[:, 1:]])
    weight, expected = model.fit(rows, y).penalty_weight_, model.predict(rows)
    assert 1 < weight < 20
    assert model.fit(rows, 1e4 * y + 1e6).penalty_weight_ == weight
    model.set_params(penalty_weight=weight).fit(rows, y)
    assert_allclose(model.predict(rows), expected)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LaplacianFairRegressor(), X[:300, 0]),
        (GLIFRegressor(Ridge()), X[:300, 0]),
        (LaplacianFairClassifier(), X[:300, 0] > 0.5),
        (GLIFClassifier(LogisticRegression()), X[:300, 0] > 0.5),
    ],
)
def test_a_penalty_that_flattens_the_model_is_named(model, y):
    with pytest.warns(DegenerateModelWarning, match="lower penalty_weight") as caught:
        model.set_params(penalty_weight=1e4).fit(X[:300], y)
    assert caught.pop(DegenerateModelWarning).filename == __file__


def test_a_frozen_model_without_labels_is_judged_by_its_own_answers():
    frozen = FrozenEstimator(Ridge().fit(X, X[:, 0]))
    with pytest.warns(DegenerateModelWarning, match="lower penalty_weight"):
        GLIFRegressor(frozen, penalty_weight=1e4).fit(X[:300])


@pytest.mark.parametrize(
    "model", [LaplacianFairClassifier(), GLIFClassifier(LogisticRegression())]
)
def test_a_rare_class_is_named(model):
    with pytest.warns(DegenerateModelWarning, match="class_weight"):
        model.fit(X[:1000, :3], np.arange(1000) < 10)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_timestamp_gives_a_useful_model(kernel):
    rows = pd.DataFrame(
        {"a": X[:600, 0], "b": X[:600, 1], "t": 1.7e9 + 1e7 * X[:600, 2]}
    )
    y = X[:600, 0] > 0.6
    model = LaplacianFairClassifier(kernel=kernel).fit(rows, y)
    assert model.score(rows, y) > 0.85
    moved = rows.assign(t=rows["t"] - 1.7e9)
    expected = LaplacianFairClassifier(kernel=kernel).fit(moved, y).predict_proba(moved)
    assert np.allclose(model.predict_proba(rows), expected, atol=1e-4)
