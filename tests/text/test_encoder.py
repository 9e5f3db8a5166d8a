import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sentence_transformers import SentenceTransformer
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_html_repr

from sklearn_fairda.counterfactuals import WordSwap
from sklearn_fairda.text import SentenceEncoder
from sklearn_fairda.text._embeddings import models as _models

TEXTS = [
    "A calm reply.",
    "",
    "Привет, мир",
    "你好 🙂",
    "A calm reply.",
    "two\nlines " * 9,
]


def embed(texts, *model, **params):
    return SentenceEncoder(*model, **params).fit_transform(texts)


def test_it_gives_the_models_own_embeddings(model):
    vectors = embed(TEXTS, batch_size=2)
    assert vectors.dtype == np.float32
    assert_allclose(vectors, model.encode(TEXTS), atol=1e-6)
    assert_array_equal(embed(TEXTS[2:3]), vectors[2:3])
    assert embed([]).shape == (0, 384)


def test_the_prompt_and_normalize_are_used_and_key_the_cache(model):
    plain = embed(TEXTS)
    prompted = embed(TEXTS, prompt="query: ")
    assert_allclose(prompted, model.encode(["query: " + t for t in TEXTS]), atol=1e-6)
    assert not np.allclose(prompted, plain, atol=1e-2)
    unscaled = SentenceTransformer(modules=[model[0], model[1]], device="cpu")
    assert_allclose(embed(TEXTS, unscaled), plain, atol=1e-6)
    assert np.linalg.norm(embed(TEXTS, unscaled, normalize=False), axis=1).min() > 2


@pytest.mark.parametrize(
    "form",
    [
        tuple,
        np.array,
        lambda texts: pd.Series(texts, index=[5, 5, 3, 2, 1, 0], dtype="category"),
        lambda texts: pd.DataFrame({"text": texts}),
        lambda texts: [[text] for text in texts],
        pl.Series,
    ],
)
def test_every_container_gives_the_same(form):
    assert_array_equal(embed(form(TEXTS)), embed(TEXTS))


def test_a_column_transformer_picks_the_column_and_names_the_features():
    pytest.importorskip("sklearn", minversion="1.9")  # 1.6 drops a Series's index
    frame = pd.DataFrame({"text": TEXTS, "age": range(6)}, index=range(6, 0, -1))
    step = make_column_transformer((SentenceEncoder(), "text"), remainder="passthrough")
    out = step.set_output(transform="pandas").fit_transform(frame)
    assert out.columns[0] == "sentenceencoder__sentenceencoder0"
    assert_array_equal(out.index, frame.index)
    assert_array_equal(out.iloc[:, :384], embed(TEXTS))


@pytest.mark.parametrize("step", [SentenceEncoder(), WordSwap("gender")], ids=type)
class TestBothTextSteps:
    @pytest.mark.parametrize(
        ("X", "message"),
        [
            (["a", None], "position 1 is missing"),
            (pd.Series(["a", "b", np.nan]), "position 2 is missing"),
            (pd.Series([pd.NA], dtype="string"), "position 0 is missing"),
            (pl.Series(["a", None]), "position 1 is missing"),
            (["a", 3], "position 1 is of type int"),
            ([b"a"], "position 0 is of type bytes"),
            (["a\udc80"], "position 0 is not valid Unicode"),
            ("one text", r"pass \[text\]"),
            (iter(["a"]), "must be a list, series or array"),
            (pd.DataFrame({"a": ["x"], "b": ["y"]}), r"shape \(1, 2\)"),
        ],
    )
    def test_what_is_no_text_is_named(self, step, X, message):
        with pytest.raises((TypeError, ValueError), match=message):
            clone(step).fit(X)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"batch_size": 0}, "batch_size must be"),
        ({"prompt": 1}, "prompt must be"),
        ({"device": "gpu"}, "device must be"),
        ({"device": "cuda:99"}, "not available"),
        ({"cache_dir": True}, "cache_dir must be"),
        ({"model_name_or_path": None}, "model_name_or_path must be"),
        ({"model_name_or_path": "/no/such/folder"}, "Cannot load model_name_or_path"),
    ],
)
def test_bad_parameters_are_named(params, message):
    encoder = SentenceEncoder(**params)
    with pytest.raises((ValueError, OSError), match=message):
        encoder.fit(TEXTS)
    with pytest.raises(NotFittedError):
        encoder.transform(TEXTS)


