"""A result depends neither on spelling nor on units, and a weight is a repeated row."""

from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.utils import get_tags

from sklearn_fairda import (
    GLIFClassifier,
    LaplacianFairClassifier,
    LaplacianFairRegressor,
    SenSeIClassifier,
)
from sklearn_fairda.audit import audit_individual_fairness, certify_individual_fairness
from sklearn_fairda.distances import ProtectedAttributeMetric
from tests.conformance.catalogue import (
    ESTIMATORS,
    MODELS,
    NETWORKS,
    REGRESSORS,
    build,
    each,
    each_family,
    keywords_of,
    outputs,
    takes,
)

# In another order than the Latin names.
SPELLING = {"a": "Г", "b": "東京", "c": "Genève", "d": "А", "f": "女", "m": "мужчина"}


@dataclass(frozen=True)
class Problem:
    X: pd.DataFrame
    y: np.ndarray
    target: pd.DataFrame
    variants: pd.DataFrame
    groups: pd.Series
    weights: np.ndarray | None = None
    joins: bool = True  # whether the fit gets the target

    def with_tables(self, change):
        tables = {k: change(getattr(self, k)) for k in ("X", "target", "variants")}
        return replace(self, **tables)


def make_problem(cls, is_raw, n_rows=200):
    rng = np.random.default_rng(0)
    town, sex = rng.integers(4, size=n_rows + 100), rng.integers(2, size=n_rows + 100)
    skill, pay, noise = rng.normal(size=(3, len(sex)))

    def table(sex):
        rows = pd.DataFrame({"skill": skill, "pay": pay + sex + 5, "sex": sex})
        if is_raw:
            rows["town"] = np.array(list("abcd"))[town]
            rows["sex"] = np.array(["f", "m"])[sex]
        return rows

    score = (skill + pay + sex + (town == 1) - (town == 3) + 0.3 * noise)[:n_rows]
    X = table(sex)
    return Problem(
        X=X[:n_rows],
        y=score if cls in REGRESSORS else score > 0.5,
        target=X[n_rows:].assign(skill=1.2 * skill[n_rows:] + 0.3),
        variants=table(1 - sex)[:n_rows],
        groups=pd.Series(np.array(["f", "m"])[sex[:n_rows]]),
    )


class OnEncodedRows:
    """A linear model of any table, on which neither spelling nor units have effect."""

    def fit(self, X, y, sample_weight=None):
        self.levels_ = {c: X[c].unique()[1:] for c in X.select_dtypes(exclude="number")}
        return super().fit(self._encode(X), y, sample_weight)

    def _encode(self, X):
        codes = [X[c] == level for c, known in self.levels_.items() for level in known]
        numbers = X.drop(columns=list(self.levels_))
        return np.column_stack([numbers, *codes]).astype(float)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Classifier(OnEncodedRows, LogisticRegression):
    def decision_function(self, X):
        return super().decision_function(self._encode(X))


class Regressor(OnEncodedRows, LinearRegression):
    def predict(self, X):
        return super().predict(self._encode(X))


def model_of(cls):
    model, parameters = build(cls), signature(cls).parameters
    if "estimator" in parameters:
        exact = Classifier(C=1e12, solver="newton-cholesky", tol=1e-12)
        model.estimator = Regressor() if cls in REGRESSORS else exact
    if "kernel" in parameters:
        model.kernel = "rbf"
    if cls.__name__ == "MahalanobisMetric":
        model.matrix = None
    if cls.__name__ == "SubspaceMetric":
        model.directions = None
    return model


def result(cls, problem, **params):
    """The outputs for the target; for a metric, the distances between its rows."""
    side = {
        "X_target": (problem.target,),
        "sensitive_features": problem.groups,
        "X_counterfactual": problem.variants,
    }
    side = {keyword: side[keyword] for keyword in keywords_of(cls)}
    if not problem.joins:
        del side["X_target"]
    if problem.weights is not None:
        side["sample_weight"] = problem.weights
    model = model_of(cls).set_params(**params)
    if params.get("fair_metric", "unchanged") is None:
        side.pop("sensitive_features", None)
    model.fit(problem.X, problem.y, **side)
    if cls in MODELS:
        return outputs(model, problem.target)
    return model.pairwise(problem.target)


def takes_tables(cls):
    return get_tags(model_of(cls)).input_tags.allow_nan


@cache
def reference(cls, is_raw):
    problem = make_problem(cls, is_raw)
    return problem, result(cls, problem)


def all_but(reasons, classes=ESTIMATORS):
    """The ``classes``, without those for which the change has a meaning."""
    return [c for c in classes if not c.__name__.startswith(tuple(reasons))]


@each(ESTIMATORS)
def test_levels_and_groups_in_other_scripts(cls):
    problem, expected = reference(cls, takes_tables(cls))
    renamed = problem.with_tables(lambda rows: rows.replace(SPELLING))
    # A network draws its rows group by group, so the groups keep their order.
    renamed = replace(renamed, groups=problem.groups.map({"f": "жена", "m": "муж"}))
    assert_allclose(result(cls, renamed), expected, atol=1e-5)


IN_THE_USERS_UNITS = {
    "MahalanobisMetric": "Its matrix is given in the user's units.",
    "SubspaceMetric": "So are its directions.",
    "StableFair": "The bounds on stability need fixed features.",
}


@each(all_but(IN_THE_USERS_UNITS))
def test_a_column_in_other_units(cls):
    for is_raw in {False, takes_tables(cls)}:
        problem, expected = reference(cls, is_raw)
        rescaled = problem.with_tables(lambda X: X.assign(pay=1000 * X["pay"]))
        assert_allclose(result(cls, rescaled), expected, atol=1e-4)


