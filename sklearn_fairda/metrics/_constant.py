"""To be deleted."""

from .._data.degenerate import is_constant, warn_if_constant

__all__ = ["is_constant", "warn_if_constant"]
