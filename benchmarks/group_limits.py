"""Group limits on any model, beside fairlearn and OxonFair.

``python -m benchmarks.group_limits [part ...]``. The parts ``margin``, ``promise``
and ``speed`` need no data files. OxonFair is left out unless it is installed.
"""

import sys
import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy.special import expit
from scipy.stats import norm, qmc
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split

from sklearn_fairda import (
    GroupFairClassifier,
    GroupFairRegressor,
    StableFairLogisticRegression,
    StableFairRidgeClassifier,
)
from sklearn_fairda.exceptions import TooFewRowsWarning
from sklearn_fairda.metrics import group_gap

from .data import read_table
from .harness import hardware, measure, print_table, run_parts, timed

TREES = HistGradientBoostingClassifier(random_state=0)
# ThresholdOptimizer has no slack, so the others get almost none.
NO_GAP = 0.002
TRACE = 1e-7
BY_LAST_COLUMN = {"sensitive_columns": [-1], "by_group": True}


class FirstColumn(ClassifierMixin, BaseEstimator):
    """A model whose probabilities are already there, in the first column.

    With a ``trace`` of the other columns in them, a rule may read those columns too.
    """

    def __init__(self, trace=0.0):
        self.trace = trace

    def fit(self, X=None, y=None):
        self.classes_ = np.arange(2)
        return self

    def predict_proba(self, X):
        p = np.asarray(X)[:, 0]
        if self.trace:
            p = p * (1 - self.trace * expit(np.asarray(X)[:, 1:].mean(axis=1)))
        return np.column_stack([1 - p, p])

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def adult_table():
    table = read_table("adult")
    X = table.drop(columns=["income", "split", "fnlwgt"])
    strings = X.select_dtypes(exclude="number").columns
    X = X.astype(dict.fromkeys(strings, "category"))
    return X, (table["income"] == ">50K").to_numpy(dtype=int)


def without_sex():
    """Adult over five splits, with sex in neither the fit's features nor the test's."""
    X, y = adult_table()
    sex, found = X.pop("sex"), {}
    for seed in range(5):
        X_fit, X_test, y_fit, y_test, sex_fit, sex_test = train_test_split(
            X, y, sex, test_size=0.3, random_state=seed
        )
        trees = clone(TREES).set_params(random_state=seed)
        fair = GroupFairClassifier(trees, max_gap=0.01, random_state=seed)
        fair.fit(X_fit, y_fit, sensitive_features=sex_fit)
        for name, model in [("boosted trees", fair.estimator_), ("max_gap=0.01", fair)]:
            said = model.predict(X_test)
            gap = group_gap(y_test, said, sensitive_features=sex_test)
            found.setdefault(name, []).append([np.mean(said == y_test), gap])
    rows = [
        [name, *(f"{v.mean():.4f} ({v.min():.4f} to {v.max():.4f})" for v in columns)]
        for name, columns in (
            (name, np.transpose(each)) for name, each in found.items()
        )
    ]
    print_table("Adult without sex: mean and range", ["model", "accuracy", "gap"], rows)


