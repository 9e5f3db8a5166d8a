"""Reading and writing one column of a frame or an array, in its own dtype."""

from datetime import UTC, date, timedelta
from numbers import Number, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .rows import as_array, is_frame


def check_table(X: Any, name: str = "X") -> Any:
    """``X`` as a frame or a dense 2-D array of any dtype, with a row and a column."""
    if not is_frame(X):
        rows = X if sparse.issparse(X) else as_array(X)
        return check_array(rows, dtype=None, ensure_all_finite=False, input_name=name)
    if not all(X.shape):
        raise ValueError(f"{name} has shape {X.shape}; it needs a row and a column.")
    return X


def read_column(table: Any, position: int) -> np.ndarray:
    """Floats with NaN, times with NaT, or categories as objects with ``None``."""
    if not is_frame(table):
        return _typed(table[:, position])
    column = nw.from_native(table)[:, position]
    if column.dtype.is_numeric():
        return column.cast(nw.Float64).to_numpy()
    if column.dtype == nw.Unknown and _is_sparse(column.to_native()):
        return _typed(np.asarray(column.to_native()))
    if column.dtype == nw.Datetime and column.dtype.time_zone:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if column.dtype == nw.Object or column.dtype in (nw.Datetime, nw.Date, nw.Duration):
        return _typed(column.to_numpy())
    present = ~column.is_null().to_numpy()
    values = np.full(len(column), None)
    values[present] = column.drop_nulls().to_numpy()
    return values


def read_distinct(table: Any, position: int) -> tuple[np.ndarray, Any]:
    """Return ``cells`` and ``picks`` such that ``cells[picks]`` is ``read_column``'s.

    A pandas column of strings or categories gives each level only once, which saves
    the caller a Python call for every row.
    """
    if nw.dependencies.is_pandas_dataframe(table):
        column = table.iloc[:, position]
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
            return column.to_numpy(np.float64), slice(None)
        if column.dtype.name.startswith(("str", "category")):
            picks, levels = column.factorize()  # -1 picks the None
            missing = [None] * bool(picks.min(initial=0))
            cells = [*np.asarray(levels).astype(object), *missing]
            return np.fromiter(cells, object), picks
    return read_column(table, position), slice(None)


def _is_sparse(column: Any) -> bool:
    return str(column.dtype).startswith("Sparse")


def _typed(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "biuf":
        return values.astype(np.float64)
    if values.dtype.kind in "mM":
        return values.astype(f"{values.dtype.char}8[us]")
    values = values.astype(object)
    kinds = set(map(type, values))
    if kinds != {str}:
        values[np.fromiter(map(is_missing, values), bool, len(values))] = None
        kinds = set(map(type, values)) - {type(None)}
    if all(issubclass(kind, Number) and kind is not bool for kind in kinds):
        return values.astype(np.float64)
    if all(issubclass(kind, date) for kind in kinds):
        return np.array(list(map(_without_zone, values)), "M8[us]")
    if all(issubclass(kind, timedelta) for kind in kinds):
        return values.astype("m8[us]")
    return values


def _without_zone(time: Any) -> Any:
    has_zone = getattr(time, "tzinfo", None) is not None
    return time.astimezone(UTC).replace(tzinfo=None) if has_zone else time


def with_cells(
    table: Any, position: int, rows: np.ndarray, values: np.ndarray, picks: np.ndarray
) -> Any:
    """Put ``values[picks]`` into these ``rows`` of a column; an array is overwritten.

    The column keeps its dtype, unless that cannot hold one of the ``values``.
    """
    if not is_frame(table):
        table = table.astype(_holding(table.dtype, values), copy=False)
        table[rows, position] = values[picks]
        return table
    if nw.dependencies.is_pandas_like_dataframe(table):
        column = _pandas_column(table.iloc[:, position], values)
        cells = column.array.copy()
        pool = type(column)(values)
        if values.dtype.kind == "M" and getattr(cells, "tz", None):
            pool = pool.dt.tz_localize("UTC")
        cells[rows] = pool.astype(column.dtype).array.take(picks)
        table = table.copy(deep=False)
        table.isetitem(position, type(column)(cells, table.index, column.dtype))
        return table
    frame = nw.from_native(table)
    column = frame[:, position]
    given: Any = values
    if values.dtype.kind not in "mM":
        given = [None if is_missing(value) else value for value in values.tolist()]
        column = column.cast(_widened(column.dtype, given))
    pool = nw.new_series(column.name, given, backend=column.implementation)
    cells = pool.cast(column.dtype)[picks]
    return frame.with_columns(column.scatter(rows.tolist(), cells)).to_native()


def _holding(dtype: np.dtype, values: np.ndarray) -> np.dtype:
    """``dtype``, or a wider one if it would change one of the ``values``."""
    if dtype.kind in "OmM":
        return dtype
    plain = as_array(values.tolist()) if dtype.kind != "U" else values.astype(str)
    if dtype.kind == "f" and plain.dtype.kind in "iuf":
        return dtype
    try:
        with np.errstate(invalid="ignore"):
            if (plain.astype(dtype) == plain).all():
                return dtype
    except (TypeError, ValueError):
        pass
    return np.result_type(dtype, plain)


def _pandas_column(column: Any, values: np.ndarray) -> Any:
    """``column`` in a dtype that holds ``values``; category codes stay as they are."""
    column = column.sparse.to_dense() if _is_sparse(column) else column
    if isinstance(column.dtype, np.dtype):
        return column.astype(_holding(column.dtype, values))
    if column.dtype.name == "category":
        known = set(column.cat.categories)
        new = [value for value in values if not (is_missing(value) or value in known)]
        return column.cat.add_categories(new) if new else column
    if column.dtype.kind in "iu" and _has_fraction(values.tolist()):
        return column.astype("Float64")
    return column


def _widened(dtype: Any, values: list[Any]) -> Any:
    if dtype == nw.Enum:
        levels = [*dtype.categories, *(value for value in values if value is not None)]
        return nw.Enum(dict.fromkeys(levels))
    return nw.Float64 if dtype.is_integer() and _has_fraction(values) else dtype


def _has_fraction(values: list[Any]) -> bool:
    return any(not is_missing(value) and value % 1 for value in values)


def is_missing(value: Any) -> bool:
    """Whether ``value`` is None, NaN, NaT or pandas' NA."""
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def factorize(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The distinct values, sorted even if of mixed types, and each one's position."""
    if values.dtype != object:
        distinct, codes = np.unique(values, return_inverse=True)
        return distinct.tolist(), codes
    labels = sorted(
        dict.fromkeys(values),
        key=lambda v: (0, v) if isinstance(v, Real) else (1, str(v)),
    )
    position = {label: code for code, label in enumerate(labels)}
    return labels, np.fromiter(map(position.get, values), np.intp, len(values))
