import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import clone, config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

from sklearn_fairda import (
    CORALClassifier,
    FairBoostingClassifier,
    RegularizedClassifier,
)
from sklearn_fairda._data.side_data import check_fit_data
from sklearn_fairda._utils.estimator import FairEstimator
from sklearn_fairda._utils.routing import fit_keywords
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import CounterfactualMetric, ProtectedAttributeMetric
from sklearn_fairda.metrics import (
    make_consistency_scorer,
    make_group_true_negative_rate_scorer,
    make_worst_group_accuracy_scorer,
    prediction_consistency,
)
from sklearn_fairda.pipeline import FairPipeline
from tests.checks import assert_passes_checks

RNG = np.random.default_rng(0)
RAW = pd.DataFrame(
    {
        "pay": RNG.normal(5000, 1000, 90),
        "sex": RNG.choice(["f", "m"], 90),
        "town": RNG.choice(list("abcdef"), 90),
    },
    index=RNG.permutation(90),
)
Y = ((RAW["pay"] + 1500 * (RAW["sex"] == "m")) > 5700).to_numpy(dtype=int)


class Spy(ClassifierMixin, FairEstimator):
    seen: ClassVar[list] = []

    def fit(
        self,
        X,
        y,
        *,
        X_target=None,
        X_counterfactual=None,
        sensitive_features=None,
        sample_weight=None,
    ):
        self.data_ = check_fit_data(
            self,
            X,
            y,
            X_target=X_target,
            X_counterfactual=X_counterfactual,
            sensitive_features=sensitive_features,
            sample_weight=sample_weight,
        )
        self.classes_ = np.unique(y)
        Spy.seen.append(self.data_)
        return self

    def predict(self, X):
        return (np.asarray(X)[:, 0] > 0).astype(int)


def encoder(town=None):
    return make_column_transformer(
        (StandardScaler(), ["pay"]),
        (OneHotEncoder(sparse_output=False), ["sex"]),
        (town or "drop", ["town"]),
    )


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"], autouse=True)
def routing(request):
    Spy.seen.clear()
    with config_context(enable_metadata_routing=request.param):
        yield request.param


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("cached", [False, True])
def test_side_rows_get_the_preprocessing_of_x(output, cached, tmp_path):
    target, richer = RAW[:20].assign(pay=9000.0), RAW.assign(pay=RAW["pay"] + 1000)
    steps = [("encode", encoder()), ("skip", "passthrough"), ("spy", Spy())]
    model = FairPipeline(steps, memory=str(tmp_path) if cached else None)
    model.set_output(transform=output)
    for _ in range(1 + cached):
        model.fit(RAW, Y, X_target=(target, RAW.to_numpy()), X_counterfactual=richer)
    data = model[-1].data_
    assert_allclose(data.targets[0], model[0].transform(target))
    assert_allclose(data.targets[1], data.X)
    assert_allclose(data.variants.values, model[0].transform(richer))


def test_a_keyword_for_one_step_is_preprocessed_too(routing):
    spy = Spy().set_fit_request(X_target="deployed") if routing else Spy()
    model = FairPipeline([("encode", encoder()), ("spy", spy)])
    model.fit(RAW, Y, **{"deployed" if routing else "spy__X_target": RAW})
    assert_allclose(spy.data_.targets[0], spy.data_.X)


def test_folds_slice_groups_and_variants_but_not_a_tuple_of_targets():
    cross_validate(
        FairPipeline([("encode", encoder()), ("spy", Spy())]),
        RAW,
        Y,
        cv=3,
        params={
            "X_target": (RAW,),
            "sensitive_features": RAW["sex"],
            "X_counterfactual": [RAW.iloc[[i] * (i % 3)] for i in range(90)],
        },
    )
    assert len(Spy.seen) == 3
    for data in Spy.seen:
        assert (len(data.X), len(data.targets[0])) == (60, 90)
        assert (data.groups.codes == data.X[:, 2]).all()
        assert_allclose(data.variants.values, data.X[data.variants.rows])


