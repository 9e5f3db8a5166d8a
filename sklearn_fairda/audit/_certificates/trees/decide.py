"""Running the search, and asking the model's own ``predict`` about what it finds."""

from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ...._data.rows import take_rows
from ...._utils.memory import row_blocks
from ....metrics._stages import Stages
from ..changes import StatedChanges
from ..margins import class_positions
from .model import TreeModel
from .options import find_options
from .search import Rows, new_state, search


def search_trees(
    stages: Stages,
    trees: TreeModel,
    changes: StatedChanges,
    labels: np.ndarray,
    budget: int,
    bar: tqdm,
) -> dict[str, Any]:
    """The fields of a ``Certificate`` that hold the rows' outcomes."""
    options, moving = find_options(trees, changes)
    spans = np.stack([each.spans for each in options], axis=1)
    n_rows, winners = len(labels), class_positions(stages.model, labels)
    refuted, is_complete = np.zeros(n_rows, bool), np.ones(n_rows, bool)
    margins, found = np.full((n_rows, 2), np.inf), spans[:, :, 2].copy()
    state = new_state(trees.nodes, trees.rule, moving, spans)

    def changed(rows: np.ndarray, points: np.ndarray) -> Any:
        table = take_rows(changes.X, rows)
        for column, own, point in zip(changes.columns, options, points.T, strict=True):
            table = own.put(table, column.position, rows, point)
        return table

    for block in row_blocks(n_rows, 4 * (len(trees.blanks) + changes.X.shape[1])):
        table = take_rows(changes.X, np.arange(block.start, block.stop))
        features = trees.check(table, winners[block])
        parts = winners, spans, refuted, is_complete, margins
        part = Rows(features, *(each[block] for each in parts))
        state.place[:] = 0
        while state.place[0] < len(features):
            search(trees.nodes, trees.rule, moving, part, state, int(budget))
            if len(points := state.points[: state.place[3]]):
                rows, points = block.start + points[:, 0], points[:, 1:]
                flips = stages.predict(changed(rows, points)) != labels[rows]
                refuted[rows[flips]], found[rows[flips]] = True, points[flips]
                is_complete[rows] &= trees.is_repeatable
            bar.update(block.start + state.place[0] - bar.n)
    certified = is_complete & ~refuted
    return {
        "certified": certified,
        "refuted": refuted,
        "counterexamples": changed(np.flatnonzero(refuted), found[refuted]),
        "margins": np.where(certified, margins[:, 1].clip(0), margins[:, 0]),
    }
