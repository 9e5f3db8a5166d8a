"""Tables: raw cells, the units of their numbers, and the sensitive columns.

The sensitive columns keep their features, so that any fair metric of the table applies,
but a network only ever gets zeros in them.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array

from .._data.attributes import attribute_columns, check_attributes
from .._data.cells import check_table, read_column
from .._data.rows import (
    Matrix,
    as_table,
    columns_at,
    count_rows,
    is_frame,
    take_rows,
)
from .._data.scaling import Scaling, measured
from .._data.side_data import (
    NUMERIC_ROWS,
    FitData,
    check_new_rows,
    check_sample_weight,
    target_domains,
)
from .._data.table import Categories, Numbers, TableView, holds_times, needs_view
from .._data.withheld import Withheld
from .._math.geometry import Geometry
from .._utils.versioned import Versioned
from ..counterfactuals import ProxySwap
from ..distances import ProtectedAttributeMetric
from ..distances._fitting import LEARNED_METRICS, standardizes, with_sensitive_columns
from ..distances._metric import EncodedTable
from ..penalties import Penalty

_ENOUGH_VARIANTS = 20_000  # a smaller table gets several a row, up to 4
_SWAPPED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class TableReader(Versioned):
    """The ``view`` of a raw table, and its sensitive columns, which are ``hidden``.

    ``swap`` makes the variants, if a penalty has needed some and got none.
    """

    view: TableView | None = None
    hidden: Withheld | None = None
    swap: ProxySwap | None = None

    @classmethod
    def fit(cls, network: Any, penalty: Any, X: Any, side: dict[str, Any]) -> Self:
        """Learn the columns of ``X``, for a ``network`` with this ``penalty``."""
        hidden = Withheld.find(network.sensitive_columns, X)
        view = _view_of(network, _metrics_of(penalty), X, side)
        if view is not None and not view.read:
            raise ValueError(
                "X has only identifiers and free text, which a network does not read. "
                "Add other columns, or embed the texts first."
            )
        return cls(view, hidden)

    @property
    def sensitive(self) -> tuple[int, ...]:
        """The positions of the sensitive columns."""
        return () if self.hidden is None else tuple(self.hidden.positions)

    @property
    def withheld(self) -> np.ndarray:
        """The positions of their features."""
        kept = True if self.hidden is None else self.hidden.other_features(self.view)
        return np.flatnonzero(np.logical_not(kept))

    def supply(
        self, penalty: Any, X: Any, side: dict[str, Any], seed: int
    ) -> tuple[Self, dict[str, Any]]:
        """``side``, with the groups or the variants that ``penalty`` lacks."""
        if not self.sensitive:
            return self, side
        side, reader, columns = dict(side), self, list(self.sensitive)
        domains = target_domains(side.get("X_target"))
        side["X_target"] = tuple(self._blanked(d, "X_target") for d in domains) or None
        given = {keyword for keyword, value in side.items() if value is not None}
        wanted: set[str] = set()
        for part in _parts_of(penalty):
            if part.keywords_used(given) - given:
                wanted |= part.keywords_used({*given, "sensitive_features"}) - given
        table = as_table(X, "sensitive_columns")
        if "sensitive_features" in wanted:
            own = columns_at(table, columns)
            as_numbers = any(
                "sensitive_values" in p.requires for p in _parts_of(penalty)
            )
            side["sensitive_features"] = own if as_numbers else _as_groups(own)
        if "X_counterfactual" in wanted:
            if self.swap is None:
                n_variants = int(np.clip(_ENOUGH_VARIANTS // count_rows(X), 1, 4))
                swap = ProxySwap(columns, n_variants=n_variants, random_state=seed)
                reader = replace(self, swap=swap.fit(_with_weight(table, side)[0]))
            side["X_counterfactual"] = reader.swap
        return reader, side

    def _blanked(self, X: Any, name: str = "X") -> Any:
        """``X``, with placeholders for the sensitive columns, which it may omit."""
        fill = 0.0 if self.view is None else np.nan
        return X if self.hidden is None else self.hidden.blanked(X, fill, name)

    def blind(self, data: FitData) -> FitData:
        """``data``, in which all rows have zeros for the sensitive columns."""
        return replace(
            data,
            X=self._blinded(data.X),
            targets=tuple(map(self._blinded, data.targets)),
            variants=data.variants and data.variants.through(self._blinded),
        )

    def _blinded(self, rows: Matrix) -> Matrix:
        if not self.sensitive:
            return rows
        rows = rows.copy()
        if sparse.issparse(rows):
            rows.data[np.isin(rows.indices, self.withheld)] = 0
        else:
            rows[:, self.withheld] = 0
        return rows

    def scaling(self, scaling: Scaling | None) -> Scaling | None:
        """``scaling``, which leaves the zeros of the sensitive columns as they are."""
        if scaling is None or scaling.centre is None:
            return scaling
        return replace(scaling, centre=self._blinded(scaling.centre[np.newaxis])[0])

    def new_rows(self, network: Any, X: Any, scaling: Scaling | None) -> Matrix:
        """The validated features of ``X``; a missing number counts as the mean."""
        X = self._blanked(X)
        if self.view is not None:
            values = check_new_rows(network, X, self.view, expand=False)
            self.view.check_float32(values)
            return self._blinded(self.view.expand(values))
        centre = None if scaling is None or sparse.issparse(X) else scaling.centre
        finite = True if centre is None else "allow-nan"
        rows = check_new_rows(
            network, X, None, ensure_all_finite=finite, **NUMERIC_ROWS
        )
        if centre is not None and np.isnan(rows.min()):
            rows = np.where(np.isnan(rows), centre, rows)
        return self._blinded(rows)


class ColumnsMetric(ProtectedAttributeMetric):
    """The default fair metric of a network with ``sensitive_columns``.

    A regression blends a strong proxy with weak ones in a single direction, which
    leaves "husband" far from "wife". So the moves of ``ProxySwap`` are free as well.
    """

    def fit(self, X: Any, y: Any = None, *, sensitive_features: Any = None) -> Self:
        """Learn the directions that the metric ignores."""
        super().fit(X, y, sensitive_features=sensitive_features)
        table = X.table if isinstance(X, EncodedTable) else X
        if sparse.issparse(table):
            return self
        swap = ProxySwap(self.columns, sensitive_type=self.sensitive_type).fit(table)
        if swap.proxies_:
            n_rows = count_rows(table)
            sample = take_rows(table, np.arange(0, n_rows, 1 + n_rows // _SWAPPED_ROWS))
            variants, owners = swap.generate(sample)
            before, after = (
                measured(check_new_rows(self, rows, self.view_), self.scaling_)
                for rows in (sample, variants)
            )
            moves = np.unique(after - before[owners], axis=0)
            free = np.vstack([self.geometry_.directions, moves[moves.any(axis=1)]])
            self.geometry_ = Geometry.ignoring(free)
        return self


def sensitive_positions(columns: Any, X: Any) -> tuple[int, ...]:
    """The positions in ``X`` of the parameter ``sensitive_columns``."""
    hidden = Withheld.find(columns, X)
    return TableReader(hidden=hidden).sensitive


def with_default_metrics(penalty: Any, columns: Any) -> Any:
    """``penalty``, or a copy whose fair metrics know the sensitive ``columns``."""
    if columns is None or not _metrics_of(penalty):
        return penalty
    penalty = clone(penalty, safe=False)
    for part in _parts_of(penalty):
        if hasattr(part, "fair_metric"):
            given = part.fair_metric
            metric = ColumnsMetric() if given is None else given
            part.fair_metric = with_sensitive_columns(metric, columns)
    return penalty


def scaling_for(penalty: Penalty | None, data: FitData) -> Scaling | None:
    """The units of the built-in network, which its fair metrics must share."""
    own = Scaling.fit(data.X, data.sample_weight, centred=True)
    scales: list[Any] = []
    for metric in _metrics_of(penalty):
        if isinstance(metric, FrozenEstimator):
            scales.append(getattr(getattr(metric, "scaling_", None), "scale", None))
        elif not standardizes(metric):
            return None
    if any(scale is None or not np.array_equal(scale, scales[0]) for scale in scales):
        return None
    # A metric of other columns gets its own error later.
    fits = scales and len(scales[0]) == len(own.scale)
    return replace(own, scale=scales[0]) if fits else own


def _parts_of(penalty: Any) -> list[Any]:
    parts = penalty.modules() if isinstance(penalty, Penalty) else ()
    return [part for part in parts if isinstance(part, Penalty)]


def _metrics_of(penalty: Any) -> list[Any]:
    return [p.fair_metric for p in _parts_of(penalty) if hasattr(p, "fair_metric")]


def _as_groups(table: Any) -> np.ndarray:
    """Sensitive columns with quantities cut into quartiles, and gaps as one group."""
    groups = np.empty(table.shape, object)
    for j, attribute in enumerate(check_attributes(attribute_columns(table), "auto")):
        cells = attribute.groups if attribute.is_quantity else read_column(table, j)
        groups[:, j] = np.where(
            np.isnan(attribute.values), "missing", cells.astype(object)
        )
    return groups


def _with_weight(table: Any, side: dict[str, Any]) -> tuple[Any, np.ndarray | None]:
    """The rows that have weight, and their weights."""
    weights = check_sample_weight(side.get("sample_weight"), count_rows(table))
    if weights is None or weights.all():
        return table, weights
    return take_rows(table, np.flatnonzero(weights)), weights[weights > 0]


def _view_of(
    network: Any, metrics: Collection[Any], X: Any, side: dict[str, Any]
) -> TableView | None:
    for metric in metrics:
        if isinstance(metric, FrozenEstimator) and getattr(metric, "view_", None):
            return metric.view_
    if not needs_view(X):
        targets = filter(is_frame, target_domains(side.get("X_target")))
        if sparse.issparse(X) or not any(map(needs_view, targets)):
            return None
    elif network.module is not None and not any(holds_times(X).values()):
        with suppress(TypeError, ValueError):  # numbered categories may be its ids
            check_array(X, dtype=np.float64)
            return None
    table, weights = _with_weight(check_table(X), side)
    view = TableView.fit(table, sample_weight=weights)
    # A metric that was given for a raw table acts on the standardised, sorted features.
    if all(each is None or isinstance(each, LEARNED_METRICS) for each in metrics):
        view = _by_first_row(view, table)
    if network.module is not None:
        columns = (
            replace(c, mean=0.0, scale=1.0) if isinstance(c, Numbers) else c
            for c in view.columns
        )
        return replace(view, columns=tuple(columns))
    keeps_units = any(not getattr(each, "standardize", True) for each in metrics)
    return view if network.standardize and not keeps_units else view.in_own_units()


def _by_first_row(view: TableView, table: Any) -> TableView:
    """``view`` with its levels as they first occur, so that no spelling matters."""
    columns, values = list(view.columns), view.values(table)
    for j, column in view.read.items():
        if isinstance(column, Categories):
            order = np.argsort(np.unique(values[:, j], return_index=True)[1])
            levels = [column.levels[k] for k in order if k < len(column.levels)]
            columns[j] = replace(column, levels=levels)
    return replace(view, columns=tuple(columns))
