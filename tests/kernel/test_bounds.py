"""``stability_``: the constants, the cases, and that the bounds hold."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import RBF, DotProduct

from sklearn_fairda import (
    StableFairLogisticRegression,
    StableFairRidgeClassifier,
    StableFairSVC,
)

from .problems import LOSSES, MACHINES, biased

REFERENCE = biased(30, seed=9)
SETTINGS = [
    ("S1", {"constraint": None}),
    ("S1", {"reference": (REFERENCE[0], REFERENCE[2])}),
    ("S1", {"constraint": None, "class_weight": {1: 3}}),
    ("S2", {"covariance_threshold": 0.05}),
    ("S2", {"constraint": "equalized_odds", "covariance_threshold": 0.3}),
    ("S3", {"covariance_penalty": 0.3}),
    ("S3", {"covariance_penalty": 30, "constraint": "equalized_odds"}),
    ("S3", {"covariance_penalty": 3, "sensitive_type": "continuous"}),
]


@pytest.mark.parametrize(("case", "params"), SETTINGS)
@settings(max_examples=12)
@given(
    loss=st.sampled_from(list(MACHINES)),
    kernel=st.sampled_from(["linear", "rbf", "poly"]),
    alpha=st.sampled_from([0.01, 0.1, 1, 10]),
    n_groups=st.integers(2, 3),
    weighted=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_no_replacement_moves_the_loss_by_more_than_beta(
    case, params, loss, kernel, alpha, n_groups, weighted, seed
):
    rng = np.random.default_rng(seed)
    X, y, z = biased(60, seed, n_groups)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    y[:12], z[:12] = np.repeat([-1, 1], 6), np.arange(12) % n_groups  # no empty cell
    weights = rng.uniform(0.2, 1, 60) if weighted else np.ones(60)
    model = MACHINES[loss](kernel=kernel, alpha=alpha, tol=1e-11, **params)
    model.set_params(max_norm=None if kernel == "rbf" else 1)
    probes = np.vstack([X, -X])

    def losses():
        model.fit(X, y, sensitive_features=z, sample_weight=weights)
        return LOSSES[loss](np.outer([1, -1], model.decision_function(probes)))

    before, bounds = losses(), model.stability_
    assert bounds.case == case
    assert bounds.norm <= bounds.norm_bound * (1 + 1e-9)
    assert before.max() <= bounds.max_loss
    # The worst kind of replacement: opposite label, other group, greatest weight.
    row = rng.integers(12, 60)
    y[row], z[row], weights[row] = -y[row], (z[row] + 1) % n_groups, weights.max()
    change = np.abs(losses() - before).max()
    assert 0 < change <= (bounds.gradient_beta or bounds.beta) * (1 + 1e-6)


def test_a_search_for_rates_has_no_beta_and_stays_within_what_is_reported():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=200)
    X, y = rng.normal(4 * z - 2)[:, np.newaxis], z ^ (rng.random(200) < 0.05)
    model = StableFairRidgeClassifier(kernel="linear", alpha=1, max_gap=0.05)
    with warnings.catch_warnings(action="ignore"):
        bounds = model.fit(X, y, sensitive_features=z).stability_
    assert bounds.beta is None and bounds.generalization_bound().value is None
    assert 0.5 < bounds.norm <= bounds.norm_bound  # no plain fit's norm exceeds 0.5
    assert (1 + np.abs(model.decision_function(X)).max()) ** 2 <= bounds.max_loss


def counter_example(n):
    y = np.repeat([1, -1], n // 2)
    return 1.0 * y[:, np.newaxis], y, np.arange(n) % 2


LINEAR = {"kernel": "linear", "alpha": 0.5, "fit_intercept": False, "tol": 1e-12}


@pytest.mark.parametrize("n", [40, 400])
@pytest.mark.parametrize("threshold", [0, 0.001, 0.1])
def test_the_counter_example_to_the_published_bound(n, threshold):
    X, y, z = counter_example(n)
    model = StableFairSVC(covariance_threshold=threshold, **LINEAR)
    assert_allclose(model.fit(X, y, sensitive_features=z).coef_, 1)
    beta = model.stability_.beta
    z[0] = 1
    after = model.fit(X, y, sensitive_features=z).coef_.item()
    assert after == pytest.approx(min(1, threshold * n), abs=1e-9)
    assert beta is None if threshold == 0 else 1 - after <= beta
    assert threshold == 0.1 or 1 - after > 2 / n  # what the paper claims


def test_a_reference_sample_mends_the_counter_example():
    X, y, z = counter_example(40)
    model = StableFairSVC(covariance_threshold=0, reference=(X, z.copy()), **LINEAR)
    z[0] = 1
    assert_allclose(model.fit(X, y, sensitive_features=z).coef_, 1)
    assert model.stability_.beta == pytest.approx(2 / 40)


def test_beta_is_attained():
    X, y, _ = counter_example(40)
    model = StableFairSVC(constraint=None, **{**LINEAR, "alpha": 2})
    before = model.fit(X, y).coef_.item()
    y[0] = -1
    assert before - model.fit(X, y).coef_.item() == pytest.approx(model.stability_.beta)


def test_the_intercept_is_stable():
    y = np.repeat([1, -1], [21, 20])
    model = StableFairSVC(constraint=None, alpha=0.1)
    before = model.fit(np.zeros((41, 1)), y).decision_function([[0]])
    after = model.fit(np.zeros((41, 1)), -y).decision_function([[0]])
    assert 0 < before - after <= model.stability_.beta + 1e-9 < 0.5


def test_constants(machine, loss):
    X, y, z = biased(200)
    alpha, kappa, at_zero = 0.3, np.sqrt(5), LOSSES[loss](0)
    B = min(np.sqrt(at_zero / (2 * alpha)), kappa / (2 * alpha))
    sigma = 1
    if loss == "squared":
        B = 1 / (2 * np.sqrt(alpha))
        sigma = 2 * kappa * B + 2
    base = sigma * kappa / (alpha * 200)
    moves = [
        ({"constraint": None}, base),
        (
            {"covariance_threshold": 1},
            base + np.sqrt(kappa / 100 * B * at_zero / alpha),
        ),
        ({"covariance_threshold": 1e-4}, 2 * B),
        ({"covariance_penalty": 2}, base + 4 * kappa**2 * B / (alpha * 200)),
    ]
    for params, move in moves:
        model = machine(alpha=alpha, intercept_scaling=2, **params)
        bounds = model.fit(X, y, sensitive_features=z).stability_
        assert_allclose(
            [bounds.sigma, bounds.kappa, bounds.norm_bound, bounds.beta],
            [sigma, kappa, B, sigma * kappa * move],
        )
        assert bounds.gradient_beta is None


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"gamma": "scale"}, "gamma='scale'"),
        ({"class_weight": "balanced"}, "class_weight='balanced'"),
        ({"n_components": 20}, "Nyström"),
        ({"max_gap": 0.1}, "max_gap"),
        ({"constraint": "error_rate"}, "not convex"),
        ({"covariance_threshold": 0}, "covariance_threshold=0"),
        ({"kernel": "poly", "degree": 1, "coef0": -1e-9}, "indefinite"),
    ],
)
def test_no_bound_where_a_setting_voids_it(machine, params, reason):
    X, y, z = biased()
    bounds = machine(alpha=0.01, **params).fit(X, y, sensitive_features=z).stability_
    assert bounds.beta is bounds.case is bounds.gradient_beta is None
    assert reason in bounds.reason
    assert reason in str(bounds)
    assert bounds.vacuous
    assert (
        bounds.generalization_bound().value is bounds.excess_risk_bound().value is None
    )


def test_no_bound_without_convergence():
    X, y, z = biased(2000)
    with pytest.warns(ConvergenceWarning, match="duality gap.*max_iter"):
        model = StableFairSVC(max_iter=1).fit(X, y, sensitive_features=z)
    assert model.stability_.beta is None


def test_the_solver_error_covers_the_distance_to_the_optimum():
    X, y, _ = biased(2000)
    rough = StableFairSVC(constraint=None, tol=0.05).fit(X, y)
    exact = StableFairSVC(constraint=None, tol=1e-9).fit(X, y)
    distance = np.abs(rough.decision_function(X) - exact.decision_function(X)).max()
    assert 1e-3 < distance < rough.stability_.solver_error


def test_a_domain_taken_from_the_rows_is_named():
    X, y, z = biased()

    def bounds(**params):
        model = StableFairRidgeClassifier(**params)
        return model.fit(X, y, sensitive_features=z).stability_

    longest = np.linalg.norm(X, axis=1).max()
    assert bounds().conditions == bounds(kernel=RBF()).conditions == ()
    assert "max_norm" in bounds(kernel="linear").conditions[0]
    assert bounds(kernel="linear").kappa == pytest.approx(np.hypot(longest, 1))
    assert bounds(kernel=DotProduct()).conditions
    stated = bounds(kernel="poly", max_norm=6, coef0=1)
    assert (stated.kappa, stated.conditions) == (np.sqrt(13**3 + 1), ())
    assert "sensitive_range" in bounds(sensitive_type="continuous").conditions[0]
    assert not bounds(sensitive_type="continuous", sensitive_range=(0, 2)).conditions
    with pytest.raises(ValueError, match="max_norm=1, but a row"):
        bounds(kernel="linear", max_norm=1)
    with pytest.raises(ValueError, match="sensitive_range.*runs from 0 to 1"):
        bounds(sensitive_type="continuous", sensitive_range=(0, 0.5))


def test_risk_bounds_and_the_suggested_alpha():
    (X, y, _), (X_new, y_new, _) = biased(40_000), biased(40_000, seed=1)
    X, X_new = (np.tanh(rows[:, 1:2]) for rows in (X, X_new))
    model = StableFairSVC(kernel="linear", alpha=0.1, constraint=None, max_norm=1)
    bounds = model.fit(X, y).stability_
    risk = LOSSES["hinge"](y * model.decision_function(X)).mean()
    beta, most = 2 / 4000, 1 + np.sqrt(10)
    bound = bounds.generalization_bound(0.9)
    deviation = (80_000 * beta + most) * np.sqrt(np.log(10) / 80_000)
    assert bound.value == pytest.approx(risk + beta + deviation)
    assert not bound.vacuous
    assert LOSSES["hinge"](y_new * model.decision_function(X_new)).mean() < bound.value
    assert bounds.excess_risk_bound(2).value == pytest.approx(beta + 0.4)

    best = bounds.suggest_alpha(2)
    excess = [
        model.set_params(alpha=a).fit(X, y).stability_.excess_risk_bound(2).value
        for a in (0.8 * best, best, 1.2 * best)
    ]
    assert excess[1] == min(excess) == pytest.approx(4 * np.sqrt(2) / 200)


def test_a_flexible_model_on_few_rows_admits_that_its_bound_is_vacuous():
    X_new, _, z_new = biased(2000, seed=99)
    held_out = []
    for seed in range(20):
        X, y, z = biased(200, seed)
        model = StableFairLogisticRegression(gamma=2).fit(X, y, sensitive_features=z)
        assert np.abs(model.constraint_values_).max() <= 0.01 + 1e-6
        assert model.stability_.vacuous
        assert model.stability_.generalization_bound().vacuous
        assert "vacuous" in str(model.stability_)
        held_out.append(abs(np.cov(z_new, model.decision_function(X_new))[0, 1]))
    assert np.mean(held_out) > 0.02  # the constraint is on the training rows only


def test_risk_bounds_need_a_beta_that_holds_for_every_sample():
    X, y, z = biased()
    by_class = StableFairSVC(constraint="equal_opportunity").fit(
        X, y, sensitive_features=z
    )
    weighted = StableFairSVC(constraint=None).fit(X, y, sample_weight=1 + z)
    for model in (by_class, weighted):
        assert model.stability_.beta > 0
        assert model.stability_.generalization_bound().value is None
    assert weighted.stability_.n_samples == pytest.approx(60)
