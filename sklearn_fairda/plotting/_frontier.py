"""The trade-off between two scores of a search."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import cycle
from textwrap import fill
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._utils.docs import documented
from ..model_selection._refit import mean_test_scores
from ._canvas import DISPLAY_DOCS, Display, add_legend, literal, printable

_MOST_NAMED = 12
_SCORES = """
    x, y : str, default="consistency" and "accuracy"
        The keys, in the search's ``scoring``, of the two scores to plot.
"""


@documented(**DISPLAY_DOCS, scores=_SCORES)
@dataclass(eq=False, repr=False)
class FrontierDisplay(Display):
    """A scatter plot of candidate models by two scores, with their Pareto frontier.

    The frontier is a line through the candidates that no other candidate beats on both
    scores. Higher scores are taken to be better, as with every scorer.

    If there are at most 12 candidates, the legend names them all. Otherwise it names
    the chosen candidate and those on the frontier, up to 12 in all.

    Parameters
    ----------
    x, y : ndarray of shape (n_candidates,)
        The two scores of each candidate. Candidates with a NaN score are left out.
    names : list of str
        The name of each candidate.
    x_name, y_name : str
        The labels of the axes.
    x_error, y_error : ndarray of shape (n_candidates,) or (2, n_candidates)
        Optional lengths of the error bars. With two rows, these are the lengths below
        and above each score.
    chosen : int, default=None
        The index of the candidate to mark with a circle.
    limits : list of (str, float), default=()
        Limits to draw as dotted lines. Each is a pair of an axis label (``x_name`` or
        ``y_name``) and a value.
    lower_is_better : collection of str, default=()
        The axis labels of the scores, if any, for which lower is better.

    Attributes
    ----------
    frontier_ : ndarray of int
        The indices of the candidates on the frontier, in order of increasing ``x``.
    {ax_}
    {figure_}
    """

    x: np.ndarray
    y: np.ndarray
    _: KW_ONLY
    names: Sequence[str]
    x_name: str
    y_name: str
    x_error: np.ndarray | None = None
    y_error: np.ndarray | None = None
    chosen: int | None = None
    limits: Sequence[tuple[str, float]] = ()
    lower_is_better: Sequence[str] = ()

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, or on a new figure, and return the display."""
        ax = self._panel(ax)
        x, y = np.asarray(self.x, dtype=float), np.asarray(self.y, dtype=float)
        shown = np.flatnonzero(np.isfinite(x + y))
        u, v = (
            -scores if name in self.lower_is_better else scores
            for scores, name in ((x, self.x_name), (y, self.y_name))
        )
        self.frontier_ = np.array(
            [
                i
                for i in shown[np.argsort(x[shown], kind="stable")]
                if not np.any((u >= u[i]) & (v >= v[i]) & ((u > u[i]) | (v > v[i])))
            ],
            dtype=int,
        )
        ax.plot(x[self.frontier_], y[self.frontier_], color="0.75", zorder=1)
        named = shown.tolist()
        if len(named) > _MOST_NAMED:
            first = [self.chosen] * (self.chosen in named) + self.frontier_.tolist()
            named = list(dict.fromkeys(first))[:_MOST_NAMED]
            rest = np.setdiff1d(shown, named)
            ax.scatter(x[rest], y[rest], color="0.7", s=12)
        handles = [
            ax.errorbar(
                x[i],
                y[i],
                xerr=_arms(self.x_error, i),
                yerr=_arms(self.y_error, i),
                fmt=marker,
                elinewidth=0.9,
            )[0]
            for i, marker in zip(named, cycle("osD^v<P"))
        ]
        labels = [fill(printable(self.names[i]), 32, max_lines=4) for i in named]
        if self.chosen is not None:
            ring = {"s": 260, "facecolor": "none", "edgecolor": "black", "zorder": 3}
            handles.append(ax.scatter(x[self.chosen], y[self.chosen], **ring))
            labels.append("chosen")
        for name, limit in self.limits:
            if draw := {self.x_name: ax.axvline, self.y_name: ax.axhline}.get(name):
                handles.append(draw(limit, color="0.3", linestyle=":"))
                labels.append(f"limit on {name}")
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        add_legend(ax, handles, labels, markerscale=0.8, **beside)
        ax.set(xlabel=literal(self.x_name), ylabel=literal(self.y_name))
        return self

    @classmethod
    def from_cv_results(
        cls,
        cv_results: Mapping[str, Any],
        *,
        x: str = "consistency",
        y: str = "accuracy",
        ax: Any = None,
    ) -> Self:
        """Plot the mean test scores of a search's candidates.

        The error bars show one standard deviation over the folds.

        Parameters
        ----------
        cv_results : dict or frame
            The ``cv_results_`` of a search with several scorers.
        {scores}
        {ax}

        {returns_display}
        """
        return cls._of(cv_results, x, y).plot(ax)

    @classmethod
    def from_estimator(
        cls, search: Any, *, x: str = "consistency", y: str = "accuracy", ax: Any = None
    ) -> Self:
        """Plot a fitted search's candidates, and mark its choice and its limits.

        In other respects this is the same as :meth:`from_cv_results`.

        Parameters
        ----------
        search : fitted search
            A search with several scorers, such as a ``GridSearchCV`` with
            ``refit=best_within(...)``.
        {scores}
        {ax}

        {returns_display}
        """
        check_is_fitted(search, "cv_results_", msg="search must be a fitted search.")
        limits = [
            limit
            for side in ("at_least", "at_most")
            for limit in getattr(search.refit, side, {}).items()
        ]
        chosen = getattr(search, "best_index_", None)
        return cls._of(search.cv_results_, x, y, chosen=chosen, limits=limits).plot(ax)

    @classmethod
    def _of(cls, cv_results: Mapping[str, Any], x: str, y: str, **marks: Any) -> Self:
        return cls(
            mean_test_scores(cv_results, x),
            mean_test_scores(cv_results, y),
            names=[_describe(params) for params in cv_results["params"]],
            x_name=x,
            y_name=y,
            x_error=np.asarray(cv_results[f"std_test_{x}"]),
            y_error=np.asarray(cv_results[f"std_test_{y}"]),
            **marks,
        )


def _describe(params: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key.split('__')[-1]}={format(value, '.3g' * isinstance(value, float))}"
        for key, value in params.items()
    )


def _arms(errors: np.ndarray | None, candidate: int) -> np.ndarray | None:
    return None if errors is None else np.asarray(errors)[..., [candidate]]
