"""The tasks of thirteen families of real shifts, read from ``FAIRDA_DATA/shift``.

A task has at most 1,500 rows a domain. The six ``FAMILIES`` are arrays, whose columns
are standardised on the source, but pixels by one factor. The seven ``RAW_FAMILIES`` are
frames as they come.
"""

import os
from collections.abc import Callable
from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, normalize
from sklearn.utils import Bunch

import sklearn_fairda as fairda
from benchmarks.data import read_table
from benchmarks.harness import print_table

MOST_ROWS = 1500
_OFFICE = ("amazon", "caltech", "webcam", "dslr", "amazon")
# The (source, target) pairs of each family.
FAMILIES = {
    "office": [_OFFICE[n : n + 2] for n in range(4)],
    "digits": list(permutations(["mnist", "usps"])),
    "mushrooms": list(permutations(["enlarging", "tapering"])),
    "phishing": list(permutations(["ip_address", "no_ip_address"])),
    "heart": [("cleveland", to) for to in ("hungarian", "switzerland", "va")],
    "census": list(permutations(["CO", "NE"])),
}
RAW_FAMILIES = {
    "diabetes": [("referral", "emergency"), ("emergency", "transfer")],
    "electricity": [("q1", "q2"), ("q3", "q4")],
    "flights": [("ewr", "jfk"), ("spring", "summer")],
    "churn": [("dsl", "fibre"), ("younger", "senior")],
    "activity": [("others", f"user_{name}") for name in "abc"],
    "bikes": [("y2011", "y2012"), ("warm2012", "cold2012")],
    "houses": [
        *permutations(["seattle2014", "suburbs2014"]),
        ("seattle2014", "seattle2015"),
    ],
}
REGRESSION = ("bikes", "houses")


@cache
def _read(family: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All rows of a family as numbers, their labels and their domains."""
    if family in ("office", "digits"):
        name = "office_caltech_surf" if family == "office" else "mnist_usps"
        stored = np.load(Path(os.environ["FAIRDA_DATA"]) / "shift" / f"{name}.npz")
        X = normalize(stored["X"].astype(float), "l1" if family == "office" else "l2")
        return X, stored["y"].astype(int), stored["domain"]
    if family == "census":
        table = read_table("acs_income_co_ne").drop(columns=["POBP", "OCCP"])
        table = table.rename(columns={"state": "domain", "income_over_50k": "y"})
        table = pd.get_dummies(table, columns=["COW", "MAR", "RELP", "RAC1P"])
    elif family == "heart":
        table = read_table("shift/heart_disease").iloc[:, :12].dropna()
    else:
        table = read_table(f"shift/{family}")
    X = pd.get_dummies(table.drop(columns=["domain", "y"])).to_numpy(float)
    return X, table["y"].to_numpy(int), table["domain"].to_numpy(str)


def load_task(family: str, source: str, target: str, seed: int = 0) -> Bunch:
    """``X``, ``y``, ``X_target`` and ``y_target``; the seed draws the rows."""
    X, y, domain = _read(family)
    rng = np.random.default_rng(seed)
    own, other = (
        rng.permutation(np.flatnonzero(domain == name))[:MOST_ROWS]
        for name in (source, target)
    )
    scaler = StandardScaler(with_std=family != "digits").fit(X[own])
    factor = scaler.transform(X[own]).std() if family == "digits" else 1.0
    return Bunch(
        name=f"{source} to {target}",
        X=scaler.transform(X[own]) / factor,
        y=y[own],
        X_target=scaler.transform(X[other]) / factor,
        y_target=y[other],
    )


def load_raw_task(
    family: str, source: str, target: str, seed: int = 0, most_rows: int = MOST_ROWS
) -> Bunch:
    """The same for one of ``RAW_FAMILIES``, whose rows are shuffled frames."""
    table = read_table(f"shift/{family}").sample(frac=1, random_state=seed)
    domain = table.pop("domain")
    own, other = (table[domain == name][:most_rows] for name in (source, target))
    return Bunch(
        name=f"{source} to {target}",
        X=own.drop(columns="y"),
        y=own["y"].to_numpy(),
        X_target=other.drop(columns="y"),
        y_target=other["y"].to_numpy(),
    )


def raw_model(family: str, kind: str) -> Pipeline:
    """A ``"linear"`` model or boosted ``"trees"``, behind an encoder of raw frames."""
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(
            handle_unknown="ignore", min_frequency=20, sparse_output=False
        ),
    )
    trees = {"max_iter": 50, "max_depth": 4, "max_bins": 63, "random_state": 0}
    if family in REGRESSION:
        models = Ridge(), HistGradientBoostingRegressor(**trees)
    else:
        linear = LogisticRegression(max_iter=1000)
        models = linear, HistGradientBoostingClassifier(**trees)
    return make_pipeline(encoder, models[["linear", "trees"].index(kind)])


def tasks(family: str, seed: int = 0) -> list[Bunch]:
    """The tasks of a family. Settings are chosen on the first of each."""
    return [load_task(family, *pair, seed) for pair in FAMILIES[family]]


def accuracies(
    predict: Callable[[Bunch], np.ndarray], seed: int = 0
) -> dict[str, list[float]]:
    """Target accuracy in % on each task, of ``predict(task)`` without ``y_target``."""

    def accuracy(task: Bunch) -> float:
        truth = task.pop("y_target")
        return 100 * float(np.mean(predict(task) == truth))

    return {name: [accuracy(task) for task in tasks(name, seed)] for name in FAMILIES}


def table_row(name: str, scores: dict[str, list[float]]) -> list[str]:
    """The mean of each family, and the mean of those."""
    means = [np.mean(values) for values in scores.values()]
    return [name, *(f"{value:.1f}" for value in (*means, np.mean(means)))]


def logistic(task: Bunch) -> np.ndarray:
    """The baseline: logistic regression, not adapted."""
    model = LogisticRegression(C=0.1, max_iter=1000)
    return model.fit(task.X, task.y).predict(task.X_target)


def network(method: str, **params) -> Callable[[Bunch], np.ndarray]:
    """One of our networks at its defaults, as a function for ``accuracies``."""

    def predict(task: Bunch) -> np.ndarray:
        model = getattr(fairda, f"{method}Classifier")(random_state=0)
        side = {} if method == "Regularized" else {"X_target": task.X_target}
        return (
            model.set_params(**params)
            .fit(task.X, task.y, **side)
            .predict(task.X_target)
        )

    return predict


def real_shifts() -> None:
    contenders = {
        "logistic": logistic,
        "plain network": network("Regularized"),
        "plain, no weight decay": network("Regularized", optimizer__weight_decay=0),
        "DANN": network("DANN"),
        "DeepCORAL": network("DeepCORAL"),
    }
    rows = []
    for name, predict in contenders.items():
        scores = accuracies(predict)
        others = np.mean([np.mean(values[1:]) for values in scores.values()])
        rows.append([*table_row(name, scores), f"{others:.1f}"])
    header = ["method", *FAMILIES, "mean", "without the first tasks"]
    print_table("Target accuracy in %", header, rows)
