"""Nothing that names a person leaves with a stored model, a booster or a page."""

import io
import pickle
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import get_tags

from sklearn_fairda import FairBoostingClassifier, GLIFClassifier, audit
from sklearn_fairda.counterfactuals import ColumnSwap, ProxySwap
from sklearn_fairda.distances import ProtectedAttributeMetric
from sklearn_fairda.pipeline import FairPipeline
from tests.conformance.catalogue import (
    ESTIMATORS,
    REGRESSORS,
    build,
    each,
    keywords_of,
    outputs,
)

MARKER = "marker.example"
RNG = np.random.default_rng(0)
SEX = RNG.integers(2, size=900)
X = pd.DataFrame(
    {
        "skill": RNG.normal(size=900),
        "email": [f"person{n}@{MARKER}" for n in range(900)],
        "sex": SEX,
        "height": RNG.normal(165 + 14 * SEX, 3),
        "account": 7e8 + RNG.random(900),
    }
)
SCORE = X["skill"].to_numpy() + SEX + RNG.normal(size=900)
TARGET = X[:300].assign(skill=X["skill"][:300] + 1, email="new" + X["email"][:300])
USED = ["skill", "sex", "height"]


def without_the_rest():
    return make_column_transformer((StandardScaler(), USED))


def fit(cls, table=X, target=TARGET):
    """The estimator on the whole table, or behind a step that picks its numbers."""
    model, parameters = build(cls), signature(cls).parameters
    given = {"matrix": np.eye(table.shape[1]), "directions": np.eye(table.shape[1])[0]}
    model.set_params(**{k: v for k, v in given.items() if k in parameters})
    if "estimator" in parameters:
        last = Ridge() if cls in REGRESSORS else LogisticRegression()
        model.estimator = make_pipeline(without_the_rest(), last)
    elif not get_tags(model).input_tags.allow_nan:
        model = FairPipeline([("pick", without_the_rest()), ("model", model)])
    side = {
        "X_target": (target,),
        "sensitive_features": SEX,
        "X_counterfactual": table.assign(sex=1 - SEX),
    }
    y = SCORE if cls in REGRESSORS else SCORE > 0.5
    return model.fit(table, y, **{k: side[k] for k in keywords_of(cls)})


def holds_values_of(column, stored):
    """Whether the exact value of any of a few rows is among the bytes."""
    return any(np.float64(value).tobytes() in stored for value in X[column][:50])


def estimators_in(model):
    """The classes of scikit-learn's estimators that a pickle of ``model`` holds."""
    found = set()

    class Recorder(pickle.Pickler):
        def persistent_id(self, part):
            if isinstance(part, BaseEstimator):
                found.add(type(part))

    Recorder(io.BytesIO()).dump(model)
    return {cls for cls in found if cls.__module__.startswith("sklearn.")}


@each(ESTIMATORS)
def test_an_identifier_is_neither_stored_nor_learned_from(cls):
    model = fit(cls)
    stored = pickle.dumps(model)
    assert MARKER.encode() not in stored and not holds_values_of("account", stored)
    strangers = X.assign(email=X["email"].to_numpy()[::-1])
    np.testing.assert_array_equal(outputs(model, strangers), outputs(model, X))
    # Only the user's own parts are scikit-learn's, whose pickles do not last.
    own = clone(model), without_the_rest().fit(X)
    assert estimators_in(model) <= estimators_in(own)


EMAILS = {
    "one row each": X["email"],
    "three rows each": X["email"].to_numpy()[np.arange(900) // 3],
    "mostly a placeholder": X["email"].where(X.index % 3 == 0, "none"),
    "as a category": X["email"].astype("category"),
}


@pytest.mark.parametrize("form", EMAILS)
def test_no_form_of_identifier_is_in_a_booster_or_a_generator(form):
    table = X.assign(email=EMAILS[form])
    trees = FairBoostingClassifier(["sex"], n_estimators=5).fit(table, SCORE > 0.5)
    exported = bytes(trees.booster_.save_raw("json"))
    generators = ColumnSwap(["sex"]).fit(table), ProxySwap(["sex"]).fit(table)
    for stored in (exported, *map(pickle.dumps, (trees, *generators))):
        assert MARKER.encode() not in stored and not holds_values_of("height", stored)


def test_a_graph_keeps_only_the_measured_numbers_that_it_uses():
    model = fit(GLIFClassifier)
    assert model.fair_metric_.get_feature_names_out().tolist() == USED


def test_no_page_quotes_a_cell_or_a_failing_steps_error(tmp_path):
    # This encoder's error lists the addresses of the test fold.
    by_name = make_column_transformer((OneHotEncoder(), ["email"]))
    models = {
        "sound": make_pipeline(without_the_rest(), LogisticRegression()),
        "failing": make_pipeline(by_name, LogisticRegression()),
    }
    report = audit.compare_models(
        models,
        X,
        SCORE > 0.5,
        sensitive_columns=["sex"],
        X_counterfactual=ColumnSwap(["sex"]),
        fair_metric=ProtectedAttributeMetric(["sex"]),
        audit={"attack_steps": 4},
        cv=2,
    )
    sound = models["sound"].fit(X, SCORE > 0.5)
    report.to_html(page := tmp_path / "report.html")
    assert MARKER not in page.read_text(encoding="utf-8") + str(report)
    diagnosis = audit.diagnose_shift(sound, X, SCORE > 0.5, X_target=TARGET)
    assert MARKER.encode() not in pickle.dumps(diagnosis) + str(diagnosis).encode()
