"""Proofs that a row keeps its class throughout a neighbourhood."""
