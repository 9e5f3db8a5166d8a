"""Accuracy, fairness and stability along a path of regularisation."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._utils.docs import documented
from ..stability import StabilityPath, stability_path
from ._canvas import DISPLAY_DOCS, Display, literal


@documented(**DISPLAY_DOCS)
@dataclass(eq=False, repr=False)
class StabilityPathDisplay(Display):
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
    {axes_}
    {figure_}
    """

    path: StabilityPath

    def plot(self, ax: Any = None) -> Self:
        """Draw on the axes in ``ax``, or on a new figure, and return the display."""
        path, order = self.path, np.argsort(self.path.alphas)
        has_bound = np.isfinite(path.beta).any()
        score, gap = "Accuracy", f"Gap in {path.criterion.replace('_', ' ')}"
        spread = "Share of labels that differ between fits"
        if path.is_regression:
            score, gap = "R²", "Gap in mean predictions"
            spread = "Difference between fits / sd of y"
        panels = {score: path.accuracy, gap: path.gap, spread: path.stab_fraction}
        panels["Bound β on the change in loss"] = path.beta if has_bound else None
        shown = {name: v[order] for name, v in panels.items() if v is not None}
        axes, alphas = self._panels(ax, len(shown), 3.2), path.alphas[order]
        for panel, (name, values) in zip(axes, shown.items(), strict=True):
            fits = values.reshape(len(alphas), -1)
            mean, sd = fits.mean(axis=1), fits.std(axis=1)
            panel.plot(alphas, mean, marker="o")
            panel.fill_between(alphas, mean - sd, mean + sd, alpha=0.2)
            panel.set_title(name, fontsize="medium")
            panel.set_xlabel(literal(path.param_name))
            panel.set_xscale("log" if alphas[0] > 0 else "linear")
        if has_bound:
            axes[-1].set_yscale("log")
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
        {axes}
        **arguments : dict
            Further keywords for :func:`~sklearn_fairda.stability.stability_path`.

        {returns_display}
        """
        return cls(stability_path(estimator, X, y, **arguments)).plot(ax)
