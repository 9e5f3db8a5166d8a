"""The gap and the ratio between groups, in a rate or in the mean prediction."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils import check_array, column_or_1d

from .._data.degenerate import warn_if_constant
from .._data.limit import CONSTRAINTS, MEAN_PREDICTION, GroupLimit
from .._data.rows import check_length
from .._utils.params import check_choice
from .._utils.warnings import warn
from ._docs import with_shared_docs
from ._groups import check_labels, check_weights, compared_groups, report_empty


def _has_fractions(values: ArrayLike) -> bool:
    array = np.asarray(values)
    return array.dtype.kind == "f" and bool((np.abs(array) % 1 > 0).any())


def _disparity(
    metric: str,
    labels: tuple[ArrayLike, ArrayLike],
    sensitive: tuple[Any, Any],
    constraint: str,
    pos_label: Any,
    weight: ArrayLike | None,
) -> float:
    (y_true, y_pred), as_ratio = labels, metric == "group_ratio"
    check_choice("constraint", constraint, (*CONSTRAINTS, MEAN_PREDICTION))
    if constraint == MEAN_PREDICTION or (
        constraint == "demographic_parity"
        and (_has_fractions(y_true) or _has_fractions(y_pred))
    ):
        truth, classes = column_or_1d(y_true), None
        guess = column_or_1d(check_array(y_pred, ensure_2d=False, input_name="y_pred"))
        check_length("y_pred", len(guess), len(truth), of="y_true")
    else:
        truth, guess, classes = check_labels(y_true, y_pred)
    limit = GroupLimit.check(
        constraint, classes, pos_label=pos_label, needs_ratio=as_ratio
    )
    groups = compared_groups(metric, *sensitive, len(truth))
    rates = limit.rates(truth, guess, groups, check_weights(weight, truth))
    empty = [groups.labels[g] for g in np.flatnonzero(np.isnan(rates).any(axis=0))]
    report_empty(metric, f"group(s) that lack the rows needed for {constraint}", empty)
    if as_ratio and (rates < 0).any():
        raise ValueError(
            "The mean of y_pred is negative in one of the groups, so a ratio between "
            "groups has no meaning. Use group_gap instead."
        )
    warn_if_constant(metric, guess)
    value = limit.ratio(rates) if as_ratio else limit.gap(rates)
    if np.isnan(value):
        also = ", and a rate above 0 in at least one of them" if as_ratio else ""
        warn(
            f"{metric} is undefined and returns NaN, because it needs two groups to "
            f"compare{also}.",
            UndefinedMetricWarning,
        )
    return value


@with_shared_docs
def group_gap(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sensitive_features: Any = None,
    sensitive_proba: Any = None,
    constraint: str = "demographic_parity",
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the largest difference in a rate between any two groups.

    By default the rate is the selection rate, which is the share of a group that is
    predicted as positive. For a regressor, the groups' mean predictions are compared.

    For labels 0 and 1, the result equals fairlearn's ``demographic_parity_difference``,
    ``equalized_odds_difference`` and similar functions, with one exception. If a group
    has none of the rows that a rate needs, this function skips it with a warning,
    whereas fairlearn gives it a rate of 0.

    Parameters
    ----------
    {labels}
        For a regressor, they are its targets and its predictions.
    {sensitive_features}
    {sensitive_proba}
    {constraint}
    {pos_label}
    {sample_weight}

    Returns
    -------
    float
        The gap, where 0 is best. It is NaN, with a warning, if there are not two groups
        to compare.

    Examples
    --------
    >>> from sklearn_fairda.metrics import group_gap
    >>> group_gap([1, 0, 1, 0], [1, 1, 1, 0], sensitive_features=list("aabb"))
    0.5
    """
    labels, groups = (y_true, y_pred), (sensitive_features, sensitive_proba)
    return _disparity("group_gap", labels, groups, constraint, pos_label, sample_weight)


@with_shared_docs
def group_ratio(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sensitive_features: Any = None,
    sensitive_proba: Any = None,
    constraint: str = "demographic_parity",
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the lowest group's rate divided by the highest group's rate.

    By default the rate is the selection rate, and the result is also known as the
    disparate impact ratio. The four-fifths rule asks for 0.8 or more, with the
    favourable outcome as ``pos_label``. For labels 0 and 1, the result equals
    fairlearn's ``demographic_parity_ratio``, ``equalized_odds_ratio`` and similar
    functions.

    Parameters
    ----------
    {labels}
        For a regressor, they are its targets and its predictions.
    {sensitive_features}
    {sensitive_proba}
    {constraint}
        If mean predictions are compared, no group's mean may be negative.
    {pos_label}
    {sample_weight}

    Returns
    -------
    float
        The ratio, between 0 and 1, where 1 is best. It is NaN, with a warning, if there
        are not two groups to compare, or if the rate is 0 in every group.

    Examples
    --------
    >>> from sklearn_fairda.metrics import group_ratio
    >>> y, groups = ["hire", "hire", "hire", "reject"], list("aabb")
    >>> group_ratio(y, y, sensitive_features=groups, pos_label="hire")
    0.5
    """
    labels, groups = (y_true, y_pred), (sensitive_features, sensitive_proba)
    return _disparity(
        "group_ratio", labels, groups, constraint, pos_label, sample_weight
    )
