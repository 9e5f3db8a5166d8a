"""The edits that turn trained trees into a plain booster for the user's table.

The fields are those of XGBoost's documented model format.
"""

import json
import re
from typing import Any

import numpy as np
from scipy.special import expit, logit

from .._data.columns import Categories
from .._data.table import TableView
from .._utils.extras import import_extra
from ._columns import TreeColumns, feature_types, is_categorical
from ._objective import LOGISTIC
from ._xgboost import xgboost, xgboost_version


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
    own["base_score"] = json.dumps(stored.tolist(), separators=(",", ":"))
    own["num_feature"], learner["feature_types"] = n_features, []

    positions = columns.positions.tolist()
    for tree in learner["gradient_booster"]["model"]["trees"]:
        tree["tree_param"]["num_feature"] = n_features
        tree["split_indices"] = [positions[j] for j in tree["split_indices"]]
        if slope != 1:
            nodes = zip(tree["split_conditions"], tree["left_children"], strict=True)
            tree["split_conditions"] = [v * slope if c < 0 else v for v, c in nodes]
            tree["base_weights"] = [v * slope for v in tree["base_weights"]]
        if columns.merged:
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
        if codes := columns.merged.get(position):
            kept = set(own) | set(codes) if codes[0] in own else set(own) - set(codes)
            # A set must not be empty, so it may hold a code that no row has.
            own = sorted(kept) or [len(columns.view.columns[position].feature_names)]
        sets.append(own)
    sizes = list(map(len, sets))
    tree["categories"] = [code for own in sets for code in own]
    tree["categories_segments"] = np.cumsum([0, *sizes])[:-1].tolist()
    tree["categories_sizes"] = sizes


def name_features(booster: Any, view: TableView) -> None:
    """Tell the booster the names of its columns and of their categories.

    It can then read the user's own frame, whatever its category codes. A column whose
    levels XGBoost would confuse is known by its codes, so that the booster refuses its
    strings and does not misread them.
    """
    xgb, features = xgboost(), _feature_names(view)
    booster.feature_names = None
    if any(map(is_categorical, view.columns)):
        # The format of the names varies with the version, so XGBoost writes them.
        pd = import_extra("pandas", extra="trees", needed_by="Fair boosting")
        row = {name: [0.0] for name in features}
        for name, column in zip(features, view.columns, strict=True):
            if isinstance(column, Categories) and is_categorical(column):
                levels = _level_names(column.levels) or np.arange(len(column.levels))
                row[name] = pd.Categorical.from_codes([0], levels)
        matrix = xgb.DMatrix(pd.DataFrame(row), [0], enable_categorical=True, nthread=1)
        names = _split_at_names(xgb.train({"nthread": 1}, matrix, 1))[1]
        before, _, after = _split_at_names(booster)
        booster.load_model(bytearray(before + names + after, "utf-8"))
    booster.feature_names, booster.feature_types = features, feature_types(view)


def _split_at_names(booster: Any) -> tuple[str, str, str]:
    """The booster's JSON before, of and after its categories; no tree is parsed."""
    text, key = booster.save_raw("json").decode(), '"cats":'
    start = text.index(key) + len(key)
    end = json.JSONDecoder().raw_decode(text, start)[1]
    return text[:start], text[start:end], text[end:]


def _feature_names(view: TableView) -> list[str]:
    """The columns' names, with ``_`` for each character that XGBoost cannot store."""
    names: dict[str, None] = {}
    for column in view.columns:
        name = re.sub(r"[\[\]<\\\x00-\x1f\ud800-\udfff]", "_", str(column.name))
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def _level_names(levels: list[Any]) -> list[Any] | None:
    """The levels as XGBoost can know them, or ``None`` if it would confuse them."""
    if all(isinstance(v, int | np.integer) and abs(int(v)) < 2**63 for v in levels):
        return list(map(int, levels))
    names = list(map(str, levels))
    letters = "".join(names)
    # Before 3.4, XGBoost cuts a frame's names apart by characters and not by bytes.
    if xgboost_version() < (3, 4) and not letters.isascii():
        return None
    if len(set(names)) < len(names) or re.search(r"[\0\ud800-\udfff]", letters):
        return None
    return names
