"""Metrics of fairness, and functions that turn them into scorers for a search."""

from ._disparity import group_gap, group_ratio
from ._groups import group_true_negative_rate, worst_group_accuracy
from ._individual import counterfactual_gap, prediction_consistency
from ._leakage import subspace_leakage
from ._lipschitz import LipschitzRatio, lipschitz_ratio
from ._proxy_effect import ProxyEffect, proxy_effect
from ._scorers import (
    make_consistency_scorer,
    make_counterfactual_gap_scorer,
    make_group_gap_scorer,
    make_group_ratio_scorer,
    make_group_true_negative_rate_scorer,
    make_lipschitz_ratio_scorer,
    make_subspace_leakage_scorer,
    make_worst_group_accuracy_scorer,
)

__all__ = [
    "LipschitzRatio",
    "ProxyEffect",
    "counterfactual_gap",
    "group_gap",
    "group_ratio",
    "group_true_negative_rate",
    "lipschitz_ratio",
    "make_consistency_scorer",
    "make_counterfactual_gap_scorer",
    "make_group_gap_scorer",
    "make_group_ratio_scorer",
    "make_group_true_negative_rate_scorer",
    "make_lipschitz_ratio_scorer",
    "make_subspace_leakage_scorer",
    "make_worst_group_accuracy_scorer",
    "prediction_consistency",
    "proxy_effect",
    "subspace_leakage",
    "worst_group_accuracy",
]
