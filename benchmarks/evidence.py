"""Audits and certificates on Adult, and tuning without target labels.

``python -m benchmarks.evidence [part ...]`` runs some of the parts.
"""

import resource
import sys
from functools import cache

import numpy as np
import psutil
from scipy import stats
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, ShuffleSplit, train_test_split
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import sklearn_fairda as fairda
from sklearn_fairda.audit import audit_individual_fairness, certify_individual_fairness
from sklearn_fairda.datasets import make_rotated_moons
from sklearn_fairda.distances import ProtectedAttributeMetric
from sklearn_fairda.model_selection import (
    make_confidence_scorer,
    make_importance_weighted_scorer,
)

from .data import adult, adult_raw, read_table
from .harness import hardware, measure, print_table, run_parts, timed

NEIGHBOURHOODS = ((0.01, 0.5), (0.01, 1.5), (0.1, 2.0))
N_SEEDS = 5


def audit_with_infairness(model, X, y, metric):
    """inFairness's auditor under our defaults: 200 plain steps of 0.01, from X."""
    import torch
    from inFairness.auditor import SenSRAuditor
    from inFairness.distances import MahalanobisDistances

    distance = MahalanobisDistances()
    distance.fit(torch.tensor(metric.get_mahalanobis_matrix(), dtype=torch.float32))
    loss = torch.nn.functional.cross_entropy
    # It averages its objective over the rows, which divides the step by their number.
    auditor = SenSRAuditor(loss, distance, 200, 0.01 * len(y), 0.0, 0.0)
    rows = torch.tensor(np.asarray(X), dtype=torch.float32)
    return auditor.audit(model.net_.module_, rows, torch.tensor(y), 1.25, 50.0)


@cache
def adult_models():
    """The fitted models, the held-out rows and labels, and SenSeI's metric."""
    X, X_test, y, y_test = adult()
    metric = ProtectedAttributeMetric(columns=["sex", "race"])
    bare = {"standardize": False, "random_state": 0}  # inFairness gets the module
    models = {
        "plain network": fairda.RegularizedClassifier(**bare).fit(X, y),
        "SenSeI": fairda.SenSeIClassifier(fair_metric=metric, **bare).fit(X, y),
        "logistic regression": LogisticRegression(max_iter=1000).fit(X, y),
        "RBF SVC (5,000 rows)": SVC().fit(X[:5000], y[:5000]),
        "boosted trees": HistGradientBoostingClassifier(random_state=0).fit(X, y),
    }
    return models, X_test, y_test, models["SenSeI"].fair_metric_


def audits():
    models, X, y, metric = adult_models()
    runs = [
        *((name, "gradient", {}) for name in list(models)[:3]),
        *((name, "search", {"method": "search"}) for name in list(models)[:2]),
        ("boosted trees", "search", {}),
        *(
            (name, "gradient, no floor", {"min_loss": 1e-12})
            for name in list(models)[:2]
        ),
    ]
    rows = []
    for name, how, settings in runs:
        seconds, found = timed(
            audit_individual_fairness,
            models[name],
            X,
            y,
            fair_metric=metric,
            **settings,
        )
        figures = found.mean_ratio, found.lower_bound, found.pvalue, seconds
        rows.append((name, how, f"{found.free.mean_ratio:.4f}", *figures))
        if "min_loss" in settings:
            seconds, peer = timed(audit_with_infairness, models[name], X, y, metric)
            figures = peer.lossratio_mean, peer.lower_bound, peer.pval, seconds
            rows.append((name, "inFairness", "", *figures))
    print_table(
        f"Audit of {len(y):,} held-out rows of Adult; a bound over 1.25 rejects",
        ["model", "attack", "mean ratio", "lower bound", "p", "free alone", "seconds"],
        [
            (name, how, f"{mean:.4f}", f"{low:.4f}", f"{p:.1g}", free, f"{seconds:.1f}")
            for name, how, free, mean, low, p, seconds in rows
        ],
    )


