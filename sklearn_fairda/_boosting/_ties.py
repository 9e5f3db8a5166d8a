"""Which rows fair boosting ties together: variants, and neighbours.

The symmetric *edges* run over the labelled rows, then the target rows, and then the
variants. They are ``None`` if there is none.
"""

from dataclasses import field, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from .._data.rows import take_rows
from .._data.side_data import FitData, check_fit_data, warn_missing
from .._data.table import differs
from .._data.variants import Variants
from .._graph.similarity.graph import EdgeRule, build_graph
from .._utils.estimator import GROUP_KEYWORDS, parameters
from .._utils.warnings import warn
from ..distances import SubspaceMetric
from ..distances._fitting import (
    fit_fair_metric,
    geometry_of,
    in_units_of,
    side_data_used_by,
    view_for,
    with_sensitive_columns,
)
from ._columns import TreeColumns
from ._fitted import FittedTrees
from ._rows import LabelledRows

# Neighbours are only similar, so their edges weigh less than the ties to variants.
_NEIGHBOUR_DEGREE = 0.05


@parameters
class GraphPenalty(FittedTrees):
    """The parameters of the penalty, and the edges that they make among the rows."""

    sensitive_columns: Any = field(default=None, kw_only=False)
    fair_metric: Any = None
    penalty_weight: float | str = "auto"
    n_neighbors: int = 10
    neighbor_search: str = "auto"
    random_state: Any = None

    def _knows_groups(self, data: FitData) -> bool:
        beside = data.given.intersection(GROUP_KEYWORDS)
        return self.sensitive_columns is not None or bool(beside)

    def _tie(
        self, rows: LabelledRows, columns: TreeColumns
    ) -> tuple[LabelledRows, Any]:
        """The ``rows`` with the variants that are tied to them, and all edges."""
        data, are_given = rows.data, rows.data.variants is not None
        keys = columns.view.names or range(len(columns.used))
        are_proxies = np.array([key in self.proxies_ for key in keys])
        unhidden = {*np.flatnonzero(are_proxies & columns.used)} - {*columns.merged}
        if unhidden and hasattr(self, "proxy_swap_"):
            values, owners = self.proxy_swap_.generate(data.raw.X)
            data = _with_variants(data, columns.view.values(values), values, owners)
        total = self.penalty_weight_ * rows.weights.sum(dtype=np.float64)
        rows, edges = tie_variants(rows._replace(data=data), columns.used)
        if edges is not None:
            edges *= 2 * total / edges.sum()
        elif are_given:
            warn(
                "The variants in X_counterfactual differ from their rows only in "
                "sensitive_columns, which the trees never see, so they have no effect. "
                "Leave X_counterfactual out to get the variants of ProxySwap."
            )
        if self.fair_metric is not None or data.targets:
            near = self._neighbour_edges(data, ~columns.used | are_proxies)
            near = near * (2 * _NEIGHBOUR_DEGREE * total / (near.sum() or 1))
            if edges is not None:
                near.resize(edges.shape)
                return rows, near + edges
            return rows, near if near.nnz else None
        if not are_given and not self._knows_groups(data):
            warn_missing(
                self,
                "sensitive_columns, sensitive_features, X_counterfactual, X_target or "
                "fair_metric",
                "it is plain XGBoost",
            )
        return rows, edges

    def _neighbour_edges(self, data: FitData, ignored: np.ndarray) -> sparse.csr_array:
        """The similarity graph of the labelled and the target rows."""
        metric = with_sensitive_columns(self.fair_metric, self.sensitive_columns)
        if metric is None:
            free = np.eye(len(ignored))[ignored]
            metric = SubspaceMetric(free if len(free) else None)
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
        nodes, edges = build_graph(
            np.vstack([measured.X, *measured.targets]),
            geometry_of(self.fair_metric_),
            EdgeRule(self.n_neighbors),
            search=self.neighbor_search,
        )
        self.neighbor_search_, self.neighbor_recall_ = nodes.search_report
        return edges


def tie_variants(rows: LabelledRows, used: np.ndarray) -> tuple[LabelledRows, Any]:
    """Keep the variants that differ in a ``used`` column; they share a row's weight."""
    data, variants, raw = rows.data, rows.data.variants, rows.data.raw.variants
    if variants is None or raw is None:
        return rows, None
    values, originals = variants.values[:, used], data.X[:, used][variants.rows]
    tied = np.flatnonzero(differs(values, originals).any(axis=1))
    if not len(tied):
        return rows._replace(data=replace(data, variants=None)), None
    # Several variants of a row often differ only in columns that no tree sees.
    is_new = np.diff(variants.rows[tied], prepend=-1) > 0
    is_new[1:] |= differs(values[tied[1:]], values[tied[:-1]]).any(axis=1)
    tied = tied[is_new]
    owners = variants.rows[tied]
    shares = rows.weights[owners] / np.bincount(owners)[owners]
    first = len(data.y) + sum(map(len, data.targets))
    size = first + len(tied)
    ties = sparse.csr_array((shares, (owners, np.arange(first, size))), (size, size))
    kept = variants.values[tied], take_rows(raw.values, tied), owners
    return rows._replace(data=_with_variants(data, *kept)), ties + ties.T


def _with_variants(data: FitData, values: Any, raw: Any, owners: np.ndarray) -> FitData:
    own = replace(data.raw, variants=Variants(raw, owners, len(data.y)))
    return replace(data, variants=Variants(values, owners, len(data.y)), raw=own)
