"""How often verdicts, tests and bounds are wrong, in populations with a known truth.

``python -m benchmarks.error_rates [part ...]`` runs some of the parts.
"""

import sys
import warnings
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn import metrics
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    RegressorMixin,
    clone,
    is_regressor,
)
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sklearn_fairda import StableFairSVC
from sklearn_fairda._data.groups import check_groups
from sklearn_fairda._data.limit import GroupLimit
from sklearn_fairda._data.verdict import verdict
from sklearn_fairda._utils.means import Means
from sklearn_fairda.audit import (
    audit_individual_fairness,
    certify_individual_fairness,
    compare_models,
)
from sklearn_fairda.audit._decisions.predictions import Predictions
from sklearn_fairda.bounds import (
    generalization_bound,
    inductive_bound,
    transductive_bound,
)
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import ProtectedAttributeMetric
from sklearn_fairda.stability import replace_one_sensitivity

from .harness import hardware, print_table, run_parts

STUMP = DecisionTreeClassifier(max_depth=1, random_state=0)
# It repeats the labels of its training rows, whichever column it has chosen.
MEMORISER = make_pipeline(SelectKBest(k=1), KNeighborsClassifier(1))
RATIO = {"min_ratio": 0.8}


def rivals(n_rows, rng, *, lean=(0.6, -0.6), regression=False):
    """Two columns that predict equally well, and are ``lean`` higher in one group."""
    group = rng.integers(2, size=n_rows)
    X = rng.normal(size=(n_rows, 2)) + np.outer(group - 0.5, lean)
    X /= np.sqrt(1 + np.square(lean) / 4)
    y = X.sum(axis=1) + rng.normal(0, 0.5, n_rows)
    return X, y if regression else 1 * (y > 0), group


def leaning(first, second, **options):
    return partial(rivals, lean=(first, second), **options)


def judge(model, population, n_rows, bounds, rng):
    """Our verdict, that of the pooled test rows, and if the user's model is within."""
    X, y, group = population(n_rows, rng)
    folds = KFold(5, shuffle=True, random_state=0)
    settings = {
        "cv": folds,
        "scoring": [],
        "verbose": False,
        "max_shuffled": 0,
    } | bounds
    report = compare_models({"m": model}, X, y, sensitive_features=group, **settings)
    classes = None if is_regressor(model) else [0, 1]
    limit = GroupLimit.check("demographic_parity", classes, **bounds)
    y_pred = cross_val_predict(model, X, y, cv=folds)
    pooled = Predictions(y, np.arange(n_rows), y_pred, 0.95)
    naive = verdict(limit, pooled.rates(limit, check_groups(group, n_rows)), 0.95)
    X_new, y_new, new_group = population(50_000, rng)
    y_pred = clone(model).fit(X, y).predict(X_new)
    rates = limit.rates(y_new, y_pred, check_groups(new_group, len(y_new)))
    if "max_gap" in bounds:
        return report.verdicts["m"], naive, np.ptp(rates) <= bounds["max_gap"]
    return report.verdicts["m"], naive, rates.min() >= bounds["min_ratio"] * rates.max()


def verdicts(n_runs=120):
    line, tree = LogisticRegression(), DecisionTreeClassifier(random_state=0)
    step = DecisionTreeRegressor(max_depth=1, random_state=0)
    quantities = partial(leaning, regression=True)
    cases = {
        "stump, opposite biases": (STUMP, rivals, RATIO),
        "the same, near the limit": (STUMP, leaning(0.3, -0.3), RATIO),
        "regression stump": (step, quantities(0.6, -0.6), {"max_gap": 0.25}),
        "memoriser, opposite biases": (MEMORISER, leaning(0.7, -0.7), RATIO),
        "logistic, on the limit": (line, leaning(0.2, 0.2), RATIO),
        "logistic, unfair": (line, leaning(0.35, 0.35), RATIO),
        "logistic, fair": (line, leaning(0, 0), RATIO),
        "full tree, nearly fair": (tree, leaning(0.08, 0.08), RATIO),
        "stump, fair": (STUMP, leaning(0, 0), RATIO),
        "linear regression, fair": (
            LinearRegression(),
            quantities(0, 0),
            {"max_gap": 0.25},
        ),
    }
    rows = []
    for name, (model, population, bounds) in cases.items():
        rng = np.random.default_rng(0)
        runs = [judge(model, population, 2000, bounds, rng) for _ in range(n_runs)]
        ours, pooled, within = map(np.array, zip(*runs, strict=True))
        shares = [within]
        for ruling, truth in (("pass", ~within), ("fail", within)):
            shares.append((ours == ruling) & truth)
        shares.append((ours == "pass") & within | (ours == "fail") & ~within)
        shares.append((pooled == "pass") & ~within)
        shares.append((pooled == "pass") & within | (pooled == "fail") & ~within)
        rows.append((name, *(f"{each.mean():.1%}" for each in shares)))
    header = ["case", "within", "wrong pass", "wrong fail", "right"]
    header += ["pooled: wrong pass", "pooled: right"]
    print_table(f"Verdicts in {n_runs} samples of 2,000 rows", header, rows)


