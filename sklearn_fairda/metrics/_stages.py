"""The steps of a fitted model, and the rows that enter each of them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

import numpy as np

from .._data.cells import is_missing, read_column
from .._data.rows import as_array, column_names, take_columns
from .._utils.models import names_after, steps_of, transform_through
from ..distances._fitting import is_metric


@dataclass(frozen=True, eq=False)
class ColumnSelector:
    """A step that takes the named columns of a frame, in this order."""

    feature_names_in_: list[Any]

    def transform(self, X: Any) -> Any:
        """Those columns."""
        return take_columns(X, self.feature_names_in_, "estimator")

    def get_feature_names_out(self, names: Any = None) -> list[Any]:
        """Their names."""
        return self.feature_names_in_


@contextmanager
def naming_rejected_columns(X: Any) -> Iterator[None]:
    """Add the columns to a step's error about missing values or unknown levels."""
    try:
        yield
    except ValueError as error:
        message = str(error).partition("\n")[0].rstrip(".")
        listed = re.search(r"unknown categories \[(.*)\]", message)

        def is_rejected(cell: Any) -> bool:
            if listed:
                return isinstance(cell, str) and repr(cell) in listed[1]
            return "contains NaN" in message and is_missing(cell)

        found = [
            name
            for position, name in enumerate(column_names(X) or ())
            if any(map(is_rejected, read_column(X, position).tolist()))
        ]
        if not found:
            raise
        raise ValueError(
            f"estimator rejects the column(s) {found[:8]} of X: {message}."
        ) from error


def steps_for(estimator: Any, X: Any) -> list[Any]:
    """As ``steps_of``; a model that was fitted on some of X's columns gets those."""
    steps, names = steps_of(estimator), column_names(X)
    # A post-processor, such as fairlearn's, leaves the names to the model inside.
    first = getattr(steps[0], "estimator_", None)
    first = steps[0] if hasattr(steps[0], "feature_names_in_") else first
    own = list(getattr(first, "feature_names_in_", []))
    if names and own and own != names and set(own) <= set(names):
        return [ColumnSelector(own), *steps]
    return steps


def columns_for(estimator: Any, X: Any) -> Any:
    """``X``, or those of its columns on which ``estimator`` was fitted."""
    first = steps_for(estimator, X)[0]
    return first.transform(X) if isinstance(first, ColumnSelector) else X


@dataclass(frozen=True, eq=False)
class Stages:
    """The fitted ``steps`` of a model, and the rows that enter each of them."""

    steps: list[Any]
    tables: list[Any]

    @classmethod
    def of(cls, estimator: Any, X: Any) -> Self:
        """Pass ``X`` through the transformers of ``estimator``."""
        steps = steps_for(estimator, X)
        tables = accumulate(steps[:-1], lambda X, step: step.transform(X), initial=X)
        with naming_rejected_columns(X):
            return cls(steps, list(tables))

    @property
    def model(self) -> Any:
        """The last step."""
        return self.steps[-1]

    @property
    def transformers(self) -> list[Any]:
        """The steps before it."""
        return self.steps[:-1]

    @property
    def model_stage(self) -> int:
        """The position of the step with which the model begins.

        Fair metrics directly before the model count as part of it, because their
        purpose is to ignore moves.
        """
        stage = len(self.steps) - 1
        while stage and is_metric(self.steps[stage - 1]):
            stage -= 1
        return stage

    def inputs(self, X: Any) -> Any:
        """Other rows, as the last step receives them."""
        return transform_through(self.transformers, X)

    def predict(self, X: Any) -> np.ndarray:
        """The last step's predictions for other rows."""
        return np.asarray(self.model.predict(self.inputs(X)))

    def names(self, stage: int) -> list[Any] | None:
        """The columns' names there, or those that the earlier steps would give."""
        if (own := column_names(self.tables[stage])) is not None:
            return own
        raw = column_names(self.tables[0])
        if raw is None and hasattr(self.steps[0], "feature_names_in_"):
            raw = list(self.steps[0].feature_names_in_)
        return None if raw is None else names_after(self.steps[:stage], raw)

    def width(self, stage: int) -> int | None:
        """The number of columns there; ``None`` for texts and the like."""
        table = self.tables[stage]
        shape = table.shape if hasattr(table, "shape") else as_array(table[:1]).shape
        return shape[1] if len(shape) == 2 else None

    def describe(self, stage: int) -> str:
        """That place, in words."""
        return f"the input of {type(self.steps[stage]).__name__}" if stage else "X"
