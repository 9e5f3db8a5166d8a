"""Certificates for trees, against predicting a point of every cell."""

import _thread
import itertools
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from sklearn_fairda import FairBoostingClassifier
from sklearn_fairda._utils import memory
from sklearn_fairda.audit import audit_individual_fairness as audit
from sklearn_fairda.audit import certify_individual_fairness as certify
from sklearn_fairda.audit import compare_models

JOBS = list("abcde")
CHANGES = {"job": "any", "sex": ["m"], "age": 2, "debt": 0.5}


def people(n_classes=2, n=400):
    """``debt`` lies on quarters, so steps of 1/16 meet every cut and every cell."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "sex": pd.Categorical(rng.choice(["f", "m"], n)),
            "age": rng.integers(0, 30, n),
            "job": pd.Categorical(rng.choice(JOBS, n)),
            "debt": rng.integers(-8, 9, n) / 4,
            "other": rng.normal(size=n),
        }
    )
    score = X["age"] / 15 + X["debt"] + 2 * X["other"] + X["job"].isin(["b", "d"])
    score += 0.5 * (X["sex"] == "m") + (X["debt"] == 0) + rng.normal(0, 0.5, n)
    X.loc[::9, "debt"], X.loc[::11, "job"] = np.nan, None
    return X, pd.qcut(score, n_classes, labels=False).to_numpy()


def flips_somewhere(model, X):
    grid = itertools.product([None, *JOBS], [0, 1], range(-2, 3), range(-8, 9))
    moves = pd.DataFrame(grid, columns=["job", "male", "age", "debt"])
    rows = X.iloc[np.repeat(np.arange(len(X)), len(moves))].reset_index(drop=True)
    moves = pd.concat([moves] * len(X), ignore_index=True)
    rows = rows.assign(
        job=rows["job"].mask(moves["job"].notna(), moves["job"]),
        sex=rows["sex"].mask(moves["male"] == 1, "m"),
        age=(rows["age"] + moves["age"]).clip(lower=0),
        debt=rows["debt"] + moves["debt"] / 16,
    )
    labels = model.predict(rows).reshape(len(X), -1)
    return (labels != model.predict(X)[:, np.newaxis]).any(axis=1)


def assert_exact(model, X):
    proof, flips = certify(model, X, changes=CHANGES), flips_somewhere(model, X)
    assert 0 < flips.sum() < len(X)
    assert (proof.refuted == flips).all() and (proof.certified == ~flips).all()
    found, own = proof.counterexamples, X[flips]
    assert (model.predict(found) != model.predict(own)).all()
    assert found.dtypes.equals(X.dtypes) and found["other"].equals(own["other"])
    assert ((found["age"] - own["age"]).abs() <= 2).all() and found["age"].min() >= 0
    assert not ((found["debt"] - own["debt"]).abs() > 0.5).any()
    assert found["debt"].isna().equals(own["debt"].isna())
    assert ((found["sex"] == "m") | (own["sex"] == "f")).all()
    assert (proof.margins[flips] < 1e-3).all() and (proof.margins[~flips] > -1e-3).all()


def encoded(model, *, sparse=False):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    prepare = make_column_transformer(
        (OneHotEncoder(), ["job", "sex"]),
        ("passthrough" if sparse else numbers, ["age", "debt", "other"]),
        sparse_threshold=int(sparse),
    )
    return make_pipeline(prepare, model)


def xgb(**params):
    own = {"n_estimators": 12, "max_depth": 4, "enable_categorical": True, "n_jobs": 1}
    return XGBClassifier(**own | params)


def lgbm(**params):
    own = {"n_estimators": 12, "min_child_samples": 4, "min_data_per_group": 4}
    return LGBMClassifier(**own | params, verbose=-1, n_jobs=1, random_state=0)


def fair(**params):
    own = {"n_estimators": 12, "learning_rate": 0.4, "min_split_loss": 0, "n_jobs": 1}
    return FairBoostingClassifier(["sex"], **own | params, random_state=0)


HISTOGRAM = HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=5)
FOREST = RandomForestClassifier(6, random_state=0)  # which often ties
GRADIENT = GradientBoostingClassifier(n_estimators=12, random_state=0)
F1_OF_0 = make_scorer(f1_score, pos_label=0)
ANY_CLASSES = {
    "xgboost": xgb(max_cat_to_onehot=1),
    "lightgbm": lgbm(max_cat_to_onehot=1),
    "histogram": HISTOGRAM,
    "gradient": encoded(GRADIENT),
    "forest": encoded(FOREST),
    "fair": fair(),
    "fair from xgboost": fair(init=xgb(learning_rate=3, min_child_weight=0)),
    "fair from a forest": fair(init=encoded(FOREST)),
}
TWO_CLASSES = {
    "tree": encoded(DecisionTreeClassifier(random_state=0)),
    "sparse zeros": encoded(xgb(), sparse=True),
    "missing number": xgb(missing=0.25),
    "dart": xgb(booster="dart", rate_drop=0.3),
    "zero as missing": lgbm(zero_as_missing=True),
    "bagged": FixedThresholdClassifier(
        lgbm(boosting_type="rf", subsample=0.7, subsample_freq=1, sigmoid=2),
        threshold=0.3,
    ),
    "fixed": FixedThresholdClassifier(encoded(FOREST), threshold=1 / 3, pos_label=0),
    "fixed margin": FixedThresholdClassifier(
        HISTOGRAM, threshold=0.4, pos_label=0, response_method="decision_function"
    ),
    "exponential": encoded(
        FixedThresholdClassifier(
            clone(GRADIENT).set_params(loss="exponential"), threshold=0.7
        )
    ),
    "tuned": TunedThresholdClassifierCV(xgb(), scoring=F1_OF_0, cv=2, thresholds=9),
    "limited": fair(min_ratio=0.8, selection_rate=0.3, pos_label=0, init=HISTOGRAM),
    "binned and coded": make_pipeline(
        make_column_transformer(
            (KBinsDiscretizer(6, strategy="uniform"), ["age"]),
            (OrdinalEncoder(), ["job", "sex"]),
            remainder="passthrough",
            sparse_threshold=0,
        ),
        FOREST,
    ),
    "numbers as categories": clone(HISTOGRAM).set_params(
        categorical_features=["age", "job", "sex"]
    ),
}


@pytest.mark.parametrize(
    ("name", "n_classes"),
    [*itertools.product(ANY_CLASSES, [2, 3]), *itertools.product(TWO_CLASSES, [2])],
)
def test_each_row_is_decided_as_by_predicting_every_cell(name, n_classes):
    X, y = people(n_classes)
    assert_exact(clone((ANY_CLASSES | TWO_CLASSES)[name]).fit(X, y), X[:40])


@pytest.mark.parametrize("model", [xgb(), lgbm(), HISTOGRAM, fair()])
def test_categories_go_by_name_and_blocks_change_nothing(model, monkeypatch):
    X, y = people()
    model, X = clone(model).fit(X, y), X[:30]
    monkeypatch.setattr(memory, "_BLOCK_BYTES", 2**15)
    assert_exact(model, X.assign(job=X["job"].cat.reorder_categories(JOBS[::-1])))


@pytest.mark.parametrize("model", [xgb(), lgbm(), HISTOGRAM])
@pytest.mark.parametrize("levels", [JOBS, [3, 70, 5, 8, 1]])
def test_any_value_includes_a_level_that_the_dtype_of_these_rows_lacks(model, levels):
    X, _ = people()
    y = 1 * (X["other"] + 2 * (X["job"] == "b") > 1)
    X["job"] = X["job"].cat.rename_categories(levels)
    model, rows = clone(model).fit(X, y), X[~X["job"].isin(levels[1::2])][:40]
    expected = certify(model, rows, changes={"job": levels})
    rows = rows.assign(job=rows["job"].cat.remove_unused_categories())
    proof = certify(model, rows, changes={"job": "any"})
    assert proof.covered == {"job": sorted(levels)}
    assert expected.refuted.any() and (proof.certified == expected.certified).all()


def test_any_value_includes_the_plain_codes_that_a_booster_reads_as_categories():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.choice([1, 2, 9], 400), rng.normal(size=400)])
    y, rows = 1 * (X[:, 1] + 3 * (X[:, 0] == 9) > 1), X[X[:, 0] != 9][:40]
    model = lgbm().fit(X, y, categorical_feature=[0])
    assert certify(model, rows, changes={0: "any"}).covered == {0: [1, 2, 9]}
    model = xgb().set_params(feature_types=["c", "q"]).fit(X, y)
    with pytest.raises(ValueError, match="Give a list of all the values"):
        certify(model, rows, changes={0: "any"})


def test_levels_that_xgboost_garbles_must_be_listed():
    X, y = people()
    X["job"] = X["job"].cat.rename_categories({"e": "é"})
    with pytest.raises(ValueError, match="Give a list of all the values"):
        certify(xgb().fit(X, y), X, changes={"job": "any"})


@pytest.mark.parametrize("change", [[0], 1])
def test_xgboost_gets_the_variants_of_sparse_rows_as_sparse_rows(change):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=300), rng.normal(size=300)])
    model = xgb().fit(csr_matrix(X), 1 * (X @ [2, 1] > 1))
    men = X[X[:, 0] == 1]
    flips = model.predict(csr_matrix(men)) != model.predict(csr_matrix(men * [0, 1]))
    proof = certify(model, csr_matrix(men), changes={0: change})
    assert flips.any() and proof.refuted[flips].all()
    labels = model.predict(csr_matrix(X))
    result = audit(model, csr_matrix(X), labels, fair_metric=None, attack_steps=1)
    assert (result.predictions == labels).all()


def test_merged_categories_and_a_withheld_column():
    X, y = people()
    by_sex = np.where(X["sex"] == "m", "b", "a")
    X["job"] = X["job"].mask(X["job"].isin(["a", "b", "c"]), by_sex)
    X["title"] = X["sex"].map({"f": "Ms", "m": "Mr"})
    model = fair().fit(X, y)
    assert {"job", "title"} <= set(model.proxies_)
    assert_exact(model, X[:40])
    changes = {"sex": "any", "title": "any", "debt": 0}
    assert certify(model, X, changes=changes).certified.all()


@pytest.mark.parametrize("model", [lgbm(), xgb(), FOREST, HISTOGRAM])
def test_integers_that_float32_rounds(model):
    X = 2**26 + np.random.default_rng(0).integers(0, 200, (200, 1))
    model = clone(model).fit(X, X[:, 0] // 50 % 2)
    proof = certify(model, X, changes={0: 17.5})
    labels = np.array([model.predict(X + step) for step in range(-17, 18)])
    assert (proof.certified == (labels == labels[0]).all(axis=0)).all()
    assert (proof.certified != proof.refuted).all()
    assert proof.counterexamples.dtype == X.dtype


def test_only_the_rounds_before_an_early_stop_count():
    X, y = people()
    model = xgb(n_estimators=60, learning_rate=1, early_stopping_rounds=8)
    model.fit(X[100:], y[100:], eval_set=[(X[:100], y[:100])], verbose=False)
    assert model.best_iteration < 50
    assert_exact(model, X[:40])


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    model=st.sampled_from([xgb(min_child_weight=0), lgbm(), FOREST, HISTOGRAM]),
    n_classes=st.integers(2, 3),
    dtype=st.sampled_from([np.float32, np.float64]),
    reach=st.integers(1, 5),
)
def test_cuts_that_touch_the_ends_of_the_ranges(seed, model, n_classes, dtype, reach):
    """Cuts lie on multiples of 0.05 as each library rounds them, and so do the ends."""
    rng = np.random.default_rng(seed)
    X = (rng.integers(-5, 6, (60, 3)) / 10).astype(dtype)
    y = np.argsort(np.argsort(X.sum(1) + rng.normal(0, 0.3, 60))) * n_classes // 60
    X[rng.random(X.shape) < 0.1] = np.nan
    model, X, amount = clone(model).fit(X, y), X[:12], reach / 20
    proof = certify(model, X, changes={0: amount, 1: amount})
    marks = np.arange(-20, 21) / 20
    marks = np.concatenate([marks, marks.astype(np.float32), marks + 0.025])
    for row, is_refuted in zip(X, proof.refuted, strict=True):
        axes = [np.unique(marks.clip(x - amount, x + amount)) for x in row[:2].tolist()]
        cells = np.array(list(itertools.product(*axes, row[2:])), dtype)
        labels = model.predict(np.vstack([row, cells]))
        assert is_refuted == (labels != labels[0]).any()
    assert (proof.certified != proof.refuted).all()


@pytest.mark.parametrize("scale", [False, True])
def test_a_range_may_end_on_the_last_number_before_a_cut(scale):
    X, y = np.array([[0.1], [0.7]]), [0, 1]
    model = make_pipeline(StandardScaler() if scale else None, DecisionTreeClassifier())
    model.fit(X, y)
    rows = np.array([[0.0], [9.5]])
    edge = certify(model, rows, changes={0: 0.6}).counterexamples[0, 0]
    before = np.nextafter(edge, 0)
    assert model.predict([[before], [edge]]).tolist() == y
    assert certify(model, rows, changes={0: edge}).refuted[0]
    assert certify(model, rows, changes={0: before}).certified[0]


def test_fair_boosting_needs_only_the_columns_that_it_uses():
    X, y = people()
    model, changes = fair().fit(X, y), {"job": "any", "age": 3, "debt": 0.3}
    expected = certify(model, X, changes=changes).certified
    for rows in (pl.from_pandas(X), X.drop(columns="sex"), X[X.columns[::-1]]):
        assert (certify(model, rows, changes=changes).certified == expected).all()


@pytest.mark.parametrize("model", [xgb(), lgbm(), FOREST])
def test_polars_and_nullable_columns_give_the_same(model):
    X, y = people()
    X, changes = X[["age", "debt", "other"]], {"age": 3, "debt": 0.3}
    model = clone(model).fit(X, y)
    expected = certify(model, X, changes=changes).certified
    for rows in (pl.from_pandas(X), X.astype({"age": "Int64", "debt": "Float64"})):
        assert (certify(model, rows, changes=changes).certified == expected).all()


def test_a_counterexample_changes_only_what_it_must():
    X, y = people()
    model = xgb().fit(X, y)
    proof = certify(model, X, changes=CHANGES)
    found, own = proof.counterexamples, X[proof.refuted]
    is_needed = model.predict(found.assign(debt=own["debt"])) == model.predict(own)
    assert (is_needed == ((found["debt"] - own["debt"]).abs() > 0)).all()


@pytest.fixture
def rough():
    """Trees of noise, for which a high threshold is hard to reach or to rule out."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 12)), rng.integers(0, 2, 600)
    return FixedThresholdClassifier(xgb(n_estimators=80)).fit(X, y), X


