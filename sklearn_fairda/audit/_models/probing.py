"""Measuring what a change in one column becomes in a pipeline's later steps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ..._data.cells import read_column, with_cells
from ..._data.groups import is_missing
from ..._data.rows import as_array, column_names, dense, is_frame, take_rows
from ..._data.table import Categories, Numbers, TableView
from ..._utils.memory import require_memory
from ..._utils.models import transform_through
from ...metrics._stages import is_metric
from .moves import LinearMap
from .paths import Paths
from .reading import is_known_class, roundoff_of

# A fair metric that is a step rounds its output to this share of the terms' sizes.
_METRIC_GRID = 2.0**-34


def as_numbers(table: Any) -> np.ndarray:
    """A model's input as a dense array of float64."""
    return dense(table).astype(np.float64)


def plain_view(table: Any) -> TableView:
    """The view of complete numbers in which they stay as they are."""
    names, cells = column_names(table), as_numbers(table).T
    labels = names or [f"x{position}" for position in range(len(cells))]
    columns = map(Numbers.fit, labels, cells)
    return TableView(tuple(replace(c, mean=0.0, scale=1.0) for c in columns), names)


def with_known_codes(view: TableView, paths: Paths) -> TableView:
    """``view``, in which a number that an encoder reads takes only the known values."""
    columns = list(view.columns)
    for position, levels in paths.levels.items():
        if isinstance(column := columns[position], Numbers) and len(column.support):
            codes = np.unique([level for level in levels if not is_missing(level)])
            columns[position] = replace(column, support=codes, is_discrete=True)
    return replace(view, columns=tuple(columns))


def two_far_values(cells: np.ndarray) -> np.ndarray:
    """Values that the column's dtype holds, far enough apart to swamp rounding."""
    present = np.append(cells[~np.isnan(cells)], 1.0)
    return np.array([0.0, present[np.abs(present).argmax()]])


def probe_rows(
    table: Any, tried: dict[int, np.ndarray]
) -> tuple[Any, list[np.ndarray]]:
    """Copies of the first row, each with one of the ``tried`` values in its column.

    The second result holds the positions of each column's rows.
    """
    counts = [len(values) for values in tried.values()]
    require_memory(
        4 * 8 * sum(counts) * max(sum(counts), table.shape[1]),
        f"Following {len(tried)} columns through the pipeline",
        "Apply fair_metric to the last step's features, with metric_input='last_step'.",
    )
    rows = take_rows(table, np.zeros(sum(counts), dtype=np.intp))
    places = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
    for (position, values), place in zip(tried.items(), places, strict=True):
        rows = with_cells(rows, position, place, values, np.arange(len(values)))
    return rows, places


def split_final_metrics(steps: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The other steps, and the fair metrics on plain numbers that end ``steps``."""
    cut = len(steps)
    while cut and is_metric(step := steps[cut - 1]) and is_known_class(step):
        if step.view_ is not None:
            break
        cut -= 1
    return list(steps[:cut]), list(steps[cut:])


def linear_map(
    table: Any, steps: Sequence[Any], matrix: np.ndarray | None = None
) -> LinearMap:
    """The map of ``steps``, given the ``matrix`` of all but their final metrics."""
    made = transform_through(steps, take_rows(table, np.arange(1)))
    roundoff, grid = roundoff_of(*_dtypes(table), *_dtypes(made)), 0.0
    others, metrics = split_final_metrics(steps)
    if any(map(is_metric, others)):
        roundoff += 16 * _METRIC_GRID
    for metric in metrics:
        n_free = np.sum(metric.geometry_.scales == 0)
        grid += 2 * _METRIC_GRID * n_free * np.linalg.norm(metric.max_abs_)
    return LinearMap(matrix, tuple(m.geometry_ for m in metrics), roundoff, grid)


def _dtypes(table: Any) -> list[Any]:
    if not is_frame(table):
        return [table.dtype if hasattr(table, "dtype") else as_array(table).dtype]
    dtypes = nw.from_native(table).schema.dtypes()
    return [np.float32 for dtype in dtypes if dtype == nw.Float32] + [
        np.float16 for dtype in getattr(table, "dtypes", ()) if str(dtype) == "float16"
    ]


def slopes_of_columns(
    table: Any, steps: Sequence[Any], positions: Sequence[int]
) -> np.ndarray:
    """What a unit of each of these linear columns adds to the output of ``steps``."""
    tried = {j: two_far_values(read_column(table, j)) for j in positions}
    made = as_numbers(transform_through(steps, probe_rows(table, tried)[0]))
    gaps = np.array([values[1] for values in tried.values()])
    return (made[1::2] - made[::2]) / gaps[:, np.newaxis]


def slopes_of_features(
    table: Any, steps: Sequence[Any], view: TableView, moved: Sequence[bool]
) -> np.ndarray:
    """The same for each feature of ``view``, between valid rows.

    A column that is not linear is left out, unless it is ``moved``: an error names it.
    """
    paths = Paths.through(steps, len(view.columns), column_names(table))
    start, tried = view.values(table), {}
    for j, column in enumerate(view.columns):
        is_number = isinstance(column, Numbers)
        is_linear = is_number and j not in paths.curved and j not in paths.levels
        if not (moved[j] or is_linear) or (
            isinstance(column, Numbers) and not len(column.support)
        ):
            continue
        if j in paths.mixed or (j in paths.curved and is_number):
            raise ValueError(
                _not_linear(column.name, paths.curved.get(j, "an encoder"))
            )
        if isinstance(column, Categories):
            values = np.arange(len(column.levels), dtype=np.float64)
        else:
            is_code = j in paths.levels
            values = column.support if is_code else two_far_values(start[:, j])
        cells, picks = column.cells(np.append(values, [np.nan] * column.has_missing))
        tried[j] = cells[picks]
    rows, places = probe_rows(table, tried or {0: read_column(table, 0)[:1]})
    features, made = view.encode(rows), as_numbers(transform_through(steps, rows))
    slopes, spans = np.zeros((features.shape[1], made.shape[1])), view.spans
    for j, place in zip(tried, places, strict=False):
        moves, changes = features[place, spans[j]], made[place]
        moves, changes = moves[1:] - moves[0], changes[1:] - changes[0]
        slopes[spans[j]] = np.linalg.lstsq(moves, changes, rcond=None)[0]
        miss = np.abs(moves @ slopes[spans[j]] - changes).max(initial=0)
        if miss > 1e-12 * np.abs(changes).max(initial=0):
            raise ValueError(_not_linear(view.columns[j].name, "an encoder"))
    return slopes


def _not_linear(name: Any, step: str) -> str:
    return (
        "This pipeline cannot be certified under this fair_metric. The metric moves "
        f"the column {name!r}, and {step} is not linear in that column. State the "
        "neighbourhood with changes=, or give a fair_metric of the last step's "
        "features, with metric_input='last_step'."
    )
