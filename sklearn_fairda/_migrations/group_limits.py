"""The limits between groups on any model, as earlier releases stored them."""

from math import nan
from typing import Any

from .registry import State, added, is_fitted, moved, upgrade

# A power of two, so that equal distances stay equal. It makes a softmax a maximum.
_STEEPNESS = 2.0**32
_WORD_SLOTS = 2**14


class _ExactGroups:
    """Each group's range in a few encoded columns; a row got the nearest group."""


class _EstimatedGroups:
    """A box around the fitted ``group_estimator``."""


moved(
    "_group_limits._membership",
    "_migrations.group_limits",
    ExactGroups="_ExactGroups",
    EstimatedGroups="_EstimatedGroups",
)

added("GroupFair", sensitive_columns=None, by_group=False)
added("GroupFair", margin=False, monotone_columns=None)
added("LogisticGroups", holds_scores=False)


@upgrade("LogisticGroups")
def _encoder_name(state: State) -> None:
    state["encoder"] = state.pop("columns")


@upgrade("GroupFair")
def _rule_of_all_columns(state: State) -> None:
    """0.2.0 read every column, and searched them for the groups."""
    if not is_fitted(state):
        return
    model = state.pop("_groups")
    state["by_group_"] = isinstance(model, _ExactGroups)
    state["group_accuracy_"] = 1.0 if state["by_group_"] else nan
    if isinstance(model, _ExactGroups):
        n_classes = len(state.get("classes_", ()))
        model = _nearest_range(vars(model), n_classes if n_classes > 2 else 1)
    elif isinstance(model, _EstimatedGroups):
        model = vars(model)["estimator"]
    state |= {"_group_model": model, "_sensitive": [], "rule_columns_": None}
    state |= {"_group_levels": {}, "monotone_columns_": [], "gap_range_": (nan, nan)}
    if model is None:
        state["rule_columns_"] = []
    elif "n_features_in_" in state:
        positions = range(state["n_features_in_"])
        state["rule_columns_"] = list(state.get("feature_names_in_", positions))


@upgrade("GroupFairClassifier")
def _favourable_label(state: State) -> None:
    state["margin"] = state.get("confidence") is not None
    if is_fitted(state):
        labels = state["classes_"][state.pop("_limited")].tolist()
        state["pos_label_"] = labels[0] if len(labels) == 1 else None
        state.setdefault("_quadratic", False)
        state["ratio_range_"] = (nan, nan)


def _nearest_range(ranges: State, n_scores: int) -> Any:
    """The logistic model whose logits are minus the distances to the groups' ranges.

    Such a distance is ``low - x + max(x - low, 0) + max(x - high, 0)``, summed over
    the columns, so it is piecewise linear with a knot at each end of each range.
    """
    import numpy as np

    from .._group_limits._membership import LogisticGroups

    encoder, low, high = ranges["columns"], ranges["low"], ranges["high"]
    n_groups, n_read = low.shape
    if encoder.view is None:
        n_encoded = len(encoder.scale)
    else:
        n_encoded = len(encoder.view.feature_names) + _WORD_SLOTS * len(encoder.worded)
    linear = np.zeros((n_encoded + n_scores, n_groups))
    linear[ranges["positions"]] = 1
    is_read = np.arange(n_read + n_scores) < n_read
    hinges = -np.kron(np.eye(n_groups), is_read[:, np.newaxis])
    return LogisticGroups(
        encoder=encoder,
        center=np.zeros(n_scores),
        scale=np.ones(n_scores),
        bent=np.array(ranges["positions"]),
        knots=np.pad(np.vstack([low, high]), [(0, 0), (0, n_scores)]),
        coef=_STEEPNESS * np.vstack([linear, hinges, hinges]),
        intercept=-_STEEPNESS * low.sum(axis=1),
    )
