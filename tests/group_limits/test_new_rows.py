"""What a fit promises of new rows: its margin, and the model's monotone constraints."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from benchmarks.group_limits import BY_LAST_COLUMN, applicants, on_new_rows
from sklearn_fairda import (
    FairBoostingClassifier,
    GroupFairClassifier,
    GroupFairRegressor,
    StableFairRidgeClassifier,
)
from sklearn_fairda.exceptions import TooFewRowsWarning

RULE = GroupFairClassifier(LogisticRegression(), min_ratio=0.8, cv=2)
BY_GROUP = clone(RULE).set_params(**BY_LAST_COLUMN)


@pytest.mark.parametrize(
    ("model", "n_groups", "base", "n_fits"),
    [
        (RULE, 2, 0, 10),
        (BY_GROUP, 8, 1.5, 12),
        (GroupFairRegressor(Ridge(), max_gap=0.3, cv=2), 2, 0, 12),
        (StableFairRidgeClassifier(kernel="linear", max_gap=0.1), 2, 0, 12),
    ],
    ids=["estimated", "by group", "regressor", "machine"],
)
def test_new_rows_seldom_break_the_limit(model, n_groups, base, n_fits):
    """So few fits have a standard error of about 0.04; the benchmark has more."""
    broken, inside, score, warned = on_new_rows(model, n_groups, base, range(n_fits))
    without = clone(model).set_params(margin=False)
    plain = on_new_rows(without, n_groups, base, range(4))
    assert broken < 0.2 and plain[0] > 0.25
    assert inside > 0.88 and warned < 0.3 and score > plain[2] - 0.05


@pytest.mark.parametrize(
    "model", [RULE, StableFairRidgeClassifier(kernel="linear", min_ratio=0.8)]
)
def test_too_few_rows_are_named(model):
    X, _, y, groups = applicants(100, 2, 0, seed=0)
    with pytest.warns(TooFewRowsWarning, match="too few.*ratio of about"):
        model.fit(X, y, sensitive_features=groups)
    assert model.ratio_range_[0] < 0.8 <= model.ratio_


def test_a_machine_that_memorises_its_rows_is_not_believed():
    (X, _, y, z), (X_new, _, y_new, z_new) = (
        applicants(n, 2, 0, seed=n) for n in (600, 5000)
    )
    model = StableFairRidgeClassifier(
        gamma=1.0, alpha=1e-5, constraint="equal_opportunity", max_gap=0.15
    )
    with pytest.warns(TooFewRowsWarning):
        said = model.fit(X, y, sensitive_features=z).predict(X_new)
    gap = np.ptp([said[(y_new == 1) & (z_new == g)].mean() for g in (0, 1)])
    assert model.gap_ < 0.05 < 0.15 < gap < model.gap_range_[1]


def borrowers(n_rows=1500):
    """Income follows the group, so a free rule would hold it against people."""
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=n_rows)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["debt", "income", "area"])
    X[["income", "area"]] += np.outer(groups, [2, 1])
    odds = 2 * X["income"].clip(upper=0.5) + X["area"] - X["debt"]
    return X, 1 * (rng.random(n_rows) < expit(odds)), groups


def lightgbm():
    package = pytest.importorskip("lightgbm")
    return package.LGBMClassifier(
        n_estimators=20, monotone_constraints=[0, 1, 0], verbose=-1
    )


def trees(signs):
    return HistGradientBoostingClassifier(max_iter=20, monotonic_cst=signs)


def reordered(model):
    parts = (StandardScaler(), ["income"]), ("passthrough", ["area", "debt"])
    return make_pipeline(make_column_transformer(*parts), model)


def n_losers(model, X):
    """The people whose answer falls somewhere as their income rises."""
    said = [model.predict(X[:200].assign(income=v)) for v in np.linspace(-2, 5, 15)]
    return (np.diff(said, axis=0) < -1e-9).any(axis=0).sum()


@pytest.mark.parametrize(
    "make",
    [
        lambda: trees({"income": 1}),
        lambda: reordered(trees([1, 0, 0])),
        lambda: CalibratedClassifierCV(trees([0, 1, 0]), cv=2),
        lambda: FrozenEstimator(trees([0, 1, 0]).fit(*borrowers()[:2])),
        lambda: XGBClassifier(n_estimators=20, monotone_constraints="(0,1,0)"),
        lambda: reordered(XGBClassifier(n_estimators=20, monotone_constraints=(1,))),
        lambda: FairBoostingClassifier(
            n_estimators=20, monotone_constraints={"income": 1}
        ),
        lightgbm,
    ],
)
def test_nobody_loses_approval_as_income_rises(make):
    X, y, groups = borrowers()
    model = GroupFairClassifier(make(), max_gap=0.15, cv=2)
    model.fit(X, y, sensitive_features=groups)
    assert model.monotone_columns_ == ["income"] and n_losers(model, X) == 0
    assert model.gap_ <= 0.15 and 0.2 < model.selection_rate_ < 0.95


def test_a_rule_with_no_free_column_says_so():
    X, y, groups = borrowers(500)
    with pytest.warns(UserWarning, match="monotone in every column"):
        GroupFairClassifier(trees([-1, 1, 1]), cv=2).fit(
            X, y, sensitive_features=groups
        )


def test_a_regressor_stays_monotone():
    X, y, groups = borrowers()
    inner = HistGradientBoostingRegressor(max_iter=20, monotonic_cst=[0, 1, 0])
    model = GroupFairRegressor(inner, max_gap=0.1, cv=2)
    assert n_losers(model.fit(X, y, sensitive_features=groups), X) == 0


def test_an_undeclared_monotone_column_can_be_named():
    X, y, groups = borrowers()
    model = GroupFairClassifier(LogisticRegression(), max_gap=0.05, cv=2)
    assert n_losers(model.fit(X, y, sensitive_features=groups), X) > 0
    model.set_params(monotone_columns=["income"]).fit(X, y, sensitive_features=groups)
    assert n_losers(model, X) == 0
    with pytest.raises(ValueError, match="monotone_columns"):
        model.set_params(monotone_columns=["pay"]).fit(X, y, sensitive_features=groups)


def test_sparse_rows_keep_their_constraint():
    X, y, groups = borrowers()
    inner = XGBClassifier(n_estimators=10, monotone_constraints=(0, 1, 0))
    model = GroupFairClassifier(make_pipeline(StandardScaler(with_mean=False), inner))
    model.set_params(cv=2).fit(sparse.csr_array(X), y, sensitive_features=groups)
    assert model.monotone_columns_ == [1]


def test_a_rule_holds_no_model_of_its_own_making():
    X, y, groups = borrowers(300)
    model = GroupFairRegressor(Ridge(), cv=2).fit(X, y, sensitive_features=groups)
    assert b"LogisticRegression" not in pickle.dumps(model)
