"""The threshold at which a classifier decides, which may have been tuned."""

from typing import Any

import numpy as np
from scipy.special import logit

from .models import response_method_of, steps_of


def find_cutoff(classifier: Any, scores: np.ndarray, decisions: np.ndarray) -> float:
    """The margin above which a binary ``classifier`` predicts its second class.

    ``scores`` are its log-probabilities or decision values, a column for each class,
    and ``decisions`` the positions of the classes that it predicts for those rows.
    """
    if scores.shape[1] != 2:
        return 0.0
    leads = scores[:, 1] - scores[:, 0]
    values, ranks = np.unique(leads, return_inverse=True)
    # Raising the cutoff past a row removes an error if the row's decision is negative,
    # and adds one if it is positive.
    errors = np.r_[0, np.bincount(ranks, 2 * decisions - 1).cumsum()]
    edges = np.r_[values[0] - 1, values, values[-1] + 1]
    for cutoff in (*_stated_cutoffs(classifier), 0.0):
        slack = 1e-6 * (1 + abs(cutoff))  # for rows that lie on the cutoff
        low, high = np.searchsorted(values, [cutoff - slack, cutoff + slack])
        if errors[low : high + 1].min() == errors.min():
            return cutoff
    return float(edges[errors.argmin() :][:2].mean())


def _stated_cutoffs(classifier: Any) -> tuple[float, ...]:
    """The cutoff of a scikit-learn threshold classifier, with either sign."""
    model = steps_of(classifier)[-1]
    threshold = getattr(model, "best_threshold_", getattr(model, "threshold", None))
    if not isinstance(threshold, float | int | np.number):
        return ()
    is_probability = response_method_of(classifier) == "predict_proba"
    cutoff = float(logit(threshold) if is_probability else threshold)
    return (cutoff, -cutoff) if np.isfinite(cutoff) else ()
