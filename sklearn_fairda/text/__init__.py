"""Masking terms in raw strings, and turning the strings into features."""

from ._embeddings.encoder import SentenceEncoder
from ._embeddings.similar import similar_words
from ._words.mask import WordMask

__all__ = ["SentenceEncoder", "WordMask", "similar_words"]
