"""Changing the proxies of rows, which are given as a ``TableView``'s values."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtri
from sklearn.base import BaseEstimator

from .._data.attributes import Attribute
from .._data.columns import Numbers
from .._data.side_data import check_fit_data
from .._data.table import TableView
from .._math.geometry import Geometry
from .._utils.memory import row_blocks
from .._utils.versioned import Versioned
from ..distances._fitting import fit_fair_metric, geometry_of, in_units_of, view_for
from ._proxy_search import typical_cells

_POOL = 1024  # values kept of each group, evenly spaced in sorted order
_CROWD = 5  # a number that fewer rows hold is someone's own
_CHEAP = 0.5  # a direction in which a unit step costs no more than this is moved along
_REACH = 2.0


class RowDraws:
    """Random numbers that depend only on a seed and on each row's own values.

    So a row gets the same variants in any batch, fold or order.
    """

    def __init__(self, values: np.ndarray, seed: int) -> None:
        self.state = np.full(len(values), seed, dtype=np.uint64)
        for column in values.T:
            rounded = np.nan_to_num(column.clip(-1e38, 1e38), nan=-2.5).astype("f4") + 0
            self.state = _scramble(self.state ^ rounded.view(np.uint32))

    def uniform(self) -> np.ndarray:
        """The next number strictly between 0 and 1, for each row."""
        self.state = _scramble(self.state)
        return ((self.state >> np.uint64(12)) + 0.5) / 2**52


def _scramble(state: np.ndarray) -> np.ndarray:
    """One step of the SplitMix64 generator (Steele, Lea and Flood, 2014)."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return state ^ (state >> np.uint64(31))


