"""What ``compare_models`` gives a model-risk review."""

import html
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn import metrics as fairlearn
from fairlearn.postprocessing import ThresholdOptimizer
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV, calibration_curve
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, make_scorer, mean_absolute_error, r2_score
from sklearn.model_selection import GroupKFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from sklearn_fairda import FairBoostingClassifier
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.exceptions import DegenerateModelWarning
from sklearn_fairda.metrics import (
    group_gap,
    make_consistency_scorer,
    make_counterfactual_gap_scorer,
)
from sklearn_fairda.model_selection import make_confidence_scorer

from .test_compare import FOLDS, PLAIN, Interrupted, compare, people


def applicants(n=900):
    """Men are approved far more often; region matters to nobody."""
    rng = np.random.default_rng(0)
    sex, region = rng.choice(["f", "m"], n), rng.choice(["north", "south"], n)
    role = np.where(rng.random(n) < 0.7, np.where(sex == "f", "wife", "husband"), "own")
    X = pd.DataFrame({"skill": rng.normal(size=n), "sex": sex, "region": region})
    score = 2 * X["skill"] + 2 * (sex == "m") + rng.logistic(size=n)
    return X.assign(role=role), np.where(score > 0, "approve", "deny")


def using(*categories, model=None):
    prepare = make_column_transformer(
        (OneHotEncoder(), list(categories)), (StandardScaler(), ["skill"])
    )
    return make_pipeline(prepare, model or LogisticRegression())


def text_of(report):
    page = re.sub(r"<style>.*?</style>|<[^>]*>", " ", report.to_html(), flags=re.S)
    return " ".join(html.unescape(page).split())


@pytest.mark.filterwarnings("error")
def test_limits_are_checked_for_each_attribute_on_the_favourable_label():
    X, y = applicants()
    models, groups = {"all": using("sex"), "blind": using()}, X[["sex", "region"]]
    limits = {"sensitive_features": groups, "min_ratio": 0.8, "pos_label": "approve"}
    report = compare(models, X, y, **limits)
    approved = cross_val_predict(models["all"], X, y, cv=FOLDS) == "approve"
    table = report.disparities.set_index(["model", "measure", "attribute"]).sort_index()
    for name in ("sex", "region", "sex × region"):
        side = {"sensitive_features": X[name.split(" × ")]}
        expected = fairlearn.demographic_parity_ratio(approved, approved, **side)
        assert table.loc[("all", "ratio", name), "value"] == pytest.approx(expected)
    assert report.to_frame().loc["all", "group_ratio"] == pytest.approx(expected)
    assert table.loc[("all", "ratio"), "verdict"].tolist() == ["pass", "fail", "fail"]
    assert table.loc[("all", "gap"), "verdict"].isna().all()
    assert report.verdicts == {"all": "fail", "blind": "undecided"}

    rates = report.attribute_rates.query(
        "model == 'all' and metric == 'selection_rate'"
    )
    by_sex = pd.Series(approved).groupby(X["sex"]).mean()
    assert_allclose(rates.query("attribute == 'sex'")["value"], by_sex)
    assert len(rates) == 2 + 2 + 4 and report.group_rates["group"].nunique() == 4
    text = text_of(report)
    assert "“all” fails a limit for sex and for sex × region." in text
    assert "The favourable outcome is “approve”." in text
    assert report.pos_label == "approve" and "“approve”" in repr(report)


@pytest.mark.parametrize(
    "asked",
    [
        {"min_ratio": 0.8},
        {"constraint": "equal_opportunity", "max_gap": 0.05},
        {"constraint": ["demographic_parity", "false_positive_rate"]},
        {"scoring": "recall"},
    ],
)
def test_what_depends_on_an_unnamed_favourable_label_is_refused_before_any_fit(asked):
    X, y = applicants(60)
    with pytest.raises(ValueError, match="Set pos_label"):
        compare({"stopped": Interrupted()}, X, y, sensitive_columns=["sex"], **asked)


