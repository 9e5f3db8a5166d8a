"""The result of ``audit_decisions``, as frames, sentences and a page."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._data.verdict import overall
from ..._utils.docs import documented
from .._page.formats import COMPARED, FORMATS, quoted
from .._page.table import Table
from .fits import FITS_DIFFER
from .groups import group_cautions
from .scores import GROUP_FRAMES, GroupResult, Score

_NEW_YORK_SHARE = 0.02  # of the rows, under which a group's ratio may be left out


@documented(group_frames=GROUP_FRAMES)
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DecisionAudit(GroupResult):
    """The result of :func:`audit_decisions`. It holds figures, and none of the rows.

    Attributes
    ----------
    verdict : str or None
        The worst verdict: pass, undecided or fail. It is ``None`` without a limit.
    {group_frames}
    n_rows, n_selected : int
        The numbers of all decisions, and of the favourable ones.
    pos_label : label or None
        The favourable label; ``None`` for scores without ``y_true``.
    threshold : float or None
        The cut-off of the scores, which for ``"median"`` is that median.
    assumptions : list of str
        What the figures assume of groups that are given as probabilities.
    """

    _TEMPLATE, _TITLE = "_decisions/page.html", "Bias audit"

    n_rows: int
    n_selected: int
    pos_label: Any
    threshold: float | None
    assumptions: list[str]
    _scores: Table[Score]
    _is_median: bool = False
    _n_clusters: int
    _min_group_size: int
    _confidence: float
    _time: str

    @property
    def verdict(self) -> str | None:
        return overall(self._scores.distinct("verdict"))

    def _lines(self) -> list[str]:
        verdict = f"Verdict: {self.verdict or 'no limit'}"
        return [verdict, self._overview(), *self._findings(), *self._cautions()]

    def _context(self) -> dict[str, Any]:
        small = self._scores.where(metric="selection_rate", status="small")
        least = _NEW_YORK_SHARE * self.n_rows
        too_large = [quoted(s.group) for s in small if (s.n_rows or 0) >= least]
        return {"audit": self, "scores": self._scores, "too_large_to_omit": too_large}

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
            if score.constraint == "demographic_parity" and not score.is_of_refit:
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
        if self._scores.where(is_of_refit=True):
            yield f"The model {FITS_DIFFER}"
        yield from self.assumptions
        yield from group_cautions(self._scores)


def _furthest_apart(rates: Table[Score], disparity: Score) -> str:
    """The words that name the two groups which set a ``disparity``."""
    known = sorted((s for s in rates if not np.isnan(s.value)), key=lambda s: s.value)
    low, high = known[0], known[-1]
    if disparity.reference is not None:
        base = rates.first(group=disparity.reference)
        is_lower = low.value + high.value < 2 * base.value
        if disparity.metric == "ratio":
            is_lower = low.value * high.value < base.value**2
        low, high = (low, base) if is_lower else (base, high)
    pair = f", between {quoted(low.group)} and {quoted(high.group)}"
    return "" if low is high else pair
