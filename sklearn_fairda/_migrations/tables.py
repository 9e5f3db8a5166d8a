"""The table encoder and the generators, as earlier releases stored them."""

from .registry import moved

moved("_base.table", "_data.table", "Categories", "Numbers", "TableView")
