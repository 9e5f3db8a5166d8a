"""A table's columns, the view in which its rows are measured, and the way back.

A table has three forms here:

* the user's own rows, a frame or an array, which every wrapped model gets;
* its *values*, one float a cell: a number, or the position of a category among the
  column's levels. A missing cell is NaN, and a level that is not known is -1;
* its *view*, in which distances are taken: numbers are standardised, categories are
  one-hot, and a column that has missing cells gets one more feature to mark them.

A view may leave columns unread. They keep their place among the values, and have no
features. An identifier is never read.
"""

from collections.abc import Collection, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import repeat
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._utils.memory import require_memory
from .._utils.versioned import Versioned
from .cells import check_table, read_column, read_distinct, with_cells
from .groups import factorize
from .rows import (
    as_array,
    check_same_columns,
    column_labels,
    column_names,
    find_columns,
    is_frame,
)

UNSEEN = -1
_FEW_VALUES = 32  # a column of no more values than this takes no others
_FEW_ROWS, _MANY_LEVELS = 4, 200  # official statistics suppress cells under 5 too
_HELD = {"f": "numbers", "M": "dates", "m": "durations"}  # by the kind of a dtype


def is_identifier(counts: np.ndarray) -> bool:
    """Whether levels that occur this often name rows or people, as ids and texts do.

    A category is of use because new rows share its levels. The share of rows whose
    level occurs only once estimates the chance that a new row has an unseen one (Good,
    1953), and a column is an identifier if that is likelier than not. A few values are
    always categories, since in a tiny table every level is rare.

    A person may have a few rows, and many rows may hold a placeholder such as "none".
    So very many rare levels are judged together, and without the commonest level.
    """
    if len(counts) <= _FEW_VALUES:
        return False
    rare = counts[counts <= _FEW_ROWS]
    are_people = len(rare) > _MANY_LEVELS and 2 * rare.sum() > sum(np.sort(counts)[:-1])
    return bool(are_people or 2 * np.count_nonzero(counts == 1) > counts.sum())


@dataclass(frozen=True, eq=False)
class Numbers(Versioned):
    """A column of numbers, or of times counted in microseconds.

    ``support`` is all of its values if they are few, and otherwise the two ends.
    A column of two values is scaled by their difference, as a 0/1 column already is.
    """

    name: Any
    has_missing: bool
    mean: float
    scale: float
    support: np.ndarray
    is_discrete: bool
    is_integer: bool
    dtype: str

    @classmethod
    def fit(cls, name: Any, cells: np.ndarray, weights: Any = None) -> Self:
        """Describe the column from what ``read_column`` returned.

        The mean and the scale count a row as often as its weight says.
        """
        values = _floats(cells, name, "X")
        is_present = ~np.isnan(values)
        distinct, counts = np.unique(values[is_present], return_counts=True)
        is_discrete = len(distinct) <= _FEW_VALUES
        if weights is None:
            mean, scale = _mean_and_scale(distinct, counts)
        else:
            mean, scale = _mean_and_scale(values[is_present], weights[is_present])
        return cls(
            name,
            has_missing=not is_present.all(),
            mean=mean,
            scale=scale,
            support=distinct if is_discrete else _ends(distinct, counts),
            is_discrete=is_discrete,
            is_integer=not (distinct % 1).any(),
            dtype=cells.dtype.str,
        )

    @property
    def feature_names(self) -> list[str]:
        """The names of its features in the view."""
        return [str(self.name), *[f"{self.name}_missing"] * self.has_missing]

    def values(self, cells: np.ndarray, of: str) -> np.ndarray:
        """The cells as floats."""
        if not len(self.support) and cells.dtype.kind != "f":
            return np.full(len(cells), np.nan)  # nothing is known of this column
        held = _HELD[np.dtype(self.dtype).kind]
        if cells.dtype == object:
            if held != "numbers" and (found := [c for c in cells if c is not None]):
                raise _other_type(self.name, held, f"{found[0]!r}", of)
            return _floats(cells, self.name, of)
        values = _floats(cells, self.name, of)
        if _HELD[cells.dtype.kind] != held and not np.isnan(values).all():
            raise _other_type(self.name, held, _HELD[cells.dtype.kind], of)
        return values

    def expand(self, values: np.ndarray, out: np.ndarray) -> None:
        """Write the features into the zeros ``out``; a missing number is the mean."""
        missing = np.isnan(values)
        if len(self.support):
            out[:, 0] = np.where(missing, 0, (values - self.mean) / self.scale)
        if self.has_missing:
            out[:, 1] = missing

    def nearest(self, features: np.ndarray) -> np.ndarray:
        """The valid values that are nearest to ``features``."""
        values = self.valid(features[:, 0] * self.scale + self.mean)
        if self.has_missing:
            values[features[:, 1] > 0.5] = np.nan
        return values

    def valid(self, values: np.ndarray) -> np.ndarray:
        """The nearest values that the column could hold."""
        if not len(self.support):
            return np.full_like(values, np.nan)
        if self.is_discrete:
            middles = (self.support[1:] + self.support[:-1]) / 2
            return self.support[np.searchsorted(middles, values)]
        values = values.clip(*self.support)
        return values.round() if self.is_integer else values

    def cells(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ``values`` and ``picks`` of ``with_cells``."""
        return values.astype(self.dtype), np.arange(len(values))


def _mean_and_scale(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    values, weights = values[weights > 0], weights[weights > 0]
    if not len(values):
        return 0.0, 1.0
    low, high = values.min(), values.max()
    if low == high:
        return float(low), 1.0
    shares = weights / weights.sum()
    mean, scale = shares @ values, high - low
    if ((low < values) & (values < high)).any():
        scale *= np.sqrt(shares @ np.square((values - mean) / scale))  # no overflow
    return float(mean), float(scale)


def _ends(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The range of a column, without a value that is one person's own.

    An extreme that only one row holds gives way to a point halfway to the next value.
    """
    ends, inner = distinct[[0, -1]], distinct[[1, -2]]
    return np.where(counts[[0, -1]] > 1, ends, ends / 2 + inner / 2)


def _other_type(name: Any, held: str, holds: str, of: str) -> ValueError:
    return ValueError(
        f"The column {name!r} held {held} in fit, but holds {holds} in {of}. Give it "
        "the same type in both."
    )


def _floats(cells: np.ndarray, name: Any, of: str) -> np.ndarray:
    if cells.dtype.kind in "mM":
        return np.where(np.isnat(cells), np.nan, cells.view(np.int64))
    try:
        values = cells.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The column {name!r} held numbers in fit, but does not in {of}: {error}. "
            "Give it the same type in both."
        ) from error
    if np.isinf(values).any():
        raise ValueError(
            f"The column {name!r} of {of} holds infinity. Clip it, or make it missing."
        )
    return values


