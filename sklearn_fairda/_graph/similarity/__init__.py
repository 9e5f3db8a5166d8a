"""The similarity graph in a fair metric, its Laplacians and their solvers."""
