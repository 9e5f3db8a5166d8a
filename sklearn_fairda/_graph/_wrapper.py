"""Fitting another estimator, and smoothing what it outputs."""

from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .._data.cells import check_table
from .._data.degenerate import warn_if_degenerate
from .._data.rows import Matrix, dense, is_frame, join_rows, positions_in, take_rows
from .._data.scaling import measured
from .._data.side_data import (
    NUMERIC_ROWS,
    FitData,
    check_fit_data,
    check_new_rows,
    warn_unused,
)
from .._data.table import TableView, differs
from .._data.used_columns import used_columns
from .._data.withheld import Withheld
from .._data.wrapped import Wrapper, check_finite_outputs
from .._utils.devices import device_for_prediction
from .._utils.docs import documented
from .._utils.estimator import all_or_nothing, forget_fit, parameters
from .._utils.routing import fit_keyword, fit_keywords, forwarding
from ..distances._fitting import (
    LEARNED_METRICS,
    in_units_of,
    side_data_used_by,
    standardizes,
)
from ._estimator import DOCS
from ._rows import parts_of, row_weights
from ._smoother import Smoother


@documented(**DOCS)
@parameters
class GLIF(Wrapper, Smoother):
    """Subclasses say which outputs are smoothed, and how the result is read."""

    estimator: Any = field(kw_only=False)

    def _outputs(self, X: Any) -> np.ndarray:
        """The values to smooth, from ``estimator_``."""
        raise NotImplementedError

    def _read(self, values: np.ndarray) -> np.ndarray:
        """Smoothed values in the form of the estimator's own outputs."""
        return values

    def _fit_decisions(self, parts: list[Any], outputs: np.ndarray) -> None:
        """Learn how the estimator decides from its ``outputs`` on the ``parts``."""

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not hasattr(self.estimator, "fit"):
            raise ValueError(
                "estimator must be a scikit-learn estimator with fit and predict; got "
                f"{self.estimator!r}. For a model's outputs alone, use glif_smooth."
            )
        self._check_estimator()

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        X_target: Any = None,
        sensitive_features: Any = None,
        X_counterfactual: Any = None,
        sample_weight: ArrayLike | None = None,
        sensitive_proba: Any = None,
    ) -> Self:
        """Fit the estimator, and smooth its outputs on all the rows given.

        Each keyword argument is also passed to the estimator if its ``fit`` takes it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows, which the estimator gets unchanged. They may hold
            strings, categories and missing values if the estimator accepts those. The
            graph reads the columns that it uses, and those that ``fair_metric`` names.
        y : array-like, default=None
            The labels or responses. They are not needed if the estimator is frozen.
        {side_data}
        sensitive_proba : array-like of shape (n_samples, n_groups), default=None
            The probabilities of the groups, which only the estimator can use.

        Returns
        -------
        {self}
        """
        self._check_parameters()
        forget_fit(self)
        side_data = {
            "X_target": X_target,
            "sensitive_features": sensitive_features,
            "X_counterfactual": X_counterfactual,
            "sample_weight": sample_weight,
        }
        data = self._check_data(X, y, side_data)
        side_data["sensitive_proba"] = sensitive_proba
        data = replace(data, sensitive_proba=sensitive_proba)
        handed = self._hand_over(data, side_data)
        with forwarding(handed):
            self.estimator_ = clone(self.estimator).fit(data.raw.X, data.y, **handed)

        parts = parts_of(data.raw)
        outputs = np.concatenate([self._finite_outputs(part) for part in parts])
        data = self._in_graph_columns(data)
        self._view, self._scaling = data.view, data.scaling
        is_sparse = sparse.issparse(X)
        self._means = None if is_sparse else np.average(data.X, 0, data.sample_weight)
        values, kept = outputs.reshape(len(outputs), -1).copy(), row_weights(data) > 0
        self._smoothed, values[kept] = self._smooth(data.with_weight(), values[kept])
        if not kept.all():
            left_out = join_rows(*parts_of(data))[~kept]
            values[~kept] = self._extend(left_out, values[~kept])
        self.transduction_ = self._read(values.reshape(outputs.shape))
        self._fit_decisions(parts, outputs)
        if data.y is None:  # a frozen estimator's own answers stand in for the labels
            data = replace(data, y=self.estimator_.predict(data.raw.X))
        warn_if_degenerate(
            self, data, lambda rows: self.predict(take_rows(data.raw.X, rows))
        )
        return self

    def _check_data(self, X: Any, y: Any, side_data: dict[str, Any]) -> FitData:
        labels: dict[str, Any] = {}
        if y is not None or not self._is_frozen:
            labels = {"y": y, "multi_output": get_tags(self).target_tags.multi_output}
        self._withheld = Withheld.find(self.sensitive_columns, X)
        view = self._view_of(X, side_data, self.standardize)
        return check_fit_data(
            self, X, **labels, **side_data, view=view, expand=False, **NUMERIC_ROWS
        )

    def _hand_over(self, data: FitData, side_data: dict[str, Any]) -> dict[str, Any]:
        """The side data for the estimator's ``fit``."""
        used = {name for name in side_data if fit_keyword(self.estimator, name)}
        if data.sample_weight is not None and "sample_weight" not in used:
            raise ValueError(
                "sample_weight cannot be passed to the estimator, because it is frozen "
                "or its fit has no such parameter. Leave sample_weight out. To weight "
                "the estimator, fit it yourself and wrap it in FrozenEstimator."
            )
        used |= {"X_target", "X_counterfactual"}
        warn_unused(self, data, used | side_data_used_by(self._metric))
        return fit_keywords(self.estimator, **side_data)

    def _graph_columns(self, data: FitData) -> list[int]:
        """The columns that the model uses, the metric names, or the variants change."""
        metric, every = self._metric, list(range(data.X.shape[1]))
        is_learned = metric is None or isinstance(metric, LEARNED_METRICS)
        if sparse.issparse(data.X) or not is_learned:
            return every
        used = set(used_columns(self.estimator_, join_rows(*parts_of(data.raw))))
        used.update(
            positions_in(data.raw.X, getattr(metric, "columns", None), "columns")
        )
        if (variants := data.variants) is not None:
            changed = differs(variants.values, data.X[variants.rows]).any(axis=0)
            used.update(np.flatnonzero(changed).tolist())
        withheld = self._withheld.positions if self._withheld else []
        return sorted(used) if used.difference(withheld) else every

    def _in_graph_columns(self, data: FitData) -> FitData:
        """``data``, which holds a table's values, in the features of the graph."""
        raw, view, metric = data.raw, data.view, self._metric
        if len(positions := self._graph_columns(data)) < data.X.shape[1]:
            view = TableView.fit(raw.X, positions, sample_weight=data.sample_weight)
            view = (
                view if standardizes(metric, self.standardize) else view.in_own_units()
            )
        if view is None:
            return in_units_of(metric, data, self.standardize)
        X, *targets = map(view.encode, (raw.X, *raw.targets))
        variants = None if raw.variants is None else raw.variants.through(view.encode)
        return replace(data, view=view, X=X, targets=tuple(targets), variants=variants)

    def _finite_outputs(self, X: Any) -> np.ndarray:
        return check_finite_outputs(np.asarray(self._outputs(X), dtype=np.float64))

    def _graph_rows(self, rows: Matrix) -> Matrix:
        if self._withheld is None:
            return rows
        kept = self._withheld.other_features(self._view)
        return rows.multiply(kept).tocsr() if sparse.issparse(rows) else rows * kept

    def _extend(self, rows: Matrix, outputs: np.ndarray) -> np.ndarray:
        rows, columns = self._graph_rows(rows), outputs.reshape(len(outputs), -1)
        device = device_for_prediction(self.device)
        return self._smoothed.extend(rows, columns, device).reshape(outputs.shape)

    def _smooth_new(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray, Any]:
        """The smoothed outputs, the original ones, and the estimator's input."""
        check_is_fitted(self)
        if self._view is not None and sparse.issparse(X):
            X = dense(X)
        fills = self._means is not None and not sparse.issparse(X)
        finite = "allow-nan" if fills else True
        table = X
        if self._withheld is not None and is_frame(X):
            table = self._withheld.blanked(X, np.nan if fills else 0.0)
        rows = check_new_rows(
            self, table, self._view, ensure_all_finite=finite, **NUMERIC_ROWS
        )
        given = rows if self._view is None and not is_frame(X) else check_table(X)
        rows = measured(rows, self._scaling)
        if fills:  # as in a table's view, a missing number is measured as the mean
            rows = np.where(np.isnan(rows), self._means, rows)
        outputs = self._finite_outputs(given)
        return self._extend(rows, outputs), outputs, given
