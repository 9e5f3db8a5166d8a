from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import pdist
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_fairda import LaplacianFairClassifier, LaplacianFairRegressor
from sklearn_fairda.bounds import extrapolation_map
from sklearn_fairda.datasets import make_covariate_shift, make_factor_model
from sklearn_fairda.distances import ProtectedAttributeMetric, SubspaceMetric
from sklearn_fairda.exceptions import MissingSideDataWarning

from . import reference
from .reference import GRAPHS, KINDS, shifted

PAPER = {"standardize": False, "fit_intercept": False}


@pytest.mark.parametrize("weight", [1.0, 30.0])
def test_fit_minimises_the_pairwise_objective(weight: float) -> None:
    rng = np.random.default_rng(0)
    X, X_target = rng.normal(size=(12, 2)), rng.normal(1.0, size=(7, 2))
    y = X @ [2.0, -1.0] + rng.normal(size=12)
    nodes = np.vstack([X, X_target])

    def objective(theta: np.ndarray) -> float:
        w, b = theta[:2], theta[2]
        roughness = sum(  # f'Lf counts each unordered pair once
            np.exp(-0.5 * (u - v) @ (u - v)) * (u @ w - v @ w) ** 2
            for u, v in combinations(nodes, 2)
        )
        return np.mean((X @ w + b - y) ** 2) + weight * roughness / len(nodes) ** 2

    model = LaplacianFairRegressor(
        penalty_weight=weight,
        alpha=0.0,
        n_neighbors=None,
        graph_gamma=0.5,
        normalize_graph=False,
        standardize=False,
    )
    model.fit(X, y, X_target=X_target)

    expected = minimize(objective, np.zeros(3), tol=1e-10).x
    assert_allclose([*model.coef_, model.intercept_], expected, atol=1e-5)
    assert not np.allclose(model.coef_, LinearRegression().fit(X, y).coef_, atol=0.01)


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("edges", ["all", "cross"])
@pytest.mark.parametrize("normalize", [True, False])
def test_kernel_fit_solves_the_dual_system(graph, kind, edges, normalize):
    X, y, X_target = shifted()
    nodes, n_source = np.vstack([X, X_target]), 20 if edges == "cross" else None
    W = reference.weights(nodes, graph_gamma=0.3, n_source=n_source, **graph)
    L = reference.laplacian(W, kind)
    if normalize:
        L *= (2 * 20 * 12 if n_source else 32 * 31) / reference.off_diagonal_sum(L)
    M = L / (2 * 20 * 12 if n_source else 32**2)
    K, J = rbf_kernel(nodes, gamma=0.4), np.eye(20, 32)
    dual = np.linalg.solve(J.T @ J @ K / 20 + 9 * M @ K + 0.01 * np.eye(32), y @ J / 20)

    model = LaplacianFairRegressor(
        kernel="rbf", gamma=0.4, alpha=0.01, penalty_weight=9, graph_gamma=0.3, **graph
    )
    model.set_params(laplacian=kind, edges=edges, normalize_graph=normalize)
    model.set_params(**PAPER)
    predicted = model.fit(X, y, X_target=X_target).predict(nodes + 0.2)
    assert_allclose(predicted, rbf_kernel(nodes + 0.2, nodes, 0.4) @ dual, atol=1e-8)
    plain = model.set_params(penalty_weight=0).fit(X, y).predict(nodes + 0.2)
    assert np.abs(plain - predicted).max() > 1e-3


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_features", [3, 50])
def test_linear_fit_with_weights_outputs_and_a_metric(kind, n_features):
    X, y, X_target = shifted(n_features=n_features)
    Y, weights = np.column_stack([y, X[:, 1] ** 2]), np.arange(20.0) % 3
    rows = np.arange(20).repeat(weights.astype(int))
    nodes, n = np.vstack([X[rows], X_target]), len(rows)
    W = reference.weights(nodes[:, 1:], graph_gamma=0.02)
    A = np.column_stack([nodes, np.ones(len(nodes))])
    fit = A[:n].T / n
    ridge = np.diag([0.1] * n_features + [0])
    roughness = A.T @ reference.laplacian(W, kind) @ A / len(nodes) ** 2
    expected = np.linalg.solve(fit @ A[:n] + 5 * roughness + ridge, fit @ Y[rows])

    model = LaplacianFairRegressor(
        penalty_weight=5,
        alpha=0.1,
        fair_metric=SubspaceMetric(np.eye(1, n_features)),
        n_neighbors=None,
        graph_gamma=0.02,
        laplacian=kind,
        normalize_graph=False,
    ).fit(X, Y, X_target=(X_target[:5], X_target[5:]), sample_weight=weights)
    assert_allclose(np.vstack([model.coef_.T, model.intercept_]), expected, atol=1e-8)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "laplacian"])
