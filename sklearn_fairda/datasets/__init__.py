"""Generated problems with known answers, and loaders of public data sets."""

from ._generators import make_covariate_shift, make_factor_model, make_rotated_moons

__all__ = ["make_covariate_shift", "make_factor_model", "make_rotated_moons"]
