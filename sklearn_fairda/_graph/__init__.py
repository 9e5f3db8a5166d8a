"""The graph models, which give similar rows similar outputs.

All build a graph (``_estimator``, ``_rows``, ``similarity``) and choose its weight
(``_auto_weight``). GLIF smooths another model's outputs over it (``_smoother``,
``_wrapper``, ``_glif``). The Laplacian models add it to their own loss (``_objective``,
``_penalized``, ``_laplacian``).
"""

from ._glif import GLIFClassifier, GLIFRegressor
from ._laplacian import LaplacianFairClassifier, LaplacianFairRegressor
from ._smoother import glif_smooth

__all__ = [
    "GLIFClassifier",
    "GLIFRegressor",
    "LaplacianFairClassifier",
    "LaplacianFairRegressor",
    "glif_smooth",
]
