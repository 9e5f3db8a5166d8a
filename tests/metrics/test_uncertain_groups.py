"""Metrics, rules and generators with groups that are partly known, or only likely."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

from sklearn_fairda import (
    GLIFClassifier,
    GroupFairClassifier,
    GroupFairRegressor,
    LaplacianFairClassifier,
)
from sklearn_fairda.counterfactuals import ProxySwap
from sklearn_fairda.metrics import (
    group_gap,
    group_ratio,
    make_group_ratio_scorer,
    worst_group_accuracy,
)
from sklearn_fairda.pipeline import FairPipeline
from tests.people import FORMS, people

TRAIN, TEST = people(6000, 0), people(40_000, 1)


@pytest.mark.filterwarnings("ignore:.*rows have no group")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("metric", [group_gap, group_ratio, worst_group_accuracy])
def test_metrics_find_the_true_groups_figure(metric, form):
    rows = TEST.y, (TEST.X["skill"] + TEST.X["hobby"] > 0).astype(int)
    truth = metric(*rows, sensitive_features=TEST.sex)
    assert metric(*rows, **TEST.told(form)) == pytest.approx(truth, abs=0.025)
    thresholded = metric(*rows, sensitive_features=TEST.proba.idxmax(axis=1))
    assert abs(thresholded - truth) > 0.04


def test_a_bare_number_says_how_many_rows_had_no_group():
    y, groups = [1, 0, 1, 1, 0], ["a", "a", "b", "b", None]
    with pytest.warns(UserWarning, match="1 of 5 rows have no group"):
        assert group_gap(y, y, sensitive_features=groups) == 0.5


@pytest.mark.filterwarnings("ignore::sklearn_fairda.exceptions.TooFewRowsWarning")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("group_estimator", [None, GaussianNB()])
def test_a_rule_meets_the_limit_for_the_true_groups(form, group_estimator):
    model = GroupFairClassifier(
        LogisticRegression(), min_ratio=0.8, group_estimator=group_estimator
    ).fit(TRAIN.X, TRAIN.y, **TRAIN.told(form))
    assert TEST.ratio(model.estimator_.predict(TEST.X)) < 0.7
    ratio = TEST.ratio(model.predict(TEST.X))
    assert 0.75 < model.ratio_range_[0] <= ratio <= model.ratio_range_[1]
    assert model.ratio_ > 0.85  # with a margin for the noise of the estimate
    assert model.score(TEST.X, TEST.y) > 0.68
    assert model.groups_ == ["f", "m"]


@pytest.mark.parametrize("form", FORMS)
def test_a_regressor_meets_the_limit_for_the_true_groups(form):
    model = GroupFairRegressor(LinearRegression(), max_gap=0.08)
    model.fit(TRAIN.X, TRAIN.y, **TRAIN.told(form))
    gaps = [
        group_gap(TEST.y, each.predict(TEST.X), sensitive_features=TEST.sex)
        for each in (model, model.estimator_)
    ]
    assert 0.02 < gaps[0] < 0.08 < 0.15 < gaps[1]


@pytest.mark.parametrize("routing", [False, True])
def test_probabilities_pass_through_pipelines_wrappers_and_searches(routing):
    few = people(900, 2)
    X, y, told = few.X, few.y, few.told("both")
    rule = GroupFairClassifier(LogisticRegression(), max_gap=0.1, margin=False, cv=2)
    expected = rule.fit(StandardScaler().fit_transform(X), y, **told).gap_
    pipeline = FairPipeline([("scale", StandardScaler()), ("rule", rule)])
    scoring = make_group_ratio_scorer() if routing else None
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(pipeline, {}, scoring=scoring, cv=2, error_score="raise")
        assert search.fit(X, y, **told).best_estimator_[-1].gap_ == expected
        scores = cross_validate(pipeline, X, y, scoring=scoring, cv=2, params=told)
        assert_allclose(scores["test_score"].mean(), search.best_score_)
        wrapper = GLIFClassifier(rule).fit(X, y, sensitive_proba=few.proba)
        assert wrapper.estimator_.groups_ == ["f", "m"]


def test_what_cannot_use_probabilities_says_so():
    few = people(200, 2)
    X, y, told = few.X, few.y, few.told("proba")
    with pytest.raises(ValueError, match="none of its steps"):
        FairPipeline([("model", LaplacianFairClassifier())]).fit(X, y, **told)
    with pytest.warns(UserWarning, match="got sensitive_proba"):
        GLIFClassifier(LogisticRegression()).fit(X, y, **told)
    for setting in ({"confidence": 0.9}, {"by_group": True, "sensitive_columns": [2]}):
        with pytest.raises(ValueError, match=r"cannot.*sensitive_proba"):
            GroupFairClassifier(LogisticRegression(), **setting).fit(X, y, **told)


def households():
    roles = np.where(TRAIN.sex == "f", "wife", "husband")
    roles = np.where(TRAIN.X["noise"] > 0.3, "single", roles)
    return pd.DataFrame({"role": roles, "skill": TRAIN.X["skill"].round()})


@pytest.mark.parametrize("form", [*FORMS, "column"])
def test_proxies_are_found_and_swapped_without_the_groups(form):
    X = households()
    truth = ProxySwap(["sex"]).fit(X.assign(sex=TRAIN.sex)).proxies_
    if form == "column":
        X["sex"] = TRAIN.told("some")["sensitive_features"]
        swap = ProxySwap(["sex"]).fit(X, sensitive_proba=TRAIN.proba)
    else:
        swap = ProxySwap().fit(X, **TRAIN.told(form))
    assert swap.proxies_ == pytest.approx(truth, abs=0.1)
    variants, rows = swap.generate(X)
    changes = set(zip(X["role"].iloc[rows], variants["role"], strict=True))
    assert {c for c in changes if c[0] != c[1]} == {
        ("wife", "husband"),
        ("husband", "wife"),
    }
    if form == "column":
        assert not ((variants["role"] == "wife") & (variants["sex"] == "m")).any()


def test_a_pipeline_gives_its_generator_the_probabilities():
    X, y, proba = households()[:600], TRAIN.y[:600], TRAIN.proba[:600]
    steps = [("codes", OrdinalEncoder()), ("model", LaplacianFairClassifier())]
    routed = FairPipeline(steps, counterfactuals=ProxySwap())
    found = routed.fit(X, y, sensitive_proba=proba).predict_proba(X)
    fitted = ProxySwap().fit(X, sensitive_proba=proba)
    expected = FairPipeline(steps, counterfactuals=fitted).fit(X, y).predict_proba(X)
    assert_allclose(found, expected)
