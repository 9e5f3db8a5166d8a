"""Running searches and reports on a Dask cluster."""

import math
import threading
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any
from uuid import uuid4

from joblib import ParallelBackendBase

from ._utils.extras import import_extra

__all__ = ["ResubmittingBackend"]


class ResubmittingBackend(ParallelBackendBase):
    """A joblib backend for Dask that survives the loss of a worker.

    Use it in place of joblib's ``"dask"`` backend, as in ``with
    joblib.parallel_config(backend=ResubmittingBackend()): search.fit(X, y)``.
    Every task carries its own data, so Dask can run it again on another worker.
    Parallel work inside a task stays in the worker that runs the task.

    This class needs the extra ``sklearn-fairda[dask]``.

    Parameters
    ----------
    client : dask.distributed.Client, default=None
        The client of the cluster. ``None`` takes Dask's current client, which is
        normally the one that you created last.

    Notes
    -----
    The ``n_jobs`` of a search is the largest number of its tasks that run at once.
    ``None`` and -1 use the whole cluster, -2 uses all of its threads but one, and 1
    runs the tasks in the calling process.

    If a task raises an exception, the caller gets that exception, with the worker's
    traceback attached as a note. When a call fails or is interrupted, its other
    tasks are withdrawn from the cluster. Dask cannot stop a task that has already
    started, so that task runs to its end and its result is discarded.
    """

    default_n_jobs = -1
    supports_retrieve_callback = True

    def __init__(self, client: Any = None) -> None:
        super().__init__()
        dask = import_extra(
            "dask.distributed", extra="dask", needed_by="ResubmittingBackend"
        )
        if client is None:
            try:
                client = dask.Client.current()
            except ValueError as error:
                raise ValueError(
                    "There is no Dask client. Create a dask.distributed.Client before "
                    "the ResubmittingBackend, or pass one as client."
                ) from error
        if not isinstance(client, dask.Client):
            raise TypeError(
                f"client must be a dask.distributed.Client, not {client!r}. For an "
                "address or a cluster, pass Client(address) or Client(cluster)."
            )
        self.client = client
        self._limit = math.inf
        # Tasks that wait here because of n_jobs, and tasks that are on the cluster.
        self._waiting: deque[tuple[Callable[[], Any], Future]] = deque()
        self._sent: dict[Any, Future] = {}
        # joblib's callbacks take a lock of their own, so none is called under this one.
        self._lock = threading.Lock()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        """Return the number of tasks that joblib should expect to run at once."""
        # joblib runs one job in the calling process, so a small cluster counts as two.
        return 1 if n_jobs == 1 else max(self._count_threads(n_jobs), 2)

    def configure(self, n_jobs: int = 1, parallel: Any = None, **options: Any) -> int:
        """Take the ``n_jobs`` of a parallel call."""
        if n_jobs != 1:
            # Without a limit, the call also uses workers that join the cluster later.
            self._limit = math.inf if n_jobs == -1 else self._count_threads(n_jobs)
        return self.effective_n_jobs(n_jobs)

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Future:
        """Queue a task, and return a future of its result."""
        outcome: Future = Future()
        if callback is not None:
            outcome.add_done_callback(callback)
        self._waiting.append((func, outcome))
        self._send_waiting()
        return outcome

    def retrieve_result_callback(self, out: Future) -> Any:
        """Return the result of a finished task, or raise its exception."""
        return out.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        """Withdraw all unfinished tasks."""
        with self._lock:
            outcomes = [*self._sent.values(), *(each for _, each in self._waiting)]
            self._waiting.clear()
            while self._sent:
                self._sent.popitem()[0].release()
        for outcome in outcomes:
            outcome.cancel()

    def _count_threads(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs must not be 0. Use -1 for the whole cluster.")
        if n_jobs is not None and n_jobs > 0:
            return n_jobs
        return max(sum(self.client.nthreads().values()) + 1 + (n_jobs or -1), 1)

    def _send_waiting(self) -> None:
        try:
            with self._lock:
                while self._waiting and len(self._sent) < self._limit:
                    func, outcome = self._waiting.popleft()
                    task = self.client.submit(func, key=f"joblib-{uuid4().hex}")
                    self._sent[task] = outcome
                    task.add_done_callback(self._collect)
        except Exception as error:
            # A task that cannot be pickled may be sent from Dask's callback thread.
            # An exception there would only be logged, and joblib would wait for ever.
            outcome.set_exception(error)

    def _collect(self, task: Any) -> None:
        result, failure = None, None
        try:
            result = task.result()
        except BaseException as error:
            # joblib discards the traceback of the exceptions that it passes on.
            frames = "".join(traceback.format_tb(error.__traceback__))
            error.add_note(f"Traceback of the Dask task:\n{frames}")
            failure = error
        task.release()
        with self._lock:
            outcome = self._sent.pop(task, None)
        if outcome is None:  # the task was withdrawn
            return
        if failure is None:
            self._send_waiting()
            outcome.set_result(result)
        else:
            outcome.set_exception(failure)
