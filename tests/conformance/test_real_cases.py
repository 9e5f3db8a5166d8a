"""The graph models and the kernel machines on real tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error

from sklearn_fairda import LaplacianFairRegressor, StableFairSVC


def test_a_constant_added_to_the_wines_quality_is_added_to_the_predictions(real_data):
    wines = real_data.read_table("shift/wine_quality")
    y, is_red = wines.pop("y"), wines.pop("domain") == "red"
    model = LaplacianFairRegressor(kernel="rbf", n_components=400, random_state=0)
    plain, raised = (
        model.fit(
            wines[~is_red], y[~is_red] + constant, X_target=wines[is_red]
        ).predict(wines[is_red])
        for constant in (0, 100)
    )
    assert_allclose(raised, plain + 100, atol=1e-6)
    assert root_mean_squared_error(y[is_red], plain) < 1


def test_law_school_grades_are_predicted_as_well_as_by_ridge(real_data):
    table = real_data.read_table("law_school").sample(frac=1, random_state=1)
    others, protected = (
        ["lsat", "ugpa", "fulltime", "fam_inc", "tier"],
        ["male", "race"],
    )
    X, new = table[others + protected][:15_000], table[others + protected][15_000:]
    y, truth = table["zfygpa"][:15_000], table["zfygpa"][15_000:]
    model = LaplacianFairRegressor(sensitive_columns=protected).fit(X, y)
    ridge = Ridge().fit(X[others], y)
    assert model.penalty_weight_ > 0
    assert model.score(new, truth) >= ridge.score(new[others], truth)
    for male, race in [(0, "White"), (1, "Non-White")]:
        swapped = new.assign(male=male, race=race)
        assert_array_equal(model.predict(swapped), model.predict(new))


@pytest.mark.filterwarnings("ignore:The rows are too few")
def test_sex_alone_decides_no_row_of_adult(real_data):
    X, new, y, truth = real_data.adult()
    new, truth = new[:4000], truth[:4000]
    model = StableFairSVC(max_gap=0.02, sensitive_columns=["sex"])
    decisions = model.fit(X[:1500], y[:1500]).predict(new)
    assert_array_equal(model.predict(new.assign(sex=1 - new["sex"])), decisions)
    assert model.gap_ <= 0.02 and np.mean(decisions == truth) > 0.8
    assert abs(np.diff([decisions[new["sex"] == s].mean() for s in (0, 1)])) < 0.05
