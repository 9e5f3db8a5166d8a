"""Generated problems with known answers, and loaders of public data sets."""

from ._fetchers import fetch_adult, fetch_bios, fetch_civil_comments
from ._generators import make_covariate_shift, make_factor_model, make_rotated_moons

__all__ = [
    "fetch_adult",
    "fetch_bios",
    "fetch_civil_comments",
    "make_covariate_shift",
    "make_factor_model",
    "make_rotated_moons",
]
