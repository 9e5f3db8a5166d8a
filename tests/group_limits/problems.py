"""Data with known probabilities, and checks that share no code with the library."""

import numpy as np
import pandas as pd
import polars as pl
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

# For the rows of ``scored`` that hold their group.
KNOWN = {"sensitive_columns": [-1], "by_group": True}


class Given(ClassifierMixin, BaseEstimator):
    """Reads the probability of each class from the first columns.

    With a ``trace`` of the other columns in them, a rule may read those columns too.
    """

    def __init__(self, n_classes=2, trace=0.0):
        self.n_classes = n_classes
        self.trace = trace

    def fit(self, X=None, y=None):
        self.classes_ = np.arange(self.n_classes)
        return self

    def predict_proba(self, X):
        rest = np.asarray(X)[:, : self.n_classes - 1]
        rest = rest * (
            1 - self.trace * expit(np.asarray(X).mean(axis=1, keepdims=True))
        )
        return np.column_stack([1 - rest.sum(axis=1), rest])

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def given(n_classes=2, *, exact=True):
    """The true model of ``scored``; it uses the proxies, but not the group."""
    return FrozenEstimator(Given(n_classes, 0 if exact else 1e-7).fit())


def fit(model, X, y, groups, *, exact, **side_data):
    """Fit on the rows of ``scored``, with the groups read from them or estimated."""
    if exact:
        return model.set_params(**KNOWN).fit(X, y, **side_data)
    return model.fit(X, y, sensitive_features=groups, **side_data)


def scored(n_rows, n_groups=2, n_classes=2, *, exact=True, seed=0):
    """``X``, ``y`` and groups. After the probabilities, X has the group or proxies."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(n_rows) % n_groups
    logits = 1.5 * rng.normal(size=(n_rows, n_classes))
    logits[:, 1] += np.linspace(-1, 1, n_groups)[groups]
    p = softmax(logits, axis=1)
    y = (p.cumsum(axis=1) < rng.random((n_rows, 1))).sum(axis=1)
    proxies = 2 * np.eye(n_groups)[groups] + rng.normal(size=(n_rows, n_groups))
    return np.column_stack([p[:, 1:], groups if exact else proxies]), y, groups


def rates(said, y, groups, constraint="demographic_parity", label=1, weights=None):
    """A row for each compared set, and a column for each group."""
    said, y, groups = map(np.asarray, (said, y, groups))
    weights = np.ones(len(y)) if weights is None else weights
    sets = {
        "demographic_parity": [np.ones(len(y), bool)],
        "equal_opportunity": [y == label],
        "equalized_odds": [y == label, y != label],
    }[constraint]
    cells = [[rows & (groups == g) for g in np.unique(groups)] for rows in sets]
    return np.array(
        [[np.average(said[c] == label, weights=weights[c]) for c in r] for r in cells]
    )


def gap(*args, **kwargs):
    return np.ptp(rates(*args, **kwargs), axis=1).max()


def meets(found, max_gap=None, min_ratio=None):
    """Whether rates, with the groups last and the sets before them, meet the limit."""
    low, top = found.min(axis=-1), found.max(axis=-1)
    by_gap = top - low <= (1 if max_gap is None else max_gap)
    by_ratio = (top == 0) | (low / np.where(top > 0, top, 1) >= (min_ratio or 0))
    return (by_gap & by_ratio).all(axis=-1)


def expected_accuracy(said, X, n_classes=2, weights=None):
    p = Given(n_classes).predict_proba(X)
    return np.average(p[np.arange(len(said)), said], weights=weights)


def applicants(n_rows=5000, seed=0):
    rng = np.random.default_rng(seed)
    is_male, age = rng.random(n_rows) < 0.6, rng.integers(18, 70, n_rows)
    income = 1e4 * (4 + is_male + age / 40 + rng.normal(size=n_rows))
    frame = pd.DataFrame(
        {
            "income": np.where(rng.random(n_rows) < 0.05, np.nan, income),
            "age": age,
            "job": np.where(rng.random(n_rows) < 0.15 + 0.7 * is_male, "mine", "shop"),
            "sex": pd.Categorical(np.where(is_male, "m", "f")),
        },
        index=rng.permutation(n_rows) // 2,
    )
    frame.loc[rng.random(n_rows) < 0.05, "job"] = None
    is_good = income + 5e3 * rng.normal(size=n_rows) > 6e4
    return frame, np.where(is_good, "approve", "reject")


def lender(model=None):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    jobs = OneHotEncoder(categories=[["mine", "shop"]], handle_unknown="ignore")
    encode = make_column_transformer((numbers, ["income", "age"]), (jobs, ["job"]))
    return make_pipeline(encode, model or LogisticRegression())


def as_polars(frame):
    cells = frame.astype(object).where(frame.notna(), None)
    return pl.DataFrame(cells.to_dict("list"))
