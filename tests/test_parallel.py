"""Searches and reports on a Dask cluster of worker processes on this machine."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError
from pathlib import Path

import dask
import joblib
import pytest
from distributed import Client, Event, Future, LocalCluster
from distributed.utils import get_mp_context
from joblib import Parallel, delayed
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from sklearn_fairda import SenSeIClassifier, StableFairSVC
from sklearn_fairda.audit import compare_models
from sklearn_fairda.parallel import ResubmittingBackend
from sklearn_fairda.pipeline import FairPipeline
from sklearn_fairda.stability import stability_path
from tests.conformance.catalogue import build, data_for

pytestmark = pytest.mark.xdist_group("cluster")
X, Y, SIDE = data_for(StableFairSVC)
LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}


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
    # Workers fork from a process that has done the imports, and so restart fast.
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        get_mp_context().set_forkserver_preload([__name__])
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK)
        with cluster, Client(cluster) as client:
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
    on_the_cluster(work, ResubmittingBackend(), tmp_path)
    assert (tmp_path / "killed").exists()


@pytest.fixture
def threads():
    """A cluster in this process, with four threads."""
    options = {"processes": False, **LOOPBACK}
    with (
        LocalCluster(n_workers=1, threads_per_worker=4, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def tasks_on(client):
    return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


def wait_until(condition):
    """Poll for what must happen. The deadline only turns a hang into a failure."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_work_goes_to_the_cluster_and_nested_work_stays_in_its_worker(client):
    def pids():
        return {os.getpid(), *Parallel(2)(delayed(os.getpid)() for _ in range(4))}

    with joblib.parallel_config(backend=ResubmittingBackend(client)):
        found = Parallel()(delayed(pids)() for _ in range(4))
        assert Parallel(1)([delayed(os.getpid)()]) == [os.getpid()]
    assert all(len(each) == 1 and os.getpid() not in each for each in found)
    wait_until(lambda: tasks_on(client) == 0)


@pytest.mark.parametrize(("n_jobs", "at_once"), [(2, 2), (-2, 3), (-4, 1), (-1, 8)])
def test_n_jobs_limits_the_tasks_on_the_cluster(threads, n_jobs, at_once):
    def held(number):
        Event("go").wait()
        return number

    parallel = Parallel(n_jobs, ResubmittingBackend(), return_as="generator")
    results = parallel(delayed(held)(number) for number in range(12))
    sent = len(threads.futures)
    Event("go").set()
    assert list(results) == list(range(12))
    assert sent == at_once  # for -1, all that joblib dispatches ahead


@pytest.mark.parametrize("n_jobs", [2, -1])
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failed_or_interrupted_call_leaves_no_tasks(threads, error, n_jobs):
    def task(number):
        if number == 0 and error is ZeroDivisionError:
            return 1 / number
        return Event("go").wait()

    def jobs():
        yield from (delayed(task)(number) for number in range(16))
        if error is KeyboardInterrupt:
            raise KeyboardInterrupt

    backend = ResubmittingBackend()
    try:
        with pytest.raises(error) as caught:
            Parallel(n_jobs, backend, pre_dispatch="all")(jobs())
        wait_until(lambda: tasks_on(threads) == 0)
    finally:
        Event("go").set()
    if error is ZeroDivisionError:
        assert "in task" in caught.value.__notes__[0]
    assert Parallel(n_jobs, backend)(delayed(abs)(-n) for n in range(3)) == [0, 1, 2]


def test_a_late_task_that_cannot_be_pickled_raises(threads):
    arguments = [*range(10), threading.Lock()]
    with pytest.raises(TypeError, match="serialize"):
        Parallel(2, ResubmittingBackend())(delayed(str)(each) for each in arguments)


def test_tasks_that_are_cancelled_elsewhere_raise(threads):
    parallel = Parallel(2, ResubmittingBackend(), return_as="generator")
    results = parallel(delayed(lambda: Event("go").wait())() for _ in range(8))
    try:
        threads.cancel([Future(key, threads) for key in list(threads.futures)])
        with pytest.raises(CancelledError):
            list(results)
    finally:
        Event("go").set()


def test_bad_arguments_are_refused(threads):
    with pytest.raises(TypeError, match=r"pass Client\(address\) or Client"):
        ResubmittingBackend(threads.cluster)
    with pytest.raises(ValueError, match="n_jobs must not be 0"):
        Parallel(0, ResubmittingBackend())([])


def test_dask_is_imported_on_use_and_needs_a_client():
    code = """
import sys, pytest
from sklearn_fairda.parallel import ResubmittingBackend
assert "dask" not in sys.modules
sys.modules["dask"] = None
with pytest.raises(ImportError, match=r"sklearn-fairda\\[dask\\]"):
    ResubmittingBackend()
del sys.modules["dask"]
with pytest.raises(ValueError, match="There is no Dask client"):
    ResubmittingBackend()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
