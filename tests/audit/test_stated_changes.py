"""Certificates for a neighbourhood in the user's own columns and units."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    StandardScaler,
    scale,
)
from sklearn.svm import SVC

from sklearn_fairda import LaplacianFairClassifier
from sklearn_fairda._utils import memory
from sklearn_fairda.audit import certify_individual_fairness as certify
from sklearn_fairda.distances import (
    MahalanobisMetric,
    ProtectedAttributeMetric,
    SubspaceMetric,
)
from tests.tables import needs_sklearn_for_polars

from .problems import blobs, encoder, fit_quietly, loans


@pytest.fixture(scope="module")
def linear():
    X, y = loans()
    return make_pipeline(encoder(), LogisticRegression()).fit(X, y), X


def test_a_linear_pipeline_gets_its_exact_margins_and_valid_counterexamples(linear):
    model, X = linear
    before = X.copy()
    result = certify(model, X, changes={"sex": "any", "age": 5, "income": 2500.5})
    sign = np.sign(model.decision_function(X))
    corners = [
        sign
        * model.decision_function(X.assign(sex=s, age=X.age + a, income=X.income + i))
        for s, a, i in itertools.product("fm", (-5, 5), (-2500.5, 2500.5))
    ]
    assert_allclose(result.margins, np.min(corners, axis=0), atol=1e-9)
    assert (result.certified == (result.margins > 0)).all()
    assert (result.refuted == ~result.certified).all()
    found, rows = result.counterexamples, X[result.refuted]
    assert found.dtypes.equals(X.dtypes) and found.index.equals(rows.index)
    assert (model.predict(found) != model.predict(rows)).all()
    assert (found["age"] - rows["age"]).abs().max() == 5
    assert result.covered == {"sex": ["f", "m"], "age": 5, "income": 2500.5}
    assert repr(result).endswith(
        "Covered, alone or together: sex set to 'f' or 'm'; age changed by up to 5; "
        "income changed by up to 2500.5. No other column changes."
    )
    assert X.equals(before)


@pytest.mark.parametrize("as_polars", [False, True])
def test_any_classifier_is_certified_by_trying_every_row(as_polars):
    if as_polars:
        needs_sklearn_for_polars()
    X, y = loans()
    X = X.astype({"sex": "category"}).assign(age=X["age"].where(np.arange(300) % 9 > 0))

    def form(frame):
        cells = {name: frame[name].tolist() for name in frame}
        kinds = {"sex": pl.Categorical, "region": pl.Categorical}
        return pl.DataFrame(cells, schema_overrides=kinds) if as_polars else frame

    trees = HistGradientBoostingClassifier(max_iter=10)
    model = FixedThresholdClassifier(trees, threshold=0.4).fit(form(X), y)
    result = certify(model, form(X), changes={"region": ["north", "west"], "age": 3})
    flips = np.zeros(len(X), bool)
    for region, step in itertools.product([X["region"], "north", "west"], range(-3, 4)):
        moved = X.assign(region=region, age=X["age"] + step).astype(X.dtypes)
        flips |= model.predict(form(moved)) != model.predict(form(X))
    assert flips.any()
    assert (result.refuted == flips).all() and (result.certified == ~flips).all()
    assert type(result.counterexamples) is type(form(X))
    assert "age changed by up to 3 in whole steps, not below 0" in result.coverage


def test_any_value_includes_those_that_only_the_encoder_knows(linear):
    model, X = linear
    women = X[X["sex"] == "f"]
    result = certify(model, women, changes={"sex": "any"})
    flips = model.predict(women) != model.predict(women.assign(sex="m"))
    assert flips.any() and (result.refuted == flips).all()


def graded():
    """Only the middle one of three grades raises the score."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"grade": rng.integers(3, size=200), "x": rng.normal(size=200)})
    return X.assign(sex=np.arange(200) % 2), X["x"] + 3 * (X["grade"] == 1) > 1


