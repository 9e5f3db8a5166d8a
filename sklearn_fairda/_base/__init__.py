"""The bottom layer: validation, kernels and linear algebra."""
