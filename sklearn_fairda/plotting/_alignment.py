"""The domains before and after a model has aligned them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.decomposition import PCA
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from .._data.encoder import RowEncoder
from .._data.groups import check_groups
from .._data.rows import count_rows, dense, stack_rows, take_rows
from .._data.side_data import target_domains
from .._data.table import needs_view
from .._utils.docs import documented
from .._utils.models import last_step, require_method
from .._utils.params import check_number
from ._canvas import DISPLAY_DOCS, Display, add_legend


@documented(**DISPLAY_DOCS)
@dataclass(eq=False, repr=False)
class AlignmentDisplay(Display):
    """Scatter plots of the domains, before and after a model's ``transform``.

    Use it to see whether a model has brought the source and the target, or several
    groups, closer together. The plots have only two dimensions, so domains that overlap
    in them can still differ in other directions.

    Parameters
    ----------
    before, after : dict of str to ndarray of shape (n_points, 2)
        The points of each domain, by its name, before and after ``transform``.

    Attributes
    ----------
    {axes_}
    {figure_}
    """

    before: Mapping[Any, np.ndarray]
    after: Mapping[Any, np.ndarray]

    def plot(self, ax: Any = None) -> Self:
        """Draw on the two axes in ``ax``, or on a new figure, and return self."""
        axes = self._panels(ax, 2)
        panels = {"Before: input": self.before, "After: representation": self.after}
        for panel, (title, domains) in zip(axes, panels.items(), strict=True):
            handles = [panel.scatter(*v.T, s=9, alpha=0.5) for v in domains.values()]
            panel.set_title(title, fontsize="medium")
            panel.set(xticks=[], yticks=[])
        add_legend(axes[-1], handles, list(self.after), markerscale=2)
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        X_target: Any = None,
        *,
        sensitive_features: Any = None,
        max_points: int = 500,
        ax: Any = None,
    ) -> Self:
        """Plot the input and the output of the last step's ``transform``.

        Each panel shows the first two principal components of all its points.

        Parameters
        ----------
        estimator : fitted estimator, pipeline or search
            A model whose last step has ``transform``, as our networks and fair metrics
            do.
        X : array-like
            The source rows.
        X_target : array-like or tuple of them, default=None
            The target rows. A tuple holds several target domains.
        sensitive_features : array-like, default=None
            The group of each row of ``X``. Pass it instead of ``X_target``, to show the
            groups as the domains.
        max_points : int, default=500
            The largest number of rows to show for each domain. They are taken at evenly
            spaced positions.
        {axes}

        {returns_display}
        """
        check_number("max_points", max_points, at_least=2, integer=True)
        check_is_fitted(estimator)
        before, after = {}, {}
        for name, rows in _domains(X, X_target, sensitive_features).items():
            n_rows = count_rows(rows)
            shown = np.linspace(0, n_rows - 1, min(n_rows, max_points), dtype=int)
            model, before[name] = last_step(estimator, take_rows(rows, shown))
            transform = require_method(model, ("transform",), cls.__name__)
            after[name] = transform(before[name])
        return cls(_in_plane(before), _in_plane(after)).plot(ax)


def _domains(X: Any, X_target: Any, sensitive_features: Any) -> dict[Any, Any]:
    if (X_target is None) == (sensitive_features is None):
        raise ValueError("Pass either X_target or sensitive_features, and not both.")
    if targets := target_domains(X_target):
        names = [f"target {number + 1}" for number in range(len(targets))]
        names = names if len(targets) > 1 else ["target"]
        return {"source": X} | dict(zip(names, targets, strict=True))
    groups = check_groups(sensitive_features, count_rows(X))
    return {
        label: take_rows(X, np.flatnonzero(groups.codes == code))
        for code, label in enumerate(groups.labels)
    }


def _in_plane(domains: dict[Any, Any]) -> dict[Any, np.ndarray]:
    blocks = list(domains.values())
    if any(map(needs_view, blocks)):
        encoder = RowEncoder.fit(stack_rows(blocks))
        blocks = [encoder.encode(rows) for rows in blocks]
    blocks = [check_array(rows, accept_sparse="csr", allow_nd=True) for rows in blocks]
    blocks = [rows.reshape(rows.shape[0], -1) for rows in blocks]  # images
    rows = dense(stack_rows(blocks))
    # A column of zeros gives a single feature its second axis.
    points = PCA(2, random_state=0).fit_transform(np.pad(rows, [(0, 0), (0, 1)]))
    ends = np.cumsum([block.shape[0] for block in blocks])
    return dict(zip(domains, np.split(points, ends[:-1]), strict=True))
