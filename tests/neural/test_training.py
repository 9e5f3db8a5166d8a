import copy
import pickle
import random

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone
from sklearn.base import is_classifier
from sklearn.metrics import log_loss, recall_score
from skorch import callbacks
from torch import nn

from sklearn_fairda import (
    DANNClassifier,
    RegularizedClassifier,
    RegularizedRegressor,
    SenSeIClassifier,
)
from sklearn_fairda.exceptions import MissingSideDataWarning
from tests.neural.presets import CASES, SMALL, TYPICAL, name_of, outputs, problem

every_preset = pytest.mark.parametrize("case", CASES, ids=name_of)
typical_presets = pytest.mark.parametrize("case", TYPICAL, ids=name_of)
_, X, Y, _ = problem(CASES[0])


class Encoder(nn.Sequential):
    def __init__(self, width=8):
        layers = nn.Linear(5, width), nn.BatchNorm1d(width), nn.Tanh(), nn.Dropout(0.2)
        super().__init__(*layers)


def plain_for(model):
    cls = RegularizedClassifier if is_classifier(model) else RegularizedRegressor
    shared = cls().get_params().keys() - {"penalty", "penalty_weight"}
    return cls(**{name: getattr(model, name) for name in shared})


@every_preset
@pytest.mark.parametrize("own_module", [False, True])
def test_weight_zero_is_the_plain_model_and_the_default_is_not(case, own_module):
    layers = {"module": Encoder, "hidden_layer_sizes": (100, 100)} if own_module else {}
    model, X, y, side = problem(case, n_features=5 if own_module else 384, **layers)
    scale = np.linalg.norm(X, axis=1).mean()  # as sentence embeddings: norm about 1
    X = X / scale
    side = {k: v / scale if k.startswith("X_") else v for k, v in side.items()}
    plain = outputs(plain_for(model).fit(X, y), X)
    assert np.abs(outputs(model.fit(X, y, **side), X) - plain).max() > 1e-6
    row = model.history_[-1]
    penalties = [name for name in row if name.startswith("penalty")]
    assert penalties and np.isfinite([row[name] for name in penalties]).all()
    if "penalty" in row:
        expected = row["label_loss"] + model.penalty_weight * row["penalty"]
        assert row["train_loss"] == pytest.approx(expected, rel=1e-4)
    model.set_params(penalty_weight=0).fit(X, y, **side)
    assert_array_equal(outputs(model, X), plain)


@every_preset
def test_one_seed_gives_one_result_and_leaves_global_state_alone(case):
    def state():
        legacy = np.random.get_state()  # noqa: NPY002
        return pickle.dumps((random.getstate(), legacy, torch.get_rng_state().numpy()))

    model, X, y, side = problem(case)
    first = outputs(clone(model).fit(X, y, **side), X)
    torch.rand(1)
    before = state()
    with torch.no_grad():
        assert_array_equal(outputs(model.fit(X, y, **side), X), first)
        assert not torch.is_grad_enabled()
    assert_allclose(outputs(model, X[:1]), first[:1], rtol=1e-12)
    model.set_params(random_state=None).fit(X, y, **side)
    assert state() == before
    assert not np.allclose(outputs(model, X), first)


@typical_presets
@pytest.mark.parametrize("fault", ["lr", "feature"])
def test_divergence_names_the_term_and_the_epoch(case, fault):
    model, X, y, side = problem(case, **({"lr": 1e6} if fault == "lr" else {}))
    if fault == "feature":
        X[3, 2], model.standardize = 1e30, False
    with pytest.raises(ValueError, match=r"diverged in epoch \d+: the term '\w+'"):
        model.fit(X, y, **side)
    assert not hasattr(model, "n_features_in_")


@every_preset
def test_missing_side_data_warns_by_name(case):
    model, X, y, side = problem(case)
    with pytest.warns(MissingSideDataWarning) as caught:
        model.fit(X, y)
    assert all(any(key in str(w.message) for w in caught) for key in side)
    assert_array_equal(outputs(model, X), outputs(plain_for(model).fit(X, y), X))


