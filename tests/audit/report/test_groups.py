"""The groups of a comparison are passed once, and reach the models that need them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.error_rates import STUMP, rivals
from sklearn_fairda import GroupFairClassifier, LaplacianFairClassifier
from sklearn_fairda.audit import audit_decisions
from sklearn_fairda.distances import ProtectedAttributeMetric
from sklearn_fairda.metrics import make_group_gap_scorer
from sklearn_fairda.pipeline import FairPipeline

from .test_compare import PLAIN, compare, figures, people
from .test_review import text_of

X, Y = people()
GROUPS = X[:, 0]


class NeedsGroups(ClassifierMixin, BaseEstimator):
    """Another library's model, which has made no request for the groups."""

    def fit(self, X, y, *, sensitive_features):
        assert_array_equal(np.ravel(sensitive_features), X[:, 0])
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X[:, 1]

    def predict(self, X):
        return 1 * (X[:, 1] > 0)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.filterwarnings("error")
def test_each_fit_gets_the_groups_of_its_rows_however_it_is_wrapped(routing):
    inner, gap = NeedsGroups(), make_group_gap_scorer()
    in_pipeline = make_pipeline(FunctionTransformer(), inner)
    models = PLAIN | {
        "bare": inner,
        "pipeline": in_pipeline,
        "search": GridSearchCV(in_pipeline, {}, cv=2, error_score="raise"),
        "scorer": GridSearchCV(LogisticRegression(), {}, scoring=gap, cv=2),
        "calibrated": CalibratedClassifierCV(inner, cv=2),
        "fair pipeline": FairPipeline([("model", inner)]),
        "own columns": FairPipeline([("model", inner)], sensitive_columns=[0]),
        "first step": make_pipeline(ProtectedAttributeMetric(), LogisticRegression()),
        "has no use for them": LaplacianFairClassifier(),
    }
    with config_context(enable_metadata_routing=routing):
        report = compare(models, X, Y, sensitive_features=GROUPS, cv=2)
    assert list(report.to_frame().index) == list(models)
    assert inner.get_metadata_routing().fit.requests["sensitive_features"] is None


def test_the_groups_join_the_keywords_that_the_user_spelt_without_routing():
    class Weighted(NeedsGroups):
        def fit(self, X, y, *, sensitive_features, sample_weight):
            return super().fit(X, y, sensitive_features=sensitive_features)

    params = {"m": {"weighted__sample_weight": np.ones(len(Y))}}
    models = {"m": make_pipeline(Weighted())}
    assert not compare(models, X, Y, sensitive_columns=[0], params=params).errors


def test_a_model_that_names_its_columns_or_declines_is_fitted_as_it_would_be_alone():
    with config_context(enable_metadata_routing=True):
        declining = ProtectedAttributeMetric().set_fit_request(sensitive_features=False)
    metric = ProtectedAttributeMetric([0])
    models = {
        "step": FairPipeline([("metric", metric), ("model", LogisticRegression())]),
        "parameter": LaplacianFairClassifier(fair_metric=metric),
        "declines": make_pipeline(declining, LogisticRegression()),
    }
    alone, beside_groups = (
        compare(models, X, Y, scoring="brier_score", cv=2, **side).to_frame()
        for side in ({}, {"sensitive_features": X[:, 1] > 0})
    )
    assert list(alone.index) == list(models)
    assert_allclose(beside_groups["brier_score"], alone["brier_score"])


def test_a_limit_is_fitted_whether_or_not_the_groups_are_repeated():
    X, y = people(400)
    fair = GroupFairClassifier(LogisticRegression(), min_ratio=0.8, random_state=0)
    side = {"sensitive_features": X[:, 0]}
    models = PLAIN | {"once": fair, "repeated": fair}
    found = figures(compare(models, X, y, params={"repeated": side}, cv=2, **side))
    assert_allclose(found.loc["once"], found.loc["repeated"])
    assert found.loc["plain", "group_ratio"] < 0.5 < found.loc["once", "group_ratio"]


