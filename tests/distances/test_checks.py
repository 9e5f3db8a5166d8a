import numpy as np
import pytest

from sklearn_fairda.counterfactuals import ColumnSwap, ProxySwap
from sklearn_fairda.distances import (
    CounterfactualMetric,
    ExploreMetric,
    MahalanobisMetric,
    ProtectedAttributeMetric,
    SubspaceMetric,
)
from tests.checks import assert_passes_checks, side_data_for, supplied


def _width(X):
    side = side_data_for(X, ["X_counterfactual"])
    return side["X_counterfactual"].shape[1] if side else 1


class SizedMahalanobis(MahalanobisMetric):
    def fit(self, X, y=None):
        sized = MahalanobisMetric(np.eye(_width(X)) + 0.5).fit(X)
        vars(self).update(vars(sized), matrix=self.matrix)
        return self


class SizedSubspace(SubspaceMetric):
    def fit(self, X, y=None):
        sized = SubspaceMetric(np.ones((1, _width(X)))).fit(X)
        vars(self).update(vars(sized), directions=self.directions)
        return self


@pytest.mark.parametrize(
    "estimator",
    [
        SizedMahalanobis(),
        SizedSubspace(),
        ProtectedAttributeMetric(columns=[0]),
        supplied(ProtectedAttributeMetric, "sensitive_features")(),
        supplied(CounterfactualMetric, "X_counterfactual")(),
        supplied(CounterfactualMetric, "X_counterfactual")(n_components=1),
        supplied(ExploreMetric, "X_counterfactual")(tol=0.01),
        ColumnSwap([0]),
        ProxySwap([0]),
        ProxySwap([0], fair_metric=ProtectedAttributeMetric()),
    ],
    ids=repr,
)
def test_estimator_checks(estimator):
    assert_passes_checks(estimator)
