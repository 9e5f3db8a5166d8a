"""Rows of side data on their way through the fitted steps of a pipeline."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import check_array

from .._data.deferred import DeferredVariants
from .._data.rows import check_same_columns, column_names, in_form_of, take_rows
from .._data.side_data import labeled_rows, target_domains, warn_if_cut_with_folds
from .._data.variants import Variants, training_variants

Transform = Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class TargetInTransit:
    """The domains of ``X_target``."""

    domains: tuple[Any, ...]

    @classmethod
    def of(cls, X_target: Any, X: Any, y: Any) -> Self:
        """Start from the raw argument."""
        domains = [in_form_of(X, rows, "X_target") for rows in target_domains(X_target)]
        warn_if_cut_with_folds(X_target, X)
        return cls(tuple(domains))

    def through(self, transform: Transform) -> Self:
        """After one more step."""
        return replace(self, domains=tuple(map(transform, self.domains)))

    def deliver(self, Xt: Any) -> Any:
        """The argument for a step; a tuple, which an inner search will not slice."""
        return self.domains


@dataclass(frozen=True, eq=False)
class LabeledTargetInTransit:
    """The rows of ``labeled_target``, and their labels."""

    rows: Any
    labels: Any

    @classmethod
    def of(cls, labeled_target: Any, X: Any, y: Any) -> Self:
        """Start from the raw argument."""
        rows, labels = labeled_rows(labeled_target)
        return cls(in_form_of(X, rows, "labeled_target"), labels)

    def through(self, transform: Transform) -> Self:
        """After one more step."""
        return replace(self, rows=transform(self.rows))

    def deliver(self, Xt: Any) -> Any:
        """The argument for a step."""
        return self.rows, self.labels


@dataclass(frozen=True, eq=False)
class VariantsInTransit:
    """Variants, with the originals that have any, transformed in the same way."""

    variants: Variants
    originals: Any

    @classmethod
    def of(cls, X_counterfactual: Any, X: Any, y: Any) -> Self:
        """Start from the raw argument."""
        variants = training_variants(X_counterfactual, X, y)
        names = column_names(variants.values)
        check_same_columns("X_counterfactual", names, column_names(X))
        return cls(variants, take_rows(X, np.unique(variants.rows)))

    def through(self, transform: Transform) -> Self:
        """After one more step."""
        if not len(self.variants.rows):
            return self
        variants = replace(self.variants, values=transform(self.variants.values))
        return replace(self, variants=variants, originals=transform(self.originals))

    def deliver(self, Xt: Any) -> Variants | None:
        """The variants of ``Xt``, the rows that the step is fitted on.

        After a cross-fitted step such as ``TargetEncoder``, ``Xt`` is not
        ``transform(X)``. That gap would read as a counterfactual change, so each
        variant is moved by it.
        """
        if not len(self.variants.rows):
            return None
        kept, owner = np.unique(self.variants.rows, return_inverse=True)
        try:
            fitted, plain, values = (
                check_array(rows, accept_sparse="csr", dtype=[np.float64, np.float32])
                for rows in (take_rows(Xt, kept), self.originals, self.variants.values)
            )
        except (TypeError, ValueError):
            return self.variants  # not numbers yet: the step judges its own input
        if not abs(fitted - plain).max():
            return self.variants
        return replace(self.variants, values=(values - plain[owner]) + fitted[owner])


_STARTS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "X_target": TargetInTransit.of,
    "labeled_target": LabeledTargetInTransit.of,
    "X_counterfactual": VariantsInTransit.of,
}


@dataclass(eq=False)
class Delivery:
    """One argument that holds rows, and the steps that have yet to get it."""

    keyword: str
    rows: Any
    steps: list[str]

    def advance(self, name: str, transform: Transform) -> None:
        """Send the rows through the step just fitted, if a later one waits for them."""
        self.steps = [step for step in self.steps if step != name]
        if not self.steps:
            return
        try:
            self.rows = self.rows.through(transform)
        except (ValueError, KeyError) as error:
            raise ValueError(
                f"Step {name!r} could not transform {self.keyword}: {error}"
            ) from error


def plan_deliveries(
    routed: dict[str, dict[str, Any]], steps: dict[str, Any], X: Any, y: Any
) -> list[Delivery]:
    """A delivery for each argument in ``routed`` that holds rows.

    An argument that several steps share is transformed only once.
    """
    deliveries: dict[tuple[Any, int], Delivery] = {}
    for name, keywords in routed.items():
        for keyword in keywords.keys() & _STARTS:
            given, start = keywords[keyword], _STARTS[keyword]
            draws = getattr(steps[name], "_draws_variants", False)
            if draws and keyword == "X_counterfactual" and hasattr(given, "generate"):
                start = DeferredVariants.of
            if (key := (start, id(given))) not in deliveries:
                deliveries[key] = Delivery(keyword, start(given, X, y), [])
            deliveries[key].steps.append(name)
    return list(deliveries.values())
