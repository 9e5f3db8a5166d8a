"""A model as a function of rows that move in a fair metric's space."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import get_tags

from ..._data.cells import is_missing
from ..._data.columns import Numbers
from ..._data.rows import (
    as_array,
    column_labels,
    column_names,
    dense,
    in_form_of,
    is_frame,
    is_series,
    take_columns,
    take_rows,
)
from ..._data.table import TableView
from ..._utils.memory import require_memory
from ..._utils.models import logits_of, response_method_of, scores_of, transform_through
from ...distances._fitting import is_metric
from ...metrics._space import MetricSpace, SideData
from ...metrics._stages import ColumnSelector, Stages, naming_rejected_columns
from .checks import takes, takes_ids
from .levels import KnownLevels


class MovedRows(NamedTuple):
    """The rows that an attack tries.

    ``features`` are the metric's. ``values`` are those of a ``TableView``, and empty
    where any features make a row. ``groups`` are positions in ``sensitive_features``.
    """

    features: np.ndarray
    values: np.ndarray
    groups: np.ndarray

    def copy(self) -> "MovedRows":
        """A copy that ``put`` may overwrite."""
        return MovedRows(*(part.copy() for part in self))

    def take(self, rows: np.ndarray) -> "MovedRows":
        """A copy of the rows at these positions, or of this mask."""
        return MovedRows(*(part[rows] for part in self))

    def put(self, rows: np.ndarray, other: "MovedRows") -> None:
        """Overwrite some rows."""
        for part, new in zip(self, other, strict=True):
            part[rows] = new


@dataclass(frozen=True, eq=False)
class PerturbedModel:
    """The model, the examined rows, and the way from moved rows to its answers.

    Attributes
    ----------
    space : MetricSpace
        Where the rows move.
    table : array or frame
        The examined rows there, dense.
    start : MovedRows
        The same, as an attack holds them.
    view : TableView or None
        What keeps moved rows valid. It is ``None`` if the space is the model's own
        input of plain numbers, where any point will do.
    groups : array-like or None
        ``sensitive_features``, if the model needs them to predict.
    group_columns : list of int
        The columns of ``table`` that are those groups, if it holds them all.
    """

    space: MetricSpace
    table: Any
    start: MovedRows
    view: TableView | None
    groups: Any
    group_columns: list[int]

    @classmethod
    def of(
        cls,
        stages: Stages,
        metric: Any,
        metric_input: str,
        standardize: bool,
        side_data: SideData,
        y: Any = None,
    ) -> Self:
        """Validate the arguments, and fit ``metric`` unless it is fitted."""
        model, groups = stages.model, None
        if takes_ids(model):
            raise ValueError(
                "estimator reads token ids, which cannot be moved by a distance. Use "
                "prediction_consistency, or certify_individual_fairness with changes=."
            )
        if takes(model, "predict", "sensitive_features"):
            groups = side_data.sensitive_features
            if groups is None:
                raise ValueError(
                    f"{type(model).__name__} needs groups to predict. Pass them as "
                    "sensitive_features."
                )
        space = MetricSpace.of(stages, metric, metric_input, standardize, side_data, y)
        used = space.used | (set() if groups is None else {"sensitive_features"})
        if unused := side_data.given.keys() - used:
            raise ValueError(
                f"{' and '.join(sorted(unused))} would only be used to fit "
                "fair_metric, but the metric is already fitted or does not learn from "
                "that data. Leave it out."
            )
        n_rows, n_features = space.data.X.shape
        require_memory(
            5 * 8 * n_rows * n_features,
            f"Moving {n_rows} rows of {n_features} features, which makes them dense,",
            "Pass fewer rows.",
        )
        table = space.table if is_frame(space.table) else dense(space.table)
        columns = [] if groups is None else _group_columns(groups, table)
        view, values = space.data.view, np.empty((n_rows, 0))
        is_input = all(is_metric(s) or type(s) is ColumnSelector for s in space.after)
        # For a model that takes missing cells, it must not matter whether there is one.
        is_table = space.scale is not None and _takes_missing(model)
        codes = KnownLevels.of([*space.after, model], table).levels
        if view is not None or columns or codes or is_table or not is_input:
            view = _with_codes(view or plain_view(table, space.scale), codes)
            values = view.values(table)
        start = MovedRows(dense(space.data.X), values, np.arange(n_rows))
        perturbed = cls(space, table, start, view, groups, columns)
        with naming_rejected_columns(table):
            perturbed.predict(start)  # the model's own errors, before long work
        return perturbed

    @property
    def model(self) -> Any:
        """The last step."""
        return self.space.model

    @property
    def moves_groups(self) -> bool:
        """Whether the model needs groups that are not columns, and so move apart."""
        return self.groups is not None and not self.group_columns

    def take(self, rows: Any) -> Self:
        """The same for some of the rows."""
        kept = np.arange(len(self.start.features))[rows]
        table = take_rows(self.table, kept)
        return replace(self, table=table, start=self.start.take(kept))

    def nearest(self, features: np.ndarray, previous: MovedRows) -> MovedRows:
        """The valid rows nearest to ``features``, which moved from ``previous``."""
        if self.view is None:
            return MovedRows(features, previous.values, previous.groups)
        values = self.view.nearest(features, previous.values)
        return MovedRows(self.view.expand(values), values, previous.groups)

    def numbers(self, rows: MovedRows) -> np.ndarray:
        """The features of ``rows``; plain numbers are in the user's own units."""
        if (scale := self.space.scale) is None:
            return rows.features
        # A cell that has not moved keeps its exact value.
        own = np.asarray(self.table, dtype=rows.features.dtype)
        return own + ((rows.features - self.start.features) * scale).astype(own.dtype)

    def table_of(self, rows: MovedRows) -> Any:
        """``rows`` in the container, and if they are valid the dtypes, of ``table``."""
        if self.view is None:
            return in_form_of(self.table, self.numbers(rows), "X")
        return self.view.rows(rows.values, self.table, self.start.values)

    def inputs(self, rows: MovedRows) -> Any:
        """``rows`` as the last step receives them."""
        table = self.table_of(rows)
        if sparse.issparse(self.space.table):  # where XGBoost takes 0 for missing
            table = sparse.csr_matrix(table)
        return transform_through(self.space.after, table)

    def _keywords(self, method: str, rows: MovedRows) -> dict[str, Any]:
        # A model that draws its labels gets the same draws before and after a move.
        keywords: dict[str, Any] = {"random_state": 0}
        if self.group_columns:
            found = take_columns(self.table_of(rows), self.group_columns, "X")
            is_one = len(self.group_columns) == 1
            keywords["sensitive_features"] = as_array(found)[:, 0] if is_one else found
        elif self.groups is not None:
            keywords["sensitive_features"] = take_rows(self.groups, rows.groups)
        return {k: v for k, v in keywords.items() if takes(self.model, method, k)}

    def predict(self, rows: MovedRows) -> np.ndarray:
        """The model's own labels or responses."""
        keywords = self._keywords("predict", rows)
        return np.asarray(self.model.predict(self.inputs(rows), **keywords))

    def scores(self, rows: MovedRows, classes: np.ndarray | None) -> np.ndarray:
        """The logits, one-hot labels if it has no scores, or a regressor's outputs."""
        method = response_method_of(self.model)
        if method == "predict" and classes is not None:
            return 1.0 * (self.predict(rows)[:, np.newaxis] == classes)
        read = scores_of if is_regressor(self.model) else logits_of
        scores = read(self.model, self.inputs(rows), **self._keywords(method, rows))
        return scores.reshape(len(scores), -1)


