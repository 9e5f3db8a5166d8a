"""Planted proxies: fair boosting judged by true twins, and ``proxy_effect``.

``python -m benchmarks.proxies [twins regression coverage]``
"""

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
TABLES: dict[str, dict[str, Any]] = {kind: {"kind": kind} for kind in TWINS} | {
    "40 weak, skill differs": {"kind": "40 weak", "merit": 0.8},
    "xor, skill differs": {"kind": "xor", "merit": 0.8},
    "role, bias varies": {"kind": "role", "varies": 1},
    "xor, bias varies": {"kind": "xor", "varies": 1},
}


def _samples(table: str, seed: int) -> tuple[Planted, Planted]:
    train, test = (planted_table(seed=s, **TABLES[table]) for s in (seed, 100 + seed))
    return train, test


def _judged(table: str, seed: int) -> list[float]:
    train, test = _samples(table, seed)
    swap = ProxySwap(train.protected).fit(train.X)
    obvious = [name for name, strength in swap.strengths_.items() if strength][:1]
    models = [
        FairBoostingClassifier(train.protected, penalty_weight=0),
        FairBoostingClassifier(train.protected + obvious, penalty_weight=0),
        FairBoostingClassifier(train.protected),
    ]
    judged = [test.judge(model.fit(train.X, train.y)) for model in models]
    return [*np.ravel(judged), max(swap.remaining_auc_.values())]


def twins() -> None:
    """Consistency with twins and accuracy on the fair labels, over three samples."""
    rows = []
    for table in TABLES:
        figures = np.array([_judged(table, seed) for seed in SEEDS])
        *means, auc = figures.mean(axis=0)
        pairs = np.reshape([*means, *figures.min(axis=0)[4:6]], (-1, 2))
        rows.append([table, *(f"{a:.3f}, {b:.3f}" for a, b in pairs), f"{auc:.2f}"])
    header = ["Proxy", "Sex dropped", "Obvious proxy dropped", "Fair boosting"]
    print_table("True twins", [*header, "Its lowest", "Remaining AUC"], rows)


def regression() -> None:
    """The mean difference between a regressor's predictions for twins."""
    rows = []
    for table in TABLES:
        (train, test), gaps = _samples(table, 0), []
        for weight in (0, "auto"):
            model = FairBoostingRegressor(train.protected, penalty_weight=weight)
            model.fit(train.X, train.response)
            gaps.append(np.abs(model.predict(test.X) - model.predict(test.twins)))
        rows.append([table, *(f"{gap.mean():.2f}" for gap in gaps)])
    print_table("Regression", ["Proxy", "Sex dropped", "Fair boosting"], rows)


def without_sex(learner: Any) -> Any:
    """A model that only drops the protected column."""
    drop = make_column_transformer(("drop", ["sex"]), remainder="passthrough")
    return make_pipeline(drop, learner)


def true_effect(model: Any, people: Planted) -> float:
    """The model's gap between men and women, less that of the fair probabilities."""
    excess = model.predict_proba(people.X)[:, 1] - norm.cdf(people.X["skill"] / 0.5)
    men = people.X["sex"] == 1
    return float(excess[men].mean() - excess[~men].mean())


def coverage(n_samples: int = 20) -> None:
    """How often the 95% interval holds the planted effect, with a legitimate gap."""
    learners = {
        "trees": HistGradientBoostingClassifier(max_depth=5, random_state=0),
        "linear": LogisticRegression(max_iter=1000),
    }
    cases = [("product", "trees"), ("height", "trees")]
    cases += [("difference", "linear"), ("40 weak", "linear")]
    rows = []
    for number, (kind, learner) in enumerate(cases):
        for bias in (0, 1):
            settings = {"bias": bias, "merit": 0.5}
            train = planted_table(kind, 20_000, **settings)
            model = without_sex(learners[learner]).fit(train.X, train.y)
            truth = true_effect(model, planted_table(kind, 200_000, 1, **settings))
            found = []
            for sample in range(n_samples):
                seed = [number, bias, sample, 1]
                test = planted_table(kind, 2000, seed, **settings)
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
    run_parts([twins, regression, coverage], names)


if __name__ == "__main__":
    main(sys.argv[1:])
