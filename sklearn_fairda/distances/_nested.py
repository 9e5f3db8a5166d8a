"""Fitting and reading the ``fair_metric`` parameter of another estimator."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from .._base.geometry import Geometry
from .._base.rows import check_same_columns, column_names
from .._base.side_data import FitData
from ._given import MahalanobisMetric


def side_data_used_by(metric: Any) -> set[str]:
    """The keywords that fitting ``metric`` consumes: none if it is None or frozen."""
    keywords = ("sensitive_features", "X_counterfactual")
    return {keyword for keyword in keywords if has_fit_parameter(metric, keyword)}


def side_data_needed_by(metric: Any) -> set[str]:
    """Those of them without which it would learn nothing."""
    has_columns = getattr(metric, "columns", None) is not None
    return set() if has_columns else side_data_used_by(metric)


def fit_fair_metric(metric: Any, data: FitData) -> Any:
    """Fit a clone of ``metric`` on the rows and the side data that it takes."""
    if metric is None:
        metric = MahalanobisMetric()
    if isinstance(metric, type) or not hasattr(metric, "get_mahalanobis_matrix"):
        raise ValueError(
            "fair_metric must be None or an object from sklearn_fairda.distances, "
            f"such as ProtectedAttributeMetric(); got {metric!r}."
        )
    side_data = {
        "sensitive_features": data.sensitive_features,
        "X_counterfactual": data.variants,
    }
    taken = {keyword: side_data[keyword] for keyword in side_data_used_by(metric)}
    fitted = clone(metric).fit(data.X_named, data.y, **taken)
    check_same_features(fitted, data)
    return fitted


def check_same_features(fitted: Any, data: FitData) -> None:
    """A frozen metric was fitted elsewhere, perhaps on other columns."""
    if fitted.n_features_in_ != data.X.shape[1]:
        raise ValueError(
            f"fair_metric was fitted on {fitted.n_features_in_} features, but X has "
            f"{data.X.shape[1]}. Fit it on the same columns."
        )
    known = getattr(fitted, "feature_names_in_", None)
    check_same_columns("fair_metric", known, column_names(data.X_named))


def geometry_of(fitted: Any) -> Geometry:
    """The low-rank form of a fitted metric, which works on validated arrays."""
    if hasattr(fitted, "_geometry"):
        return fitted._geometry
    return Geometry.from_matrix(np.asarray(fitted.get_mahalanobis_matrix(), float))