def test_the_report_says_which_rule_has_a_threshold_for_each_group():
    rule = partial(GroupFairClassifier, LogisticRegression(), sensitive_columns=[0])
    models = {"blind": rule(), "cut": make_pipeline(rule(by_group=True))}
    report = compare(models, X, Y, sensitive_columns=[0], cv=2)
    assert not report.errors
    for text in (text_of(report), repr(report)):
        assert text.count("has a rule with a threshold for each group") == 1
        assert "“cut” has a rule" in text


@pytest.mark.parametrize("routing", [False, True])
def test_a_model_that_takes_probabilities_gets_them_and_the_page_warns(routing):
    class NeedsProba(NeedsGroups):
        def fit(self, X, y, *, sensitive_proba):
            return super().fit(X, y, sensitive_features=sensitive_proba[:, 1] > 0.5)

    proba = np.column_stack([0.9 - 0.8 * GROUPS, 0.1 + 0.8 * GROUPS])
    models = PLAIN | {"told": make_pipeline(FunctionTransformer(), NeedsProba())}
    with config_context(enable_metadata_routing=routing):
        report = compare(models, X, Y, sensitive_proba=proba, min_ratio=0.8)
    assert not report.errors
    text = text_of(report)
    assert "“told” was given the groups" in text and "“plain” was given" not in text
    assert "no independent check" in text and "calibrated" in text


def test_a_crossed_group_of_three_is_listed_and_decides_no_ratio():
    X, y = people(900)
    race = np.where(X[:, 2] > 0, "a", "b")
    race[np.flatnonzero((X[:, 0] == 0) & (X[:, 1] < -1))[:3]] = "c"
    race[np.flatnonzero(X[:, 0] == 1)[:60]] = "c"
    groups = pd.DataFrame({"sex": X[:, 0], "race": race})
    report = compare(PLAIN, X, y, sensitive_features=groups, min_ratio=0.8)
    rates = report.attribute_rates.query("metric == 'selection_rate'")
    small = rates.query("status == 'small'")
    assert small[["n_rows", "value"]].to_numpy().tolist() == [[3, 0]]
    ratios = report.disparities.query("measure == 'ratio'")
    assert ratios["attribute"].tolist() == ["sex", "race", "sex × race"]
    assert report.to_frame()["group_ratio"].item() == ratios["value"].min() > 0.1
    assert "“0.0, c” (3)" in repr(report)


@pytest.mark.filterwarnings("ignore:.*frozen")
@pytest.mark.parametrize("known", ["partly", "as probabilities", "both"])
def test_a_frozen_model_has_the_figures_of_an_audit_of_its_scores(known):
    X, y = people(900)
    model, rng = LogisticRegression().fit(*people(seed=1)), np.random.default_rng(0)
    chance = 1 / (1 + np.exp(2 - 4 * X[:, 0] - 2 * rng.normal(size=900)))
    asked = {"threshold": 0.7, "min_ratio": 0.8, "reference_group": 0}
    if known != "as probabilities":
        asked["sensitive_features"] = np.where(X[:, 3] > 0, X[:, 0], np.nan)
    if known != "partly":
        asked["sensitive_proba"] = np.column_stack([1 - chance, chance])
    report = compare({"old": FrozenEstimator(model)}, X, y, **asked)
    audit = audit_decisions(model.predict_proba(X)[:, 1], y_true=y, **asked)
    ends = ["value", "low", "high"]
    assert_allclose(report.disparities[ends], audit.disparities[ends])
    assert report.verdicts == {"old": audit.verdict}
    assert report.drivers["column"][0] == "x0"


@pytest.mark.parametrize("threshold", [None, 0.5])
def test_fits_whose_biases_cancel_do_not_pass_by_probabilities_either(threshold):
    rng, settings = np.random.default_rng(0), {"min_ratio": 0.8, "max_shuffled": 0}
    for _ in range(8):
        X, y, group = rivals(2000, rng)
        side = {"sensitive_proba": np.eye(2)[group], "threshold": threshold}
        report = compare({"stump": STUMP}, X, y, cv=5, **side, **settings)
        assert report.verdicts != {"stump": "pass"}
