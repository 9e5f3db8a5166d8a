"""Limits between groups in fair boosting, beside other ways to close the gap.

``python -m benchmarks.boosting_limits [adult census equal_opportunity]``
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.metrics import adjusted_mutual_info_score, roc_auc_score
from xgboost import XGBClassifier

from benchmarks.data import read_table
from benchmarks.harness import print_table, run_parts
from sklearn_fairda import FairBoostingClassifier, GroupFairClassifier

SEEDS = range(5)
TREES = {"max_depth": 5, "n_estimators": 200, "learning_rate": 0.1}
SHARES, RANGE = (0.2, 0.35, 0.5), (0.2, 0.5)
MIN_RATIO, MAX_GAP = 0.8, 0.03
OURS = {"fair boosting": "auto", "fair boosting, `penalty_weight=0`": 0}


class Trees(XGBClassifier):
    """With pandas 3, ``ThresholdOptimizer`` fails on probabilities in float32."""

    def predict_proba(self, X: Any) -> np.ndarray:
        return super().predict_proba(X).astype(float)


xgboost = partial(Trees, **TREES, enable_categorical=True)


@dataclass(frozen=True)
class Rows:
    """Features without sex, labels of 0 and 1, and who is a woman."""

    X: pd.DataFrame
    y: np.ndarray
    woman: np.ndarray

    def rates(self, selected: np.ndarray, among: Any = True) -> list[float]:
        """The shares of women and of men who are selected, the lower one first."""
        return sorted(selected[g & among].mean() for g in (self.woman, ~self.woman))

    def ratio(self, selected: np.ndarray) -> float:
        low, high = self.rates(selected)
        return low / high if high else 0.0

    def judge_scores(self, scores: np.ndarray) -> tuple[float, float]:
        """The AUC, and the worst ratio of selection rates."""
        return roc_auc_score(self.y, scores), min(map(self.ratio, top(scores)))

    def judge_decisions(self, selected: np.ndarray) -> tuple[float, float]:
        """The accuracy, and the ratio of selection rates."""
        return np.mean(selected == self.y), self.ratio(selected)

    def judge_opportunity(self, scores: np.ndarray) -> tuple[float, float]:
        """The AUC, and the worst gap between true positive rates."""
        gaps = [np.ptp(self.rates(each, self.y == 1)) for each in top(scores)]
        return roc_auc_score(self.y, scores), max(gaps)


def top(scores: np.ndarray) -> list[np.ndarray]:
    """Who is selected at each share; the rows' random order breaks ties."""
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    return [ranks < share * len(scores) for share in SHARES]


def splits(name: str) -> Iterator[tuple[Rows, Rows]]:
    """For each seed, 15,000 rows to train on and 15,000 to test on."""
    if name == "Adult":
        X = read_table("adult").drop(columns=["split", "fnlwgt"])
        y, woman = X.pop("income") == ">50K", X.pop("sex") == "Female"
        categories = list(X.select_dtypes(exclude="number"))
    else:
        X = read_table("acs_income_co_ne")
        y, woman = X.pop("income_over_50k"), X.pop("SEX") == 2
        # The codes of occupations and birthplaces are ordered by kind and by region.
        categories = ["COW", "MAR", "RELP", "RAC1P", "state"]
    X = X.astype(dict.fromkeys(categories, "category"))
    for seed in SEEDS:
        halves = np.random.default_rng(seed).permutation(len(X))[:30_000].reshape(2, -1)
        yield tuple(
            Rows(X.iloc[rows], y.to_numpy(int)[rows], woman.to_numpy()[rows])
            for rows in halves
        )


def fair_boosting(train: Rows, **limit: Any) -> FairBoostingClassifier:
    model = FairBoostingClassifier(**TREES, **limit, random_state=0)
    return model.fit(train.X, train.y, sensitive_features=train.woman)


def dropping_proxies(train: Rows, test: Rows) -> Iterator[np.ndarray]:
    """Scores without the column that tells most of sex, without two, and so on."""

    def strength(name: str) -> float:
        return adjusted_mutual_info_score(train.woman, train.X[name].factorize()[0])

    kept = sorted(train.X, key=strength)
    while kept := kept[:-1]:
        yield xgboost().fit(train.X[kept], train.y).predict_proba(test.X[kept])[:, 1]


def fairgbm(train: Rows, test: Rows, constraints: list[str]) -> Iterator[np.ndarray]:
    """FairGBM's scores at several settings, if it is installed."""
    if not find_spec("fairgbm"):
        return
    import fairgbm

    coded = list(train.X.select_dtypes("category"))
    X, X_test = (
        rows.X.assign(**{c: rows.X[c].cat.codes for c in coded}).to_numpy(float)
        for rows in (train, test)
    )
    positions = train.X.columns.get_indexer(coded).tolist()
    for constraint, step in product(constraints, (0.01, 0.03, 0.1, 0.3)):
        params = {
            "objective": "constrained_cross_entropy",
            "constraint_type": constraint,
            "multiplier_learning_rate": step,
            "max_depth": TREES["max_depth"],
            "learning_rate": TREES["learning_rate"],
            "num_threads": 1,
            "verbose": -1,
        }
        rows = fairgbm.Dataset(
            X,
            train.y,
            constraint_group=train.woman.astype(int),
            categorical_feature=positions,
        )
        yield fairgbm.train(params, rows, TREES["n_estimators"]).predict(X_test)