def plain_view(table: Any, scale: np.ndarray | None = None) -> TableView:
    """The view of complete numbers in which they are only divided by ``scale``."""
    cells = dense(table).astype(np.float64).T
    units = np.ones(len(cells)) if scale is None else scale
    fitted = zip(map(Numbers.fit, column_labels(table), cells), units, strict=True)
    columns = tuple(replace(column, mean=0.0, scale=unit) for column, unit in fitted)
    return TableView(columns, column_names(table))


def _takes_missing(model: Any) -> bool:
    if getattr(model, "view_", True) is None:  # it has learned complete numbers
        return False
    return isinstance(model, BaseEstimator) and get_tags(model).input_tags.allow_nan


def _with_codes(view: TableView, known: dict[int, list[Any]]) -> TableView:
    """``view``, in which a number that an encoder reads takes only the known values."""
    columns, read = list(view.columns), view.read
    for position, levels in known.items():
        if isinstance(column := read.get(position), Numbers) and len(column.support):
            codes = np.unique([level for level in levels if not is_missing(level)])
            columns[position] = replace(column, support=codes, is_discrete=True)
    return replace(view, columns=tuple(columns))


def _group_columns(groups: Any, table: Any) -> list[int]:
    """The positions of ``groups`` in ``table``, if they are named columns of it."""
    wanted = [groups.name] if is_series(groups) else column_names(groups)
    names = column_names(table)
    if not (wanted and names and set(wanted) <= set(names)):
        return []
    positions = [names.index(name) for name in wanted]
    own = as_array(take_columns(table, positions, "X"))
    # Groups that were recoded under the same name are not what the model expects.
    is_same = own.tolist() == as_array(groups).reshape(own.shape).tolist()
    return positions if is_same else []
