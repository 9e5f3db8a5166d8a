"""A fitted model in production: its inputs, its pickle and its exported booster."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_fairda import FairBoostingClassifier, FairBoostingRegressor
from tests.test_manual import BLOCK, ROOT

N = 600
RNG = np.random.default_rng(0)
TOWN, SEX, MARRIED = (RNG.integers(n, size=N) for n in (4, 2, 2))
X = pd.DataFrame(
    {
        "sex": np.array(["f", "m"])[SEX],
        "town": np.array(["a", "b", "c", "d"])[TOWN],
        "role": np.where(MARRIED, np.array(["wife", "husband"])[SEX], "single"),
        "pay": np.where(RNG.random(N) < 0.1, np.nan, RNG.normal(size=N)),
    }
)
SCORE = 3 * (TOWN % 2) + MARRIED + X["pay"].fillna(0) + RNG.normal(0, 0.5, N) - 2
QUICK = {"n_estimators": 12, "learning_rate": 0.5, "max_depth": 3, "random_state": 0}
READS_ANY_SCRIPT = tuple(map(int, xgboost.__version__.split(".")[:2])) >= (3, 4)


def fit(table=X, **params):
    return FairBoostingRegressor(["sex"], **QUICK | params).fit(table, SCORE)


def exported(model, form="json"):
    return xgboost.Booster(model_file=model.booster_.save_raw(form))


def own_frame(table):
    """The user's frame for XGBoost, with other category codes than in the fit."""
    strings = table.select_dtypes(exclude="number")
    dtypes = {c: pd.CategoricalDtype(np.unique(strings[c])[::-1]) for c in strings}
    return xgboost.DMatrix(table.astype(dtypes), enable_categorical=True)


@pytest.fixture(scope="module")
def model():
    return fit()


@pytest.mark.parametrize(
    "towns",
    [
        ["А", "Б", "В", "Г"],
        ["bern", "genève", "lyon", "zug"],
        ["z", "é", "東京", "🙂"],
        ["", '"cats":{', "a\\n", "b\n"],
    ],
)
def test_the_spelling_of_levels_changes_nothing(model, towns):
    table, expected = X.assign(town=np.array(towns)[TOWN]), model.predict(X)
    spelt = fit(table)
    assert spelt.categories_["town"] == towns
    assert_array_equal(spelt.predict(table), expected)
    assert_array_equal(pickle.loads(pickle.dumps(spelt)).predict(table), expected)
    for booster in (exported(spelt), exported(spelt, "ubj")):
        assert_allclose(booster.predict(spelt.to_dmatrix(table)), expected, atol=1e-5)
        if READS_ANY_SCRIPT or "".join(towns).isascii():
            assert_allclose(booster.predict(own_frame(table)), expected, atol=1e-5)
        else:
            with pytest.raises(ValueError, match="data type doesn't match"):
                booster.predict(own_frame(table))


def test_levels_that_print_alike_stay_apart(model):
    table = X.assign(town=np.array([1, "1", "a\0b", "a\0c"], object)[TOWN])
    assert fit(table).score(table, SCORE) > model.score(X, SCORE) - 0.01


@pytest.mark.parametrize(
    "names",
    [["Größe", "город"], ["a[0]", "a<0]"], ['"cats":{', "a\\u0041"], ["\t\x01", ""]],
)
def test_the_spelling_of_columns_changes_nothing(model, names):
    table = X.rename(columns=dict(zip(["town", "pay"], names, strict=True)))
    spelt = pickle.loads(pickle.dumps(fit(table)))
    assert_array_equal(spelt.predict(table), model.predict(X))
    assert_array_equal(spelt.feature_importances_, model.feature_importances_)
    scores = exported(spelt).predict(spelt.to_dmatrix(table))
    assert_allclose(scores, model.predict(X), atol=1e-5)


def test_a_pickle_of_another_xgboost_gets_its_names_anew(model):
    state = model.__getstate__()
    nameless = xgboost.train({}, model.to_dmatrix(X), 0, xgb_model=model.booster_)
    state |= {"booster_": nameless.save_raw("ubj"), "_xgboost_version": "3.0.0"}
    opened = FairBoostingRegressor()
    opened.__setstate__(state)
    assert_allclose(opened.booster_.predict(own_frame(X)), model.predict(X), atol=1e-5)


def test_a_booster_that_stopped_early_reads_the_users_frame():
    model = fit(early_stopping=True, n_estimators=200, n_iter_no_change=3)
    assert model.n_iter_ < 200
    assert_allclose(exported(model).predict(own_frame(X)), model.predict(X), atol=1e-5)


def test_on_adult_the_saved_booster_decides_alike_after_early_stopping(real_data):
    table, y = real_data.adult_raw()
    settings = QUICK | {"n_estimators": 200, "n_iter_no_change": 3}
    model = FairBoostingClassifier(["sex", "race"], early_stopping=True, **settings)
    assert model.fit(table[:4000], y[:4000]).n_iter_ < 200
    selected = exported(model).predict(own_frame(table[:4000])) > 0.5
    assert_array_equal(selected, model.predict(table[:4000]))


