"""What is particular to XGBoost: its tables, its devices and its training loop."""

import json
import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .._data.rows import find_columns
from .._data.table import UNSEEN, Categories, Column, TableView
from .._utils.devices import check_device
from .._utils.extras import import_extra
from .._utils.params import check_number


def xgboost() -> Any:
    """The package, which is an optional extra."""
    return import_extra("xgboost", extra="trees", needed_by="Fair boosting")


def is_categorical(column: Column) -> bool:
    """Whether XGBoost reads it as a category; booleans are its numbers 0 and 1."""
    levels = column.levels if isinstance(column, Categories) else []
    return not set(map(type, levels)) <= {bool, np.bool_}


def feature_names(view: TableView) -> list[str]:
    """The columns' names, with ``_`` for each character that XGBoost cannot store."""
    names: dict[str, None] = {}
    for column in view.columns:
        name = re.sub(r"[\[\]<\\\x00-\x1f\ud800-\udfff]", "_", str(column.name))
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def feature_types(view: TableView) -> list[str]:
    """XGBoost's word for the kind of each column."""
    return ["c" if is_categorical(column) else "float" for column in view.columns]


def as_codes(view: TableView, values: np.ndarray) -> np.ndarray:
    """A table's values in XGBoost's precision, with unseen levels as missing.

    Trees are grown and read on the categories' codes, so spelling cannot matter.
    """
    with np.errstate(over="ignore"):
        codes = values.astype(np.float32)
    if np.isinf(codes).any():
        view.check_float32(values)
    is_coded = np.array([isinstance(column, Categories) for column in view.columns])
    codes[(codes == UNSEEN) & is_coded] = np.nan
    for position, column in enumerate(view.columns):
        if isinstance(column, Categories) and column.levels == [True]:
            codes[:, position] += not is_categorical(column)
    return codes


def as_frame(view: TableView, values: np.ndarray) -> Any:
    """``as_codes`` as a pandas frame, with the names that XGBoost can store."""
    pd = import_extra("pandas", extra="trees", needed_by="Fair boosting")
    columns = dict(zip(feature_names(view), as_codes(view, values).T, strict=True))
    for name, column in zip(columns, view.columns, strict=True):
        if isinstance(column, Categories) and is_categorical(column):
            columns[name] = pd.Categorical.from_codes(
                np.nan_to_num(columns[name], nan=-1).astype(np.int32),
                _level_names(column.levels) or np.arange(len(column.levels)),
                validate=False,
            )
    return pd.DataFrame(columns, copy=False)


def _level_names(levels: list[Any]) -> list[Any] | None:
    """The levels as XGBoost can know them, or ``None`` if it would confuse them."""
    if all(isinstance(v, int | np.integer) and abs(int(v)) < 2**63 for v in levels):
        return list(map(int, levels))
    names = list(map(str, levels))
    letters = "".join(names)
    # Before 3.4, XGBoost cuts a frame's names apart by characters and not by bytes.
    version = tuple(map(int, xgboost().__version__.split(".")[:2]))
    if version < (3, 4) and not letters.isascii():
        return None
    if len(set(names)) < len(names) or re.search(r"[\0\ud800-\udfff]", letters):
        return None
    return names


def name_features(booster: Any, view: TableView) -> None:
    """Tell the booster the names of its columns and of their categories.

    It can then read the user's own frame, whatever its category codes. A column whose
    levels XGBoost would confuse is known by its codes, so that the booster refuses its
    strings and does not misread them.
    """
    xgb = xgboost()
    booster.feature_names = None
    if any(map(is_categorical, view.columns)):
        # The format of the names varies with the version, so XGBoost writes them.
        row = as_frame(view, np.zeros((1, len(view.columns))))
        matrix = xgb.DMatrix(row, [0], enable_categorical=True, nthread=1)
        names = _split_at_names(xgb.train({"nthread": 1}, matrix, 1))[1]
        before, _, after = _split_at_names(booster)
        booster.load_model(bytearray(before + names + after, "utf-8"))
    booster.feature_names = feature_names(view)
    booster.feature_types = feature_types(view)


def _split_at_names(booster: Any) -> tuple[str, str, str]:
    """The booster's JSON before, of and after its categories; no tree is parsed."""
    text, key = booster.save_raw("json").decode(), '"cats":'
    start = text.index(key) + len(key)
    end = json.JSONDecoder().raw_decode(text, start)[1]
    return text[:start], text[start:end], text[end:]


def resolve_device(device: Any) -> str:
    """``"cpu"`` or a CUDA device's name, as XGBoost sees them."""
    if (name := check_device(device)) == "cpu":
        return name
    wanted, xgb = "cuda" if name == "auto" else name, xgboost()
    found = "cpu"
    if xgb.build_info()["USE_CUDA"]:
        # XGBoost has no query for its GPUs: it falls back to the CPU with a warning.
        with warnings.catch_warnings(action="ignore"):
            probe = xgb.train({"device": wanted}, xgb.DMatrix([[0.0]], [0.0]), 1)
        found = json.loads(probe.save_config())["learner"]["generic_param"]["device"]
    if name != "auto" and not found.startswith(wanted):
        raise ValueError(
            f"device={name!r} is not available to XGBoost. Install its build for CUDA "
            "(xgboost, not xgboost-cpu), or use device='auto' or device='cpu'."
        )
    return found


def progress_bar(n_rounds: int, verbose: bool) -> tqdm:
    """A bar that counts the rounds of boosting."""
    return tqdm(total=n_rounds, desc="Boosting", unit="round", disable=not verbose)


def monotone_signs(given: Any, view: TableView, used: np.ndarray) -> tuple[int, ...]:
    """``monotone_constraints`` as a sign for each column."""
    n_columns = len(view.columns)
    if not isinstance(given, Mapping):
        if np.shape(given) != (n_columns,):
            raise ValueError(
                "monotone_constraints must be a dict of columns to -1, 0 or 1, or have "
                f"one of these for each of the {n_columns} columns; got {given!r}."
            )
        given = dict(enumerate(given))
    signs = [0] * n_columns
    for key, sign in given.items():
        (position,) = find_columns([key], view.names, n_columns, "monotone_constraints")
        column, name = view.columns[position], f"monotone_constraints[{key!r}]"
        check_number(name, sign, at_least=-1, at_most=1, integer=True)
        if sign and (is_categorical(column) or not used[position]):
            raise ValueError(
                f"{name} is for the column {column.name!r}, which is a category or "
                "protected. Only a number that the trees use can be monotone."
            )
        signs[position] = int(sign)
    return tuple(signs)
