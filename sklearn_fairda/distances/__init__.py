"""Fair metrics: distances that are small between rows that deserve one answer."""

from ._counterfactual import CounterfactualMetric
from ._explore import ExploreMetric
from ._given import MahalanobisMetric, SubspaceMetric
from ._protected import ProtectedAttributeMetric

__all__ = [
    "CounterfactualMetric",
    "ExploreMetric",
    "MahalanobisMetric",
    "ProtectedAttributeMetric",
    "SubspaceMetric",
]