def assert_sound_for_one_grade(model, X):
    moved = [X.assign(grade=(X["grade"] + step).clip(0, 2)) for step in (-1, 1)]
    flips = np.any([model.predict(rows) != model.predict(X) for rows in moved], axis=0)
    result = certify(model, X, changes={"grade": 1})
    assert flips.any() and not result.certified[flips].any()


def test_numbers_that_a_metric_step_reads_as_categories_are_no_line():
    X, y = graded()
    model = make_pipeline(ProtectedAttributeMetric(["sex"]), LogisticRegression())
    assert_sound_for_one_grade(model.fit(X.astype({"grade": "category"}), y), X)


def test_a_metric_does_not_extend_a_line_to_a_code_that_only_the_model_knows():
    X, y = graded()
    model = LaplacianFairClassifier().fit(X.astype({"grade": "category"}), y)
    metric = SubspaceMetric([[1, 0, 0]])
    with pytest.raises(ValueError, match="'grade', and an encoder is not linear"):
        certify(model, X[X["grade"] != 1], fair_metric=metric, eps=0, reach=1)


def test_an_encoder_of_a_weighted_column_does_not_give_its_codes():
    X, y = graded()
    weighted = ColumnTransformer(
        [("grade", "passthrough", [0]), ("x", "passthrough", [1])],
        transformer_weights={"grade": 10},
    )
    codes = OneHotEncoder(handle_unknown="ignore")
    encode = ColumnTransformer([("grade", codes, [0])], remainder="passthrough")
    model = make_pipeline(weighted, encode, LogisticRegression())
    assert_sound_for_one_grade(model.fit(X, y), X)


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_a_zero_in_float32_keeps_its_slope_beside_a_large_mean(form):
    X = np.random.default_rng(0).uniform(0, [1e8, 1], (200, 2)).astype(np.float32)
    model = make_pipeline(StandardScaler(), LogisticRegression())
    model.fit(X, X @ [1e-8, 2] > 1.5)
    rows, moved = (form(X * np.float32([0, 1]) + np.float32([v, 0])) for v in (0, 3e7))
    flips = model.predict(rows) != model.predict(moved)
    by_metric = {"fair_metric": SubspaceMetric([[1, 0]]), "eps": 0, "reach": 3e7}
    for settings in ({"changes": {0: 3e7}}, {**by_metric, "standardize": False}):
        assert (
            flips.any() and not certify(model, rows, **settings).certified[flips].any()
        )


@pytest.mark.filterwarnings("ignore:reach=")
def test_codes_that_the_metric_reads_as_categories_are_covered_as_levels():
    X, _ = graded()
    metric = ProtectedAttributeMetric(["grade"]).fit(X.astype({"grade": "category"}))
    model = LogisticRegression().fit(X, X["x"] > 0)
    for reach, levels in ((1, []), (1.5, [0, 1, 2])):
        result = certify(model, X, fair_metric=metric, eps=0, reach=reach)
        assert result.covered["grade"] == levels


def test_a_listed_value_may_be_any_kind_of_missing():
    X, y = graded()
    model = HistGradientBoostingClassifier(max_iter=5).fit(X, y)
    result = certify(model, X, changes={"x": [pd.NA]})
    flips = model.predict(X) != model.predict(X.assign(x=np.nan))
    assert flips.any() and (result.refuted == flips).all()


