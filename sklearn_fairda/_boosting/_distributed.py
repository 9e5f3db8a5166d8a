"""Fair boosting's ``fit`` for a Dask frame."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._data.side_data import FitData
from .._data.variants import fit_generator, is_generator
from .._data.weights import class_weights
from ._booster import FairBoosting
from ._cluster import PartReader, train_on_cluster
from ._init import needs_fit
from ._partitions import Partitions, is_dask
from ._xgboost import resolve_device


class DistributedBoosting(FairBoosting):
    """Trains on the cluster if ``X`` is a Dask frame, and otherwise as its parent.

    The client learns the columns, the classes, the groups and the proxies from a
    sample. The workers then make the variants of all rows, and grow the trees.
    """

    def _grow(
        self, given: dict[str, Any], validation: Any, rng: np.random.RandomState
    ) -> tuple[FitData, bool]:
        if any(map(is_dask, validation or ())):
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

        sample = given | parts.sample(has_classes=is_classifier(self))
        if generator is not None:
            generator = fit_generator(generator, sample["X"], sample["y"])
            sample["X_counterfactual"] = generator
        rows = self._read(sample)
        reader = PartReader(self._view, getattr(self, "classes_", None))
        summaries = parts.client.gather(parts.map(reader.summary))
        labels, weights, counts = np.hstack(summaries)
        if reader.classes is not None:
            labels, classes = labels.astype(np.intp), reader.classes.tolist()
            factors = class_weights(self.class_weight, classes, labels, weights)
            reader, weights = (
                replace(reader, factors=factors),
                weights * factors[labels],
            )

        n_threads = max(self.n_jobs or 0, 0)  # 0 is all of a worker's threads
        params = self._xgboost_params(device, n_threads, rng)
        totals = labels, weights, counts[weights > 0].sum()
        plan, settings, _, graph = self._plan(rows, totals, params, validation)
        if given["X_counterfactual"] is None and graph.edges.nnz:
            generator = self.proxy_swap_
        holds_out = self.early_stopping and validation is None
        futures = parts.map(
            reader.nodes,
            rng.randint(2**31, size=len(parts.sizes)).tolist(),
            plan=plan,
            generator=generator,
            is_penalized=self.penalty_weight_ > 0,
            validation_fraction=self.validation_fraction * holds_out,
        )
        trained = train_on_cluster(
            parts,
            futures,
            settings,
            self._validation_nodes(plan, rows, validation),
            penalty_weight=self.penalty_weight_,
            verbose=bool(self.verbose),
        )
        self._store(plan, trained)
        return rows.data, bool(graph.edges.nnz)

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
