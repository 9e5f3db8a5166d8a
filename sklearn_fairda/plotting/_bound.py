"""The terms of a bound on target error."""

from collections.abc import Callable
from dataclasses import dataclass
from textwrap import fill
from typing import Any, Self

from .._utils.docs import documented
from ..bounds import TargetErrorBound, transductive_bound
from ._canvas import DISPLAY_DOCS, Display, literal


@documented(**DISPLAY_DOCS)
@dataclass(eq=False, repr=False)
class BoundDisplay(Display):
    """A bar chart of the terms of a bound on the target error.

    The terms add up to a bound on the root mean squared error. Terms that rest on an
    assumption, and were not measured, are hatched.

    Parameters
    ----------
    bound : TargetErrorBound
        The result of a function in :mod:`sklearn_fairda.bounds`.

    Attributes
    ----------
    {ax_}
    {figure_}
    """

    bound: TargetErrorBound

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, or on a new figure, and return the display."""
        ax = self._panel(ax, height=2.6)
        if self.bound.reason is not None:
            ax.text(0.5, 0.5, fill(literal(self.bound), 60), ha="center", va="center")
            ax.set_axis_off()
            return self
        total = 0.0
        for name, term in self.bound.terms.items():
            assumed = name in self.bound.assumed
            label = name.replace("_", " ") + " (assumed)" * assumed
            look = {"facecolor": "white", "hatch": "//"} if assumed else {}
            bar = ax.barh(label, term, left=total, color="C0", edgecolor="C0", **look)
            ax.bar_label(bar, [f"{term:.3g}"], padding=3)
            total += term
        ax.bar_label(ax.barh("sum", total, color="0.4"), [f"{total:.3g}"], padding=3)
        ax.set_title(f"Target MSE ≤ {self.bound.value:.3g}", fontsize="medium")
        ax.set(xlabel="Root mean squared error", xlim=(0, 1.15 * total or 1))
        ax.invert_yaxis()
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        X_target: Any,
        *,
        bound: Callable[..., TargetErrorBound] = transductive_bound,
        ax: Any = None,
        **arguments: Any,
    ) -> Self:
        """Compute a bound and plot its terms.

        Parameters
        ----------
        estimator : fitted regressor
            The model whose error is bounded.
        X, y, X_target : array-like
            The source rows, their responses and the target rows, which are passed to
            ``bound``.
        bound : callable, default=transductive_bound
            The function in :mod:`sklearn_fairda.bounds` that computes the bound.
        {ax}
        **arguments : dict
            Further keywords for ``bound``, such as ``assumed_roughness``.

        {returns_display}
        """
        return cls(bound(estimator, X, y, X_target, **arguments)).plot(ax)
