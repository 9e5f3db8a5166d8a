"""The result of ``compare_models``, as frames, a plot and a page."""

from dataclasses import astuple, fields
from os import PathLike
from typing import Any

import numpy as np

from ..._utils.params import check_choice, check_flag
from ..._utils.versioned import Versioned
from ...plotting import FrontierDisplay
from ...plotting._canvas import printable
from ...plotting._proxy import show_remaining_auc
from .._decisions.table import ESTIMATE, make_frame
from .page import (
    cautions,
    favourable_outcome,
    findings,
    format_of,
    render_page,
    trade_offs,
)
from .results import Driver, Flip, Results


class ComparisonReport(Versioned):
    """The result of :func:`compare_models`.

    Print it for the scores and the main findings, or call :meth:`to_html` for a page to
    give to a reviewer. A notebook displays it as that page.
    """

    def __init__(self, results: Results) -> None:
        self._results = results

    @property
    def errors(self) -> dict[str, str]:
        """For each model that failed, its first error; a pickle may lose its text."""
        return self._results.with_full_texts().errors

    @property
    def warnings(self) -> dict[str, list[str]]:
        """Each model's distinct warnings, if any; a pickle may lose their texts."""
        return self._results.with_full_texts().warnings

    @property
    def pos_label(self) -> Any:
        """The favourable label, or ``None`` if no single label was taken as that."""
        return self._results.pos_label

    def to_frame(self, *, intervals: bool = False) -> Any:
        """Return the scores, with one row for each model that did not fail.

        Parameters
        ----------
        intervals : bool, default=False
            Whether to add the ends of each score's confidence interval, in columns
            whose names end in ``_low`` and ``_high``.

        Returns
        -------
        pandas.DataFrame
            The scores. The last column, ``fit_seconds``, is the mean time of one fit. A
            score that a model cannot have is NaN, such as the AUC of a model that has
            only ``predict``.
        """
        results, rows = self._results, []
        ends = (
            {"": "value", "_low": "low", "_high": "high"}
            if intervals
            else {"": "value"}
        )
        for name, scores in results.overall.by("model").items():
            values = [getattr(score, end) for score in scores for end in ends.values()]
            seconds = results.scores.first(kind="time", model=name).value
            rows.append([name, *values, seconds])
        columns = [metric + suffix for metric in results.metrics for suffix in ends]
        return make_frame(rows, ["model", *columns, "fit_seconds"]).set_index("model")

    @property
    def differences(self) -> Any:
        """A frame of each model's scores minus the baseline's, with intervals."""
        scores = self._results.scores.where(kind="difference")
        return scores.to_frame("model", "baseline", "metric", *ESTIMATE)

    @property
    def group_rates(self) -> Any:
        """A frame of each group's rates, with their intervals and numbers of rows.

        With several protected attributes, the groups are their combinations.
        """
        scores = self._results.scores.where(
            kind="rate", attribute=self._results.crossed
        )
        return scores.to_frame("model", "group", "metric", *ESTIMATE, "n_rows")

    @property
    def attribute_rates(self) -> Any:
        """Like ``group_rates``, for each attribute alone and then for all combined."""
        return self._results.scores.attribute_rates()

    @property
    def disparities(self) -> Any:
        """A frame of the ratios and gaps between groups, with limits and verdicts."""
        return self._results.scores.disparities()

    @property
    def verdicts(self) -> dict[str, str]:
        """Each model's worst verdict on the limits: pass, undecided or fail."""
        return self._results.verdicts

    @property
    def drivers(self) -> Any:
        """A frame of how far shuffling a column narrows an attribute's widest gap."""
        return self._listed("drivers", Driver)

    @property
    def audits(self) -> Any:
        """A frame of each model's audit and certificates, or why they are missing."""
        found = self._results.audits
        columns = list(dict.fromkeys(key for audit in found.values() for key in audit))
        rows = [[name, *map(audit.get, columns)] for name, audit in found.items()]
        return make_frame(rows, ["model", *columns]).set_index("model")

    @property
    def proxies(self) -> dict[Any, float] | None:
        """The strength of each proxy, or ``None`` if proxies were not searched for."""
        return self._results.proxies

    @property
    def remaining_auc(self) -> dict[Any, float]:
        """With variants from a ``ProxySwap``, its ``remaining_auc_``; else empty."""
        return self._results.remaining_auc

    @property
    def record(self) -> dict[str, Any]:
        """The run's time, versions, settings, models, seeds and data fingerprints."""
        return self._results.record

    @property
    def flips(self) -> Any:
        """A frame of the first ``max_flips`` rows that flip, for each model.

        A row flips if the model's prediction for one of its variants is different.
        """
        return self._listed("flips", Flip)

    def _listed(self, notes: str, kind: type) -> Any:
        models = self._results.models.items()
        rows = [
            [k, *astuple(each)] for k, own in models for each in getattr(own, notes)
        ]
        return make_frame(rows, ["model", *(field.name for field in fields(kind))])

    @property
    def flipped_rows(self) -> dict[str, np.ndarray]:
        """For each model, the positions in ``X`` of all the rows that flip."""
        models = self._results.models
        return {name: notes.flipped_rows for name, notes in models.items()}

    def plot(
        self, x: str | None = None, y: str | None = None, *, ax: Any = None
    ) -> FrontierDisplay:
        """Plot the models by two scores, with their confidence intervals.

        Parameters
        ----------
        x, y : str, default=None
            The columns of :meth:`to_frame` for the two axes. By default, classifiers
            with groups are drawn by their ratio between groups and their AUC, unless
            there are variants and no limit. Otherwise ``x`` is the first of these that
            was measured: consistency, worst-group accuracy, the target's accuracy or
            R², the gap between groups, accuracy, and the mean absolute error. ``y`` is
            then balanced accuracy, or R² for regressors.
        ax : matplotlib Axes, default=None
            The axes to draw on. ``None`` creates a new figure.

        Returns
        -------
        FrontierDisplay
            The display, which holds the figure and the plotted values.
        """
        results = self._results
        if not results.models:
            raise ValueError(
                "Every model failed, so there is nothing to plot. The errors are: "
                f"{results.errors}"
            )
        first_x, first_y = trade_offs(results)[0]
        if y is None and x not in (None, first_x):
            y = "r2" if results.classes is None else "balanced_accuracy"
        x, y = first_x if x is None else x, first_y if y is None else y
        check_choice("x", x, results.metrics)
        check_choice("y", y, results.metrics)
        across, up = (
            np.transpose([(s.value, s.low, s.high) for s in scores])
            for scores in (results.overall.where(metric=metric) for metric in (x, y))
        )
        formats = format_of(results, x), format_of(results, y)
        display = FrontierDisplay(
            across[0],
            up[0],
            names=list(results.models),
            x_name=formats[0].title,
            y_name=formats[1].title,
            x_error=np.abs(across[1:] - across[0]),
            y_error=np.abs(up[1:] - up[0]),
            limits=[
                (each.title, limit)
                for metric, each in zip((x, y), formats, strict=True)
                for limit in results.scores.where(
                    kind="disparity", metric=metric.removeprefix("group_")
                ).distinct("limit")
            ],
            lower_is_better=[each.title for each in formats if each.lower_is_better],
        ).plot(ax)
        from matplotlib.ticker import PercentFormatter

        axes = display.ax_.xaxis, display.ax_.yaxis
        for axis, each in zip(axes, formats, strict=True):
            if each.unit == "share":
                axis.set_major_formatter(PercentFormatter(xmax=1))
        if "consistency" in (x, y):
            show_remaining_auc(display.ax_, results.remaining_auc)
        return display

    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        *,
        title: str = "Model comparison",
        quote_messages: bool = False,
    ) -> str:
        """Make the report into one HTML page, which runs no script and loads nothing.

        It quotes no row and no cell of your data, unless you set ``max_flips`` or
        ``quote_messages``.

        Parameters
        ----------
        path : str or path, default=None
            The file to write, in UTF-8. With ``None``, no file is written.
        title : str, default="Model comparison"
            The heading of the page.
        quote_messages : bool, default=False
            Whether to show the texts of errors and warnings, and not only their types.
            An encoder's error, for example, lists the values that it rejects.

        Returns
        -------
        str
            The HTML of the page.
        """
        check_flag("quote_messages", quote_messages)
        results = self._results.with_full_texts() if quote_messages else self._results
        return render_page(results, self.plot, title, path=path)

    def _repr_html_(self) -> str:
        return render_page(
            self._results, self.plot, "Model comparison", standalone=False
        )

    def __repr__(self) -> str:
        results = self._results
        lines = [
            self.to_frame().round(3).T.to_string(),
            favourable_outcome(results),
            *findings(results),
            *cautions(results),
        ]
        return printable("\n".join(filter(None, lines)))
