"""The result of ``diagnose_shift``, and its summary in words."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._utils.params import check_number
from ..._utils.versioned import Versioned
from ...plotting._canvas import printable
from .._decisions.result import DecisionAudit
from .._page.formats import listed, quoted
from .scores import score_range

LEVEL = 0.05
_SHOWN = 6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShiftDiagnosis(Versioned):
    """The result of :func:`diagnose_shift`. Print it for a summary in plain words.

    It holds figures and the names of columns, classes and groups, but no rows. A pair
    is the source's figure and then the target's. What depends on the predictions for
    the target is ``None`` if a broken column makes the model refuse those rows.

    Attributes
    ----------
    broken_columns : dict of column to str
        What is wrong with each used or sensitive column that is broken in the target.
    moved_features : list
        The used columns whose distribution has changed, largest change first. Without
        a shift, the chance that it names any column is at most 5%.
    feature_changes : dict of column to float
        Each used column's change, from 0 to 1: the largest gap between the cumulative
        distributions of numbers, the total variation of categories, or the largest
        change in the share of texts that hold a word.
    pvalue : float
        For the hypothesis that those columns have one distribution in both domains.
    domain_auc, overlap : float
        The held-out AUC of a classifier that tells the domains apart, and twice its
        balanced error: 0.5 and 1 for equal domains, 1 and 0 for disjoint ones.
    mean_outputs : pair of float
        The mean of the model's output: a regressor's prediction, the score of
        ``pos_label``, or without one the highest score of any class.
    output_change : float
        The change in that output's distribution, from 0 to 1.
    classes, predicted_shares : ndarray or None
        The labels, and of shape (2, n_classes) how often ``predict`` gives each.
    pos_label : label or None
        The favourable label.
    source_audit, target_audit : DecisionAudit or None
        With ``sensitive_columns``, each group's rate and the verdict in each domain.
    scoring : str
        The name of the score.
    source_score : float
        The score on held-out rows of the source.
    estimated_score : float or None
        The score on the source, weighted to resemble the target, and at most
        ``source_score``. It assumes that like rows have like outcomes in both domains.
        ``None`` with labels, with a broken column, or if ``overlap`` is under a half.
    target_score, score_interval : float and pair of float, or None
        With ``labeled_target``, the score on those rows, and its 95% interval.
    n_source, n_target, n_labeled : int
        The numbers of rows.
    """

    broken_columns: dict[Any, str]
    moved_features: list[Any]
    feature_changes: dict[Any, float]
    pvalue: float
    domain_auc: float
    overlap: float
    mean_outputs: tuple[float, float] | None = None
    output_change: float | None = None
    classes: np.ndarray | None
    predicted_shares: np.ndarray | None = None
    pos_label: Any
    source_audit: DecisionAudit | None = None
    target_audit: DecisionAudit | None = None
    scoring: str
    source_score: float
    estimated_score: float | None = None
    target_score: float | None = None
    score_interval: tuple[float, float] | None = None
    n_source: int
    n_target: int
    n_labeled: int
    _width_of_one: float  # an interval's width, times the root of its number of labels

    @property
    def selection_rates(self) -> tuple[float, float] | None:
        """How often ``pos_label`` is predicted in the source, and in the target."""
        if self.predicted_shares is None or self.pos_label is None:
            return None
        position = np.asarray(self.classes).tolist().index(self.pos_label)
        return tuple(self.predicted_shares[:, position].tolist())

    def labels_needed(self, width: float = 0.1) -> int:
        """How many random target rows to label, for a 95% interval of this width.

        For accuracy, that many are enough whatever the score is. For another score it
        is an estimate, from the spread among the target's labels or else the source's.
        """
        check_number("width", width, above=0)
        if self.scoring == "accuracy":  # the root of width = 1.96 / sqrt(n) + 1 / n
            return math.ceil(((0.98 + math.sqrt(0.98**2 + width)) / width) ** 2)
        if not np.isfinite(self._width_of_one):
            raise ValueError(
                f"The labelled rows do not show how much {self.scoring} varies. Run "
                "diagnose_shift with more of them."
            )
        return max(math.ceil((self._width_of_one / width) ** 2), 2)

    def __repr__(self) -> str:
        parts = [*self._columns(), *self._outputs(), *self._groups(), *self._scores()]
        lines = (textwrap.fill(printable(p), 88, subsequent_indent="  ") for p in parts)
        return "\n".join(lines)

    def _columns(self) -> Iterator[str]:
        if broken := [f"{n!r} {fault}" for n, fault in self.broken_columns.items()]:
            yield f"Broken columns in the target: {listed(broken, most=_SHOWN)}."
        pvalue = "p < 0.001" if self.pvalue < 0.001 else f"p = {self.pvalue:.3f}"
        facts = f"{pvalue}; {self.n_source:,} source and {self.n_target:,} target rows"
        if self.pvalue > LEVEL:
            yield f"The tests found no change in the used columns ({facts})."
            return
        moved = [f"{n!r} ({self.feature_changes[n]:.2f})" for n in self.moved_features]
        which = "No single column has changed significantly."
        if moved:
            which = (
                f"{len(moved)} of {len(self.feature_changes)} used columns moved, on a "
                f"scale from 0 to 1: {listed(moved, most=_SHOWN)}."
            )
        yield f"There is a shift ({facts}). {which}"

    def _outputs(self) -> Iterator[str]:
        if self.mean_outputs is None or self.output_change is None:
            if self.broken_columns:
                yield "The model cannot predict for the target until that is mended."
            return
        what = "prediction" if self.classes is None else "score for its likeliest class"
        if self.pos_label is not None:
            what = f"score for {self.pos_label!r}"
        yield (
            "The model's mean {} goes from {} to {}, and its distribution "
            "changes by {:.2f}."
        ).format(what, *map(_number, self.mean_outputs), self.output_change)
        if rates := self.selection_rates:
            yield f"Its selection rate goes from {rates[0]:.1%} to {rates[1]:.1%}."
        elif self.predicted_shares is not None:
            old, new = self.predicted_shares
            labels = np.asarray(self.classes).tolist()
            order = np.argsort(-np.abs(new - old), kind="stable")
            shares = [f"{labels[k]!r} from {old[k]:.1%} to {new[k]:.1%}" for k in order]
            yield f"The shares of its predictions go: {listed(shares, most=_SHOWN)}."

    def _groups(self) -> Iterator[str]:
        for name, audit in ("source", self.source_audit), ("target", self.target_audit):
            if audit is None:
                continue
            compared = audit._scores.where(metric="selection_rate", status="compared")
            rates = [f"{quoted(rate.group)} {rate.value:.1%}" for rate in compared]
            cut = "" if audit.threshold is None else f" from {audit.threshold:g} up"
            yield (
                f"Verdict on the {name}: {audit.verdict}. Selected{cut}: "
                f"{listed(rates or ['no group has enough rows'], most=4 * _SHOWN)}. "
                + " ".join([*audit._findings(), *audit._cautions()])
            )

    def _scores(self) -> Iterator[str]:
        shown = "{:.1%}".format if self.scoring == "accuracy" else _number
        text = (
            f"The held-out {self.scoring} on the source is {shown(self.source_score)}."
        )
        if self.target_score is None or self.score_interval is None:
            text += (
                " On the target it is not known: like rows may have other outcomes "
                "there, which only labels can show."
            )
            if self.estimated_score is not None and self.mean_outputs:
                expected = shown(self.estimated_score)
                text += f" Assuming that they do not, expect about {expected}."
        elif np.isnan(self.target_score):
            text += (
                f" It is not defined on the {self.n_labeled:,} labelled target rows."
            )
        else:
            low, high = self.score_interval
            text += (
                f" On {self.n_labeled:,} labelled target rows it is "
                f"{shown(self.target_score)} (95% interval {shown(low)} to "
                f"{shown(high)}), if they were drawn at random."
            )
        yield text
        width = 0.1 if score_range(self.scoring)[1] == 1 else abs(self.source_score) / 5
        is_known = self.scoring == "accuracy" or np.isfinite(self._width_of_one)
        if width > 0 and is_known:
            yield (
                f"About {self.labels_needed(2 * width):,} labels of random target rows "
                f"would measure it to a width of {shown(2 * width)}, and "
                f"{self.labels_needed(width):,} to {shown(width)}."
            )


def _number(value: float) -> str:
    return format(value, ",.0f" if abs(value) >= 100 else ".3g")