def contenders(X, y, z, X_test, z_test, column, constraint, max_gap, more):
    """Each method's test predictions. All that post-process use out-of-fold scores."""
    from fairlearn import reductions
    from fairlearn.postprocessing import ThresholdOptimizer

    # The peers leave no margin for noise either.
    limit = {"constraint": constraint, "max_gap": max_gap, "margin": False}
    ours = GroupFairClassifier(
        TREES, sensitive_columns=[column], by_group=True, **limit
    )
    ours.fit(X, y)
    said = {
        "GroupFairClassifier": ours.predict(X_test),
        "boosted trees": ours.estimator_.predict(X_test),
    }
    folds = StratifiedKFold(shuffle=True, random_state=0)
    scores = cross_val_predict(TREES, X, y, cv=folds, method="predict_proba")[:, 1:]
    new_scores = ours.estimator_.predict_proba(X_test)[:, 1:]
    given = FirstColumn().fit()
    optimizer = ThresholdOptimizer(
        estimator=given,
        constraints=constraint,
        prefit=True,
        predict_method="predict_proba",
    ).fit(scores, y, sensitive_features=z)
    said["ThresholdOptimizer"] = optimizer.predict(
        new_scores, sensitive_features=z_test, random_state=0
    )
    if not more:
        return said

    # Its bound is on a group's distance from the overall rate, not from the other's.
    bound = max_gap * max(z.mean(), 1 - z.mean())
    parity = reductions.DemographicParity(difference_bound=bound)
    reduction = reductions.ExponentiatedGradient(TREES, parity)
    reduction.fit(X, y, sensitive_features=z)
    said["ExponentiatedGradient"] = reduction.predict(X_test, random_state=0)
    if find_spec("oxonfair"):
        from oxonfair import DataDict, FairPredictor, group_metrics

        oxon = FairPredictor(given, DataDict(y, scores, z))
        oxon.fit(group_metrics.accuracy, group_metrics.demographic_parity, max_gap)
        said["OxonFair"] = oxon.predict(DataDict(0 * z_test, new_scores, z_test))
    return said


def beside_peers(constraint, max_gap, more=False):
    from .machines import compas_task, interval, law_task

    X, y = adult_table()
    tasks = {"Adult": (X, y, (X["sex"] == "Male").to_numpy(dtype=int), "sex")}
    for name, (X, y, column, _) in [
        ("COMPAS", compas_task()),
        ("law school", law_task()),
    ]:
        tasks[name] = X, np.asarray(y), X[column].to_numpy(dtype=int), column

    def gap(said, y, z):
        if constraint == "demographic_parity":
            return said[z == 1].mean() - said[z == 0].mean()
        cells = (2 * y + z).astype(int)
        rates = np.bincount(cells, said) / np.bincount(cells)
        return np.abs(rates[1::2] - rates[::2]).max()

    rows = []
    for name, (X, y, z, column) in tasks.items():
        pooled = {}
        for fit, test in StratifiedKFold(shuffle=True, random_state=0).split(X, y):
            parts = X.iloc[fit], y[fit], z[fit], X.iloc[test], z[test]
            found = contenders(*parts, column, constraint, max_gap, more)
            for who, said in found.items():
                pooled.setdefault(who, np.empty(len(y)))[test] = said
        ours = 1.0 * (pooled["GroupFairClassifier"] == y)
        for who, said in pooled.items():
            right = 1.0 * (said == y)
            lead = (
                "" if who == "GroupFairClassifier" else interval(np.mean, ours - right)
            )
            rows.append(
                [name, who, interval(gap, said, y, z), f"{right.mean():.4f}", lead]
            )
    header = ["data", "model", "gap", "accuracy", "ours minus theirs"]
    print_table(f"{constraint}, max_gap={max_gap}, the group in X", header, rows)


def parity():
    beside_peers("demographic_parity", NO_GAP)


def more_peers():
    beside_peers("demographic_parity", NO_GAP, more=True)


def odds():
    beside_peers("equalized_odds", 0.02)


