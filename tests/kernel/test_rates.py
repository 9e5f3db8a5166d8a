"""``max_gap`` and disparate mistreatment, which solve many convex problems."""

import numpy as np
import pytest
from fairlearn import metrics as fair
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from benchmarks.group_limits import applicants, on_new_rows
from sklearn_fairda import StableFairLogisticRegression, StableFairRidgeClassifier
from sklearn_fairda.exceptions import DegenerateModelWarning
from sklearn_fairda.metrics import group_gap, group_ratio

from .problems import biased

GAPS = {
    "demographic_parity": fair.demographic_parity_difference,
    "equal_opportunity": fair.true_positive_rate_difference,
    "equalized_odds": fair.equalized_odds_difference,
    "false_positive_rate": fair.false_positive_rate_difference,
    "false_negative_rate": fair.false_negative_rate_difference,
}


@pytest.mark.parametrize("constraint", GAPS)
@pytest.mark.parametrize(("kernel", "n_groups"), [("linear", 2), ("rbf", 3)])
def test_max_gap_holds_on_the_training_rows(machine, constraint, kernel, n_groups):
    X, y, z = biased(450, n_groups=n_groups)
    X[:, 0] = z + 0.3 * X[:, 0]  # a close proxy, on which the plain model leans
    y = (y > 0).astype(int)
    model = machine(kernel=kernel, alpha=2e-3, constraint=constraint, max_gap=0.03)
    model.set_params(margin=constraint == "equalized_odds")
    predictions = model.fit(X, y, sensitive_features=z).predict(X)
    gap = GAPS[constraint](y, predictions, sensitive_features=z)
    assert gap <= 0.03
    assert model.gap_ == pytest.approx(gap)

    plain = model.set_params(constraint=None, max_gap=None).fit(X, y).predict(X)
    assert group_gap(y, plain, sensitive_features=z, constraint=constraint) > 0.05
    assert np.mean(predictions == y) > np.mean(plain == y) - 0.12


def test_max_gap_moves_no_further_than_it_must(machine):
    X, y, z = biased(1000)
    plain = machine(kernel="linear", constraint=None).fit(X, y, sensitive_features=z)
    model = machine(kernel="linear", max_gap=0.1, margin=False).fit(
        X, y, sensitive_features=z
    )
    assert 0.08 < model.gap_ <= 0.1 < plain.gap_
    model.set_params(max_gap=0.9).fit(X, y, sensitive_features=z)
    assert_allclose(model.coef_, plain.coef_)


def test_max_gap_with_three_classes_is_about_the_predictions(machine):
    X, y, z = biased(600)
    labels = (y > 0) * (1 + (X[:, 2] > 0))
    model = machine(kernel="linear", alpha=1e-3, max_gap=0.03)
    predictions = model.fit(X, labels, sensitive_features=z).predict(X)
    rates = [np.bincount(predictions[z == g]) / np.sum(z == g) for g in (0, 1)]
    assert np.ptp(rates, axis=0).max() == pytest.approx(model.gap_)
    assert model.gap_ <= 0.03
    assert np.mean(predictions == labels) > 0.65


def test_a_gap_that_cannot_be_met_is_reported(monkeypatch):
    # Without an intercept, one feature that is the group leaves only a sign to choose.
    # A long search can round the coefficient to exactly 0, which meets any limit.
    monkeypatch.setattr("sklearn_fairda._kernel._rate_search._MOST_STEPS", 3)
    z = np.arange(40) % 2
    model = StableFairRidgeClassifier(kernel="linear", fit_intercept=False, max_gap=0.1)
    with pytest.warns(ConvergenceWarning, match="did not meet max_gap=0.1"):
        model.fit(2.0 * z[:, np.newaxis] - 1, z, sensitive_features=z)
    assert model.gap_ == 1


def lowest_ratio(selected, z):
    rates = [selected[z == group].mean() for group in np.unique(z)]
    return min(rates) / max(rates)


@pytest.mark.parametrize("pos_label", ["deny", "approve"])
@pytest.mark.parametrize("constraint", ["demographic_parity", "equal_opportunity"])
def test_min_ratio_is_about_the_favourable_label(machine, pos_label, constraint):
    X, y, z = biased(900, n_groups=3)
    # "approve" sorts first, and is the rarer label.
    y = np.where((y > 0) & (X[:, 2] > -0.5), "approve", "deny")
    rows = (y == pos_label) | (constraint == "demographic_parity")
    model = machine(kernel="linear", alpha=1e-3, constraint=None)
    plain = model.fit(X, y).predict(X)
    limit = (1 + lowest_ratio(plain[rows] == pos_label, z[rows])) / 2

    model.set_params(constraint=constraint, min_ratio=limit, pos_label=pos_label)
    said = model.fit(X, y, sensitive_features=z).predict(X)
    assert model.ratio_ == pytest.approx(lowest_ratio(said[rows] == pos_label, z[rows]))
    assert limit <= model.ratio_ < 1
    assert np.mean(said == y) > np.mean(plain == y) - 0.03
    assert model.stability_.beta is None and "min_ratio" in model.stability_.reason