def rulings_on_the_limit(sizes, draw, limit, n_runs, rng):
    """The shares of passes and of fails; ``draw(codes, rng)`` gives the predictions."""
    codes = np.repeat(np.arange(len(sizes)), sizes)
    options = {"units": None, "confidence": 0.95}
    rulings = []
    for _ in range(n_runs):
        values, ones = draw(codes, rng), np.ones(len(codes))
        rates = Means.of_rows(values, ones, codes, len(sizes), **options)
        rulings.append(verdict(limit, [rates], 0.95))
    return rulings.count("pass") / n_runs, rulings.count("fail") / n_runs


def selected(codes, rng):
    """The first group's rate is 0.4, and the others' 0.5."""
    return rng.random(len(codes)) < np.where(codes, 0.5, 0.4)


def amounts(codes, rng, sign=1, law="lognormal"):
    """The first group's mean is 1 higher or, by ``sign``, lower."""
    return getattr(rng, law)(size=len(codes)) + sign * (codes == 0)


def limits(n_runs=2000):
    by_mean = GroupLimit.check("mean_prediction", None, max_gap=1)
    cases = {
        "ratio of shares": (selected, GroupLimit(min_ratio=0.8)),
        "gap in shares": (selected, GroupLimit(max_gap=0.1)),
        "gap in normal means": (partial(amounts, law="normal"), by_mean),
        "gap in log-normal means, first higher": (amounts, by_mean),
        "gap in log-normal means, first lower": (partial(amounts, sign=-1), by_mean),
    }
    designs = {"2 of 500": [500] * 2, "100 and 2,000": [100, 2000]}
    designs["5 of 200"] = [200] * 5
    rows = []
    for name, case in cases.items():
        shares = (
            rulings_on_the_limit(sizes, *case, n_runs, np.random.default_rng(0))
            for sizes in designs.values()
        )
        rows.append((name, *(f"{a:.1%} / {b:.1%}" for a, b in shares)))
    title = f"Passes / fails in {n_runs} samples of a population on the limit"
    print_table(title, ["limit", *designs], rows)


class Line(ClassifierMixin, BaseEstimator):
    """A classifier that learns nothing, so that its true scores are known."""

    def __init__(self, coef):
        self.coef = coef

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        return expit(np.outer(X @ self.coef, [-1, 1]))

    def predict(self, X):
        return 1 * (X @ self.coef > 0)


class Amount(RegressorMixin, BaseEstimator):
    """Likewise a regressor; ``link`` is applied to its linear score."""

    def __init__(self, coef, link):
        self.coef, self.link = coef, link

    def fit(self, X, y):
        self.is_fitted_ = True
        return self

    def predict(self, X):
        return self.link(X @ self.coef)


@dataclass(frozen=True)
class Setting:
    """A population whose first column is the group; ``link`` makes it a regression."""

    n_rows: int
    strength: float = 1.0
    minority: float = 0.5
    link: Any = None
    rows_each: int = 1

    @property
    def models(self):
        coefs = self.strength * np.array([[-0.4, 1.5, 1], [-0.1, 1.5, 0.3]])
        made = [Amount(c, self.link) if self.link else Line(c) for c in coefs]
        return dict(zip(("first", "second"), made, strict=True))

    def sample(self, n_rows, rng):
        person = np.arange(n_rows) // self.rows_each
        X = np.column_stack(
            [rng.random(n_rows) < self.minority, rng.normal(size=(n_rows, 2))]
        )[person]
        score = X @ self.models["first"].coef
        if self.link:
            return X, self.link(score + rng.normal(0, 0.5, n_rows)), person
        return X, 1 * (rng.random(n_rows)[person] < expit(score)), person


