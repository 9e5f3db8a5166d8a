import numpy as np
import ot
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from torch import nn

from sklearn_fairda import (
    DANNClassifier,
    DANNRegressor,
    DeepCORALClassifier,
    VADAClassifier,
    WDAClassifier,
)
from sklearn_fairda._neural._batches import Draw
from sklearn_fairda.datasets import make_factor_model
from sklearn_fairda.penalties import (
    Batch,
    DANNPenalty,
    DeepCORALPenalty,
    VADAPenalty,
    WDAPenalty,
)
from sklearn_fairda.penalties._discriminator import virtual_adversarial_loss
from sklearn_fairda.penalties._divergences import (
    sinkhorn_divergence,
)
from sklearn_fairda.penalties._network import Network
from sklearn_fairda.penalties._penalty import sum_of
from tests.neural.presets import started

RNG = np.random.default_rng(0)
SOURCE, TARGET = RNG.normal(size=(100, 3)), RNG.normal(0.5, 2, size=(100, 3))
METHODS = [DANNClassifier, VADAClassifier, WDAClassifier, DeepCORALClassifier]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def sinkhorn(x, y, blur, scaling=0.999):
    clouds = (torch.tensor(np.array([z], dtype=float)) for z in (x, y))
    return sinkhorn_divergence(*clouds, blur=blur, diameter=10, scaling=scaling).item()


def evaluate(penalty, source=SOURCE, target=TARGET, progress=1.0):
    """The penalty on raw rows as features, and its gradient in the source."""
    model = Network(nn.Identity(), nn.Linear(3, 2))
    started(penalty, model, source, X_target=target)
    X, X_target = (torch.tensor(z, dtype=torch.float32) for z in (source, target))
    X.requires_grad_()
    batch = Batch(X, None, X_target=X_target, progress=torch.tensor(progress))
    value = penalty(model, batch, X, model(X))
    return value, torch.autograd.grad(sum_of(value), X, retain_graph=True)[0], model


def pooled(source, target):
    both = np.vstack([source, target])
    return np.split((both - both.mean(axis=0)) / np.sqrt(both.var(axis=0).sum()), 2)


@pytest.mark.parametrize("blur", [0.1, 2.0])
def test_sinkhorn_of_a_translation_is_half_its_square(blur):
    t = np.array([1.0, -2.0, 0.5])
    assert sinkhorn(SOURCE[:20], SOURCE[:20] + t, blur, 0.99) == pytest.approx(
        t @ t / 2, 1e-3
    )
    assert sinkhorn([[0.0]], [[2.0]], blur, 0.9) == pytest.approx(2, 1e-3)


def pot_divergence(x, y, eps):
    def entropic(u, v):
        a, b = np.full(len(u), 1 / len(u)), np.full(len(v), 1 / len(v))
        cost = ot.dist(u, v) / 2
        plan = ot.sinkhorn(a, b, cost, eps, method="sinkhorn_log", stopThr=1e-6)
        return np.sum(plan * (cost + eps * np.log(plan / np.outer(a, b) + 1e-300)))

    return entropic(x, y) - entropic(x, x) / 2 - entropic(y, y) / 2


def test_sinkhorn_equals_pot_and_tends_to_the_exact_cost():
    x, y = SOURCE[:20], TARGET[:20]
    assert sinkhorn(x, y, 1.0) == pytest.approx(pot_divergence(x, y, 1.0), rel=1e-3)
    exact = ot.emd2([], [], ot.dist(x, y) / 2)
    assert sinkhorn(x, y, 0.03, 0.99) == pytest.approx(exact, rel=2e-3)


def test_wda_is_the_divergence_of_the_pooled_features():
    expected = pot_divergence(*pooled(SOURCE, TARGET), 0.3**2)
    assert evaluate(WDAPenalty(blur=0.3))[0].item() == pytest.approx(expected, rel=0.1)


def test_geomloss_does_not_switch_autograd_on():
    with torch.no_grad():
        sinkhorn(SOURCE[:5], TARGET[:5], 0.5, 0.5)
        assert not torch.is_grad_enabled()


def test_deep_coral_is_the_same_in_any_row_order():
    orders = SOURCE, RNG.permutation(SOURCE)
    first, second = (evaluate(DeepCORALPenalty(), rows)[0].item() for rows in orders)
    assert first == pytest.approx(second, rel=1e-5)


