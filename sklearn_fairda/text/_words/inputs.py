"""What the steps that rewrite words share: their ``words``, and their texts."""

from collections.abc import Collection, Mapping
from dataclasses import field
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import Tags

from ..._data.rows import (
    as_table,
    column_names,
    find_columns,
    is_frame,
    is_series,
    take_columns,
    take_rows,
)
from ..._data.texts import check_texts
from ..._utils.estimator import parameters
from ..._utils.versioned import Versioned
from ..._utils.warnings import warn
from .._inputs import TextInputMixin
from .language import Language
from .lexicon import Lexicon, spelling_of
from .lists import GENDER, IDENTITY, ONLY_CAPITALISED, GenderPairs

_BUILT_IN: dict[str, list[list[str]]] = {"gender": GENDER, "identity": [IDENTITY]}


class TextStep(Versioned, TextInputMixin):
    """Rewrites texts, or one column of a table; learns nothing."""

    column: str | int | None

    def _texts_of(self, X: Any) -> list[str]:
        """The text of each row."""
        if not isinstance(column := self.column, str | Integral | None):
            raise ValueError(f"column must be one name or position; got {column!r}.")
        if column is not None:
            X = take_columns(X, column, "column")
        return check_texts(X, "Name the one that holds the text with column=.")

    def _with_texts(self, X: Any, texts: list[str], rows: np.ndarray) -> Any:
        """These rows of ``X``, in its form, with ``texts`` in place of their own."""
        if is_series(X):
            return _series_like(nw.from_native(X, series_only=True), texts).to_native()
        if self.column is None and not is_frame(X):
            if isinstance(X, list | tuple) and all(isinstance(row, str) for row in X):
                return texts
            return np.array(texts, dtype=object).reshape(-1, *np.shape(X[:0])[1:])
        table, names = take_rows(as_table(X, "column"), rows), column_names(X)
        (position,) = find_columns(self.column or 0, names, table.shape[1], "column")
        if is_frame(table):
            frame = nw.from_native(table)
            rewritten = _series_like(frame[:, position], texts)
            return frame.with_columns(rewritten).to_native()
        table = table.astype(object)
        table[:, position] = texts
        return table.tolist() if isinstance(X, list | tuple) else table

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


@parameters
class WordStep(TextStep):
    """Rewrites listed terms."""

    words: Any = field(kw_only=False)
    column: str | int | None = None
    language: str = "en"


def _series_like(series: Any, texts: list[str]) -> Any:
    return nw.new_series(series.name, texts, nw.String(), backend=series.implementation)


def lexicon_of(sets: list[list[str]], language: Language, *, plurals: bool) -> Lexicon:
    """The lexicon that swaps the terms of ``sets``."""
    ambiguous = ONLY_CAPITALISED if isinstance(sets, GenderPairs) else ()
    return Lexicon(sets, language, plurals=plurals, only_capitalised=ambiguous)


def check_words(words: Any, language: Language, fewest: int = 2) -> list[list[str]]:
    """``words`` as sets of ``fewest`` or more distinct terms."""
    if isinstance(words, GenderPairs):
        return words
    if isinstance(words, str) and words in _BUILT_IN:
        if not language.is_english:
            warn(
                f"words={words!r} lists English words, but language is not English. "
                "Give the terms of that language as words."
            )
        return _BUILT_IN[words]
    entries = _ordered(words.items() if isinstance(words, Mapping) else words)
    is_one_set = all(isinstance(entry, str) for entry in entries)
    sets = []
    for entry in [entries or words] if is_one_set else entries:
        terms = _ordered(entry)
        are_strings = all(isinstance(term, str) for term in terms)
        distinct = {spelling_of(t, language): t.strip() for t in terms if are_strings}
        if len(distinct) < fewest or () in distinct:
            raise ValueError(
                "words must be 'gender', 'identity', or pairs or sets of terms that "
                f"each have {'two' if fewest > 1 else 'one'} or more different, "
                f"non-empty strings; got {entry!r:.80}."
            )
        sets.append(list(distinct.values()))
    return sets


def _ordered(items: Any) -> list[Any]:
    """A collection's items; a Python set's order would differ between processes."""
    if isinstance(items, set | frozenset):
        return sorted(items, key=lambda item: str(_ordered(item) or item))
    if is_frame(items):
        return nw.from_native(items).rows()
    is_collection = isinstance(items, Collection) and not isinstance(items, str)
    return list(items) if is_collection else []
