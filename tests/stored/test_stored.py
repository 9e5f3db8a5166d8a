import re
import shutil
from importlib.metadata import version

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from pandas.testing import assert_frame_equal
from sklearn import clone
from sklearn.pipeline import Pipeline

import sklearn_fairda
from sklearn_fairda.counterfactuals import ProxySwap
from sklearn_fairda.text._embeddings.store import forget_memory_store
from tests.conformance.catalogue import outputs
from tests.stored.store import FOLDER, contents

pytest.importorskip("sklearn", minversion="1.9")  # its own pickles do not go back
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*too few to align",
    "ignore:The encoder is not linear",
    "error:The installed voyager",  # or a rebuilt index would pass for the stored one
)
SETTINGS = ["networks/*", "settings/*", "searches/*", "boosting/*", "tables/*"]
SETTINGS += ["group-limits/*", "corrections/*"]


def each(*patterns):
    paths = [path for p in patterns for path in sorted(FOLDER.glob(f"*/{p}.joblib"))]
    # A kind that is new in a development version has no file yet, and its tests skip.
    assert paths or ".dev" in sklearn_fairda.__version__
    names = [path.relative_to(FOLDER).with_suffix("").as_posix() for path in paths]
    return pytest.mark.parametrize("path", paths, ids=names)


def printed(thing):
    return re.sub(r"0x[0-9a-fA-F]+", "", repr(thing))


def skip_outdated_parts(model, path):
    """Only a migration gives scikit-learn's objects their new parameters.

    None reaches a stock Pipeline, and none runs for the files of this release.
    """
    if type(model) is Pipeline or sklearn_fairda.__version__ in path.parts:
        try:
            model.get_params()
            repr(model)  # which also reaches into a FrozenEstimator
        except AttributeError:
            pytest.skip("an estimator of an earlier scikit-learn only predicts")


def assert_same_attributes(thing, stored):
    for name, value in stored.get("facts", {}).items():
        assert_equal(getattr(thing, name), value, err_msg=name)
    for name, value in stored.get("tables", {}).items():
        table = getattr(thing, name).to_dict()
        assert_equal({column: table[column] for column in value}, value, err_msg=name)
    for name, value in stored.get("figures", {}).items():
        assert np.shape(getattr(thing, name)) == np.shape(value), name
        assert_allclose(getattr(thing, name), value, rtol=1e-6, atol=1e-9, err_msg=name)


@each("*", *SETTINGS)
def test_a_stored_model_opens_and_predicts_as_it_did(path):
    stored = joblib.load(path)
    model = stored["model"]
    assert_allclose(outputs(model, stored["X"]), stored["outputs"], atol=1e-6)
    assert_same_attributes(model, stored)
    skip_outdated_parts(model, path)
    assert printed(clone(model)) == printed(model)


@each(*SETTINGS)
def test_a_stored_model_scores_and_its_clone_fits(path):
    stored = joblib.load(path)
    model, X, y = stored["model"], stored["X"], stored["y"]
    skip_outdated_parts(model, path)
    assert type(model).__name__ in model._repr_html_()
    assert not hasattr(model, "predict") or np.isfinite(model.score(X, y))
    refitted = outputs(clone(model).fit(X, y, **stored["side"]), X)
    assert refitted.shape == stored["outputs"].shape and np.isfinite(refitted).all()


@each("networks/*")
def test_a_stored_network_trains_on(path):
    stored = joblib.load(path)
    model, X = stored["model"], stored["X"]
    n_epochs = len(model.history_)
    model.set_params(warm_start=True).fit(X, stored["y"], **stored["side"])
    assert len(model.history_) > n_epochs
    if not model.early_stopping:  # which may go back to the stored weights
        assert not np.allclose(outputs(model, X), stored["outputs"])


