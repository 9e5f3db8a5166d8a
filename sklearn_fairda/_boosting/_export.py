"""The one edit that turns trained trees into a plain booster for the user's table.

The fields are those of XGBoost's documented model format.
"""

import json
from typing import Any

import numpy as np
from scipy.special import expit, logit

from ._nodes import TreeColumns
from ._objective import LOGISTIC


def export(
    booster: Any, columns: TreeColumns, slope: float, intercept: np.ndarray
) -> np.ndarray:
    """Edit ``booster`` to score all columns as ``slope * scores + intercept``.

    Return the constant that it adds to its leaves, which it keeps only in float32.
    """
    model = json.loads(booster.save_raw("json"))
    learner, n_features = model["learner"], str(len(columns.view.columns))
    own = learner["learner_model_param"]
    is_probability = learner["objective"]["name"] == LOGISTIC
    base = np.array(json.loads(own["base_score"]))
    base = slope * (logit(base) if is_probability else base) + intercept
    stored = expit(base).clip(1e-6, 1 - 1e-6) if is_probability else base
    own |= {"base_score": json.dumps(stored.tolist()), "num_feature": n_features}
    own["base_score"] = own["base_score"].replace(" ", "")
    learner["feature_types"] = []

    positions = columns.positions.tolist()
    for tree in learner["gradient_booster"]["model"]["trees"]:
        tree["tree_param"]["num_feature"] = n_features
        tree["split_indices"] = [positions[j] for j in tree["split_indices"]]
        if slope != 1:
            nodes = zip(tree["split_conditions"], tree["left_children"], strict=True)
            tree["split_conditions"] = [v * slope if c < 0 else v for v, c in nodes]
            tree["base_weights"] = [v * slope for v in tree["base_weights"]]
        if columns.inputs.merged:
            _extend_splits(tree, columns)
    booster.load_model(bytearray(json.dumps(model, separators=(",", ":")), "utf-8"))
    return base


def _extend_splits(tree: dict[str, Any], columns: TreeColumns) -> None:
    """Make the merged categories follow their first one at every split."""
    flat, sets = tree["categories"], []
    for node, start, size in zip(
        tree["categories_nodes"],
        tree["categories_segments"],
        tree["categories_sizes"],
        strict=True,
    ):
        own, position = flat[start : start + size], tree["split_indices"][node]
        if codes := columns.inputs.merged.get(position):
            kept = set(own) | set(codes) if codes[0] in own else set(own) - set(codes)
            # A set must not be empty, so it may hold a code that no row has.
            own = sorted(kept) or [len(columns.view.columns[position].feature_names)]
        sets.append(own)
    sizes = list(map(len, sets))
    tree["categories"] = [code for own in sets for code in own]
    tree["categories_segments"] = np.cumsum([0, *sizes])[:-1].tolist()
    tree["categories_sizes"] = sizes
