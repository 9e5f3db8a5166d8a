import pytest

from sklearn_fairda import (
    CORALClassifier,
    CORALRegressor,
    RegularizedRegressor,
    SenSeIClassifier,
)
from tests.checks import assert_passes_checks, supplied
from tests.conformance.catalogue import NETWORKS
from tests.neural.presets import CASES, name_of

# Few steps, yet enough for the checks' floors on accuracy and R².
QUICK = {
    "hidden_layer_sizes": (32,),
    "max_epochs": 4,
    "batch_size": 64,
    "lr": 0.05,
    "anneal": False,
}
CASE_OF = {case[0]: case for case in CASES}


@pytest.mark.parametrize("case", [CASE_OF[cls] for cls in NETWORKS], ids=name_of)
def test_every_network_with_its_side_data(case):
    cls, params, keywords = case
    if "fair_metric" in params:
        # The checks' blobs have two features: ignoring one wholly costs the accuracy.
        params = params | {"reach": 0.2}
    assert_passes_checks(supplied(cls, *keywords)(**QUICK, **params))


@pytest.mark.parametrize("cls", [SenSeIClassifier, RegularizedRegressor])
def test_without_side_data(cls):
    assert_passes_checks(cls(**QUICK))


@pytest.mark.parametrize("cls", [CORALClassifier, CORALRegressor])
@pytest.mark.parametrize("keywords", [(), ("X_target",), ("sensitive_features",)])
def test_coral(cls, keywords):
    reason = "A group's moments are trusted by its count of rows; a weight adds none."
    expected = {"check_sample_weight_equivalence_on_dense_data": reason}
    assert_passes_checks(
        supplied(cls, *keywords)() if keywords else cls(),
        expected if "sensitive_features" in keywords else None,
    )
