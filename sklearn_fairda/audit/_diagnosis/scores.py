"""A score from a random sample of labelled rows, with its interval."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._data.rows import take_rows
from ..._utils.intervals import (
    UNDEFINED,
    Estimate,
    around,
    cut_into_blocks,
    exact_share,
    jackknife,
)

CONFIDENCE = 0.95
_CHANGED_LABELS = 20
_SHARES = (
    "accuracy",
    "average_p",
    "balanced",
    "f1",
    "jaccard",
    "prec",
    "recall",
    "roc",
)


def score_range(name: str) -> tuple[float, float]:
    """The values that a scorer of this name can take, as far as they are known."""
    if name.startswith(_SHARES):
        return 0.0, 1.0
    if name.startswith(("r2", "d2", "explained", "matthews")):
        return -np.inf, 1.0
    return -np.inf, 0.0 if name.startswith("neg_") else np.inf


def try_score(scorer: Callable[..., float], model: Any, X: Any, y: Any) -> float:
    """The score, or NaN where these rows leave it undefined, as one class does AUC."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return float(scorer(model, X, y))
        except ValueError:
            return np.nan


def measure_score(
    scorer: Callable[..., float], name: str, model: Any, X: Any, y: Any, classes: Any
) -> Estimate:
    """Accuracy with an exact interval, or any other score with a jackknife's."""
    if name == "accuracy":
        return exact_share(int(np.sum(model.predict(X) == y)), len(y), CONFIDENCE)
    if np.isnan(value := try_score(scorer, model, X, y)):
        return UNDEFINED
    (blocks,) = cut_into_blocks([np.arange(len(y))])
    kept = (np.flatnonzero(blocks != block) for block in np.unique(blocks))
    replicates = [try_score(scorer, model, take_rows(X, r), y[r]) for r in kept]
    steps = [0.0]
    if classes is not None:
        # A few rows may all be right by luck, so allow for two labels being others.
        rng, steps = np.random.default_rng(0), []
        for row in rng.permutation(len(y))[:_CHANGED_LABELS]:
            changed = y.astype(np.result_type(y, classes))
            changed[row] = rng.choice(classes[classes != y[row]])
            steps.append(try_score(scorer, model, X, changed) - value)
    floor = 2 * np.mean(np.nan_to_num(steps) ** 2)
    low, high = -np.inf, np.inf  # if one row decides whether there is a score at all
    if np.isfinite(replicates).all():
        _, low, high = jackknife(np.array([value, *replicates]), CONFIDENCE, floor)
    return around(value, *np.clip([low, high], *score_range(name)))
