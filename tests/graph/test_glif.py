import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import expit, logit, softmax
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from sklearn_fairda import (
    GLIFClassifier,
    GLIFRegressor,
    LaplacianFairRegressor,
    glif_smooth,
)
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import ProtectedAttributeMetric, SubspaceMetric
from tests.tables import needs_sklearn_for_polars

from . import reference
from .reference import GRAPHS, KINDS, shifted

X, y, X_new = shifted(30)
OUTPUTS = np.column_stack([y, 1e-6 * X[:, 1], np.zeros(30)])
PROBABILITIES = softmax(X, axis=1)
PAPER = {"graph_gamma": 0.3, "normalize_graph": False, "standardize": False}


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", ["cg", "direct"])
@pytest.mark.parametrize("normalize", [True, False])
def test_smoothing_solves_the_dense_system(graph, kind, solver, normalize):
    L = reference.laplacian(reference.weights(X, graph_gamma=0.3, **graph), kind)
    if normalize:
        L *= 30 / reference.off_diagonal_sum(L)
    expected = np.linalg.solve(np.eye(30) + 4 * L, OUTPUTS)
    options = {"laplacian": kind, "solver": solver, "normalize_graph": normalize}
    options |= {"graph_gamma": 0.3, "standardize": False, **graph}
    smoothed = glif_smooth(OUTPUTS, X, penalty_weight=4, **options)
    assert_allclose((smoothed - expected) / [1, 1e-6, 1], 0, atol=1e-6)
    assert_array_equal(glif_smooth(OUTPUTS, X, penalty_weight=0, **options), OUTPUTS)


