"""The metrics as scorers, which take their side data from ``X`` or from routing."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from .._data.groups import check_groups
from .._data.limit import CONSTRAINTS, MEAN_PREDICTION, GroupLimit
from .._data.rows import count_rows, take_columns
from .._data.variants import check_generator, read_variants
from .._utils.estimator import GROUP_KEYWORDS
from .._utils.models import RESPONSE_METHODS, is_fitted, require_method
from .._utils.params import check_choice, check_number
from .._utils.scorer import Scorer
from ._disparity import group_gap, group_ratio
from ._groups import group_true_negative_rate, worst_group_accuracy
from ._individual import counterfactual_gap, prediction_consistency
from ._leakage import subspace_leakage
from ._lipschitz import lipschitz_ratio
from ._variants import kind_of


def _request(keyword: str, *sources: Any) -> tuple[str, ...]:
    """``keyword``, unless the scorer has one of the other ``sources`` of that data."""
    return (keyword,) if all(source is None for source in sources) else ()


def _require(value: Any, keyword: str, parameter: str) -> Any:
    if value is None:
        raise ValueError(
            f"The scorer got no {keyword}. Pass {parameter}= when you make the scorer, "
            f"or switch on metadata routing and pass {keyword} to the search's fit."
        )
    return value


def _groups(estimator: Any, X: Any, sensitive_columns: Any, routed: Any) -> Any:
    if sensitive_columns is None:
        sensitive_columns = getattr(estimator, "sensitive_columns", None)
    if routed is None and sensitive_columns is not None:
        return take_columns(X, sensitive_columns, "sensitive_columns")
    return _require(routed, "sensitive_features", "sensitive_columns")


def _variants(X: Any, y: Any, counterfactuals: Any, routed: Any) -> Any:
    given = counterfactuals if routed is None else routed
    _require(given, "X_counterfactual", "counterfactuals")
    return read_variants(given, X, y, allow_pair=True)


def _consistency(
    estimator: Any,
    X: Any,
    y: Any,
    counterfactuals: Any,
    X_counterfactual: Any = None,
    **options: Any,
) -> float:
    variants = _variants(X, y, counterfactuals, X_counterfactual)
    return prediction_consistency(estimator, X, variants, **options)


def _counterfactual_gap(
    estimator: Any,
    X: Any,
    y: Any,
    counterfactuals: Any,
    X_counterfactual: Any = None,
    **options: Any,
) -> float:
    variants = _variants(X, y, counterfactuals, X_counterfactual)
    return counterfactual_gap(estimator, X, variants, **options)


def _group_metric(
    estimator: Any,
    X: Any,
    y: Any,
    metric: Callable[..., float],
    sensitive_columns: Any,
    sensitive_features: Any = None,
    sensitive_proba: Any = None,
    **options: Any,
) -> float:
    groups = sensitive_features
    if sensitive_proba is None or sensitive_columns is not None:
        groups = _groups(estimator, X, sensitive_columns, sensitive_features)
    predict = require_method(estimator, ("predict",), metric.__name__)
    # A tree's whole-number predictions would otherwise be read as classes.
    if "constraint" in options and kind_of(estimator) == "regressor":
        options["constraint"] = GroupLimit.check(options["constraint"], None).constraint
    return metric(
        y,
        predict(X),
        sensitive_features=groups,
        sensitive_proba=sensitive_proba,
        **options,
    )


def _true_negative_rate(
    estimator: Any,
    X: Any,
    y: Any,
    words: Any,
    sensitive_columns: Any,
    membership: Any = None,
    **options: Any,
) -> float:
    if membership is None and words is not None:
        membership = (words if is_fitted(words) else clone(words).fit(X)).membership(X)
    elif membership is None and (
        sensitive_columns is not None
        or getattr(estimator, "sensitive_columns", None) is not None
    ):
        groups = _groups(estimator, X, sensitive_columns, None)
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
    estimator: Any,
    X: Any,
    y: Any,
    sensitive_columns: Any,
    sensitive_features: Any = None,
) -> float:
    groups = _groups(estimator, X, sensitive_columns, sensitive_features)
    return subspace_leakage(estimator, X, sensitive_features=groups)


def _group_scorer(
    metric: Callable[..., float], sensitive_columns: Any, sign: int, **options: Any
) -> Scorer:
    if "constraint" in options:
        check_choice(
            "constraint", options["constraint"], (*CONSTRAINTS, MEAN_PREDICTION)
        )
    return Scorer(
        _group_metric,
        {"metric": metric, "sensitive_columns": sensitive_columns, **options},
        sign=sign,
        requests=GROUP_KEYWORDS if sensitive_columns is None else (),
    )


def make_consistency_scorer(
    counterfactuals: Any = None, *, tolerance: float | None = None
) -> Scorer:
    """Make a scorer that computes :func:`prediction_consistency`.

    Under a ``ProxySwap``, report its ``remaining_auc_`` beside the score.

    Parameters
    ----------
    counterfactuals : generator, default=None
        A generator such as ``ColumnSwap``, which makes variants from the raw rows of
        each fold. With ``None``, the scorer requests ``X_counterfactual`` through
        metadata routing, which must then be switched on.
    tolerance : float, default=None
        For a regressor, the largest change that still counts as the same prediction.
        ``None`` means a tenth of the standard deviation of its predictions.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. The best score is 1.
    """
    if counterfactuals is not None:
        check_generator(counterfactuals, "counterfactuals")
    check_number("tolerance", tolerance, at_least=0, also=[None])
    return Scorer(
        _consistency,
        {"counterfactuals": counterfactuals, "tolerance": tolerance},
        requests=_request("X_counterfactual", counterfactuals),
    )


def make_counterfactual_gap_scorer(
    counterfactuals: Any = None, *, response_method: str = "auto"
) -> Scorer:
    """Make a scorer that computes :func:`counterfactual_gap` and negates it.

    Parameters
    ----------
    counterfactuals : generator, default=None
        A generator such as ``ColumnSwap``, which makes variants from the raw rows of
        each fold. With ``None``, the scorer requests ``X_counterfactual`` through
        metadata routing, which must then be switched on.
    response_method : str, default="auto"
        The method that gives the model's score, as in :func:`counterfactual_gap`.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. The best score is 0.
    """
    if counterfactuals is not None:
        check_generator(counterfactuals, "counterfactuals")
    check_choice("response_method", response_method, ("auto", *RESPONSE_METHODS))
    return Scorer(
        _counterfactual_gap,
        {"counterfactuals": counterfactuals, "response_method": response_method},
        sign=-1,
        requests=_request("X_counterfactual", counterfactuals),
    )


def make_group_gap_scorer(
    *,
    sensitive_columns: Any = None,
    constraint: str = "demographic_parity",
    pos_label: Any = None,
) -> Scorer:
    """Make a scorer that computes :func:`group_gap` and negates it.

    Parameters
    ----------
    sensitive_columns : list of str or int, default=None
        The columns of ``X`` that hold the groups. With ``None``, the scorer takes the
        ``sensitive_features`` and ``sensitive_proba`` that metadata routing brings, or
        else the model's own ``sensitive_columns``.
    constraint : str, default="demographic_parity"
        The rate to compare, as in :func:`group_gap`. For a regressor, the default
        compares mean predictions.
    pos_label : label, default=None
        The favourable class, as in :func:`group_gap`.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. The best score is 0.
    """
    return _group_scorer(
        group_gap,
        sensitive_columns,
        sign=-1,
        constraint=constraint,
        pos_label=pos_label,
    )


def make_group_ratio_scorer(
    *,
    sensitive_columns: Any = None,
    constraint: str = "demographic_parity",
    pos_label: Any = None,
) -> Scorer:
    """Make a scorer that computes :func:`group_ratio`.

    Parameters
    ----------
    sensitive_columns : list of str or int, default=None
        The columns of ``X`` that hold the groups. With ``None``, the scorer takes the
        ``sensitive_features`` and ``sensitive_proba`` that metadata routing brings, or
        else the model's own ``sensitive_columns``.
    constraint : str, default="demographic_parity"
        The rate to compare, as in :func:`group_gap`. For a regressor, the default
        compares mean predictions.
    pos_label : label, default=None
        The favourable class, as in :func:`group_gap`.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. The best score is 1.
    """
    return _group_scorer(
        group_ratio,
        sensitive_columns,
        sign=1,
        constraint=constraint,
        pos_label=pos_label,
    )


def make_worst_group_accuracy_scorer(*, sensitive_columns: Any = None) -> Scorer:
    """Make a scorer that computes :func:`worst_group_accuracy`.

    Parameters
    ----------
    sensitive_columns : list of str or int, default=None
        The columns of ``X`` that hold the groups. With ``None``, the scorer takes the
        ``sensitive_features`` and ``sensitive_proba`` that metadata routing brings, or
        else the model's own ``sensitive_columns``.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. The best score is 1.
    """
    return _group_scorer(worst_group_accuracy, sensitive_columns, sign=1)


def make_group_true_negative_rate_scorer(
    words: Any = None, *, sensitive_columns: Any = None, pos_label: Any = None
) -> Scorer:
    """Make a scorer that computes :func:`group_true_negative_rate`.

    Give the groups by either ``words`` or ``sensitive_columns``. With neither, the
    scorer requests ``membership`` through metadata routing, which must then be switched
    on.

    Parameters
    ----------
    words : WordSwap, default=None
        Each of its terms defines a group, which consists of the texts that contain that
        term.
    sensitive_columns : list of str or int, default=None
        The columns of ``X`` that hold the groups. With several columns, each
        combination of their values is a group.
    pos_label : label, default=None
        The positive class. It is required unless the labels are 0 and 1, -1 and 1, or
        booleans.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. The best score is 1.
    """
    if words is not None and (
        sensitive_columns is not None or not hasattr(words, "membership")
    ):
        raise ValueError(
            "words must be a WordSwap, and cannot be combined with sensitive_columns. "
            "Pass only one of the two."
        )
    return Scorer(
        _true_negative_rate,
        {
            "words": words,
            "sensitive_columns": sensitive_columns,
            "pos_label": pos_label,
        },
        requests=_request("membership", words, sensitive_columns),
    )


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
    metric_input : {"auto", "X", "last_step"}, default="auto"
        The rows of a pipeline that ``fair_metric`` describes, as in
        :func:`lipschitz_ratio`.
    standardize : bool, default=True
        Whether numbers count in standard deviations, as in :func:`lipschitz_ratio`.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. A higher score means a smoother model.
    """
    check_number("quantile", quantile, at_least=0, at_most=1)
    options = {
        "fair_metric": fair_metric,
        "quantile": quantile,
        "metric_input": metric_input,
        "standardize": standardize,
    }
    return Scorer(_lipschitz_quantile, options, sign=-1, weighted=False)


def make_subspace_leakage_scorer(*, sensitive_columns: Any = None) -> Scorer:
    """Make a scorer that computes :func:`subspace_leakage` and negates it.

    Parameters
    ----------
    sensitive_columns : list of str or int, default=None
        The columns of ``X`` that hold the groups. With ``None``, the scorer takes the
        ``sensitive_features`` that metadata routing brings, or else the model's own
        ``sensitive_columns``.

    Returns
    -------
    callable
        A scorer to pass as ``scoring``. The best score is 0.
    """
    return Scorer(
        _leakage,
        {"sensitive_columns": sensitive_columns},
        sign=-1,
        weighted=False,
        requests=_request("sensitive_features", sensitive_columns),
    )
