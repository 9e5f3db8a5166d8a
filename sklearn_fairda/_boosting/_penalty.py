"""Which rows fair boosting ties together: variants, and neighbours."""

from dataclasses import field, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from .._data.rows import column_names
from .._data.side_data import FitData, check_fit_data, warn_missing
from .._data.variants import Variants
from .._graph.similarity.graph import EdgeRule, build_graph
from .._utils.estimator import GROUP_KEYWORDS, FairEstimator, parameters
from .._utils.params import resolve_auto
from .._utils.warnings import warn
from ..counterfactuals._proxies import default_swap
from ..distances import SubspaceMetric
from ..distances._fitting import (
    fit_fair_metric,
    geometry_of,
    in_units_of,
    side_data_used_by,
    view_for,
    with_sensitive_columns,
)
from ._graph import TrainingGraph
from ._inputs import TreeInputs
from ._strong_proxies import blind_inputs, search_rows

# Neighbours are only similar, so their edges weigh less than the ties to variants.
_NEIGHBOUR_DEGREE = 0.05


@parameters
class GraphPenalty(FairEstimator):
    """The parameters of the penalty, and the graph that they make of the data."""

    _automatic_weight: ClassVar[float]

    sensitive_columns: Any = field(default=None, kw_only=False)
    fair_metric: Any = None
    penalty_weight: float | str = "auto"
    n_neighbors: int = 10
    neighbor_search: str = "auto"
    random_state: Any = None

    def _fit_graph(
        self, data: FitData, inputs: TreeInputs, weights: np.ndarray
    ) -> tuple[TrainingGraph, TreeInputs, FitData]:
        """The graph, what the trees may still see, and ``data`` with its variants."""
        self.penalty_weight_ = resolve_auto(self.penalty_weight, self._automatic_weight)
        self.proxies_: dict[Any, float] = {}
        if not self.penalty_weight_:
            return TrainingGraph.of(data.X), inputs, data
        are_given = data.variants is not None
        if not are_given and self._knows_groups(data):
            data, inputs = self._treat_proxies(data, inputs)
        graph = self._build_graph(data, inputs.used, weights)
        if are_given and graph.tied is not None and not len(graph.tied):
            warn(
                "The variants in X_counterfactual differ from their rows only in "
                "sensitive_columns, which the trees never see, so they have no effect. "
                "Leave X_counterfactual out to get the variants of ProxySwap."
            )
        return graph, inputs, data

    def _knows_groups(self, data: FitData) -> bool:
        return self.sensitive_columns is not None or bool(
            data.given & {*GROUP_KEYWORDS}
        )

    def _treat_proxies(
        self, data: FitData, inputs: TreeInputs
    ) -> tuple[FitData, TreeInputs]:
        """With the variants of ``ProxySwap`` if the trees need any; their inputs."""
        assert data.view is not None
        sample, swap = search_rows(data), None
        if self.sensitive_columns is not None:
            proba = (
                sample.sensitive_proba if sample.sensitive_features is None else None
            )
            seed = 0 if self.random_state is None else self.random_state
            swap = default_swap(self.sensitive_columns, len(data.y), seed)
            self.proxy_swap_ = swap.fit(sample.raw.X, sensitive_proba=proba)
        self.proxies_, inputs = blind_inputs(self, sample, inputs, swap)
        if swap is None or not (inputs.unchanged & self._are_proxies(data)).any():
            return data, inputs
        values, owners = swap.generate(data.raw.X)
        raw = replace(data.raw, variants=Variants(values, owners, len(data.y)))
        variants = Variants(data.view.values(values), owners, len(data.y))
        return replace(data, variants=variants, raw=raw), inputs

    def _are_proxies(self, data: FitData) -> np.ndarray:
        keys = column_names(data.raw.X) or range(data.X.shape[1])
        return np.array([key in self.proxies_ for key in keys])

    def _build_graph(
        self, data: FitData, used: np.ndarray, weights: np.ndarray
    ) -> TrainingGraph:
        rows = np.vstack([data.X, *data.targets]) if data.targets else data.X
        graph = TrainingGraph.of(rows)
        if self.fair_metric is not None or data.targets:
            edges = self._neighbour_edges(data, used)
            graph = graph.with_edges(edges, _NEIGHBOUR_DEGREE * weights.sum())
        elif data.variants is None and not self._knows_groups(data):
            warn_missing(
                self,
                "sensitive_columns, sensitive_features, X_counterfactual, X_target or "
                "fair_metric",
                "it is plain XGBoost",
            )
        if data.variants is None:
            return graph
        return graph.with_ties(data.variants, used, weights, weights.sum())

    def _neighbour_edges(self, data: FitData, used: np.ndarray) -> sparse.csr_array:
        """The similarity graph of the labelled and the target rows."""
        metric = with_sensitive_columns(self.fair_metric, self.sensitive_columns)
        if metric is None:
            ignored = ~used | self._are_proxies(data)
            metric = SubspaceMetric(
                np.eye(len(used))[ignored] if ignored.any() else None
            )
        learns = "sensitive_features" in side_data_used_by(metric)
        measured = check_fit_data(
            BaseEstimator(),
            data.raw.X,
            X_target=data.raw.targets or None,
            sensitive_features=data.sensitive_features if learns else None,
            X_counterfactual=data.raw.variants,
            view=view_for(self.fair_metric, data.raw.X, always=True),
        )
        measured = in_units_of(metric, measured)
        self.fair_metric_ = fit_fair_metric(metric, replace(measured, y=data.y))
        rows = np.vstack([measured.X, *measured.targets])
        nodes, edges = build_graph(
            rows,
            geometry_of(self.fair_metric_),
            EdgeRule(self.n_neighbors),
            search=self.neighbor_search,
        )
        self.neighbor_search_, self.neighbor_recall_ = nodes.search_report
        return edges
