import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

from sklearn_fairda.model_selection import (
    make_confidence_scorer,
    make_importance_weighted_scorer,
)

SCORERS = [make_importance_weighted_scorer, make_confidence_scorer]


def shifted(n=4000, seed=0):
    """The target lies nearer the boundary, where the labels are noisy."""
    rng = np.random.default_rng(seed)
    X, X_target = rng.normal([1.2, 0], size=(n, 2)), rng.normal(size=(n, 2))
    y, y_target = (1 * (rng.random(n) < expit(2 * Z[:, 0])) for Z in (X, X_target))
    return X, y, X_target, y_target


@pytest.mark.parametrize("make", SCORERS)
@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()])
def test_estimates_are_nearer_to_target_accuracy_than_validation_is(make, model):
    model.fit(*shifted(seed=1)[:2])
    X, y, X_target, y_target = shifted()
    truth = model.score(X_target, y_target)
    optimism = model.score(X, y) - truth
    assert optimism > 0.05
    # Weighting is consistent under this shift; thresholded confidence is a heuristic.
    allowed = 0.025 if make is make_importance_weighted_scorer else optimism
    assert make(X_target)(model, X, y) == pytest.approx(truth, abs=allowed)


def test_confidence_is_the_share_above_the_threshold_that_gives_accuracy():
    X, y, X_target, _ = shifted(500)
    model = LogisticRegression().fit(X, y)
    source, target = (model.predict_proba(Z).max(axis=1) for Z in (X, X_target))
    (threshold,) = [t for t in source if np.mean(source >= t) == model.score(X, y)]
    assert make_confidence_scorer(X_target)(model, X, y) == np.mean(target >= threshold)


def test_weights_are_the_density_ratio_of_two_gaussians():
    X, y, X_target, _ = shifted()
    seen = {}

    def spy(estimator, X, y, sample_weight):
        seen["weights"] = sample_weight
        return 0.0

    model = DummyClassifier().fit(X, y)  # it uses no column, and the shift still counts
    for power in (1, 0.5):
        make_importance_weighted_scorer(X_target, spy, flattening=power)(model, X, y)
        ratio = np.exp(-1.2 * X[:, 0]) ** power
        assert np.median(np.abs(np.log(seen["weights"] / ratio * ratio.mean()))) < 0.06


def test_weighting_changes_the_choice_of_a_regressor_for_the_better():
    rng = np.random.default_rng(0)
    X, X_target = rng.normal(size=(3000, 1)), rng.normal(1.5, 0.3, size=(3000, 1))
    y = np.sin(2 * X[:, 0])
    near, far = (
        LinearRegression().fit(X[rows], y[rows])
        for rows in (np.abs(X[:, 0] - 1.5) < 0.6, slice(None))
    )
    scorer = make_importance_weighted_scorer(
        X_target,
        "neg_mean_squared_error",
        domain_classifier=HistGradientBoostingClassifier(max_iter=30, max_depth=3),
    )
    assert near.score(X, y) < far.score(X, y)
    assert scorer(near, X, y) > scorer(far, X, y)


def test_confidence_gives_validation_accuracy_without_a_shift_even_with_ties():
    X, y, X_target, _ = shifted(500)
    for model in (LogisticRegression().fit(X, y), DummyClassifier().fit(X, y)):
        assert make_confidence_scorer(X)(model, X, y) == pytest.approx(
            model.score(X, y)
        )
    model = LogisticRegression().fit(X, y)
    assert make_confidence_scorer(X)(model, X, 1 - model.predict(X)) == 0
    each = [make_confidence_scorer(rows)(model, X, y) for rows in (X, X_target)]
    assert make_confidence_scorer((X, X_target))(model, X, y) == np.mean(each)


