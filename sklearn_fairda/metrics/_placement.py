"""Which columns of a pipeline a fair metric describes.

Only identity, column names and the user's word decide. Where they leave two places,
the values cannot tell which is meant, and a proof at the wrong one would mislead.
"""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import BaseEstimator

from .._data.rows import as_array, column_names, is_frame
from .._utils.models import is_fitted
from .._utils.params import check_choice
from ..distances._fitting import is_metric, unfrozen
from ._stages import ColumnSelector, Stages

METRIC_INPUTS = ("auto", "X", "last_step")


@dataclass(frozen=True)
class MetricColumns:
    """What a metric says about its input; ``None`` is what it leaves open.

    Attributes
    ----------
    fitted : bool
        Whether it is used as it is.
    names : list or None
        All of its columns, in order.
    width : int or None
        Their number.
    """

    fitted: bool = False
    names: list[Any] | None = None
    width: int | None = None

    @classmethod
    def of(cls, metric: Any) -> Self:
        """Read a fitted metric's columns, or those of its directions or matrix."""
        if not (isinstance(metric, BaseEstimator) and is_metric(metric)):
            return cls()
        if is_fitted(metric):
            names = list(getattr(metric, "feature_names_in_", [])) or None
            return cls(True, names, metric.n_features_in_)
        for parameter in ("directions", "matrix"):
            given = getattr(metric, parameter, None)
            if given is not None and (shape := as_array(given).shape):
                return cls(False, column_names(given), shape[-1])
        return cls()

    def are_named_at(self, stages: Stages, stage: int) -> bool:
        """Whether a step's input has these names; only a frame can be reordered."""
        own = stages.names(stage)
        if own is None or self.names is None:
            return False
        if is_frame(stages.tables[stage]):
            return set(own) == set(self.names)
        return own == self.names


def metric_stage(stages: Stages, metric: Any, metric_input: str) -> int:
    """The position of the step whose input ``metric`` measures."""
    check_choice("metric_input", metric_input, METRIC_INPUTS)
    columns = MetricColumns.of(metric)
    if metric_input != "auto":
        stage = 0 if metric_input == "X" else stages.model_stage
    elif (owner := _owner(stages, metric)) is not None:
        return owner
    elif columns.fitted and (places := _places_with(columns, stages)):
        stage = _only_place(places, columns, stages)
    else:
        stage = stages.model_stage if stages.width(0) is None else 0
    _check_columns(metric, columns, stages, stage)
    return stage


def _owner(stages: Stages, metric: Any) -> int | None:
    """The step that is ``metric``, or that has it as its ``fair_metric_``."""
    if metric is None:
        return None
    owners = [
        stage
        for stage, step in enumerate(stages.steps)
        if metric is step or metric is unfrozen(getattr(step, "fair_metric_", None))
    ]
    return owners[0] if owners else None


def _places_with(columns: MetricColumns, stages: Stages) -> list[int]:
    """The steps whose input a fitted metric can have been fitted on."""
    every = range(len(stages.steps))
    named = [stage for stage in every if columns.are_named_at(stages, stage)]
    # An array has names only by inference, and the metric's came from a frame.
    places = [stage for stage in named if is_frame(stages.tables[stage])] or named
    if not places and (columns.names is None or stages.names(0) is None):
        places = [stage for stage in every if stages.width(stage) == columns.width]
    return [stage for stage in places if stage <= stages.model_stage] or places


def _only_place(places: list[int], columns: MetricColumns, stages: Stages) -> int:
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


def _check_columns(
    metric: Any, columns: MetricColumns, stages: Stages, stage: int
) -> None:
    """Refuse a metric that is about other columns than those of this step's input."""
    own, width, place = stages.names(stage), stages.width(stage), stages.describe(stage)
    advice = "Give it those columns."
    if stage < stages.model_stage:
        advice += (
            f" If it describes {stages.describe(stages.model_stage)}, pass "
            "metric_input='last_step'."
        )
    if width is None and stage < stages.model_stage:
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
            f"{difference}. {advice}"
        )
    if width and columns.width not in (None, width):
        verb = "was fitted on" if columns.fitted else "describes"
        raise ValueError(
            f"fair_metric {verb} {columns.width} features, but {place} has {width}. "
            f"{advice}"
        )
    if not columns.fitted and stage < stages.model_stage:
        protected = as_array([getattr(metric, "columns", None)]).ravel().tolist()
        named = [column for column in protected if isinstance(column, str)]
        if unknown := [column for column in named if column not in (own or ())]:
            raise ValueError(
                f"fair_metric names the columns {unknown!s:.200}, which {place} does "
                f"not have. If it describes {stages.describe(stages.model_stage)}, "
                "pass metric_input='last_step'."
            )
