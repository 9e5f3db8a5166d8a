"""What a fit has learned before its first tree, by which any rows become nodes."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._data.attributes import (
    Attribute,
    AttributeColumn,
    attach_proba,
    check_attributes,
)
from .._data.groups import attribute_table, check_length, check_proba, encode_labels
from .._data.side_data import FitData
from .._data.table import Categories, TableView
from .._utils.estimator import GROUP_KEYWORDS
from ._control import HARMLESS_UNKNOWN, MOST_CELLS, ControlDesign
from ._graph import TrainingGraph
from ._init import init_scores
from ._membership import GroupModel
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


def with_attributes(data: FitData, given: dict[str, Any]) -> FitData:
    """With the ``given`` groups, which here may be quantities and have gaps."""
    features, proba = map(given.get, GROUP_KEYWORDS)
    if features is not None:
        check_length("sensitive_features", len(attribute_table(features)), len(data.y))
    if proba is not None:
        check_proba(proba, len(data.y))
    return replace(data, sensitive_features=features, sensitive_proba=proba)


@dataclass(frozen=True, eq=False)
class Protected:
    """The attributes at these ``positions`` of ``X``, and then those ``beside`` it.

    ``sensitive_proba`` belongs to the one that is ``described``, which may come after
    these. ``models`` has those that are estimated, by position.
    """

    positions: list[int]
    beside: TableView | None
    described: int | None = None
    models: dict[int, GroupModel] = field(default_factory=dict)

    @classmethod
    def fit(cls, positions: list[int], data: FitData) -> Self:
        """Learn the columns of ``sensitive_features``, unless they repeat these."""
        if data.sensitive_features is None:
            return cls(positions, None)
        both = cls(positions, TableView.fit(attribute_table(data.sensitive_features)))
        columns, n_inside = both._columns(data), len(positions)
        repeats = len(columns) == 2 * n_inside and all(
            np.array_equal(inside, beside, equal_nan=True)
            for inside, beside in zip(columns, columns[n_inside:], strict=False)
        )
        return cls(positions, None) if repeats else both

    def _columns(self, data: FitData) -> list[np.ndarray]:
        """Each attribute's numbers or codes, and NaN where it is not known."""
        columns = [data.X[:, position] for position in self.positions]
        unknown = np.full(len(data.y), np.nan)
        if self.beside is not None and data.sensitive_features is None:
            columns += [unknown] * len(self.beside.columns)
        elif self.beside is not None:
            table = attribute_table(data.sensitive_features)
            columns += list(self.beside.values(table, "sensitive_features").T)
        return columns + [unknown] * (self.described == len(columns))

    def values(self, data: FitData) -> list[Any]:
        """Each attribute's column, or what its model makes of it."""
        values: list[Any] = self._columns(data)
        for position, model in self.models.items():
            proba = None
            if position == self.described and data.sensitive_proba is not None:
                proba = check_proba(data.sensitive_proba, len(data.y))[1]
            values[position] = model.read(values[position], proba, data.X)
        return values

    def learn(
        self, data: FitData, columns: TreeColumns, *, for_limit: bool, holds_out: bool
    ) -> tuple[Self, list[tuple[Attribute, list[Any] | None]]]:
        """With its models; and each attribute, with its levels if it is a category.

        With ``holds_out`` there is an ``X_val``, which comes without those beside it.
        """
        read, protected, models = self._attributes(data), self, {}
        if data.sensitive_proba is not None:
            given = [
                AttributeColumn(a.name, 0, _cells(a, levels)) for a, levels in read
            ]
            at, attribute = attach_proba(given, data.sensitive_proba, len(data.y))
            read[at : at + 1] = [(attribute, None)]
            protected = replace(self, described=at)
        for at, column in enumerate(protected._columns(data)):
            groups, limited = read[at][0].uncertain, for_limit
            if groups is None:
                has_gaps = np.isnan(column).mean() > HARMLESS_UNKNOWN
                is_needed = has_gaps or (holds_out and at >= len(self.positions))
                if read[at][0].is_quantity or not is_needed:
                    continue
                groups = encode_labels(column, len(column), allow_missing=True)
                limited &= has_gaps
                if not 1 < len(groups.labels) <= MOST_CELLS:
                    continue
            models[at] = GroupModel.fit(groups, column, data.X, columns, limited)
        return replace(protected, models=models), read

    def _attributes(self, data: FitData) -> list[tuple[Attribute, list[Any] | None]]:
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
        for name, column, values in zip(
            names, columns, self._columns(data), strict=True
        ):
            levels = column.levels if isinstance(column, Categories) else None
            kind = "auto" if levels is None else "groups"
            (attribute,) = check_attributes([AttributeColumn(name, 0, values)], kind)
            read.append((attribute, levels))
        return read


def _cells(attribute: Attribute, levels: list[Any] | None) -> np.ndarray:
    """The attribute in the user's own labels."""
    if levels is None:
        return attribute.values
    codes = np.nan_to_num(attribute.values, nan=-1).astype(int)
    return np.fromiter([*levels, None], object)[codes]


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
        masses = weights = (rows.weights * np.float64(units.weight)).astype(np.float32)
        values, edges, others = data.X, None, []
        if graph is not None and graph.edges.nnz:
            values, edges = graph.rows, graph.edges * units.weight
            masses = graph.masses(weights)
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
            weights,
            folds.astype(np.int8),
            cells,
            members,
            edges,
            start,
            masses,
        )