def test_a_gap_and_a_ratio_both_hold():
    X, y, z = biased(900)
    model = StableFairRidgeClassifier(kernel="linear")
    for max_gap, min_ratio in [(0.02, 0.5), (0.5, 0.95)]:
        model.set_params(max_gap=max_gap, min_ratio=min_ratio)
        said = model.fit(X, y, sensitive_features=z).predict(X)
        assert (
            fair.demographic_parity_difference(y, said, sensitive_features=z) <= max_gap
        )
        assert fair.demographic_parity_ratio(y, said, sensitive_features=z) >= min_ratio


@pytest.mark.parametrize(
    "limit", [{"covariance_threshold": 0.002}, {"min_ratio": 0.95}]
)
def test_naming_the_first_class_mirrors_the_model(limit):
    X, y, z = biased(300)
    model = StableFairRidgeClassifier(constraint="equal_opportunity", **limit)
    mirrored = model.fit(X, -y, sensitive_features=z).decision_function(X)
    model.set_params(pos_label=-1).fit(X, y, sensitive_features=z)
    assert_allclose(model.decision_function(X), -mirrored, atol=1e-6)


@pytest.mark.parametrize("limit", [{"covariance_threshold": 0.0}, {"min_ratio": 0.9}])
def test_of_three_classes_a_label_limits_only_its_own(limit):
    X, y, z = biased(600)
    labels = (y > 0) * (1 + (X[:, 2] > 0))
    model = StableFairRidgeClassifier(kernel="linear", pos_label=2, **limit)
    model.fit(X, labels, sensitive_features=z)
    plain = StableFairRidgeClassifier(kernel="linear", constraint=None).fit(X, labels)
    assert_allclose(model.coef_[:2], plain.coef_[:2])
    assert model.ratio_ == pytest.approx(lowest_ratio(model.predict(X) == 2, z))
    assert model.ratio_ >= limit.get("min_ratio", 0)
    assert model.ratio_ > lowest_ratio(plain.predict(X) == 2, z) + 0.1


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_attributes_describe_the_model_whose_cutoff_was_moved(kernel):
    X, y, z = biased(400, n_groups=8)
    model = StableFairRidgeClassifier(kernel=kernel, alpha=0.01, max_gap=0.1)
    scores = model.fit(X, y, sensitive_features=z).decision_function(X)
    if kernel == "linear":
        norm = np.sum(model.coef_**2)
    else:
        norm = model.dual_coef_ @ (scores - model.intercept_)
    norm += model.intercept_**2
    assert_allclose(model.objective_, np.mean((scores - y) ** 2) + 0.01 * norm)
    assert_allclose(
        model.constraint_values_[0, 0], np.cov(z == 0, scores, ddof=0)[0, 1]
    )


def test_twenty_groups_of_adult_meet_the_gap_in_few_rounds(machine, real_data):
    X, _, y, _ = real_data.adult()
    X, y = X[:2500], y[:2500]
    decile = X["age"].rank(method="first").to_numpy(int) * 10 // 2501
    z = 2 * decile + X["sex"].to_numpy(int)
    model = machine(kernel="linear", max_gap=0.05, margin=False).fit(
        X, y, sensitive_features=z
    )
    said = model.predict(X)
    assert GAPS["demographic_parity"](y, said, sensitive_features=z) <= 0.05
    assert np.mean(said == y) > np.mean(y == 0) + 0.01
    assert model.n_iter_ < 1000


def unequal_errors(n=300):
    rng = np.random.default_rng(0)
    z, y = rng.integers(2, size=n), rng.choice([-1, 1], n)
    # The first feature serves only group 1, and the second both, less well.
    X = np.column_stack([y * (2 * z - 0.2), 0.8 * y]) + rng.normal(size=(n, 2))
    return X, y, z


def mistreatment(scores, y, z, constraint):
    rows = {"error_rate": y != 0, "false_positive_rate": y < 0}.get(constraint, y > 0)
    return np.mean(((z - z[rows].mean()) * np.minimum(0, y * scores))[rows])


