"""Any model, on rows as users hold them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    KFold,
    ShuffleSplit,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

from sklearn_fairda import (
    GroupFairClassifier,
    GroupFairRegressor,
    LaplacianFairClassifier,
)
from sklearn_fairda.exceptions import DegenerateModelWarning, MissingSideDataWarning
from sklearn_fairda.metrics import group_gap, group_ratio, make_group_gap_scorer
from sklearn_fairda.pipeline import FairPipeline
from tests.checks import assert_passes_checks, supplied
from tests.group_limits.problems import (
    KNOWN,
    Given,
    applicants,
    as_polars,
    fit,
    gap,
    given,
    lender,
    scored,
)
from tests.tables import needs_sklearn_for_polars

BOTH = [(GroupFairClassifier, LogisticRegression()), (GroupFairRegressor, Ridge())]
both = pytest.mark.parametrize(("cls", "inner"), BOTH, ids=["classifier", "regressor"])


@both
def test_estimator_checks(cls, inner):
    reason = "The groups' model is chosen on folds, and its knots on unweighted rows."
    names = [
        f"check_sample_weight_equivalence_on_{k}_data" for k in ("dense", "sparse")
    ]
    model = supplied(cls, "sensitive_features")(inner, max_gap=0.2, cv=2)
    assert_passes_checks(model, dict.fromkeys(names, reason))


@pytest.mark.parametrize("by_group", [False, True])
@pytest.mark.filterwarnings("error")
def test_four_fifths_on_raw_frames(by_group):
    (frame, y), (new, y_new) = applicants(), applicants(6000, seed=1)
    before = frame.copy()
    X, X_new = frame, new if by_group else new.drop(columns="sex")
    frozen = FrozenEstimator(lender().fit(*applicants(seed=2)))
    model = GroupFairClassifier(frozen, min_ratio=0.8, pos_label="approve", cv=2)
    model.set_params(sensitive_columns=["sex"], by_group=by_group).fit(X, y)
    pd.testing.assert_frame_equal(frame, before)

    def ratio(model, X, y, sex):
        said = model.predict(X)
        return group_ratio(y, said, sensitive_features=sex, pos_label="approve")

    assert ratio(frozen, X, y, frame["sex"]) < 0.5
    assert 0.8 <= ratio(model, X, y, frame["sex"]) < 0.9
    assert ratio(model, X_new, y_new, new["sex"]) > 0.72
    assert (model.thresholds_ is not None) == by_group == model.by_group_
    decisions = model.decision_function(X_new)
    assert_array_equal(model.predict(X_new), model.classes_[1 * (decisions > 0)])
    assert_allclose(model.decision_function(X_new[:1]), decisions[:1], atol=1e-12)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).decision_function(X_new), decisions
    )
    assert np.isfinite(model.decision_function(X_new.assign(job="pilot"))).all()

    needs_sklearn_for_polars()
    other = clone(model).fit(as_polars(X), y)
    assert_allclose(other.decision_function(as_polars(X_new)), decisions, atol=1e-6)


def test_as_the_last_step_of_a_pipeline_in_a_search():
    frame, y = applicants(2000)
    encode = make_column_transformer(
        (OneHotEncoder(drop="first"), ["sex"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["income", "age"]),
    )
    fair = GroupFairClassifier(
        LogisticRegression(), sensitive_columns=[0], by_group=True, cv=2
    )
    search = GridSearchCV(
        make_pipeline(encode, fair),
        {"groupfairclassifier__max_gap": [0.02, 0.3]},
        scoring=make_group_gap_scorer(sensitive_columns=["sex"]),
        cv=2,
    ).fit(frame, y)
    assert [*search.best_params_.values()] == [0.02] and search.best_score_ > -0.08
    assert list(search.best_estimator_[-1].thresholds_) == [0, 1]


def posts(n_rows, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(2, size=n_rows)
    praise = rng.binomial(8, 0.4 + 0.2 * groups)
    hints = np.where(rng.random(n_rows) < 0.1 + 0.8 * groups, "he", "she")
    fillers = rng.integers(150, size=(n_rows, 3))
    texts = [
        f"{hint} is {'good ' * count} w{a} w{b} w{c}"
        for hint, count, (a, b, c) in zip(hints, praise, fillers, strict=True)
    ]
    return texts, 1 * (praise + rng.normal(size=n_rows) > 4), groups


@pytest.mark.parametrize("form", ["list", "series", "sparse", "column"])
@pytest.mark.filterwarnings("ignore:The limit holds out of fold")
def test_texts_and_sparse_rows(form):
    (texts, y, groups), (new, y_new, groups_new) = posts(1500, 0), posts(4000, 1)
    words, inner = CountVectorizer().fit(texts), LogisticRegression()
    convert, inner = {
        "list": (list, make_pipeline(words, inner)),
        "series": (pd.Series, make_pipeline(words, inner)),
        "sparse": (words.transform, inner),
        "column": (
            lambda texts: pd.DataFrame({"n": np.arange(len(texts)) % 7, "t": texts}),
            make_pipeline(make_column_transformer((words, "t")), inner),
        ),
    }[form]
    model = GroupFairClassifier(inner, cv=3)
    said = model.fit(convert(texts), y, sensitive_features=groups).predict(convert(new))
    assert gap(model.estimator_.predict(convert(new)), y_new, groups_new) > 0.3
    assert gap(said, y_new, groups_new) < 0.07 and np.mean(said == y_new) > 0.68


def test_other_rows_need_a_group_estimator():
    X, y, groups = scored(400, exact=False)
    flat = FunctionTransformer(lambda images: images.reshape(len(images), -1))
    inner, images = make_pipeline(flat, LogisticRegression()), X[:, :, np.newaxis]
    with pytest.raises(ValueError, match="pass a group_estimator"):
        GroupFairClassifier(inner).fit(images, y, sensitive_features=groups)
    model = GroupFairClassifier(inner, group_estimator=inner, max_gap=0.05)
    assert model.fit(images, y, sensitive_features=groups).gap_ <= 0.05
    assert model.score(images, y) > 0.7


@pytest.mark.parametrize(
    "inner",
    [
        LinearSVC(),
        LogisticRegression(class_weight={0: 1, 1: 5}),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.2),
        KNeighborsClassifier(10),
    ],
    ids=lambda inner: type(inner).__name__,
)
@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("pos_label", [0, 1])
def test_a_model_within_the_limit_keeps_its_own_decisions(inner, exact, pos_label):
    X, y, groups = scored(400, exact=exact)
    model = GroupFairClassifier(inner, max_gap=0.9, pos_label=pos_label, cv=2)
    fit(model, X, y, groups, exact=exact)
    assert_array_equal(model.predict(X), clone(inner).fit(X, y).predict(X))


def test_a_frozen_model_scores_the_rows_once():
    sizes = []

    class Counting(Given):
        def predict_proba(self, X):
            sizes.append(len(X))
            return super().predict_proba(X)

    X, y, _ = scored(400)
    GroupFairClassifier(FrozenEstimator(Counting().fit()), **KNOWN).fit(X, y)
    assert sum(sizes) == 400 + 2  # and the nearest row on each side of its threshold


def test_thresholds_of_a_model_without_probabilities_are_decision_values():
    X, y, groups = scored(600)
    model = GroupFairClassifier(LinearSVC(), **KNOWN).fit(X, y)
    cutoffs = [model.thresholds_[group] for group in groups]
    assert_array_equal(
        model.predict(X), model.estimator_.decision_function(X) > cutoffs
    )
    assert model.thresholds_[0] < 0 < model.thresholds_[1]


def test_a_model_that_knows_its_rows_by_heart_is_judged_out_of_fold():
    X, y, groups = scored(1500)
    forest = RandomForestClassifier(60, random_state=0)
    model = GroupFairClassifier(
        forest, constraint="equal_opportunity", cv=KFold(3), **KNOWN
    )
    model.fit(X, y)
    X, y, groups = scored(10_000, seed=1)
    assert gap(model.estimator_.predict(X), y, groups, "equal_opportunity") > 0.15
    assert gap(model.predict(X), y, groups, "equal_opportunity") < 0.07


def test_a_model_of_the_groups_that_knows_its_rows_by_heart_is_named():
    X, y, groups = scored(600, exact=False)
    X[:, 1:] += 2 * np.random.default_rng(0).normal(size=(600, 2))
    forest = RandomForestClassifier(20, random_state=0)
    model = GroupFairClassifier(given(), group_estimator=forest, cv=2)
    with pytest.warns(UserWarning, match="holds out of fold, but"):
        model.fit(X, y, sensitive_features=groups)
    assert model.gap_ <= 0.02 < gap(model.predict(X), y, groups)


@pytest.mark.parametrize("exact", [True, False])
def test_only_a_constant_rule_is_said_to_be_one(exact):
    groups = np.arange(200) % 2
    y = np.where(np.arange(200) % 20 < 2, 1 - groups, groups)
    X = np.column_stack([0.1 + 0.8 * y, groups if exact else y])
    model = GroupFairClassifier(given())
    with pytest.warns(DegenerateModelWarning, match="only the class.*gap of 0.800"):
        fit(model, X, y, groups, exact=exact)
    assert model.gap_ == 0


def test_a_selection_rate_that_ties_rule_out_is_named():
    X, y, groups = scored(400)
    X[:, 0] = np.where(X[:, 0] > 0.5, 0.8, 0.2)
    model = GroupFairClassifier(given(), max_gap=0.5, selection_rate=0.1)
    with pytest.warns(UserWarning, match="selects 0.0% of the rows, not .* 10.0%"):
        fit(model, X, y, groups, exact=True)


def test_a_selection_rate_holds_with_estimated_groups_and_with_none():
    X, y, groups = scored(2000, exact=False)
    model = GroupFairClassifier(given(exact=False), min_ratio=0.8, selection_rate=0.1)
    said = model.fit(X, y, sensitive_features=groups).predict(X)
    assert said.sum() == 200 and group_ratio(y, said, sensitive_features=groups) >= 0.8
    with pytest.warns(MissingSideDataWarning):
        model.fit(X, y)
    assert_array_equal(model.predict(X), X[:, 0] > np.quantile(X[:, 0], 0.9))


def test_weights_count_as_repeated_rows():
    X, y, groups = scored(300, 3)
    counts = np.arange(300) % 4
    rows = np.repeat(np.arange(300), counts)
    model = GroupFairClassifier(given(), constraint="equal_opportunity", max_gap=0.05)
    repeated = fit(clone(model), X[rows], y[rows], groups[rows], exact=True)
    fit(model, X, y, groups, exact=True, sample_weight=counts)
    assert model.thresholds_ == pytest.approx(repeated.thresholds_)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.filterwarnings("error")
def test_side_data_reaches_the_estimator_fold_by_fold(routing):
    class Taking(LogisticRegression):
        def fit(
            self,
            X,
            y,
            sensitive_features=None,
            X_counterfactual=None,
            X_target=None,
            sample_weight=None,
        ):
            assert_array_equal(sensitive_features, X[:, 1])
            assert_array_equal(X_counterfactual.values, -X)
            assert_array_equal(sample_weight, 1 + X[:, 0])
            sizes.append((len(X), len(X_target[0])))
            return super().fit(X, y)

    sizes = []
    X, y, groups = scored(300)
    with config_context(enable_metadata_routing=routing):
        GroupFairClassifier(Taking(), cv=KFold(3), margin=False).fit(
            X,
            y,
            sensitive_features=groups,
            X_counterfactual=-X,
            X_target=X[:7],
            sample_weight=1 + X[:, 0],
        )
    assert sizes == [(300, 7)] + 3 * [(200, 7)]


def test_side_data_that_nothing_takes_is_named():
    X, y, groups = scored(200)
    model = GroupFairClassifier(KNeighborsClassifier(25), max_gap=0.2)
    with pytest.warns(UserWarning, match="got X_target"):
        model.fit(X, y, sensitive_features=groups, X_target=X)
    with pytest.warns(UserWarning, match="KNeighborsClassifier takes no sample_weight"):
        model.fit(X, y, sensitive_features=groups, sample_weight=1 + y)


@pytest.mark.filterwarnings("error:.*nothing uses it")
@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: FairPipeline([("m", m)])])
def test_the_wrapped_model_need_not_use_the_groups(wrap):
    X, y, groups = scored(200)
    inner = wrap(LaplacianFairClassifier(kernel="linear"))
    model = GroupFairClassifier(inner, max_gap=0.2).fit(X, y, sensitive_features=groups)
    assert model.score(X, y) > 0.5


def test_a_class_that_a_fold_lacks():
    X, y, groups = scored(300)
    y[0] = -1
    model = GroupFairClassifier(LogisticRegression(), max_gap=0.1)
    model.fit(X, y, sensitive_features=groups)
    assert model.decision_function(X).shape == (300, 3) and model.score(X, y) > 0.7


@pytest.mark.parametrize("rare", [0, 1])
def test_a_fold_of_one_class_gives_that_class(rare):
    X, _, groups = scored(200)
    y = np.where(np.arange(200) < 20, rare, 1 - rare)  # only the first fold has both
    model = GroupFairClassifier(
        DummyClassifier(), max_gap=0.5, pos_label=rare, margin=False, cv=KFold(2)
    )
    with pytest.warns(DegenerateModelWarning):
        assert model.fit(X, y, sensitive_features=groups).selection_rate_ == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_gap": 2}, "max_gap must be"),
        ({"min_ratio": 80}, "min_ratio must be"),
        ({"selection_rate": 0}, "selection_rate must be"),
        ({"confidence": 95}, "confidence must be"),
        ({"constraint": "error_rate"}, "constraint must be"),
        ({"pos_label": "yes"}, r"Set pos_label.*\[0, 1, 2\]"),
        ({"selection_rate": 0.1}, "Set pos_label"),
        ({"by_group": True}, "Name the columns .* in sensitive_columns"),
        ({"by_group": "yes"}, "by_group must be"),
        ({**KNOWN, "group_estimator": LogisticRegression()}, "Leave out one"),
        ({"sensitive_columns": ["sex"]}, "X has no column names"),
        ({"cv": 1}, "cv must be"),
        ({"cv": "prefit"}, "wrap it in FrozenEstimator"),
        ({"cv": ShuffleSplit(random_state=0)}, "cv must test each"),
        ({"random_state": "a"}, "random_state must be"),
        ({"estimator": Ridge()}, "estimator is a regressor"),
        ({"estimator": LogisticRegression}, "estimator must be"),
        ({"estimator": SVC(kernel="precomputed")}, "precomputed"),
        ({"estimator": given(2)}, "y has the label 2"),
        ({"group_estimator": LinearSVC()}, "group_estimator must be.*predict_proba"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_parameters(options, message):
    X, y, groups = scored(90, 2, 3)
    model = GroupFairClassifier(**{"estimator": LogisticRegression(), **options})
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, sensitive_features=groups)
    assert not hasattr(model, "classes_")


def test_bad_groups():
    X, y, groups = scored(300)
    model = GroupFairClassifier(given(), constraint="equal_opportunity")
    with pytest.raises(ValueError, match="300 different numbers.*Cut it into bands"):
        model.fit(X, y, sensitive_features=X[:, 0])
    with pytest.raises(ValueError, match="Only one group"):
        model.fit(X, y, sensitive_features=0 * groups)
    with pytest.raises(ValueError, match="Group 0 has no rows with y == 1"):
        model.fit(X, y, sensitive_features=y)
    with pytest.raises(ValueError, match="needs the labels y"):
        model.fit(X, sensitive_features=groups)


@pytest.mark.filterwarnings("error")
def test_the_regressor_on_raw_frames_in_any_unit():
    (frame, _), (new, _) = applicants(3000), applicants(6000, seed=1)
    X, X_new = frame.drop(columns="sex"), new.drop(columns="sex")
    y = frame["income"].fillna(5e4) + 300 * frame["age"]
    model = GroupFairRegressor(lender(Ridge()), cv=3, margin=False)
    model.fit(X, y, sensitive_features=frame["sex"])
    assert model.max_gap_ == pytest.approx(0.02 * y.std(ddof=0))
    assert 0.5 * model.max_gap_ < model.gap_ <= model.max_gap_

    def new_gap(model):
        return np.ptp(new.assign(p=model.predict(X_new)).groupby("sex")["p"].mean())

    assert new_gap(model) < 0.15 * new_gap(model.estimator_)
    assert model.score(X, y) > 0.7
    small = clone(model).fit(X, y / 1e9, sensitive_features=frame["sex"])
    assert_allclose(1e9 * small.predict(X_new), model.predict(X_new), rtol=1e-3)


def test_the_regressor_says_when_only_a_constant_meets_the_limit():
    X = np.arange(200.0)[:, np.newaxis] % 2
    model = GroupFairRegressor(Ridge(), max_gap=0)
    with pytest.warns(DegenerateModelWarning, match="Loosen max_gap"):
        model.fit(X, X[:, 0], sensitive_features=X[:, 0])


def test_adult_without_sex(real_data):
    frame, y = real_data.adult_raw()
    sex, X = frame["sex"], pd.get_dummies(frame.drop(columns="sex"))
    trees = HistGradientBoostingClassifier(max_iter=30, random_state=0)
    trees.fit(X[:10_000], y[:10_000])
    model = GroupFairClassifier(FrozenEstimator(trees), max_gap=0.01, cv=2)
    model.fit(X[20_000:33_000], sensitive_features=sex[20_000:33_000])
    said, y, sex = model.predict(X[33_000:]), y[33_000:], sex[33_000:]
    assert np.mean(said == y) > 0.83
    assert group_gap(y, said, sensitive_features=sex) < 0.03


@pytest.mark.parametrize(
    "options",
    [{"min_ratio": 0.8}, {"selection_rate": 0.1}, {"constraint": "equal_opportunity"}],
    ids=str,
)
def test_the_favourable_label_is_never_guessed(options):
    X, y, _ = scored(300)
    said = np.where(y, "approve", "reject")
    model = GroupFairClassifier(LogisticRegression(), cv=2, **KNOWN, **options)
    with pytest.raises(ValueError, match="Set pos_label"):
        model.fit(X, said)
    named = clone(model).set_params(pos_label="approve").fit(X, said)
    assert named.pos_label_ == "approve" and model.fit(X, y).pos_label_ == 1
    assert named.selection_rate_ == pytest.approx(model.selection_rate_, abs=0.03)


def test_a_gap_needs_no_favourable_label_and_reports_no_ratio():
    X, y, _ = scored(300)
    model = GroupFairClassifier(LogisticRegression(), cv=2, **KNOWN)
    model.fit(X, np.where(y, "approve", "reject"))
    assert model.gap_ <= 0.02 and model.pos_label_ is None
    assert np.isnan([model.ratio_, model.selection_rate_]).all()


def test_labels_without_weight_do_not_calibrate_decision_values():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=400), rng.integers(2, size=400)]
    y, weights = X.sum(axis=1) + rng.normal(size=400) > 0.5, np.arange(400) % 2
    inner = FrozenEstimator(LinearSVC().fit(X, y))
    model = GroupFairClassifier(inner, sensitive_columns=1, by_group=True, margin=False)
    first, second = (
        model.fit(X, labels, sample_weight=weights).decision_function(X)
        for labels in (y, np.where(weights, y, ~y))
    )
    assert_allclose(first, second)
