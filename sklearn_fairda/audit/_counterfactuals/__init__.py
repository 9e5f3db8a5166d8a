"""Signed effects of swapped names, words and columns on any scorer."""