def test_deep_coral_adds_the_gap_in_means():
    a, b = (np.sqrt(3) * cloud for cloud in pooled(SOURCE, TARGET))
    expected = np.square(np.cov(a.T) - np.cov(b.T)).sum() / (4 * 3**2)
    expected += np.square(a.mean(axis=0) - b.mean(axis=0)).sum() / 3
    assert evaluate(DeepCORALPenalty())[0].item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("penalty", [WDAPenalty(), DeepCORALPenalty()], ids=repr)
def test_shrinking_the_features_gains_nothing(penalty):
    small = evaluate(penalty, SOURCE / 100, TARGET / 100)[0].item()
    assert small == pytest.approx(evaluate(penalty)[0].item(), rel=1e-3)


@pytest.mark.parametrize(
    "cls", [WDAPenalty, DeepCORALPenalty, DANNPenalty, VADAPenalty]
)
@pytest.mark.parametrize("constant", [0.0, 7.3])
def test_collapsed_features_have_finite_gradients(cls, constant):
    rows = np.full((100, 3), constant)
    value, gradient, _ = evaluate(cls(), rows, rows)
    assert gradient.isfinite().all() and sum_of(value).isfinite()
    if cls in (WDAPenalty, DeepCORALPenalty):
        assert value.item() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("progress", [0.0, 0.1, 1.0])
def test_dann_reverses_the_gradient_on_the_papers_schedule(progress):
    penalty = DANNPenalty()
    value, gradient, _ = evaluate(penalty, progress=progress)
    source = torch.tensor(SOURCE, dtype=torch.float32, requires_grad=True)
    both = torch.cat([source, torch.tensor(TARGET, dtype=torch.float32)])
    features = (both - both.mean(dim=0)) / both.var(dim=0, correction=0).mean().sqrt()
    loss = nn.functional.cross_entropy(
        penalty.discriminator_(features), torch.arange(200) // 100
    )
    weight = penalty.discriminator_[-1].weight
    to_source, to_weight = torch.autograd.grad(loss, [source, weight])
    assert value.item() == pytest.approx(loss.item(), rel=1e-5)
    strength = 2 / (1 + np.exp(-10 * progress)) - 1
    assert_allclose(gradient, -strength * to_source.numpy(), atol=1e-7)
    assert_allclose(torch.autograd.grad(value, weight)[0], to_weight, atol=1e-6)


def test_vat_of_a_logistic_model_moves_along_its_weights():
    model, X = nn.Linear(3, 2), torch.tensor(SOURCE, dtype=torch.float32)
    network = Network(nn.Identity(), model)
    found = virtual_adversarial_loss(network, X, model(X), 0.5).detach().numpy()
    w = (model.weight[1] - model.weight[0]).detach().double().numpy()
    margin = SOURCE @ w + (model.bias[1] - model.bias[0]).item()
    p = 1 / (1 + np.exp(-margin))
    q = 1 / (1 + np.exp(-margin - np.array([[0.5], [-0.5]]) * np.linalg.norm(w)))
    either_way = p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))
    assert np.abs(found / either_way - 1).min(axis=0).max() < 0.01


def test_vada_weights_the_entropy_of_the_target():
    terms, _, model = evaluate(VADAPenalty(target_weight=0.5))
    p = model(torch.tensor(TARGET, dtype=torch.float32)).softmax(dim=1)
    assert terms["entropy"].item() == pytest.approx(
        -0.5 * (p * p.log()).sum().item() / 100
    )
    assert terms.keys() == {"domain", "source_vat", "target_vat", "entropy"}


def test_groups_are_drawn_evenly_and_rows_by_weight():
    draw = Draw([np.array([0, 2, 4]), np.array([1])], 4000, np.array([1, 9, 3, 9, 0.0]))
    first, second = draw(np.random.default_rng(0)).reshape(2, -1)
    assert np.bincount(first, minlength=5) / 4000 == pytest.approx(
        [0.25, 0, 0.75, 0, 0], abs=0.03
    )
    assert (second == 1).all()


def quick(cls, **params):
    options = {"hidden_layer_sizes": (16,), "max_epochs": 15, "lr": 0.01}
    if cls is WDAClassifier:
        options["max_points"] = 32
    return cls(**options | params, random_state=0)