def test_without_a_favourable_label_only_what_does_not_depend_on_it_is_shown():
    X, y = people()
    y = np.array(["deny", "approve"])[y]
    report, named = (
        compare(PLAIN, X, y, sensitive_columns=[0], **label)
        for label in ({}, {"pos_label": "approve"})
    )
    assert report.pos_label is None and "group_ratio" not in report.to_frame()
    assert report.disparities["measure"].tolist() == ["gap"]
    assert set(report.group_rates["metric"]) == {"accuracy"}
    assert_allclose(report.to_frame()["group_gap"], named.to_frame()["group_gap"])
    assert "No outcome was named as favourable" in text_of(report)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_scores_are_those_of_scikit_learn(n_classes):
    X, y = people(300)
    y = y + (X[:, 2] > 0.5) * (n_classes - 2)
    swap = ColumnSwap({0: [0, 1]})
    own = {"roc_auc": "roc_auc_ovr", "brier_score": "neg_brier_score"}
    if n_classes > 2:  # which older versions of scikit-learn have no Brier score for
        own["brier_score"] = lambda m, X, y: (
            -np.square(m.predict_proba(X) - np.eye(3)[y]).sum(axis=1).mean()
        )
    own["counterfactual_gap"] = make_counterfactual_gap_scorer(swap)
    given = {"f1": "f1_macro", "same": make_consistency_scorer(swap)}
    scores = cross_validate(PLAIN["plain"], X, y, cv=FOLDS, scoring=own | given)
    models = PLAIN | {"margin": LinearSVC()}
    rules = {"constraint": ["equalized_odds", "error_rate"], "max_gap": 0.5}
    side = {"X_counterfactual": swap, "sensitive_features": X[:, 0], **rules}
    default = compare(models, X, y, scoring=None, **side).to_frame()
    chosen = compare(PLAIN, X, y, scoring=given | {"accuracy": "accuracy"}).to_frame()
    for frame, names in [(default, own), (chosen, given)]:
        expected = [abs(scores[f"test_{name}"].mean()) for name in names]
        assert_allclose(frame.loc["plain", list(names)], expected)
    assert list(chosen)[:-1] == ["accuracy", "balanced_accuracy", "f1", "same"]
    assert default.loc["margin", "roc_auc"] > 0.7
    assert np.isnan(default.loc["margin", "brier_score"])

    chances = cross_val_predict(PLAIN["plain"], X, y, cv=FOLDS, method="predict_proba")
    labels = chances.argmax(axis=1)
    event, chance = (
        (y, chances[:, 1]) if n_classes == 2 else (y == labels, chances.max(1))
    )
    observed, said = calibration_curve(event, chance, n_bins=10)
    counts = np.histogram(chance, 10, (0, 1))[0]
    expected = np.average(np.abs(observed - said), weights=counts[counts > 0])
    assert default.loc["plain", "calibration_error"] == pytest.approx(expected)
    gap = group_gap(y, labels, sensitive_features=X[:, 0], constraint="equalized_odds")
    assert default.loc["plain", "group_gap"] == pytest.approx(gap)


def test_named_scorers_take_the_favourable_label():
    X, y = people()
    labels = cross_val_predict(PLAIN["plain"], X, y, cv=FOLDS)
    recalls = [np.mean(labels[t][y[t] == 0] == 0) for _, t in FOLDS.split(X)]
    named = {"scoring": ["recall", "average_precision"], "pos_label": "approve"}
    found = compare(PLAIN, X, np.array(["approve", "deny"])[y], **named).to_frame()
    assert found["recall"].item() == pytest.approx(np.mean(recalls))
    assert found["average_precision"].item() > 0.8


def test_a_scorer_that_fails_leaves_the_other_figures():
    with pytest.warns(UserWarning, match="'neg_log_loss' failed"):
        report = compare({"margin": LinearSVC()}, *people(), scoring="neg_log_loss")
    assert report.to_frame().iloc[0].isna().tolist() == [False, False, True, False]


def test_differences_are_from_the_baseline_and_the_summary_says_which_are_clear():
    X, y = applicants()
    models = {"blind": using(), "all": using("sex"), "twin": using("sex")}
    report = compare(
        models,
        X,
        y,
        baseline="all",
        X_counterfactual=ColumnSwap(["sex"]),
        scoring="roc_auc",
    )
    frame, found = report.to_frame(), report.differences.set_index(["model", "metric"])
    expected = (frame.loc["blind"] - frame.loc["all"]).drop("fit_seconds")
    assert_allclose(found.loc["blind", "value"], expected)
    assert (found.loc["twin", "low"] <= 0).all() and set(found["baseline"]) == {"all"}
    gain = f"better in consistency (+{100 * expected['consistency']:.1f} points)"
    assert f"“blind” is {gain}, and worse in" in text_of(report)
    assert "“twin” is not shown to differ from “all”" in repr(report)


