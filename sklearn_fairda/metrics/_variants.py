"""Reading the variants to score on, and a model's answers to them."""

from collections.abc import Iterator
from copy import copy
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from .._data.rows import count_rows, take_rows
from .._data.variants import (
    Variants,
    fit_generator,
    flatten_variants,
    is_flat_pair,
    variant_blocks,
)

_MOST_SCORES = 2**20
_NO_VARIANT = (
    "X_counterfactual holds no variant of any row, so there is nothing to measure. "
    "Give the generator values or words that occur in X."
)


def read_variants(X_counterfactual: Any, X: Any) -> Variants:
    """Read the variants to score; a flat pair is allowed, as there are no folds."""
    if is_flat_pair(X_counterfactual):
        variants = Variants(X_counterfactual[0], X_counterfactual[1], count_rows(X))
        if not np.isin(variants.rows, np.arange(variants.n_rows)).all():
            raise ValueError(
                "X_counterfactual refers to rows that are not among the "
                f"{variants.n_rows} rows of X. Generate the variants from this X."
            )
    else:
        variants = flatten_variants(X_counterfactual, X)
    if not len(variants.rows):
        raise ValueError(_NO_VARIANT)
    return variants


def outputs_of(method: Any, X: Any) -> np.ndarray:
    values = np.asarray(method(X))
    return values.reshape(len(values), -1)


def blocks_to_score(
    X_counterfactual: Any, X: Any, estimator: Any = None, *, required: bool = True
) -> Iterator[tuple[np.ndarray, Any]]:
    """The positions of originals and their variants, in blocks for ``estimator``.

    A block is short enough for its scores, which are wide if the classes are many.
    """
    if is_flat_pair(X_counterfactual):
        X_counterfactual = read_variants(X_counterfactual, X)
    most = max(1, _MOST_SCORES // max(len(getattr(estimator, "classes_", ())), 16))
    for rows, block in variant_blocks(X_counterfactual, X):
        owners = rows[block.rows]
        for start in range(0, len(owners), most):
            part, required = np.arange(start, min(start + most, len(owners))), False
            whole = len(part) == len(owners)
            yield owners[part], block.values if whole else take_rows(block.values, part)
    if required:
        raise ValueError(_NO_VARIANT)


def repeatable_variants(X_counterfactual: Any, X: Any, y: Any, seed: int) -> Any:
    """``Variants``, or a fitted generator that makes the same ones at every call."""
    if X_counterfactual is None:
        return None
    if not hasattr(generator := X_counterfactual, "generate"):
        return read_variants(X_counterfactual, X)
    if not isinstance(getattr(generator, "random_state", 0), Integral):
        generator = copy(generator)
        generator.random_state = seed
    generator = fit_generator(generator, X, y)
    next(blocks_to_score(generator, X))  # refuses a generator that makes none
    return generator


def kind_of(estimator: Any) -> str | None:
    """``"classifier"`` or ``"regressor"``, also for a model without tags, or None."""
    if hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator):
        return "regressor"
    signs = ("classes_", "predict_proba", "decision_function")
    return "classifier" if any(hasattr(estimator, sign) for sign in signs) else None
