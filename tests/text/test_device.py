from contextlib import nullcontext

import pytest
import torch
from numpy.testing import assert_allclose
from sentence_transformers import SentenceTransformer

from sklearn_fairda import FineTunedTextClassifier
from sklearn_fairda.counterfactuals import WordSwap
from sklearn_fairda.distances import CounterfactualMetric
from sklearn_fairda.penalties import CLPPenalty, DANNPenalty, SenSeIPenalty
from sklearn_fairda.text import SentenceEncoder
from sklearn_fairda.text._embeddings import models as _models
from tests.text.test_other_models import static

pytest_plugins = ["tests.gpu.device"]

TEXTS = ["He flies jets", "she bakes", ""]


@pytest.fixture
def folder(tiny, tmp_path):
    """Static embeddings: transformers load through a device that is not simulated."""
    static(tiny).save(str(tmp_path), create_model_card=False)
    return tmp_path


@pytest.mark.parametrize("n_gpus_later", [0, 1, 2])
def test_a_fitted_encoder_makes_do_with_the_machine(folder, encoded, gpu, n_gpus_later):
    encoder = SentenceEncoder(folder, device="cuda:1").fit(TEXTS)
    assert gpu.used == {"cuda:1"} and not gpu.tensors_pickled_with(encoder)
    gpu.used.clear()
    gpu.count = n_gpus_later
    vectors = encoder.transform(TEXTS)
    assert gpu.used == [set(), {"cuda:0"}, {"cuda:1"}][n_gpus_later]
    on_cpu = SentenceTransformer(str(folder), device="cpu")
    assert_allclose(vectors, on_cpu.encode(TEXTS, normalize_embeddings=True), atol=1e-6)


def test_torchs_default_device_is_not_the_encoders(tiny, encoded):
    _models.forget_models()
    with torch.device("meta"):
        vectors = SentenceEncoder(tiny).fit_transform(TEXTS)
    on_cpu = SentenceTransformer(str(tiny), device="cpu")
    assert_allclose(vectors, on_cpu.encode(TEXTS, normalize_embeddings=True), atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn_fairda.exceptions.DegenerateModelWarning")
@pytest.mark.filterwarnings("ignore:.*nothing uses it")
@pytest.mark.parametrize(
    "penalty",
    [
        None,
        CLPPenalty(),
        SenSeIPenalty(fair_metric=CounterfactualMetric()),
        DANNPenalty(),
    ],
)
def test_fine_tuning_on_a_gpu_equals_that_on_the_cpu(folder, gpu, penalty):
    X, y = ["he flies planes", "she bakes bread", "he .", "she bakes"] * 2, [0, 1] * 4
    side = {"X_counterfactual": WordSwap([("he", "she")]), "X_target": X[::-1]}
    options = {"max_epochs": 1, "batch_size": 4, "random_state": 0}
    model = FineTunedTextClassifier(folder, penalty=penalty, device="cpu", **options)
    expected = model.fit(X, y, **side).decision_function(X)
    assert not gpu.used

    model.set_params(device="cuda:1", mixed_precision=False).fit(X, y, **side)
    assert gpu.used == {"cuda:1"} and not gpu.tensors_pickled_with(model)
    assert_allclose(model.decision_function(X), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("major", "expected"), [(7, []), (8, [("cuda", torch.bfloat16)])]
)
def test_a_gpu_with_bfloat16_gets_mixed_precision(
    folder, gpu, monkeypatch, major, expected
):
    asked = []
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (major, 0))
    monkeypatch.setattr(torch, "autocast", lambda *a, **k: nullcontext(asked.append(a)))
    model = FineTunedTextClassifier(folder, max_epochs=4, lr=0.02, random_state=0)
    model.fit(["he flies planes", "she bakes bread"] * 4, [0, 1] * 4)
    assert list({each for each in asked if len(each) == 2}) == expected
