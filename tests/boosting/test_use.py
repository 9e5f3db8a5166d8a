import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from sklearn_fairda import FairBoostingClassifier, FairBoostingRegressor
from sklearn_fairda.counterfactuals import ColumnSwap, ProxySwap
from sklearn_fairda.exceptions import DegenerateModelWarning, MissingSideDataWarning
from sklearn_fairda.metrics import make_consistency_scorer
from sklearn_fairda.model_selection import best_within
from tests.checks import assert_passes_checks, supplied
from tests.tables import make_table

X, SCORE, _ = make_table(1500)
Y = np.where(SCORE > 0, "yes", "no")
QUICK = {"n_estimators": 25, "learning_rate": 0.3, "max_depth": 3}


def fit(table=X, y=Y, **params):
    return FairBoostingClassifier(
        **{"sensitive_columns": ["sex"], **QUICK, **params}
    ).fit(table, y)


@pytest.mark.parametrize("cls", [FairBoostingClassifier, FairBoostingRegressor])
def test_estimator_checks(cls):
    few = QUICK | {"n_estimators": 8, "learning_rate": 0.6}
    tied_gains = {
        f"check_sample_weight_equivalence_on_{form}_data": "on 15 rows of 30 features "
        "many splits have exactly equal gains, and rounding chooses among them"
        for form in ("dense", "sparse")
    }
    assert_passes_checks(supplied(cls, "X_counterfactual")(**few), tied_gains)


def test_a_weight_is_that_many_copies_of_a_row_and_its_ties():
    table = X[["sex", "role", "hours", "age"]]
    counts = np.random.default_rng(0).integers(4, size=len(X))
    copies = np.repeat(np.arange(len(X)), counts)
    model = FairBoostingRegressor(["sex"], penalty_weight=5, **QUICK)
    expected = model.fit(table.iloc[copies], SCORE[copies]).predict(table)
    model.fit(table, SCORE, sample_weight=counts)
    assert list(model.proxies_) == ["role"]
    assert_allclose(model.predict(table), expected, atol=1e-4)


def test_treeshap_explains_the_users_own_columns():
    model = fit()
    # Another order of levels than in the fit: the booster knows them by name.
    own = X.astype({"sex": "category", "shop": "category"})
    own["role"] = pd.Categorical(X["role"], ["wife", "single", "husband"])
    for rows in (xgboost.DMatrix(own, enable_categorical=True), model.to_dmatrix(X)):
        shap = model.booster_.predict(rows, pred_contribs=True)
        assert_allclose(shap.sum(axis=1), model.decision_function(X), atol=1e-4)
        assert_allclose(
            model.booster_.predict(rows), model.predict_proba(X)[:, 1], 1e-5
        )
    assert model.booster_.feature_names == list(X)
    unused = X.columns[~shap[:, :-1].any(axis=0)]
    assert {"sex", "height"} <= set(unused) and "pay" not in unused
    assert list(X.columns[model.feature_importances_ == 0]) == list(unused)


def test_the_pickle_holds_the_booster_in_its_stable_format():
    model = fit()
    stored = pickle.dumps(model)
    assert b"xgboost.core" not in stored and model.booster_.save_raw("ubj") in stored
    assert_array_equal(pickle.loads(stored).predict_proba(X), model.predict_proba(X))


def test_early_stopping_keeps_the_best_round():
    noise = np.random.default_rng(0).normal(size=len(X))
    model = fit(
        y=SCORE + 3 * noise > 0, early_stopping=True, n_estimators=500, random_state=0
    )
    assert 1 < model.n_iter_ == model.booster_.num_boosted_rounds() < 100


@pytest.mark.parametrize("given", [{"pay": 1, "age": -1}, [0, 0, 0, 0, 1, 0, -1, 0, 0]])
def test_monotone_constraints_hold_beside_the_penalty(given):
    def steps(model, column):
        values = np.nanquantile(X[column], np.linspace(0, 1, 12))
        scores = [
            model.decision_function(X[:200].assign(**{column: v})) for v in values
        ]
        return np.diff(scores, axis=0)

    model = fit(monotone_constraints=given, max_depth=6)
    assert steps(model, "pay").min() >= 0 >= steps(model, "age").max()
    assert steps(fit(max_depth=6), "age").max() > 0


