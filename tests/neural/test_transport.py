import numpy as np
import ot
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import log_softmax
from torch import nn

from sklearn_fairda import DeepJDOTClassifier, DeepJDOTRegressor
from sklearn_fairda.datasets import make_rotated_moons
from sklearn_fairda.penalties import Batch, DeepJDOTPenalty
from sklearn_fairda.penalties._network import Network
from sklearn_fairda.penalties._transport import transport_plans
from tests.neural.presets import SMALL, started

RNG = np.random.default_rng(0)
SOURCE, TARGET = RNG.normal(size=(100, 3)), RNG.normal(0.5, 1.5, size=(100, 3))
CODES = (SOURCE[:, 0] > 0).astype(int)


def test_the_plan_is_that_of_pot():
    costs = ot.dist(SOURCE[:20], TARGET[:20])
    even = np.full(20, 0.05)
    found = transport_plans(torch.tensor(costs)[None], 2.0, 200)[0]
    assert_allclose(found, ot.sinkhorn(even, even, costs, 2.0), atol=1e-7)


@pytest.mark.parametrize("scale", [0.0, 1.0, 1e8])
def test_every_target_row_gets_its_mass_at_any_scale(scale):
    costs = scale * torch.tensor(ot.dist(SOURCE, TARGET), dtype=torch.float32)
    assert_allclose(transport_plans(costs[None], 0.03)[0].sum(dim=0), 0.01, rtol=1e-4)


@pytest.mark.parametrize("y", [CODES, SOURCE[:, :2].astype("float32")], ids=np.ndim)
def test_the_penalty_is_near_the_exact_joint_cost(y):
    torch.manual_seed(0)
    model = Network(nn.Identity(), nn.Linear(3, 2))
    penalty = DeepJDOTPenalty(feature_weight=2.0, label_weight=0.5)
    started(penalty, model, SOURCE, X_target=TARGET)
    X, X_target = (torch.tensor(z, dtype=torch.float32) for z in (SOURCE, TARGET))
    batch = Batch(X, torch.tensor(y), X_target=X_target, progress=torch.tensor(0.0))
    outputs = model(X_target).detach().numpy()
    losses = (
        -log_softmax(outputs, axis=1).T[y] if y.ndim == 1 else ot.dist(y, outputs) / 2
    )
    variance = np.vstack([SOURCE, TARGET]).var(axis=0).sum()
    exact = ot.emd2([], [], 2 * ot.dist(SOURCE, TARGET) / variance + 0.5 * losses)
    assert penalty(model, batch, X, model(X)).item() == pytest.approx(exact, rel=0.12)


def test_it_follows_the_rotated_moons():
    data = make_rotated_moons(random_state=0)

    def score(**params):
        model = DeepJDOTClassifier(max_epochs=60, random_state=0, **params)
        model.standardize = False  # a rotation has one unit for both axes
        model.fit(data.X, data.y, X_target=data.X_target)
        return model.score(data.X_target, data.y_target)

    assert score() > score(penalty_weight=0) + 0.1


def test_a_regressor_carries_the_response_to_each_target():
    y, targets = SOURCE[:, 0], (SOURCE + np.r_[2, 0, 4], SOURCE + np.r_[-2, 4, 0])

    def worst_score(**params):
        model = DeepJDOTRegressor(hidden_layer_sizes=(32,), lr=0.02, random_state=0)
        model.set_params(**params).fit(SOURCE, y, X_target=targets)
        return min(model.score(rows, y) for rows in targets)

    assert worst_score() > 0.5 > 0 > worst_score(penalty_weight=0)


def test_sparse_rows_give_the_same_model():
    found = [
        DeepJDOTClassifier(**SMALL)
        .fit(kind(SOURCE), CODES, X_target=kind(TARGET))
        .predict_proba(TARGET)
        for kind in (np.asarray, sparse.csr_array)
    ]
    assert_allclose(*found, atol=1e-5)


@pytest.mark.parametrize(
    "params",
    [
        {"feature_weight": 0},
        {"label_weight": -1},
        {"max_points": 1},
        {"within_class": True},
    ],
    ids=str,
)
def test_bad_settings_are_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        DeepJDOTClassifier(**params).fit(SOURCE, CODES, sensitive_features=CODES)
