"""What a fair metric's neighbourhood covers, in the user's columns and units."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._data.cells import check_table, read_column
from ..._data.columns import Categories, Numbers, Unread
from ..._data.rows import column_names, dense
from ..._math.neighbourhood import Neighbourhood
from ..._utils.models import transform_through
from ..._utils.warnings import warn
from ...metrics._space import MetricSpace
from ...metrics._stages import Stages
from .._models.levels import levels_of
from .._models.lineage import Lineage
from .._models.linearize import probe_rows, two_far_values
from .changes import in_words

_MOST_COLUMNS = 500
_MOST_LEVELS_TRIED = 50
_MOST_NAMED = 8
FULL = 1 + 1e-9  # the share of a neighbourhood that a move on its edge uses


class _Covered(NamedTuple):
    """The covered change of one column, as an amount or a list, and as a phrase.

    ``misleads`` is set if ``reach`` looks long enough for a change that it misses.
    """

    change: float | list[Any]
    phrase: str = ""
    misleads: bool = False


def describe(
    stages: Stages, space: MetricSpace, around: Neighbourhood
) -> tuple[dict[Any, Any], str]:
    """How far each column of ``X`` may change on its own, and the same in words."""
    text = _in_the_metric(space, around)
    if not 0 < (stages.width(0) or 0) <= _MOST_COLUMNS:
        return {}, text
    X = stages.tables[0]
    X = check_table(dense(X) if sparse.issparse(X) else X)
    names = column_names(X) or list(range(X.shape[1]))
    tried, gaps = _values_to_try(X, names, space)
    rows, places = probe_rows(X, tried)
    made = dense(space.encode(transform_through(space.before, rows), "X"))
    covered, phrases = {}, []
    for position, values in tried.items():
        name, features = names[position], made[places[position]]
        label = name if isinstance(name, str) else f"column {name}"
        moves = features - features[0]
        priced = np.abs(around.geometry.transform(moves)).max()
        is_free = around.geometry.spread is None and priced < 1e-6 * np.abs(moves).max()
        if position in gaps:
            found = _numbers_covered(around, values, features, gaps[position])
        else:
            found = _levels_covered(around, values, features)
        covered[name] = found.change
        if found.phrase:
            phrases.append((is_free, f"{label} {found.phrase}"))
        if is_free and found.misleads:
            warn(
                f"reach={around.reach:g} does not cover a change of {label}, because "
                "that is a longer move in the features that the metric measures. Raise "
                "reach, or state the neighbourhood in the units of X, with "
                f"changes={{{name!r}: 'any'}}."
            )
    unclear = [name for position, name in enumerate(names) if position not in tried]
    free_first = [phrase for _, phrase in sorted(phrases, key=lambda pair: not pair[0])]
    return covered, text + _in_the_columns(free_first, len(covered), unclear)


def _in_the_metric(space: MetricSpace, around: Neighbourhood) -> str:
    place = f"the input of {type([*space.after, space.model][0]).__name__}"
    place = place if space.before else "X"
    if (view := space.data.view) is not None:
        is_scaled = any(getattr(column, "scale", 1) != 1 for column in view.columns)
        numbers = "its numbers standardised and " * is_scaled
        place += f", with {numbers}its categories one-hot"
    elif space.scale is not None:
        place += ", with its numbers standardised"
    parts = [f"a move of squared fair distance up to {around.eps:g}"]
    if np.isfinite(around.max_move):
        parts[0] += f" (capped at a length of {around.max_move:g})"
    if n_axes := len(around.free_axes):
        is_soft = around.geometry.spread is not None
        unit = " standard deviations of the variants" * is_soft
        kind = "cheap" if is_soft else "free"
        parts.append(
            f"a move of up to {around.reach:g}{unit} in {n_axes} {kind} direction(s)"
        )
    return f"Covered: {', plus '.join(parts)}, measured in {place}."


def _in_the_columns(phrases: list[str], n_columns: int, unclear: list[Any]) -> str:
    text = ""
    if phrases:
        named = phrases[:_MOST_NAMED]
        if n_more := len(phrases) - len(named):
            named.append(f"{n_more} more, listed in covered")
        text = (
            " In the units of X, each of these changes is covered while the other "
            f"columns stay the same: {'; '.join(named)}."
        )
    if len(phrases) < n_columns:
        which = "any other column" if phrases else "one column"
        text += f" No change of {which} on its own is covered."
    if unclear:
        text += (
            f" This description leaves out {unclear!s:.200}, for which the covered "
            "change cannot be stated as one amount or one list of values."
        )
    return text


def _numbers_covered(
    around: Neighbourhood, values: np.ndarray, features: np.ndarray, gap: float
) -> _Covered:
    """The largest covered change of a number."""
    share = around.share_used(features[1:] - features[:1])[0]
    if not share:
        return _Covered(np.inf, "by any amount")
    amount = float(abs(values[1]) / share) if share < 1e100 else 0.0
    phrase, is_short = "", amount * FULL < gap
    if amount:
        digit = 10 ** (np.floor(np.log10(amount * FULL)) - 2)  # rounded down, not up
        phrase = f"by up to {np.floor(amount * FULL / digit) * digit:g}"
        if is_short:
            phrase += f", which is less than the {gap:g} between its two values"
    return _Covered(amount, phrase, misleads=is_short and gap <= around.reach)


def _levels_covered(
    around: Neighbourhood, values: np.ndarray, features: np.ndarray
) -> _Covered:
    """A category's levels, which are listed if a change between any two is covered."""
    first, second = np.triu_indices(len(values), k=1)
    inside = around.share_used(features[first] - features[second]) <= FULL
    if inside.all():
        return _Covered(values.tolist(), f"to {in_words(values)}")
    phrase = f"between {inside.sum()} of {len(inside)} pairs of values"
    return _Covered([], phrase if inside.any() else "", misleads=around.reach >= 1)


def _values_to_try(
    X: Any, names: list[Any], space: MetricSpace
) -> tuple[dict[int, np.ndarray], dict[int, float]]:
    """Each column's levels, or two numbers; and the gap of each column of numbers.

    That gap is 0 unless the column holds just two values. A column is left out if no
    few values show what its changes become.
    """
    lineage = Lineage().follow(space.before, X)
    view, tried, gaps = space.data.view, {}, {}
    seen = {column.name: column for column in view.columns} if view else {}
    for position, name in enumerate(names):
        cells = read_column(X, position)
        own = seen.get(name if isinstance(name, str) else f"x{name}")
        if isinstance(own, Unread):  # no move changes it, though its distance is 0
            continue
        levels = levels_of(X, position, cells, lineage)
        is_code = position in lineage.levels
        if isinstance(own, Categories) and not is_code:
            levels, is_code = np.fromiter(own.levels, object), True
        if cells.dtype == object or is_code:
            if position not in lineage.mixed and 2 <= len(levels) <= _MOST_LEVELS_TRIED:
                tried[position] = levels
            continue
        is_unknown = isinstance(own, Numbers) and not len(own.support)
        if cells.dtype == float and not is_unknown and position not in lineage.curved:
            tried[position] = two_far_values(cells)
            gaps[position] = float(np.ptp(levels)) if len(levels) == 2 else 0.0
    return tried, gaps
