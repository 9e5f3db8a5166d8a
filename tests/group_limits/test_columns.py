"""Which columns decide, and where the groups come from."""

import pickle
import re

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from sklearn_fairda import (
    GroupFairClassifier,
    GroupFairRegressor,
    LaplacianFairClassifier,
)
from sklearn_fairda.exceptions import DegenerateModelWarning
from sklearn_fairda.metrics import group_gap
from sklearn_fairda.pipeline import FairPipeline
from tests.group_limits.problems import KNOWN, as_polars, given, scored
from tests.stored.store import FOLDER
from tests.tables import needs_sklearn_for_polars

BOTH = [(GroupFairClassifier, LogisticRegression()), (GroupFairRegressor, Ridge())]
both = pytest.mark.parametrize(("cls", "inner"), BOTH, ids=["classifier", "regressor"])
BY_SEX = {"sensitive_columns": ["sex"], "by_group": True}
pytestmark = pytest.mark.filterwarnings("ignore:The limit holds out of fold")


def people(n_rows=600):
    """The model will use skill and height, which both follow sex and age."""
    rng = np.random.default_rng(0)
    is_male, age = rng.random(n_rows) < 0.5, rng.integers(20, 70, n_rows)
    frame = pd.DataFrame(
        {
            "skill": rng.normal(size=n_rows) + 0.6 * is_male + age / 50,
            "height": rng.normal(size=n_rows) + 2 * is_male + age / 20,
            "sex": pd.Series(np.where(is_male, "Male", "Female"), dtype=object),
            "age": age,
            "note": [f"{'he' if m else 'she'} x{i}" for i, m in enumerate(is_male)],
        }
    )
    return frame, 1 * (frame["skill"] + 0.5 * rng.normal(size=n_rows) > 1.2)


FRAME, Y = people()


def reading(columns, inner):
    return make_pipeline(make_column_transformer(("passthrough", columns)), inner)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def in_form(form, frame):
    if form == "polars":
        needs_sklearn_for_polars()
        return as_polars(frame)
    if form in ("pandas", "objects"):
        return frame if form == "pandas" else frame.to_numpy()
    numbers = frame.assign(sex=frame["sex"] == "Male", note=0).to_numpy(float)
    if form == "wide":
        numbers = np.pad(numbers, [(0, 0), (0, 120)])
    return numbers if form == "array" else sparse.csr_array(numbers)


@both
@pytest.mark.parametrize(
    ("form", "how"),
    [
        *(("pandas", how) for how in ("sex", "age", "crossed", "named", "frozen")),
        ("polars", "named"),
        ("objects", "sex"),
        ("array", "age"),
        ("sparse", "named"),
        ("wide", "sex"),
    ],
)
def test_a_column_that_the_model_ignores_never_decides(cls, inner, form, how):
    X, inner = in_form(form, FRAME), reading([0, 1], inner)
    bands = FRAME[["sex"]].assign(old=FRAME["age"] > 45)
    groups = {"age": bands["old"], "crossed": bands}.get(how, bands["sex"])
    model = cls(inner, cv=2, max_gap=0.05)
    if how == "frozen":
        model.set_params(estimator=FrozenEstimator(clone(inner).fit(X, Y)))
    if how == "named":
        model.set_params(sensitive_columns=[2]).fit(X, Y)
    else:
        model.fit(X, Y, sensitive_features=groups)

    others = FRAME.assign(**{c: FRAME[c].to_numpy()[::-1] for c in FRAME.columns[2:]})
    assert_array_equal(scores(model, in_form(form, others)), scores(model, X))
    assert (model.predict(X) != model.estimator_.predict(X)).any()
    assert model.rule_columns_ in ([0, 1], ["skill", "height"])
    assert not model.by_group_ and 0.3 < model.group_accuracy_ < 0.9


@both
def test_an_ignored_column_is_not_stored(cls, inner):
    frame = FRAME.assign(town=np.where(FRAME["age"] % 2, "Oslo", "Lima"))
    model = cls(reading(["skill", "height"], inner), cv=2)
    stored = pickle.dumps(model.fit(frame, Y, sensitive_features=frame["sex"]))
    assert b"Oslo" not in stored and b"x17" not in stored


def test_a_text_column_decides_only_if_the_model_reads_it():
    read = make_column_transformer(
        ("passthrough", ["skill"]), (CountVectorizer(vocabulary=["he"]), "note")
    )
    model = GroupFairClassifier(
        make_pipeline(read, LogisticRegression()), sensitive_columns="sex", cv=2
    )
    assert model.fit(FRAME, Y).rule_columns_ == ["skill", "note"]
    assert model.group_accuracy_ == 1 and not model.by_group_