@pytest.mark.parametrize("cls", METHODS)
@pytest.mark.parametrize("domains", ["one row", "unequal", "rare group", "many groups"])
def test_awkward_domains_do_not_spoil_the_model(cls, domains):
    X = RNG.normal(size=(400, 3))
    y = X[:, 0] > 0
    side = {
        "one row": {"X_target": X[:1]},
        "unequal": {"X_target": (X[:5], RNG.normal(size=(5000, 3)))},
        "rare group": {"sensitive_features": np.arange(400) < 2},
        "many groups": {"sensitive_features": np.arange(400) % 8},
    }[domains]
    if domains == "many groups":
        model = quick(cls).fit(X, y, **side)
    else:
        with pytest.warns(UserWarning, match=r"Only \d row\(s\) belong to"):
            model = quick(cls).fit(X, y, **side)
    assert model.score(X, y) > 0.93


def test_every_target_domain_is_aligned():
    X = RNG.normal(size=(400, 3))
    targets = tuple(X + shift for shift in 3 * np.eye(3)[1:])
    model = quick(DeepCORALClassifier, hidden_layer_sizes=(), max_epochs=40)

    def gaps(domains):
        model.fit(X, X[:, 0] > 0, X_target=domains)
        own = model.transform(X)
        means = np.array([model.transform(rows).mean(axis=0) for rows in targets])
        return np.linalg.norm(means - own.mean(axis=0), axis=1) / own.std()

    assert gaps(targets).max() < 0.3 < gaps(targets[:1])[1]


@pytest.mark.parametrize("cls", [DANNClassifier, WDAClassifier, DeepCORALClassifier])
def test_within_class_keeps_the_accuracy_that_plain_alignment_costs(cls):
    data = make_factor_model(600, label_bias=0, confounding=0.7, random_state=0)
    model = quick(cls, penalty_weight=20, max_epochs=25, target_shares="source")

    def loss(within_class):
        model.set_params(within_class=within_class)
        model.fit(data.X, data.y, sensitive_features=data.sensitive_features)
        return log_loss(data.y, model.predict_proba(data.X))

    assert loss(False) > 2 * loss(True)
    assert model.score(data.X, data.y) > 0.97


@pytest.mark.parametrize("cls", METHODS)
def test_a_class_may_be_absent_from_a_group(cls):
    y = np.digitize(SOURCE[:, 0], [-0.5, 0.5])
    groups = np.where(y == 2, 0, np.arange(100) % 2)
    model = quick(cls, within_class=True, max_epochs=60)
    assert model.fit(SOURCE, y, sensitive_features=groups).score(SOURCE, y) > 0.8


def test_wda_with_thousands_of_rows_in_a_batch():
    X = RNG.normal(size=(6000, 2))
    model = WDAClassifier(batch_size=6000, max_epochs=1, hidden_layer_sizes=(4,))
    assert np.isfinite(model.fit(X, X[:, 0] > 0, X_target=X).history_[0, "penalty"])
    X = np.tile(X, (50, 1))
    with pytest.raises(MemoryError, match="max_points or batch_size"):
        model.set_params(batch_size=10**6, max_points=10**6).fit(
            X, X[:, 0] > 0, X_target=X
        )


def test_auto_prefers_the_target():
    y, side = (
        SOURCE[:, 0] > 0,
        {"X_target": TARGET, "sensitive_features": SOURCE[:, 1] > 0},
    )
    for align, used, unused in [
        ("auto", "target", "sensitive"),
        ("groups", "groups", "X_"),
    ]:
        with pytest.warns(UserWarning, match=f"got {unused}"):
            model = DANNClassifier(align=align, max_epochs=1).fit(SOURCE, y, **side)
        assert model.penalty_.align_ == used


@pytest.mark.parametrize(
    ("model", "side", "message"),
    [
        (DANNClassifier(), {"sensitive_features": ["a"] * 300}, "one group, 'a'"),
        (
            DANNClassifier(),
            {"sensitive_features": np.arange(300).astype(str)},
            "300 sets.*limit",
        ),
        (DANNClassifier(within_class=True), {"X_target": TARGET}, "needs labels"),
        (
            DANNRegressor(within_class=True),
            {"sensitive_features": [0, 1] * 150},
            "classes",
        ),
        (DANNClassifier(align="both"), {}, "align must be"),
    ],
)
def test_domains_that_cannot_be_aligned_are_refused(model, side, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.tile(SOURCE, (3, 1)), np.arange(300) % 2, **side)
