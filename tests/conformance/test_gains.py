"""The gains that the manual's examples claim are not the luck of one seed."""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import sklearn_fairda as fairda
from sklearn_fairda import datasets
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import ProtectedAttributeMetric, SubspaceMetric
from sklearn_fairda.metrics import prediction_consistency
from sklearn_fairda.pipeline import FairPipeline


def quick_start(weight, seed):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    X, X_test, y, _ = train_test_split(X, y > 140, random_state=seed)
    network = fairda.SenSeIClassifier(
        fair_metric=ProtectedAttributeMetric(),
        penalty_weight=weight,
        max_epochs=20,
        random_state=seed,
    )
    steps = [("scale", StandardScaler()), ("clf", network)]
    model = FairPipeline(steps, sensitive_columns=[1]).fit(X, y)
    return prediction_consistency(model, X_test, ColumnSwap([1]))


def moons(weight, seed):
    data = datasets.make_rotated_moons(random_state=seed)
    model = fairda.DeepCORALClassifier(
        penalty_weight=weight, max_epochs=50, standardize=False, random_state=seed
    )
    model.fit(data.X, data.y, X_target=data.X_target)
    return model.score(data.X_target, data.y_target)


def factor_model(weight, seed):
    data = datasets.make_factor_model(1000, random_state=seed)
    model = fairda.DeepCORALClassifier(
        penalty_weight=weight,
        hidden_layer_sizes=(),
        max_epochs=10,
        lr=0.02,
        random_state=seed,
    )
    model.fit(data.X, data.y, sensitive_features=data.sensitive_features)
    return prediction_consistency(model, data.X, data.X_counterfactual)


def shifted_regression(weight, seed):
    data = datasets.make_covariate_shift(200, random_state=seed)
    model = fairda.LaplacianFairRegressor(
        kernel="rbf", fair_metric=SubspaceMetric(data.directions), penalty_weight=weight
    )
    model.fit(data.X, data.y, X_target=data.X_target)
    return model.score(data.X_target, data.y_target)


def smoothing(weight, seed):
    data = datasets.make_factor_model(300, random_state=seed)
    metric = SubspaceMetric([data.direction])
    model = fairda.GLIFRegressor(
        Ridge(), fair_metric=metric, penalty_weight=10 * weight
    )
    model.fit(data.X, data.y)
    return prediction_consistency(model, data.X, data.X_counterfactual, tolerance=0.1)


def equal_rates(weight, seed):
    data = datasets.make_factor_model(2000, confounding=0.4, random_state=seed)
    X, y, groups = data.X, data.y, data.sensitive_features
    limit = {"max_gap": 0.02} if weight else {"constraint": None}
    # At the default alpha, each of the search's many refits takes ten times as long.
    model = fairda.StableFairLogisticRegression(kernel="linear", alpha=0.01, **limit)
    said = model.fit(X[:1000], y[:1000], sensitive_features=groups[:1000]).predict(
        X[1000:]
    )
    return -abs(said[groups[1000:] == 1].mean() - said[groups[1000:] == 0].mean())


@pytest.mark.parametrize(
    "example",
    [quick_start, moons, factor_model, shifted_regression, smoothing, equal_rates],
)
def test_the_method_beats_its_plain_model_on_ten_seeds(example):
    gains = np.array([example(1, seed) - example(0, seed) for seed in range(10)])
    spread = f"gain {gains.mean():.3f} ± {gains.std():.3f}, least {gains.min():.3f}"
    assert gains.min() > 0 and gains.mean() > 0.05, spread