@each("fine-tuned/*")
def test_a_fine_tuned_model_needs_no_folder(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = joblib.load(path)
    model, X = stored["model"], stored["X"]
    assert_allclose(outputs(model, X), stored["outputs"], atol=1e-5)
    assert_same_attributes(model, stored)
    assert model.encoder_.encode(X).shape == model.transform(X).shape

    n_epochs = len(model.history_)
    model.set_params(warm_start=True).fit(X, stored["y"], **stored["side"])
    assert len(model.history_) > n_epochs


@each("boosting/*")
def test_stored_trees_explain_their_predictions(path):
    stored = joblib.load(path)
    model, X = stored["model"], stored["X"]
    parts = model.booster_.predict(model.to_dmatrix(X), pred_contribs=True)
    scores = getattr(model, "decision_function", model.predict)(X)
    assert_allclose(parts.sum(axis=-1), scores, atol=1e-5)
    assert model.booster_.feature_names == list(X.columns)


@each("settings/GLIF-approximate")
def test_a_stored_index_that_cannot_be_read_is_built_again(path, monkeypatch):
    def refuse(file):
        raise RuntimeError("another format")

    stored = joblib.load(path)
    monkeypatch.setattr("voyager.Index.load", refuse)
    with pytest.warns(UserWarning, match="The installed voyager"):
        again = outputs(stored["model"], stored["X"] + 1e-9)
    assert_allclose(again, stored["outputs"], atol=1e-6)


@each("searches/*")
def test_a_stored_search_scores_and_chooses_as_it_did(path):
    stored = joblib.load(path)
    search, X, y = stored["model"], stored["X"], stored["y"]
    assert search.refit(search.cv_results_) == search.best_index_
    assert search.score(X, y) == pytest.approx(stored["scores"][search.refit])
    for name, score in stored["scores"].items():
        # These fit a model of the domains, or a ProxySwap, anew at each call.
        allowed = {"weighted": 0.1, "variants": 1e-3}.get(name, 1e-5)
        again = search.scorer_[name](search.best_estimator_, X, y)
        assert again == pytest.approx(score, abs=allowed), name


@each("generators/*")
def test_a_stored_generator_makes_the_same_variants(path):
    stored = joblib.load(path)
    generator, X = stored["generator"], stored["X"]
    assert printed(clone(generator)) == printed(generator)
    refitted = clone(generator).fit(X)
    # ProxySwap learns from its rows, and X holds only some of them.
    for each_one in [generator] + [refitted] * (not isinstance(generator, ProxySwap)):
        for made, before in zip(each_one.generate(X), stored["variants"], strict=True):
            assert type(made) is type(before)
            if isinstance(made, pd.DataFrame):
                assert_frame_equal(made, before, check_column_type=False)
            else:
                assert_array_equal(made, before)


@each("results/*")
def test_a_stored_result_reads_as_it_did(path):
    stored = joblib.load(path)
    result = stored["result"]
    assert_same_attributes(result, stored)
    assert str(result) and repr(result)
    assert not hasattr(result, "to_html") or "</html>" in result.to_html()
    if hasattr(result, "plot"):
        assert result.plot().figure_.axes[0].has_data()
        plt.close("all")


@each("results/AuditResult*")
def test_a_stored_audit_shows_its_worst_rows(path):
    result = joblib.load(path)["result"]
    worst = result.worst_rows(2)
    assert worst["loss_ratio"].max() == result.ratios.max() and "sex" in worst


@each("results/ComparisonReport")
def test_a_stored_comparison_gives_its_tables_and_its_page(path):
    stored = joblib.load(path)
    report, before = stored["result"], pd.DataFrame(stored["frame"])
    assert_allclose(report.to_frame(intervals=True)[before.columns], before)
    assert set(report.group_rates["group"]) == {0, 1}
    assert set(report.flips["row"]) <= set(report.flipped_rows["plain"])
    page = report.to_html()
    assert "plain" in page and "broken" in page and list(report.errors) == ["broken"]


@each("results/ComparisonReport-*")
def test_a_stored_comparison_keeps_its_verdicts(path):
    stored = joblib.load(path)
    report, before = stored["result"], pd.DataFrame(stored["frame"])
    assert_allclose(report.to_frame()[before.columns], before)
    assert list(report.verdicts) == list(before.index)
    page = report.to_html()
    assert report.record["fingerprints"]["X"] in page
    assert all(verdict in page for verdict in report.verdicts.values())


@each("encoder/*")
def test_a_stored_encoder_predicts_as_it_did(path, tmp_path, monkeypatch):
    stored = joblib.load(path)
    model, X = stored["model"], stored["X"]
    monkeypatch.chdir(shutil.copytree(path.parent, tmp_path / "copy"))
    with pytest.warns(UserWarning, match="texts are longer"):
        assert_allclose(outputs(model, X), stored["outputs"], atol=1e-5)
        vectors = stored["prompted"].transform(X)
        assert clone(model).fit(X, stored["y"]).score(X, stored["y"]) > 0.5
    assert_allclose(vectors, stored["prompted_vectors"], atol=1e-5)


@each("encoder/*")
def test_a_stored_cache_supplies_every_vector(path, tmp_path, monkeypatch):
    from sentence_transformers import SentenceTransformer

    stored = joblib.load(path)
    if stored["sentence_transformers"] != version("sentence_transformers"):
        pytest.skip("a key holds the layers as one version of the library prints them")
    monkeypatch.chdir(shutil.copytree(path.parent, tmp_path / "copy"))
    encode = SentenceTransformer.encode

    def marked(*arguments, **settings):
        """A new vector differs in its last bits, too little to fail a spot check."""
        return encode(*arguments, **settings) * np.float32(1 + 2e-6)

    forget_memory_store()
    monkeypatch.setattr(SentenceTransformer, "encode", marked)
    with pytest.warns(UserWarning, match="1 of 6 texts are longer"):
        vectors = stored["prompted"].transform(stored["X"])
    forget_memory_store()
    assert_array_equal(vectors, stored["prompted_vectors"])


@pytest.mark.skipif(
    ".dev" in sklearn_fairda.__version__, reason="a development version stores nothing"
)
def test_this_release_has_stored_everything():
    folder = FOLDER / sklearn_fairda.__version__
    assert set(folder.rglob("*.joblib")) == {path for path, *_ in contents(folder)}
