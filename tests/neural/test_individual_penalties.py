import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from sklearn_fairda import CLPClassifier, SenSeIClassifier, SenSRClassifier
from sklearn_fairda.distances import (
    CounterfactualMetric,
    ExploreMetric,
    MahalanobisMetric,
    SubspaceMetric,
)
from sklearn_fairda.metrics import prediction_consistency
from sklearn_fairda.penalties import (
    Batch,
    CLPPenalty,
    SenSeIPenalty,
    SenSRPenalty,
)
from sklearn_fairda.penalties._gradients import label_loss_slope
from sklearn_fairda.penalties._network import (
    Network,
    build_mlp,
    mean_label_loss,
)
from tests.neural import presets
from tests.neural.presets import CASES, problem

ROWS = 3 * np.random.default_rng(0).normal(size=(64, 3))
X = torch.tensor(ROWS, dtype=torch.float32)
FULL_RANK = np.array([[2.0, 0.5, 0.0], [0.5, 1.0, 0.0], [0.0, 0.0, 0.25]])
SINGULAR = np.diag([4.0, 0.25, 0.0])
W = np.array([1.0, -2.0, 0.0])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def linear(w):
    head = nn.Linear(3, 1, bias=False)
    head.weight.data = torch.tensor(np.array([w]), dtype=torch.float32)
    return Network(nn.Identity(), head)


def started(penalty, model, **side):
    return presets.started(penalty, model, ROWS, **side)


def value(penalty, model, y=None, **fields):
    return penalty(model, Batch(X, y, **fields), model.encoder(X), model(X)).item()


@pytest.mark.parametrize("sigma", [FULL_RANK, SINGULAR])
@pytest.mark.parametrize("steps", [{}, {"attack_steps": 4, "attack_lr": 0.6}])
def test_sensei_of_a_linear_model_is_eps_times_the_dual_norm(sigma, steps):
    model = linear(W)
    penalty = SenSeIPenalty(fair_metric=MahalanobisMetric(sigma), eps=0.3, **steps)
    expected = 0.3 * W @ np.linalg.pinv(sigma) @ W
    assert value(started(penalty, model), model) == pytest.approx(expected, rel=1e-4)


def test_sensei_grows_without_bound_along_a_free_direction():
    model, metric = linear([0, 1, 2]), SubspaceMetric([[0, 0, 1]])
    for reach in (0, 1, 100):
        penalty = started(
            SenSeIPenalty(fair_metric=metric, eps=0.25, reach=reach), model
        )
        assert value(penalty, model) == pytest.approx((0.5 + 2 * reach) ** 2, rel=1e-4)


def test_the_soft_metric_is_attacked_within_the_ellipsoid_of_the_variants():
    model, variants = linear([0, 0, 1]), ROWS + np.array([0, 0, 3.0])
    penalty = SenSeIPenalty(fair_metric=CounterfactualMetric(), eps=1e-4, reach=2)
    started(penalty, model, X_counterfactual=variants)
    # The sets spread by 1.5, and along that direction Σ is 1 / 101.
    expected = (2 * 1.5 + np.sqrt(1e-4 * 101)) ** 2
    assert value(penalty, model) == pytest.approx(expected, rel=1e-4)


def test_dual_sensr_reaches_the_robust_risk_of_squared_loss():
    model, eps = linear(W / 4), 0.3
    y = model(X).detach() + torch.randn(64, 1)
    metric = MahalanobisMetric(FULL_RANK)
    penalty = SenSRPenalty(fair_metric=metric, attack="dual", eps=eps, attack_steps=60)
    started(penalty.set_params(attack_lr=0.2), model)
    excess = [value(penalty, model, y) for _ in range(25)][-1]
    mse = mean_label_loss(model(X), y).item()
    shift = np.sqrt(eps * (W / 4) @ np.linalg.inv(FULL_RANK) @ (W / 4))
    assert mse + excess == pytest.approx((np.sqrt(mse) + shift) ** 2, rel=0.02)


def test_fixed_sensr_moves_every_row_by_the_whole_budget():
    model = linear(W)
    y = model(X).detach() + torch.randn(64, 1).sign() * 2
    penalty = started(
        SenSRPenalty(fair_metric=MahalanobisMetric(SINGULAR), eps=0.3), model
    )
    shift = np.sqrt(0.3 * W @ np.linalg.pinv(SINGULAR) @ W)
    assert value(penalty, model, y) == pytest.approx((2 + shift) ** 2 - 4, rel=1e-4)


