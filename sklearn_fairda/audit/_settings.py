"""Checks of the settings that several functions of audit take."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn import metrics

from .._data.limit import check_pos_label
from .._utils.params import check_choice, check_number
from ..metrics._placement import METRIC_INPUTS

_OF_ONE_CLASS = ("average_precision", "f1", "jaccard", "precision", "recall")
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


def check_scorer(given: Any, classes: Any, pos_label: Any) -> Any:
    """A scorer; a name such as ``"recall"`` scores the favourable class."""
    if not (callable(given) or given in metrics.get_scorer_names()):
        raise ValueError(
            "scoring must be a scorer or one name in sklearn.metrics.get_scorer_names()"
            f"; got {given!r:.80}."
        )
    if classes is not None and given in _OF_ONE_CLASS:
        label = check_pos_label(pos_label, classes, required=len(classes) == 2)
        how: Any = {"labels": [label], "average": "macro", "pos_label": None}
        if given == "average_precision":
            methods = "decision_function", "predict_proba"
            how = {"response_method": methods, "pos_label": label}
        if label is not None:
            return metrics.make_scorer(getattr(metrics, f"{given}_score"), **how)
    return metrics.check_scoring(scoring=given)  # it refuses a bare metric function
