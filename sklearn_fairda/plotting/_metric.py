"""What a fair metric ignores, by feature name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg
from sklearn.utils.validation import check_is_fitted

from .._utils.docs import documented
from .._utils.models import feature_names_after, steps_of
from .._utils.params import check_number
from ..distances._fitting import geometry_of, is_metric
from ._canvas import DISPLAY_DOCS, Display, literal

_MOST_DIRECTIONS = 8


@documented(**DISPLAY_DOCS)
@dataclass(eq=False, repr=False)
class FairMetricDisplay(Display):
    """A plot of which features and directions a fair metric ignores.

    The first panel shows how much of each feature is ignored. The second shows the
    directions in which a move adds no distance (free directions), or less distance than
    in others (cheap directions).

    Parameters
    ----------
    feature_names : list of str
        The names of the features to show.
    discounts : ndarray of shape (n_features,)
        How much of each feature is ignored, from 0 (it counts in full) to 1 (it is
        ignored). This is one minus the squared fair distance of a unit step in the
        feature, relative to that of a unit step in the direction that counts most.
    directions : ndarray of shape (n_directions, n_features)
        The free or cheap directions. Each row holds the entries of a unit vector for
        the features that are shown.

    Attributes
    ----------
    {axes_}
    {figure_}
    """

    feature_names: Sequence[str]
    discounts: np.ndarray
    directions: np.ndarray

    def plot(self, ax: Any = None) -> Self:
        """Draw on the two axes in ``ax``, or on a new figure, and return self."""
        rows, columns = (np.arange(n) for n in self.directions.T.shape)
        bars, grid = self._panels(ax, 2, 1.2 + 0.28 * len(rows))
        bars.barh(rows, self.discounts)
        bars.set_yticks(rows, map(literal, self.feature_names))
        bars.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5), xlabel="Share ignored")
        grid.imshow(self.directions.T, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
        for (column, row), value in np.ndenumerate(self.directions):
            if abs(value) >= 0.1:
                color = "white" if abs(value) > 0.6 else "black"
                look = {"ha": "center", "va": "center", "size": "small", "color": color}
                grid.text(column, row, f"{value:.1f}", **look)
        grid.set_xticks(columns, columns + 1)
        grid.set(yticks=[], xlabel="Free or cheap direction")
        return self

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, max_features: int = 12, ax: Any = None
    ) -> Self:
        """Plot the features that a metric ignores most, and up to 8 directions.

        The directions shown are those in which a move adds the least distance.

        Parameters
        ----------
        estimator : fitted fair metric, estimator, pipeline or search
            The plot shows the last step that is a fair metric or has a
            ``fair_metric_``. The feature names come from the steps before it. On a
            table with categories, each level of a category is a feature.
        max_features : int, default=12
            The largest number of features to show.
        {axes}

        {returns_display}
        """
        check_number("max_features", max_features, at_least=1, integer=True)
        check_is_fitted(estimator)
        metric, earlier = _find_metric(steps_of(estimator))
        geometry = geometry_of(metric)
        names = getattr(metric, "feature_names_in_", None)
        if names is None:
            names = feature_names_after(earlier, None, metric.n_features_in_)
        if hasattr(metric, "get_feature_names_out"):  # a level is a feature of its own
            names = metric.get_feature_names_out(names)
        lengths = 1 + (geometry.scales**2 - 1) @ np.square(geometry.directions)
        dearest = geometry.largest_scale or 1
        discounts = 1 - lengths / dearest**2
        shown = np.argsort(-discounts, kind="stable")[:max_features]
        if not (n_cheap := np.sum(geometry.scales < 0.999 * dearest)):
            raise ValueError(
                "The fair metric has no free or cheap direction, so there is nothing "
                "to show. Check that its fit received the side data that it needs, "
                "such as sensitive_features or X_counterfactual."
            )
        cheapest = np.argsort(geometry.scales, kind="stable")[:n_cheap]
        directions = geometry.directions[cheapest]
        free = geometry.scales[cheapest] == 0
        directions[free] = _readable(directions[free])
        return cls(
            [str(names[feature]) for feature in shown],
            discounts[shown],
            directions[:_MOST_DIRECTIONS, shown],
        ).plot(ax)


def _find_metric(steps: list[Any]) -> tuple[Any, list[Any]]:
    """The last metric, and the steps before it."""
    while steps:
        step = steps.pop()
        metric = getattr(step, "fair_metric_", step)
        if is_metric(metric):
            return metric, steps
    raise ValueError(
        "estimator is not a fair metric, and none of its steps has one. Pass a fitted "
        "fair metric, or a model that has a fair_metric_."
    )


def _readable(basis: np.ndarray) -> np.ndarray:
    """Rotate ``basis`` so that a wholly free feature gets a vector of its own."""
    if not len(basis):
        return basis
    rotated = linalg.qr(basis, mode="economic", pivoting=True)[0].T @ basis
    largest = np.take_along_axis(rotated, np.abs(rotated).argmax(1)[:, None], axis=1)
    return rotated * np.sign(largest)