def test_class_weights_are_weights_of_rows():
    weighted = FairBoostingClassifier(["sex"], **QUICK)
    weighted.fit(X, Y, sample_weight=np.where(Y == "yes", 3, 1))
    by_class = fit(class_weight={"yes": 3})
    assert_allclose(by_class.predict_proba(X), weighted.predict_proba(X))
    assert (by_class.predict(X) == "yes").mean() > (fit().predict(X) == "yes").mean()


def test_a_level_unseen_in_training_counts_as_missing():
    model = fit()
    unseen, missing = (model.predict_proba(X.assign(role=v)) for v in ("child", None))
    assert_array_equal(unseen, missing)


@pytest.mark.parametrize("min_child_weight", [0, 1])
@pytest.mark.parametrize("scale", [1, 1e12])
def test_no_tree_splits_on_a_protected_column(min_child_weight, scale):
    # With the large weights, rounding makes XGBoost split even a constant column.
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 3)).round(1), columns=["a", "b", "age"])
    y = 1e3 * table["a"] + table["age"] + rng.normal(size=3000)
    model = FairBoostingRegressor(
        ["age"],
        min_child_weight=min_child_weight,
        max_depth=12,
        n_estimators=40,
        learning_rate=0.3,
    )
    model.fit(table, y, sample_weight=scale * rng.lognormal(0, 4, size=3000))
    assert set(model.booster_.get_score()) == {"a", "b"}


def test_odd_columns_change_nothing_or_are_read():
    expected = fit().predict_proba(X)
    odd = X.assign(empty=None, constant=True).rename(columns={"pay": "pay [$] <1e6"})
    assert_array_equal(fit(odd).predict_proba(odd), expected)
    dated = X.assign(hours=pd.Timestamp("2020") + pd.to_timedelta(X["hours"], unit="D"))
    assert_allclose(fit(dated).predict_proba(dated), expected, atol=1e-5)
    named = X.assign(name=[f"person {i}" for i in range(len(X))])
    assert "name" not in fit(named).proxies_


def test_threads_and_the_bar_change_no_result(capsys):
    expected = fit(n_jobs=1).predict_proba(X)
    assert not capsys.readouterr().err
    assert_allclose(
        fit(n_jobs=2, verbose=True, device="auto").predict_proba(X), expected, 1e-5
    )
    assert "25/25" in capsys.readouterr().err


def test_a_search_finds_a_weight_that_is_consistent():
    search = GridSearchCV(
        FairBoostingClassifier(["sex"], **QUICK),
        {"penalty_weight": [0, "auto"]},
        scoring={
            "accuracy": "accuracy",
            "fair": make_consistency_scorer(ProxySwap(["sex"])),
        },
        refit=best_within("accuracy", at_least={"fair": 0.95}),
        cv=2,
    )
    assert search.fit(X, Y).best_params_ == {"penalty_weight": "auto"}


def test_what_has_no_effect_is_named_in_a_warning():
    with pytest.warns(MissingSideDataWarning, match="sensitive_columns"):
        fit(sensitive_columns=None)
    model = FairBoostingClassifier(["sex"], **QUICK)
    with pytest.warns(UserWarning, match="no effect"):
        model.fit(X, Y, X_counterfactual=ColumnSwap(["sex"]))
    fit_plain = FairBoostingClassifier(penalty_weight=0, **QUICK).fit
    with pytest.warns(UserWarning, match="got sensitive_features"):
        fit_plain(X, Y, sensitive_features=X["sex"])
    with pytest.warns(UserWarning, match="got groups"):
        model.fit(X, Y, groups=X["age"])
    with pytest.warns(DegenerateModelWarning, match="penalty_weight"):
        fit(penalty_weight=1e4)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (
            {"sensitive_columns": ["gender"]},
            "sensitive_columns names the column 'gender'",
        ),
        ({"sensitive_columns": list(X)}, "every usable column"),
        ({"monotone_constraints": {"role": 1}}, "'role', which is a category"),
        ({"monotone_constraints": [1, 0]}, "each of the 9 columns"),
        ({"monotone_constraints": {"pay": 1}, "y": np.arange(1500) % 3}, "two classes"),
        ({"device": "cuda:99"}, "not available"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"table": X.assign(sex=None)}, "'sex' is missing in every row"),
    ],
)
def test_bad_input_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        fit(**params)
