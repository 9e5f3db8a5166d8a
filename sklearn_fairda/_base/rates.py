"""Group criteria: which rows each one compares, and the gap in rates that it sees."""

from collections.abc import Sequence
from typing import Any

import numpy as np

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


def rate_gap(
    criterion: str,
    decisions: np.ndarray,
    signs: np.ndarray,
    groups: Groups,
    weights: np.ndarray,
) -> float:
    """The largest difference in rates between two groups; NaN if one is undefined.

    ``decisions`` and ``signs`` are predictions and labels from ``one_vs_rest``.
    """
    if len(groups.labels) < 2:
        return np.nan
    events = decisions != signs if criterion == "error_rate" else decisions > 0
    gaps = [
        np.ptp(group_means(event, groups, compared))
        for event, sign in zip(events, signs, strict=True)
        for compared in compared_weights(criterion, sign, weights)
    ]
    return float(np.max(gaps))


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
            f"Only one group, {groups.labels[0]!r}, occurs in {where}; {criterion} "
            "compares at least two."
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
