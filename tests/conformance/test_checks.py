"""scikit-learn's own checks, on every estimator at its defaults, with no excuses.

Each family's tests run them again with side data, so that the penalty is checked too.
"""

from inspect import signature

import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from tests.checks import assert_passes_checks
from tests.conformance.catalogue import ESTIMATORS, NETWORKS, REGRESSORS, each


def at_its_defaults(cls):
    wrapped = signature(cls).parameters.get("estimator")
    if wrapped is None or wrapped.default is not wrapped.empty:
        return cls()
    return cls(Ridge() if cls in REGRESSORS else LogisticRegression())


@each([cls for cls in ESTIMATORS if cls not in NETWORKS])
def test_estimator_checks(cls):
    assert_passes_checks(at_its_defaults(cls))


@pytest.mark.slow  # a minute each; tests/neural runs the checks on smaller networks
@each(NETWORKS)
def test_estimator_checks_of_networks(cls):
    assert_passes_checks(cls())
