"""CUDA graphs: what can be shown on a CPU, and the real thing where there is a GPU."""

import os
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from skorch.callbacks import GradientNormClipping, LRScheduler
from torch.utils._python_dispatch import TorchDispatchMode

from sklearn_fairda._neural import _capture, _net
from sklearn_fairda.penalties import _gradients
from tests.neural.presets import CASES, name_of, outputs, problem

every_preset = pytest.mark.parametrize("case", CASES, ids=name_of)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class Trace(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        shown = [
            a.shape if torch.is_tensor(a) else a
            for a in args
            if not isinstance(a, list | torch.ScriptObject)
        ]
        self.calls.append((str(func), repr(shown)))
        return func(*args, **(kwargs or {}))


@every_preset
def test_every_step_is_the_same_program_and_reads_nothing_back(case, monkeypatch):
    steps, eager = [], _net.Net._eager_step

    def traced(net, batch):
        with Trace() as trace:
            result = eager(net, batch)
        steps.append(trace.calls)
        return result

    monkeypatch.setattr(_net.Net, "_eager_step", traced)
    monkeypatch.setattr(_gradients, "_SMALL_PRODUCT", 0)  # torch, as on a GPU
    model, X, y, side = problem(case, device="cpu", max_epochs=2)
    model.fit(X, y, **side, sample_weight=np.linspace(1, 2, len(y)))
    assert steps[1] == steps[2] == steps[3]  # the first also makes Adam's state
    syncing = ("_local_scalar_dense", "nonzero", "masked_select", "unique")
    assert not [name for name, _ in steps[1] if any(op in name for op in syncing)]


@pytest.fixture
def pretend_gpu(monkeypatch):
    """A stand-in for CUDA: like a graph, it sees only the tensors of its capture."""
    captures = []

    def record(work):
        captures.append(work)
        written = _net.Step(torch.empty(0), ("label_loss", "penalty"), torch.empty(0))

        def replay():
            step = work()
            written.values.resize_as_(step.values).copy_(step.values)
            written.logits.resize_as_(step.logits).copy_(step.logits)

        return replay, written

    monkeypatch.setattr(_capture, "record", record)
    monkeypatch.setattr(_capture, "run_aside", lambda work: work())
    monkeypatch.setattr(_capture, "obstacle", lambda net: None)
    return captures


@pytest.mark.parametrize("case", [CASES[i] for i in (3, 6, 8, 9)], ids=name_of)
def test_replay_feeds_fresh_batches_and_follows_the_learning_rate(case, pretend_gpu):
    model, X, y, side = problem(case, device="cpu", max_epochs=4, batch_size=32)
    eager = clone(model).fit(X, y, **side)
    model.set_params(cuda_graph=True).fit(X, y, **side)
    assert_array_equal(outputs(model, X), outputs(eager, X))
    assert model.history_[:, "penalty"] == eager.history_[:, "penalty"]
    assert len(pretend_gpu) == 2  # the annealing changes the rate once


def test_a_rate_that_changes_at_every_step_drops_to_eager(pretend_gpu):
    schedule = LRScheduler("ExponentialLR", gamma=0.9, step_every="batch")
    model, X, y, side = problem(CASES[6], device="cpu", callbacks=[schedule])
    eager = clone(model).fit(X, y, **side)
    with pytest.warns(UserWarning, match="change at every step"):
        model.set_params(cuda_graph=True).fit(X, y, **side)
    assert_array_equal(outputs(model, X), outputs(eager, X))


@pytest.mark.parametrize(
    ("callbacks", "reason"),
    [(None, "not a GPU"), ([GradientNormClipping(1)], "in the middle of a step")],
)
def test_the_reason_for_eager_training_is_given(callbacks, reason):
    model, X, y, side = problem(CASES[6], device="cpu", callbacks=callbacks)
    with pytest.warns(UserWarning, match=reason):
        model.set_params(cuda_graph=True).fit(X, y, **side)


def test_compiling_gives_the_same_model():
    model, X, y, side = problem(CASES[2], device="cpu")
    expected = outputs(clone(model).fit(X, y, **side), X)
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    model.set_params(compile={"backend": backend}).fit(X, y, **side)
    assert graphs
    assert_allclose(outputs(model, X), expected, atol=1e-5)


@needs_gpu
@every_preset
def test_the_graph_gives_the_eager_result_on_a_gpu(case):
    model, X, y, side = problem(case, device="cuda", batch_size=32)
    eager = clone(model).fit(X, y, **side)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "cuda_graph=True")
        model.set_params(cuda_graph=True).fit(X, y, **side)
    assert_allclose(outputs(model, X), outputs(eager, X), atol=2e-3)


@needs_gpu
def test_a_model_from_a_gpu_predicts_where_there_is_none(tmp_path):
    fitted = []
    for case in (CASES[2], CASES[8]):
        model, X, y, side = problem(case, device="cuda")
        fitted.append((model.fit(X, y, **side), X, model.predict_proba(X)))
    (tmp_path / "models").write_bytes(pickle.dumps(fitted))
    code = (
        "import pickle, numpy\n"
        "for model, X, expected in pickle.load(open('models', 'rb')):\n"
        "    assert numpy.allclose(model.predict_proba(X), expected)"
    )
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=hidden, check=True)
