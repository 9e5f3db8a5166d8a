"""Checks of rows that must be plain numbers, with errors that name the columns."""

from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._utils.warnings import first_few
from .cells import read_column
from .columns import other_type
from .rows import (
    Matrix,
    as_array,
    as_table,
    check_same_columns,
    column_labels,
    column_names,
    dense,
    is_frame,
)


def raw_columns(X: Any) -> list[Any]:
    """The columns of a table that are not complete numbers or booleans.

    Anything that is not a dense table has none, and is left to scikit-learn's checks.
    """
    if sparse.issparse(X):
        return []
    if is_frame(X):
        table, names = X, column_names(X) or []
        dtypes = nw.from_native(X).schema.dtypes()
        if all(dtype.is_numeric() for dtype in dtypes):
            with suppress(TypeError, ValueError):  # pandas' NA is no float
                missing = np.isnan(np.asarray(X, dtype=np.float64)).any(axis=0)
                return [names[j] for j in np.flatnonzero(missing)]
        kept = [t.is_numeric() or t in (nw.Boolean, nw.Object) for t in dtypes]
    else:
        table = as_array(X)
        kind = table.dtype.kind
        if table.ndim != 2 or not table.size or kind in "biuc":
            return []
        names = column_labels(table)
        if kind == "f":
            return [names[j] for j in np.flatnonzero(np.isnan(table.min(axis=0)))]
        kept = [kind not in "mM"] * len(names)
    return [
        name
        for position, name in enumerate(names)
        if not (kept[position] and _is_complete(read_column(table, position)))
    ]


def _is_complete(cells: np.ndarray) -> bool:
    if cells.dtype == object:
        return not any(cell is None or isinstance(cell, str) for cell in cells)
    return not np.isnan(cells).any()


def holds_times(X: Any) -> dict[Any, bool]:
    """For each column of a frame that has numbers or times, whether they are times."""
    if nw.dependencies.is_pandas_dataframe(X):  # many times faster than below
        kinds = {name: dtype.kind for name, dtype in X.dtypes.items()}
        return {name: kind in "mM" for name, kind in kinds.items() if kind in "iufmM"}
    schema = nw.from_native(X).schema.items() if is_frame(X) else ()
    return {n: t.is_temporal() for n, t in schema if t.is_temporal() or t.is_numeric()}


def check_same_times(X: Any, held: dict[Any, bool]) -> None:
    """Refuse numbers where ``holds_times`` found times in ``fit``, and the reverse."""
    for name, is_time in holds_times(X).items():
        if held.get(name, is_time) != is_time:
            cells = read_column(X, (column_names(X) or []).index(name))
            if not np.isnan(cells).all():  # an empty column may have any type
                words = ["numbers", "times"]
                raise other_type(name, words[not is_time], words[is_time], "X")


def beyond_float32(X: Any) -> list[int]:
    """The positions of the columns with a number that float32 makes infinite."""
    values: Any = X.tocsr() if sparse.issparse(X) else np.asarray(X)
    values = values if values.dtype.kind == "f" else values.astype(np.float64)
    largest = float(np.finfo(np.float32).max)
    if sparse.issparse(values):
        return np.unique(values.indices[np.abs(values.data) > largest]).tolist()
    high = np.fmax.reduce(values, axis=0, initial=0)
    low = np.fmin.reduce(values, axis=0, initial=0)
    return np.flatnonzero((high > largest) | (low < -largest)).tolist()


def refuse_overflow(rows: Matrix, names: Any, place: str = "") -> None:
    """Refuse numbers that a model which computes in float32 cannot hold."""
    if too_large := beyond_float32(rows):
        column = f"x{too_large[0]}" if names is None else names[too_large[0]]
        raise ValueError(
            f"The column {column!r}{place} holds a value too large for float32, in "
            "which this model computes. Rescale or clip it."
        )


def check_numbers(estimator: BaseEstimator, X: Any, *y: Any, **params: Any) -> Any:
    """As ``validate_data``, but it names the columns that are not finite numbers."""
    try:
        _refuse_times(X, "X")
        return validate_data(estimator, X, *y, **params)
    except ValueError as error:
        reason = str(error).splitlines()[0].rstrip(".")
        if "X contains infinity" in reason:
            labels = column_labels(as_table(X, "X"))
            raise ValueError(
                f"{reason}. Rescale or clip the column(s) "
                f"{first_few([labels[j] for j in beyond_float32(X)])}."
            ) from error
        signs = ("X contains NaN", "convert string", "X holds times")
        if any(sign in reason for sign in signs) and (columns := raw_columns(X)):
            raise ValueError(
                f"{reason}. The column(s) {first_few(columns)} hold strings, "
                "categories, times or missing values, and this "
                f"{type(estimator).__name__} needs complete numbers. Encode or impute "
                "those columns first, in a FairPipeline."
            ) from error
        raise


def _refuse_times(rows: Any, name: str) -> None:
    """scikit-learn would count them in whatever unit they come in."""
    is_array_of_times = isinstance(rows, np.ndarray) and rows.dtype.kind in "mM"
    if is_array_of_times or any(holds_times(rows).values()):
        raise ValueError(f"{name} holds times.")


def check_rows_like(X: Matrix, names: list[Any] | None, rows: Any, name: str) -> Matrix:
    """Validate other ``rows`` as having the columns, dtype and storage of ``X``."""
    check_same_columns(name, column_names(rows), names)
    hint = "Pipeline does not preprocess side data, but FairPipeline does."
    try:
        _refuse_times(rows, name)
        rows = check_array(rows, accept_sparse="csr", dtype=X.dtype, input_name=name)
    except (TypeError, ValueError) as error:
        reason = str(error).splitlines()[0].rstrip(".:")
        raise ValueError(
            f"{name} must be a table of finite numbers, like X: {reason}. {hint}"
        ) from error
    if rows.shape[1] != X.shape[1]:
        raise ValueError(
            f"{name} has {rows.shape[1]} features, but X has {X.shape[1]}. {hint}"
        )
    return type(X)(rows) if sparse.issparse(X) else dense(rows)


def check_float32(estimator: BaseEstimator, *tables: Matrix) -> None:
    """Refuse validated rows that an estimator which computes in float32 cannot hold."""
    for rows in tables:
        refuse_overflow(rows, getattr(estimator, "feature_names_in_", None))
