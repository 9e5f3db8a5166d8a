"""The plot of a shift diagnosis."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._utils.docs import documented
from .._utils.params import check_number
from ._canvas import DISPLAY_DOCS, Display, literal, shortened

if TYPE_CHECKING:  # the audits import the plots
    from ..audit._diagnosis.result import ShiftDiagnosis

_SOURCE, _TARGET = "0.65", "C0"
_LONGEST_NAME = 24


@documented(**DISPLAY_DOCS)
@dataclass(eq=False, repr=False)
class ShiftDisplay(Display):
    """A plot of how the target differs from the source, and of the effect on a model.

    The panels show the columns that are broken or have moved, the shares of the
    predicted classes, and the score, which on the target needs labels.

    Parameters
    ----------
    diagnosis : ShiftDiagnosis
        The result of :func:`~sklearn_fairda.audit.diagnose_shift`.
    max_features : int, default=10
        The largest number of columns, and of classes, to show.

    Attributes
    ----------
    axes_, ax_ : list of matplotlib Axes
        The three panels. Without predicted classes, as for a regressor, there are two.
    {figure_}
    """

    diagnosis: "ShiftDiagnosis"
    max_features: int = 10

    def plot(self, ax: Any = None) -> Self:
        """Draw on the axes in ``ax``, or on a new figure, and return the display."""
        check_number("max_features", self.max_features, at_least=1, integer=True)
        panels = [self._columns, self._shares, self._score]
        if self.diagnosis.predicted_shares is None:
            del panels[1]
        self.ax_ = self._panels(ax, len(panels))
        for draw, panel in zip(panels, self.ax_, strict=True):
            draw(panel)
        return self

    def _columns(self, ax: Any) -> None:
        found = self.diagnosis
        broken, moved = found.broken_columns, found.moved_features
        # These come first, even if noise makes another's change larger.
        names = [*dict.fromkeys([*broken, *moved, *found.feature_changes])]
        names, n_moved = names[: self.max_features], len(moved)
        changes = [found.feature_changes.get(name, 0) for name in names]
        colors = [_TARGET if name in moved else _SOURCE for name in names]
        bars = ax.barh(range(len(names)), changes, color=colors)
        labels = [f"{change:.2f}" for change in changes]
        for row, name in enumerate(names):
            if name in broken:
                bars[row].set_color("C3")
                labels[row] = "broken"
        ax.bar_label(bars, labels, padding=3)
        _name_rows(ax, names)
        ax.set(xlim=(0, 1.3), xticks=[0, 0.5, 1], xlabel="Change; grey may be noise")
        ax.set_title(
            f"{n_moved} of {len(found.feature_changes)} columns moved\n"
            f"overlap {found.overlap:.0%}",
            size="medium",
        )

    def _shares(self, ax: Any) -> None:
        found = self.diagnosis
        before, after = np.asarray(found.predicted_shares)
        shown = np.sort(np.argsort(-np.abs(after - before))[: self.max_features])
        rows = np.arange(len(shown))
        ax.barh(rows - 0.19, before[shown], 0.38, color=_SOURCE, label="source")
        ax.barh(rows + 0.19, after[shown], 0.38, color=_TARGET, label="target")
        _name_rows(ax, np.asarray(found.classes)[shown].tolist())
        ax.set(ylim=(len(rows) * 1.15 - 0.5, -0.5), xlabel="Share of rows")
        ax.xaxis.set_major_formatter("{x:.0%}")
        ax.legend(loc="lower center", ncols=2, frameon=False, fontsize="small")
        ax.set_title("Predicted classes", size="medium")

    def _score(self, ax: Any) -> None:
        found = self.diagnosis
        style = ".1%" if found.scoring == "accuracy" else ".3g"
        scores = [found.source_score]
        if found.target_score is None or found.score_interval is None:
            place = {"transform": ax.get_xaxis_transform(), "ha": "center"}
            ax.text(1, 0.5, "not known\nwithout labels", va="center", **place)
        else:
            scores.append(found.target_score)
            ax.vlines(1, *found.score_interval, color=_TARGET)
        for position, score in enumerate(scores):
            ax.plot(position, score, "o", color=(_SOURCE, _TARGET)[position])
            ax.annotate(f"  {score:{style}}", (position, score), va="center")
        ax.set_xticks(
            [0, 1], ["source,\nheld out", f"target,\n{found.n_labeled} labels"]
        )
        ax.set(xlim=(-0.5, 1.8), ylabel=found.scoring)
        ax.set_title("Score", size="medium")

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        X_target: Any,
        max_features: int = 10,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Run ``diagnose_shift``, and plot its findings.

        Parameters
        ----------
        estimator, X, y, X_target
            As in ``diagnose_shift``.
        max_features : int, default=10
            The largest number of columns, and of classes, to show.
        {axes}
        **options
            Other arguments of ``diagnose_shift``, such as ``labeled_target``.

        {returns_display}
        """
        from ..audit._diagnosis.diagnose import diagnose_shift

        check_number("max_features", max_features, at_least=1, integer=True)
        found = diagnose_shift(estimator, X, y, X_target=X_target, **options)
        return cls(found, max_features).plot(ax)


def _name_rows(ax: Any, names: list[Any]) -> None:
    """Label the bars from the top down, with long names cut short."""
    cut = (shortened(name, _LONGEST_NAME) for name in names)
    ax.set_yticks(range(len(names)), map(literal, cut))
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
