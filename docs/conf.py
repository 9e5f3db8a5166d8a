"""Sphinx configuration."""

import logging
import os

from sklearn_fairda import __version__

# Keep the text tutorial's downloads out of its page and out of the build's log.
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
logging.basicConfig(level=logging.WARNING, force=True)

project = "sklearn-fairda"
author = "The sklearn-fairda developers"
copyright = f"2026, {author.lower()}"
release = __version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosectionlabel",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
# The pages in gallery/tutorials are made from the scripts in tutorials. index.md lists
# them itself, in place of the gallery's own index.
exclude_patterns = ["_build", "_templates", "tutorials", "gallery/tutorials/index.rst"]
templates_path = ["_templates"]
html_theme = "furo"
myst_heading_anchors = 3

# Lets a script link to a heading, as in :ref:`proxy <glossary:proxy>`.
autosectionlabel_prefix_document = True
suppress_warnings = ["autosectionlabel.*"]  # a page may use one heading twice

autodoc_typehints = "none"
autosummary_ignore_module_all = False
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": ["tutorials", "../examples"],
    "gallery_dirs": ["gallery/tutorials", "gallery"],
    "ignore_pattern": r"(demo|screen_resumes)\.py",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "show_signature": False,
    "write_computation_times": False,
}