@pytest.mark.parametrize("graph", [*GRAPHS[:3], {"n_neighbors": 10}])
def test_many_rows_with_many_features(graph):
    rows = np.random.default_rng(0).normal(size=(600, 8)) * 0.4
    L = reference.laplacian(reference.weights(rows, graph_gamma=0.3, **graph))
    expected = np.linalg.solve(np.eye(600) + L, rows[:, 0])
    assert_allclose(
        glif_smooth(rows[:, 0], rows, **PAPER, **graph), expected, atol=1e-7
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("probabilities", [False, True])
def test_equals_infairness(probabilities):
    import torch
    from inFairness.distances import SensitiveSubspaceDistance
    from inFairness.postprocessing import GraphLaplacianIF

    direction, distance = np.array([[1.0, 2.0, 0.0]]), SensitiveSubspaceDistance()
    distance.fit(torch.tensor(direction.T).float())
    peer = GraphLaplacianIF(distance, is_output_probas=probabilities)
    peer.add_datapoints(torch.tensor(X).float(), torch.tensor(PROBABILITIES).float())
    smoothed = glif_smooth(
        PROBABILITIES,
        X,
        probabilities=probabilities,
        penalty_weight=2,
        fair_metric=SubspaceMetric(direction),
        n_neighbors=None,
        radius=1.1,
        **PAPER,
    )
    assert_allclose(smoothed, peer.postprocess("exact", 2, 0.3, 1.1).y_solution, 1e-4)
    assert np.abs(smoothed - PROBABILITIES).max() > 0.1


@pytest.mark.parametrize("solver", ["cg", "direct"])
def test_means_are_kept_and_a_large_weight_leaves_only_those_of_components(solver):
    apart = X + 100 * (np.arange(30) >= 10)[:, None]
    options = {
        "n_neighbors": None,
        "radius": 20,
        "solver": solver,
        "standardize": False,
    }
    assert glif_smooth(y, apart, **options).mean() == pytest.approx(y.mean())
    means = np.repeat([y[:10].mean(), y[10:].mean()], [10, 20])
    assert_allclose(glif_smooth(y, apart, penalty_weight=1e8, **options), means, 1e-6)


def test_each_smoothed_distribution_minimises_its_kl_objective():
    P = glif_smooth(PROBABILITIES, X, probabilities=True, n_neighbors=None, **PAPER)
    W = reference.weights(X, graph_gamma=0.3) - np.eye(30)
    # The gradient in p of KL(p‖q) + Σ W KL(p‖p_j) is constant over the classes.
    gradient = np.log(P / PROBABILITIES) + W.sum(1)[:, None] * np.log(P) - W @ np.log(P)
    assert_allclose(np.ptp(gradient, axis=1), 0, atol=1e-6)


def test_probabilities_logits_and_log_odds_agree():
    smoothed = glif_smooth(PROBABILITIES, X, probabilities=True)
    assert_allclose(smoothed, softmax(glif_smooth(X, X), axis=1), atol=1e-7)
    p = PROBABILITIES[:, 0]
    expected = expit(glif_smooth(logit(p), X))
    assert_allclose(glif_smooth(p, X, probabilities=True), expected, atol=1e-7)


def test_random_walk_laplacian_is_safe_on_a_star():
    # The textbook form has the eigenvalue -0.129 here, so this system is singular.
    star, spike = np.vstack([np.zeros(20), np.eye(20)]), np.eye(21)[0]
    options = {"n_neighbors": None, "radius": 1, "laplacian": "random_walk"}
    options |= {"graph_gamma": 0, "normalize_graph": False}
    smoothed = glif_smooth(spike, star, penalty_weight=1 / 0.129, **options)
    assert smoothed.min() > 0
    assert smoothed.sum() == pytest.approx(1)


@pytest.mark.parametrize("n_neighbors", [None, 4])
def test_new_rows_follow_the_weighted_mean_rule(n_neighbors):
    model = GLIFRegressor(Ridge(), penalty_weight=2, n_neighbors=n_neighbors, **PAPER)
    model.fit(X, y)
    squares = cdist(X_new, X, "sqeuclidean")
    W = np.exp(-0.3 * squares) * (squares.argsort().argsort() < (n_neighbors or 30))
    own = Ridge().fit(X, y).predict(X_new)
    expected = (own + 2 * W @ model.transduction_) / (1 + 2 * W.sum(axis=1))
    assert_allclose(model.predict(X_new), expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("graph", GRAPHS[:3])
def test_fitted_rows_get_their_transduction_and_isolated_rows_their_output(kind, graph):
    rows = np.vstack([X, X[:3], [[50, 50, 50]]])
    model = GLIFRegressor(Ridge(), laplacian=kind, graph_gamma=0.3, **graph)
    model.fit(X, y, X_target=rows[30:])
    assert_allclose(model.predict(rows), model.transduction_, atol=1e-5)
    far = np.array([[50.0, 50, 50], [-70, 0, 0]])
    assert_allclose(model.predict(far), model.estimator_.predict(far))


@pytest.mark.parametrize("shape", [(80, 5), (700, 12)])
def test_ties_do_not_make_a_row_depend_on_its_batch_or_twins_differ(shape):
    rng = np.random.default_rng(0)
    rows, new = rng.integers(2, size=shape), rng.integers(2, size=(40, shape[1]))
    direction = np.ones((1, shape[1]))
    model = GLIFRegressor(KNeighborsRegressor(1), fair_metric=SubspaceMetric(direction))
    model.fit(rows, rng.normal(size=len(rows)))
    model.estimator_ = DummyRegressor().fit(rows, rows[:, 0])  # leaves the graph's part
    together = model.predict(new)
    assert_allclose([model.predict([row])[0] for row in new], together, rtol=1e-12)
    assert_allclose(model.predict(new + 0.7 * direction), together, rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("graph", [{"n_neighbors": 1}, {"n_neighbors": None}])
def test_twins_at_distance_zero_are_pulled_together(dtype, graph):
    direction = np.array([[1.0, 2.0, -1.0]])
    twins = np.vstack([X, X + 0.37 * direction]).astype(dtype)
    smoothed = glif_smooth(
        np.repeat([0, 3], 30),
        twins,
        fair_metric=SubspaceMetric(direction),
        radius=0,
        **graph,
    )
    assert_allclose(smoothed, np.repeat([1, 2], 30), atol=1e-3)


def test_more_duplicates_than_neighbours_are_still_joined():
    smoothed = glif_smooth(y, np.ones((30, 2)), n_neighbors=2, penalty_weight=1e8)
    assert_allclose(smoothed, y.mean(), rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, int])
def test_probabilities_of_exactly_zero_and_one(dtype):
    hard = np.eye(2, dtype=dtype)[(y > 3).astype(int)]
    expected = expit(glif_smooth(np.where(y > 3, 1, -1) * np.log(1e12), X))
    smoothed = glif_smooth(hard, X, probabilities=True)
    assert_allclose(smoothed[:, 1], expected, atol=1e-7)
    model = GLIFClassifier(DecisionTreeClassifier(random_state=0)).fit(X, y > 3)
    assert_allclose(model.transduction_, smoothed)
    assert_allclose(model.predict_proba(X_new).sum(axis=1), 1)


def test_conjugate_gradients_warn_when_they_stop_early():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter.*solver='direct'"):
        glif_smooth(y, X, max_iter=1)


class LabelsOnly(SVC):
    decision_function = property()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", [SVC, LabelsOnly])
def test_classifiers_without_probabilities(n_classes, kind):
    leads = X[:, :n_classes] - X[:, 2:]  # so that every column decides
    labels = np.array(["a", "b", "c"])[(leads * [1, -1, 1][:n_classes]).argmax(axis=1)]
    model, inner = GLIFClassifier(kind()).fit(X, labels), SVC().fit(X, labels)
    votes = inner.predict(X)[:, None] == inner.classes_
    outputs = inner.decision_function(X) if kind is SVC else votes
    assert_allclose(model.transduction_, glif_smooth(outputs, X))
    assert not hasattr(model, "predict_proba")
    assert hasattr(model, "decision_function") == (kind is SVC)
    assert model.score(X, labels) > 0.8


def test_a_frozen_model_is_not_refitted_and_needs_no_labels():
    inner = LogisticRegression().fit(X, y > 3)
    model = GLIFClassifier(FrozenEstimator(inner)).fit(X_new)
    expected = glif_smooth(inner.predict_proba(X_new), X_new, probabilities=True)
    assert_allclose(model.transduction_, expected)
    assert_array_equal(model.classes_, [False, True])
    with pytest.raises(
        ValueError, match="sample_weight cannot be passed to the estimator"
    ):
        model.fit(X, sample_weight=y**2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("library", [pd, pl])
def test_the_estimator_gets_frames_with_their_dtypes(library):
    if library is pl:
        needs_sklearn_for_polars()
    frame = library.DataFrame({"age": X[:, 0], "sex": (X[:, 2] > 0).astype(int)})
    encode = make_column_transformer(
        (OneHotEncoder(), ["sex"]), ("passthrough", ["age"])
    )
    model = GLIFRegressor(
        make_pipeline(encode, LinearRegression()), penalty_weight=30, n_neighbors=2
    )
    model.fit(frame, y, X_target=frame[:4], X_counterfactual=ColumnSwap(["sex"]))
    originals, _, variants = np.split(model.transduction_, [30, 34])
    raw_gap = np.ptp(model.estimator_[-1].coef_[:2])
    assert np.abs(originals - variants).mean() < raw_gap / 5
    assert model.predict(frame).shape == (30,)


def test_the_estimator_gets_the_side_data_that_it_names():
    side = {"X_target": X_new, "sample_weight": y**2}
    model = GLIFRegressor(LaplacianFairRegressor()).fit(X, y, **side)
    expected = LaplacianFairRegressor().fit(X, y, **side).coef_
    assert_allclose(model.estimator_.coef_, expected)


def test_the_metric_learns_from_sensitive_features():
    metric = ProtectedAttributeMetric().fit(X, sensitive_features=X[:, 0] > 0)
    smoothed = glif_smooth(y, X, fair_metric=metric, sensitive_features=X[:, 0] > 0)
    assert_allclose(
        smoothed, glif_smooth(y, metric.transform(X), standardize=False), atol=1e-7
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outputs": y[:5]}, "outputs has 5 rows, but X has 30"),
        ({"outputs": y * np.nan}, "outputs contains NaN"),
        ({"probabilities": True}, r"must lie in \[0, 1\]"),
        ({"sensitive_features": y > 3}, "needs a fair_metric"),
        ({"solver": "lu"}, "solver must be one of"),
        ({"X": X * 1e200, "standardize": False}, "Scale the features"),
    ],
)
def test_bad_arguments_of_glif_smooth(arguments, message):
    with pytest.raises(ValueError, match=message):
        glif_smooth(**{"outputs": y, "X": X, **arguments})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GLIFClassifier(Ridge()), "is a regressor"),
        (GLIFRegressor(SVC()), "is a classifier"),
        (GLIFRegressor(Ridge), "must be a scikit-learn estimator"),
        (GLIFRegressor(None), "must be a scikit-learn estimator"),
        (GLIFClassifier(SVC(decision_function_shape="ovo")), "column for each class"),
    ],
)
def test_unsuitable_estimators(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, np.arange(30) % 4)
    assert not hasattr(model, "estimator_")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", ["cg", "direct"])