@pytest.mark.parametrize(
    "constraint", ["error_rate", "false_positive_rate", "false_negative_rate"]
)
@pytest.mark.parametrize("threshold", [0, 0.005])
def test_mistreatment_is_bounded(machine, constraint, threshold):
    X, y, z = unequal_errors()
    model = machine(kernel="linear", alpha=1e-3, constraint=None).fit(X, y)
    assert abs(mistreatment(model.decision_function(X), y, z, constraint)) > 0.01
    model.set_params(constraint=constraint, covariance_threshold=threshold)
    scores = model.fit(X, y, sensitive_features=z).decision_function(X)
    value = mistreatment(scores, y, z, constraint)
    assert abs(value) == pytest.approx(threshold, abs=2e-6)
    assert_allclose(model.constraint_values_, [[value]], atol=1e-9)
    assert model.score(X, y) > 0.6


def test_mistreatment_reaches_the_optimum_of_a_general_solver():
    X, y, z = unequal_errors()
    model = StableFairLogisticRegression(
        kernel="linear", alpha=1e-3, constraint="error_rate", covariance_threshold=0.02
    )
    model.fit(X, y, sensitive_features=z)
    features = np.column_stack([X, np.ones(len(X))])
    expected = minimize(
        lambda w: np.logaddexp(0, -y * (features @ w)).mean() + 1e-3 * w @ w,
        [0.5, 0.5, 0],
        constraints={
            "type": "ineq",
            "fun": lambda w: 0.02 - abs(mistreatment(features @ w, y, z, "error_rate")),
        },
        tol=1e-10,
    )
    assert_allclose(model.objective_, expected.fun, rtol=1e-4)


def test_mistreatment_with_three_groups_and_a_kernel(machine):
    X, y, z = biased(150, n_groups=3)
    model = machine(alpha=0.01, constraint="false_positive_rate")
    model.set_params(covariance_threshold=0.002).fit(X, y, sensitive_features=z)
    scores = model.decision_function(X)
    values = [mistreatment(scores, y, z == g, "false_positive_rate") for g in range(3)]
    assert np.abs(values).max() == pytest.approx(0.002, abs=2e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("constraint", [*GAPS, "error_rate"])
def test_the_reported_gap_and_ratio_are_those_of_the_metrics(constraint, n_classes):
    X, y, z = unequal_errors()
    y = (y > 0) * (1 + (X[:, 1] > 1) * (n_classes - 2))
    model = StableFairRidgeClassifier(constraint=constraint, covariance_threshold=1)
    said = model.fit(X, y, sensitive_features=z).predict(X)
    side = {"sensitive_features": z, "constraint": constraint}
    assert model.gap_ == pytest.approx(group_gap(y, said, **side))
    assert model.ratio_ == pytest.approx(group_ratio(y, said, **side))


def test_a_model_that_selects_nobody_has_no_ratio():
    X, _, z = biased(200)
    model = StableFairRidgeClassifier(kernel="linear", min_ratio=0.8)
    with pytest.warns(DegenerateModelWarning):
        model.fit(X, np.arange(200) < 4, sensitive_features=z)
    assert model.gap_ == 0 and np.isnan(model.ratio_)


def test_max_gap_carries_over_to_new_rows_of_adult(real_data):
    X, X_test, y, y_test = real_data.adult()
    model = StableFairLogisticRegression(kernel="linear", max_gap=0.02)
    predictions = model.fit(X, y, sensitive_features=X["sex"]).predict(X_test)
    gap = GAPS["demographic_parity"](
        y_test, predictions, sensitive_features=X_test["sex"]
    )
    assert gap <= 0.03
    assert np.mean(predictions == y_test) > 0.82


def test_a_model_that_overfits_its_rates_keeps_the_limit_on_new_rows():
    model = StableFairRidgeClassifier(constraint="equal_opportunity", max_gap=0.15)
    broken, inside, score, _ = on_new_rows(model, 2, 0, range(3), 1000, n_pool=5000)
    assert broken < 0.15 and inside > 0.85 and score > 0.68
    assert model.gap_ <= 0.15


def test_the_drift_of_false_negatives_mirrors_that_of_true_positives():
    X, _, y, z = applicants(500, 2, 0, seed=0)
    scores = [
        StableFairRidgeClassifier(constraint=constraint, max_gap=0.2)
        .fit(X, y, sensitive_features=z)
        .decision_function(X)
        for constraint in ("equal_opportunity", "false_negative_rate")
    ]
    assert_allclose(*scores, atol=1e-4)
