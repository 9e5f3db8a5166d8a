"""A fitted model as a function of moving rows, for attacks and for certificates."""
