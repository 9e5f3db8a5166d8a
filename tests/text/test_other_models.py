"""Sentence encoders that are no transformers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sentence_transformers import SentenceTransformer
from tokenizers.pre_tokenizers import PreTokenizer
from transformers import AutoTokenizer

from sklearn_fairda.text import SentenceEncoder

try:
    from sentence_transformers.sentence_transformer import modules
except ImportError:  # version 5
    from sentence_transformers import models as modules

WORDS = ["PADDING_TOKEN", "he", "she", "He", "flies", "bakes", "jets"]
TEXTS = ["He flies jets", "she bakes", "", "unknown", "he bakes, she flies"]
WEIGHTS = np.random.default_rng(0).normal(size=(18, 4)).astype("float32")


def mean_of_words(tokenizer=None, most_tokens=100, **settings):
    settings = {"stop_words": []} | settings
    tokenizer = tokenizer or modules.tokenizer.WhitespaceTokenizer(WORDS, **settings)
    words = modules.WordEmbeddings(tokenizer, WEIGHTS, max_seq_length=most_tokens)
    return SentenceTransformer(modules=[words, modules.Pooling(4)], device="cpu")


def static(folder, most_tokens=None):
    tokenizer = AutoTokenizer.from_pretrained(folder).backend_tokenizer
    tokenizer.no_truncation()
    if most_tokens:
        tokenizer.enable_truncation(most_tokens)
    words = modules.StaticEmbedding(tokenizer, embedding_weights=WEIGHTS)
    return SentenceTransformer(modules=[words], device="cpu")


def embed(model, texts=TEXTS):
    return SentenceEncoder(model, normalize=False).fit_transform(texts)


def test_word_embeddings_give_the_mean_of_the_known_words(tmp_path):
    rows = [[3, 4, 6], [2, 5], [], [], [1, 5, 2, 4]]
    expected = [WEIGHTS[each].sum(axis=0) / max(len(each), 1) for each in rows]
    assert_allclose(embed(mean_of_words()), expected, atol=1e-6)
    mean_of_words().save(str(tmp_path), create_model_card=False)
    assert_allclose(embed(tmp_path), expected, atol=1e-6)


def test_each_kind_of_model_and_tokenizer_gets_its_own_vectors(tiny):
    models = [
        mean_of_words(),
        mean_of_words(do_lower_case=True),
        mean_of_words(stop_words=["she"]),
        mean_of_words(AutoTokenizer.from_pretrained(tiny)),
        mean_of_words(AutoTokenizer.from_pretrained(tiny, do_lower_case=False)),
        static(tiny),
        SentenceTransformer(modules=[modules.BoW(WORDS)], device="cpu"),
    ]
    vectors = [embed(model) for model in models]
    for model, each in zip(models, vectors, strict=True):
        assert_allclose(each, model.encode(TEXTS), atol=1e-6)
    assert len({each.tobytes() for each in vectors}) == len(models)


def test_a_tokenizer_with_a_stage_in_python_encodes(tiny):
    class Spaces:
        def pre_tokenize(self, text):
            text.split(lambda _, part: part.split(" ", "removed"))

    model = static(tiny)
    model.tokenizer.pre_tokenizer = PreTokenizer.custom(Spaces())
    assert not np.allclose(embed(model), embed(static(tiny)))
    assert_allclose(embed(model), model.encode(TEXTS), atol=1e-6)


def test_a_loaded_model_comes_back_from_a_pickle_without_its_path(tiny):
    whole = SentenceTransformer(str(tiny), device="cpu", prompts={"query": "she "})
    whole.max_seq_length, whole.default_prompt_name = 6, "query"
    half = SentenceTransformer(str(tiny), device="cpu", truncate_dim=2).bfloat16()
    for model in (whole, half, static(tiny, 3), mean_of_words(most_tokens=3)):
        stored = pickle.dumps(SentenceEncoder(model))
        assert str(tiny).encode() not in stored and b"modeling_bert" not in stored
        again = pickle.loads(stored).model_name_or_path
        assert_allclose(again.encode(TEXTS), model.encode(TEXTS), atol=1e-6)


def test_their_truncation_is_reported(tiny):
    for model in (mean_of_words(most_tokens=3), static(tiny, most_tokens=3)):
        with pytest.warns(UserWarning, match="1 of 5 texts.*position 4"):
            assert_allclose(embed(model), model.encode(TEXTS), atol=1e-6)
