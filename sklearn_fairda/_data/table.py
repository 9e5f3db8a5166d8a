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

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._utils.memory import require_memory
from .._utils.versioned import Versioned
from .cells import check_table, read_distinct, with_cells
from .columns import Categories, Column, Identifier, Numbers, Unread
from .numeric import raw_columns, refuse_overflow
from .rows import (
    check_same_columns,
    column_labels,
    column_names,
    find_columns,
    is_frame,
)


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

    def check_float32(self, values: np.ndarray) -> None:
        """Refuse ``values`` that a model which computes in float32 cannot hold."""
        refuse_overflow(values, self.names, " of X")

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


def needs_view(X: Any) -> bool:
    """Whether ``X`` is a table with strings, categories, times or missing values."""
    return bool(raw_columns(X))
