import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from sklearn_fairda import AdaptiveClassifier, AdaptiveRegressor
from sklearn_fairda.exceptions import DegenerateModelWarning, MissingSideDataWarning
from sklearn_fairda.pipeline import FairPipeline
from tests.checks import assert_passes_checks, supplied
from tests.shift.shifts import blobs, loans, remeasured, table_model

EVEN, THIRDS = [0.5, 0.5], [0.3, 0.3, 0.4]
CORRECTIONS = ["auto", "update", "class_shares", "reweight", "align", "none"]


def adapt(estimator=None, correction="auto"):
    estimator = LogisticRegression() if estimator is None else estimator
    return AdaptiveClassifier(estimator, correction=correction, random_state=0)


@pytest.mark.filterwarnings("ignore:.*got no labeled_target")
@pytest.mark.parametrize(
    "cls, inner, correction",
    [
        (AdaptiveClassifier, LogisticRegression(), "auto"),
        (AdaptiveRegressor, Ridge(), "reweight"),
    ],
)
def test_estimator_checks(cls, inner, correction):
    assert_passes_checks(supplied(cls, "X_target")(inner, correction=correction))


def test_without_labels_auto_is_the_plain_model():
    X, y = load_digits(return_X_y=True)
    X, y, target = X[:300] / 16, y[:300], X[300:][y[300:] < 3] / 16 + 0.2
    with pytest.warns(MissingSideDataWarning, match="labeled_target.*named correction"):
        model = adapt().fit(X, y, X_target=target)
    assert model.correction_ == "none" and model.class_shares_ is None
    plain = LogisticRegression().fit(X, y)
    assert_array_equal(model.predict_proba(target), plain.predict_proba(target))


@pytest.mark.parametrize("correction", CORRECTIONS)
def test_weights_are_repeated_rows(correction):
    (X, y), (target, truth) = blobs(150, EVEN, 0, 1), blobs(150, [0.8, 0.2], 1, 1)
    weights = np.random.default_rng(0).integers(3, size=150) + 3 * y
    side = {"X_target": target[20:], "labeled_target": (target[:20], truth[:20])}
    rows = np.repeat(np.arange(150), weights)[::-1]
    model = adapt(LogisticRegression(tol=1e-10), correction)
    weighted = model.fit(X, y, sample_weight=weights, **side).predict_proba(target)
    repeated = model.fit(X[rows], y[rows], **side).predict_proba(target)
    assert_allclose(weighted, repeated, atol=1e-4)


@pytest.mark.parametrize(
    "inner",
    [LogisticRegression(), LogisticRegression(class_weight={1: 5}), LinearSVC()],
)
def test_new_shares_give_bayes_rule(inner):
    X, y = blobs(1500, EVEN, 0, gap=1.3)
    target, _ = blobs(1500, [0.85, 0.15], 1, gap=1.3)
    model = adapt(inner, "class_shares").fit(X, y, X_target=target)
    assert_allclose(model.class_shares_, [0.85, 0.15], atol=0.04)
    log_odds = 1.3 * (target[:, 1] - target[:, 0]) + np.log(0.15 / 0.85)
    assert np.abs(model.decision_function(target) - log_odds).mean() < 0.35
    assert hasattr(model, "predict_proba") == hasattr(inner, "predict_proba")


@pytest.mark.parametrize("shares", [EVEN, THIRDS])
@pytest.mark.parametrize("kind", ["linear", "no weights", "frozen"])
def test_remeasured_columns_are_aligned(kind, shares):
    (X, y), (target, truth) = blobs(500, shares, 0), blobs(800, shares, 1)
    inner = {
        "linear": LogisticRegression(),
        "no weights": KNeighborsClassifier(15),
        "frozen": FrozenEstimator(LogisticRegression().fit(*blobs(300, shares, 2))),
    }[kind]
    seen, new = np.split(remeasured(target), 2)
    model = adapt(inner, "align").fit(X, y, X_target=seen)
    assert inner.fit(X, y).score(new, truth[400:]) < 0.7
    assert model.score(new, truth[400:]) > inner.score(target[400:], truth[400:]) - 0.03
    if kind == "frozen":
        assert model.estimator_ is inner


def test_weights_mend_a_line_through_a_curve():
    rng = np.random.default_rng(0)
    X, target = rng.normal(0, 1, (500, 3)), rng.normal(0.7, 0.7, (500, 3))
    y, truth = (x[:, 0] ** 2 + x[:, 1] for x in (X, target))
    model = AdaptiveRegressor(Ridge(), correction="reweight", random_state=0)
    model.fit(X, y, X_target=target)
    assert model.score(target, truth) > Ridge().fit(X, y).score(target, truth) + 0.2


