"""The ``class_weight`` parameter."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._utils.params import check_number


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
