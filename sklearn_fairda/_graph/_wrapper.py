"""Fitting another estimator, and smoothing what it outputs."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from .._base.devices import resolve_device
from .._base.estimator import all_or_nothing, forget_fit, parameters
from .._base.rows import in_form_of, is_frame
from .._base.side_data import FitData, check_fit_data, target_domains, warn_unused
from .._base.variants import flatten_variants
from ..distances._nested import side_data_used_by
from ._estimator import stack_nodes
from ._smoother import ROWS, Smoothed, Smoother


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
        X_counterfactual: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit the estimator, and smooth its outputs on all the rows given.

        The estimator also gets the side data that its ``fit`` names.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Numeric rows. A frame reaches the estimator as a frame.
        y : array-like, default=None
            Their labels or responses; a frozen estimator needs none.
        X_target : array-like or tuple of array-like, default=None
            Unlabelled rows from where the model will be used. They join the graph.
        sensitive_features : array-like, default=None
            The group of each row, for a ``fair_metric`` that learns from it.
        X_counterfactual : array-like or list, default=None
            Variants of each row. They join the graph, tied to their originals.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the estimator's ``fit``; the smoothing does not use them.

        Returns
        -------
        self : object
            Fitted estimator.
        """
        self._check_parameters()
        forget_fit(self)
        if X_counterfactual is not None and is_frame(X):
            # Flattened here, to keep a frame's dtypes for the estimator.
            X_counterfactual = flatten_variants(X_counterfactual, X)
        side_data = {
            "X_target": X_target,
            "sensitive_features": sensitive_features,
            "X_counterfactual": X_counterfactual,
            "sample_weight": sample_weight,
        }
        data = self._check_data(X, y, side_data)
        handed = self._hand_over(data, side_data)
        # The graph first: it refuses at once if it is too large.
        nodes, laplacian = self._fit_laplacian(data)
        self.estimator_ = clone(self.estimator).fit(data.X_named, data.y, **handed)

        parts = _node_rows(data, X_target, X_counterfactual)
        outputs = np.concatenate([self._finite_outputs(part) for part in parts])
        values = self._solve(laplacian, outputs.reshape(len(outputs), -1))
        n_edges = laplacian.weights.size // len(values)
        self._smoothed = Smoothed(
            nodes, laplacian.normalization, self.penalty_weight, values, n_edges
        )
        self.transduction_ = self._read(values.reshape(outputs.shape).copy())
        return self

    def _check_data(self, X: Any, y: Any, side_data: dict[str, Any]) -> FitData:
        labels: dict[str, Any] = {}
        if y is not None or not self._is_frozen:
            labels = {"y": y, "multi_output": get_tags(self).target_tags.multi_output}
        try:
            return check_fit_data(self, X, **labels, **side_data, **ROWS)
        except ValueError as error:
            if "could not convert string" in str(error):
                error.add_note(
                    "The graph needs numbers: put the encoding steps before "
                    f"{type(self).__name__} in a FairPipeline, not inside it."
                )
            raise

    def _hand_over(self, data: FitData, side_data: dict[str, Any]) -> dict[str, Any]:
        """The side data for the estimator's ``fit``."""
        handed = {
            keyword: value
            for keyword, value in side_data.items()
            if value is not None and has_fit_parameter(self.estimator, keyword)
        }
        if data.sample_weight is not None and "sample_weight" not in handed:
            raise ValueError(
                "sample_weight is only for the estimator, which is frozen or has no "
                "such parameter in fit. Fit it with the weights yourself, and wrap it "
                "in FrozenEstimator."
            )
        used = {"X_target", "X_counterfactual", *handed}
        warn_unused(self, data, used | side_data_used_by(self.fair_metric))
        return handed

    def _finite_outputs(self, X: Any) -> np.ndarray:
        outputs = np.asarray(self._outputs(X), dtype=np.float64)
        if not np.isfinite(outputs).all():
            raise ValueError(
                "estimator returned NaN or infinite outputs, which smoothing would "
                "spread to other rows. Check its fit."
            )
        return outputs

    def _predict_smoothed(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, **ROWS)
        outputs = self._finite_outputs(X if is_frame(X) else rows)
        # A model that was fitted on a GPU also predicts where there is none.
        on_cpu = self.device == "cpu" or resolve_device("auto") == "cpu"
        device = "cpu" if on_cpu else resolve_device(self.device)
        values = self._smoothed.extend(rows, outputs.reshape(len(outputs), -1), device)
        return self._read(values.reshape(outputs.shape))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags


def _node_rows(data: FitData, X_target: Any, variants: Any) -> list[Any]:
    """The nodes in parts: frames, with the dtypes they came in, if ``X`` is a frame."""
    X = data.X_named
    if not is_frame(X):
        return [stack_nodes(data)]
    others = list(zip(target_domains(X_target), data.targets, strict=True))
    if data.variants is not None:
        others.append((variants.values, data.variants.values))
    return [X] + [
        given if is_frame(given) else in_form_of(X, checked, "X")
        for given, checked in others
    ]
