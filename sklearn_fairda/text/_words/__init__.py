"""Swapping and masking the words that should not matter."""
