import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import BaseEstimator

from sklearn_fairda._data import variants as variants_module
from sklearn_fairda._data.groups import check_groups
from sklearn_fairda._data.rows import dense
from sklearn_fairda._data.side_data import any_rows, check_fit_data, labeled_rows
from sklearn_fairda._data.variants import read_variants
from sklearn_fairda.counterfactuals import ColumnSwap

X = np.arange(6.0).reshape(3, 2)
FRAME = pd.DataFrame(X, columns=["a", "b"], index=[5, 3, 5])


def gate(rows=X, **side):
    return check_fit_data(BaseEstimator(), rows, accept_sparse="csr", **side)


@pytest.mark.parametrize("rows", [X, X.tolist(), FRAME, sparse.csr_matrix(X)])
@pytest.mark.parametrize(
    ("variants", "owners"),
    [
        (X + 1, [0, 1, 2]),
        ((X + 1).tolist(), [0, 1, 2]),
        (FRAME + 1, [0, 1, 2]),
        (sparse.coo_array(X + 1), [0, 1, 2]),
        (np.stack([X + 1, X + 1], axis=1), [0, 0, 1, 1, 2, 2]),
        ([X[[0, 0]] + 1, [], [[5, 6]]], [0, 0, 2]),
        ([FRAME[:0], FRAME.iloc[[1]] + 1, FRAME.iloc[[2, 2]] + 1], [1, 2, 2]),
        (pd.Series([[], [[3, 4]], []]), [1]),
    ],
)
def test_every_form_of_variants_is_read_alike(rows, variants, owners):
    flat = gate(rows, X_counterfactual=variants).variants
    assert flat.rows.tolist() == owners
    assert dense(flat.values).tolist() == (X[owners] + 1).tolist()
    assert sparse.issparse(flat.values) == sparse.issparse(rows)


@pytest.mark.parametrize("texts", [["he", "she"], pd.Series(["he", "she"])])
def test_a_string_is_one_variant(texts):
    flat = read_variants(["her", ["him", "his"]], texts)
    assert (flat.values, flat.rows.tolist()) == (["her", "him", "his"], [0, 1, 1])


def test_a_generator_may_stand_for_its_variants():
    flat = gate(FRAME, X_counterfactual=ColumnSwap(["a"])).variants
    assert flat.values[:2].tolist() == [[2, 1], [4, 1]]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=6), st.data())
def test_slicing_flat_variants_equals_slicing_the_list(counts, data):
    nested = [[f"{row}.{k}" for k in range(n)] for row, n in enumerate(counts)]
    kept = data.draw(st.lists(st.integers(0, len(counts) - 1), min_size=1))
    sliced = read_variants(nested, ["x"] * len(counts))[np.array(kept)]
    assert sliced.values == [text for row in kept for text in nested[row]]
    assert sliced.counts.tolist() == [counts[row] for row in kept]


@pytest.mark.parametrize(
    "groups",
    [
        ["a", "b", np.nan],
        ["a", "b", None],
        np.array([1.0, 2.0, np.nan]),
        np.array(["a", "b", np.nan], dtype=object),
        pd.Series(["a", "b", None]),
        pd.Series(["a", "b", None], dtype="string"),
        pd.Series(["a", "b", None], dtype="category"),
        pl.Series(["a", "b", None]),
        pd.DataFrame({"s": [1, 1, 2], "r": ["a", "b", None]}),
    ],
)
def test_missing_groups_give_one_error(groups):
    with pytest.raises(ValueError, match="sensitive_features has missing.*position 2"):
        gate(sensitive_features=groups)


def test_columns_of_mixed_types_are_crossed():
    groups = check_groups([["m", 1], ["f", 1], ["m", 1], ["m", 0]], 4)
    assert groups.labels == [("f", 1), ("m", 0), ("m", 1)]
    assert groups.codes.tolist() == [2, 0, 2, 1]


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ({"sensitive_features": [0, 1]}, "sensitive_features has 2 rows, but X has 3"),
        ({"sensitive_features": "sex"}, "sensitive_columns"),
        ({"X_counterfactual": X[:2]}, "X_counterfactual has 2 rows, but X has 3"),
        ({"X_counterfactual": X * np.nan}, "X_counterfactual.*NaN"),
        ({"X_counterfactual": [[], None, []]}, "Entry 1 of X_counterfactual"),
        ({"X_counterfactual": (X, np.arange(3))}, "cannot slice"),
        ({"X_target": X[:, :1]}, "X_target has 1 features, but X has 2"),
        ({"X_target": X[:0]}, "X_target.*0 sample"),
        ({"X_target": [X, X]}, "as a tuple"),
        ({"X_target": FRAME[["b", "a"]]}, "X_target must have the columns of X"),
        ({"sample_weight": [1, -1, 1]}, "sample_weight has negative"),
        ({"sample_weight": [1, 1]}, "sample_weight has 2 rows"),
    ],
)
def test_bad_side_data_is_named(side, message):
    with pytest.raises(ValueError, match=message):
        gate(FRAME, **side)


