"""The losses of the kernel machines, as functions of the margin ``y * f(x)``."""

from collections.abc import Callable

import numpy as np

MARGIN_LOSSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "hinge": lambda margins: np.maximum(0, 1 - margins),
    "squared": lambda margins: np.square(1 - margins),
    "logistic": lambda margins: np.logaddexp(0, -margins),
}
