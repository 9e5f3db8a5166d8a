"""The result of ``compare_models``, as frames, a plot and a page."""

from base64 import b64encode
from dataclasses import dataclass, field
from importlib.resources import files
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .._base.extras import import_extra
from .._base.params import check_choice
from ..plotting import FrontierDisplay
from ._figures import Estimate

_TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "consistency": "Consistency",
    "worst_group_accuracy": "Worst-group accuracy",
    "target_accuracy": "Target accuracy",
    "target_balanced_accuracy": "Target balanced accuracy",
    "selection_rate": "Selection rate",
    "true_positive_rate": "True positive rate",
    "false_positive_rate": "False positive rate",
}


@dataclass(eq=False)
class ModelResult:
    """One model's part of a report; the tuples end the rows of the report's frames."""

    figures: dict[str, Estimate]
    fit_seconds: float = 0.0
    group_rates: dict[Any, dict[str, tuple[Any, ...]]] = field(default_factory=dict)
    flips: list[tuple[Any, ...]] = field(default_factory=list)
    flipped_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))


class ComparisonReport:
    """What :func:`compare_models` measured. A notebook shows it as the page.

    Attributes
    ----------
    errors : dict of str to str
        The first error of each model that failed.
    warnings : dict of str to list of str
        The distinct warnings of each model that gave any.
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

    def to_frame(self, *, intervals: bool = False) -> Any:
        """Return the figures, with a row for each model that did not fail.

        Parameters
        ----------
        intervals : bool, default=False
            Whether to follow each figure with its ``_low`` and ``_high`` ends.

        Returns
        -------
        pandas.DataFrame
            The last column, ``fit_seconds``, is the mean time of one fit.
        """
        ends = ["", "_low", "_high"] if intervals else [""]
        columns = [metric + end for metric in self._metrics for end in ends]
        rows = [
            (name, *np.array([*r.figures.values()])[:, : len(ends)].flat, r.fit_seconds)
            for name, r in self._results.items()
        ]
        return _frame(rows, [*columns, "fit_seconds"]).set_index("model")

    @property
    def group_rates(self) -> Any:
        """A frame of each group's rates, their intervals and their numbers of rows."""
        rows = [
            (name, group, metric, *rate)
            for name, result in self._results.items()
            for group, rates in result.group_rates.items()
            for metric, rate in rates.items()
        ]
        return _frame(rows, ["group", "metric", "value", "low", "high", "n_rows"])

    @property
    def flips(self) -> Any:
        """A frame of each model's first ``max_flips`` rows whose answer flips."""
        rows = [(n, *row) for n, r in self._results.items() for row in r.flips]
        columns = ["row", "original", "change", "label", "answer", "answer_after"]
        return _frame(rows, columns)

    @property
    def flipped_rows(self) -> dict[str, np.ndarray]:
        """For each model, the positions in ``X`` of all rows whose answer flips."""
        return {name: result.flipped_rows for name, result in self._results.items()}

    def plot(
        self, x: str | None = None, y: str = "balanced_accuracy", *, ax: Any = None
    ) -> FrontierDisplay:
        """Plot the models by two figures, with their intervals.

        Parameters
        ----------
        x, y : str, default=None and "balanced_accuracy"
            Columns of :meth:`to_frame`. ``None`` is the first that was measured of
            consistency, worst-group accuracy, target accuracy and accuracy.
        ax : matplotlib Axes, default=None
            Where to draw; ``None`` makes a figure.

        Returns
        -------
        FrontierDisplay
            The display, drawn.
        """
        if not self._results:
            raise ValueError(f"Every model failed, so there is no plot: {self.errors}")
        x = (self._metrics[2:] or self._metrics)[0] if x is None else x
        check_choice("x", x, self._metrics)
        check_choice("y", y, self._metrics)
        across, up = (
            np.transpose([result.figures[metric] for result in self._results.values()])
            for metric in (x, y)
        )
        display = FrontierDisplay(
            across[0],
            up[0],
            names=list(self._results),
            x_name=_TITLES[x],
            y_name=_TITLES[y],
            x_error=np.abs(across[1:] - across[0]),
            y_error=np.abs(up[1:] - up[0]),
        ).plot(ax)
        from matplotlib.ticker import PercentFormatter

        for axis in (display.ax_.xaxis, display.ax_.yaxis):
            axis.set_major_formatter(PercentFormatter(xmax=1))
        return display

    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        *,
        title: str = "Model comparison",
    ) -> str:
        """Make one self-contained page, which has no script and loads nothing.

        Parameters
        ----------
        path : str or path, default=None
            The file to write, in UTF-8.
        title : str, default="Model comparison"
            The heading.

        Returns
        -------
        str
            The page.
        """
        page = self._render(title, standalone=True)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8", errors="replace")
        return page

    def _repr_html_(self) -> str:
        return self._render("Model comparison", standalone=False)

    def __repr__(self) -> str:
        failures = [f"{name} failed. {error}" for name, error in self.errors.items()]
        return "\n".join([self.to_frame().round(3).to_string(), *failures])

    def _render(self, title: str, *, standalone: bool) -> str:
        jinja2 = import_extra("jinja2", extra="report", needed_by="The report page")
        environment = jinja2.Environment(
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        source = files(__package__).joinpath("_report.html").read_text("utf-8")
        return environment.from_string(source).render(
            title=title,
            standalone=standalone,
            results=self._results,
            metrics=self._metrics,
            titles=_TITLES,
            errors=self.errors,
            warnings=self.warnings,
            picture=self._picture() if self._results else None,
            **self._facts,
        )

    def _picture(self) -> str:
        """The trade-off plot as a base64 SVG, drawn without touching pyplot."""
        mpl = import_extra("matplotlib.figure", extra="report", needed_by="The report")
        figure, buffer = mpl.Figure((7.5, 3.8), layout="constrained"), BytesIO()
        self.plot(ax=figure.subplots())
        figure.savefig(buffer, format="svg", metadata={"Date": None})
        return b64encode(buffer.getvalue()).decode()


def _frame(rows: list[tuple[Any, ...]], columns: list[str]) -> Any:
    pandas = import_extra("pandas", extra="report", needed_by="ComparisonReport")
    return pandas.DataFrame(rows, columns=["model", *columns])
