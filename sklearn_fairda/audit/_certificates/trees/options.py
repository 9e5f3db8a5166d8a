"""The finitely many options of each changed column that trees can tell apart.

The trees' cuts are not translated into the user's units by a formula, which would
round differently from the model. Values are sent through the model's own steps, and a
range is narrowed until two neighbouring numbers fall on the two sides of each cut.
That finds every cut, because those steps are monotone even as they round.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...._data.cells import factorize, with_cells
from ...._data.rows import take_rows
from ...._utils.memory import row_blocks
from ..changes import ColumnChange, StatedChanges
from .model import TreeModel
from .nodes import UnreadableTrees
from .search import Moving

_MOST_STEPS = 10**6
_ROWS_PER_PROBE = 1024  # which cost about as much as the call itself


@dataclass(frozen=True, eq=False)
class Options:
    """A column's options, each from a ``first`` to a ``last`` value."""

    first: np.ndarray
    last: np.ndarray
    spans: np.ndarray

    def put(
        self, table: Any, position: int, rows: np.ndarray, options: np.ndarray
    ) -> Any:
        """Give these ``rows`` of X, in ``table``, the nearest value of each option."""
        own = self.spans[rows, 2]
        if not len(changed := np.flatnonzero(options != own)):
            return table
        picks = (options + len(self.first) * (options < own))[changed]
        used, picks = np.unique(picks, return_inverse=True)
        values = np.concatenate([self.first, self.last])[used]
        return with_cells(table, position, changed, values, picks)


def find_options(
    trees: TreeModel, changes: StatedChanges
) -> tuple[list[Options], Moving]:
    """Each changed column's options, and what they do to the features."""
    probe, columns = _Probe(trees), changes.columns
    options, ranges, owned = {}, [], {}
    for column in columns:
        if step := trees.lineage.blended.get(column.position):
            raise UnreadableTrees(f"{step} may join {column.name!r} with other columns")
        is_curved = column.position in trees.lineage.curved
        if column.amount is None or is_curved or len(column.values):
            options[column] = _listed(column)
            own = np.fromiter(factorize(column.cells)[0], column.cells.dtype)
            tried = np.concatenate([options[column].first, own])
        else:
            ranges.append(column)
            lows, highs = _sorted_ends(column)
            tried = np.array([lows[0], highs[-1]])
        owned[column] = probe.varying(column, tried)
    options |= _cut_ranges(probe, {column: owned[column] for column in ranges})

    owners, offsets = np.full((2, len(trees.blanks)), -1)
    is_monotone, values = np.zeros(len(owners), bool), [np.zeros(0)]
    made = probe.features({c: options[c].first for c in columns}, owned, check=True)
    for j, column in enumerate(columns):
        own, steps = owned[column], np.diff(made[column], axis=0)
        owners[own] = j
        offsets[own] = sum(map(len, values)) + len(made[column]) * np.arange(len(own))
        is_monotone[own] = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
        values.append(made[column].T.ravel())
    nodes = trees.nodes
    is_monotone[nodes.feature[np.isnan(nodes.cut) & (nodes.feature >= 0)]] = False
    moving = Moving(owners, offsets, is_monotone, np.concatenate(values))
    return [options[column] for column in columns], moving


@dataclass(frozen=True, eq=False)
class _Probe:
    """Sends copies of one row of ``X``, with some other values, to the trees."""

    trees: TreeModel

    def _blocks(
        self, tried: dict[ColumnChange, np.ndarray], check: bool = False
    ) -> Iterator[np.ndarray]:
        width = 4 * (len(self.trees.blanks) + self.trees.row.shape[1])
        for block in row_blocks(max(map(len, tried.values())), width):
            rows = np.arange(block.stop - block.start)
            table = take_rows(self.trees.row, 0 * rows)
            for column, values in tried.items():
                if len(own := values[block]):
                    places = rows[: len(own)]
                    table = with_cells(table, column.position, places, own, places)
            yield self.trees.check(table) if check else self.trees.features(table)

    def varying(self, column: ColumnChange, values: np.ndarray) -> np.ndarray:
        """The features that some tree splits on, and that differ among ``values``."""
        first, varies = None, np.zeros(len(self.trees.blanks), bool)
        for made in self._blocks({column: values}):
            first = made[0] if first is None else first
            varies |= ((made != first) & ~(np.isnan(made) & np.isnan(first))).any(0)
        return np.intersect1d(np.flatnonzero(varies), self.trees.nodes.feature)

    def features(
        self,
        tried: dict[ColumnChange, np.ndarray],
        owned: dict[ColumnChange, np.ndarray],
        check: bool = False,
    ) -> dict[ColumnChange, np.ndarray]:
        """The features that each column owns, at each of its ``tried`` values."""
        parts: dict[ColumnChange, list[np.ndarray]] = {column: [] for column in tried}
        for made in self._blocks(tried, check):
            for column in tried:
                parts[column].append(made[:, owned[column]])
        return {c: np.vstack(parts[c])[: len(tried[c])] for c in tried}


