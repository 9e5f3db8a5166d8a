"""Accuracy within groups."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from .._base.groups import check_groups, check_length
from .._base.rows import as_array, column_names, dense
from .._base.side_data import check_sample_weight


def _check_labels(
    y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    truth, guess = column_or_1d(y_true), column_or_1d(y_pred)
    check_length("y_pred", len(guess), len(truth), of="y_true")
    check_classification_targets(truth)
    unique_labels(truth, guess)  # refuses scores, and numbers against strings
    weights = check_sample_weight(sample_weight, len(truth), of="y_true")
    return truth, guess, np.ones(len(truth)) if weights is None else weights


def _report_empty(metric: str, what: str, empty: list[Any]) -> None:
    if empty:
        warnings.warn(
            f"{metric} skipped {len(empty)} {what}: {empty[:10]}"
            f"{' ...' * (len(empty) > 10)}.",
            UndefinedMetricWarning,
            stacklevel=3,
        )


def worst_group_accuracy(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sensitive_features: Any,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Mean over the classes of the recall in each class's worst-served group.

    With one group this is balanced accuracy. A group that has no row of a class
    is skipped for that class, with a warning.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    sensitive_features : array-like
        The group of each row; several columns are crossed.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.

    Returns
    -------
    float
        Between 0 and 1; higher is better.
    """
    truth, guess, weights = _check_labels(y_true, y_pred, sample_weight)
    groups = check_groups(sensitive_features, len(truth), of="y_true")
    classes, codes = np.unique(truth, return_inverse=True)
    total, right = np.zeros((2, len(classes), len(groups.labels)))
    np.add.at(total, (codes, groups.codes), weights)
    np.add.at(right, (codes, groups.codes), weights * (truth == guess))
    empty = [(classes.item(c), groups.labels[g]) for c, g in np.argwhere(total == 0)]
    _report_empty("worst_group_accuracy", "(class, group) cell(s) with no row", empty)
    recall = np.divide(right, total, out=np.full_like(total, np.inf), where=total > 0)
    return float(recall[total.any(axis=1)].min(axis=1).mean())


def group_true_negative_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    membership: Any,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Unweighted mean over groups of the share of their negatives called negative.

    A group that has no negative row is skipped, with a warning.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    membership : array-like of shape (n_samples, n_groups) or (n_samples,)
        A 0/1 mask, in which a row may be in any number of groups. One dimension is
        the mask of one group if it is boolean, and otherwise a group label a row.
    pos_label : label, default=None
        The positive class; all others are negative. Needed unless the labels are
        0 and 1, or -1 and 1.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows within their groups.

    Returns
    -------
    float
        Between 0 and 1; higher is better.
    """
    truth, guess, weights = _check_labels(y_true, y_pred, sample_weight)
    labels = set(unique_labels(truth, guess).tolist())
    if pos_label is None and (labels <= {0, 1} or labels <= {-1, 1}):
        pos_label = 1
    if pos_label not in labels and (pos_label is None or len(labels) > 1):
        raise ValueError(
            f"pos_label must name the positive class among {sorted(labels)}; "
            f"got {pos_label!r}."
        )
    mask, names = _check_membership(membership, len(truth))
    negative = weights * (truth != pos_label)
    total, right = negative @ mask, (negative * (guess != pos_label)) @ mask
    if not total.any():
        raise ValueError(
            "No group in membership has a negative row, so the rate is undefined."
        )
    empty = [name for name, size in zip(names, total, strict=True) if not size]
    _report_empty("group_true_negative_rate", "group(s) with no negative row", empty)
    return float(np.mean(right[total > 0] / total[total > 0]))


def _check_membership(membership: Any, n_rows: int) -> tuple[np.ndarray, list[Any]]:
    """The mask, and the name of each of its columns."""
    mask = dense(membership) if hasattr(membership, "toarray") else as_array(membership)
    if mask.ndim != 2:
        groups = check_groups(mask, n_rows, name="membership", of="y_true")
        if mask.dtype != bool:
            return groups.codes[:, None] == np.arange(len(groups.labels)), groups.labels
        mask = mask[:, np.newaxis]
    check_length("membership", len(mask), n_rows, of="y_true")
    if not set(mask.ravel().tolist()) <= {0, 1}:
        raise ValueError(
            "membership must hold only 0 and 1 (or booleans), with a column for each "
            "group and no missing values."
        )
    return mask.astype(bool), column_names(membership) or list(range(mask.shape[1]))
