"""Memory of consistency, and the cost of a comparison.

``python -m benchmarks.report [part ...]`` runs some of the parts.
"""

import resource
import sys

import numpy as np
import psutil
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_validate

from sklearn_fairda.audit import compare_models
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.metrics import counterfactual_gap, prediction_consistency

from .data import adult
from .harness import hardware, measure, print_table, run_parts, timed

CAP_GIB = 1.5


def _under_cap(tool, n_rows):
    """Every age for each row; the result is the size of all variants at once."""
    X, _, y, _ = adult()
    rows = np.arange(n_rows) % len(y)
    model = LogisticRegression(max_iter=1000).fit(X[:5000], y[:5000])
    X, y, swap = X.iloc[rows], y[rows], ColumnSwap(["age"]).fit(X)
    cap = psutil.Process().memory_info().vms + int(CAP_GIB * 2**30)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    if tool is compare_models:
        quiet = {"X_counterfactual": swap, "verbose": False}
        seconds, _ = timed(tool, {"model": model}, X, y, **quiet)
    else:
        seconds, _ = timed(tool, model, X, swap)
    return seconds, 8 * X.size * (X["age"].nunique() - 1) / 2**30


def memory():
    rows = []
    for tool in (prediction_consistency, counterfactual_gap, compare_models):
        for n_rows in (30_000, 300_000):
            run = measure(_under_cap, tool, n_rows)
            figures = (f"{v:.2f}" for v in (run.result, run.peak_gib, run.seconds))
            rows.append((tool.__name__, f"{n_rows:,}", *figures))
    print_table(
        f"ColumnSwap(['age']) on one-hot Adult, with {CAP_GIB} GiB of room",
        ["function", "rows", "all variants, GiB", "peak, GiB", "seconds"],
        rows,
    )


def _compare(asked, n_rows):
    """Two models on five folds; ``None`` asks for plain ``cross_validate``."""
    X, _, y, _ = adult()
    X, y = X[:n_rows], y[:n_rows]
    models = {
        "linear": LogisticRegression(max_iter=1000),
        "trees": HistGradientBoostingClassifier(random_state=0),
    }
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    if asked is None:
        how = {"cv": cv, "scoring": ["accuracy", "roc_auc", "neg_brier_score"]}
        seconds = [timed(cross_validate, m, X, y, **how)[0] for m in models.values()]
        return sum(seconds), None
    groups = {"sensitive_columns": ["sex", "race"]} if asked else {}
    seconds, report = timed(
        compare_models, models, X, y, cv=cv, verbose=False, **groups, **asked
    )
    assert not report.errors, report.errors
    return seconds, None


def cost(n_rows=30_000):
    calls = {
        "cross_validate": None,
        "compare_models": {},
        "with groups": {"max_shuffled": 0},
        "with groups and a limit": {"max_shuffled": 0, "min_ratio": 0.8},
        "with groups, a limit and drivers": {"min_ratio": 0.8},
    }
    seconds = {k: measure(_compare, own, n_rows).seconds for k, own in calls.items()}
    plain = seconds["cross_validate"]
    print_table(
        f"A logistic regression and boosted trees on {n_rows:,} rows of Adult",
        ["call", "seconds", "times cross_validate"],
        [(name, f"{own:.1f}", f"{own / plain:.2f}") for name, own in seconds.items()],
    )


def main(names=()):
    run_parts([memory, cost], names)


if __name__ == "__main__":
    print(hardware())
    main(sys.argv[1:])
