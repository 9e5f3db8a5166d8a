"""A comparison in words: its numbers, the sentences of its summary, and its page."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np

from ..._data.verdict import overall
from ..._utils.extras import import_extra
from .._decisions.fits import FITS_DIFFER
from .._decisions.groups import group_cautions
from .._page.formats import FORMATS, ScoreFormat, listed, quoted
from .._page.table import Table
from .results import Driver, Results

_HEADLINES = "roc_auc", "accuracy", "r2", "consistency", "target_accuracy", "target_r2"
_RULINGS = {
    "fail": "fails a limit",
    "pass": "meets the limits",
    "undecided": "is not shown either to meet or to break a limit",
}
_ACROSS = (
    "consistency",
    "worst_group_accuracy",
    "target_accuracy",
    "target_r2",
    "group_gap",
    "accuracy",
    "mean_absolute_error",
)
_TRAITS = {
    "uncut": "has no scores to cut at the threshold, so its own decisions are shown.",
    "trained_on_proba": "was given the groups' probabilities in training. An audit by "
    "the same probabilities is no independent check of it: confirm its result on "
    "people whose groups are known.",
    "by_group": "has a rule with a threshold for each group, or for a regressor a "
    "shift. So two people who differ only in their group can get different "
    "predictions.",
    "takes_groups": "is given each row's group when it predicts.",
    "keeps_groups": "is given each row's group when it predicts. The group stays the "
    "same in a row's variants, so consistency does not show its effect. To measure "
    "that effect, name the groups' columns in sensitive_columns.",
    "at_random": "may decide at random. Its scores come from one set of draws with a "
    "fixed seed, and its predictions for two versions of a row can differ by chance.",
}


def format_of(results: Results, metric: str, signed: bool = False) -> ScoreFormat:
    """How an overall score is printed; a user's scorer has its name as the title."""
    if metric in results.custom:
        return ScoreFormat(metric, "quantity", results.custom[metric], signed)
    form = replace(FORMATS[metric.removeprefix("target_")], signed=signed)
    if metric.startswith("target_"):
        return replace(form, title=f"Target {form.in_sentence}")
    in_units_of_y = results.classes is None and metric.endswith("_gap")
    return replace(form, unit="quantity") if in_units_of_y else form


def headlines(results: Results) -> list[str]:
    """The metrics of the summary."""
    of_groups = "group_ratio" if results.has_own("group_ratio") else "group_gap"
    return [metric for metric in (*_HEADLINES, of_groups) if results.has_own(metric)]


def trade_offs(results: Results) -> list[tuple[str, str]]:
    """The pairs of metrics that the page plots; ``plot`` draws the first."""
    across = next(metric for metric in _ACROSS if results.has_own(metric))
    usual = across, "r2" if results.classes is None else "balanced_accuracy"
    has_auc = [not np.isnan(s.value) for s in results.overall.where(metric="roc_auc")]
    if not (results.has_own("group_ratio") and any(has_auc)):
        return [usual]
    # The search for a less discriminatory alternative.
    search = "group_ratio", "roc_auc"
    if across == "consistency":
        return [search, usual] if results.verdicts else [usual, search]
    return [search] if all(has_auc) else [search, ("group_ratio", usual[1])]


def favourable_outcome(results: Results) -> str:
    """The sentence that names the favourable label, if there is one."""
    if results.scores.where(kind="rate") and results.classes and not results.positives:
        return (
            "No outcome was named as favourable (the argument pos_label), so the rates "
            "and ratios that depend on it are left out."
        )
    if results.pos_label is None:
        return ""
    named = "favourable outcome"
    if not results.names_pos_label:
        named = "outcome taken as favourable"
    rule = "Each model decides at its own cut-off."
    if results.threshold == "median":
        rule = "A row gets it if its score is above its model's median."
    elif results.threshold is not None:
        rule = f"A row gets it at a probability of {results.threshold:g} or more."
    return f"The {named} is “{results.pos_label}”. {rule}"


def findings(results: Results) -> Iterator[str]:
    """What the limits, the audit and the differences show, and the proxies."""
    for name in results.models:
        found = [
            _on_limits(results, name),
            _on_differences(results, name),
            _on_audit(results.models[name].audit),
        ]
        if any(found):
            yield f"“{name}” {' It '.join(filter(None, found))}"
    for name in results.models:
        clauses = [
            f"for {attribute} comes most from {listed(map(quoted, columns[:3]))}"
            for attribute, own in main_drivers(results, name).items()
            if (columns := own.distinct("column"))
        ]
        if clauses:
            yield f"Under “{name}”, the gap {'. The gap '.join(clauses)}."
    if results.proxies:
        named = listed(map(quoted, results.proxies), most=4)
        yield f"The protected columns have proxies: {named}."
    if aucs := [
        f"“{column}” with an AUC of {auc:.2f}"
        for column, auc in results.remaining_auc.items()
        if not np.isnan(auc)
    ]:
        yield (
            f"The columns that the variants leave unchanged predict {listed(aucs)}, "
            "where 0.5 would mean that they reveal nothing. Consistency does not show "
            "whether a model tells the groups apart by those columns."
        )


