"""Accuracy on the target domain: our defaults, and tuned beside skada."""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import torch
from scipy import ndimage
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import Bunch

import sklearn_fairda as fairda
from benchmarks import peers
from benchmarks.data import read_table
from benchmarks.harness import measure, print_table, run_parts, timed
from benchmarks.shifts import (
    FAMILIES,
    RAW_FAMILIES,
    REGRESSION,
    load_raw_task,
    load_task,
    real_shifts,
)
from sklearn_fairda.datasets import make_rotated_moons

ALIGNING = ("DANN", "VADA", "WDA", "DeepCORAL", "DeepJDOT")
TUNING_SEED, SEEDS = 100, range(3)
DECADES = (0.1, 1, 10)
# The settings that each method tries, by library.
GRIDS = {
    "ours": {
        "Regularized": (0,),
        **dict.fromkeys(ALIGNING, DECADES),
        "logistic": (0,),
        "CORAL": DECADES,
    },
    "skada": {
        "DANN": DECADES,
        "DeepCORAL": (1, 30, 1000),
        "DeepJDOT": DECADES,
        "CORAL": ("auto", 0.1, 0.5),
    },
}


def moons(seed, angle=35):
    data = make_rotated_moons(angle=angle, random_state=seed)
    return Bunch(**data, row_id=np.arange(len(data.X_target)))


def digits(seed, shifted=True):
    """Two halves of the 8 x 8 digits; the target's are turned, faded and noisy."""
    X, y = load_digits(return_X_y=True)
    X, X_target, y, y_target, _, row_id = train_test_split(
        X / 16, y, np.arange(len(y)), test_size=0.5, random_state=seed
    )
    if shifted:
        turned = ndimage.rotate(
            X_target.reshape(-1, 8, 8), 15, (1, 2), reshape=False, order=1
        )
        X_target = np.random.default_rng(seed).normal(
            0.6 * turned.reshape(-1, 64) + 0.3, 0.1
        )
    return Bunch(X=X, y=y, X_target=X_target, y_target=y_target, row_id=row_id)


def census(seed):
    """4,000 people each from Colorado and Nebraska, without birthplace."""
    table = read_table("acs_income_co_ne").sample(frac=1, random_state=seed)
    table["OCCP"] //= 100  # about 100 families of occupations
    source, target = (rows.head(4000) for _, rows in table.groupby("state", sort=True))
    encode = make_column_transformer(
        (StandardScaler(), ["AGEP", "SCHL", "WKHP"]),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            ["COW", "MAR", "OCCP", "RELP", "SEX", "RAC1P"],
        ),
    )
    return Bunch(
        X=encode.fit_transform(source),
        y=source["income_over_50k"].to_numpy(int),
        X_target=encode.transform(target),
        y_target=target["income_over_50k"].to_numpy(int),
        row_id=target.index.to_numpy(),
    )


def network(method, data, seed, **params):
    params = {"standardize": False} | params  # pixels, or the axes of a plane
    model = getattr(fairda, f"{method}Classifier")(random_state=seed, **params)
    side = {} if method == "Regularized" else {"X_target": data.X_target}
    return model.fit(data.X, data.y, **side)


def with_defaults(method, task, seeds):
    def accuracy(seed):
        data = task(seed)
        model = (
            linear(method, data)
            if method in ("CORAL", "logistic")
            else network(method, data, seed)
        )
        return model.score(data.X_target, data.y_target)

    return timed(lambda: [accuracy(seed) for seed in seeds])


def linear(method, data, ridge=1.0):
    model = LogisticRegression(max_iter=1000)
    if method == "logistic":
        return model.fit(data.X, data.y)
    return fairda.CORALClassifier(model, ridge=ridge, standardize=False).fit(
        data.X, data.y, X_target=data.X_target
    )


def label(method, library="ours"):
    name = {"Regularized": "plain network"}.get(method, method)
    return f"skada {name}" if library == "skada" else name


def summary(accuracies):
    return f"{100 * np.mean(accuracies):.1f} ± {100 * np.std(accuracies, ddof=1):.1f}"


