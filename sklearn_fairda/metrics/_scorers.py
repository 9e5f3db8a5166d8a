"""The metrics as scorers, which take their side data from ``X`` or from routing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.groups import check_groups
from .._data.limit import CONSTRAINTS, MEAN_PREDICTION, GroupLimit
from .._data.rows import count_rows, take_columns
from .._data.variants import check_generator, fit_generator, read_variants
from .._utils.estimator import GROUP_KEYWORDS
from .._utils.models import RESPONSE_METHODS, require_method
from .._utils.params import check_choice, check_flag, check_number
from .._utils.scorer import Scorer
from ._disparity import group_gap, group_ratio
from ._docs import with_shared_docs
from ._groups import group_true_negative_rate, worst_group_accuracy
from ._individual import counterfactual_gap, prediction_consistency
from ._leakage import subspace_leakage
from ._lipschitz import lipschitz_ratio
from ._placement import METRIC_INPUTS
from ._variants import kind_of

Metric = Callable[..., float]


def _require(value: Any, keyword: str, parameter: str) -> Any:
    if value is None:
        raise ValueError(
            f"The scorer got no {keyword}. Pass {parameter}= when you make the scorer, "
            f"or switch on metadata routing and pass {keyword} to the search's fit."
        )
    return value


def _groups(estimator: Any, X: Any, columns: Any, routed: Any = None) -> Any:
    """The groups that were routed, or else the scorer's columns, or the model's."""
    if columns is None:
        columns = getattr(estimator, "sensitive_columns", None)
    if routed is None and columns is not None:
        return take_columns(X, columns, "sensitive_columns")
    return routed


def _variant_metric(
    estimator: Any, X: Any, y: Any, metric: Metric, counterfactuals: Any, **options: Any
) -> float:
    routed = options.pop("X_counterfactual", None)
    given = counterfactuals if routed is None else routed
    _require(given, "X_counterfactual", "counterfactuals")
    return metric(estimator, X, read_variants(given, X, y, allow_pair=True), **options)


def _group_metric(
    estimator: Any, X: Any, y: Any, metric: Metric, columns: Any, **options: Any
) -> float:
    groups = options.pop("sensitive_features", None)
    if options.get("sensitive_proba") is None or columns is not None:
        groups = _groups(estimator, X, columns, groups)
        _require(groups, "sensitive_features", "sensitive_columns")
    predict = require_method(estimator, ("predict",), metric.__name__)
    # A tree's whole-number predictions would otherwise be read as classes.
    if "constraint" in options and kind_of(estimator) == "regressor":
        options["constraint"] = GroupLimit.check(options["constraint"], None).constraint
    return metric(y, predict(X), sensitive_features=groups, **options)


def _true_negative_rate(
    estimator: Any, X: Any, y: Any, words: Any, columns: Any, **options: Any
) -> float:
    membership = options.pop("membership", None)
    if membership is None and words is not None:
        membership = fit_generator(words, X).membership(X)
    elif membership is None and (groups := _groups(estimator, X, columns)) is not None:
        membership = check_groups(groups, count_rows(X)).codes
    _require(membership, "membership", "words= or sensitive_columns")
    predict = require_method(estimator, ("predict",), "group_true_negative_rate")
    return group_true_negative_rate(y, predict(X), membership=membership, **options)


def _lipschitz_quantile(
    estimator: Any, X: Any, y: Any, quantile: float, **options: Any
) -> float:
    ratios = lipschitz_ratio(estimator, X, **options).ratios
    if not len(ratios):
        raise ValueError(
            "fair_metric puts all rows at distance 0 from each other, so there is "
            "no Lipschitz ratio. Use a metric that ignores fewer directions."
        )
    return float(np.quantile(ratios, quantile))


def _leakage(
    estimator: Any, X: Any, y: Any, columns: Any, sensitive_features: Any = None
) -> float:
    groups = _groups(estimator, X, columns, sensitive_features)
    _require(groups, "sensitive_features", "sensitive_columns")
    return subspace_leakage(estimator, X, sensitive_features=groups)


def _variant_scorer(
    metric: Metric, sign: int, counterfactuals: Any, **options: Any
) -> Scorer:
    if counterfactuals is not None:
        check_generator(counterfactuals, "counterfactuals")
    options = {"metric": metric, "counterfactuals": counterfactuals, **options}
    requests = ("X_counterfactual",) if counterfactuals is None else ()
    return Scorer(_variant_metric, options, sign=sign, requests=requests)


def _group_scorer(metric: Metric, sign: int, columns: Any, **options: Any) -> Scorer:
    if "constraint" in options:
        choices = (*CONSTRAINTS, MEAN_PREDICTION)
        check_choice("constraint", options["constraint"], choices)
    options = {"metric": metric, "columns": columns, **options}
    requests = GROUP_KEYWORDS if columns is None else ()
    return Scorer(_group_metric, options, sign=sign, requests=requests)


@with_shared_docs
def make_consistency_scorer(
    counterfactuals: Any = None, *, tolerance: float | None = None
) -> Scorer:
    """Make a scorer that computes :func:`prediction_consistency`, which is 1 at best.

    Under a ``ProxySwap``, report its ``remaining_auc_`` beside the score.

    Parameters
    ----------
    {counterfactuals}
    {tolerance}

    {returns_scorer}
    """
    check_number("tolerance", tolerance, at_least=0, also=[None])
    metric = prediction_consistency
    return _variant_scorer(metric, 1, counterfactuals, tolerance=tolerance)


@with_shared_docs
def make_counterfactual_gap_scorer(
    counterfactuals: Any = None, *, response_method: str = "auto"
) -> Scorer:
    """Make a scorer that negates :func:`counterfactual_gap`, which is 0 at best.

    Parameters
    ----------
    {counterfactuals}
    {response_method}

    {returns_scorer}
    """
    check_choice("response_method", response_method, ("auto", *RESPONSE_METHODS))
    metric = counterfactual_gap
    return _variant_scorer(metric, -1, counterfactuals, response_method=response_method)


@with_shared_docs
def make_group_gap_scorer(
    *,
    sensitive_columns: Any = None,
    constraint: str = "demographic_parity",
    pos_label: Any = None,
) -> Scorer:
    """Make a scorer that negates :func:`group_gap`, which is 0 at best.

    Parameters
    ----------
    {sensitive_columns}
        It requests ``sensitive_features`` and ``sensitive_proba``.
    {constraint}
    {pos_label}

    {returns_scorer}
    """
    return _group_scorer(
        group_gap, -1, sensitive_columns, constraint=constraint, pos_label=pos_label
    )


@with_shared_docs
def make_group_ratio_scorer(
    *,
    sensitive_columns: Any = None,
    constraint: str = "demographic_parity",
    pos_label: Any = None,
) -> Scorer:
    """Make a scorer that computes :func:`group_ratio`, which is 1 at best.

    Parameters
    ----------
    {sensitive_columns}
        It requests ``sensitive_features`` and ``sensitive_proba``.
    {constraint}
    {pos_label}

    {returns_scorer}
    """
    return _group_scorer(
        group_ratio, 1, sensitive_columns, constraint=constraint, pos_label=pos_label
    )


@with_shared_docs
def make_worst_group_accuracy_scorer(*, sensitive_columns: Any = None) -> Scorer:
    """Make a scorer that computes :func:`worst_group_accuracy`, which is 1 at best.

    Parameters
    ----------
    {sensitive_columns}
        It requests ``sensitive_features`` and ``sensitive_proba``.

    {returns_scorer}
    """
    return _group_scorer(worst_group_accuracy, 1, sensitive_columns)


@with_shared_docs
def make_group_true_negative_rate_scorer(
    words: Any = None, *, sensitive_columns: Any = None, pos_label: Any = None
) -> Scorer:
    """Make a scorer that computes :func:`group_true_negative_rate`, 1 at best.

    Parameters
    ----------
    words : WordSwap, default=None
        Each of its terms defines a group, which consists of the texts that contain that
        term. Pass it instead of ``sensitive_columns``.
    {sensitive_columns}
        It requests ``membership``, unless it has ``words``.
    {required_pos_label}

    {returns_scorer}
    """
    if words is not None and (
        sensitive_columns is not None or not hasattr(words, "membership")
    ):
        raise ValueError(
            "words must be a WordSwap, and cannot be combined with sensitive_columns. "
            "Pass only one of the two."
        )
    options = {"words": words, "columns": sensitive_columns, "pos_label": pos_label}
    requests = ("membership",) if words is None and sensitive_columns is None else ()
    return Scorer(_true_negative_rate, options, requests=requests)


@with_shared_docs
def make_lipschitz_ratio_scorer(
    fair_metric: Any = None,
    *,
    quantile: float = 0.99,
    metric_input: str = "auto",
    standardize: bool = True,
) -> Scorer:
    """Make a scorer that negates a quantile of :func:`lipschitz_ratio`.

    The ratios are computed over pairs of validation rows.

    Parameters
    ----------
    fair_metric : fair metric, default=None
        The distance between rows. ``None`` uses each model's own metric. If the search
        varies that metric, pass one here so that the scores are comparable.
    quantile : float, default=0.99
        The quantile of the ratios to use. A quantile of 1 is their maximum.
    {metric_input}
    {standardize}

    {returns_scorer}
    """
    check_number("quantile", quantile, at_least=0, at_most=1)
    check_choice("metric_input", metric_input, METRIC_INPUTS)
    check_flag("standardize", standardize)
    options = {"fair_metric": fair_metric, "quantile": quantile}
    options |= {"metric_input": metric_input, "standardize": standardize}
    return Scorer(_lipschitz_quantile, options, sign=-1, weighted=False)


@with_shared_docs
def make_subspace_leakage_scorer(*, sensitive_columns: Any = None) -> Scorer:
    """Make a scorer that negates :func:`subspace_leakage`, which is 0 at best.

    Parameters
    ----------
    {sensitive_columns}
        It requests ``sensitive_features``.

    {returns_scorer}
    """
    requests = ("sensitive_features",) if sensitive_columns is None else ()
    options = {"columns": sensitive_columns}
    return Scorer(_leakage, options, sign=-1, weighted=False, requests=requests)
