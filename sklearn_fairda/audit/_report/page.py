"""A comparison as a page: its summary in sentences, its picture and its template."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from io import BytesIO
from typing import Any

from ..._utils.extras import import_extra
from ...plotting._canvas import printable
from .columns import Column

_HEADLINES = (
    "accuracy",
    "r2",
    "roc_auc",
    "consistency",
    "target_accuracy",
    "target_r2",
)
_COMPARED = {
    "demographic_parity": "selection rate",
    "equal_opportunity": "true positive rate",
    "equalized_odds": "true and false positive rates",
    "error_rate": "error rate",
    "false_positive_rate": "false positive rate",
    "false_negative_rate": "false negative rate",
    "mean_prediction": "mean prediction",
}
# Of a stored report that lacks these facts, the page says nothing that needs them.
_UNKNOWN: dict[str, Any] = dict.fromkeys(
    ["frozen", "baseline", "proxies", "record", "n_clusters", "clusters_leak"]
) | {"custom": (), "needs_groups": {}, "at_random": (), "named_positive": False}


def _listed(items: Iterable[Any], joint: str = "and") -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} {joint} {last}" if most else last


@cache
def _template() -> Any:
    jinja2 = import_extra("jinja2", extra="report", needed_by="The report page")
    from markupsafe import Markup

    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # A user's object with __html__ would otherwise pass as markup.
        finalize=lambda value: value if type(value) is Markup else printable(value),
    )
    source = files(__package__).joinpath("page.html").read_text("utf-8")
    return environment.from_string(source)


@dataclass(eq=False)
class Page:
    """The text of a ``report``, from its ``results`` by model and its ``facts``."""

    report: Any
    results: Mapping[str, Any]
    facts: Mapping[str, Any]
    metrics: list[str]
    column: Callable[[str], Column]

    def __post_init__(self) -> None:
        classes = self.facts["classes"] or []
        implied = {
            "n_tested": self.facts["n_rows"],
            "n_tested_classes": len(classes),
            "positives": classes[1:] if len(classes) == 2 else classes,
        }
        self.facts = {**_UNKNOWN, **implied, **self.facts}

    @property
    def headlines(self) -> list[str]:
        """The figures of the summary."""
        of_groups = "group_gap" if self.facts["classes"] is None else "group_ratio"
        own = [name for name in self.metrics if name not in self.facts["custom"]]
        return [name for name in (*_HEADLINES, of_groups) if name in own]

    def findings(self) -> Iterator[str]:
        """What the limits, the audit and the differences show, and the proxies."""
        for name, result in self.results.items():
            found = [*self._limits(result), *self._audit(result), *self._gains(result)]
            if found:
                yield f"“{name}” {' It '.join(found)}"
        if proxies := self.facts["proxies"]:
            named = [f"“{column}”" for column in proxies]
            more = [f"{len(named) - 3} more"] * (len(named) > 3)
            yield f"The protected columns have proxies: {_listed(named[:3] + more)}."

    def _limits(self, result: Any) -> Iterator[str]:
        for ruling, words in (
            ("fail", "fails a limit {}."),
            (
                "undecided",
                "is not shown either to meet or to break a limit {}.",
            ),
        ):
            if names := [f"for {r[0]}" for r in result.disparities if r[-1] == ruling]:
                yield words.format(_listed(dict.fromkeys(names)))
                return
        if result.verdict == "pass":
            proviso = ", but is nearly or wholly constant" * bool(result.degenerate)
            yield f"meets every stated limit{proviso}."

    def _audit(self, result: Any) -> Iterator[str]:
        audit = result.audit or {}
        if audit.get("free_rejected"):
            yield (
                "is rejected by the audit when rows change only in the protected "
                "directions."
            )
        elif audit.get("rejected"):
            proviso = ", but not when rows change only in the protected directions"
            yield f"is rejected by the audit{proviso * ('free_rejected' in audit)}."

    def _gains(self, result: Any) -> Iterator[str]:
        if not result.differences or result.degenerate:
            return
        sides: dict[str, list[str]] = {"better": [], "worse": []}
        for metric in self.headlines:
            column, estimate = self.column(metric), result.differences[metric]
            if estimate[1] > 0 or estimate[2] < 0:
                better = (estimate[0] > 0) != column.lower_is_better
                text = f"{column.in_sentence} ({column.cell(estimate, '+')[0]})"
                sides["better" if better else "worse"].append(text)
        baseline = f"“{self.facts['baseline']}”"
        clear = [
            f"{side} in {_listed(found)}" for side, found in sides.items() if found
        ]
        if clear:
            yield f"is {', and '.join(clear)}, compared with {baseline}."
        else:
            titles = _listed((self.column(m).in_sentence for m in self.headlines), "or")
            yield f"is not shown to differ from {baseline} in {titles}."

    def cautions(self) -> Iterator[str]:
        """What a reader must know before trusting the figures."""
        facts = self.facts
        for name, error in self.report.errors.items():
            role = ", the baseline for the differences," * (
                name == facts["baseline"] and bool(self.results)
            )
            yield f"“{name}”{role} failed, and has no results. {error}"
        for name, result in self.results.items():
            if result.degenerate:
                yield (
                    f"“{name}” {result.degenerate}. A model that gives everyone the "
                    "same prediction looks perfectly fair, so its fairness scores are "
                    "no evidence of fairness."
                )
            if name in (facts["frozen"] or ()):
                yield (
                    f"“{name}” is frozen, or has a frozen part, which was not refitted "
                    "in this comparison. If that part was trained on any of these "
                    "rows, the model's scores may be far too good."
                )
            if name in facts["needs_groups"]:
                unseen = (
                    "consistency" in self.metrics and not facts["needs_groups"][name]
                )
                yield f"“{name}” is given each row's group when it predicts." + (
                    (
                        " An attribute that is not a column of the data stays the same "
                        "in a row's variants, so consistency does not show its effect."
                    )
                    * unseen
                )
            if name in facts["at_random"]:
                yield f"“{name}” may decide at random" + (
                    ", so its prediction for a variant can differ by chance alone."
                    if "consistency" in self.metrics
                    else (
                        ". Its scores come from one set of random draws, with a fixed "
                        "seed."
                    )
                )
            if self.warnings_of(name):
                yield f"“{name}” raised warnings. Read them before you trust it."
        if facts["clusters_leak"]:
            yield (
                "Some splits have rows of the same cluster (the argument groups) in "
                "both their training and their test rows, so the scores may be too "
                "good for new clusters."
            )

    def warnings_of(self, name: str) -> list[str]:
        """A model's warnings, except the one that already has its own caution."""
        own = f"DegenerateModelWarning: {name!r} "
        return [w for w in self.report.warnings.get(name, ()) if not w.startswith(own)]

    def render(self, title: str, *, standalone: bool) -> str:
        """The page, or without ``standalone`` the part for a notebook."""
        return _template().render(
            page=self,
            title=title,
            standalone=standalone,
            results=self.results,
            metrics=self.metrics,
            column=self.column,
            own_column=lambda name: Column.of(name, self.facts["classes"] is None),
            compared=_COMPARED,
            **self.facts,
        )

    def picture(self) -> tuple[str, Any]:
        """The trade-off as a base64 SVG, drawn without pyplot, and its display."""
        matplotlib = import_extra("matplotlib", extra="report", needed_by="The report")
        from matplotlib.figure import Figure

        buffer = BytesIO()
        # Text stays text, which the browser draws with fonts for every script.
        settings: Any = {
            "svg.fonttype": "none",
            "svg.hashsalt": "",
            "text.usetex": False,
        }
        with matplotlib.rc_context(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently")
            figure = Figure((7.5, 3.4), layout="constrained")
            display = self.report.plot(ax=figure.subplots())
            figure.savefig(buffer, format="svg", metadata={"Date": None})
        return b64encode(buffer.getvalue()).decode(), display
