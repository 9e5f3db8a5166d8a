"""Checks of constructor and function parameters."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def _is_among(value: Any, options: Collection[str | None]) -> bool:
    return (value is None or isinstance(value, str)) and value in options


def check_choice(name: str, value: Any, options: Collection[str | None]) -> None:
    """Require ``value`` to be one of the named ``options``."""
    if not _is_among(value, options):
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    """Require ``value`` to be a boolean."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_number(
    name: str,
    value: Any,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    integer: bool = False,
    also: Collection[str | None] = (),
) -> None:
    """Require a finite number within the limits, or one of the words in ``also``."""
    if _is_among(value, also):
        return
    limits = [
        (sign, limit, holds)
        for sign, limit, holds in (
            (">=", at_least, np.greater_equal),
            (">", above, np.greater),
            ("<=", at_most, np.less_equal),
            ("<", below, np.less),
        )
        if limit is not None
    ]
    is_number = isinstance(value, Integral if integer else Real)
    if (
        is_number
        and not isinstance(value, bool)
        and math.isfinite(value)
        and all(holds(value, limit) for _, limit, holds in limits)
    ):
        return
    kind = "an integer" if integer else "a finite number"
    wanted = " and ".join(f"{sign} {limit}" for sign, limit, _ in limits)
    options = " or ".join([f"{kind} {wanted}".strip(), *map(repr, also)])
    raise ValueError(f"{name} must be {options}; got {value!r}.")


def resolve_auto(value: Any, automatic: Any) -> Any:
    """``automatic`` for a checked ``"auto"``, or else ``value`` in the same type."""
    return automatic if isinstance(value, str) else type(automatic)(value)


def check_model(name: str, given: Any, *methods: str) -> None:
    """Require an estimator instance that can be cloned, and has these ``methods``."""
    needed = ("fit", *methods)
    if isinstance(given, type) or not all(
        hasattr(given, each) for each in (*needed, "get_params", "__sklearn_tags__")
    ):
        raise ValueError(
            f"{name} must be a scikit-learn estimator instance with "
            f"{' and '.join(needed)}; got {given!r:.80}."
        )
