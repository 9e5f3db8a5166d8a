"""Linear alignment of means and covariances, around any estimator."""

from ._estimators import CORALClassifier, CORALRegressor

__all__ = ["CORALClassifier", "CORALRegressor"]
