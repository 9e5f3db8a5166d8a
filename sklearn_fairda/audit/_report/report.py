"""The result of ``compare_models``, as frames, a plot and a page."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.extras import import_extra
from ..._utils.intervals import Estimate
from ..._utils.params import check_choice
from ..._utils.versioned import Versioned
from ...plotting import FrontierDisplay
from ...plotting._canvas import printable
from .columns import Column
from .limits import overall
from .page import Page

_RATE = ["group", "metric", "value", "low", "high", "n_rows"]
_ACROSS = ("consistency", "worst_group_accuracy", "target_accuracy", "target_r2")


@dataclass(eq=False)
class ModelResult(Versioned):
    """One model's part of a report; the tuples end the rows of the report's frames."""

    figures: dict[str, Estimate]
    fit_seconds: float = 0.0
    group_rates: dict[Any, dict[str, tuple[Any, ...]]] = field(default_factory=dict)
    flips: list[tuple[Any, ...]] = field(default_factory=list)
    flipped_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))
    # These have plain defaults, since a stored report may lack them.
    n_varied: int = 0
    attribute_rates: tuple[tuple[str, dict[Any, Any]], ...] = ()
    disparities: tuple[tuple[Any, ...], ...] = ()
    differences: Mapping[str, Estimate] | None = None
    audit: Mapping[str, Any] | None = None
    degenerate: str | None = None

    @property
    def verdict(self) -> str | None:
        """The worst of the verdicts on the limits."""
        return overall([row[-1] for row in self.disparities])

    @property
    def rates(self) -> dict[str, dict[Any, Any]]:
        """The rates by attribute and group."""
        return dict(self.attribute_rates) or {"group": self.group_rates}


class ComparisonReport(Versioned):
    """The result of :func:`compare_models`.

    Print it for the scores and the main findings, or call :meth:`to_html` for a page to
    give to a reviewer. A notebook displays it as that page.

    Attributes
    ----------
    errors : dict of str to str
        For each model that failed, its first error.
    warnings : dict of str to list of str
        For each model that raised warnings, the distinct ones.
    """

    def __init__(
        self,
        results: dict[str, ModelResult],
        errors: dict[str, str],
        warnings: dict[str, list[str]],
        facts: dict[str, Any],
    ) -> None:
        self._results = results
        self.errors = errors
        self.warnings = warnings
        self._facts = facts

    @property
    def _metrics(self) -> list[str]:
        return next((list(result.figures) for result in self._results.values()), [])

    def _column(self, name: str) -> Column:
        facts = self._facts
        return Column.of(name, facts["classes"] is None, facts.get("custom", ()))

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
        ends = ["", "_low", "_high"] if intervals else [""]
        columns = [metric + end for metric in self._metrics for end in ends]
        rows = [
            (name, *np.array([*r.figures.values()])[:, : len(ends)].flat, r.fit_seconds)
            for name, r in self._results.items()
        ]
        return _frame(rows, [*columns, "fit_seconds"]).set_index("model")

    @property
    def differences(self) -> Any:
        """A frame of each model's scores minus the baseline's, with intervals."""
        rows = [
            (name, self._facts["baseline"], metric, *estimate)
            for name, result in self._results.items()
            for metric, estimate in (result.differences or {}).items()
        ]
        return _frame(rows, ["baseline", "metric", "value", "low", "high"])

    @property
    def group_rates(self) -> Any:
        """A frame of each group's rates, with their intervals and numbers of rows.

        With several protected attributes, the groups are their combinations.
        """
        rows = [
            (name, group, metric, *rate)
            for name, result in self._results.items()
            for group, rates in result.group_rates.items()
            for metric, rate in rates.items()
        ]
        return _frame(rows, _RATE)

    @property
    def attribute_rates(self) -> Any:
        """Like ``group_rates``, for each attribute alone and then for all combined."""
        rows = [
            (name, attribute, group, metric, *rate)
            for name, result in self._results.items()
            for attribute, table in result.rates.items()
            for group, rates in table.items()
            for metric, rate in rates.items()
        ]
        return _frame(rows, ["attribute", *_RATE])

    @property
    def disparities(self) -> Any:
        """A frame of the ratios and gaps between groups, with limits and verdicts."""
        rows = [(n, *row) for n, r in self._results.items() for row in r.disparities]
        what = ["attribute", "constraint", "measure"]
        return _frame(rows, [*what, "value", "low", "high", "limit", "verdict"])

    @property
    def verdicts(self) -> dict[str, str]:
        """Each model's worst verdict on the limits: pass, undecided or fail."""
        return {name: r.verdict for name, r in self._results.items() if r.verdict}

    @property
    def audits(self) -> Any:
        """A frame of each model's audit and certificates, or why they are missing."""
        found = {name: r.audit for name, r in self._results.items() if r.audit}
        columns = list(dict.fromkeys(key for audit in found.values() for key in audit))
        rows = [(name, *map(audit.get, columns)) for name, audit in found.items()]
        return _frame(rows, columns).set_index("model")

    @property
    def proxies(self) -> dict[Any, float] | None:
        """The strength of each proxy, or ``None`` if proxies were not searched for."""
        return self._facts.get("proxies")

    @property
    def record(self) -> dict[str, Any]:
        """The run's time, versions, settings, models, seeds and data fingerprints."""
        return self._facts.get("record", {})

    @property
    def flips(self) -> Any:
        """A frame of the first ``max_flips`` rows that flip, for each model.

        A row flips if the model's prediction for one of its variants is different.
        """
        rows = [(n, *row) for n, r in self._results.items() for row in r.flips]
        columns = ["row", "original", "change", "label", "answer", "answer_after"]
        return _frame(rows, columns)

    @property
    def flipped_rows(self) -> dict[str, np.ndarray]:
        """For each model, the positions in ``X`` of all the rows that flip."""
        return {name: result.flipped_rows for name, result in self._results.items()}

    def plot(
        self, x: str | None = None, y: str | None = None, *, ax: Any = None
    ) -> FrontierDisplay:
        """Plot the models by two scores, with their confidence intervals.

        Parameters
        ----------
        x : str, default=None
            The column of :meth:`to_frame` for the horizontal axis. ``None`` takes the
            first of these that was measured: consistency, worst-group accuracy, the
            target's accuracy or R², the gap between groups, accuracy, and the mean
            absolute error.
        y : str, default=None
            The column for the vertical axis. ``None`` means balanced accuracy for
            classifiers, and R² for regressors.
        ax : matplotlib Axes, default=None
            The axes to draw on. ``None`` creates a new figure.

        Returns
        -------
        FrontierDisplay
            The display, which holds the figure and the plotted values.
        """
        if not self._results:
            raise ValueError(
                "Every model failed, so there is nothing to plot. The errors are: "
                f"{self.errors}"
            )
        regression, custom = (
            self._facts["classes"] is None,
            self._facts.get("custom", ()),
        )
        if x is None:
            last = ("group_gap", "accuracy", "mean_absolute_error")
            x = next(
                m for m in _ACROSS + last if m in self._metrics and m not in custom
            )
        if y is None:
            y = "r2" if regression else "balanced_accuracy"
        check_choice("x", x, self._metrics)
        check_choice("y", y, self._metrics)
        across, up = (
            np.transpose([result.figures[metric] for result in self._results.values()])
            for metric in (x, y)
        )
        columns = self._column(x), self._column(y)
        display = FrontierDisplay(
            across[0],
            up[0],
            names=list(self._results),
            x_name=columns[0].title,
            y_name=columns[1].title,
            x_error=np.abs(across[1:] - across[0]),
            y_error=np.abs(up[1:] - up[0]),
            lower_is_better=[c.title for c in columns if c.lower_is_better],
        ).plot(ax)
        from matplotlib.ticker import PercentFormatter

        axes = display.ax_.xaxis, display.ax_.yaxis
        for axis, column in zip(axes, columns, strict=True):
            if column.unit == "share":
                axis.set_major_formatter(PercentFormatter(xmax=1))
        return display

    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        *,
        title: str = "Model comparison",
    ) -> str:
        """Make the report into one HTML page, which runs no script and loads nothing.

        The page quotes up to ``max_flips`` rows of your data for each model.

        Parameters
        ----------
        path : str or path, default=None
            The file to write, in UTF-8. With ``None``, no file is written.
        title : str, default="Model comparison"
            The heading of the page.

        Returns
        -------
        str
            The HTML of the page.
        """
        page = self._page().render(title, standalone=True)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def _page(self) -> Page:
        return Page(self, self._results, self._facts, self._metrics, self._column)

    def _repr_html_(self) -> str:
        return self._page().render("Model comparison", standalone=False)

    def __repr__(self) -> str:
        table, page = self.to_frame().round(3).T.to_string(), self._page()
        return printable("\n".join([table, *page.findings(), *page.cautions()]))


def _frame(rows: list[tuple[Any, ...]], columns: list[str]) -> Any:
    pandas = import_extra("pandas", extra="report", needed_by="ComparisonReport")
    try:
        return pandas.DataFrame(rows, columns=["model", *columns])
    except UnicodeEncodeError:  # Arrow's strings cannot hold half of a surrogate pair
        with pandas.option_context("mode.string_storage", "python"):
            return pandas.DataFrame(rows, columns=["model", *columns])
