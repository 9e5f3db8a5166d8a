"""Until the report imports from ``certify``."""

from .certify import certify_individual_fairness

__all__ = ["certify_individual_fairness"]
