"""Reading the rows to predict: only the columns that are used, and one row quickly."""

import math
from itertools import compress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._data.cells import check_table, read_distinct
from .._data.columns import Categories, Column
from .._data.rows import check_same_columns, column_names
from .._data.table import TableView

_NUMBERS = {int, float, np.int8, np.int16, np.int32, np.int64, np.float32, np.float64}
_WORDS = {str, bool, np.bool_}


def read_new_rows(
    estimator: BaseEstimator, X: Any, view: TableView, used: np.ndarray
) -> np.ndarray:
    """The values of ``X``. A frame needs only the ``used`` columns; others are NaN."""
    table = check_table(X)
    is_pandas = nw.dependencies.is_pandas_dataframe(table)
    names = table.columns.tolist() if is_pandas else column_names(table)
    is_present = np.ones_like(used)
    if names is not None and view.names is not None:
        given = set(names)
        is_present = used | [name in given for name in view.names]
    wanted = view.names and list(compress(view.names, is_present))
    if names is None or names != wanted:
        if is_present.all():  # scikit-learn's error would ask for the omitted columns
            validate_data(estimator, table, reset=False, skip_check_array=True)
        check_same_columns("X", names, wanted)
    places = (is_present.cumsum() - 1).tolist()

    # A frame takes longer to hand out its columns than the trees take to score a row.
    row = None
    if table.shape[0] == 1 and names is not None:
        row = table.iloc[0].tolist() if is_pandas else nw.from_native(table).row(0)
    values = np.full((table.shape[0], len(view.columns)), np.nan, order="F")
    for position in np.flatnonzero(used).tolist():
        column, place = view.columns[position], places[position]
        value: Any = None if row is None else _plain_value(column, row[place])
        if value is None:
            cells, picks = read_distinct(table, place)
            value = column.values(cells, "X")[picks]
        values[:, position] = value
    return values


def _plain_value(column: Column, cell: Any) -> float | None:
    """The value of a missing cell, a known level or a number; otherwise ``None``."""
    is_number = type(cell) in _NUMBERS
    if cell is None or (is_number and math.isnan(cell)):
        return math.nan
    if isinstance(column, Categories):
        is_known = (is_number or type(cell) in _WORDS) and cell in column.levels
        return column.levels.index(cell) if is_known else None
    holds_numbers = len(column.support) and np.dtype(column.dtype).kind == "f"
    return float(cell) if holds_numbers and is_number and math.isfinite(cell) else None
