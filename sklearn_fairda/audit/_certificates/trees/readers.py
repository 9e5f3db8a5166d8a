"""A reader for each library's trees. Subclasses are not read: they may do anything."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from ...._data.rows import dense, is_frame
from .nodes import Tree, UnreadableTrees

_LIGHTGBM_ZERO = float(np.float32(1e-35))  # anything smaller is 0, except in Arrow


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A classifier whose scores are its leaves' sums, plus a constant.

    Attributes
    ----------
    encode, scores : callable
        The features that the trees compare, and the model's own scores, of its input.
    coded : array-like of int
        The input columns that it reads as categories.
    precision : type
        That in which it adds.
    is_mean : bool
        Whether the sums are probabilities. Otherwise they are logits, once they have
        been multiplied by ``slope``.
    blank : float
        A number that ``encode`` may turn into NaN.
    is_repeatable : bool
        Whether the same leaves always round to the same sums.
    """

    trees: list[Tree]
    encode: Callable[[Any], np.ndarray]
    scores: Callable[[Any], np.ndarray]
    coded: Any = ()
    precision: type = np.float64
    is_mean: bool = False
    slope: float = 1.0
    blank: float = 0.0
    is_repeatable: bool = True


def _as_floats(X: Any, dtype: Any = np.float32) -> np.ndarray:
    return dense(check_array(X, True, dtype=dtype, ensure_all_finite=False))


def _sklearn_tree(tree: Any, values: np.ndarray, output: int) -> Tree:
    sides = tree.children_left, tree.children_right, tree.missing_go_to_left
    return Tree(np.maximum(tree.feature, -1), tree.threshold, *sides, values, output)


def _forest(model: Any, inputs: Any) -> Ensemble:
    members = [member.tree_ for member in getattr(model, "estimators_", [model])]
    shares = [each.value[:, 0] / each.value[:, 0].sum(1)[:, None] for each in members]
    pairs = list(zip(members, shares, strict=True))
    # Threads add in any order, which only whole votes are sure to survive.
    is_repeatable = getattr(model, "n_jobs", None) in (None, 1) or not any(
        (own[each.feature < 0] % 1).any() for each, own in pairs
    )
    trees = [_sklearn_tree(each, own / len(members), 0) for each, own in pairs]
    scores = model.predict_proba
    return Ensemble(
        trees, _as_floats, scores, is_mean=True, is_repeatable=is_repeatable
    )


def _gradient_boosting(model: Any, inputs: Any) -> Ensemble:
    if model.init not in (None, "zero"):
        raise UnreadableTrees("it starts from another model")
    is_binary = model.estimators_.shape[1] == 1
    trees = [
        _sklearn_tree(m.tree_, model.learning_rate * m.tree_.value[:, 0], k + is_binary)
        for members in model.estimators_
        for k, m in enumerate(members)
    ]
    slope = 2.0 if model.loss == "exponential" else 1.0
    return Ensemble(trees, _as_floats, model.decision_function, slope=slope)


def _histogram_boosting(model: Any, inputs: Any) -> Ensemble:
    trees = []
    # Neither these trees nor the codes of their categories have a public name.
    rounds, encode = model._predictors, partial(model._preprocess_X, reset=False)
    for members in rounds:
        for output, member in enumerate(members, len(members) == 1):
            nodes, words = member.nodes, member.raw_left_cat_bitsets
            bits = (words[:, :, np.newaxis] >> np.arange(32)) & 1
            sets = {
                node: np.flatnonzero(bits[nodes["bitset_idx"][node]])
                for node in np.flatnonzero(nodes["is_categorical"]).tolist()
            }
            feature = np.where(nodes["is_leaf"], -1, nodes["feature_idx"].astype(int))
            cut, values = nodes["num_threshold"], nodes["value"][:, np.newaxis]
            sides = nodes["left"], nodes["right"], nodes["missing_go_to_left"]
            trees.append(Tree(feature, cut, *sides, values, output, sets))
    coded = np.flatnonzero(model.is_categorical_)
    return Ensemble(trees, encode, model.decision_function, coded)


