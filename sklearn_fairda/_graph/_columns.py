"""The columns of a table in which GLIF looks for similar rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._data.rows import column_names, find_columns, join_rows
from .._data.side_data import FitData
from .._data.table import TableView, differs
from .._data.used_columns import used_columns
from ..distances._fitting import LEARNED_METRICS, in_units_of, standardizes


def raw_parts(data: FitData) -> list[Any]:
    """``X``, each target domain, then the variants, in the user's own form."""
    variants = [] if data.raw.variants is None else [data.raw.variants.values]
    return [data.raw.X, *data.raw.targets, *variants]


def in_graph_columns(
    data: FitData, model: Any, metric: Any, standardize: bool
) -> FitData:
    """``data``, which holds a table's values, in the features that the graph reads."""
    view = data.view
    if 0 < len(positions := _positions(data, model, metric)) < data.X.shape[1]:
        view = TableView.fit(data.raw.X, positions, sample_weight=data.sample_weight)
        view = view if standardizes(metric, standardize) else view.in_own_units()
    if view is None:
        return in_units_of(metric, data, standardize)
    variants = data.raw.variants
    return replace(
        data,
        view=view,
        X=view.encode(data.raw.X),
        targets=tuple(map(view.encode, data.raw.targets)),
        variants=None if variants is None else variants.through(view.encode),
    )


def _positions(data: FitData, model: Any, metric: Any) -> list[int]:
    """The columns that the model uses, the metric names, or the variants change."""
    n_columns = data.X.shape[1]
    is_learned = metric is None or isinstance(metric, LEARNED_METRICS)
    if sparse.issparse(data.X) or not is_learned:
        return list(range(n_columns))
    positions = set(used_columns(model, join_rows(*raw_parts(data))))
    if (named := getattr(metric, "columns", None)) is not None:
        names = column_names(data.raw.X)
        positions.update(find_columns(named, names, n_columns, "columns"))
    if (variants := data.variants) is not None:
        changed = differs(variants.values, data.X[variants.rows]).any(axis=0)
        positions.update(np.flatnonzero(changed).tolist())
    return sorted(positions)
