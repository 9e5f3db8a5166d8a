"""Rows and columns of any container: list, array, sparse matrix, frame or series."""

from collections.abc import Sequence
from itertools import chain
from numbers import Integral
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._utils.warnings import first_few, warn

Matrix: TypeAlias = Any  # a validated 2-D NumPy array or CSR matrix


def is_frame(X: Any) -> bool:
    """Whether ``X`` is a data frame of pandas, polars or their like."""
    return nw.dependencies.is_into_dataframe(X)


def is_series(X: Any) -> bool:
    """Whether ``X`` is a series of pandas, polars or their like."""
    return nw.dependencies.is_into_series(X)


def is_text(X: Any) -> bool:
    """Whether each row of ``X`` is a string, as a pipeline for text expects."""
    is_flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return is_flat and isinstance(next(iter(X), None), str)


def count_rows(X: Any) -> int:
    """Number of rows."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def column_names(X: Any) -> list[Any] | None:
    """A frame's column names; ``None`` for any other container."""
    return nw.from_native(X).columns if is_frame(X) else None


def column_labels(table: Any) -> list[Any]:
    """A frame's column names, or else ``x0``, ``x1``, ... as in scikit-learn."""
    return column_names(table) or [f"x{j}" for j in range(table.shape[1])]


def check_same_columns(name: str, own: Any, names: Any) -> None:
    """Require the ``own`` column names of ``name`` to be X's, if both have names."""
    if own is not None and names is not None and list(own) != list(names):
        shared = set(own) & set(names)
        lacking = [column for column in names if column not in shared]
        extra = [column for column in own if column not in shared]
        raise ValueError(
            f"{name} must have the columns of X in the same order: X has "
            f"{list(names)!s:.200}, and {name} has {list(own)!s:.200}."
            + f" It lacks {lacking!s:.200}." * bool(lacking)
            + f" It adds {extra!s:.200}." * bool(extra)
        )


def as_array(values: Any) -> np.ndarray:
    """An array in which a list's mixed values keep their types."""
    if isinstance(values, list | tuple):
        array = np.asarray(values, dtype=object)
        kinds = set(map(type, array.flat))
        plain = all(issubclass(kind, int | float | np.number) for kind in kinds)
        return np.asarray(values) if plain else array
    return np.asarray(values)


def dense(X: Matrix) -> np.ndarray:
    """``X`` as a dense array."""
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """A copy of the rows at these positions, in the same kind of container."""
    if is_frame(X) or is_series(X):
        return nw.from_native(X, allow_series=True)[rows].to_native()
    if sparse.issparse(X):
        return X.tocsr()[rows]
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return np.asarray(X)[rows]


def stack_rows(blocks: Sequence[Any]) -> Any:
    """The rows of all ``blocks``, which are containers of one kind."""
    first = blocks[0]
    if is_frame(first):
        return nw.concat([nw.from_native(block) for block in blocks]).to_native()
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack([sparse.csr_array(b) for b in blocks], format="csr")
    if isinstance(first, list):
        return list(chain.from_iterable(blocks))
    return np.concatenate([np.asarray(block) for block in blocks])


