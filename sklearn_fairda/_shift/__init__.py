"""Shifts between domains: their diagnosis, and corrections around any model."""