def test_as_a_last_step_the_rule_reads_what_its_own_model_uses():
    encode = make_column_transformer(
        ("passthrough", ["skill", "height"]), (OneHotEncoder(), ["sex"])
    )
    fair = GroupFairClassifier(reading([0, 1], LogisticRegression()), cv=2)
    model = FairPipeline([("encode", encode), ("fair", fair)], sensitive_columns="sex")
    model.fit(FRAME, Y)
    assert model[-1].rule_columns_ == [0, 1] and model[-1].gap_ <= 0.02
    assert_array_equal(scores(model, FRAME.assign(sex="Male")), scores(model, FRAME))


def test_on_adult_neither_sex_nor_age_decides(real_data):
    frame, y = real_data.adult_raw()
    old, held, new = slice(8000), slice(8000, 20_000), slice(20_000, 30_000)
    for dropped, groups in [
        (["sex"], frame["sex"]),
        (["age", "sex"], frame["age"] > 40),
    ]:
        encode = make_column_transformer(
            (OrdinalEncoder(), make_column_selector(dtype_exclude="number"))
        )
        encode.set_params(remainder="passthrough").set_output(transform="pandas")
        drop = make_column_transformer(("drop", dropped), remainder="passthrough")
        drop.set_output(transform="pandas")
        coding = FrozenEstimator(make_pipeline(drop, encode).fit(frame))
        trees = HistGradientBoostingClassifier(max_iter=30, random_state=0)
        trees = make_pipeline(coding, trees).fit(frame[old], y[old])
        model = GroupFairClassifier(FrozenEstimator(trees), cv=2)
        model.fit(frame[held], sensitive_features=groups[held])

        X, said = frame[new], model.predict(frame[new])
        others = X.assign(**{name: X[name].array[::-1] for name in dropped})
        assert_array_equal(model.predict(others), said)
        assert not model.by_group_ and not {*dropped} & {*model.rule_columns_}
        assert np.mean(said == y[new]) > 0.8
        assert group_gap(y[new], said, sensitive_features=groups[new]) < 0.04


@both
@pytest.mark.parametrize("form", ["pandas", "polars"])
def test_a_frame_may_omit_the_columns_that_nothing_reads(cls, inner, form):
    frame = FRAME[["sex", "skill", "age", "height"]]
    X, blind = in_form(form, frame), in_form(form, frame.drop(columns="sex"))
    model = cls(reading(["skill", "height"], inner), sensitive_columns=["sex"], cv=2)
    assert_array_equal(scores(model.fit(X, Y), blind), scores(model, X))
    assert model.groups_ == ["Female", "Male"]
    with pytest.raises(ValueError, match=r"lacks \['age'\]"):
        model.predict(in_form(form, frame[["skill", "height"]]))
    with pytest.raises(ValueError, match="sex"):
        model.set_params(by_group=True).fit(X, Y).predict(blind)


def test_a_model_that_uses_no_column_leaves_the_rule_none():
    model = GroupFairClassifier(DummyClassifier(), sensitive_columns="sex", cv=2)
    with pytest.warns(DegenerateModelWarning):
        model.fit(FRAME, Y)
    assert model.rule_columns_ == [] and np.ptp(scores(model, FRAME)) == 0


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("by_group", [False, True])
def test_names_and_positions_lead_to_the_same_columns(by_group):
    X, y, _ = scored(300)
    named, numbered = pd.DataFrame(X, columns=["p", "sex"]), pd.DataFrame(X)
    model = GroupFairClassifier(given(), sensitive_columns=1, by_group=by_group)
    expected = scores(model.set_params(max_gap=0.2, cv=2).fit(X, y), X)
    assert_allclose(scores(model.fit(named, y), X), expected)
    assert_allclose(scores(model.fit(numbered, y), numbered), expected)


def test_a_model_that_needs_the_column_must_get_it():
    X, y, _ = scored(300)
    frame = pd.DataFrame(X, columns=["p", "sex"])
    for inner in (LogisticRegression(), given()):
        model = GroupFairClassifier(inner, sensitive_columns="sex", max_gap=0.2, cv=2)
        assert model.fit(frame, y).rule_columns_ == ["p"]
        with pytest.raises(ValueError, match="sex"):
            model.predict(frame[["p"]])


def test_a_group_estimator_gets_all_but_the_sensitive_columns():
    model = GroupFairClassifier(
        reading(["skill"], LogisticRegression()),
        sensitive_columns="sex",
        group_estimator=LogisticRegression(),
    )
    assert model.fit(FRAME.iloc[:, :3], Y).rule_columns_ == ["skill", "height"]


