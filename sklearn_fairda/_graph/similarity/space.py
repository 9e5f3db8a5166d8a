"""Coordinates in which the fair distance is Euclidean.

Twins, which are rows at a fair distance of 0, get the same coordinates.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._data.rows import Matrix, dense
from ..._math.geometry import Geometry
from ..._utils.memory import require_memory, row_blocks
from ..._utils.versioned import Versioned

_LARGEST = 1e140  # sums of squares must stay finite


def spaced_rows(X: Matrix, n_rows: int = 256) -> np.ndarray:
    """About ``n_rows`` evenly spaced rows, dense, for estimates of scale."""
    return dense(X[:: max(1, X.shape[0] // n_rows)]).astype(np.float64)


def _typical_size(rows: np.ndarray) -> float:
    sizes = np.abs(rows).max(axis=1)
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0


@dataclass(frozen=True, eq=False)
class FairSpace(Versioned):
    """A fair metric, and the distance below which two rows count as the same."""

    geometry: Geometry
    resolution: float

    @classmethod
    def around(cls, X: Matrix, geometry: Geometry) -> Self:
        """Take the resolution from the spread of ``X``: about a millionth of it."""
        sample = spaced_rows(X)
        moved = geometry.transform(sample)
        spread = _typical_size(moved - np.median(moved, axis=0))
        # Where the metric collapses all rows, their spread is only rounding.
        size = max(spread, 2.0**-14 * _typical_size(sample)) or 1.0
        return cls(geometry, float(2 ** (np.floor(np.log2(size)) - 20)))

    def coordinates(self, X: Matrix) -> np.ndarray:
        """A new dense array with a row for each row of ``X``."""
        n_rows, n_features = X.shape
        is_euclidean = not len(self.geometry.directions)
        dtype = np.dtype(X.dtype if is_euclidean else np.float64)
        require_memory(
            2 * dtype.itemsize * n_rows * n_features,
            f"The similarity graph of {n_rows} x {n_features} values, made dense,",
            "Reduce the features first, for example with TruncatedSVD.",
        )
        if max(X.max(), -X.min()) > np.float64(_LARGEST):
            raise ValueError(
                f"X or its side data has values beyond {_LARGEST:g}, whose distances "
                "overflow. Scale the features."
            )
        result = np.empty(X.shape, dtype)
        # Rounding in the projection differs between twins and between batches, and
        # would decide ties for the last neighbour. A fine grid removes it.
        grid = self.resolution * 2.0**-12
        for block in row_blocks(n_rows, n_features):
            if is_euclidean:
                result[block] = dense(X[block])
            else:
                moved = self.geometry.transform(X[block].astype(np.float64))
                result[block] = np.rint(moved / grid) * grid
        return result
