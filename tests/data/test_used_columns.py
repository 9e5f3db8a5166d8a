"""The columns that a model uses, against models whose columns are known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from sklearn_fairda._data.used_columns import used_columns

CONTAINERS = [np.asarray, np.ndarray.tolist, pd.DataFrame, sparse.csr_array]


@pytest.mark.parametrize("container", CONTAINERS)
def test_they_are_those_that_a_tree_splits_on(container):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 60))
    tree = DecisionTreeRegressor(max_leaf_nodes=40).fit(X, rng.normal(size=900))
    expected = sorted(set(tree.tree_.feature[tree.tree_.feature >= 0]))
    assert 10 < len(expected) < 60
    assert used_columns(tree, container(X)) == expected


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_pipeline_does_not_use_what_it_drops(frame):
    rng = np.random.default_rng(0)
    X = frame(
        {
            "id": [f"p{i}" for i in range(600)],
            "job": rng.choice(["a", "b", "c"], 600),
            "tags": [[i] for i in range(600)],
            "pay": rng.normal(size=600),
        }
    )
    read = make_column_transformer((OneHotEncoder(), ["job"]), ("passthrough", ["pay"]))
    model = make_pipeline(read, LogisticRegression()).fit(X, rng.random(600) < 0.5)
    assert used_columns(model, X) == [1, 3]


def test_the_model_gets_the_users_dtypes():
    X = pd.DataFrame({"a": ["x", None] * 5, "b": [1, None] * 5, "c": [True, False] * 5})
    X = X.astype({"a": object, "b": "Int8", "c": "category"}).set_axis([7] * 10)

    def scores(rows):
        assert rows.dtypes.equals(X.dtypes)
        return rows["a"].isna()

    assert used_columns(scores, X) == [0]


def test_a_column_that_matters_for_one_row_is_found_in_a_few_passes():
    X = np.random.default_rng(0).integers(2, size=(20_000, 30)).astype(float)
    X[:, 0] = np.arange(20_000)
    X[:, 1] = X[:, 0] == 77
    asked = []

    def scores(rows):
        asked.append(len(rows))
        return rows[:, 0] + rows[:, 1] + (rows[:, 0] == 5) * rows[:, 2]

    assert used_columns(scores, X) == [0, 1, 2]
    assert sum(asked) < 5 * len(X)


def test_columns_that_cancel_out_are_found():
    X = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]] * 10)
    assert used_columns(lambda rows: rows[:, 0] ^ rows[:, 1], X) == [0, 1]


def test_wide_sparse_rows():
    X = sparse.random_array((500, 20_000), density=1e-3, format="csr", random_state=0)
    model = Ridge().fit(X, np.arange(500))
    model.coef_ = 1.0 * (np.abs(model.coef_) > 1) * np.arange(1, 20_001)
    assert used_columns(model, X) == np.flatnonzero(model.coef_).tolist()


def test_texts_are_one_column():
    assert used_columns(lambda texts: list(map(len, texts)), ["a", "bb"]) == [0]
