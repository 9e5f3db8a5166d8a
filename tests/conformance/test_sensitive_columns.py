"""Graph models and kernel machines never predict from their sensitive_columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from sklearn_fairda import (
    GLIFRegressor,
    LaplacianFairClassifier,
    LaplacianFairRegressor,
    StableFairLogisticRegression,
    StableFairRidgeClassifier,
    StableFairSVC,
)
from sklearn_fairda.audit import audit_individual_fairness, certify_individual_fairness
from sklearn_fairda.bounds import inductive_bound, transductive_bound
from sklearn_fairda.distances import ProtectedAttributeMetric, SubspaceMetric
from sklearn_fairda.pipeline import FairPipeline
from sklearn_fairda.stability import replace_one_sensitivity
from tests.conformance.catalogue import REGRESSORS, each, outputs

LAPLACIAN = [LaplacianFairRegressor, LaplacianFairClassifier]
MACHINES = [StableFairSVC, StableFairLogisticRegression, StableFairRidgeClassifier]
KERNELS = pytest.mark.parametrize("kernel", ["linear", "rbf"])
RNG = np.random.default_rng(0)
MAN, TOWN = RNG.integers(2, size=200), RNG.integers(3, size=200)
SKILL, HOBBY, AGE, NOISE = RNG.normal(size=(4, 200))
NUMBERS = pd.DataFrame(
    {"skill": SKILL, "sex": MAN, "hobby": HOBBY + 2 * MAN, "age": AGE}
)
NAMED = NUMBERS.assign(sex=np.array(["f", "m"])[MAN])
RAW = NAMED.assign(town=np.array(list("abc"))[TOWN], age=np.where(AGE > 1, np.nan, AGE))
SCORE = SKILL + 1.5 * MAN + (TOWN == 1) + 0.3 * NOISE


def labels(cls):
    return SCORE if cls in REGRESSORS else SCORE > 1


def as_polars(X):
    return pl.DataFrame(X.to_dict("list"))


@each(LAPLACIAN + MACHINES)
@KERNELS
def test_the_columns_may_be_changed_or_omitted_in_predict(cls, kernel):
    for X in (NUMBERS, RAW if cls in LAPLACIAN else NAMED):
        model = cls(kernel=kernel, sensitive_columns=["sex"]).fit(X, labels(cls))
        expected, rest = outputs(model, X), X.drop(columns="sex")
        for rows in (rest, as_polars(rest), X.assign(sex="?"), X.assign(sex=np.nan)):
            assert_array_equal(outputs(model, rows), expected)
        features = model.view_.encode(X)
        scores = getattr(model, "decision_function", model.predict)(X)
        assert_allclose(np.ravel(model.expansion_(features)), scores, atol=1e-9)
        with pytest.raises(ValueError, match=r"lacks \['skill'\]"):
            model.predict(rest.drop(columns="skill"))


@each([*LAPLACIAN, StableFairSVC])
def test_any_container_gives_the_same_coefficients(cls):
    array, y = NUMBERS.to_numpy(), labels(cls)
    expected = (
        cls(kernel="linear", sensitive_columns="sex").fit(NUMBERS, y).coef_.ravel()
    )
    for X in (as_polars(NUMBERS), array.tolist(), sparse.csr_array(array)):
        model = cls(kernel="linear", sensitive_columns=[1]).fit(X, y)
        coef = np.ravel(model.coef_)
        assert_allclose(coef, expected, atol=1e-4)
        scores = getattr(model, "decision_function", model.predict)(X)
        assert_allclose(scores, array @ coef + model.intercept_, atol=1e-9)
        assert coef[1] == 0


@each(MACHINES)
@pytest.mark.parametrize(
    "settings",
    [{}, {"kernel": "linear", "max_norm": 9}, {"max_gap": 0.3}, {"n_components": 20}],
)
@pytest.mark.filterwarnings("ignore:.*new rows")
def test_a_machine_is_that_of_the_other_columns(cls, settings):
    rest, settings = NAMED.drop(columns="sex"), settings | {"random_state": 0}
    model = cls(alpha=0.01, sensitive_columns="sex", **settings).fit(NAMED, SCORE > 1)
    peer = cls(alpha=0.01, **settings).fit(rest, SCORE > 1, sensitive_features=MAN)
    assert_allclose(outputs(model, NAMED), outputs(peer, rest), atol=1e-9)
    assert model.stability_.beta == pytest.approx(peer.stability_.beta)


def test_a_machine_takes_further_groups_a_reference_and_refits():
    rest, y = NAMED.drop(columns="sex"), SCORE > 1
    model, peer = StableFairSVC(sensitive_columns=["sex"]), StableFairSVC()
    model.fit(NAMED, y, sensitive_features=TOWN)
    peer.fit(rest, y, sensitive_features=np.c_[MAN, TOWN])
    assert_allclose(outputs(model, rest), outputs(peer, rest), atol=1e-9)
    model.set_params(reference=(NAMED[:80], MAN[:80]), alpha=0.1).fit(NAMED, y)
    peer.set_params(reference=(rest[:80], MAN[:80]), alpha=0.1).fit(rest, y)
    assert_allclose(outputs(model, rest), outputs(peer, rest), atol=1e-9)
    found = replace_one_sensitivity(model, NAMED, y, n_replacements=3, random_state=0)
    assert 0 < found.max_change <= found.beta


@each([LaplacianFairRegressor, StableFairSVC])
def test_a_pipeline_may_name_the_same_columns(cls):
    model = cls(sensitive_columns=["sex"])
    piped = FairPipeline([("model", cls(sensitive_columns=["sex"]))])
    piped.set_params(sensitive_columns=["sex"]).fit(NAMED, labels(cls))
    assert_array_equal(
        piped.predict(NAMED) > 0, model.fit(NAMED, labels(cls)).predict(NAMED) > 0
    )


@each([LaplacianFairRegressor, StableFairSVC])
def test_bad_columns_are_refused(cls):
    for settings, message in [
        ({"sensitive_columns": ["race"]}, "sensitive_columns names the column 'race'"),
        ({"sensitive_columns": list(NUMBERS)}, "nothing is left"),
        ({"sensitive_columns": [0], "kernel": "precomputed"}, "sensitive_columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            cls(**settings).fit(NUMBERS, labels(cls))
    with pytest.raises(ValueError, match=r"\['age', 'town'\]"):
        StableFairSVC(sensitive_columns=["sex"]).fit(RAW, SCORE > 1)


def test_a_raw_frame_without_a_penalty_is_ridge_on_its_encoded_columns():
    age = RAW["age"]
    numbers = RAW[["skill", "hobby", "age"]]
    numbers = ((numbers - numbers.mean()) / numbers.std(ddof=0)).fillna(0)
    features = np.c_[numbers, age.isna(), pd.get_dummies(RAW["town"])].astype(float)
    model = LaplacianFairRegressor(sensitive_columns=["sex"], alpha=0.01)
    fair = model.fit(RAW, SCORE).predict(RAW)
    plain = model.set_params(penalty_weight=0).fit(RAW, SCORE).predict(RAW)
    assert_allclose(plain, Ridge(2).fit(features, SCORE).predict(features), atol=1e-8)
    gaps = [each[MAN == 1].mean() - each[MAN == 0].mean() for each in (fair, plain)]
    assert gaps[0] < 0.75 * gaps[1]  # the hobby stands in less


@pytest.mark.parametrize("X", [NUMBERS, RAW], ids=["numbers", "raw"])
def test_the_target_may_omit_the_columns(X):
    model = LaplacianFairRegressor(sensitive_columns=["sex"])
    whole, without, none = (
        model.fit(X[:140], SCORE[:140], X_target=target).predict(X)
        for target in (X[140:], X[140:].drop(columns="sex"), None)
    )
    assert_array_equal(whole, without)
    assert np.abs(whole - none).max() > 1e-3


def test_a_missing_number_is_its_columns_mean_in_predict():
    model = LaplacianFairRegressor(sensitive_columns=["sex"]).fit(NUMBERS, SCORE)
    gap, filled = NUMBERS.assign(skill=np.nan), NUMBERS.assign(skill=SKILL.mean())
    assert_allclose(model.predict(gap), model.predict(filled))
    assert_allclose(model.view_.encode(gap), model.view_.encode(filled))


@KERNELS
@pytest.mark.parametrize(
    ("cls", "X"),
    [
        (LaplacianFairClassifier, RAW),
        (LaplacianFairClassifier, NUMBERS),
        (StableFairSVC, NAMED),
    ],
    ids=["raw", "numbers", "machine"],
)
def test_audits_and_certificates_take_the_users_frame(cls, X, kernel):
    model = cls(kernel=kernel, alpha=0.01, sensitive_columns=["sex"]).fit(X, SCORE > 1)
    own = model.predict(X)
    proof = certify_individual_fairness(model, X, changes={"sex": "any", "skill": 0.2})
    moved = [X.assign(skill=SKILL + step) for step in np.linspace(-0.2, 0.2, 9)]
    flips = np.any([model.predict(rows) != own for rows in moved], axis=0)
    assert flips.any() and not proof.certified[flips].any()
    assert proof.certified[~flips].mean() > 0.7
    metric = ProtectedAttributeMetric(["sex"])
    proof = certify_individual_fairness(
        model, X, fair_metric=metric, eps=0.01, reach=0.1
    )
    assert proof.certified.mean() > 0.5 and not (proof.certified & proof.refuted).any()
    audit = audit_individual_fairness(
        model, X, SCORE > 1, fair_metric=metric, attack_steps=5
    )
    assert audit.ratios.mean() > 1


@pytest.mark.parametrize("bound", [transductive_bound, inductive_bound])
def test_the_bounds_hold_on_raw_frames(bound):
    def truth(rows):
        return rows["skill"] + (rows["town"] == "b")

    source, target = RAW[:140], RAW[140:]
    model = LaplacianFairRegressor(sensitive_columns=["sex"])
    model.fit(source, SCORE[:140], X_target=target)
    error = np.mean(np.square(model.predict(target) - truth(target)))
    assert (
        error < bound(model, source, None, target, true_function=truth).value < np.inf
    )


@pytest.mark.parametrize("X", [NUMBERS, RAW], ids=["numbers", "raw"])
def test_glif_gets_its_metric_and_only_the_wrapped_model_reads_the_columns(X):
    blind = make_pipeline(
        make_column_transformer(("passthrough", ["skill", "hobby"])), Ridge()
    )
    model = GLIFRegressor(blind, sensitive_columns=["sex"]).fit(X, SCORE)
    peer = GLIFRegressor(blind, fair_metric=ProtectedAttributeMetric(["sex"]))
    assert_allclose(model.predict(X), peer.fit(X, SCORE).predict(X), atol=1e-6)
    assert_array_equal(model.predict(X.drop(columns="sex")), model.predict(X))
    # This metric would measure sex.
    model.set_params(fair_metric=SubspaceMetric()).fit(X, SCORE)
    swapped = X.assign(sex=X["sex"].to_numpy()[::-1])
    assert_array_equal(model.predict(swapped), model.predict(X))


def test_glif_smooths_a_model_that_reads_only_the_sensitive_columns():
    biased = make_pipeline(make_column_transformer(("passthrough", ["sex"])), Ridge())
    model = GLIFRegressor(biased, sensitive_columns=["sex"]).fit(NUMBERS, SCORE)
    assert model.predict(NUMBERS).std() < 0.7 * model.estimator_.predict(NUMBERS).std()


@pytest.mark.parametrize("X", [NUMBERS, RAW], ids=["numbers", "raw"])
def test_the_bounds_take_the_target_that_the_fit_took(X):
    whole, without = X[140:], X[140:].drop(columns="sex")
    model = LaplacianFairRegressor(sensitive_columns=["sex"])
    model.fit(X[:140], SCORE[:140], X_target=without)
    first, second = (
        inductive_bound(model, X[:140], SCORE[:140], target, assumed_roughness=0).value
        for target in (whole, without)
    )
    assert first == pytest.approx(second)