@each_family([c for c in ESTIMATORS if getattr(build(c), "standardize", False)])
def test_without_standardize_the_units_count(cls):
    problem, standardised = reference(cls, takes_tables(cls))
    rescaled = problem.with_tables(lambda X: X.assign(skill=30 * X["skill"]))
    assert np.abs(result(cls, rescaled, standardize=False) - standardised).max() > 1e-3
    with pytest.raises(ValueError, match="standardize"):
        result(cls, problem, standardize="yes")


@each(REGRESSORS)
def test_a_response_in_other_units(cls):
    problem, expected = reference(cls, takes_tables(cls))
    for scale, shift in [(1e3, -1e5), (1e-4, 0.01)]:
        found = result(cls, replace(problem, y=scale * problem.y + shift))
        assert_allclose((found - shift) / scale, expected, atol=1e-3)


WEIGHTS_ARE_NO_ROWS = {
    **{cls.__name__: "Repeated rows make other random batches." for cls in NETWORKS},
    "Adaptive": "Its tests and folds count the rows, and a weight adds no evidence.",
    "GroupFair": "So do its folds, and its margin for noise.",
}


def as_boosting_can_repeat(cls, problem):
    """Without X_target, which brings in neighbours: a row's copies are its nearest."""
    # From 3.5, XGBoost's own bins of over 256 values differ for weights and repeats.
    if tuple(map(int, version("xgboost").split(".")[:2])) >= (3, 5):
        problem = make_problem(cls, True, n_rows=120)
    return replace(problem, joins=False)


@each(all_but(WEIGHTS_ARE_NO_ROWS, [c for c in MODELS if takes(c, "sample_weight")]))
def test_a_weight_is_a_repeated_row(cls):
    problem = make_problem(cls, takes_tables(cls), n_rows=400)
    if cls.__name__.startswith("FairBoosting"):
        problem = as_boosting_can_repeat(cls, problem)
    counts = np.random.default_rng(0).integers(1, 4, size=len(problem.y))
    counts[::10] = 0
    rows = np.repeat(np.arange(len(counts)), counts)
    parts = {k: getattr(problem, k).iloc[rows] for k in ("X", "variants", "groups")}
    repeated = replace(problem, y=problem.y[rows], **parts)
    # A learned metric tests its directions, for which a weight is no evidence.
    params = {"fair_metric": None} if "fair_metric" in signature(cls).parameters else {}
    weighted = result(cls, replace(problem, weights=counts), **params)
    assert_allclose(weighted, result(cls, repeated, **params), atol=1e-4)


def test_coefficients_and_distances_are_in_the_users_units():
    problem = make_problem(LaplacianFairRegressor, is_raw=False)
    X = problem.X.assign(pay=1000 * problem.X["pay"]).to_numpy()
    model = LaplacianFairRegressor(fair_metric=ProtectedAttributeMetric([2]))
    metric = model.fit(X, problem.y).fair_metric_
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_)
    moves, sigma = X[1:] - X[0], metric.get_mahalanobis_matrix()
    squares = np.sum(moves @ sigma * moves, axis=1)
    assert_allclose(metric.pairwise(X[:1], X[1:])[0] ** 2, squares, atol=1e-8)
    assert_allclose(metric.pairwise(X[:1], X[0] + 9 * metric.components_), 0, atol=1e-8)


@pytest.mark.parametrize("sex_effect", [0, 3])
def test_neither_units_nor_a_missing_cell_change_an_audit(sex_effect):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(900, 3)), columns=["skill", "pay", "noise"])
    X["sex"] = sex = rng.integers(2, size=len(X))
    y = X["skill"] + X["pay"] + sex_effect * (sex - 0.5) + rng.normal(size=len(X)) > 0
    with_gap = X.assign(pay=X["pay"].mask(X.index == 7))
    metric, scores = ProtectedAttributeMetric(["sex"]), []
    for table in (X, X.assign(pay=1000 * X["pay"]), with_gap):
        trees = HistGradientBoostingClassifier(max_iter=20, max_depth=2)
        model = GLIFClassifier(trees, fair_metric=metric, penalty_weight=0.5).fit(
            table[:600], y[:600]
        )
        scores.append(model.score(table[600:], y[600:]))
        audit = audit_individual_fairness(
            model, table[600:], y[600:], fair_metric=model.fair_metric_, attack_steps=60
        )
        assert audit.free.rejected == bool(sex_effect)
    assert np.ptp(scores) < 0.01


@each([LaplacianFairClassifier, SenSeIClassifier])
def test_audits_and_certificates_follow_a_column_into_other_units(cls):
    problem, found = make_problem(cls, is_raw=False), []
    for unit in (1, 1000):
        X = problem.X.assign(pay=unit * problem.X["pay"])
        model = model_of(cls).fit(X, problem.y, sensitive_features=problem.groups)
        metric = ProtectedAttributeMetric(["sex"])
        audit = audit_individual_fairness(
            model, X, problem.y, fair_metric=metric, method="gradient", attack_steps=20
        )
        proof = certify_individual_fairness(
            model, X, fair_metric=metric, eps=0.01, reach=0.1
        )
        assert 0 < proof.refuted.sum() < proof.certified.sum()
        flipped = model.predict(pd.DataFrame(proof.counterexamples, columns=X.columns))
        assert (flipped != model.predict(X)[proof.refuted]).all()
        found.append([audit.X_attacked[:, 1] / unit, audit.ratios, proof.margins])
    assert_allclose(*found, atol=1e-3)
