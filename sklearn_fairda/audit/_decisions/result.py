"""The result of ``audit_decisions``, as frames, sentences and a page."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from ..._data.verdict import overall
from ..._utils.versioned import Versioned
from ...plotting._canvas import printable
from .._page.formats import COMPARED, FORMATS
from .._page.render import render
from .groups import group_cautions, group_name
from .table import Score, ScoreTable

_PAGE = "_decisions/page.html"
_NEW_YORK_SHARE = 0.02  # of the rows, under which a group's ratio may be left out


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DecisionAudit(Versioned):
    """The result of :func:`audit_decisions`. It holds figures, and none of the rows.

    Attributes
    ----------
    n_rows, n_selected : int
        The numbers of all decisions, and of the favourable ones.
    pos_label : label or None
        The favourable label; ``None`` for scores without ``y_true``.
    threshold : float or None
        The cut-off of the scores, which for ``"median"`` is that median.
    assumptions : list of str
        What the figures assume of groups that are given as probabilities.
    """

    n_rows: int
    n_selected: int
    pos_label: Any
    threshold: float | None
    assumptions: list[str]
    _scores: ScoreTable
    _is_median: bool
    _n_clusters: int
    _min_group_size: int
    _confidence: float
    _time: str

    @property
    def verdict(self) -> str | None:
        """The worst verdict: pass, undecided or fail; ``None`` without a limit."""
        return overall(self._scores.distinct("verdict"))

    @property
    def disparities(self) -> Any:
        """A frame of the ratios and gaps between groups, with limits and verdicts."""
        return self._scores.disparities()

    @property
    def attribute_rates(self) -> Any:
        """A frame with a row for each group and ``metric``, with its interval.

        ``status`` is ``"compared"``, ``"small"`` or ``"unknown"``. The rows without a
        group have a missing ``group``.
        """
        return self._scores.attribute_rates()

    def to_html(
        self, path: str | PathLike[str] | None = None, *, title: str = "Bias audit"
    ) -> str:
        """Make the audit into one HTML page, which runs no script and loads nothing.

        Parameters
        ----------
        path : str or path, default=None
            The file to write, in UTF-8. With ``None``, no file is written.
        title : str, default="Bias audit"
            The heading of the page.

        Returns
        -------
        str
            The HTML of the page.
        """
        return render(_PAGE, title, path, **self._context())

    def _repr_html_(self) -> str:
        return render(_PAGE, "Bias audit", standalone=False, **self._context())

    def __repr__(self) -> str:
        lines = [self._overview(), *self._findings(), *self._cautions()]
        return printable("\n".join([f"Verdict: {self.verdict or 'no limit'}", *lines]))

    def _context(self) -> dict[str, Any]:
        return {
            "audit": self,
            "scores": self._scores,
            "overview": self._overview(),
            "findings": self._findings(),
            "cautions": self._cautions(),
            "too_large_to_omit": [
                f"“{group_name(score.group)}”"
                for score in self._scores.where(metric="selection_rate", status="small")
                if (score.n_rows or 0) >= _NEW_YORK_SHARE * self.n_rows
            ],
        }

    def _overview(self) -> str:
        rule = f"the decision “{self.pos_label}”"
        if self._is_median:
            rule = f"a score above the median, which is {self.threshold:g}"
        elif self.threshold is not None:
            rule = f"a score of at least {self.threshold:g}"
        return (
            f"Of {self.n_rows:,} rows, {self.n_selected:,} "
            f"({self.n_selected / self.n_rows:.1%}) are selected: they have {rule}."
        )

    def _findings(self) -> Iterator[str]:
        """A sentence for each limit, or without any for each ratio."""
        for score in self._scores.where(kind="disparity"):
            if score.verdict or (self.verdict is None and score.metric == "ratio"):
                yield self._finding(score)

    def _finding(self, score: Score) -> str:
        rates = self._scores.where(attribute=score.attribute, status="compared")
        selection = rates.where(metric="selection_rate")
        form, rate = FORMATS[f"group_{score.metric}"], COMPARED[str(score.constraint)]
        text = f"For “{score.attribute}”, the {score.metric} in the {rate} is "
        text += form.value(score)
        if len(selection) < 2:
            text += ", as fewer than two groups have enough rows"
        elif not np.isnan(score.value):
            text += f" ({form.interval(score)})"
            if score.constraint == "demographic_parity":
                text += _furthest_apart(selection, score)
        does = {"pass": "meets", "fail": "breaks"}.get(
            str(score.verdict), "is not shown either to meet or to break"
        )
        ruling = f" It {does} the limit of {score.limit:g}." if score.verdict else ""
        return f"{text}.{ruling}"

    def _cautions(self) -> Iterator[str]:
        if self.n_selected in (0, self.n_rows) or self._scores.where(status="constant"):
            yield (
                "All or nearly all compared rows have the same decision. That looks "
                "perfectly fair and shows nothing, so it never passes."
            )
        aucs = self._scores.where(metric="roc_auc", status="compared")
        if aucs and all(auc.high < 0.5 for auc in aucs):
            yield (
                "In every group, higher scores go with the unfavourable outcome. If "
                "they measure risk, negate them: this audit counts them as favourable."
            )
        yield from self.assumptions
        yield from group_cautions(self._scores)


def _furthest_apart(rates: ScoreTable, disparity: Score) -> str:
    """The words that name the two groups which set a ``disparity``."""
    known = sorted((s for s in rates if not np.isnan(s.value)), key=lambda s: s.value)
    low, high = known[0], known[-1]
    if disparity.reference is not None:
        base = rates.first(group=disparity.reference)
        is_lower = low.value + high.value < 2 * base.value
        if disparity.metric == "ratio":
            is_lower = low.value * high.value < base.value**2
        low, high = (low, base) if is_lower else (base, high)
    if low is high:
        return ""
    return f", between “{group_name(low.group)}” and “{group_name(high.group)}”"
