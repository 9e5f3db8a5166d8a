"""Any rows as numbers, and what counts as an identifier."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_fairda._data.encoder import RowEncoder
from sklearn_fairda._data.table import TableView


def drawn(n_levels, n_rows):
    return [f"z{i}" for i in np.random.default_rng(0).integers(n_levels, size=n_rows)]


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([f"p{i}@mail.org" for i in range(900)], True),
        ([f"p{i}@mail.org" for i in range(900)] + [None] * 3000, True),
        (drawn(200, 4000), False),
        (drawn(500, 20_000), False),
        (drawn(3000, 20_000), False),
        (list("abcdefgh"), False),
    ],
)
def test_an_identifier_has_a_new_level_in_most_new_rows(cells, expected, dtype):
    view = TableView.fit(pd.DataFrame({"c": cells}, dtype=dtype))
    assert bool(view.identifiers) is expected


def test_identifiers_and_unread_columns_are_neither_encoded_nor_stored():
    X = pd.DataFrame(
        {"id": [f"mail{i}" for i in range(40)], "sex": ["woman", "man"] * 20}
    )
    X["pay"] = np.arange(40.0)
    encoder = RowEncoder.fit(X, [0, 2])
    assert_allclose(encoder.encode(X).ravel(), (X.pay - 19.5) / X.pay.std(ddof=0))
    assert b"mail" not in pickle.dumps(encoder)
    assert b"woman" not in pickle.dumps(encoder)
    assert RowEncoder.fit(X, [0], words=True).encode(X).sum() == 40
    assert_allclose(RowEncoder.fit(X, []).encode(X), np.zeros((40, 1)))


def test_many_levels_give_the_view_without_its_zeros():
    X = pd.DataFrame({"zip": drawn(400, 3000), "pay": np.arange(3000)})
    features = RowEncoder.fit(X).encode(X)
    assert_allclose(features.toarray(), TableView.fit(X).encode(X))


def test_sparse_rows_are_scaled_and_texts_are_their_words():
    X = sparse.csr_array([[0, -4.0, 1], [3, 2, 0]])
    assert_allclose(RowEncoder.fit(X, [0, 1]).encode(X).toarray(), [[0, -1], [1, 0.5]])
    words = RowEncoder.fit(["a b"]).encode(["she ran", "she sat down"])
    assert_allclose((words @ words.T).toarray(), [[2, 1], [1, 3]])
