"""The valid settings of audits and certificates, which a comparison checks early."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .._utils.params import check_choice, check_number
from ..metrics._placement import METRIC_INPUTS

_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "metric_input": lambda name, v: check_choice(name, v, METRIC_INPUTS),
    "threshold": partial(check_number, at_least=1),
    "confidence": partial(check_number, at_least=0.5, below=1),
    "method": lambda name, v: check_choice(name, v, ("auto", "gradient", "search")),
    "distance_weight": partial(check_number, above=0, also=["auto"]),
    "attack_steps": partial(check_number, at_least=1, integer=True),
    "attack_lr": partial(check_number, above=0, also=["auto"]),
    "min_loss": partial(check_number, above=0),
    "budget": partial(check_number, at_least=1, integer=True),
    "eps": partial(check_number, at_least=0),
    "reach": partial(check_number, at_least=0),
    "max_move": partial(check_number, above=0, also=[None]),
}


def check_settings(within: str | None = None, /, **settings: Any) -> None:
    """Check those ``settings`` that need no data; a dict ``within`` may hold them."""
    for key, value in settings.items():
        if key in _CHECKS:
            _CHECKS[key](key if within is None else f"{within}[{key!r}]", value)
