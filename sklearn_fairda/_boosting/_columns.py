"""What the trees see of a table: not every column, and not every category apart."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._data.columns import UNSEEN, Categories, Column
from .._data.table import TableView
from .._data.withheld import Withheld
from .._utils.params import check_number
from ._xgboost import xgboost


def is_categorical(column: Column) -> bool:
    """Whether XGBoost reads it as a category; booleans are its numbers 0 and 1."""
    levels = column.levels if isinstance(column, Categories) else []
    return not set(map(type, levels)) <= {bool, np.bool_}


def feature_types(view: TableView) -> list[str]:
    """XGBoost's word for the kind of each column."""
    return ["c" if is_categorical(column) else "float" for column in view.columns]


def as_codes(view: TableView, values: np.ndarray) -> np.ndarray:
    """A table's values in XGBoost's precision, with unseen levels as missing.

    Trees are grown and read on the categories' codes, so spelling cannot matter.
    """
    with np.errstate(over="ignore"):
        codes = values.astype(np.float32)
    if np.isinf(codes).any():
        view.check_float32(values)
    is_coded = np.array([isinstance(column, Categories) for column in view.columns])
    codes[(codes == UNSEEN) & is_coded] = np.nan
    for position, column in enumerate(view.columns):
        if isinstance(column, Categories) and column.levels == [True]:
            codes[:, position] += not is_categorical(column)
    return codes


@dataclass(frozen=True, eq=False)
class TreeColumns:
    """A mask of the ``used`` columns, and some columns' codes that are ``merged``."""

    view: TableView
    used: np.ndarray
    merged: dict[int, list[int]] = field(default_factory=dict)

    @classmethod
    def of(cls, view: TableView, protected: list[int]) -> Self:
        """All columns but the ``protected`` ones and the identifiers."""
        used = Withheld(protected, len(view.columns), view.names).other_features()
        used[view.identifiers] = False
        return cls(view, used)

    @property
    def positions(self) -> np.ndarray:
        """The columns that XGBoost gets: the used ones, or else one that is missing."""
        return np.flatnonzero(self.used if self.used.any() else [True])

    @property
    def n_varying(self) -> int:
        """The number of used columns that are not constant."""
        columns = (self.view.columns[j] for j in np.flatnonzero(self.used))
        return sum(
            len(c.levels if isinstance(c, Categories) else c.support) + c.has_missing
            > 1
            for c in columns
        )

    def hiding(self, exchanged: dict[int, Any], *, has_variants: bool) -> Self:
        """The columns on which trees give a row and its variants the same score.

        A proxy whose values are all exchanged is withheld. If only some of its levels
        are, those become one. A missing value cannot be merged with them, so a proxy
        that exchanges it is left to the penalty, or withheld if there are no variants.
        """
        used, merged = self.used.copy(), dict(self.merged)
        for position, levels in exchanged.items():
            column = self.view.columns[position]
            if levels and None not in levels and is_categorical(column):
                codes = column.values(np.fromiter(levels, object), "X").astype(int)
                merged[position] = sorted({*codes.tolist(), *merged.get(position, ())})
            elif levels is None or not has_variants:
                used[position] = False
        return replace(self, used=used, merged=merged)

    def data(self, values: np.ndarray) -> dict[str, Any]:
        """A table's ``values``, as the keywords of a matrix."""
        codes, types = as_codes(self.view, values), feature_types(self.view)
        codes[:, ~self.used] = np.nan
        for position, merged in self.merged.items():
            codes[np.isin(codes[:, position], merged), position] = merged[0]
        kept = self.positions
        return {"data": codes.take(kept, 1), "feature_types": [types[j] for j in kept]}

    def matrix(self, values: np.ndarray) -> Any:
        """XGBoost's plain matrix of a table's ``values``."""
        return xgboost().DMatrix(**self.data(values), enable_categorical=True)

    def monotone_signs(self, given: Any) -> np.ndarray:
        """``monotone_constraints`` as a sign for each column of the table."""
        signs = np.zeros(len(self.used), int)
        if not isinstance(given, Mapping):
            if np.shape(given) != signs.shape:
                raise ValueError(
                    "monotone_constraints must be a dict of columns to -1, 0 or 1, or "
                    f"have one of these for each of the {len(signs)} columns; got "
                    f"{given!r}."
                )
            given = dict(enumerate(given))
        for key, sign in given.items():
            (position,) = self.view.find([key], "monotone_constraints")
            column, name = self.view.columns[position], f"monotone_constraints[{key!r}]"
            check_number(name, sign, at_least=-1, at_most=1, integer=True)
            if sign and (is_categorical(column) or not self.used[position]):
                raise ValueError(
                    f"{name} is for the column {column.name!r}, which is a category or "
                    "protected. Only a number that the trees use can be monotone."
                )
            signs[position] = sign
        return signs
