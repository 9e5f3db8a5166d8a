"""The objective against its definition, and the model against XGBoost itself."""

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import logsumexp

from sklearn_fairda import FairBoostingClassifier, FairBoostingRegressor
from sklearn_fairda._boosting._objective import (
    TiePenalty,
    loss_values,
    weighted_derivatives,
)
from sklearn_fairda.counterfactuals import ProxySwap
from sklearn_fairda.distances import ProtectedAttributeMetric, SubspaceMetric
from sklearn_fairda.metrics import counterfactual_gap, prediction_consistency
from tests.tables import make_table

X, SCORE, _ = make_table()
TEST, TEST_SCORE, SWAPPED = make_table(seed=1)
SWAPPED["shop"] = TEST["shop"]  # a weak proxy, which test_proxies.py is about
QUICK = {"n_estimators": 60, "learning_rate": 0.15, "max_depth": 3}
TASKS = {
    "regression": (FairBoostingRegressor, xgboost.XGBRegressor, lambda s: s),
    "binary": (FairBoostingClassifier, xgboost.XGBClassifier, lambda s: s > 0),
    "three classes": (
        FairBoostingClassifier,
        xgboost.XGBClassifier,
        lambda s: np.digitize(s, [-1, 1]),
    ),
}
each_task = pytest.mark.parametrize(
    ("cls", "peer", "labels"), TASKS.values(), ids=TASKS
)


def as_categories(table):
    return table.astype({c: "category" for c in ("sex", "role", "shop") if c in table})


@pytest.mark.parametrize(
    ("name", "width", "loss"),
    [
        ("reg:squarederror", 1, lambda f, y: (f[0] - y) ** 2 / 2),
        ("binary:logistic", 1, lambda f, y: np.logaddexp(0, f[0]) - y * f[0]),
        ("multi:softprob", 3, lambda f, y: logsumexp(f) - f[y]),
    ],
)
def test_the_gradient_equals_finite_differences(name, width, loss):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(max(width, 2), size=5), rng.random(5)
    edges = np.triu(rng.random((8, 8)) * (rng.random((8, 8)) < 0.5), 1)

    def objective(flat):
        f = flat.reshape(8, width)
        labelled = sum(weights[i] * loss(f[i], y[i]) for i in range(5))
        ties = sum(
            w * np.sum((f[i] - f[j]) ** 2) for (i, j), w in np.ndenumerate(edges)
        )
        return labelled + ties / 2

    scores = rng.normal(size=(8, width))
    own = weighted_derivatives(name, scores[:5].astype(np.float32), y, weights)
    ours = TiePenalty.of(sparse.csr_array(edges + edges.T), 0.1).added_to(own, scores)
    expected = approx_fprime(scores.ravel(), objective, 1e-7)
    assert_allclose(ours[0].ravel(), expected, atol=1e-4)
    assert_allclose(loss_values(name, scores[:5], y), list(map(loss, scores, y)))


@pytest.mark.parametrize("weight", [0.1, 1.0, 10.0])
@pytest.mark.parametrize("rate", [0.1, 0.5, 1.0])
def test_the_fit_reaches_the_minimum_at_any_rate(weight, rate):
    """With scores ±a for responses ±1, the objective is (1 - a)²/2 + 2λa² a row."""
    side = np.arange(200)[:, np.newaxis] % 2
    model = FairBoostingRegressor(penalty_weight=weight, learning_rate=rate)
    model.fit(side, 2.0 * side[:, 0] - 1, X_counterfactual=1 - side)
    assert_allclose(np.diff(model.predict([[0], [1]])), 2 / (1 + 4 * weight), rtol=1e-2)


@each_task
def test_weight_zero_is_xgboost_without_the_protected_columns(cls, peer, labels):
    weights = 1 + np.random.default_rng(0).random(len(X))
    plain = peer(enable_categorical=True, **QUICK)
    plain.fit(
        as_categories(X.drop(columns="sex")), labels(SCORE), sample_weight=weights
    )
    expected = plain.predict(
        as_categories(TEST.drop(columns="sex")), output_margin=True
    )
    ours = cls(["sex"], penalty_weight=0, **QUICK)
    ours.fit(X, labels(SCORE), sample_weight=weights)
    scores = getattr(ours, "decision_function", ours.predict)(TEST)
    assert_allclose(scores, expected, atol=1e-4)