def main_drivers(results: Results, name: str) -> dict[str, Table[Driver]]:
    """For each attribute with a clear gap, the columns that clearly widen it."""
    gaps = results.scores.where(model=name, kind="disparity", metric="gap")
    # Of many columns, some are clear by chance, but those have tiny effects.
    drivers = results.models[name].drivers
    clear = Table(d for d in drivers if d.low > 0 and d.value > d.gap / 20)
    by_attribute = clear.by("attribute").items()
    return {key: own for key, own in by_attribute if gaps.first(attribute=key).low > 0}


def _on_limits(results: Results, name: str) -> str | None:
    if (verdict := results.verdicts.get(name)) is None:
        return None
    if verdict == "pass":
        return "meets every stated limit."
    if verdict == "undecided" and results.models[name].degenerate:
        return "does not pass the limits, because it is nearly or wholly constant."
    own = results.scores.where(model=name, kind="disparity").by("attribute")
    worst = {key: overall(scores.distinct("verdict")) for key, scores in own.items()}
    clauses = [
        f"{words} {listed(f'for {key}' for key in worst if worst[key] == ruling)}"
        for ruling, words in _RULINGS.items()
        if ruling in worst.values()
    ]
    return f"{'. It '.join(clauses)}."


def _on_audit(audit: dict[str, Any]) -> str | None:
    protected = "when rows change only in the protected directions"
    if audit.get("free_rejected"):
        return f"is rejected by the audit {protected}."
    if not audit.get("rejected"):
        return None
    if "free_rejected" in audit:
        return (
            f"is not rejected by the audit {protected}. Its loss does rise under small "
            "changes of other kinds, as that of any model with sharp steps does."
        )
    return "is rejected by the audit."


def _on_differences(results: Results, name: str) -> str | None:
    differences = results.scores.where(kind="difference", model=name)
    if not differences or results.models[name].degenerate:
        return None
    sides: dict[str, list[str]] = {"better": [], "worse": []}
    titles = []
    for metric in headlines(results):
        form = format_of(results, metric, signed=True)
        score = differences.first(metric=metric)
        titles.append(form.in_sentence)
        if score.low > 0 or score.high < 0:
            side = "better" if (score.value > 0) != form.lower_is_better else "worse"
            sides[side].append(f"{form.in_sentence} ({form.value(score)})")
    baseline = f"“{results.baseline}”"
    clear = [f"{side} in {listed(found)}" for side, found in sides.items() if found]
    if clear:
        return f"is {', and '.join(clear)}, compared with {baseline}."
    return f"is not shown to differ from {baseline} in {listed(titles, 'or')}."


def cautions(results: Results) -> Iterator[str]:
    """What a reader must know before trusting the scores."""
    for name, error in results.errors.items():
        is_baseline = name == results.baseline and results.models
        role = ", the baseline for the differences," if is_baseline else ""
        where = "" if ":" in error else " (its text can quote data, and is left out)."
        yield f"“{name}”{role} failed, and has no results. {error}{where}"
    if frozen := results.models_that("frozen"):
        yield frozen_caution(list(map(quoted, frozen)))
    for name, notes in results.models.items():
        if notes.degenerate:
            yield (
                f"“{name}” {notes.degenerate}. A model that gives everyone the same "
                "prediction looks perfectly fair, so its fairness scores are no "
                "evidence of fairness."
            )
        yield from (f"“{name}” {_TRAITS[k]}" for k in _TRAITS if k in notes.traits)
        if _other_warnings(results, name):
            yield f"“{name}” raised warnings. Read them before you trust it."
        if results.scores.where(model=name, is_of_refit=True):
            yield f"“{name}” {FITS_DIFFER}"
    if 0 < results.n_varied < results.n_tested:
        yield (
            f"Only {results.n_varied:,} of the {results.n_tested:,} tested rows have a "
            "variant, and the consistency says nothing of the others."
        )
    yield from group_cautions(results.scores)
    yield from results.assumptions
    if results.clusters_leak:
        yield (
            "Some splits have rows of the same cluster (the argument groups) in both "
            "their training and their test rows, so the scores may be too good for new "
            "clusters."
        )


def frozen_caution(names: list[str]) -> str:
    """What the page and a warning say of models that are not refitted."""
    return (
        f"{listed(names)} {'are' if names[1:] else 'is'} frozen, wholly or in part. "
        "What is frozen is not refitted, so its scores may be far too good if it was "
        "trained on any of these rows. Test it only on other rows."
    )


def _other_warnings(results: Results, name: str) -> list[str]:
    """A model's warnings, except the one that already has its own caution."""
    raised = results.warnings.get(name, [])
    if name in results.models and results.models[name].degenerate:
        return [each for each in raised if not each.startswith("DegenerateModel")]
    return raised


def page_context(results: Results, plot: Callable) -> dict[str, Any]:
    """What the template reads."""
    pairs = trade_offs(results) if results.models else []
    return {
        "results": results,
        "headlines": headlines(results),
        "drivers": {name: main_drivers(results, name) for name in results.models},
        "favourable_outcome": favourable_outcome(results),
        "findings": findings(results),
        "cautions": cautions(results),
        "warnings": {name: _other_warnings(results, name) for name in results.warnings},
        "pictures": [_picture(partial(plot, *pair)) for pair in pairs],
        "format_of": partial(format_of, results),
    }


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
