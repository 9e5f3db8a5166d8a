import pytest

from sklearn_fairda import CORALClassifier, CORALRegressor
from tests.checks import assert_passes_checks, supplied
from tests.neural.presets import CASES, name_of

# Few steps, yet enough for the checks' floors on accuracy and R².
QUICK = {"hidden_layer_sizes": (32,), "max_epochs": 8, "lr": 0.03, "anneal": False}


@pytest.mark.parametrize("cls", dict.fromkeys(case[0] for case in CASES))
def test_as_it_is(cls):
    assert_passes_checks(cls(**QUICK))


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_with_its_side_data(case):
    cls, params, keywords = case
    if "fair_metric" in params:
        # The checks' blobs have two features: ignoring one wholly costs the accuracy.
        params = params | {"reach": 0.2}
    assert_passes_checks(supplied(cls, *keywords)(**QUICK, **params))


@pytest.mark.parametrize("cls", [CORALClassifier, CORALRegressor])
@pytest.mark.parametrize("keywords", [(), ("X_target",), ("sensitive_features",)])
def test_coral(cls, keywords):
    reason = "A group's moments are trusted by its count of rows; a weight adds none."
    expected = {"check_sample_weight_equivalence_on_dense_data": reason}
    assert_passes_checks(
        supplied(cls, *keywords)() if keywords else cls(),
        expected if "sensitive_features" in keywords else None,
    )
