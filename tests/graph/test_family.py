"""What holds for every estimator of the family."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from sklearn_fairda import (
    GLIFClassifier,
    GLIFRegressor,
    LaplacianFairClassifier,
    LaplacianFairRegressor,
)
from sklearn_fairda._utils import memory
from sklearn_fairda.distances import ProtectedAttributeMetric, SubspaceMetric
from sklearn_fairda.pipeline import FairPipeline
from tests.checks import assert_passes_checks, supplied

from .reference import KINDS, shifted

SETTINGS = [
    (LaplacianFairRegressor, {}),
    (LaplacianFairRegressor, {"kernel": "rbf", "edges": "cross"}),
    (LaplacianFairClassifier, {}),
    (LaplacianFairClassifier, {"kernel": "rbf", "n_components": 60, "random_state": 0}),
    (GLIFRegressor, {"estimator": Ridge(tol=1e-12)}),
    (GLIFClassifier, {"estimator": LogisticRegression(tol=1e-10)}),
]
UNWEIGHTED_METRIC = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "A metric that learns from the rows counts each once, whatever its weight.",
)
X, y, X_target = shifted(40)
y = (y > 3).astype(int)


@pytest.fixture(params=SETTINGS, ids=lambda s: "-".join([s[0].__name__, *s[1]]))
def model(request):
    cls, settings = request.param
    return clone(cls(**settings))


def outputs(model, rows):
    return (model.predict_proba if is_classifier(model) else model.predict)(rows)


def test_estimator_checks_with_side_data(model):
    cls = supplied(type(model), "X_target", "X_counterfactual", "sensitive_features")
    # The metric frees one of the checks' two features, and they demand 83% accuracy.
    model.set_params(fair_metric=ProtectedAttributeMetric(), penalty_weight=0.1)
    settings = model.get_params(deep=False)
    assert_passes_checks(cls(**settings), UNWEIGHTED_METRIC)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("graph", [{}, {"n_neighbors": None, "normalize_graph": False}])
def test_a_weight_is_a_repeat(model, kind, graph):
    counts = np.arange(40) % 3
    model.set_params(fair_metric=SubspaceMetric([[0, 1, 1]]), laplacian=kind, **graph)
    if "n_components" in model.get_params(deep=False):
        model.set_params(n_components=None)  # landmarks are drawn by position
    rows = np.random.default_rng(0).permutation(np.arange(40).repeat(counts))
    model.fit(X[rows], y[rows], X_target=X_target, X_counterfactual=X[rows] + 0.3)
    expected = outputs(model, X_target + 0.1)
    model.fit(X, y, X_target=X_target, X_counterfactual=X + 0.3, sample_weight=counts)
    assert_allclose(outputs(model, X_target + 0.1), expected, atol=1e-5)


@pytest.mark.parametrize("n_neighbors", [10, None])
def test_the_unit_of_the_weights_does_not_drown_the_target(n_neighbors):
    model, weights = LaplacianFairRegressor(n_neighbors=n_neighbors), np.arange(1, 41)
    fits = [
        model.fit(X, y, X_target=X_target, sample_weight=unit * weights).coef_
        for unit in (1e-6, 1e6)
    ]
    assert_allclose(*fits)


def read_only(rows):
    return np.broadcast_to(rows, rows.shape)


@pytest.mark.parametrize(
    "form",
    [
        lambda rows: pd.DataFrame(rows, range(len(rows), 0, -1), list("abc")),
        lambda rows: pl.DataFrame(rows, list("abc")),
        np.ndarray.tolist,
        np.float32,
        np.asfortranarray,
        read_only,
        sparse.csr_array,
        sparse.coo_matrix,
    ],
)
def test_every_container_gives_the_same_model(model, form):
    model.set_params(fair_metric=SubspaceMetric([[0, 1, 1]]))

    def predictions(form):
        model.fit(form(X), y, X_target=form(X_target), X_counterfactual=form(X + 0.3))
        return outputs(model, form(X_target))

    assert_allclose(predictions(form), predictions(np.array), atol=1e-4)


def test_a_fitted_model_stands_alone(model):
    rows = X.copy()
    expected = outputs(model.fit(rows, y, X_counterfactual=X + 1), X_target)
    assert_array_equal(rows, X)
    rows[:] = 0
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), X_target), expected)
    with pytest.raises(ValueError, match="X_target"):
        model.fit(X, y, X_target=X_target[:, :2])
    assert_array_equal(outputs(model, X_target), expected)


@pytest.mark.filterwarnings("error", "ignore:.*mean nothing")
@pytest.mark.parametrize(
    "rows", [np.zeros((40, 3)), np.repeat(X[:2], 20, axis=0), np.r_[X[1:], [[1e4] * 3]]]
)
def test_degenerate_rows_give_finite_answers(model, rows):
    if isinstance(model, GLIFClassifier):
        model.set_params(estimator__tol=1e-4)
    assert np.isfinite(outputs(model.fit(rows, y, X_target=rows), rows)).all()


def test_a_graph_without_edges_warns_and_changes_nothing(model):
    with pytest.warns(UserWarning, match="no edges"):
        model.set_params(radius=1e-3).fit(X, y, X_target=X_target)
    plain = clone(model).set_params(penalty_weight=0, radius=None)
    plain.fit(X, y, X_target=X_target)
    assert_allclose(outputs(model, X + 1), outputs(plain, X + 1), atol=1e-8)


def test_unused_groups_warn(model):
    with pytest.warns(UserWarning, match="got sensitive_features"):
        model.fit(X, y, X_target=X_target, sensitive_features=y)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("penalty_weight", -1),
        ("n_neighbors", 0),
        ("radius", np.nan),
        ("graph_gamma", "auto"),
        ("laplacian", "normed"),
        ("normalize_graph", "yes"),
        ("device", "tpu"),
        ("fair_metric", "euclidean"),
    ],
)
def test_a_bad_parameter_is_named(model, name, value):
    with pytest.raises(ValueError, match=name):
        model.set_params(**{name: value}).fit(X, y)


def test_in_a_searched_pipeline_target_rows_are_preprocessed(model):
    pipeline = FairPipeline([("scale", StandardScaler()), ("model", model)])
    search = GridSearchCV(pipeline, {"model__penalty_weight": [3]}, cv=2)
    search.fit(1000 * X, y, X_target=(1000 * X_target,))
    scale = StandardScaler().fit(X).transform
    model.set_params(penalty_weight=3).fit(scale(X), y, X_target=scale(X_target))
    expected = outputs(model, scale(X_target))
    assert_allclose(outputs(search, 1000 * X_target), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("large", "fix"),
    [
        (GLIFRegressor(Ridge(), n_neighbors=None), "Set n_neighbors"),
        (GLIFRegressor(Ridge(), n_neighbors=None, radius=3.0), "smaller radius"),
        (GLIFRegressor(Ridge(), n_neighbors=5000), "Lower n_neighbors"),
        (GLIFRegressor(Ridge(), solver="direct"), "solver='cg'"),
        (LaplacianFairRegressor(kernel="rbf"), "Set n_components"),
        (LaplacianFairRegressor(kernel="rbf", n_components=9000), "Lower n_components"),
        (LaplacianFairClassifier(n_neighbors=None), "Set n_neighbors"),
    ],
)
def test_work_that_cannot_fit_is_refused_with_its_size(large, fix, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 2**31)
    rows = np.random.default_rng(0).normal(size=(100_000, 15))
    with pytest.raises(MemoryError, match=rf"100000.*\d GiB.*{fix}"):
        large.fit(rows, rows[:, 0] > 0)


@pytest.mark.parametrize(
    "wide",
    [GLIFRegressor(Ridge(), n_neighbors=None), LaplacianFairRegressor(kernel="rbf")],
)
def test_prediction_runs_in_blocks(wide, monkeypatch):
    rows, values, new = shifted(300, 10_000)
    expected = wide.fit(rows, values).predict(new)
    monkeypatch.setattr(memory, "_BLOCK_BYTES", 2**19)
    tracemalloc.start()
    predicted = wide.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 300 * 10_000 / 5
    assert_allclose(predicted, expected)
