"""The one long table that holds every score of a report, and how scores are printed."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from ..._utils.extras import import_extra
from ..._utils.versioned import Versioned


@dataclass(frozen=True)
class Score(Versioned):
    """One row of the table: a ``value``, and the ends of its confidence interval.

    Attributes
    ----------
    kind : str
        ``"overall"`` is a model's score on all rows, ``"difference"`` is that minus
        the ``baseline`` model's, and ``"time"`` is that of one fit. A ``"rate"`` is a
        mean over ``n_rows`` rows of one ``group`` of an ``attribute``. A
        ``"disparity"`` is the ratio or the gap, in the rates of a ``constraint``,
        between the groups of an ``attribute``; with a ``limit`` it has a ``verdict``.
    metric : str
        What was measured, such as ``"accuracy"``, ``"selection_rate"`` or ``"gap"``.
    """

    kind: Literal["overall", "difference", "time", "rate", "disparity"]
    model: str
    metric: str
    value: float
    low: float = np.nan
    high: float = np.nan
    baseline: str | None = None
    attribute: str | None = None
    group: Any = None
    n_rows: int | None = None
    constraint: str | None = None
    limit: float | None = None
    verdict: str | None = None

    @property
    def excludes_zero(self) -> bool:
        """Whether the whole interval lies on one side of 0."""
        return self.low > 0 or self.high < 0


class ScoreTable(Versioned):
    """Scores in the order of their measuring, which every selection keeps."""

    def __init__(self, scores: Iterable[Score]) -> None:
        self.scores = list(scores)

    def __iter__(self) -> Iterator[Score]:
        return iter(self.scores)

    def __len__(self) -> int:
        return len(self.scores)

    def where(self, **fields: Any) -> "ScoreTable":
        """The scores whose fields have these values."""
        return ScoreTable(
            score
            for score in self
            if all(getattr(score, name) == value for name, value in fields.items())
        )

    def first(self, **fields: Any) -> Score:
        """The first score whose fields have these values."""
        return self.where(**fields).scores[0]

    def by(self, field: str) -> dict[Any, "ScoreTable"]:
        """The scores for each value of a field."""
        parts: dict[Any, list[Score]] = {}
        for score in self:
            parts.setdefault(getattr(score, field), []).append(score)
        return {value: ScoreTable(scores) for value, scores in parts.items()}

    def distinct(self, field: str) -> list[Any]:
        """The values of a field, other than ``None``."""
        return [value for value in self.by(field) if value is not None]

    def to_frame(self, *fields: str) -> Any:
        """A frame with a column for each of these fields."""
        rows = [[getattr(score, field) for field in fields] for score in self]
        return make_frame(rows, fields)


def make_frame(rows: Sequence[Sequence[Any]], columns: Sequence[str]) -> Any:
    """A pandas frame, whose strings may hold any character."""
    pandas = import_extra("pandas", extra="report", needed_by="ComparisonReport")
    try:
        return pandas.DataFrame(rows, columns=list(columns))
    except UnicodeEncodeError:  # Arrow's strings cannot hold half of a surrogate pair
        with pandas.option_context("mode.string_storage", "python"):
            return pandas.DataFrame(rows, columns=list(columns))


@dataclass(frozen=True)
class ScoreFormat:
    """A metric's title and direction, and how its values are printed."""

    title: str
    unit: Literal["share", "score", "quantity"] = "share"
    lower_is_better: bool = False

    @property
    def in_sentence(self) -> str:
        """The title, as it stands within a sentence."""
        is_name = self.title.startswith(("AUC", "Brier", "R²"))
        return self.title if is_name else self.title[0].lower() + self.title[1:]

    def number(self, value: float, sign: str = "") -> str:
        """``value`` as text, without its unit; ``sign="+"`` is for a difference."""
        if self.unit == "share":
            text = f"{100 * value:{sign}.1f}"
        elif self.unit == "score":
            text = f"{value:{sign}.3f}"
        else:
            text = format(value, sign + (",.0f" if 1e3 <= abs(value) < 1e12 else ".4g"))
        return text.replace("-", "−").replace("inf", "∞")

    def value(self, score: Score) -> str:
        """The score's value as text, with its unit."""
        if np.isnan(score.value):
            return "undefined"
        text = self.number(score.value, _sign(score))
        if self.unit != "share":
            return text
        if score.kind == "difference":
            return f"{text} points"
        return ">99.9%" if text == "100.0" and score.value < 1 else f"{text}%"

    def interval(self, score: Score) -> str:
        """The score's interval as text, or nothing if it is undefined."""
        low, high = score.low, score.high
        if not low < high:
            return "no spread" if low == high else ""
        if self.unit != "quantity":  # the ends are rounded outwards
            low = np.floor(1e3 * low + 1e-6) / 1e3
            high = np.ceil(1e3 * high - 1e-6) / 1e3
        sign = _sign(score)
        return f"{self.number(low, sign)} to {self.number(high + 0.0, sign)}"


def _sign(score: Score) -> str:
    return "+" if score.kind == "difference" else ""


def format_of(
    metric: str, regression: bool, custom: Collection[str] = ()
) -> ScoreFormat:
    """How ``metric`` is printed; a ``custom`` scorer has its name as the title."""
    if metric in custom:
        return ScoreFormat(metric, "quantity")
    found = _FORMATS[metric.removeprefix("target_")]
    if metric.startswith("target_"):
        return replace(found, title=f"Target {found.in_sentence}")
    in_units_of_y = regression and metric.endswith("_gap")
    return replace(found, unit="quantity") if in_units_of_y else found


_loss = partial(ScoreFormat, lower_is_better=True)
_FORMATS = {
    "accuracy": ScoreFormat("Accuracy"),
    "balanced_accuracy": ScoreFormat("Balanced accuracy"),
    "r2": ScoreFormat("R²", "score"),
    "mean_absolute_error": _loss("Mean absolute error", "quantity"),
    "root_mean_squared_error": _loss("Root mean squared error", "quantity"),
    "roc_auc": ScoreFormat("AUC", "score"),
    "brier_score": _loss("Brier score", "score"),
    "calibration_error": _loss("Calibration error", "score"),
    "consistency": ScoreFormat("Consistency"),
    "counterfactual_gap": _loss("Counterfactual gap", "score"),
    "worst_group_accuracy": ScoreFormat("Worst-group accuracy"),
    "group_ratio": ScoreFormat("Ratio between groups", "score"),
    "group_gap": _loss("Gap between groups", "score"),
    "selection_rate": ScoreFormat("Selection rate"),
    "true_positive_rate": ScoreFormat("True positive rate"),
    "false_positive_rate": ScoreFormat("False positive rate"),
    "mean_prediction": ScoreFormat("Mean prediction", "quantity"),
    "mean_error": ScoreFormat("Mean of prediction minus target", "quantity"),
}
