"""The kernel machines and their stability, as earlier releases stored them."""

from .registry import added, moved

moved("_base.kernels", "_math.kernels", "Kernel")
moved("_machines._bounds", "_kernel._bounds", "RiskBound", "StabilityBounds")
moved(
    "_machines._estimators",
    "_kernel._estimators",
    "StableFairLogisticRegression",
    "StableFairRidgeClassifier",
    "StableFairSVC",
)

added("Machine", min_ratio=None, pos_label=None)
added("StabilityPath", is_regression=False)
