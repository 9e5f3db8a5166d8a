"""Each callback that skorch ships works, or is refused by name."""

import pickle
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from skorch import callbacks

from sklearn_fairda import DANNClassifier

X = np.random.default_rng(0).normal(size=(60, 3)).astype("float32")
Y = (X[:, 0] > 0).astype(int)


def fit(*given, **params):
    settings = {"hidden_layer_sizes": (4,), "max_epochs": 3, "random_state": 0}
    model = DANNClassifier(callbacks=list(given), **settings | params)
    return model.fit(X, Y, X_target=X + 1)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_checkpoint_holds_the_best_epoch_and_no_rows(tmp_path, early_stopping):
    errors = []
    keep = callbacks.Checkpoint(
        dirname=str(tmp_path), f_pickle="net.pkl", load_best=True, sink=errors.append
    )
    model = fit(keep, early_stopping=early_stopping, lr=1.0, max_epochs=6)
    assert not [each for each in errors if "Unable" in each]
    saved = torch.load(tmp_path / "params.pt")
    assert torch.equal(saved["head.weight"], model.net_.module_.head.weight)
    assert model.history_[-1, "valid_loss"] == min(model.history_[:, "valid_loss"])
    stored = (tmp_path / "net.pkl").read_bytes()
    assert_array_equal(pickle.loads(stored).predict(X), model.predict(X))
    assert not any(row.tobytes() in stored for row in X)


@pytest.mark.parametrize("kind", [callbacks.Checkpoint, callbacks.TrainEndCheckpoint])
def test_training_goes_on_from_a_checkpoint(tmp_path, kind):
    class Rate(callbacks.Callback):
        def on_epoch_end(self, net, **kwargs):
            net.history.record("rate", net.optimizer_.param_groups[0]["lr"])

    always = {"monitor": None} if kind is callbacks.Checkpoint else {}
    keep = kind(dirname=str(tmp_path), **always)
    given = (Rate(), keep, callbacks.LoadInitState(keep))
    assert fit(*given).n_iter_ == 3
    rates = fit(*given).history_[:, "rate"]
    assert len(rates) == 6 and rates[:3] == rates[3:]


def test_a_bare_early_stopping_is_the_parameter_of_that_name():
    """Without an adaptation, for which the parameter would wait."""
    settings = {"penalty_weight": 0, "max_epochs": 40, "lr": 0.5}
    own = fit(callbacks.EarlyStopping(patience=2, load_best=True), **settings)
    built_in = fit(early_stopping=True, n_iter_no_change=2, **settings)
    assert own.n_iter_ == built_in.n_iter_ < 40
    assert_array_equal(own.predict_proba(X), built_in.predict_proba(X))


@pytest.mark.parametrize(
    ("callback", "key"),
    [
        (callbacks.EarlyStopping, "valid_loss"),
        (callbacks.BatchScoring("accuracy"), "accuracy"),
        (callbacks.BatchScoring("accuracy", use_caching=False), "accuracy"),
        (callbacks.EpochScoring("accuracy"), "accuracy"),
        (callbacks.PassthroughScoring("valid_loss"), "valid_loss"),
        (callbacks.LRScheduler(callbacks.WarmRestartLR), "event_lr"),
        (callbacks.LRScheduler("ReduceLROnPlateau", "valid_loss"), "event_lr"),
        (callbacks.EpochTimer(), "dur"),
    ],
)
def test_what_a_callback_records_is_in_the_history(callback, key):
    assert np.isfinite(fit(callback).history_[:, key]).sum() == 3


def test_the_printing_callbacks_print(capsys):
    pickle.dumps(fit(callbacks.PrintLog(), callbacks.ProgressBar()))
    printed = capsys.readouterr()
    assert "label_loss" in printed.out and "0/1" in printed.err


def test_parameters_are_set_frozen_and_thawed():
    given = [
        callbacks.Initializer("encoder.*", torch.nn.init.ones_),
        callbacks.Freezer("encoder.*"),
        callbacks.Unfreezer("encoder.*.bias", at=2),
    ]
    model = fit(*given, standardize=False)
    assert (model.coefs_[0] == 1).all() and (model.intercepts_[0] != 1).all()


@pytest.mark.parametrize(
    "name",
    ["MlflowLogger", "NeptuneLogger", "SacredLogger", "TensorBoard", "WandbLogger"],
)
def test_a_logger_gets_the_losses(name, monkeypatch, tmp_path):
    for module in ("neptune", "neptune.types"):
        monkeypatch.setitem(sys.modules, module, MagicMock())
    service = MagicMock(dir=str(tmp_path))
    options = {
        "MlflowLogger": {"client": service},
        "NeptuneLogger": {"close_after_train": False},
    }
    model = fit(getattr(callbacks, name)(service, **options.get(name, {})))
    assert str(model.history_[-1, "train_loss"]) in str(service.mock_calls)


@pytest.mark.parametrize(
    ("callback", "name"),
    [
        (callbacks.InputShapeSetter(), "InputShapeSetter"),
        (callbacks.WarmRestartLR, "WarmRestartLR"),
        (callbacks.Freezer("dense0.*"), "Freezer.*encoder.0.weight"),
        (callbacks.EarlyStopping("valid_acc"), "EarlyStopping.*valid_acc"),
    ],
)
def test_what_cannot_work_is_refused_by_name(callback, name):
    with pytest.raises(ValueError, match=name):
        fit(callback)


def test_partial_fit_holds_no_rows_out():
    model = DANNClassifier(callbacks=[callbacks.EpochScoring("accuracy")])
    with pytest.raises(ValueError, match="EpochScoring reads held-out rows"):
        model.partial_fit(X, Y, [0, 1], X_target=X)
