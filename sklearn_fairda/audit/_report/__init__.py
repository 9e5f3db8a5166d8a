"""The comparison of several models, and its page."""
