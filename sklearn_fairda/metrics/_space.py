"""A model's rows and a fair metric, prepared so that they describe the same columns."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array

from .._data.numeric import check_rows_like, raw_columns
from .._data.rows import Matrix, column_names, is_frame
from .._data.scaling import measured
from .._data.side_data import FitData, check_fit_data
from .._data.table import TableView
from .._data.used_columns import used_columns
from .._data.variants import read_variants
from .._math.geometry import Geometry
from .._utils.models import feature_names_after, scores_of, transform_through
from ..distances._fitting import (
    fit_fair_metric,
    geometry_of,
    in_units_of,
    side_data_used_by,
    unfrozen,
    view_for,
)
from ._placement import columns_of, metric_stage
from ._stages import ColumnSelector, Stages
from ._variants import blocks_to_score


class SideData(NamedTuple):
    """The arguments from which a metric may be fitted."""

    sensitive_features: Any
    X_counterfactual: Any

    @property
    def given(self) -> dict[str, Any]:
        """Those that were passed."""
        return {k: value for k, value in self._asdict().items() if value is not None}


@dataclass(frozen=True, eq=False)
class MetricSpace:
    """A pipeline, cut at the place where a fair metric measures its rows.

    Attributes
    ----------
    before, after : list of transformers
        The steps from the user's rows to that place, and from there to the model.
    table : array, sparse matrix or frame
        The rows at that place, as the next step takes them.
    data : FitData
        Its ``X`` holds them as the fitted ``metric`` measures them.
    used : set of str
        The side data that would have served to fit it.
    """

    before: list[Any]
    after: list[Any]
    model: Any
    table: Any
    data: FitData
    metric: Any
    used: set[str]
    feature_names: list[str]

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
        """Find the place, and fit ``metric`` on the rows there if it is not yet."""
        metric = unfrozen(metric)
        stage = metric_stage(stages, metric, metric_input)
        columns = columns_of(metric)
        steps, model = stages.transformers, stages.model
        before, after, table = steps[:stage], steps[stage:], stages.tables[stage]
        own = column_names(table)
        if columns.names and own and own != columns.names:
            before.append(ColumnSelector(columns.names))
            after.insert(0, ColumnSelector(own))
            table = before[-1].transform(table)

        frozen = FrozenEstimator(metric) if columns.fitted else metric
        X, used, variants = stages.tables[0], side_data_used_by(frozen), None
        if "X_counterfactual" in used.intersection(side_data.given):
            variants = read_variants(side_data.X_counterfactual, X, y, allow_pair=True)
            next(blocks_to_score(variants, X))  # raises an error if there is no variant
            variants = variants.sample().through(partial(transform_through, before))
        if (view := view_for(frozen, table, standardize=standardize)) is None:
            _require_numbers(table)
        elif stage < stages.model_stage and not columns.fitted:
            _refuse_texts(view, stages)
        data = check_fit_data(
            BaseEstimator(),
            table,
            sensitive_features=side_data.sensitive_features,
            X_counterfactual=variants,
            view=view,
            accept_sparse="csr",
        )
        data = in_units_of(frozen, data, standardize)
        if not (columns.fitted and columns.are_named_at(stages, stage)):
            metric = fit_fair_metric(frozen, data)  # of a frozen one, only the checks
        feature_names = (
            feature_names_after(before, column_names(X), data.X.shape[1])
            if data.view is None
            else data.view.feature_names
        )
        table = table if is_frame(table) or hasattr(table, "dtype") else data.raw.X
        return cls(before, after, model, table, data, metric, used, feature_names)

    @cached_property
    def geometry(self) -> Geometry:
        """The metric, on the features of ``data.X``."""
        return geometry_of(self.metric)

    @property
    def scale(self) -> np.ndarray | None:
        """A unit of each of the metric's features, if it standardises plain numbers."""
        return None if self.data.scaling is None else self.data.scaling.scale

    def encode(self, table: Any, name: str) -> Matrix:
        """The metric's features of other rows that have passed through ``before``."""
        if self.data.view is not None:
            return self.data.view.encode(table, name)
        rows = check_rows_like(self.data.X, column_names(self.table), table, name)
        return measured(rows, self.data.scaling)


def _refuse_texts(view: TableView, stages: Stages) -> None:
    """Refuse a column that has no distances, if the model uses it."""

    def scores(X: Any) -> np.ndarray:
        return scores_of(stages.model, stages.inputs(X))

    used = used_columns(scores, stages.tables[0]) if view.identifiers else []
    if texts := [view.columns[j].name for j in view.identifiers if j in used]:
        raise ValueError(
            f"fair_metric cannot measure the column {texts[0]!r} of X, which holds "
            "identifiers or free text. Leave it out of X, or measure "
            f"{stages.describe(stages.model_stage)} with metric_input='last_step'."
        )


def _require_numbers(table: Any) -> None:
    """Refuse strings and missing values, for a metric fitted on plain numbers."""
    if columns := raw_columns(table):
        try:
            check_array(table, dtype=np.float64)  # numbers of a category dtype pass
        except (TypeError, ValueError) as error:
            raise ValueError(
                "fair_metric was fitted on complete numbers, but the column(s) "
                f"{columns[:8]} hold strings or missing values (NaN). Fit the metric "
                "on rows like these, or pass it unfitted."
            ) from error
