import numpy as np
import pandas as pd
import polars as pl
import pytest

from sklearn_fairda._utils import memory
from sklearn_fairda.counterfactuals import ColumnSwap

COLUMNS = {"age": [30, 40, 50], "sex": ["f", "m", "f"], "race": ["a", "a", "b"]}


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame(COLUMNS, index=[7, 7, 2]),
        pd.DataFrame(COLUMNS).astype({"sex": "category", "age": "float32"}),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"sex": pl.Enum(["m", "f"])}),
        pd.DataFrame(COLUMNS).set_axis([0, 1, 2], axis=1),
        pd.DataFrame(COLUMNS).to_numpy(),
        pd.DataFrame(COLUMNS).to_numpy().tolist(),
    ],
)
def test_every_other_combination_in_the_form_of_the_input(X):
    before = np.array(X, dtype=object)
    variants, rows = ColumnSwap([1, 2]).fit(X).generate(X)
    assert type(variants) is type(X)
    assert list(getattr(variants, "dtypes", [])) == list(getattr(X, "dtypes", []))
    assert rows.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    expected = [
        [age, sex, race]
        for age, *own in before.tolist()
        for sex in "fm"
        for race in "ab"
        if [sex, race] != own
    ]
    assert np.array(variants, dtype=object).tolist() == expected
    assert (np.array(X, dtype=object) == before).all()


def test_given_values_work_on_a_fold_that_has_only_one():
    X = pd.DataFrame(COLUMNS).iloc[[0, 2]]
    with pytest.warns(UserWarning, match=r"lists \['m'\]"):
        swap = ColumnSwap({"sex": ["f", "m"]}).fit(X)
    assert swap.generate(X)[0]["sex"].tolist() == ["m", "m"]


def test_given_values_are_not_cut_to_the_dtype():
    X = np.array([[0, 1], [0, 2]])
    with pytest.warns(UserWarning, match="0.5"):
        variants, _ = ColumnSwap({0: [0, 0.5]}).fit(X).generate(X)
    assert variants.tolist() == [[0.5, 1], [0.5, 2]]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_missing_value_gets_every_value(dtype):
    X = pd.DataFrame({"sex": ["f", None, "m"]}, dtype=dtype)
    variants, rows = ColumnSwap("sex").fit(X).generate(X)
    assert variants["sex"].tolist() == ["m", "f", "m", "f"]
    assert rows.tolist() == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("columns", "message"),
    [(["gender"], "'gender'"), ([], "empty"), ({"sex": "fm"}, "list of values")],
)
def test_bad_columns(columns, message):
    with pytest.raises(ValueError, match=message):
        ColumnSwap(columns).fit(pd.DataFrame(COLUMNS))


def test_a_continuous_column_is_refused():
    X = np.arange(4000.0).reshape(-1, 2)
    with pytest.raises(ValueError, match="2000 combinations"):
        ColumnSwap([0]).fit(X).generate(X)


@pytest.mark.filterwarnings("ignore:.*which X does not hold")
def test_a_category_that_lacks_the_value_stays_a_category():
    swap = ColumnSwap({"sex": ["f", "m"]})
    for levels in (["m", "f"], ["f"]):
        X = pd.DataFrame({"sex": pd.Categorical(["f", "f"], levels)})
        column = swap.fit(X).generate(X)[0]["sex"]
        assert column.tolist() == ["m", "m"]
        assert column.cat.categories.tolist() == list(dict.fromkeys([*levels, "m"]))
    for dtype in (pl.Enum(["f", "m"]), pl.Categorical):
        X = pl.DataFrame({"sex": pl.Series(["f", "f"], dtype=dtype)})
        column = swap.fit(X).generate(X)[0]["sex"]
        assert column.to_list() == ["m", "m"] and column.dtype == dtype


def test_integers_are_positions_and_a_warning_says_so():
    X = pd.DataFrame({1: [0, 1], 2: [5, 6]})
    with pytest.warns(UserWarning, match="are positions"):
        variants, _ = ColumnSwap([1]).fit(X).generate(X)
    assert variants.to_dict("list") == {1: [0, 1], 2: [6, 5]}


def test_the_warning_says_when_its_list_of_values_is_cut():
    X = pd.DataFrame({"age": [age for age in range(20, 80) if age != 60]})
    with pytest.warns(UserWarning, match="39 more .the list is cut"):
        ColumnSwap({"age": [25, 60]}).fit(X)


def test_too_many_variants_are_refused_at_once(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 4 * 2**30)
    X = np.arange(30_000 * 5).reshape(-1, 5) // 5 % 1000
    with pytest.raises(MemoryError, match="fewer values"):
        ColumnSwap([0]).fit(X).generate(X)
