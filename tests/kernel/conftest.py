import warnings

import pytest
from sklearn.exceptions import ConvergenceWarning

from .problems import MACHINES


@pytest.fixture(params=MACHINES)
def loss(request):
    return request.param


@pytest.fixture
def machine(loss):
    return MACHINES[loss]


@pytest.fixture(autouse=True)
def _every_fit_converges():
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        yield