def test_crossed_columns_have_one_threshold_for_each_group():
    frame = FRAME.assign(old=FRAME["age"] > 45)
    model = GroupFairClassifier(reading(["skill"], LogisticRegression()), max_gap=0.03)
    model.set_params(sensitive_columns=["sex", "old"], by_group=True).fit(frame, Y)
    cells = list(frame[["sex", "old"]].itertuples(index=False, name=None))
    assert list(model.thresholds_) == sorted(set(cells))
    own = model.estimator_.predict_proba(frame)[:, 1]
    cutoffs = [model.thresholds_[cell] for cell in cells]
    assert_array_equal(model.predict(frame), own > cutoffs)
    assert model.gap_ <= 0.03 < 0.3 < np.ptp(cutoffs)
    assert model.by_group_ and model.rule_columns_ == ["sex", "old"]

    known = ~((frame["sex"] == "Male") & frame["old"])
    with pytest.raises(ValueError, match=r"holds \('Male', True\)"):
        model.fit(frame[known], Y[known]).predict(frame)


@both
@pytest.mark.parametrize(
    ("form", "frozen"), [("pandas", False), ("polars", True), ("objects", True)]
)
def test_an_unknown_group_is_named(cls, inner, form, frozen):
    X, inner = in_form(form, FRAME), reading([0, 1], inner)
    inner = FrozenEstimator(clone(inner).fit(X, Y)) if frozen else inner
    model = cls(inner, sensitive_columns=[2], by_group=True, cv=2).fit(X, Y)
    assert model.by_group_
    for value in ("male ", "x", None):
        new = FRAME.copy()
        new.loc[5, "sex"] = value
        with pytest.raises(ValueError, match=re.escape(f"holds {value!r} in row 5")):
            model.predict(in_form(form, new))


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array, np.ndarray.tolist])
@pytest.mark.parametrize("value", [0.5, 2.0, np.nan])
def test_an_unknown_code_is_named(convert, value):
    X, y, _ = scored(200)
    inner = FrozenEstimator(reading([0], LogisticRegression()).fit(X, y))
    model = GroupFairClassifier(inner, **KNOWN).fit(convert(X), y)
    assert model.score(convert(X), y) > 0.65
    X[3, -1] = value
    with pytest.raises(ValueError, match=f"holds {value} in row 3"):
        model.predict(convert(X))


def test_errors_about_the_groups_name_sensitive_columns():
    model = GroupFairClassifier(reading(["skill"], LogisticRegression()), **BY_SEX)
    for sex, message in [
        (FRAME["sex"].mask(FRAME.index == 3), "sensitive_columns has missing"),
        (FRAME["height"], "sensitive_columns must name.*600 different numbers"),
        ("Male", "occurs in sensitive_columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(FRAME.assign(sex=sex), Y)
    with pytest.warns(UserWarning, match="got sensitive_features"):
        model.fit(FRAME, Y, sensitive_features=FRAME["age"] > 45)
    assert model.groups_ == ["Female", "Male"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("columns", [None, [-1]])
def test_a_wrapped_model_that_needs_the_groups_gets_them(columns):
    X, y, _ = scored(200)
    steps = [("model", LaplacianFairClassifier(kernel="linear"))]
    inner = FairPipeline(steps, sensitive_columns=columns)
    model = GroupFairClassifier(inner, max_gap=0.2, cv=2, **KNOWN).fit(X, y)
    assert model.score(X, y) > 0.5


def test_a_stored_rule_still_takes_the_nearest_group():
    pytest.importorskip("sklearn", minversion="1.9")
    stored = joblib.load(FOLDER / "0.2.0" / "group-limits" / "exact.joblib")
    model, X = stored["model"], stored["X"]
    man, woman, other = (scores(model, X.assign(sex=s)) for s in ("man", "woman", "x"))
    assert_array_equal(other, woman)
    assert model.by_group_ and np.abs(man - woman).min() > 0.1


@both
@pytest.mark.parametrize("crossed", [False, True])
def test_a_rule_that_sees_the_groups_through_its_model_says_so(cls, inner, crossed):
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["sex"]), ("passthrough", ["skill"])
    )
    groups = FRAME[["sex"]].assign(**{"old": FRAME["age"] > 45} if crossed else {})
    model = cls(make_pipeline(encode, inner), cv=2)
    assert model.fit(FRAME, Y, sensitive_features=groups).by_group_
    for value in ("male ", "x", None):
        new = FRAME.copy()
        new.loc[5, "sex"] = value
        with pytest.raises(ValueError, match=f"'sex' holds {value!r}"):
            model.predict(new)
