"""The comparison of models, as earlier releases stored them."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any

from .registry import OLD_CLASSES, PACKAGE, State, moved, upgrade


class _ModelResult:
    """One model's part of a stored report; the defaults are what 0.1.0 lacked."""

    figures: dict[str, tuple[float, float, float]]
    fit_seconds: float
    group_rates: dict[Any, dict[str, tuple[Any, ...]]]
    flips: list[tuple[Any, ...]]
    flipped_rows: Any
    attribute_rates: tuple[tuple[str, dict[Any, Any]], ...] = ()
    disparities: tuple[tuple[Any, ...], ...] = ()
    differences: dict[str, tuple[float, float, float]] | None = None
    audit: dict[str, Any] | None = None
    degenerate: str | None = None


moved("audit._report", "audit._report.report", "ComparisonReport")
OLD_CLASSES[f"{PACKAGE}.audit._report"]["ModelResult"] = lambda: _ModelResult


_MODULES = {
    "ComparisonReport": "_report.report",
    "Score": "_decisions.scores",
    "Table": "_page.table",
}


def _today(name: str) -> Any:
    module = _MODULES.get(name, "_report.results")
    return resolve_name(f"{PACKAGE}.audit.{module}:{name}")


@upgrade("ComparisonReport")
def _into_one_table(state: State) -> None:
    models, facts = state.pop("_results"), state.pop("_facts")
    classes = facts["classes"] or []
    positives = facts.get("positives", classes[1:] if len(classes) == 2 else classes)
    has_groups = any(old.group_rates for old in models.values())
    errors, warnings = state["errors"], state["warnings"]
    results = _today("Results")(
        scores=_today("Table")(
            score
            for name, old in models.items()
            for score in _scores(name, old, facts.get("baseline"))
        ),
        models={name: _notes(name, old, facts) for name, old in models.items()},
        errors={name: _type_of(text) for name, text in errors.items()},
        warnings={
            name: list(dict.fromkeys(map(_type_of, raised)))
            for name, raised in warnings.items()
        },
        remaining_auc={},
        threshold=None,
        assumptions=[],
        proxies=facts.get("proxies"),
        record=facts.get("record", {}),
        n_rows=facts["n_rows"],
        n_tested=facts.get("n_tested", facts["n_rows"]),
        n_varied=facts.get("n_varied", 0),
        n_target=facts["n_target"],
        n_folds=facts["n_folds"],
        n_clusters=facts.get("n_clusters", 0),
        clusters_leak=facts.get("clusters_leak", False),
        classes=facts["classes"],
        n_tested_classes=facts.get("n_tested_classes", len(classes)),
        majority=facts["majority"],
        positives=positives if positives and has_groups else [],
        names_pos_label=facts.get("named_positive", False),
        custom=dict.fromkeys(facts.get("custom", []), False),
        baseline=facts.get("baseline"),
        confidence=facts["confidence"],
    )
    state.update(vars(_today("ComparisonReport")(results, errors, warnings)))


def _type_of(message: str) -> str:
    return message.partition(":")[0]


def _scores(name: str, old: _ModelResult, baseline: str | None) -> Iterator[Any]:
    row = _today("Score")
    yield row("time", name, "fit_seconds", old.fit_seconds)
    for metric, estimate in old.figures.items():
        yield row("overall", name, metric, *estimate)
    for metric, estimate in (old.differences or {}).items():
        yield row("difference", name, metric, *estimate, baseline=baseline)
    for attribute, groups in old.attribute_rates or [("group", old.group_rates)]:
        for group, rates in groups.items():
            for metric, (value, low, high, n_rows) in rates.items():
                where = {"attribute": attribute, "group": group, "n_rows": n_rows}
                yield row("rate", name, metric, value, low, high, **where)
    for attribute, constraint, *disparity in old.disparities:
        where = {"attribute": attribute, "constraint": constraint}
        yield row("disparity", name, *disparity, **where)


def _notes(name: str, old: _ModelResult, facts: dict[str, Any]) -> Any:
    traits = {key for key in ("frozen", "at_random") if name in facts.get(key, ())}
    # 0.1.0 did not look for frozen parts, so its page claims nothing.
    if name not in facts.get("frozen", [name]):
        traits.add("refitted")
    if (are_columns := facts.get("needs_groups", {}).get(name)) is not None:
        keeps_groups = "consistency" in old.figures and not are_columns
        traits.add("keeps_groups" if keeps_groups else "takes_groups")
    return _today("ModelNotes")(
        degenerate=old.degenerate,
        traits=traits,
        drivers=_today("Table")(),
        flips=[_today("Flip")(*flip) for flip in old.flips],
        flipped_rows=old.flipped_rows,
        audit=old.audit or {},
    )
