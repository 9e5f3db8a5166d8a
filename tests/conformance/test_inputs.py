"""Data as users hold it gives the result of clean data, or a message that says why."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import get_tags

from sklearn_fairda.exceptions import MissingSideDataWarning
from sklearn_fairda.pipeline import FairPipeline
from tests.conformance.catalogue import (
    CLASSIFIERS,
    ESTIMATORS,
    MODELS,
    build,
    convert_rows,
    data_for,
    each,
    each_family,
    fit_clean,
    keywords_of,
    outputs,
    takes,
)

NAMES = ["skill", "sex", "age", "hours"]
GROUPED = [cls for cls in ESTIMATORS if "sensitive_features" in keywords_of(cls)]
clean = cache(fit_clean)


def shuffled_index(n):
    return np.random.default_rng(n).permutation(n) // 2


def read_only(rows):
    rows = np.asfortranarray(rows.copy())
    rows.flags.writeable = False
    return rows


@each_family(ESTIMATORS)
@pytest.mark.parametrize(
    "form", ["pandas", "polars", "list", "sparse", "float32", "read-only", "memmap"]
)
@pytest.mark.filterwarnings("error:.*feature names")
def test_containers_of_rows(cls, form, tmp_path):
    def memmap(rows):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, rows)
        return np.load(path, mmap_mode="r")

    convert = {
        "pandas": lambda rows: pd.DataFrame(rows, shuffled_index(len(rows)), NAMES),
        "polars": lambda rows: pl.DataFrame(rows, NAMES, orient="row"),
        "list": np.ndarray.tolist,
        "sparse": sparse.csr_matrix,
        "float32": np.float32,
        "read-only": read_only,
        "memmap": memmap,
    }[form]
    X, y, side = data_for(cls)
    X, side, model = convert(X), convert_rows(side, convert), build(cls)
    if form == "sparse" and not get_tags(model).input_tags.sparse:
        with pytest.raises(TypeError, match="[Ss]parse"):
            model.fit(X, y, **side)
        return
    expected = clean(cls)[1]
    if form == "sparse" and hasattr(model, "correction"):  # "align" would fill it
        rows, _, dense_side = data_for(cls)
        model.set_params(correction="reweight")
        expected = outputs(clone(model).fit(rows, y, **dense_side), rows)
    before = pickle.dumps((np.asarray(sparse.csr_array(X).todense()), y))
    assert_allclose(outputs(model.fit(X, y, **side), X), expected, atol=2e-3)
    assert pickle.dumps((np.asarray(sparse.csr_array(X).todense()), y)) == before


LABELS = {
    "strings": lambda codes: np.array(["no", "yes"])[codes].tolist(),
    "booleans": lambda codes: codes == 1,
    "signs": lambda codes: 2 * codes - 1,
    "categorical": lambda codes: pd.Series(
        pd.Categorical.from_codes(1 - codes, ["b", "a"]), shuffled_index(len(codes))
    ),
    "polars": lambda codes: pl.Series(np.array(["a", "b"])[codes]),
}


@each_family(CLASSIFIERS)
@pytest.mark.parametrize("form", LABELS)
def test_kinds_of_labels(cls, form):
    X, y, side = data_for(cls)
    model = build(cls).fit(X, LABELS[form](y), **side)
    reference, expected = clean(cls)
    assert_allclose(outputs(model, X), expected, atol=1e-6)
    assert model.predict(X).tolist() == list(LABELS[form](reference.predict(X)))


@each_family(CLASSIFIERS)
@pytest.mark.parametrize("labels", [["a", "b", "c"], [10, 20, 30]])
def test_three_classes(cls, labels):
    X, _, side = data_for(cls)
    y = np.array(labels)[np.digitize(X[:, 0], [-0.4, 0.4])]
    model = build(cls).fit(X, y, **side)
    scores = outputs(model, X)
    assert model.classes_.tolist() == labels
    assert_array_equal(model.predict(X), model.classes_[scores.argmax(axis=1)])
    if hasattr(model, "predict_proba"):
        assert scores.shape == (90, 3) and scores.min() >= 0
        assert_allclose(scores.sum(axis=1), 1)


@each_family(GROUPED)
@pytest.mark.parametrize("form", LABELS)
def test_kinds_of_groups(cls, form):
    X, y, side = data_for(cls)
    side["sensitive_features"] = LABELS[form](side["sensitive_features"])
    assert_allclose(outputs(build(cls).fit(X, y, **side), X), clean(cls)[1], atol=1e-6)


@each_family(MODELS)
def test_encoded_integers_and_booleans_need_no_cast(cls):
    X, y, side = data_for(cls, 60)
    encode = make_column_transformer((OneHotEncoder(), [1]), remainder=StandardScaler())
    model = FairPipeline([("encode", encode), ("model", build(cls))])
    for dtype in (np.int64, bool):

        def cast(rows, dtype=dtype):
            return (
                np.column_stack([rows[:, 0] * 2, rows[:, 1] > 0, rows[:, 2:]])
                .astype(int)
                .astype(dtype)
            )

        rows, extra = cast(X), convert_rows(side, cast)
        bare = outputs(build(cls).fit(rows, y, **extra), rows)
        as_floats = build(cls).fit(1.0 * rows, y, **convert_rows(extra, np.float64))
        assert_allclose(bare, outputs(as_floats, 1.0 * rows), atol=1e-6)
        assert np.isfinite(outputs(model.fit(rows, y, **extra), rows)).all()


@each_family(ESTIMATORS)
def test_reordered_columns_are_refused(cls):
    X, y, side = data_for(cls)
    frame = pd.DataFrame(X, columns=NAMES)
    model = build(cls).fit(frame, y, **side)
    assert model.feature_names_in_.tolist() == NAMES
    with pytest.raises(ValueError, match="same order"):
        outputs(model, frame[NAMES[::-1]])


@each_family([cls for cls in ESTIMATORS if takes(cls, "sensitive_features")])
def test_faulty_groups_give_the_same_error_everywhere(cls):
    X, y, _ = data_for(cls, 50)
    model = build(cls)
    with pytest.raises(ValueError, match="sensitive_features has 2 rows, but X has 50"):
        model.fit(X, y, sensitive_features=[0, 1])
    if cls.__name__.startswith("GroupFair"):
        return  # to these, a missing value is an unknown group
    groups = ["a", "b"] * 24 + ["a", np.nan]
    for form in (groups, np.array(groups, dtype=object), pd.Series(groups)):
        with pytest.raises(ValueError, match="sensitive_features has missing values"):
            model.fit(X, y, sensitive_features=form)


@each(GROUPED)
def test_groups_left_out_are_named_in_a_warning(cls):
    X, y, _ = data_for(cls)
    with pytest.warns(MissingSideDataWarning, match="sensitive_features"):
        build(cls).fit(X, y)


@each(ESTIMATORS)
def test_a_misspelt_keyword_is_refused(cls):
    X, y, _ = data_for(cls)
    with pytest.raises(TypeError, match="sensitive_feature"):
        build(cls).fit(X, y, sensitive_feature=y)