@typical_presets
def test_sparse_and_memory_mapped_rows_train_as_dense_ones(case, tmp_path):
    model, X, y, side = problem(case)
    expected = outputs(model.fit(X, y, **side), X)
    np.save(tmp_path / "X.npy", X)
    for rows in (sparse.csr_array(X), np.load(tmp_path / "X.npy", mmap_mode="r")):
        assert_allclose(outputs(model.fit(rows, y, **side), rows), expected, atol=5e-3)


@every_preset
def test_partial_fit_goes_on_from_a_stored_model(case):
    model, X, y, side = problem(case, lr=0.02)
    classes = np.unique(y) if is_classifier(model) else None
    model.partial_fit(X, y, classes, **side)
    stored = pickle.loads(pickle.dumps(model))
    for _ in range(3):
        model.partial_fit(X, y, **side)
        stored.partial_fit(X, y, **side)
    assert_array_equal(outputs(stored, X), outputs(model, X))
    assert model.n_iter_ == 4
    assert model.history_[-1, "label_loss"] < model.history_[0, "label_loss"]


def test_partial_fit_keeps_the_metric_and_the_domains_of_its_first_call():
    model, X, y, side = problem(CASES[2])
    first = model.partial_fit(X, y, [0, 1, 2], **side).fair_metric_.components_
    model.partial_fit(X[:50], y[:50], sensitive_features=y[:50])
    assert_array_equal(model.fair_metric_.components_, first)

    model = DANNClassifier(**SMALL)
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, y, sensitive_features=y)
    model.partial_fit(X, y, [0, 1, 2], sensitive_features=y)
    model.partial_fit(X[y > 0], y[y > 0], sensitive_features=y[y > 0])
    with pytest.raises(ValueError, match=r"brings the domains \[3\]"):
        model.partial_fit(X, y, sensitive_features=y + 1)
    with pytest.raises(ValueError, match="began with align='groups'"):
        model.partial_fit(X, y, X_target=X)
    with pytest.raises(ValueError, match=r"y has the labels \[3\]"):
        model.partial_fit(X, y + 1, sensitive_features=y)


def test_warm_start_continues_weights_moments_and_discriminator():
    model = DANNClassifier(**SMALL, warm_start=True).fit(X, Y, X_target=X + 1)
    before = copy.deepcopy(model)
    model.set_params(lr=1e-9).fit(X, Y, X_target=X + 1)
    assert model.n_iter_ == 6
    assert_allclose(model.predict_proba(X), before.predict_proba(X), atol=1e-6)
    pairs = zip(model.penalty_.parameters(), before.penalty_.parameters(), strict=True)
    assert all(torch.allclose(now, then, atol=1e-6) for now, then in pairs)
    assert {s["step"].item() for s in model.net_.optimizer_.state.values()} == {12}
    with pytest.raises(ValueError, match="warm_start=False"):
        model.set_params(hidden_layer_sizes=(4,)).fit(X, Y, X_target=X)
    with pytest.raises(ValueError, match="standardize"):
        before.set_params(standardize=False).fit(X, Y, X_target=X)


class PressCtrlC(callbacks.Callback):
    def on_epoch_end(self, net, **kwargs):
        raise KeyboardInterrupt


@pytest.mark.parametrize("warm_start", [False, True])
def test_an_interrupt_stops_the_fit_and_keeps_the_old_model(warm_start):
    model = RegularizedClassifier(**SMALL, warm_start=warm_start, early_stopping=True)
    before = model.fit(X, Y).predict_proba(X)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callbacks=[PressCtrlC()]).fit(-X, Y)
    assert_array_equal(model.predict_proba(X), before)
    assert len(model.history_) == 3


def test_early_stopping_keeps_the_best_epoch():
    noise = np.random.default_rng(1).integers(2, size=len(X))
    kept = []

    class Keep(callbacks.Callback):
        def on_epoch_end(self, net, **kwargs):
            kept.append(net.module_.head.weight.detach().clone())

    model = RegularizedClassifier(
        early_stopping=True, n_iter_no_change=3, callbacks=[Keep()], random_state=0
    ).fit(X, noise)
    best = np.argmin(model.history_[:, "valid_loss"])
    assert model.n_iter_ == best + 1 + 3 < 200
    assert torch.equal(model.net_.module_.head.weight, kept[best])


