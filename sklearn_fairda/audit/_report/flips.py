"""How a fold's answers change in the variants of its rows, and which rows flip."""

from collections.abc import Callable
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..._data.groups import is_missing
from ..._data.rows import as_array, column_names, dense, is_frame, take_rows
from ..._data.variants import Variants
from ...metrics._individual import answers_differ, default_tolerance, score_changes
from ...metrics._variants import blocks_to_score
from .entrants import Entrant
from .trial import Trial

_MOST_FIELDS = 12
_MOST_CHARACTERS = 400


@dataclass(eq=False)
class Changes:
    """For each test row, whether it is ``varied`` and ``flipped``, and its ``gap``.

    ``quoted`` holds the first flipped rows, as rows of ``ComparisonReport.flips``.
    """

    varied: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=bool))
    flipped: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=bool))
    gap: np.ndarray = field(default_factory=lambda: np.zeros(0))
    quoted: list[tuple[Any, ...]] = field(default_factory=list)


def changes_of(
    entrant: Entrant,
    predict: Callable,
    trial: Trial,
    X: Any,
    test: np.ndarray,
    labels: np.ndarray,
) -> Changes:
    """Compare the ``labels`` of the test rows ``X`` with their variants', in blocks."""
    regression = trial.classes is None
    tolerance = default_tolerance(labels) if regression else None
    has_chances = not regression and hasattr(entrant.model, "predict_proba")
    gap = np.full(len(test), 0.0 if regression or has_chances else np.nan)
    changes = Changes(np.zeros(len(test), bool), np.zeros(len(test), bool), gap)
    source = trial.variants
    source = source[test] if isinstance(source, Variants) else source
    before = entrant.answer("predict_proba", X, test) if has_chances else labels
    for owners, variants in blocks_to_score(source, X, entrant.model, required=False):
        after = predict(variants, test[owners])
        differs = answers_differ(labels[owners], after, tolerance)
        differing = np.flatnonzero(differs & ~changes.flipped[owners])
        flipped, first = np.unique(owners[differing], return_index=True)
        changes.varied[owners] = changes.flipped[flipped] = True
        room = trial.max_flips - len(changes.quoted)
        for row, variant in zip(flipped[:room], differing[first], strict=False):
            texts = _describe(X, row, variants, variant)
            outcome = trial.y[test[row]], labels[row], after[variant]
            changes.quoted.append((test[row], *texts, *outcome))
        if has_chances:
            after = entrant.answer("predict_proba", variants, test[owners])
        if regression or has_chances:
            np.maximum.at(gap, owners, score_changes(before[owners], after))
    return changes


def _describe(X: Any, row: int, variants: Any, variant: int) -> tuple[str, str]:
    """A row as text, and what its variant changes."""
    before, after = _values(X, row), _values(variants, variant)
    if len(before) == 1 and isinstance(before[0], str):
        return _shorten(before[0]), _shorten(_edits(before[0], after[0]))
    names = column_names(X) or [f"x{position}" for position in range(len(before))]
    fields = list(zip(names, before, after, strict=True))
    changes = [
        f"{name}: {_show(old)} → {_show(new)}"
        for name, old, new in fields
        if is_missing(old) != is_missing(new) or (not is_missing(old) and old != new)
    ]
    return _join([f"{name} = {_show(old)}" for name, old, _ in fields]), _join(changes)


def _values(X: Any, position: int) -> list[Any]:
    row = take_rows(X, np.array([position]))
    if is_frame(row):
        return list(nw.from_native(row).row(0))
    return (dense(row) if sparse.issparse(row) else as_array(row)).ravel().tolist()


def _edits(before: str, after: str) -> str:
    old, new = before.split(), after.split()
    return "; ".join(
        f"{' '.join(old[i:j])} → {' '.join(new[k:m])}"
        for kind, i, j, k, m in SequenceMatcher(a=old, b=new).get_opcodes()
        if kind != "equal"
    )


def _show(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float | np.floating) else _shorten(value)


def _shorten(value: Any) -> str:
    text = str(value)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


def _join(fields: list[str]) -> str:
    return ", ".join(fields[:_MOST_FIELDS] + ["…"] * (len(fields) > _MOST_FIELDS))