def defaults():
    tasks = {
        "rotated moons": (moons, range(5)),
        "moons, no shift": (partial(moons, angle=0), SEEDS),
        "digits, no shift": (partial(digits, shifted=False), SEEDS),
    }
    rows = [
        [
            label(method),
            *(
                summary(measure(with_defaults, method, *t).result)
                for t in tasks.values()
            ),
        ]
        for method in ("Regularized", *ALIGNING, "logistic", "CORAL")
    ]
    print_table("Target accuracy in %, default settings", ["method", *tasks], rows)


def fit_candidate(library, method, setting, data, seed, n_steps=600):
    """The ``predict`` of one model; networks take ``n_steps`` steps of 128 rows."""
    steps = {"batch_size": 128, "max_epochs": round(n_steps * 128 / len(data.X))}
    if library == "ours":
        if method in ("CORAL", "logistic"):
            return linear(method, data, setting).predict
        return network(method, data, seed, penalty_weight=setting, **steps).predict
    if method == "CORAL":
        from skada import CORAL

        model = CORAL(LogisticRegression(max_iter=1000), reg=setting)
        X, y, domains = peers.with_domains(data.X, data.y, data.X_target)
        return model.fit(X, y, sample_domain=domains).predict
    torch.manual_seed(seed)
    fitted = peers.fit_skada(
        method, data.X, data.y, data.X_target, weight=setting, **steps
    )
    return fitted.predict


def tuned(library, method, settings, task):
    """Choose on labelled validation rows of the target, and score on its others."""
    warnings.simplefilter("ignore")

    def accuracy(setting, seed, validating):
        data = task(seed)
        predict = fit_candidate(library, method, setting, data, seed)
        # Tasks that redraw from one table must not share rows between the two uses.
        rows = data.row_id % 4 == 0 if validating else data.row_id % 4 > 0
        return np.mean(predict(data.X_target[rows]) == data.y_target[rows])

    best = settings[0]
    if len(settings) > 1:
        best = max(settings, key=lambda setting: accuracy(setting, TUNING_SEED, True))
    return best, [accuracy(best, seed, False) for seed in SEEDS]


def tuned_cells(library, method, tasks):
    """All of a contender's tasks in one process, whose start costs seconds."""
    settings = GRIDS[library][method]
    seconds, results = timed(
        lambda: [tuned(library, method, settings, task) for task in tasks]
    )
    return seconds, [
        summary(scores) + f" ({best})" * (len(settings) > 1) for best, scores in results
    ]


def tuned_table(library):
    tasks = {
        "rotated moons": moons,
        "shifted digits": digits,
        "Colorado to Nebraska": census,
    }
    rows = [
        [
            label(method, library),
            *measure(tuned_cells, library, method, list(tasks.values())).result,
        ]
        for method in GRIDS[library]
    ]
    print_table("Target accuracy in % (chosen setting)", ["method", *tasks], rows)


def tuned_ours():
    tuned_table("ours")


def tuned_skada():
    tuned_table("skada")


