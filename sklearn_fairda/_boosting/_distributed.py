"""Fair boosting's ``fit`` for a Dask frame."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._data.side_data import FitData
from .._data.variants import fit_generator, is_generator
from .._data.weights import class_weights
from ._booster import FairBoosting
from ._cluster import PartReader, train_on_cluster
from ._inputs import TreeInputs
from ._partitions import Partitions, is_dask
from ._xgboost import resolve_device

_FOR_NEIGHBOURS = ("fair_metric", "X_target", "sensitive_features")


class DistributedBoosting(FairBoosting):
    """Trains on the cluster if ``X`` is a Dask frame, and otherwise as its parent.

    The client learns the columns, the classes and the proxies from a sample. The
    workers then make the variants of all rows, and grow the trees.
    """

    def _grow(
        self, given: dict[str, Any], rng: np.random.RandomState
    ) -> tuple[FitData, bool]:
        if not is_dask(given["X"]):
            return super()._grow(given, rng)
        for name, value in (given | {"fair_metric": self.fair_metric}).items():
            if name in _FOR_NEIGHBOURS and value is not None:
                raise ValueError(
                    f"{name} cannot be used with a Dask frame, because it serves to "
                    "join rows to their neighbours, which may lie in any partition. "
                    "Leave it out, or pass X.compute() to train on one machine."
                )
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
        params = self._xgboost_params(device, rng)
        if self.n_jobs is not None and self.n_jobs > 0:
            params["nthread"] = self.n_jobs  # the default is all of a worker's threads
        inputs = TreeInputs.of(
            self._used_columns(), self.min_child_weight, rows.weights
        )
        graph, inputs = self._fit_graph(rows.data, inputs, rows.weights)
        if given["X_counterfactual"] is None and graph.edges.nnz:
            generator = self.proxy_swap_

        reader = PartReader(self._view, getattr(self, "classes_", None))
        class_factors, params["base_score"] = self._weigh_labels(parts, reader)
        frames = parts.map(
            reader.training_rows,
            rng.randint(2**31, size=len(parts.sizes)).tolist(),
            inputs=inputs,
            generator=generator,
            is_penalized=self.penalty_weight_ > 0,
            class_factors=class_factors,
            validation_fraction=self.validation_fraction * self.early_stopping,
        )
        booster = train_on_cluster(
            parts,
            frames,
            params,
            self.n_estimators,
            penalty_weight=self.penalty_weight_,
            patience=self.n_iter_no_change if self.early_stopping else None,
            verbose=bool(self.verbose),
        )
        self._keep(booster, inputs)
        return rows.data, bool(graph.edges.nnz)

    def _weigh_labels(
        self, parts: Partitions, reader: PartReader
    ) -> tuple[np.ndarray | None, Any]:
        """The weights of the classes, if any, and the best constant over all rows."""
        labels, totals = np.hstack(parts.client.gather(parts.map(reader.label_totals)))
        if reader.classes is None:
            return None, self._base_score(labels, totals)
        codes = labels.astype(np.intp)
        factors = class_weights(
            self.class_weight, reader.classes.tolist(), codes, totals
        )
        return factors, self._base_score(codes, totals * factors[codes])
