"""Limits between groups, judged on new rows; init; and what a fit holds out."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_fairda import FairBoostingClassifier, FairBoostingRegressor
from sklearn_fairda.exceptions import TooFewRowsWarning
from sklearn_fairda.metrics import counterfactual_gap
from sklearn_fairda.pipeline import FairPipeline

QUICK = {"n_estimators": 60, "learning_rate": 0.15, "max_depth": 3, "random_state": 0}


def people(n_rows, seed):
    """``hours`` and ``pay`` matter in their own right, and differ between groups."""
    rng = np.random.default_rng(seed)
    sex, region = rng.integers(2, size=n_rows), rng.integers(3, size=n_rows)
    skill, hours, pay = rng.normal([0 * sex, sex, region / 2])
    X = pd.DataFrame({"skill": skill, "hours": hours, "pay": pay, "sex": sex})
    response = skill + 0.7 * hours + 0.5 * pay - 0.6 + rng.normal(0, 0.7, n_rows)
    return X.assign(region=np.array(list("abc"))[region]), response


X, RESPONSE = people(5000, 0)
NEW, NEW_RESPONSE = people(20_000, 1)
Y, NEW_Y = RESPONSE > 0, NEW_RESPONSE > 0
FEATURES = ["skill", "hours", "pay"]


def rates(decisions, by="sex", among=slice(None)):
    return pd.Series(decisions)[among].groupby(NEW[by]).mean()


def ratio(decisions, **where):
    return (own := rates(decisions, **where)).min() / own.max()


def classifier(columns=("sex",), **params):
    return FairBoostingClassifier(list(columns), **QUICK | params)


def test_a_ratio_holds_over_a_range_with_monotone_calibrated_and_explained_scores():
    limit = {"min_ratio": 0.8, "selection_rate": (0.2, 0.4)}
    model = classifier(monotone_constraints={"skill": 1}, **limit).fit(X, Y)
    chances, free = (
        m.predict_proba(NEW.drop(columns="sex"))[:, 1]
        for m in (model, classifier().fit(X, Y))
    )
    found = [ratio(chances > np.quantile(chances, q)) for q in (0.6, 0.7, 0.8)]
    assert ratio(free > np.quantile(free, 0.7)) < 0.6 and 0.8 < min(found) < 0.95
    assert model.limit_met_ and model.ratio_ == pytest.approx(min(found), abs=0.08)
    assert roc_auc_score(NEW_Y, chances) > roc_auc_score(NEW_Y, free) - 0.05
    assert model.predict(NEW).mean() == pytest.approx(0.4, abs=0.02)

    assert chances.mean() == pytest.approx(NEW_Y.mean(), abs=0.02)
    for fifth in np.array_split(chances.argsort(), 5):
        assert chances[fifth].mean() == pytest.approx(NEW_Y[fifth].mean(), abs=0.07)
    rows = NEW[:300]
    shap = model.booster_.predict(model.to_dmatrix(rows), pred_contribs=True)
    assert_allclose(shap.sum(axis=1), model.decision_function(rows), atol=1e-4)
    steps = [model.decision_function(rows.assign(skill=v)) for v in range(-3, 4)]
    assert np.diff(steps, axis=0).min() >= 0


def test_several_attributes_and_a_favourable_label_that_comes_first():
    model = classifier(["sex", "region"], min_ratio=0.8, pos_label="a")
    selected = model.fit(X, np.where(Y, "a", "b")).predict(NEW) == "a"
    assert min(ratio(selected), ratio(selected, by="region")) > 0.8
    assert list(model.group_rates_["region"]) == ["a", "b", "c"]


def test_a_quantity_is_passed_over_only_for_its_own_bands():
    table, model = X.drop(columns="sex"), classifier(["pay"], max_gap=1, n_estimators=1)
    with pytest.raises(ValueError, match="'pay'.* bands"):
        model.fit(table, Y, sensitive_features=X["sex"])
    beside = X[["sex"]].assign(band=pd.qcut(X["pay"], 3, labels=["z", "a", "m"]))
    model.fit(table, Y, sensitive_features=beside)
    assert list(model.group_rates_) == ["sex", "band"]
    model.fit(table.assign(pay=X.index % 12), Y, sensitive_features=X["sex"])
    assert len(model.group_rates_["pay"]) == 12  # codes of groups


@pytest.mark.parametrize("asked", [0.15, 0.4, 0.6])
def test_rows_with_equal_scores_are_counted_as_predict_selects_them(asked):
    rng = np.random.default_rng(0)
    sex = rng.integers(2, size=6000)
    odds = [0.3, 0.2, 0.4, 0.1], [0.3, 0.3, 0.1, 0.3]
    grade = np.choose(sex, [rng.choice(4, len(sex), p=each) for each in odds])
    table = pd.DataFrame({"grade": grade, "sex": sex})
    model = classifier(min_ratio=0.8, selection_rate=asked, n_estimators=20)
    with warnings.catch_warnings(action="ignore"):
        model.fit(table, rng.random(len(sex)) < 0.1 + grade / 4)
    own = pd.Series(model.predict(table)).groupby(sex).mean()
    scores = model.decision_function(table)
    shares = [np.mean(scores >= each) for each in np.unique(scores)]
    assert model.predict(table).mean() == min(shares, key=lambda s: abs(s - asked))
    assert model.limit_met_ == (own.min() / own.max() > 0.8)


@pytest.mark.parametrize("constraint", ["equal_opportunity", "equalized_odds"])
def test_rates_within_a_label(constraint):
    model = FairBoostingClassifier(constraint=constraint, max_gap=0.07, **QUICK)
    sets = [NEW_Y, ~NEW_Y][: 1 + (constraint == "equalized_odds")]
    gaps = []
    for each in (FairBoostingClassifier(**QUICK), model):
        each.fit(X[FEATURES], Y, sensitive_features=X["sex"])
        said = each.predict(NEW[FEATURES])
        gaps.append(max(np.ptp(rates(said, among=own)) for own in sets))
    assert gaps[1] < min(0.07, 0.7 * gaps[0])


def test_each_of_many_classes_is_limited():
    model = classifier(max_gap=0.1).fit(X, np.digitize(RESPONSE, [-0.7, 0.7]))
    assert max(np.ptp(rates(model.predict(NEW) == k)) for k in range(3)) < 0.1


def test_a_gap_in_means_in_any_units():
    model = FairBoostingRegressor(["sex"], max_gap=0.3, **QUICK)
    answers = model.fit(X, RESPONSE).predict(NEW)
    assert 0.1 < np.ptp(rates(answers)) < 0.3 and model.score(NEW, NEW_RESPONSE) > 0.6
    scaled = clone(model).set_params(max_gap=3e-5).fit(X, 1e-4 * RESPONSE + 50)
    assert_allclose(1e4 * (scaled.predict(NEW) - 50), answers, atol=1e-3)
    assert 1e4 * scaled.gap_ == pytest.approx(model.gap_, abs=1e-3)


def test_a_limit_that_is_met_anyway_changes_nothing():
    limited, free = (
        FairBoostingRegressor(["sex"], max_gap=gap, **QUICK).fit(X, RESPONSE)
        for gap in (5, None)
    )
    assert_allclose(limited.predict(NEW), free.predict(NEW), atol=1e-4)


def test_it_says_so_if_the_limit_is_not_met():
    with pytest.warns(ConvergenceWarning, match="not met.*'sex'"):
        model = classifier(min_ratio=0.8, selection_rate=0.3, n_estimators=1).fit(X, Y)
    assert not model.limit_met_ and model.ratio_ < 0.8 and model.limit_risk_ > 0.5


@pytest.mark.parametrize(("clue", "seed", "weight"), [(0, 3, "auto"), (0.3, 4, 0)])
def test_a_gap_of_init_that_no_column_can_close_is_reported(clue, seed, weight):
    def draw(n_rows, seed):
        rng = np.random.default_rng(seed)
        sex = rng.integers(2, size=n_rows)
        table = np.c_[rng.normal(size=(n_rows, 6)), sex]
        table[:, 1] += clue * sex
        return table, table @ [1, 0.7, 0, 0, 0, 0, 1.2] + rng.normal(size=n_rows)

    champion, (new, y) = LinearRegression().fit(*draw(2000, 2)), draw(5000, 1)
    model = FairBoostingRegressor([6], init=champion, max_gap=0.3, **QUICK)
    model.set_params(max_depth=6, penalty_weight=weight, rows_new_to_init=True)
    with pytest.warns(ConvergenceWarning, match="not met"):
        answers = model.fit(*draw(1000, seed)).predict(new)
    gap = np.ptp(pd.Series(answers).groupby(new[:, 6]).mean())
    assert not model.limit_met_ and model.gap_ == pytest.approx(gap, abs=0.35)
    assert model.score(new, y) > 0


def test_a_limit_that_noise_would_break_is_not_known_to_be_met():
    pairs, sex = np.divmod(np.arange(400), 2)
    table = pd.DataFrame({"skill": X["skill"].to_numpy()[pairs]})
    model = FairBoostingRegressor(max_gap=0.05, **QUICK)
    with pytest.warns(TooFewRowsWarning):
        model.fit(table, table["skill"], sensitive_features=sex, groups=pairs)
    assert model.gap_ < 0.05 and model.limit_risk_ > 0.5 and model.limit_met_ is None


def test_early_stopping_waits_for_the_limit():
    model = classifier(min_ratio=0.8, early_stopping=True, n_estimators=400)
    assert ratio(model.set_params(n_iter_no_change=5).fit(X, Y).predict(NEW)) > 0.8
    assert model.limit_met_ and model.n_iter_ < 300


def test_a_champion_gets_a_small_correction():
    earlier, response = people(2000, 2)
    champion = LogisticRegression().fit(earlier[FEATURES], response > 0)
    model = classifier(init=FrozenEstimator(champion), min_ratio=0.8)
    assert model.set_params(rows_new_to_init=True).fit(X, Y).limit_met_
    before, after = champion.predict(NEW[FEATURES]), model.predict(NEW)
    assert (
        ratio(before) < 0.7 and ratio(after) > 0.8 and (before == after).mean() > 0.85
    )
    chances = pickle.loads(pickle.dumps(model)).predict_proba(NEW)[:, 1]
    assert_allclose(model.booster_.predict(model.to_dmatrix(NEW)), chances, atol=1e-5)


def test_an_init_that_breaks_the_monotone_constraints_is_refused():
    table, y = X[FEATURES][:500], Y[:500]
    model = FairBoostingClassifier(monotone_constraints={"skill": 1}, **QUICK)
    model.set_params(penalty_weight=0, init=LogisticRegression()).fit(table, y)
    steps = [model.decision_function(table.assign(skill=v)) for v in range(-3, 4)]
    assert np.diff(steps, axis=0).min() >= 0
    forest = RandomForestClassifier(5, random_state=0)
    for init in (forest, FrozenEstimator(LogisticRegression().fit(table, ~y))):
        with pytest.raises(ValueError, match="init breaks.*'skill'"):
            model.set_params(init=init).fit(table, y)


def test_no_limit_is_claimed_on_rows_that_init_may_have_seen():
    """One sex's labels are noise, of which a mildly overfitted forest learns a part."""

    def draw(n_rows, seed):
        rng = np.random.default_rng(seed)
        sex, skill = rng.integers(2, size=n_rows), rng.normal(size=n_rows)
        table = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
        return table.assign(a=np.where(sex, skill, table["a"])), skill > 0, sex

    def true_gap(model):
        table, y, sex = draw(20_000, 1)
        return np.ptp(pd.Series(model.predict(table))[y].groupby(sex[y]).mean())

    def fit(init, seed=0, **params):
        table, y, sex = draw(3000, seed)
        model = FairBoostingClassifier(init=init, max_gap=0.35, **QUICK | params)
        model.set_params(constraint="equal_opportunity", n_estimators=30)
        return model.fit(table, y, sensitive_features=sex)

    forest = RandomForestClassifier(10, min_samples_leaf=8, random_state=0)
    champion = FrozenEstimator(clone(forest).fit(*draw(3000, 0)[:2]))
    for init in (CalibratedClassifierCV(champion), champion):
        with pytest.warns(UserWarning, match="not known.*rows_new_to_init"):
            model = fit(init)
        assert model.limit_met_ is None and np.isnan(model.gap_)
    assert true_gap(model) > 0.35
    for model in (fit(forest), fit(champion, seed=2, rows_new_to_init=True)):
        assert model.gap_ == pytest.approx(true_gap(model), abs=0.06)


