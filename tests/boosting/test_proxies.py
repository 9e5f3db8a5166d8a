"""Planted proxies, judged by true twins and not by the model's own variants."""

import numpy as np
import pytest

from benchmarks.planted import dose_table, planted_table
from sklearn_fairda import FairBoostingClassifier, FairBoostingRegressor
from sklearn_fairda.exceptions import DegenerateModelWarning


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


def test_a_weak_column_that_is_of_use_is_something_left():
    X = planted_table("height", 2000).X
    X["skill"] += 0.8 * X["sex"]
    model = FairBoostingClassifier(["sex"], n_estimators=30).fit(X, X["skill"] > 0.4)
    assert set(model.proxies_) == {"height", "weight"}
    assert model.score(X, X["skill"] > 0.4) > 0.95


def test_a_column_that_matters_only_beside_another_is_kept():
    model = FairBoostingClassifier(["sex"]).fit(*dose_table())
    assert not model.proxies_ and model.score(*dose_table(seed=1)) > 0.97
