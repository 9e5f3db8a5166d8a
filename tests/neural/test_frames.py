"""Networks on raw tables, and with ``sensitive_columns``."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from torch import nn

from sklearn_fairda import (
    CLPClassifier,
    DANNClassifier,
    RegularizedClassifier,
    SenSeIClassifier,
    SenSRRegressor,
)
from sklearn_fairda._data import variants
from sklearn_fairda._neural import _defaults
from sklearn_fairda._utils import memory
from sklearn_fairda.audit import certify_individual_fairness
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import (
    ProtectedAttributeMetric,
    SubspaceMetric,
    _protected,
)
from sklearn_fairda.penalties import CLPPenalty, DANNPenalty, PenaltySum, SenSeIPenalty

QUICK = {"max_epochs": 4, "lr": 0.01, "hidden_layer_sizes": (16,), "random_state": 0}


def people(n=400, seed=0):
    rng = np.random.default_rng(seed)
    is_man, pay = rng.random(n) < 0.5, rng.normal(size=n)
    X = pd.DataFrame(
        {
            "id": [f"person {seed}-{i}" for i in range(n)],
            "sex": np.where(is_man, "m", "f"),
            "title": pd.Categorical(np.where(is_man, "Mr", "Ms")),
            "pay": 30_000 + 5_000 * pay,
            "debt": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "since": pd.Timestamp("2020")
            + pd.to_timedelta(rng.integers(0, 99, n), "D"),
        }
    )
    return X, (pay + is_man + 0.3 * rng.normal(size=n) > 0.5).astype(int)


@pytest.mark.filterwarnings("error::sklearn_fairda.exceptions.MissingSideDataWarning")
@pytest.mark.parametrize(
    "kind", [SenSeIClassifier, SenSRRegressor, CLPClassifier, DANNClassifier]
)
def test_the_columns_are_the_whole_program(kind):
    X, y = people()
    model = kind(sensitive_columns=["sex"], **QUICK).fit(X, y)
    features = model.transform(X)
    assert model.history_[-1, "penalty"] != 0
    for same in (X.drop(columns="sex"), X.assign(sex=3), X.assign(id="another")):
        assert_array_equal(model.transform(same), features)
    assert b"person 0-" not in pickle.dumps(model)
    with pytest.raises(ValueError, match="pay"):
        model.predict(X.drop(columns=["sex", "pay"]))


@pytest.mark.parametrize(
    ("penalty", "columns"),
    [
        (SenSeIPenalty(), "sex"),
        (CLPPenalty(), "sex"),
        (DANNPenalty(), "sex"),
        (SenSeIPenalty(fair_metric=SubspaceMetric([[1, 1, 0]])), None),
    ],
)
def test_a_part_of_a_sum_gets_the_columns_and_its_units(penalty, columns):
    X, y = people()
    X = pd.DataFrame({"sex": X.sex == "m", "mr": X.title == "Mr", "pay": X.pay / 999})
    alone, summed = (
        RegularizedClassifier(penalty=each, sensitive_columns=columns, **QUICK)
        .fit(X.astype(float), y)
        .predict_proba(X.astype(float))
        for each in (penalty, PenaltySum([("only", penalty)]))
    )
    assert_array_equal(summed, alone)


@pytest.mark.parametrize("module", [None, nn.Linear(2, 4)])
def test_sensitive_numbers_are_not_read(module):
    X, y = people()
    X = pd.DataFrame({"sex": 1.0 * (X.sex == "m"), "pay": X.pay / 5_000 - 6})
    model = SenSeIClassifier(
        sensitive_columns="sex", module=module, max_epochs=3, random_state=0
    ).fit(X, y)
    for same in (X[["pay"]], X.assign(sex=9), pl.DataFrame({"pay": X.pay.to_numpy()})):
        assert_array_equal(model.predict_proba(same), model.predict_proba(X))
    inner = model.net_.predict_proba(X.to_numpy())
    assert_allclose(inner, model.predict_proba(X), atol=1e-5)


def test_side_data_and_later_calls_are_raw_too():
    (X, y), (other, labels) = people(), people(seed=1)
    metric = FrozenEstimator(ProtectedAttributeMetric(["sex"]).fit(X))
    for model, side in [
        (DANNClassifier(sensitive_columns="sex"), {"X_target": X.drop(columns="sex")}),
        (CLPClassifier(), {"X_counterfactual": ColumnSwap(["title"])}),
        (SenSeIClassifier(fair_metric=metric), {}),
    ]:
        before = model.set_params(**QUICK).fit(X, y, **side).predict_proba(X)
        model.partial_fit(other.assign(title="Dr"), labels, **side)
        assert model.n_iter_ == 5
        assert not np.allclose(model.predict_proba(X), before)
    with pytest.raises(ValueError, match="sensitive_columns changed"):
        model.set_params(sensitive_columns="title").partial_fit(X, y)


def test_a_module_gets_numbers_as_they_are():
    X, y = people()
    model = RegularizedClassifier(module=nn.Identity(), max_epochs=1)
    model.fit(X[["pay", "sex"]], y)
    assert_allclose(model.transform(X[["pay", "sex"]])[:, 0], X.pay, rtol=1e-6)


def test_a_gap_that_fit_never_saw_counts_as_the_mean():
    X, y = people()
    model = RegularizedClassifier(**QUICK).fit(X[["pay"]], y)
    rows = pd.DataFrame({"pay": [np.nan, X.pay.mean()]})
    assert_allclose(*model.predict_proba(rows))


def test_groups_may_have_gaps_and_be_quantities():
    X, y = people()
    X["sex"] = X.sex.where(X.index % 5 > 0)
    model = DANNClassifier(sensitive_columns=["sex", "pay"], **QUICK).fit(X, y)
    assert len(model.penalty_.domains_) == 3 * 4
    model.set_params(sensitive_columns="debt").fit(X, y)
    assert set(model.penalty_.domains_) == {0, 1, 2, 3, "missing"}


def test_labeled_target_alone_leaves_the_groups_as_the_domains():
    X, y = people()
    model = DANNClassifier(sensitive_columns="sex", **QUICK)
    model.fit(X, y, labeled_target=(X[:30], y[:30]))
    assert model.penalty_.domains_ == ["f", "m"]


def test_sparse_rows_need_their_variants():
    with pytest.raises(ValueError, match="Pass X_counterfactual"):
        CLPClassifier(sensitive_columns=[0]).fit(sparse.eye(4).tocsr(), [0, 1, 0, 1])


def test_a_strong_proxy_is_free_in_the_default_metric():
    X, y = people()
    X["title"] = X.title.astype(str).where(X.index % 3 > 0, "Dr")
    X["pay"] += 4_000 * (X.sex == "m")
    metric = SenSeIClassifier(sensitive_columns="sex", **QUICK).fit(X, y).fair_metric_
    mr, ms, dr = (metric.transform(X.assign(title=t)) for t in ("Mr", "Ms", "Dr"))
    assert_allclose(mr, ms, atol=1e-6)
    assert not np.allclose(mr, dr, atol=0.1)


@pytest.fixture(scope="module", params=["raw", "numbers"])
def coded(request):
    """A network of a label that goes up and down with the pay."""
    X = people(4000)[0]
    y = np.sin(X.pay / 1_200) > 0
    if request.param == "numbers":
        X = X[["pay"]].assign(sex=1.0 * (X.sex == "m"))
    model = RegularizedClassifier(sensitive_columns="sex", **QUICK).fit(X, y)
    return model, X[:200], y[:200]


def test_codes_follow_a_wave_and_coefs_give_the_same_network(coded):
    model, X, y = coded
    assert model.score(X, y) > 0.8
    X = X.assign(pay=X.pay * np.linspace(-3, 3, len(X)))
    values = X.to_numpy() if model.view_ is None else model.view_.encode(X)
    for depth, weights in enumerate(model.coefs_):
        values = (values.clip(0) if depth else values) @ weights
        values += model.intercepts_[depth]
    assert_allclose(values @ [-1, 1], model.decision_function(X), atol=1e-8)


def test_rare_values_that_stand_out_are_learned_in_one_epoch():
    rng, n_rows = np.random.default_rng(0), 24_000
    amounts = rng.integers(40, size=n_rows) * (rng.random(n_rows) < 0.1)
    X = pd.DataFrame({"amount": amounts, "kind": rng.choice(["a", "b"], n_rows)})
    usual = rng.random(n_rows) < np.where(X.kind == "a", 0.3, 0.7)
    y = np.where(amounts > 0, amounts % 2 == 1, usual)
    model = RegularizedClassifier(max_epochs=1, random_state=0).fit(X, y)
    assert model.score(X[amounts > 0], y[amounts > 0]) > 0.95


@pytest.mark.parametrize("by_metric", [False, True])
def test_no_certified_row_flips_on_a_grid(coded, by_metric):
    model, X, _ = coded
    around = {"changes": {"pay": 400.5, "sex": "any"}}
    if by_metric:
        metric = ProtectedAttributeMetric(["sex"]).fit(X)
        eps = (401 / X.pay.std(ddof=0)) ** 2
        around = {"fair_metric": metric, "eps": eps, "reach": 0}
    proof = certify_individual_fairness(model, X, verbose=False, **around)
    grid = [model.predict(X.assign(pay=X.pay + d)) for d in np.linspace(-400, 400, 21)]
    flips = (grid != model.predict(X)).any(axis=0)
    assert flips.any() and not (proof.certified & flips).any()
    assert proof.certified[~flips].mean() > 0.5


@pytest.mark.parametrize("kind", [SenSeIClassifier, CLPClassifier, DANNClassifier])
def test_sensitive_columns_leave_mapped_rows_on_disk(kind, tmp_path, monkeypatch):
    X = np.random.default_rng(0).normal(size=(12_000, 50))
    X[:, 0] = X[:, 1] > 0
    np.save(tmp_path / "X.npy", X)
    mapped, y = np.load(tmp_path / "X.npy", mmap_mode="r"), X[:, 2] > 0
    model = kind(sensitive_columns=[0], **QUICK | {"max_epochs": 1})
    expected = model.fit(X[:300], y[:300]).predict_proba(X[:9])
    model.fit(mapped[:300], y[:300])
    assert_array_equal(model.predict_proba(mapped[:9]), expected)

    monkeypatch.setattr(memory, "_BLOCK_BYTES", 2**18)
    monkeypatch.setattr(variants, "_BLOCK_CELLS", 2**15)
    monkeypatch.setattr(_defaults, "_MOST_LOADED_ROWS", 300)
    monkeypatch.setattr(_defaults, "_SWAPPED_ROWS", 200)
    monkeypatch.setattr(_protected, "_MOST_ROWS", 300)
    tracemalloc.start()
    try:
        model.set_params(batch_size=500).fit(mapped, y).predict(mapped)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes
    finally:
        tracemalloc.stop()