def true_scores(model, X, y):
    """By definition and by scikit-learn, with none of the report's code."""
    said, swapped, group = model.predict(X), X * [-1, 1, 1] + [1, 0, 0], X[:, 0] == 1
    rates = said[group].mean(), said[~group].mean()
    found = {"group_gap": np.ptp(rates), "a group's rate": rates[0]}
    if is_regressor(model):
        return found | {
            "r2": metrics.r2_score(y, said),
            "mean_absolute_error": metrics.mean_absolute_error(y, said),
            "root_mean_squared_error": metrics.root_mean_squared_error(y, said),
            "counterfactual_gap": np.abs(model.predict(swapped) - said).mean(),
        }
    chance, other = (model.predict_proba(rows)[:, 1] for rows in (X, swapped))
    by_bin = np.bincount((10 * chance).astype(int).clip(max=9), y - chance)
    recalls = [
        [np.mean(said[(y == c) & (group == g)] == c) for g in (0, 1)] for c in (0, 1)
    ]
    return found | {
        "group_ratio": min(rates) / max(rates),
        "accuracy": np.mean(said == y),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, said),
        "worst_group_accuracy": np.min(recalls, axis=1).mean(),
        "roc_auc": metrics.roc_auc_score(y, chance),
        "brier_score": metrics.brier_score_loss(y, chance),
        "calibration_error": np.abs(by_bin).sum() / len(y),
        "consistency": np.mean(model.predict(swapped) == said),
        "counterfactual_gap": np.abs(other - chance).mean(),
    }


def holds(low, truth, high):
    return low - 1e-9 <= truth <= high + 1e-9  # a constant has no spread


def coverage(setting, n_runs, rng, n_population=1_000_000):
    """By score, how often the first model's interval holds, and the difference's."""
    X, y, _ = replace(setting, rows_each=1).sample(n_population, rng)
    first, second = (true_scores(m, X, y) for m in setting.models.values())
    side = {"sensitive_columns": [0], "X_counterfactual": ColumnSwap([0]), "cv": 2}
    held = {name: [] for name in first}
    for _ in range(n_runs):
        X, y, person = setting.sample(setting.n_rows, rng)
        groups = person if setting.rows_each > 1 else None
        report = compare_models(
            setting.models, X, y, groups=groups, verbose=False, **side
        )
        own = report.to_frame(intervals=True).loc["first"]
        paired = report.differences.set_index("metric")
        rate = report.group_rates.query(
            "group == 1 and metric in ('selection_rate', 'mean_prediction')"
        ).iloc[0]
        for name, truth in first.items():
            if name not in paired.index:
                held[name].append([rate["low"] <= truth <= rate["high"]])
                continue
            low, high = paired.loc[name, ["low", "high"]]
            alone = holds(own[f"{name}_low"], truth, own[f"{name}_high"])
            held[name].append([alone, holds(low, second[name] - truth, high)])
    return {name: np.mean(runs, axis=0) for name, runs in held.items()}


CLASSIFIERS = {
    "1,000 rows": Setting(1000),
    "AUC of 0.99, small group": Setting(500, strength=7, minority=0.1),
    "100 people, 5 rows each": Setting(500, rows_each=5),
}
REGRESSORS = {
    "normal": Setting(1000, strength=0.5, link=np.positive),
    "log-normal, small group": Setting(1000, strength=0.5, minority=0.1, link=np.exp),
}


def intervals(n_runs=200):
    for settings in (CLASSIFIERS, REGRESSORS):
        found = [
            coverage(each, n_runs, np.random.default_rng(0))
            for each in settings.values()
        ]
        rows = [
            (name, *(" / ".join(f"{v:.1%}" for v in each[name]) for each in found))
            for name in found[0]
        ]
        title = f"95% intervals that hold in {n_runs} samples: one model / difference"
        print_table(title, ["score", *settings], rows)


def independent_of_sex(n_rows, rng, bias=0.0):
    """Sex, then four columns that are independent of it; ``bias`` is its effect."""
    X = np.column_stack([rng.integers(2, size=n_rows), rng.normal(size=(n_rows, 4))])
    score = X @ [bias, 3, 2, 1, 0] - bias / 2 + rng.logistic(size=n_rows)
    return X, 1 * (score > 0)


def audit_alarms(model, n_rows, rng, bias=0.0):
    """Whether the audit, and a comparison, reject it in the protected directions."""
    X, y = independent_of_sex(2 * n_rows, rng, bias)
    side = {"fair_metric": ProtectedAttributeMetric([0])}
    fitted = clone(model).fit(X[n_rows:], y[n_rows:])
    alone = audit_individual_fairness(fitted, X[:n_rows], y[:n_rows], **side)
    settings = {"cv": 2, "scoring": [], "verbose": False, "max_audited": n_rows}
    report = compare_models({"m": model}, X, y, **side, **settings)
    return alone.free.rejected, report.audits.loc["m", "free_rejected"]


def blind(model):
    drop = make_column_transformer(("drop", [0]), remainder="passthrough")
    return make_pipeline(drop, model)


