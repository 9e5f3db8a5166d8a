import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.exceptions import DegenerateModelWarning
from sklearn_fairda.metrics import (
    counterfactual_gap,
    make_consistency_scorer,
    make_counterfactual_gap_scorer,
    make_group_gap_scorer,
    make_group_true_negative_rate_scorer,
    make_worst_group_accuracy_scorer,
    prediction_consistency,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
Y = X.argmax(axis=1)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (LogisticRegression(), "predict_proba"),
        (LinearSVC(), "decision_function"),
        (LinearRegression(), "predict"),
    ],
)
def test_the_gap_is_the_mean_of_each_rows_largest_change(model, method):
    respond, rng = getattr(model.fit(X, Y), method), np.random.default_rng(1)
    variants = [row + rng.normal(size=(i % 3, 3)) for i, row in enumerate(X)]
    weights = rng.random(60)
    largest, counted = zip(
        *(
            (max(np.abs(respond([v]) - respond([row])).max() for v in own), weight)
            for row, own, weight in zip(X, variants, weights, strict=True)
            if len(own)
        ),
        strict=True,
    )
    expected = pytest.approx(np.average(largest, weights=counted))
    assert counterfactual_gap(model, X, variants, sample_weight=weights) == expected
    side = {"X_counterfactual": variants, "sample_weight": weights}
    assert -make_counterfactual_gap_scorer()(model, X, **side) == expected


def test_the_gap_sees_a_change_that_flips_no_label():
    model = LogisticRegression().fit(X, X[:, 0] > 0)
    rows = X[np.abs(model.decision_function(X)) > 1]
    moved = rows + np.array([0.1, 0, 0])
    assert prediction_consistency(model, rows, moved) == 1
    gap = counterfactual_gap(model, rows, moved, response_method="decision_function")
    assert gap == pytest.approx(0.1 * model.coef_[0, 0])


def test_a_tolerance_on_a_classifier_points_to_the_gap():
    for labels in (1 * (Y > 0), Y > 0):
        model = LogisticRegression().fit(X, labels)
        with pytest.warns(UserWarning, match="counterfactual_gap"):
            prediction_consistency(model, X, -X, tolerance=0.01)
    with pytest.warns(UserWarning, match="counterfactual_gap"):
        make_consistency_scorer(tolerance=0.01)(model, X, X_counterfactual=-X)
    with pytest.raises(ValueError, match="counterfactual_gap"):
        prediction_consistency(model.fit(X, Y.astype(str)), X, -X, tolerance=0.01)


@pytest.mark.parametrize("metric", [prediction_consistency, counterfactual_gap])
@pytest.mark.parametrize("model", [DummyClassifier(), DummyRegressor()])
def test_a_constant_model_does_not_pass_without_a_word(metric, model):
    with pytest.warns(DegenerateModelWarning, match="same answer"):
        metric(model.fit(X, Y), X, -X)


@pytest.mark.parametrize("library", [pd, pl])
def test_scorers_take_strings_categories_and_missing_values(library):
    def frame(sexes):
        jobs = [None if v > 1 else "ab"[int(v > 0)] for v in X[:, 1]]
        columns = {"sex": sexes, "job": jobs, "pay": np.where(Y == 2, np.nan, X[:, 0])}
        return library.DataFrame(columns)

    sex = np.where(X[:, 2] > 0, "f", "m")
    rows, swapped = frame(sex), frame(np.where(sex == "f", "m", "f"))
    y = 1 * (X[:, 0] + (sex == "m") > 0.5)
    model = HistGradientBoostingClassifier(
        max_iter=10, min_samples_leaf=5, categorical_features=["sex", "job"]
    ).fit(rows, y)
    labels, swap = model.predict(rows), ColumnSwap(["sex"])
    change = np.abs(model.predict_proba(rows) - model.predict_proba(swapped)).mean()
    by_sex = {"sensitive_columns": ["sex"]}
    recalls = pd.Series(labels == y).groupby([y, sex]).mean()
    for scorer, expected in [
        (make_consistency_scorer(swap), np.mean(labels == model.predict(swapped))),
        (make_counterfactual_gap_scorer(swap), -change),
        (
            make_group_gap_scorer(**by_sex),
            -np.ptp(pd.Series(labels).groupby(sex).mean()),
        ),
        (make_worst_group_accuracy_scorer(**by_sex), recalls.unstack().T.min().mean()),
        (make_group_true_negative_rate_scorer(**by_sex), recalls[0].mean()),
    ]:
        assert scorer(model, rows, y) == pytest.approx(expected)
    assert change > 0.01


def test_a_row_of_no_weight_does_not_widen_a_regressors_tolerance():
    rows = np.column_stack([np.arange(60) % 2, np.append(1e5, X[1:, 0])])
    model = LinearRegression().fit(rows, rows @ [0.5, 1])
    weights = np.arange(60) > 0
    assert not prediction_consistency(
        model, rows, ColumnSwap([0]), sample_weight=weights
    )
