"""Which columns of a pipeline a fair metric describes.

Only identity, column names and the user's word decide. Where they leave two places,
the values cannot tell which is meant, and a proof at the wrong one would mislead.
"""

from typing import Any, NamedTuple

from sklearn.base import BaseEstimator

from .._data.rows import as_array, column_names, is_frame
from .._utils.models import is_fitted
from .._utils.params import check_choice
from ..distances._fitting import is_metric, unfrozen
from ._stages import ColumnSelector, Stages

METRIC_INPUTS = ("auto", "X", "last_step")


class MetricColumns(NamedTuple):
    """What a metric says about its input; ``None`` is what it leaves open."""

    fitted: bool = False
    names: list[Any] | None = None
    width: int | None = None

    def are_named_at(self, stages: Stages, stage: int) -> bool:
        """Whether a step's input has these names; only a frame can be reordered."""
        own = stages.names(stage)
        if own is None or self.names is None:
            return False
        if is_frame(stages.tables[stage]):
            return set(own) == set(self.names)
        return own == self.names


def columns_of(metric: Any) -> MetricColumns:
    """A fitted metric's columns, or those of its directions or its matrix."""
    if not (isinstance(metric, BaseEstimator) and is_metric(metric)):
        return MetricColumns()
    if is_fitted(metric):
        names = list(getattr(metric, "feature_names_in_", [])) or None
        return MetricColumns(True, names, metric.n_features_in_)
    for parameter in ("directions", "matrix"):
        given = getattr(metric, parameter, None)
        if given is not None and (shape := as_array(given).shape):
            return MetricColumns(False, column_names(given), shape[-1])
    return MetricColumns()


def metric_stage(stages: Stages, metric: Any, metric_input: str) -> int:
    """The position of the step whose input ``metric`` measures."""
    check_choice("metric_input", metric_input, METRIC_INPUTS)
    stage = 0 if metric_input == "X" else stages.model_stage
    if metric_input == "auto":
        for position, step in enumerate(stages.steps):
            own = unfrozen(getattr(step, "fair_metric_", None))
            if metric is not None and (metric is step or metric is own):
                return position
        stage = _matching_stage(columns_of(metric), stages)
    _check_columns(metric, stages, stage)
    return stage


def _matching_stage(columns: MetricColumns, stages: Stages) -> int:
    """The one input that a metric can have been fitted on, or else the first table."""
    every = range(len(stages.steps) if columns.fitted else 0)
    named = [stage for stage in every if columns.are_named_at(stages, stage)]
    # An array has names only by inference, and the metric's came from a frame.
    places = [stage for stage in named if is_frame(stages.tables[stage])] or named
    if not places and (columns.names is None or stages.names(0) is None):
        places = [stage for stage in every if stages.width(stage) == columns.width]
    if not places:
        return stages.model_stage if stages.width(0) is None else 0
    places = [stage for stage in places if stage <= stages.model_stage] or places
    first, last = places[0], places[-1]
    only_picks = all(type(step) is ColumnSelector for step in stages.steps[first:last])
    # Columns that are picked by name keep their meaning and their units.
    if first == last or (columns.names and only_picks):
        return first
    raise ValueError(
        f"fair_metric can describe {stages.describe(first)} or "
        f"{stages.describe(last)}, and column names do not tell which. Say "
        "which rows it was fitted on, with metric_input='X' or "
        "metric_input='last_step'. For a step in between, pass the pipeline from that "
        "step on as estimator, and that step's input as X."
    )


def _check_columns(metric: Any, stages: Stages, stage: int) -> None:
    """Refuse a metric that is about other columns than those of this step's input."""
    own, width, place = stages.names(stage), stages.width(stage), stages.describe(stage)
    columns, is_early = columns_of(metric), stage < stages.model_stage
    last = stages.describe(stages.model_stage)
    advice = f" If it describes {last}, pass metric_input='last_step'." * is_early
    if width is None and is_early:
        raise ValueError(
            f"{place} is no table, so it has no columns for fair_metric to describe. "
            "Pass metric_input='last_step'."
        )
    if own and columns.names and not columns.are_named_at(stages, stage):
        lacking = [name for name in own if name not in columns.names]
        extra = [name for name in columns.names if name not in own]
        difference = f"lacks {lacking!s:.200} and adds {extra!s:.200}"
        if not (lacking or extra):
            difference = f"has another order than {own!s:.200}"
        raise ValueError(
            f"The columns of fair_metric are not those of {place}: the metric "
            f"{difference}. Give it those columns.{advice}"
        )
    if width and columns.width not in (None, width):
        verb = "was fitted on" if columns.fitted else "describes"
        raise ValueError(
            f"fair_metric {verb} {columns.width} features, but {place} has {width}. "
            f"Give it those columns.{advice}"
        )
    if is_early and not columns.fitted:
        protected = as_array([getattr(metric, "columns", None)]).ravel().tolist()
        named = [column for column in protected if isinstance(column, str)]
        if unknown := [column for column in named if column not in (own or ())]:
            raise ValueError(
                f"fair_metric names the columns {unknown!s:.200}, which {place} does "
                f"not have.{advice}"
            )
