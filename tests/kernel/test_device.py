"""Exact least squares through torch, on the test device and on any real GPU."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_fairda import StableFairRidgeClassifier
from sklearn_fairda._kernel.dual.device import upload

from .problems import biased

pytest_plugins = ["tests.gpu.device"]

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.fixture(params=["simulated", pytest.param("real", marks=needs_gpu)])
def device(request):
    if request.param == "real":
        yield "cuda"
        return
    gpu = request.getfixturevalue("gpu")
    yield "cuda:1"
    assert gpu.used == {"cuda:1"}


def with_negative_strides(X):
    return X[::-1].copy()[::-1]


@pytest.mark.parametrize(
    "params",
    [
        {"kernel": "rbf", "constraint": "equalized_odds"},
        {"kernel": "rbf", "max_gap": 0.05, "margin": False},
        {"kernel": "laplacian", "covariance_penalty": 2},
        {"kernel": "poly", "coef0": 1},
        {"kernel": "cosine", "class_weight": {1: 2}},
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, with_negative_strides])
def test_torch_gives_numpys_model(device, params, form):
    X, y, z = biased(150, n_groups=3)
    side = {"sensitive_features": z, "sample_weight": np.arange(150) % 4}
    expected = StableFairRidgeClassifier(alpha=1e-3, **params).fit(X, y, **side)
    rows = form(X) if params["kernel"] != "laplacian" else X
    model = StableFairRidgeClassifier(alpha=1e-3, device=device, **params)
    stored = pickle.dumps(model.fit(rows, y, **side))
    assert b"torch" not in stored
    scores = pickle.loads(stored).decision_function(X)
    assert_allclose(scores, expected.decision_function(X), atol=1e-7)


def test_the_folds_of_the_margin_run_on_the_device_too(device):
    X, y, z = biased(150)
    model = StableFairRidgeClassifier(alpha=1e-3, max_gap=0.3)
    expected = model.fit(X, y, sensitive_features=z).gap_range_
    model.set_params(device=device).fit(X, y, sensitive_features=z)
    assert_allclose(model.gap_range_, expected)


def test_another_gpu_as_torchs_default_device_is_left_alone(gpu):
    X, y, z = biased()
    model = StableFairRidgeClassifier(kernel="laplacian")
    expected = model.fit(X, y, sensitive_features=z).decision_function(X)
    with torch.device("cuda:0"):
        model.set_params(device="cuda:1").fit(X, y, sensitive_features=z)
    assert gpu.used == {"cuda:1"}
    gpu.count = 0
    assert_allclose(model.decision_function(X), expected, atol=1e-7)


def test_running_out_of_device_memory_names_the_fix(device, monkeypatch):
    def fail(system):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch.linalg, "cholesky_ex", fail)
    with pytest.raises(MemoryError, match="n_components"):
        upload(np.eye(3), device).factorize(np.ones(3), 1.0)


def test_a_gpu_is_refused_where_it_would_be_ignored():
    X, y, z = biased()
    model = StableFairRidgeClassifier(kernel="linear", device="cuda")
    with pytest.raises(ValueError, match="is for exact kernels"):
        model.fit(X, y, sensitive_features=z)
    assert model.set_params(device="auto").fit(X, y, sensitive_features=z).coef_.any()