def test_regressor_reads_another_instrument():
    X, target = blobs(400, THIRDS, 0)[0], blobs(400, THIRDS, 1)[0]
    y, truth = X @ np.arange(6), target @ np.arange(6)
    frozen = FrozenEstimator(Ridge().fit(X, y))
    model = AdaptiveRegressor(frozen, correction="align")
    model.fit(X, y, X_target=remeasured(target))
    assert model.score(remeasured(target), truth) > 0.98


def test_the_labels_choose_between_shifts_with_the_same_rows():
    (X, y), (target, remeasured_truth) = blobs(400, EVEN, 0), blobs(460, EVEN, 1)
    target += [4, 1.5, 3, 0, 0, 0]
    same_rule = (target[:, 0] < target[:, 1]).astype(int)
    for truth, is_aligned in (remeasured_truth, True), (same_rule, False):
        few = target[:60], truth[:60]
        model = adapt().fit(X, y, X_target=target[60:], labeled_target=few)
        assert (model.correction_weights_["align"] > 0.5) == is_aligned
        losses = model.target_losses_
        assert (losses["align"] < losses["none"]) == is_aligned
        assert model.score(target[60:], truth[60:]) > 0.9

    pooled = adapt(correction="none").fit(
        X, y, labeled_target=(few[0][:30], truth[:30])
    )
    weights = np.repeat([1, 10], [400, 30])
    expected = LogisticRegression().fit(
        np.r_[X, few[0][:30]], np.r_[y, truth[:30]], weights
    )
    assert_allclose(pooled.estimator_.coef_, expected.coef_)


@pytest.mark.filterwarnings("ignore:X_target hardly overlaps")
@pytest.mark.parametrize("correction", CORRECTIONS)
def test_raw_frames_batches_and_pickles(correction):
    (X, y), (target, truth) = loans(300, 0), loans(200, 1)
    target = target.assign(income=target["income"] + 8000)
    target["region"] = target["region"].cat.rename_categories({"w": "east"})
    copies = X.copy(), target.copy()
    trees = HistGradientBoostingClassifier(
        max_iter=10, categorical_features=["job", "region"]
    )
    for inner in (table_model(), trees):
        model = adapt(inner, correction)
        model.fit(X, y, X_target=target[12:], labeled_target=(target[:12], truth[:12]))
        assert model.score(target, truth) > 0.8
        stored = pickle.loads(pickle.dumps(model))
        alone = [stored.predict_proba(target[row : row + 1])[0] for row in range(3)]
        assert_allclose(alone, model.predict_proba(target)[:3])
    pd.testing.assert_frame_equal(X, copies[0])
    pd.testing.assert_frame_equal(target, copies[1])


def test_polars_gives_the_result_of_pandas():
    (X, y), (target, truth) = loans(300, 0), loans(200, 1)
    X, target = (each.drop(columns="region") for each in (X, target))
    target["income"] *= 100
    answers = []
    for form in (lambda rows: rows, lambda rows: pl.DataFrame(rows.to_dict("list"))):
        trees = HistGradientBoostingClassifier(
            max_iter=10, categorical_features=["job"]
        )
        model = adapt(trees, "align").fit(form(X), y, X_target=form(target))
        assert model.score(form(target), truth) > 0.9
        answers.append(model.predict_proba(form(target)))
    assert_allclose(*answers)


def test_an_encoder_that_refuses_new_levels_survives_the_folds():
    (X, y), (target, _) = loans(300, 0), loans(300, 1, share=0.9)
    X.iloc[0, 3] = "rare"
    model = adapt(table_model("error"), "class_shares").fit(X, y, X_target=target)
    assert model.class_shares_[1] == pytest.approx(0.9, abs=0.05)


def test_texts_and_sparse_rows_learn_the_targets_own_words():
    def reviews(own, seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=300)
        shared = [rng.choice([["bad", "good"][k], "item"], p=[0.6, 0.4]) for k in y]
        words = [" ".join(f"{own}{k}{n}" for n in rng.integers(8, size=4)) for k in y]
        return list(map(" ".join, zip(shared, words, strict=True))), y

    (X, y), (target, truth) = reviews("book", 0), reviews("pan", 1)
    vectorizer = TfidfVectorizer().fit(X + target)
    pipeline = make_pipeline(FrozenEstimator(vectorizer), LogisticRegression())
    assert pipeline.fit(X, y).score(target, truth) < 0.85
    model = adapt(pipeline, "align").fit(pd.Series(X), y, X_target=target)
    assert model.score(target, truth) > 0.95
    X, target = map(vectorizer.transform, (X, target))
    assert adapt(None, "align").fit(X, y, X_target=target).score(target, truth) > 0.95


