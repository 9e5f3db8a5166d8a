"""Fairness and speed of the networks on the CPU, beside inFairness, skada and torch."""

import resource
import subprocess
import sys

import numpy as np
import psutil
import torch
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import sklearn_fairda as fairda
from benchmarks import peers
from benchmarks.data import adult, adult_scores, read_table
from benchmarks.harness import measure, print_table, run_parts, timed
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import (
    CounterfactualMetric,
    ProtectedAttributeMetric,
    SubspaceMetric,
)

METRIC = ProtectedAttributeMetric(columns=["sex", "race"])
LIKE_PEERS = {"batch_size": 64, "max_epochs": 10, "device": "cpu"}


def warm_up():
    """The first optimiser of a process imports much of torch, for everyone alike."""
    fairda.RegularizedClassifier().partial_fit([[0], [1]], [0, 1], [0, 1])
    torch.manual_seed(0)


def ours(method, params, seeds):
    X, X_test, y, y_test = adult()
    warm_up()
    params = params | ({} if method == "Regularized" else {"fair_metric": METRIC})
    model = getattr(fairda, f"{method}Classifier")(**params | {"device": "cpu"})
    seconds, scores = [], []
    for seed in range(seeds):
        seconds.append(timed(model.set_params(random_state=seed).fit, X, y)[0])
        scores.append(adult_scores(model, X_test, y_test))
    return np.median(seconds), np.array(scores)


def infairness(method):
    X, X_test, y, y_test = adult()
    warm_up()
    network = peers.Perceptron(X.shape[1])
    loss = peers.infairness_loss(method, network, METRIC.fit(X).components_, steps=10)
    seconds, _ = timed(peers.torch_loop, loss, network, X, y, epochs=10, batch_size=64)
    return seconds, np.array([adult_scores(network, X_test, y_test)])


def fair_on_adult(methods=("SenSeI", "SenSR")):
    def row(name, run, peer=None):
        scores = run.result
        cells = [
            f"{column.mean():.3f}" + f" ({column.min():.3f})" * (len(column) > 1)
            for column in scores.T
        ]
        ratio = f"{peer.seconds / run.seconds:.1f}" if peer else ""
        return [name, *cells, f"{run.seconds:.1f}", ratio, f"{run.peak_gib:.2f}"]

    rows = [row("plain", measure(ours, "Regularized", {}, 5))]
    for method in methods:
        peer = measure(infairness, method)
        rows.append(row(f"inFairness {method}, batch 64, 10 steps", peer))
        for name, params, seeds in [
            ("batch 64, 10 fixed steps", LIKE_PEERS | {"attack_steps": 10}, 1),
            ("batch 64, 10 dual steps", LIKE_PEERS | {"attack": "dual"}, 1),
            ("defaults", {}, 5),
            ('attack="dual"', {"attack": "dual"}, 3),
        ]:
            rows.append(
                row(f"{method}, {name}", measure(ours, method, params, seeds), peer)
            )
    header = ["model", "balanced accuracy", "spouse", "sex and race"]
    print_table(
        "Adult: mean (lowest) over seeds", [*header, "CPU s", "speed-up", "GiB"], rows
    )


def on_raw_frame(method, seeds, is_official):
    table = read_table("adult")
    X, y = table.drop(columns=["income", "split"]), table["income"] == ">50K"
    official = (table["split"] == "train").to_numpy()
    warm_up()
    rows = []
    for seed in range(seeds):
        shuffled = np.random.default_rng(seed).permutation(official)
        train = official if is_official else shuffled
        test = ~train
        model = getattr(fairda, f"{method}Classifier")(
            sensitive_columns=["sex", "race"], random_state=seed, device="cpu"
        )
        seconds = timed(model.fit, X[train], y[train])[0]
        husband, wife = (
            model.predict(X[test].assign(relationship=each))
            for each in ("Husband", "Wife")
        )
        auc = roc_auc_score(y[test], model.predict_proba(X[test])[:, 1])
        rows.append((auc, np.mean(husband == wife), seconds))
    return np.array(rows)