def test_no_penalty_is_ridge(kernel):
    X, y, X_target = shifted()
    shared = {"kernel": kernel, "gamma": 0.3, "coef0": 1.0}
    peer = Ridge(0.2) if kernel == "linear" else KernelRidge(0.2, **shared)
    model = LaplacianFairRegressor(penalty_weight=0, alpha=0.01, **shared)
    model.set_params(fit_intercept="auto").fit(X, y, X_target=X_target)
    peer = make_pipeline(StandardScaler(with_mean=False), peer).fit(X, y)
    assert_allclose(model.predict(X_target), peer.predict(X_target))


def test_free_values_extend_by_the_extrapolation_map():
    X, y, X_target = shifted()

    def identity(A, B):
        return (A[:, None] == B).all(axis=2)

    model = LaplacianFairRegressor(kernel=identity, alpha=0, **PAPER)
    model.fit(X, y, X_target=X_target)
    extended = extrapolation_map(X, X_target, standardize=False) @ model.predict(X)
    assert_allclose(model.predict(X_target), extended)


@pytest.mark.parametrize("change", [{"kernel": RBF(1.0)}, {"n_components": 32}])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("kind", KINDS[:2])
def test_other_forms_of_one_kernel_agree(change, fit_intercept, kind):
    X, y, X_target = shifted()
    y = np.column_stack([y, X[:, 0]])
    model = LaplacianFairRegressor(
        kernel="rbf",
        gamma=0.5,
        fit_intercept=fit_intercept,
        laplacian=kind,
        standardize=False,
    )
    expected = model.fit(X, y, X_target=X_target).predict(X + 0.1)
    model.set_params(**change).fit(X, y, X_target=X_target)
    assert_allclose(model.predict(X + 0.1), expected, atol=1e-7)


def test_precomputed_kernel_brings_its_own_distance():
    X, y, X_target = shifted()
    nodes, weights = np.vstack([X, X_target]), np.repeat([1, 0], [20, 12])
    model = LaplacianFairRegressor(**PAPER)
    expected = model.fit(X, y, X_target=X_target).predict(X + 1)
    model.set_params(kernel="precomputed")
    model.fit(nodes @ nodes.T, np.resize(y, 32), sample_weight=weights)
    assert_allclose(model.predict((X + 1) @ nodes.T), expected)
    assert np.isfinite(cross_val_score(model, X @ X.T, y, cv=2)).all()
    with pytest.raises(ValueError, match="X_target.*need features"):
        model.fit(X @ X.T, y, X_target=X_target @ X.T)


@pytest.mark.parametrize("kernel", ["sigmoid", lambda A, B: -A @ B.T])
def test_an_indefinite_kernel_is_refused(kernel):
    with pytest.raises(ValueError, match="positive semi-definite"):
        LaplacianFairRegressor(kernel=kernel).fit(*shifted()[:2])


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("n_components", [None, 100])
def test_defaults_remove_nine_tenths_of_the_target_error(seed, n_components):
    data = make_covariate_shift(random_state=seed)
    model = LaplacianFairRegressor(
        kernel="rbf",
        fair_metric=SubspaceMetric(data.directions),
        n_components=n_components,
        random_state=0,
    )

    def error():
        model.fit(data.X, data.y, X_target=data.X_target)
        return np.mean((model.predict(data.X_target) - data.y_target) ** 2)

    fair = error()
    model.set_params(penalty_weight=0)
    assert fair < error() / 10


@pytest.mark.parametrize("graph", [{"n_neighbors": 3}, {"n_neighbors": None}])
def test_variants_are_nodes_tied_to_their_originals(graph):
    X, y, _ = shifted()
    variants = [[row + np.array([0, 0, 9])] * (i % 2) for i, row in enumerate(X)]
    nodes = np.vstack([X, X[1::2] + np.array([0, 0, 9])])
    W = reference.weights(nodes, graph_gamma=1, **graph)
    W[range(1, 20, 2), range(20, 30)] = W[range(20, 30), range(1, 20, 2)] = 1
    roughness = nodes.T @ reference.laplacian(W) @ nodes / 30**2
    model = LaplacianFairRegressor(
        alpha=0, graph_gamma=1, normalize_graph=False, **PAPER, **graph
    ).fit(X, y, X_counterfactual=variants)
    assert_allclose(model.coef_, np.linalg.solve(X.T @ X / 20 + roughness, y @ X / 20))


