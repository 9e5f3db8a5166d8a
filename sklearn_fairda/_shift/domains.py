"""The rows of both domains: as the user holds them, and as they are measured."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from .._data.cells import check_table
from .._data.rows import (
    Matrix,
    count_rows,
    dense,
    in_form_of,
    is_frame,
    stack_rows,
    take_rows,
)
from .._data.side_data import (
    NUMERIC_ROWS,
    FitData,
    check_fit_data,
    check_rows_like,
    check_sample_weight,
    target_domains,
)
from .._data.table import Categories, Column, Numbers, TableView
from .._utils.models import last_step

_MOST_LEVELS = 1000


def is_text(X: Any) -> bool:
    """Whether each row of ``X`` is a string, as a pipeline for text expects."""
    is_flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return is_flat and isinstance(next(iter(X), None), str)


def check_shift_data(
    estimator: Any, X: Any, y: Any, X_target: Any, sample_weight: Any = None
) -> FitData:
    """Validate tables, sparse rows or texts. A table's ``X`` is its values."""
    side = {"X_target": X_target, "sample_weight": sample_weight}
    side["y_numeric"] = is_regressor(estimator)
    if sparse.issparse(X):
        return check_fit_data(estimator, X, y, **side, **NUMERIC_ROWS)
    if not is_text(X):
        view = TableView.fit(X)
        return check_fit_data(estimator, X, y, **side, view=view, expand=False)
    check_consistent_length(X, y)
    texts = list(X)
    targets = tuple(check_texts(each, "X_target") for each in target_domains(X_target))
    return FitData(
        X=texts,
        y=column_or_1d(y, warn=True),
        targets=targets,
        groups=None,
        attributes=None,
        variants=None,
        sample_weight=check_sample_weight(sample_weight, len(texts)),
        X_named=texts,
        sensitive_features=None,
        targets_named=targets,
    )


def check_texts(texts: Any, name: str) -> list[str]:
    """``texts`` as a list, if they are strings like those of ``X``."""
    if not is_text(texts):
        raise ValueError(
            f"Each row of X is a text, but {name} is not a list of texts. Pass {name} "
            "as a list of strings."
        )
    return list(texts)


def check_like(data: FitData, rows: Any, name: str) -> Any:
    """Validate more ``rows``, and return them in the form of ``data.X_named``."""
    if is_text(data.X):
        return check_texts(rows, name)
    if data.view is None:
        return check_rows_like(data.X, None, rows, name)
    table = check_table(in_form_of(data.X_named, rows, name), name)
    data.view.values(table, name)
    return table


def join_rows(*blocks: Any) -> Any:
    """Stack the user's rows in the first's container, keeping categories as such."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    if not is_frame(first):
        return stack_rows(blocks)
    backend = nw.get_native_namespace(nw.from_native(first))
    same: list[Any] = [
        block
        if type(block) is type(first)
        else type(first)(nw.from_native(block).to_dict(as_series=False))
        for block in blocks
    ]
    if nw.dependencies.is_polars_dataframe(first):
        return backend.concat(same, how="vertical_relaxed")
    joined = backend.concat(same, ignore_index=True)
    for name, dtype in first.dtypes.items():
        if dtype.name == "category" and joined[name].dtype != dtype:
            levels = dict.fromkeys([*dtype.categories, *joined[name].dropna().unique()])
            joined[name] = joined[name].astype(type(dtype)(list(levels), dtype.ordered))
    return joined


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

    A table is read in its measuring view, sparse rows as they are, and texts as the
    last step of the fitted ``pipeline`` receives them.
    """

    is_table: bool
    pipeline: Any = None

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
        view, values = joint_view(source, target)
        # Dates nearly always differ, and would hide every other difference.
        kept = [
            position
            for position, column in enumerate(view.columns)
            if not (is_identifier(column, len(values)) or is_time(column))
        ]
        features = np.zeros((len(values), 1))
        if kept:
            columns = tuple(view.columns[position] for position in kept)
            features = TableView(columns, None).expand(values[:, kept])
        return np.split(features, [count_rows(source)])


def joint_view(source: Any, target: Any) -> tuple[TableView, np.ndarray]:
    """The view of both tables, and their stacked values.

    In the source's view, rare levels would be unseen in the target alone, and would
    add up to a shift that is not there.
    """
    both = join_rows(source, target)
    view = TableView.fit(both)
    return view, view.values(both)


def is_identifier(column: Column, n_rows: int) -> bool:
    """Whether a column has too many levels to compare, as ids and free text do."""
    most = min(_MOST_LEVELS, n_rows / 2)
    return isinstance(column, Categories) and len(column.levels) > most


def is_time(column: Column) -> bool:
    """Whether a column holds dates."""
    return isinstance(column, Numbers) and np.dtype(column.dtype).kind == "M"


@dataclass(frozen=True)
class Sample:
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
