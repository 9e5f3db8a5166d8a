"""How a fold's answers change in the variants of its rows, and which rows flip."""

from difflib import SequenceMatcher
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..._data.cells import is_missing
from ..._data.rows import as_array, column_names, dense, is_frame, take_rows
from ...metrics._individual import answers_differ, default_tolerance, score_changes
from ...metrics._variants import blocks_to_score
from ...plotting._canvas import shortened
from .folds import FittedFold
from .results import Flip

_MOST_FIELDS = 12
_shorten = partial(shortened, most=400)
_EFFECTS = np.dtype([("varied", bool), ("flipped", bool), ("gap", float)])


def variant_effects(fold: FittedFold) -> tuple[np.ndarray, list[Flip]]:
    """The ``_EFFECTS`` of each test row's variants, and the first rows that flip."""
    data, X, test, y_pred = fold.data, fold.X_test, fold.test, fold.y_pred
    regression = data.classes is None
    tolerance = default_tolerance(y_pred) if regression else None
    has_proba = not regression and hasattr(fold.model, "predict_proba")
    before = fold.call("predict_proba", X, test) if has_proba else y_pred
    effects = np.zeros(len(test), _EFFECTS)
    flips: list[Flip] = []
    of_test = data.variants[test]
    for owners, variants in blocks_to_score(of_test, X, fold.model, required=False):
        after = fold.predict(variants, test[owners])
        differs = answers_differ(y_pred[owners], after, tolerance)
        differing = np.flatnonzero(differs & ~effects["flipped"][owners])
        flipped, first = np.unique(owners[differing], return_index=True)
        effects["varied"][owners] = effects["flipped"][flipped] = True
        room = data.max_flips - len(flips)
        for row, variant in zip(flipped[:room], differing[first], strict=False):
            words = _describe(X, row, variants, variant)
            answers = data.y[test[row]], y_pred[row], after[variant]
            flips.append(Flip(test[row], *words, *answers))
        if has_proba:
            after = fold.call("predict_proba", variants, test[owners])
        if regression or has_proba:
            np.maximum.at(effects["gap"], owners, score_changes(before[owners], after))
        else:
            effects["gap"] = np.nan
    return effects, flips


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


def _join(fields: list[str]) -> str:
    return ", ".join(fields[:_MOST_FIELDS] + ["…"] * (len(fields) > _MOST_FIELDS))
