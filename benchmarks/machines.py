"""The kernel machines beside cvxpy, ``SVC``, scikit-lego and fairlearn.

``python -m benchmarks.machines gpu`` runs only the part that needs no data files.
"""

import os
import sys
import tempfile
import time
import warnings

import numpy as np
import pandas as pd
from scipy.stats import bootstrap
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sklearn_fairda import (
    StableFairLogisticRegression,
    StableFairRidgeClassifier,
    StableFairSVC,
)

from .data import adult, read_table
from .harness import hardware, measure, print_table, run_parts, timed

ALPHA, GAMMA, THRESHOLD, MAX_GAP = 1e-4, 0.05, 0.01, 0.02
MACHINES = (StableFairSVC, StableFairLogisticRegression, StableFairRidgeClassifier)


def tiny_fit(machine):
    X, y = make_classification(40, random_state=0)
    return machine().fit(X, y, sensitive_features=X[:, 0] > 0)


def first_fit():
    return timed(tiny_fit, StableFairSVC)[0], None


def on_adult(n_rows):
    X, X_test, y, y_test = adult()
    return X[:n_rows], y[:n_rows], X_test, y_test


def quality(model, X_test, y_test):
    predictions = model.predict(X_test)
    rates = pd.Series(predictions).groupby(X_test["sex"].to_numpy()).mean()
    return {"accuracy": np.mean(predictions == y_test), "gap": np.ptp(rates)}


def ours(machine, n_rows, params):
    X, y, X_test, y_test = on_adult(n_rows)
    tiny_fit(machine)  # loads the compiled code, which is reported apart
    model = machine(alpha=ALPHA, gamma=GAMMA, covariance_threshold=THRESHOLD, **params)
    seconds, _ = timed(model.fit, X, y, sensitive_features=X["sex"])
    return seconds, {"objective": model.objective_[0], **quality(model, X_test, y_test)}


def conic(n_rows):
    """The dual programme, which has one dense matrix and only box constraints."""
    import cvxpy as cp

    X, y, _, _ = on_adult(n_rows)

    def solve():
        gram, sex = rbf_kernel(X, gamma=GAMMA) + 1, X["sex"].to_numpy()
        duals, multiplier = cp.Variable(n_rows), cp.Variable()
        forces = cp.multiply(2 * y - 1, duals) + multiplier * (sex - sex.mean())
        gain = cp.sum(duals) - n_rows * THRESHOLD * cp.abs(multiplier)
        gain -= cp.quad_form(forces, cp.psd_wrap(gram)) / (4 * ALPHA * n_rows)
        problem = cp.Problem(cp.Maximize(gain), [duals >= 0, duals <= 1])
        return {"objective": problem.solve(solver="CLARABEL") / n_rows}

    return timed(solve)


def libsvm(n_rows):
    X, y, X_test, y_test = on_adult(n_rows)
    model = SVC(C=1 / (2 * ALPHA * n_rows), gamma=GAMMA)
    return timed(model.fit, X, y)[0], quality(model, X_test, y_test)


def lego():
    from sklego.linear_model import DemographicParityClassifier

    warnings.simplefilter("ignore")
    X, y, X_test, y_test = on_adult(None)
    model = DemographicParityClassifier(THRESHOLD, ["sex"], train_sensitive_cols=True)
    return timed(model.fit, X, y)[0], quality(model, X_test, y_test)


def compilation():
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        runs = [measure(first_fit) for _ in range(2)]
        del os.environ["NUMBA_CACHE_DIR"]
    header = ["first process ever (compiles)", "later processes (load the cache)"]
    print_table(
        "Seconds of the first fit", header, [[f"{r.seconds:.2f}" for r in runs]]
    )