@each_task
def test_our_objective_without_its_penalty_is_xgboosts(cls, peer, labels):
    """The variants only repeat values that X has, so the trees have the same splits."""
    table, models = X[["role", "hours", "age"]], []
    for weight in (0, 1e-9):
        model = cls(penalty_weight=weight, n_estimators=5, max_depth=3)
        models.append(model.fit(table, labels(SCORE), X_counterfactual=table[::-1]))
    plain, tied = (getattr(m, "decision_function", m.predict)(table) for m in models)
    assert_allclose(tied, plain, atol=1e-3)


@each_task
def test_the_penalty_ignores_the_proxies_and_keeps_what_else_they_say(
    cls, peer, labels
):
    y, y_test = labels(SCORE), labels(TEST_SCORE)
    weight = 5 if cls is FairBoostingRegressor else 1
    fair = cls(["sex"], penalty_weight=weight, **QUICK | {"n_estimators": 150}).fit(
        X, y
    )
    dropped = cls(["sex"], penalty_weight=0, **QUICK).fit(X, y)
    removed = cls(["sex", "role", "height", "shop"], penalty_weight=0, **QUICK).fit(
        X, y
    )
    assert list(fair.proxies_) == ["role", "height"]
    gaps = [counterfactual_gap(model, TEST, SWAPPED) for model in (fair, dropped)]
    assert gaps[0] < 0.1 * gaps[1]
    # Who is married is known only from `role`.
    assert fair.score(TEST, y_test) > removed.score(TEST, y_test) + 0.02


@each_task
@pytest.mark.parametrize("early_stopping", [False, True])
def test_the_exchanged_categories_are_merged(cls, peer, labels, early_stopping):
    names = {"wife": "épouse", "husband": "époux", "single": 'seul "é"'}
    table, test, swapped = (
        t.assign(role=t["role"].map(names)) for t in (X, TEST, SWAPPED)
    )
    params = QUICK | {"early_stopping": early_stopping, "random_state": 0}
    fair = cls(["sex"], **params).fit(table, labels(SCORE))
    merged = table.replace("époux", "épouse").drop(columns="height")
    # Variants that change nothing stand in for the search, and leave the control on.
    with pytest.warns(UserWarning, match="no effect"):
        plain = cls(["sex"], **params)
        plain.fit(merged, labels(SCORE), X_counterfactual=merged)
    ours, theirs = (getattr(m, "decision_function", m.predict) for m in (fair, plain))
    expected = theirs(test.replace("époux", "épouse")[list(merged)])
    assert_allclose(ours(test), expected, atol=1e-5)
    assert counterfactual_gap(fair, test, swapped) == 0
    assert counterfactual_gap(fair, test, fair.proxy_swap_) == 0


@pytest.mark.parametrize("missing", ["wife", "single"])
def test_a_proxy_with_missing_values(missing):
    """Exchanged with a category, they need the penalty. Otherwise they stay apart."""
    table, test, swapped = (
        t.assign(role=t["role"].where(t["role"] != missing)) for t in (X, TEST, SWAPPED)
    )
    fair, dropped = (
        FairBoostingRegressor(["sex"], penalty_weight=weight).fit(table, SCORE)
        for weight in ("auto", 0)
    )
    gap = counterfactual_gap(fair, test, swapped)
    assert (gap == 0) == (missing == "single")
    assert gap < 0.1 * counterfactual_gap(dropped, test, swapped)
    married = (TEST["role"] != "single").to_numpy()
    answers = fair.predict(test)
    assert answers[married].mean() - answers[~married].mean() > 1


