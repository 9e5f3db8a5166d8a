"""The audit, which searches near each row for a similar one with a high loss."""
