"""How scores and lists are put into words."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

import numpy as np

COMPARED = {
    "demographic_parity": "selection rate",
    "equal_opportunity": "true positive rate",
    "equalized_odds": "true and false positive rates",
    "error_rate": "error rate",
    "false_positive_rate": "false positive rate",
    "false_negative_rate": "false negative rate",
    "mean_prediction": "mean prediction",
}


@dataclass(frozen=True)
class ScoreFormat:
    """A metric's title and direction, and how its values are printed.

    A score is anything with a ``value``, a ``low`` and a ``high``. A ``signed`` format
    is for differences. Only the unit ``"score"`` has a fixed number of ``decimals``.
    """

    title: str
    unit: Literal["share", "score", "quantity"] = "share"
    lower_is_better: bool = False
    signed: bool = False
    decimals: int = 3

    @property
    def in_sentence(self) -> str:
        """The title, as it stands within a sentence."""
        is_name = self.title.startswith(("AUC", "Brier", "R²"))
        return self.title if is_name else self.title[0].lower() + self.title[1:]

    def number(self, value: float) -> str:
        """``value`` as text, without its unit."""
        sign = "+" if self.signed else ""
        if self.unit == "share":
            text = f"{100 * value:{sign}.1f}"
        elif self.unit == "score":
            text = f"{value:{sign},.{self.decimals}f}"
        else:
            text = format(value, sign + (",.0f" if 1e3 <= abs(value) < 1e12 else ".4g"))
        return text.replace("-", "−").replace("inf", "∞")

    def value(self, score: Any) -> str:
        """The score's value as text, with its unit."""
        if np.isnan(score.value):
            return "undefined"
        text = self.number(score.value)
        if self.unit != "share":
            return text
        if self.signed:
            return f"{text} points"
        return ">99.9%" if text == "100.0" and score.value < 1 else f"{text}%"

    def interval(self, score: Any) -> str:
        """The score's interval as text, or nothing if it is undefined."""
        low, high = score.low, score.high
        if not low < high:
            return "no spread" if low == high else ""
        if self.unit != "quantity":  # the ends are rounded outwards
            scale = 10.0**self.decimals
            low = np.floor(scale * low + 1e-6) / scale
            high = np.ceil(scale * high - 1e-6) / scale
        return f"{self.number(low)} to {self.number(high + 0.0)}"


_loss = partial(ScoreFormat, lower_is_better=True)
FORMATS = {
    "accuracy": ScoreFormat("Accuracy"),
    "balanced_accuracy": ScoreFormat("Balanced accuracy"),
    "r2": ScoreFormat("R²", "score"),
    "mean_absolute_error": _loss("Mean absolute error", "quantity"),
    "root_mean_squared_error": _loss("Root mean squared error", "quantity"),
    "roc_auc": ScoreFormat("AUC", "score"),
    "brier_score": _loss("Brier score", "score"),
    "calibration_error": _loss("Calibration error", "score"),
    "consistency": ScoreFormat("Consistency"),
    "counterfactual_gap": _loss("Counterfactual gap", "score"),
    "worst_group_accuracy": ScoreFormat("Worst-group accuracy"),
    "group_ratio": ScoreFormat("Ratio between groups", "score"),
    "group_gap": _loss("Gap between groups", "score"),
    "selection_rate": ScoreFormat("Selection rate"),
    "true_positive_rate": ScoreFormat("True positive rate"),
    "false_positive_rate": ScoreFormat("False positive rate"),
    "false_negative_rate": _loss("False negative rate"),
    "impact_ratio": ScoreFormat("Impact ratio", "score"),
    "ratio_to_highest": ScoreFormat("Ratio to the highest", "score"),
    "odds_ratio": ScoreFormat("Odds ratio", "score"),
    "mean_score": ScoreFormat("Mean score", "quantity"),
    "standardized_mean_difference": ScoreFormat(
        "Standardised mean difference", "score", signed=True
    ),
    "calibration_gap": ScoreFormat("Mean score minus outcome", signed=True),
    "mean_prediction": ScoreFormat("Mean prediction", "quantity"),
    "mean_error": ScoreFormat("Mean of prediction minus target", "quantity"),
}


def listed(items: Iterable[Any], joint: str = "and", most: int | None = None) -> str:
    """The items as in a sentence: "a, b and c", or beyond ``most`` "a and 2 more"."""
    words = list(map(str, items))
    if most is not None and len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return f"{', '.join(words[:-1])} {joint} {words[-1]}" if words[1:] else words[0]


def group_name(group: Any) -> str:
    """A group's label in words."""
    return ", ".join(map(str, group)) if isinstance(group, tuple) else str(group)


def quoted(name: Any) -> str:
    """The name of a model, a column or a group, in quotation marks."""
    return f"“{group_name(name)}”"


def now() -> str:
    """The time of a run."""
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