def test_regressors_are_compared_in_the_units_of_their_target():
    X, _ = people(300)
    y = np.round(3000 * X[:, 0] + 1000 * X[:, 1] + 500 * np.sin(9 * X[:, 2])).astype(
        int
    )
    blind = make_column_transformer(("passthrough", [1, 2]))
    models = {
        "all": LinearRegression(),
        "blind": make_pipeline(blind, LinearRegression()),
    }
    side = {"sensitive_features": X[:, 0], "X_counterfactual": ColumnSwap([0])}
    report = compare(models, X, y, max_gap=1000, X_target=X, y_target=y, **side)
    guess, frame = cross_val_predict(models["all"], X, y, cv=FOLDS), report.to_frame()
    expected = {
        "r2": r2_score(y, guess),
        "mean_absolute_error": mean_absolute_error(y, guess),
        "group_gap": np.ptp(pd.Series(guess).groupby(X[:, 0]).mean()),
    }
    assert_allclose(frame.loc["all", list(expected)], list(expected.values()))
    assert_allclose(frame["counterfactual_gap"], [3000, 0], atol=100)
    assert frame["consistency"].tolist() == [0, 1]
    assert report.verdicts == {"all": "fail", "blind": "pass"}
    text = text_of(report)
    assert "Target R²" in text and "ccuracy" not in text
    by_error = report.plot("mean_absolute_error")
    assert by_error.frontier_.tolist() == [0]
    by_error.figure_.clear()


@pytest.mark.parametrize("model", [DummyClassifier(), DummyRegressor()])
def test_a_constant_model_does_not_pass(model):
    X, y = people(300)
    with pytest.warns(DegenerateModelWarning, match="'same'"):
        report = compare({"same": model}, X, y, sensitive_features=X[:, 0], max_gap=0.2)
    assert report.verdicts == {"same": "undecided"}
    for text in (text_of(report), repr(report)):
        assert "it is nearly or wholly constant" in text and "no evidence" in text


def test_the_page_claims_no_held_out_test_of_a_frozen_model():
    X, y = people()[0], np.random.default_rng(0).integers(2, size=150)
    frozen = FrozenEstimator(DecisionTreeClassifier().fit(X, y))
    claim = "tested on other rows"
    assert claim in text_of(compare({"tree": DecisionTreeClassifier()}, X, y))
    for model in (frozen, make_pipeline(CalibratedClassifierCV(frozen))):
        with pytest.warns(UserWarning, match="'tree' is frozen"):
            report = compare({"tree": model}, X, y)
        assert report.to_frame()["accuracy"].item() == 1
        assert claim not in (text := text_of(report)) and "far too good" in text


def test_a_frozen_model_gets_only_the_columns_that_it_was_fitted_on():
    X, y = applicants()
    model = LogisticRegression().fit(X[["skill"]], y)
    with pytest.warns(UserWarning, match="frozen"):
        side = {"X_counterfactual": ColumnSwap(["sex"])}
        found = compare({"old": FrozenEstimator(model)}, X, y, **side).to_frame()
    assert found.loc["old", "accuracy"] == pytest.approx(model.score(X[["skill"]], y))
    assert found.loc["old", "consistency"] == 1


def test_a_model_that_needs_groups_at_prediction_gets_those_of_each_variant():
    X, y = applicants()
    y, sex = 1 * (y == "approve"), X["sex"]
    swapped = sex.map({"f": "m", "m": "f"})
    models = {"cut": using(model=ThresholdOptimizer(estimator=LogisticRegression()))}
    side = {"sensitive_columns": ["sex"], "X_counterfactual": ColumnSwap(["sex"])}
    with config_context(enable_metadata_routing=True):
        report = compare(models, X, y, X_target=X, y_target=y, **side)
    right, same = [], []
    for train, test in FOLDS.split(X):
        rows = StandardScaler().fit(X[["skill"]].iloc[train]).transform(X[["skill"]])
        model = ThresholdOptimizer(estimator=LogisticRegression())
        model.fit(rows[train], y[train], sensitive_features=sex.iloc[train])
        before, after = (
            model.predict(rows[test], sensitive_features=g.iloc[test], random_state=0)
            for g in (sex, swapped)
        )
        right.append(accuracy_score(y[test], before))
        same.append(np.mean(before == after))
    found = report.to_frame().loc["cut", ["accuracy", "consistency"]]
    assert_allclose(found, np.mean([right, same], axis=1), atol=0.02)
    assert found["consistency"] < 0.99
    assert "given each row's group" in repr(report) and "not show" not in repr(report)

    # A column that merely equals the groups is not taken for them.
    side = {"sensitive_features": sex, "X_counterfactual": ColumnSwap(["sex"])}
    side["cv"] = [next(FOLDS.split(X))]
    assert "consistency does not show its effect" in repr(compare(models, X, y, **side))
    with pytest.warns(FitFailedWarning, match="name these in sensitive_columns"):
        compare(models, X, y, X_target=X, y_target=y, **side)


