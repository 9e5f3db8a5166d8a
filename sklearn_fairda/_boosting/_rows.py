"""The labelled rows of a fit, as XGBoost needs them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data.side_data import FitData


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The validated ``data``, its ``labels`` as numbers, and every row's weight."""

    data: FitData
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, data: FitData, labels: np.ndarray, weights: np.ndarray | None) -> Self:
        """The rows that have weight; the others have no effect on a fit."""
        if weights is None:
            return cls(data, labels, np.ones(len(labels)))
        rows = cls(data, labels, weights)
        return rows if weights.all() else rows.take(np.flatnonzero(weights))

    def take(self, rows: np.ndarray) -> Self:
        """A copy with the rows at these positions."""
        return type(self)(self.data.take(rows), self.labels[rows], self.weights[rows])