def test_arrays_go_by_position_and_dropped_columns_change_nothing():
    X, y = blobs()
    model = LogisticRegression().fit(X, y)
    result = certify(model, X.tolist(), changes={1: 0.5, -1: 0.25})
    most = np.abs(model.coef_[0]) @ [0, 0.5, 0, 0.25]
    assert_allclose(result.margins, np.abs(model.decision_function(X)) - most)
    X, y = loans()
    blind = fit_quietly(LogisticRegression(), X[["income", "age"]], y)
    assert certify(blind, X, changes={"sex": "any"}).certified.all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "State the neighbourhood"),
        ({"changes": {"sex": "any"}, "eps": 0}, "eps would not be used"),
        ({"changes": ["sex"]}, "changes must be a dict"),
        ({"changes": {}}, "changes is empty"),
        ({"changes": {"gender": "any"}}, "the column 'gender', which X does not have"),
        ({"changes": {"sex": 1}}, r"changes\['sex'\] is an amount"),
        ({"changes": {"sex": "m"}}, r"changes\['sex'\] must be 'any'"),
        ({"changes": {"sex": {"f": "m"}}}, r"changes\['sex'\] must be 'any'"),
        ({"changes": {"sex": [0, 1]}}, r"changes\['sex'\] must list values like"),
        ({"changes": {"age": (20, 30)}}, r"changes\['age'\] must be 'any'"),
        ({"changes": {"age": -1}}, r"changes\['age'\] must be a finite number"),
        ({"changes": {"age": "any", "income": "any"}}, "fewer values of 'income'"),
    ],
)
def test_bad_changes_are_named(linear, arguments, message):
    with pytest.raises(ValueError, match=message):
        certify(*linear, **arguments)


def test_what_would_make_an_empty_promise_is_refused(linear):
    model, X = linear
    with pytest.raises(ValueError, match="'income' is missing in every row"):
        certify(model, X.assign(income=np.nan), changes={"income": 10})
    rows, y = blobs()
    with pytest.raises(ValueError, match="show 1 value"):
        certify(SVC().fit(rows, y), rows[:1], changes={0: "any"})

    class Strict(Pipeline):
        def predict(self, X):
            return np.where(self.predict_proba(X)[:, 0] > 0.9, "approve", "deny")

    with pytest.raises(ValueError, match="not those of its last step"):
        certify(Strict(model.steps), X, changes={"sex": "any"})
    agree = X[Strict(model.steps).predict(X) == model.predict(X)]
    with pytest.raises(ValueError, match="not those of its last step"):
        certify(Strict(model.steps), agree, changes={"sex": "any"})
    centred = make_pipeline(FunctionTransformer(scale), LogisticRegression())
    with pytest.raises(ValueError, match="depends on the other rows"):
        certify(centred.fit(rows, y), rows, changes={0: [0, 1]})


def test_the_cap_on_nearly_free_directions_is_the_adversarys():
    X, y = blobs()
    model, metric = (
        LogisticRegression().fit(X, y),
        MahalanobisMetric(np.diag([1e-8, 1, 1, 1])),
    )
    for cap, longest in ((None, 1000), (2, 2)):
        result = certify(model, X, fair_metric=metric, eps=0.01, reach=0, max_move=cap)
        most = np.linalg.norm(model.coef_[0] * [longest, 0.1, 0.1, 0.1])
        assert_allclose(result.margins, np.abs(model.decision_function(X)) - most)
        assert_allclose(result.covered[0], longest)


def peak_mib(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("model", [RidgeClassifier(), MLPClassifier(8, max_iter=1)])
def test_memory_does_not_grow_with_classes_squared(model, monkeypatch):
    monkeypatch.setattr(memory, "_BLOCK_BYTES", 2**22)
    X = np.random.default_rng(0).normal(size=(400, 5))
    model = fit_quietly(model, X, np.arange(400) % 200)
    settings = {"fair_metric": None, "eps": 0.01, "reach": 0}
    # A weight for each row, rival and class would take 122 MiB.
    assert peak_mib(lambda: certify(model, X, **settings)) < 30


def test_memory_does_not_grow_with_rows_times_variants(monkeypatch):
    monkeypatch.setattr(memory, "_BLOCK_BYTES", 2**22)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 10))).add_prefix("x")
    model = RidgeClassifier().fit(X, X["x0"] > 0)
    few, many = (
        peak_mib(lambda n=n: certify(model, X, changes={"x1": np.linspace(-1, 1, n)}))
        for n in (10, 100)
    )
    assert many < 1.2 * few < 8  # the variants take 15 MiB
