"""The classifier, rows and metric that an audit or a certificate examines."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .._base.geometry import Geometry
from .._base.memory import require_memory, row_blocks
from .._base.models import (
    feature_names_after,
    is_fitted,
    logits_of,
    steps_of,
    transform_through,
)
from .._base.rows import column_names, dense, in_form_of, take_rows
from .._base.side_data import check_fit_data
from ..distances._nested import fit_fair_metric, geometry_of, side_data_used_by
from ..metrics._individual import read_variants
from ._reading import read_formula

_ROWS_COMPARED = 200


@dataclass(frozen=True, eq=False)
class Subject:
    """A classifier as a function of the space in which the fair metric lives.

    That is the input of a pipeline's last step. Fair metrics just before that step
    (``projections``) are part of the model: ignoring moves is what they are for.

    Attributes
    ----------
    rows : ndarray of shape (n_samples, n_features)
        The examined rows in that space.
    form : array or frame
        No rows, in the container that the model expects.
    formula : object or None
        What ``read_formula`` made of ``model``.
    """

    model: Any
    projections: list[Any]
    rows: np.ndarray
    form: Any
    feature_names: list[str]
    geometry: Geometry
    formula: Any

    @classmethod
    def of(
        cls,
        estimator: Any,
        X: Any,
        fair_metric: Any,
        sensitive_features: Any,
        X_counterfactual: Any,
    ) -> Self:
        """Validate the arguments, and fit ``fair_metric`` unless it is fitted."""
        check_is_fitted(estimator)
        *transformers, model = steps_of(estimator)
        if not is_classifier(model) or get_tags(model).input_tags.pairwise:
            raise ValueError(
                "estimator must be a classifier of rows of features, not a regressor "
                f"or one of a precomputed kernel; got {type(model).__name__}."
            )
        projections: list[Any] = []
        while transformers and hasattr(transformers[-1], "get_mahalanobis_matrix"):
            projections.insert(0, transformers.pop())
        features, variants = transform_through(transformers, X), None
        if X_counterfactual is not None:
            variants = read_variants(X_counterfactual, X)
            values = transform_through(transformers, variants.values)
            variants = replace(variants, values=values)
        data = check_fit_data(
            BaseEstimator(),
            features,
            sensitive_features=sensitive_features,
            X_counterfactual=variants,
            continuous=getattr(fair_metric, "sensitive_type", None) == "continuous",
            accept_sparse="csr",
        )
        n_rows, n_features = data.X.shape
        require_memory(
            4 * 8 * n_rows * n_features,
            f"Moving {n_rows} rows of {n_features} features, which makes them dense,",
            "Pass fewer rows.",
        )
        kept = isinstance(fair_metric, BaseEstimator) and is_fitted(fair_metric)
        metric = FrozenEstimator(fair_metric) if kept else fair_metric
        if unused := data.given - side_data_used_by(metric):
            raise ValueError(
                f"{' and '.join(sorted(unused))} would only serve to fit fair_metric, "
                "which is already fitted or does not learn from it. Leave it out."
            )
        subject = cls(
            model,
            projections,
            dense(data.X),
            take_rows(data.X_named, np.arange(0)),
            feature_names_after(transformers, column_names(X), n_features),
            geometry_of(fit_fair_metric(metric, data)),
            read_formula(model),
        )
        subject.predict(subject.rows[:1])  # the model's own error for wrong columns
        return subject

    def _model_input(self, rows: np.ndarray) -> Any:
        return transform_through(self.projections, in_form_of(self.form, rows, "X"))

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """The model's own labels."""
        return np.asarray(self.model.predict(self._model_input(rows)))

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """The model's own log-probabilities, or else its decision values."""
        return logits_of(self.model, self._model_input(rows))

    @property
    def maps(self) -> tuple[Geometry, ...]:
        """The projections as symmetric linear maps."""
        return tuple(map(geometry_of, self.projections))

    def project(self, rows: np.ndarray) -> np.ndarray:
        """``rows`` as the formula takes them."""
        return transform_through(self.maps, rows)

    def forward(self, rows: np.ndarray) -> tuple[np.ndarray, Callable]:
        """The formula's scores, and the map from weights on them to the gradient."""
        scores, gradient = self.formula.forward(self.project(rows))
        return scores, lambda slopes: transform_through(
            self.maps[::-1], gradient(slopes)
        )

    def formula_gives(self, method: str) -> bool:
        """Whether the formula reproduces ``predict_proba`` or ``decision_function``."""
        if self.formula is None:
            return False
        block = next(row_blocks(len(self.rows), self.formula.width))
        rows = self.rows[block][:_ROWS_COMPARED]
        own = getattr(self.model, method)(self._model_input(rows))
        scores = self.forward(rows)[0]
        if method == "predict_proba":
            scores = softmax(scores, axis=1)
        elif np.ndim(own) == 1:
            scores = scores[:, 1] - scores[:, 0]
        tolerance = 1e-4 * np.abs(own).max()
        return scores.shape == own.shape and np.allclose(scores, own, atol=tolerance)
