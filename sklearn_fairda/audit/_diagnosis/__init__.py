"""What is known of a model on new rows: ``diagnose_shift``."""
