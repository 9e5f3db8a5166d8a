"""Accuracy within groups."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from .._data.degenerate import warn_if_constant
from .._data.groups import Groups, check_groups, read_groups
from .._data.limit import check_pos_label
from .._data.rows import as_array, check_length, column_names, dense
from .._data.weights import check_sample_weight
from .._utils.warnings import first_few, warn
from ._docs import with_shared_docs


def check_labels(
    y_true: ArrayLike, y_pred: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The true labels, the predicted ones and the classes of both, as arrays."""
    truth, guess = column_or_1d(y_true), column_or_1d(y_pred)
    check_length("y_pred", len(guess), len(truth), of="y_true")
    check_classification_targets(truth)
    return truth, guess, unique_labels(truth, guess)


def check_weights(sample_weight: ArrayLike | None, y_true: np.ndarray) -> np.ndarray:
    """The weight of each row, which is 1 by default."""
    weights = check_sample_weight(sample_weight, len(y_true), of="y_true")
    return np.ones(len(y_true)) if weights is None else weights


def report_empty(metric: str, what: str, empty: list[Any]) -> None:
    """Warn of the groups or cells that ``metric`` had to leave out."""
    if empty:
        message = f"{metric} skipped {len(empty)} {what}: {first_few(empty, 10)}."
        warn(message, UndefinedMetricWarning)


def compared_groups(
    metric: str, sensitive_features: Any, sensitive_proba: Any, n_rows: int
) -> Groups:
    """Read the groups, and warn of the rows that a bare number would hide."""
    groups = read_groups(sensitive_features, sensitive_proba, n_rows, of="y_true")
    if n_unknown := groups.n_unknown:
        warn(
            f"{n_unknown} of {n_rows} rows have no group, so {metric} describes only "
            "the others. Pass sensitive_proba for them, or give them a group of their "
            "own such as 'unknown'.",
            UndefinedMetricWarning,
        )
    return groups


@with_shared_docs
def worst_group_accuracy(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sensitive_features: Any = None,
    sensitive_proba: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the balanced accuracy, using each class's worst group.

    For each class, this takes the recall in the group where it is lowest. It then
    averages over the classes. With only one group, it equals the balanced accuracy. A
    group that has no row of a class is skipped for that class, with a warning.

    Parameters
    ----------
    {labels}
    {sensitive_features}
    {sensitive_proba}
    {sample_weight}

    Returns
    -------
    float
        A score between 0 and 1, where higher is better.
    """
    metric = "worst_group_accuracy"
    truth, guess, _ = check_labels(y_true, y_pred)
    weights, classes = check_weights(sample_weight, truth), np.unique(truth)
    groups = compared_groups(metric, sensitive_features, sensitive_proba, len(truth))
    right = truth == guess
    recalls = np.array([groups.means(right, weights * (truth == c)) for c in classes])
    places = np.argwhere(np.isnan(recalls))
    empty = [(classes.item(c), groups.labels[g]) for c, g in places]
    report_empty(metric, "(class, group) pair(s) that have no rows", empty)
    known = recalls[~np.isnan(recalls).all(axis=1)]
    return float(np.nanmin(known, axis=1).mean())


@with_shared_docs
def group_true_negative_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    membership: Any,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the true negative rate in each group, and average over the groups.

    Every group counts equally, whatever its size, and groups may overlap. For example,
    a group can be the comments that mention an identity term. The result then shows how
    often harmless comments with such terms are left unflagged. A group that has no
    negative row is skipped, with a warning.

    Parameters
    ----------
    {labels}
    membership : array-like of shape (n_samples, n_groups) or (n_samples,)
        A mask of 0 and 1 with one column for each group. A row may be in any number of
        groups. A one-dimensional boolean array is the mask of a single group, and any
        other one-dimensional array gives the group of each row.
    {required_pos_label}
    {sample_weight}
        It counts within each of the row's groups.

    Returns
    -------
    float
        A rate between 0 and 1, where higher is better.
    """
    truth, guess, classes = check_labels(y_true, y_pred)
    weights = check_weights(sample_weight, truth)
    pos_label = check_pos_label(pos_label, classes, required=True)
    mask, names = _check_membership(membership, len(truth))
    negative = weights * (truth != pos_label)
    total, right = negative @ mask, (negative * (guess != pos_label)) @ mask
    if not total.any():
        raise ValueError(
            "No group in membership has a negative row, so the true negative rate is "
            "undefined. Check membership and pos_label."
        )
    empty = [name for name, size in zip(names, total, strict=True) if not size]
    report_empty("group_true_negative_rate", "group(s) with no negative row", empty)
    warn_if_constant("true negative rate", guess)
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