def speed():
    rows = []

    def add(work, who, run, against=None):
        shown = [
            f"{run.result[key]:.{digits}f}" if key in run.result else ""
            for key, digits in [("objective", 7), ("accuracy", 3), ("gap", 3)]
        ]
        ratio = f"{run.seconds / against.seconds:.2f}" if against else ""
        rows.append(
            [work, who, f"{run.seconds:.2f}", ratio, f"{run.peak_gib:.2f}", *shown]
        )

    linear = StableFairLogisticRegression, None, {"kernel": "linear"}
    for work, job, peer, peer_job in [
        ("RBF, 2,000 rows", (StableFairSVC, 2000, {}), "cvxpy", (conic, 2000)),
        ("RBF, 10,000 rows", (StableFairSVC, 10_000, {}), "SVC", (libsvm, 10_000)),
        ("linear, all rows", linear, "scikit-lego", (lego,)),
    ]:
        mine, theirs = measure(ours, *job), measure(*peer_job)
        for key, tolerance in [("objective", 1e-6), ("accuracy", 0.01)]:
            if key in theirs.result:
                assert abs(mine.result[key] - theirs.result[key]) < tolerance, key
        add(work, job[0].__name__, mine)
        add(work, peer, theirs, mine)
    for machine in MACHINES:
        run = measure(ours, machine, None, {"n_components": 500, "random_state": 0})
        add("Nyström 500, all rows", machine.__name__, run)
    header = [
        "work",
        "model",
        "seconds",
        "× ours",
        "GiB",
        "objective",
        "accuracy",
        "gap",
    ]
    print_table("Adult, demographic parity by sex", header, rows)


def adult_task():
    X, X_test, y, y_test = adult()
    table, rows = pd.concat([X, X_test]), np.arange(len(X) + len(X_test))
    return table, np.r_[y, y_test], "sex", [(rows[: len(X)], rows[len(X) :])]


def folded(X, y, column):
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, 2 * y + X[column])
    return X.astype(float), y.to_numpy(int), column, list(folds)


def compas_task():
    table = read_table("compas").query(
        "-30 <= days_b_screening_arrest <= 30 "
        "and race in ['African-American', 'Caucasian']"
    )
    counts = ["juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count"]
    columns = ["age", *counts, "sex", "c_charge_degree", "race"]
    X = pd.get_dummies(table[columns], drop_first=True)
    return folded(X, table["two_year_recid"], "race_Caucasian")


def law_task():
    table = read_table("law_school")
    X = table.assign(race=table["race"] == "White")
    return folded(X, X.pop("pass_bar").astype(int), "race")


def exponentiated_gradient(X, y, z, X_test):
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient

    # Its bound is on a group's distance from the overall rate, not from the other's.
    parity = DemographicParity(difference_bound=MAX_GAP * max(z.mean(), 1 - z.mean()))
    model = ExponentiatedGradient(LogisticRegression(max_iter=1000), parity)
    return model.fit(X, y, sensitive_features=z).predict(X_test, random_state=0)


def held_out(fit_predict, task, with_column):
    """Pooled predictions, labels and groups of the rows that each fit did not see."""
    table, y, column, folds = task
    X = table if with_column else table.drop(columns=column)
    X, z, parts = X.to_numpy(), table[column].to_numpy(), []
    for train, test in folds:
        # Adult comes standardised, with its indicators left as they are.
        scale = StandardScaler().fit(X[train]).transform if len(folds) > 1 else np.array
        predictions = fit_predict(scale(X[train]), y[train], z[train], scale(X[test]))
        parts.append([predictions, y[test], z[test]])
    return np.hstack(parts)


def interval(statistic, *columns):
    low, high = bootstrap(
        columns,
        statistic,
        paired=True,
        vectorized=False,
        n_resamples=1000,
        method="percentile",
        random_state=0,
    ).confidence_interval
    return f"{statistic(*columns):.4f} ({low:.3f} to {high:.3f})"


