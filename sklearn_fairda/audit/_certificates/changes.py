"""A neighbourhood that the user states in their own columns and units."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, Self

import narwhals.stable.v2 as nw
import numpy as np

from ..._data.cells import read_column, with_cells
from ..._data.groups import factorize, is_missing
from ..._data.rows import column_names, columns_at, find_columns, is_frame, take_rows
from ..._utils.params import check_number
from ..._utils.warnings import warn
from .._models.levels import KnownLevels
from .._models.lineage import Lineage

_MOST_LISTED = 8


@dataclass(frozen=True)
class Unbounded:
    """Why a model can only be tried point by point."""

    reason: str = "the model cannot be bounded over a continuous range"


Bound = Literal["formula", "trees"] | Unbounded


@dataclass(frozen=True, eq=False)
class AnyValue:
    """The ``values`` that ``"any"`` came to, which need no check."""

    values: np.ndarray


def levels_of(X: Any, position: int, cells: np.ndarray, lineage: Lineage) -> np.ndarray:
    """A column's values in ``X``, and the levels that an encoder or its dtype knows."""
    known = [*lineage.levels.get(position, [])] or _declared_levels(X, position)
    known = [level for level in known if not is_missing(level)]
    if cells.dtype == object:
        distinct = {*cells, *known} - {None}
        return np.fromiter(factorize(np.fromiter(distinct, object))[0], object)
    return np.unique(np.append(cells[~np.isnan(cells)], np.array(known, cells.dtype)))


def _declared_levels(X: Any, position: int) -> list[Any]:
    if not is_frame(X):
        return []
    column = nw.from_native(X)[:, position]
    if column.dtype == nw.Boolean:
        return [False, True]
    if column.dtype == nw.Enum:
        return list(column.dtype.categories)
    if nw.dependencies.is_pandas_like_dataframe(X):
        return list(getattr(X.dtypes.iloc[position], "categories", []))
    return []


def _has_integers(X: Any, position: int) -> bool:
    if is_frame(X):
        return nw.from_native(X)[:, position].dtype.is_integer()
    return X.dtype.kind in "biu"


def any_value(X: Any, position: int, known: KnownLevels) -> AnyValue:
    """What ``"any"`` stands for; an error if the model may know further levels."""
    names, column = column_names(X), columns_at(X, [position])
    cells = read_column(column, 0)
    where = f"changes[{names[position] if names else position!r}]"
    step = known.hidden.get(position)
    if cells.dtype == object and not _declared_levels(column, 0):
        step = step or known.opaque.get(position)
    if step and position not in known.levels:
        raise ValueError(
            f"{where} is 'any', but {step} may know levels of that column that X "
            "lacks, and they cannot be read from it. Give a list of all the values "
            "instead."
        )
    values = levels_of(X, position, cells, known)
    if len(values) < 2:
        raise ValueError(
            f"{where} is 'any', but X and estimator show {len(values)} value(s) of "
            "that column, so there is nothing to change it to. Give a list of values "
            "instead."
        )
    return AnyValue(values)


def in_words(values: np.ndarray) -> str:
    """The values as a phrase such as ``'a', 'b' or 'c'``."""
    if len(values) > _MOST_LISTED:  # which may be cells of single people
        return f"any of {len(values)} values"
    is_number = values.dtype.kind == "f"
    *first, last = (f"{v:.10g}" if is_number else repr(v) for v in values.tolist())
    return f"{', '.join(first)} or {last}" if first else last


