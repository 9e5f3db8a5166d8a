"""A comparison in words: the sentences of its summary, and its page."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from importlib.resources import files
from io import BytesIO
from typing import Any

from ..._utils.extras import import_extra
from ...plotting._canvas import printable
from .results import ModelNotes, Results
from .table import format_of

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


def headlines(results: Results) -> list[str]:
    """The metrics of the summary."""
    of_groups = "group_ratio" if results.has_own("group_ratio") else "group_gap"
    return [metric for metric in (*_HEADLINES, of_groups) if results.has_own(metric)]


def favourable_outcome(results: Results) -> str:
    """The sentence that names the favourable label, if there is one."""
    setup = results.setup
    if results.crossed and setup.classes and not setup.positives:
        return (
            "No outcome was named as favourable (the argument pos_label), so the rates "
            "and ratios that depend on it are left out."
        )
    if setup.pos_label is None:
        return ""
    if setup.names_pos_label:
        return f"The favourable outcome is “{setup.pos_label}”."
    return f"The outcome taken as favourable is “{setup.pos_label}”."


def findings(results: Results) -> Iterator[str]:
    """What the limits, the audit and the differences show, and the proxies."""
    for name in results.models:
        found = [
            _on_limits(results, name),
            _on_audit(results.audits.get(name, {})),
            _on_differences(results, name),
        ]
        if any(found):
            yield f"“{name}” {' It '.join(filter(None, found))}"
    if results.proxies:
        named = [f"“{column}”" for column in results.proxies]
        if len(named) > 3:
            named[3:] = [f"{len(named) - 3} more"]
        yield f"The protected columns have proxies: {_listed(named)}."


def _on_limits(results: Results, name: str) -> str | None:
    if (verdict := results.verdicts.get(name)) is None:
        return None
    if verdict == "pass":
        if results.models[name].degenerate:
            return "meets every stated limit, but is nearly or wholly constant."
        return "meets every stated limit."
    attributes = results.scores.where(model=name, verdict=verdict).distinct("attribute")
    where = _listed(f"for {attribute}" for attribute in attributes)
    if verdict == "fail":
        return f"fails a limit {where}."
    return f"is not shown either to meet or to break a limit {where}."


def _on_audit(audit: dict[str, Any]) -> str | None:
    protected = "when rows change only in the protected directions"
    if audit.get("free_rejected"):
        return f"is rejected by the audit {protected}."
    if not audit.get("rejected"):
        return None
    if "free_rejected" in audit:
        return f"is rejected by the audit, but not {protected}."
    return "is rejected by the audit."


def _on_differences(results: Results, name: str) -> str | None:
    differences = results.scores.where(kind="difference", model=name)
    if not differences or results.models[name].degenerate:
        return None
    sides: dict[str, list[str]] = {"better": [], "worse": []}
    titles = []
    for metric in headlines(results):
        form, score = results.format_of(metric), differences.first(metric=metric)
        titles.append(form.in_sentence)
        if score.excludes_zero:
            side = "better" if (score.value > 0) != form.lower_is_better else "worse"
            sides[side].append(f"{form.in_sentence} ({form.value(score)})")
    baseline = f"“{results.setup.baseline}”"
    clear = [f"{side} in {_listed(found)}" for side, found in sides.items() if found]
    if clear:
        return f"is {', and '.join(clear)}, compared with {baseline}."
    return f"is not shown to differ from {baseline} in {_listed(titles, 'or')}."


def cautions(results: Results) -> Iterator[str]:
    """What a reader must know before trusting the scores."""
    for name, error in results.errors.items():
        is_baseline = name == results.setup.baseline and results.models
        role = ", the baseline for the differences," if is_baseline else ""
        yield f"“{name}”{role} failed, and has no results. {error}"
    for name, notes in results.models.items():
        for caution in _on_model(notes, "consistency" in results.metrics):
            yield f"“{name}” {caution}"
        if _other_warnings(results, name):
            yield f"“{name}” raised warnings. Read them before you trust it."
    if results.setup.clusters_leak:
        yield (
            "Some splits have rows of the same cluster (the argument groups) in both "
            "their training and their test rows, so the scores may be too good for new "
            "clusters."
        )


def _on_model(notes: ModelNotes, has_variants: bool) -> Iterator[str]:
    if notes.degenerate:
        yield (
            f"{notes.degenerate}. A model that gives everyone the same prediction "
            "looks perfectly fair, so its fairness scores are no evidence of fairness."
        )
    if notes.frozen:
        yield (
            "is frozen, or has a frozen part, which was not refitted in this "
            "comparison. If that part was trained on any of these rows, the model's "
            "scores may be far too good."
        )
    if notes.by_group:
        yield (
            "has a rule with a threshold for each group, or for a regressor a shift. "
            "So two people who differ only in their group can get different "
            "predictions."
        )
    if notes.predicts_with_groups == "of the row" and has_variants:
        yield (
            "is given each row's group when it predicts. The group stays the same in a "
            "row's variants, so consistency does not show its effect. To measure that "
            "effect, name the groups' columns in sensitive_columns."
        )
    elif notes.predicts_with_groups:
        yield "is given each row's group when it predicts."
    if notes.at_random and has_variants:
        yield (
            "may decide at random, so its prediction for a variant can differ by "
            "chance alone."
        )
    elif notes.at_random:
        yield (
            "may decide at random. Its scores come from one set of random draws, with "
            "a fixed seed."
        )


def _other_warnings(results: Results, name: str) -> list[str]:
    """A model's warnings, except the one that already has its own caution."""
    own = f"DegenerateModelWarning: {name!r} "
    return [each for each in results.warnings.get(name, ()) if not each.startswith(own)]


def _listed(items: Iterable[Any], joint: str = "and") -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} {joint} {last}" if most else last


def render_page(results: Results, plot: Callable, title: str, standalone: bool) -> str:
    """The page, or without ``standalone`` the part for a notebook."""
    return _template().render(
        title=title,
        standalone=standalone,
        results=results,
        headlines=headlines(results),
        favourable_outcome=favourable_outcome(results),
        findings=findings(results),
        cautions=cautions(results),
        warnings={name: _other_warnings(results, name) for name in results.warnings},
        draw=partial(_picture, plot),
        own_format=partial(format_of, regression=results.setup.classes is None),
        compared=_COMPARED,
    )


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


def _picture(plot: Callable) -> tuple[str, Any]:
    """The trade-off as a base64 SVG, drawn without pyplot, and its display."""
    matplotlib = import_extra("matplotlib", extra="report", needed_by="The report")
    from matplotlib.figure import Figure

    buffer = BytesIO()
    # Text stays text, which the browser draws with fonts for every script.
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "", "text.usetex": False}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently")
        figure = Figure((7.5, 3.4), layout="constrained")
        display = plot(ax=figure.subplots())
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return b64encode(buffer.getvalue()).decode(), display
