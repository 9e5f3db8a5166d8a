"""Audits and certificates of this library's estimators."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_fairda as fairda
from sklearn_fairda.audit import audit_individual_fairness as audit
from sklearn_fairda.audit import certify_individual_fairness as certify
from sklearn_fairda.audit._models.formulas import read_formula
from sklearn_fairda.distances import ProtectedAttributeMetric, SubspaceMetric

from .problems import blobs, encoder, fit_quietly, loans, metric_of_kind
from .test_certificates import assert_sound

pytest_plugins = ["tests.gpu.device"]

NETWORK = {"max_epochs": 15, "lr": 0.02, "random_state": 0}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LaplacianFairClassifier", {}),
        ("LaplacianFairClassifier", {"kernel": "rbf", "alpha": 0.01}),
        ("StableFairSVC", {}),
        ("StableFairSVC", {"kernel": "linear"}),
        ("StableFairRidgeClassifier", {"n_components": 20, "random_state": 0}),
        ("StableFairLogisticRegression", {}),
        ("SenSeIClassifier", {"hidden_layer_sizes": (8, 8), **NETWORK}),
        ("RegularizedClassifier", {"hidden_layer_sizes": (), **NETWORK}),
    ],
)
def test_certificates_are_sound_and_not_empty(name, parameters, n_classes):
    X, y = blobs(n_classes, seed=2)
    model = fit_quietly(getattr(fairda, name)(**parameters), X, y)
    metric = metric_of_kind("subspace", X)
    assert (
        assert_sound(model, X[:30], metric, eps=0.01, reach=0.2).certified.mean() > 0.3
    )
    result = audit(model, X, y, fair_metric=metric, attack_steps=2)
    assert result.mean_ratio > 1
    if n_classes == 2:
        assert result.method == "gradient"


def test_a_module_of_ones_own_is_audited_by_autograd_and_not_certified():
    X, y = blobs()
    layers = torch.nn.Linear(4, 6), torch.nn.Tanh(), torch.nn.Dropout()
    model = fairda.RegularizedClassifier(module=torch.nn.Sequential(*layers), **NETWORK)
    model, codes = fit_quietly(model, X, y), np.searchsorted(["a", "b"], y)
    with torch.no_grad():
        result = audit(model, X, y, fair_metric=None, attack_steps=1, standardize=False)

    def loss(rows):
        return -np.log(model.predict_proba(rows)[np.arange(len(y)), codes])

    slopes = np.transpose([loss(X + h) - loss(X - h) for h in 0.01 * np.eye(4)]) / 0.02
    assert result.method == "gradient"
    assert_allclose((result.X_attacked - X) / result.attack_lr, slopes, atol=2e-3)
    assert all(weight.requires_grad for weight in model.net_.module_.parameters())
    with pytest.raises(ValueError, match="RegularizedClassifier cannot be certified"):
        certify(model, X, fair_metric=None, eps=0.1, reach=0)


@pytest.mark.parametrize("name", ["StableFairSVC", "LaplacianFairClassifier"])
def test_a_square_dual_coef_is_read_the_right_way_round(name):
    X, y = blobs(3, seed=2)
    model = getattr(fairda, name)(kernel="rbf", n_components=3, random_state=0)
    model = fit_quietly(model, X, y)
    assert model.dual_coef_.shape == (3, 3)
    metric = metric_of_kind("subspace", X)
    assert assert_sound(model, X[:30], metric, eps=0.001, reach=0.05).certified.any()


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LaplacianFairRegressor", {}),
        ("LaplacianFairRegressor", {"kernel": "rbf"}),
        ("RegularizedRegressor", {"module": torch.nn.Identity(), **NETWORK, "lr": 0.1}),
        ("RegularizedRegressor", {"hidden_layer_sizes": (8,), **NETWORK}),
    ],
)
def test_regressors_are_audited_by_their_gradient(name, parameters):
    X, _ = blobs()
    y = 100 + 30 * X[:, 0]
    model = fit_quietly(getattr(fairda, name)(**parameters), X, y)
    result = audit(model, X, y, fair_metric=SubspaceMetric([[1, 0, 0, 0]]))
    assert result.method == "gradient" and result.free.rejected


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.GRU(1, 3, batch_first=True)

    def forward(self, X):
        return self.layer(X[..., None])[0][:, -1]


def test_a_recurrent_module_goes_backward_on_a_gpu(gpu):
    X, y = blobs(n=20)
    model = fairda.RegularizedClassifier(module=Recurrent(), max_epochs=1)
    model = fit_quietly(model, X, y)
    on_cpu = audit(
        model.set_params(device="cpu"), X, y, fair_metric=None, attack_steps=2
    )
    formula = read_formula(model)
    formula = type(formula)(formula.module.to("cuda"))
    gpu.used.clear()
    slopes = formula.forward(X)[1](np.ones((20, 2)))
    assert gpu.used and on_cpu.method == "gradient"
    assert_allclose(slopes, read_formula(model).forward(X)[1](np.ones((20, 2))))


def test_a_network_of_token_ids_is_only_tried_on_stated_ids():
    X = np.random.default_rng(0).integers(5, size=(40, 2))
    one_hot = torch.nn.Embedding.from_pretrained(torch.eye(5), freeze=False)
    module = torch.nn.Sequential(one_hot, torch.nn.Flatten())
    model = fairda.RegularizedClassifier(module=module, **NETWORK | {"lr": 0.2})
    model = fit_quietly(model, X, X[:, 0] > 1)
    with pytest.raises(ValueError, match="reads token ids"):
        audit(model, X, X[:, 0] > 1, fair_metric=None)
    assert certify(model, X, changes={0: "any"}).refuted.mean() > 0.8


def test_fair_boosting_is_examined_on_its_raw_frame():
    X, y = loans()
    model = fairda.FairBoostingClassifier(sensitive_columns=["sex"], random_state=0)
    model = fit_quietly(model, X, y)
    assert certify(model, X, changes={"sex": "any"}).certified.all()
    assert certify(model, X, changes={"age": 9}).refuted.any()
    metric = SubspaceMetric([[1, 0, 0, 0]])
    result = audit(model, X, y, fair_metric=metric, attack_steps=8)
    assert (result.free.ratios == 1).all()
    assert result.attacked_table.dtypes.equals(X.dtypes)


def test_a_column_that_the_metric_does_not_read_is_neither_moved_nor_covered():
    X, y = loans()
    columns = make_column_transformer((StandardScaler(), ["age"]))
    blind = make_pipeline(columns, LogisticRegression())
    glif = fairda.GLIFClassifier(blind, fair_metric=ProtectedAttributeMetric(["sex"]))
    metric = fit_quietly(glif, X, y).fair_metric_
    assert list(metric.get_feature_names_out()) == ["sex_f", "sex_m", "age"]

    model = make_pipeline(encoder(), LogisticRegression()).fit(X, y)
    result = certify(model, X, fair_metric=metric, eps=0, reach=1.5)
    other = X.assign(sex=X["sex"].map({"f": "m", "m": "f"}))
    flips = model.predict(X) != model.predict(other)
    assert result.certified.any() and not result.certified[flips].any()
    assert set(result.covered) == {"sex", "age"}
    for examined in (model, glif):
        moved = audit(examined, X, y, fair_metric=metric, attack_steps=4).attacked_table
        assert moved[["region", "income"]].equals(X[["region", "income"]])


def test_on_adult_the_plain_network_is_rejected_and_sensei_is_not(real_data):
    from benchmarks.evidence import audit_with_infairness

    X_train, X, y_train, y = real_data.adult()
    X, y, metric = X[:600], y[:600], ProtectedAttributeMetric(["sex", "race"])
    small = {"hidden_layer_sizes": (32, 32), "max_epochs": 5, "random_state": 0}
    small["standardize"] = False  # inFairness gets the bare module
    plain = fairda.RegularizedClassifier(**small).fit(X_train, y_train)
    sensei = fairda.SenSeIClassifier(fair_metric=metric, **small).fit(X_train, y_train)
    metric = sensei.fair_metric_
    assert not audit(sensei, X, y, fair_metric=metric).rejected
    assert audit(plain, X, y, fair_metric=metric).rejected

    ours = audit(plain, X, y, fair_metric=metric, min_loss=1e-12)
    theirs = audit_with_infairness(plain, X, y, metric)
    assert_allclose(ours.mean_ratio, theirs.lossratio_mean, rtol=0.005)
    assert_allclose(ours.lower_bound, theirs.lower_bound, rtol=0.005)
