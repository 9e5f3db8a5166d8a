"""The intervals and verdicts of a comparison, against samples of known populations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin

from sklearn_fairda._data.groups import check_groups
from sklearn_fairda._utils.intervals import Means, cut_into_blocks
from sklearn_fairda.audit._report.entrants import Entrant
from sklearn_fairda.audit._report.figures import Pooled, accuracies, errors
from sklearn_fairda.audit._report.limits import gap_of, ratio_of, verdict
from sklearn_fairda.audit._report.scoring import OWN_SCORERS, pool_scores, score_fold


def covers(estimate, truth):
    return estimate[1] <= truth <= estimate[2]


def pool(labels, y, clusters=None):
    rows = np.array_split(np.arange(len(y)), 5)
    return Pooled.of(rows, [labels[fold] for fold in rows], y, clusters)


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr("sklearn_fairda.audit._report.figures._DRAWS", 300)


@pytest.mark.parametrize(
    ("rates", "sizes"),
    [
        ([0.4, 0.5], [300, 300]),
        ([0.5] * 8, [200] * 8),
        ([0.4, *[0.5] * 7], [200] * 8),
        ([0.78, 0.975], [10, 2000]),
        ([0.016, 0.02], [200, 200]),
    ],
)
def test_each_end_of_a_ratio_and_a_gap_errs_no_more_than_its_share(rates, sizes):
    rng, sizes, misses = np.random.default_rng(0), np.array(sizes), []
    ratio, gap = min(rates) / max(rates), np.ptp(rates)
    for _ in range(300):
        found = [Means(rng.binomial(sizes, rates) / sizes, sizes, sizes)]
        rulings = (
            verdict("ratio", ratio_of(found, 0.8), ratio + 1e-9) == "pass",
            verdict("ratio", ratio_of(found, 0.8), ratio) == "fail",
            verdict("gap", gap_of(found, 0.8), gap - 1e-9) == "pass",
            verdict("gap", gap_of(found, 0.8), gap) == "fail",
        )
        misses.append(rulings)
    assert np.mean(misses, axis=0).max() < 0.12


def test_two_large_groups_get_the_textbook_intervals():
    hits, sizes = np.array([3000, 8000]), np.array([10_000, 20_000])
    found = [Means(hits / sizes, sizes, sizes)]
    katz = stats.contingency.relative_risk(hits[0], sizes[0], hits[1], sizes[1])
    ends = katz.confidence_interval(0.95).low, katz.confidence_interval(0.975).high
    assert_allclose(ratio_of(found, 0.95), [0.75, *ends], atol=1e-3)
    error = np.sqrt(0.21 / 10_000 + 0.24 / 20_000)
    expected = [0.1, 0.1 - 2.241 * error, 0.1 + 1.96 * error]
    assert_allclose(gap_of(found, 0.95), expected, atol=2e-4)
    rulings = [verdict("ratio", ratio_of(found, 0.95), r) for r in (0.7, 0.75, 0.8)]
    assert rulings == ["pass", "undecided", "fail"]


def test_a_group_without_rows_never_passes_and_never_hides_a_failure():
    sizes = np.array([5000, 5000, 0])
    for second, ruling in [(0.5, "undecided"), (0.1, "fail")]:
        found = [Means(np.array([0.5, second, np.nan]), sizes, sizes)]
        assert verdict("ratio", ratio_of(found, 0.95), 0.8) == ruling
        assert verdict("gap", gap_of(found, 0.95), 0.1) == ruling


def test_paired_differences_cover_and_are_narrower_than_either_figure():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        y, luck = rng.integers(2, size=600), rng.random(600)
        a, b = (accuracies(pool(y ^ (luck > p), y), 0.9) for p in (0.8, 0.77))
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
        figure = accuracies(pool(labels, y), 0.9)["balanced_accuracy"]
        covered.append(covers(figure.estimate, 0.85))
    assert np.mean(covered) > 0.8


def test_rows_that_come_in_clusters_are_covered_only_if_these_are_named():
    rng, clusters, covered = np.random.default_rng(0), np.arange(600) // 10, []
    for _ in range(200):
        right = rng.random(600) < rng.beta(1.4, 0.6, 60)[clusters]
        both = (pool(right, right, given) for given in (clusters, None))
        covered.append([covers(p.share(right, True, 0.9).estimate, 0.7) for p in both])
    named, unnamed = np.mean(covered, axis=0)
    assert unnamed < 0.7 < 0.85 < named < 0.96


def test_a_regressors_figures_are_covered():
    rng, covered = np.random.default_rng(0), []
    group = np.arange(500) % 2
    for _ in range(200):
        guess = rng.normal(group, np.sqrt(0.75))
        pooled = pool(guess, guess + rng.normal(size=500))
        means = pooled.means(guess, True, 0.9, check_groups(group, 500))
        found = [f.estimate for f in errors(pooled, 0.9).values()]
        truths = [0.5, np.sqrt(2 / np.pi), 1, 1]
        covered.append(list(map(covers, [*found, gap_of([means], 0.9)], truths)))
    assert_allclose(np.mean(covered, axis=0), 0.91, atol=0.055)


class Logit(ClassifierMixin, BaseEstimator):
    classes_ = np.array([0, 1])

    def predict_proba(self, X):
        return expit(np.hstack([-X, X]))


def test_the_default_scores_of_a_calibrated_model_are_covered():
    def sample(n):
        X = rng.normal(size=(n, 1))
        return X, 1 * (rng.random(n) < expit(X[:, 0]))

    rng, covered = np.random.default_rng(0), []
    X, y = sample(400_000)
    auc = stats.mannwhitneyu(X[y == 1, 0], X[y == 0, 0])[0] / y.sum() / (1 - y).sum()
    truths = [auc, np.mean(expit(X) * expit(-X)), 0]
    entrant, tests = Entrant(Logit(), None, None), np.array_split(np.arange(400), 2)
    blocks = cut_into_blocks(tests)
    for _ in range(40):
        X, y = sample(400)
        folds = [
            score_fold(OWN_SCORERS, entrant, X[t], y[t], t, block, y[t])
            for t, block in zip(tests, blocks, strict=True)
        ]
        found = [
            pool_scores(scorer, [fold[name] for fold in folds], blocks, 0.9).estimate
            for name, scorer in OWN_SCORERS.items()
        ]
        covered.append(list(map(covers, found, truths)))
        assert np.ptp(found, axis=1).max() < 0.25
    assert np.mean(covered, axis=0).min() >= 0.8
