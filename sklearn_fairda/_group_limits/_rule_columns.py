"""The columns that a rule may read: those that its model uses, unless monotonically."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._data.cells import factorize, read_column, read_distinct
from .._data.groups import Groups
from .._data.rows import (
    as_array,
    as_table,
    count_rows,
    dense,
    find_columns,
    is_frame,
    positions_in,
    take_rows,
)
from .._data.used_columns import used_columns
from .._utils.models import steps_of, transform_through

# A column that matters to none of this many rows is not read, which is the safe error.
_SHUFFLED_ROWS = 5000
# What XGBoost and fair boosting, scikit-learn, and LightGBM call the parameter.
_PARAMETERS = ("monotone_constraints", "monotonic_cst", "monotone_constraint", "mc")


def name_columns(positions: Iterable[int], names: Any) -> list[Any]:
    """The ``names`` at these positions or, without names, the positions."""
    return [position if names is None else names[position] for position in positions]


def readable_columns(
    model: Any,
    X: Any,
    names: Any,
    *,
    sensitive: list[Any],
    monotone: list[int],
    only_used: bool,
) -> tuple[list[Any] | None, list[Any]]:
    """The columns for a rule, or ``None`` if X is no table, and the monotone ones."""
    shape = X.shape if hasattr(X, "shape") else as_array(X).shape
    if len(shape) != 2:
        return None, []
    held = name_columns(sorted({*monotone, *_constrained_columns(model, X)}), names)
    read: Iterable[int] = range(shape[1])
    if only_used:
        sample = np.random.default_rng(0).permutation(shape[0])[:_SHUFFLED_ROWS]
        read = used_columns(model, take_rows(X, sample))
    barred = {*sensitive, *held}
    return [each for each in name_columns(read, names) if each not in barred], held


def _constrained_columns(model: Any, X: Any) -> list[int]:
    """The positions of the columns of ``X`` that reach a declared monotone feature."""
    transformers, constraints = [], None
    while model is not None and constraints is None:
        *earlier, last = steps_of(model)
        transformers += earlier
        own = last.get_params(deep=False) if hasattr(last, "get_params") else {}
        declared = (own[name] for name in _PARAMETERS if own.get(name) is not None)
        constraints, model = next(declared, None), _inner_model(last)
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
    return positions_in(features, keys or None, _PARAMETERS[0])


def select_columns(X: Any, columns: list[Any] | None, names: Any) -> Any:
    """These ``columns`` of ``X``, in its own container; ``None`` keeps ``X`` whole.

    ``names`` are those of all columns in ``fit``. No columns give one of zeros.
    """
    if columns is None:
        return X
    if not columns:
        return np.zeros((count_rows(X), 1))
    table = as_table(X, "The rule")
    if is_frame(table):
        return nw.from_native(table)[:, columns].to_native()
    if columns == list(range(table.shape[1])):
        return table  # without a copy
    return table[:, find_columns(columns, names, table.shape[1], "rule_columns_")]


def levels_of_groups(rows: Any, groups: Groups) -> dict[int, list[Any]]:
    """The levels of each column of ``rows`` that has one for each group, by position.

    A rule that reads such a column has a threshold for each group, whatever it was
    told. The groups may be those of one attribute among several.
    """
    if sparse.issparse(rows):
        return {}
    found, first = {}, take_rows(rows, np.arange(min(len(rows), _SHUFFLED_ROWS)))
    for position in range(rows.shape[1]):
        if len(factorize(read_distinct(first, position)[0])[0]) > len(groups.labels):
            continue  # without sorting a long column of quantities
        cells, picks = read_distinct(rows, position)
        levels, codes = factorize(cells)
        for own in groups.attribute_codes.T:
            n_pairs = len(np.unique((own * len(levels) + codes[picks])[own >= 0]))
            if n_pairs == len(levels) == own.max() + 1:
                found[position] = levels
    return found


def require_known_levels(
    rows: Any, levels: dict[int, list[Any]], columns: list[Any]
) -> None:
    """Refuse a category that is none of the groups; a number lies among theirs."""
    for position, known in levels.items():
        if not any(isinstance(level, str) for level in known):
            continue
        cells = read_distinct(rows, position)[0].tolist()
        if unknown := [cell for cell in dict.fromkeys(cells) if cell not in known]:
            raise ValueError(
                f"The column {columns[position]!r} holds {unknown[0]!r}, but it gives "
                f"the rule each row's group, and the rule knows only {known!s:.200}. "
                "Correct the value, or fit on rows that include this group."
            )
