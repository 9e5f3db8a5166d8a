"""Displays in scikit-learn's style. Drawing needs the ``report`` extra."""

from ._frontier import FrontierDisplay

__all__ = ["FrontierDisplay"]
