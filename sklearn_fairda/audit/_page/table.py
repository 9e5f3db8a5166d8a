"""A long table of plain rows, which a page selects from and a pickle can hold."""

from collections.abc import Sequence
from typing import Any, TypeVar

from ..._utils.extras import import_extra
from ..._utils.versioned import Versioned

Row = TypeVar("Row")
ESTIMATE = ("value", "low", "high")


class Table(Versioned, list[Row]):
    """Rows in the order of their measuring, which every selection keeps."""

    def where(self, **fields: Any) -> "Table[Row]":
        """The rows whose fields have these values."""
        wanted = fields.items()
        return Table(r for r in self if all(getattr(r, k) == v for k, v in wanted))

    def first(self, **fields: Any) -> Row:
        return self.where(**fields)[0]

    def by(self, field: str) -> dict[Any, "Table[Row]"]:
        """The rows for each value of a field."""
        parts: dict[Any, Table[Row]] = {}
        for row in self:
            parts.setdefault(getattr(row, field), Table()).append(row)
        return parts

    def distinct(self, field: str) -> list[Any]:
        """The values of a field, other than ``None``."""
        return [value for value in self.by(field) if value is not None]

    def to_frame(self, *columns: str) -> Any:
        return make_frame([[getattr(r, k) for k in columns] for r in self], columns)


def make_frame(rows: list[list[Any]], columns: Sequence[str]) -> Any:
    """A pandas frame of these rows."""
    pandas = import_extra("pandas", extra="report", needed_by="A report")
    try:
        return pandas.DataFrame(rows, columns=list(columns))
    except UnicodeEncodeError:  # Arrow's strings cannot hold half of a surrogate pair
        with pandas.option_context("mode.string_storage", "python"):
            return pandas.DataFrame(rows, columns=list(columns))
