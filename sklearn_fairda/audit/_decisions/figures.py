"""The rates, disparities and verdicts of each attribute, and then of their crossing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, product
from typing import Any

import numpy as np

from ..._data.groups import Groups
from ..._data.limit import GroupLimit
from ..._data.verdict import can_pass, disparities, of_all_fits
from ..._utils.intervals import UNDEFINED, Estimate, around
from ..._utils.means import Rates
from .._page.table import Table
from .fits import Fits
from .groups import FEWEST_SHOWN, GroupSettings
from .predictions import Predictions
from .scores import Score


def group_scores(
    model: str,
    predictions: Predictions,
    settings: GroupSettings,
    fits: Fits,
    further: Callable[["GroupFigures"], Iterable[Score]] = lambda _: (),
) -> Table[Score]:
    """Each group's rates and ``further`` figures, and disparities for all ``fits``."""
    attributes = [
        GroupFigures(model, predictions, groups, settings)
        for groups in settings.groups.by_attribute().values()
    ]
    scores: Table[Score] = Table()
    for each in attributes:
        rates = Table([*each.rates(settings.limits[0]), *further(each)])
        scores += chain(*rates.by("group").values())
    for limit, each in product(settings.limits, attributes):
        scores += each.disparities(limit, fits)
    return scores


class GroupFigures:
    """A model's figures for the groups of one attribute.

    ``kept`` are the positions of the groups that are large enough to be compared.
    """

    def __init__(
        self,
        model: str,
        predictions: Predictions,
        groups: Groups,
        settings: GroupSettings,
    ) -> None:
        self.model, self.predictions, self.groups = model, predictions, groups
        self.reference = settings.references.get(groups.name)
        sizes = predictions.sizes(groups).round()
        is_large = sizes >= settings.min_group_size
        if self.reference is not None:
            is_large[self.reference] = True
        self.kept = np.flatnonzero(is_large)
        self._private = np.flatnonzero(~is_large & (sizes < FEWEST_SHOWN))
        self.unknown = ~(groups.known | groups.has_proba)[predictions.rows]

    def _label(self, code: Any) -> Any:
        return None if code is None else self.groups.labels[code]

    def score(
        self, metric: str, code: Any, found: Estimate, size: float, against: Any = None
    ) -> Score:
        """A figure of the group at ``code``; ``None`` is the rows without a group."""
        status = "compared" if code in self.kept else "small"
        if code in self._private and metric != "selection_rate":  # the law may ask it
            found = UNDEFINED
        return Score(
            "rate",
            self.model,
            metric,
            *found,
            attribute=self.groups.name,
            group=self._label(code),
            n_rows=round(size),
            status="unknown" if code is None else status,
            reference=self._label(against),
        )

    def means(
        self,
        metric: str,
        values: np.ndarray,
        among: Any = True,
        within: tuple[float, float] = (-np.inf, np.inf),
    ) -> Iterator[Score]:
        """Each group's mean ``among`` some rows, cut to the possible values."""
        by_group = self.predictions.by_group(values, among, self.groups)
        parts: list[Any] = [(range(len(self.groups.labels)), by_group)]
        if self.unknown.any():
            parts.append(([None], self.predictions.means(values, among & self.unknown)))
        for own, found in parts:
            estimates = np.clip(found.estimates(self.predictions.confidence), *within)
            for code, estimate, size in zip(own, estimates, found.sizes, strict=True):
                yield self.score(metric, code, around(*estimate), size)

    def rates(self, limit: GroupLimit) -> Iterator[Score]:
        """The rates that every result shows."""
        y_true, y_pred = self.predictions.y_true, self.predictions.y_pred
        if not limit.classes:
            yield from self.means("mean_prediction", y_pred)
            yield from self.means("mean_error", y_pred - y_true)
            yield from self.means("mean_absolute_error", np.abs(y_pred - y_true))
        elif y_true is not None:
            yield from self.means("accuracy", y_pred == y_true)
        if limit.pos_label is not None:
            selected = y_pred == limit.pos_label
            yield from self.means("selection_rate", selected)
            if y_true is not None:
                positive = y_true == limit.pos_label
                yield from self.means("true_positive_rate", selected, positive)
                yield from self.means("false_positive_rate", selected, ~positive)

    def disparities(self, limit: GroupLimit, fits: Fits) -> Iterator[Score]:
        """The ratio and the gap between the groups that are compared."""
        kept, reference = self.kept, self.reference
        confidence = self.predictions.confidence
        rates = self.predictions.rates(limit, self.groups)
        at = None if reference is None else int(np.searchsorted(kept, reference))
        pooled, *by_fit = (
            disparities(limit, [rate.take(kept) for rate in each], confidence, at)
            for each in (rates, *fits.rates(limit, self.groups, rates))
        )
        for k, mixed in enumerate(pooled):
            found, status = of_all_fits(mixed, [each[k] for each in by_fit]), None
            if found.measure == "ratio" and not limit.has_ratio:
                continue
            if found.verdict == "pass":
                if self._is_constant(limit, found.measure, fits):
                    status = "constant"
                elif any(self._is_beyond(limit, found.measure, r) for r in rates):
                    status = "small"
            yield Score(
                "disparity",
                self.model,
                *(found.without_pass() if status else found),
                attribute=self.groups.name,
                constraint=limit.constraint,
                status=status,
                reference=self._label(reference),
                is_of_refit=abs(found.value - mixed.value) > 0,
            )

    def _is_constant(self, limit: GroupLimit, measure: str, fits: Fits) -> bool:
        """Whether the limit is met only by decisions that hardly vary."""
        decided = [(p.y_true, p.y_pred) for p in (self.predictions, *fits.trained)]
        if self.groups.proba is None:  # the rows left out may be all that vary
            compared = np.isin(self.groups.codes[self.predictions.rows], self.kept)
            decided.append((None, self.predictions.y_pred[compared]))
        return not all(can_pass(limit, measure, *pair) for pair in decided)

    def _is_beyond(self, limit: GroupLimit, measure: str, rate: Rates) -> bool:
        """Whether a small group's whole interval is too far from a compared group."""
        other: Any = {"max_gap" if measure == "ratio" else "min_ratio": None}
        small = np.setdiff1d(np.flatnonzero(rate.sizes), self.kept)
        bounds = rate.bounds((1 - self.predictions.confidence) / 2)
        bases = rate.values[self.kept if self.reference is None else [self.reference]]
        nearest = np.clip(bases, *(end[small, np.newaxis] for end in bounds))
        pairs = np.fmin(nearest, bases), np.fmax(nearest, bases)
        return not replace(limit, **other).allows(*pairs).all()
