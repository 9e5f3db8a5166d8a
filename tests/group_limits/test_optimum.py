"""The rules against brute force and cvxpy."""

from functools import partial
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

from sklearn_fairda import GroupFairClassifier, GroupFairRegressor
from tests.group_limits.problems import (
    KNOWN,
    expected_accuracy,
    gap,
    given,
    meets,
    rates,
    scored,
)

# The optimum is that of the limit itself, with no margin inside it.
ExactClassifier = partial(GroupFairClassifier, margin=False)
ExactRegressor = partial(GroupFairRegressor, margin=False)

CONSTRAINTS = ["demographic_parity", "equal_opportunity", "equalized_odds"]
LIMITS = [{"max_gap": 0.1}, {"min_ratio": 0.8}, {"max_gap": 0.15, "min_ratio": 0.7}]
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn_fairda.exceptions.DegenerateModelWarning",
    "ignore::RuntimeWarning:cvxpy",
)


def best_thresholds(X, y, groups, constraint, limit, label=1, weights=None, count=None):
    """The expected accuracy of the best of all combinations of thresholds."""
    p = X[:, 0] if label == 1 else 1 - X[:, 0]
    weights = np.ones(len(y)) if weights is None else weights
    sets = [np.ones(len(y), bool)] if constraint == CONSTRAINTS[0] else [y == label]
    sets += [y != label] * (constraint == "equalized_odds")
    options = [[-1, *np.unique(p[groups == g])] for g in np.unique(groups)]
    selected = p > np.array(list(product(*options)))[:, groups]
    cells = np.array([[r & (groups == g) for g in np.unique(groups)] for r in sets])
    found = np.einsum("tn,sgn->tsg", selected, cells * weights) / (cells @ weights)
    allowed = meets(found, **limit)
    if count is not None:
        allowed &= selected.sum(axis=1) == count
    return np.average(np.where(selected, p, 1 - p), axis=1, weights=weights)[
        allowed
    ].max()


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("limit", LIMITS, ids=str)
@pytest.mark.parametrize("kind", ["plain", "tied", "weighted", "first class"])
def test_thresholds_equal_brute_force(constraint, limit, kind):
    changed = False
    for n_groups, n_rows in [(2, 100), (3, 60)]:
        X, y, groups = scored(n_rows, n_groups, seed=n_groups)
        X = X.round(1) if kind == "tied" else X
        weights = 1.0 + np.arange(n_rows) % 5 if kind == "weighted" else None
        label = 0 if kind == "first class" else 1
        model = ExactClassifier(
            given(), constraint=constraint, pos_label=label, **limit, **KNOWN
        ).fit(X, y, sample_weight=weights)
        said = model.predict(X)

        best = best_thresholds(X, y, groups, constraint, limit, label, weights)
        assert expected_accuracy(said, X, weights=weights) == pytest.approx(best)
        assert meets(rates(said, y, groups, constraint, label, weights), **limit)
        assert model.gap_ == gap(said, y, groups, constraint, label, weights)
        own = X[:, 0] if label else 1 - X[:, 0]
        by_hand = own > np.array([model.thresholds_[g] for g in groups])
        assert_array_equal(by_hand, said == label)
        changed |= (said != given().predict(X)).any()
    assert changed


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("limit", [{"max_gap": 0.2}, {"min_ratio": 0.6}], ids=str)
def test_a_selection_rate_equals_brute_force(constraint, limit):
    X, y, groups = scored(75, 3, seed=1)
    model = ExactClassifier(
        given(), constraint=constraint, selection_rate=0.6, **limit, **KNOWN
    )
    said = model.fit(X, y).predict(X)
    assert said.sum() == 45 and model.selection_rate_ == 0.6
    best = best_thresholds(X, y, groups, constraint, limit, count=45)
    assert expected_accuracy(said, X) == pytest.approx(best)


def programme(X, n_classes, membership, max_gap, limited, selection_rate=None):
    """The expected accuracy of the best randomised rule under demographic parity."""
    p = given(n_classes).predict_proba(X)
    said = cp.Variable(p.shape, nonneg=True)
    found = (membership / membership.sum(axis=0)).T @ said
    constraints = [cp.sum(said, axis=1) == 1]
    constraints += [
        cp.max(found[:, k]) - cp.min(found[:, k]) <= max_gap for k in limited
    ]
    if selection_rate is not None:
        constraints.append(cp.sum(said[:, limited[0]]) == selection_rate * len(X))
    goal = cp.Maximize(cp.sum(cp.multiply(said, p)) / len(X))
    return cp.Problem(goal, constraints).solve(solver="HIGHS")


