"""One long table of scores, and its frames."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..._utils.extras import import_extra
from ..._utils.versioned import Versioned

ESTIMATE = ("value", "low", "high")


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
        A ``"contrast"`` compares one group with the ``reference`` group.
    metric : str
        What was measured, such as ``"accuracy"``, ``"selection_rate"`` or ``"gap"``.
    is_of_refit : bool
        Whether a disparity is that of the fit on all rows, since the folds' cancel.
    status : str or None
        A group is ``"compared"``, ``"small"`` or ``"unknown"``; the last has no name. A
        disparity is ``"small"`` or ``"constant"`` if only a small group, or decisions
        that hardly vary, keep it from passing.
    """

    kind: Literal["overall", "difference", "time", "rate", "contrast", "disparity"]
    model: str
    metric: str
    value: float
    low: float = np.nan
    high: float = np.nan
    limit: float | None = None
    verdict: str | None = None
    baseline: str | None = None
    attribute: str | None = None
    group: Any = None
    n_rows: int | None = None
    constraint: str | None = None
    is_of_refit: bool = False
    status: str | None = None
    reference: Any = None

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

    def without(self, *, kind: str) -> "ScoreTable":
        """The scores of the other kinds."""
        return ScoreTable(score for score in self if score.kind != kind)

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

    def to_frame(self, *columns: str) -> Any:
        """A frame of these fields."""
        return make_frame(
            [[getattr(s, name) for name in columns] for s in self], columns
        )

    def attribute_rates(self) -> Any:
        """A frame of each group's rates and contrasts."""
        rates = ScoreTable(s for s in self if s.kind in ("rate", "contrast"))
        what = ("model", "attribute", "group", "metric")
        return rates.to_frame(*what, *ESTIMATE, "n_rows", "status")

    def disparities(self) -> Any:
        """A frame of the ratios and gaps between groups."""
        what = ("model", "attribute", "constraint", "metric")
        found = self.where(kind="disparity")
        frame = found.to_frame(*what, *ESTIMATE, "limit", "verdict")
        return frame.rename(columns={"metric": "measure"})


def make_frame(rows: list[list[Any]], columns: Sequence[str]) -> Any:
    """A pandas frame of these rows."""
    pandas = import_extra("pandas", extra="report", needed_by="A report")
    try:
        return pandas.DataFrame(rows, columns=list(columns))
    except UnicodeEncodeError:  # Arrow's strings cannot hold half of a surrogate pair
        with pandas.option_context("mode.string_storage", "python"):
            return pandas.DataFrame(rows, columns=list(columns))
