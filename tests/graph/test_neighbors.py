import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.linear_model import Ridge

from sklearn_fairda import GLIFRegressor, LaplacianFairRegressor, glif_smooth
from sklearn_fairda._graph.similarity import gpu as on_device
from sklearn_fairda._graph.similarity.neighbors import nearest
from sklearn_fairda._graph.similarity.scan import nearest_by_scan

pytest_plugins = ["tests.gpu.device"]

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

SEARCHES = [
    pytest.param(lambda Q, X, k: nearest(Q, X, k, "cpu"), id="chosen"),
    pytest.param(nearest_by_scan, id="scan"),
    pytest.param(lambda *a: on_device.nearest_on_device(*a, "cpu"), id="torch"),
    pytest.param(
        lambda *a: on_device.nearest_on_device(*a, "cuda"), id="cuda", marks=needs_cuda
    ),
]
CLOUDS = {
    "gaussian": lambda X: X,
    "two features": lambda X: X[:, :2],
    "far from 0": lambda X: X + 1e7,
    "tiny": lambda X: X * 1e-30,
    "tight clusters": lambda X: X * 1e-4 + 50 * (X[:, :1] > 0),
    "an outlier": lambda X: np.vstack([X, np.full(X.shape[1], 1e30)]),
    "ties": lambda X: (X > 1).astype(float),
    "one point": np.ones_like,
    "float32": lambda X: X.astype(np.float32),
}


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("cloud", CLOUDS)
def test_search_finds_the_true_neighbours(search, cloud):
    X = CLOUDS[cloud](np.random.default_rng(0).normal(size=(1100, 9)))
    queries = X[-150:]
    squares, positions = search(queries, X, 6)

    truth = cdist(queries, X, "sqeuclidean")
    assert_allclose(squares, np.sort(truth)[:, :6], rtol=1e-6)
    assert_allclose(squares, np.take_along_axis(truth, positions, 1), rtol=1e-6)
    assert all(len(set(row)) == 6 for row in positions)


def test_scan_settles_ties_by_position():
    X = np.random.default_rng(0).integers(2, size=(1500, 8)).astype(float)
    expected = cdist(X[:50], X).argsort(kind="stable")[:, :12]
    assert_array_equal(nearest_by_scan(X[:50], X, 12)[1], expected)


def test_half_precision_serves_most_wide_rows_in_blocks(monkeypatch):
    searched, search = [], on_device._search
    monkeypatch.setattr(on_device, "_BLOCK_BYTES", 2**21)
    monkeypatch.setattr(
        on_device, "_search", lambda Q, *a: searched.append(len(Q)) or search(Q, *a)
    )
    X = np.random.default_rng(0).normal(size=(4000, 64))
    _, positions = on_device.nearest_on_device(X[:40], X, 3, "cpu")
    assert_array_equal(positions, cdist(X[:40], X).argsort()[:, :3])
    assert searched == [40]


@pytest.mark.parametrize("default", ["cpu", "cuda:0"])
@pytest.mark.parametrize(
    "model", [GLIFRegressor(Ridge()), LaplacianFairRegressor(edges="cross")]
)
def test_the_gpu_path_gives_the_cpus_model_on_any_machine(gpu, model, default):
    X = np.random.default_rng(0).normal(size=(300, 8))[::-1]
    arguments = {"X": X[:200], "y": X[:200, :2], "X_target": X[200:]}
    expected = clone(model).fit(**arguments).predict(X + 0.1)
    model = clone(model).set_params(device="cuda:1")
    with torch.device(default):
        assert_allclose(model.fit(**arguments).predict(X + 0.1), expected, atol=1e-9)
    assert gpu.used == {"cuda:1"} and not gpu.tensors_pickled_with(model)
    for count in (1, 0):
        gpu.count = count
        assert_allclose(model.predict(X + 0.1), expected, atol=1e-9)


def test_rows_that_half_precision_cannot_order_are_searched_again_on_the_gpu(gpu):
    X = CLOUDS["tight clusters"](np.random.default_rng(0).normal(size=(300, 9)))
    smoothed = glif_smooth(X[:, 1], X, device="cuda")
    assert_allclose(smoothed, glif_smooth(X[:, 1], X), atol=1e-9)
    assert gpu.used == {"cuda:0"}


@needs_cuda
def test_glif_on_a_gpu_equals_the_cpu_and_predicts_without_one(monkeypatch):
    X = np.random.default_rng(0).normal(size=(5000, 64))
    cpu, cuda = (
        GLIFRegressor(Ridge(), device=name).fit(X[50:], X[50:, 0])
        for name in ("cpu", "cuda")
    )
    assert_allclose(cuda.transduction_, cpu.transduction_, atol=1e-7)
    assert_allclose(cuda.predict(X[:50]), cpu.predict(X[:50]), atol=1e-7)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert_allclose(cuda.predict(X[:50]), cpu.predict(X[:50]), atol=1e-7)