def join_rows(*blocks: Any) -> Any:
    """Stack the user's rows in the first's container, keeping categories as such."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    if is_text(first):
        return list(chain.from_iterable(blocks))
    if not is_frame(first):
        return stack_rows(blocks)
    backend = nw.get_native_namespace(nw.from_native(first))
    same: list[Any] = [
        block
        if type(block) is type(first)
        else type(first)(nw.from_native(block).to_dict(as_series=False))
        for block in blocks
    ]
    if nw.dependencies.is_polars_dataframe(first):
        return backend.concat(same, how="vertical_relaxed")
    joined = backend.concat(same, ignore_index=True)
    for name, dtype in first.dtypes.items():
        if dtype.name == "category" and joined[name].dtype != dtype:
            levels = dict.fromkeys([*dtype.categories, *joined[name].dropna().unique()])
            joined[name] = joined[name].astype(type(dtype)(list(levels), dtype.ordered))
    return joined


def in_form_of(X: Any, rows: Any, name: str) -> Any:
    """Give bare ``rows`` the column names of ``X``, if ``X`` is a frame."""
    names = column_names(X)
    if names is None or is_frame(rows) or sparse.issparse(rows):
        return rows
    array = as_array(rows)
    if array.ndim != 2 or array.shape[1] != len(names):
        raise ValueError(
            f"{name} must hold rows with the {len(names)} columns of X; "
            f"got shape {array.shape}."
        )
    columns = array.T.tolist() if array.dtype == object else array.T
    return type(X)(dict(zip(names, columns, strict=True)))


def find_columns(
    columns: Any, names: Sequence[Any] | None, n_columns: int, argument: str
) -> list[int]:
    """Positions of ``columns``, which are names or positions, or one of these."""
    is_one = isinstance(columns, str) or not np.iterable(columns)
    wanted = [columns] if is_one else list(columns)
    if not wanted:
        raise ValueError(f"{argument} is empty; name at least one column.")
    known = [] if names is None else list(names)
    positions = []
    for column in wanted:
        if isinstance(column, bool | np.bool_ | np.ndarray):  # True would equal 1
            raise ValueError(
                f"{argument} must list names or positions of columns; got "
                f"{columns!r:.60}. For a mask, pass np.flatnonzero(mask)."
            )
        if isinstance(column, Integral):
            if not -n_columns <= int(column) < n_columns:
                raise ValueError(
                    f"{argument} has position {column}, but X has {n_columns} "
                    f"columns. Use a position from 0 to {n_columns - 1}."
                )
            positions.append(int(column) % n_columns)
            if column in known and known[positions[-1]] != column:
                warn(
                    f"Integers in {argument} are positions, so {column} is the column "
                    f"labelled {known[positions[-1]]!r}, not the one labelled "
                    f"{column}. To choose columns by name, give X strings as column "
                    "labels."
                )
        elif column in known:
            positions.append(known.index(column))
        elif names is None:
            raise ValueError(
                f"{argument} names the column {column!r}, but X has no column names. "
                "Pass a frame, or give positions. After a pipeline step, use "
                "FairPipeline(sensitive_columns=...) or set_output(transform='pandas')."
            )
        else:
            raise ValueError(
                f"{argument} names the column {column!r}, which X does not have. "
                f"Its columns are {first_few(known, 30)}."
            )
    return list(dict.fromkeys(positions))


def positions_in(
    X: Any, columns: Any, argument: str = "sensitive_columns"
) -> list[int]:
    """As ``find_columns``, in any table; there are none if ``columns`` is ``None``."""
    if columns is None:
        return []
    n_columns = as_table(X, argument).shape[1]
    return find_columns(columns, column_names(X), n_columns, argument)


def take_columns(X: Any, columns: Any, argument: str) -> Any:
    """The named or numbered columns of a table, as a frame or a dense 2-D array."""
    table = as_table(X, argument)
    return columns_at(table, positions_in(table, columns, argument))


def columns_at(table: Any, positions: list[int]) -> Any:
    """The columns at these positions, as a frame or a dense 2-D array."""
    if is_frame(table):
        return nw.from_native(table)[:, positions].to_native()
    return dense(table[:, positions])


def with_columns_at(table: Any, positions: list[int], columns: Any) -> Any:
    """A copy of a frame or a dense array, with other ``columns`` at these positions."""
    if is_frame(table):
        new = nw.from_native(columns).iter_columns()
        return nw.from_native(table).with_columns(*new).to_native()
    table = table.astype(np.result_type(table, columns))
    table[:, positions] = columns
    return table


def as_table(X: Any, argument: str) -> Any:
    """``X`` as a frame, a CSR matrix or a 2-D array, for ``argument`` to index."""
    table = X if is_frame(X) else X.tocsr() if sparse.issparse(X) else as_array(X)
    if len(table.shape) != 2:
        raise ValueError(
            f"{argument} needs X to be a table with columns; got shape {table.shape}."
        )
    return table


def check_length(name: str, n_given: int, n_rows: int, of: str = "X") -> None:
    """Require one entry of ``name`` for each row."""
    if n_given != n_rows:
        raise ValueError(
            f"{name} has {n_given} rows, but {of} has {n_rows}. "
            f"Pass one entry for each row of {of}."
        )
