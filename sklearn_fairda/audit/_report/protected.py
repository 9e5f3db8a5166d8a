"""The columns that a comparison's arguments mark as protected, and their proxies."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from ..._data.cells import factorize, is_missing, read_column
from ..._data.columns import Numbers
from ..._data.rows import as_table, column_names, columns_at, is_series, positions_in
from ...counterfactuals import ProxySwap
from .._decisions.groups import MOST_GROUPS
from .data import ComparisonData, is_table

_MOST_COLUMNS = 2000  # a metric's matrix is then 32 MB


def find_proxies(data: ComparisonData, metric: Any) -> dict[Any, float] | None:
    """How strongly columns stand in for the protected ones, if the user named these."""
    if hasattr(data.generator, "proxies_"):
        return data.generator.proxies_
    if metric is None or not is_table(data.X) or sparse.issparse(data.X):
        return None
    X = as_table(data.X, "X")
    columns = _metric_columns(X, metric) or _among(X, data.sensitive_columns)
    return ProxySwap(columns).fit(data.X, data.y).proxies_ if columns else None


def protected_changes(data: ComparisonData, metric: Any) -> dict[int, Any]:
    """Every change of those columns, as ``changes`` of a certificate."""
    if not is_table(data.X):
        return {}
    X, groups = as_table(data.X, "X"), data.sensitive_features
    of_groups = [groups.name] if is_series(groups) else column_names(groups)
    columns = [
        *_among(X, data.sensitive_columns),
        *_among(X, getattr(data.generator, "columns", None)),
        *(_metric_columns(X, metric) or _ignored_columns(X, metric)),
        *_among(X, of_groups, by_position=False),
    ]
    changes: dict[int, Any] = {}
    for position in positions_in(X, columns or None, "fair_metric"):
        cells = read_column(columns_at(X, [position]), 0)
        values = [value for value in factorize(cells)[0] if not is_missing(value)]
        # Too many numbers to be groups are a quantity, which may cross its range.
        if cells.dtype.kind == "f" and len(values) > MOST_GROUPS:
            changes[position] = float(np.ptp(values))
        elif len(values) > 1:
            changes[position] = "any"
    return changes


def _among(X: Any, columns: Any, by_position: bool = True) -> list[Any]:
    """Those of ``columns``, which may be one or none, that ``X`` has."""
    if columns is None:
        return []
    listed = [columns] if isinstance(columns, str | Integral) else list(columns)
    names = column_names(X) or ()
    return [c for c in listed if (c in names if isinstance(c, str) else by_position)]


def _metric_columns(X: Any, metric: Any) -> list[Any]:
    """Only names are of use if the metric describes the features of a later step."""
    describes_X = metric.n_features_in_ == X.shape[1]
    return _among(X, getattr(metric, "columns", None), by_position=describes_X)


def _ignored_columns(X: Any, metric: Any) -> list[Any]:
    """The columns of numbers in which any move has no distance."""
    width, view = X.shape[1], getattr(metric, "view_", None)
    is_numeric = all(isinstance(c, Numbers) for c in getattr(view, "columns", ()))
    if metric.n_features_in_ != width or width > _MOST_COLUMNS or not is_numeric:
        return []
    costs = np.diag(metric.get_mahalanobis_matrix())
    if len(costs) != width:
        return []
    ignored = np.flatnonzero(costs <= 1e-12 * costs.max())
    if column_names(X) and hasattr(metric, "feature_names_in_"):
        return _among(X, metric.feature_names_in_[ignored])
    return ignored.tolist()
