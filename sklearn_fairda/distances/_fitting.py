"""Fitting and reading the ``fair_metric`` parameter of another estimator."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array

from .._data.cells import check_table
from .._data.rows import check_same_columns, column_names, count_rows, in_form_of
from .._data.scaling import Scaling
from .._data.side_data import FitData
from .._data.table import TableView, needs_view
from .._data.weights import check_sample_weight
from .._math.geometry import Geometry
from .._utils.params import check_flag
from .._utils.routing import takes_keyword
from .._utils.warnings import warn
from ._counterfactual import CounterfactualMetric
from ._explore import ExploreMetric
from ._given import MahalanobisMetric
from ._metric import EncodedTable, FairMetric
from ._protected import ProtectedAttributeMetric

# Any other metric was given or fitted for all columns, which is the user's word.
LEARNED_METRICS = (CounterfactualMetric, ExploreMetric, ProtectedAttributeMetric)


def is_metric(thing: Any) -> bool:
    """Whether ``thing`` is a fair metric, ours or the user's own."""
    return hasattr(thing, "get_mahalanobis_matrix") and not isinstance(thing, type)


def unfrozen(metric: Any) -> Any:
    """The metric inside any number of ``FrozenEstimator``."""
    while isinstance(metric, FrozenEstimator):
        metric = metric.estimator
    return metric


def side_data_used_by(metric: Any) -> set[str]:
    """The keywords that fitting ``metric`` consumes: none if it is None or frozen."""
    keywords = ("sensitive_features", "X_counterfactual")
    return {keyword for keyword in keywords if takes_keyword(metric, keyword)}


def side_data_needed_by(metric: Any) -> set[str]:
    """The keywords without which fitting ``metric`` would learn nothing."""
    has_columns = getattr(metric, "columns", None) is not None
    return set() if has_columns else side_data_used_by(metric)


def with_sensitive_columns(
    metric: Any, columns: Any, sensitive_type: Any = "auto"
) -> Any:
    """``metric``, or a copy that has these protected ``columns`` if it needs some."""
    if not isinstance(metric, ProtectedAttributeMetric) or metric.columns is not None:
        return metric
    if metric.sensitive_type != "auto":
        sensitive_type = metric.sensitive_type
    return clone(metric).set_params(columns=columns, sensitive_type=sensitive_type)


def metric_of_columns(metric: Any, columns: Any) -> Any:
    """The metric of an estimator that has these ``sensitive_columns``, if any."""
    if columns is None:
        return metric
    metric = ProtectedAttributeMetric() if metric is None else metric
    return with_sensitive_columns(metric, columns)


def standardizes(metric: Any, standardize: bool = True) -> bool:
    """Whether numbers count in standard deviations: unless either says otherwise.

    A metric without that parameter is given in the user's units.
    """
    check_flag("standardize", standardize)
    return standardize and getattr(metric, "standardize", metric is None)


def view_for(
    metric: Any,
    X: Any,
    *,
    always: bool = False,
    standardize: bool | None = None,
    sample_weight: Any = None,
) -> TableView | None:
    """The ``view`` in which ``check_fit_data`` must put ``X`` for this ``metric``.

    A metric that is frozen brings its own, or none if it was fitted on plain numbers.
    Otherwise it is learned from ``X``, unless that holds complete numbers and
    ``always`` is not set. Keep the view, and pass it to ``check_new_rows``. Without
    one, ``in_units_of`` measures the numbers.

    ``standardize`` is the estimator's parameter. If it has none, it standardises unless
    a learned metric says otherwise, and a given metric is translated.
    """
    if isinstance(metric, FrozenEstimator):
        return getattr(metric, "view_", None)
    if not (always or needs_view(X)):
        return None
    weights = check_sample_weight(sample_weight, count_rows(check_table(X)))
    view = TableView.fit(X, sample_weight=weights)
    if standardize is None:
        keeps_units = isinstance(metric, LEARNED_METRICS) and not metric.standardize
    else:
        keeps_units = not standardizes(metric, standardize)
    return view.in_own_units() if keeps_units else view


def in_units_of(metric: Any, data: FitData, standardize: bool = True) -> FitData:
    """``data`` with its numbers as ``metric`` measures them, unless a view has."""
    if data.view is not None:
        return data
    if isinstance(metric, FrozenEstimator):
        return data.scaled(getattr(metric, "scaling_", None))
    if not standardizes(metric, standardize):
        return data
    return data.scaled(Scaling.fit(data.X, data.sample_weight))


def fit_fair_metric(metric: Any, data: FitData) -> Any:
    """Fit a clone of ``metric`` on the rows and the side data that it takes.

    Its geometry then acts on ``data.X``, which must be in the ``view_for`` it.
    """
    if metric is None:
        metric = MahalanobisMetric()
    if not is_metric(metric):
        raise ValueError(
            "fair_metric must be None or an object from sklearn_fairda.distances, "
            f"such as ProtectedAttributeMetric(); got {metric!r}."
        )
    fitted, X, variants = clone(metric), data.raw.X, data.variants
    if data.view is None and needs_view(X):  # category codes that are read as numbers
        X = in_form_of(X, check_array(X, dtype=np.float64), "X")
    if isinstance(fitted, FairMetric):
        X = EncodedTable(X, data.view, data.scaling and Scaling(data.scaling.scale))
        variants = data.raw.variants if data.view or data.scaling else variants
    elif data.view or data.scaling:
        X = data.X
    side = {"sensitive_features": data.sensitive_features, "X_counterfactual": variants}
    fitted = fitted.fit(X, data.y, **{k: side[k] for k in side_data_used_by(metric)})
    _check_same_features(fitted, data)
    if getattr(fitted, "scaling_", None) and not data.scaling:
        # The rows must stay as they are, so the frozen metric is put in their units.
        return MahalanobisMetric(fitted.get_mahalanobis_matrix()).fit(data.raw.X)
    return fitted


def _check_same_features(fitted: Any, data: FitData) -> None:
    """Require that a metric, which may be frozen, was fitted on these columns."""
    view = getattr(fitted, "view_", None)
    if view is not None and view is not data.view:
        raise ValueError(
            "fair_metric was fitted on a table with strings, categories or missing "
            "values, but here it is applied to encoded rows. Pass it unfitted, or fit "
            "it on the encoded rows."
        )
    if view is None and fitted.n_features_in_ != data.X.shape[1]:
        raise ValueError(
            f"fair_metric was fitted on {fitted.n_features_in_} features, but X has "
            f"{data.X.shape[1]}. Fit it on the same columns."
        )
    known, names = getattr(fitted, "feature_names_in_", None), column_names(data.raw.X)
    check_same_columns("fair_metric", known, names)
    if known is not None and names is None:
        warn(
            "fair_metric was fitted on named columns, but these rows have no column "
            "names, so it is applied by position. That is wrong if an earlier step "
            "reorders or rescales the columns. In that case, pass the metric "
            "unfitted, or fit it on that step's output."
        )


def geometry_of(fitted: Any) -> Geometry:
    """The low-rank form of a fitted metric, which works on validated arrays."""
    if hasattr(fitted, "geometry_"):
        return fitted.geometry_
    return Geometry.from_matrix(np.asarray(fitted.get_mahalanobis_matrix(), float))