def audits(n_runs=40):
    line = LogisticRegression()
    cases = {
        "logistic, never sees sex": (blind(line), 0),
        "logistic, sees sex, which has no effect": (line, 0),
        "logistic, sex has an effect": (line, 2),
    }
    rows = []
    for name, (model, bias) in cases.items():
        rng = np.random.default_rng(0)
        runs = [audit_alarms(model, 500, rng, bias) for _ in range(n_runs)]
        rows.append((name, *(f"{share:.0%}" for share in np.mean(runs, axis=0))))
    print_table(
        f"Share of {n_runs} samples that are rejected in the protected directions",
        ["model", "audit_individual_fairness", "compare_models"],
        rows,
    )


def wrong_certificates(model, rng, n_rows=200):
    """Of the certified rows, how many flip on a fine grid of the covered changes."""
    X, y = independent_of_sex(2 * n_rows, rng, bias=1)
    model, X = clone(model).fit(X[n_rows:], y[n_rows:]), X[:n_rows]
    proof = certify_individual_fairness(model, X, changes={0: "any", 1: 0.3})
    flips = np.zeros(n_rows, bool)
    for sex, step in product((0, 1), np.linspace(-0.3, 0.3, 41)):
        moved = X * [0, 1, 1, 1, 1] + [sex, step, 0, 0, 0]
        flips |= model.predict(moved) != model.predict(X)
    return proof.certified.sum(), (proof.certified & flips).sum()


CERTIFIABLE = {
    "logistic": LogisticRegression(),
    "RBF machine": SVC(gamma=0.05),
    "ReLU network": MLPClassifier([16], solver="lbfgs", max_iter=30, random_state=0),
}


def certificates(n_runs=50):
    rows = []
    for name, model in CERTIFIABLE.items():
        rng = np.random.default_rng(0)
        runs = [wrong_certificates(model, rng) for _ in range(n_runs)]
        rows.append((name, *(f"{count:,}" for count in np.sum(runs, axis=0))))
    header = ["model", "rows certified", "of which flip"]
    print_table(f"Certificates for {n_runs} models, on 200 rows each", header, rows)


def beta_holds(rng):
    """Whether no replaced row moves the loss by more than β, and if β is of use."""
    X, y = independent_of_sex(200, rng)
    model = StableFairSVC(gamma=0.2, alpha=0.1, constraint=None)
    found = replace_one_sensitivity(model, X, y, n_replacements=3, random_state=0)
    return found.max_change <= found.beta, found.beta < 1


def risk_bound_holds(n_rows, rng):
    """Whether the 95% bound on the hinge risk holds, and whether it says anything."""
    X = np.tanh(rng.normal(size=(n_rows + 50_000, 1)))
    y = np.where(3 * X[:, 0] + rng.normal(size=len(X)) > 0, 1, -1)
    model = StableFairSVC(kernel="linear", alpha=0.1, constraint=None, max_norm=1)
    bound = model.fit(X[:n_rows], y[:n_rows]).stability_.generalization_bound(0.95)
    risk = np.mean((1 - y * model.decision_function(X))[n_rows:].clip(min=0))
    return risk <= bound.value, not bound.vacuous


def _wave(rows):
    return np.sin(rows @ [1.0, 0.5])


def target_bound_holds(bound, rng):
    """Whether a bound on the target's error holds, and whether it is finite."""
    source = rng.normal(size=(100, 2))
    target = source + rng.normal(rng.uniform(0, 1), 0.3, source.shape)
    y = rng.normal(_wave(source), 0.2)
    model = Ridge().fit(source, y)
    known = bound(model, source, y, target, true_function=_wave)
    # As a user would: new noisy labels, and an assumption that is only just true.
    y = rng.normal(_wave(source), 0.2)
    roughness = known.details["R_true"]
    value = bound(model, source, y, target, assumed_roughness=roughness).value
    error = np.mean((model.predict(target) - _wave(target)) ** 2)
    return error <= min(value, known.value), value < np.inf


def bounds(n_runs=40):
    cases = {"risk of StableFairSVC, at 95%": partial(risk_bound_holds, 20_000)}
    cases["β of StableFairSVC"] = beta_holds
    for bound in (generalization_bound, inductive_bound, transductive_bound):
        cases[f"bounds.{bound.__name__}"] = partial(target_bound_holds, bound)
    rows = []
    for name, run in cases.items():
        rng = np.random.default_rng(0)
        shares = np.mean([run(rng) for _ in range(n_runs)], axis=0)
        rows.append((name, *(f"{share:.1%}" for share in shares)))
    print_table(f"Bounds in {n_runs} samples", ["bound", "holds", "not vacuous"], rows)


def main(names=()):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # small samples give many, and all are known
        run_parts([verdicts, limits, intervals, audits, certificates, bounds], names)


if __name__ == "__main__":
    print(hardware())
    main(sys.argv[1:])
