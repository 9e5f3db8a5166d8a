"""The gap and the ratio between groups, in a rate or in the mean prediction."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import unique_labels

from .._data.groups import check_groups, check_length
from .._data.rates import CRITERIA, group_means, largest_gap, least_ratio
from .._data.side_data import check_sample_weight
from .._utils.params import check_choice
from .._utils.warnings import warn
from ._constant import warn_if_constant
from ._groups import check_labels, check_pos_label, report_empty

MEAN_PREDICTION = "mean_prediction"
CONSTRAINTS = (*CRITERIA, MEAN_PREDICTION)
# Of two classes, either may be the positive one for the gap in these.
_SYMMETRIC = ("demographic_parity", "equalized_odds", "error_rate")


def compared_rates(
    constraint: str, truth: np.ndarray, guess: np.ndarray, positives: list[Any]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the values of each rate of ``constraint``, and a mask of its rows."""
    everyone = np.ones(len(truth), dtype=bool)
    if constraint == MEAN_PREDICTION:
        yield guess, everyone
    elif constraint == "error_rate" and len(positives) > 1:
        yield guess != truth, everyone
    else:
        for positive in positives:
            actual, chosen = truth == positive, guess == positive
            of_errors = constraint in ("error_rate", "false_negative_rate")
            for side in CRITERIA[constraint]:
                among = actual == (side > 0) if side else everyone
                yield chosen != actual if of_errors else chosen, among


def _has_fractions(values: ArrayLike) -> bool:
    array = np.asarray(values)
    return array.dtype.kind == "f" and bool((np.abs(array) % 1 > 0).any())


def _rates_by_group(
    metric: str,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    sensitive_features: Any,
    constraint: str,
    pos_label: Any,
    sample_weight: ArrayLike | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The compared rates, with a column for each group, and the checked predictions."""
    check_choice("constraint", constraint, CONSTRAINTS)
    if constraint == "demographic_parity" and any(
        map(_has_fractions, (y_true, y_pred))
    ):
        constraint = MEAN_PREDICTION
    if constraint == MEAN_PREDICTION:
        if pos_label is not None:
            raise ValueError(
                "pos_label applies only to class labels, but mean predictions are "
                "being compared. Leave out pos_label, or pass predicted labels instead "
                "of scores as y_pred."
            )
        truth = column_or_1d(y_true)
        guess = column_or_1d(check_array(y_pred, ensure_2d=False, input_name="y_pred"))
        check_length("y_pred", len(guess), len(truth), of="y_true")
        given = check_sample_weight(sample_weight, len(truth), of="y_true")
        weights, positives = np.ones(len(truth)) if given is None else given, []
    else:
        truth, guess, weights = check_labels(y_true, y_pred, sample_weight)
        positives = unique_labels(truth, guess).tolist()
        either_way = constraint == "error_rate" or (
            metric == "group_gap" and constraint in _SYMMETRIC
        )
        if pos_label is not None or (len(positives) <= 2 and not either_way):
            positives = [check_pos_label(pos_label, positives)]
    groups = check_groups(sensitive_features, len(truth), of="y_true")
    rates = np.array(
        [
            group_means(values, groups, weights * among)
            for values, among in compared_rates(constraint, truth, guess, positives)
        ]
    )
    empty = [groups.labels[g] for g in np.flatnonzero(np.isnan(rates).any(axis=0))]
    report_empty(metric, f"group(s) that lack the rows needed for {constraint}", empty)
    return rates, guess


def _checked(metric: str, value: float, unless: str) -> float:
    if np.isnan(value):
        warn(
            f"{metric} is undefined and returns NaN, because it needs {unless}.",
            UndefinedMetricWarning,
        )
    return value


def group_gap(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sensitive_features: Any,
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
    sensitive_features : array-like
        The group of each row. With several columns, each combination of their values is
        a group.
    constraint : str, default="demographic_parity"
        The rate to compare. ``"demographic_parity"`` is the selection rate, and
        ``"equal_opportunity"`` is the true positive rate. ``"equalized_odds"`` takes
        the larger of the gaps in the true and false positive rates. You can also choose
        ``"error_rate"``, ``"false_positive_rate"``, ``"false_negative_rate"`` or, for a
        regressor, ``"mean_prediction"``. The default compares mean predictions if
        ``y_true`` or ``y_pred`` holds numbers that are not whole.
    pos_label : label, default=None
        The positive, or favourable, class. All other classes count as negative. With
        two classes, ``None`` means 1 if the labels are 0 and 1, or -1 and 1. For other
        labels it raises an error if the choice affects the result. With more than two
        classes, ``None`` takes each class as positive in turn, and returns the worst
        result.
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
    rates, guess = _rates_by_group(
        "group_gap",
        y_true,
        y_pred,
        sensitive_features,
        constraint,
        pos_label,
        sample_weight,
    )
    warn_if_constant("group_gap", guess)
    return _checked("group_gap", largest_gap(rates), "two groups to compare")


def group_ratio(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sensitive_features: Any,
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
    sensitive_features : array-like
        The group of each row. With several columns, each combination of their values is
        a group.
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
    rates, guess = _rates_by_group(
        "group_ratio",
        y_true,
        y_pred,
        sensitive_features,
        constraint,
        pos_label,
        sample_weight,
    )
    if (rates < 0).any():
        raise ValueError(
            "The mean of y_pred is negative in one of the groups, so a ratio between "
            "groups has no meaning. Use group_gap instead."
        )
    warn_if_constant("group_ratio", guess)
    needs = "two groups to compare, and a rate above 0 in at least one of them"
    return _checked("group_ratio", least_ratio(rates), needs)
