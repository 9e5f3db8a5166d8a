"""The ``random_state`` parameter."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def own_generator(random_state: Any) -> np.random.RandomState:
    """As ``check_random_state``, but ``None`` leaves NumPy's global generator alone."""
    if random_state is None:
        return np.random.RandomState()
    try:
        return check_random_state(random_state)
    except ValueError as error:
        raise ValueError(
            "random_state must be None, an integer in [0, 2**32) or a RandomState; "
            f"got {random_state!r}."
        ) from error


def draw_seed(random_state: Any) -> int:
    """One integer that stands for ``random_state`` in any later draws."""
    return int(own_generator(random_state).randint(2**31))
