"""What the migrations promise of every object in a stored file."""

import copyreg
import dataclasses
import io
import pickle
import subprocess
import sys
from importlib import import_module
from inspect import isclass
from pkgutil import iter_modules

import joblib
import pytest

import sklearn_fairda
from sklearn_fairda._utils.versioned import FORMAT_VERSION
from tests.stored.store import FOLDER

pytest.importorskip("sklearn", minversion="1.9")  # its own pickles do not go back

PACKAGE, VERSION = sklearn_fairda.__name__, sklearn_fairda.__version__
NOT_STORED = {
    "Batch": "holds the tensors of one training step",
    "FitContext": "is handed to a penalty during a fit, and is not kept",
    "PenaltyPlan": "is a penalty's answer during a fit, and is not kept",
    "Penalty": "is a base class, and a pickle names the subclass",
    "ResubmittingBackend": "holds a live connection to a cluster",
    "DegenerateModelWarning": "is raised, and has no state",
    "MissingSideDataWarning": "is raised, and has no state",
    "TooFewRowsWarning": "is raised, and has no state",
}


def own_objects(thing):
    """The library's objects that a new pickle of ``thing`` would hold."""
    found = []

    class Noting(pickle.Pickler):
        def persistent_id(self, each):
            if type(each).__module__.startswith(PACKAGE):
                found.append(each)

    Noting(io.BytesIO()).dump(thing)
    return found


@pytest.fixture(scope="module")
def opened():
    """For each release, the objects in its files."""
    return {
        folder.name: own_objects([joblib.load(p) for p in folder.rglob("*.joblib")])
        for folder in FOLDER.glob("*.*.*/")
    }


def test_an_opened_object_holds_its_own_value_of_every_parameter(opened):
    lacking = set()
    for each in (each for objects in opened.values() for each in objects):
        assert not type(each).__module__.startswith(f"{PACKAGE}._migrations")
        names = set(
            each.get_params(deep=False) if hasattr(each, "_get_param_names") else ()
        )
        if dataclasses.is_dataclass(each):
            names |= {field.name for field in dataclasses.fields(each)}
        held = {*vars(each), *vars(each).get("_modules", ())}
        lacking |= {(type(each).__name__, name) for name in names - held}
    assert not lacking


def test_every_object_in_a_new_pickle_carries_the_format(opened):
    one_of_each = {type(each): each for objects in opened.values() for each in objects}
    for cls, each in one_of_each.items():
        assert each.__getstate__()["_fairda_format"] == FORMAT_VERSION, cls
        assert "_fairda_format" not in vars(pickle.loads(pickle.dumps(each)))


def test_a_pickle_of_a_later_format_is_refused():
    model = sklearn_fairda.StableFairSVC()
    state = model.__getstate__() | {"_fairda_format": FORMAT_VERSION + 1}

    class Later:
        def __reduce__(self):
            return copyreg._reconstructor, (type(model), object, None), state

    with pytest.raises(ValueError, match="later release.*Upgrade sklearn-fairda"):
        pickle.loads(pickle.dumps(Later()))


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("DANNClassifier", "target_shares", "source"),
        ("GLIFClassifier", "neighbor_search", "exact"),
        ("LaplacianFairRegressor", "neighbor_search", "exact"),
    ],
)
def test_an_old_model_has_the_value_that_its_release_used(name, parameter, value):
    first, second = (
        joblib.load(FOLDER / release / f"{name}.joblib")["model"].get_params()
        for release in ("0.1.0", "0.2.0")
    )
    assert (first[parameter], second[parameter]) == (value, "auto")


def test_an_old_file_opens_as_a_processes_first_import_and_without_torch():
    code = (
        "import sys, joblib; stored = joblib.load(sys.argv[1]);"
        "stored['model'].predict(stored['X']); assert 'torch' not in sys.modules"
    )
    path = FOLDER / "0.1.0" / "StableFairSVC.joblib"
    subprocess.run(
        [sys.executable, "-c", code, path], check=True, cwd=FOLDER.parents[1]
    )


@pytest.mark.skipif(".dev" in VERSION, reason="a development version stores nothing")
def test_this_release_has_stored_every_public_class(opened):
    names = [m.name for m in iter_modules(sklearn_fairda.__path__) if m.name[0] != "_"]
    modules = [sklearn_fairda, *(import_module(f"{PACKAGE}.{name}") for name in names)]
    public = (getattr(module, name) for module in modules for name in module.__all__)
    absent = set(filter(isclass, public)) - set(map(type, opened[VERSION]))
    assert {cls.__name__ for cls in absent} == set(NOT_STORED)
