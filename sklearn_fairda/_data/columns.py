"""One column of a table: what is learned of it, and its features in a view.

``table`` says what the values and the view of a table are.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import repeat
from typing import Any, Self

import numpy as np

from .._utils.versioned import Versioned
from .cells import factorize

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
                raise other_type(self.name, held, f"{found[0]!r}", of)
            return _floats(cells, self.name, of)
        values = _floats(cells, self.name, of)
        if _HELD[cells.dtype.kind] != held and not np.isnan(values).all():
            raise other_type(self.name, held, _HELD[cells.dtype.kind], of)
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


def other_type(name: Any, held: str, holds: str, of: str) -> ValueError:
    """The error for a column whose type has changed since ``fit``."""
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
            raise other_type(self.name, held, f"{unseen[0]!r}", of)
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