def test_sensei_objective_and_multiplier_equal_infairness():
    from inFairness.distances import MahalanobisDistances, SquaredEuclideanDistance
    from inFairness.fairalgo import SenSeI

    model, y = Network(build_mlp([3, 8]), nn.Linear(8, 2)), (X[:, 0] > 0).long()
    metric = MahalanobisMetric(FULL_RANK)
    penalty = SenSeIPenalty(fair_metric=metric, attack="dual", eps=0.1)
    started(penalty, model).adversary_.multiplier.fill_(0.001)
    attacked = []
    penalty.adversary_.register_forward_hook(lambda *call: attacked.append(call[-1]))
    ours = mean_label_loss(model(X), y) + 5 * penalty(
        model, Batch(X, y), None, model(X)
    )

    distance_x, distance_y = MahalanobisDistances(), SquaredEuclideanDistance()
    distance_x.fit(torch.tensor(FULL_RANK, dtype=torch.float32))
    distance_y.fit(num_dims=2)
    peer = SenSeI(
        model, distance_x, distance_y, nn.CrossEntropyLoss(), 5.0, 0.1, 10, 0.01
    )
    peer.lamb = torch.tensor(0.001)
    peer.auditor.generate_worst_case_examples = lambda *args, **kwargs: X + attacked[0]
    theirs = peer(X, y).loss

    assert ours.item() == pytest.approx(theirs.item(), rel=1e-5)
    assert ours.item() > mean_label_loss(model(X), y).item() + 0.01
    assert penalty.adversary_.multiplier.item() == pytest.approx(peer.lamb.item(), 1e-3)
    gradients = [torch.autograd.grad(v, model.head.weight)[0] for v in (ours, theirs)]
    assert_allclose(*gradients, atol=1e-5)
    assert "adversary_.multiplier" in penalty.state_dict()


def test_the_multiplier_does_not_explode_when_nothing_is_spent():
    adversary = started(SenSeIPenalty(attack="dual", eps=0.01), linear(W)).adversary_
    adversary.update_multiplier(torch.tensor(0.0))
    assert adversary.multiplier.item() == pytest.approx(1 - 10 * 0.01)


@pytest.mark.parametrize("y", [torch.arange(64) % 4, torch.ones(64, 4)])
def test_the_slope_of_the_label_loss_equals_autograd(y):
    logits = torch.randn(64, 4, requires_grad=True)
    (expected,) = torch.autograd.grad(64 * mean_label_loss(logits, y), logits)
    assert_allclose(label_loss_slope(logits, y)(logits.detach()), expected, atol=1e-6)


def test_a_nearly_free_direction_is_attacked_as_far_as_max_move():
    model, metric = linear([1, 0, 0]), MahalanobisMetric(np.diag([1e-8, 1, 1]))
    penalty = started(SenSeIPenalty(fair_metric=metric, eps=1.0), model)
    assert penalty.max_move_ == pytest.approx(2 * np.sqrt(ROWS.var(axis=0).sum()))
    assert value(penalty, model) == pytest.approx(penalty.max_move_**2, rel=1e-3)


def test_clp_is_the_mean_logit_gap_and_rows_without_variants_add_zero():
    model, has = linear(W), (torch.arange(64) < 16).float()
    gap = value(CLPPenalty(), model, X_counterfactual=X + 1, has_counterfactual=has)
    assert gap == pytest.approx(abs(W.sum()) / 4, rel=1e-5)


def test_each_step_draws_one_of_each_rows_own_variants():
    seen = set()

    class Look(CLPPenalty):
        def forward(self, model, batch, features, logits):
            seen.update(
                zip(
                    batch.X[:, 0].tolist(),
                    batch.X_counterfactual[:, 0].tolist(),
                    strict=True,
                )
            )
            return super().forward(model, batch, features, logits)

    model = CASES[0][0](
        penalty=Look(),
        hidden_layer_sizes=(),
        max_epochs=30,
        standardize=False,
        random_state=0,
    )
    model.fit([[1], [2], [3]], [0, 1, 0], X_counterfactual=[[[10], [11]], [], [[30]]])
    assert seen == {(1, 10), (1, 11), (2, 2), (3, 30)}


@pytest.mark.parametrize(
    "model",
    [
        CLPClassifier(),
        SenSeIClassifier(fair_metric=CounterfactualMetric()),
        SenSeIClassifier(fair_metric=CounterfactualMetric(1), attack="dual"),
        SenSeIClassifier(fair_metric=ExploreMetric()),
        SenSRClassifier(fair_metric=CounterfactualMetric(1)),
    ],
    ids=repr,
)
def test_the_penalty_raises_consistency(model):
    _, X, y, side = problem(CASES[6])
    model.set_params(hidden_layer_sizes=(16,), max_epochs=40, lr=0.02, random_state=0)
    variants = side["X_counterfactual"]
    fair = prediction_consistency(model.fit(X, y, **side), X, variants)
    accuracy = model.score(X, y)
    model.set_params(penalty_weight=0).fit(X, y, **side)
    assert fair > 0.85 > 0.5 > prediction_consistency(model, X, variants)
    assert accuracy > 0.6


def test_sensr_refuses_a_weight_above_one():
    with pytest.raises(ValueError, match="penalty_weight of SenSRPenalty .* <= 1"):
        SenSRClassifier(penalty_weight=2).fit(ROWS, ROWS[:, 0] > 0)
