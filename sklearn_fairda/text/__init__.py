"""Turning raw strings into features."""

from ._encoder import SentenceEncoder

__all__ = ["SentenceEncoder"]
