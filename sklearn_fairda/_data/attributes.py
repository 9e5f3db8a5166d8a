"""Protected attributes, each of which is either groups or a quantity."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.params import check_choice
from .cells import read_column
from .rows import as_array, column_names, is_frame, is_series
from .table import Categories, Numbers

_TYPES = ("auto", "groups", "continuous")
_MOST_LEVELS = 10  # of numbers that are read as groups

# The name and position by which a user may refer to an attribute, and its cells.
Given = tuple[tuple[Any, ...], np.ndarray]


def attribute_columns(table: Any, positions: Sequence[int] = ()) -> list[Given]:
    """Each column of ``table``; ``positions`` are theirs in ``X``, if they have any."""
    if is_series(table):
        table = nw.from_native(table, series_only=True).to_frame().to_native()
    elif not is_frame(table):
        table = as_array(table).reshape(len(table), -1)
    positions = positions or range(table.shape[1])
    names = column_names(table) or positions
    return [
        ((name, position), read_column(table, j))
        for j, (name, position) in enumerate(zip(names, positions, strict=True))
    ]


def read_attributes(given: Sequence[Given], sensitive_type: Any) -> list[np.ndarray]:
    """Integer codes for groups, and floats for a quantity.

    The rows that lack a group form one more, and a missing quantity is NaN.
    """
    types = sensitive_type if isinstance(sensitive_type, Mapping) else {}
    default = "auto" if types is sensitive_type else sensitive_type
    for kind in (default, *types.values()):
        check_choice("sensitive_type", kind, _TYPES)
    if unknown := [key for key in types if not any(key in keys for keys, _ in given)]:
        raise ValueError(
            f"sensitive_type names {unknown}, but the protected attributes are "
            f"{[keys[0] for keys, _ in given]}."
        )
    return [
        _read(keys[0], cells, next((types[k] for k in keys if k in types), default))
        for keys, cells in given
    ]


def _read(name: Any, cells: np.ndarray, kind: str) -> np.ndarray:
    if kind == "continuous" and any(isinstance(cell, str) for cell in cells):
        raise ValueError(
            f"The protected attribute {name!r} holds strings, but a continuous one "
            f"needs finite numbers. Set sensitive_type={{{name!r}: 'groups'}}."
        )
    is_category = cells.dtype == object and kind != "continuous"
    column = (Categories if is_category else Numbers).fit(name, cells)
    values = column.values(cells, "X")
    if np.isnan(values).all():
        raise ValueError(
            f"The protected column {name!r} is missing in every row, so nothing can be "
            "learned of it. Fill it in, or leave it out."
        )
    distinct, codes = np.unique(values, return_inverse=True)
    few = is_category or len(distinct) <= _MOST_LEVELS
    return codes if kind == "groups" or (kind == "auto" and few) else values
