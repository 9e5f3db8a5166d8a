"""The plot of a shift diagnosis."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._shift.diagnosis import ShiftDiagnosis, diagnose_shift
from .._utils.params import check_number
from .._utils.versioned import Versioned
from ._canvas import axes_for, literal

_SOURCE, _TARGET = "0.65", "C0"
_LONGEST_NAME = 24


@dataclass(eq=False, repr=False)
class ShiftDisplay(Versioned):
    """A plot of how the target differs from the source, and of the effect on a model.

    The panels show the columns that moved, the class shares in both domains, and the
    model's estimated score on the target.

    Parameters
    ----------
    diagnosis : ShiftDiagnosis
        The result of :func:`~sklearn_fairda.audit.diagnose_shift`.
    max_features : int, default=10
        The largest number of columns, and of classes, to show.

    Attributes
    ----------
    ax_ : list of matplotlib Axes
        The three panels. A regressor has no class shares, and so has two panels.
    figure_ : matplotlib Figure
        The figure that holds the panels.
    """

    diagnosis: ShiftDiagnosis
    max_features: int = 10

    def plot(self, ax: Any = None) -> Self:
        """Draw on the axes in ``ax``, or on a new figure, and return the display."""
        check_number("max_features", self.max_features, at_least=1, integer=True)
        panels = [self._columns, self._shares, self._score]
        if self.diagnosis.classes is None:
            del panels[1]
        axes = axes_for(self, ax, len(panels))
        for draw, panel in zip(panels, axes, strict=True):
            draw(panel)
        self.ax_, self.figure_ = axes, axes[0].figure
        return self

    def _columns(self, ax: Any) -> None:
        found = self.diagnosis
        # Those that moved come first, even if noise makes another's change larger.
        names = [*dict.fromkeys([*found.moved_features, *found.feature_changes])]
        names, n_moved = names[: self.max_features], len(found.moved_features)
        rows = np.arange(len(names))
        changes = [found.feature_changes[name] for name in names]
        colors = [_TARGET if row < n_moved else _SOURCE for row in rows]
        ax.bar_label(ax.barh(rows, changes, color=colors), fmt="%.2f", padding=3)
        _name_rows(ax, names)
        ax.set(xlim=(0, 1.15), xticks=[0, 0.5, 1], xlabel="Change; grey may be noise")
        ax.set_title(
            f"{n_moved} of {len(found.feature_changes)} columns moved\n"
            f"overlap {found.overlap:.0%}",
            size="medium",
        )

    def _shares(self, ax: Any) -> None:
        found = self.diagnosis
        before, after = np.asarray(found.source_shares), np.asarray(found.class_shares)
        shown = np.sort(np.argsort(-np.abs(after - before))[: self.max_features])
        rows, is_sure = np.arange(len(shown)), found.correction == "class_shares"
        ax.barh(rows - 0.19, before[shown], 0.38, color=_SOURCE, label="source")
        style = {"color": _TARGET} if is_sure else {"fill": False, "ec": _TARGET}
        ax.barh(rows + 0.19, after[shown], 0.38, label="target, estimated", **style)
        _name_rows(ax, np.asarray(found.classes)[shown].tolist())
        ax.set(ylim=(len(rows) * 1.15 - 0.5, -0.5), xlabel="Share of rows")
        ax.xaxis.set_major_formatter("{x:.0%}")
        ax.legend(loc="lower center", ncols=2, frameon=False, fontsize="small")
        title = (
            "Class shares moved" if is_sure else "Class shares,\nif nothing else moved"
        )
        ax.set_title(title, size="medium")

    def _score(self, ax: Any) -> None:
        found = self.diagnosis
        name, style = ("R²", ".2f") if found.classes is None else ("Accuracy", ".1%")
        (low, high), scores = (
            found.score_interval,
            [found.source_score, found.estimated_score],
        )
        if np.isinf(low):
            low = min(scores) - 0.5
            ax.plot(1, low, "v", color=_TARGET)
            ax.text(1.08, low, "no lower limit", va="center")
        ax.vlines(1, low, high, color=_TARGET)
        ax.scatter([0, 1], scores, color=[_SOURCE, _TARGET], s=60, zorder=3)
        for position, score in enumerate(scores):
            ax.text(position + 0.08, score, format(score, style), va="center")
        ax.set_xticks([0, 1], ["source,\nheld out", "target,\nestimated"])
        ax.set(xlim=(-0.5, 1.8), ylabel=name)
        if found.classes is not None:
            ax.yaxis.set_major_formatter("{x:.1%}")
        advice = f"try correction={found.correction!r}"
        if found.correction == "none":
            advice = "no evidence for a correction"
        ax.set_title(f"{name} of the plain model\n{advice}", size="medium")

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        X_target: Any,
        max_features: int = 10,
        random_state: Any = 0,
        ax: Any = None,
    ) -> Self:
        """Run ``diagnose_shift``, and plot its findings.

        Parameters
        ----------
        estimator, X, y, X_target
            As in ``diagnose_shift``.
        max_features : int, default=10
            The largest number of columns, and of classes, to show.
        random_state : int, RandomState or None, default=0
            As in ``diagnose_shift``.
        ax : sequence of matplotlib Axes, default=None
            The axes to draw on: three for a classifier, and two for a regressor.
            ``None`` creates a new figure.

        Returns
        -------
        ShiftDisplay
            The display, which holds the figure and the plotted values.
        """
        check_number("max_features", max_features, at_least=1, integer=True)
        found = diagnose_shift(
            estimator, X, y, X_target=X_target, random_state=random_state
        )
        return cls(found, max_features).plot(ax)


def _name_rows(ax: Any, names: list[Any]) -> None:
    """Label the bars from the top down, with long names cut short."""
    cut = (
        name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
        for name in map(str, names)
    )
    ax.set_yticks(range(len(names)), map(literal, cut))
    ax.set_ylim(len(names) - 0.5, -0.5)
