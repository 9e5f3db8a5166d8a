"""Audits, Lipschitz ratios and leakage on tables as they are, and of any model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from sklearn_fairda.audit import audit_individual_fairness as audit
from sklearn_fairda.audit import certify_individual_fairness as certify
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import (
    CounterfactualMetric,
    ProtectedAttributeMetric,
    SubspaceMetric,
)
from sklearn_fairda.metrics import (
    lipschitz_ratio,
    make_lipschitz_ratio_scorer,
    make_subspace_leakage_scorer,
    subspace_leakage,
)
from tests.tables import needs_sklearn_for_polars

from .problems import encoder, fit_quietly, loans
from .test_attack import biased

FIRST_AXIS = SubspaceMetric([[1.0, 0, 0]])
BY_SEX = {"fair_metric": ProtectedAttributeMetric(["sex"]), "attack_steps": 16}


def with_gaps(seed=0):
    X, y = loans(seed=seed)
    X.iloc[::7, 3] = np.nan
    return X.astype({"sex": "category"}), y


def as_polars(X):
    cells = {name: X[name].tolist() for name in X}
    return pl.DataFrame(cells, schema_overrides={"sex": pl.Categorical}).fill_nan(None)


class Watching(ClassifierMixin, BaseEstimator):
    """Keeps the tables that ``estimator`` is asked about."""

    def __init__(self, estimator):
        self.estimator = estimator

    def fit(self, X, y):
        self.classes_, self.seen_ = self.estimator.fit(X, y).classes_, []
        return self

    def predict(self, X):
        return self.estimator.predict(X)

    def predict_proba(self, X):
        self.seen_.append(X)
        return self.estimator.predict_proba(X)


def test_trees_get_only_valid_rows_of_the_users_frame():
    model = Watching(HistGradientBoostingClassifier(max_iter=15)).fit(*with_gaps())
    X, y = with_gaps(seed=1)
    result = audit(model, X, y, **BY_SEX)
    assert result.rejected and result.free.rejected and result.free_share > 0.7
    for seen in model.seen_:
        assert seen.dtypes.equals(X.dtypes)
        assert seen["age"].between(18, 69).all() and seen["sex"].notna().all()
    worst = result.worst_rows(3)
    assert list(worst.columns[:4]) == [
        "loss_ratio",
        "fair_distance",
        "prediction",
        "sex",
    ]
    assert worst["sex"].iloc[0] == X["sex"].iloc[result.ratios.argmax()]
    assert worst["sex"].iloc[0] != worst["sex"].iloc[1]
    assert (model.predict(result.attacked_table) == result.attacked_predictions).all()


def test_the_audit_is_the_same_in_any_container_and_unit():
    needs_sklearn_for_polars()
    X, y = with_gaps()
    results = [
        audit(make_pipeline(encoder(), LogisticRegression()).fit(t, y), t, y, **BY_SEX)
        for t in (X, as_polars(X), X.assign(income=X["income"] / 1e3 + 7))
    ]
    assert results[0].free.rejected
    for result in results[1:]:
        assert_allclose(result.ratios, results[0].ratios, rtol=1e-5)
        assert set(result.worst_rows()["sex"]) == {"f", "m"}


@pytest.mark.parametrize("wrap", [clone, CalibratedClassifierCV])
def test_codes_that_a_pipeline_encodes_stay_known_codes(wrap):
    X, y = loans()
    X = X.assign(sex=np.where(X["sex"] == "m", 10, 20), region=X["region"].cat.codes)
    X["income"] /= 1e4
    codes = make_column_transformer((OneHotEncoder(), ["sex"]), remainder="passthrough")
    model = fit_quietly(wrap(make_pipeline(codes, LogisticRegression())), X, y)
    result = audit(model, X, y, **BY_SEX)
    assert set(result.attacked_table["sex"]) == {10, 20}
    assert result.attacked_table.dtypes.equals(X.dtypes)


def test_arrays_with_gaps_unseen_levels_and_empty_columns_are_audited():
    X, y = biased(200)
    X[::5, 1], X[:, 2] = np.nan, np.where(np.arange(200) < 100, X[:, 2], np.nan)
    trees = HistGradientBoostingClassifier(max_iter=10, learning_rate=0.3).fit(X, y)
    result = audit(trees, X[100:], y[100:], fair_metric=FIRST_AXIS, attack_steps=20)
    assert result.free.rejected
    assert np.array_equal(
        result.free.attacked_table[:, 1:], X[100:, 1:], equal_nan=True
    )

    with pytest.raises(ValueError, match=r"complete numbers, .* \['x1', 'x2'\]"):
        audit(trees, X, y, fair_metric=clone(FIRST_AXIS).fit(np.eye(3)))

    X, y = with_gaps()
    west = (X["region"] == "west").to_numpy()
    trees.fit(X[~west], y[~west])
    metric = ProtectedAttributeMetric(["sex"]).fit(X[~west])
    result = audit(trees, X, y, fair_metric=metric, attack_steps=8)
    assert (result.attacked_table["region"][west] == "west").all()
    with pytest.raises(ValueError, match="'gender', which X does not have"):
        audit(trees, X, y, fair_metric=ProtectedAttributeMetric(["gender"]))


def test_an_invariant_forest_is_not_blamed_for_the_protected_direction():
    blind = make_column_transformer(("passthrough", [1, 2]))
    forest = make_pipeline(blind, RandomForestClassifier(10, random_state=0))
    X, y = biased(400, seed=1)
    result = audit(forest.fit(*biased()), X, y, fair_metric=FIRST_AXIS, attack_steps=60)
    assert result.rejected
    assert (result.free.ratios == 1).all() and result.free_share == 0
    assert "does not show unfairness in what the metric protects" in repr(result)
    assert audit(forest, X, y, fair_metric=None, attack_steps=1).free is None


def test_a_regressor_moves_as_its_slope_says():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = 1000 * (X @ [0.5, 1, 0] + rng.normal(size=200) / 4)
    model = LinearRegression().fit(X, y)
    model.coef_ = np.array([500.0, 0, 0])
    result = audit(model, X, y, fair_metric=FIRST_AXIS)
    loss = 0.25 + np.abs(model.predict(X) - y) / y.std()
    assert_allclose(result.ratios, 1 + 200 * 0.01 * (500 / y.std()) ** 2 / loss)
    assert "changed a prediction by" in repr(result)
    with pytest.raises(
        ValueError, match="cannot be certified, as it is not a classifier"
    ):
        certify(model, X, fair_metric=None, eps=0, reach=0)


@pytest.mark.parametrize(
    ("model", "method", "n_outputs"),
    [
        (LinearRegression(), "gradient", 2),
        (SVR(), "gradient", 1),
        (DecisionTreeRegressor(max_depth=5), "search", 1),
    ],
)
def test_a_regressor_is_rejected_unless_the_metric_stands_before_it(
    model, method, n_outputs
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = np.squeeze((X @ [1, 1, 0])[:, None] + rng.normal(size=(300, n_outputs)) / 4)
    for steps, is_unfair in (([], True), ([FIRST_AXIS], False)):
        fitted = clone(make_pipeline(*steps, model)).fit(X[:200], y[:200])
        result = audit(
            fitted, X[200:], y[200:], fair_metric=FIRST_AXIS, attack_steps=60
        )
        assert (result.method, result.free.rejected) == (method, is_unfair)


@pytest.mark.parametrize("holds_groups", [False, True])
def test_a_model_that_needs_groups_is_audited_with_other_groups(holds_groups):
    X, y = loans(600)
    X, y = X.assign(income=X["income"] / 1e4, age=X["age"] / 10), 1 * (y == "approve")
    rows = X[["age", "income"]]
    model = ThresholdOptimizer(estimator=LogisticRegression(), predict_method="auto")
    # Raising the base rate of one group makes the thresholds differ.
    rows = rows.assign(income=rows["income"] + 2 * (X["sex"] == "m"))
    model.fit(rows, y, sensitive_features=X["sex"])
    settings = {"fair_metric": None, "attack_steps": 30}
    if holds_groups:
        rows = rows.assign(sex=X["sex"])
        settings["fair_metric"] = SubspaceMetric([[0, 0, 1]])
    result = audit(model, rows, y, sensitive_features=X["sex"], **settings)
    assert result.free.rejected
    assert (result.free.X_attacked[:, :2] == result.X[:, :2]).all()
    moved = result.worst_rows(1)["sex"]
    assert moved.iloc[0] != moved.iloc[1]
    named = X["sex"].to_frame("name")
    assert (
        "name"
        in audit(model, rows, y, sensitive_features=named, **settings).worst_rows()
    )
    with pytest.raises(ValueError, match="needs groups to predict"):
        audit(model, rows, y, **settings)
    with pytest.raises(ValueError, match="depend on groups"):
        certify(model, rows, changes={"age": [1]})


def test_groups_are_a_column_by_their_name_and_not_by_their_values():
    X, y = loans()
    X, y = X[["age"]].assign(sex=1 * (X["sex"] == "m")), 1 * (y == "approve")
    model = ThresholdOptimizer(estimator=LogisticRegression(), predict_method="auto")
    model.fit(X, y, sensitive_features=X["sex"])
    settings = {"fair_metric": SubspaceMetric([[0, 1]]), "attack_steps": 1}
    for groups, move_apart in [
        (X["sex"], False),
        (X[["sex"]], False),
        (X["sex"].to_numpy(), True),
        (1 - X["sex"], True),  # the name of the column, but not its cells
    ]:
        result = audit(model, X, y, sensitive_features=groups, **settings)
        assert (result.attacked_groups is not None) == move_apart


def test_a_model_that_dropped_columns_is_audited_on_the_whole_frame():
    X, y = with_gaps()
    trees = HistGradientBoostingClassifier(max_iter=10).fit(X.drop(columns="sex"), y)
    piped = make_pipeline(
        make_column_transformer(("passthrough", ["age"])), LogisticRegression()
    )
    swap = {
        "fair_metric": CounterfactualMetric(1),
        "X_counterfactual": ColumnSwap("sex"),
    }
    for model in (trees, piped.fit(X, y)):
        result = audit(model, X, y, attack_steps=4, **swap)
        assert (result.free.ratios == 1).all() and "sex" in result.worst_rows()

    rows, y = biased(100)
    X = pd.DataFrame(rows, columns=list("abc"))
    model = LogisticRegression().fit(X[["c", "b"]], y)
    whole = audit(model, X, y, fair_metric=None)
    part = audit(model, X[["c", "b"]], y, fair_metric=None)
    assert whole.method == "gradient"
    assert_allclose(whole.ratios, part.ratios)


@pytest.mark.parametrize("form", [pd.DataFrame, as_polars])
def test_lipschitz_ratios_are_those_of_the_metrics_own_distances(form):
    if form is as_polars:
        needs_sklearn_for_polars()
    X, y = with_gaps()
    X = form(X[:40])
    model = make_pipeline(encoder(), LogisticRegression()).fit(X, y[:40])
    metric = ProtectedAttributeMetric(["sex"])
    result = lipschitz_ratio(model, X, fair_metric=metric)
    first, second = np.triu_indices(40, k=1)
    proba = model.predict_proba(X)
    changes = np.linalg.norm(proba[first] - proba[second], axis=1)
    distances = ProtectedAttributeMetric(["sex"]).fit(X).pairwise(X)[first, second]
    assert_allclose(result.ratios, changes / distances, rtol=1e-6)
    assert_allclose(
        make_lipschitz_ratio_scorer(metric, quantile=1)(model, X), -result.max
    )
    twins = lipschitz_ratio(model, X, ColumnSwap("sex"), fair_metric=metric)
    assert twins.n_twins == twins.n_twins_differing == 40


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [pd.DataFrame, as_polars])
def test_leakage_of_an_encoder_of_raw_frames(form):
    if form is as_polars:
        needs_sklearn_for_polars()
    X = form(with_gaps()[0])
    score = make_subspace_leakage_scorer(sensitive_columns=["sex"])
    blind, other = (
        SubspaceMetric([axis], standardize=True).fit(X) for axis in np.eye(4)[:2]
    )
    assert -score(blind, X) < 0.2 < 0.9 < -score(other, X)
    assert -score(encoder().fit(X), X) > 0.7


def test_a_named_direction_is_matched_by_name():
    X = pd.DataFrame(biased(50)[0], columns=list("abc"))
    blind = SubspaceMetric([[1, 0, 0]]).fit(X)
    direction = pd.DataFrame({"c": [0], "b": [0], "a": [1]})
    assert subspace_leakage(blind, X, direction=direction) < 1e-8
    with pytest.raises(ValueError, match=r"differ in the columns \['z', 'c'\]"):
        subspace_leakage(blind, X, direction=direction.rename(columns={"c": "z"}))


@pytest.mark.parametrize(
    "examine",
    [
        lambda model, X, y: audit(model, X, y, fair_metric=None),
        lambda model, X, y: certify(model, X, changes={"age": 1}),
        lambda model, X, y: lipschitz_ratio(model, X),
    ],
)
def test_a_column_that_the_model_rejects_is_named(examine):
    X, y = loans()
    model = make_pipeline(encoder(), LogisticRegression()).fit(X, y)
    with pytest.raises(ValueError, match=r"rejects the column\(s\) \['sex'\]"):
        examine(model, X.assign(sex="x"), y)
    X = X[["age", "income"]]
    with pytest.raises(ValueError, match=r"rejects the column\(s\) \['income'\]"):
        examine(fit_quietly(LogisticRegression(), X, y), X.assign(income=np.nan), y)
