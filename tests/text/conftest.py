import pytest
from sentence_transformers import SentenceTransformer

from sklearn_fairda.text._embeddings import store as _store
from tests.text.tiny import save_tiny_encoder

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="session")
def model():
    return SentenceTransformer(MODEL, device="cpu")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a very small model."""
    return save_tiny_encoder(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def encoded(monkeypatch):
    """The texts that reach any model, starting from an empty memory cache."""
    _store.forget_memory_store()
    seen, encode = [], SentenceTransformer.encode

    def counting(self, texts, **settings):
        seen.extend(text for text in texts if text)
        return encode(self, texts, **settings)

    monkeypatch.setattr(SentenceTransformer, "encode", counting)
    return seen
