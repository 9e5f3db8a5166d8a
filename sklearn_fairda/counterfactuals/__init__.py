"""Generators of variants: rows that differ only in what should not matter."""

from ..text._words.names import NameSwap
from ..text._words.swap import WordSwap
from ._columns import ColumnSwap
from ._proxies import ProxySwap

__all__ = ["ColumnSwap", "NameSwap", "ProxySwap", "WordSwap"]
