"""Running scikit-learn's estimator checks with and without side data."""

import warnings
from functools import cache
from inspect import signature

import numpy as np
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator


def assert_passes_checks(estimator, expected_failures=None):
    """``expected_failures`` maps a check's name to its mathematical reason."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(
            estimator, expected_failed_checks=expected_failures, on_fail=None
        )
    failed = [r for r in results if r["status"] == "failed"]
    assert not failed, [(r["check_name"], repr(r["exception"])[:400]) for r in failed]
    assert sum(r["status"] == "passed" for r in results) > 20


def side_data_for(X, keywords):
    """Side data that is a function of each row, or none if ``X`` is invalid."""
    try:
        rows = X.toarray() if sparse.issparse(X) else np.asarray(X)
        if rows.dtype.kind == "c" or rows.ndim != 2 or not rows.size:
            return {}
        rows = rows.astype(float)
    except (TypeError, ValueError):
        return {}
    swapped = rows.copy()
    swapped[:, -1] += 0.1
    made = {
        "X_target": (np.random.default_rng(0).normal(0.1, size=(20, rows.shape[1])),),
        "sensitive_features": np.sin(1e3 * rows.sum(axis=1) + 1) > 0,
        "X_counterfactual": swapped,
    }
    return {keyword: made[keyword] for keyword in keywords}


@cache
def supplied(cls, *keywords):
    """A subclass whose ``fit(X, y)`` supplies side data, so that the penalty runs."""

    def fit_unweighted(self, X, y=None):
        return cls.fit(self, X, y, **side_data_for(X, keywords))

    def fit_weighted(self, X, y, sample_weight=None):
        side = side_data_for(X, keywords)
        return cls.fit(self, X, y, sample_weight=sample_weight, **side)

    weighted = "sample_weight" in signature(cls.fit).parameters
    fit = fit_weighted if weighted else fit_unweighted
    fit.__name__ = "fit"
    name = "_".join([cls.__name__, *keywords])
    # Registered by name, because the checks pickle the estimator.
    globals()[name] = type(name, (cls,), {"fit": fit, "__module__": __name__})
    return globals()[name]
