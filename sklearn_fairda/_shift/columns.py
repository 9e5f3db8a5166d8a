"""Moving the target's numeric columns to the source's centre and spread."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._data.columns import Numbers
from .._data.table import TableView
from .._utils.versioned import Versioned
from .features import is_time

_ATOM = 0.2  # the share of a column's cells that makes its commonest value special
_SURE = 3.0  # standard errors


@dataclass(frozen=True)
class ColumnMap(Versioned):
    """The values of a row in ``view`` become ``factor * values + offset``.

    Categories, dates and missing cells are unchanged, and so are integers that take the
    same values in both domains. A column of few values is rounded to the source's.
    The ``view`` reads only the columns that move.
    """

    view: TableView
    factor: np.ndarray
    offset: np.ndarray
    snapped: np.ndarray

    @classmethod
    def fit(
        cls,
        view: TableView,
        source: np.ndarray,
        target: np.ndarray,
        weights: np.ndarray,
    ) -> Self:
        """Match the values ``target`` to the values ``source`` with these weights."""
        n_columns = len(view.columns)
        factor, offset = np.ones(n_columns), np.zeros(n_columns)
        snapped = np.zeros(n_columns, bool)
        for j, column in view.read.items():
            known, other = ~np.isnan(source[:, j]), target[~np.isnan(target[:, j]), j]
            own = source[known, j]
            if not (isinstance(column, Numbers) and len(own) and len(other)):
                continue
            if is_time(column) or (column.is_integer and _same_values(own, other)):
                continue
            factor[j], offset[j] = _match(own, weights[known], other)
            snapped[j] = column.is_discrete and len(own) >= 5 * len(column.support)
        moved = np.flatnonzero((factor != 1) | (offset != 0))
        return cls(view.only(moved.tolist()), factor, offset, snapped)

    def move(self, rows: Any) -> Any:
        """A copy of the user's ``rows``, as the source would have measured them."""
        rows = rows.toarray() if sparse.issparse(rows) else rows
        start = self.view.values(rows)
        values = self.factor * start + self.offset
        moved = (self.factor != 1) | (self.offset != 0)
        for j in np.flatnonzero(self.snapped & moved):
            column, known = self.view.columns[j], ~np.isnan(values[:, j])
            assert isinstance(column, Numbers)
            values[known, j] = column.valid(values[known, j])
        if isinstance(rows, np.ndarray) and rows.dtype.kind in "iuf":
            dtype = np.result_type(rows.dtype, np.float32)
            return np.where(moved, values, rows).astype(dtype)
        return self.view.rows(values, rows, start)


def _same_values(source: np.ndarray, target: np.ndarray) -> bool:
    """Whether nearly every cell has a value of the other domain, as codes do."""
    return min(np.isin(source, target).mean(), np.isin(target, source).mean()) >= 0.95


def _match(
    source: np.ndarray, weights: np.ndarray, target: np.ndarray
) -> tuple[float, float]:
    """The factor and the offset of one column."""
    levels, counts = np.unique(source, return_counts=True)
    atom = levels[counts.argmax()]
    if min(np.mean(source == atom), np.mean(target == atom)) >= _ATOM:
        # A value that is common in both, such as an amount of 0, has not moved.
        centre = target_centre = atom
        source, weights = source[source != atom], weights[source != atom]
        target = target[target != atom]
    else:
        centre, target_centre = np.average(source, weights=weights), target.mean()
    factor = 1.0
    if min(len(source), len(target)) >= 10 and np.ptp(source) and np.ptp(target):
        squares = np.square(source - centre), np.square(target - target_centre)
        ratio = np.average(squares[0], weights=weights) / squares[1].mean()
        noise = sum(each.var() / each.mean() ** 2 / len(each) for each in squares)
        if abs(np.log(ratio)) > _SURE * np.sqrt(noise):
            factor = np.sqrt(ratio)
    return factor, centre - factor * target_centre