def test_skorch_callbacks_work(tmp_path):
    schedule = callbacks.LRScheduler("StepLR", step_size=1, gamma=0.1)
    model = RegularizedClassifier(
        **SMALL,
        early_stopping=True,
        warm_start=True,
        callbacks=[
            ("rate", schedule),
            ("cached", callbacks.EpochScoring("accuracy", name="cached")),
            (
                "anew",
                callbacks.EpochScoring("accuracy", name="anew", use_caching=False),
            ),
            ("train", callbacks.EpochScoring("neg_log_loss", name="ll", on_train=True)),
            callbacks.GradientNormClipping(1.0),
            callbacks.Checkpoint(dirname=str(tmp_path)),
        ],
    ).set_params(callbacks__rate__gamma=0.5)
    history = clone(model).fit(X, Y).fit(X, Y).history_
    assert history[:3, "event_lr"] == pytest.approx([3e-3, 3e-3 / 2, 3e-3 / 4])
    assert history[3, "event_lr"] < history[2, "event_lr"]
    assert history[:, "cached"] == history[:, "anew"]
    assert -np.array(history[:, "ll"]) == pytest.approx(history[:, "label_loss"], 1e-4)
    assert (tmp_path / "params.pt").exists()


def test_the_rate_falls_over_the_second_half():
    class Rate(callbacks.Callback):
        def on_epoch_end(self, net, **kwargs):
            net.history.record("rate", net.optimizer_.param_groups[0]["lr"])

    model = RegularizedClassifier(max_epochs=6, lr=0.03, callbacks=[Rate()])
    rates = model.fit(X, Y).history_[:, "rate"]
    assert rates == pytest.approx([0.03, 0.03, 0.03, 0.03, 0.02, 0.01])
    assert model.set_params(anneal=False).fit(X, Y).history_[-1, "rate"] == 0.03


def test_a_progress_bar_only_when_verbose(capsys):
    RegularizedClassifier(**SMALL).fit(X, Y)
    assert capsys.readouterr() == ("", "")
    pickle.dumps(RegularizedClassifier(**SMALL, verbose=True).fit(X, Y))
    assert "3/3" in capsys.readouterr().err


def test_own_module_and_optimizer_with_nested_parameters():
    model = SenSeIClassifier(module=Encoder, optimizer=torch.optim.SGD, max_epochs=2)
    model = clone(model.set_params(module__width=3, optimizer__momentum=0.5))
    assert model.get_params()["module__width"] == 3
    assert model.fit(X[:129], Y[:129]).transform(X).shape == (200, 3)
    assert model.net_.optimizer_.defaults["momentum"] == 0.5
    # Two clean and two attacked passes an epoch: none from the adversary's search.
    assert model.net_.module_.encoder[1].num_batches_tracked == 2 * 4
    assert not hasattr(model, "coefs_")


def test_a_module_instance_is_a_starting_point_and_is_not_changed():
    encoder = nn.Linear(5, 4)
    weights = encoder.weight.detach().clone()
    model = RegularizedClassifier(module=encoder, max_epochs=1, lr=1e-4).fit(X, Y)
    assert torch.equal(encoder.weight, weights)
    assert 0 < (model.net_.module_.encoder.weight - weights).abs().max() < 1e-3


def test_a_linear_model_reaches_weighted_least_squares():
    rng = np.random.default_rng(0)
    y, weights = 1e4 + 300 * rng.normal(X[:, :2] ** 2), rng.exponential(size=len(X))
    model = RegularizedRegressor(
        hidden_layer_sizes=(), batch_size=200, optimizer=torch.optim.LBFGS, lr=1.0
    )
    model.set_params(max_epochs=5, random_state=0).fit(X, y, sample_weight=weights)
    design, root = np.c_[X, np.ones(len(X))], np.sqrt(weights)[:, None]
    expected = np.linalg.lstsq(design * root, y * root, rcond=None)[0]
    assert_allclose(np.vstack([*model.coefs_, *model.intercepts_]), expected, atol=1)
    assert_allclose(model.predict(X), design @ expected, atol=2)


