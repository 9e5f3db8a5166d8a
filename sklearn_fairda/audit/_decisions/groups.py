"""The rates, disparities and verdicts of each attribute, and then of their crossing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Protocol, Self

import numpy as np

from ..._data.groups import Groups
from ..._data.limit import GroupLimit
from ..._data.verdict import can_pass, disparities, of_all_fits
from ..._utils.intervals import Rates
from ..._utils.params import check_number
from .._page.formats import listed
from .details import contrasts, score_figures
from .predictions import Predictions
from .table import Score, ScoreTable

MOST_GROUPS = 100


def check_limits(constraint: Any, classes: Any, **bounds: Any) -> list[GroupLimit]:
    """A limit for each constraint; ``bounds`` go to ``GroupLimit.check``."""
    is_list = isinstance(constraint, list | tuple) and len(constraint) > 0
    constraints = constraint if is_list else [constraint]
    limits = [GroupLimit.check(each, classes, **bounds) for each in constraints]
    return list(dict.fromkeys(limits))


class Fits(Protocol):
    """The several fits of a model, for each of which a verdict must hold."""

    @property
    def on_training_rows(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each fit's labels and predictions there."""

    def rates(
        self, limit: GroupLimit, groups: Groups, pooled: list[Rates]
    ) -> list[list[Rates]]:
        """The rates of each fit; none if all equal the ``pooled``."""


@dataclass(frozen=True, eq=False)
class GroupSettings:
    """Which groups are compared, and by which limits.

    ``references`` holds the position of an attribute's reference group, if it has one.
    """

    attributes: dict[str, Groups]
    limits: Sequence[GroupLimit]
    references: dict[str, int]
    min_group_size: int

    @classmethod
    def check(
        cls,
        groups: Groups,
        limits: Sequence[GroupLimit],
        reference_group: Any = None,
        min_group_size: Any = 30,
    ) -> Self:
        """Validate a user's arguments."""
        check_number("min_group_size", min_group_size, at_least=0, integer=True)
        if len(groups.labels) > MOST_GROUPS:
            raise ValueError(
                f"sensitive_features has {len(groups.labels)} groups; the limit is "
                f"{MOST_GROUPS}. Merge groups, or put a continuous attribute into bins."
            )
        attributes = groups.by_attribute()
        for name, attribute in attributes.items():
            if limits[0].is_set and len(attribute.labels) < 2:
                raise ValueError(
                    f"sensitive_features has only one group in {name!r}, so no limit "
                    "between its groups can be checked. Leave that column out."
                )
        references = {}
        for name, label in _references(groups, reference_group).items():
            own = attributes[name]
            code = own.labels.index(label) if label in own.labels else None
            if code is None or own.shares[:, code].sum() < min_group_size - 0.5:
                raise ValueError(
                    f"reference_group must be a group with at least min_group_size="
                    f"{min_group_size} rows, but {label!r} is not one in {name!r}. Its "
                    f"groups are {own.labels!s:.200}."
                )
            references[name] = code
        return cls(attributes, limits, references, min_group_size)

    @property
    def assumptions(self) -> list[str]:
        """What the figures assume of groups that are given as probabilities."""
        *alone, crossed = self.attributes.values()
        uncertain = [g for g in alone or [crossed] if g.proba is not None]
        return [_assumption(each) for each in uncertain if not each.is_certain]


def _references(groups: Groups, given: Any) -> dict[str, Any]:
    """The label of each attribute's reference group; the crossing's follows."""
    parts = groups.parts or (groups,)
    if given is None:
        return {}
    if isinstance(given, Mapping):
        found = {str(name): label for name, label in given.items()}
    elif isinstance(given, tuple | list):
        found = dict(zip(groups.names, given, strict=False))
        found = found if len(given) == len(parts) else {}
    else:
        found = {p.name: given for p in parts if given in p.labels or len(parts) == 1}
        found = found if len(found) == 1 else {}
    if not found or not set(found) <= set(groups.names):
        raise ValueError(
            "reference_group must be a group of exactly one attribute, or a dict from "
            f"attributes among {list(groups.names)} to their groups; got {given!r:.80}."
        )
    if len(found) == len(parts) > 1:
        found[groups.name] = tuple(found[name] for name in groups.names)
    return found


