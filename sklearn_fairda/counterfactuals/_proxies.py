"""Variants of table rows in which the protected columns' proxies change too."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted

from .._data.attributes import attribute_columns, read_attributes
from .._data.cells import check_table
from .._data.groups import check_groups
from .._data.rows import find_columns, take_columns, take_rows
from .._data.side_data import check_fit_data, check_new_rows
from .._data.table import Categories, Numbers, TableView, differs
from .._utils.estimator import all_or_nothing, forget_fit
from .._utils.memory import require_memory
from .._utils.params import check_number
from .._utils.randomness import own_generator
from .._utils.versioned import Versioned
from ..distances._fitting import (
    fit_fair_metric,
    geometry_of,
    view_for,
    with_sensitive_columns,
)
from ._proxy_moves import AttributeSwap, MetricMove, Redraw, RowDraws
from ._proxy_search import (
    basis,
    cell_codes,
    idle_columns,
    leading_columns,
    strength,
    typical_cells,
)

_MOST_ROWS = 20_000  # that the search for proxies looks at
_MOST_GROUPS = 100
_QUANTITY_BINS = 4


class ProxySwap(Versioned, BaseEstimator):
    """Make variants in which protected columns change, and their proxies with them.

    A proxy is a column that reveals a protected one, as "husband" or "wife" reveals
    sex. Each variant moves a row to another group, and gives every proxy a value that
    occurs in the new group. A model that only dropped the protected columns is
    perfectly consistent under ``ColumnSwap``, but not under this generator.

    Every variant is a valid row with the dtypes of ``X``. The variants of a row do not
    depend on the other rows that are passed with it.

    Parameters
    ----------
    columns : list of str or int
        The protected columns, by name or position. They may hold categories or
        quantities.
    proxies : "auto" or list of str or int, default="auto"
        "auto" searches for the proxies, as the notes below describe. A list names them
        instead, and all values of those columns are then exchanged.
    fair_metric : fair metric, default=None
        If it is given, there is no search. Each row is moved along the metric's free
        directions by up to 2 standard deviations, and then to the nearest valid row.
        The move is kept only if its squared fair distance is less than half of its
        squared Euclidean length.
    sensitive_type : {"auto", "groups", "continuous"} or dict, default="auto"
        Whether each protected column holds groups or a quantity, as in
        :class:`~sklearn_fairda.distances.ProtectedAttributeMetric`. The groups of a
        quantity are its quartiles.
    n_variants : int, default=4
        The greatest number of variants of a row. The first variant changes all
        protected columns, and each later one changes a single column, in turn.
        Duplicates are left out.
    random_state : int, RandomState or None, default=0
        The seed of the variants.

    Attributes
    ----------
    proxies_ : dict of column to float
        The columns that change with the protected ones and their strengths, strongest
        first. Columns are given by name, or by position if ``X`` has no names.
    strengths_ : dict of column to float
        The strengths of all unprotected columns. A strength is 0 if the association
        could be due to chance.

    Notes
    -----
    A column's *strength* is the share of a protected column's variance that it
    explains. A column with a strength of at least 0.35 is always a proxy. A weaker
    column with at least 0.02 is a proxy if it adds almost nothing to a prediction of
    ``y`` from all other columns, including the protected ones. That test needs ``y``.
    Without it, a weaker column is a proxy only if its strength is at least 0.05 and at
    least 60% of the strongest column's.

    A categorical proxy may also carry legitimate information. Unless the test above
    rules that out, only the categories that are most typical of a group are exchanged.
    For example, "husband" becomes "wife", but "unmarried" stays as it is.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_fairda.counterfactuals import ProxySwap
    >>> X = pd.DataFrame({"sex": ["f", "m"] * 20, "title": ["Ms", "Mr"] * 20})
    >>> ProxySwap(["sex"]).fit(X).proxies_
    {'title': 1.0}
    """

    def __init__(
        self,
        columns: Any,
        *,
        proxies: Any = "auto",
        fair_metric: Any = None,
        sensitive_type: Any = "auto",
        n_variants: int = 4,
        random_state: Any = 0,
    ) -> None:
        self.columns = columns
        self.proxies = proxies
        self.fair_metric = fair_metric
        self.sensitive_type = sensitive_type
        self.n_variants = n_variants
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the proxies, and the values that each group has in them.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The rows, without preprocessing. The search uses at most 20,000 of them.
        y : array-like of shape (n_samples,), default=None
            The labels or responses. The search uses them to distinguish weak proxies
            from features that matter in their own right.

        Returns
        -------
        self : object
            Fitted generator.
        """
        check_number(
            "n_variants", self.n_variants, at_least=1, at_most=1000, integer=True
        )
        is_auto = isinstance(self.proxies, str) and self.proxies == "auto"
        if self.fair_metric is not None and not is_auto:
            raise ValueError("Pass either proxies or fair_metric, and not both.")
        forget_fit(self)
        self._seed = own_generator(self.random_state).randint(2**31)
        self._view = view_for(self.fair_metric, X) or TableView.fit(X)
        data = check_fit_data(self, X, view=self._view, expand=False)
        table, values, names = data.raw.X, data.X, self._view.names
        positions = find_columns(self.columns, names, table.shape[1], "columns")
        protected = attribute_columns(
            take_columns(table, self.columns, "columns"), positions
        )
        attributes = read_attributes(protected, self.sensitive_type)
        rows = np.sort(np.random.default_rng(0).permutation(len(values))[:_MOST_ROWS])
        sample = values[rows]
        strengths = self._strengths(sample, [each[rows] for each in attributes])
        strengths[:, positions] = 0

        whole = partial = np.zeros(table.shape[1], dtype=bool)
        if not is_auto:
            whole = self._given_proxies(positions)
        elif self.fair_metric is None:
            targets = None if y is None else _targets(y, len(values), rows)
            whole, partial = self._search(sample, strengths, targets)
        self._redrawn, changing = whole, whole | partial

        self._swaps = []
        for number, position in enumerate(positions):
            # A proxy changes with the attribute that it tells most of.
            proxies = np.flatnonzero(changing & (strengths.argmax(axis=0) == number))
            self._swaps.append(
                self._attribute_swap(
                    values, position, attributes[number], proxies, partial
                )
            )
        self._move = None
        if self.fair_metric is not None:
            self._move = self._metric_move(table, sample, positions)
            moved = sample.copy()
            self._move.apply(moved, RowDraws(sample, self._seed), self._view)
            changing = differs(moved, sample).any(axis=0)

        best, keys = strengths.max(axis=0), names or range(table.shape[1])
        ranked = [j for j in np.argsort(-best, kind="stable") if j not in positions]
        self.strengths_ = {keys[j]: float(best[j]) for j in ranked}
        self.proxies_ = {keys[j]: float(best[j]) for j in ranked if changing[j]}
        return self

    def _strengths(
        self, sample: np.ndarray, attributes: list[np.ndarray]
    ) -> np.ndarray:
        """The strength of each column, with a row for each attribute."""
        cells = list(map(cell_codes, sample.T, self._categories))
        return np.array([[strength(c, z) for c in cells] for z in attributes])

    @property
    def _categories(self) -> list[bool]:
        return [isinstance(column, Categories) for column in self._view.columns]

    def _exchanged_levels(self) -> dict[int, list[Any]]:
        """The categories that change, for each proxy in which only some do."""
        return {
            redraw.position: [
                None if np.isnan(code) else column.levels[int(code)]
                for code in redraw.changing
            ]
            for swap in self._swaps
            for redraw in swap.redraws
            if redraw.changing is not None
            and isinstance(column := self._view.columns[redraw.position], Categories)
        }

    def _given_proxies(self, protected: Sequence[int]) -> np.ndarray:
        n_columns, given = len(self._view.columns), []
        if np.size(self.proxies):
            given = find_columns(self.proxies, self._view.names, n_columns, "proxies")
        if both := [self._view.columns[j].name for j in given if j in protected]:
            raise ValueError(
                f"proxies and columns both name {both}. List each column in only one "
                "of them."
            )
        return np.isin(np.arange(n_columns), given)

    def _search(
        self, sample: np.ndarray, strengths: np.ndarray, targets: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the proxies that exchange all their values, and only some."""
        leading = leading_columns(strengths, has_labels=targets is not None)
        whole = leading & [
            isinstance(column, Numbers) or len(column.feature_names) <= 2
            for column in self._view.columns
        ]
        if targets is not None:
            degree = 3 if len(sample) >= 50 * sample.shape[1] else 1
            bases = [
                basis(column, is_category, degree)
                for column, is_category in zip(sample.T, self._categories, strict=True)
            ]
            whole |= idle_columns(bases, targets, strengths.max(axis=0))
        return whole, leading & ~whole

    def _attribute_swap(
        self,
        values: np.ndarray,
        position: int,
        attribute: np.ndarray,
        proxies: np.ndarray,
        partial: np.ndarray,
    ) -> AttributeSwap:
        known = ~np.isnan(values[:, position])
        own = values[known, position]
        groups = cell_codes(own, attribute.dtype.kind != "f", _QUANTITY_BINS)
        name = self._view.columns[position].name
        if groups.max() >= _MOST_GROUPS:
            raise ValueError(
                f"The protected column {name!r} has {groups.max() + 1} groups; the "
                f"limit is {_MOST_GROUPS}. Merge groups, or set "
                "sensitive_type='continuous'."
            )
        redraws = [Redraw.fit(position, own, groups)]
        for proxy in proxies.tolist():
            column, typical = values[known, proxy], None
            if partial[proxy]:
                cells = cell_codes(column, is_category=True)
                typical = typical_cells(cells, groups)[cells, groups]
            redraws.append(Redraw.fit(proxy, column, groups, typical))
        return AttributeSwap(redraws[0].pools[redraws[0].starts[:-1]], tuple(redraws))

    def _metric_move(
        self, table: Any, sample: np.ndarray, positions: list[int]
    ) -> MetricMove:
        metric = with_sensitive_columns(
            self.fair_metric, self.columns, self.sensitive_type
        )
        is_plain = view_for(metric, table, always=True) is None
        view = None if is_plain else self._view
        data = check_fit_data(BaseEstimator(), table, view=view)
        features = self._view.expand(sample)
        protected = np.zeros(features.shape[1], dtype=bool)
        for position in positions:
            protected[self._view.spans[position]] = True
        units = [getattr(column, "scale", 1.0) for column in self._view.columns]
        if is_plain and len(units) != len(protected):
            raise ValueError(
                "fair_metric was fitted on plain numbers, but X has categories. Fit it "
                "on this table, or pass it unfitted."
            )
        geometry = geometry_of(fit_fair_metric(metric, data))
        return MetricMove.fit(
            geometry, features, protected, np.array(units) if is_plain else None
        )

    def generate(self, X: Any) -> tuple[Any, np.ndarray]:
        """Return the variants of all rows, without the originals.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The rows, without preprocessing.

        Returns
        -------
        variants : array-like or frame of shape (n_variants, n_features)
            The variants, in the same kind of container as ``X``.
        rows : ndarray of shape (n_variants,)
            The position in ``X`` of each variant's original, in ascending order.
        """
        check_is_fitted(self)
        table = check_table(X)
        require_memory(
            8 * 6 * table.shape[0] * table.shape[1] * self.n_variants,
            f"Making {self.n_variants} variants of each of {table.shape[0]} rows",
            "Lower n_variants, or pass fewer rows.",
        )
        values = check_new_rows(self, table, self._view, expand=False)
        draws = RowDraws(values, self._seed)
        offsets = [(draws.uniform() * 2**31).astype(int) for _ in self._swaps]
        made, is_new = [values], []
        for turn in range(self.n_variants):
            variant = values.copy(order="F")
            for number, swap in enumerate(self._swaps):
                if not turn or (turn - 1) % len(self._swaps) == number:
                    swap.apply(variant, draws, offsets[number])
                    offsets[number] += 1
            if self._move is not None:
                self._move.apply(variant, draws, self._view)
            is_new.append(
                np.all([differs(variant, v).any(axis=1) for v in made], axis=0)
            )
            made.append(variant)
        rows, turns = np.nonzero(np.transpose(is_new))
        variants = np.stack(made[1:])[turns, rows]
        like = take_rows(X if isinstance(X, list | tuple) else table, rows)
        if not len(rows):
            return like, rows
        return self._view.rows(variants, like, values[rows]), rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.categorical = True
        return tags


def _targets(y: Any, n_rows: int, rows: np.ndarray) -> np.ndarray:
    """The labels of ``rows`` as indicators of classes, as ranks, or as both."""
    columns = np.asarray(y).T if np.ndim(y) == 2 else [column_or_1d(y)]
    targets = []
    for column in columns:
        labels = check_groups(column, n_rows, name="y")
        codes, is_number = labels.codes[rows].astype(float), column.dtype.kind in "iuf"
        if is_number and len(labels.labels) > 2:
            targets.append(basis(codes, False, 1))
        if not is_number or len(labels.labels) <= 30:
            targets.append(basis(codes, True, 1))
    return np.column_stack(targets).astype(np.float64)
