"""Accuracy, fairness and stability along a path of regularisation."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._utils.versioned import Versioned
from ..stability import StabilityPath, stability_path
from ._canvas import axes_for, literal


@dataclass(eq=False, repr=False)
class StabilityPathDisplay(Versioned):
    """Plots of accuracy, fairness and stability against the regularisation strength.

    The panels show the accuracy or R², the gap between groups, how much the predictions
    differ between fits on different rows, and the stability bound β. The bound limits
    how much replacing one training row can change the loss.

    The gap is left out if no groups were given, and β is left out if no bound applies
    to the model. The bands show one standard deviation over the fits.

    Parameters
    ----------
    path : StabilityPath
        The result of :func:`~sklearn_fairda.stability.stability_path`.

    Attributes
    ----------
    axes_ : list of matplotlib Axes
        The panels.
    figure_ : matplotlib Figure
        The figure that holds the panels.
    """

    path: StabilityPath

    def plot(self, ax: Any = None) -> Self:
        """Draw on the axes in ``ax``, or on a new figure, and return the display."""
        path, order = self.path, np.argsort(self.path.alphas)
        has_bound = np.isfinite(path.beta).any()
        titles = [
            "Accuracy",
            f"Gap in {path.criterion.replace('_', ' ')}",
            "Share of labels that differ between fits",
        ]
        if path.is_regression:
            titles = [
                "R²",
                "Gap in mean predictions",
                "Difference between fits / sd of y",
            ]
        panels = dict(
            zip(titles, (path.accuracy, path.gap, path.stab_fraction), strict=True)
        )
        panels["Bound β on the change in loss"] = path.beta if has_bound else None
        shown = {name: v[order] for name, v in panels.items() if v is not None}
        self.axes_, alphas = axes_for(self, ax, len(shown), 3.2), path.alphas[order]
        for panel, (name, values) in zip(self.axes_, shown.items(), strict=True):
            fits = values.reshape(len(alphas), -1)
            mean, spread = fits.mean(axis=1), fits.std(axis=1)
            panel.plot(alphas, mean, marker="o")
            panel.fill_between(alphas, mean - spread, mean + spread, alpha=0.2)
            panel.set_title(name, fontsize="medium")
            panel.set_xlabel(literal(path.param_name))
            panel.set_xscale("log" if alphas[0] > 0 else "linear")
        if has_bound:
            self.axes_[-1].set_yscale("log")
        self.figure_ = self.axes_[0].figure
        return self

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, ax: Any = None, **arguments: Any
    ) -> Self:
        """Compute the path and plot it.

        Parameters
        ----------
        estimator : classifier, regressor or pipeline
            The model, which is cloned and fitted many times.
        X, y : array-like
            The rows and their labels.
        ax : sequence of matplotlib Axes, default=None
            The axes to draw on, one for each panel. ``None`` creates a new figure.
        **arguments : dict
            Further keywords for :func:`~sklearn_fairda.stability.stability_path`.

        Returns
        -------
        StabilityPathDisplay
            The display, which holds the figure and the plotted values.
        """
        return cls(stability_path(estimator, X, y, **arguments)).plot(ax)
