import pytest
from sentence_transformers import SentenceTransformer

from sklearn_fairda.text import _store

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="session")
def model():
    return SentenceTransformer(MODEL, device="cpu")


@pytest.fixture
def encoded(monkeypatch):
    """The texts that reach any model, starting from an empty memory cache."""
    _store._memory_store.cache_clear()
    seen, encode = [], SentenceTransformer.encode

    def counting(self, texts, **settings):
        seen.extend(text for text in texts if text)
        return encode(self, texts, **settings)

    monkeypatch.setattr(SentenceTransformer, "encode", counting)
    return seen
