"""The solutions against a conic solver and against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.svm import SVC, LinearSVC

from sklearn_fairda import (
    StableFairLogisticRegression,
    StableFairRidgeClassifier,
    StableFairSVC,
)

from .problems import LOSSES, biased, conic_optimum, covariance_rows, root_of

CONVEX = ["demographic_parity", "equal_opportunity", "equalized_odds"]
ALPHA = 0.005


def assert_is_optimum(model, loss, X, y, expected):
    """The objective is rebuilt from the public attributes."""
    optimum, optimal_scores = expected
    scores = model.decision_function(X)
    if hasattr(model, "coef_"):
        norm = np.sum(model.coef_**2)
    else:
        gram = rbf_kernel(model.X_fit_, gamma=model.gamma_)
        norm = (model.dual_coef_ @ gram @ model.dual_coef_.T).item()
    norm += model.intercept_[0] ** 2
    penalty = model.covariance_penalty * np.sum(model.constraint_values_**2)
    penalty /= 2 if model.constraint_values_.size > 2 else 1
    objective = LOSSES[loss](y * scores).mean() + model.alpha * norm + penalty
    assert_allclose([objective, model.objective_[0]], optimum, rtol=1e-5)
    assert_allclose(scores, optimal_scores, atol=0.01)


@pytest.mark.parametrize("constraint", CONVEX)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("n_groups", [2, 3])
def test_constrained_optimum(machine, loss, kernel, constraint, n_groups):
    X, y, z = biased(60, n_groups=n_groups)
    model = machine(kernel=kernel, alpha=ALPHA, constraint=constraint)
    model.fit(X, y, sensitive_features=z)

    features = root_of(pairwise_kernels(X, metric=kernel) + 1)
    rows = covariance_rows([z == g for g in range(n_groups)], y, constraint)
    assert_is_optimum(
        model, loss, X, y, conic_optimum(loss, features, y, ALPHA, rows, 0.01)
    )
    values = rows @ model.decision_function(X)
    assert_allclose(np.abs(values).max(), 0.01, atol=1e-6)  # it binds
    reported = values[1::2] if n_groups == 2 else values
    assert_allclose(model.constraint_values_, [reported], atol=1e-9)


@pytest.mark.parametrize("kind", ["crossed", "continuous"])
def test_crossed_and_continuous_attributes(machine, loss, kind):
    X, y, z = biased(60)
    if kind == "crossed":
        other = X[:, 2] > 0
        given = np.column_stack([z, other])
        columns = [(z == a) & (other == b) for a in (0, 1) for b in (0, 1)]
    else:
        given = np.column_stack([3 * X[:, 0] + z, X[:, 1] ** 3])
        columns = given.T
    model = machine(alpha=ALPHA, sensitive_type=kind.replace("crossed", "groups"))
    model.fit(X, y, sensitive_features=given)
    features, rows = root_of(rbf_kernel(X) + 1), covariance_rows(columns, y)
    assert_is_optimum(
        model, loss, X, y, conic_optimum(loss, features, y, ALPHA, rows, 0.01)
    )


@pytest.mark.parametrize("n_groups", [2, 3])
def test_penalty_form(machine, loss, n_groups):
    X, y, z = biased(60, n_groups=n_groups)
    model = machine(alpha=ALPHA, covariance_penalty=4).fit(X, y, sensitive_features=z)
    rows = covariance_rows([z == g for g in range(n_groups)], y)
    features = root_of(rbf_kernel(X) + 1)
    assert_is_optimum(
        model, loss, X, y, conic_optimum(loss, features, y, ALPHA, rows, penalty=2)
    )
    plain = machine(alpha=ALPHA, constraint=None).fit(X, y).decision_function(X)
    assert np.abs(model.constraint_values_).max() < 0.9 * np.abs(rows @ plain).max()


@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_reference_sample(machine, loss, kernel, constraint):
    (X, y, _), (X_ref, y_ref, z_ref) = biased(50), biased(30, seed=1)
    reference = (X_ref, z_ref, y_ref)[: 2 + (constraint == "equalized_odds")]
    model = machine(
        kernel=kernel, alpha=ALPHA, constraint=constraint, reference=reference
    )
    model.fit(X, y)
    features = root_of(pairwise_kernels(np.vstack([X, X_ref]), metric=kernel) + 1)
    rows = np.pad(covariance_rows([z_ref], y_ref, constraint), ((0, 0), (50, 0)))
    assert_is_optimum(
        model, loss, X, y, conic_optimum(loss, features, y, ALPHA, rows, 0.01)
    )


def test_nystroem_solves_the_problem_on_its_landmarks(machine, loss):
    X, y, z = biased()
    model = machine(alpha=ALPHA, n_components=15, random_state=0)
    model.fit(X, y, sensitive_features=z)
    assert model.X_fit_.shape == (15, 3)
    cross = rbf_kernel(X, model.X_fit_)
    gram = cross @ np.linalg.solve(rbf_kernel(model.X_fit_), cross.T)
    rows = covariance_rows([z], y)
    assert_is_optimum(
        model, loss, X, y, conic_optimum(loss, root_of(gram + 1), y, ALPHA, rows, 0.01)
    )
    assert_allclose(
        model.decision_function(X), cross @ model.dual_coef_[0] + model.intercept_
    )


def test_unconstrained_models_are_scikit_learns():
    X, y, _ = biased()
    C = 1 / (2 * ALPHA * len(y))
    plain = {"alpha": ALPHA, "constraint": None, "tol": 1e-12}
    linear = {"kernel": "linear", "fit_intercept": False}
    pairs = [
        (
            StableFairSVC(**plain, **linear),
            LinearSVC(
                C=C, loss="hinge", fit_intercept=False, tol=1e-10, max_iter=10**6
            ),
        ),
        (
            StableFairLogisticRegression(**plain, **linear),
            LogisticRegression(C=C, fit_intercept=False, tol=1e-10),
        ),
        (
            StableFairRidgeClassifier(**plain, fit_intercept=False),
            KernelRidge(alpha=ALPHA * len(y), kernel="rbf"),
        ),
    ]
    for ours, theirs in pairs:
        theirs.fit(X, y)
        expected = getattr(theirs, "decision_function", theirs.predict)(X)
        assert_allclose(ours.fit(X, y).decision_function(X), expected, atol=1e-5)


def test_a_large_intercept_scaling_approaches_svc():
    X, y, _ = biased()
    ours = StableFairSVC(alpha=ALPHA, constraint=None, intercept_scaling=20).fit(X, y)
    theirs = SVC(C=1 / (2 * ALPHA * len(y)), gamma="auto", tol=1e-8).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)


def test_threshold_zero_is_the_projected_kernel(machine):
    X, y, z = biased()
    K, A = rbf_kernel(X), covariance_rows([z], y)
    projected = K - K @ A.T @ np.linalg.pinv(A @ K @ A.T) @ A @ K
    shared = {"alpha": ALPHA, "fit_intercept": False, "tol": 1e-10}
    model = machine(covariance_threshold=0, **shared).fit(X, y, sensitive_features=z)
    plain = machine(kernel="precomputed", constraint=None, **shared).fit(projected, y)
    assert_allclose(
        model.decision_function(X), plain.decision_function(projected), atol=1e-4
    )


def test_all_forms_of_a_kernel_agree(machine):
    (X, y, z), (X_new, _, _) = biased(300), biased(20, seed=1)

    def scores(train, test, **params):
        model = machine(alpha=ALPHA, tol=1e-10, **params)
        return model.fit(train, y, sensitive_features=z).decision_function(test)

    named = scores(X, X_new, gamma=0.5)
    K, K_new = rbf_kernel(X, gamma=0.5), rbf_kernel(X_new, X, gamma=0.5)
    for other in (
        scores(K, K_new, kernel="precomputed"),
        scores(K.astype(np.float32), K_new, kernel="precomputed"),
        scores(X, X_new, kernel=RBF(1.0)),
        scores(X, X_new, kernel=lambda A, B: rbf_kernel(A, B, gamma=0.5)),
        scores(sparse.csr_array(X), sparse.csr_array(X_new), gamma=0.5),
        scores(X, X_new, gamma=0.5, n_components=300),
    ):
        assert_allclose(other, named, atol=1e-3)
    linear = scores(X, X_new, kernel="linear")
    for other in (
        scores(X, X_new, kernel="poly", degree=1, gamma=1),
        scores(sparse.csr_matrix(X), X_new, kernel="linear"),
        scores(X, X_new, kernel="linear", n_components=5),
    ):
        assert_allclose(other, linear, atol=1e-3)


def test_wide_sparse_least_squares_goes_through_the_dual():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((40, 5000)) * (rng.random((40, 5000)) < 0.01))
    y = rng.choice([-1, 1], 40)
    model = StableFairRidgeClassifier(
        kernel="linear", alpha=0.1, constraint=None, fit_intercept=False, tol=1e-14
    )
    expected = Ridge(alpha=4, fit_intercept=False).fit(X.toarray(), y).coef_
    assert_allclose(model.fit(X, y).coef_[0], expected, atol=1e-7)


def test_direct_solve_spans_several_blocks():
    X, y, _ = biased(1100)
    model = StableFairRidgeClassifier(constraint=None, fit_intercept=False).fit(X, y)
    expected = KernelRidge(alpha=0.11, kernel="rbf").fit(X, y).dual_coef_
    assert_allclose(model.dual_coef_[0], expected, atol=1e-7)


@pytest.mark.parametrize("constraint", [*CONVEX, "error_rate"])
def test_weights_act_as_repeated_and_deleted_rows(machine, constraint):
    X, y, z = biased(60, n_groups=3)
    counts = np.arange(60) % 3 * (z != 1)  # a whole group is deleted
    model = machine(alpha=ALPHA, constraint=constraint, gamma="scale", tol=1e-9)
    model.set_params(class_weight="balanced")
    weighted = model.fit(X, y, sensitive_features=z, sample_weight=counts)
    scores, gap = weighted.decision_function(X), weighted.gap_
    rows = np.repeat(np.arange(60), counts)
    model.fit(X[rows], y[rows], sensitive_features=z[rows])
    assert_allclose(scores, model.decision_function(X), atol=1e-3)
    assert gap == pytest.approx(model.gap_)


def test_class_weights_are_scikit_learns():
    X, y, _ = biased()
    shared = {"class_weight": {1: 3.0}, "fit_intercept": False, "tol": 1e-12}
    ours = StableFairLogisticRegression(
        kernel="linear", alpha=ALPHA, constraint=None, **shared
    )
    theirs = LogisticRegression(C=1 / (2 * ALPHA * len(y)), **shared)
    assert_allclose(ours.fit(X, y).coef_, theirs.fit(X, y).coef_, atol=1e-5)


def test_each_class_is_a_constrained_binary_problem(machine):
    X, y, z = biased(120)
    labels = np.array(["a", "b", "c"])[(y > 0) * (1 + (X[:, 2] > 0))]
    model = machine(alpha=ALPHA, constraint="equal_opportunity")
    scores = model.fit(X, labels, sensitive_features=z).decision_function(X)
    assert model.dual_coef_.shape == (3, 120)
    assert (model.predict(X) == model.classes_[scores.argmax(axis=1)]).all()
    for column, label in zip(scores.T, "abc", strict=True):
        model.fit(X, labels == label, sensitive_features=z)
        assert_allclose(column, model.decision_function(X), atol=1e-9)


def test_warm_start_reaches_the_same_optimum_sooner():
    X, y, z = biased(2000)
    cold = StableFairSVC(alpha=1.1e-4).fit(X, y, sensitive_features=z)
    warm = StableFairSVC(warm_start=True).fit(X, y, sensitive_features=z)
    warm.set_params(alpha=1.1e-4).fit(X, y, sensitive_features=z)
    assert_allclose(warm.objective_, cold.objective_, rtol=1e-5)
    assert warm.fit(X, y, sensitive_features=z).n_iter_ == 1 < cold.n_iter_
    warm.fit(X[:50], y[:50], sensitive_features=z[:50])  # other rows: a cold start
    assert warm.dual_coef_.shape == (1, 50)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_rows_far_from_the_origin_and_a_tiny_alpha(machine, loss):
    X, y, z = biased(200)
    X = X * [1, 1, 30] + 20
    model = machine(kernel="linear", alpha=1e-6).fit(X, y, sensitive_features=z)
    features, rows = np.column_stack([X, np.ones(200)]), covariance_rows([z], y)
    expected = conic_optimum(loss, features, y, 1e-6, rows, 0.01)
    assert_is_optimum(model, loss, X, y, expected)
    assert model.n_iter_ < 200
