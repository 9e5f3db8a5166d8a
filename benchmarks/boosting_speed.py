"""Fair boosting's time and memory, beside plain XGBoost.

``python -m benchmarks.boosting_speed [small large one_row]``
"""

import sys
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import psutil
from xgboost import XGBClassifier

from benchmarks.data import adult_raw
from benchmarks.harness import measure, print_table, run_parts, timed
from sklearn_fairda import FairBoostingClassifier

PROTECTED = ["sex", "race"]
OURS = {
    "the control": {"sensitive_columns": PROTECTED},
    "a limit": {
        "sensitive_columns": ["sex"],
        "min_ratio": 0.8,
        "selection_rate": (0.2, 0.5),
    },
}


def plain_xgboost(**params: Any) -> XGBClassifier:
    """XGBoost with the settings that fair boosting has for the same ``params``."""
    ours = FairBoostingClassifier(**params).get_params()
    shared = ["n_estimators", "learning_rate", "max_depth", "min_child_weight"]
    shared += ["subsample", "colsample_bytree", "reg_lambda", "random_state"]
    return XGBClassifier(**{k: ours[k] for k in shared}, enable_categorical=True)


def drawn_rows(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Rows of Adult, drawn with replacement, in dtypes that XGBoost takes."""
    X, y = adult_raw()
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    rows = np.random.default_rng(0).choice(len(y), n_rows, replace=n_rows > len(y))
    return X.iloc[rows].reset_index(drop=True), y[rows]


def _fit(name: str, n_rows: int, repeats: int) -> tuple[float, float]:
    """The median CPU seconds of a fit, and the GiB that were in use before it."""
    X, y = drawn_rows(n_rows)
    if name in OURS:
        model = FairBoostingClassifier(**OURS[name], random_state=0)
    else:
        model, X = plain_xgboost(), X.drop(columns=PROTECTED)
    model.fit(X[:2000], y[:2000])  # imports and compiles whatever a first fit needs
    before = psutil.Process().memory_info().rss / 2**30
    times = [timed(model.fit, X, y)[0] for _ in range(repeats)]
    return float(np.median(times)), before


def fits(n_rows: int, repeats: int) -> None:
    """Print each model's time and memory, and their ratios to XGBoost's."""
    names, rows = ["XGBoost", *OURS], []
    runs = [measure(_fit, name, n_rows, repeats) for name in names]
    costs = np.array([[r.seconds, r.peak_gib - r.result, r.peak_gib] for r in runs])
    for name, cost in zip(names, costs * [1, 1024, 1024], strict=True):
        ratios = cost / (costs[0] * [1, 1024, 1024])
        cells = zip(cost, (2, 0, 0), ratios, strict=True)
        rows.append([name, *(f"{v:.{d}f} ({r:.2f})" for v, d, r in cells)])
    header = ["model", "CPU s", "MiB that the fit adds", "peak MiB of the process"]
    print_table(f"{n_rows:,} rows (ratio to XGBoost)", header, rows)


def small() -> None:
    fits(36_000, repeats=3)


def large() -> None:
    fits(1_000_000, repeats=1)


def _one_row() -> tuple[float, dict[str, float]]:
    """The calls take turns, so that a change in the machine's load hits them alike."""
    X, y = adult_raw()
    model = FairBoostingClassifier(PROTECTED, random_state=0).fit(X, y)
    categories = drawn_rows(1)[0]
    codes = model.to_dmatrix(X[:1]).get_data().toarray()
    calls = {
        "the bare booster, an array of codes": (model.booster_.inplace_predict, codes),
        "the bare booster, pandas": (model.booster_.inplace_predict, categories),
        "predict_proba, pandas with strings": (model.predict_proba, X[:1]),
        "predict_proba, pandas with categories": (model.predict_proba, categories),
        "predict_proba, polars": (model.predict_proba, pl.from_pandas(X[:1])),
    }
    turns = [
        [timed(list, map(call, [row] * 50))[0] / 50 for call, row in calls.values()]
        for _ in range(15)
    ]
    return 0.0, dict(zip(calls, np.median(turns, axis=0), strict=True))


def one_row() -> None:
    times = measure(_one_row).result
    bare = next(iter(times.values()))
    rows = [[name, f"{1000 * t:.2f}", f"{t / bare:.1f}"] for name, t in times.items()]
    print_table("One row", ["call", "CPU ms", "ratio"], rows)


def main(names: list[str] | None = None) -> None:
    run_parts([small, large, one_row], names or [])


if __name__ == "__main__":
    main(sys.argv[1:])