@pytest.mark.filterwarnings("ignore:.*got no labeled_target")
@pytest.mark.parametrize("correction", CORRECTIONS)
def test_twenty_rows_and_a_missing_class(correction):
    (X, y), (target, truth) = blobs(300, THIRDS, 0), blobs(320, [0.5, 0.5, 0], 1)
    for side in (
        {"X_target": target[:20]},
        {"X_target": target[20:]},
        {"labeled_target": (target[:20], truth[:20])},
        {"X_target": target[:20], "labeled_target": (target[:1], truth[:1])},
    ):
        model = adapt(correction=correction).fit(X, y, **side)
        if correction != "align":  # which assumes that the class shares have not moved
            assert model.score(target, truth) > 0.85, list(side)
        assert model.predict_proba(target).shape == (320, 3)


def test_side_data_goes_through_a_search_and_a_pipeline():
    (X, y), (target, truth) = blobs(300, EVEN, 0), blobs(320, EVEN, 1)
    target = remeasured(target)
    pipeline = FairPipeline([("scale", StandardScaler()), ("clf", adapt())])
    search = GridSearchCV(
        pipeline, {"clf__estimator__C": [1]}, cv=2, error_score="raise"
    )
    search.fit(X, y, X_target=(target[20:],), labeled_target=(target[:20], truth[:20]))
    assert search.best_estimator_[-1].target_losses_
    assert search.score(target, truth) > 0.9


def test_warnings():
    X, y = blobs(100, EVEN, 0)
    with pytest.warns(MissingSideDataWarning, match="X_target"):
        adapt(correction="align").fit(X, y)
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    with pytest.warns(UserWarning, match="labeled_target is not used"):
        adapt(frozen, "none").fit(X, y, labeled_target=(X[:3], y[:3]))
    with pytest.warns(UserWarning, match="hardly overlaps"):
        adapt(correction="reweight").fit(X, y, X_target=X + 10)
    with pytest.warns(DegenerateModelWarning, match="only the class"):
        adapt(DummyClassifier(), "none").fit(X, y, X_target=X)
    with pytest.warns(DegenerateModelWarning, match="every row of the target"):
        adapt(correction="class_shares").fit(X, y, X_target=X + 9 * np.eye(6)[0])


def test_errors_name_the_argument_and_leave_no_model():
    X, y = blobs(100, EVEN, 0)
    frozen = FrozenEstimator(LogisticRegression().fit(*blobs(100, THIRDS, 0)))
    for model, side, message in [
        (adapt(correction="coral"), {}, "correction must be one of"),
        (adapt(Ridge()), {}, "estimator is a regressor.*AdaptiveRegressor"),
        (adapt(LogisticRegression), {}, "instance"),
        (adapt(frozen, "reweight"), {}, "cannot be frozen"),
        (adapt(frozen, "align"), {"X_target": X}, "rows of every class"),
        (adapt(KNeighborsClassifier()), {"sample_weight": y + 1}, "does not use it"),
        (adapt(correction="align"), {"X_target": X[:3]}, "needs 10 rows"),
        (adapt(), {"X_target": X[:, :2]}, "X_target has 2 features"),
        (adapt(), {"labeled_target": X}, "labeled_target must be a tuple"),
        (adapt(), {"labeled_target": (X[:, :2], y)}, "labeled_target has 2 features"),
        (adapt(), {"labeled_target": (X, y + 1)}, "has the label 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y, **side)
        assert not hasattr(model, "n_features_in_")
    rows = sparse.csr_array(X)
    with pytest.raises(ValueError, match="Pass dense rows"):
        AdaptiveRegressor(Ridge(), correction="align").fit(rows, y, X_target=rows)


@pytest.mark.parametrize(
    "task, least",
    [
        (("digits", "mnist", "usps"), 0.08),
        (("heart", "cleveland", "switzerland"), 0.1),
        (("census", "CO", "NE"), -0.005),
    ],
)
def test_real_shifts(real_data, task, least):
    from benchmarks.shifts import load_task

    task, plain = load_task(*task), LogisticRegression(C=0.1, max_iter=1000)
    few = task.X_target[:30], task.y_target[:30]
    rest = task.X_target[30:], task.y_target[30:]
    model = adapt(plain).fit(task.X, task.y, X_target=rest[0], labeled_target=few)
    assert model.score(*rest) > plain.fit(task.X, task.y).score(*rest) + least
