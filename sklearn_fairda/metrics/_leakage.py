"""How much of a protected direction survives an encoder."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from .._data.groups import check_groups
from .._data.rows import column_names, dense, in_form_of, take_columns, take_rows
from .._data.table import TableView, needs_view
from .._utils.memory import require_memory
from .._utils.models import require_method
from .._utils.warnings import warn
from ._stages import Stages


def subspace_leakage(
    encoder: Any,
    X: Any = None,
    *,
    sensitive_features: Any = None,
    direction: ArrayLike | None = None,
) -> float:
    """Measure how much of the difference between groups survives an encoder.

    Let ``Φ`` be the matrix of a linear encoder, and ``b`` the difference between two
    groups' mean rows. The leakage is ``‖Φb‖ / (‖Φ‖₂ ‖b‖)``, where ``‖Φ‖₂`` is the
    largest singular value of ``Φ``.

    Suppose that the groups differ only by the shift ``b``. Their encoded rows then have
    the same distribution if and only if the leakage is 0, and in that case any model
    that is trained on the encoded rows ignores the group [1]_. This conclusion fails if
    a factor that is relevant to the label also depends on the group.

    For an encoder that is not linear, the best linear approximation is measured, with a
    warning. The result then says little about the encoder.

    Parameters
    ----------
    encoder : estimator or array-like of shape (n_outputs, n_features)
        A fitted estimator with ``transform``, or the matrix ``Φ`` itself. For a
        pipeline, the last step is measured, on its own input.
    X : array-like or frame, default=None
        The rows. They are not needed if you pass both the matrix ``Φ`` and
        ``direction``. If the encoder's input has strings, categories or missing values,
        then ``Φ`` is measured on standardised numbers and one-hot encoded categories.
    sensitive_features : array-like, default=None
        The group of each row. With more than two groups, the result is that of the pair
        of groups with the most leakage.
    direction : array-like of shape (n_features,) or (k, n_features), default=None
        The direction ``b``, if you know it. Pass it instead of ``sensitive_features``.
        If it is a frame, its columns are matched to the features by name.

    Returns
    -------
    float
        The leakage, between 0 and 1, where 0 is best.

    References
    ----------
    .. [1] Mukherjee, Petersen, Yurochkin and Sun (2022). Domain adaptation meets
       individual fairness. And they get along. Theorem 3.1.
    """
    if (sensitive_features is None) == (direction is None):
        raise ValueError("Pass either sensitive_features or direction, and not both.")
    is_model = hasattr(encoder, "fit")
    if X is None and (is_model or direction is None):
        raise ValueError(
            "X is required, to find the encoder's matrix or the groups' means. Pass X, "
            "or pass both a matrix as encoder and a direction."
        )
    names = None if X is None else column_names(X)
    if is_model:
        stages = Stages.of(encoder, X)
        encoder, X = stages.model, stages.tables[-1]
        names = stages.names(len(stages.transformers))
    # A fair metric that has a view is linear in that one.
    view = getattr(encoder, "view_", None)
    if view is None and X is not None and needs_view(X):
        view = TableView.fit(X)
    names = view.feature_names if view else names
    if is_model:
        matrix = _linear_part(encoder, X, view)
    else:
        names = names or column_names(encoder)
        matrix = check_array(_by_name(encoder, names, "encoder"), input_name="encoder")
    if direction is None:
        shifts = _mean_differences(_as_rows(X, view), sensitive_features)
    else:
        given = np.atleast_2d(_by_name(direction, names, "direction"))
        shifts = check_array(given, input_name="direction")
    lengths = np.linalg.norm(shifts, axis=1)
    if shifts.shape[1] != matrix.shape[1] or not lengths.any():
        raise ValueError(
            "direction, or the difference between the groups' means, must be a "
            "non-zero vector with one entry for each of the encoder's "
            f"{matrix.shape[1]} features."
        )
    kept = np.linalg.norm(shifts @ matrix.T, axis=1)[lengths > 0] / lengths[lengths > 0]
    return float(kept.max() / (np.linalg.norm(matrix, ord=2) or 1))


def _by_name(given: Any, names: list[Any] | None, argument: str) -> Any:
    """``given`` with its columns in the order of ``names``, if both have names."""
    if (own := column_names(given)) is None or names is None or own == names:
        return given
    if odd := [name for name in (*own, *names) if (name in own) != (name in names)]:
        raise ValueError(
            f"{argument} and the encoder's input differ in the columns {odd!s:.200}. "
            f"Give it the columns {names!s:.200}."
        )
    return take_columns(given, names, argument)


def _as_rows(X: Any, view: TableView | None) -> np.ndarray:
    rows = view.encode(X) if view else check_array(X, "csr", dtype=np.float64)
    n_rows, n_features = rows.shape
    require_memory(
        8 * 4 * (n_rows + n_features) * n_features,
        f"subspace_leakage on {n_rows} x {n_features} values",
        "Pass fewer rows, or reduce the features first.",
    )
    return dense(rows)


def _linear_part(encoder: Any, X: Any, view: TableView | None) -> np.ndarray:
    transform = require_method(encoder, ("transform",), "subspace_leakage")
    rows = _as_rows(X, view)
    # A step along each axis shows Φ also where the rows do not vary.
    steps = (rows.std(axis=0).mean() or 1) * np.eye(rows.shape[1])
    if view is None:
        rows = np.vstack([rows, rows.mean(axis=0) + steps])
        codes = dense(transform(in_form_of(X, rows, "X"))).astype(np.float64)
    else:
        like = take_rows(X, np.zeros(len(steps), dtype=np.intp))
        tables = X, view.decode(rows[0] + 2 * np.eye(len(steps)), like)
        rows = np.vstack([rows, view.encode(tables[1])])
        codes = np.vstack([dense(transform(each)) for each in tables], dtype=np.float64)
    if not np.isfinite(codes).all():
        raise ValueError(
            "The encoder's output has missing values, so no linear map can be fitted "
            "to it. Put an imputer before the encoder."
        )
    rows, codes = rows - rows.mean(axis=0), codes - codes.mean(axis=0)
    matrix = np.linalg.lstsq(rows, codes, rcond=1e-10 if view else None)[0]
    if (miss := np.linalg.norm(rows @ matrix - codes)) > 1e-3 * np.linalg.norm(codes):
        warn(
            f"The encoder is not linear (its linear fit is off by "
            f"{miss / np.linalg.norm(codes):.0%}), so low leakage does not show that "
            "it ignores the direction. Check prediction_consistency too."
        )
    return matrix.T


def _mean_differences(rows: np.ndarray, sensitive_features: Any) -> np.ndarray:
    groups = check_groups(sensitive_features, len(rows))
    if not 2 <= len(groups.labels) <= 100:
        raise ValueError(
            f"sensitive_features has {len(groups.labels)} group(s), but "
            "subspace_leakage needs between 2 and 100."
        )
    means = [rows[groups.codes == g].mean(axis=0) for g in range(len(groups.labels))]
    return np.array([a - b for a, b in combinations(means, 2)])
