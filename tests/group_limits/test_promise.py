"""``confidence``: the test is valid, and the fit says when nothing passes it."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from benchmarks.group_limits import Population
from sklearn_fairda import GroupFairClassifier
from sklearn_fairda._data.limit import GroupLimit
from sklearn_fairda._group_limits import _promise
from sklearn_fairda.datasets import make_factor_model
from sklearn_fairda.exceptions import DegenerateModelWarning
from sklearn_fairda.metrics import group_ratio
from tests.group_limits.problems import fit, gap, given, meets, rates, scored


def test_a_sequence_of_rules_on_the_edge_passes_rarely():
    """The hardest case: all rules just break the limit, and err independently."""
    rng, sizes = np.random.default_rng(0), np.array([[3000, 3000]])

    def counts(position):
        return rng.binomial(sizes, [0.4, 0.451])

    limit = GroupLimit(max_gap=0.05)
    errors = [bool(_promise.passing(counts, sizes, limit, 0.8)) for _ in range(200)]
    assert 0.05 < np.mean(errors) <= 0.2


@pytest.mark.parametrize(("n_groups", "max_gap"), [(2, 0.05), (5, 0.1)])
@pytest.mark.filterwarnings("ignore:No rule passed")
def test_the_limit_holds_in_the_population(n_groups, max_gap):
    population, broken, costs = Population(n_groups, in_X=True), [], []
    for seed in range(n_samples := 40 // n_groups):
        X, y, groups = population.sample(5000, seed)
        plain, promised = (
            population.fit_rule(X, y, groups, max_gap=max_gap, **how)
            for how in ({"margin": False}, {"confidence": 0.95})
        )
        (best, plain_gap), (accuracy, true_gap) = (
            population.judge(model) for model in (plain, promised)
        )
        broken.append([plain_gap > max_gap, true_gap > max_gap])
        costs += [best - accuracy] * promised.promised_
    without, with_promise = np.mean(broken, axis=0)
    assert with_promise <= 0.05 and without >= 0.25
    assert len(costs) >= 0.9 * n_samples and np.mean(costs) < 0.015


@pytest.mark.parametrize(
    ("options", "n_classes"),
    [
        ({"min_ratio": 0.8}, 2),
        ({"min_ratio": 0.7, "selection_rate": 0.3}, 2),
        ({"max_gap": 0.1, "constraint": "equalized_odds"}, 2),
        ({"max_gap": 0.08}, 3),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("error")
def test_other_limits_hold_on_new_rows(options, n_classes):
    X, y, groups = scored(10_000, 2, n_classes, exact=False)
    model = GroupFairClassifier(LogisticRegression(), confidence=0.95, cv=2, **options)
    assert model.fit(X, y, sensitive_features=groups).promised_
    X, y, groups = scored(40_000, 2, n_classes, exact=False, seed=1)
    limit = {name: options.get(name) for name in ("max_gap", "min_ratio")}
    assert meets(rates(model.predict(X), y, groups, model.constraint), **limit)
    assert not meets(
        rates(model.estimator_.predict(X), y, groups, model.constraint), **limit
    )
    if model.selection_rate:
        assert model.predict(X).mean() == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("seed", range(1, 5))
def test_a_confident_model_gets_a_useful_rule(seed):
    # Few scores lie near the threshold, so the search needs many rounds to get there.
    data = make_factor_model(30_000, confounding=0.2, random_state=seed)
    X, y, groups = data.X, data.y, data.sensitive_features
    old, held, new = slice(2000), slice(2000, 12_000), slice(12_000, None)
    trees = HistGradientBoostingClassifier(max_iter=30).fit(X[old], y[old])
    model = GroupFairClassifier(FrozenEstimator(trees), min_ratio=0.8, confidence=0.95)
    model.fit(X[held], y[held], sensitive_features=groups[held])
    assert model.promised_
    assert model.score(X[new], y[new]) > 0.75
    assert (
        group_ratio(y[new], model.predict(X[new]), sensitive_features=groups[new]) > 0.8
    )


def test_the_tested_rows_fit_nothing():
    class Remembering(LogisticRegression):
        def fit(self, X, y):
            fitted.update(X[:, 0])
            return super().fit(X, y)

    fitted = set()
    X, y, groups = scored(3000, exact=False)
    model = GroupFairClassifier(
        Remembering(), group_estimator=Remembering(), max_gap=0.15, confidence=0.9
    ).fit(X, y, sensitive_features=groups)
    new = ~np.isin(X[:, 0], list(fitted))
    assert new.sum() == 1500 and model.promised_
    assert model.gap_ == gap(model.predict(X[new]), y[new], groups[new])


@pytest.mark.parametrize("exact", [True, False])
def test_too_few_rows_give_a_constant_rule_and_a_warning(exact):
    X, y, groups = scored(200, exact=exact)
    model = GroupFairClassifier(
        given(exact=exact), min_ratio=0.95, pos_label=0, confidence=0.95
    )
    with pytest.warns(
        DegenerateModelWarning, match="always predicts 0.*too few.*50 rows"
    ):
        fit(model, X, y, groups, exact=exact)
    assert not model.promised_ and model.ratio_ == 1
    assert not model.predict(scored(5000, exact=exact, seed=1)[0]).any()


def test_what_cannot_be_tested_is_refused():
    X, y, groups = scored(100)
    model = GroupFairClassifier(given(), confidence=0.9)
    with pytest.raises(ValueError, match="unequal sample_weight"):
        model.fit(X, y, sensitive_features=groups, sample_weight=1 + y)
    with pytest.raises(ValueError, match="Group 7 has one row"):
        model.fit(X, y, sensitive_features=[7, *groups[1:]])