@pytest.mark.parametrize("make", SCORERS)
@pytest.mark.parametrize("routing", [False, True])
def test_scrambled_target_labels_change_nothing_in_a_search_on_raw_frames(
    make, routing
):
    X, y, X_target, y_target = shifted(150)

    def frame(rows, labels):
        kind = np.where(rows[:, 1] > 0, "up", "down")
        return pd.DataFrame({"u": rows[:, 0], "kind": kind, "label": labels})

    # The labels stand in the frames, so a scorer that read raw columns would leak.
    prepare = make_column_transformer(
        (OneHotEncoder(), ["kind"]), ("passthrough", ["u"])
    )
    scores = []
    for labels in (y_target, np.random.default_rng(0).permutation(y_target)):
        scorer = pickle.loads(pickle.dumps(make(frame(X_target, labels))))
        search = GridSearchCV(
            make_pipeline(prepare, LogisticRegression()),
            {"logisticregression__C": [1e-4, 1]},
            scoring={"target": scorer, "source": "accuracy"},
            refit="target",
            cv=2,
            error_score="raise",
        )
        with config_context(enable_metadata_routing=routing):
            scores.append(search.fit(frame(X, y), y).cv_results_["mean_test_target"])
    assert np.isfinite(scores).all()
    assert np.array_equal(*scores)


def test_sparse_rows_give_the_dense_result():
    X, y, X_target, _ = shifted(300)
    model = LogisticRegression().fit(X, y)
    for make in SCORERS:
        got = make(sparse.csr_array(X_target))(model, sparse.csr_array(X), y)
        assert got == pytest.approx(make(X_target)(model, X, y), abs=1e-3)


def test_domains_that_do_not_overlap_bring_a_warning():
    X, y, X_target, _ = shifted(100)
    X[0] = [5, 5]
    with pytest.warns(UserWarning, match="effective rows"):
        make_importance_weighted_scorer(X_target + 6)(LinearSVC().fit(X, y), X, y)


def test_bad_arguments_are_named():
    X, y, X_target, _ = shifted(50)
    for make in SCORERS:
        with pytest.raises(ValueError, match="X_target must hold at least"):
            make(None)
    for bad in ({"flattening": 2}, {"domain_classifier": LinearSVC()}, {"scoring": 3}):
        with pytest.raises(ValueError, match=f"{next(iter(bad))} must"):
            make_importance_weighted_scorer(X_target, **bad)
    with pytest.raises(ValueError, match="X_target has 1 features"):
        make_importance_weighted_scorer(X_target[:, :1])(LinearSVC().fit(X, y), X, y)
    with pytest.raises(ValueError, match="needs the labels y"):
        make_confidence_scorer(X_target)(LinearSVC().fit(X, y), X)
    with pytest.raises(AttributeError, match="predict_proba or decision_function"):
        make_confidence_scorer(X_target)(DecisionTreeRegressor().fit(X, y), X, y)


def test_far_domains_with_even_weights_bring_a_warning_too():
    X, y, X_target, _ = shifted(300)
    with pytest.warns(UserWarning, match="hardly overlaps"):
        make_importance_weighted_scorer(X_target + 100)(LinearSVC().fit(X, y), X, y)


@pytest.mark.filterwarnings("error::UserWarning")
def test_rare_levels_do_not_take_all_the_weight(real_data):
    table = real_data.read_table("acs_income_co_ne").sample(frac=1, random_state=1)
    y, state = table.pop("income_over_50k"), table.pop("state")
    moved = state == state.value_counts().idxmin()
    X, y, X_target = table[~moved][:6000], y[~moved][:6000], table[moved][:2000]
    prepare = make_column_transformer(
        (StandardScaler(), ["AGEP", "WKHP"]),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    model = make_pipeline(prepare, LogisticRegression(max_iter=300))
    scorer = make_importance_weighted_scorer(X_target)
    scores = cross_val_score(model, X, y, scoring=scorer, error_score="raise")
    assert scores == pytest.approx([0.76] * 5, abs=0.06)


@pytest.mark.parametrize("library", [pd, pl, None])
def test_a_model_on_a_raw_table_is_weighted_by_its_levels_and_gaps(library):
    def table(share, seed):
        hard = np.random.default_rng(seed).random(2000) < share
        x = np.where(hard, np.nan, np.arange(2000) % 2)
        columns = {"kind": np.where(hard, "hard", "easy"), "x": x}
        return library.DataFrame(columns) if library else np.column_stack([x, x])

    X, y, X_target = table(0.2, 0), np.arange(2000) % 2, table(0.8, 1)
    model = HistGradientBoostingClassifier(max_iter=5, categorical_features=[0])
    model.fit(X, y)
    assert model.score(X, y) == pytest.approx(0.9, abs=0.03)
    score = make_importance_weighted_scorer(X_target)(model, X, y)
    assert score == pytest.approx(0.6, abs=0.04)
