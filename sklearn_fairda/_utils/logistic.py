"""A logistic regression that every supported scikit-learn takes without a warning."""

from typing import Any

from sklearn.linear_model import LogisticRegression


def logistic_regression(C: float, **settings: Any) -> LogisticRegression:
    """scikit-learn 1.10 deprecates ``C`` for its inverse, ``alpha``."""
    model = LogisticRegression(**settings)
    return model.set_params(**{"alpha": 1 / C} if hasattr(model, "alpha") else {"C": C})
