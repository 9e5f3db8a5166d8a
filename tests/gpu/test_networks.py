"""Every GPU path of the networks, on the simulated GPUs."""

import pickle
import warnings

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import clone
from skorch.callbacks import EpochScoring, Freezer, GradientNormClipping, LRScheduler
from torch import nn
from torch.optim.lr_scheduler import OneCycleLR

import sklearn_fairda as fairda
from sklearn_fairda.distances import CounterfactualMetric
from sklearn_fairda.penalties import Penalty
from tests.neural.modules import Recurrent, sentences
from tests.neural.presets import CASES, SMALL, name_of, outputs, problem
from tests.neural.test_frames import people

pytest_plugins = ["tests.gpu.device"]
_, X, Y, _ = problem(CASES[0])


def on_cpu(model, X, y, **side):
    twin = clone(model).set_params(device="cpu", cuda_graph=False)
    return outputs(twin.fit(X, y, **side), X)


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_every_network_trains_and_replays_as_on_the_cpu(gpu, case):
    model, X, y, side = problem(case, device="cuda:1", cuda_graph=True, max_epochs=4)
    side["sample_weight"] = np.linspace(1, 2, len(y))
    expected = on_cpu(model, X, y, **side)
    assert not gpu.used
    warnings.filterwarnings("error", "cuda_graph=True")
    assert_allclose(outputs(model.fit(X, y, **side), X), expected, atol=1e-4)
    assert gpu.used == {"cuda:1"}
    assert len(gpu.graphs.captures) == 1  # although annealing changed the rate
    assert not gpu.tensors_pickled_with(model)


@pytest.mark.parametrize("reason", ["sparse", "no room"])
def test_rows_that_stay_on_the_host(gpu, monkeypatch, reason):
    model, X, y, side = problem(CASES[0])
    if reason == "no room":
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, 1))
    rows = sparse.csr_array(X) if reason == "sparse" else X[::-1]
    expected = on_cpu(model, rows, y, **side)
    assert_allclose(outputs(model.fit(rows, y, **side), rows), expected, atol=1e-5)
    assert gpu.used == {"cuda:0"}


def test_a_rate_that_changes_at_every_step_is_followed_by_one_graph(gpu):
    schedule = LRScheduler("ExponentialLR", gamma=0.8, step_every="batch")
    model, X, y, side = problem(CASES[6], cuda_graph=True, callbacks=[schedule], lr=0.1)
    expected = on_cpu(model.set_params(batch_size=32), X, y, **side)
    assert_allclose(outputs(model.fit(X, y, **side), X), expected, atol=1e-5)
    assert len(gpu.graphs.captures) == 1


def test_a_momentum_that_changes_at_every_step_drops_to_eager(gpu):
    cycle = LRScheduler(OneCycleLR, max_lr=0.1, total_steps=30, step_every="batch")
    model, X, y, side = problem(CASES[6], cuda_graph=True, callbacks=[cycle])
    expected = on_cpu(model.set_params(batch_size=32), X, y, **side)
    with pytest.warns(UserWarning, match="change at every step"):
        assert_allclose(outputs(model.fit(X, y, **side), X), expected, atol=1e-5)


class Growing(Penalty):
    def setup(self, model, X):
        self.strength_ = 0.0

    def end_epoch(self, context, epoch):
        self.strength_ = float(epoch > 2)

    def forward(self, model, batch, features, logits):
        return self.strength_ * features.square().mean()


def test_what_an_epoch_hook_changes_is_captured_anew(gpu):
    model = fairda.RegularizedClassifier(**SMALL, penalty=Growing(), cuda_graph=True)
    expected = on_cpu(model.set_params(max_epochs=5), X, Y)
    assert_allclose(outputs(model.fit(X, Y), X), expected, atol=1e-5)
    assert len(gpu.graphs.captures) == 2


class Reading(Penalty):
    def __init__(self, after=0):
        super().__init__()
        self.after = after

    def forward(self, model, batch, features, logits):
        self.after -= 1
        self.last_ = logits.square().mean().detach()
        if self.after < 0:
            self.last_.item()
        return logits.square().mean()


@pytest.mark.parametrize(
    ("after", "reason", "n_captures"), [(0, "waits for", 0), (3, "not be captured", 1)]
)
def test_a_penalty_that_reads_back_trains_eagerly(gpu, after, reason, n_captures):
    model = fairda.RegularizedClassifier(
        **SMALL, penalty=Reading(after), cuda_graph=True
    )
    expected = on_cpu(model, X, Y)
    with pytest.warns(UserWarning, match=reason):
        assert_allclose(outputs(model.fit(X, Y), X), expected, atol=1e-5)
    assert len(gpu.graphs.captures) == n_captures
    assert (gpu.graphs.stream, gpu.sync_mode) == ("default", 0)
    assert not gpu.tensors_pickled_with(model)


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"device": "cpu"}, "not a GPU"),
        ({"callbacks": [GradientNormClipping(1)]}, "in the middle of a step"),
        ({"optimizer": torch.optim.SGD}, "SGD is not capturable"),
    ],
)
def test_the_reason_for_eager_training_is_given(gpu, params, reason):
    with pytest.warns(UserWarning, match=reason):
        fairda.RegularizedClassifier(**SMALL, **params, cuda_graph=True).fit(X, Y)


