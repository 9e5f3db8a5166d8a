"""Fitting another estimator, and smoothing what it outputs."""

from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from .._data.cells import check_table
from .._data.degenerate import warn_if_degenerate
from .._data.rows import Matrix, dense, is_frame, take_rows
from .._data.scaling import measured
from .._data.side_data import (
    NUMERIC_ROWS,
    FitData,
    check_fit_data,
    check_new_rows,
    warn_unused,
)
from .._data.withheld import Withheld
from .._utils.devices import device_for_prediction
from .._utils.estimator import all_or_nothing, forget_fit, parameters
from .._utils.routing import fit_keyword, fit_keywords, forwarding
from ..distances._fitting import side_data_used_by
from ._columns import in_graph_columns, raw_parts
from ._rows import has_weight, stack_all_rows
from ._smoother import Smoother


@parameters
class GLIF(MetaEstimatorMixin, Smoother):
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

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        methods = ("fit", "predict", "__sklearn_tags__")
        is_instance = not isinstance(self.estimator, type)
        if not (is_instance and all(hasattr(self.estimator, m) for m in methods)):
            raise ValueError(
                "estimator must be a scikit-learn estimator with fit and predict; got "
                f"{self.estimator!r}. For a model's outputs alone, use glif_smooth."
            )
        kind = get_tags(self.estimator).estimator_type
        if kind not in (None, get_tags(self).estimator_type):
            raise ValueError(
                f"estimator is a {kind}, which {type(self).__name__} cannot wrap. "
                "GLIFClassifier takes a classifier, and GLIFRegressor a regressor."
            )

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        X_target: Any = None,
        sensitive_features: Any = None,
        sensitive_proba: Any = None,
        X_counterfactual: Any = None,
        sample_weight: ArrayLike | None = None,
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
        X_target : array-like or tuple of array-like, default=None
            Unlabelled rows from the population where the model will be used. They are
            added to the graph.
        sensitive_features : array-like, default=None
            The protected group of each row, for a ``fair_metric`` that learns from it.
        sensitive_proba : array-like of shape (n_samples, n_groups), default=None
            The probabilities of the groups, which only the estimator can use.
        X_counterfactual : array-like or list, default=None
            Variants of each row, which should get the same output as that row. They
            are added to the graph, and each is joined to its original row.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the rows, in the estimator's ``fit`` and in the graph. A row
            of weight 2 counts as two copies, and a row of weight 0 is left out.

        Returns
        -------
        self : object
            The fitted estimator.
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
        handed = self._hand_over(
            replace(data, sensitive_proba=sensitive_proba), side_data
        )
        with forwarding(handed):
            self.estimator_ = clone(self.estimator).fit(data.raw.X, data.y, **handed)

        parts = raw_parts(data)
        outputs = np.concatenate([self._finite_outputs(part) for part in parts])
        data = in_graph_columns(data, self.estimator_, self._metric, self.standardize)
        self._view, self._scaling = data.view, data.scaling
        self._means = None if sparse.issparse(X) else data.X.mean(axis=0)
        graph = self._fit_laplacian(data.with_weight())
        values, kept = outputs.reshape(len(outputs), -1).copy(), has_weight(data)
        self._smoothed, values[kept] = self._smooth(*graph, values[kept])
        if not kept.all():
            values[~kept] = self._extend(stack_all_rows(data)[~kept], values[~kept])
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

    def _finite_outputs(self, X: Any) -> np.ndarray:
        outputs = np.asarray(self._outputs(X), dtype=np.float64)
        if not np.isfinite(outputs).all():
            raise ValueError(
                "estimator returned NaN or infinite outputs, which smoothing would "
                "spread to other rows. Check how the estimator was fitted."
            )
        return outputs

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

    def _predict_smoothed(self, X: ArrayLike) -> np.ndarray:
        return self._read(self._smooth_new(X)[0])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse = inner.sparse
            tags.input_tags.allow_nan = inner.allow_nan
        return tags
