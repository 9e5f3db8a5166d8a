"""Certificates for changes that the user states in their own columns.

Listed values and whole steps are tried in every combination, which works with any
classifier. Around each combination, a formula is bounded over the continuous ranges.
Trees are searched instead, unless there are only a few combinations.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer
from tqdm.auto import tqdm

from ..._data.cells import check_table
from ..._data.rows import column_labels, dense
from ..._utils.memory import require_memory, row_blocks
from ..._utils.models import response_method_of, scores_of, two_columns
from ...metrics._stages import Stages
from .._models.formulas import BoundedFormula, bounded_formula
from .._models.lineage import Lineage, Reading
from .._models.linearize import features_of, map_of_columns
from .._models.moves import BoxMoves
from .changes import Bound, StatedChanges, Unbounded
from .margins import MarginBounds, class_positions, leads_of
from .result import Certificate
from .trees.decide import search_trees
from .trees.model import read_trees
from .trees.nodes import UnreadableTrees

_MOST_COMBINATIONS = 10_000
_FEW_COMBINATIONS = 32  # which are predicted sooner than a search is set up
_QUIET_SECONDS = 5
_MARGIN_METHODS = ("decision_function", "predict_proba", "predict")


def certify_changes(
    stages: Stages, given: Any, labels: np.ndarray, budget: int, verbose: bool
) -> Certificate:
    """Decide whether each row keeps its label under the ``changes`` argument."""
    stages = _from_dense_rows(stages, labels)
    table = check_table(stages.tables[0])
    formula = bounded_formula(stages.model, stages.tables[-1])
    bound: Bound = Unbounded() if formula is None else "formula"
    changes, found = None, None
    with tqdm(
        desc="Certifying", total=len(labels), delay=_QUIET_SECONDS, disable=not verbose
    ) as bar:
        try:
            if formula is None and (trees := read_trees(stages, table)):
                changes = StatedChanges(table, given, stages, trees.lineage, "trees")
                if changes.intervals or changes.n_combinations > _FEW_COMBINATIONS:
                    found = search_trees(stages, trees, changes, labels, budget, bar)
        except UnreadableTrees as error:
            bound = Unbounded(f"the model's trees cannot be searched, as {error}")
            changes = None
        if changes is None:
            own = [] if formula is None else Reading.of(stages.model)
            lineage = Lineage().follow([*stages.transformers, *own], table)
            changes = StatedChanges(table, given, stages, lineage, bound)
        if found is None:
            _check_size(changes, bound)
            found = _try_combinations(stages, formula, changes, labels, bar)
    return Certificate(
        **found,
        feature_names=[str(name) for name in column_labels(table)],
        eps=None,
        reach=None,
        covered={column.name: column.covered for column in changes.columns},
        coverage=str(changes),
    )


def _check_size(changes: StatedChanges, bound: Bound) -> None:
    if (n_each := changes.n_combinations) > _MOST_COMBINATIONS:
        widest = max(changes.columns, key=lambda column: column.n_options)
        why = f", because {bound.reason}" if isinstance(bound, Unbounded) else ""
        raise ValueError(
            f"changes makes {n_each:,} combinations for each row; the limit is "
            f"{_MOST_COMBINATIONS:,}{why}. List fewer values of {widest.name!r}, or "
            "certify fewer columns at a time."
        )


def _from_dense_rows(stages: Stages, labels: np.ndarray) -> Stages:
    """A first step makes sparse rows sparse again: XGBoost takes 0 for missing then."""
    X = stages.tables[0]
    if stages.width(0) is None:
        raise ValueError(
            "changes needs X to be a table with columns. For texts, use "
            "prediction_consistency with a WordSwap."
        )
    if sparse.issparse(X):
        n_bytes = 8 * X.shape[0] * X.shape[1]
        require_memory(n_bytes, "Making X dense", "Pass fewer rows.")
        first = FunctionTransformer(sparse.csr_matrix).set_output(transform="default")
        stages = Stages([first, *stages.steps], [dense(X), *stages.tables])
        if (stages.predict(stages.tables[0]) != labels).any():
            raise ValueError(
                "X stores some zeros, and estimator tells them from those that it does "
                "not store. Pass dense rows, with NaN for the missing values."
            )
    return stages


def _try_combinations(
    stages: Stages,
    formula: BoundedFormula | None,
    changes: StatedChanges,
    labels: np.ndarray,
    bar: tqdm,
) -> dict[str, Any]:
    """Go through every pair of a row and a combination, a block at a time."""
    model, n_rows, n_each = stages.model, len(labels), changes.n_combinations
    n_inputs, intervals = getattr(model, "n_features_in_", 0), changes.intervals
    width = 8 * (changes.X.shape[1] + len(model.classes_) + n_inputs)
    if formula is not None:
        width += formula.width + (formula.bound_width if intervals else 0)
        box, sizes = _box_of(stages, changes)

    certified, refuted = np.ones(n_rows, bool), np.zeros(n_rows, bool)
    margins = np.full(n_rows, np.inf)
    # A counterexample is a combination, and a move in each of the intervals.
    combinations, moves = np.zeros(n_rows, np.intp), np.zeros((n_rows, len(intervals)))
    for block in row_blocks(n_rows * n_each, width):
        rows, tried = np.divmod(np.arange(block.start, block.stop), n_each)
        inputs = stages.inputs(changes.rows(rows, tried))
        flips = np.asarray(model.predict(inputs)) != labels[rows]
        winners = class_positions(model, labels[rows])
        steps = np.zeros((len(rows), len(intervals)))
        if formula is None:
            method = response_method_of(model, _MARGIN_METHODS)
            scores = two_columns(scores_of(model, inputs, method, log=True))
            leads, is_safe = leads_of(scores, winners), ~flips
        else:
            features = features_of(model, inputs)
            bounds = MarginBounds.prove(formula, features, winners, box, sizes[rows])
            leads, is_safe = bounds.leads, bounds.is_safe
            if intervals and (left := ~(is_safe | flips | refuted[rows])).any():
                steps[left] = bounds.attack(box, left)
                attacked = changes.rows(rows[left], tried[left], steps[left])
                flips[left] = stages.predict(attacked) != labels[rows[left]]
        np.minimum.at(margins, rows, leads.min(axis=1))
        certified[rows[flips | ~is_safe]] = False
        # Keep the first combination that flips, as the early ones change least.
        new = np.flatnonzero(flips & ~refuted[rows])
        new = new[np.unique(rows[new], return_index=True)[1]]
        refuted[rows[new]] = True
        combinations[rows[new]], moves[rows[new]] = tried[new], steps[new]
        bar.update(block.stop // n_each - bar.n)
    rows = np.flatnonzero(refuted)
    return {
        "certified": certified,
        "refuted": refuted,
        "counterexamples": changes.rows(rows, combinations[rows], moves[rows]),
        "margins": margins,
    }


def _box_of(stages: Stages, changes: StatedChanges) -> tuple[BoxMoves, np.ndarray]:
    """The moves of the continuous columns, and their absolute values in each row."""
    intervals, steps = changes.intervals, stages.transformers + Reading.of(stages.model)
    to_input = map_of_columns(changes.X, steps, [each.position for each in intervals])
    box = BoxMoves(np.array([each.amount for each in intervals], np.float64), to_input)
    cells = np.reshape([each.cells for each in intervals], (-1, changes.X.shape[0]))
    return box, np.nan_to_num(np.abs(cells.T))
