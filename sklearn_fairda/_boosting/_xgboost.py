"""XGBoost, its devices and its progress bar."""

import json
import warnings
from functools import cache
from typing import Any

from tqdm.auto import tqdm

from .._utils.devices import check_device
from .._utils.extras import import_extra


def xgboost() -> Any:
    """The package, which is an optional extra."""
    return import_extra("xgboost", extra="trees", needed_by="Fair boosting")


@cache
def xgboost_version() -> tuple[int, ...]:
    """Its major and minor version."""
    return tuple(map(int, xgboost().__version__.split(".")[:2]))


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
