"""Seeds, copies, failures: what an estimator keeps, and what it leaves alone."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_html_repr

from sklearn_fairda._data import side_data
from sklearn_fairda.pipeline import FairPipeline
from tests.conformance.catalogue import (
    CLASSIFIERS,
    ESTIMATORS,
    MODELS,
    REGRESSORS,
    build,
    data_for,
    each,
    each_family,
    fit_clean,
    outputs,
)


def test_the_catalogue_finds_every_family():
    assert len(MODELS) == len(CLASSIFIERS) + len(REGRESSORS) >= 24
    assert len(ESTIMATORS) >= len(MODELS) + 5


@each(ESTIMATORS)
def test_one_seed_gives_one_result_whatever_the_batch(cls):
    X, y, side = data_for(cls)
    before = pickle.dumps((np.random.get_state(), X, y, side))  # noqa: NPY002
    model = build(cls).fit(X, y, **side)
    expected = outputs(model, X)
    assert_array_equal(outputs(clone(model).fit(X, y, **side), X), expected)
    assert_array_equal(outputs(copy.deepcopy(model), X), expected)
    assert_allclose(outputs(model, X[5:6]), expected[5:6], atol=1e-12)
    assert pickle.dumps((np.random.get_state(), X, y, side)) == before  # noqa: NPY002
    assert cls.__name__ in estimator_html_repr(model)


@each_family(ESTIMATORS)
@pytest.mark.parametrize("fault", [ValueError, KeyboardInterrupt])
def test_a_failed_fit_leaves_the_old_state_or_none(cls, fault, monkeypatch):
    X, y, _ = data_for(cls)
    (fitted, expected), fresh = fit_clean(cls), build(cls)

    def fail(*args):
        raise fault

    # By then the new X, with another number of features, has been recorded.
    monkeypatch.setattr(side_data, "check_sample_weight", fail)
    for model in (fitted, fresh):
        with pytest.raises(fault):
            model.fit(X[:, :3], y)
    monkeypatch.undo()
    assert_array_equal(outputs(fitted, X), expected)
    with pytest.raises(NotFittedError):
        outputs(fresh, X)


def test_stored_models_predict_the_same_in_a_fresh_process(tmp_path):
    stored = [(*fit_clean(cls), data_for(cls)[0]) for cls in ESTIMATORS]
    (tmp_path / "by_pickle").write_bytes(pickle.dumps(stored))
    joblib.dump(stored, tmp_path / "by_joblib")
    code = f"""
import joblib, pickle
from tests.conformance.catalogue import outputs
stored = pickle.load(open({str(tmp_path / "by_pickle")!r}, "rb"))
for model, expected, X in stored + joblib.load({str(tmp_path / "by_joblib")!r}):
    assert (outputs(model, X) == expected).all(), model
"""
    subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True
    )


@each_family(MODELS)
@pytest.mark.xdist_group("workers")
def test_a_search_in_two_processes_gives_the_same_scores(cls):
    X, y, side = data_for(cls)
    model = FairPipeline([("model", build(cls))])
    one, two = (
        GridSearchCV(model, {}, cv=2, n_jobs=n_jobs, refit=False).fit(X, y, **side)
        for n_jobs in (1, 2)
    )
    assert two.best_score_ == pytest.approx(one.best_score_)
