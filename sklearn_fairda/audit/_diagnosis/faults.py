"""What is wrong with a column in the target, in words that quote no cell."""

from collections import Counter
from numbers import Number
from typing import Any

import numpy as np
from scipy.stats import hypergeom

from ..._data.cells import read_distinct
from ..._data.columns import is_identifier
from ..._data.rows import column_names

ABSENT, EMPTY, OTHER_TYPE = "is absent", "is empty", "has another type"
_CHANCE = 0.001  # a column is not called broken for what is likelier than this


def _cells_of(table: Any, position: int) -> np.ndarray:
    """A column as floats, times or objects."""
    cells, picks = read_distinct(table, position)
    return cells[picks]


def is_missing(cells: Any) -> np.ndarray:
    """Whether each of the ``cells`` of a column is missing."""
    return cells == None if cells.dtype == object else np.isnan(cells)  # noqa: E711


def kinds_of(cells: np.ndarray) -> set[str]:
    """The sorts of value among the ``cells``; booleans are numbers."""
    if cells.dtype != object:
        return {cells.dtype.kind}
    types = set(map(type, cells)) - {type(None)}
    return {"f" if issubclass(each, Number | np.bool_) else "O" for each in types}


def target_position(X: Any, X_target: Any, position: int) -> int | None:
    """Where the target has this column of ``X``; ``None`` if it lacks it."""
    names, others = column_names(X), column_names(X_target)
    if names is None or others is None:
        return position
    return others.index(names[position]) if names[position] in others else None


def read_pair(X: Any, X_target: Any, position: int) -> tuple[np.ndarray, Any]:
    """A column in both domains; ``None`` if the target lacks it."""
    other = target_position(X, X_target, position)
    return _cells_of(X, position), None if other is None else _cells_of(X_target, other)


def find_fault(source: np.ndarray, target: Any, *, strict: bool) -> str | None:
    """The fault of a column that ``read_pair`` gave, if it has one.

    With ``strict``, what chance explains is named too, as a model may still refuse it.
    """
    if target is None:
        return ABSENT
    m, n = len(source), len(target)
    own, other = source[~is_missing(source)], target[~is_missing(target)]
    if not len(other):
        return EMPTY if strict or (1 - len(own) / m) ** n < _CHANCE else None
    if len(own) and not kinds_of(other) <= kinds_of(own):
        return OTHER_TYPE
    if other.dtype.kind == "f" and np.isinf(other).any():
        return "holds infinity"
    if len(own) and (other == other[0]).all():
        commonest = max(Counter(own.tolist()).values()) / len(own)
        if commonest ** len(other) < _CHANCE:
            return "is constant"

    def is_beyond_chance(before: Any, after: int) -> bool:
        law = hypergeom(m + n, before + after, n)
        return bool(after and (strict or law.sf(after - 1) < _CHANCE))

    # An encoder may take whole numbers for categories.
    is_coded = strict and source.dtype.kind == "f" and not (source % 1).any()
    if source.dtype == object or is_coded:
        known = Counter(own.tolist())
        sizes = np.fromiter(known.values(), int)
        unseen = len(other) - sum(map(known.__contains__, other.tolist()))
        # The share of levels seen once is the chance of a new one (Good, 1953).
        if is_beyond_chance(np.sum(sizes == 1), unseen) and not is_identifier(sizes):
            return f"has unseen levels in {unseen:,} of {n:,} rows"
    if len(own) == m and is_beyond_chance(0, n - len(other)):
        return f"has its first missing values, in {n - len(other):,} of {n:,} rows"
    return None
