"""A pipeline that preprocesses side data along with ``X``."""

from ._pipeline import FairPipeline

__all__ = ["FairPipeline"]
