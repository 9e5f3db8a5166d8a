"""``proxy_effect`` on planted tables, whose fair probabilities are known."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

from benchmarks.planted import planted_table
from benchmarks.proxies import true_effect, without_sex
from sklearn_fairda.metrics import proxy_effect

TABLE = planted_table("height", 1000, 1, merit=0.5)


@cache
def linear(kind="height", bias=1):
    train = planted_table(kind, 5000, bias=bias, merit=0.5)
    return without_sex(LogisticRegression(max_iter=1000)).fit(train.X, train.y)


def measure(model, table, y=None):
    y = table.y if y is None else y
    return proxy_effect(model, table.X, y, sensitive_features=table.X["sex"])


@pytest.mark.parametrize("bias", [0, 1])
@pytest.mark.parametrize("kind", ["difference", "product"])
def test_the_interval_holds_the_planted_effect(kind, bias):
    train = planted_table(kind, 20_000, bias=bias, merit=0.5)
    test = planted_table(kind, 3000, 1, bias=bias, merit=0.5)
    trees = without_sex(HistGradientBoostingClassifier(max_depth=5, random_state=0))
    model = trees.fit(train.X, train.y) if kind == "product" else linear(kind, bias)
    found, truth = measure(model, test), true_effect(model, test)
    low, high = found.interval
    assert low < truth < high < low + 0.2
    assert low > 0.2 if bias else low < 0 < high
    assert found.groups == (1, 0) and found.label == 1 and found.group_auc > 0.95


def test_a_regressors_effect_is_the_omitted_variable_bias_in_the_units_of_y():
    table = planted_table("height", 3000, merit=0.5)
    y = 1000 * table.response + 1e6
    model = without_sex(LinearRegression()).fit(table.X, y)
    columns = table.X.drop(columns="sex")
    controlled = LinearRegression().fit(columns.assign(sex=table.X["sex"]), y)
    apart = columns.groupby(table.X["sex"]).mean().diff().iloc[1]
    expected = apart @ (model[-1].coef_ - controlled.coef_[:-1])
    assert measure(model, table, y).effect == pytest.approx(expected, rel=0.05)


def test_confidence_alone_is_no_effect():
    table = planted_table("height", 3000, bias=0, merit=1)
    timid = without_sex(LogisticRegression(C=3e-4))
    X = (table.X - table.X.mean()) / [1, 1, 100, 100]
    low, high = proxy_effect(
        timid.fit(X, table.y), X, table.y, sensitive_features=table.X["sex"]
    ).interval
    assert low < 0 < high


def test_a_protected_column_that_the_model_reads_counts():
    table = planted_table("height", 2000)
    X = table.X[["skill", "sex"]].to_numpy()
    model = LinearSVC().fit(X, table.y)
    found = proxy_effect(model, X, table.y, sensitive_features=X[:, 1])
    assert found.effect > 0.5 and abs(found.controlled_gap) < 0.05
    assert found.group_auc < 0.55


def test_of_several_attributes_and_classes_the_clearest_effect_is_named():
    table = planted_table("age", 1500)
    X, y = table.X.drop(columns="age"), np.digitize(table.response, [-0.5, 0.5])
    model = LogisticRegression().fit((X := (X - X.mean()) / X.std()), y)
    groups = table.X[["age"]].assign(coin=np.where(X.index % 2, "heads", None))
    groups.loc[::4, "coin"] = "tails"
    found = proxy_effect(model, X, y, sensitive_features=groups[["coin", "age"]])
    assert found.attribute == "age" and found.label != 1 and found.interval[0] > 0.1
    assert set(found.groups) == {"quartile 1", "quartile 4"}


def test_containers_and_spelling_change_nothing():
    expected = measure(linear(), TABLE)
    names = ["Я" if sex == 0 else "А" for sex in TABLE.X["sex"]]
    X = TABLE.X.set_index(TABLE.X.index[::-1])
    found = proxy_effect(
        linear(), X, list(TABLE.y), sensitive_features=pl.DataFrame({"sex": names})
    )
    assert found.interval == pytest.approx(expected.interval)
    assert found.groups == ("А", "Я")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"y": TABLE.y[1:]}, "y has 999"),
        ({"y": TABLE.y + 1}, "the model's classes are"),
        ({"sensitive_features": TABLE.X["sex"][1:]}, "sensitive_features has 999"),
        ({"sensitive_features": np.arange(1000) < 20}, "needs two such groups"),
        ({"y": TABLE.y * 0}, "y holds one value"),
        ({"confidence": 95}, "confidence"),
    ],
)
def test_bad_input_is_named(given, message):
    arguments = {"X": TABLE.X, "y": TABLE.y, "sensitive_features": TABLE.X["sex"]}
    with pytest.raises(ValueError, match=message):
        proxy_effect(linear(), **arguments | given)
