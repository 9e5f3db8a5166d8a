"""The warning for a model that looks fair only because its prediction is constant."""

import numpy as np

from .._utils.warnings import warn
from ..exceptions import DegenerateModelWarning

_FEWEST_ROWS = 10  # fewer than these can share an answer by chance


def is_constant(answers: np.ndarray) -> bool:
    """Whether all rows have the same prediction, and there are enough to tell."""
    if len(answers) < _FEWEST_ROWS:
        return False
    if answers.dtype.kind != "f":
        return bool((answers == answers[0]).all())
    return bool(np.allclose(answers, answers[0], rtol=1e-12, atol=0))


def warn_if_constant(metric: str, answers: np.ndarray) -> None:
    """Warn that ``metric`` is no evidence for a model with these ``answers``."""
    if is_constant(answers):
        warn(
            f"The model gives every row the same answer, so a good {metric} is no "
            "evidence that it is fair. Check its accuracy. To get a useful model, "
            "weaken its penalty, scale its features or set class_weight.",
            DegenerateModelWarning,
        )
