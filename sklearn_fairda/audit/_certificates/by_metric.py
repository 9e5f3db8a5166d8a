"""Certificates for the neighbourhood that a fair metric defines."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._data.columns import UNSEEN, Categories
from ..._data.table import TableView
from ..._math.neighbourhood import Neighbourhood
from ..._utils.memory import row_blocks
from ..._utils.warnings import warn
from ...metrics._stages import Stages
from .._models.formulas import bounded_formula
from .._models.levels import levels_of
from .._models.lineage import Lineage
from .._models.linearize import features_of, map_of_features, moving_columns
from .._models.moves import MetricMoves
from .._models.perturbed import MovedRows, PerturbedModel
from .coverage import FULL, describe
from .margins import MarginBounds, class_positions
from .result import Certificate


def certify_neighbourhood(
    stages: Stages, perturbed: PerturbedModel, around: Neighbourhood
) -> Certificate:
    """Bound the model's formula around each row, and attack the rows that are left."""
    if (formula := bounded_formula(stages.model, stages.tables[-1])) is None:
        raise ValueError(
            f"{type(stages.model).__name__} cannot be certified under a fair metric. "
            "That needs a linear classifier, an RBF machine (an SVC must have two "
            "classes) or a ReLU network without a custom module, from scikit-learn or "
            "from this library. For other classifiers, state the neighbourhood with "
            "changes=, or use audit_individual_fairness."
        )
    space, start, extent = perturbed.space, perturbed.start, around.extent()
    view, n_rows = space.data.view, len(start.features)
    moves = MetricMoves(around, map_of_features(perturbed, extent))
    is_known, offsets = np.ones(n_rows, bool), np.zeros(len(extent))
    if view is not None:
        _warn_of_unknown_levels(perturbed, view, extent)
        is_known = _has_known_cells(view, start.values, extent)
        # The steps compute with what standardising took from each number still in.
        origin = [UNSEEN * isinstance(column, Categories) for column in view.columns]
        offsets = np.abs(view.expand(np.array([origin], np.float64))[0])

    certified, refuted = np.zeros((2, n_rows), bool)
    margins, found = np.empty(n_rows), start.copy()
    for block in row_blocks(n_rows, formula.width + formula.bound_width):
        part = perturbed.take(block)
        labels = part.predict(part.start)
        features = features_of(part.model, part.inputs(part.start))
        winners, sizes = class_positions(part.model, labels), abs(part.start.features)
        bounds = MarginBounds.prove(formula, features, winners, moves, sizes + offsets)
        margins[block] = np.where(is_known[block], bounds.leads.min(axis=1), -np.inf)
        certified[block] = bounds.is_safe & is_known[block]
        if len(left := np.flatnonzero(~certified[block])):
            tried = _moves_to_try(part.view, bounds, moves, left)
            flips, rows = _refute(part.take(left), labels[left], tried, around)
            refuted[block.start + left] = flips
            found.put(block.start + left, rows)

    part, found = perturbed.take(refuted), found.take(refuted)
    if view is None:
        examples, names = part.numbers(found), space.feature_names
    else:
        examples, names = part.table_of(found), [str(c.name) for c in view.columns]
    covered, coverage = describe(stages, space, around)
    return Certificate(
        certified=certified,
        refuted=refuted,
        counterexamples=examples,
        feature_names=names,
        margins=margins,
        eps=around.eps,
        reach=around.reach,
        covered=covered,
        coverage=coverage,
    )


def _warn_of_unknown_levels(
    perturbed: PerturbedModel, view: TableView, extent: np.ndarray
) -> None:
    """Warn if a category that may change has levels that the metric did not see."""
    table = perturbed.table
    lineage = Lineage().follow(perturbed.space.after, table)
    for j, (column, span) in enumerate(zip(view.columns, view.spans, strict=True)):
        if isinstance(column, Categories) and (extent[span] * FULL >= 1).any():
            known = levels_of(table, j, np.fromiter(column.levels, object), lineage)
            if len(column.levels) < max(len(known), 2):
                warn(
                    f"fair_metric saw only the level(s) {column.levels!s:.200} of the "
                    f"column {column.name!r}, so a change to any other level is not "
                    "covered. Fit the metric on rows that have all the levels, or list "
                    "the levels in changes=."
                )


def _has_known_cells(
    view: TableView, values: np.ndarray, extent: np.ndarray
) -> np.ndarray:
    """Which rows have only values that the metric saw, in the columns that move."""
    is_known = np.ones(len(values), bool)
    for position in moving_columns(view, extent):
        column, cells = view.columns[position], values[:, position]
        unknown = np.isnan(cells) & (not column.has_missing)
        unknown |= (cells == UNSEEN) & isinstance(column, Categories)
        if unknown.any():
            is_known &= ~unknown
            warn(
                f"In {unknown.sum()} row(s), the column {column.name!r} has a missing "
                "value or a level that fair_metric did not see in fit. These rows are "
                "not certified. Fit the metric on data that includes such rows."
            )
    return is_known


def _refute(
    perturbed: PerturbedModel,
    labels: np.ndarray,
    moves: Iterator[np.ndarray],
    around: Neighbourhood,
) -> tuple[np.ndarray, MovedRows]:
    """Which rows have a valid neighbour with another label, and those neighbours."""
    start = perturbed.start
    refuted, found = np.zeros(len(labels), bool), start.copy()
    for move in moves:
        rows, new = perturbed.nearest(start.features + move, start), ~refuted
        if perturbed.view is not None:
            new &= around.share_used(rows.features - start.features) <= FULL
        if new.any():
            new[new] = perturbed.take(new).predict(rows.take(new)) != labels[new]
            refuted |= new
            found.put(new, rows.take(new))
    return refuted, found


def _moves_to_try(
    view: TableView | None, bounds: MarginBounds, moves: MetricMoves, rows: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the attack's move for these ``rows``, and then smaller ones for a table.

    The valid row nearest to the attack's result may lie outside the neighbourhood.
    """
    best = bounds.attack(moves, rows)
    yield best
    if view is None:
        return
    yield 0.7 * best
    only_free = replace(moves.neighbourhood, eps=0.0)
    yield bounds.attack(replace(moves, neighbourhood=only_free), rows)
    # Then each jump within reach: to one level, or to the next of a few numbers.
    extent = moves.extent() * FULL
    for column, span in zip(view.columns, view.spans, strict=True):
        if isinstance(column, Categories):
            for feature in span.start + np.flatnonzero(extent[span] >= 1):
                yield 2 * np.eye(1, len(extent), feature)  # outweighs the own level
        elif column.is_discrete and len(column.support) > 1:
            gap = (column.support[1] - column.support[0]) / column.scale
            for step in (gap, -gap) if extent[span.start] >= gap else ():
                yield step * np.eye(1, len(extent), span.start)