@pytest.mark.parametrize(
    ("kind", "y", "params"),
    [
        (FairBoostingClassifier, SCORE > 0, {"min_ratio": 0.5, "early_stopping": True}),
        (FairBoostingClassifier, np.digitize(SCORE, [-1, 1]), {}),
        (FairBoostingRegressor, SCORE, {"max_gap": 1.0}),
    ],
)
def test_the_manuals_onnx_recipe_and_treeshap_give_the_predictions(kind, y, params):
    table = X.assign(town=np.array(list("АБВГ"))[TOWN], owner=SCORE > 1)
    model = kind(["sex"], **QUICK | params).fit(table, y)
    new = table.drop(columns="sex").replace({"town": {"А": "elsewhere", "Б": None}})
    answers = getattr(model, "predict_proba", model.predict)(new).reshape(N, -1)
    recipe = BLOCK.findall((ROOT / "docs/serving.md").read_text("utf-8"))[-1]
    given = {"np": np, "model": model, "booster": exported(model), "applicants": new}
    exec(recipe, given | {"probabilities": answers})

    shap = exported(model).predict(model.to_dmatrix(new), pred_contribs=True)
    scores = getattr(model, "decision_function", model.predict)(new)
    assert_allclose(shap.sum(axis=-1), scores, atol=1e-5)


def test_with_init_the_scores_are_the_boosters_plus_a_multiple_of_the_first_models():
    first = FairBoostingClassifier(["sex"], **QUICK).fit(X[::2], SCORE[::2] > 0)
    model = FairBoostingClassifier(["sex"], init=first, max_gap=0.2, **QUICK)
    model.fit(X[1::2], SCORE[1::2] > 0)
    own = exported(model).predict(own_frame(X), output_margin=True)
    expected = own + model.init_weight_ * first.decision_function(X)
    assert_allclose(model.decision_function(X), expected, atol=1e-5)


def test_numbers_beyond_float32_are_named(model):
    huge = X.assign(pay=np.r_[-1e39, X["pay"][1:]])
    for call in (fit, model.predict, model.to_dmatrix, lambda X: model.predict(X[:1])):
        with pytest.raises(ValueError, match=r"'pay'.*float32"):
            call(huge)
    largest = X.assign(pay=X["pay"] / X["pay"].abs().max() * 3.4e38)
    assert fit(largest).score(largest, SCORE) > model.score(X, SCORE) - 0.01


def test_what_the_trees_never_saw_is_not_stored():
    table = X.assign(
        mail=[f"person{i}@example.org" for i in range(N)],
        club=[f"club-{i % 40}-{sex}" for i, sex in enumerate(SEX)],
        height=RNG.normal(160 + 25 * SEX, 4),
    )
    model = fit(table)
    assert not model.feature_importances_[-3:].any()
    stored, booster = pickle.dumps(model), bytes(model.booster_.save_raw("ubj"))
    assert b"example.org" not in stored and b"club-" not in booster
    assert not any(height.tobytes() in stored for height in table["height"].to_numpy())
    assert_array_equal(model.predict(X), model.predict(table))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_a_frame_may_omit_the_protected_columns(container):
    model = FairBoostingClassifier(["sex"], **QUICK).fit(container(X), SCORE > 0)
    expected, blind = model.predict_proba(container(X)), X.drop(columns="sex")
    for table in (blind, X.assign(sex=None), X.assign(sex=np.inf)):
        assert_array_equal(model.predict_proba(container(table)), expected)
    assert model.to_dmatrix(container(blind)).feature_names == list(X)
    for table, message in [
        (blind.drop(columns="pay"), "pay"),
        (blind.assign(other=1), "other"),
        (blind[["pay", "role", "town"]], "order"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(container(table))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_one_row_is_read_as_many_are(container):
    table = X.assign(
        grade=pd.Categorical(TOWN * 7),
        married=MARRIED == 1,
        count=pd.array(np.where(TOWN, SCORE.round(), None), "Int64"),
        small=SCORE.astype("float32"),
        day=pd.Timestamp("2020") + pd.to_timedelta((3 * SCORE).round(), unit="D"),
    )
    new = table[:12].assign(town=["a", "elsewhere", None] * 4)
    for columns in [list(table), *(["sex", column] for column in list(table)[1:])]:
        model = fit(container(table[columns]), penalty_weight=0, n_estimators=3)
        rows = container(new[columns[1:]])
        singly = [model.predict(rows[i : i + 1])[0] for i in range(12)]
        assert_array_equal(singly, model.predict(rows))
    for name, wrong in [("day", 1.6e12), ("small", "high"), ("town", 3)]:
        model = fit(table[["sex", name]], penalty_weight=0, n_estimators=1)
        with pytest.raises(ValueError, match=name):
            model.predict(container(pd.DataFrame({name: [wrong]})))
