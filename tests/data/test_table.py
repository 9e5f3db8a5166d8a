"""The measuring view of a raw table, and the way back to valid rows."""

import pickle
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_fairda._data.cells import read_column, read_distinct
from sklearn_fairda._data.table import TableView, needs_view

COLUMNS = {
    "pay": [1000.5, 3000.5, None, 2000.5],
    "age": [20, 30, 40, 50],
    "job": ["b", None, "a", "b"],
    "owner": [True, False, True, True],
}
PANDAS = pd.DataFrame(COLUMNS, index=[7, 7, 2, 0])
TABLES = {
    "pandas": PANDAS,
    "objects": PANDAS.astype(object),
    "nullable": PANDAS.convert_dtypes(),
    "narrow": PANDAS.astype({"pay": "float32", "age": "uint8", "job": "category"}),
    "polars": pl.DataFrame(COLUMNS),
    "enum": pl.DataFrame(COLUMNS).cast({"job": pl.Enum(["b", "a"]), "age": pl.Int8}),
    "categorical": pl.DataFrame(COLUMNS).cast({"job": pl.Categorical}),
    "array": PANDAS.to_numpy(),
    "list": PANDAS.to_numpy().tolist(),
}
each_table = pytest.mark.parametrize("X", TABLES.values(), ids=TABLES)


@each_table
def test_the_view_is_one_hot_standardised_and_marks_missing_values(X):
    pay, age = np.sqrt(1.5), np.array([-3, -1, 1, 3]) / np.sqrt(5)
    expected = [
        [-pay, 0, age[0], 0, 1, 0, 0, 1],
        [pay, 0, age[1], 0, 0, 1, 1, 0],
        [0, 1, age[2], 1, 0, 0, 0, 1],
        [0, 0, age[3], 0, 1, 0, 0, 1],
    ]
    assert needs_view(X)
    assert_allclose(TableView.fit(X).encode(X), expected, atol=1e-12)


@each_table
def test_moved_rows_come_back_valid_and_in_the_users_dtypes(X):
    view, before = TableView.fit(X), repr(X)
    features = view.encode(X)
    noise = np.random.default_rng(0).uniform(-0.2, 0.2, features.shape)
    rows = view.decode(features[::-1] + noise, X)
    assert_array_equal(view.encode(rows), features[::-1])
    assert type(rows) is type(X) and repr(X) == before
    assert list(getattr(rows, "dtypes", [])) == list(getattr(X, "dtypes", []))


def test_numbers_stay_whole_and_within_the_observed_range():
    X = pd.DataFrame({"whole": np.arange(100), "real": np.arange(100) / 7})
    X = pd.concat([X, X])
    view = TableView.fit(X)
    rows = view.decode(view.encode(X) + 0.5, X)
    assert_allclose(rows["whole"], np.minimum(X["whole"] + 14, 99))
    assert_allclose(
        rows["real"], np.minimum(X["real"] + X["real"].std(ddof=0) / 2, 99 / 7)
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("zone", [None, UTC])
def test_times_are_numbers(frame, zone):
    times = [datetime(2020, 1, day, tzinfo=zone) for day in (1, 2, 3)]
    X = frame({"when": [*times, None]})
    view = TableView.fit(X)
    features = view.encode(X)
    assert_allclose(features[:, 0], np.sqrt(1.5) * np.array([-1, 0, 1, 0]))
    rows = view.decode(features[::-1], X)
    assert list(rows["when"])[1:] == times[::-1] and list(rows.dtypes) == list(X.dtypes)


def test_a_row_that_has_not_moved_keeps_what_fit_never_saw():
    view, new = TableView.fit(PANDAS), PANDAS.assign(job="c", age=[99, None, 1, 25])
    features = view.encode(new)
    assert not features[:, 3:6].any()
    pd.testing.assert_frame_equal(view.decode(features, new), new)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": "old"}, "'age' held numbers"),
        ({"job": 3}, "'job' held values such as 'a'"),
        ({"pay": np.inf}, "'pay' of X holds infinity"),
        ({"bonus": 1}, r"adds \['bonus'\]"),
    ],
)
def test_an_error_names_the_column(change, message):
    with pytest.raises(ValueError, match=message):
        TableView.fit(PANDAS).encode(PANDAS.assign(**change))


@pytest.mark.parametrize("empty", [None, np.nan])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_may_be_all_missing_in_fit_or_later(name, empty):
    blank = PANDAS.assign(**{name: empty})
    assert np.isfinite(TableView.fit(PANDAS).encode(blank)).all()
    assert np.isfinite(TableView.fit(blank).encode(PANDAS)).all()


