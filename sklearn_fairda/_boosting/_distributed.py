"""Fair boosting's ``fit`` for a Dask frame."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._data.side_data import FitData
from .._data.table import TableView
from .._data.variants import fit_generator, is_generator
from ._booster import FairBoosting
from ._cluster import train_on_cluster
from ._init import needs_fit
from ._nodes import N_FOLDS, VALIDATION, Nodes
from ._partitions import Part, Partitions, dask_module, is_dask
from ._plan import Plan
from ._rows import read_data
from ._ties import tie_variants
from ._xgboost import resolve_device


class DistributedBoosting(FairBoosting):
    """Trains on the cluster if ``X`` is a Dask frame, and otherwise as its parent.

    The client learns the columns, the groups and the proxies from a sample. The workers
    then make the variants of all rows, and grow the trees.
    """

    def _grow(
        self, given: dict[str, Any], validation: Any, rng: np.random.RandomState
    ) -> tuple[FitData, bool]:
        if validation and any(map(is_dask, validation.values())):
            raise ValueError(
                "X_val and y_val cannot be Dask collections. Call their compute(), or "
                "leave them out to hold out validation_fraction of X."
            )
        if not is_dask(given["X"]):
            return super()._grow(given, validation, rng)
        self._refuse_on_cluster(given)
        generator = given["X_counterfactual"]
        if is_dask(generator) or not is_generator(generator):
            parts, generator = Partitions.of(**given), None
        else:
            parts = Partitions.of(**given | {"X_counterfactual": None})
        # The workers' devices matter, and not the client's.
        device = parts.client.submit(resolve_device, self.device, pure=False).result()
        n_threads = max(self.n_jobs or 0, 0)  # 0 is all of a worker's threads
        params = {"device": device, "nthread": n_threads, "seed": rng.randint(2**31)}

        sample = given | parts.sample(has_classes=is_classifier(self))
        if generator is not None:
            generator = fit_generator(generator, sample["X"], sample["y"])
            sample["X_counterfactual"] = generator
        data, columns, _ = self._read(sample)
        futures = parts.map(_sums, view=columns.view, has_classes=is_classifier(self))
        sums = zip(*parts.client.gather(futures), strict=True)
        task = self._task(*map(np.concatenate, sums))
        plan, rows, edges = self._plan(
            task.rows(data), task, columns, params, validation
        )
        plan.check_monotone(rows.data)

        variants = {}  # in place of the parts' own
        if generator is not None or not self.penalty_weight_:
            variants["X_counterfactual"] = generator if self.penalty_weight_ else None
        elif given["X_counterfactual"] is None and edges is not None:
            variants["X_counterfactual"] = self.proxy_swap_
        holds_out = self.early_stopping and validation is None
        futures = parts.map(
            _nodes,
            rng.randint(2**31, size=len(parts.sizes)).tolist(),
            plan=plan,
            variants=variants,
            held_out=self.validation_fraction * holds_out,
        )
        trained = train_on_cluster(
            parts,
            futures,
            plan,
            self._validation_nodes(plan, validation),
            penalty_weight=self.penalty_weight_,
            verbose=bool(self.verbose),
        )
        self._store(plan, trained)
        return rows.data, edges is not None

    def _refuse_on_cluster(self, given: dict[str, Any]) -> None:
        neighbours = {"fair_metric": self.fair_metric, "X_target": given["X_target"]}
        for name, value in neighbours.items():
            if value is not None:
                raise ValueError(
                    f"{name} cannot be used with a Dask frame, because it serves to "
                    "join rows to their neighbours, which may lie in any partition. "
                    "Leave it out, or pass X.compute() to train on one machine."
                )
        if needs_fit(self.init):
            raise ValueError(
                "With a Dask frame, init must be fitted already. Fit it, and pass it "
                "in a FrozenEstimator."
            )


def _sums(part: Part, *, view: TableView, has_classes: bool) -> tuple[Any, Any, Any]:
    """Labels, weights and counts with the part's class totals, or with its moments."""
    data = read_data(part | {"X_counterfactual": None}, view, has_classes)
    y, weights = data.y, data.weights
    if has_classes:
        y, codes = np.unique(y, return_inverse=True)
        return y, np.bincount(codes, weights), np.bincount(codes, weights > 0)
    mean = np.average(y, weights=weights)
    spread = np.sqrt(np.average((y - mean) ** 2, weights=weights))
    halves = [weights.sum() / 2] * 2, [np.count_nonzero(weights) / 2] * 2
    return [mean - spread, mean + spread], *halves


def _nodes(
    part: Part, seed: int, *, plan: Plan, variants: Part, held_out: float
) -> Nodes:
    """The part's nodes, of which the share ``held_out`` stops the fit."""
    data = read_data(part | variants, plan.columns.view, plan.task.classes is not None)
    rows = plan.task.rows(data, part["groups"].to_numpy() if "groups" in part else None)
    draws = np.random.default_rng(seed).random(len(rows.labels))
    if rows.ids is not None:  # an id's rows may lie in any partitions
        draws = dask_module("pandas").util.hash_array(rows.ids) / 2.0**64
    folds = (draws * N_FOLDS**6 % N_FOLDS).astype(int)
    folds[draws < held_out] = VALIDATION
    rows, edges = tie_variants(rows, plan.columns.used)
    return plan.nodes(rows, folds, edges)
