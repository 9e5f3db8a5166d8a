"""The graph that a bound uses: the estimator's own, unless one is given."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from .._data.rows import in_form_of, stack_rows
from .._data.side_data import check_fit_data
from .._data.table import needs_view
from .._graph._penalized import LaplacianModel
from .._graph.similarity.graph import EdgeRule, build_graph
from .._graph.similarity.laplacian import Laplacian, count_pairs
from .._utils.models import last_step
from .._utils.params import check_flag
from ..distances._fitting import fit_fair_metric, geometry_of, in_units_of, view_for

_EDGE_PARAMETERS = tuple(field.name for field in fields(EdgeRule))
_PARAMETERS = ("fair_metric", "standardize", *_EDGE_PARAMETERS, "normalize_graph")


@dataclass(frozen=True, eq=False)
class DomainGraph:
    """``L = D - W`` over the source rows and then the target rows."""

    laplacian: Laplacian
    divisor: float
    n_source: int

    @property
    def n_target(self) -> int:
        """The number of target rows."""
        return len(self.laplacian.diagonal) - self.n_source

    def roughness(self, values: np.ndarray) -> float:
        """``R(f)``, averaged over the columns of ``values``."""
        # L ignores a constant, but its rounding would not.
        values = values - values[0]
        form = np.vdot(values, self.laplacian @ values) / values.shape[1]
        return max(float(form), 0.0) / self.divisor


def _own_settings(model: Any) -> dict[str, Any]:
    settings = {}
    # Other estimators mean something else by n_neighbors and radius.
    if hasattr(model, "graph_gamma"):
        settings = {name: getattr(model, name) for name in _PARAMETERS}
    if hasattr(model, "fair_metric_"):
        settings["fair_metric"] = FrozenEstimator(model.fair_metric_)
    return settings


def domain_graph(
    estimator: Any,
    X: Any,
    targets: tuple[Any, ...],
    given: dict[str, Any],
    *,
    cross: bool,
) -> DomainGraph:
    """Join ``X`` and ``targets``; with ``cross``, by edges between the two only."""
    if unknown := sorted(given.keys() - set(_PARAMETERS)):
        raise TypeError(
            f"The arguments {unknown} are unknown. The settings of the graph are "
            f"{_PARAMETERS}."
        )
    model, seen = last_step(estimator, X)
    settings = _own_settings(model) | given
    metric = settings.pop("fair_metric", None)
    check_flag("normalize_graph", normalize := settings.pop("normalize_graph", True))
    standardize = settings.pop("standardize", True)
    rule = EdgeRule(**settings)
    if "fair_metric" not in given:
        targets = tuple(
            last_step(estimator, in_form_of(X, rows, "X_target"))[1] for rows in targets
        )
        X = seen
        if isinstance(model, LaplacianModel):
            targets = model._completed(targets)

    has_gaps = any(map(needs_view, targets))
    view = view_for(metric, X, always=has_gaps, standardize=standardize)
    data = check_fit_data(
        BaseEstimator(), X, X_target=targets, view=view, accept_sparse="csr"
    )
    data = in_units_of(metric, data, standardize)
    n_source = data.X.shape[0]
    split = n_source if cross else None
    geometry = geometry_of(fit_fair_metric(metric, data))
    rows = stack_rows([data.X, *data.targets])
    _, weights = build_graph(rows, geometry, rule, n_source=split)
    n_pairs, divisor = count_pairs(np.ones(rows.shape[0]), split)
    laplacian = Laplacian.of(weights, "unnormalized", n_pairs if normalize else None)
    return DomainGraph(laplacian, divisor, n_source)
