"""Generators of variants: rows that differ only in what should not matter."""

from ._columns import ColumnSwap

__all__ = ["ColumnSwap"]
