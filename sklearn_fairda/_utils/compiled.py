"""Compiling with numba, whether or not its cache on disk can be used."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

from numba import njit


def compile_cached(function: Callable[..., None], **options: Any) -> Callable:
    """``function`` compiled for calls from Python; ``options`` go to ``njit``."""
    uncached = njit(**options)(function)
    try:
        current = njit(cache=True, **options)(function)
    except RuntimeError:  # no folder can be written to
        return uncached

    @wraps(function)
    def call(*args: Any) -> None:
        nonlocal current
        compiled = current
        try:
            compiled(*args)
        except Exception:
            # A damaged or unwritable cache fails in many ways, all before the run.
            if compiled is uncached:
                raise
            current = uncached
            with suppress(Exception):
                compiled.recompile()  # empties the cache, for the next process to fill
            uncached(*args)

    return call
