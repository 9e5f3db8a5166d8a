"""The reader of groups that are known for some rows, or only as probabilities."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_fairda._data.groups import read_groups

PROBA = {"white": [0.9, 0.2, None, 0.5], "black": [0.1, 0.8, None, 0.5]}
KNOWN = {"race": ["white", None, None, "black"], "sex": ["f", "m", "m", None]}


def nullable(columns):
    return pd.DataFrame(columns, index=[7, 7, 3, 1]).convert_dtypes()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, nullable])
def test_probabilities_join_the_attribute_that_they_name(frame):
    groups = read_groups(frame(KNOWN), frame(PROBA), 4)
    race, sex, both = groups.by_attribute().values()
    assert race.labels == ["black", "white"]
    assert_array_equal(race.codes, [1, -1, -1, 0])
    assert_allclose(race.shares, [[0, 1], [0.8, 0.2], [0, 0], [1, 0]])
    assert (race.n_unknown, sex.n_unknown, both.n_unknown) == (1, 1, 2)
    assert sex.proba is None
    assert both.labels == [(r, s) for r in race.labels for s in "fm"]
    assert_array_equal(both.codes, [2, -1, -1, -1])
    assert_allclose(both.proba[:2], [[0.1, 0, 0.9, 0], [0, 0.8, 0, 0.2]])
    assert_allclose(sex.totals(np.arange(4.0)), [0, 3])


@pytest.mark.parametrize("own", [[np.nan, np.nan], [0, 1]])
def test_probabilities_that_only_fill_the_gaps_correct_nothing(own):
    groups = read_groups([1, None, None], [own, [0.3, 0.7], [0.9, 0.1]], 3)
    assert not groups.known.any()
    assert_allclose(groups.proba, [[0, 1], [0.3, 0.7], [0.9, 0.1]])


def test_probabilities_of_other_groups_are_another_attribute():
    groups = read_groups(pd.Series(KNOWN["sex"], name="sex"), pd.DataFrame(PROBA), 4)
    assert groups.names == ("sex", "estimated group")
    assert_allclose(groups.take(np.array([1])).proba, [[0, 0, 0.8, 0.2]])


@pytest.mark.parametrize(
    ("known", "proba", "message"),
    [
        (None, [[0.5, 0.5], [1.2, -0.2]], r"between 0 and 1.*positions \[1\]"),
        (None, [[np.nan, 0.5], [1, 0]], r"between 0 and 1.*positions \[0\]"),
        (None, [[0.5, 0.4], [0, 0]], r"sum to 1.*positions \[0, 1\]"),
        (None, [0.5, 0.5], "a column for each"),
        (None, [["a", "b"]] * 2, "table of numbers"),
        (None, [[1, 0]], "has 1 rows, but X has 2"),
        ([0, 1], [[1, 0], [0, 1]], "not clear"),
        (["a", "b"], [[1, 0], [0, 1]], "not clear"),
        (["A", None], pd.DataFrame({"a": [1, 0], "b": [0, 1]}), "not clear"),
        ([0, np.nan], pl.DataFrame({"0": [1, 0], "1": [0, 1]}), "not clear"),
        ([None, None], None, "only missing values"),
        (None, None, "no groups"),
    ],
)
def test_bad_groups_are_named(known, proba, message):
    with pytest.raises(ValueError, match=message):
        read_groups(known, proba, 2)


@pytest.mark.parametrize("series", [pl.Series, partial(pd.Series, dtype="Int64")])
def test_integer_codes_stay_integers_beside_gaps(series):
    groups = read_groups(series([2**60, None, 2**60 + 1, 2**60]), None, 4)
    assert groups.labels == [2**60, 2**60 + 1]
    assert_array_equal(groups.codes, [0, -1, 1, 0])
