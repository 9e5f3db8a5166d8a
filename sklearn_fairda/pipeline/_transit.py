"""Rows of side data on their way through the fitted steps of a pipeline."""

from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._data.cells import check_table, read_column, read_distinct, with_cells
from .._data.rows import check_same_columns, column_names, in_form_of, take_rows
from .._data.side_data import NUMERIC_ROWS, labeled_rows, target_domains
from .._data.table import needs_view
from .._data.variants import Transform, Variants, read_variants
from .._utils.estimator import ROW_KEYWORDS


@dataclass(eq=False)
class Delivery:
    """One argument that holds rows, and the ``steps`` that have yet to get it.

    ``value`` is the argument after the steps that have been fitted so far, and
    ``originals`` are those rows of ``X`` that have variants, after the same steps.
    """

    keyword: str
    value: Any
    steps: list[str]
    originals: Any = None

    def argument(self, Xt: Any) -> Any:
        """The argument for a step that is fitted on the rows ``Xt``."""
        if self.keyword == "X_counterfactual" and self.value.is_empty:
            return None
        if self.originals is None:
            return self.value
        return _moved_with_originals(self.value, self.originals, Xt)

    def advance(self, name: str, transform: Transform) -> None:
        """Send the rows through the step just fitted, if a later one waits for them."""
        self.steps = [step for step in self.steps if step != name]
        if not self.steps:
            return
        try:
            self.value = _with_rows(self.keyword, self.value, transform)
            if self.originals is not None:
                self.originals = transform(self.originals)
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
    deliveries: dict[tuple[str, int, bool], Delivery] = {}
    for name, keywords in routed.items():
        for keyword in keywords.keys() & {*ROW_KEYWORDS, "X_val"}:
            given = keywords[keyword]
            draws = getattr(steps[name], "_draws_variants", False)
            if (key := (keyword, id(given), draws)) not in deliveries:
                deliveries[key] = _start(keyword, given, X, y, draws=draws)
            deliveries[key].steps.append(name)
    return list(deliveries.values())


def _start(keyword: str, given: Any, X: Any, y: Any, *, draws: bool) -> Delivery:
    """Read a raw argument. A step that ``draws`` variants gets them all, unmade."""
    if keyword != "X_counterfactual":
        named = _with_rows(keyword, given, partial(in_form_of, X, name=keyword))
        return Delivery(keyword, named, steps=[])
    variants = read_variants(given, X, y)
    if draws or (variants := variants.sample()).is_empty:
        return Delivery(keyword, variants, steps=[])
    check_same_columns(keyword, column_names(variants.values), column_names(X))
    originals = take_rows(X, np.unique(variants.rows))
    return Delivery(keyword, variants, steps=[], originals=originals)


def _with_rows(keyword: str, value: Any, transform: Transform) -> Any:
    """An argument, after ``transform`` of the rows in it."""
    if keyword == "X_target":  # a tuple, which a search among the steps will not slice
        return tuple(map(transform, target_domains(value)))
    if keyword == "labeled_target":
        rows, labels = labeled_rows(value)
        return transform(rows), labels
    return transform(value) if keyword == "X_val" else value.through(transform)


def _moved_with_originals(variants: Variants, originals: Any, Xt: Any) -> Variants:
    """Move each variant by the gap between its original and that row in ``Xt``.

    After a cross-fitted step such as ``TargetEncoder``, ``Xt`` is not ``transform(X)``,
    and the gap would read as a counterfactual change.
    """
    kept, owner = np.unique(variants.rows, return_inverse=True)
    tables = take_rows(Xt, kept), originals, variants.values
    if needs_view(tables[0]) or needs_view(tables[2]):
        return variants.through(partial(_moved_cells, *tables[:2], owner))
    try:
        fitted, plain, values = (check_array(t, **NUMERIC_ROWS) for t in tables)
    except (TypeError, ValueError):
        return variants  # not a table yet: the step judges its own input
    if not abs(fitted - plain).max():
        return variants
    moved = (values - plain[owner]) + fitted[owner]
    return Variants(moved, variants.rows, variants.n_rows)


def _moved_cells(fitted: Any, plain: Any, owner: np.ndarray, variants: Any) -> Any:
    """The same move in a table with strings or gaps, one numeric column at a time."""
    fitted, plain, moved = map(check_table, (fitted, plain, copy(variants)))
    for position in range(moved.shape[1]):
        new, old = (read_distinct(table, position)[0] for table in (fitted, plain))
        if not new.dtype.kind == old.dtype.kind == "f":
            continue
        if len(rows := np.flatnonzero(np.abs(new - old)[owner] > 0)):
            cells = (read_column(moved, position) - old[owner]) + new[owner]
            moved = with_cells(moved, position, rows, cells, rows)
    return moved
