"""What is particular to XGBoost: its tables, its devices and its training loop."""

import json
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .._data.rows import find_columns
from .._data.table import Categories, Column, TableView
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


def as_frame(view: TableView, values: np.ndarray) -> Any:
    """A table's values as a pandas frame, from which a booster learns the levels.

    The booster can then read the user's own frame, whatever its category codes.
    """
    pd = import_extra("pandas", extra="trees", needed_by="Fair boosting")
    columns = {}
    for column, cells in zip(view.columns, values.T, strict=True):
        name = re.sub(r"[\[\]<]", "_", str(column.name))  # XGBoost forbids these
        while name in columns:
            name += "_"
        levels = column.levels if isinstance(column, Categories) else []
        if not is_categorical(column):
            numbers = np.where(cells < 0, np.nan, cells) if levels else cells
            columns[name] = (numbers + (levels == [True])).astype(np.float32)
            continue
        if not all(isinstance(level, int | np.integer) for level in levels):
            levels = list(map(str, levels))
        codes = np.nan_to_num(cells, nan=-1).astype(np.int32)
        columns[name] = pd.Categorical.from_codes(codes, levels, validate=False)
    return pd.DataFrame(columns, copy=False)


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


def after_each_round(action: Callable[[], Any]) -> Any:
    """A callback for XGBoost that calls ``action`` after each round."""

    class Callback(xgboost().callback.TrainingCallback):  # type: ignore[misc]
        def after_iteration(self, *_: Any) -> bool:
            action()
            return False

    return Callback()


def best_rounds(booster: Any, *, stopped_early: bool) -> Any:
    """The trained ``booster`` up to its best round, set to predict on the CPU."""
    if stopped_early:
        booster = booster[: booster.best_iteration + 1]
    booster.set_param("device", "cpu")
    return booster


def train(
    params: dict[str, Any], rows: Any, n_rounds: int, *, verbose: bool, **options: Any
) -> Any:
    """Call ``xgboost.train`` with a progress bar, and return its ``best_rounds``."""
    with progress_bar(n_rounds, verbose) as bar:
        booster = xgboost().train(
            params,
            rows,
            n_rounds,
            verbose_eval=False,
            callbacks=[after_each_round(bar.update)],
            **options,
        )
    return best_rounds(booster, stopped_early="early_stopping_rounds" in options)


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
