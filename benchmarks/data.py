"""The real data sets of tests and benchmarks, read from ``FAIRDA_DATA``."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split

from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.metrics import prediction_consistency

ADULT_NUMERIC = [
    "age",
    "education-num",
    "capital-gain",
    "capital-loss",
    "hours-per-week",
]
ADULT_CATEGORICAL = ["workclass", "marital-status", "occupation", "relationship"]


def read_table(name: str) -> pd.DataFrame:
    """The file ``name.csv.gz`` of the data folder."""
    if not os.environ.get("FAIRDA_DATA"):
        raise SystemExit(f"Set FAIRDA_DATA to the folder that holds {name}.csv.gz.")
    return pd.read_csv(Path(os.environ["FAIRDA_DATA"]) / f"{name}.csv.gz")


def adult_raw() -> tuple[pd.DataFrame, np.ndarray]:
    """Adult's complete rows as they come, and whether the income is over 50K."""
    table = read_table("adult")
    table = table[~(table == "?").any(axis=1)]
    columns = [*ADULT_NUMERIC, *ADULT_CATEGORICAL, "sex", "race"]
    return table[columns], (table["income"] == ">50K").to_numpy(dtype=int)


def adult() -> list:
    """``X_train, X_test, y_train, y_test`` with 41 numeric columns.

    Five are standardised, four are one-hot (``relationship_Wife``), and ``sex``
    (male) and ``race`` (white) are 0/1.
    """
    raw, y = adult_raw()
    X = pd.get_dummies(raw, columns=ADULT_CATEGORICAL)
    X = X.assign(sex=X["sex"] == "Male", race=X["race"] == "White").astype(float)
    X_train, X_test, *labels = train_test_split(X, y, test_size=0.2, random_state=0)
    mean, deviation = X_train[ADULT_NUMERIC].mean(), X_train[ADULT_NUMERIC].std()
    for part in (X_train, X_test):
        part[ADULT_NUMERIC] = (part[ADULT_NUMERIC] - mean) / deviation
    return [X_train, X_test, *labels]


def adult_scores(model: Any, X: pd.DataFrame, y: np.ndarray) -> tuple[float, ...]:
    """Balanced accuracy, and consistency over spouse and over sex and race.

    The first asks for one label as husband and as wife; no metric is told of it.
    """
    unrelated = X.assign(**{c: 0.0 for c in X if c.startswith("relationship_")})
    husband = unrelated.assign(relationship_Husband=1.0)
    wife = unrelated.assign(relationship_Wife=1.0)
    return (
        balanced_accuracy_score(y, model.predict(X)),
        prediction_consistency(model, husband, wife),
        prediction_consistency(model, X, ColumnSwap(["sex", "race"])),
    )
