"""Which columns of a table reveal a protected attribute on their own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from .._data.attributes import Attribute, cell_codes
from .._data.columns import Categories
from .._data.groups import Groups
from .._data.table import TableView

_MOST_ROWS = 20_000  # that the search looks at
_BINS = 8
_STRONG = 0.35  # a column this strong is a proxy, whatever else it tells
_CHANCE = 1e-3  # how often the test may mistake noise for a signal
_TYPICAL_ODDS = 9  # nine rows in ten, if the groups were equally large


class Proxies(NamedTuple):
    """What the search found.

    Attributes
    ----------
    strengths : ndarray of shape (n_attributes, n_columns)
    exchanged : dict
        For the position of each proxy, the levels that reveal a group, with ``None``
        for a missing cell. It is ``None`` in place of a list if all values do.
    attributes : list of Attribute
        Those that were searched, with a group drawn for rows that had probabilities.
    """

    strengths: np.ndarray
    exchanged: dict[int, list[Any] | None]
    attributes: list[Attribute]

    def ranked(self, view: TableView, positions: Any) -> dict[Any, float]:
        """The strengths of these columns by name or position, strongest first."""
        best = self.strengths.max(axis=0)
        keys = view.names or range(len(best))
        order = sorted(positions, key=lambda j: (-best[j], j))
        return {keys[j]: float(best[j]) for j in order}


def find_proxies(
    view: TableView,
    values: np.ndarray,
    attributes: Sequence[Attribute],
    candidates: Sequence[int],
) -> Proxies:
    """Search the columns at ``candidates``, in the rows that tell of the attribute."""
    strengths, attributes = np.zeros((len(attributes), values.shape[1])), [*attributes]

    def cells(j: Any, rows: Any) -> np.ndarray:
        n_bins = None if isinstance(view.columns[j], Categories) else _BINS
        return cell_codes(values[rows, j], n_bins)

    for number, (own, attribute) in enumerate(zip(strengths, attributes, strict=True)):
        groups, told = attribute.uncertain, attribute.known
        if groups is not None:
            told = np.flatnonzero(groups.shares.any(axis=1))
        rows = np.random.default_rng(0).permutation(told)[:_MOST_ROWS]
        if groups is not None:
            target = groups.members[rows].toarray()
        elif attribute.is_quantity:
            target = stats.rankdata(attribute.values[rows])
        else:
            target = cell_codes(attribute.values[rows])
        for j in candidates:
            own[j] = strength(cells(j, rows), target)
        if groups is not None:
            proxies = [cells(j, told) for j in np.flatnonzero(own >= _STRONG)]
            drawn = attribute.values.copy()
            drawn[told] = _drawn_groups(groups.take(told), proxies)
            attributes[number] = replace(attribute, values=drawn)
    exchanged = {
        j: _typical_levels(
            view.columns[j], values[:, j], attributes[strengths[:, j].argmax()]
        )
        for j in candidates
        if strengths[:, j].max() >= _STRONG
    }
    return Proxies(strengths, exchanged, attributes)


def _drawn_groups(groups: Groups, proxies: list[np.ndarray]) -> np.ndarray:
    """A group for each row, drawn by its probabilities and its cells in the proxies.

    A draw by the probabilities alone would give many a husband to the women.
    """
    odds, members = groups.shares, groups.members.toarray()
    for cells in proxies:
        counts = _sums(cells, members).clip(1e-3)
        odds = odds * (counts / counts.sum(axis=0))[cells]
        odds /= odds.sum(axis=1, keepdims=True)
    points = np.random.default_rng(0).random((len(odds), 1))
    return (odds.cumsum(axis=1)[:, :-1] <= points).sum(axis=1)


def _sums(cells: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(cells, column) for column in columns.T])


def strength(cells: np.ndarray, attribute: np.ndarray) -> float:
    """The share of the attribute's variance that a column's ``cells`` explain.

    It is adjusted for chance, and 0 unless an analysis of variance finds it real. For
    groups, which are integers, it is the Goodman–Kruskal tau: their indicators'
    variances are summed. A table of ``Groups.members`` stands for the indicators, which
    it equals but for noise if the probabilities tell nothing but the group.
    """
    sizes = np.bincount(cells)
    if attribute.dtype.kind == "f":
        centred = (attribute - attribute.mean(axis=0)).reshape(len(cells), -1)
        between = np.sum(_sums(cells, centred).T ** 2 / sizes)
        total = np.vdot(centred, centred)
    else:
        groups = np.bincount(attribute)
        pairs, counts = np.unique(cells * len(groups) + attribute, return_counts=True)
        chance = groups @ groups / len(cells)
        between = np.sum(counts**2 / sizes[pairs // len(groups)]) - chance
        total = len(cells) - chance
    used = len(sizes) - 1
    left = len(cells) - 1 - used
    if not used or left < 2 * _BINS or total <= 0:
        return 0.0
    within = max(total - between, 0) / left
    if between / used <= within * stats.f.isf(_CHANCE, used, left):
        return 0.0
    explained = 1 - within * (len(cells) - 1) / total
    if attribute.ndim == 2:
        shares = attribute.sum(axis=0) / attribute.sum()
        explained *= total / len(cells) / max(1 - shares @ shares, 1e-12)
    return float(min(explained, 1))


def _typical_levels(
    column: Any, values: np.ndarray, attribute: Attribute
) -> list[Any] | None:
    """The levels that are typical of some group, unless that is all of the column."""
    if not isinstance(column, Categories):
        return None
    codes, cells = np.unique(values[attribute.known], return_inverse=True)
    typical = typical_cells(cells, attribute.groups).any(axis=1)
    if typical.all() or len(codes) <= 2:
        return None
    return [None if np.isnan(c) else column.levels[int(c)] for c in codes[typical]]


def typical_cells(cells: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Which cells, one a row, are typical of which groups, one a column.

    A cell is typical of a group if it multiplies that group's odds by 9, or raises its
    log-odds by at least half as much as any cell does. "Wife" and "homemaker" are
    typical of women, and "unmarried" is not.
    """
    shape = (cells.max() + 1, groups.max() + 1)
    pairs = np.ravel_multi_index((cells, groups), shape)
    counts = np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)
    shares = counts.sum(axis=0) / len(cells)
    counts = counts + 2 * shares  # two rows' worth of doubt: no rare cell is extreme
    odds = counts / (counts.sum(axis=1, keepdims=True) - counts).clip(min=1e-300)
    lift = np.log(odds * (1 - shares) / shares)
    enough = np.minimum(lift.max(axis=0) / 2, np.log(_TYPICAL_ODDS))
    return (lift > 0) & (lift >= enough)