@dataclass(frozen=True, eq=False)
class ColumnChange:
    """What one column may become: one of some ``values``, or a number near its own.

    Attributes
    ----------
    cells : ndarray of shape (n_samples,)
        The column as it is.
    values : ndarray
        What may replace a cell. With an ``amount``, the only valid numbers, if any.
    amount : float or None
        How far a number may move.
    in_steps : bool
        Whether that move is tried in whole steps, and not bounded as an interval.
    is_whole, is_count : bool
        Whether the cells are whole numbers, and whether none of them is negative.
    """

    position: int
    name: Any
    cells: np.ndarray
    values: np.ndarray
    amount: float | None = None
    in_steps: bool = False
    is_whole: bool = False
    is_count: bool = False

    @classmethod
    def read(
        cls, X: Any, position: int, given: Any, lineage: Lineage, bound: Bound
    ) -> Self:
        """Check an entry of ``changes``; intervals need a model with a ``bound``."""
        names, cells = column_names(X), read_column(X, position)
        name = names[position] if names else position
        change, where = cls(position, name, cells, cells[:0]), f"changes[{name!r}]"
        if isinstance(given, Real) and not isinstance(given, bool):
            check_number(where, given, at_least=0)
            return change._within(
                float(given), lineage, bound, _has_integers(X, position)
            )
        if isinstance(given, AnyValue):
            return replace(change, values=given.values)
        is_pair = isinstance(given, tuple) and len(given) == 2 and cells.dtype != object
        if is_pair or isinstance(given, str) or not isinstance(given, Iterable):
            raise ValueError(
                f"{where} must be 'any', a list or range of values, or the largest "
                f"change as a number; got {given!r:.60}."
            )
        return replace(change, values=change._listed(list(given), lineage))

    def _listed(self, given: list[Any], lineage: Lineage) -> np.ndarray:
        where = f"changes[{self.name!r}]"
        present = [value for value in given if not is_missing(value)]
        own = next((cell for cell in self.cells if not is_missing(cell)), None)
        is_text = isinstance(own, str) or (own is None and self.cells.dtype == object)
        is_time = self.cells.dtype.kind in "mM"
        if not given or any(
            isinstance(v, str) != is_text and not is_time for v in present
        ):
            raise ValueError(
                f"{where} must list values like the column's own, which are "
                f"{'strings' if is_text else 'no strings'}; got {given!r:.60}."
            )
        known = lineage.levels.get(self.position, present)
        if unknown := [value for value in present if value not in known]:
            warn(
                f"{where} lists {unknown[:5]}, which the encoder did not see in fit. "
                f"Check them against the values that it knows: {known!s:.200}."
            )
        return np.fromiter(dict.fromkeys(given), self.cells.dtype)

    def _within(
        self, amount: float, lineage: Lineage, bound: Bound, has_integers: bool
    ) -> Self:
        if self.cells.dtype.kind != "f":
            raise ValueError(
                f"changes[{self.name!r}] is an amount, but that column does not hold "
                "numbers. Give 'any', or a list of values."
            )
        present = self.cells[~np.isnan(self.cells)]
        if not len(present):
            raise ValueError(
                f"The column {self.name!r} is missing in every row, so it cannot move "
                "by an amount. Give a list of values for it in changes."
            )
        codes, is_whole = lineage.levels.get(self.position), not (present % 1).any()
        in_steps = isinstance(bound, Unbounded) or codes is not None
        in_steps |= self.position in lineage.curved
        if bound == "trees" and not in_steps:
            # A search is exact only among valid rows, so whole numbers stay whole.
            in_steps = is_whole = is_whole and (has_integers or not amount % 1)
        if in_steps and amount and not (is_whole and amount >= 1):
            step = lineage.curved.get(self.position, "an encoder" if codes else None)
            why = getattr(bound, "reason", "that column holds integers")
            why = f"{step} is not linear in it" if step else why
            raise ValueError(
                f"A change of {self.name!r} by up to {amount:g} cannot be certified, "
                f"because {why}. The change is not in whole numbers either, so its "
                "values cannot all be tried. Give a list of values for this column in "
                "changes."
            )
        return replace(
            self,
            values=np.array(codes or [], np.float64),
            amount=amount,
            in_steps=in_steps,
            is_whole=is_whole,
            is_count=is_whole and bool(present.min() >= 0),
        )

    @property
    def is_interval(self) -> bool:
        """Whether the change is a continuous range, which needs a bound."""
        return self.amount is not None and not self.in_steps

    @property
    def n_options(self) -> int:
        """How many cells are tried; the first is always the row's own."""
        if self.amount is None:
            return 1 + len(self.values)
        return 1 + 2 * int(self.amount) * self.in_steps

    def apply(self, table: Any, rows: np.ndarray, options: np.ndarray) -> Any:
        """Give each row of ``table``, a copy of these ``rows`` of X, its option."""
        if self.amount is not None:
            return self.shift(table, rows, (options + 1) // 2 * (-1) ** options)
        changed = np.flatnonzero(options)
        picks = options[changed] - 1
        return with_cells(table, self.position, changed, self.values, picks)

    def shift(self, table: Any, rows: np.ndarray, steps: np.ndarray) -> Any:
        """Move each row's number by its step, as far as the result is valid."""
        cells = self.cells[rows]
        moved = cells + (np.trunc(steps * (1 + 1e-12)) if self.is_whole else steps)
        moved = moved.clip(min=0) if self.is_count else moved
        valid = np.isin(moved, self.values) if len(self.values) else True
        changed = np.flatnonzero(valid & (moved != cells) & ~np.isnan(cells))
        values, picks = np.unique(moved[changed], return_inverse=True)
        return (
            with_cells(table, self.position, changed, values, picks)
            if len(changed)
            else table
        )

    def __str__(self) -> str:
        name = self.name if isinstance(self.name, str) else f"column {self.name}"
        if self.amount is None:
            return f"{name} set to {in_words(self.values)}"
        how = ""
        if self.in_steps:
            how = " in whole steps" + ", not below 0" * self.is_count
            how += ", among the known codes" * bool(len(self.values))
        return f"{name} changed by up to {self.amount:g}{how}"


@dataclass(frozen=True, eq=False)
class StatedChanges:
    """The rows ``X``, and the changes that may be made in any combination."""

    X: Any
    columns: tuple[ColumnChange, ...]

    @classmethod
    def read(
        cls, X: Any, given: Any, steps: list[Any], lineage: Lineage, bound: Bound
    ) -> Self:
        """Check the argument ``changes``, for the model of these ``steps``."""
        if not isinstance(given, Mapping):
            raise ValueError(
                "changes must be a dict such as {'sex': 'any', 'age': 5}; got "
                f"{given!r:.60}."
            )
        positions = find_columns(list(given), column_names(X), X.shape[1], "changes")
        if len(positions) < len(given):
            raise ValueError(
                "changes gives the same column twice, by name and by position. Remove "
                "one of the two entries."
            )
        columns = []
        for position, change in zip(positions, given.values(), strict=True):
            if isinstance(change, str) and change == "any":
                change = any_value(X, position, KnownLevels.of(steps, X))
            columns.append(ColumnChange.read(X, position, change, lineage, bound))
        return cls(X, tuple(columns))

    @property
    def n_combinations(self) -> int:
        """How many rows are tried for each row of ``X``."""
        return math.prod(column.n_options for column in self.columns)

    @property
    def intervals(self) -> list[ColumnChange]:
        """The columns that change within a continuous range."""
        return [column for column in self.columns if column.is_interval]

    def rows(
        self,
        rows: np.ndarray,
        combinations: np.ndarray,
        steps: np.ndarray | None = None,
    ) -> Any:
        """These rows of ``X``, each in its combination, and moved by its ``steps``."""
        table = take_rows(self.X, rows)
        shape = [column.n_options for column in self.columns]
        options = np.unravel_index(combinations, shape)
        for column, option in zip(self.columns, options, strict=True):
            if option.any():
                table = column.apply(table, rows, option)
        if steps is not None:
            for column, step in zip(self.intervals, steps.T, strict=True):
                table = column.shift(table, rows, step)
        return table

    @property
    def covered(self) -> dict[Any, Any]:
        """Each column's amount, or the list of its values."""
        return {
            column.name: column.values.tolist()
            if column.amount is None
            else column.amount
            for column in self.columns
        }

    def __str__(self) -> str:
        together = ", alone or together" * (len(self.columns) > 1)
        return (
            f"Covered{together}: {'; '.join(map(str, self.columns))}. No other column "
            "changes."
        )