@dataclass(frozen=True, eq=False)
class Categories(Versioned):
    """A column of strings, of booleans or of a category dtype.

    A level that was not seen in ``fit`` is equally far from all the known ones.
    """

    name: Any
    has_missing: bool
    levels: list[Any]
    is_identifier: bool

    @classmethod
    def fit(cls, name: Any, cells: np.ndarray, picks: Any = slice(None)) -> Self:
        """Describe the column from what ``read_distinct`` returned."""
        if odd := [t for t in set(map(type, cells)) if not issubclass(t, Hashable)]:
            raise TypeError(
                f"The column {name!r} holds a {odd[0].__name__}. Each cell of the "
                "argument must be a string, a boolean, a number or a time."
            )
        distinct = dict.fromkeys(cells)
        levels = factorize(np.fromiter(distinct.keys() - {None}, object))[0]
        column = cls(name, None in distinct, levels, is_identifier=False)
        if len(levels) <= _FEW_VALUES:
            return column
        codes = column.values(cells, "X")[picks]
        counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp))
        return replace(column, is_identifier=is_identifier(counts))

    @property
    def feature_names(self) -> list[str]:
        """The names of its features in the view."""
        levels = [*self.levels, *["missing"] * self.has_missing]
        return [f"{self.name}_{level}" for level in levels]

    def values(self, cells: np.ndarray, of: str) -> np.ndarray:
        """Each cell's position among the levels."""
        levels = self.levels
        if cells.dtype.kind in "mM" and all(_sort_of(x) == "time" for x in levels):
            levels = np.array(levels, cells.dtype).tolist()
        if cells.dtype != object:  # the levels of a category dtype, or all missing
            cells = np.where(np.isnan(cells), None, cells)  # type: ignore[call-overload]
        known = {level: float(code) for code, level in enumerate(levels)}
        known[None] = np.nan
        values = np.fromiter(map(known.get, cells, repeat(UNSEEN)), float, len(cells))
        unseen = cells[values == UNSEEN]
        if levels and len(unseen) and _sort_of(unseen[0]) not in map(_sort_of, levels):
            held = f"values such as {self.levels[0]!r}"
            raise _other_type(self.name, held, f"{unseen[0]!r}", of)
        return values

    def expand(self, values: np.ndarray, out: np.ndarray) -> None:
        """Write the features into the zeros ``out``."""
        codes = np.nan_to_num(values, nan=len(self.levels)).astype(np.intp)
        rows = np.flatnonzero((codes != UNSEEN) & (codes < out.shape[1]))
        out[rows, codes[rows]] = 1

    def nearest(self, features: np.ndarray) -> np.ndarray:
        """The levels that are nearest to ``features``."""
        codes = features.argmax(axis=1)
        return np.where(codes < len(self.levels), codes, np.nan)

    def cells(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ``values`` and ``picks`` of ``with_cells``."""
        codes = np.nan_to_num(values, nan=len(self.levels)).astype(np.intp)
        used, picks = np.unique(codes, return_inverse=True)
        return np.fromiter([*self.levels, None], object)[used], picks


def _sort_of(level: Any) -> str:
    if isinstance(level, date | timedelta | np.datetime64 | np.timedelta64):
        return "time"
    return "string" if isinstance(level, str) else "number"


@dataclass(frozen=True, eq=False)
class Unread(Numbers):
    """A column of which only the name is kept. Its values are all 0."""

    has_missing: bool = False
    mean: float = 0.0
    scale: float = 1.0
    support: np.ndarray = field(default_factory=lambda: np.zeros(1))
    is_discrete: bool = True
    is_integer: bool = True
    dtype: str = "<f8"

    @property
    def feature_names(self) -> list[str]:
        """It has no features in the view."""
        return []


@dataclass(frozen=True, eq=False)
class Plain(Numbers):
    """A column of any numbers, which is its own feature; a missing one is ``fill``."""

    fill: float

    @classmethod
    def of(cls, name: Any, fill: float) -> Self:
        """The column of this name."""
        ends = np.array([-np.inf, np.inf])
        return cls(name, False, 0.0, 1.0, ends, False, False, "<f8", fill)

    def expand(self, values: np.ndarray, out: np.ndarray) -> None:
        """Write the feature into ``out``."""
        out[:, 0] = np.where(np.isnan(values), self.fill, values)


class Identifier(Unread):
    """A column that names rows, as ids and free texts do, and so is not read."""


Column = Numbers | Categories


@dataclass(frozen=True, eq=False)
class TableView(Versioned):
    """The ``columns`` of a table, and the ``names`` that it had if it was a frame."""

    columns: tuple[Column, ...]
    names: list[Any] | None

    @classmethod
    def fit(
        cls,
        X: Any,
        positions: Collection[int] | None = None,
        *,
        sample_weight: np.ndarray | None = None,
    ) -> Self:
        """Learn a frame, an array or a list of rows; only some columns, if given."""
        table = check_table(X)
        wanted = set(range(table.shape[1]) if positions is None else positions)
        columns: list[Column] = []
        for position, name in enumerate(column_labels(table)):
            if position not in wanted:
                columns.append(Unread(name))
                continue
            cells, picks = read_distinct(table, position)
            if cells.dtype != object:
                columns.append(Numbers.fit(name, cells, sample_weight))
                continue
            column = Categories.fit(name, cells, picks)
            columns.append(Identifier(name) if column.is_identifier else column)
        return cls(tuple(columns), column_names(table))

    def find(self, columns: Any, argument: str = "sensitive_columns") -> list[int]:
        """The positions of the user's ``columns``; there are none for ``None``."""
        if columns is None:
            return []
        return find_columns(columns, self.names, len(self.columns), argument)

    def without(self, positions: Collection[int]) -> Self:
        """This view, with the columns at these positions unread."""
        columns = list(self.columns)
        for position in positions:
            columns[position] = Unread(columns[position].name)
        return replace(self, columns=tuple(columns))

    def only(self, positions: Collection[int]) -> Self:
        """This view, with all other columns unread."""
        return self.without(set(range(len(self.columns))).difference(positions))

    def in_own_units(self) -> Self:
        """This view, in which numbers are centred but not rescaled."""
        columns = (
            replace(column, scale=1.0) if isinstance(column, Numbers) else column
            for column in self.columns
        )
        return replace(self, columns=tuple(columns))

    @property
    def identifiers(self) -> list[int]:
        """The positions of the columns that name rows."""
        return [j for j, c in enumerate(self.columns) if isinstance(c, Identifier)]

    @property
    def read(self) -> dict[int, Column]:
        """The columns that are read, by position."""
        return {
            position: column
            for position, column in enumerate(self.columns)
            if not isinstance(column, Unread)
        }

    @property
    def feature_names(self) -> list[str]:
        """The names of the view's features."""
        return [name for column in self.columns for name in column.feature_names]

    @property
    def widths(self) -> list[int]:
        """The number of features of each column."""
        return [len(column.feature_names) for column in self.columns]

    @property
    def spans(self) -> list[slice]:
        """The features of each column."""
        ends = np.cumsum([0, *self.widths])
        return list(map(slice, ends[:-1].tolist(), ends[1:].tolist()))

    def values(self, X: Any, name: str = "X") -> np.ndarray:
        """The values of the user's rows ``X``; ``name`` is for error messages."""
        table = check_table(X, name)
        check_same_columns(name, column_names(table), self.names)
        if table.shape[1] != len(self.columns):
            raise ValueError(
                f"{name} has {table.shape[1]} features, but the table in fit had "
                f"{len(self.columns)}. Pass the same columns."
            )
        values = np.zeros(table.shape, order="F")
        for position, column in self.read.items():
            cells, picks = read_distinct(table, position)
            values[:, position] = column.values(cells, name)[picks]
        return values

    def check_float32(self, values: np.ndarray, name: str = "X") -> None:
        """Refuse ``values`` that a model which computes in float32 cannot hold."""
        if too_large := beyond_float32(values):
            raise float32_error(self.columns[too_large[0]].name, f" of {name}")

    def expand(self, values: np.ndarray) -> np.ndarray:
        """The view of ``values``."""
        spans, widths = self.spans, self.widths
        widest = self.columns[np.argmax(widths)].name
        require_memory(
            2 * 8 * len(values) * sum(widths),
            f"Encoding {len(values)} rows in {sum(widths)} features",
            f"Pass fewer rows, or merge rare levels of the column {widest!r}.",
        )
        features = np.zeros((len(values), sum(widths)))
        for position, column in self.read.items():
            column.expand(values[:, position], features[:, spans[position]])
        return features

    def encode(self, X: Any, name: str = "X") -> np.ndarray:
        """The view of the user's rows ``X``."""
        return self.expand(self.values(X, name))

    def nearest(self, features: np.ndarray, start: np.ndarray) -> np.ndarray:
        """The values of the valid rows nearest to ``features``, moved from ``start``.

        A cell keeps its value in ``start`` unless a valid one is nearer, so a row
        that has not moved stays as it is, even with a level that is not known.
        """
        values, spans = np.array(start, order="F"), self.spans
        for position, column in self.read.items():
            moved = features[:, spans[position]]
            found = column.nearest(moved)
            old, new = np.zeros((2, *moved.shape))
            column.expand(start[:, position], old)
            column.expand(found, new)
            nearer = np.square(moved - new).sum(1) < np.square(moved - old).sum(1)
            values[nearer, position] = found[nearer]
        return values

    def rows(self, values: np.ndarray, like: Any, start: np.ndarray) -> Any:
        """A copy of the user's rows ``like``, changed from ``start`` to ``values``."""
        table = like if is_frame(like) else np.array(check_table(like))
        changed = differs(values, start)
        for position, column in self.read.items():
            if len(rows := np.flatnonzero(changed[:, position])):
                cells = column.cells(values[rows, position])
                table = with_cells(table, position, rows, *cells)
        return table.tolist() if isinstance(like, list | tuple) else table

    def decode(self, features: np.ndarray, like: Any) -> Any:
        """The valid rows nearest to ``features``, which were moved from ``like``.

        They have the container and dtypes of ``like``. In a loop, take ``values``
        once, and call ``nearest`` and ``rows``.
        """
        start = self.values(like)
        return self.rows(self.nearest(features, start), like, start)


def differs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Where two arrays of values differ; two missing cells do not."""
    return (first != second) & ~(np.isnan(first) & np.isnan(second))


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


def float32_error(column: Any, place: str = "") -> ValueError:
    """The error for a ``column`` that ``beyond_float32`` found."""
    return ValueError(
        f"The column {column!r}{place} holds a value too large for float32, in which "
        "this model computes. Rescale or clip it."
    )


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
                raise _other_type(name, words[not is_time], words[is_time], "X")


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


def needs_view(X: Any) -> bool:
    """Whether ``X`` is a table with strings, categories, times or missing values."""
    return bool(raw_columns(X))
