"""Bounds on a regressor's mean squared error in a target domain."""

from ._bounds import generalization_bound, inductive_bound, transductive_bound
from ._extrapolation import extrapolation_map
from ._result import TargetErrorBound

__all__ = [
    "TargetErrorBound",
    "extrapolation_map",
    "generalization_bound",
    "inductive_bound",
    "transductive_bound",
]
