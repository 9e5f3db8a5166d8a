"""Every public ``fit`` validates through the one gate, and is all or nothing."""

import pkgutil
from importlib import import_module
from inspect import isclass

import pytest

import sklearn_fairda
from sklearn_fairda._data import numeric, side_data
from sklearn_fairda.pipeline import FairPipeline
from tests.conformance.catalogue import ESTIMATORS, build, data_for, each

MODULES = [sklearn_fairda] + [
    import_module(f"sklearn_fairda.{module.name}")
    for module in pkgutil.iter_modules(sklearn_fairda.__path__)
    if not module.name.startswith("_")
]
PUBLIC = [getattr(m, name) for m in MODULES for name in getattr(m, "__all__", ())]
# A pipeline reads no rows itself: each of its steps goes through the gate.
FITTING = [
    cls
    for cls in dict.fromkeys(filter(isclass, PUBLIC))
    if hasattr(cls, "fit") and cls is not FairPipeline
]
TEXTS = ["he flies", "she bakes"] * 5


class Stopped(KeyboardInterrupt):
    """Ends a fit once the gate has got its estimator."""


def unfitted_with_data(cls, tmp_path):
    if cls in ESTIMATORS:
        return build(cls), *data_for(cls)
    name, labels = cls.__name__, [0, 1] * 5
    if name in ("ColumnSwap", "ProxySwap"):
        return cls([0]), [[0, 1], [1, 2]] * 5, labels, {}
    if name in ("WordSwap", "WordMask"):
        return cls(["he", "she"]), TEXTS, labels, {}
    if name in ("NameSwap", "SentenceEncoder"):
        return cls(), TEXTS, labels, {}
    assert name == "FineTunedTextClassifier", f"Give {name} some data here."
    tiny = import_module("tests.text.tiny").save_tiny_encoder(tmp_path)
    return cls(str(tiny)), TEXTS, labels, {}


def test_the_search_finds_the_classes_of_every_public_module():
    names = {cls.__name__ for cls in FITTING}
    assert {"ProxySwap", "WordMask", "FineTunedTextClassifier"} <= names
    assert set(ESTIMATORS) <= set(FITTING)


@each(FITTING)
def test_a_fit_enters_the_gate_and_a_failure_leaves_no_trace(
    cls, monkeypatch, tmp_path
):
    model, X, y, side = unfitted_with_data(cls, tmp_path)
    model.of_an_earlier_fit_ = True
    before, validate_data = dict(vars(model)), side_data.validate_data

    def stop_at_the_model(estimator, *arguments, **options):
        if estimator is not model:
            return validate_data(estimator, *arguments, **options)
        model.half_done_ = True
        raise Stopped

    for module in (side_data, numeric):
        monkeypatch.setattr(module, "validate_data", stop_at_the_model)
    with pytest.raises(Stopped):
        model.fit(X, y, **side)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
