"""Planted proxies: fair boosting judged by true twins, and ``proxy_effect``."""

import sys
from typing import Any

import numpy as np
from scipy.stats import norm
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.harness import print_table, run_parts
from benchmarks.planted import TWINS, Planted, planted_table
from sklearn_fairda import FairBoostingClassifier, FairBoostingRegressor
from sklearn_fairda.counterfactuals import ProxySwap
from sklearn_fairda.metrics import proxy_effect

SEEDS = range(3)


def _judged(kind: str, seed: int) -> list[float]:
    train, test = planted_table(kind, seed=seed), planted_table(kind, seed=100 + seed)
    figures = [max(ProxySwap(train.protected).fit(train.X).remaining_auc_.values())]
    for weight in (0, "auto"):
        model = FairBoostingClassifier(train.protected, penalty_weight=weight)
        figures += test.judge(model.fit(train.X, train.y))
    for weight in (0, "auto"):
        model = FairBoostingRegressor(train.protected, penalty_weight=weight)
        model.fit(train.X, train.response)
        figures.append(np.abs(model.predict(test.X) - model.predict(test.twins)).mean())
    return figures


def twins() -> None:
    """Consistency with twins and accuracy on the fair labels, over three samples."""
    rows = []
    for kind in TWINS:
        figures = np.array([_judged(kind, seed) for seed in SEEDS])
        auc, *both, dropped, fair = figures.mean(axis=0)
        rows.append(
            [
                kind,
                f"{auc:.2f}",
                "{:.2f}, {:.2f}".format(*both[:2]),
                "{:.3f}, {:.3f}".format(*both[2:]),
                "{:.3f}, {:.3f}".format(*figures.min(axis=0)[3:5]),
                f"{dropped:.2f} to {fair:.2f}",
            ]
        )
    header = ["Proxy", "Remaining AUC", "Columns dropped", "Fair boosting"]
    print_table("True twins", [*header, "Its worst sample", "Regressor's gap"], rows)


def without_sex(learner: Any) -> Any:
    """A model that only drops the protected column."""
    drop = make_column_transformer(("drop", ["sex"]), remainder="passthrough")
    return make_pipeline(drop, learner)


def true_effect(model: Any, people: Planted) -> float:
    """The model's gap between men and women, less that of the fair probabilities."""
    excess = model.predict_proba(people.X)[:, 1] - norm.cdf(people.X["skill"] / 0.5)
    men = people.X["sex"] == 1
    return float(excess[men].mean() - excess[~men].mean())


def coverage(n_samples: int = 40) -> None:
    """How often the 95% interval holds the planted effect, with a legitimate gap."""
    learners = {
        "trees": HistGradientBoostingClassifier(max_depth=3, max_iter=60),
        "linear": LogisticRegression(max_iter=1000),
    }
    cases = [("xor", "trees"), ("difference", "linear"), ("height", "linear")]
    cases += [("height", "trees"), ("40 weak", "linear")]
    rows = []
    for kind, learner in cases:
        for bias in (0, 1):
            settings = {"bias": bias, "merit": 0.5}
            train = planted_table(kind, 20_000, **settings)
            model = without_sex(learners[learner]).fit(train.X, train.y)
            truth = true_effect(model, planted_table(kind, 200_000, 1, **settings))
            found = []
            for seed in range(n_samples):
                test = planted_table(kind, 2000, 2 + seed, **settings)
                result = proxy_effect(
                    model, test.X, test.y, sensitive_features=test.X["sex"]
                )
                found.append([result.effect, *result.interval])
            effects, lows, highs = np.transpose(found)
            held = np.sum((lows <= truth) & (truth <= highs))
            figures = truth, effects.mean(), np.mean(highs - lows) / 2
            rows.append(
                [kind, learner, "yes" if bias else "no"]
                + [f"{figure:.3f}" for figure in figures]
                + [f"{held} of {n_samples}"]
            )
    header = ["Proxy", "Model", "Biased labels", "True effect", "Mean estimate"]
    print_table("proxy_effect", [*header, "Margin", "Covered"], rows)


def main(names: Any = ()) -> None:
    """Run the named parts, or all of them."""
    run_parts([twins, coverage], names)


if __name__ == "__main__":
    main(sys.argv[1:])