def test_repeated_rows_with_their_own_outputs_solve_the_dense_system(kind, solver):
    rows = X[np.arange(30) ** 2 % 11]
    L = reference.laplacian(reference.weights(rows, graph_gamma=0.3), kind)
    options = {"n_neighbors": None, "laplacian": kind, "solver": solver, **PAPER}
    smoothed = glif_smooth(y, rows, penalty_weight=2, **options)
    assert_allclose(smoothed, np.linalg.solve(np.eye(30) + 2 * L, y), atol=1e-7)


def test_repeats_do_not_fill_each_others_neighbour_lists():
    repeated = glif_smooth(y.repeat(12), X.repeat(12, axis=0))
    assert_allclose(repeated, glif_smooth(y, X).repeat(12), atol=1e-7)


def test_a_row_of_weight_zero_is_smoothed_like_a_new_row():
    weights = np.arange(30) % 3
    model = GLIFRegressor(Ridge())
    model.fit(X, y, X_counterfactual=X + 1, sample_weight=weights)
    absent = np.vstack([X, X + 1])[::3]
    assert_allclose(model.transduction_[::3], model.predict(absent))


@pytest.mark.parametrize("kind", KINDS)
def test_a_large_offset_costs_no_accuracy(kind):
    rows = np.random.default_rng(0).normal(size=(400, 4))
    outputs = rows[:, :2] + [1e9, 0]
    options = {"penalty_weight": 10, "laplacian": kind}
    expected = glif_smooth(outputs, rows, solver="direct", **options)
    assert np.abs(glif_smooth(outputs, rows, **options) - expected).max() < 1e-3
    if kind != "symmetric":
        small = glif_smooth(rows[:, 0], rows, **options)
        assert_allclose(expected[:, 0] - 1e9, small, atol=1e-5)