@config_context(enable_metadata_routing=False)  # TargetEncoder 1.9.1 fails with it on
def test_a_cross_fitted_step_does_not_corrupt_pairs():
    steps = [("encode", encoder(TargetEncoder())), ("spy", Spy())]
    model = FairPipeline(steps, counterfactuals=ColumnSwap(["sex"])).fit(RAW, Y)
    data = model[-1].data_
    assert not np.allclose(data.X, model[0].transform(RAW))
    assert (data.variants.values[:, [0, 3]] == data.X[:, [0, 3]]).all()
    assert_allclose(data.variants.values[:, 1:3], 1 - data.X[:, 1:3])


@pytest.mark.parametrize(
    ("metric", "makes"),
    [
        (CounterfactualMetric(1), {"counterfactuals": ColumnSwap(["sex"])}),
        (ProtectedAttributeMetric(), {"sensitive_columns": ["sex"]}),
    ],
)
def test_a_metric_in_mid_pipeline_makes_any_model_consistent(metric, makes):
    first, last = ("encode", encoder(OneHotEncoder())), ("clf", LogisticRegression())
    swap = ColumnSwap(["sex"])
    assert prediction_consistency(Pipeline([first, last]).fit(RAW, Y), RAW, swap) < 0.8
    model = FairPipeline([first, ("metric", metric), last], **makes).fit(RAW, Y)
    assert prediction_consistency(pickle.loads(pickle.dumps(model)), RAW, swap) == 1
    assert_allclose(clone(model[:-1]).fit_transform(RAW, Y), model[:-1].transform(RAW))


@pytest.mark.filterwarnings("error:.*nothing uses it")
def test_side_data_that_a_metric_step_used_is_not_called_unused():
    network = RegularizedClassifier(max_epochs=1, random_state=0)
    steps = [
        ("encode", encoder()),
        ("metric", CounterfactualMetric()),
        ("net", network),
    ]
    model = FairPipeline(steps, counterfactuals=ColumnSwap(["sex"])).fit(RAW, Y)
    assert len(model["metric"].components_) == 1


def test_bagging_as_the_last_step_gets_the_side_data():
    steps = [("encode", encoder()), ("bag", BaggingClassifier(Spy(), n_estimators=2))]
    FairPipeline(steps, counterfactuals=ColumnSwap(["sex"])).fit(RAW, Y)
    assert len(Spy.seen) == 2
    for data in Spy.seen:
        assert_allclose(data.variants.values[:, 0], data.X[:, 0])


def test_weights_reach_the_last_step_only():
    weights = np.arange(90.0)
    steps = [("scale", StandardScaler()), ("clf", LogisticRegression())]
    model = FairPipeline(steps).fit(RAW[["pay"]], Y, sample_weight=weights)
    scaled = StandardScaler().fit_transform(RAW[["pay"]])
    assert_allclose(model[-1].coef_, LogisticRegression().fit(scaled, Y, weights).coef_)


def test_scorers_get_groups_from_columns_or_by_routing(routing):
    if not routing:
        pytest.importorskip("sklearn", minversion="1.7")  # gives scorers the weights
    columns = None if routing else ["sex"]
    search = GridSearchCV(
        FairPipeline([("encode", encoder()), ("spy", Spy())]),
        {"verbose": [False]},
        scoring={
            "worst": make_worst_group_accuracy_scorer(sensitive_columns=columns),
            "tnr": make_group_true_negative_rate_scorer(sensitive_columns=["sex"]),
            "same": make_consistency_scorer(ColumnSwap({"sex": ["f", "m"]})),
        },
        cv=[(np.arange(90), np.arange(90))],
        refit="worst",
        error_score="raise",
    )
    if routing:
        search.estimator[0].transformers[0][1].set_fit_request(sample_weight=False)
    weights = RNG.random(90)
    search.fit(RAW, Y, sensitive_features=RAW["sex"], sample_weight=weights)
    right = pd.Series((search.predict(RAW) == Y) * weights)
    cells = [Y, RAW["sex"].to_numpy()]
    recall = right.groupby(cells).sum() / pd.Series(weights).groupby(cells).sum()
    results = search.cv_results_
    assert search.best_score_ == pytest.approx(recall.groupby(level=0).min().mean())
    assert results["mean_test_tnr"] == pytest.approx(recall[0].mean())
    assert results["mean_test_same"] == 1


