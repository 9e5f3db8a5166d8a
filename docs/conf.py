"""Sphinx configuration."""

import os

from sklearn_fairda import __version__

project = "sklearn-fairda"
author = "The sklearn-fairda developers"
copyright = f"2026, {author.lower()}"
release = __version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
html_theme = "furo"
myst_heading_anchors = 3

autodoc_typehints = "none"
autosummary_ignore_module_all = False
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": r"(demo|dask_backend)\.py",
    # Without the data, the example that needs Adult is shown but not run.
    "filename_pattern": "plot_"
    if "FAIRDA_DATA" in os.environ
    else "plot_(?!stability)",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "show_signature": False,
    "write_computation_times": False,
}
