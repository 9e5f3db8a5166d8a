"""Small shifts whose kind is known."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def blobs(n_rows, shares, seed, gap=2.5):
    """Gaussian classes in six features, at ``gap`` along an axis each."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), n_rows, p=shares)
    return rng.normal(size=(n_rows, 6)) + gap * np.eye(6)[y], y


def remeasured(X):
    return X * [3, 0.5, 1, 1, 2, 1] + [6, -2, 1, 0, 0, 3]


def loans(n_rows, seed, share=0.5):
    """A raw frame with strings, a category, gaps, dollars, zeros and an odd index."""
    rng = np.random.default_rng(seed)
    good = rng.random(n_rows) < share
    frame = pd.DataFrame(
        {
            "income": rng.normal(40_000 + 30_000 * good, 9_000).round().astype(int),
            "debt": np.where(rng.random(n_rows) < 0.1, np.nan, rng.gamma(3 - good)),
            "savings": rng.exponential(500, n_rows) * (rng.random(n_rows) < 0.3),
            "job": np.where(rng.random(n_rows) < 0.3 + 0.4 * good, "office", "field"),
            "region": pd.Categorical(rng.choice(["n", "s", "w"], n_rows)),
        },
        index=rng.permutation(n_rows) // 2,
    )
    return frame, np.where(good, "repaid", "default")


def table_model(handle_unknown="ignore"):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    encode = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown=handle_unknown),
    )
    return make_pipeline(encode, LogisticRegression())
