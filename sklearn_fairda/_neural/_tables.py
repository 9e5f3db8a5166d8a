"""Tables: raw cells, the units of their numbers, and the sensitive columns.

The sensitive columns keep their features, so that any fair metric of the table applies,
but a network only ever gets zeros in them.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array

from .._data.cells import check_table
from .._data.columns import Categories, Numbers
from .._data.numeric import holds_times
from .._data.rows import Matrix, count_rows, is_frame, take_rows
from .._data.scaling import Scaling, empty_like
from .._data.side_data import (
    NUMERIC_ROWS,
    FitData,
    check_measured_rows,
    check_new_rows,
    target_domains,
)
from .._data.table import TableView, needs_view
from .._data.weights import check_sample_weight
from .._data.withheld import Withheld
from .._utils.versioned import Versioned
from ..counterfactuals import ProxySwap
from ..distances._fitting import LEARNED_METRICS, standardizes
from ..penalties._penalty import Penalty, all_parts


@dataclass(frozen=True, eq=False)
class TableReader(Versioned):
    """How a network reads its rows.

    A raw table has a ``view``, and complete numbers may have a ``scaling``. ``hidden``
    holds the sensitive columns, and ``swap`` makes variants for a penalty without any.
    """

    view: TableView | None = None
    hidden: Withheld | None = None
    scaling: Scaling | None = None
    swap: ProxySwap | None = None

    @property
    def sensitive(self) -> list[int]:
        """The positions of the sensitive columns."""
        return [] if self.hidden is None else self.hidden.positions

    @property
    def withheld(self) -> np.ndarray:
        """The positions of their features."""
        kept = True if self.hidden is None else self.hidden.other_features(self.view)
        return np.flatnonzero(np.logical_not(kept))

    def with_scaling(self, data: FitData, penalty: Penalty | None) -> Self:
        """This reader with standard units, unless a fair metric has other ones."""
        scales: list[Any] = []
        for metric in _metrics_of(penalty):
            if isinstance(metric, FrozenEstimator):
                scales.append(getattr(getattr(metric, "scaling_", None), "scale", None))
            elif not standardizes(metric):
                return self
        if any(s is None or not np.array_equal(s, scales[0]) for s in scales):
            return self
        own = Scaling.fit(data.X, data.sample_weight, centred=True)
        # A metric of other columns gets its own error later.
        scale = scales[0] if scales and len(scales[0]) == len(own.scale) else own.scale
        # The zeros of the sensitive columns stay zeros.
        centre = None if own.centre is None else self._blinded(own.centre[None])[0]
        return replace(self, scaling=Scaling(scale, centre))

    def prepared(self, data: FitData) -> FitData:
        """``data`` with all its rows as the network gets them."""
        data = data.scaled(self.scaling)
        return replace(
            data,
            X=self._blinded(data.X),
            targets=tuple(map(self._blinded, data.targets)),
            variants=data.variants and data.variants.through(self._blinded),
        )

    def new_rows(self, network: Any, X: Any) -> Matrix:
        """The features of ``X`` before any scaling; a gap counts as the mean."""
        X = self.blanked(X)
        if self.view is None:
            means = None if self.scaling is None else self.scaling.centre
            rows = check_measured_rows(network, X, None, means, **NUMERIC_ROWS)
            return self._blinded(rows)
        values = check_new_rows(network, X, self.view, expand=False)
        self.view.check_float32(values)
        return self._blinded(self.view.expand(values))

    def blanked(self, X: Any, name: str = "X") -> Any:
        """``X``, with placeholders for the sensitive columns, which it may omit."""
        fill = 0.0 if self.view is None else np.nan
        return X if self.hidden is None else self.hidden.blanked(X, fill, name)

    def _blinded(self, rows: Matrix) -> Matrix:
        if not self.sensitive:
            return rows
        if sparse.issparse(rows):
            blinded = rows.copy()
            blinded.data[np.isin(rows.indices, self.withheld)] = 0
        else:
            blinded = empty_like(rows, rows.dtype)
            blinded[:], blinded[:, self.withheld] = rows, 0
        return blinded


def _metrics_of(penalty: Any) -> list[Any]:
    return [p.fair_metric for p in all_parts(penalty) if hasattr(p, "fair_metric")]


def with_weight(table: Any, side: dict[str, Any]) -> tuple[Any, np.ndarray | None]:
    """The rows that have weight, and their weights."""
    weights = check_sample_weight(side.get("sample_weight"), count_rows(table))
    if weights is None or weights.all():
        return table, weights
    return take_rows(table, np.flatnonzero(weights)), weights[weights > 0]


def view_of(
    network: Any, penalty: Penalty | None, X: Any, side: dict[str, Any]
) -> TableView | None:
    """The view that ``X`` needs, in the units of the network and its fair metrics."""
    metrics = _metrics_of(penalty)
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
    table, weights = with_weight(check_table(X), side)
    view = TableView.fit(table, sample_weight=weights)
    if not view.read:
        raise ValueError(
            "X has only identifiers and free text, which a network does not read. "
            "Add other columns, or embed the texts first."
        )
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