def false_alarms():
    """Samples from the held-out rows, whose own mean ratio is the threshold."""
    models, X, y, metric = adult_models()
    model = models["plain network"]
    ratios = audit_individual_fairness(model, X, y, fair_metric=metric).ratios
    rng, rows = np.random.default_rng(0), []
    for size in (100, 1000):
        samples = rng.choice(ratios, (10_000, size))
        bounds = samples.mean(axis=1) - stats.norm.ppf(0.95) * stats.sem(
            samples, axis=1
        )
        rows.append((size, f"{np.mean(bounds > ratios.mean()):.3f}"))
    print_table(
        "False alarms at the 5% level, plain network, 10,000 samples",
        ["rows audited", "share rejected"],
        rows,
    )


def certificates():
    models, X, _, metric = adult_models()
    rows = []
    for name in list(models)[:4]:
        for eps, reach in NEIGHBOURHOODS:
            settings = {"fair_metric": metric, "eps": eps, "reach": reach}
            seconds, found = timed(
                certify_individual_fairness, models[name], X, **settings
            )
            assert not (found.certified & found.refuted).any()
            shares = f"{found.certified.mean():.1%}", f"{found.refuted.mean():.1%}"
            rows.append((name, eps, reach, *shares, f"{seconds:.1f}"))
    print_table(
        "Certificates for the same rows",
        ["model", "eps", "reach", "certified", "flipped by attack", "seconds"],
        rows,
    )


def raw_table():
    """Adult as it is read, with the sceptic's trees that drop sex and race."""
    raw, labels = adult_raw()
    raw = raw.astype(dict.fromkeys(raw.select_dtypes(exclude="number"), "category"))
    X, X_test, y, y_test = train_test_split(raw, labels, test_size=2000, random_state=0)
    protected, trees = ["sex", "race"], HistGradientBoostingClassifier(random_state=0)
    fair = fairda.FairBoostingClassifier(sensitive_columns=protected, random_state=0)
    models = {
        "boosted trees": clone(trees).fit(X, y),
        "without sex and race": clone(trees).fit(X.drop(columns=protected), y),
        "FairBoostingClassifier": fair.fit(X, y),
    }
    metric, rows = ProtectedAttributeMetric(protected).fit(X), []
    both = dict.fromkeys(protected, "any")
    for name, model in models.items():
        found = audit_individual_fairness(model, X_test, y_test, fair_metric=metric)
        shares = (
            certify_individual_fairness(model, X_test, changes=changes).certified.mean()
            for changes in (
                both,
                both | {"age": 2},
                both | {"relationship": "any"},
            )
        )
        ratios = (f"{each.mean_ratio:.3f}" for each in (found, found.free))
        rows.append((name, *ratios, *(f"{share:.1%}" for share in shares)))
    print_table(
        f"Audit and certified shares of {len(y_test):,} held-out rows of raw Adult",
        [
            "model",
            "mean ratio",
            "free alone",
            "any sex and race",
            "and age within 2",
            "and any relationship",
        ],
        rows,
    )


def _certify_under_a_cap(n_rows, n_classes, n_values):
    X = np.random.default_rng(0).normal(size=(n_rows, 40))
    model = RidgeClassifier().fit(X[:3000], np.arange(3000) % n_classes)
    neighbourhood = {"fair_metric": None, "eps": 0.01, "reach": 0}
    if n_values:
        neighbourhood = {"changes": {0: np.linspace(-2, 2, n_values)}}
    cap = psutil.Process().memory_info().vms + 2**29
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    return timed(certify_individual_fairness, model, X, **neighbourhood)[0], None


def certificate_memory():
    """Each run may take 0.5 GiB more than it holds when the model is fitted."""
    sizes = [
        (9000, 28, 0),
        (9000, 280, 0),
        (9000, 2, 70),
        (90_000, 2, 70),
        (9000, 2, 700),
    ]
    runs = (measure(_certify_under_a_cap, *size) for size in sizes)
    print_table(
        "Certificates of a linear model on 40 features",
        ["rows", "classes", "values tried", "peak GiB", "seconds"],
        [
            (*size[:2], size[2] or "", f"{run.peak_gib:.2f}", f"{run.seconds:.1f}")
            for size, run in zip(sizes, runs, strict=True)
        ],
    )