def test_the_stock_pipeline_route(routing):
    steps = [("encode", encoder()), ("spy", Spy())]
    if routing:
        model = Pipeline(steps, transform_input=["X_target", "X_counterfactual"])
        model.fit(RAW, Y, X_target=(RAW,), X_counterfactual=RAW)
        assert_allclose(model[-1].data_.targets[0], model[-1].data_.X)
        assert_allclose(model[-1].data_.variants.values, model[-1].data_.X)
    else:
        with pytest.raises(ValueError, match="FairPipeline does"):
            Pipeline(steps).fit(RAW, Y, spy__X_target=RAW)


def test_nothing_is_silently_ignored():
    steps = [("encode", encoder()), ("clf", LogisticRegression())]
    with pytest.raises(ValueError, match="got X_target, but none of its steps"):
        FairPipeline(steps).fit(RAW, Y, X_target=RAW)
    with pytest.raises(TypeError, match="X_traget"):
        FairPipeline(steps).fit(RAW, Y, X_traget=RAW)
    with pytest.warns(UserWarning, match="has sensitive_columns, but none"):
        FairPipeline(steps, sensitive_columns=["sex"]).fit(RAW, Y)
    with pytest.raises(ValueError, match="sensitive_columns names the column 'race'"):
        FairPipeline(steps, sensitive_columns=["race"]).fit(RAW, Y)
    with pytest.raises(ValueError, match="'encode' could not transform X_target"):
        FairPipeline([steps[0], ("spy", Spy())]).fit(
            RAW, Y, X_target=RAW.assign(sex="x")
        )


def test_a_failed_refit_leaves_every_step_as_it_was():
    model = FairPipeline([("encode", encoder()), ("clf", LogisticRegression())])
    before = model.fit(RAW, Y).predict_proba(RAW)
    with pytest.raises(ValueError, match="class"):
        model.fit(RAW.assign(pay=RAW["pay"] * 9), 0 * Y)
    assert (model.predict_proba(RAW) == before).all()


def test_estimator_checks(routing):
    assert_passes_checks(
        FairPipeline([("scale", StandardScaler()), ("clf", LogisticRegression())]),
        {
            "check_estimators_overwrite_params": "As in Pipeline, the steps are both "
            "parameters and fitted state.",
            **dict.fromkeys(
                [
                    f"check_sample_weight_equivalence_on_{x}_data"
                    for x in ("dense", "sparse")
                ],
                "The scaler's moments are unweighted unless it requests the weights.",
            ),
        },
    )


def test_groups_that_the_pipeline_makes_may_be_repeated_but_not_contradicted():
    steps = [("encode", encoder()), ("spy", Spy())]
    model = FairPipeline(steps, sensitive_columns=["sex"])
    model.fit(RAW, Y, sensitive_features=RAW["sex"] == "f")
    assert model[-1].data_.groups.labels == ["f", "m"]
    with pytest.raises(ValueError, match="one or the other"):
        model.fit(RAW, Y, sensitive_features=RAW[["sex", "town"]])


def test_a_wrapper_gives_a_pipeline_nothing_that_it_makes_itself():
    steps = [("encode", encoder()), ("spy", Spy())]
    inner = FairPipeline(
        steps, sensitive_columns=["sex"], counterfactuals=ColumnSwap(["sex"])
    )
    side = {"sensitive_features": RAW["town"], "X_counterfactual": RAW}
    assert not fit_keywords(inner, **side)
    assert fit_keywords(FairPipeline(steps), **side).keys() == side.keys()


@pytest.mark.filterwarnings("error:.*nothing uses it")
def test_a_step_may_name_the_pipelines_columns_too():
    trees = FairBoostingClassifier(["sex"], n_estimators=10, learning_rate=0.5)
    expected = clone(trees).fit(RAW, Y).predict_proba(RAW)
    model = FairPipeline([("trees", trees)], sensitive_columns="sex").fit(RAW, Y)
    assert_allclose(model.predict_proba(RAW), expected)
    model.set_params(sensitive_columns=["town"]).fit(RAW, Y)  # both are protected
    assert not np.allclose(model.predict_proba(RAW), expected)