@pytest.mark.parametrize(
    ("cls", "init", "y"),
    [
        (FairBoostingRegressor, LinearRegression(), 100 + 5 * RESPONSE),
        (FairBoostingClassifier, LogisticRegression(), np.digitize(RESPONSE, [-1, 1])),
    ],
)
def test_trees_that_do_nothing_leave_init_as_it_is(cls, init, y):
    table, method = X[FEATURES], getattr(init, "predict_proba", init.predict).__name__
    model = cls(init=init, n_estimators=1, learning_rate=1e-9)
    model.fit(table, y, X_counterfactual=table[::-1])
    expected = getattr(clone(init).fit(table, y), method)(table)
    assert_allclose(getattr(model, method)(table), expected, atol=1e-4)


def test_early_stopping_holds_out_whole_people_or_given_rows():
    ids = np.arange(300).repeat(6)
    table, y = X[FEATURES].iloc[ids], Y[ids]
    params = {"n_estimators": 150, "learning_rate": 0.3, "n_iter_no_change": 5}
    model = FairBoostingClassifier(penalty_weight=0, early_stopping=True, **params)
    model.set_params(random_state=0)
    assert (
        model.fit(table, y).n_iter_ > 100
        and model.fit(table, y, groups=ids).n_iter_ < 30
    )
    given = {"X_val": NEW[FEATURES][:500], "y_val": NEW_Y[:500]}
    n_rounds = model.fit(table, y, **given).n_iter_
    pipeline = FairPipeline([("scale", StandardScaler()), ("trees", clone(model))])
    assert pipeline.fit(table, y, **given)[-1].n_iter_ == n_rounds < 30
    assert pipeline.fit(table, y, groups=ids)[-1].n_iter_ < 30
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(model, {"early_stopping": [True]}, cv=GroupKFold(2))
        assert search.fit(table, y, groups=ids).best_estimator_.n_iter_ < 30
    model.set_params(penalty_weight="auto")
    model.fit(table, y, sensitive_features=X["sex"].iloc[ids], **given)
    assert model.n_iter_ < 50


