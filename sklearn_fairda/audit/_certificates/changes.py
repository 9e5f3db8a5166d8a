"""A neighbourhood that the user states in their own columns and units."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np

from ..._data.cells import is_missing, read_column, with_cells
from ..._data.rows import column_names, is_frame, positions_in, take_rows
from ..._utils.params import check_number
from ..._utils.warnings import warn
from ...metrics._stages import Stages
from .._models.levels import AnyValue, KnownLevels, any_value
from .._models.lineage import Lineage

_MOST_LISTED = 8


@dataclass(frozen=True)
class Unbounded:
    """Why a model can only be tried point by point."""

    reason: str = "the model cannot be bounded over a continuous range"


Bound = Literal["formula", "trees"] | Unbounded


def _has_integers(X: Any, position: int) -> bool:
    if is_frame(X):
        return nw.from_native(X)[:, position].dtype.is_integer()
    return X.dtype.kind in "biu"


def in_words(values: np.ndarray) -> str:
    """The values as a phrase such as ``'a', 'b' or 'c'``."""
    if len(values) > _MOST_LISTED:  # which may be cells of single people
        return f"any of {len(values)} values"
    is_number = values.dtype.kind == "f"
    *first, last = (f"{v:.10g}" if is_number else repr(v) for v in values.tolist())
    return f"{', '.join(first)} or {last}" if first else last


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

    amount: float | None = None
    in_steps = is_whole = is_count = False

    def __init__(
        self, X: Any, position: int, given: Any, lineage: Lineage, bound: Bound
    ) -> None:
        """Check an entry of ``changes``; intervals need a model with a ``bound``."""
        names, self.cells = column_names(X), read_column(X, position)
        self.position, self.name = position, names[position] if names else position
        where, levels = f"changes[{self.name!r}]", lineage.levels.get(position)
        if isinstance(given, AnyValue):
            self.values = given.values
        elif isinstance(given, Real) and not isinstance(given, bool):
            check_number(where, given, at_least=0)
            self._set_amount(float(given), lineage, bound, _has_integers(X, position))
            self.values = np.array(levels or [], np.float64)
        else:
            self.values = _listed_values(where, given, self.cells, levels)

    def _set_amount(
        self, amount: float, lineage: Lineage, bound: Bound, has_integers: bool
    ) -> None:
        if self.cells.dtype.kind != "f":
            raise ValueError(
                f"changes[{self.name!r}] is an amount, but that column does not hold "
                "numbers. Give 'any', or a list of values."
            )
        if not len(present := self.cells[~np.isnan(self.cells)]):
            raise ValueError(
                f"The column {self.name!r} is missing in every row, so it cannot move "
                "by an amount. Give a list of values for it in changes."
            )
        encoder = "an encoder" if self.position in lineage.levels else None
        bends = lineage.curved.get(self.position, encoder)
        in_steps = isinstance(bound, Unbounded) or bends is not None
        is_whole = not (present % 1).any()
        if bound == "trees" and not in_steps:
            # A search is exact only among valid rows, so whole numbers stay whole.
            in_steps = is_whole = is_whole and (has_integers or not amount % 1)
        if in_steps and amount and not (is_whole and amount >= 1):
            why = getattr(bound, "reason", "that column holds integers")
            why = f"{bends} is not linear in it" if bends else why
            raise ValueError(
                f"A change of {self.name!r} by up to {amount:g} cannot be certified, "
                f"because {why}. The change is not in whole numbers either, so its "
                "values cannot all be tried. Give a list of values for this column in "
                "changes."
            )
        self.amount, self.in_steps, self.is_whole = amount, in_steps, is_whole
        self.is_count = is_whole and bool(present.min() >= 0)

    @property
    def covered(self) -> Any:
        """The amount, or the list of values."""
        return self.values.tolist() if self.amount is None else self.amount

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
        if not len(changed):
            return table
        values, picks = np.unique(moved[changed], return_inverse=True)
        return with_cells(table, self.position, changed, values, picks)

    def __str__(self) -> str:
        name = self.name if isinstance(self.name, str) else f"column {self.name}"
        if self.amount is None:
            return f"{name} set to {in_words(self.values)}"
        how = ""
        if self.in_steps:
            how = " in whole steps" + ", not below 0" * self.is_count
            how += ", among the known codes" * bool(len(self.values))
        return f"{name} changed by up to {self.amount:g}{how}"


def _listed_values(where: str, given: Any, cells: np.ndarray, known: Any) -> np.ndarray:
    """Check a list against a column's ``cells``, and the levels that are ``known``."""
    is_pair = isinstance(given, tuple) and len(given) == 2 and cells.dtype != object
    if is_pair or isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise ValueError(
            f"{where} must be 'any', a list or range of values, or the largest "
            f"change as a number; got {given!r:.60}."
        )
    given = [None if is_missing(value) else value for value in given]
    present = [value for value in given if value is not None]
    own = next((cell for cell in cells if not is_missing(cell)), None)
    is_text = isinstance(own, str) or (own is None and cells.dtype == object)
    is_odd = any(isinstance(value, str) != is_text for value in present)
    if not given or (is_odd and cells.dtype.kind not in "mM"):
        raise ValueError(
            f"{where} must list values like the column's own, which are "
            f"{'strings' if is_text else 'no strings'}; got {given!r:.60}."
        )
    if known and (unknown := [value for value in present if value not in known]):
        warn(
            f"{where} lists {unknown[:5]}, which the encoder did not see in fit. "
            f"Check them against the values that it knows: {known!s:.200}."
        )
    return np.fromiter(dict.fromkeys(given), cells.dtype)


class StatedChanges:
    """The rows ``X``, and the changes of ``columns`` that may be combined in any way.

    ``intervals`` are those of them that change within a continuous range, and
    ``n_combinations`` is the number of rows to try for each row of ``X``.
    """

    def __init__(
        self, X: Any, given: Any, stages: Stages, lineage: Lineage, bound: Bound
    ) -> None:
        if not isinstance(given, Mapping):
            raise ValueError(
                "changes must be a dict such as {'sex': 'any', 'age': 5}; got "
                f"{given!r:.60}."
            )
        positions = positions_in(X, list(given), "changes")
        if len(positions) < len(given):
            raise ValueError(
                "changes gives the same column twice, by name and by position. Remove "
                "one of the two entries."
            )
        columns = []
        for position, change in zip(positions, given.values(), strict=True):
            if isinstance(change, str) and change == "any":
                change = any_value(X, position, KnownLevels.of(stages.steps, X))
            columns.append(ColumnChange(X, position, change, lineage, bound))
        self.X, self.columns = X, columns
        self.intervals = [c for c in columns if c.amount is not None and not c.in_steps]
        self.n_combinations = math.prod(column.n_options for column in columns)

    def rows(
        self, rows: np.ndarray, combinations: np.ndarray, steps: Any = None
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

    def __str__(self) -> str:
        together = ", alone or together" * (len(self.columns) > 1)
        return (
            f"Covered{together}: {'; '.join(map(str, self.columns))}. No other column "
            "changes."
        )
