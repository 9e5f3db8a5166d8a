"""What a fit has learned before its first tree, by which any rows become nodes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._data.attributes import Attribute, AttributeColumn, check_attributes
from .._data.groups import attribute_table, check_length
from .._data.side_data import FitData
from .._data.table import Categories, TableView
from ._control import ControlDesign
from ._graph import TrainingGraph
from ._init import init_scores
from ._nodes import Nodes, TreeColumns
from ._rates import LimitDesign


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The validated ``data``, its ``labels`` as numbers, and every row's weight.

    ``units`` has the ``groups`` of ``fit``, whose rows are held out together.
    """

    data: FitData
    labels: np.ndarray
    weights: np.ndarray
    units: np.ndarray | None = None

    @classmethod
    def of(
        cls, data: FitData, labels: np.ndarray, weights: Any, units: Any = None
    ) -> Self:
        """The rows that have weight; the others have no effect on a fit."""
        if weights is None:
            return cls(data, labels, np.ones(len(labels), np.float32), units)
        if weights.all():
            return cls(data, labels, weights, units)
        kept = np.flatnonzero(weights)
        units = None if units is None else units[kept]
        return cls(data.take(kept), labels[kept], weights[kept], units)


def with_attributes(data: FitData, sensitive_features: Any) -> FitData:
    """With ``sensitive_features``, which here may be quantities and have gaps."""
    if sensitive_features is None:
        return data
    n_given = len(attribute_table(sensitive_features))
    check_length("sensitive_features", n_given, len(data.y))
    return replace(data, sensitive_features=sensitive_features)


@dataclass(frozen=True, eq=False)
class Protected:
    """The attributes at these ``positions`` of ``X``, and then those ``beside`` it."""

    positions: list[int]
    beside: TableView | None

    @classmethod
    def fit(cls, positions: list[int], data: FitData) -> Self:
        """Learn the columns of ``sensitive_features``."""
        if data.sensitive_features is None:
            return cls(positions, None)
        return cls(positions, TableView.fit(attribute_table(data.sensitive_features)))

    def values(self, data: FitData) -> list[np.ndarray]:
        """Each attribute's numbers or codes, and NaN where it is not known."""
        inside = [data.X[:, position] for position in self.positions]
        if self.beside is None:
            return inside
        if data.sensitive_features is None:
            return inside + [np.full(len(data.y), np.nan)] * len(self.beside.columns)
        table = attribute_table(data.sensitive_features)
        return [*inside, *self.beside.values(table, "sensitive_features").T]

    def attributes(self, data: FitData) -> list[tuple[Attribute, list[Any] | None]]:
        """Each attribute, with its levels if it is a category."""
        assert data.view is not None
        columns = [data.view.columns[position] for position in self.positions]
        names = [str(column.name) for column in columns]
        if self.beside is not None:
            columns += self.beside.columns
            is_bare = len(self.beside.columns) == 1 and not any(self.beside.names or ())
            names += (
                ["group"] if is_bare else [str(c.name) for c in self.beside.columns]
            )
        read = []
        for name, column, values in zip(names, columns, self.values(data), strict=True):
            levels = column.levels if isinstance(column, Categories) else None
            kind = "auto" if levels is None else "groups"
            (attribute,) = check_attributes([AttributeColumn(name, 0, values)], kind)
            read.append((attribute, levels))
        return read


@dataclass(frozen=True)
class Units:
    """The units of training, in which XGBoost's absolute thresholds make sense.

    Labels are ``(y - centre) / scale``, and weights are multiplied by ``weight``.
    """

    centre: float = 0.0
    scale: float = 1.0
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Plan:
    """Small enough to send to every worker. ``classes`` is ``None`` in a regression."""

    columns: TreeColumns
    protected: Protected
    control: ControlDesign | None
    limit: LimitDesign | None
    classes: np.ndarray | None
    units: Units
    init: Any

    def nodes(
        self,
        rows: LabelledRows,
        folds: np.ndarray,
        graph: TrainingGraph | None = None,
        start: np.ndarray | None = None,
    ) -> Nodes:
        """The nodes of ``graph``; ``start`` may replace ``init`` on its ``rows``."""
        data, units = rows.data, self.units
        attributes, cells, members = self.protected.values(data), None, None
        if self.control is not None:
            cells = self.control.cells(attributes, partial(self.columns.matrix, data.X))
        if self.limit is not None:
            people = 1.0 if data.sample_weight is None else data.sample_weight
            members = self.limit.members(attributes, data.y, people * units.weight)
        values, edges, others = data.X, None, []
        if graph is not None and graph.edges.nnz:
            values, edges = graph.rows, graph.edges * units.weight
            others = graph.raw_others(data) if self.init is not None else []
        if self.init is not None:
            scores = partial(init_scores, self.init, self.classes)
            own = scores(data.raw.X) if start is None else start
            start = np.vstack([own, *map(scores, others)])
            start = ((start - units.centre) / units.scale).astype(np.float32)
        return Nodes(
            values,
            np.arange(len(values), dtype=np.int32),
            ((rows.labels - units.centre) / units.scale).astype(np.float32),
            (rows.weights * np.float64(units.weight)).astype(np.float32),
            folds.astype(np.int8),
            cells,
            members,
            edges,
            start,
        )