def _assumption(groups: Groups) -> str:
    if n_known := groups.known.sum():
        return (
            f"“{groups.name}” is recorded for {n_known:,} of {len(groups.codes):,} "
            "rows. Its rates come from probabilities, corrected by those rows. That "
            "assumes that they are a random sample, which volunteered answers seldom "
            "are. It assumes nothing of the probabilities."
        )
    return (
        f"“{groups.name}” is known only as probabilities, so its counts are estimates. "
        "Each interval and verdict covers the whole range from the weighted to the "
        "linear estimate, and the value is the linear one. This assumes that the "
        "probabilities are calibrated for these people (for error rates, within each "
        "label), and that two links have the same sign or are absent: that of the "
        "decision with the group, among people with the same probabilities, and that "
        "of the decision with the probability, among people of the same group. If not, "
        "a pass can be wrong. These probabilities are no independent check of a model "
        "that was trained to be fair by them."
    )


def group_scores(
    model: str,
    predictions: Predictions,
    settings: GroupSettings,
    fits: Fits | None = None,
    scores: np.ndarray | None = None,
    *,
    details: bool = False,
) -> Iterator[Score]:
    """The rates and the disparities of each attribute, and then of all crossed.

    If ``predictions`` come from several ``fits``, the disparities hold for each.
    ``details`` adds each group's contrasts, and the figures of the ``scores``.
    """
    compared = {}
    for name, groups in settings.attributes.items():
        is_large = predictions.sizes(groups).round() >= settings.min_group_size
        if (reference := settings.references.get(name)) is not None:
            is_large[reference] = True
        compared[name] = kept = np.flatnonzero(is_large)
        row = Score("rate", model, "", np.nan, attribute=name)
        rows = [
            replace(row, group=label, status="compared" if large else "small")
            for label, large in zip(groups.labels, is_large, strict=True)
        ]
        shown = list(_shown_rates(predictions, settings.limits[0], details))
        rates = {
            metric: predictions.by_group(v, among, groups) for metric, v, among in shown
        }
        figures = {
            metric: (rate.estimates(predictions.confidence), rate.sizes)
            for metric, rate in rates.items()
        }
        if scores is not None:
            figures |= score_figures(predictions, scores, groups, settings.limits[0])
        for (code, own), metric in product(enumerate(rows), figures):
            yield _filled(own, metric, *(each[code] for each in figures[metric]))
        unknown = ~(groups.known | groups.has_proba)[predictions.rows]
        for metric, values, among in shown if unknown.any() else ():
            found = predictions.means(values, among & unknown)
            (estimate,) = found.estimates(predictions.confidence)
            yield _filled(
                replace(row, status="unknown"), metric, estimate, *found.sizes
            )
        if details and len(kept) > 1 and (rate := rates.get("selection_rate")):
            pairs = contrasts(predictions, scores, groups, rate, kept, reference)
            for code, other, metric, estimate in pairs:
                own = replace(
                    rows[code], kind="contrast", reference=groups.labels[other]
                )
                yield _filled(own, metric, estimate, rate.sizes[code])
    for limit, (name, groups) in product(settings.limits, settings.attributes.items()):
        kept, reference = compared[name], settings.references.get(name)
        yield from _disparities(
            model, limit, predictions, groups, kept, reference, fits
        )


def _filled(row: Score, metric: str, estimate: Any, size: Any) -> Score:
    value, low, high = estimate
    return replace(
        row, metric=metric, value=value, low=low, high=high, n_rows=round(size)
    )


