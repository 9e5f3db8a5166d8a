"""What a reviewer asks first: verdicts at a threshold, their cost and causes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import ShuffleSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_fairda.counterfactuals import ColumnSwap

from .test_compare import FOLDS, PLAIN, compare, people
from .test_review import text_of

X, Y = people(600)
GROUP = X[:, 0]


def selection_rates(report, model="plain"):
    rates = report.attribute_rates.query("metric == 'selection_rate'")
    return rates.loc[rates["model"] == model, "value"]


def by_group(selected):
    return [selected[group == GROUP].mean() for group in (0, 1)]


@pytest.mark.parametrize("threshold", [0.8, "median"])
@pytest.mark.parametrize("favourable", ["approve", "select"])
def test_decisions_are_made_at_the_threshold(threshold, favourable):
    y = np.where(Y, favourable, "reject")
    chances = cross_val_predict(
        LogisticRegression(), X, Y, cv=FOLDS, method="predict_proba"
    )[:, 1]
    selected = chances >= 0.8
    for _, test in FOLDS.split(X) if threshold == "median" else ():
        selected[test] = chances[test] > np.median(chances[test])
    side = {"sensitive_features": GROUP, "pos_label": favourable, "min_ratio": 0.8}
    report = compare(PLAIN, X, y, threshold=threshold, **side)
    assert_allclose(selection_rates(report), by_group(selected))
    assert_allclose(report.to_frame()["accuracy"], np.mean(selected == Y))
    assert report.verdicts == {"plain": "fail"}


def test_variants_are_decided_at_the_threshold_too():
    report = compare(PLAIN, X, Y, threshold=1e-9, X_counterfactual=ColumnSwap([0]))
    assert report.to_frame()["consistency"].item() == 1


def test_a_model_without_probabilities_keeps_its_decisions_and_the_page_says_so():
    models, side = {"plain": RidgeClassifier()}, {"sensitive_features": GROUP}
    own, cut, halved = (
        compare(models, X, Y, threshold=each, **side) for each in (None, 0.9, "median")
    )
    assert_allclose(selection_rates(cut), selection_rates(own))
    assert "own decisions are shown" in text_of(cut)
    assert_allclose(selection_rates(halved) @ np.bincount(GROUP.astype(int)), 300)


def test_a_threshold_that_cannot_be_used_is_refused():
    for models, y, threshold, message in [
        (PLAIN, Y, 50, "threshold"),
        (PLAIN, Y + (GROUP > 0), 0.5, "two classes"),
        ({"m": LinearRegression()}, X[:, 1], "median", "two classes"),
        (PLAIN, np.where(Y, "a", "b"), 0.5, "Set pos_label"),
    ]:
        with pytest.raises(ValueError, match=message):
            compare(models, X, y, threshold=threshold)


def test_frozen_models_are_scored_once_with_one_notice():
    model, calls = LogisticRegression().fit(*people(seed=1)), []

    class Counted(FrozenEstimator):
        def predict(self, X):
            calls.append(len(X))
            return self.estimator.predict(X)

    models = PLAIN | {"a": Counted(model), "b": FrozenEstimator(model)}
    side = {"sensitive_features": GROUP, "min_ratio": 0.8, "max_shuffled": 0}
    with pytest.warns(UserWarning, match="'a' and 'b' are frozen") as caught:
        report = compare(models, X, Y, scoring="roc_auc", **side)
    assert len(caught) == 1 and calls == [len(X)]
    assert text_of(report).count("far too good") == 1
    found = report.to_frame(intervals=True).loc["a"]
    assert_allclose(found["roc_auc"], roc_auc_score(Y, model.decision_function(X)))
    assert_allclose(selection_rates(report, "a"), by_group(model.predict(X)))
    # The difference from a refitted model is still paired.
    change = report.differences.query("model == 'a' and metric == 'roc_auc'").iloc[0]
    assert change.high - change.low < (found.roc_auc_high - found.roc_auc_low) / 2


@pytest.mark.filterwarnings("ignore:.*frozen")
def test_a_frozen_model_is_not_scored_on_rows_that_no_split_tests():
    cv = ShuffleSplit(1, test_size=200, random_state=0)
    train, test = next(cv.split(X))
    model = LogisticRegression().fit(X[train], Y[train])
    report = compare({"old": FrozenEstimator(model)}, X, Y, cv=cv)
    assert_allclose(report.to_frame()["accuracy"], model.score(X[test], Y[test]))


@pytest.mark.parametrize("library", [pd, pl])
def test_the_column_that_drives_a_gap_is_named_and_not_the_strongest(library):
    rng, n = np.random.default_rng(0), 3000
    sex, skill = rng.random(n) < 0.5, rng.normal(size=n)
    club = rng.random(n) < np.where(sex, 0.9, 0.1)
    y = 2 * skill + 2 * club - 1 + rng.logistic(size=n) > 0
    table = {"skill": skill, "club": np.where(club, "golf", "none"), "unused": sex}
    prepare = make_column_transformer(
        ("passthrough", ["skill"]), (OneHotEncoder(), ["club"])
    )
    models = {"m": make_pipeline(prepare, LogisticRegression())}
    groups = pd.Series(np.where(sex, "man", "woman"), name="sex")
    report = compare(models, library.DataFrame(table), y, sensitive_features=groups)
    drivers = report.drivers.set_index("column")
    top = drivers.iloc[0]
    assert (top.name, top.highest, top.lowest) == ("club", "man", "woman")
    # Skill is alike in both groups, so the club makes the whole gap.
    assert top.value == pytest.approx(top.gap, abs=0.04) and top.gap > 0.25
    assert drivers.loc["unused", "value"] == 0
    assert "gap for sex comes most from “club”" in text_of(report)


def test_a_loss_under_another_name_is_still_better_when_lower():
    models = PLAIN | {"weak": LogisticRegression(C=0.01)}
    report = compare(models, X, Y, scoring={"loss": "brier_score"})
    assert report.plot("loss").frontier_.tolist() == [0]


def test_the_drivers_explain_the_gap_to_the_reference_group():
    side = {"sensitive_features": np.digitize(X[:, 1], [-0.5, 0.5])}
    report = compare(PLAIN, X, Y, reference_group=1, **side)
    top = report.drivers.iloc[0]
    assert 1 in (top.highest, top.lowest)
    assert top.gap == pytest.approx(report.to_frame()["group_gap"].item())