def test_groups_stay_together_and_widen_the_intervals():
    X, y = people(60)
    X, y, person = X.repeat(5, axis=0), y.repeat(5), np.arange(300) // 5
    report = compare(PLAIN, X, y, cv=GroupKFold(3), groups=person, scoring="roc_auc")
    labels = cross_val_predict(PLAIN["plain"], X, y, cv=GroupKFold(3), groups=person)
    assert report.to_frame()["accuracy"].item() == pytest.approx(np.mean(labels == y))
    unaware = compare(
        PLAIN, X, y, cv=list(GroupKFold(3).split(X, y, person)), scoring="roc_auc"
    )
    for name in ("accuracy", "roc_auc"):
        wide, narrow = (
            (frame[f"{name}_high"] - frame[f"{name}_low"]).item()
            for frame in (r.to_frame(intervals=True) for r in (report, unaware))
        )
        # Fewer clusters also leave more skew to allow for.
        assert 0.7 < wide / narrow / np.sqrt(5) < (2 if name == "roc_auc" else 1.3)
    assert "same cluster" not in repr(compare(PLAIN, X, y, cv=3, groups=person))
    with pytest.warns(UserWarning, match="ignored by KFold"):
        assert "same cluster" in repr(compare(PLAIN, X, y, groups=person))


def test_the_record_repeats_the_run_and_tells_data_apart():
    X, y = applicants(120)
    models = {"tree": using(model=DecisionTreeClassifier(max_depth=2, random_state=7))}
    first = compare(models, X, y, cv=2, random_state=None)
    record = first.record
    seed = int(record["settings"]["random_state"])
    again = compare(models, pl.DataFrame(X.to_dict("list")), y, cv=2, random_state=seed)
    assert again.record["fingerprints"] == record["fingerprints"]
    X.loc[5, "skill"] += 1e-9
    other = compare(models, X, y, cv=2, random_state=seed).record["fingerprints"]
    assert [k for k, v in record["fingerprints"].items() if other[k] != v] == ["X"]
    assert {"baseline", "max_audited", "max_shuffled"} <= set(record["settings"])
    assert record["seeds"] == {"tree": ["DecisionTreeClassifier: 7"]}
    trees = compare(
        {"trees": FairBoostingClassifier(sensitive_columns=["sex"], n_estimators=20)},
        X,
        y,
    )
    assert any("xgboost" in package for package in trees.record["versions"])
    text = text_of(first)
    assert "DecisionTreeClassifier(max_depth=2, random_state=7)" in text
    assert f"numpy {np.__version__}" in text and record["fingerprints"]["X"] in text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"baseline": "other"}, "baseline must be a name"),
        ({"scoring": ["auc"]}, "scoring must be"),
        ({"scoring": accuracy_score}, "make_scorer"),
        ({"min_ratio": 0.8}, "Pass sensitive_features"),
        ({"min_ratio": 80}, "min_ratio must be"),
        ({"max_gap": 0.1, "sensitive_features": [0] * 150}, "only one group"),
        ({"pos_label": "yes"}, "Set pos_label"),
        ({"constraint": "parity"}, "constraint must be one of"),
        ({"groups": [0, 1]}, "groups has 2 rows"),
        ({"groups": [0] * 150}, "groups must"),
        ({"audit": {"threshold": 2}}, "need a fair_metric"),
        ({"audit": {"method": "newton"}}, r"audit\['method'\] must"),
        ({"certify": {"max_move": -1}}, r"certify\['max_move'\] must"),
        ({"certify": {"epsilon": 2}}, "certify must be a dict of keywords"),
    ],
)
def test_bad_arguments_are_named_before_any_fit(change, message):
    with pytest.raises(ValueError, match=message):
        compare({"stopped": Interrupted()}, *people(), **change)


@pytest.mark.filterwarnings("ignore")
def test_the_record_quotes_no_data_that_a_scorer_holds():
    X, y = applicants(60)
    addresses = pd.Series([f"p{row}@example.org" for row in range(60)])
    scoring = {
        "own": make_scorer(lambda y, y_pred, who, k: 1.0, who=addresses, k=3),
        "sure": make_confidence_scorer(addresses[:5].tolist()),
    }
    report = compare({"m": using("sex")}, X, y, scoring=scoring, cv=2)
    assert "'k': 3" in report.record["settings"]["scoring"]
    assert "@example" not in report.to_html()
    assert b"@example" not in pickle.dumps(report)


def test_an_invalid_parameter_is_named_without_its_value():
    X, y = applicants(60)
    addresses = pd.Series([f"p{row}@example.org" for row in range(60)])
    model = make_pipeline(OneHotEncoder(categories=addresses), LogisticRegression())
    with pytest.warns(FitFailedWarning, match="'categories' parameter"):
        report = compare({"m": model}, X, y, cv=2)
    assert "@example" in report.errors["m"]
    assert "@example" not in report.to_html() + repr(report)
    assert b"@example" not in pickle.dumps(report)
