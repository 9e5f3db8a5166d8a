"""What the steps that rewrite texts share: the form of ``X``, and their variants."""

import zlib
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch, Tags

from ..._data.rows import (
    as_table,
    is_frame,
    is_series,
    positions_in,
    take_columns,
    take_rows,
)
from ..._utils.docs import documented, entries
from ..._utils.estimator import parameters
from ..._utils.memory import require_memory
from ..._utils.params import check_number
from ..._utils.randomness import draw_seed, own_generator
from ..._utils.versioned import Versioned
from .._inputs import LearnsNothing, read_texts

DOCS = entries("""
    column : str or int, default=None
        The name or position of the text column, if ``X`` has several columns.
    random_state : int, RandomState or None, default=0
        Controls that sample. With an integer, a text gets the same variants in every
        fold and clone, so a ``SentenceEncoder`` has to encode them only once.
""")
DOCS["texts"] = """
    Parameters
    ----------
    X : list, series or array of str, or a table with ``column``
        The texts, or the table that holds them.

    Returns
    -------
"""


@parameters
class TextStep(Versioned, LearnsNothing):
    """Rewrites texts, or one column of a table, and works without ``fit``."""

    column: str | int | None = None

    def _texts_of(self, X: Any) -> list[str]:
        if not isinstance(column := self.column, str | Integral | None):
            raise ValueError(f"column must be one name or position; got {column!r}.")
        if column is not None:
            X = take_columns(X, column, "column")
        return read_texts(X, if_wider="Name the one that holds the text with column=.")

    def _with_texts(self, X: Any, texts: list[str], rows: np.ndarray) -> Any:
        """These rows of ``X``, in its form, with ``texts`` in place of their own."""
        if is_series(X):
            return _series_like(nw.from_native(X, series_only=True), texts).to_native()
        if self.column is None and not is_frame(X):
            if isinstance(X, list | tuple) and all(isinstance(row, str) for row in X):
                return texts
            return np.array(texts, dtype=object).reshape(-1, *np.shape(X[:0])[1:])
        table = take_rows(as_table(X, "column"), rows)
        (position,) = positions_in(table, self.column or 0, "column")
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


def _series_like(series: Any, texts: list[str]) -> Any:
    return nw.new_series(series.name, texts, nw.String(), backend=series.implementation)


@documented(**DOCS)
@parameters
class TextSwap(TextStep, BaseEstimator):
    """Makes variants. A subclass numbers the swaps of a text, and draws some."""

    max_variants: int | None = None
    random_state: Any = 0

    def generate(self, X: Any) -> tuple[Any, np.ndarray]:
        """Return the variants of all rows, without the originals.

        {texts}
        variants : list, series, array or table
            The variants, in the same kind of container as ``X``. In a table, the other
            columns keep their values. A text with nothing to swap has no variant.
        rows : ndarray of shape (n_variants,)
            The position in ``X`` of each variant's original, in increasing order.
        """
        made = self.describe(X)
        return made.variants, made.rows

    def describe(self, X: Any) -> Bunch:
        """Return the variants, with the group that each stands for.

        {texts}
        Bunch
            ``variants`` and ``rows`` are those of ``generate``, and ``groups`` has a
            list for each attribute. For ``WordSwap``, that is the first ``"term"`` of
            each variant, or its ``"gender"`` with the built-in pairs, and ``originals``
            has what it replaced. ``NameSwap`` has ``names``, and their ``"group"``; the
            built-in ones have a ``"gender"`` and an ``"ethnicity"`` too.
        """
        return self._describe(X)

    def _describe(self, X: Any) -> Bunch:
        raise NotImplementedError

    def _check_sample(self) -> None:
        cap = self.max_variants
        check_number("max_variants", cap, at_least=1, integer=True, also=[None])
        own_generator(self.random_state)

    def _swap(
        self,
        X: Any,
        choose: Callable[[str, list[int]], Sequence[int]],
        rewrite: Callable[[str, Sequence[int]], list[str]],
    ) -> tuple[Bunch, list[tuple[str, Sequence[int]]]]:
        """The ``variants`` and ``rows``, and the text and swaps of each row with any.

        ``choose`` gets a text and a seed that does not depend on the other rows.
        ``rewrite`` makes all of the chosen swaps of a text, or none.
        """
        texts, seed = self._texts_of(X), draw_seed(self.random_state)
        chosen = {
            text: choose(text, [seed, zlib.crc32(text.encode())])
            for text in dict.fromkeys(texts)
        }
        require_memory(
            sum((len(text) + 100) * len(chosen[text]) for text in texts),
            f"Making the variants of {len(texts)} texts",
            "Set max_variants, or pass fewer rows.",
        )
        made = {text: rewrite(text, swaps) for text, swaps in chosen.items()}
        rows = np.repeat(np.arange(len(texts)), [len(made[text]) for text in texts])
        variants = [variant for text in texts for variant in made[text]]
        swaps = [(text, chosen[text]) for text in texts if made[text]]
        return Bunch(variants=self._with_texts(X, variants, rows), rows=rows), swaps