def test_nothing_loads_before_fit_and_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    encoder = clone(SentenceEncoder("not/loaded"))
    assert "not/loaded" in repr(encoder) and "not/loaded" in estimator_html_repr(
        encoder
    )
    with pytest.raises(ImportError, match=r"sentence-transformers.*fairda\[text\]"):
        encoder.fit(TEXTS)


def test_truncated_rows_are_counted_even_when_cached():
    long = "word " * 2000
    for _ in range(2):
        with pytest.warns(UserWarning, match="2 of 3 texts.*position 1.*no evidence"):
            vectors = embed(["short", long + "he", long + "she"])
    assert_allclose(vectors[1], vectors[2], atol=1e-6)


def test_the_warning_starts_one_token_past_the_limit(recwarn):
    embed(["word " * 254])
    assert not [w for w in recwarn if "truncated" in str(w.message)]
    with pytest.warns(UserWarning, match="1 of 1 texts"):
        embed(["word " * 255])


def test_clones_and_threads_encode_a_text_once(encoded):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(embed, [TEXTS] * 3)
    assert sorted(encoded) == sorted(set(TEXTS) - {""})
    first[:] = 0  # the cache is not the caller's to change
    assert_array_equal(embed(TEXTS), others[0])


def test_an_interrupted_run_keeps_its_finished_batches(encoded, monkeypatch):
    counting = SentenceTransformer.encode

    def interrupted(self, texts, **settings):
        if len(encoded) == 2:
            raise KeyboardInterrupt
        return counting(self, texts, **settings)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SentenceTransformer, "encode", interrupted)
        embed(list("abcdef"), batch_size=2)
    embed(list("abcdef"))
    assert sorted(encoded) == list("abcdef")


def test_the_bar_counts_only_new_texts(encoded, capsys):
    embed(["a"])
    assert "Encoding" not in capsys.readouterr().err
    embed(["a", "b", "c", "b"], verbose=True)
    assert "2/2" in capsys.readouterr().err


def test_a_loaded_model_is_shared_and_a_changed_one_is_not_confused(model):
    own = copy.deepcopy(model)
    encoder = SentenceEncoder(own).fit(TEXTS)
    assert clone(encoder).model_name_or_path is own
    assert not hasattr(clone(encoder), "n_features_out_")
    before = encoder.transform(TEXTS)
    with torch.no_grad():
        list(own.parameters())[3] *= 2
    assert_allclose(encoder.transform(TEXTS), own.encode(TEXTS), atol=1e-6)
    assert not np.allclose(encoder.transform(TEXTS), before, atol=1e-2)
    with pytest.raises(ValueError, match="loaded already"):
        encoder.set_params(revision="main").fit(TEXTS)


def test_a_folder_that_is_saved_again_loads_again(model, tmp_path):
    model.save(str(tmp_path), create_model_card=False)
    state = torch.get_rng_state()
    assert_allclose(embed(TEXTS, tmp_path), embed(TEXTS), atol=1e-6)
    assert torch.equal(torch.get_rng_state(), state)
    pooling = tmp_path / "1_Pooling" / "config.json"
    pooling.write_text(pooling.read_text().replace('"mean"', '"max"'))
    assert not np.allclose(embed(TEXTS, tmp_path), embed(TEXTS), atol=1e-2)


def test_a_new_process_opens_the_pickle_and_finds_the_cache(tmp_path):
    encoder = SentenceEncoder(cache_dir=tmp_path / "new" / "folder").fit(TEXTS)
    job = pickle.dumps((encoder, TEXTS, encoder.transform(TEXTS)))
    assert len(job) < 20_000  # no weights
    script = """
import pickle, sys
encoder, texts, expected = pickle.load(sys.stdin.buffer)
assert "torch" not in sys.modules
import sentence_transformers
sentence_transformers.SentenceTransformer.encode = None
print((encoder.transform(texts) == expected).all())
"""
    done = subprocess.run(
        [sys.executable, "-c", script], input=job, capture_output=True
    )
    assert done.stdout.strip() == b"True", done.stderr.decode()


def test_an_encoder_fitted_on_a_gpu_runs_where_there_is_none(monkeypatch):
    encoder = SentenceEncoder().fit(TEXTS).set_params(device="cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert_array_equal(encoder.transform(TEXTS), embed(TEXTS))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_the_gpu_agrees_with_the_cpu(model, encoded):
    encoder = SentenceEncoder(device="cuda")
    assert_allclose(encoder.fit_transform(TEXTS), model.encode(TEXTS), atol=1e-4)
    loaded, _ = _models.load_model(encoder.model_name_or_path, None, "cuda")
    assert loaded.device.type == "cuda"