def test_init_is_scored_on_people_that_it_has_not_seen():
    ids = np.arange(600).repeat(4)
    table, y, sex = X[FEATURES].iloc[ids], Y[ids], X["sex"].iloc[ids]
    model = FairBoostingClassifier(init=KNeighborsClassifier(1), n_estimators=1)
    model.set_params(max_gap=1, constraint="equal_opportunity", random_state=0)
    model.fit(table, y, sensitive_features=sex, groups=ids)
    reported = np.ravel(list(model.group_rates_["sex"].values()))
    assert_allclose(
        reported, rates(model.predict(NEW[FEATURES]), among=NEW_Y), atol=0.1
    )


def test_variants_are_not_charged_for_the_noise_in_the_folds_of_init():
    table, new = X[:1500].assign(mark=np.arange(1500) % 2), NEW[:2000].assign(mark=0)
    kept = make_column_transformer(("passthrough", FEATURES))
    init = make_pipeline(kept, KNeighborsRegressor(1))
    model = FairBoostingRegressor(["sex"], init=init, max_gap=5, **QUICK)
    model.fit(table, RESPONSE[:1500], X_counterfactual=table.assign(mark=2))
    assert counterfactual_gap(model, new, new.assign(mark=2)) < 0.02


def test_weights_that_sum_to_one_are_no_weights():
    weighted = classifier().fit(X, Y, sample_weight=np.full(len(X), 1 / len(X)))
    assert_array_equal(weighted.predict(NEW), classifier().fit(X, Y).predict(NEW))


@pytest.mark.parametrize(
    ("params", "given", "message"),
    [
        ({"sensitive_columns": None, "max_gap": 0.1}, {}, "none are given"),
        ({"sensitive_columns": ["pay"], "max_gap": 0.1}, {}, "'pay'.* bands"),
        ({"selection_rate": 0.3}, {}, "none is set"),
        ({}, {"sensitive_features": X.index.astype(str)}, "as an identifier"),
        ({"max_gap": 0.1, "selection_rate": (0.5, 0.2)}, {}, "low, high"),
        ({"max_gap": 0.1, "selection_rate": 0.2}, {"y": X["region"]}, "pos_label"),
        ({"min_ratio": 0.8}, {"y": np.where(Y, "a", "b")}, "pos_label"),
        ({"init": LinearRegression()}, {}, "init must be a classifier"),
        ({}, {"X_val": X, "y_val": Y}, "early_stopping=True"),
        ({"early_stopping": True}, {"X_val": X, "y_val": 5 * Y}, "y_val has"),
    ],
)
def test_bad_input_is_named(params, given, message):
    with pytest.raises(ValueError, match=message):
        classifier().set_params(**params).fit(**{"X": X, "y": Y} | given)