def time_each_fit():
    """One fit of each method at the middle of its grid, after a short warm-up."""
    warnings.simplefilter("ignore")
    data, seconds = digits(0), {}
    for library, grids in GRIDS.items():
        for method, settings in grids.items():
            candidate = (library, method, settings[len(settings) // 2], data, 0)
            fit_candidate(*candidate, n_steps=7)
            seconds[library, method] = timed(fit_candidate, *candidate)[0]
    return sum(seconds.values()), seconds


def fit_times():
    seconds = measure(time_each_fit).result
    rows = [
        [
            label(method),
            *(f"{seconds[k, method]:.2f}" if method in GRIDS[k] else "" for k in GRIDS),
        ]
        for method in GRIDS["ours"]
    ]
    print_table("CPU seconds of a fit on the shifted digits", ["method", *GRIDS], rows)


def scanned_digits(seed, source, target):
    data = load_task("digits", source, target, seed)
    return Bunch(**data, row_id=np.arange(len(data.X_target)))


def deepjdot():
    """Ours and skada's, each at the best of three weights on validation rows."""
    task = partial(scanned_digits, source="usps", target="mnist")
    rows = [
        [library, *measure(tuned_cells, library, "DeepJDOT", [task]).result]
        for library in GRIDS
    ]
    print_table("Target accuracy in %", ["DeepJDOT", "USPS to MNIST"], rows)


def skewed(data):
    """``data`` with a quarter of the target's rows in the upper half of the classes."""
    draws = np.random.default_rng(0).random(len(data.y_target))
    kept = (data.y_target < data.y.max() / 2) | (draws < 0.25)
    return Bunch(
        X=data.X, y=data.y, X_target=data.X_target[kept], y_target=data.y_target[kept]
    )


def unequal_shares():
    tasks = {"rotated moons": skewed(moons(0)), "digits": skewed(digits(0, False))}

    def accuracy(method, data, **params):
        model = network(method, data, 0, max_epochs=400 * 128 // len(data.X), **params)
        return f"{100 * model.score(data.X_target, data.y_target):.1f}"

    rows = [["plain network", *(accuracy("Regularized", d) for d in tasks.values())]]
    for method in ALIGNING:
        cells = (
            " → ".join(accuracy(method, d, target_shares=s) for s in ("source", "auto"))
            for d in tasks.values()
        )
        rows.append([method, *cells])
    print_table('Target accuracy in %, "source" → "auto"', ["method", *tasks], rows)


def labelled_scores(family, pair, seed, n_labels=30):
    """The accuracies of ``few_labels``, on the target rows that have no label."""
    is_raw = family in RAW_FAMILIES
    task = (load_raw_task if is_raw else load_task)(family, *pair, seed)
    few, few_y = task.X_target[:n_labels], task.y_target[:n_labels]
    rest, rest_y = task.X_target[n_labels:], task.y_target[n_labels:]
    pooled = (pd.concat if is_raw else np.vstack)([task.X, few])
    plain = fairda.RegularizedClassifier(random_state=seed)
    models = [plain.fit(pooled, np.r_[task.y, few_y])]
    for weight in (0.0, 1.0):
        dann = fairda.DANNClassifier(penalty_weight=weight, random_state=seed)
        models += [dann.fit(task.X, task.y, X_target=rest, labeled_target=(few, few_y))]
    return [100 * model.score(rest, rest_y) for model in models]


def few_labels(seeds=(3, 4)):
    """Every classification task, with seeds that no setting was chosen on."""
    scores = {
        name: np.mean([labelled_scores(name, p, s) for p in pairs for s in seeds], 0)
        for name, pairs in (FAMILIES | RAW_FAMILIES).items()
        if name not in REGRESSION
    }
    scores["mean"] = np.mean(list(scores.values()), axis=0)
    rows = [[name, *(f"{x:.1f}" for x in each)] for name, each in scores.items()]
    header = ["family", "plain, pooled", "DANN, penalty_weight=0", "DANN"]
    print_table("Target accuracy in %", header, rows)


def biographies(embeddings=None):
    """What aligning the genders costs, where the professions differ between them."""
    table = read_table("bios_medical")
    if embeddings is None:
        from sklearn_fairda.text import SentenceEncoder

        embeddings = SentenceEncoder().fit_transform(list(table["text"]))
    labels, gender = (table[name].to_numpy(str) for name in ("profession", "gender"))

    def score(method, seed, **params):
        X, X_test, y, y_test, groups, _ = train_test_split(
            embeddings,
            labels,
            gender,
            test_size=0.4,
            random_state=seed,
            stratify=labels,
        )
        model = getattr(fairda, f"{method}Classifier")(random_state=seed, **params)
        model.fit(X, y, sensitive_features=groups)
        return balanced_accuracy_score(y_test, model.predict(X_test))

    rows = [
        ["plain network", summary([score("WDA", s, penalty_weight=0) for s in SEEDS])]
    ]
    rows += [[m, summary([score(m, s) for s in SEEDS])] for m in ("WDA", "DANN")]
    as_they_are = [score("DANN", s, target_shares="source") for s in SEEDS]
    rows.append(['DANN, target_shares="source"', summary(as_they_are)])
    print_table("Balanced accuracy in %", ["method", "biographies"], rows)


def main(names=()):
    parts = [defaults, real_shifts, tuned_ours, tuned_skada, deepjdot]
    run_parts([*parts, unequal_shares, few_labels, biographies, fit_times], names)


if __name__ == "__main__":
    main(sys.argv[1:])
