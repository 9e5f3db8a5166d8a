"""The graph models at their defaults, beside inFairness, and at scale."""

import sys
import time
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import psutil
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_fairda import (
    GLIFRegressor,
    LaplacianFairClassifier,
    LaplacianFairRegressor,
    glif_smooth,
)
from sklearn_fairda._graph.similarity.recall import NEW_ROW_EFFORT
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import SubspaceMetric

from . import shifts
from .data import read_table
from .harness import hardware, measure, print_table, run_parts, timed

# A radius just under the median distance, so that about half the pairs are joined.
WEIGHT, GAMMA, RADIUS = 1.0, 0.02, 13.9
SIZES = (10_000, 30_000, 100_000)
RBF = {"kernel": "rbf", "fit_intercept": False, "standardize": False}


def gaussian(n_rows, n_features, dtype=np.float64):
    """Standard normal rows, a noisy response, and two directions to ignore."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features), dtype=dtype)
    y = np.sin(X[:, 0]) + X[:, 1] + 0.1 * rng.standard_normal(n_rows)
    return X, y, rng.standard_normal((2, n_features))


def median_of_three(work):
    runs = [timed(work) for _ in range(3)]
    return sorted(runs, key=lambda run: run[0])[1]


def smooth_ours(solver):
    X, y, directions = gaussian(2000, 100)
    return median_of_three(
        lambda: glif_smooth(
            y,
            X,
            fair_metric=SubspaceMetric(directions),
            penalty_weight=WEIGHT,
            n_neighbors=None,
            radius=RADIUS,
            graph_gamma=GAMMA,
            normalize_graph=False,
            solver=solver,
        )
    )


def smooth_theirs(own_distance):
    import torch
    from inFairness.distances import Distance, SensitiveSubspaceDistance
    from inFairness.postprocessing import GraphLaplacianIF

    X, y, directions = (torch.tensor(a).float() for a in gaussian(2000, 100))
    subspace = SensitiveSubspaceDistance()
    subspace.fit(directions.T)

    class ByProducts(Distance):
        def forward(self, first, second, itemwise_dist):
            return torch.cdist(first @ subspace.sigma, second @ subspace.sigma) ** 2

    def work():
        glif = GraphLaplacianIF(subspace if own_distance else ByProducts(), False)
        glif.add_datapoints(X, y[:, None])
        result = glif.postprocess("exact", WEIGHT, GAMMA, RADIUS)
        return result.y_solution.numpy().ravel()

    return median_of_three(work)


def beside_infairness():
    runs = {
        "inFairness, its SensitiveSubspaceDistance": measure(smooth_theirs, True),
        "inFairness, a distance written with cdist": measure(smooth_theirs, False),
        "glif_smooth, default solver": measure(smooth_ours, "cg"),
        "glif_smooth, solver='direct'": measure(smooth_ours, "direct"),
    }
    peer, rows = next(iter(runs.values())), []
    for name, run in runs.items():
        # The peer's float32 puts a few pairs on the other side of the radius.
        difference = np.abs(run.result - peer.result).max()
        assert difference < 1e-2 * peer.result.std(), f"{name} gives another answer"
        figures = (f"{run.seconds:.3f}", f"{peer.seconds / run.seconds:.0f}")
        rows.append([name, *figures, f"{run.peak_gib:.2f}", f"{difference:.0e}"])
    header = ["", "CPU s", "speed-up", "peak GiB", "largest difference"]
    print_table("GLIF on 2,000 x 100", header, rows)


def fit_at_scale(name, n_rows):
    X, y, directions = gaussian(n_rows + 10_000, 15)
    metric = SubspaceMetric(directions)
    if name == "GLIF":
        model = GLIFRegressor(Ridge(), fair_metric=metric)
    else:
        model = LaplacianFairRegressor(
            fair_metric=metric, n_components=500, random_state=0, **RBF
        )
    model.fit(X[:1000], y[:1000])  # loads or compiles the neighbour search
    before = psutil.Process().memory_info().rss / 2**30
    seconds, _ = timed(model.fit, X[:n_rows], y[:n_rows])
    predict_seconds, _ = timed(model.predict, X[n_rows:])
    return seconds, (before, predict_seconds)


def at_scale():
    rows = []
    # million_rows times GLIF on 100,000 rows.
    for name, sizes in {
        "GLIF": SIZES[:2],
        "Nyström regressor, 500 landmarks": SIZES,
    }.items():
        for n_rows in sizes:
            run = measure(fit_at_scale, name, n_rows)
            before, predict_seconds = run.result
            times = (f"{run.seconds:.1f}", f"{predict_seconds:.2f}")
            memory = (f"{run.peak_gib:.2f}", f"{run.peak_gib - before:.2f}")
            rows.append([name, f"{n_rows:,}", *times, *memory])
    header = ["", "rows", "fit, CPU s", "predict 10,000, CPU s", "peak GiB", "added"]
    print_table("Default graph on 15 Gaussian features", header, rows)


def embedded(n_rows, n_features):
    """Rows like sentence embeddings: of length 1, near a curved 16-dimensional set."""
    rng = np.random.default_rng(0)
    first = rng.standard_normal((16, 64), dtype=np.float32) / 4
    second = rng.standard_normal((64, n_features), dtype=np.float32) / 8
    hidden, y, _ = gaussian(n_rows, 16, np.float32)
    X = np.tanh(hidden @ first) @ second
    X += 0.1 * rng.standard_normal(X.shape, dtype=np.float32)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return X, y, rng.standard_normal((2, n_features))


def recalls(model, new):
    """The share of the true neighbours found, for 2,000 fitted and 2,000 new rows."""
    nodes = model._smoothed.nodes
    points, shares = nodes.coordinates, []
    brute = NearestNeighbors(algorithm="brute").fit(points)
    fitted = points[:: len(points) // 2000][:2000]
    # A fitted row finds itself first, and was searched with less effort.
    for queries, own in ((fitted, 1), (nodes.space.coordinates(new[:2000]), 0)):
        effort = nodes.index.effort // (NEW_ROW_EFFORT if own else 1)
        index = replace(nodes.index, effort=effort)
        found = index.nearest(queries, points, 10 + own)[1]
        truth = brute.kneighbors(queries, 10 + own, return_distance=False)[:, own:]
        shares.append(np.mean(list(map(np.isin, truth, found))))
    return shares


def fit_with_search(make_rows, n_rows, n_features, search):
    X, y, directions = make_rows(n_rows + 10_000, n_features)
    model = GLIFRegressor(Ridge(), fair_metric=SubspaceMetric(directions))
    model.fit(X[:1000], y[:1000])  # loads or compiles the neighbour search
    model.set_params(neighbor_search=search)
    with warnings.catch_warnings(record=True) as caught:
        seconds, _ = timed(model.fit, X[:n_rows], y[:n_rows])
    predict_seconds, _ = timed(model.predict, X[n_rows:])
    used = model.neighbor_search_
    shares = [1, 1] if used == "exact" else recalls(model, X[n_rows:])
    shares = [f"{share:.1%}" for share in (*shares, model.neighbor_recall_)]
    warned = any("neighbour index" in str(each.message) for each in caught)
    return seconds, (used + ", with a warning" * warned, predict_seconds, shares)


def compare_searches(title, make_rows, n_features, cases):
    """A line for each number of rows and ``neighbor_search``; the first is the unit."""
    runs = [measure(fit_with_search, make_rows, n, n_features, s) for n, s in cases]
    rows = []
    for (n_rows, search), run in zip(cases, runs, strict=True):
        used, predict_seconds, shares = run.result
        ratio = run.seconds / runs[0].seconds
        times = f"{run.seconds:.1f}", f"{ratio:.1f}", f"{predict_seconds:.2f}"
        memory = f"{run.peak_gib:.2f}"
        rows.append([f"{n_rows:,}", f'"{search}"', used, *times, *shares, memory])
    header = [
        *("rows", "neighbor_search", "search used"),
        *("fit, CPU s", "× first line", "predict 10,000, CPU s"),
        *("recall, fitted rows", "recall, new rows", "neighbor_recall_", "peak GiB"),
    ]
    print_table(title, header, rows)


def million_rows():
    cases = [(100_000, "exact"), (1_000_000, "auto")]
    compare_searches("GLIF on 15 Gaussian features", gaussian, 15, cases)


def wide_embeddings():
    cases = [(100_000, "exact"), (200_000, "auto")]
    compare_searches("GLIF on 384 features like embeddings", embedded, 384, cases)


def wide_noise():
    cases = [(50_000, "exact"), (50_000, "approximate")]
    compare_searches("GLIF on 384 independent Gaussian features", gaussian, 384, cases)


def on_gpu():
    import torch

    if not torch.cuda.is_available():
        print("\nGLIF on 1,000,000 x 384: skipped, as there is no CUDA device.")
        return
    X, y, _ = gaussian(1_000_000, 384, np.float32)
    few = slice(20_000)
    on_each = [glif_smooth(y[few], X[few], device=name) for name in ("cpu", "cuda")]
    np.testing.assert_allclose(*on_each, atol=1e-6)
    model = FrozenEstimator(Ridge().fit(X[few], y[few]))
    start = time.perf_counter()  # the clock: CPU seconds would miss the device's work
    GLIFRegressor(model, n_neighbors=20, device="cuda").fit(X)
    seconds, peak = time.perf_counter() - start, torch.cuda.max_memory_allocated()
    print_table(
        "GLIF on 1,000,000 x 384, 20 neighbours",
        ["device", "seconds", "peak device GiB"],
        [[torch.cuda.get_device_name(), f"{seconds:.1f}", f"{peak / 2**30:.1f}"]],
    )


def many_classes():
    rows = []
    for n_classes in (2, 5, 10, 28, 100):
        scores = []
        for seed in (1, 2, 3):
            rng = np.random.default_rng(seed)
            X = rng.normal(size=(6000, 20))
            y = (X @ rng.normal(size=(20, n_classes))).argmax(axis=1)
            model = LaplacianFairClassifier(standardize=False)
            fits = (
                model.set_params(penalty_weight=weight).fit(X[:2000], y[:2000])
                for weight in (0, "auto", 1)
            )
            scores.append([fit.score(X[2000:], y[2000:]) for fit in fits])
        rows.append([n_classes, *(f"{mean:.3f}" for mean in np.mean(scores, axis=0))])
    print_table("Test accuracy", ["classes", "weight 0", '"auto"', "weight 1"], rows)


def real_shifts():
    def laplacian(task, **settings):
        model = LaplacianFairClassifier(kernel="rbf", **settings)
        return model.fit(task.X, task.y, X_target=task.X_target).predict(task.X_target)

    methods = {
        "logistic": shifts.logistic,
        "Laplacian": laplacian,
        "with an intercept": partial(laplacian, fit_intercept=True),
        "that, unstandardised": partial(
            laplacian, fit_intercept=True, standardize=False
        ),
    }
    scores = {name: shifts.accuracies(predict) for name, predict in methods.items()}
    for title, first in (("all tasks", 0), ("without each family's first task", 1)):
        rows = [
            shifts.table_row(name, {family: v[first:] for family, v in each.items()})
            for name, each in scores.items()
        ]
        print_table(
            f"Target accuracy in %, {title}", ["", *shifts.FAMILIES, "mean"], rows
        )


def law_school():
    table = read_table("law_school").sample(frac=1, random_state=1)
    protected = ["male", "race"]
    X = table[["lsat", "ugpa", "fulltime", "fam_inc", "tier", *protected]]
    y, new, columns = table["zfygpa"], X[15_000:], {"sensitive_columns": protected}
    variants = {"X_counterfactual": ColumnSwap(protected)}
    ridge, blind = (
        make_pipeline(
            make_column_transformer((step, protected), remainder="passthrough"), Ridge()
        )
        for step in (OneHotEncoder(), "drop")
    )
    strong = LaplacianFairRegressor(penalty_weight=20, **columns)
    models = {
        "ridge": (ridge, {}),
        "ridge without the two columns": (blind, {}),
        "Laplacian, columns": (LaplacianFairRegressor(**columns), {}),
        "Laplacian, columns, weight 20": (strong, {}),
        "Laplacian, variants": (LaplacianFairRegressor(), variants),
        "GLIF on ridge, columns": (GLIFRegressor(ridge, **columns), {}),
        "GLIF on ridge, variants": (GLIFRegressor(ridge), variants),
    }
    races, is_white = ("White", "Non-White"), new["race"] == "White"
    rows = []
    for name, (model, side) in models.items():
        model.fit(X[:15_000], y[:15_000], **side)
        cells = [new.assign(male=a, race=b) for a in (0.0, 1.0) for b in races]
        gap = np.ptp([model.predict(cell) for cell in cells], axis=0).mean()
        grades = model.predict(new)
        between = grades[is_white].mean() - grades[~is_white].mean()
        figures = model.score(new, y[15_000:]), gap, between
        rows.append([name, *(f"{figure:.3f}" for figure in figures)])
    header = ["", "R²", "gap between variants", "gap between races"]
    print_table("Law-school grades", header, rows)


def main(names=()):
    searches = [million_rows, wide_embeddings, wide_noise]
    timings = [beside_infairness, at_scale, *searches, on_gpu]
    run_parts([many_classes, real_shifts, law_school, *timings], names)


if __name__ == "__main__":
    print(hardware())
    main(sys.argv[1:])
