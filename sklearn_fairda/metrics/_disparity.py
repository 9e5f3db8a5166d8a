"""The gap and the ratio between groups, in a rate or in the mean prediction."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils import check_array, column_or_1d

from .._data.degenerate import warn_if_constant
from .._data.groups import check_length
from .._data.limit import CONSTRAINTS, MEAN_PREDICTION, GroupLimit
from .._utils.params import check_choice
from .._utils.warnings import warn
from ._groups import check_labels, check_weights, compared_groups, report_empty


def _has_fractions(values: ArrayLike) -> bool:
    array = np.asarray(values)
    return array.dtype.kind == "f" and bool((np.abs(array) % 1 > 0).any())


def _disparity(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    sensitive: tuple[Any, Any],
    constraint: str,
    pos_label: Any,
    sample_weight: ArrayLike | None,
    *,
    as_ratio: bool,
) -> float:
    metric = "group_ratio" if as_ratio else "group_gap"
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
    rates = limit.rates(truth, guess, groups, check_weights(sample_weight, truth))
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
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels, or a regressor's targets and predictions.
    sensitive_features : array-like, default=None
        The group of each row. With several columns, each combination of their values is
        a group. Rows with a missing group and no probabilities are left out, with a
        warning.
    sensitive_proba : frame or array of shape (n_samples, n_groups), default=None
        The probability of each group, which the frame's columns name. Alone they give
        the linear estimate, and with some known groups the corrected one; see
        :doc:`/side-data`.
    constraint : str, default="demographic_parity"
        The rate to compare. ``"demographic_parity"`` is the selection rate, and
        ``"equal_opportunity"`` is the true positive rate. ``"equalized_odds"`` takes
        the larger of the gaps in the true and false positive rates. You can also choose
        ``"error_rate"``, ``"false_positive_rate"``, ``"false_negative_rate"`` or, for a
        regressor, ``"mean_prediction"``. The default compares mean predictions if
        ``y_true`` or ``y_pred`` holds numbers that are not whole.
    pos_label : label, default=None
        The positive, or favourable, class. All other classes count as negative. With
        two classes, ``None`` means 1 if the labels are 0 and 1, -1 and 1, or booleans.
        For other labels it raises an error if the choice affects the result, which it
        does except for ``"error_rate"`` and the gaps in ``"demographic_parity"`` and
        ``"equalized_odds"``. With more than two classes, ``None`` takes each class as
        positive in turn, and returns the worst result.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.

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
    return _disparity(
        y_true,
        y_pred,
        (sensitive_features, sensitive_proba),
        constraint,
        pos_label,
        sample_weight,
        as_ratio=False,
    )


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
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels, or a regressor's targets and predictions.
    sensitive_features, sensitive_proba : array-like, default=None
        The groups, as in :func:`group_gap`.
    constraint : str, default="demographic_parity"
        The rate to compare, as in :func:`group_gap`. If mean predictions are compared,
        no group's mean may be negative.
    pos_label : label, default=None
        The favourable class, as in :func:`group_gap`.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.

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
    return _disparity(
        y_true,
        y_pred,
        (sensitive_features, sensitive_proba),
        constraint,
        pos_label,
        sample_weight,
        as_ratio=True,
    )
