"""Choosing among candidates: under limits, and without target labels."""

from ._refit import best_within

__all__ = ["best_within"]
