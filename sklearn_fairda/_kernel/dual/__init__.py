"""Solvers for a regularised margin loss under linear constraints on the scores."""
