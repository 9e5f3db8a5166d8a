"""Warnings that point at the caller's own line, and the lists in messages."""

import sys
import warnings
from collections.abc import Sequence
from traceback import walk_stack
from typing import Any

# A fit may be called through these, as in a pipeline or a search.
_LIBRARIES = ("sklearn_fairda", "sklearn", "joblib", "skorch", "torch", "contextlib")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning, attributed to the nearest caller that is the user's code."""
    level = 1
    for frame, _ in walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            break
        level += 1
    warnings.warn(message, category, stacklevel=level)


def first_few(items: Sequence[Any], most: int = 8) -> str:
    """The start of a list for a message, with dots if there is more."""
    return f"{list(items[:most])}{' ...' * (len(items) > most)}"