def fairness():
    def machine(cls, **params):
        # fairlearn leaves no margin for noise either.
        model = cls(kernel="linear", max_gap=MAX_GAP, margin=False).set_params(**params)
        return lambda X, y, z, new: model.fit(X, y, sensitive_features=z).predict(new)

    def gap(predictions, z):
        return predictions[z == 1].mean() - predictions[z == 0].mean()

    models = {
        "ExponentiatedGradient": exponentiated_gradient,
        "logistic, no constraint": machine(
            StableFairLogisticRegression, constraint=None, max_gap=None
        ),
        "logistic, max_gap": machine(StableFairLogisticRegression),
        "SVC, max_gap": machine(StableFairSVC),
        "ridge, max_gap": machine(StableFairRidgeClassifier),
        "RBF logistic, max_gap": machine(
            StableFairLogisticRegression, kernel="rbf", n_components=200, random_state=0
        ),
    }
    tasks = {"Adult": adult_task(), "COMPAS": compas_task(), "law school": law_task()}
    for with_column in (True, False):
        rows = []
        for name, task in tasks.items():
            for who, fit_predict in models.items():
                predictions, y, z = held_out(fit_predict, task, with_column)
                right = 1.0 * (predictions == y)
                if fit_predict is exponentiated_gradient:
                    theirs = right
                lead = interval(np.mean, right - theirs) if right is not theirs else ""
                scores = [interval(gap, predictions, z), interval(np.mean, right), lead]
                rows.append([name, who, *scores])
        where = "among" if with_column else "not among"
        title = (
            f"Held-out rows, with 95% intervals; the attribute is {where} the features"
        )
        header = ["data", "model", "gap", "accuracy", "accuracy less fairlearn's"]
        print_table(title, header, rows)


def on_twenty_groups(machine):
    X, y, X_test, y_test = on_adult(2500)
    decile = pd.qcut(X["age"].rank(method="first"), 10, labels=False)
    groups = np.column_stack([decile, X["sex"]])
    tiny_fit(machine)
    model = machine(kernel="linear", max_gap=0.05, margin=False)
    seconds, _ = timed(model.fit, X, y, sensitive_features=groups)
    return seconds, (model.gap_, model.predict(X).mean(), model.score(X_test, y_test))


def many_groups():
    rows = []
    for machine in MACHINES:
        run = measure(on_twenty_groups, machine)
        figures = (f"{value:.3f}" for value in run.result)
        rows.append([machine.__name__, f"{run.seconds:.1f}", *figures])
    header = ["model", "CPU s", "training gap", "positive rate", "test accuracy"]
    always_no = 1 - on_adult(0)[3].mean()
    print_table(f"20 groups; always no scores {always_no:.3f}", header, rows)


def least_squares(device, n_rows):
    """Seconds by the clock, since the host mostly waits for a GPU."""
    X, y = make_classification(n_rows, 40, random_state=0)
    model = StableFairRidgeClassifier(device=device)
    model.fit(X[:100], y[:100], sensitive_features=X[:100, 0] > 0)
    start = time.perf_counter()
    model.fit(X, y, sensitive_features=X[:, 0] > 0)
    return time.perf_counter() - start, model.decision_function(X[:1000])


def gpu():
    import torch

    if not torch.cuda.is_available():
        print("\nExact least squares on a GPU: skipped, as there is no CUDA device.")
        return
    rows = []
    for n_rows in (5000, 15_000):
        host, card = (measure(least_squares, d, n_rows) for d in ("cpu", "cuda"))
        np.testing.assert_allclose(card.result, host.result, atol=1e-6)
        seconds = [host.seconds, card.seconds, host.seconds / card.seconds]
        rows.append([f"{n_rows:,}", *(f"{value:.2f}" for value in seconds)])
    title = f"Exact least squares on {torch.cuda.get_device_name()}"
    print_table(title, ["rows", "CPU seconds", "GPU seconds", "ratio"], rows)


def main(names=()):
    run_parts([compilation, speed, fairness, many_groups, gpu], names)


if __name__ == "__main__":
    print(hardware())
    main(sys.argv[1:])
