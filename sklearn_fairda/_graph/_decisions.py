"""Deciding from smoothed scores as the wrapped classifier decides from its own."""

import numpy as np


def decide(
    smoothed: np.ndarray, scores: np.ndarray, decisions: np.ndarray, cutoff: float
) -> np.ndarray:
    """The position of the class with the best smoothed score, less ``cutoff``.

    The classifier's own ``scores`` may not explain one of its ``decisions``. Such a
    decision is kept unless smoothing moves its score further below the best score.
    """
    offsets = cutoff * (np.arange(scores.shape[1]) == 1)

    def shortfall(values: np.ndarray) -> np.ndarray:
        return values.max(axis=1) - values[np.arange(len(values)), decisions]

    stands = shortfall(smoothed - offsets) <= shortfall(scores - offsets)
    return np.where(stands, decisions, (smoothed - offsets).argmax(axis=1))