def test_a_fit_keeps_a_bounded_sample_of_a_generators_variants(monkeypatch):
    monkeypatch.setattr(variants_module, "_BLOCK_CELLS", 2000)
    rows = np.column_stack([np.arange(600) % 50, np.arange(600)]).astype(float)
    kept = gate(rows, X_counterfactual=ColumnSwap([0])).variants
    assert (kept.counts == 6).all()
    assert (kept.values[:, 1] == kept.rows).all()
    assert (kept.values[:, 0] != rows[kept.rows, 0]).all()
    assert np.bincount(kept.values[:, 0].astype(int)).min() > 40

    blocks = list(read_variants(ColumnSwap([0]), rows).blocks())
    every = np.concatenate([block.values for _, block in blocks])
    assert (
        len(blocks) > 5 and (every == ColumnSwap([0]).fit(rows).generate(rows)[0]).all()
    )


@pytest.mark.parametrize("given", [ColumnSwap([0]), "the same as a list"])
def test_variants_are_sliced_transformed_and_drawn_alike_in_every_form(given):
    rows = np.array([[0.0, 10], [1, 11], [2, 12]])
    every = [[[v, row[1]] for v in range(3) if v != row[0]] for row in rows]
    variants = read_variants(every if isinstance(given, str) else given, rows)
    kept = variants.through(np.negative)[np.array([2, 0])]
    assert (-kept.values).tolist() == every[2] + every[0]
    assert kept.sample().values.tolist() == kept.values.tolist()
    rng = np.random.default_rng(0)
    drawn = {tuple(-kept.draw(rng).values[:, 0]) for _ in range(40)}
    assert drawn == {(0, 1), (0, 2), (1, 1), (1, 2)}


def test_a_pair_may_list_its_variants_in_any_order():
    pair = (["c", "a", "b"], np.array([2, 0, 2]))
    variants = read_variants(pair, ["x"] * 3, allow_pair=True)
    assert variants[np.array([2])].values == ["c", "b"]
    with pytest.raises(ValueError, match="not among the 2 rows"):
        read_variants(pair, ["x"] * 2, allow_pair=True)


def test_a_reader_gets_all_rows_and_the_raw_ones_are_kept():
    def lengths(texts, name):
        return np.array([[len(text)] for text in texts])

    side = {"X_target": ["three"], "X_counterfactual": [[], ["her", "hers"]]}
    data = gate(["he", "him"], y=[0, 1], read_rows=lengths, **side)
    assert (data.X.tolist(), data.targets[0].tolist()) == ([[2], [3]], [[5]])
    assert data.variants.values.tolist() == [[3], [4]]
    second = data.take(np.array([1]))
    assert (second.raw.X, second.raw.targets) == (["him"], (["three"],))
    assert second.raw.variants.values == ["her", "hers"]
    assert data.take(np.array([0])).variants is None


def test_rows_for_a_wrapped_model_are_not_judged():
    odd = FRAME.assign(a=[{}, np.inf, None])
    assert gate(odd, read_rows=any_rows).X is odd
    assert gate([], read_rows=any_rows).X == []
    with pytest.raises(ValueError, match="X must have an entry for each row"):
        gate("text", read_rows=any_rows)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        gate(odd, y=[0, 1], read_rows=any_rows)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_label_is_not_blamed_on_the_columns(bad):
    with pytest.raises(ValueError, match="Input y contains") as caught:
        check_fit_data(BaseEstimator(), np.eye(3), [0, 1, bad])
    assert "column" not in str(caught.value)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("keyword", ["X", "X_target", "X_counterfactual"])
def test_times_are_never_read_as_plain_numbers(keyword, container):
    numbers = np.arange(3)[:, np.newaxis]
    given = {"X": container(numbers), keyword: container(numbers.astype("M8[s]"))}
    with pytest.raises(ValueError, match=f"{keyword} holds times"):
        check_fit_data(BaseEstimator(), **given)


def test_weights_and_labels_of_the_wrong_kind_are_named():
    with pytest.raises(ValueError, match="sample_weight must hold"):
        check_fit_data(BaseEstimator(), np.eye(3), sample_weight="balanced")
    with pytest.raises(ValueError, match="labeled_target's y must have an entry"):
        labeled_rows((np.eye(3), None))


def test_a_variant_that_is_a_series_must_keep_the_order_of_the_columns():
    X = pd.DataFrame(np.eye(2), columns=["a", "b"])
    with pytest.raises(ValueError, match=r"Entry 1 of X_counterfactual .* same order"):
        check_fit_data(BaseEstimator(), X, X_counterfactual=[X.loc[0], X.loc[1][::-1]])
