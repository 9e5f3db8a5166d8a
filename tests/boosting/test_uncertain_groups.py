"""The control and the limits, where the model is not told every row's group."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from sklearn_fairda import (
    FairBoostingClassifier,
    FairBoostingRegressor,
    GroupFairClassifier,
)
from sklearn_fairda.metrics import group_gap
from tests.people import FORMS, people

pytest.importorskip("xgboost")
pytestmark = pytest.mark.filterwarnings("ignore:The rows are too few")

TRAIN, TEST = people(8000, 0), people(40_000, 1)
TREES = {"n_estimators": 40, "learning_rate": 0.2, "max_depth": 3, "random_state": 0}


@pytest.mark.parametrize("form", FORMS)
def test_the_control_leaves_a_proxy_its_own_effect(form):
    def effect(**told):
        y = TRAIN.X["skill"] + 0.5 * TRAIN.X["hobby"] + 2 * (TRAIN.sex == "m")
        model = FairBoostingRegressor(**TREES, penalty_weight="auto" if told else 0)
        model.fit(TRAIN.X, y, **told)
        low, high = (model.predict(TEST.X[:500].assign(hobby=h)) for h in (-1, 1))
        return np.mean(high - low) / 2

    assert effect() > 0.9
    assert effect(**TRAIN.told(form)) == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("form", FORMS)
def test_the_reported_ratio_is_that_of_the_true_groups(form):
    model = FairBoostingClassifier(**TREES, min_ratio=0.8, penalty_weight=0)
    model.fit(TRAIN.X, TRAIN.y, **TRAIN.told(form))
    assert model.limit_met_
    assert list(model.group_rates_["group"]) == ["f", "m"]
    # Two standard errors; without the limit, the ratio is 0.65.
    assert TEST.ratio(model.predict(TEST.X)) == pytest.approx(model.ratio_, abs=0.08)


@pytest.mark.filterwarnings("error:sensitive_proba depends")
@pytest.mark.parametrize(
    "model",
    [
        FairBoostingClassifier(**TREES, min_ratio=0.8),
        GroupFairClassifier(LogisticRegression(), min_ratio=0.8, cv=2),
    ],
)
def test_probabilities_that_were_computed_from_a_column_are_noticed(model):
    model.fit(TRAIN.X, TRAIN.y, sensitive_proba=TRAIN.proba)
    man = expit(logit(TRAIN.proba["m"]) + 1.3 * (TRAIN.X["hobby"] + 0.15))  # calibrated
    with pytest.raises(UserWarning, match="depends on the columns"):
        model.fit(TRAIN.X, TRAIN.y, sensitive_proba=np.c_[1 - man, man])


def test_thresholded_probabilities_hide_the_gap_that_the_probabilities_show():
    model = FairBoostingRegressor(**TREES, max_gap=0.08, penalty_weight=0)
    gaps = [
        group_gap(TEST.y, each.predict(TEST.X), sensitive_features=TEST.sex)
        for each in (
            clone(model).fit(TRAIN.X, TRAIN.y, sensitive_proba=TRAIN.proba),
            model.fit(TRAIN.X, TRAIN.y, sensitive_features=TRAIN.proba.idxmax(axis=1)),
        )
    ]
    assert gaps[0] < 0.08 < gaps[1]


@pytest.mark.parametrize("told", ["column", "column and proba", "proba"])
def test_a_proxy_is_found_with_race_missing_in_most_rows(told):
    named = np.where(TRAIN.sex == "f", "black", "white")
    is_true = np.random.default_rng(9).random(len(named)) < 0.7
    X = TRAIN.X.assign(school=np.where(is_true, named, np.roll(named, 1)))
    model, side = FairBoostingClassifier(n_estimators=5, learning_rate=0.5), {}
    if "column" in told:
        X["race"] = np.where(np.arange(len(X)) % 5, None, named)
        model.set_params(sensitive_columns=["race"])
    if "proba" in told:
        side["sensitive_proba"] = TRAIN.proba.set_axis(["white", "black"], axis=1)
    strengths = model.fit(X, TRAIN.y, **side).proxies_
    assert strengths == pytest.approx({"school": 0.49}, abs=0.07)


def test_a_known_attribute_beside_probabilities_with_gaps_and_validation_rows():
    rows = people(3000, 2)
    X = rows.X.assign(old=np.where(rows.X["noise"] > 0, "yes", "no"))
    proba = rows.proba.mask(pd.Series(np.arange(3000) % 10 == 0), axis=0)
    model = FairBoostingClassifier(
        ["old"], **TREES, constraint="equalized_odds", max_gap=0.2, early_stopping=True
    ).fit(X, rows.y, sensitive_proba=proba, X_val=X[:300], y_val=rows.y[:300])
    assert list(model.group_rates_) == ["old", "estimated group"]
    assert model.limit_met_
