"""Reading the variants to score on, and a model's answers to them."""

from collections.abc import Iterator
from copy import copy
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from .._data.rows import take_rows
from .._data.variants import Variants, is_generator, read_variants
from .._utils.models import RESPONSE_METHODS, response_method_of
from .._utils.params import check_choice

_MOST_SCORES = 2**20


def method_to_score(estimator: Any, response_method: str, needed_by: str) -> str:
    """The method of ``estimator`` that the argument ``response_method`` asks for."""
    check_choice("response_method", response_method, ("auto", *RESPONSE_METHODS))
    names = RESPONSE_METHODS if response_method == "auto" else (response_method,)
    return response_method_of(estimator, names, needed_by)


def outputs_of(method: Any, X: Any) -> np.ndarray:
    """What ``method`` returns, with a column for each output."""
    values = np.asarray(method(X))
    return values.reshape(len(values), -1)


def blocks_to_score(
    X_counterfactual: Any, X: Any, estimator: Any = None, *, required: bool = True
) -> Iterator[tuple[np.ndarray, Any]]:
    """The positions of originals and their variants, in blocks for ``estimator``.

    A block is short enough for its scores, which are wide if the classes are many.
    """
    variants = read_variants(X_counterfactual, X, allow_pair=True)
    most = max(1, _MOST_SCORES // max(len(getattr(estimator, "classes_", ())), 16))
    for rows, block in variants.blocks():
        owners = rows[block.rows]
        for start in range(0, len(owners), most):
            part, required = np.arange(start, min(start + most, len(owners))), False
            whole = len(part) == len(owners)
            yield owners[part], block.values if whole else take_rows(block.values, part)
    if required:
        raise ValueError(
            "X_counterfactual holds no variant of any row, so there is nothing to "
            "measure. Give the generator values or words that occur in X."
        )


def variants_to_score(given: Any, X: Any, y: Any, seed: int) -> Variants | None:
    """The variants to score on, which are the same whenever they are read."""
    if given is None:
        return None
    seeded = isinstance(getattr(given, "random_state", 0), Integral)
    if is_generator(given) and not seeded:
        given = copy(given)
        given.random_state = seed
    variants = read_variants(given, X, y, allow_pair=True)
    next(blocks_to_score(variants, X))  # raises an error if there is no variant
    return variants


def kind_of(estimator: Any) -> str | None:
    """``"classifier"`` or ``"regressor"``, also for a model without tags, or None."""
    if hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator):
        return "regressor"
    signs = ("classes_", "predict_proba", "decision_function")
    return "classifier" if any(hasattr(estimator, sign) for sign in signs) else None