@pytest.mark.filterwarnings("ignore:.*same class")
def test_past_the_budget_a_row_is_undecided(rough):
    model, X = rough
    changes = dict.fromkeys(range(4), 1.0)
    model = model.set_params(threshold=0.9)
    full, short = (
        certify(model, X[:60], changes=changes, budget=n) for n in (10**6, 3)
    )
    assert (full.certified != full.refuted).all()
    assert short.certified.sum() < full.certified.sum()
    assert (short.certified <= full.certified).all()
    assert (short.refuted <= full.refuted).all()
    with pytest.raises(ValueError, match="budget"):
        certify(model, X, changes=changes, budget=0)


@pytest.mark.filterwarnings("ignore:.*same class")
def test_ctrl_c_stops_a_search_of_minutes(rough):
    model, X = rough
    model = model.set_params(threshold=1 - 1e-6)
    certify(model, X[:2], changes={0: 0.5})  # compiles the search
    X = np.tile(X, (20, 1))
    timer = threading.Timer(0.5, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        try:
            certify(model, X, changes=dict.fromkeys(range(12), 9.5), budget=10**15)
        finally:
            timer.cancel()


def test_trees_that_do_not_give_the_models_scores_are_refused():
    X, y = people()
    model = clone(HISTOGRAM).fit(X, y)
    scores = model.decision_function
    model.decision_function = lambda rows: scores(rows) + (rows["age"] == 29) / 1000
    with pytest.raises(ValueError, match="do not give its own scores"):
        certify(model, X, changes=CHANGES)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (make_pipeline(PCA(2), FOREST), "PCA may join"),
        (lgbm(linear_tree=True), "leaves are linear"),
        (xgb(objective="binary:hinge"), "objective is binary:hinge"),
        (FairBoostingClassifier([0], init=LogisticRegression()), "LogisticRegression"),
    ],
)
def test_other_models_are_refused_a_range_and_tried_in_steps(model, reason):
    X, y = people()
    X = np.column_stack([X["sex"] == "m", X["age"], X["other"]])
    model = clone(model).fit(X, y)
    with pytest.raises(ValueError, match=reason):
        certify(model, X, changes={2: 0.5})
    proof = certify(model, X[:20], changes={1: 20})
    assert (proof.certified != proof.refuted).all()


def test_a_comparison_certifies_trees_over_a_range():
    X, y = people()
    certified = compare_models(
        {"trees": HISTOGRAM}, X, y, cv=2, certify={"changes": CHANGES}, random_state=0
    ).audits.loc["trees", ["certified", "refuted"]]
    assert certified.min() > 0 and certified.sum() == pytest.approx(1)
