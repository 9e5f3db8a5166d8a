"""The stability analysis, on the machines and on other models."""

import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from fairlearn.metrics import equalized_odds_difference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from sklearn_fairda import (
    GroupFairClassifier,
    GroupFairRegressor,
    LaplacianFairRegressor,
    StableFairRidgeClassifier,
    StableFairSVC,
)
from sklearn_fairda.exceptions import TooFewRowsWarning
from sklearn_fairda.pipeline import FairPipeline
from sklearn_fairda.stability import (
    empirical_stability,
    replace_one_sensitivity,
    stability_path,
)

from .problems import LOSSES, biased

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Spy(ClassifierMixin, BaseEstimator):
    """The only feature is the row's number, which all side data must match."""

    def fit(self, X, y, sensitive_features, sample_weight, X_target, note):
        assert_array_equal(X[:, 0], sensitive_features)
        assert_array_equal(X[:, 0], sample_weight)
        assert (len(X_target), note) == (50, "x" * 50)
        self.seen_ = set(X[:, 0])
        return self

    def predict(self, X):
        return np.array(
            [len(self.seen_) if x not in self.seen_ else -1 for x in X[:, 0]]
        )


def test_side_data_follows_the_rows_and_test_rows_are_held_out():
    ids = np.arange(50)
    args = (Spy(), ids[:, np.newaxis], ids % 2)
    side = {
        "sensitive_features": pd.Series(ids, index=ids[::-1]),
        "sample_weight": ids.tolist(),
        "X_target": np.zeros((50, 1)),
        "note": "x" * 50,
    }
    result = empirical_stability(*args, **side)
    assert_array_equal(result.predictions, np.full((10, 10), 30))
    assert len(replace_one_sensitivity(*args, **side).changes) == 20


def test_stab_is_the_mean_disagreement_of_pairs():
    X, y, z = biased(200)
    tree = DecisionTreeClassifier(random_state=0)
    result = empirical_stability(
        tree, X, y, sensitive_features=z, n_fits=3, random_state=0
    )
    a, b, c = result.predictions
    assert result.stab == pytest.approx((sum(a != b) + sum(a != c) + sum(b != c)) / 3)
    assert result.stab_fraction == pytest.approx(result.stab / 40)
    assert result.stab > 0 == empirical_stability(DummyClassifier(), X, y > 0).stab
    assert not hasattr(tree, "classes_")


def test_texts_and_precomputed_kernels():
    texts, labels = ["good day", "bad day"] * 20, ["+", "-"] * 20
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    assert empirical_stability(model, texts, labels, n_fits=2).stab == 0
    X, y, z = biased()
    shared = {"sensitive_features": z, "random_state": 0}
    for analyse, field in [
        (empirical_stability, "predictions"),
        (replace_one_sensitivity, "changes"),
    ]:
        named = analyse(StableFairRidgeClassifier(), X, y, **shared)
        model = StableFairRidgeClassifier(kernel="precomputed")
        for form in (np.asarray, sparse.csr_array):
            given = analyse(model, form(rbf_kernel(X)), y, **shared)
            assert_allclose(getattr(given, field), getattr(named, field), atol=1e-7)


def test_the_path_is_the_single_analysis_at_each_alpha():
    X, y, z = biased(400)
    y = (y > 0).astype(int)
    shared = {"sensitive_features": z, "n_fits": 4, "random_state": 0}
    model = StableFairRidgeClassifier(covariance_penalty=5, gamma=1)
    path = stability_path(
        model, X, y, alphas=[1e-6, 0.02], criterion="equalized_odds", **shared
    )
    single = empirical_stability(clone(model).set_params(alpha=0.02), X, y, **shared)
    test = single.test_rows
    gaps = [
        equalized_odds_difference(y[test], labels, sensitive_features=z[test])
        for labels in single.predictions
    ]
    assert_allclose(path.gap[1], gaps)
    assert_allclose(path.accuracy[1], np.mean(single.predictions == y[test], axis=1))
    assert path.stab[1] == single.stab < path.stab[0] / 2
    assert path.beta[1] < path.beta[0]


