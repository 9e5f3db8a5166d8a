"""Fair boosting on a cluster of worker processes, against the model of one machine."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sklearn_fairda import FairBoostingClassifier, FairBoostingRegressor
from sklearn_fairda._boosting import _partitions
from sklearn_fairda.counterfactuals import ProxySwap
from sklearn_fairda.distances import SubspaceMetric
from sklearn_fairda.metrics import counterfactual_gap
from tests.people import FORMS, people
from tests.tables import make_table

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.xdist_group("boosting on a cluster")

QUICK = {"n_estimators": 12, "learning_rate": 0.5, "max_depth": 3, "random_state": 0}


def coarse(table):
    """With under 256 values in a column, both fits have exactly the same splits."""
    return table.assign(pay=table["pay"].round(-3), height=table["height"].round())


X, SCORE, SWAPPED = make_table(2600)
TEST, TEST_SCORE, TEST_SWAPPED = make_table(1000, seed=1)
X, SWAPPED, TEST, TEST_SWAPPED = map(coarse, (X, SWAPPED, TEST, TEST_SWAPPED))
TEST_SWAPPED["shop"] = TEST["shop"]
Y = np.where(SCORE > 0, "yes", "no")
WEIGHTS = np.random.default_rng(0).integers(4, size=len(X)) * (np.arange(len(X)) >= 650)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as connected,
    ):
        yield connected


def spread(values, n_partitions=4):
    if isinstance(values, np.ndarray):
        values = pd.Series(values, X.index)
    return dd.from_pandas(values, npartitions=n_partitions, sort=False)


def scores(model, table=TEST):
    return getattr(model, "decision_function", model.predict)(table)


def assert_same_model(model, table, y, **side):
    """Return the model that was fitted on the cluster."""
    here = clone(model).fit(table, y, **side)
    parts = {k: v if hasattr(v, "generate") else spread(v) for k, v in side.items()}
    there = clone(model).fit(spread(table), spread(y), **parts)
    assert there.proxies_ == here.proxies_
    test = TEST[list(table)]
    assert_allclose(scores(there, test), scores(here, test), atol=1e-3)
    return there


def test_without_a_cluster_it_says_so():
    with pytest.raises(ValueError, match="Client first"):
        FairBoostingClassifier(["sex"]).fit(spread(X), spread(Y))


@pytest.mark.parametrize(
    ("cls", "y"),
    [
        (FairBoostingRegressor, SCORE),
        (FairBoostingClassifier, Y),
        (FairBoostingClassifier, np.digitize(SCORE, [-1, 1])),
    ],
    ids=["regression", "binary", "three classes"],
)
def test_it_is_the_model_of_one_machine(client, cls, y):
    exact, tied = (
        assert_same_model(cls(["sex"], penalty_weight=weight, **QUICK), X, y)
        for weight in ("auto", 2)
    )
    dropped = cls(["sex"], penalty_weight=0, **QUICK).fit(X, y)
    gaps = [counterfactual_gap(m, TEST, TEST_SWAPPED) for m in (exact, tied, dropped)]
    assert 0 == gaps[0] <= gaps[1] < 0.3 * gaps[2]


def test_groups_beside_the_frame_and_a_limit(client):
    table, sex = X.drop(columns=["sex", "role", "height"]), X["sex"]
    assert_same_model(FairBoostingClassifier(**QUICK), table, Y, sensitive_features=sex)
    params = QUICK | {"n_estimators": 30, "learning_rate": 0.2, "penalty_weight": 0}
    model = FairBoostingRegressor(["sex"], max_gap=0.3, **params)
    placed = on_two_workers(client, X.assign(y=SCORE, id=np.arange(len(X)) // 2), 1000)
    model.fit(placed[list(X)], placed["y"], groups=placed["id"])
    gap = np.ptp(pd.Series(scores(model)).groupby(TEST["sex"].to_numpy()).mean())
    assert model.limit_met_ and gap < 0.4 and model.score(TEST, TEST_SCORE) > 0.4


@pytest.mark.parametrize("form", FORMS)
def test_a_limit_on_uncertain_groups(client, form):
    train, test = people(6000, 0), people(20_000, 1)
    told = {k: pd.DataFrame(v) for k, v in train.told(form).items()}
    model = FairBoostingClassifier(min_ratio=0.8, n_estimators=30, learning_rate=0.2)
    lazy = {key: spread(values) for key, values in told.items()}
    model.set_params(max_depth=3, random_state=0)
    here = clone(model).fit(train.X, train.y, **told)
    model.fit(spread(train.X), spread(pd.Series(train.y)), **lazy)
    assert model.limit_met_
    ratios = [test.ratio(each.predict(test.X)) for each in (model, here)]
    # The two hold out other rows, so each lands anywhere within its margin for noise.
    assert ratios == pytest.approx([0.85, 0.85], abs=0.06)


def on_two_workers(client, frame, n_first):
    """A frame whose first rows are on one worker, and the rest on the other."""
    halves = [
        client.scatter(frame.iloc[rows], workers=[worker], hash=False)
        for rows, worker in zip(
            [slice(n_first), slice(n_first, None)], client.nthreads(), strict=True
        )
    ]
    return dd.from_delayed(halves, meta=frame.iloc[:0])


def test_both_workers_train_on_their_own_rows(client):
    placed = on_two_workers(client, X.assign(y=Y), 1000)
    model = FairBoostingClassifier(["sex"], penalty_weight=1, **QUICK)
    with distributed.get_task_stream(client) as stream:
        there = clone(model).fit(placed.drop(columns="y"), placed["y"])
    trainers = {t["worker"] for t in stream.data if "fair-boosting" in str(t["key"])}
    assert trainers == set(client.nthreads())
    assert_allclose(scores(there), scores(model.fit(X, Y)), atol=1e-3)


@pytest.mark.parametrize("weight", [0, 1])
def test_weights_even_if_a_partition_has_none(client, weight):
    params = QUICK | {"class_weight": "balanced", "penalty_weight": weight}
    model = FairBoostingClassifier(["sex"], **params)
    assert_same_model(model, X, SCORE > 1.5, sample_weight=WEIGHTS)


@pytest.mark.parametrize("variants", [SWAPPED, ProxySwap(["sex"], proxies=["hours"])])
def test_given_variants(client, variants):
    model = FairBoostingRegressor(["sex"], monotone_constraints={"pay": 1}, **QUICK)
    assert not assert_same_model(model, X, SCORE, X_counterfactual=variants).proxies_


def test_rows_outside_the_sample_count_with_their_levels_and_classes(
    client, monkeypatch
):
    monkeypatch.setattr(_partitions, "SAMPLE_ROWS", 500)
    table, y = X.assign(branch=np.arange(len(X)) // 300), Y.astype(object)
    table.iloc[-3:, 1], y[-3:] = "lodger", "maybe"
    # Each partition knows only its own categories, and they are integers.
    parts = spread(table).astype({"branch": "category"})
    model = FairBoostingClassifier(
        ["sex"], min_child_weight=0, min_split_loss=0, **QUICK
    )
    model.fit(parts, spread(y))
    assert model.classes_.tolist() == ["maybe", "no", "yes"]
    # How far three rows get in these few rounds depends on XGBoost's Hessian.
    maybe = model.predict_proba(table)[:, 0]
    assert maybe[-3:].min() > 100 * maybe[:-3].max()
    assert model.booster_.feature_types[-1] == "c"
    assert "role" in model.proxies_
    test = TEST.assign(branch=0)
    assert model.score(test, np.where(TEST_SCORE > 0, "yes", "no")) > 0.8


def test_early_stopping_and_the_progress_bar(client, capsys):
    params = QUICK | {"n_estimators": 900, "early_stopping": True, "verbose": True}
    model = FairBoostingRegressor(
        ["sex"], penalty_weight=1, n_iter_no_change=3, **params
    )
    there = clone(model).fit(spread(X), spread(SCORE))
    assert f"{there.n_iter_ + 3}/900" in capsys.readouterr().err
    expected = model.fit(X, SCORE).score(TEST, TEST_SCORE)
    assert there.score(TEST, TEST_SCORE) == pytest.approx(expected, abs=0.02)


def test_early_stopping_with_a_worker_that_holds_one_row(client):
    placed = on_two_workers(client, X.assign(y=np.digitize(SCORE, [-1, 1])), 1)
    params = QUICK | {"n_estimators": 300, "learning_rate": 1, "n_iter_no_change": 2}
    model = FairBoostingClassifier(["sex"], early_stopping=True, **params)
    model.fit(placed.drop(columns="y"), placed["y"])
    assert 1 < model.n_iter_ < 100
    assert model.score(TEST, np.digitize(TEST_SCORE, [-1, 1])) > 0.65


def test_answers_are_lazy_and_keep_the_index(client):
    model = FairBoostingClassifier(["sex"], **QUICK).fit(spread(X), spread(Y))
    stored = pickle.loads(pickle.dumps(model))
    cuts = X[:40], X[:0], X[40:100]
    parts, rows = dd.concat([spread(cut, 1) for cut in cuts]), X[:100]
    assert parts.map_partitions(len).compute().tolist() == [40, 0, 60]
    labels, chances = model.predict(parts), model.predict_proba(parts)
    assert model.score(spread(X), spread(Y)) == model.score(X, Y)
    model.fit(X, SCORE < 0)
    assert isinstance(labels, dd.Series) and list(chances.columns) == ["no", "yes"]
    assert_array_equal(labels.compute().index, rows.index)
    assert_array_equal(labels.compute(), stored.predict(rows))
    assert_allclose(chances.compute(), stored.predict_proba(rows))
    with pytest.raises(ValueError, match="pay"):
        model.predict(parts.drop(columns="pay"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": Y}, "y must be a Dask Series"),
        ({"y": None}, "y must be a Dask Series"),
        ({"y": spread(Y, 2)}, "same 4 partition"),
        ({"y": spread(pd.Series(Y))}, "another index"),
        ({"y": spread(np.where(SCORE > 4, None, Y))}, "missing labels"),
        ({"y": spread(SCORE)}, "continuous"),
        ({"sample_weight": spread(0 * SCORE)}, "zero for every row"),
        ({"sample_weight": spread(SCORE)}, "negative"),
        ({"X_counterfactual": SWAPPED}, "X_counterfactual must be a Dask DataFrame"),
        ({"X_target": TEST}, "X_target cannot be used with a Dask frame"),
        ({"X": spread(X.assign(id=(np.arange(len(X)) % 50).astype(str)))}, "levels"),
    ],
)
def test_bad_input_is_named_and_leaves_no_model(client, monkeypatch, change, message):
    monkeypatch.setattr(_partitions, "MOST_LEVEL_ROWS", 40)
    model = FairBoostingClassifier(["sex"], **QUICK)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": spread(X), "y": spread(Y)} | change)
    assert not [name for name in vars(model) if name.endswith("_")]


def test_a_metric_and_an_array_are_refused(client):
    with pytest.raises(ValueError, match="fair_metric cannot be used"):
        FairBoostingRegressor(fair_metric=SubspaceMetric()).fit(
            spread(X), spread(SCORE)
        )
    with pytest.raises(TypeError, match="from_dask_array"):
        FairBoostingRegressor([0]).fit(spread(X[["age"]]).values, spread(SCORE))
