"""The weights of rows: ``sample_weight`` and ``class_weight``."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._utils.params import check_number
from .rows import check_length


def class_weights(
    class_weight: Any,
    classes: Sequence[Any],
    codes: np.ndarray,
    sample_weight: np.ndarray | None,
) -> np.ndarray:
    """The weight of each class; ``"balanced"`` evens out their weighted totals."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, sample_weight, minlength=len(classes))
        return totals.mean() / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, Mapping) or not set(class_weight) <= set(classes):
        raise ValueError(
            "class_weight must be None, 'balanced' or a dict over the classes "
            f"{list(classes)}; got {class_weight!r}."
        )
    for label, weight in class_weight.items():
        check_number(f"class_weight[{label!r}]", weight, at_least=0)
    return np.array([class_weight.get(label, 1) for label in classes], dtype=float)


def label_weights(
    class_weight: Any,
    classes: Sequence[Any],
    codes: np.ndarray,
    sample_weight: np.ndarray | None,
) -> np.ndarray | None:
    """Each row's class weight times its sample weight; ``None`` if there is neither."""
    if class_weight is None:
        return sample_weight
    weights = class_weights(class_weight, classes, codes, sample_weight)[codes]
    weights = weights if sample_weight is None else weights * sample_weight
    if not weights.any():
        raise ValueError(
            "class_weight is zero for every row. Give at least one class a positive "
            "weight."
        )
    return weights


def check_sample_weight(
    sample_weight: Any, n_rows: int, of: str = "X"
) -> np.ndarray | None:
    """Validate non-negative weights, of which at least one is positive."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    try:
        weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"sample_weight must hold a finite number for each row: {error}"
        ) from error
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be 1-D; got shape {weights.shape}.")
    check_length("sample_weight", len(weights), n_rows, of)
    if weights.min() < 0:
        raise ValueError("sample_weight has negative values; weights must be >= 0.")
    if not weights.any():
        raise ValueError(
            "sample_weight is zero for every row. Give at least one row a positive "
            "weight."
        )
    return weights