def _tables(raw, y, is_target, numeric, rng):
    """2,000 encoded rows of each domain."""
    source, target = (
        rng.choice(np.flatnonzero(rows), 2000, replace=False)
        for rows in (~is_target, is_target)
    )
    encoder = OneHotEncoder(
        handle_unknown="infrequent_if_exist", min_frequency=20, sparse_output=False
    )
    prepare = make_column_transformer((StandardScaler(), numeric), remainder=encoder)
    X = prepare.fit_transform(raw.iloc[source])
    return X, y[source], prepare.transform(raw.iloc[target]), y[target]


def shift_tasks(seed):
    """Name, candidates, and ``X, y, X_target, y_target``."""
    rng = np.random.default_rng(seed)
    svc = SVC(), {"C": [0.1, 1, 10], "gamma": [0.003, 0.03, 0.3]}
    raw, y = adult_raw()
    numeric = list(raw.select_dtypes("number"))
    # The chance of being a target row rises with age and education: a covariate shift.
    lean = stats.zscore(raw[["age", "education-num"]].to_numpy()).sum(axis=1)
    is_target = rng.logistic(size=len(y)) < lean
    yield (
        "Adult, older and more educated",
        svc,
        _tables(raw, y, is_target, numeric, rng),
    )
    acs = read_table("acs_income_co_ne")
    y, state = acs.pop("income_over_50k").to_numpy(), acs.pop("state")
    is_target = (state == state.value_counts().idxmin()).to_numpy()
    numeric = ["AGEP", "SCHL", "WKHP"]
    yield "Colorado to Nebraska", svc, _tables(acs, y, is_target, numeric, rng)
    moons = make_rotated_moons(random_state=seed)
    dann = (
        fairda.DANNClassifier(standardize=False, random_state=seed),
        {"penalty_weight": [0, 0.1, 1, 10]},
    )
    yield "rotated moons", dann, (moons.X, moons.y, moons.X_target, moons.y_target)


def choices(candidates, X, y, X_target, y_target):
    """Each scorer's choice, and each candidate's accuracy on the target."""
    estimator, grid = candidates
    scoring = {
        "source": "accuracy",
        "weighted": make_importance_weighted_scorer(X_target),
        "confidence": make_confidence_scorer(X_target),
        "labels": lambda model, *_: model.score(X_target, y_target),
    }
    split = ShuffleSplit(1, test_size=0.3, random_state=0)
    search = GridSearchCV(
        clone(estimator), grid, scoring=scoring, refit=False, cv=split
    )
    side = {} if isinstance(estimator, SVC) else {"X_target": (X_target,)}
    results = search.fit(X, y, **side).cv_results_
    chosen = [results[f"mean_test_{name}"].argmax() for name in list(scoring)[:3]]
    return chosen, results["mean_test_labels"]


def label_free_tuning():
    losses = {}
    for seed in range(N_SEEDS):
        for name, candidates, (*rows, y_target) in shift_tasks(seed):
            chosen, accuracy = choices(candidates, *rows, y_target)
            if seed == 0:
                scrambled = np.random.default_rng(0).permutation(y_target)
                assert choices(candidates, *rows, scrambled)[0] == chosen
            lost = accuracy.max() - [*accuracy[chosen], accuracy.mean()]
            losses.setdefault(name, []).append([accuracy.max(), *lost])
    print_table(
        f"Points of target accuracy lost, mean ± sd of {N_SEEDS} seeds",
        [
            *("shift", "best with labels", "source validation"),
            *("importance weighted", "confidence", "random choice"),
        ],
        [
            (
                name,
                *(f"{v.mean():.1f} ± {v.std():.1f}" for v in 100 * np.transpose(runs)),
            )
            for name, runs in losses.items()
        ],
    )


def main(names=()):
    run_parts(
        [
            audits,
            false_alarms,
            certificates,
            raw_table,
            certificate_memory,
            label_free_tuning,
        ],
        names,
    )


if __name__ == "__main__":
    print(hardware())
    main(sys.argv[1:])