def test_with_planted_proxies_accuracy_approaches_that_without_them():
    table, test, swapped = (t.drop(columns="role") for t in (X, TEST, SWAPPED))
    removed = FairBoostingClassifier(["sex", "height"], penalty_weight=0, **QUICK)
    expected = removed.fit(table, SCORE > 0).score(test, TEST_SCORE > 0)
    models = [
        FairBoostingClassifier(["sex"], penalty_weight=weight, **QUICK).fit(
            table, SCORE > 0
        )
        for weight in (0, 0.05, 1, "auto")
    ]
    consistency = [prediction_consistency(m, test, swapped) for m in models]
    assert consistency[0] < 0.85 and consistency[2] > 0.97 and consistency[3] == 1
    assert consistency == sorted(consistency)
    assert models[2].score(test, TEST_SCORE > 0) == pytest.approx(expected, abs=0.02)
    assert models[3].score(test, TEST_SCORE > 0) == pytest.approx(expected, abs=0.02)


def test_with_biased_labels_it_is_more_accurate_on_unbiased_ones():
    unbiased = TEST_SCORE + 1.5 * (TEST["sex"] == "f") - 0.75 > 0
    fair, dropped = (
        FairBoostingClassifier(["sex"], penalty_weight=weight, **QUICK)
        .fit(X, SCORE > 0)
        .score(TEST, unbiased)
        for weight in ("auto", 0)
    )
    assert fair > dropped + 0.03


def test_given_variants_take_the_place_of_the_default_ones():
    swap = ProxySwap(["sex"], proxies=["hours"])
    model = FairBoostingRegressor(["sex"], **QUICK).fit(X, SCORE, X_counterfactual=swap)
    default = FairBoostingRegressor(["sex"], **QUICK).fit(X, SCORE)
    gaps = [counterfactual_gap(each, TEST, swap) for each in (model, default)]
    assert gaps[0] < 0.2 * gaps[1] and not model.proxies_


def test_a_metrics_neighbours_smooth_along_its_free_directions():
    numbers = X[["sex", "height", "hours"]]
    gaps = [
        counterfactual_gap(
            FairBoostingRegressor(fair_metric=metric, **QUICK).fit(numbers, SCORE),
            TEST[list(numbers)],
            SWAPPED[list(numbers)],
        )
        for metric in (ProtectedAttributeMetric(["sex"]), SubspaceMetric())
    ]
    assert gaps[0] < 0.7 * gaps[1]


def test_an_approximate_index_gives_nearly_the_same_trees():
    exact, approximate = (
        FairBoostingRegressor(["sex"], neighbor_search=search, **QUICK).fit(
            X, SCORE, X_target=TEST[:500]
        )
        for search in ("auto", "approximate")
    )
    assert (exact.neighbor_search_, exact.neighbor_recall_) == ("exact", 1)
    assert approximate.neighbor_search_ == "approximate"
    assert approximate.neighbor_recall_ > 0.9
    assert approximate.score(TEST, exact.predict(TEST)) > 0.99


def test_target_rows_carry_the_scores_to_where_no_label_is():
    """A nuisance gives the label away in the source, and misleads in the target."""
    rng = np.random.default_rng(0)
    skill, later = rng.normal(size=(2, 600))
    source = np.c_[skill + 0.5 * rng.normal(size=600), skill]
    target = np.c_[later + 0.5 * rng.normal(size=600), later + 4]
    model = FairBoostingRegressor(fair_metric=SubspaceMetric([[0, 1]]), **QUICK)
    alone = model.fit(source, skill).score(target, later)
    assert model.fit(source, skill, X_target=target).score(target, later) > max(
        alone, 0.5
    )


def test_adult(real_data):
    table, y = real_data.adult_raw()
    model = FairBoostingClassifier(["sex", "race"]).fit(table[:30000], y[:30000])
    test, y = table[30000:], y[30000:]
    spouses = [test.assign(relationship=role) for role in ("Husband", "Wife")]
    assert list(model.proxies_) == ["relationship"]
    assert prediction_consistency(model, *spouses) == 1
    said = model.predict(test)
    assert (said[y == 1].mean() + 1 - said[y == 0].mean()) / 2 >= 0.785