def _ends(column: ColumnChange) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value of each row; NaN if it cannot move."""
    assert column.amount is not None
    amount = np.floor(column.amount) if column.is_whole else column.amount
    cells = np.where(np.isfinite(column.cells), column.cells, np.nan)
    return (cells - amount).clip(0 if column.is_count else -np.inf), cells + amount


def _sorted_ends(column: ColumnChange) -> tuple[np.ndarray, np.ndarray]:
    lows, highs = (np.sort(end[~np.isnan(end)]) for end in _ends(column))
    return (lows, highs) if len(lows) else (np.zeros(1), np.zeros(1))


def _is_reached(ends: tuple, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Which of these intervals meet the range of some row."""
    return np.searchsorted(ends[0], last, "right") > np.searchsorted(ends[1], first)


def _spanned(column: ColumnChange, first: np.ndarray, last: np.ndarray) -> Options:
    """The options of a column that moves by an amount."""
    lows, highs = _ends(column)
    low, high = np.searchsorted(last, lows), np.searchsorted(first, highs, "right") - 1
    own = np.searchsorted(last, column.cells)
    is_option = (np.append(first, np.inf)[own] <= column.cells) & ~np.isnan(lows)
    spans = np.column_stack([low, high, np.where(is_option, own, low - 1)])
    return Options(first, last, spans)


def _listed(column: ColumnChange) -> Options:
    """Options that are single values: a list, an encoder's codes, or whole steps."""
    if column.amount is None:
        values = column.values
        places = {value: k for k, value in enumerate(values.tolist())}
        spans = np.tile([0, len(values) - 1, 0], (len(column.cells), 1))
        spans[:, 2] = [places.get(cell, -1) for cell in column.cells.tolist()]
        return Options(values, values, spans)
    ends = _sorted_ends(column)
    values = np.unique(column.values[~np.isnan(column.values)])
    if not column.amount:
        values = np.unique(ends[0])
    elif not len(values):
        if ends[1][-1] - ends[0][0] > _MOST_STEPS:
            raise UnreadableTrees(f"{column.name!r} takes too many whole steps")
        values = np.arange(ends[0][0], ends[1][-1] + 1)
        values = values[_is_reached(ends, values, values)]
    return _spanned(column, values, values)


class _Range:
    """A grid over all that a column may become, which closes in on the trees' cuts.

    Its ``keys`` count the column's numbers: the whole ones, or else all in float64.
    """

    def __init__(self, column: ColumnChange, trees: TreeModel, own: np.ndarray) -> None:
        self.column, self.ends = column, _sorted_ends(column)
        self.blanks, nodes = trees.blanks[own], trees.nodes
        # A number that is read as missing must be an option of its own.
        self.cuts = [
            np.union1d(nodes.cut[nodes.feature == j], [b, np.nextafter(b, -np.inf)])
            for j, b in zip(own, self.blanks, strict=True)
        ]
        low, high = self.ends[0][0], self.ends[1][-1]
        if column.is_whole and max(-low, high) > 2**53:
            raise UnreadableTrees(f"{column.name!r} reaches too large whole numbers")
        # Where no step comes first, the grid ends at once: the sides change at a cut,
        # or halfway between the two numbers in float32 around it.
        cuts = np.concatenate([[0.0], *self.cuts])  # with 0, no gap overflows
        cuts = cuts[(cuts >= low) & (cuts <= high)]
        near = cuts.astype(np.float32)
        other = np.nextafter(near, np.where(near > cuts, -np.inf, np.inf).astype("f4"))
        marks = np.concatenate([[low, high], cuts, (near + other.astype(float)) / 2])
        keys = marks if column.is_whole else np.abs(marks).view(np.int64)
        keys = np.where(marks < 0, -abs(keys), keys).astype(np.int64)
        self.keys = np.unique((keys[:, np.newaxis] + [-1, 0, 1]).clip(*keys[:2]))

    @property
    def values(self) -> np.ndarray:
        """The numbers of the grid."""
        if self.column.is_whole:
            return self.keys.astype(np.float64)
        return np.abs(self.keys).view(np.float64) * np.sign(self.keys)

    def narrow(self, features: np.ndarray) -> Options | None:
        """Refine the grid, given its ``features``; the options, once that is done."""
        keys, values = self.keys, self.values
        differs = np.diff(np.isnan(features), axis=0).any(axis=1)
        features = np.where(np.isnan(features), self.blanks, features)
        for cuts, feature in zip(self.cuts, features.T, strict=True):
            differs |= np.diff(np.searchsorted(cuts, feature)) != 0
        gaps = np.flatnonzero(differs)
        is_open = _is_reached(self.ends, values[gaps], values[gaps + 1])
        is_open &= keys[gaps + 1] - keys[gaps] > 1
        first, last = np.append(0, gaps + 1), np.append(gaps, -1)
        if not is_open.any():
            return _spanned(self.column, values[first], values[last])
        low, high = keys[gaps[is_open], None], keys[gaps[is_open] + 1, None]
        n_parts = max(4, _ROWS_PER_PROBE // len(low))
        steps = np.maximum((high - low) // n_parts, 1) * np.arange(1, n_parts)
        self.keys = np.union1d(
            keys[np.append(first, last)], np.minimum(low + steps, high)
        )
        return None


def _cut_ranges(
    probe: _Probe, owned: dict[ColumnChange, np.ndarray]
) -> dict[ColumnChange, Options]:
    """The intervals between the cuts of these columns, which are narrowed together."""
    left = {column: _Range(column, probe.trees, own) for column, own in owned.items()}
    found = {}
    while left:
        tried = {column: grid.values for column, grid in left.items()}
        for column, features in probe.features(tried, owned).items():
            if options := left[column].narrow(features):
                found[column] = options
                del left[column]
    return found