def threshold_optimizer(plain: Any, train: Rows, test: Rows) -> Iterator[np.ndarray]:
    """Its decisions for several limits on the gap, as it has none on the ratio."""
    for gap in np.arange(11) / 100:
        rule = ThresholdOptimizer(estimator=plain, prefit=True, tol=gap)
        rule.fit(train.X, train.y, sensitive_features=train.woman)
        yield rule.predict(test.X, sensitive_features=test.woman, random_state=0)


def best(results: list[tuple[float, float]]) -> tuple[float, float]:
    """The most accurate result that meets the ratio, or else the nearest sound one."""
    if met := [result for result in results if result[1] >= MIN_RATIO]:
        return max(met)
    least = max(results)[0] - 0.05  # FairGBM diverges at some settings
    return max((each for each in results if each[0] >= least), key=lambda each: each[1])


def summarise(title: str, header: list[str], results: dict, meets: Any) -> None:
    rows = []
    for name, each in results.items():
        quality, parity = np.transpose(each)
        cells = [
            f"{v.mean():.3f} ({v.min():.3f} to {v.max():.3f})"
            for v in (quality, parity)
        ]
        rows.append([name, *cells, f"{meets(parity).sum()} of {len(each)}"])
    print_table(title, ["method", *header, "limit holds"], rows)


def four_fifths(name: str) -> None:
    """Print how well each method's scores and decisions meet the rule."""
    by_scores, by_decisions = defaultdict(list), defaultdict(list)
    for train, test in splits(name):
        plain = xgboost().fit(train.X, train.y)
        scores = {
            "XGBoost without sex": [plain.predict_proba(test.X)[:, 1]],
            "dropping proxies": list(dropping_proxies(train, test)),
            "FairGBM": list(fairgbm(train, test, ["FNR", "FPR", "FPR,FNR"])),
        }
        decisions = {k: [each > 0.5 for each in v] for k, v in scores.items()}
        for method, weight in OURS.items():
            fit = partial(fair_boosting, min_ratio=MIN_RATIO, penalty_weight=weight)
            ranking = fit(train, selection_rate=RANGE)
            scores[method] = [ranking.predict_proba(test.X)[:, 1]]
            decisions[method] = [fit(train).predict(test.X)]
        rule = GroupFairClassifier(xgboost(), min_ratio=MIN_RATIO)
        rule.fit(train.X, train.y, sensitive_features=train.woman)
        decisions |= {
            "GroupFairClassifier": [rule.predict(test.X)],
            "ThresholdOptimizer": list(threshold_optimizer(plain, train, test)),
        }
        for results, judge, answers in [
            (by_scores, test.judge_scores, scores),
            (by_decisions, test.judge_decisions, decisions),
        ]:
            for method, settings in answers.items():
                if settings:
                    results[method].append(best(list(map(judge, settings))))
    meets = partial(np.less_equal, MIN_RATIO)
    summarise(f"{name}: scores", ["AUC", "worst ratio"], by_scores, meets)
    summarise(f"{name}: decisions", ["accuracy", "ratio"], by_decisions, meets)


def adult() -> None:
    four_fifths("Adult")


def census() -> None:
    four_fifths("Census")


def equal_opportunity() -> None:
    """The job that FairGBM was made for; it gets its setting with the least gap."""
    results = defaultdict(list)
    for train, test in splits("Census"):
        ours = fair_boosting(
            train, constraint="equal_opportunity", max_gap=MAX_GAP, selection_rate=RANGE
        )
        plain = xgboost().fit(train.X, train.y)
        for method, settings in {
            "XGBoost without sex": [plain.predict_proba(test.X)[:, 1]],
            "FairGBM": list(fairgbm(train, test, ["FNR"])),
            "fair boosting": [ours.predict_proba(test.X)[:, 1]],
        }.items():
            if judged := list(map(test.judge_opportunity, settings)):
                results[method].append(min(judged, key=lambda result: result[1]))
    meets = partial(np.greater_equal, MAX_GAP)
    summarise("Census: equal opportunity", ["AUC", "worst gap"], results, meets)


def main(names: list[str] | None = None) -> None:
    if not find_spec("fairgbm"):
        print("FairGBM is left out. For its rows, pip install --no-deps fairgbm.")
    run_parts([adult, census, equal_opportunity], names or [])


if __name__ == "__main__":
    main(sys.argv[1:])