def _blurred(column: Numbers, values: np.ndarray) -> np.ndarray:
    """``values``, with those that few rows hold replaced by means of 5 neighbours."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    rare = np.flatnonzero((counts[codes] < _CROWD) & ~np.isnan(values))
    rare = rare[np.argsort(values[rare], kind="stable")]
    summary = values.copy()
    if len(rare) < _CROWD:  # too few to hide among each other
        summary[rare] = column.mean
    else:
        blocks = np.arange(len(rare)) * (len(rare) // _CROWD) // len(rare)
        means = np.bincount(blocks, values[rare]) / np.bincount(blocks)
        summary[rare] = means[blocks]
    summary[rare] = column.valid(summary[rare])
    return summary


@dataclass(frozen=True, eq=False)
class Redraw(Versioned):
    """Gives the column at ``position`` a value that the row's new group has.

    Group ``g`` draws from ``pools[starts[g] : starts[g + 1]]``. If only some values are
    exchanged, they are those that are ``changing``.
    """

    position: int
    pools: np.ndarray
    starts: np.ndarray
    changing: np.ndarray | None

    @classmethod
    def fit(
        cls,
        position: int,
        column: np.ndarray,
        groups: np.ndarray,
        typical: np.ndarray | None,
    ) -> Self:
        """With ``typical``, a mask of rows, only the values of these are exchanged."""
        pools = []
        for group in range(groups.max() + 1):
            own = groups == group
            held = np.sort(column[own if typical is None else own & typical])
            spaced = np.linspace(0, len(held) - 1, min(len(held), _POOL))
            pools.append(held[spaced.round().astype(int)])
        starts = np.cumsum([0, *map(len, pools)])
        changing = None if typical is None else np.unique(column[typical])
        return cls(position, np.concatenate(pools), starts, changing)

    def apply(self, values: np.ndarray, groups: np.ndarray, draws: RowDraws) -> None:
        """Overwrite the column of ``values``."""
        column, sizes = values[:, self.position], np.diff(self.starts)[groups]
        picks = self.starts[groups] + (draws.uniform() * sizes).astype(int)
        changes = (sizes > 0) & self.changes(column)
        column[changes] = self.pools[picks[changes]]

    def changes(self, column: np.ndarray) -> np.ndarray:
        """A mask of the cells whose values are exchanged."""
        if self.changing is None:
            return np.ones(len(column), dtype=bool)
        missing = np.isnan(column) & np.isnan(self.changing).any()
        return np.isin(column, self.changing) | missing


@dataclass(frozen=True, eq=False)
class AttributeSwap(Versioned):
    """Moves rows to another group of one attribute, and its proxies with them.

    The ``redraws`` start with the attribute's own column. The groups of a quantity
    are its bins; ``lowest`` holds each group's least value. An attribute that is no
    column has NaN there, and only its proxies are redrawn.
    """

    lowest: np.ndarray
    redraws: tuple[Redraw, ...]

    @classmethod
    def fit(
        cls,
        view: TableView,
        values: np.ndarray,
        position: int | None,
        attribute: Attribute,
        proxies: dict[int, list[Any] | None],
    ) -> Self:
        """For the ``attribute`` at this ``position``, and its exchanged ``proxies``."""
        if position is not None and attribute.uncertain is not None:
            # Only the groups that the column holds can be written into it.
            own, codes = values[:, position], attribute.uncertain.shares.argmax(axis=1)
            held = np.full(len(attribute.uncertain.labels) + 1, np.nan)
            held[codes[~np.isnan(own)]] = own[~np.isnan(own)]
            drawn = np.nan_to_num(attribute.values, nan=-1).astype(int)
            attribute = replace(attribute, values=held[drawn])
        known, groups, redraws = attribute.known, attribute.groups, []
        for j in proxies if position is None else [position, *proxies]:
            column, typical = view.columns[j], None
            pool = (attribute.values if j == position else values[:, j])[known]
            holds_groups = j == position and not attribute.is_quantity
            if proxies.get(j) is not None:
                cells = np.unique(pool, return_inverse=True)[1]
                typical = typical_cells(cells, groups)[cells, groups]
            elif isinstance(column, Numbers) and not holds_groups:
                pool = _blurred(column, pool)
            redraws.append(Redraw.fit(j, pool, groups, typical))
        if position is None:
            return cls(np.full(groups.max() + 1, np.nan), tuple(redraws))
        lowest = redraws[0].pools[redraws[0].starts[:-1]]
        if attribute.is_quantity:
            lowest[0] = -np.inf
        return cls(lowest, tuple(redraws))

    def apply(self, values: np.ndarray, draws: RowDraws, offset: np.ndarray) -> None:
        """Overwrite ``values``; ``offset`` picks among the other groups, in turn."""
        n_groups, column = len(self.lowest), np.full(len(values), -np.inf)
        if not np.isnan(self.lowest[0]):
            column = values[:, self.redraws[0].position]
        own = np.searchsorted(self.lowest, column, side="right") - 1
        # A row of no known group may join any.
        known = ~np.isnan(column) & (own >= 0)
        groups = (own + 1 + offset % np.maximum(n_groups - known, 1)) % n_groups
        for redraw in self.redraws:
            redraw.apply(values, groups, draws)


@dataclass(frozen=True, eq=False)
class MetricMove(Versioned):
    """Moves rows along a metric's free directions, and then to the nearest valid row.

    ``directions`` are those without the protected features, and ``mean`` is the
    centre of the training rows; both are in the view, or in the columns' own units
    for a metric that was fitted on plain numbers (``units`` is then not ``None``).
    """

    geometry: Geometry
    directions: np.ndarray
    mean: np.ndarray
    units: np.ndarray | None

    @classmethod
    def fit(
        cls,
        metric: Any,
        table: Any,
        view: TableView,
        sample: np.ndarray,
        protected: list[int],
    ) -> Self:
        """Fit ``metric`` on the user's ``table``, whose values ``sample`` is from."""
        is_plain = view_for(metric, table, always=True) is None
        data = check_fit_data(BaseEstimator(), table, view=None if is_plain else view)
        data, units = in_units_of(metric, data), None
        if is_plain:
            if sum(view.widths) != len(view.columns):
                raise ValueError(
                    "fair_metric was fitted on plain numbers, but X has categories. "
                    "Fit it on this table, or pass it unfitted."
                )
            units = np.array([getattr(column, "scale", 1.0) for column in view.columns])
            units /= data.scaling.scale if data.scaling else 1
        geometry = geometry_of(fit_fair_metric(metric, data))
        is_protected = np.isin(range(len(view.columns)), protected).repeat(view.widths)
        cheap = geometry.directions[geometry.scales <= _CHEAP] * ~is_protected
        cheap = cheap[np.linalg.norm(cheap, axis=1) > 1e-6]
        free = Geometry.ignoring(cheap if units is None else cheap / units)
        return cls(geometry, free.directions, view.expand(sample).mean(axis=0), units)

    def apply(self, values: np.ndarray, draws: RowDraws, view: TableView) -> None:
        """Overwrite the rows of ``values`` for which the move stays nearly free."""
        if not len(self.directions):
            return
        mixes = ndtri(np.column_stack([draws.uniform() for _ in self.directions]))
        lengths = _REACH * draws.uniform() / np.linalg.norm(mixes, axis=1)
        mixes *= lengths[:, np.newaxis]
        units = 1 if self.units is None else self.units
        for block in row_blocks(len(values), 4 * len(self.mean)):
            start, steps = view.expand(values[block]), mixes[block] @ self.directions
            # Towards the other side of the mean, where the other groups are.
            steps[np.sum(steps * (start - self.mean), axis=1) > 0] *= -1
            found = view.nearest(start + steps, values[block])
            taken = (view.expand(found) - start) * units
            seen = np.square(self.geometry.transform(taken)).sum(axis=1)
            free = seen < np.square(taken).sum(axis=1) / 2
            values[block][free] = found[free]
