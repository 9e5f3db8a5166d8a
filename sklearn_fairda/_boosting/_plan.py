"""What a fit has learned before its first tree, by which any rows become nodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.rows import take_rows
from .._data.side_data import FitData
from ._columns import TreeColumns
from ._control import ControlDesign
from ._init import init_scores
from ._nodes import Nodes
from ._protected import Protected
from ._rates import LimitDesign
from ._rows import LabelledRows, Task

_PROBES = 64  # rows, and values of a column, on which init is tried


@dataclass(frozen=True, eq=False)
class Plan:
    """What every process knows of a fit; it is small enough to send to each.

    Attributes
    ----------
    signs : ndarray or None
        The monotone constraint of each column.
    params : dict
        XGBoost's parameters.
    is_plain : bool
        Whether XGBoost's own objective serves.
    prunes : bool
        Whether splits must gain more than noise would.
    patience : int or None
        The rounds without improvement after which to stop.
    """

    columns: TreeColumns
    task: Task
    protected: Protected
    control: ControlDesign | None
    limit: LimitDesign | None
    init: Any
    signs: np.ndarray | None
    params: dict[str, Any]
    n_rounds: int
    is_plain: bool
    prunes: bool
    patience: int | None

    @property
    def loss(self) -> str:
        """XGBoost's name of the objective."""
        return self.params["objective"]

    @property
    def n_outputs(self) -> int:
        """The number of scores of a row."""
        return self.params.get("num_class", 1)

    def check_monotone(self, data: FitData) -> None:
        """Refuse an ``init`` that moves against the signs, which bind only trees."""
        if self.init is None or self.signs is None:
            return
        view = self.columns.view
        for position in np.flatnonzero(self.signs):
            column = data.X[:, position]  # its missing values are sorted last
            probes = column.argsort()[: np.count_nonzero(column == column) or 1]
            probes = probes[:: 1 + len(probes) // _PROBES]
            rows = np.tile(probes, len(probes))
            values = data.X[rows]
            values[:, position] = column[probes].repeat(len(probes))
            moved = view.rows(values, take_rows(data.raw.X, rows), data.X[rows])
            scores = init_scores(self.init, self.task.classes, moved)
            steps = np.diff(scores.reshape(len(probes), -1), axis=0)
            if (self.signs[position] * steps < -1e-6 * np.abs(scores).max()).any():
                raise ValueError(
                    f"init breaks monotone_constraints in the column "
                    f"{view.columns[position].name!r}, and so would the model. Pass an "
                    "init that is monotone in it, or drop that constraint."
                )

    def nodes(
        self,
        rows: LabelledRows,
        folds: np.ndarray,
        edges: Any = None,
        out_of_fold: np.ndarray | None = None,
    ) -> Nodes:
        """The ``rows``, and with ``edges`` their target rows and variants too.

        ``out_of_fold`` replaces the scores that ``init`` gives the labelled ones.
        """
        data, task = rows.data, self.task
        attributes, cells, members = self.protected.values(data), None, None
        if self.control is not None:
            cells = self.control.cells(attributes, data.X)
        if self.limit is not None:
            members = self.limit.members(attributes, data.y, data.weights * task.unit)
        values, masses, others = data.X, rows.weights, []
        owners = np.zeros(0, np.intp)
        if edges is not None:
            blocks, others = [data.X, *data.targets], list(data.raw.targets)
            if data.variants is not None and data.raw.variants is not None:
                blocks.append(data.variants.values)
                others.append(data.raw.variants.values)
                owners = data.variants.rows
            of_targets = np.ones(sum(map(len, data.targets)), np.float32)
            values, masses = (
                np.vstack(blocks),
                np.r_[masses, of_targets, masses[owners]],
            )
        start = None
        if self.init is not None:
            tables = data.raw.X, *others
            start = np.vstack([init_scores(self.init, task.classes, X) for X in tables])
            if out_of_fold is not None:  # a variant stays as far from its row as it was
                start[len(start) - len(owners) :] += out_of_fold[owners] - start[owners]
                start[: len(out_of_fold)] = out_of_fold
            start = task.measure(start)
        return Nodes(
            values,
            np.arange(len(values), dtype=np.int32),
            rows.labels,
            rows.weights,
            folds.astype(np.int8),
            cells,
            members,
            edges,
            start,
            masses,
        )
