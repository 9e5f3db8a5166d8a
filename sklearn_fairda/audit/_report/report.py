"""The result of ``compare_models``, as frames, a plot and a page."""

from dataclasses import astuple, fields, replace
from os import PathLike
from typing import Any

import numpy as np

from ..._utils.docs import documented
from ..._utils.params import check_choice, check_flag
from ...plotting import FrontierDisplay
from ...plotting._canvas import DISPLAY_DOCS
from ...plotting._proxy import show_remaining_auc
from .._decisions.scores import GROUP_FRAMES, GroupResult
from .._page.table import ESTIMATE, make_frame
from . import page
from .results import Driver, Flip, Results


@documented(group_frames=GROUP_FRAMES, **DISPLAY_DOCS)
class ComparisonReport(GroupResult):
    """The result of :func:`compare_models`.

    Print it for the scores and the main findings, or call :meth:`to_html` for a page to
    give to a reviewer. A notebook displays it as that page.

    Attributes
    ----------
    verdicts : dict of str to str
        Each model's worst verdict on the limits: pass, undecided or fail.
    {group_frames}
    group_rates : pandas.DataFrame
        The part of ``attribute_rates`` for all attributes combined.
    differences : pandas.DataFrame
        Each model's scores minus the baseline's, with intervals.
    drivers : pandas.DataFrame
        How far shuffling a column narrows each attribute's widest gap.
    audits : pandas.DataFrame
        Each model's audit and certificates, or why they are missing.
    flipped_rows : dict of str to ndarray
        For each model, the positions in ``X`` of the rows that flip, which means that
        one of their variants gets another prediction.
    flips : pandas.DataFrame
        The first ``max_flips`` of those rows, for each model.
    proxies : dict or None
        The strength of each proxy, or ``None`` if proxies were not searched for.
    remaining_auc : dict
        With variants from a ``ProxySwap``, its ``remaining_auc_``.
    pos_label : label or None
        The favourable label, if a single label was taken as that.
    record : dict
        The run's time, versions, settings, models, seeds and data fingerprints.
    errors, warnings : dict
        The first error of each model that failed, and each model's distinct warnings.
        A pickle keeps only the types of those that may quote data.
    """

    _TEMPLATE, _TITLE = "_report/page.html", "Model comparison"

    def __init__(
        self, results: Results, errors: dict[str, str], warnings: dict[str, list[str]]
    ) -> None:
        self._results, self._scores = results, results.scores
        self.errors, self.warnings = errors, warnings
        self.verdicts, self.pos_label = results.verdicts, results.pos_label
        self.proxies, self.remaining_auc = results.proxies, results.remaining_auc
        self.flipped_rows = {k: own.flipped_rows for k, own in results.models.items()}
        self.record = results.record

    def __getstate__(self) -> dict[str, Any]:
        plain = {"errors": self._results.errors, "warnings": self._results.warnings}
        return super().__getstate__() | plain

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
        results, rows, ends = self._results, [], {"": "value"}
        if intervals:
            ends |= {"_low": "low", "_high": "high"}
        for name, scores in results.overall.by("model").items():
            values = [getattr(score, end) for score in scores for end in ends.values()]
            seconds = results.scores.first(kind="time", model=name).value
            rows.append([name, *values, seconds])
        columns = [metric + suffix for metric in results.metrics for suffix in ends]
        return make_frame(rows, ["model", *columns, "fit_seconds"]).set_index("model")

    @property
    def group_rates(self) -> Any:
        rates = self._scores.where(kind="rate")
        crossed = rates.where(attribute=rates[-1].attribute) if rates else rates
        return crossed.to_frame("model", "group", "metric", *ESTIMATE, "n_rows")

    @property
    def differences(self) -> Any:
        scores = self._scores.where(kind="difference")
        return scores.to_frame("model", "baseline", "metric", *ESTIMATE)

    @property
    def audits(self) -> Any:
        found = self._results.audits
        columns = list(dict.fromkeys(key for audit in found.values() for key in audit))
        rows = [[name, *map(audit.get, columns)] for name, audit in found.items()]
        return make_frame(rows, ["model", *columns]).set_index("model")

    @property
    def drivers(self) -> Any:
        return self._frame_of("drivers", Driver)

    @property
    def flips(self) -> Any:
        return self._frame_of("flips", Flip)

    def _frame_of(self, notes: str, kind: type) -> Any:
        models = self._results.models.items()
        rows = [[k, *astuple(row)] for k, own in models for row in getattr(own, notes)]
        return make_frame(rows, ["model", *(field.name for field in fields(kind))])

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
        {ax}

        {returns_display}
        """
        results = self._results
        if not results.models:
            raise ValueError(
                "Every model failed, so there is nothing to plot. The errors are: "
                f"{results.errors}"
            )
        first_x, first_y = page.trade_offs(results)[0]
        if y is None and x not in (None, first_x):
            y = "r2" if results.classes is None else "balanced_accuracy"
        x, y = first_x if x is None else x, first_y if y is None else y
        check_choice("x", x, results.metrics)
        check_choice("y", y, results.metrics)
        across, up = (
            np.transpose([(s.value, s.low, s.high) for s in scores])
            for scores in (results.overall.where(metric=metric) for metric in (x, y))
        )
        formats = page.format_of(results, x), page.format_of(results, y)
        limited = [s for s in self._scores if s.limit is not None]
        limits = {f"group_{s.metric}": s.limit or 0.0 for s in limited}
        display = FrontierDisplay(
            across[0],
            up[0],
            names=list(results.models),
            x_name=formats[0].title,
            y_name=formats[1].title,
            x_error=np.abs(across[1:] - across[0]),
            y_error=np.abs(up[1:] - up[0]),
            limits=[
                (each.title, limits[metric])
                for metric, each in zip((x, y), formats, strict=True)
                if metric in limits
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
        title: str | None = _TITLE,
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
        if not quote_messages:
            return super().to_html(path, title=title)
        full = replace(self._results, errors=self.errors, warnings=self.warnings)
        return type(self)(full, full.errors, full.warnings).to_html(path, title=title)

    def _context(self) -> dict[str, Any]:
        return page.page_context(self._results, self.plot)

    def _lines(self) -> list[str]:
        return [
            self.to_frame().round(3).T.to_string(),
            page.favourable_outcome(self._results),
            *page.findings(self._results),
            *page.cautions(self._results),
        ]
