"""Group criteria: which rows each one compares, and the gap in rates that it sees."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._utils.warnings import warn
from .groups import Groups

# The label sign of each set of rows within which groups are compared; 0 is all rows.
CRITERIA = {
    "demographic_parity": (0,),
    "equal_opportunity": (1,),
    "equalized_odds": (1, -1),
    "error_rate": (0,),
    "false_positive_rate": (-1,),
    "false_negative_rate": (1,),
}


def positive_codes(
    pos_label: Any, classes: np.ndarray, *, matters: bool = False
) -> np.ndarray:
    """The position of ``pos_label``; by default the second of two classes, else all.

    If the choice ``matters``, as to a ratio, a default that is only a guess warns.
    """
    labels = classes.tolist()
    if pos_label is None:
        if matters and len(labels) == 2 and labels[1] != 1:
            warn(
                f"pos_label is not set, so {labels[1]!r} is taken as the favourable "
                f"label because it sorts after {labels[0]!r}. Set pos_label to the "
                "favourable label."
            )
        return np.arange(len(labels) == 2, len(labels))
    if np.ndim(pos_label) or pos_label not in labels:
        raise ValueError(
            f"pos_label must be one of the classes {labels}; got {pos_label!r}."
        )
    return np.array([labels.index(pos_label)])


def one_vs_rest(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Signs of shape (n_outputs, n_samples); two classes make one output."""
    positives = classes[1:] if len(classes) == 2 else classes
    return np.where(np.asarray(labels) == positives[:, np.newaxis], 1.0, -1.0)


def compared_weights(
    criterion: str, signs: np.ndarray, weights: np.ndarray
) -> list[np.ndarray]:
    """For each set of rows that ``criterion`` compares, ``weights`` and 0 elsewhere."""
    return [weights * (sign * signs >= 0) for sign in CRITERIA[criterion]]


def group_means(values: np.ndarray, groups: Groups, weights: np.ndarray) -> np.ndarray:
    """The weighted mean in each group; NaN for a group without weight."""
    totals, sizes = (
        np.bincount(groups.codes, column, len(groups.labels))
        for column in (values * weights, weights)
    )
    return totals / np.where(sizes > 0, sizes, np.nan)


def group_rates(
    criterion: str,
    decisions: np.ndarray,
    signs: np.ndarray,
    groups: Groups,
    weights: np.ndarray,
) -> np.ndarray:
    """A column for each group, and a row for each output's sets of compared rows.

    ``decisions`` and ``signs`` are predictions and labels from ``one_vs_rest``. A rate
    is NaN if it has no rows, or no other group to be compared with.
    """
    events = decisions != signs if criterion == "error_rate" else decisions > 0
    rates = [
        group_means(event, groups, compared)
        for event, sign in zip(events, signs, strict=True)
        for compared in compared_weights(criterion, sign, weights)
    ]
    return np.where(len(groups.labels) > 1, rates, np.nan)


def rate_gap(rates: np.ndarray) -> Any:
    """The largest difference between two groups in any row of ``group_rates``."""
    return np.ptp(rates, axis=-1).max(axis=-1)


def rate_ratio(rates: np.ndarray) -> Any:
    """The least ratio between two groups in any row; rates that are all 0 are equal."""
    lowest, highest = rates.min(axis=-1), rates.max(axis=-1)
    ratios = np.divide(lowest, highest, out=np.ones_like(lowest), where=highest != 0)
    return ratios.min(axis=-1)


def largest_gap(rates: np.ndarray) -> float:
    """Over rows of ``rates``, each with a column a group; NaN if no two are known."""
    known = rates[np.isfinite(rates).sum(axis=1) > 1]
    gaps = np.nanmax(known, axis=1) - np.nanmin(known, axis=1)
    return float(gaps.max()) if len(gaps) else np.nan


def least_ratio(rates: np.ndarray) -> float:
    """As ``largest_gap``; a rate that is 0 in every group has no ratio."""
    known = rates[(np.isfinite(rates).sum(axis=1) > 1) & (rates > 0).any(axis=1)]
    ratios = np.nanmin(known, axis=1) / np.nanmax(known, axis=1)
    return float(ratios.min()) if len(ratios) else np.nan


def require_cells(
    criterion: str,
    signs: np.ndarray,
    classes: Sequence[Any],
    groups: Groups,
    weights: np.ndarray,
    where: str,
) -> None:
    """Require two groups or more, each with rows in every set that is compared."""
    if len(groups.labels) < 2:
        raise ValueError(
            f"Only one group, {groups.labels[0]!r}, occurs in {where}, but "
            f"{criterion} compares at least two. Pass rows of two or more groups."
        )
    for positive, sign in zip(classes[-len(signs) :], signs, strict=True):
        sets = compared_weights(criterion, sign, weights)
        for side, compared in zip(CRITERIA[criterion], sets, strict=True):
            empty = np.isnan(group_means(compared, groups, compared))
            if empty.any():
                label = {0: "", 1: " with y == {!r}", -1: " with y != {!r}"}[side]
                raise ValueError(
                    f"Group {groups.labels[empty.argmax()]!r} has no rows"
                    f"{label.format(positive)} in {where}, so {criterion} is undefined "
                    "for it. Merge it with another group, or add rows."
                )