@pytest.mark.parametrize(
    ("n_groups", "n_classes", "options"),
    [
        (8, 2, {}),
        (2, 3, {}),
        (4, 4, {}),
        (3, 3, {"pos_label": 1}),
        (3, 3, {"pos_label": 1, "selection_rate": 0.2}),
    ],
)
def test_known_groups_reach_the_linear_programme(n_groups, n_classes, options):
    X, y, groups = scored(1200, n_groups, n_classes)
    model = ExactClassifier(given(n_classes), max_gap=0.03, **options, **KNOWN)
    said = model.fit(X, y).predict(X)
    limited = [1] if options or n_classes == 2 else range(n_classes)
    assert max(gap(said, y, groups, label=k) for k in limited) <= 0.03

    membership = np.eye(n_groups)[groups]
    best = programme(X, n_classes, membership, 0.03, limited, model.selection_rate)
    # The programme may split a row for each rate, and each is worth under half a row.
    split = n_groups * len(limited) / 2 / len(X)
    assert best - split <= expected_accuracy(said, X, n_classes) <= best + 1e-9
    assert best < expected_accuracy(given(n_classes).predict(X), X, n_classes) - split


class LastColumn(ClassifierMixin, BaseEstimator):
    """Reads the probability of the second group from the last column."""

    def fit(self, X, y):
        self.classes_ = np.arange(2)
        return self

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, -1], X[:, -1]])


@pytest.mark.parametrize("selection_rate", [None, 0.25])
def test_estimated_groups_reach_the_linear_programme(selection_rate):
    """Each row occurs four times, in groups that match its probability exactly."""
    rng = np.random.default_rng(0)
    quarters = rng.integers(5, size=500)
    p = 1 / (1 + np.exp(1 - quarters / 2 - rng.normal(size=500)))
    X = np.repeat(np.column_stack([p, quarters / 4]), 4, axis=0)
    groups = (np.arange(4) < quarters[:, np.newaxis]).ravel().astype(int)
    model = ExactClassifier(
        given(), group_estimator=LastColumn(), selection_rate=selection_rate
    )
    said = model.fit(X, sensitive_features=groups).predict(X)
    assert (
        gap(said, groups, groups) <= 0.02 < 0.2 < gap(p.repeat(4) > 0.5, said, groups)
    )
    best = programme(X, 2, LastColumn().predict_proba(X), 0.02, [1], selection_rate)
    assert best - 4 / len(X) <= expected_accuracy(said, X) <= best + 1e-9


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("limit", [{"max_gap": 0.03}, {"min_ratio": 0.9}], ids=str)
@pytest.mark.parametrize(("n_groups", "n_classes"), [(2, 2), (5, 2), (2, 3)])
@pytest.mark.filterwarnings("error")
def test_estimated_groups_meet_the_limit_on_the_true_ones(
    constraint, limit, n_groups, n_classes
):
    X, y, groups = scored(3000, n_groups, n_classes, exact=False)
    weights = 1.0 + (X[:, 0] > 0.5)
    inner = given(n_classes, exact=False)
    model = ExactClassifier(inner, constraint=constraint, cv=2, **limit)
    said = model.fit(X, y, sensitive_features=groups, sample_weight=weights).predict(X)
    own = given(n_classes).predict(X)
    assert not meets(rates(own, y, groups, constraint, 1, weights), **limit)
    for label in [1] if n_classes == 2 else range(n_classes):
        assert meets(rates(said, y, groups, constraint, label, weights), **limit)
    assert np.mean(said == y) > np.mean(own == y) - 0.08
    assert model.thresholds_ is None


@pytest.mark.filterwarnings("ignore:The limit holds out of fold")
def test_a_limit_of_about_one_row_is_met_by_a_useful_rule():
    X, y, groups = scored(500, 6, exact=False)
    model = ExactClassifier(given(exact=False), max_gap=0.012)
    assert model.fit(X, y, sensitive_features=groups).gap_ <= 0.012
    assert model.score(X, y) > given().score(X, y) - 0.06


@pytest.mark.parametrize("max_gap", [0.0, 0.3])
def test_the_regressor_makes_the_least_change(max_gap):
    rng = np.random.default_rng(0)
    groups, weights = np.arange(200) % 4, rng.uniform(0.5, 2, 200)
    X = np.column_stack([rng.normal(size=200), groups])
    y = X @ [1, 0.5] + rng.normal(size=200)
    frozen = FrozenEstimator(LinearRegression().fit(X, y))
    model = ExactRegressor(frozen, max_gap=max_gap, **KNOWN)
    model.fit(X, y, sample_weight=weights)

    best, cells = cp.Variable(200), np.eye(4)[groups] * weights[:, np.newaxis]
    means = (cells / cells.sum(axis=0)).T @ best
    cp.Problem(
        cp.Minimize(weights @ cp.square(best - frozen.predict(X))),
        [cp.max(means) - cp.min(means) <= max_gap],
    ).solve(solver="CLARABEL")
    assert_allclose(model.predict(X), best.value, atol=1e-4)
    assert model.gap_ == pytest.approx(max_gap, abs=1e-7)
    assert np.abs(best.value - frozen.predict(X)).max() > 0.3
