"""The rows of both domains: as the user holds them, and as they are measured."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array

from .._data.cells import check_table
from .._data.encoder import RowEncoder
from .._data.rows import (
    Matrix,
    column_names,
    columns_at,
    count_rows,
    dense,
    in_form_of,
    is_text,
    join_rows,
    stack_rows,
    take_rows,
)
from .._data.side_data import NUMERIC_ROWS, FitData, check_fit_data, check_rows_like
from .._data.table import Column, Numbers, TableView
from .._utils.models import last_step

_MOST_DENSE_CELLS = 2**25  # 256 MiB


def check_shift_data(
    estimator: Any, X: Any, y: Any, X_target: Any, sample_weight: Any = None
) -> FitData:
    """Validate tables, sparse rows or texts. A table's ``X`` is its values."""
    if sparse.issparse(X):
        reading = NUMERIC_ROWS
    elif is_text(X):
        reading = {"read_rows": _check_texts}
    else:
        reading = {"view": TableView.fit(X), "expand": False}
    return check_fit_data(
        estimator,
        X,
        y,
        X_target=in_order_of(X, X_target),
        sample_weight=sample_weight,
        y_numeric=is_regressor(estimator),
        **reading,
    )


def in_order_of(X: Any, rows: Any) -> Any:
    """Frames of ``rows``, or a tuple of them, with X's columns put in X's order."""
    if isinstance(rows, tuple):
        return tuple(in_order_of(X, each) for each in rows)
    names, own = column_names(X), column_names(rows)
    if names is None or own is None or own == names or set(own) != set(names):
        return rows
    return columns_at(rows, [own.index(name) for name in names])


def _check_texts(texts: Any, name: str) -> list[str]:
    if not is_text(texts):
        raise ValueError(
            f"Each row of X is a text, but {name} is not a list of texts. Pass {name} "
            "as a list of strings."
        )
    return list(texts)


def check_like(data: FitData, rows: Any, name: str) -> Any:
    """Validate more ``rows``, and return them in the form of ``data.raw.X``."""
    if is_text(data.X):
        return _check_texts(rows, name)
    if data.view is None:
        return check_rows_like(data.X, None, rows, name)
    rows = in_order_of(data.raw.X, in_form_of(data.raw.X, rows, name))
    table = check_table(rows, name)
    data.view.values(table, name)
    return table


def sample_positions(n_rows: int, most: int, rng: np.random.RandomState) -> np.ndarray:
    """All positions, or ``most`` of them at random, in order."""
    return np.sort(rng.permutation(n_rows)[:most])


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


def divide_columns(rows: Matrix, scales: np.ndarray) -> Matrix:
    """``rows / scales``, for sparse rows too."""
    if sparse.issparse(rows):
        return sparse.csr_array(rows @ sparse.diags_array(1 / scales))
    return rows / scales


@dataclass(frozen=True)
class Measure:
    """Turns the user's rows into numbers in which distances can be taken.

    Of a table, the ``columns`` at these positions are encoded. Sparse rows are read as
    they are, and texts as the last step of the fitted ``pipeline`` receives them.
    """

    columns: list[int] | None
    pipeline: Any = None

    @property
    def is_table(self) -> bool:
        """Whether the rows are a dense table."""
        return self.columns is not None

    def numbers(self, rows: Any) -> Matrix:
        """The features of sparse rows or of texts."""
        if is_text(rows):
            rows = last_step(self.pipeline, rows)[1]
            if is_text(rows):
                raise ValueError(
                    "X holds texts, so estimator must be a pipeline whose last step "
                    "receives numeric features, on which the shift is measured. Start "
                    "the pipeline with a vectoriser, such as TfidfVectorizer."
                )
        return check_array(rows, accept_sparse="csr", dtype=np.float64)

    def features(self, source: Any, target: Any) -> list[Matrix]:
        """The same features for the rows of both domains."""
        if not self.is_table:
            return [self.numbers(source), self.numbers(target)]
        # Fitted on the source alone, the encoder would find rare levels unseen only in
        # the target, and they would add up to a shift that is not there.
        both = join_rows(source, target)
        encoder = RowEncoder.fit(both, self.columns, words=True)
        assert encoder.view is not None
        # Dates nearly always differ, and would hide every other difference.
        dates = [j for j, column in encoder.view.read.items() if is_time(column)]
        features = replace(encoder, view=encoder.view.without(dates)).encode(both)
        if encoder.worded:  # most slots for words are empty
            features = features[:, np.union1d(features.indices, [0])]
        if np.prod(features.shape) <= _MOST_DENSE_CELLS:
            features = dense(features)
        n_source = count_rows(source)
        return [features[:n_source], features[n_source:]]


def is_time(column: Column) -> bool:
    """Whether a column holds dates."""
    return isinstance(column, Numbers) and np.dtype(column.dtype).kind == "M"


@dataclass(frozen=True)
class DomainSample:
    """Some rows of both domains: their positions, and their scaled features."""

    source_rows: np.ndarray
    target_rows: np.ndarray
    source: Matrix
    target: Matrix

    @classmethod
    def draw(cls, measure: Measure, X: Any, X_target: Any, most: int, rng: Any) -> Self:
        """Take at most ``most`` rows of each, and scale both alike."""
        own, other = (sample_positions(count_rows(r), most, rng) for r in (X, X_target))
        source, target = measure.features(take_rows(X, own), take_rows(X_target, other))
        # Centre each domain first, so that a large shift does not inflate the scale.
        centred = [
            rows if sparse.issparse(rows) else rows - rows.mean(axis=0)
            for rows in (source, target)
        ]
        scales = column_scales(stack_rows(centred))
        return cls(
            own, other, divide_columns(source, scales), divide_columns(target, scales)
        )
