"""``augment``, ``labeled_target``, and training beside a target."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.model_selection import cross_validate
from sklearn.preprocessing import StandardScaler
from torch import nn

import sklearn_fairda as fairda
from sklearn_fairda.penalties import DANNPenalty, PenaltySum
from sklearn_fairda.pipeline import FairPipeline
from tests.neural.presets import CASES, SMALL, TYPICAL, name_of, outputs, problem

pytest_plugins = ["tests.gpu.device"]
_, X, Y, _ = problem(CASES[0])
FAST = SMALL | {"max_epochs": 30, "lr": 0.03}


def jitter(batch):
    """Draws on the host, once for the batch, as torchvision does."""
    return batch.add_(float(torch.randn(())) / 3)


@pytest.mark.parametrize("case", TYPICAL, ids=name_of)
def test_augment_is_seeded_and_changes_the_model_but_not_the_rows(case):
    model, X, y, side = problem(case, augment=jitter)
    before = X.copy()
    found = outputs(model.fit(X, y, **side), X)
    assert_array_equal(X, before)
    assert_array_equal(outputs(clone(model).fit(X, y, **side), X), found)
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), X), found)
    plain = model.set_params(augment=None).fit(X, y, **side)
    assert not np.allclose(outputs(plain, X), found, atol=1e-3)


@pytest.mark.parametrize("module", [None, nn.Flatten()])
def test_augment_gets_the_rows_in_their_own_shape_and_units(module):
    rows, seen = 100 + 10 * X[:, 1:], []
    rows = rows if module is None else rows.reshape(-1, 1, 2, 2)
    model = fairda.RegularizedClassifier(module=module, max_epochs=1, batch_size=200)
    model.set_params(augment=lambda batch: seen.append(batch) or batch).fit(rows, Y)
    assert_allclose(np.sort(seen[0], axis=0), np.sort(rows, axis=0), rtol=1e-5)


def test_a_row_and_its_variant_get_the_same_change():
    model = fairda.CLPClassifier(**SMALL, augment=lambda b: b + torch.randn_like(b))
    assert model.fit(X, Y, X_counterfactual=X.copy()).history_[-1, "penalty"] < 1e-10


@pytest.mark.parametrize("augment", [lambda b: b[:, :2], lambda b: b.numpy(), "flip"])
def test_a_wrong_augment_is_refused(augment):
    with pytest.raises(ValueError, match="augment must"):
        fairda.RegularizedClassifier(augment=augment).fit(X, Y)


def test_confident_labels_teach_a_column_that_only_the_target_has():
    y = np.arange(200) % 2
    source, target = np.c_[2.0 * y - 1, 0 * y], np.c_[2.0 * y - 1, 1 - 2.0 * y]
    model = fairda.RegularizedClassifier(**FAST, standardize=False)
    model.set_params(augment=lambda b: b * (torch.rand_like(b) < 0.7))
    model.fit(source, y, X_target=target)
    assert model.history_[0, "confident_labels"] == 0
    assert model.predict_proba([[0, 1], [0, -1]]).diagonal().min() > 0.9


def test_confident_labels_expect_the_shares_that_a_nested_penalty_states():
    shares = {0: 0.8, 1: 0.1, 2: 0.1}
    inner = PenaltySum([("domains", DANNPenalty(target_shares=shares))])
    flat, nested = (
        fairda.RegularizedClassifier(**FAST, penalty=penalty, augment=jitter)
        .fit(X, Y, X_target=X + 1)
        .predict_proba(X)
        for penalty in (inner, PenaltySum([("inner", inner)]))
    )
    assert_array_equal(nested, flat)


@pytest.mark.parametrize("case", [CASES[8], CASES[16]], ids=name_of)
def test_a_captured_step_gets_each_new_draw(gpu, case):
    model, X, y, side = problem(case, augment=jitter, max_epochs=6, lr=0.1)
    side["labeled_target"] = X[:20] + 1, y[:20]
    expected = outputs(model.set_params(device="cpu").fit(X, y, **side), X)
    model.set_params(device="cuda:1", cuda_graph=True).fit(X, y, **side)
    assert_allclose(outputs(model, X), expected, atol=1e-4)
    assert len(gpu.graphs.captures) == 1
    assert not gpu.tensors_pickled_with(model)


def test_batch_normalisation_sees_both_domains_as_predict_does():
    model = fairda.DANNClassifier(module=nn.BatchNorm1d(5), max_epochs=30)
    layer = model.fit(X, Y, X_target=X + 10).net_.module_.encoder
    both = np.vstack([X, X + 10])
    assert_allclose(layer.running_mean, both.mean(axis=0), atol=0.1)
    assert_allclose(layer.running_var, both.var(axis=0), rtol=0.05)


@pytest.mark.parametrize("kind", [fairda.DANNClassifier, fairda.DANNRegressor])
def test_labeled_target_teaches_another_outcome(kind):
    target, y = X + 8 * np.eye(5)[0], 1 * (X[:, 1] > 0)
    model = FairPipeline([("scale", StandardScaler()), ("net", kind(**FAST))])
    model.set_params(net__penalty_weight=0.01)
    few = target[:60].tolist(), list(1 - y[:60])
    model.fit(X, y, X_target=target, labeled_target=few)
    assert np.mean(model.predict(target[60:]).round() == 1 - y[60:]) > 0.7


def test_folds_leave_labeled_target_whole_and_it_tells_the_shares():
    side = {"X_target": X, "labeled_target": (X, np.where(X[:, 2] > -1.5, 2, 0))}
    folds = cross_validate(
        fairda.DANNClassifier(**SMALL), X, Y, cv=2, params=side, return_estimator=True
    )
    for model in folds["estimator"]:
        share = np.mean(side["labeled_target"][1] == 2)
        assert_allclose(model.penalty_.target_shares_[2], share, atol=0.01)


@pytest.mark.parametrize(
    "few",
    [X, (X[:5], Y[:4]), (X[:5, :2], Y[:5]), (X[:2], [7, 8]), (X[:2], [0, np.nan])],
)
def test_a_wrong_labeled_target_is_refused(few):
    with pytest.raises(ValueError, match="labeled_target"):
        fairda.DANNClassifier(**SMALL).fit(X, Y, X_target=X, labeled_target=few)


@pytest.mark.filterwarnings("ignore::sklearn_fairda.exceptions.MissingSideDataWarning")
@pytest.mark.parametrize("name", ["Regularized", "SenSeI", "CLP"])
def test_labeled_target_drives_early_stopping(name):
    model = getattr(fairda, f"{name}Classifier")(**FAST, early_stopping=True)
    model.set_params(n_iter_no_change=3).fit(X, Y, labeled_target=(X[:20], 2 - Y[:20]))
    assert model.n_iter_ == np.argmin(model.history_[:, "target_loss"]) + 4 < 30


def test_the_loss_of_the_source_does_not_undo_an_adaptation():
    noise = np.random.default_rng(0).permutation(Y)  # best at the very first epochs
    model = fairda.DeepJDOTClassifier(**FAST, early_stopping=True, n_iter_no_change=2)
    model.set_params(anneal=False).fit(X, noise, X_target=X + 1)
    assert 15 < model.n_iter_ < 30
    twin = clone(model).set_params(max_epochs=model.n_iter_, n_iter_no_change=99)
    assert_allclose(outputs(twin.fit(X, noise, X_target=X + 1), X), outputs(model, X))
