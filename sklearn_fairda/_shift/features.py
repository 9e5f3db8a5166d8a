"""The rows of both domains as numbers in which distances can be taken."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array
from sklearn.utils.extmath import randomized_svd

from .._data.columns import Column, Numbers
from .._data.encoder import RowEncoder
from .._data.rows import Matrix, count_rows, dense, join_rows

_MOST_DENSE_CELLS = 2**25  # 256 MiB


def features_of(source: Any, target: Any, columns: list[int] | None) -> list[Matrix]:
    """The same features for both: of a table's ``columns``, or else as they are."""
    if columns is None:
        return [
            check_array(rows, accept_sparse="csr", dtype=np.float64)
            for rows in (source, target)
        ]
    # Fitted on the source alone, the encoder would find rare levels unseen only in the
    # target, and they would add up to a shift that is not there.
    both = join_rows(source, target)
    encoder = RowEncoder.fit(both, columns, words=True)
    assert encoder.view is not None
    # Dates nearly always differ, and would hide every other difference.
    dates = [j for j, column in encoder.view.read.items() if is_time(column)]
    features = replace(encoder, view=encoder.view.without(dates)).encode(both)
    if encoder.worded:  # most slots for words are empty
        features = features[:, np.union1d(features.indices, [0])]
    if np.prod(features.shape) <= _MOST_DENSE_CELLS:
        features = dense(features)
    return [features[: count_rows(source)], features[count_rows(source) :]]


def is_time(column: Column) -> bool:
    """Whether a column holds dates."""
    return isinstance(column, Numbers) and np.dtype(column.dtype).kind == "M"


def column_scales(
    rows: Matrix, *, of_two_values: float = 0.5, least_range: float = 1e-12
) -> np.ndarray:
    """Each column's standard deviation, raised so that rare values do not dominate.

    It is at least a tenth of the range, or the share ``of_two_values`` of it in a
    column of two values. A column within ``least_range`` is left as it is.
    """
    moments = StandardScaler(with_mean=False).fit(rows)
    low, high = (dense(each(axis=0)).ravel() for each in (rows.min, rows.max))
    # Only a feature of two values has the greatest variance for its mean and range.
    most = (high - moments.mean_) * (moments.mean_ - low)
    floor = np.where(moments.var_ > 0.999 * most, of_two_values, 0.1) * (high - low)
    return np.where(high - low > least_range, np.maximum(floor, moments.scale_), 1.0)


def centred(rows: Matrix) -> Matrix:
    """Dense ``rows`` less their mean; sparse ones stay as they are."""
    return rows if sparse.issparse(rows) else rows - rows.mean(axis=0)


def principal_scores(rows: Matrix, n_components: int) -> np.ndarray:
    """The centred rows in their leading principal directions, or in all of few."""
    mean = np.asarray(rows.mean(axis=0)).ravel()
    if rows.shape[1] <= n_components:
        return np.asarray(rows - mean)
    # Sparse rows spend about one direction on their mean.
    found = randomized_svd(centred(rows), n_components, n_iter=3, random_state=0)
    return rows @ found[2].T - mean @ found[2].T
