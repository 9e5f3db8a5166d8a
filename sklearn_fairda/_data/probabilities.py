"""``sensitive_proba``: its checks, and which attribute it describes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_array

from .._utils.warnings import first_few
from .cells import factorize
from .rows import check_length, column_names

if TYPE_CHECKING:
    from .groups import Groups


def check_proba(
    values: Any, n_rows: int, of: str = "X"
) -> tuple[list[Any], np.ndarray]:
    """The sorted groups of ``sensitive_proba``, and its rows; a missing one is 0."""
    try:
        proba = check_array(
            values, dtype=np.float64, ensure_2d=False, ensure_all_finite=False
        )
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"sensitive_proba must be a table of numbers; got {values!r:.60}. Pass the "
            "names of known groups as sensitive_features."
        ) from error
    if proba.ndim != 2 or proba.shape[1] < 2:
        raise ValueError(
            "sensitive_proba needs a column for each of two or more groups; got shape "
            f"{proba.shape}. For one probability p, pass the columns 1 - p and p."
        )
    check_length("sensitive_proba", len(proba), n_rows, of)
    has_none, sums = np.isnan(proba).all(axis=1), proba.sum(axis=1)
    in_range = ((proba >= -1e-6) & (proba <= 1 + 1e-6)).all(axis=1)
    rounding = min(0.005 * proba.shape[1], 0.03) + 1e-6  # to two decimals
    faults = {
        "must lie between 0 and 1": in_range,
        "must sum to 1 in each row": np.abs(sums - 1) <= rounding,
    }
    for rule, holds in faults.items():
        if len(rows := np.flatnonzero(~holds & ~has_none)):
            raise ValueError(
                f"The probabilities in sensitive_proba {rule}, but do not in "
                f"{len(rows)} row(s), at the positions {first_few(rows.tolist())}. "
                f"The first is {proba[rows[0]].tolist()}. Give every group a column, "
                "divide percentages by 100, and fill a row that has none with NaN."
            )
    names = column_names(values) or range(proba.shape[1])
    labels, codes = factorize(np.fromiter(names, object))
    proba = np.nan_to_num(proba.clip(0) / sums[:, np.newaxis])
    return labels, proba[:, codes.argsort()]


def proba_name(values: Any, has_others: bool) -> str:
    """What to call an attribute that is known only by these probabilities."""
    name = getattr(getattr(values, "columns", None), "name", None)
    return str(name or ("estimated group" if has_others else "group"))


def only_fill_gaps(known: np.ndarray, proba: np.ndarray) -> bool:
    """Whether known rows lack probabilities, or repeat their group, unlike the others.

    They cannot then show the probabilities' error, and count as probabilities of 1.
    """
    if known.all() or not known.any():
        return False
    is_bare = proba.max(axis=1) % 1 == 0
    excess = is_bare[known].mean() - is_bare[~known].mean()
    error = np.sqrt(1 / known.sum() + 1 / (~known).sum()) / 2  # at most
    return bool(is_bare[known].all() or excess > 3 * error)


def described_attribute(
    attributes: Sequence["Groups"], labels: list[Any], is_named: bool
) -> int:
    """Which attribute has the probabilities' ``labels``; one past the last if none.

    Columns without names may stand only for groups that some rows lack.
    """
    within = [
        j
        for j, own in enumerate(attributes)
        if set(own.labels) <= set(labels) and (is_named or not own.is_certain)
    ]
    if len(within) == 1:
        return within[0]
    spelt = set(map(_spelling, labels))
    for own in (each.labels for each in attributes):
        n_alike = sum(_spelling(label) in spelt for label in own)
        if 2 * n_alike >= len(own) or not is_named:
            raise ValueError(
                f"It is not clear whether sensitive_proba, with the columns "
                f"{labels!s:.200}, describes the groups {own!s:.200}. Pass a frame "
                "whose columns are named exactly as the groups of one attribute, or "
                "unlike those of any."
            )
    return len(attributes)


def _spelling(label: Any) -> str:
    """The same for 1, 1.0 and "1": gaps make floats, and polars names by strings."""
    return str(label).casefold().removesuffix(".0")
