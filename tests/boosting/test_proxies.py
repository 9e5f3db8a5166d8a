"""Planted proxies, judged by true twins and not by the model's own variants."""

import pickle

import numpy as np
import pytest

from benchmarks.planted import dose_table, planted_table
from sklearn_fairda import FairBoostingClassifier, FairBoostingRegressor
from sklearn_fairda.exceptions import DegenerateModelWarning


@pytest.mark.parametrize(
    "kind",
    [
        *["xor", "difference", "zip codes", "40 weak", "role"],
        *["product", "ratio", "age", "two attributes"],
    ],
)
def test_twins_agree_at_the_defaults(kind):
    train, test = planted_table(kind), planted_table(kind, seed=1)
    model = FairBoostingClassifier(train.protected).fit(train.X, train.y)
    consistency, accuracy = test.judge(model)
    assert consistency >= 0.95 and accuracy >= 0.82


def test_no_group_gains_on_its_twins_where_the_decision_is_close():
    train, test = planted_table("spread"), planted_table("spread", seed=1)
    close, gains = test.X["skill"].abs() < 0.3, []
    for weight in (0, "auto"):
        model = FairBoostingClassifier(["sex"], penalty_weight=weight)
        score = model.fit(train.X, train.y).decision_function
        gain = (score(test.X) - score(test.twins)) * (2 * test.X["sex"] - 1)
        gains.append(gain[close].mean())
    assert abs(gains[1]) < 0.15 * gains[0]


def test_a_regressor_and_many_classes_are_controlled_too():
    train, test = planted_table("ratio", merit=0.8), planted_table("ratio", seed=1)
    model = FairBoostingRegressor(["sex"]).fit(train.X, train.response)
    assert np.abs(model.predict(test.X) - model.predict(test.twins)).mean() < 0.05
    grades = np.digitize(train.response, [-1, 0, 1])
    model = FairBoostingClassifier(["sex"]).fit(train.X, grades)
    assert test.judge(model)[0] > 0.75  # with sex merely dropped, under 0.2 agree


@pytest.mark.parametrize("kind", ["role", "height"])
@pytest.mark.parametrize("missing", [None, "wife"])
def test_strong_proxies_of_groups_outside_the_table_are_hidden_too(kind, missing):
    train, test = planted_table(kind, 1000), planted_table(kind, 500, seed=1)
    X, people, twins = (
        t.drop(columns="sex").mask(lambda t: t == missing)
        for t in (train.X, test.X, test.twins)
    )
    model = FairBoostingClassifier(n_estimators=20)
    model.fit(X, train.y, sensitive_features=train.X["sex"])
    assert set(model.proxies_) == set(X) - {"skill"}
    assert (model.predict_proba(people) == model.predict_proba(twins)).all()


@pytest.mark.parametrize("cls", [FairBoostingClassifier, FairBoostingRegressor])
@pytest.mark.parametrize("noise", [0, 15], ids=["both strong", "weight weak"])
def test_it_does_not_fall_back_on_proxies_when_nothing_is_left(cls, noise):
    table = planted_table("height", 2000)
    X = table.X.drop(columns="skill")
    X["weight"] += np.random.default_rng(1).normal(0, noise, len(X))
    with pytest.warns(DegenerateModelWarning) as caught:
        model = cls(["sex"], n_estimators=10).fit(X, table.y)
    assert "Nothing is left" in str(caught[0].message)
    assert list(model.proxies_) == ["height", "weight"]
    assert np.ptp(getattr(model, "decision_function", model.predict)(X)) == 0


def test_groups_that_are_passed_twice_change_nothing():
    table = planted_table("height", 500)
    model = FairBoostingRegressor(["sex"], penalty_weight=0.1, n_estimators=10)
    once = model.fit(table.X, table.response).predict(table.X)
    model.fit(table.X, table.response, sensitive_features=table.X["sex"])
    assert (model.predict(table.X) == once).all()


def test_a_weak_column_that_is_of_use_is_something_left():
    X = planted_table("height", 2000).X
    X["skill"] += 0.8 * X["sex"]
    model = FairBoostingClassifier(["sex"], n_estimators=30).fit(X, X["skill"] > 0.4)
    assert set(model.proxies_) == {"height", "weight"}
    assert model.score(X, X["skill"] > 0.4) > 0.95


def test_a_column_that_matters_only_beside_another_is_kept():
    model = FairBoostingClassifier(["sex"]).fit(*dose_table())
    assert not model.proxies_ and model.score(*dose_table(seed=1)) > 0.97


def test_a_withheld_proxy_and_an_identifier_leave_no_trace():
    table = planted_table("height", 900)
    X = table.X.assign(mail=[f"person{i}@example.org" for i in range(900)])
    stored = pickle.dumps(
        FairBoostingClassifier(["sex"], n_estimators=5).fit(X, table.y)
    )
    assert b"example.org" not in stored and b"sklearn." not in stored
    assert not any(height.tobytes() in stored for height in X["height"].to_numpy())
