"""What the default settings promise. The benchmarks have the figures, over seeds."""

import warnings
from functools import cache

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn

from benchmarks import shifts
from sklearn_fairda import (
    DANNClassifier,
    DeepCORALClassifier,
    RegularizedClassifier,
    SenSeIClassifier,
    SenSeIRegressor,
    SenSRClassifier,
    VADAClassifier,
    WDAClassifier,
)
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.datasets import make_factor_model, make_rotated_moons
from sklearn_fairda.distances import CounterfactualMetric, ProtectedAttributeMetric
from sklearn_fairda.exceptions import DegenerateModelWarning
from sklearn_fairda.metrics import (
    make_consistency_scorer,
    prediction_consistency,
    subspace_leakage,
)
from sklearn_fairda.model_selection import best_within
from sklearn_fairda.pipeline import FairPipeline
from tests.neural.presets import TYPICAL, name_of, problem


@pytest.mark.parametrize(
    ("cls", "floor"), [(SenSeIClassifier, 0.75), (SenSRClassifier, 0.74)]
)
def test_fair_and_accurate_on_adult(real_data, cls, floor):
    X, X_test, y, y_test = real_data.adult()
    metric = ProtectedAttributeMetric(columns=["sex", "race"])
    model = cls(fair_metric=metric, random_state=0).fit(X, y)
    accuracy, *consistencies = real_data.adult_scores(model, X_test, y_test)
    assert accuracy >= floor
    assert min(consistencies) >= 0.99


def test_a_search_on_the_raw_adult_frame(real_data):
    X, y = (part[:3000] for part in real_data.adult_raw())
    encode = make_column_transformer(
        (StandardScaler(), real_data.ADULT_NUMERIC),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    network = SenSeIClassifier(
        fair_metric=ProtectedAttributeMetric(), max_epochs=5, random_state=0
    )
    model = FairPipeline(
        [("encode", encode), ("clf", network)],
        sensitive_columns=["sex", "race"],
    )
    swap = ColumnSwap({"sex": ["Female", "Male"], "race": ["Black", "White"]})
    search = GridSearchCV(
        model,
        {"clf__penalty_weight": [0, 1], "clf__fair_metric__C": [1e-3, 1]},
        scoring={
            "accuracy": "balanced_accuracy",
            "same": make_consistency_scorer(swap),
        },
        refit=best_within("accuracy", at_least={"same": 0.98}),
        cv=2,
        error_score="raise",
    )
    search.fit(X, y)
    assert search.best_params_["clf__penalty_weight"] == 1
    results = search.cv_results_
    assert (
        results["mean_test_same"][results["param_clf__penalty_weight"] == 0].max()
        < 0.97
    )
    assert len(set(results["mean_test_accuracy"])) == 3  # C matters only with a weight


def test_the_regressor_closes_the_gap_on_law_school_grades(real_data):
    from benchmarks.networks import gap_between_variants, law_school

    X, X_test, y, y_test = law_school()
    model = SenSeIRegressor(fair_metric=CounterfactualMetric(), random_state=0)
    model.fit(X[:3000], y[:3000], X_counterfactual=ColumnSwap(["male", "race"]))
    assert gap_between_variants(model.predict, X_test) < 0.03  # 0.45 without it
    assert model.score(X_test, y_test) > 0.12


def test_weight_decay_keeps_a_small_table_from_being_overfitted(real_data):
    task = shifts.load_task("heart", "cleveland", "hungarian")
    model = RegularizedClassifier(random_state=0, standardize=False)
    decayed = model.fit(task.X, task.y).score(task.X_target, task.y_target)
    assert model.weight_decay_ == pytest.approx(0.03, rel=0.02)
    model.set_params(optimizer__weight_decay=0).fit(task.X, task.y)
    assert decayed > model.score(task.X_target, task.y_target) + 0.03


@pytest.mark.parametrize(
    ("scale", "n_classes", "hidden"),
    [(0.05, 2, (100, 100)), (1, 10, (100, 100)), (1, 2, (30,) * 5), (1, 2, (4, 4))],
)
def test_weight_decay_does_not_flatten_the_network(scale, n_classes, hidden):
    rng = np.random.default_rng(0)
    X = scale * rng.normal(size=(100, 20))
    y = (X @ rng.normal(size=(20, n_classes))).argmax(axis=1)
    model = RegularizedClassifier(hidden_layer_sizes=hidden, random_state=0).fit(X, y)
    assert model.weight_decay_ > 0 and model.score(X, y) > 0.9


@pytest.mark.parametrize("case", TYPICAL, ids=name_of)
def test_a_timestamp_column_is_named(case):
    model, X, y, side = problem(case, max_epochs=1, standardize=False)
    for rows in (X, *(v for k, v in side.items() if k.startswith("X_"))):
        rows[:, 3] = 3e4 + np.arange(len(rows))
    with pytest.warns(DegenerateModelWarning, match="x3.*StandardScaler"):
        model.fit(X, y, **side)


def test_rare_positives_point_to_class_weight_which_mends_them():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y = X[:, 0] + 2 * rng.normal(size=3000) > 5.2
    model = RegularizedClassifier(max_epochs=3, random_state=0)
    with pytest.warns(DegenerateModelWarning, match="class_weight"):
        model.fit(X, y)
    with warnings.catch_warnings(action="error", category=DegenerateModelWarning):
        model.set_params(class_weight="balanced").fit(X, y)


@cache
def on_moons(cls, seeds):
    scores = []
    for seed in range(seeds):
        data = make_rotated_moons(random_state=seed)
        side = {} if cls is RegularizedClassifier else {"X_target": data.X_target}
        model = cls(random_state=seed).fit(data.X, data.y, **side)
        scores.append(model.score(data.X_target, data.y_target))
    return np.mean(scores)


@pytest.mark.parametrize(
    ("cls", "seeds"), [(DANNClassifier, 3), (VADAClassifier, 1), (WDAClassifier, 1)]
)
def test_adaptation_on_the_rotated_moons(cls, seeds):
    assert on_moons(cls, seeds) >= max(0.85, on_moons(RegularizedClassifier, 1) + 0.08)


@pytest.mark.parametrize("cls", [DeepCORALClassifier, WDAClassifier])
def test_aligning_groups_removes_the_protected_direction(cls):
    data = make_factor_model(random_state=0)

    def measure(**params):
        model = cls(module=nn.Linear, max_epochs=30, random_state=0, **params)
        model.set_params(module__in_features=10, module__out_features=4)
        model.fit(data.X, data.y, sensitive_features=data.sensitive_features)
        leakage = subspace_leakage(model, data.X, direction=data.direction)
        return leakage, prediction_consistency(model, data.X, data.X_counterfactual)

    (leakage, consistency), plain = measure(), measure(penalty_weight=0)
    assert leakage < 0.1 < 0.3 < plain[0]
    assert consistency > 0.98 > plain[1] + 0.05


def test_target_labels_cannot_enter_a_fit():
    data = make_rotated_moons(150, random_state=0)
    model = DANNClassifier(hidden_layer_sizes=(8,), max_epochs=3, random_state=0)
    with pytest.raises(TypeError, match="y_target"):
        model.fit(data.X, data.y, X_target=data.X_target, y_target=data.y_target)
