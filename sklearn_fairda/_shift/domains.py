"""The rows and labels of both domains, read in the form in which the source came."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d

from .._data.cells import check_table
from .._data.rows import (
    column_names,
    columns_at,
    count_rows,
    dense,
    in_form_of,
    is_text,
    take_rows,
)
from .._data.wrapped import class_codes


def is_table(X: Any) -> bool:
    """Whether ``X`` is a frame or a dense array, and not sparse rows or texts."""
    return not (sparse.issparse(X) or is_text(X))


def rows_like(X: Any, rows: Any, name: str) -> Any:
    """``rows`` as texts, sparse rows, an array or a frame, whichever ``X`` is."""
    if is_text(X):
        if not is_text(rows):
            raise ValueError(f"X holds texts, so {name} must be a list of strings.")
        return list(rows)
    if sparse.issparse(X):
        like = check_array(rows, accept_sparse="csr", input_name=name)
        like = like if sparse.issparse(like) else sparse.csr_array(like)
    else:
        like = dense(rows) if sparse.issparse(rows) else rows
        like = check_table(in_form_of(X, like, name), name)
    if rows is X or column_names(X) is not None:
        return in_order_of(X, like)
    if like.shape[1] != X.shape[1]:
        raise ValueError(
            f"{name} has {like.shape[1]} features, but X has {X.shape[1]}. Pass the "
            "same columns."
        )
    return like if column_names(like) is None else like.to_numpy()


def in_order_of(X: Any, rows: Any) -> Any:
    """Frames of ``rows``, or a tuple of them, with X's columns put in X's order."""
    if isinstance(rows, tuple):
        return tuple(in_order_of(X, each) for each in rows)
    names, own = column_names(X), column_names(rows)
    if names is None or own is None or own == names or set(own) != set(names):
        return rows
    return columns_at(rows, [own.index(name) for name in names])


def check_labels(y: Any, name: str, classes: np.ndarray | None) -> np.ndarray:
    """Labels among the ``classes``, in their type; without classes, finite numbers."""
    dtype = np.float64 if classes is None else None
    y = column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name=name))
    return y if classes is None else classes[class_codes(y, classes, name)]


def sample_positions(rows: Any, most: int, rng: np.random.RandomState) -> np.ndarray:
    """The positions of all ``rows``, or of ``most`` of them at random, in order."""
    return np.sort(rng.permutation(count_rows(rows))[:most])


def sample_rows(rows: Any, most: int, rng: np.random.RandomState) -> Any:
    """The rows at ``sample_positions``."""
    return take_rows(rows, sample_positions(rows, most, rng))