def test_log_probabilities_do_not_underflow():
    model = RegularizedClassifier(**SMALL).fit(X, Y)
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    far = 1e6 * X
    assert model.predict_proba(far).min() == 0
    logits = model.decision_function(far)
    expected = logits - logits.max(axis=1, keepdims=True)
    assert_allclose(model.predict_log_proba(far), expected, atol=1e-6)


def test_class_weights_enter_the_label_loss():
    rare = X[:, 1] + np.random.default_rng(1).normal(size=200) > 1.8
    model = RegularizedClassifier(hidden_layer_sizes=(), lr=0.03, max_epochs=30)
    plain = recall_score(rare, model.set_params(random_state=0).fit(X, rare).predict(X))
    model.set_params(class_weight="balanced").fit(X, rare)
    assert recall_score(rare, model.predict(X)) > plain + 0.2

    model.set_params(class_weight={True: 5}, lr=1e-12, max_epochs=1, batch_size=200)
    expected = log_loss(
        rare, model.fit(X, rare).predict_proba(X), sample_weight=1 + 4 * rare
    )
    assert model.history_[0, "label_loss"] == pytest.approx(expected, rel=1e-5)


def test_rows_of_weight_zero_are_deleted():
    model, X, y, side = problem(CASES[2], n_rows=400)
    kept = np.arange(400) % 4 > 0
    groups = side["sensitive_features"]
    weighted = clone(model).fit(X, y, sensitive_features=groups, sample_weight=kept)
    model.fit(X[kept], y[kept], sensitive_features=groups[kept])
    assert_allclose(weighted.predict_proba(X), model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"penalty_weight": -1}, "penalty_weight"),
        ({"hidden_layer_sizes": (0,)}, "hidden_layer_sizes"),
        ({"module": Encoder, "hidden_layer_sizes": (3,)}, "not both"),
        ({"module": nn.Linear(4, 2)}, r"module must map rows of shape \(n, 5\)"),
        ({"module__width": 3}, "module is None"),
        ({"callbacks__rate__gamma": 0.5}, "no callback has that name"),
        ({"attack": "pgd"}, "attack must be one of"),
        ({"eps": 0}, "eps must be"),
        ({"fair_metric": "euclidean"}, "fair_metric must be"),
        ({"class_weight": {"x": 2}}, "class_weight"),
        ({"device": "cuda:99"}, "not available"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        SenSeIClassifier().set_params(**params).fit(X, Y)


def test_side_data_that_nothing_uses_is_not_ignored():
    with pytest.warns(UserWarning, match="got sensitive_features, but"):
        SenSeIClassifier(**SMALL).fit(X, Y, sensitive_features=Y)
    with pytest.raises(TypeError, match="X_target"):
        SenSeIClassifier(**SMALL).fit(X, Y, X_target=X)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"optimizer": torch.optim.SGD},
        {"optimizer": torch.optim.SGD, "optimizer__weight_decay": 0.1},
        {
            "optimizer": torch.optim.SGD,
            "callbacks": [callbacks.GradientNormClipping(1)],
        },
    ],
)
def test_sparse_embeddings_train_as_dense_ones(params):
    ids = np.random.default_rng(0).integers(9, size=(40, 3))

    def probabilities(sparse):
        model = RegularizedClassifier(
            module=torch.nn.EmbeddingBag, max_epochs=5, lr=0.3, random_state=0
        ).set_params(
            module__num_embeddings=9,
            module__embedding_dim=4,
            module__sparse=sparse,
            **params,
        )
        return model.fit(ids, ids[:, 0] > 4).predict_proba(ids)

    assert probabilities(True) == pytest.approx(probabilities(False), abs=1e-5)


def test_held_out_rows_are_not_drawn_for_an_alignment():
    labelled, drawn = set(), set()

    class Watch(callbacks.Callback):
        def on_batch_begin(self, net, batch, training, **kwargs):
            if training:
                labelled.update(batch.X[:, 0].tolist())
                drawn.update(batch.draws[0][:, 0].tolist())

    model = DANNClassifier(**SMALL, early_stopping=True, callbacks=[Watch()])
    model.fit(X, Y, sensitive_features=X[:, 1] > 0)
    assert drawn and drawn <= labelled and len(labelled) < len(X)
