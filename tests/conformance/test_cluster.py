"""Searches and reports on a Dask cluster of worker processes on this machine."""

import os
import signal
from pathlib import Path

import joblib
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from examples.dask_backend import ResubmittingBackend
from sklearn_fairda import SenSeIClassifier, StableFairSVC
from sklearn_fairda.audit import compare_models
from sklearn_fairda.pipeline import FairPipeline
from sklearn_fairda.stability import stability_path
from tests.conformance.catalogue import build, data_for

pytestmark = pytest.mark.xdist_group("cluster")
X, Y, SIDE = data_for(StableFairSVC)


class KillsOneWorker(TransformerMixin, BaseEstimator):
    """Notes where each fit runs; the third one in a worker kills that worker."""

    def __init__(self, folder=None, spare=None):
        self.folder = folder
        self.spare = spare

    def fit(self, X, y=None):
        if os.getpid() != self.spare:
            folder = Path(self.folder)
            with (folder / "fits").open("a") as log:
                print(os.getpid(), file=log)
            if len((folder / "fits").read_text().split()) >= 3:
                try:
                    (folder / "killed").touch(exist_ok=False)
                except FileExistsError:
                    return self
                os.kill(os.getpid(), signal.SIGKILL)
        return self

    def transform(self, X):
        return X


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def search(model):
    model = FairPipeline([model.steps[0], ("model", build(SenSeIClassifier))])
    grid = {"model__penalty_weight": [0.1, 1, 10]}
    found = GridSearchCV(
        model, grid, cv=3, n_jobs=-1, scoring="neg_log_loss", refit=False
    )
    return found.fit(X, Y, **SIDE).cv_results_["mean_test_score"]


def comparison(model):
    models = {"fair": model, "plain": LogisticRegression()}
    report = compare_models(models, X, Y, **SIDE, params={"fair": SIDE}, n_jobs=-1)
    return report.to_frame().drop(columns="fit_seconds")


def stability(model):
    path = stability_path(
        model, X, Y, alphas=[0.01, 0.1], n_fits=3, n_jobs=-1, random_state=0, **SIDE
    )
    return path.stab


def on_the_cluster(work, backend, folder):
    step = KillsOneWorker(str(folder), spare=os.getpid())
    model = FairPipeline([("step", step), ("model", StableFairSVC())])
    with joblib.parallel_config(backend="sequential"):
        expected = work(model)
    with joblib.parallel_config(backend=backend):
        assert_allclose(work(model), expected)


@pytest.mark.parametrize("work", [search, comparison, stability])
def test_joblibs_own_backend_gives_the_same_results(work, client, tmp_path):
    (tmp_path / "killed").touch()  # so that no worker is
    on_the_cluster(work, "dask", tmp_path)
    assert (tmp_path / "fits").read_text()


@pytest.mark.parametrize("work", [search, comparison, stability])
def test_a_killed_worker_changes_no_result(work, client, tmp_path):
    on_the_cluster(work, ResubmittingBackend(client), tmp_path)
    assert (tmp_path / "killed").exists()