def test_scale_is_the_mean_squared_edge_and_ignores_the_units():
    X, y, _ = shifted()
    model = LaplacianFairRegressor(n_neighbors=None, radius=2.0, alpha=0).fit(X, y)
    lengths = pdist(X / X.std(axis=0))
    assert model.graph_gamma_ == pytest.approx(1 / np.mean(lengths[lengths < 2] ** 2))
    expected = model.set_params(radius=None, n_neighbors=5).fit(X, y).predict(X)
    for other in (X * 1e-9, X * 1e9, X + 1e7):
        assert_allclose(model.fit(other, y).predict(other), expected, atol=1e-6)


def test_collinear_and_constant_features_need_no_alpha():
    X, y, _ = shifted()
    wide = np.column_stack([X, X[:, 0], np.full(20, 0.1)])
    model = LaplacianFairRegressor(alpha=0, penalty_weight=0).fit(wide, y)
    assert_allclose(model.predict(wide), LinearRegression().fit(X, y).predict(X))


def test_cross_edges_without_a_target_warn_and_give_the_plain_model():
    X, y, _ = shifted()
    with pytest.warns(MissingSideDataWarning, match="X_target"):
        model = LaplacianFairRegressor(edges="cross", alpha=0).fit(X, y)
    assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_)


def labels_of(y, n_classes):
    return y.argsort().argsort() * n_classes // len(y)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, {0: 3.0}])
def test_classifier_without_penalty_is_logistic_regression(n_classes, class_weight):
    X, y, X_target = shifted(60)
    labels = labels_of(y, n_classes)
    total = np.where(labels == 0, 3 if class_weight else 1, 1).sum()
    peer = LogisticRegression(C=1 / (0.02 * total), class_weight=class_weight, tol=1e-9)
    model = LaplacianFairClassifier(
        penalty_weight=0, alpha=0.01, class_weight=class_weight, standardize=False
    )
    assert_allclose(
        model.fit(X, labels).predict_proba(X_target),
        peer.fit(X, labels).predict_proba(X_target),
        atol=1e-5,
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_kernel_classifier_minimises_its_objective(n_classes):
    X, y, X_target = shifted(12, 5)
    labels, nodes = labels_of(y, n_classes), np.vstack([X, X_target])
    L = reference.laplacian(reference.weights(nodes, graph_gamma=0.3, n_neighbors=3))
    inverse = np.linalg.inv(rbf_kernel(nodes, gamma=1.0))

    def objective(flat):
        F = flat.reshape(17, -1)
        logits = F[:12] if n_classes > 2 else np.column_stack([np.zeros(12), F[:12]])
        loss = np.mean(logsumexp(logits, axis=1) - logits[range(12), labels])
        return loss + np.trace(F.T @ (2 * L / 17**2 + 0.01 * inverse) @ F)

    expected = minimize(
        objective, np.zeros(17 * (1 if n_classes == 2 else 3)), tol=1e-9
    )
    model = LaplacianFairClassifier(
        kernel="rbf",
        gamma=1.0,
        alpha=0.01,
        penalty_weight=2,
        n_neighbors=3,
        graph_gamma=0.3,
        normalize_graph=False,
        **PAPER,
    ).fit(X, labels, X_target=X_target)
    assert_allclose(model.decision_function(nodes).ravel(), expected.x, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_default_classifier_treats_counterfactuals_more_alike(seed):
    data = make_factor_model(600, random_state=seed)
    model = LaplacianFairClassifier(fair_metric=ProtectedAttributeMetric())

    def gap():
        model.fit(data.X, data.y, sensitive_features=data.sensitive_features)
        pair = map(model.decision_function, (data.X, data.X_counterfactual))
        return np.abs(np.subtract(*pair)).mean()

    fair = gap()
    assert_array_equal(model.predict(data.X), model.predict_proba(data.X).argmax(1))
    assert model.score(data.X, data.relevant) > 0.95
    model.set_params(penalty_weight=0)
    assert fair < gap() / 2


def test_classifier_warns_when_it_stops_early():
    X, y, _ = shifted()
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        LaplacianFairClassifier(max_iter=1, penalty_weight=0).fit(X, y > 3)
