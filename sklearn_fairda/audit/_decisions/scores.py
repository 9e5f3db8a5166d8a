"""A row of the long table of scores, and the results that hold groups' scores."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..._utils.versioned import Versioned
from .._page.render import Page
from .._page.table import ESTIMATE, Table


@dataclass(frozen=True)
class Score(Versioned):
    """The ``value`` of a ``metric``, and the ends of its confidence interval.

    Attributes
    ----------
    kind : str
        ``"overall"`` is a model's score on all rows, ``"difference"`` is that minus
        the ``baseline`` model's, and ``"time"`` is that of one fit. A ``"rate"`` is a
        figure of ``n_rows`` rows of one ``group`` of an ``attribute``, which may
        compare them with a ``reference`` group. A ``"disparity"`` is the ratio or the
        gap, in the rates of a ``constraint``, between the groups of an ``attribute``;
        with a ``limit`` it has a ``verdict``.
    status : str or None
        A group is ``"compared"``, ``"small"`` or ``"unknown"``; the last has no name. A
        disparity is ``"small"`` or ``"constant"`` if only a small group, or decisions
        that hardly vary, keep it from passing.
    is_of_refit : bool
        Whether a disparity is that of the fit on all rows, since the folds' cancel.
    """

    kind: Literal["overall", "difference", "time", "rate", "disparity"]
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
    status: str | None = None
    reference: Any = None
    is_of_refit: bool = False


GROUP_FRAMES = """
    attribute_rates : pandas.DataFrame
        A row for each group and ``metric``, with its interval: for each attribute
        alone, and then for all combined. ``status`` is ``"compared"``, ``"small"`` or
        ``"unknown"``. The rows without a group have a missing ``group``.
    disparities : pandas.DataFrame
        The ratios and gaps between groups, with their limits and verdicts.
"""


class GroupResult(Page):
    """A result with the ``GROUP_FRAMES``."""

    _scores: Table[Score]

    @property
    def attribute_rates(self) -> Any:
        return self._scores.where(kind="rate").to_frame(
            "model", "attribute", "group", "metric", *ESTIMATE, "n_rows", "status"
        )

    @property
    def disparities(self) -> Any:
        frame = self._scores.where(kind="disparity").to_frame(
            "model", "attribute", "constraint", "metric", *ESTIMATE, "limit", "verdict"
        )
        return frame.rename(columns={"metric": "measure"})
