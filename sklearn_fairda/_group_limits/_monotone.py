"""The columns in which a model is monotone, so that its rule can be so too.

A rule is monotone in a column if the model is, and its thresholds depend neither on the
column nor on the model's score.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from .._data.cells import read_column
from .._data.rows import (
    as_table,
    column_names,
    columns_at,
    count_rows,
    dense,
    find_columns,
    take_rows,
    with_columns_at,
)
from .._data.used_columns import used_columns
from .._utils.models import steps_of, transform_through

# What XGBoost, LightGBM, CatBoost, fair boosting and scikit-learn call the parameter.
_PARAMETERS = (
    "monotone_constraints",
    "monotone_constraint",
    "monotonic_cst",
    "mc",
)
_ROWS, _STEPS = 64, 8  # of the sweep along each column
_MOST_SWEPT_COLUMNS = 50


def constrained_columns(model: Any, X: Any) -> list[int]:
    """The positions of the columns of ``X`` that reach a declared monotone feature."""
    transformers, constraints = [], None
    while model is not None and constraints is None:
        *earlier, last = steps_of(model)
        transformers += earlier
        constraints, model = _constraints_of(last), _inner_model(last)
    if constraints is None:
        return []
    features = as_table(
        transform_through(transformers, take_rows(X, np.arange(2))), "X"
    )
    positions = _positions(constraints, features)
    if not (transformers and positions):
        return positions

    def constrained_features(rows: Any) -> np.ndarray:
        table = transform_through(transformers, rows)
        if sparse.issparse(table):
            return dense(table.tocsr()[:, positions])
        return np.column_stack([read_column(table, each) for each in positions])

    return used_columns(constrained_features, X)


def _constraints_of(model: Any) -> Any:
    params = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    return next((params[n] for n in _PARAMETERS if params.get(n) is not None), None)


def _inner_model(wrapper: Any) -> Any:
    """The fitted model that a calibrator, a tuned threshold or the like gives X to."""
    if hasattr(wrapper, "calibrated_classifiers_"):
        return wrapper.calibrated_classifiers_[0].estimator
    inner = getattr(wrapper, "regressor_", getattr(wrapper, "estimator_", None))
    # An ensemble's estimator_ is not fitted, and a selector's gets fewer columns.
    width = getattr(inner, "n_features_in_", None)
    return (
        inner if width and width == getattr(wrapper, "n_features_in_", width) else None
    )


def _positions(constraints: Any, features: Any) -> list[int]:
    """The features whose sign is not 0, in a mapping, a sequence or a text."""
    if isinstance(constraints, str):
        constraints = [int(sign) for sign in re.findall(r"-?\d+", constraints)]
    if not isinstance(constraints, Mapping):
        return np.flatnonzero(constraints).tolist()
    keys = [key for key, sign in constraints.items() if sign]
    names, n_features = column_names(features), features.shape[1]
    return find_columns(keys, names, n_features, _PARAMETERS[0]) if keys else []


def followed_columns(
    own: Callable[[Any], np.ndarray],
    ruled: Callable[[Any], np.ndarray],
    X: Any,
    positions: list[int],
) -> list[int]:
    """The quantities in which the scores ``own`` are monotone, and ``ruled`` follows.

    Some rows are swept along each column. The column that moves the answers ``ruled``
    most comes first. One that moves them against the model is left out, since the rule
    meets its limit by that.
    """
    if sparse.issparse(X) or len(positions) > _MOST_SWEPT_COLUMNS:
        return []
    table = as_table(X, "X")
    rows = np.random.default_rng(0).permutation(count_rows(X))[:_ROWS]
    moves = {}
    for position in positions:
        cells = read_column(table, position)
        if cells.dtype.kind != "f":
            continue
        values, donors = np.unique(cells, return_index=True)
        donors = donors[~np.isnan(values)]
        if len(donors) <= 2:
            continue
        steps = donors[np.linspace(0, len(donors) - 1, _STEPS).astype(int)]
        column = take_rows(columns_at(table, [position]), np.tile(steps, len(rows)))
        swept = with_columns_at(
            take_rows(table, rows.repeat(_STEPS)), [position], column
        )
        slopes = np.diff(own(swept).reshape(-1, _STEPS))
        direction = np.sign(slopes.sum())
        if (direction * slopes >= -1e-6 * np.abs(slopes).max()).all():
            moves[position] = (
                direction * np.diff(ruled(swept).reshape(-1, _STEPS)).sum()
            )
    return sorted((p for p in moves if moves[p] > 0), key=lambda p: -moves[p])