def raw_adult(seeds=3):
    """On the official split, and on a random one of the same sizes for each seed."""
    rows = []
    for split in ("official", "random"):
        for method in ("FairBoosting", "CLP", "SenSeI"):
            *scores, seconds = on_raw_frame(method, seeds, split == "official").T
            cells = [f"{each.mean():.4f} ({each.min():.4f})" for each in scores]
            rows.append([split, method, *cells, f"{np.median(seconds):.1f}"])
    header = ["split", "model", "AUC", "husband and wife", "CPU s"]
    print_table("Raw Adult: mean (lowest) over seeds", header, rows)


def sensei_step(rounds=3):
    """Ours and inFairness in turn, with 10 attack steps on batches of 64 rows."""
    X, _, y, _ = adult()
    X, y, times = X.to_numpy("float32")[:6400], y[:6400], []
    directions = np.eye(X.shape[1])[5:7]
    model = fairda.SenSeIClassifier(fair_metric=SubspaceMetric(directions))
    model.set_params(**LIKE_PEERS | {"max_epochs": 2, "attack_steps": 10})
    warm_up()
    for _ in range(rounds):
        network = peers.Perceptron(X.shape[1])
        loss = peers.infairness_loss("SenSeI", network, directions, steps=10)
        peer = timed(peers.torch_loop, loss, network, X, y, epochs=2, batch_size=64)
        times.append((timed(model.fit, X, y)[0], peer[0]))
    cells = [f"{1000 * each / 200:.1f}" for each in np.median(times, axis=0)]
    print_table("A SenSeI step, in CPU ms", ["ours", "inFairness"], [cells])


def law_school():
    """``X_train, X_test, y_train, y_test`` for first-year grades."""
    table = read_table("law_school")
    X = table[["lsat", "ugpa", "fulltime", "fam_inc", "tier"]]
    X = ((X - X.mean()) / X.std()).assign(
        male=table["male"], race=table["race"] == "White"
    )
    return train_test_split(
        X.astype(float), table["zfygpa"], test_size=0.2, random_state=0
    )


def gap_between_variants(predict, X):
    """The mean range of a row's predictions over sex and race."""
    answers = [
        predict(X.assign(male=m, race=r)) for m in (0.0, 1.0) for r in (0.0, 1.0)
    ]
    return np.ptp(answers, axis=0).mean()


def fair_on_grades():
    X, X_test, y, y_test = law_school()
    columns, seed = ["male", "race"], {"random_state": 0, "standardize": False}
    pairs = {"X_counterfactual": ColumnSwap(columns)}
    by_pairs = {"fair_metric": CounterfactualMetric(standardize=False), **seed}
    by_groups = {"fair_metric": ProtectedAttributeMetric(columns=columns), **seed}
    trees = HistGradientBoostingRegressor(random_state=0)
    trees.fit(X.drop(columns=columns), y)
    score = trees.score(X_test.drop(columns=columns), y_test)
    rows = [("trees without the two columns", f"{score:.3f}", "0")]
    for name, model, side in [
        ("plain", fairda.RegularizedRegressor(**seed), {}),
        ("CLP", fairda.CLPRegressor(**seed), pairs),
        ("SenSeI, `CounterfactualMetric`", fairda.SenSeIRegressor(**by_pairs), pairs),
        ("SenSR, `CounterfactualMetric`", fairda.SenSRRegressor(**by_pairs), pairs),
        ("SenSeI, `ProtectedAttributeMetric`", fairda.SenSeIRegressor(**by_groups), {}),
    ]:
        gap = gap_between_variants(model.fit(X, y, **side).predict, X_test)
        rows.append((name, f"{model.score(X_test, y_test):.3f}", f"{gap:.3f}"))
    print_table("Law-school grades", ["model", "R²", "gap between variants"], rows)


