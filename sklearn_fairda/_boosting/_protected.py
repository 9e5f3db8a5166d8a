"""The protected attributes of a fit, from columns of ``X`` and from beside it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._data.attributes import (
    Attribute,
    AttributeColumn,
    attach_proba,
    check_attributes,
)
from .._data.groups import attribute_table, encode_labels
from .._data.probabilities import check_proba
from .._data.side_data import FitData
from .._data.table import TableView
from ._columns import TreeColumns
from ._control import HARMLESS_UNKNOWN, MOST_CELLS
from ._membership import GroupModel


@dataclass(frozen=True, eq=False)
class Protected:
    """The attributes at these ``positions`` of ``X``, and then those ``beside`` it.

    ``sensitive_proba`` belongs to the one that is ``described``, which may come after
    these. Categories have ``levels``, and groups that are estimated have ``models``.
    """

    positions: list[int]
    beside: TableView | None = None
    described: int | None = None
    levels: dict[int, list[Any]] = field(default_factory=dict)
    models: dict[int, GroupModel] = field(default_factory=dict)

    @classmethod
    def fit(
        cls, positions: list[int], view: TableView, data: FitData
    ) -> tuple[Self, list[Attribute]]:
        """Learn the attributes, and return them for the rows of ``data`` too."""
        own = cls(positions, _view_beside(positions, data))
        columns = [view.columns[position] for position in positions]
        columns += own.beside.columns if own.beside else []
        names = [str(column.name) for column in columns]
        if own.beside and len(own.beside.columns) == 1:
            names[-1] = names[-1] if any(own.beside.names or ()) else "group"
        levels = {j: c.levels for j, c in enumerate(columns) if hasattr(c, "levels")}
        attributes = [
            check_attributes(
                [AttributeColumn(names[j], 0, values)],
                "groups" if j in levels else "auto",
            )[0]
            for j, values in enumerate(own._columns(data))
        ]
        if data.sensitive_proba is None:
            return replace(own, levels=levels), attributes
        given = [_spelt(each, levels.get(j)) for j, each in enumerate(attributes)]
        at, attribute = attach_proba(given, data.sensitive_proba, len(data.y))
        attributes[at : at + 1] = [attribute]
        return replace(own, levels=levels, described=at), attributes

    def with_models(
        self,
        attributes: list[Attribute],
        data: FitData,
        columns: TreeColumns,
        is_lost: np.ndarray,
        for_limit: bool,
    ) -> Self:
        """Learn to estimate the groups that some rows lack, or that X_val has lost."""
        models = {}
        for j, column in enumerate(self._columns(data)):
            groups, is_limited = attributes[j].uncertain, for_limit
            if groups is None:
                has_gaps = np.isnan(column).mean() > HARMLESS_UNKNOWN
                if attributes[j].is_quantity or not (has_gaps or is_lost[j]):
                    continue
                groups = encode_labels(column, len(column), allow_missing=True)
                is_limited &= has_gaps
                if not 1 < len(groups.labels) <= MOST_CELLS:
                    continue
            models[j] = GroupModel.fit(groups, column, data.X, columns, is_limited)
        return replace(self, models=models)

    def values(self, data: FitData) -> list[Any]:
        """Each attribute's column in any rows, or what its model makes of it."""
        values: list[Any] = self._columns(data)
        for position, model in self.models.items():
            proba = None
            if position == self.described and data.sensitive_proba is not None:
                proba = check_proba(data.sensitive_proba, len(data.y))[1]
            values[position] = model.read(values[position], proba, data.X)
        return values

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


def _view_beside(positions: list[int], data: FitData) -> TableView | None:
    """The columns of ``sensitive_features``, unless they repeat these of ``X``."""
    if data.sensitive_features is None:
        return None
    table = attribute_table(data.sensitive_features)
    view = TableView.fit(table)
    if view.identifiers:
        raise ValueError(
            "sensitive_features has another value in most rows, as an identifier has, "
            "so it holds no groups. Merge its levels, or pass people's ids as groups."
        )
    repeats = np.array_equal(view.values(table), data.X[:, positions], equal_nan=True)
    return None if repeats else view


def _spelt(attribute: Attribute, levels: list[Any] | None) -> AttributeColumn:
    """The attribute in the user's own labels."""
    cells = attribute.values
    if levels is not None:
        codes = np.nan_to_num(cells, nan=-1).astype(int)
        cells = np.fromiter([*levels, None], object)[codes]
    return AttributeColumn(attribute.name, 0, cells)
