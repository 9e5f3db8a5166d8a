"""The names, units and directions of a comparison's figures, and their printing."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Column:
    """A figure's ``title``; its ``unit`` is "share", "score" or "quantity"."""

    title: str
    unit: str = "share"
    lower_is_better: bool = False

    @classmethod
    def of(cls, name: str, regression: bool, custom: Collection[str] = ()) -> Self:
        """The column ``name``; a user's own scorer keeps its name as the title."""
        if name in custom:
            return cls(name, "quantity")
        column = cls(*_COLUMNS[name.removeprefix("target_")])
        if name.startswith("target_"):
            return replace(column, title=f"Target {column.in_sentence}")
        in_units_of_y = regression and name.endswith("_gap")
        return replace(column, unit="quantity") if in_units_of_y else column

    @property
    def in_sentence(self) -> str:
        """The title, as it stands within a sentence."""
        is_name = self.title.startswith(("AUC", "Brier", "R²"))
        return self.title if is_name else self.title[0].lower() + self.title[1:]

    def show(self, value: float, sign: str = "") -> str:
        """``value`` as text, without its unit; ``sign="+"`` is for a difference."""
        if self.unit == "share":
            text = f"{100 * value:{sign}.1f}"
        elif self.unit == "score":
            text = f"{value:{sign}.3f}"
        else:
            text = format(value, sign + (",.0f" if 1e3 <= abs(value) < 1e12 else ".4g"))
        return text.replace("-", "−").replace("inf", "∞")

    def cell(self, estimate: tuple[float, ...], sign: str = "") -> tuple[str, str]:
        """The value and its interval as text."""
        value, low, high = estimate[:3]
        if np.isnan(value):
            return "undefined", ""
        unit = "" if self.unit != "share" else " points" if sign else "%"
        text, has_width, is_point = self.show(value, sign), low < high, low == high
        if text == "100.0" and self.unit == "share" and value < 1:
            text = ">99.9"
        if self.unit != "quantity":  # the ends are rounded outwards
            low, high = (
                np.floor(1e3 * low + 1e-6) / 1e3,
                np.ceil(1e3 * high - 1e-6) / 1e3,
            )
        ends = f"{self.show(low, sign)} to {self.show(high + 0.0, sign)}"
        return text + unit, ends if has_width else "no spread" * bool(is_point)


_COLUMNS: dict[str, tuple] = {
    "accuracy": ("Accuracy",),
    "balanced_accuracy": ("Balanced accuracy",),
    "r2": ("R²", "score"),
    "mean_absolute_error": ("Mean absolute error", "quantity", True),
    "root_mean_squared_error": ("Root mean squared error", "quantity", True),
    "roc_auc": ("AUC", "score"),
    "brier_score": ("Brier score", "score", True),
    "calibration_error": ("Calibration error", "score", True),
    "consistency": ("Consistency",),
    "counterfactual_gap": ("Counterfactual gap", "score", True),
    "worst_group_accuracy": ("Worst-group accuracy",),
    "group_ratio": ("Ratio between groups", "score"),
    "group_gap": ("Gap between groups", "score", True),
    "selection_rate": ("Selection rate",),
    "true_positive_rate": ("True positive rate",),
    "false_positive_rate": ("False positive rate",),
    "mean_prediction": ("Mean prediction", "quantity"),
    "mean_error": ("Mean of prediction minus target", "quantity"),
}
