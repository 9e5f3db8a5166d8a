"""Certificates for changes that the user states in their own columns.

Listed values and whole steps are tried in every combination, which works with any
classifier. Around each combination, a formula is bounded over the continuous ranges.
Trees are searched instead, unless there are only a few combinations.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from tqdm.auto import tqdm

from ..._data.cells import check_table
from ..._data.rows import column_names, dense
from ..._utils.memory import require_memory, row_blocks
from ..._utils.models import (
    response_method_of,
    scores_of,
    transform_through,
    two_columns,
)
from ...metrics._stages import Stages
from .._models.formulas import BoundedFormula, bounded_formula
from .._models.lineage import Lineage, Reading
from .._models.linearize import features_of, map_of_columns
from .._models.moves import BoxMoves
from .._models.tree_model import TreeModel
from .._models.trees import UnreadableTrees
from .by_trees import search_trees
from .changes import Bound, StatedChanges, Unbounded
from .margins import MarginBounds, class_positions, leads_of
from .result import Certificate

_MOST_COMBINATIONS = 10_000
_FEW_COMBINATIONS = 32  # which are predicted sooner than a search is set up
_QUIET_SECONDS = 5


def certify_changes(
    stages: Stages, given: Any, labels: np.ndarray, budget: int, verbose: bool
) -> Certificate:
    """Decide whether each row keeps its label under the ``changes`` argument."""
    table = _dense_table(stages, labels)
    formula = bounded_formula(stages.model, stages.tables[-1])
    bound: Bound = Unbounded() if formula is None else "formula"
    changes, found = None, None
    with tqdm(
        desc="Certifying", total=len(labels), delay=_QUIET_SECONDS, disable=not verbose
    ) as bar:
        try:
            if formula is None and (trees := TreeModel.read(stages, table)):
                changes = StatedChanges.read(
                    table, given, stages.steps, trees.lineage, "trees"
                )
                if changes.intervals or changes.n_combinations > _FEW_COMBINATIONS:
                    found = search_trees(stages, trees, changes, labels, budget, bar)
        except UnreadableTrees as error:
            bound = Unbounded(f"the model's trees cannot be searched, as {error}")
            changes = None
        if changes is None:
            own = [] if formula is None else Reading.of(stages.model)
            lineage = Lineage.through([*stages.transformers, *own], table)
            changes = StatedChanges.read(table, given, stages.steps, lineage, bound)
        if found is None:
            _check_size(changes, bound)
            found = _Enumeration(stages, changes, labels, formula).run(bar)
    names = column_names(table) or [f"x{j}" for j in range(table.shape[1])]
    return Certificate(
        **found,
        feature_names=[str(name) for name in names],
        eps=None,
        reach=None,
        covered=changes.covered,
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


def _dense_table(stages: Stages, labels: np.ndarray) -> Any:
    X = stages.tables[0]
    if stages.width(0) is None:
        raise ValueError(
            "changes needs X to be a table with columns. For texts, use "
            "prediction_consistency with a WordSwap."
        )
    if sparse.issparse(X):
        n_bytes = 8 * X.shape[0] * X.shape[1]
        require_memory(n_bytes, "Making X dense", "Pass fewer rows.")
        X = dense(X)
        if (
            stages.model.predict(transform_through(stages.transformers, X)) != labels
        ).any():
            raise ValueError(
                "estimator predicts other classes once X is dense, as XGBoost does by "
                "taking a sparse zero for missing. Pass dense rows, with NaN for those."
            )
    return check_table(X)


@dataclass(frozen=True, eq=False)
class _Outcomes:
    """The fields of a ``Certificate`` for some rows.

    A refuted row's counterexample is the row in its entry of ``combinations``, with
    the continuous columns moved by its ``steps``.
    """

    certified: np.ndarray
    refuted: np.ndarray
    margins: np.ndarray
    combinations: np.ndarray
    steps: np.ndarray

    def include(self, rows: np.ndarray, tried: "_Outcomes") -> None:
        """Add the outcomes of some combinations, each of which is one of ``rows``."""
        np.minimum.at(self.margins, rows, tried.margins)
        self.certified[rows[~tried.certified]] = False
        # Keep the first combination that flips, as the early ones change least.
        new = np.flatnonzero(tried.refuted & ~self.refuted[rows])
        new = new[np.unique(rows[new], return_index=True)[1]]
        self.refuted[rows[new]] = True
        self.combinations[rows[new]] = tried.combinations[new]
        self.steps[rows[new]] = tried.steps[new]


@dataclass(frozen=True, eq=False)
class _Enumeration:
    """Goes through every pair of a row and a combination, a block at a time."""

    stages: Stages
    changes: StatedChanges
    labels: np.ndarray
    formula: BoundedFormula | None

    def run(self, bar: tqdm) -> dict[str, Any]:
        """The fields of a ``Certificate`` that hold the rows' outcomes."""
        n_rows, n_each = len(self.labels), self.changes.n_combinations
        found = _Outcomes(
            certified=np.ones(n_rows, bool),
            refuted=np.zeros(n_rows, bool),
            margins=np.full(n_rows, np.inf),
            combinations=np.zeros(n_rows, np.intp),
            steps=np.zeros((n_rows, len(self.changes.intervals))),
        )
        for block in row_blocks(n_rows * n_each, self._width):
            rows, combinations = np.divmod(np.arange(block.start, block.stop), n_each)
            found.include(rows, self._try(rows, combinations, found.refuted[rows]))
            bar.update(block.stop // n_each - bar.n)
        rows = np.flatnonzero(found.refuted)
        examples = self.changes.rows(rows, found.combinations[rows], found.steps[rows])
        return {
            "certified": found.certified,
            "refuted": found.refuted,
            "counterexamples": examples,
            "margins": found.margins,
        }

    def _try(
        self, rows: np.ndarray, combinations: np.ndarray, is_settled: np.ndarray
    ) -> _Outcomes:
        """The outcome of each pair; a row that ``is_settled`` needs no attack."""
        model, labels = self.stages.model, self.labels[rows]
        inputs, winners = (
            self._inputs(rows, combinations),
            class_positions(model, labels),
        )
        flips = np.asarray(model.predict(inputs)) != labels
        steps = np.zeros((len(rows), len(self.changes.intervals)))
        if self.formula is None:
            methods = ("decision_function", "predict_proba", "predict")
            method = response_method_of(model, methods)
            scores = two_columns(scores_of(model, inputs, method, log=True))
            margins = leads_of(scores, winners).min(axis=1)
            return _Outcomes(~flips, flips, margins, combinations, steps)

        bounds = MarginBounds.prove(
            self.formula,
            features_of(model, inputs),
            winners,
            self._box,
            self._sizes[rows],
        )
        left = np.flatnonzero(~(bounds.is_safe | flips | is_settled))
        if self.changes.intervals and len(left):
            steps[left] = bounds.take(left).attack(self._box)
            attacked = self._inputs(rows[left], combinations[left], steps[left])
            flips[left] = np.asarray(model.predict(attacked)) != labels[left]
        certified = bounds.is_safe & ~flips
        return _Outcomes(certified, flips, bounds.margins, combinations, steps)

    def _inputs(
        self,
        rows: np.ndarray,
        combinations: np.ndarray,
        steps: np.ndarray | None = None,
    ) -> Any:
        table = self.changes.rows(rows, combinations, steps)
        return transform_through(self.stages.transformers, table)

    @property
    def _width(self) -> int:
        """About how many numbers a pair takes."""
        model = self.stages.model
        n_inputs = getattr(model, "n_features_in_", 0)
        width = 8 * (self.changes.X.shape[1] + len(model.classes_) + n_inputs)
        if self.formula is not None:
            width += self.formula.width
            width += self.formula.bound_width if self.changes.intervals else 0
        return width

    @cached_property
    def _box(self) -> BoxMoves:
        """The moves of the continuous columns."""
        intervals = self.changes.intervals
        positions = [column.position for column in intervals]
        steps = [*self.stages.transformers, *Reading.of(self.stages.model)]
        return BoxMoves(
            np.array([column.amount for column in intervals], np.float64),
            map_of_columns(self.changes.X, steps, positions),
        )

    @cached_property
    def _sizes(self) -> np.ndarray:
        """The absolute values of those columns, in each row of ``X``."""
        cells = np.abs([column.cells for column in self.changes.intervals])
        return np.nan_to_num(cells.reshape(-1, len(self.labels)).T)
