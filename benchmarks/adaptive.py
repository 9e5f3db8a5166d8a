"""The adaptive estimators on real shifts, with and without labels from the target.

``python -m benchmarks.adaptive 30 100`` runs these numbers of labels; 0 runs the named
corrections without any.
"""

import sys
import warnings
from itertools import product

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from benchmarks import shifts
from benchmarks.harness import print_table, timed
from sklearn_fairda import AdaptiveClassifier, AdaptiveRegressor
from sklearn_fairda._shift.scores import fit_clone

SEEDS = {0: [10], 30: range(10, 15), 100: [10], 300: [10]}


def cases(seeds):
    """The family, the kind of model, the model and the task, with its rows drawn."""
    for family, pairs in shifts.RAW_FAMILIES.items():
        for pair, seed in product(pairs, seeds):
            most = 3000 if family in shifts.REGRESSION else 1500  # these fit quickly
            task = shifts.load_raw_task(family, *pair, seed, most)
            for kind in ("linear", "trees"):
                yield family, kind, shifts.raw_model(family, kind), task
    for family, pairs in shifts.FAMILIES.items():
        for pair, seed in product(pairs, seeds):
            model = LogisticRegression(C=0.1, max_iter=1000)
            yield family, "linear", model, shifts.load_task(family, *pair, seed)


def scores(model, task, n_labels):
    """Each method's score in points, on the target rows that were not labelled."""
    X, y, n = task.X, task.y, min(n_labels, len(task.y_target) // 2)
    few, y_few = task.X_target[:n], task.y_target[:n]
    rest, y_rest = task.X_target[n:], task.y_target[n:]
    wrapper = AdaptiveClassifier if is_classifier(model) else AdaptiveRegressor

    def adapted(estimator, correction):
        return wrapper(estimator, correction=correction, random_state=0).fit(
            X, y, X_target=(rest,), labeled_target=(few, y_few) if n else None
        )

    fitted, seconds = {"plain": clone(model).fit(X, y)}, {}
    if n:
        both = (np.vstack if isinstance(X, np.ndarray) else pd.concat)([X, few])
        weights = np.repeat([1.0, 10], [len(y), n])
        fitted["pooled"] = fit_clone(model, both, np.r_[y, y_few], weights)
        alone = clone(model) if len(set(y_few)) > 1 else DummyClassifier()
        fitted["labels alone"] = alone.fit(few, y_few)
        frozen = FrozenEstimator(fitted["plain"])
        seconds["update"], fitted["frozen, update"] = timed(adapted, frozen, "update")
        seconds["auto"], fitted["auto"] = timed(adapted, model, "auto")
    else:
        for name in ["class_shares"] * is_classifier(model) + ["reweight", "align"]:
            fitted[name] = adapted(model, name)
    return {name: 100 * m.score(rest, y_rest) for name, m in fitted.items()}, seconds


def report(n_labels, results):
    """Print the gains over the plain model. A case is the mean of its draws."""
    points, seconds = (
        pd.DataFrame(list(part)) for part in zip(*results.values(), strict=True)
    )
    points.index = pd.MultiIndex.from_tuples(results)
    by_case = points.groupby(level=[0, 1, 2], sort=False).mean()
    gains = by_case.sub(by_case["plain"], axis=0).assign(plain=by_case["plain"])
    family = gains.index.get_level_values(0)
    is_raw, is_regression = map(family.isin, (shifts.RAW_FAMILIES, shifts.REGRESSION))
    table = gains.groupby(level=0, sort=False).mean()
    older = list(shifts.FAMILIES)
    table.loc["raw frames, classifiers: mean"] = gains[is_raw & ~is_regression].mean()
    table.loc["raw frames, regressors: median"] = gains[is_regression].median()
    table.loc["raw frames: mean"] = gains[is_raw].mean()
    table.loc["arrays: mean of families"] = table.loc[older].mean()
    rows = [[name, *(f"{v:.1f}" for v in row)] for name, row in table.iterrows()]
    for name, part in ("raw frames", gains[is_raw]), ("arrays", gains[~is_raw]):
        lost = (part < -1).sum().to_list()[1:]
        rows.append([f"{name}: cases of {len(part)} that lose a point", "", *lost])
    title = f"{n_labels} labels: the plain model's score, and each method's gain"
    print_table(title, ["", *table.columns], rows)
    for name, times in seconds.items():
        print(
            f"CPU seconds, {name}: median {times.median():.2f}, most {times.max():.2f}"
        )


def main(counts=tuple(SEEDS)):
    warnings.simplefilter("ignore", UserWarning)
    for n_labels in map(int, counts):
        results = {}
        for draw, (family, kind, model, task) in enumerate(cases(SEEDS[n_labels])):
            results[family, task.name, kind, draw] = scores(model, task, n_labels)
        report(n_labels, results)


if __name__ == "__main__":
    main(sys.argv[1:] or tuple(SEEDS))