def test_each_gpu_captures_on_its_own_stream(gpu):
    for device in ("cuda:0", "cuda:1"):
        fairda.RegularizedClassifier(**SMALL, device=device, cuda_graph=True).fit(X, Y)
    assert [stream.gpu for stream in gpu.graphs.captures] == [0, 1]


@pytest.mark.parametrize("name", ["SenSeI", "SenSR", "VADA"])
def test_a_recurrent_module_is_attacked(gpu, name):
    X, y, variants = sentences(60)
    model = getattr(fairda, f"{name}Classifier")(module=Recurrent, max_epochs=2)
    side = {"X_target": variants}
    if name != "VADA":
        side = {"X_counterfactual": variants}
        model.set_params(fair_metric=CounterfactualMetric(1))
    assert model.fit(X, y, **side).history_[-1, "penalty"] > 0
    assert model.net_.module_.encoder.lstm.dropout == 0.2
    assert gpu.used and not gpu.tensors_pickled_with(model)


@pytest.mark.parametrize(
    "params",
    [
        lambda: {"optimizer": torch.optim.LBFGS, "optimizer__max_iter": 3},
        lambda: {"module": nn.Linear(5, 4).cuda()},
        lambda: {"early_stopping": True, "callbacks": [EpochScoring("accuracy")]},
    ],
)
def test_no_pickle_holds_a_tensor_on_a_gpu(gpu, params):
    model = fairda.RegularizedClassifier(max_epochs=2, warm_start=True)
    model.set_params(**params()).fit(X, Y).fit(X, Y)
    assert gpu.used and not gpu.tensors_pickled_with(model)
    assert model.module is None or model.module.weight.is_cuda


@pytest.mark.parametrize("device", ["cpu", "cuda:1"])
@pytest.mark.parametrize("case", [CASES[0], CASES[3], CASES[12]], ids=name_of)
def test_cuda_as_torchs_default_device_changes_nothing(gpu, case, device):
    model, X, y, side = problem(case, device=device, max_epochs=1)
    expected = on_cpu(model, X, y, **side)
    torch.set_default_device("cuda")
    try:
        found = outputs(model.fit(X, y, **side), X)
    finally:
        torch.set_default_device(None)
    assert_allclose(found, expected, atol=1e-5)
    assert gpu.used <= {device} and not gpu.tensors_pickled_with(model)


@pytest.mark.parametrize("count", [1, 0])
def test_a_model_predicts_on_a_machine_with_fewer_gpus(gpu, count):
    model = fairda.RegularizedClassifier(**SMALL, device="cuda:1").fit(X, Y)
    expected, gpu.count = model.predict_proba(X), count
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)
    with pytest.raises(ValueError, match="not available"):
        model.fit(X, Y)


def test_a_failed_capture_leaves_the_generator_able_to_draw(gpu):
    module = nn.Sequential(nn.Linear(5, 4), nn.Dropout())
    model = fairda.RegularizedClassifier(
        module=module, max_epochs=6, penalty=Reading(3), cuda_graph=True
    )
    with pytest.warns(UserWarning, match="not be captured"):
        model.fit(X, Y)
    assert not gpu.graphs.generators[0].state.is_capturing


def test_a_layer_that_is_frozen_later_is_captured_anew(gpu):
    later = [Freezer("encoder.*", at=6)]
    model = fairda.RegularizedClassifier(**SMALL, callbacks=later, cuda_graph=True)
    expected = on_cpu(model.set_params(max_epochs=9), X, Y)
    assert_allclose(outputs(model.fit(X, Y), X), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["mps", "xpu"])
def test_any_device_that_torch_has_may_be_named(gpu, monkeypatch, kind):
    model, X, y, side = problem(CASES[0], device=kind)
    backend = getattr(torch, kind)
    monkeypatch.setattr(backend, "is_available", lambda: False)
    with pytest.raises(ValueError, match="not available"):
        model.fit(X, y, **side)
    for name, function in gpu.cuda_functions().items():
        if hasattr(backend, name):
            monkeypatch.setattr(backend, name, function)
    expected = on_cpu(model, X, y, **side)
    assert_allclose(outputs(model.fit(X, y, **side), X), expected, atol=1e-4)
    assert gpu.used == {f"{kind}:0"} and not gpu.tensors_pickled_with(model)
    if kind == "mps":
        with pytest.raises(ValueError, match="float64"):
            fairda.StableFairRidgeClassifier(device=kind).fit(X, y)


@pytest.mark.parametrize("kind", [fairda.SenSeIClassifier, fairda.CLPClassifier])
@pytest.mark.parametrize("own_module", [False, True])
def test_a_raw_table_is_captured(gpu, kind, own_module):
    X, y = people(1000)
    model = kind(sensitive_columns="sex", cuda_graph=True, batch_size=250)
    model.set_params(**SMALL)
    if own_module:
        X = X[["sex", "title", "debt"]]
        model.set_params(module=nn.LazyLinear, hidden_layer_sizes=(100, 100))
        model.set_params(module__out_features=4)
    expected = on_cpu(model, X, y)
    warnings.filterwarnings("error", "cuda_graph=True")
    assert_allclose(outputs(model.fit(X, y), X), expected, atol=1e-4)
    assert len(gpu.graphs.captures) == 1 and not gpu.tensors_pickled_with(model)
