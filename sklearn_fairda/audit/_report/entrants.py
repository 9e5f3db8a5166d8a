"""Calling the prediction methods of a model from any library."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone

from ..._data.groups import check_groups, factorize, is_missing
from ..._data.rows import (
    as_array,
    column_names,
    count_rows,
    in_form_of,
    is_frame,
    take_columns,
)
from ..._utils.models import last_step, steps_of
from ...metrics._stages import ColumnSelector, steps_for
from .._models.examined import takes


def parts_of(thing: Any) -> Iterator[Any]:
    """An estimator, and all estimators among its parameters, at any depth."""
    if hasattr(thing, "get_params") and not isinstance(thing, type):
        yield thing
        thing = thing.get_params(deep=False)
    if isinstance(thing, Mapping | list | tuple):
        for item in thing.values() if isinstance(thing, Mapping) else thing:
            yield from parts_of(item)


def frozen_parts(estimator: Any) -> list[Any]:
    """The parts that survive cloning, and so are not fitted on a fold's rows."""
    return [
        steps_of(part)[-1]
        for part in parts_of(estimator)
        if hasattr(part, "__sklearn_clone__") and _clone_or_none(part) is part
    ]


def _clone_or_none(part: Any) -> Any:
    try:
        return clone(part)
    except (TypeError, RuntimeError):  # the fit will report it
        return None


def predict_takes(estimator: Any, keyword: str) -> bool:
    """Whether the ``predict`` of the last step names ``keyword``."""
    model = steps_of(estimator)[-1]
    return hasattr(model, "predict") and takes(model, "predict", keyword)


def attribute_names(sensitive_features: Any, n_attributes: int) -> list[str]:
    """What the user calls each column of ``sensitive_features``."""
    if (names := column_names(sensitive_features)) is not None:
        return [str(name) for name in names]
    if n_attributes == 1:
        return [str(getattr(sensitive_features, "name", None) or "group")]
    return [f"attribute {position + 1}" for position in range(n_attributes)]


def column_levels(X: Any, position: int) -> tuple[list[Any], np.ndarray]:
    """A column's values, with ``None`` for a missing one, and each row's code."""
    column = as_array(take_columns(X, [position], "X")).ravel()
    levels, codes = factorize(column)
    return [None if is_missing(level) else level for level in levels], codes


@dataclass(frozen=True, eq=False)
class GroupReader:
    """The groups of any rows, read from the columns of ``X`` that hold them.

    Attributes
    ----------
    given : array-like
        The groups of the rows of ``X``.
    sources : list
        For each attribute, the position of its column in ``X`` and a row that has
        each of that column's values; or ``None`` if no column holds it.
    """

    given: Any
    sources: list[tuple[int, dict[Any, int]] | None]

    @classmethod
    def of(cls, given: Any, X: Any) -> Self:
        """Find a column that has an attribute's name, or is it in another coding."""
        attributes = check_groups(given, count_rows(X)).attribute_codes.T
        names = attribute_names(given, len(attributes))
        sources: list[Any] = [None] * len(attributes)
        table = X if is_frame(X) or sparse.issparse(X) else as_array(X)
        is_table = len(table.shape) == 2 and not sparse.issparse(table)
        columns = column_names(X)
        for position in range(table.shape[1] if is_table else 0):
            levels, codes = column_levels(table, position)
            examples = np.unique(codes, return_index=True)[1]
            for index, attribute in enumerate(attributes):
                named = columns is not None and str(columns[position]) == names[index]
                alike = sources[index] is None and len(levels) == attribute.max() + 1
                if (named or alike) and (attribute[examples][codes] == attribute).all():
                    sources[index] = position, dict(zip(levels, examples, strict=True))
        return cls(given, sources)

    @cached_property
    def _values(self) -> np.ndarray:
        return as_array(self.given)

    def read(self, rows: Any, positions: np.ndarray | None) -> Any:
        """The groups of ``rows``; what is no column is that of ``X[positions]``."""
        picks: list[Any] = []
        for source in self.sources:
            if source is None and positions is None:
                raise ValueError(
                    "The model needs groups in order to predict, but the groups of "
                    "these rows are not known. Keep the columns of sensitive_features "
                    "in X."
                )
            if source is None:
                picks.append(positions)
                continue
            levels, codes = column_levels(rows, source[0])
            if unknown := [level for level in levels if level not in source[1]]:
                raise ValueError(
                    "The model needs groups in order to predict, but no row of X with "
                    f"the values {unknown[:5]} shows which group they belong to. Use "
                    "only values of that column that occur in X."
                )
            picks.append(np.array([source[1][level] for level in levels])[codes])
        if self._values.ndim == 1:
            return self._values[picks[0]]
        found = np.take_along_axis(self._values, np.column_stack(picks), axis=0)
        return in_form_of(self.given, found, "sensitive_features")


@dataclass(frozen=True, eq=False)
class Entrant:
    """A fold's fitted ``model``, with the ``groups`` that it needs at prediction.

    ``rng`` serves a model that decides at random.
    """

    model: Any
    groups: GroupReader | None
    rng: np.random.RandomState

    def answer(self, method: str, rows: Any, positions: Any = None) -> np.ndarray:
        """Call ``method`` on the rows at ``positions`` of ``X``, or their variants."""
        extra: dict[str, Any] = {}
        if self.groups is not None:
            extra["sensitive_features"] = self.groups.read(rows, positions)
        if predict_takes(self.model, "random_state"):
            extra["random_state"] = self.rng
        model, first = self.model, steps_for(self.model, rows)[0]
        if isinstance(first, ColumnSelector):  # it was frozen on some of the columns
            rows = first.transform(rows)
        if extra:
            model, rows = last_step(model, rows)
            extra = {k: value for k, value in extra.items() if takes(model, method, k)}
        return np.asarray(getattr(model, method)(rows, **extra))
