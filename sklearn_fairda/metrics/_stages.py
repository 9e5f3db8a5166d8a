"""Finding the place in a pipeline whose columns a fair metric describes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from .._data.cells import read_column
from .._data.groups import is_missing
from .._data.rows import as_array, column_names, dense, is_frame, take_columns
from .._utils.models import is_fitted, names_after, steps_of
from .._utils.warnings import warn

# Rows whose sizes differ by less than this share count as being in the same units.
_SAME_SIZES = 0.05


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


def is_metric(step: Any) -> bool:
    """Whether ``step`` is a fair metric."""
    return hasattr(step, "get_mahalanobis_matrix") and not isinstance(step, type)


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
    def usual(self) -> int:
        """The step whose input a metric measures by default: the model's input.

        Fair metrics directly before the model count as part of it, because their
        purpose is to ignore moves. So does a step that only leaves out columns.
        """
        stage = len(self.steps) - 1
        while stage and (
            is_metric(step := self.steps[stage - 1]) or type(step) is ColumnSelector
        ):
            stage -= 1
        return stage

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

    def locate(self, metric: Any) -> int:
        """The position of the step whose input ``metric`` measures."""
        for stage, step in enumerate(self.steps):
            if metric is not None and (
                metric is step or metric is getattr(step, "fair_metric_", None)
            ):
                return stage
        stages = range(len(self.steps))
        if not (isinstance(metric, BaseEstimator) and is_metric(metric)):
            return self.usual
        names, width = columns_stated_by(metric)
        if width is None:
            frames = [each for each in stages if is_frame(self.tables[each])]
            found = [each for each in frames if {*names} <= {*(self.names(each) or ())}]
            by_position = not names and getattr(metric, "columns", None) is not None
            if by_position and self._reorders(0, self.usual):
                self._warn_of_doubt(self.usual)
            return self._latest(found if names else [])
        by_name = bool(names) and self.names(0) is not None
        if by_name:
            found = [each for each in stages if self._has_columns(each, names)]
        else:
            found = [each for each in stages if self.width(each) == width]
        if by_name and not found:
            raise ValueError(self._mismatch(names))
        found = [each for each in found if each <= self.usual] or found
        if len(found) < 2:
            return self._latest(found)
        return self._choose(metric, found, names if by_name else [])

    def _latest(self, found: list[int]) -> int:
        early = [stage for stage in found if stage <= self.usual]
        return max(early) if early else min(found, default=self.usual)

    def _has_columns(self, stage: int, names: list[Any]) -> bool:
        own = self.names(stage) or []
        return own == names or (is_frame(self.tables[stage]) and {*own} == {*names})

    def _mismatch(self, names: list[Any]) -> str:
        own = self.names(0) or []
        return (
            "The columns of fair_metric match neither X nor the input of any step of "
            "estimator. Compared with X, the metric lacks "
            f"{[name for name in own if name not in names]!s:.200} and adds "
            f"{[name for name in names if name not in own]!s:.200}. Fit it on the "
            "columns of X."
        )

    def _choose(self, metric: Any, found: list[int], names: list[Any]) -> int:
        """Among the matching steps, take the one with values like the metric's."""
        frames = [stage for stage in found if is_frame(self.tables[stage])]
        fallback = max(frames if names and frames else found)
        seen = getattr(metric, "_sizes", None)
        if seen is None:
            doubtful = not names and self._reorders(found[0], fallback)
        else:
            sizes = {stage: self._sizes(metric, stage, names) for stage in found}
            misfit = {stage: _misfit(sizes[stage], seen) for stage in found}
            best = min(reversed(found), key=misfit.__getitem__)
            alike = [s for s in found if misfit[s] <= 1.5 * misfit[best]]
            fallback = fallback if fallback in alike else best
            doubtful = any(
                _misfit(sizes[stage], sizes[fallback]) > _SAME_SIZES
                or (not names and self._reorders(*sorted([stage, fallback])))
                for stage in alike
            )
        if doubtful:
            self._warn_of_doubt(fallback)
        return fallback

    def _warn_of_doubt(self, stage: int) -> None:
        warn(
            "fair_metric could describe the columns of X or the output of a later "
            "step, and these differ in order or in units. It is applied to the input "
            f"of {type(self.steps[stage]).__name__}, whose columns are "
            f"{self._labels(stage)!s:.200}. To remove the doubt, fit the metric on the "
            "rows that it describes, in a frame with column names."
        )

    def _sizes(self, metric: Any, stage: int, names: list[Any]) -> np.ndarray | None:
        """Each feature's largest absolute value, if ``metric`` can read these rows."""
        table, view = self.tables[stage], getattr(metric, "_view", None)
        if names and is_frame(table):
            table = ColumnSelector(names).transform(table)
        try:
            rows = (
                view.encode(table) if view else check_array(table, "csr", dtype=float)
            )
        except ValueError:
            return None
        return dense(abs(rows).max(axis=0)).ravel()

    def _labels(self, stage: int) -> list[str]:
        raw = self.names(0) or [f"x{j}" for j in range(self.width(0) or 0)]
        return [str(name) for name in names_after(self.steps[:stage], raw) or ()]

    def _reorders(self, first: int, second: int) -> bool:
        """Whether some column has another position in one place than in the other."""
        before, after = (
            [name.rpartition("__")[2] for name in self._labels(stage)]
            for stage in (first, second)
        )
        return any(a != b and b in before for a, b in zip(before, after, strict=False))


def columns_stated_by(metric: Any) -> tuple[list[Any], int | None]:
    """The columns that ``metric`` names, and how many it needs if that is fixed."""
    if is_fitted(metric):
        return list(getattr(metric, "feature_names_in_", [])), metric.n_features_in_
    for given in (getattr(metric, name, None) for name in ("directions", "matrix")):
        if given is not None and (shape := as_array(given).shape):
            return column_names(given) or [], shape[-1]
    columns = getattr(metric, "columns", None)
    listed = () if columns is None else as_array([columns]).ravel()
    return [str(column) for column in listed if isinstance(column, str)], None


def _misfit(first: np.ndarray | None, second: np.ndarray | None) -> float:
    """The mean relative difference of two sets of sizes, between 0 and 1."""
    if first is None or second is None:
        return np.inf
    return float(np.mean(np.abs(first - second) / (first + second).clip(min=1e-300)))
