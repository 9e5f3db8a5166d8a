"""The audit, the certificates and the proxies within a comparison."""

import numpy as np
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from scipy import stats
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from sklearn_fairda.audit import audit_individual_fairness, certify_individual_fairness
from sklearn_fairda.counterfactuals import ColumnSwap, ProxySwap
from sklearn_fairda.distances import (
    CounterfactualMetric,
    ProtectedAttributeMetric,
    SubspaceMetric,
)

from .test_compare import FOLDS, PLAIN, Interrupted, compare, people
from .test_review import applicants, text_of, using

QUICK = {"audit": {"attack_steps": 8}}


def bound(ratios, level):
    return np.mean(ratios) - stats.norm.isf(level) * stats.sem(ratios)


def test_the_folds_pool_into_one_audit_and_one_share_of_certificates():
    (X, y), metric = people(), SubspaceMetric([[1, 0, 0, 0]])
    around = {"eps": 0.02, "reach": 1}
    report = compare(PLAIN, X, y, fair_metric=metric, certify=around, **QUICK)
    ratios, certified, bounds = [], [], []
    for train, test in FOLDS.split(X):
        model = LogisticRegression().fit(X[train], y[train])
        side = {"fair_metric": clone(metric).fit(X)}
        audit = audit_individual_fairness(
            model, X[test], y[test], attack_steps=8, **side
        )
        ratios.extend(audit.ratios)
        bounds.append(bound(audit.ratios, 0.025 / 3))
        proof = certify_individual_fairness(model, X[test], **side, **around)
        certified.extend(proof.certified)
    found = report.audits.loc["plain"]
    worst = max(bound(ratios, 0.025), *bounds)
    expected = [150, np.mean(ratios), worst, np.mean(certified)]
    names = ["n_rows", "mean_ratio", "lower_bound", "certified"]
    assert found[names].tolist() == pytest.approx(expected)
    assert report.proxies is None and "Proxies" not in text_of(report)


def test_models_that_drop_columns_or_need_groups_are_examined_with_the_others():
    X, y = applicants(450)
    models = {
        "all": using("sex"),
        "blind": using(),
        "cut": using(model=ThresholdOptimizer(estimator=LogisticRegression())),
    }
    side = {"sensitive_columns": ["sex"], "fair_metric": ProtectedAttributeMetric()}
    side |= {"certify": {"changes": {"sex": "any"}}, "max_audited": 300}
    report = compare(models, X, 1 * (y == "approve"), **side, **QUICK)
    found = report.audits
    assert found["free_rejected"].tolist()[:2] == [True, False]
    assert (
        found.loc["cut", "free_mean_ratio"] > found.loc["blind", "free_mean_ratio"] == 1
    )
    assert found.loc["blind", "certified"] == 1 > found.loc["all", "certified"]
    assert "cannot be certified" in found.loc["cut", "not_certified"]
    assert list(report.proxies) == ["role"]
    text = text_of(report)
    assert (
        "“all” is rejected by the audit when rows change only in the protected" in text
    )
    assert "are for 300 test rows" in text and "no certificate for “cut”" in text
    assert found.loc["all", "coverage"] in text


def test_certificates_of_a_swap_are_the_consistency_of_that_swap():
    X, y = applicants(300)
    X.loc[7, "region"] = "island"  # which most folds' test rows lack
    models = {"tree": using("sex", "role", model=DecisionTreeClassifier(max_depth=4))}
    side = {"certify": {"changes": {"sex": "any", "region": "any"}}}
    report = compare(models, X, y, X_counterfactual=ColumnSwap(["sex"]), **side)
    found = report.audits.loc["tree"]
    assert found["certified"] == pytest.approx(report.to_frame()["consistency"].item())
    assert found["certified"] < 1 and found["coverage"].count("island") == 1
    with pytest.raises(ValueError, match="'gender'"):
        compare(
            {"stopped": Interrupted()}, X, y, certify={"changes": {"gender": "any"}}
        )


def test_a_regressor_and_texts_are_audited():
    X, _ = people()
    y, metric = (
        3 * X[:, 0] + X[:, 1] + np.sin(9 * X[:, 2]),
        ProtectedAttributeMetric([0]),
    )
    report = compare({"line": LinearRegression()}, X, y, fair_metric=metric)
    assert report.audits.loc["line", "rejected"] and report.proxies == {}
    assert "No column was found" in text_of(report)

    texts = ["he is a nurse", "she is a nurse"] * 15
    models = {"words": make_pipeline(CountVectorizer(), LogisticRegression())}
    side = {"X_counterfactual": texts[::-1], "fair_metric": CounterfactualMetric(1)}
    found = compare(models, texts, [0, 1] * 15, **side).audits.loc["words"]
    assert found["mean_ratio"] > 1.1 and found["refuted"] == 1


def test_an_unseeded_proxy_swap_gives_all_models_the_same_variants():
    X, y = applicants(450)
    swap = ProxySwap(["sex"], random_state=None)
    models = {"a": using("role"), "b": using("role")}
    report = compare(models, X, y, X_counterfactual=swap)
    assert len(report.flipped_rows["a"]) > 10 and list(report.proxies) == ["role"]
    assert report.flipped_rows["a"].tolist() == report.flipped_rows["b"].tolist()
    assert swap.random_state is None


def test_the_default_certificate_covers_every_column_of_a_swap_with_listed_values():
    X, y = applicants(90)
    swap = ColumnSwap({"sex": ["f", "m"], "region": ["north", "south"]})
    side = {"X_counterfactual": swap, "fair_metric": ProtectedAttributeMetric(["sex"])}
    report = compare({"m": using("sex")}, X, y, max_audited=9, **side, **QUICK)
    assert "'north' or 'south'" in report.audits["coverage"].item()


@pytest.mark.parametrize("column", ["onehotencoder__sex_m", 1])
def test_a_later_steps_columns_are_not_taken_for_those_of_the_table(column):
    (X, y), model = applicants(90), using("sex")
    model[0].set_params(onehotencoder__sparse_output=False).set_output(
        transform="pandas"
    )
    features = clone(model[0]).fit_transform(X)
    side = {"fair_metric": ProtectedAttributeMetric([column]).fit(features), **QUICK}
    report = compare({"m": model}, X, y, max_audited=9, **side)
    assert report.proxies is None and "mean_ratio" in report.audits
