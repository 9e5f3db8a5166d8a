"""``diagnose_shift``: the coverage of its intervals, its false alarms and its cost."""

import sys
import warnings
from collections import defaultdict
from itertools import product

import numpy as np
import pandas as pd
import psutil
from scipy.stats import binom, binomtest
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from benchmarks.harness import measure, print_table, run_parts, timed
from benchmarks.shifts import RAW_FAMILIES, REGRESSION, load_raw_task, raw_model
from sklearn_fairda._utils.intervals import exact_share
from sklearn_fairda.audit import diagnose_shift
from sklearn_fairda.audit._diagnosis.scores import measure_score

SIZES = (30, 100)
SCORES = {  # each with its number of draws for a case
    "classes": {"roc_auc": 10, "f1_macro": 10, "neg_log_loss": 10},
    "numbers": {"r2": 40, "neg_mean_absolute_error": 40},
}


class StoredRegressor(RegressorMixin, BaseEstimator):
    """Its rows are a model's predictions, which saves making them for every draw."""

    def predict(self, X):
        return X


class StoredClassifier(ClassifierMixin, BaseEstimator):
    def predict_proba(self, X):
        return X

    def predict(self, X):
        return self.classes_[X.argmax(axis=1)]


def _cases():
    for family, kind in product(RAW_FAMILIES, ("linear", "trees")):
        for pair in RAW_FAMILIES[family]:
            task = load_raw_task(family, *pair)
            model = raw_model(family, kind).fit(task.X, task.y)
            if family in REGRESSION:
                yield StoredRegressor(), model.predict(task.X_target), task.y_target
            else:
                stored = StoredClassifier()
                stored.classes_ = model.classes_
                yield stored, model.predict_proba(task.X_target), task.y_target


def coverage():
    cases, rng = list(_cases()), np.random.default_rng(0)
    shares = np.array([m.score(X, y) for m, X, y in cases if X.ndim == 2])[:, None]
    rows = []
    for n in SIZES:
        hits = np.arange(n + 1)
        _, low, high = np.transpose([exact_share(k, n, 0.95) for k in hits])
        exact = np.diff([binomtest(k, n).proportion_ci() for k in hits]).ravel()
        chances = binom.pmf(hits, n, shares)
        covers = (chances * ((low <= shares) & (shares <= high))).sum(axis=1)
        widths = (np.mean(chances @ width) for width in (high - low, exact))
        rows.append([n, *(f"{x:.1%}" for x in (covers.mean(), covers.min(), *widths))])
    header = ["labels", "coverage", "least", "width", "Clopper-Pearson's width"]
    print_table(f"Accuracy, in {len(shares)} cases", header, rows)

    found = defaultdict(list)
    for (model, X, y), n in product(cases, SIZES):
        classes = getattr(model, "classes_", None)
        for name, n_draws in SCORES[
            "numbers" if classes is None else "classes"
        ].items():
            if name != "f1_macro" and classes is not None and len(classes) > 2:
                continue
            scorer = get_scorer(name)
            truth = scorer(model, X, y)
            for few in rng.integers(len(y), size=(n_draws, n)):
                _, *ends = measure_score(scorer, name, model, X[few], y[few], classes)
                found[name, n].append([truth - ends[0], ends[1] - truth])
    rows = []
    for (name, n), margins in sorted(found.items()):
        given = np.array(margins)[~np.isnan(margins).any(axis=1)]
        covered, width = (given >= 0).all(axis=1).mean(), np.median(given.sum(axis=1))
        rows.append(
            [name, n, len(margins), len(given), f"{covered:.1%}", f"{width:.2f}"]
        )
    header = ["score", "labels", "draws", "defined", "coverage", "median width"]
    print_table("Other scores", header, rows)


def false_alarms(n_draws=40):
    rows, rng = [], np.random.default_rng(0)
    for family, pairs in RAW_FAMILIES.items():
        task, alarms = load_raw_task(family, *pairs[0]), []
        model = FrozenEstimator(raw_model(family, "linear").fit(task.X, task.y))
        for n_target in [50, 400] * (n_draws // 2):
            own, other = np.split(rng.permutation(len(task.y))[: 400 + n_target], [400])
            X, target = task.X.iloc[own], task.X.iloc[other]
            found = diagnose_shift(model, X, task.y[own], X_target=target)
            named = found.moved_features, found.broken_columns
            alarms.append([found.pvalue <= 0.05, *map(bool, named)])
        rows.append([family, *np.sum(alarms, axis=0)])
    header = ["family", "a shift", "a moved column", "a broken column"]
    print_table(f"False alarms in {n_draws} random splits of a source", header, rows)


def _frame(n_rows, n_numbers, n_levels, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(seed / 10, size=(n_rows, n_numbers))).add_prefix("x")
    levels = pd.Series([f"level {n}" for n in range(n_levels)]).array
    for name in "abcde":
        X[name] = levels.take(rng.integers(n_levels, size=n_rows))
    X["sex"] = levels.take(rng.integers(2, size=n_rows))
    return X, X["x0"] + X["x1"] * X["x2"] + rng.normal(size=n_rows) > 0


def _cost(kind, n_rows, n_levels, diagnose):
    (X, y), (target, _) = (_frame(n_rows, 15, n_levels, seed) for seed in (0, 1))
    encoder, model = OneHotEncoder(), LogisticRegression()
    if kind == "trees":
        encoder, model = OrdinalEncoder(), HistGradientBoostingClassifier(max_iter=30)
    steps = (encoder, list("abcde")), ("drop", ["sex"])
    model = make_pipeline(
        make_column_transformer(*steps, remainder="passthrough"), model
    )
    frames = sum(each.memory_usage(deep=True).sum() for each in (X, target)) / 2**30
    before = psutil.Process().memory_info().rss / 2**30
    if not diagnose:
        return timed(clone(model).fit, X, y)[0], (frames, before)
    options = {"X_target": target, "sensitive_columns": "sex"}
    return timed(diagnose_shift, model, X, y, **options)[0], (frames, before)


def cost():
    rows = []
    for case in ("linear", 20_000, 500), ("linear", 10**6, 5), ("trees", 10**6, 5):
        runs = [measure(_cost, *case, diagnose) for diagnose in (False, True)]
        cells = (f"{r.seconds:.1f} s, {r.peak_gib - r.result[1]:.2f} GiB" for r in runs)
        rows.append([*case, f"{runs[0].result[0]:.2f} GiB", *cells])
    header = ["model", "rows", "levels", "both frames", "one fit", "diagnosis"]
    print_table("CPU time, and peak memory beyond the frames", header, rows)


def main(names=()):
    with warnings.catch_warnings(action="ignore"):
        run_parts([coverage, false_alarms, cost], names)


if __name__ == "__main__":
    main(sys.argv[1:])
