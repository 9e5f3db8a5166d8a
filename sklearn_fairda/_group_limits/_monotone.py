"""The columns in which a model declares that it is monotone.

A rule is monotone in a column if the model is, and its thresholds depend neither on the
column nor on the model's score.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from .._data.cells import read_column
from .._data.rows import as_table, column_names, dense, find_columns, take_rows
from .._data.used_columns import used_columns
from .._utils.models import steps_of, transform_through

# What XGBoost and fair boosting, scikit-learn, and LightGBM call the parameter.
_PARAMETERS = ("monotone_constraints", "monotonic_cst", "monotone_constraint", "mc")


def constrained_columns(model: Any, X: Any) -> list[int]:
    """The positions of the columns of ``X`` that reach a declared monotone feature."""
    transformers, constraints = [], None
    while model is not None and constraints is None:
        *earlier, last = steps_of(model)
        transformers += earlier
        constraints, model = _constraints_of(last), _inner_model(last)
    if constraints is None:
        return []
    features = transform_through(transformers, take_rows(X, np.arange(2)))
    positions = _positions(constraints, as_table(features, "X"))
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
    gets_all = width and width == getattr(wrapper, "n_features_in_", width)
    return inner if gets_all else None


def _positions(constraints: Any, features: Any) -> list[int]:
    """The features whose sign is not 0, in a mapping, a sequence or a text."""
    if isinstance(constraints, str):
        constraints = [int(sign) for sign in re.findall(r"-?\d+", constraints)]
    if not isinstance(constraints, Mapping):
        return np.flatnonzero(constraints).tolist()
    keys = [key for key, sign in constraints.items() if sign]
    names, n_features = column_names(features), features.shape[1]
    return find_columns(keys, names, n_features, _PARAMETERS[0]) if keys else []
