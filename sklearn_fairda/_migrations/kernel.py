"""The kernel machines and their stability, as earlier releases stored them."""

from math import nan

from .registry import State, added, is_fitted, moved, upgrade

moved("_base.kernels", "_math.kernels", "Kernel")
moved("_machines._bounds", "_kernel._bounds", "RiskBound", "StabilityBounds")
moved(
    "_machines._estimators",
    "_kernel._estimators",
    "StableFairLogisticRegression",
    "StableFairRidgeClassifier",
    "StableFairSVC",
)

added("Machine", min_ratio=None, pos_label=None, margin=False)
added("Machine", sensitive_columns=None, _withheld=None)
added("StabilityPath", is_regression=False, pos_label=None)


@upgrade("Machine")
def _name_the_favourable_label(state: State) -> None:
    if not is_fitted(state):
        return
    state["gap_range_"] = state["ratio_range_"] = (nan, nan)
    classes, label = state["classes_"].tolist(), state["pos_label"]
    # Without pos_label, the second of two classes was taken, whatever they were.
    state["pos_label_"] = classes[1] if label is None and len(classes) == 2 else label