def test_every_kind_of_pipeline_gets_the_groups():
    X, y, z = biased(200)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(sex=z)
    stock = make_pipeline(StandardScaler(), StableFairRidgeClassifier())

    def path(model, **side):
        return stability_path(
            model, frame, y, alphas=[0.01], n_fits=2, random_state=0, **side
        )

    expected = path(stock, sensitive_features=z)
    assert expected.param_name == "stablefairridgeclassifier__alpha"
    assert np.isnan(expected.beta).all()  # the scaler learns from the rows
    others = [
        path(FairPipeline(stock.steps), sensitive_features=z),
        path(FairPipeline(stock.steps, sensitive_columns=["sex"])),
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        others.append(path(stock, sensitive_features=z))
    for other in others:
        assert_allclose([other.gap, other.accuracy], [expected.gap, expected.accuracy])


def test_a_path_over_another_librarys_parameter():
    X, y, z = biased(200)
    shared = {"alphas": [0.1, 1], "n_fits": 2}
    path = stability_path(LogisticRegression(), X, y, param_name="C", **shared)
    assert path.gap is None
    assert np.isnan(path.beta).all()
    model = make_pipeline(StandardScaler(), LogisticRegression())
    path = stability_path(
        model, X, y, param_name="logisticregression__C", sensitive_features=z, **shared
    )
    assert path.gap.shape == (2, 2)


def test_the_measured_change_is_that_of_a_refit_and_below_beta(machine, loss):
    X, y, z = biased(100)
    model = machine(kernel="linear", alpha=0.5, covariance_penalty=1, tol=1e-10)
    result = replace_one_sensitivity(
        model, X, y, sensitive_features=z, n_replacements=5, random_state=0
    )
    assert result.loss == loss
    assert 0 < result.max_change <= result.beta

    def losses(rows):
        model.fit(X[rows], y[rows], sensitive_features=z[rows])
        return LOSSES[loss](np.outer([1, -1], model.decision_function(X)))

    train = np.setdiff1d(np.arange(100), result.added)
    replaced = np.where(train == result.removed[2], result.added[2], train)
    expected = np.abs(losses(replaced) - losses(train)).max()
    assert result.changes[2] == pytest.approx(expected, abs=1e-4)


def test_beta_is_given_only_where_it_holds_for_the_whole_model():
    X, y, _ = biased()
    svc = StableFairSVC(alpha=0.1, constraint=None)

    def measure(model, **options):
        return replace_one_sensitivity(model, X, y, n_replacements=2, **options)

    scaled = measure(make_pipeline(StandardScaler(), svc))
    assert scaled.beta is None
    assert "'standardscaler' learns" in scaled.reason
    frozen = FrozenEstimator(StandardScaler().fit(biased(seed=1)[0]))
    fixed = make_pipeline(frozen, "passthrough", Normalizer(), svc)
    assert measure(fixed).beta == pytest.approx(2 / 7.8)
    assert measure(svc, loss="zero_one").beta is None
    tree = measure(DecisionTreeClassifier())
    assert (tree.beta, tree.loss) == (None, "zero_one")


def test_worker_processes_give_the_same_result():
    X, y, z = biased()

    def run():
        shared = {"sensitive_features": z, "random_state": 0}
        model = StableFairSVC(alpha=0.01)
        return np.r_[
            stability_path(model, X, y, alphas=[0.01], n_fits=3, **shared).accuracy[0],
            replace_one_sensitivity(model, X, y, n_replacements=2, **shared).changes,
        ]

    with joblib.parallel_config("multiprocessing", n_jobs=2):
        parallel = run()
    assert_allclose(parallel, run())


NAMES = [f"group {row // 2}" for row in range(80)]


@pytest.mark.parametrize(
    ("analyse", "options", "message"),
    [
        (empirical_stability, {"n_fits": 1}, "n_fits must be"),
        (empirical_stability, {"subset_size": 1}, "subset_size must be"),
        (empirical_stability, {"sensitive_features": [0, 1]}, "2 rows, but X has 80"),
        (stability_path, {"alphas": []}, "alphas must be"),
        (stability_path, {"param_name": "C"}, "no parameter 'C'"),
        (stability_path, {"sensitive_features": [0] * 80}, "Only one group"),
        (stability_path, {"sensitive_features": np.arange(80)}, "is a quantity"),
        (stability_path, {"sensitive_features": NAMES}, "no rows in the test"),
        (replace_one_sensitivity, {"n_replacements": 41}, "n_replacements must be"),
        (replace_one_sensitivity, {"loss": "l2"}, "loss must be one of"),
    ],
)
def test_bad_arguments(analyse, options, message):
    X, y, _ = biased()
    with pytest.raises(ValueError, match=message):
        analyse(StableFairSVC(), X, y, **options)
    with pytest.raises(ValueError, match="with fit and predict"):
        analyse(StandardScaler(), X, y)


def test_a_regressors_disagreement_is_in_the_units_of_its_responses():
    X, _, z = biased(200)
    y = X @ [1, 2, 0] + np.random.default_rng(1).normal(size=200)
    options = {"n_fits": 3, "random_state": 0}
    result = empirical_stability(Ridge(), X, y, **options)
    a, b, c = result.predictions
    truth, groups = y[result.test_rows], z[result.test_rows]
    assert_allclose(result.stab**2, np.mean(np.square([a - b, a - c, b - c])))
    assert_allclose(result.stab_fraction, result.stab / truth.std())

    path = stability_path(
        Ridge(), X, y, alphas=[1, 1e4], sensitive_features=z, **options
    )
    assert path.is_regression and path.stab[0] == pytest.approx(result.stab)
    assert_allclose(path.accuracy[0, 0], 1 - np.mean((a - truth) ** 2) / truth.var())
    assert_allclose(path.gap[0, 0], abs(a[groups == 0].mean() - a[groups == 1].mean()))
    assert path.gap[1].max() < path.gap[0].min() / 10
    with pytest.raises(ValueError, match="criterion must be"):
        stability_path(Ridge(), X, y, criterion="equalized_odds")


@pytest.mark.parametrize(
    "model",
    [
        GroupFairClassifier(RidgeClassifier(), random_state=0),
        GroupFairRegressor(Ridge()),
    ],
)
def test_the_tools_work_on_models_with_group_limits(model):
    X, y, z = biased(1000)
    warnings.simplefilter("ignore", TooFewRowsWarning)  # for limits as tight as these
    options = {"sensitive_features": z, "random_state": 0}
    path = stability_path(
        model, X, y, param_name="max_gap", alphas=[0.02, 1], n_fits=2, **options
    )
    assert path.gap[0].max() < path.gap[1].min() / 2
    default = stability_path(model, X, y, alphas=[1.0], n_fits=2, **options)
    assert default.param_name == "estimator__alpha"
    stab = empirical_stability(model, X, y, n_fits=2, **options).stab
    assert stab == default.stab[0] > 0
    assert (
        replace_one_sensitivity(model, X, y, n_replacements=2, **options).beta is None
    )


def test_a_replacement_moves_a_mean_by_the_difference_over_n():
    X, _, _ = biased(50)
    y = X[:, 0]
    result = replace_one_sensitivity(
        DummyRegressor(), X, y, n_replacements=10, random_state=0
    )
    assert result.loss == "absolute" and result.beta is None
    assert_allclose(result.changes, np.abs(y[result.added] - y[result.removed]) / 40)
    with pytest.raises(ValueError, match="loss must be one of 'auto', 'absolute'"):
        replace_one_sensitivity(DummyRegressor(), X, y, loss="hinge")


def test_the_gap_is_among_the_rows_of_the_estimators_favourable_label():
    X, y, z = biased(300)
    model = StableFairRidgeClassifier(constraint="equal_opportunity", pos_label=-1)
    options = {"sensitive_features": z, "n_fits": 2, "random_state": 0}
    path = stability_path(
        model, X, y, alphas=[model.alpha], criterion=model.constraint, **options
    )
    fits = empirical_stability(model, X, y, **options)
    said, truth, groups = fits.predictions[0], y[fits.test_rows], z[fits.test_rows]
    rates = [np.mean(said[(truth == -1) & (groups == g)] == -1) for g in (0, 1)]
    assert path.gap[0, 0] == pytest.approx(np.ptp(rates))


@pytest.mark.parametrize("analyse", [empirical_stability, replace_one_sensitivity])
def test_a_frozen_model_is_not_reported_as_stable(analyse):
    X, y, _ = biased()
    frozen = FrozenEstimator(DecisionTreeClassifier().fit(X, y))
    for model in (frozen, make_pipeline(Normalizer(), frozen)):
        with pytest.raises(ValueError, match="never refitted"):
            analyse(model, X, y)


def test_a_path_takes_the_sensitive_columns_that_its_model_takes():
    X, _, z = biased(200)
    sex = np.where(X[:, 2] > 1, None, np.array(["f", "m"])[z])
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "age": X[:, 2], "sex": sex})
    options = {"n_fits": 2, "random_state": 0}
    model = LaplacianFairRegressor(sensitive_columns=["age"])
    assert stability_path(model, frame, X[:, 1], alphas=[0.1], **options).gap is None
    model.set_params(sensitive_columns=["sex"], alpha=0.1)
    path = stability_path(model, frame, X[:, 1], alphas=[0.1], **options)
    fits = empirical_stability(model, frame, X[:, 1], **options)
    means = pd.Series(fits.predictions[0]).groupby(sex[fits.test_rows]).mean()
    assert path.gap[0, 0] == pytest.approx(np.ptp(means))
