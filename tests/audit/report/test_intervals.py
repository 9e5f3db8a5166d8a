"""The intervals and verdicts of a comparison, against samples of known populations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import KFold

from sklearn_fairda._data.groups import check_groups
from sklearn_fairda._data.limit import GroupLimit
from sklearn_fairda._data.verdict import interval
from sklearn_fairda.audit import audit_decisions, compare_models
from sklearn_fairda.audit._decisions.predictions import Predictions
from sklearn_fairda.audit._report.data import jackknife_blocks
from sklearn_fairda.audit._report.scores import (
    accuracies,
    regression_errors,
    worst_recall,
)


def covers(estimate, truth):
    return estimate[1] <= truth <= estimate[2]


def pool(labels, y, clusters=None):
    rows = np.arange(len(y))
    blocks = jackknife_blocks(list(KFold(5).split(rows)), clusters, len(y))
    return Predictions(y, rows, labels, 0.9, clusters, blocks)


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr("sklearn_fairda._utils.means._DRAWS", 300)


def test_decisions_alone_give_rates_disparities_and_verdicts():
    sex = np.repeat(["f", "m"], 1000)
    hired = 1 * (np.arange(2000) % 10 < np.where(sex == "f", 3, 5))
    audit = audit_decisions(hired, sensitive_features=sex, min_ratio=0.8, max_gap=0.3)
    rates = audit.attribute_rates.query("metric == 'selection_rate'")
    found = rates[["group", "value", "n_rows"]].to_numpy().tolist()
    assert found == [["f", 0.3, 1000], ["m", 0.5, 1000]]
    found = audit.disparities[["measure", "value", "verdict"]].to_numpy().tolist()
    assert found == [["ratio", 0.6, "fail"], ["gap", 0.2, "pass"]]


@pytest.mark.parametrize(
    ("recall", "most"),
    [([[0.9], [0.6]], 0.97), ([[0.9, 0.7], [0.6, 0.8]], 1), ([[0.7] * 5] * 2, 1)],
)
def test_intervals_of_combined_rates_cover_the_truth(recall, most):
    rng, recall, covered = np.random.default_rng(0), np.array(recall), []
    for _ in range(150):
        y, group = (rng.integers(n, size=400) for n in recall.shape)
        labels = np.where(rng.random(400) < recall[y, group], y, 1 - y)
        found = worst_recall(pool(labels, y), check_groups(group, 400))
        covered.append(covers(found, recall.min(axis=1).mean()))
        assert found.high - found.low < 0.3
    assert 0.85 < np.mean(covered) <= most


def test_paired_differences_cover_and_are_narrower_than_either_figure():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        y, luck = rng.integers(2, size=600), rng.random(600)
        a, b = (accuracies(pool(y ^ (luck > p), y)) for p in (0.8, 0.77))
        found = [a[name].minus(b[name], 0.9) for name in a]
        covered.append([covers(each, 0.03) for each in found])
        assert np.ptp(found[0]) < 0.8 * np.ptp(a["accuracy"].estimate)
    assert ((np.mean(covered, axis=0) > 0.86) & (np.mean(covered, axis=0) < 0.98)).all()
    _, low, high = a["accuracy"].minus(a["accuracy"], 0.95)
    assert -low == high == pytest.approx(3 / 600, rel=0.1)  # the rule of three


def test_balanced_accuracy_over_many_small_classes_is_covered():
    rng, y, covered = np.random.default_rng(0), np.arange(150) % 30, []
    for _ in range(60):
        labels = np.where(rng.random(150) < 0.85, y, (y + 1) % 30)
        figure = accuracies(pool(labels, y))["balanced_accuracy"]
        covered.append(covers(figure.estimate, 0.85))
    assert np.mean(covered) > 0.8


def test_rows_that_come_in_clusters_are_covered_only_if_these_are_named():
    rng, clusters, covered = np.random.default_rng(0), np.arange(600) // 10, []
    for _ in range(200):
        right = rng.random(600) < rng.beta(1.4, 0.6, 60)[clusters]
        both = (pool(right, right, given) for given in (clusters, None))
        covered.append([covers(p.share(right).estimate, 0.7) for p in both])
    named, unnamed = np.mean(covered, axis=0)
    assert unnamed < 0.7 < 0.85 < named < 0.96


def test_a_regressors_figures_are_covered():
    rng, covered = np.random.default_rng(0), []
    group = np.arange(500) % 2
    groups, limit = check_groups(group, 500), GroupLimit.check("mean_prediction", None)
    for _ in range(200):
        guess = rng.normal(group, np.sqrt(0.75))
        pooled = pool(guess, guess + rng.normal(size=500))
        means = pooled.means(guess, True, groups)
        found = [f.estimate for f in regression_errors(pooled).values()]
        truths = [0.5, np.sqrt(2 / np.pi), 1, 1]
        covered.append(
            list(map(covers, [*found, interval(limit, "gap", [means], 0.9)], truths))
        )
    assert_allclose(np.mean(covered, axis=0), 0.91, atol=0.055)


class Logit(ClassifierMixin, BaseEstimator):
    classes_ = np.array([0, 1])

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        return expit(np.hstack([-X, X]))

    def predict(self, X):
        return 1 * (X[:, 0] > 0)


def test_the_default_scores_of_a_calibrated_model_are_covered():
    def sample(n):
        X = rng.normal(size=(n, 1))
        return X, 1 * (rng.random(n) < expit(X[:, 0]))

    rng, covered = np.random.default_rng(0), []
    X, y = sample(400_000)
    auc = stats.mannwhitneyu(X[y == 1, 0], X[y == 0, 0])[0] / y.sum() / (1 - y).sum()
    truths = [auc, np.mean(expit(X) * expit(-X)), 0]
    names = ["roc_auc", "brier_score", "calibration_error"]
    for _ in range(40):
        settings = {"cv": 2, "confidence": 0.9, "verbose": False}
        report = compare_models({"m": Logit()}, *sample(400), **settings)
        row = report.to_frame(intervals=True).loc["m"]
        found = [row[[name, f"{name}_low", f"{name}_high"]].tolist() for name in names]
        covered.append(list(map(covers, found, truths)))
        assert np.ptp(found, axis=1).max() < 0.25
    assert np.mean(covered, axis=0).min() >= 0.8
