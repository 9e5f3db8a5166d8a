"""The scale of the data, from which the automatic step lengths follow."""

import numpy as np

from .._data.rows import Matrix, dense
from .._math.geometry import Geometry

_MOST_ROWS = 1000
_MOST_VALUES = 2**23


def _centred_sample(X: Matrix) -> np.ndarray:
    n_kept = np.clip(_MOST_VALUES // X.shape[1], 50, _MOST_ROWS)
    rows = dense(X[:: -(-X.shape[0] // n_kept)]).astype(np.float64)
    return rows - rows.mean(axis=0)


def radius_of(X: Matrix) -> float:
    """The root mean squared distance of the rows from their mean."""
    rows = _centred_sample(X)
    return float(np.linalg.norm(rows) / np.sqrt(len(rows)))


def typical_deviation(X: Matrix, geometry: Geometry | None = None) -> float:
    """``√(tr C² / tr C)``, where ``C`` is the covariance of the rows.

    This is the standard deviation along a typical principal axis, with the axes
    weighted by their variance. It suits an attack, which moves along one direction. The
    radius grows with the number of directions, so a fixed share of the radius would
    soon exceed the margin between the classes.
    """
    rows = _centred_sample(X)
    rows = rows if geometry is None else geometry.transform(rows)
    gram = rows.T @ rows if rows.shape[1] < len(rows) else rows @ rows.T
    return float(np.linalg.norm(gram) / np.sqrt(len(rows) * gram.trace() or 1))
