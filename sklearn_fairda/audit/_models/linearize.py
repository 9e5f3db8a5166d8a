"""The linear map from a move in some columns to the move of the model's input.

``Lineage`` says in which columns the steps are linear, and a few rows give the slopes.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ..._data.cells import read_column, with_cells
from ..._data.columns import Categories
from ..._data.rows import as_array, dense, is_frame, take_rows
from ..._data.table import TableView
from ..._utils.memory import require_memory
from ..._utils.models import transform_through
from ...distances._fitting import is_metric
from .checks import is_known_class
from .lineage import Lineage, Reading
from .moves import LinearMap, Stretch
from .perturbed import PerturbedModel, plain_view

# A fair metric that is a step rounds its output to this share of the terms' sizes.
_METRIC_GRID = 2.0**-34


def as_numbers(table: Any) -> np.ndarray:
    """A model's input as a dense array of float64."""
    return dense(table).astype(np.float64)


def features_of(model: Any, inputs: Any) -> np.ndarray:
    """What the formula of ``model`` gets for these ``inputs``."""
    return as_numbers(transform_through(Reading.of(model), inputs))


def roundoff_of(dtype: Any) -> float:
    """The relative error of one operation in ``dtype``, plus that of the proof."""
    eps = np.finfo(dtype).eps if np.dtype(dtype).kind == "f" else 0.0
    return max(float(eps), 2.0**-52) / 2 + 2.0**-53


def roundoff_in(table: Any) -> float:
    """The same for the columns of a table."""
    if not is_frame(table):
        array = table if hasattr(table, "dtype") else as_array(table)
        return roundoff_of(array.dtype)
    if "float16" in map(str, getattr(table, "dtypes", ())):
        return roundoff_of(np.float16)
    is_single = nw.Float32 in nw.from_native(table).schema.dtypes()
    return roundoff_of(np.float32 if is_single else np.float64)


def two_far_values(cells: np.ndarray) -> np.ndarray:
    """Values that the column's dtype holds, far enough apart to swamp rounding."""
    present = np.append(cells[~np.isnan(cells)], 1.0)
    return np.array([0.0, present[np.abs(present).argmax()]])


def probe_rows(table: Any, tried: dict[int, np.ndarray]) -> tuple[Any, dict]:
    """Copies of the first row, each with one of the ``tried`` values in its column.

    The second result holds the positions of each column's rows.
    """
    counts = [len(values) for values in tried.values()]
    require_memory(
        4 * 8 * sum(counts) * max(sum(counts), table.shape[1]),
        f"Following {len(tried)} columns through the pipeline",
        "Apply fair_metric to the last step's features, with metric_input='last_step'.",
    )
    rows, places = take_rows(table, np.zeros(max(sum(counts), 1), np.intp)), {}
    # In float32, a small value is lost beside a scaler's large mean, and so its slope.
    if is_frame(rows):
        frame = nw.from_native(rows)
        wide = [c.cast(nw.Float64) for c in frame.iter_columns() if c.dtype.is_float()]
        rows = frame.with_columns(wide).to_native() if wide else rows
    elif rows.dtype.kind == "f":
        rows = rows.astype(np.float64)
    for (position, values), end in zip(tried.items(), np.cumsum(counts), strict=True):
        picks = np.arange(len(values))
        places[position] = end - len(values) + picks
        rows = with_cells(rows, position, places[position], values, picks)
    return rows, places


def map_of_columns(table: Any, steps: list[Any], positions: list[int]) -> LinearMap:
    """The map of moves in these columns, in which ``steps`` must be linear."""
    tried = {j: two_far_values(read_column(table, j)) for j in positions}
    others = _split_final_metrics(steps)[0]
    made = as_numbers(transform_through(others, probe_rows(table, tried)[0]))
    gaps = np.array([values[1] for values in tried.values()])
    return _linear_map(table, steps, (made[1::2] - made[:-1:2]) / gaps[:, np.newaxis])


def map_of_features(
    perturbed: PerturbedModel, extent: np.ndarray | None = None
) -> LinearMap:
    """The map of moves in the metric's features, each by at most its ``extent``."""
    table, space = perturbed.table, perturbed.space
    steps = [*space.after, *Reading.of(perturbed.model)]
    others = _split_final_metrics(steps)[0]
    if not others and space.data.view is None:
        return _linear_map(table, steps, None, space.scale)
    view = perturbed.view or plain_view(table, space.scale)
    moving = list(view.read) if extent is None else moving_columns(view, extent)
    return _linear_map(table, steps, _slopes_of_features(table, others, view, moving))


def moving_columns(view: TableView, extent: np.ndarray) -> list[int]:
    """The columns with a feature whose ``extent`` is more than rounding."""
    return [
        position
        for position, span in enumerate(view.spans)
        if extent[span].max(initial=0) > 1e-12 * extent.max()
    ]


def _split_final_metrics(steps: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The other steps, and the fair metrics on plain numbers that end ``steps``.

    Those metrics keep their low-rank form, as their matrices may be too large.
    """
    cut = len(steps)
    while cut and is_metric(step := steps[cut - 1]) and is_known_class(step):
        if step.view_ is not None:
            break
        cut -= 1
    return list(steps[:cut]), list(steps[cut:])


def _linear_map(
    table: Any, steps: list[Any], matrix: np.ndarray | None, scale: Any = None
) -> LinearMap:
    """The map of ``steps``, given the ``matrix`` of all but their final metrics.

    Without a matrix, a move is multiplied by ``scale``, if there is one.
    """
    made = transform_through(steps, take_rows(table, np.arange(1)))
    roundoff, grid = max(roundoff_in(table), roundoff_in(made)), 0.0
    others, metrics = _split_final_metrics(steps)
    if any(map(is_metric, others)):
        roundoff += 16 * _METRIC_GRID
    result = LinearMap(matrix, () if scale is None else (Stretch(scale),), roundoff)
    for metric in metrics:
        if metric.scaling_ is not None:
            result = result.divided_by(metric.scaling_.scale)
        result = replace(result, parts=(*result.parts, metric.geometry_))
        n_free = np.sum(metric.geometry_.scales == 0)
        grid += 2 * _METRIC_GRID * n_free * np.linalg.norm(metric.max_abs_)
    return replace(result, grid=grid)


def _slopes_of_features(
    table: Any, steps: Sequence[Any], view: TableView, moving: Sequence[int]
) -> np.ndarray:
    """What a unit of each feature of ``view`` adds to the output of ``steps``.

    A column that is not linear is left out, unless it is ``moving``: an error names it.
    """
    lineage = Lineage().follow(steps, table)
    start, tried = view.values(table), {}
    for j, column in view.read.items():
        if isinstance(column, Categories):
            is_followed, is_bent = j in moving, j in lineage.mixed
            values = np.arange(len(column.levels), dtype=np.float64)
        else:
            is_code = j in lineage.levels
            is_linear = not is_code and j not in lineage.curved
            is_followed = len(column.support) > 0 and (is_linear or j in moving)
            is_bent = j in lineage.mixed or j in lineage.curved
            values = column.support if is_code else two_far_values(start[:, j])
        if not is_followed:
            continue
        if is_bent:
            step = lineage.curved.get(j, "an encoder")
            raise ValueError(_not_linear(column.name, step))
        cells, picks = column.cells(np.append(values, [np.nan] * column.has_missing))
        tried[j] = cells[picks]
    rows, places = probe_rows(table, tried)
    features, made = view.encode(rows), as_numbers(transform_through(steps, rows))
    slopes, spans = np.zeros((features.shape[1], made.shape[1])), view.spans
    for j, place in places.items():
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