def _disparities(
    model: str,
    limit: GroupLimit,
    predictions: Predictions,
    groups: Groups,
    kept: np.ndarray,
    reference: int | None,
    fits: Fits | None,
) -> Iterator[Score]:
    """The ratio and the gap between the groups that are ``kept``."""
    rates, confidence = predictions.rates(limit, groups), predictions.confidence
    y_true, y_pred = predictions.y_true, predictions.y_pred
    decided, by_fit = [(y_true, y_pred)], []
    if groups.proba is None and len(kept):  # the rows left out may be all that vary
        rows = np.isin(groups.codes[predictions.rows], kept)
        decided.append((None, y_pred[rows] if rows.any() else y_pred))
    if fits is not None:
        decided += fits.on_training_rows
        by_fit = fits.rates(limit, groups, rates)
    at = None if reference is None else int(np.searchsorted(kept, reference))
    pooled, *own = (
        disparities(limit, [rate.take(kept) for rate in each], confidence, at)
        for each in (rates, *by_fit)
    )
    for k, mixed in enumerate(pooled):
        found, status = of_all_fits(mixed, [each[k] for each in own]), None
        if found.measure == "ratio" and not limit.has_ratio:
            continue
        if found.verdict == "pass":
            other = "max_gap" if found.measure == "ratio" else "min_ratio"
            part = replace(limit, **{other: None})  # type: ignore[arg-type]
            if not all(can_pass(limit, found.measure, *pair) for pair in decided):
                found, status = found.without_pass(), "constant"
            elif any(_is_beyond(part, r, kept, reference, confidence) for r in rates):
                found, status = found.without_pass(), "small"
        yield Score(
            "disparity",
            model,
            *found,
            attribute=groups.name,
            constraint=limit.constraint,
            is_of_refit=abs(found.value - mixed.value) > 0,
            status=status,
            reference=None if reference is None else groups.labels[reference],
        )


def _is_beyond(
    limit: GroupLimit,
    rate: Rates,
    kept: np.ndarray,
    reference: int | None,
    confidence: float,
) -> bool:
    """Whether a small group's whole interval is too far from a compared group."""
    small = np.setdiff1d(np.flatnonzero(rate.sizes), kept)
    low, high = (end[small, np.newaxis] for end in rate.bounds((1 - confidence) / 2))
    others = rate.values[kept if reference is None else [reference]]
    nearest = np.clip(others, low, high)
    return not limit.allows(np.fmin(nearest, others), np.fmax(nearest, others)).all()


def _shown_rates(
    predictions: Predictions, limit: GroupLimit, details: bool
) -> Iterator[tuple[str, np.ndarray, Any]]:
    """The name and the values of each rate, and the rows of which it is a mean."""
    y_true, y_pred = predictions.y_true, predictions.y_pred
    if not limit.classes:
        yield "mean_prediction", y_pred, True
        yield "mean_error", y_pred - y_true, True
        yield "mean_absolute_error", np.abs(y_pred - y_true), True
        return
    if y_true is not None:
        yield "accuracy", y_pred == y_true, True
    if limit.pos_label is not None:
        yield "selection_rate", (selected := y_pred == limit.pos_label), True
    if limit.pos_label is not None and y_true is not None:
        yield "true_positive_rate", selected, (positive := y_true == limit.pos_label)
        yield "false_positive_rate", selected, ~positive
        if details:
            yield "false_negative_rate", ~selected, positive


def group_cautions(scores: ScoreTable) -> Iterator[str]:
    """The sentences on the groups that are left out of the ratios and gaps."""
    n_unknown = set()
    for name, own in scores.where(kind="rate").by("attribute").items():
        sizes = {  # the first rate is that of all of a group's rows
            group: rates.scores[0] for group, rates in own.by("group").items()
        }
        if small := [s for s in sizes.values() if s.status == "small"]:
            named = [f"“{group_name(s.group)}” ({s.n_rows:,})" for s in small]
            if len(named) > 4:
                named[3:] = [f"{len(named) - 3} more"]
            sentence = (
                f"In “{name}”, these groups have too few rows, and are left out of the "
                f"ratios and gaps: {listed(named)}."
            )
            if scores.where(kind="disparity", attribute=name, status="small"):
                sentence += (
                    " The whole interval of at least one is beyond the limit, which "
                    "turns a pass into undecided."
                )
            yield sentence
        # A crossing that lacks only the rows of one attribute is no news.
        if None in sizes and (" × " not in name or sizes[None].n_rows not in n_unknown):
            n_unknown.add(sizes[None].n_rows)
            yield (
                f"“{name}” is unknown for {sizes[None].n_rows:,} row(s). The ratios "
                "and gaps describe the others, and hold for everyone only if those are "
                "a random sample, which volunteered answers seldom are."
            )


def group_name(group: Any) -> str:
    """A group's label in words."""
    return ", ".join(map(str, group)) if isinstance(group, tuple) else str(group)
