"""The columns that stand in for the protected ones."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from textwrap import fill
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._utils.docs import documented
from .._utils.models import steps_of
from .._utils.params import check_number
from ._canvas import DISPLAY_DOCS, Display, add_legend, literal


@documented(**DISPLAY_DOCS)
@dataclass(eq=False, repr=False)
class ProxyDisplay(Display):
    """A bar chart of how strongly each column reveals the protected columns.

    Parameters
    ----------
    strengths : dict of column to float
        For each column, the share of a protected attribute's variance that it explains.
    proxies : collection of columns, default=None
        The columns that count as proxies, and that the variants therefore change. The
        other columns are drawn in grey. ``None`` means all the columns.
    remaining_auc : dict of column to float, default=None
        How well the grey columns together predict each protected column. It is shown
        as the title, since weak columns can add up to a strong proxy.

    Attributes
    ----------
    {ax_}
    {figure_}
    """

    strengths: Mapping[Any, float]
    proxies: Collection[Any] | None = None
    remaining_auc: Mapping[Any, float] | None = None

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, or on a new figure, and return the display."""
        rows = np.arange(len(self.strengths))
        ax = self._panel(ax, height=1.4 + 0.28 * len(rows))
        swapped = self.strengths if self.proxies is None else self.proxies
        kinds = ["proxy" if k in swapped else "left alone" for k in self.strengths]
        colors = ["C0" if kind == "proxy" else "0.75" for kind in kinds]
        bars = ax.barh(rows, list(self.strengths.values()), color=colors)
        ax.bar_label(bars, fmt="%.2f", padding=3, size="small")
        if "left alone" in kinds:
            handles = dict(zip(kinds, bars, strict=True))
            at = {"loc": "lower right", "frameon": False}
            add_legend(ax, list(handles.values()), list(handles), **at)
        ax.set_yticks(rows, map(literal, self.strengths))
        ax.set(xlim=(0, 1), ylim=(max(len(rows), 1) - 0.5, -0.5))
        ax.set_xlabel("Share of a protected attribute's variance explained")
        show_remaining_auc(ax, self.remaining_auc or {})
        return self

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, max_features: int = 12, ax: Any = None
    ) -> Self:
        """Plot the proxies first, followed by the strongest other columns.

        Parameters
        ----------
        estimator : fitted ProxySwap, estimator, pipeline or search
            A fitted ``ProxySwap``, or a model that has fitted one, as fair boosting
            does.
        max_features : int, default=12
            The largest number of columns to show.
        {ax}

        {returns_display}
        """
        check_number("max_features", max_features, at_least=1, integer=True)
        check_is_fitted(estimator)
        swap = _find_swap(estimator)
        shown = list({**swap.proxies_, **swap.strengths_}.items())[:max_features]
        return cls(dict(shown), list(swap.proxies_), swap.remaining_auc_).plot(ax)


def show_remaining_auc(ax: Any, remaining_auc: Mapping[Any, float]) -> None:
    """Say in the title how well the columns that a swap leaves alone reveal a group."""
    if known := [
        f"{name} with an AUC of {auc:.2f}"
        for name, auc in remaining_auc.items()
        if not np.isnan(auc)
    ]:
        title = f"The columns that the variants leave alone predict {', '.join(known)}"
        ax.set_title(fill(literal(title), 60), size="medium")


def _find_swap(estimator: Any) -> Any:
    """The fitted ``ProxySwap`` that is ``estimator``, or that it or a step holds."""
    outermost = getattr(estimator, "best_estimator_", estimator)
    for holder in [*reversed(steps_of(estimator)), outermost]:
        fitted = getattr(holder, "proxy_swap_", None)
        for swap in (fitted, getattr(holder, "counterfactuals", None), holder):
            if hasattr(swap, "strengths_"):
                return swap
    raise ValueError(
        "No fitted ProxySwap was found in estimator. Pass a fitted ProxySwap, or a "
        "model that has fitted one, such as FairBoostingClassifier."
    )
