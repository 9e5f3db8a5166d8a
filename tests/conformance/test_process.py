"""What shows only in a process of its own: imports, Ctrl-C and a memory cap."""

import signal
import subprocess
import sys

import pytest

posix_only = pytest.mark.skipif(
    sys.platform != "linux", reason="needs Linux signals and limits"
)


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_without_the_extras_all_else_works_and_torch_stays_unloaded():
    run("""
import importlib.abc, sys

class Absent(importlib.abc.MetaPathFinder):
    names = ("sentence_transformers", "matplotlib", "jinja2", "fairlearn", "pandas")

    def find_spec(self, name, path, target=None):
        if name in self.names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, Absent())
import numpy as np, pytest, sklearn
config = sklearn.get_config()
import sklearn_fairda as fairda
from sklearn_fairda import (
    audit, bounds, counterfactuals, datasets, distances, metrics, model_selection,
    pipeline, plotting, stability, text,
)
data = datasets.make_factor_model(100, random_state=0)
for machine in (fairda.StableFairSVC(), fairda.StableFairRidgeClassifier()):
    machine.fit(data.X, data.y, sensitive_features=data.sensitive_features)
fairda.LaplacianFairClassifier(kernel="rbf").fit(data.X, data.y).predict(data.X)
fairda.CORALClassifier().fit(data.X, data.y, X_target=data.X)
counterfactuals.ProxySwap([0]).fit(data.X, data.y).generate(data.X)
with pytest.raises(ImportError, match=r"sklearn-fairda\\[trees\\]"):
    fairda.FairBoostingClassifier([0]).fit(data.X, data.y)
assert not {"torch", "geomloss", "skorch"} & set(sys.modules)
assert sklearn.get_config() == config
with pytest.raises(ImportError, match=r"sklearn-fairda\\[text\\]"):
    text.SentenceEncoder().fit_transform(["a text"])
""")


def test_fair_boosting_leaves_torch_unloaded():
    run("""
import sys
from sklearn_fairda import FairBoostingClassifier, datasets

data = datasets.make_factor_model(100, random_state=0)
model = FairBoostingClassifier([0], n_estimators=3, device="auto")
model.fit(data.X, data.y, X_target=data.X).predict(data.X)
assert "torch" not in sys.modules
""")


LONG_FITS = """
import warnings
import numpy as np
from sklearn import clone
from sklearn.model_selection import GridSearchCV
import sklearn_fairda as fairda

warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
X = rng.normal(size=(200_000, 12))
y, z = rng.integers(2, size=(2, len(X)))
endless = fairda.SenSeIClassifier(max_epochs=10**6)
machine = fairda.StableFairSVC(kernel="linear", alpha=1e-12, tol=0, max_iter=10**9)
# Compile and import now, so that the signal comes during the long loops.
clone(endless).set_params(max_epochs=1).fit(X[:50], y[:50])
clone(machine).set_params(max_iter=1).fit(X[:50], y[:50], sensitive_features=z[:50])
for model, side in [
    (endless, {}),
    (GridSearchCV(endless, {"lr": [0.01, 0.001]}), {}),
    (machine, {"sensitive_features": z}),
    (fairda.LaplacianFairRegressor(neighbor_search="exact"), {}),
]:
    try:
        print("fitting", flush=True)
        model.fit(X, y, **side)
    except KeyboardInterrupt:
        print("fitted" if hasattr(model, "n_features_in_") else "stopped", flush=True)
"""


@posix_only
def test_ctrl_c_stops_a_fit_and_a_search():
    """Left alone, each of these fits would outlast the test run."""
    command = [
        sys.executable,
        "-c",
        "import signal; signal.alarm(240);"
        "signal.signal(signal.SIGINT, signal.default_int_handler)" + LONG_FITS,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        for _ in range(4):
            assert child.stdout.readline() == "fitting\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(timeout=1)
            child.send_signal(signal.SIGINT)
            assert child.stdout.readline() == "stopped\n"


@posix_only
def test_under_a_memory_cap_dense_paths_refuse_and_sparse_ones_run():
    run("""
import os, resource, warnings
os.environ["CUDA_VISIBLE_DEVICES"] = ""
import numpy as np, psutil, pytest
from sklearn.linear_model import Ridge
import sklearn_fairda as fairda
from sklearn_fairda.distances import SubspaceMetric

warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
X = rng.normal(size=(100_000, 15))
y, z = rng.integers(2, size=(2, len(X)))
groups = {"sensitive_features": z}
too_big = [
    (fairda.LaplacianFairRegressor(kernel="rbf"), {}),
    (fairda.LaplacianFairClassifier(kernel="rbf"), {}),
    (fairda.GLIFRegressor(Ridge(), n_neighbors=None), {}),
    (fairda.StableFairSVC(), groups),
    (fairda.StableFairRidgeClassifier(), groups),
    (fairda.StableFairLogisticRegression(), groups),
    (fairda.RegularizedClassifier(hidden_layer_sizes=(50_000, 50_000)), {}),
    (fairda.RegularizedClassifier(hidden_layer_sizes=(9000,), batch_size=10**5), {}),
]
cap = psutil.Process().memory_info().vms + 2 * 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for model, side in too_big:
    with pytest.raises(MemoryError, match="needs about .* GiB"):
        model.fit(X, y, **side)
with pytest.raises(MemoryError, match="needs about .* GiB"):
    SubspaceMetric().fit(X).pairwise(X)

nystroem = fairda.StableFairRidgeClassifier(n_components=50).fit(X, y, **groups)
exact = fairda.StableFairRidgeClassifier()
exact.fit(X[:3000], y[:3000], sensitive_features=z[:3000])
flat = SubspaceMetric(np.eye(15)[2:])
assert len(nystroem.predict(X)) == len(exact.predict(X)) == len(X)
X = X[:40_000]  # a dense graph would still take 12 GiB
glif = fairda.GLIFRegressor(Ridge(), fair_metric=flat).fit(X, X[:, 0])
assert len(glif.transduction_) == len(X)
""")