def _booster(booster: Any, to_dmatrix: Callable, scores: Callable) -> Ensemble:
    """Read XGBoost's documented model format."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    name, outer = learner["objective"]["name"], learner["gradient_booster"]
    if name not in ("binary:logistic", "multi:softprob", "multi:softmax"):
        raise UnreadableTrees(f"its objective is {name}")
    model, trees = outer.get("gbtree", outer)["model"], []
    # XGBoost 3.5 keeps DART's weights beside the trees.
    weights = (outer | model).get("weight_drop") or [1] * len(model["trees"])
    for tree, k, weight in zip(
        model["trees"], model["tree_info"], weights, strict=True
    ):
        if int(tree["tree_param"]["size_leaf_vector"]) > 1:
            raise UnreadableTrees("it has multi_strategy='multi_output_tree'")
        left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
        numbers = np.array(tree["split_conditions"], np.float32).astype(np.float64)
        spans = (tree[f"categories_{key}"] for key in ("nodes", "segments", "sizes"))
        sets = {
            node: tree["categories"][start : start + size]
            for node, start, size in zip(*spans, strict=True)
        }
        # A number goes left if it is below the cut, and a listed category goes right.
        swap = np.array(tree["split_type"], bool)
        trees.append(
            Tree(
                np.where(left < 0, -1, tree["split_indices"]),
                np.nextafter(numbers, -np.inf),
                np.where(swap, right, left),
                np.where(swap, left, right),
                np.array(tree["default_left"], bool) ^ swap,
                weight * numbers[:, np.newaxis],
                k + (name == "binary:logistic"),
                sets,
            )
        )

    def encode(X: Any) -> np.ndarray:
        stored = to_dmatrix(X).get_data().tocoo()
        features = np.full(stored.shape, np.nan)
        features[stored.row, stored.col] = stored.data
        return features

    coded = [j for j, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    return Ensemble(trees, encode, scores, coded, np.float32)


def _fair_boosting(model: Any, inputs: Any) -> Ensemble:
    return _booster(model.booster_, model.to_dmatrix, model.decision_function)


def _xgboost(model: Any, inputs: Any) -> Ensemble:
    from xgboost import DMatrix

    if model.booster == "gblinear":
        raise UnreadableTrees("its booster is linear")
    booster = whole = model.get_booster()
    if hasattr(model, "best_iteration"):
        booster = whole[: model.best_iteration + 1]
    blank = 0.0 if model.missing is None or np.isnan(model.missing) else model.missing
    if blank and sparse.issparse(inputs):
        raise UnreadableTrees(f"it takes both 0 and {blank} for missing")
    keywords = {"missing": model.missing, "enable_categorical": True, "nthread": 1}
    dtypes = nw.from_native(inputs).schema.dtypes() if is_frame(inputs) else []
    if any(dtype in (nw.Categorical, nw.Enum) for dtype in dtypes):
        keywords["feature_types"] = whole.get_categories()  # the codes of the fit
    scores = partial(model.predict, output_margin=True)
    found = _booster(booster, partial(DMatrix, **keywords), scores)
    return replace(found, blank=float(np.float32(blank)))


def _lightgbm_tree(root: dict, output: int, blanks: set[int]) -> Tree:
    """Flatten a tree, and add to ``blanks`` the features in which 0 is missing."""
    nodes, rows, sets = [root], [], {}
    for position, node in enumerate(nodes):  # the list grows
        if "leaf_const" in node:
            raise UnreadableTrees("its leaves are linear")
        if "leaf_value" in node:
            rows.append((-1, 0.0, 0, 0, False, node["leaf_value"]))
            continue
        feature, cut = node["split_feature"], node["threshold"]
        missing_left = node["default_left"]
        if node["decision_type"] == "==":
            sets[position] = list(map(int, str(cut).split("||")))
            cut, missing_left = 0.0, False
        elif node["missing_type"] == "None":
            missing_left = cut >= 0
        elif node["missing_type"] == "Zero":
            blanks.add(feature)
        rows.append((feature, cut, len(nodes), len(nodes) + 1, missing_left, 0.0))
        nodes += [node["left_child"], node["right_child"]]
    feature, cut, left, right, missing, values = map(np.array, zip(*rows, strict=True))
    return Tree(feature, cut, left, right, missing, values[:, None], output, sets)


def _lightgbm(model: Any, inputs: Any) -> Ensemble:
    dump, blanks = model.booster_.dump_model(), set[int]()
    name, *settings = dump.get("objective", "custom").split()
    if name not in ("binary", "multiclass"):
        raise UnreadableTrees(f"its objective is {name}")
    if model.get_params().get("pred_early_stop"):
        raise UnreadableTrees("it has pred_early_stop")
    n_each, is_binary = dump["num_tree_per_iteration"], name == "binary"
    trees = [
        _lightgbm_tree(tree["tree_structure"], k % n_each + is_binary, blanks)
        for k, tree in enumerate(dump["tree_info"])
    ]
    slope = float(dict(each.split(":") for each in settings).get("sigmoid", 1))
    slope /= len(trees) / n_each if dump["average_output"] else 1
    coded = {tree.feature[node] for tree in trees for node in tree.sets}

    def encode(X: Any) -> np.ndarray:
        if nw.dependencies.is_pandas_dataframe(X):
            X, known = X.copy(deep=False), iter(dump["pandas_categorical"] or ())
            for j in np.flatnonzero(X.dtypes == "category"):
                column = X.iloc[:, j]
                levels = next(known, column.cat.categories)
                codes = column.cat.set_categories(levels).cat.codes
                X.isetitem(j, codes.where(codes >= 0))
        elif isinstance(getattr(X, "dtype", 0), np.dtype) and X.dtype.kind in "iu":
            X = X.astype(np.float32)
        features = _as_floats(X, [np.float64, np.float32])
        is_zero = np.abs(features) <= _LIGHTGBM_ZERO
        is_blank = is_zero & np.isin(np.arange(X.shape[1]), list(blanks))
        is_arrow = is_frame(X) and not nw.dependencies.is_pandas_dataframe(X)
        return np.select([is_blank, is_zero & (not is_arrow)], [np.nan, 0], features)

    scores = partial(model.predict, raw_score=True)
    return Ensemble(trees, encode, scores, sorted(coded), slope=slope)


_READERS = {
    "lightgbm.LGBMClassifier": _lightgbm,
    "sklearn.DecisionTreeClassifier": _forest,
    "sklearn.ExtraTreeClassifier": _forest,
    "sklearn.ExtraTreesClassifier": _forest,
    "sklearn.GradientBoostingClassifier": _gradient_boosting,
    "sklearn.HistGradientBoostingClassifier": _histogram_boosting,
    "sklearn.RandomForestClassifier": _forest,
    "sklearn_fairda.FairBoostingClassifier": _fair_boosting,
    "xgboost.XGBClassifier": _xgboost,
    "xgboost.XGBRFClassifier": _xgboost,
}


def reader_of(model: Any) -> Callable[[Any, Any], Ensemble] | None:
    """The function that reads ``model``, given some of its inputs, if there is one."""
    kind = type(model)
    return _READERS.get(f"{kind.__module__.partition('.')[0]}.{kind.__name__}")