class Population:
    """Groups of equal size, whose log-odds are normal and differ in their means.

    Selection rates are near a half, where they are the hardest to bound. The rows hold
    the true probability, and either the group or a noisy proxy of it.
    """

    def __init__(self, n_groups, *, in_X):
        self.n_groups, self.in_X = n_groups, in_X
        self.model = FrozenEstimator(FirstColumn(0 if in_X else TRACE).fit())
        even = norm.ppf(qmc.Sobol(2, seed=0).random(2**13))
        self.everyone = self.rows(np.tile(even, (n_groups, 1)))[0]

    def rows(self, noise):
        groups = np.arange(self.n_groups).repeat(len(noise) // self.n_groups)
        place = np.linspace(-1, 1, self.n_groups)[groups]
        p = expit(0.6 * place + 2 * noise[:, 0])
        proxy = groups if self.in_X else place + 0.5 * noise[:, 1]
        return np.column_stack([p, proxy]), groups

    def sample(self, rows_a_group, seed):
        rng = np.random.default_rng([self.n_groups, seed])
        X, groups = self.rows(rng.normal(size=(rows_a_group * self.n_groups, 2)))
        return X, 1 * (rng.random(len(X)) < X[:, 0]), groups

    def fit_rule(self, X, y, groups, **params):
        if self.in_X:
            return GroupFairClassifier(self.model, **BY_LAST_COLUMN, **params).fit(X, y)
        model = GroupFairClassifier(self.model, **params)
        return model.fit(X, y, sensitive_features=groups)

    def judge(self, model):
        """The accuracy and the gap in the population, by quasi-random integration."""
        said, p = model.predict(self.everyone), self.everyone[:, 0]
        rates = said.reshape(self.n_groups, -1).mean(axis=1)
        return np.where(said, p, 1 - p).mean(), np.ptp(rates)


def promise():
    rows = []
    for n_groups, max_gap in [(2, 0.05), (5, 0.1)]:
        population, found = Population(n_groups, in_X=True), []
        for seed in range(200):
            X, y, groups = population.sample(5000, seed)
            with warnings.catch_warnings(action="ignore"):
                model = population.fit_rule(
                    X, y, groups, max_gap=max_gap, confidence=0.95, cv=2
                )
            found.append([population.judge(model)[1] > max_gap, not model.promised_])
        rows.append([n_groups, max_gap, *(f"{v:.1%}" for v in np.mean(found, axis=0))])
    header = ["groups", "max_gap", "broken", "constant"]
    print_table("confidence=0.95: 200 samples of 5,000 rows a group", header, rows)


def applicants(n_rows, n_groups, base, seed):
    """Rows whose first two columns follow the group, their log-odds, labels, groups."""
    rng = np.random.default_rng([n_groups, seed])
    groups, X = rng.integers(n_groups, size=n_rows), rng.normal(size=(n_rows, 5))
    X[:, :2] += np.outer(np.linspace(-1, 1, n_groups)[groups], [1, 0.7])
    odds = base + X @ [1.2, 0, 1.2, 0.5, 0]
    return X, odds, 1 * (rng.random(n_rows) < expit(odds)), groups


def on_new_rows(model, n_groups, base, seeds, n_rows=2000, n_pool=40_000):
    """Fit on samples, and judge on batches of as many new rows from a large pool.

    The result has the shares of batches that break the limit and that lie in the stated
    range, the score, and the share of fits that warn of too few rows.
    """

    def draw(size, seed):
        X, odds, labels, groups = applicants(size, n_groups, base, seed)
        noisy = odds + np.random.default_rng(seed).normal(size=size)
        X = np.column_stack([X, groups]) if getattr(model, "by_group", 0) else X
        return X, noisy if is_regressor(model) else labels, groups

    (X_new, y_new, groups_new), found = draw(n_pool, 10**6), []
    constraint = getattr(model, "constraint", "demographic_parity")
    labels = {"equal_opportunity": [1], "equalized_odds": [0, 1]}.get(constraint)
    sets = [y_new == label for label in labels] if labels else [np.ones(n_pool)]
    batches = np.random.default_rng(0).integers(n_pool, size=(100, n_rows))
    for seed in seeds:
        X, y, groups = draw(n_rows, seed)
        side = {} if X.shape[1] > 5 else {"sensitive_features": groups}
        with warnings.catch_warnings(record=True, action="always") as caught:
            said = model.fit(X, y, **side).predict(X_new)
        rates = np.array(
            [
                [
                    np.bincount(groups_new[b], said[b] * among[b])
                    / np.bincount(groups_new[b], among[b])
                    for among in sets
                ]
                for b in batches
            ]
        )
        if getattr(model, "min_ratio", None):
            figures = (rates.min(axis=2) / rates.max(axis=2)).min(axis=1)
            broken, (low, high) = figures < model.min_ratio, model.ratio_range_
        else:
            figures = np.ptp(rates, axis=2).max(axis=1)
            broken, (low, high) = figures > model.max_gap, model.gap_range_
        score = r2_score if is_regressor(model) else accuracy_score
        warned = any(each.category is TooFewRowsWarning for each in caught)
        inside = (low <= figures) & (figures <= high)
        found.append([broken.mean(), inside.mean(), score(y_new, said), warned])
    return np.mean(found, axis=0)


def margin():
    rule = partial(GroupFairClassifier, LogisticRegression())
    by_group = rule(min_ratio=0.8, **BY_LAST_COLUMN)
    odds = rule(constraint="equalized_odds", max_gap=0.1)
    linear = StableFairLogisticRegression(kernel="linear", min_ratio=0.8)
    rbf = StableFairRidgeClassifier(constraint="equal_opportunity", max_gap=0.1)
    cases = [
        ("min_ratio=0.8", rule(min_ratio=0.8), 2, 0, 60),
        ("min_ratio=0.8", rule(min_ratio=0.8), 8, 1.5, 30),
        ("min_ratio=0.8, by_group", by_group, 2, 0, 100),
        ("min_ratio=0.8, by_group", by_group, 8, 1.5, 100),
        ("min_ratio=0.8, by_group", by_group, 8, 0, 50),
        ("equalised odds, max_gap=0.1", odds, 2, 0, 30),
        ("regressor, max_gap=0.3", GroupFairRegressor(Ridge(), max_gap=0.3), 2, 0, 60),
        ("linear machine, min_ratio=0.8", linear, 2, 0, 60),
        ("RBF machine, equal opportunity, max_gap=0.1", rbf, 2, 0, 20),
    ]
    rows = []
    for name, model, n_groups, base, n_fits in cases:
        (broken, inside, score, warned), plain = (
            on_new_rows(
                clone(model).set_params(margin=m), n_groups, base, range(n_fits)
            )
            for m in (True, False)
        )
        shares = [f"{v:.0%}" for v in (plain[0], broken, inside, warned)]
        cost = f"{100 * (plain[2] - score):.1f}"
        rows.append([name, n_groups, base, n_fits, *shares, cost])
    header = ["model", "groups", "base", "fits", "broken without", "broken"]
    print_table("2,000 rows", [*header, "in range", "warns", "cost"], rows)


def a_million(work):
    rng = np.random.default_rng(0)
    groups, X = rng.integers(20, size=10**6), rng.normal(size=(10**6, 20))
    X[:, 1:6] += rng.normal(size=(20, 5))[groups]
    p = expit(X[:, 1] + X[:, 6] + X[:, 7] * X[:, 8] / 2)
    y = 1 * (rng.random(len(p)) < p)
    if work == "boosted trees":
        return timed(clone(TREES).fit, X, y)[0], np.nan
    X[:, 0] = p
    if work == "groups estimated":
        model = GroupFairClassifier(FrozenEstimator(FirstColumn(TRACE).fit()))
        return timed(model.fit, X, y, sensitive_features=groups)[0], model.gap_
    X[:, -1], scorer = groups, FirstColumn().fit()
    if work.endswith("frozen trees"):
        other = rng.normal(size=(20_000, 20))
        chance = expit(other[:, 1] + other[:, 6] + other[:, 7] * other[:, 8] / 2)
        scorer = clone(TREES).fit(other, 1 * (rng.random(len(other)) < chance))
    model = GroupFairClassifier(FrozenEstimator(scorer), **BY_LAST_COLUMN)
    return timed(model.fit, X, y)[0], model.gap_


def speed():
    works = ["boosted trees", "groups in X", "groups estimated"]
    works.append("groups in X, scored by frozen trees")
    found = [measure(a_million, work) for work in works]
    rows = []
    for work, each in zip(works, found, strict=True):
        figures = [each.seconds, each.seconds / found[0].seconds, each.peak_gib]
        rows.append([work, *(f"{v:.2f}" for v in figures), f"{each.result:.4f}"])
    header = ["fit", "seconds", "× the trees", "GiB", "gap"]
    print_table("1,000,000 rows, 20 columns and 20 groups", header, rows)


def main(names=()):
    run_parts([without_sex, parity, more_peers, odds, margin, promise, speed], names)


if __name__ == "__main__":
    print(hardware())
    main(sys.argv[1:])