def test_no_identifier_and_no_single_value_is_read_or_stored():
    pay = np.random.default_rng(0).normal(size=200)
    X = pd.DataFrame({"id": [f"row {i}" for i in range(200)], "pay": pay})
    view = TableView.fit(X)
    stored = pickle.dumps(view)
    assert view.identifiers == [0] and view.feature_names == ["pay"]
    assert b"row " not in stored and not any(x.tobytes() in stored for x in pay)
    assert view.decode(view.encode(X) + 1, X)["id"].equals(X["id"])


@pytest.mark.parametrize(
    "dates",
    [
        pd.DataFrame({"when": pd.date_range("2020-01-01", periods=3, tz="UTC")}),
        pd.DataFrame({"when": [date(2020, 1, day) for day in (1, 2, 3)]}),
        pl.DataFrame({"when": [date(2020, 1, day) for day in (1, 2, 3)]}),
    ],
)
def test_dates_and_epoch_numbers_are_not_taken_for_each_other(dates):
    epochs = pd.DataFrame({"when": 1_577_836_800_000 + 86_400_000 * np.arange(3)})
    view = TableView.fit(dates)
    assert_allclose(view.encode(dates)[:, 0], np.sqrt(1.5) * np.arange(-1, 2))
    assert not view.encode(epochs.assign(when=np.nan)).any()
    for other in (epochs, epochs.astype(str), epochs.astype("m8[ms]")):
        with pytest.raises(ValueError, match="'when' held dates in fit"):
            view.encode(other)
    for other in (epochs, epochs.astype("category")):
        with pytest.raises(ValueError, match="'when' held"):
            TableView.fit(other).encode(dates)


def test_values_beyond_float32_are_named_and_still_measured():
    X = PANDAS.assign(age=[1, 2, 3, -1e200])
    view = TableView.fit(X)
    assert_allclose(view.encode(X)[:, 2].std(), 1)
    with pytest.raises(ValueError, match="'age' of X holds a value too large"):
        view.check_float32(view.values(X))


def test_weights_count_as_repeated_rows():
    weights = np.array([2, 0, 3, 1])
    repeated = TableView.fit(PANDAS.iloc[np.repeat(range(4), weights)])
    weighted = TableView.fit(PANDAS, sample_weight=weights)
    assert_allclose(weighted.encode(PANDAS)[:, :3], repeated.encode(PANDAS)[:, :3])


def test_complete_numbers_need_no_view():
    numbers = PANDAS[["age", "owner"]]
    assert not any(map(needs_view, [numbers, numbers.to_numpy(), [[1, 2.5]], ["a"]]))
    assert needs_view(numbers.astype({"age": "category"}))
    assert needs_view(np.array([[1, np.nan]]))


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(["b", None, "a", "b"], dtype="string"),
        pd.Series(["b", "a", "b"], dtype="str"),
        pd.Series([None, None], dtype="string"),
        pd.Categorical([2, None, 1, 2], categories=[3, 2, 1]),
        pd.Categorical([True, False, True]),
        pd.Categorical(pd.to_datetime(["2020-01-01", None])),
        pd.cut([1, 5, 9], 2),
        np.array([1, 2, 1], np.uint8),
        np.array([0.1, np.nan], np.float32),
    ],
)
def test_reading_each_level_once_gives_the_same_cells(column):
    frame = pd.DataFrame({"a": column})
    cells, picks = read_distinct(frame, 0)
    expected = read_column(frame, 0)
    assert_array_equal(cells[picks], expected, strict=True)
    assert list(map(type, cells[picks])) == list(map(type, expected))


@pytest.mark.parametrize("columns", [[True, False, False], np.eye(3)[0] > 0, 1.5])
def test_a_mask_or_a_fraction_is_not_read_as_labels_of_columns(columns):
    with pytest.raises(ValueError, match="sensitive_columns"):
        TableView.fit(pd.DataFrame(np.eye(3))).find(columns)


def test_sparse_columns_of_a_frame_are_numbers():
    plain = pd.DataFrame({"pay": np.linspace(0, 1, 50), "level": np.arange(50) % 3})
    frame = plain.apply(pd.arrays.SparseArray)
    view, expected = TableView.fit(frame), TableView.fit(plain).encode(plain)
    assert np.array_equal(view.encode(frame), expected)
    assert view.decode(expected[::-1], frame)["level"].tolist()[::-1] == [*plain.level]
