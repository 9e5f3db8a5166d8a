"""The scorers, as earlier releases stored them."""

from functools import partial
from pkgutil import resolve_name
from typing import Any

from .registry import PACKAGE, State, replaced

# Each of these classes stored the arguments of its factory, under the same names.
_FACTORIES = {
    "ConsistencyScorer": "make_consistency_scorer",
    "CounterfactualGapScorer": "make_counterfactual_gap_scorer",
    "LeakageScorer": "make_subspace_leakage_scorer",
    "LipschitzScorer": "make_lipschitz_ratio_scorer",
    "TrueNegativeScorer": "make_group_true_negative_rate_scorer",
    "WorstGroupScorer": "make_worst_group_accuracy_scorer",
}


def _make(factory: str, state: State) -> Any:
    if factory == "make_lipschitz_ratio_scorer":  # numbers counted in their own units
        state = {"standardize": False, **state}
    return resolve_name(f"{PACKAGE}.metrics:{factory}")(**state)


for _name, _factory in _FACTORIES.items():
    replaced(f"metrics._scorers:{_name}")(partial(_make, _factory))


@replaced("metrics._scorers:DisparityScorer")
def _disparity(state: State) -> Any:
    measure = "ratio" if state.pop("as_ratio") else "gap"
    return _make(f"make_group_{measure}_scorer", state)
