import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

import sklearn_fairda as fairda
from sklearn_fairda.datasets import make_rotated_moons
from sklearn_fairda.penalties import Batch, DANNPenalty
from tests.neural.presets import SMALL

pytest_plugins = ["tests.gpu.device"]
DIGITS, LABELS = load_digits(return_X_y=True)
MOONS = make_rotated_moons(angle=0, random_state=1)


def blobs(counts, seed):
    y = np.repeat(np.arange(len(counts)), counts)
    return np.random.default_rng(seed).normal(size=(len(y), 3)) + 3 * np.eye(3)[y], y


X, Y = blobs([150, 150, 150], 0)
SKEWED, TRUTH = blobs([320, 80, 0], 1)


def fitted(X, y, X_target, sample_weight=None, **params):
    model = fairda.DeepCORALClassifier(**SMALL, lr=0.03).set_params(**params)
    return model.fit(X, y, X_target=X_target, sample_weight=sample_weight)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, lambda x: x + 1e3])
@pytest.mark.filterwarnings("ignore::sklearn_fairda.exceptions.DegenerateModelWarning")
def test_the_shares_are_found_with_a_class_missing(kind):
    found = fitted(kind(X), Y, kind(SKEWED)).penalty_.target_shares_
    assert_allclose(found, [0.8, 0.2, 0], atol=0.05)


def test_the_shares_of_ten_classes_are_found():
    rows = np.random.default_rng(0).permutation(len(LABELS))
    own, other = rows[:900], rows[900:][LABELS[rows[900:]] < 6]
    model = fitted(DIGITS[own] / 16, LABELS[own], DIGITS[other] / 16)
    truth = np.bincount(LABELS[other], minlength=10) / len(other)
    assert_allclose(model.penalty_.target_shares_, truth, atol=0.04)


@pytest.mark.parametrize(
    "target",
    [
        MOONS.X_target,
        MOONS.X_target + np.r_[0.4, -0.3],  # towards one class
        make_rotated_moons(random_state=1).X_target,
        MOONS.X_target[:20],
    ],
    ids=["same", "moved", "turned", "few"],
)
def test_moved_features_are_not_taken_for_other_shares(target):
    auto, source = (
        fitted(MOONS.X, MOONS.y, target, target_shares=each).predict_proba(target)
        for each in ("auto", "source")
    )
    assert_array_equal(auto, source)


@pytest.mark.parametrize("method", ["DANN", "VADA", "WDA", "DeepCORAL", "DeepJDOT"])
def test_allowing_for_the_shares_lowers_the_loss_on_the_target(method):
    def loss(target_shares):
        model = getattr(fairda, f"{method}Classifier")(**SMALL, lr=0.02, batch_size=64)
        model.set_params(
            max_epochs=12,
            penalty_weight=5,
            target_shares=target_shares,
            standardize=False,
        )
        model.fit(X, Y, X_target=SKEWED)
        return log_loss(TRUTH, model.predict_proba(SKEWED), labels=range(3))

    assert loss("auto") < 0.95 * loss("source")


def test_stated_shares_hold_whatever_the_sample_weights():
    names, weights = np.array(["c", "a", "b"])[Y], 1.0 + 3 * (Y == 0)
    model = fitted(X, names, X, weights, target_shares={"c": 1, "a": 3, "b": 0})
    assert_allclose(model.penalty_.target_shares_, [0.75, 0, 0.25])
    codes = torch.tensor(np.tile((Y + 2) % 3, 20))
    batch = Batch(None, codes, torch.tensor(np.tile(weights, 20)))
    torch.manual_seed(0)
    drawn = codes[model.penalty_._source_rows(batch)]
    assert_allclose(drawn.bincount() / len(drawn), [0.75, 0, 0.25], atol=0.02)


def test_a_chunk_may_lack_a_class():
    model = fairda.DANNClassifier(**SMALL)
    model.partial_fit(X[:300], Y[:300], classes=[0, 1, 2], X_target=SKEWED)
    assert_allclose(model.penalty_.target_shares_, [0.8, 0.2, 0], atol=0.05)


def test_a_recipe_without_the_parameter_keeps_its_discriminator():
    model = fairda.DANNClassifier(**SMALL).fit(X, Y, X_target=X)
    model._recipe = model._recipe.replace("target_shares", "")
    model.penalty_.mark_ = "kept"
    assert model.partial_fit(X, Y, X_target=X).penalty_.mark_ == "kept"


@pytest.mark.filterwarnings("error:cuda_graph=True")
def test_the_reweighted_step_is_captured(gpu):
    expected = fitted(X, Y, SKEWED, device="cpu").predict_proba(X)
    model = fitted(X, Y, SKEWED, device="cuda:1", cuda_graph=True)
    assert_allclose(model.predict_proba(X), expected, atol=1e-4)
    assert len(gpu.graphs.captures) == 1 and not gpu.tensors_pickled_with(model)


@pytest.mark.parametrize(
    "shares",
    ["equal", [0.2, 0.3, 0.5], {0: 1}, {0: 1, 1: -1, 2: 1}, dict.fromkeys(range(3), 0)],
    ids=str,
)
def test_bad_shares_are_named(shares):
    with pytest.raises(ValueError, match="target_shares"):
        fitted(X, Y, SKEWED, target_shares=shares)


@pytest.mark.parametrize(
    ("cls", "side"),
    [
        (fairda.DANNRegressor, {"X_target": SKEWED}),
        (fairda.DANNClassifier, {"sensitive_features": X[:, 0] > 1}),
    ],
)
def test_stated_shares_are_not_ignored(cls, side):
    with pytest.raises(ValueError, match="needs a classifier and X_target"):
        cls(target_shares={0: 1, 1: 1, 2: 1}).fit(X, Y, **side)


@pytest.mark.parametrize(("shares", "drawn"), [("auto", 0.45), ("source", 0.2)])
def test_groups_are_drawn_with_similar_class_shares(shares, drawn):
    found = []

    class Watched(DANNPenalty):
        def forward(self, model, batch, features, logits):
            found.append(batch.draws_for(self)[0].view(2, -1).mean(dim=1).tolist())
            return super().forward(model, batch, features, logits)

    groups = np.arange(400) % 2
    y = groups ^ (np.arange(400) < 80)
    model = fairda.RegularizedClassifier(penalty=Watched(target_shares=shares))
    model.set_params(max_epochs=10, standardize=False, random_state=0)
    model.fit(y[:, np.newaxis], y, sensitive_features=groups)
    assert np.mean(found, axis=0) == pytest.approx([drawn, 1 - drawn], abs=0.02)
