"""``X_counterfactual``: the variants of each row, whatever form they came in."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import gen_batches
from sklearn.utils.validation import has_fit_parameter

from .._utils.models import is_fitted
from .rows import (
    as_array,
    check_length,
    check_same_columns,
    column_names,
    count_rows,
    in_form_of,
    is_frame,
    is_series,
    stack_rows,
    take_rows,
)
from .scaling import empty_like, is_memory_mapped

Transform = Callable[[Any], Any]

_NAME = "X_counterfactual"
_BLOCK_CELLS = 2**21


@dataclass(eq=False, repr=False)
class Variants:
    """The variants of some rows. Cross-validation slices them like ``X`` itself.

    :func:`read_variants` makes them of any ``X_counterfactual``. A generator's are made
    only when they are read, and may be too many to hold: use :meth:`blocks`,
    :meth:`sample` or :meth:`draw` before ``values`` and ``rows``.

    Attributes
    ----------
    values : rows in the form of X
        All variants.
    rows : ndarray of shape (n_variants,)
        The sorted positions of their originals.
    n_rows : int
        The number of originals, with or without variants.
    generator : object
        The fitted generator that has yet to make them; ``None`` if they are held.
    """

    values: Any
    rows: np.ndarray
    n_rows: int
    generator: Any = field(default=None, init=False)

    @property
    def shape(self) -> tuple[int]:
        """One entry for each original."""
        return (self.n_rows,)

    @property
    def counts(self) -> np.ndarray:
        """The number of variants of each original."""
        return np.bincount(self.rows, minlength=self.n_rows)

    @property
    def is_empty(self) -> bool:
        """Whether it is known, without making any, that there is no variant."""
        return not len(self.rows)

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, key: Any) -> "Variants":
        """The variants of ``X[key]``."""
        kept = np.atleast_1d(np.arange(self.n_rows)[key])
        starts, ends = np.searchsorted(self.rows, [kept, kept + 1])
        counts = ends - starts
        rows = np.repeat(np.arange(len(kept)), counts)
        picked = np.arange(len(rows)) + (ends - np.cumsum(counts))[rows]
        return Variants(take_rows(self.values, picked), rows, len(kept))

    def through(self, transform: Transform) -> "Variants":
        """The variants after ``transform``, which is never called on no rows."""
        if self.is_empty:
            return self
        return Variants(transform(self.values), self.rows, self.n_rows)

    def blocks(self) -> Iterator[tuple[np.ndarray, "Variants"]]:
        """Positions of originals and their variants, about 16 MiB at a time.

        A block's ``rows`` count from its own first row, and it may hold no variant.
        """
        start, size = 0, 256
        most = max(1, _BLOCK_CELLS // self._row_cells())
        while start < self.n_rows:
            rows = np.arange(start, min(start + size, self.n_rows))
            block = self[rows]
            yield rows, block
            start += size
            size = max(1, min(16 * size, int(most // max(len(block.rows) / size, 1))))

    def sample(self) -> "Variants":
        """The variants that a fit holds: all, unless a generator makes them of a table.

        Each row then keeps a random sample, as large as possible with all variants
        within 64 MiB. The limit for a row is never below 4.
        """
        return self

    def draw(self, rng: np.random.Generator) -> "Variants":
        """One random variant of each row that has any."""
        counts = self.counts
        kept = np.flatnonzero(counts)
        ends = np.cumsum(counts)[kept]
        picked = rng.integers(ends - counts[kept], ends)
        return Variants(take_rows(self.values, picked), kept, self.n_rows)

    def one_of_each(self) -> "Variants":
        """As ``draw`` with a fixed seed, but without ever holding many variants."""
        rng, values, owners = np.random.default_rng(0), [], [np.zeros(0, np.intp)]
        for block in gen_batches(self.n_rows, 32):
            if not (drawn := self[block].draw(rng)).is_empty:
                values.append(drawn.values)
                owners.append(block.start + drawn.rows)
        return Variants(values and stack_rows(values), np.hstack(owners), self.n_rows)

    def _row_cells(self) -> int:
        return 1 if self.is_empty else _row_cells(self.values)


class _Generated(Variants):
    """Those that a fitted generator makes of ``X``, followed by ``transforms``."""

    def __init__(
        self, generator: Any, X: Any, transforms: tuple[Transform, ...] = ()
    ) -> None:
        self.generator = generator
        self.X = X
        self.transforms = transforms
        self.n_rows = count_rows(X)
        # Not a cached_property, whose lock is shared by all instances in Python 3.11.
        self._held: Variants | None = None

    def _make(self) -> Variants:
        if self._held is None:
            values, rows = self.generator.generate(self.X)
            made = Variants(values, np.asarray(rows, dtype=np.intp), self.n_rows)
            self._held = self._transformed(made)
        return self._held

    @property
    def values(self) -> Any:
        return self._make().values

    @property
    def rows(self) -> np.ndarray:  # type: ignore[override]
        return self._make().rows

    @property
    def is_empty(self) -> bool:
        return False

    def __getitem__(self, key: Any) -> Variants:
        kept = np.atleast_1d(np.arange(self.n_rows)[key])
        return _Generated(self.generator, take_rows(self.X, kept), self.transforms)

    def through(self, transform: Transform) -> Variants:
        return _Generated(self.generator, self.X, (*self.transforms, transform))

    def sample(self) -> Variants:
        if not _row_ndim(self.X):
            return self._make()
        rng = np.random.default_rng(0)
        most = max(4, 4 * _BLOCK_CELLS // (self.n_rows * self._row_cells()))
        values, owners, disk, end = [], [], None, 0
        if is_memory_mapped(self.X) and self.X.dtype.kind == "f":
            disk = empty_like(self.X, self.X.dtype, most * self.n_rows)
        for rows, block in _Generated(self.generator, self.X).blocks():
            shuffled = np.lexsort([rng.random(len(block.rows)), block.rows])
            rank = np.arange(len(shuffled)) - np.searchsorted(block.rows, block.rows)
            kept = np.sort(shuffled[rank < most])
            values.append(take_rows(block.values, kept))
            owners.append(rows[block.rows[kept]])
            if disk is not None and len(kept):
                disk[end : end + len(kept)], end = values.pop(), end + len(kept)
        held = stack_rows(values) if disk is None else disk[:end]
        return self._transformed(Variants(held, np.concatenate(owners), self.n_rows))

    def draw(self, rng: np.random.Generator) -> Variants:
        generator = self.generator
        # A generator that can draw its own variants need not make them all first.
        can_draw = getattr(generator, "max_variants", 0) is None
        if can_draw and hasattr(generator, "random_state"):
            generator = copy(generator)
            generator.max_variants, generator.random_state = 1, int(rng.integers(2**31))
        return self._transformed(_Generated(generator, self.X)._make().draw(rng))

    def _transformed(self, variants: Variants) -> Variants:
        for transform in self.transforms:
            variants = variants.through(transform)
        return variants

    def _row_cells(self) -> int:
        return _row_cells(self.X)


def read_variants(
    given: Any, X: Any, y: Any = None, *, allow_pair: bool = False
) -> Variants:
    """Read any form of ``X_counterfactual`` for the raw rows ``X``.

    A generator that is not fitted is fitted here, on ``X`` and ``y``. ``allow_pair``
    accepts what ``generate`` returns, and is for callers that no folds can reach.
    """
    if is_generator(given):
        return _Generated(fit_generator(given, X, y), X)
    n_rows = count_rows(X)
    if _is_pair(given):
        if not allow_pair:
            raise ValueError(
                f"{_NAME} is a (variants, rows) pair, which cross-validation cannot "
                "slice. Pass the generator itself, or a list of each row's variants."
            )
        return _from_pair(given[0], given[1], n_rows)
    if isinstance(given, str) or not (hasattr(given, "__len__") or np.ndim(given)):
        raise ValueError(f"{_NAME} must have an entry for each row; got {given!r:.60}.")
    check_length(_NAME, count_rows(given), n_rows)
    if not isinstance(given, Variants):
        values, counts = _flatten(given, _row_ndim(X), column_names(X))
        rows = np.repeat(np.arange(n_rows), counts)
        given = Variants(values if len(rows) else take_rows(X, rows), rows, n_rows)
    return given.through(partial(in_form_of, X, name=_NAME))


def is_generator(given: Any) -> bool:
    """Whether ``given`` makes variants, as ``ColumnSwap`` does."""
    return hasattr(given, "generate")


def check_generator(generator: Any, name: str) -> None:
    """Require an object that makes variants."""
    if isinstance(generator, type) or not is_generator(generator):
        raise ValueError(
            f"{name} must be a generator such as ColumnSwap(['sex']) or "
            f"WordSwap('gender'); got {generator!r:.60}. If you have made the "
            "variants already, pass them as X_counterfactual."
        )


def fit_generator(generator: Any, X: Any, y: Any = None) -> Any:
    """``generator`` if it is fitted, and otherwise a clone that is fitted on ``X``."""
    if is_fitted(generator):
        return generator
    takes_labels = y is not None and has_fit_parameter(generator, "y")
    return clone(generator).fit(X, **({"y": y} if takes_labels else {}))


def _is_pair(given: Any) -> bool:
    """Whether ``given`` is the ``(variants, rows)`` that ``generate`` returns."""
    return (
        isinstance(given, tuple)
        and len(given) == 2
        and isinstance(rows := given[1], np.ndarray)
        and rows.ndim == 1
        and rows.dtype.kind in "iu"
        and count_rows(given[0]) == len(rows)
    )


def _from_pair(values: Any, rows: np.ndarray, n_rows: int) -> Variants:
    if ((rows < 0) | (rows >= n_rows)).any():
        raise ValueError(
            f"{_NAME} refers to rows that are not among the {n_rows} rows of X. "
            "Generate the variants from this X."
        )
    if (rows[1:] < rows[:-1]).any():
        order = np.argsort(rows, kind="stable")
        values, rows = take_rows(values, order), rows[order]
    return Variants(values, rows.astype(np.intp), n_rows)


def _row_cells(X: Any) -> int:
    """About how many numbers a row holds; a text counts as its embedding will."""
    if not _row_ndim(X):
        return 512
    return int(np.prod(X.shape[1:] if hasattr(X, "shape") else np.shape(X[0])))


def _row_ndim(X: Any) -> int:
    """0 when a row is one text, 1 when it is a vector."""
    if isinstance(X, list | tuple):
        return np.ndim(X[0])
    return len(X.shape if hasattr(X, "shape") else np.asarray(X).shape) - 1


def _flatten(given: Any, row_ndim: int, names: Any) -> tuple[Any, Any]:
    """All variants, and how many each row has."""
    if is_frame(given) or sparse.issparse(given):
        if row_ndim:
            return given, 1
        given = np.asarray(given)  # a column of texts for each kind of variant
    if isinstance(given, np.ndarray):
        if given.ndim == row_ndim + 2:
            return given.reshape(-1, *given.shape[2:]), given.shape[1]
        if given.ndim > 1 and given.ndim == row_ndim + 1:
            return given, 1
    blocks = []
    for row, entry in enumerate(given):
        own = getattr(entry, "index", None) if is_series(entry) else column_names(entry)
        if own is not None and set(own) == set(names or ()):  # stacking drops names
            check_same_columns(f"Entry {row} of {_NAME}", own, names)
        blocks.append(_as_block(entry, row_ndim, row))
    counts = [count_rows(block) for block in blocks]
    filled = [block for block, count in zip(blocks, counts, strict=True) if count]
    try:
        return stack_rows(filled) if filled else [], counts
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The variants in {_NAME} must all have the columns of X: {error}"
        ) from error


def _as_block(entry: Any, row_ndim: int, row: int) -> Any:
    """One row's entry, a variant or a collection of them, as a collection."""
    if is_frame(entry) or sparse.issparse(entry):
        return entry
    block = as_array(entry.to_list() if is_series(entry) else entry)
    if block.size == 0:
        return []
    if block.ndim == row_ndim and entry is not None:
        block = block[np.newaxis]
    if block.ndim != row_ndim + 1:
        raise ValueError(
            f"Entry {row} of {_NAME} is neither a row like those of X nor a "
            "collection of such rows. Use [] for a row without variants."
        )
    return block if row_ndim else block.tolist()
