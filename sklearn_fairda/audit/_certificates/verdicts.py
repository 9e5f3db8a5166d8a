"""Deciding each row, in a metric's neighbourhood or under stated changes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._data.rows import column_names
from ..._data.table import UNSEEN, Categories, Numbers, TableView
from ..._math.neighbourhood import Neighbourhood
from ..._utils.memory import row_blocks
from ..._utils.models import (
    response_method_of,
    scores_of,
    transform_through,
    two_columns,
)
from ..._utils.warnings import warn
from .._models.examined import ExaminedModel
from .._models.moves import BoxMoves, MetricMoves
from .._models.paths import Paths
from .._models.probing import (
    as_numbers,
    linear_map,
    plain_view,
    slopes_of_columns,
    slopes_of_features,
    split_final_metrics,
)
from .changes import Changes, levels_of
from .coverage import FULL
from .proof import attack, leads_of, prove


class Verdicts(NamedTuple):
    """The fields of a ``Certificate`` that are about rows."""

    certified: np.ndarray
    refuted: np.ndarray
    counterexamples: Any
    margins: np.ndarray


def _positions(model: Any, labels: np.ndarray) -> np.ndarray:
    return np.argmax(labels[:, np.newaxis] == np.asarray(model.classes_), axis=1)


def within_metric(
    examined: ExaminedModel, formula: Any, around: Neighbourhood
) -> Verdicts:
    """Bound the formula around each row, and attack the rows that this leaves."""
    table, after, view = examined.table, examined.space.after, examined.space.data.view
    others, matrix, n_rows = split_final_metrics(after)[0], None, table.shape[0]
    offsets, is_known = np.zeros(around.geometry.n_features), np.ones(n_rows, bool)
    if others or view:
        columns, extent = examined.view or plain_view(table), around.extent()
        moved = [
            extent[span].max(initial=0) > 1e-12 * extent.max() for span in columns.spans
        ]
        matrix = slopes_of_features(table, others, columns, moved)
    if view:
        _warn_of_unknown_levels(examined, extent)
        is_known = _has_known_cells(view, examined.start.values, moved)
        for column, span in zip(view.columns, view.spans, strict=True):
            if isinstance(column, Numbers):  # the steps compute in the user's units
                offsets[span.start] = abs(column.mean) / column.scale
    moves = MetricMoves(around, linear_map(table, after, matrix))
    certified, refuted = np.zeros((2, n_rows), bool)
    margins, found = np.empty(n_rows), examined.start.take(slice(None))
    for block in row_blocks(n_rows, formula.width + formula.bound_width):
        part = examined.take(block)
        inputs, labels = as_numbers(part.inputs(part.start)), part.predict(part.start)
        winners, sizes = _positions(part.model, labels), abs(part.start.features)
        bounds, clear = prove(formula, inputs, winners, moves, sizes + offsets)
        margins[block] = np.where(is_known[block], bounds.min(axis=1), -np.inf)
        certified[block] = clear & is_known[block]
        if not len(left := np.flatnonzero(~certified[block])):
            continue
        part, places = part.take(left), block.start + left
        problem = formula, inputs[left], winners[left]
        for move in _moves_to_try(part, problem, moves, bounds[left]):
            rows = part.nearest(part.start.features + move, part.start)
            new = ~refuted[places]
            if part.view is not None:
                new &= around.share_used(rows.features - part.start.features) <= FULL
            if new.any():
                new[new] = part.take(new).predict(rows.take(new)) != labels[left][new]
                refuted[places[new]] = True
                found.put(places[new], rows.take(new))
    rows = found.take(refuted)
    examples = examined.take(refuted).table_of(rows) if view else rows.features
    return Verdicts(certified, refuted, examples, margins)


def _warn_of_unknown_levels(examined: ExaminedModel, extent: np.ndarray) -> None:
    """Warn if a category that may change has levels that the metric did not see."""
    table, view = examined.table, examined.view
    assert view is not None
    paths = Paths.through(examined.space.after, table.shape[1], column_names(table))
    for j, (column, span) in enumerate(zip(view.columns, view.spans, strict=True)):
        if isinstance(column, Categories) and (extent[span] * FULL >= 1).any():
            known = levels_of(table, j, np.fromiter(column.levels, object), paths)
            if len(column.levels) < max(len(known), 2):
                warn(
                    f"fair_metric saw only the level(s) {column.levels!s:.200} of the "
                    f"column {column.name!r}, so a change to any other level is not "
                    "covered. Fit the metric on rows that have all the levels, or list "
                    "the levels in changes=."
                )


def _has_known_cells(view: TableView, values: np.ndarray, moved: Any) -> np.ndarray:
    """Which rows have only values that the metric saw, in the columns that move."""
    is_known = np.ones(len(values), bool)
    for column, cells, is_moved in zip(view.columns, values.T, moved, strict=True):
        unknown = np.isnan(cells) & (not column.has_missing)
        unknown |= (cells == UNSEEN) & isinstance(column, Categories)
        if is_moved and unknown.any():
            is_known &= ~unknown
            warn(
                f"In {unknown.sum()} row(s), the column {column.name!r} has a missing "
                "value or a level that fair_metric did not see in fit. These rows are "
                "not certified. Fit the metric on data that includes such rows."
            )
    return is_known


def _moves_to_try(
    examined: ExaminedModel,
    problem: tuple[Any, Any, Any],
    moves: MetricMoves,
    bounds: Any,
) -> Iterator[np.ndarray]:
    """Yield the attack's move, and then smaller ones for a raw table.

    The valid row nearest to the attack's result may lie outside the neighbourhood.
    """
    best, view = attack(*problem, moves, bounds), examined.view
    yield best
    if view is None:
        return
    yield 0.7 * best
    along_free = replace(moves, neighbourhood=replace(moves.neighbourhood, eps=0.0))
    yield attack(*problem, along_free, bounds)
    extent = moves.extent()
    for column, span in zip(view.columns, view.spans, strict=True):
        if isinstance(column, Categories):
            jumps = [(feature, 1.0) for feature in range(span.start, span.stop)]
        else:
            gaps = np.diff(column.support) if column.is_discrete else np.zeros(0)
            jumps = [
                (span.start, sign * gap / column.scale)
                for gap in gaps[:1]
                for sign in (1, -1)
            ]
        for feature, jump in jumps:
            if abs(jump) <= extent[feature] * FULL:
                move = np.zeros(len(extent))
                # A level must outweigh the row's own.
                move[feature] = 2 if isinstance(column, Categories) else jump
                yield move


def under_changes(changes: Changes, steps: list[Any], formula: Any) -> Verdicts:
    """Try every combination of values, and bound the formula over the intervals."""
    *transformers, model = steps
    X, n_each, intervals = changes.X, changes.n_combinations, changes.intervals
    n_rows, labels = (
        X.shape[0],
        np.asarray(model.predict(transform_through(transformers, X))),
    )
    winners, margins = _positions(model, labels), np.full(n_rows, np.inf)
    certified, refuted = np.ones(n_rows, bool), np.zeros(n_rows, bool)
    found, found_steps = np.zeros(n_rows, np.intp), np.zeros((n_rows, len(intervals)))
    width = 8 * (X.shape[1] + len(model.classes_) + getattr(model, "n_features_in_", 0))
    if formula is not None:
        moves = _box_of(changes, transformers, model)
        sizes = np.nan_to_num(
            np.abs([c.cells for c in intervals]).reshape(-1, n_rows).T
        )
        width += formula.width + formula.bound_width * bool(intervals)
    for block in row_blocks(n_rows * n_each, width):
        rows, combinations = np.divmod(np.arange(block.start, block.stop), n_each)
        inputs = transform_through(transformers, changes.rows(rows, combinations))
        flips = np.asarray(model.predict(inputs)) != labels[rows]
        moved = np.zeros((len(rows), len(intervals)))
        if formula is None:
            methods = ("decision_function", "predict_proba", "predict")
            scores = scores_of(
                model, inputs, response_method_of(model, methods), log=True
            )
            bounds, clear = leads_of(two_columns(scores), winners[rows]), ~flips
        else:
            inputs = as_numbers(inputs)
            bounds, clear = prove(formula, inputs, winners[rows], moves, sizes[rows])
        left = np.flatnonzero(~(clear | flips | refuted[rows]))
        if intervals and len(left):
            problem = formula, inputs[left], winners[rows[left]]
            moved[left] = attack(*problem, moves, bounds[left])
            tried = changes.rows(rows[left], combinations[left], moved[left])
            answers = np.asarray(model.predict(transform_through(transformers, tried)))
            flips[left] = answers != labels[rows[left]]
        np.minimum.at(margins, rows, bounds.min(axis=1))
        certified[rows[flips | ~clear]] = False
        # Keep the first combination that flips, as the early ones change least.
        new = np.flatnonzero(flips & ~refuted[rows])
        new = new[np.unique(rows[new], return_index=True)[1]]
        refuted[rows[new]] = True
        found[rows[new]], found_steps[rows[new]] = combinations[new], moved[new]
    examples = changes.rows(
        np.flatnonzero(refuted), found[refuted], found_steps[refuted]
    )
    return Verdicts(certified, refuted, examples, margins)


def _box_of(changes: Changes, transformers: list[Any], model: Any) -> BoxMoves:
    others, intervals = split_final_metrics(transformers)[0], changes.intervals
    matrix = np.zeros((0, model.n_features_in_))
    if intervals:
        matrix = slopes_of_columns(changes.X, others, [c.position for c in intervals])
    amounts = np.array([column.amount for column in intervals], np.float64)
    return BoxMoves(amounts, linear_map(changes.X, transformers, matrix))
