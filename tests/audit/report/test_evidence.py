"""A comparison passes no model without evidence, and quotes no data unless asked."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_fairda import GroupFairClassifier
from sklearn_fairda.audit import certify_individual_fairness
from sklearn_fairda.counterfactuals import ColumnSwap, ProxySwap
from sklearn_fairda.distances import ProtectedAttributeMetric, SubspaceMetric
from sklearn_fairda.exceptions import DegenerateModelWarning

from .test_compare import PLAIN, compare, people
from .test_review import applicants, text_of, using

QUICK = {"audit": {"attack_steps": 2}}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("limit", [{"max_gap": 0.05}, {"min_ratio": 0.8}])
@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds"])
def test_a_model_that_decides_alike_for_everyone_never_passes(limit, constraint):
    X, y = people(3000)
    models = {
        "rejects": DummyClassifier(strategy="constant", constant=0),
        "accepts": DummyClassifier(strategy="constant", constant=1),
        "nearly": FixedThresholdClassifier(LogisticRegression(), threshold=0.0005),
    }
    side = {"sensitive_features": X[:, 3] > 0, "constraint": constraint}
    report = compare(models, X, y, **side, **limit)
    assert len(report.verdicts) == 3
    assert "pass" not in set(report.disparities["verdict"])


def test_a_constant_model_gets_no_clean_audit_and_no_plain_certificate():
    X, y = people()
    same = FixedThresholdClassifier(LogisticRegression(), threshold=2.0)
    side = {"fair_metric": ProtectedAttributeMetric([0]), **QUICK}
    with pytest.warns(Warning, match="'same'"):
        report = compare({"same": same}, X, y, certify={"changes": {0: "any"}}, **side)
    assert list(report.audits) == ["n_rows", "not_audited", "not_certified"]
    with pytest.warns(DegenerateModelWarning):
        proof = certify_individual_fairness(same.fit(X, y), X, changes={0: "any"})
    assert "no evidence of fairness" in repr(proof)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize("by_name", [False, True])
def test_the_default_certificate_covers_any_coding_of_a_group(as_frame, by_name):
    X, y = people(200)
    X[:, 0] = 1 + 8 * X[:, 0]
    X, race = (pd.DataFrame(X, columns=list("rabc")), "r") if as_frame else (X, 0)
    metric = ProtectedAttributeMetric([race]) if by_name else None
    metric = metric or SubspaceMetric([[1, 0, 0, 0]])
    report = compare(PLAIN, X, y, fair_metric=metric, **QUICK)
    swapped = compare(PLAIN, X, y, X_counterfactual=ColumnSwap([race]))
    consistency, found = swapped.to_frame()["consistency"].item(), report.audits.iloc[0]
    assert 0 < found["certified"] <= consistency < 0.8
    assert "set to 1 or 9" in found["coverage"]


def with_rare_level():
    X, y = applicants(400)
    X["race"] = np.where(np.arange(400) % 10 == 0, "rare", X["region"])
    return X[["race", "skill"]], np.where(X["race"] == "rare", "deny", y)


def bagged(model):
    return make_pipeline(model[0], BaggingClassifier(model[1], 2, random_state=0))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: GridSearchCV(CalibratedClassifierCV(model, cv=2), {}, cv=2),
        lambda model: VotingClassifier([("only", model)]),
        lambda model: StackingClassifier([("only", model)], cv=2),
        lambda model: FixedThresholdClassifier(model),
        lambda model: FrozenEstimator(model.fit(*with_rare_level())),
        lambda model: GroupFairClassifier(model, max_gap=0.9),
        bagged,
    ],
)
def test_any_value_includes_a_level_that_only_the_wrapped_model_knows(wrap):
    (X, y), model = with_rare_level(), wrap(using("race"))
    is_fair = isinstance(model, GroupFairClassifier)
    model.fit(X, y, **{"sensitive_features": np.arange(400) % 2} if is_fair else {})
    rows = X[X["race"] != "rare"][:50]
    flips = model.predict(rows) != model.predict(rows.assign(race="rare"))
    proof = certify_individual_fairness(model, rows, changes={"race": "any"})
    assert flips.any() and not proof.certified[flips].any()


def test_any_value_is_refused_where_the_levels_cannot_be_read():
    X, y = with_rare_level()
    by_hand = FunctionTransformer(lambda X: X.assign(race=X["race"] == "rare"))
    model = make_pipeline(by_hand, LogisticRegression()).fit(X, y)
    with pytest.raises(ValueError, match="Give a list of all the values"):
        certify_individual_fairness(model, X[1:10], changes={"race": "any"})


class Talkative(ClassifierMixin, BaseEstimator):
    """Warns of a cell, and fails on rows that it has not seen."""

    def fit(self, X, y):
        warnings.warn(f"odd: {X['email'].iloc[0]}", stacklevel=1)
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        if not X["skill"].isin(applicants(120)[0]["skill"]).all():
            raise ValueError(f"unknown {X['email'].iloc[0]}")
        return self.classes_[1 * (X["skill"] < 0)]


def test_nothing_quotes_a_cell_unless_asked():
    X, y = applicants(120)
    X["email"] = [f"secret{i}@example.org" for i in range(120)]
    as_numbers = make_column_transformer((StandardScaler(), ["email"]))
    models = {
        "plain": using("sex"),
        "encoder": using("email"),
        "scaler": make_pipeline(as_numbers, LogisticRegression()),
        "talkative": Talkative(),
    }
    side = {
        "X_counterfactual": ColumnSwap(["sex"]),
        "fair_metric": ProtectedAttributeMetric(["sex"]),
        "scoring": {"own": lambda model, X, y: float(X["email"].iloc[0])},
    }
    with pytest.warns(Warning, match="failed|warned") as raised:
        report = compare(models, X, y, sensitive_columns=["sex"], **side, **QUICK)
    assert len(report.flipped_rows["plain"]) and report.flips.empty
    saved = pickle.dumps(report)
    texts = [report.to_html(), report._repr_html_(), repr(report), str(report)]
    texts += [saved.decode("latin-1"), report.audits.to_csv(), str(report.record)]
    texts += [str(each.message) for each in raised]
    assert not [text[:80] for text in texts if "secret" in text]
    assert pickle.loads(saved).errors == dict.fromkeys(report.errors, "ValueError")
    assert all("secret" in report.errors[name] for name in ("encoder", "scaler"))
    assert all("secret" in each for each in report.warnings["talkative"])
    assert "@example.org" in report.to_html(quote_messages=True)


def test_consistency_under_a_proxy_swap_comes_with_what_the_other_columns_reveal():
    X, y = applicants(400)
    X["height"] = np.random.default_rng(1).normal(X["sex"] == "m")
    report = compare({"m": using("role")}, X, y, X_counterfactual=ProxySwap(["sex"]))
    assert report.remaining_auc["sex"] == pytest.approx(0.76, abs=0.08)
    for text in (text_of(report), repr(report)):
        assert f"“sex” with an AUC of {report.remaining_auc['sex']:.2f}" in text
    assert report.plot().ax_.get_title().endswith(f"{report.remaining_auc['sex']:.2f}")


def test_the_plot_of_a_search_for_alternatives_has_auc_against_the_ratio():
    X, y = applicants(300)
    models = {"current": using("sex"), "blind": using("region")}
    side = {"sensitive_columns": ["sex"], "pos_label": "approve", "min_ratio": 0.8}
    report = compare(models, X, y, scoring="roc_auc", **side)
    display, frame = report.plot(), report.to_frame(intervals=True)
    for name, values, arms in (
        ("group_ratio", display.x, display.x_error),
        ("roc_auc", display.y, display.y_error),
    ):
        drawn = [values - arms[0], values, values + arms[1]]
        expected = frame[[f"{name}_low", name, f"{name}_high"]].T
        np.testing.assert_allclose(drawn, expected)
    assert display.limits == [("Ratio between groups", 0.8)]
    assert 'alt="AUC against Ratio between groups' in report.to_html()


def test_the_report_says_so_if_only_rows_without_a_group_are_ever_rejected():
    X, _ = people(600)
    groups = np.where(X[:, 1] > 0.5, X[:, 0], np.nan)
    with pytest.warns(DegenerateModelWarning, match="of the compared groups"):
        report = compare(PLAIN, X, X[:, 1] > 0, sensitive_features=groups, max_gap=0.2)
    assert report.verdicts == {"plain": "undecided"}
