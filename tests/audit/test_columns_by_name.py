"""Evidence is about the user's columns, whatever a pipeline does with them."""

import itertools
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from sklearn_fairda import LaplacianFairClassifier
from sklearn_fairda._utils.logistic import logistic_regression
from sklearn_fairda.audit import audit_individual_fairness as audit
from sklearn_fairda.audit import certify_individual_fairness as certify
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import (
    CounterfactualMetric,
    MahalanobisMetric,
    ProtectedAttributeMetric,
    SubspaceMetric,
)
from sklearn_fairda.metrics import lipschitz_ratio
from tests.tables import needs_sklearn_for_polars

from .problems import encoder, fit_quietly, loans


def numeric_loans():
    X, y = loans()
    male = 1 * (X["sex"] == "m")
    return pd.DataFrame({"male": male, "age": X["age"], "k": X["income"] / 1000}), y


def flips_with(model, X, **cells):
    return model.predict(X) != model.predict(X.assign(**cells))


def male_last(output="default"):
    scale = (pre.StandardScaler(), ["age", "k"])
    names = {"remainder": "passthrough", "verbose_feature_names_out": False}
    return make_column_transformer(scale, **names).set_output(transform=output)


WRAPPERS = {
    "plain": lambda X, y: make_pipeline(male_last(), LogisticRegression()),
    "frames": lambda X, y: make_pipeline(male_last("pandas"), LogisticRegression()),
    "nested": lambda X, y: make_pipeline(
        make_pipeline(male_last(), "passthrough"),
        make_pipeline(pre.MinMaxScaler(), logistic_regression(100)),
    ),
    "frozen": lambda X, y: make_pipeline(
        FrozenEstimator(male_last().fit(X)), LogisticRegression()
    ),
    "search": lambda X, y: GridSearchCV(WRAPPERS["plain"](X, y), {}, cv=2),
    "scaled frames": lambda X, y: make_pipeline(
        pre.StandardScaler().set_output(transform="pandas"), LogisticRegression()
    ),
    "scaled": lambda X, y: make_pipeline(pre.StandardScaler(), LogisticRegression()),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("order", [["male", "age", "k"], ["k", "male", "age"]])
@pytest.mark.parametrize("name", WRAPPERS)
def test_a_metric_of_the_raw_frame_is_about_its_columns(name, order):
    X, y = numeric_loans()
    model = WRAPPERS[name](X, y).fit(X, y)
    other = X.assign(male=1 - X["male"])
    metric = CounterfactualMetric(1).fit(X[order], X_counterfactual=other[order])
    flips = flips_with(model, X, male=other["male"])
    # Where a later frame has the same names, the user says which is meant.
    stated = {
        "fair_metric": metric,
        "metric_input": "X" if "frames" in name else "auto",
    }
    result = certify(model, X, eps=0, reach=1, **stated)
    assert flips.sum() > 50 and result.certified.sum() > 50
    assert not result.certified[flips].any()
    assert (result.refuted == flips).all()
    assert result.covered == pytest.approx({"male": 1, "age": 0, "k": 0}, abs=1e-9)

    ratio = lipschitz_ratio(model, X, other, **stated)
    assert ratio.n_twins == ratio.n_twins_differing == len(X)
    free = audit(model, X, y, attack_steps=8, distance_weight=0.5, **stated).free
    assert free.rejected
    assert free.attacked_table[["age", "k"]].equals(X[["age", "k"]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["plain", "frames", "scaled frames", "scaled"])
@pytest.mark.parametrize("raw", [False, True])
def test_where_two_places_match_the_user_is_asked_and_obeyed(name, raw):
    X, y = numeric_loans()
    model = WRAPPERS[name](X, y).fit(X[:200], y[:200])
    other = X.assign(male=1 - X["male"])
    rows, variants = (each[:200] for each in (X, other))
    prepare = pd.DataFrame.to_numpy if raw else model[0].transform
    metric = CounterfactualMetric(1, standardize=False).fit(
        prepare(rows), X_counterfactual=prepare(variants)
    )
    settings = {"fair_metric": metric, "eps": 0, "reach": 0.5}
    with pytest.raises(ValueError, match="X or the input of Log.* metric_input='X'"):
        certify(model, X[200:], **settings)
    place = "X" if raw else "last_step"
    result = certify(model, X[200:], metric_input=place, **settings)
    unit = rows["male"].std(ddof=0) if "scaled" in name and not raw else 1
    assert result.covered == pytest.approx(
        {"male": unit / 2, "age": 0, "k": 0}, abs=1e-9
    )


def test_a_metric_of_other_columns_is_refused():
    X, y = numeric_loans()
    model = WRAPPERS["plain"](X, y).fit(X, y)
    foreign = MahalanobisMetric().fit(X.rename(columns={"k": "pay"}))
    for call in (
        lambda: certify(model, X, fair_metric=foreign, eps=0, reach=1),
        lambda: audit(model, X, y, fair_metric=foreign),
        lambda: lipschitz_ratio(model, X, fair_metric=foreign),
    ):
        with pytest.raises(ValueError, match=r"lacks \['k'\] and adds \['pay'\]"):
            call()
    settings = {"eps": 0, "reach": 1, "metric_input": "last_step"}
    with pytest.raises(ValueError, match="the metric has another order"):
        certify(model, X, fair_metric=MahalanobisMetric().fit(X), **settings)
    with pytest.raises(ValueError, match="metric_input must be"):
        lipschitz_ratio(model, X, metric_input="features")
    with pytest.raises(ValueError, match="metric_input would not be used"):
        certify(model, X, changes={"male": "any"}, metric_input="X")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", WRAPPERS)
def test_an_unfitted_metric_describes_the_rows_that_were_passed(name):
    X, y = numeric_loans()
    model = WRAPPERS[name](X, y).fit(X, y)
    by_name = pd.DataFrame({"k": [0], "male": [1], "age": [0]})
    for directions in ([[1, 0, 0]], by_name):
        metric = SubspaceMetric(directions)
        result = certify(model, X, fair_metric=metric, eps=0, reach=1)
        assert result.covered == pytest.approx({"male": 1, "age": 0, "k": 0}, abs=1e-9)


@pytest.mark.parametrize(
    "metric",
    [SubspaceMetric(np.eye(7)[5:]), ProtectedAttributeMetric(["onehotencoder__sex_m"])],
)
def test_an_unfitted_metric_of_later_features_is_told_how_to_say_so(metric):
    X, y = loans()
    prepare = encoder().set_params(onehotencoder__sparse_output=False)
    model = make_pipeline(prepare.set_output(transform="pandas"), LogisticRegression())
    model.fit(X, y)
    with pytest.raises(ValueError, match="pass metric_input='last_step'"):
        lipschitz_ratio(model, X, fair_metric=metric)
    stated = lipschitz_ratio(model, X, fair_metric=metric, metric_input="last_step")
    fitted = clone(metric).fit(prepare.transform(X))  # only one place has its names
    assert_allclose(lipschitz_ratio(model, X, fair_metric=fitted).ratios, stated.ratios)


def test_a_metric_without_names_is_not_matched_to_columns_in_another_order():
    X, y = numeric_loans()
    model = LogisticRegression().fit(X[["k", "age", "male"]], y)
    settings = {"eps": 0, "reach": 1}
    settings["fair_metric"] = SubspaceMetric([[1, 0, 0]]).fit(X.to_numpy())
    with pytest.raises(ValueError, match="metric_input='X'"):
        certify(model, X, **settings)
    for place, column in {"X": "male", "last_step": "k"}.items():
        covered = certify(model, X, metric_input=place, **settings).covered
        assert covered == pytest.approx(dict.fromkeys(X, 0) | {column: 1})


def test_a_step_and_its_own_metric_are_known_by_identity():
    X, y = numeric_loans()
    free = SubspaceMetric([[1, 0, 0]])
    stepped = make_pipeline(pre.StandardScaler(), clone(free), SVC()).fit(X, y)
    graph = LaplacianFairClassifier(fair_metric=free)
    holding = make_pipeline(pre.StandardScaler(), graph).fit(X, y)
    for model, metric in ((stepped, stepped[1]), (holding, graph.fair_metric_)):
        result = certify(model, X, fair_metric=metric, eps=0, reach=0.5)
        assert_allclose(result.covered["male"], X["male"].std(ddof=0) / 2)


def test_on_texts_an_unfitted_metric_describes_the_features():
    texts, variants = ["he flies", "he bakes"], ["she flies", "she bakes"]
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    model.fit(texts + variants, [1, 1, 0, 1])
    ratio = lipschitz_ratio(model, texts, variants, fair_metric=CounterfactualMetric(1))
    assert ratio.n_twins == ratio.n_twins_differing == 2
    with pytest.raises(ValueError, match="X is no table"):
        lipschitz_ratio(model, texts, metric_input="X")

    X = pd.DataFrame({"text": [f"note {i}" for i in range(40)], "age": range(40)})
    words = make_column_transformer(
        (CountVectorizer(), "text"), remainder="passthrough"
    )
    model = make_pipeline(words, LogisticRegression()).fit(X, X["age"] > 20)
    with pytest.raises(ValueError, match="'text' of X, .* metric_input='last_step'"):
        lipschitz_ratio(model, X)
    assert lipschitz_ratio(model, X, metric_input="last_step").max > 0


def test_a_scaled_reach_is_repeated_in_the_users_units():
    X, y = numeric_loans()
    model = WRAPPERS["scaled"](X, y).fit(X, y)
    with pytest.warns(UserWarning, match="reach=1 does not cover a change of male"):
        result = certify(
            model,
            X,
            fair_metric=SubspaceMetric([[1, 0, 0]]),
            metric_input="last_step",
            eps=0,
            reach=1,
        )
    assert_allclose(result.covered["male"], X["male"].std(ddof=0))
    assert "male by up to 0.49" in repr(result)
    assert "less than the 1 between its two values" in repr(result)
    stated = certify(model, X, changes={"male": "any"})
    assert (stated.certified == ~flips_with(model, X, male=1 - X["male"])).all()


def test_on_compas_no_row_that_flips_with_sex_is_certified(real_data):
    raw = real_data.read_table("compas")
    raw = raw[raw["days_b_screening_arrest"].abs() <= 30]
    numbers = ["juv_misd_count", "age", "priors_count"]
    X = raw.assign(male=1 * (raw["sex"] == "Male"))[["male", *numbers]]
    scale = make_column_transformer(
        (pre.StandardScaler(), numbers), remainder="passthrough"
    )
    model = make_pipeline(scale, LogisticRegression()).fit(X, raw["two_year_recid"])
    metric = CounterfactualMetric(1).fit(X, X_counterfactual=ColumnSwap(["male"]))
    flips = flips_with(model, X, male=1 - X["male"])
    result = certify(model, X, fair_metric=metric, eps=0, reach=1)
    assert flips.sum() > 500 and result.certified.mean() > 0.5
    assert not result.certified[flips].any()


@pytest.mark.parametrize("offset", [1e4, 1e5, 1e6])
def test_the_rounding_allowance_follows_the_size_of_the_terms(offset):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(3000, 2))
    X, y = np.float32(offset + noise), noise @ [1, -1] + rng.normal(size=3000) > 0
    model = LinearDiscriminantAnalysis().fit(X, y)
    result = certify(model, X, fair_metric=None, eps=0.01, reach=0)
    for angle in np.linspace(0, 2 * np.pi, 64):
        moved = np.float32(X + 0.1 * np.array([np.cos(angle), np.sin(angle)]))
        assert (model.predict(moved) == model.predict(X))[result.certified].all()
    assert result.certified.mean() > (0.5 if offset < 1e6 else 0.05)
    exact = LinearDiscriminantAnalysis().fit(np.float64(X), y)
    result = certify(exact, np.float64(X), fair_metric=None, eps=0.01, reach=0)
    assert (result.certified != result.refuted).all()


NUMBER_STEPS = {
    "none": lambda: "passthrough",
    "standard": pre.StandardScaler,
    "minmax": pre.MinMaxScaler,
    "rotated": lambda: make_pipeline(pre.RobustScaler(), PCA()),
    "clipped": lambda: pre.MinMaxScaler(clip=True),
    "sine": lambda: pre.FunctionTransformer(np.sin),
}
CODE_STEPS = {
    "one-hot": pre.OneHotEncoder(),
    "dropped level": pre.OneHotEncoder(drop="first"),
    "ordinal": pre.OrdinalEncoder(),
}
MODELS = {
    "lda": LinearDiscriminantAnalysis(),
    "svc": SVC(),
    "network": MLPClassifier((6, 4), solver="lbfgs", max_iter=15, random_state=0),
    "tree": DecisionTreeClassifier(max_depth=4, random_state=0),
}


@settings(max_examples=60, phases=[Phase.generate])
@given(
    seed=st.integers(0, 1000),
    numbers=st.sampled_from(list(NUMBER_STEPS)),
    codes=st.sampled_from(list(CODE_STEPS)),
    model=st.sampled_from(list(MODELS)),
    dtype=st.sampled_from([np.float32, np.float64]),
    offset=st.sampled_from([0, 100, 1e5]),
    levels=st.sampled_from([("a", "b", "c"), (0, 1), (3, 7, 8)]),
    container=st.sampled_from([pd.DataFrame, pl.DataFrame]),
    by_metric=st.booleans(),
)
def test_brute_force_flips_no_certified_row(
    seed, numbers, codes, model, dtype, offset, levels, container, by_metric
):
    needs_sklearn_for_polars()
    rng, n = np.random.default_rng(seed), 60
    group, noise = rng.integers(len(levels), size=n), rng.normal(size=(2, n))
    y = noise[0] - noise[1] + (group == 1) + rng.normal(size=n) / 2 > 0.3
    cells = {
        "group": np.array(levels)[group],
        "age": dtype(offset + np.round(4 * noise[0])),
        "pay": dtype(offset + noise[1]),
    }
    order = rng.permutation(list(cells)).tolist()

    def table(**changed):
        return container({name: (cells | changed)[name] for name in order})

    parts = [(NUMBER_STEPS[numbers](), ["pay", "age"]), (CODE_STEPS[codes], ["group"])]
    prepare = make_column_transformer(
        *parts[:: rng.choice([1, -1])], sparse_threshold=0
    )
    X = table()
    pipeline = fit_quietly(clone(make_pipeline(prepare, MODELS[model])), X, y)
    neighbourhood = {"changes": {"group": "any", "age": 2}}
    if by_metric:
        axes = pd.DataFrame(np.eye(3)[:2], columns=list(cells))
        neighbourhood = {"fair_metric": SubspaceMetric(axes), "eps": 0.01, "reach": 2}
    is_bounded = model != "tree" and numbers not in ("clipped", "sine")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = certify(pipeline, X, **neighbourhood)
    except ValueError as error:
        assert "cannot be certified" in str(error)
        assert by_metric and (not is_bounded or levels == (3, 7, 8))
        return

    steps = np.linspace(-1, 1, 9 if is_bounded else 5)
    if by_metric:  # what the certificate says that it covers, one column at a time
        groups = result.covered["group"] if levels != (0, 1) else levels
        tried = [{"group": np.full(n, level)} for level in groups]
        for name, step in itertools.product(("age", "pay"), steps):
            tried.append({name: dtype(cells[name] + step * result.covered[name])})
        assert len(groups) == len(levels)
    else:
        tried = [
            {"group": np.full(n, level), "age": dtype(cells["age"] + 2 * step)}
            for level, step in itertools.product(levels, steps)
        ]
    changed = {k: np.concatenate([(cells | t)[k] for t in tried]) for k in cells}
    labels = pipeline.predict(X)
    flips = (pipeline.predict(table(**changed)).reshape(-1, n) != labels).any(axis=0)
    assert not result.certified[flips].any()
    assert not (result.certified & result.refuted).any()
    if not by_metric and result.refuted.any():
        assert (
            pipeline.predict(result.counterexamples) != labels[result.refuted]
        ).all()
    if not by_metric and model in ("lda", "tree") and offset == 0:
        assert np.mean(result.certified == ~flips) > 0.95


def test_a_column_that_a_step_bends_is_named():
    X, y = loans()
    bend = make_column_transformer(
        (pre.Normalizer(), ["income", "age"]),
        (pre.OneHotEncoder(), ["sex", "region"]),
    )
    model = make_pipeline(bend, LogisticRegression()).fit(X, y)
    metric = ProtectedAttributeMetric(["sex"])
    with pytest.raises(ValueError, match="column 'age', and Normalizer is not linear"):
        certify(model, X, fair_metric=metric, eps=0.1, reach=2)
    with pytest.raises(ValueError, match="'income' by up to 50 .* Normalizer is not"):
        certify(model, X, changes={"income": 50})


@pytest.mark.parametrize("kind", ["pipeline", "metric step"])
def test_a_metric_on_a_raw_frame_certifies_valid_rows(kind):
    X, y = loans()
    X.iloc[::7, 3] = np.nan
    first = encoder() if kind == "pipeline" else ProtectedAttributeMetric(["region"])
    model = make_pipeline(first, LogisticRegression()).fit(X, y)
    metric = SubspaceMetric([[1, 0, 0, 0]]).fit(X)
    result = certify(model, X, fair_metric=metric, eps=0, reach=np.sqrt(2))
    flips = flips_with(model, X, sex=X["sex"].map({"f": "m", "m": "f"}))
    assert (result.refuted == flips).all() and result.certified.mean() > 0.1
    assert not result.certified[flips].any()
    assert result.covered["sex"] == ["f", "m"] and result.covered["region"] == []
    assert result.counterexamples.dtypes.equals(X.dtypes)
    assert result.counterexamples.drop(columns="sex").equals(
        X[flips].drop(columns="sex")
    )


def test_cells_that_the_metric_never_saw_are_not_certified():
    X, y = loans()
    model = make_pipeline(encoder(), LogisticRegression()).fit(X, y)
    west = (X["region"] == "west").to_numpy()
    metric = ProtectedAttributeMetric(["region"]).fit(X[~west])
    with (
        pytest.warns(UserWarning, match="'region' has a missing value or a level"),
        pytest.warns(UserWarning, match="saw only the level"),
    ):
        result = certify(model, X, fair_metric=metric, eps=0, reach=1.5)
    assert result.certified[~west].any() and not result.certified[west].any()
    women, metric = X[X["sex"] == "f"], ProtectedAttributeMetric(["sex"])
    with pytest.warns(UserWarning, match=r"only the level\(s\) \['f'\] of .* 'sex'"):
        certify(model, women, fair_metric=metric, eps=0, reach=1.5)