def aligning(method, by_skada):
    X, X_test, y, y_test = adult()
    X, X_test = X.to_numpy("float32"), X_test.to_numpy("float32")
    warm_up()
    options = {"batch_size": 64, "max_epochs": 3, "device": "cpu"}
    if by_skada:
        peers.fit_skada(
            method, X[:200], y[:200], X_test[:200], **options
        )  # its imports
        seconds, model = timed(peers.fit_skada, method, X, y, X_test, **options)
    else:
        model = getattr(fairda, f"{method}Classifier")(**options, random_state=0)
        model.set_params(standardize=False)
        seconds, _ = timed(model.fit, X, y, X_target=X_test)
    return seconds, np.mean(model.predict(X_test) == y_test)


def plain(batch_size):
    """Ours and the bare loop in turn, five times, so that both meet the same load."""
    X, X_test, y, y_test = adult()
    warm_up()
    model = fairda.RegularizedClassifier(batch_size=batch_size, max_epochs=5, lr=1e-3)
    model.set_params(device="cpu", anneal=False, standardize=False, random_state=0)
    times = []
    for _ in range(5):
        network = peers.Perceptron(X.shape[1])

        def loss(rows, labels, network=network):
            return torch.nn.functional.cross_entropy(network(rows), labels)

        bare, _ = timed(
            peers.torch_loop, loss, network, X, y, epochs=5, batch_size=batch_size
        )
        times.append((timed(model.fit, X, y)[0], bare))
    own, bare = np.median(times, axis=0)
    return own, (
        bare,
        *(np.mean(m.predict(X_test) == y_test) for m in (model, network)),
    )


def overheads():
    rows = []
    for method in ("DANN", "DeepCORAL"):
        own, peer = (measure(aligning, method, by_skada) for by_skada in (False, True))
        figures = (own.seconds, peer.seconds, own.result, peer.result)
        rows.append((f"{method}, batch 64", "skada", *figures))
    for batch_size in (64, 256):
        run = measure(plain, batch_size)
        rows.append(
            (f"plain, batch {batch_size}", "bare torch", run.seconds, *run.result)
        )
    print_table(
        "The same network and batches, on Adult",
        [
            "work",
            "peer",
            "our CPU s",
            "its CPU s",
            "ours / its",
            "accuracy, ours and its",
        ],
        [
            (work, peer, f"{a:.2f}", f"{b:.2f}", f"{a / b:.2f}", f"{x:.3f}, {z:.3f}")
            for work, peer, a, b, x, z in rows
        ],
    )


def fit_rows(n_rows):
    X = np.random.default_rng(0).standard_normal((n_rows, 100), dtype="float32")
    y = X[:, 0] > 0
    warm_up()
    before = psutil.Process().memory_info().rss / 2**30
    metric = SubspaceMetric(np.eye(100)[1:3])
    model = fairda.SenSeIClassifier(fair_metric=metric, max_epochs=2, device="cpu")
    return timed(model.fit, X, y)[0], (before, X.nbytes / 2**30)


def growth():
    runs = {n_rows: measure(fit_rows, n_rows) for n_rows in (100_000, 1_000_000)}
    print_table(
        "SenSeI, 2 epochs on 100 features",
        ["rows", "CPU s", "data, GiB", "added by the fit, GiB"],
        [
            (
                f"{n:,}",
                f"{r.seconds:.1f}",
                f"{r.result[1]:.2f}",
                f"{r.peak_gib - r.result[0]:.3f}",
            )
            for n, r in runs.items()
        ],
    )


def importing():
    def seconds(code):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, "-c", code], check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    statements = [
        "import sklearn.svm",
        "import sklearn_fairda",
        "from sklearn_fairda import StableFairSVC",
        "from sklearn_fairda import SenSeIClassifier",
    ]
    times = np.median(
        [[seconds(code) for code in statements] for _ in range(3)], axis=0
    )
    print_table(
        "A new interpreter, median of 3",
        ["statement", "CPU s", "ratio"],
        [
            (f"`{s}`", f"{t:.2f}", f"{t / times[0]:.2f}")
            for s, t in zip(statements, times, strict=True)
        ],
    )


def main(names=()):
    parts = [raw_adult, sensei_step, fair_on_adult, fair_on_grades, overheads]
    run_parts([*parts, growth, importing], names)


if __name__ == "__main__":
    main(sys.argv[1:])
