"""Growing the trees on a Dask cluster, with the same loop as on one machine.

Each worker makes the nodes of the partitions that it holds. No tie crosses a partition,
so the workers exchange only sums and histograms, through XGBoost's own collective.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

import numpy as np

from ._nodes import VALIDATION, Nodes
from ._partitions import Partitions, dask_module
from ._plan import Plan
from ._training import Trained, train
from ._xgboost import progress_bar, xgboost


def _totals(nodes: Nodes) -> list[float]:
    """The weights of the rows to train on, of the held-out rows, and of the ties."""
    by_fold = np.bincount(nodes.folds == VALIDATION, nodes.weights, 2)
    return [*by_fold, 0.0 if nodes.edges is None else nodes.edges.sum() / 2]


def _all_reduce(values: np.ndarray) -> np.ndarray:
    collective = xgboost().collective
    total = collective.allreduce(np.array(values, np.float64), collective.Op.SUM)
    return total.reshape(values.shape)


@dataclass(frozen=True, eq=False)
class _Job:
    """The training of one fit, which runs on ``n_workers`` at once."""

    plan: Plan
    validation: Nodes | None
    tie_factor: float
    n_workers: int
    verbose: bool
    name: str

    def __call__(self, rank: int, *parts: Nodes) -> Trained | None:
        distributed, xgb = dask_module("distributed"), xgboost()
        worker, meeting = distributed.get_worker(), distributed.Variable(self.name)
        nodes = Nodes.joined(parts)
        if nodes.edges is not None:
            nodes = replace(nodes, edges=nodes.edges * self.tie_factor)
        params = self.plan.params
        params = params | {"nthread": params["nthread"] or worker.state.nthreads}
        if not rank:
            host = urlsplit(worker.address).hostname
            tracker = xgb.RabitTracker(self.n_workers, host, sortby="task")
            tracker.start()
            meeting.set(tracker.worker_args())

        def report() -> None:
            if self.verbose and not rank:
                worker.log_event(self.name, 1)

        plan = replace(self.plan, params=params)
        joining = meeting.get() | {"dmlc_task_id": f"{rank:06}"}
        with xgb.collective.CommunicatorContext(**joining):
            trained = train(plan, nodes, self.validation, _all_reduce, report)
        if rank:
            return None
        tracker.wait_for()
        return trained


def train_on_cluster(
    parts: Partitions,
    futures: list[Any],
    plan: Plan,
    validation: Nodes | None,
    *,
    penalty_weight: float,
    verbose: bool,
) -> Trained:
    """Train on the ``futures`` of the partitions' nodes, where they lie."""
    client, distributed = parts.client, dask_module("distributed")
    weight, held, ties = np.sum(client.gather(client.map(_totals, futures)), axis=0)
    if plan.patience and validation is None and not (weight and held):
        raise ValueError(
            f"early_stopping cannot hold out some of only {sum(parts.sizes)} rows, or "
            "of their few groups. Set early_stopping=False, or add rows."
        )
    holders, by_worker = client.who_has(futures), defaultdict(list)
    for future in futures:
        by_worker[min(holders[future.key])].append(future)
    # As on one machine, all ties together weigh as much as all labelled rows.
    factor = penalty_weight * (weight + held) / (ties or 1)
    name = f"fair-boosting-{uuid4()}"
    job = _Job(plan, validation, factor, len(by_worker), verbose, name)

    # Two fits that each held some of the other's workers would wait for ever.
    with (
        distributed.MultiLock(list(by_worker), client),
        progress_bar(plan.n_rounds, verbose) as bar,
    ):
        client.subscribe_topic(name, lambda _: bar.update())
        tasks = [
            client.submit(job, rank, *own, workers=[worker], key=f"{name}-{rank}")
            for rank, (worker, own) in enumerate(by_worker.items())
        ]
        try:
            trained = _first_result(client, tasks, set(by_worker))
        finally:
            client.cancel(tasks)
            client.unsubscribe_topic(name)
            distributed.Variable(name, client).delete()
        bar.update(trained.n_grown - bar.n)  # reports arrive in batches
    return trained


def _first_result(client: Any, tasks: list[Any], workers: set[str]) -> Trained:
    """Wait for all tasks, but not for one that failed or whose worker is gone."""
    while not all(task.done() for task in tasks):
        with suppress(TimeoutError):
            dask_module("distributed").wait(tasks, timeout=1)
        client.gather([task for task in tasks if task.done()])
        if lost := workers - client.nthreads().keys():
            raise RuntimeError(
                f"The worker {min(lost)} stopped while the trees were grown. Call fit "
                "again."
            )
    return client.gather(tasks)[0]
