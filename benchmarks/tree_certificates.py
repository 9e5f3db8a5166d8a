"""Certificates for boosted trees on one-hot Adult, beside Veritas.

``python -m benchmarks.tree_certificates`` needs the package ``dtai-veritas``.
"""

import tracemalloc
from importlib.util import find_spec

import numpy as np
from xgboost import XGBClassifier

from sklearn_fairda.audit import certify_individual_fairness as certify

from .data import ADULT_NUMERIC, adult, adult_raw
from .harness import hardware, print_table, timed

TWO = {"age": 2, "hours-per-week": 3}
SIX = {"age": 5, "hours-per-week": 10, "education-num": 1, "capital-gain": 1000.5}
SIX |= {"capital-loss": 500, "sex": [0, 1]}
WIDE = {"age": 10, "hours-per-week": 15, "education-num": 2, "capital-gain": 5000}
WIDE |= {"capital-loss": 1500, "sex": [0, 1]}
NEIGHBOURHOODS = {"2 columns": TWO, "6 columns": SIX, "6 wide columns": WIDE}


def ends_of(X, changes):
    """The least and the greatest inputs, as XGBoost rounds them."""
    low, high = X.copy(), X.copy()
    for name, change in changes.items():
        is_list = isinstance(change, list)
        low[name], high[name] = (
            change if is_list else (X[name] - change, X[name] + change)
        )
    return low.to_numpy(np.float32), high.to_numpy(np.float32)


def median_cells(model, X, low, high):
    splits, cells = model.get_booster().trees_to_dataframe(), np.ones(len(X))
    for j, name in enumerate(X):
        cuts = np.unique(splits["Split"][splits["Feature"] == name].astype(np.float32))
        ranks = (np.searchsorted(cuts, end[:, j], "right") for end in (high, low))
        cells *= 1 + np.subtract(*ranks)
    return np.median(cells)


def veritas_flips(model, X, low, high, focal_eps):
    """Whether Veritas finds another class in each box; it stops at the first."""
    import veritas

    trees = veritas.get_addtree(model, silent=True)
    against = [trees, trees.negate_leaf_values()]
    config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
    config.ignore_state_when_worse_than = 0.0
    config.stop_when_num_solutions_exceeds = 1
    config.focal_eps = focal_eps
    flips, ends = [], np.nextafter(high, np.inf)  # its intervals are open above
    for label, *sides in zip(
        model.predict(X), low.tolist(), ends.tolist(), strict=True
    ):
        search = config.get_search(against[label], list(map(veritas.Interval, *sides)))
        while (
            search.steps(100) == veritas.StopReason.NONE and not search.num_solutions()
        ):
            pass
        flips.append(search.num_solutions() > 0)
    return np.array(flips)


def main(n_rows=3000):
    if not find_spec("veritas"):
        return print("Install dtai-veritas to time the certificates for trees.")
    X, X_test, y, _ = adult()
    model = XGBClassifier(n_estimators=300, max_depth=6, learning_rate=0.1, n_jobs=1)
    model, X, units = model.fit(X, y), X_test[:n_rows], adult_raw()[0].loc[X.index]
    certify(model, X[:50], changes={"age": 0.5})  # compiles, or loads the cache
    rows = []
    for title, given in NEIGHBOURHOODS.items():
        changes = {
            name: change / units[name].std() if name in ADULT_NUMERIC else change
            for name, change in given.items()
        }
        seconds, proof = timed(certify, model, X, changes=changes, verbose=False)
        ends = ends_of(X, changes)
        runs = [timed(veritas_flips, model, X, *ends, eps) for eps in (0.2, 0.8)]
        peer, flips = min(runs, key=lambda run: run[0])
        tracemalloc.start()
        certify(model, X, changes=changes, verbose=False)
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        rows.append(
            (
                title,
                f"{median_cells(model, X, *ends):,.0f}",
                f"{proof.certified.mean():.1%}",
                f"{(proof.certified | proof.refuted).mean():.2%}",
                np.sum((proof.refuted != flips) | (proof.certified == flips)),
                *(f"{1000 * each / len(X):.3f}" for each in (seconds, peer)),
                f"{peer / seconds:.1f}",
                f"{peak:.0f}",
            )
        )
    header = ["neighbourhood", "median cells", "certified", "decided", "answers differ"]
    header += ["ms a row", "Veritas", "times faster", "peak MiB"]
    print_table(f"{len(X):,} held-out rows, 300 trees of depth 6", header, rows)


if __name__ == "__main__":
    print(hardware())
    main()