@pytest.mark.parametrize(
    "make", [make_worst_group_accuracy_scorer, make_group_true_negative_rate_scorer]
)
def test_a_scorer_takes_the_groups_that_the_pipeline_names(make):
    steps = [("encode", encoder()), ("spy", Spy())]
    model = FairPipeline(steps, sensitive_columns=["sex"]).fit(RAW, Y)
    assert make()(model, RAW, Y) == make(sensitive_columns=["sex"])(model, RAW, Y)


def test_a_wrapper_weights_the_same_steps_in_a_pipeline_as_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 2))
    y, side = X[:, 0] > 0, {"X_target": 2 * X, "sample_weight": np.exp(X[:, 1])}
    alone = CORALClassifier(make_pipeline(StandardScaler(), LogisticRegression()))
    with config_context(enable_metadata_routing=False):
        inside = FairPipeline([("clf", clone(alone))]).fit(X, y, **side)
        alone.fit(X, y, **side)
    assert_allclose(inside.predict_proba(X), alone.predict_proba(X))


def test_a_step_does_not_get_one_keyword_twice(routing):
    spy = Spy().set_fit_request(X_target="deployed") if routing else Spy()
    model = FairPipeline([("encode", encoder()), ("spy", spy)])
    own = {"deployed" if routing else "spy__X_target": RAW[:5]}
    with pytest.raises(ValueError, match="X_target"):
        model.fit(RAW, Y, X_target=RAW, **own)


@pytest.mark.parametrize("wrap", [clone, lambda model: GridSearchCV(model, {}, cv=2)])
def test_a_nested_pipeline_gets_only_rows_that_it_preprocesses(wrap):
    steps = [("encode", encoder()), ("spy", Spy())]
    assert not fit_keywords(wrap(Pipeline(steps)), X_target=RAW)
    with pytest.raises(ValueError, match="must be a FairPipeline too"):
        FairPipeline([("inner", wrap(Pipeline(steps)))]).fit(RAW, Y, X_target=RAW)
    for inner in FairPipeline(steps), Pipeline(steps, transform_input=["X_target"]):
        FairPipeline([("inner", wrap(inner))]).fit(RAW, Y, X_target=RAW)
        assert_allclose(Spy.seen[-1].targets[0], Spy.seen[-1].X)


def test_a_users_own_estimator_gets_side_data_in_a_nested_pipeline_too():
    class Own(BaseEstimator):
        def fit(self, X, y, X_target=None):
            self.rows_ = X, X_target[0]
            return self

    inner = FairPipeline([("scale", StandardScaler()), ("own", Own())])
    FairPipeline([("encode", encoder()), ("inner", inner)]).fit(RAW, Y, X_target=RAW)
    assert_allclose(*inner[-1].rows_)


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
@config_context(enable_metadata_routing=False)
def test_a_cross_fitted_step_keeps_pairs_beside_strings_and_gaps(output):
    class Keeper(BaseEstimator):
        def fit(self, X, y, X_counterfactual=None):
            self.rows_ = np.asarray(X), np.asarray(X_counterfactual.values)
            return self

    if output == "polars":
        pytest.importorskip("sklearn", minversion="1.8")  # reads the frames of polars 2
    raw = RAW.assign(pay=RAW["pay"].mask(RAW["pay"] > 6000))
    raw = pl.DataFrame(raw.to_dict("list")) if output == "polars" else raw
    step = make_column_transformer((TargetEncoder(), ["town"]), remainder="passthrough")
    steps = [("encode", step.set_output(transform=output)), ("keep", Keeper())]
    model = FairPipeline(steps, counterfactuals=ColumnSwap(["sex"])).fit(raw, Y)
    rows, variants = model[-1].rows_
    assert_allclose(variants[:, :2].astype(float), rows[:, :2].astype(float), rtol=0)
    assert (variants[:, 2] != rows[:, 2]).all()


def test_a_frozen_search_takes_no_weights():
    search = GridSearchCV(LogisticRegression(), {}, cv=2).fit(RAW[["pay"]], Y)
    assert not fit_keywords(FrozenEstimator(search), sample_weight=Y)
