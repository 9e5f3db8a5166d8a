"""Variants of table rows in which the protected columns' proxies change too."""

from dataclasses import field, replace
from itertools import zip_longest
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.attributes import (
    Attribute,
    attach_proba,
    attribute_columns,
    check_attributes,
    frequency_order,
)
from .._data.cells import check_table
from .._data.clues import group_auc
from .._data.columns import Categories, Numbers
from .._data.rows import check_length, columns_at, take_rows
from .._data.side_data import check_fit_data, check_new_rows
from .._data.table import TableView, differs
from .._utils.docs import documented
from .._utils.estimator import all_or_nothing, forget_fit, parameters
from .._utils.memory import require_memory
from .._utils.params import check_number
from .._utils.randomness import draw_seed
from .._utils.versioned import Versioned
from ..distances._fitting import view_for, with_sensitive_columns
from ._columns import SWAP_DOCS
from ._proxy_moves import AttributeSwap, MetricMove, RowDraws
from ._proxy_search import find_proxies

_MOST_ROWS = 20_000  # that show which way a metric moves them
_MOST_GROUPS = 100
_ENOUGH_VARIANTS = 20_000  # to train on; a smaller table gets several a row
_STEPS = 64  # in a standard deviation; rows that are closer share their random draws


@documented(**SWAP_DOCS)
@parameters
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
    columns : list of str or int, default=None
        The protected columns, by name or position. They may hold categories or
        quantities. Without any, ``fit`` needs the groups, and only proxies change.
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
    remaining_auc_ : dict of column to float
        For each protected column, the cross-validated AUC with which the columns that
        the variants leave alone predict it together. At 0.5 nothing was found in them.
        The higher it is, the less consistency under this generator proves. Several
        groups give their mean AUC, a quantity is split at its median, and without two
        groups of 10 known rows it is NaN.

    Notes
    -----
    A column's *strength* is the share of a protected column's variance that it
    explains, in the rows where that is known. A column with a strength of at least 0.35
    is a proxy. Of its categories, only those that are typical of a group are exchanged:
    "husband" becomes "wife", but "unmarried" stays. Weaker columns and combinations of
    columns are left to :func:`~sklearn_fairda.metrics.proxy_effect`.

    A number that fewer than five rows hold is neither stored nor given to a variant.
    The mean of five neighbouring values stands in for it.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_fairda.counterfactuals import ProxySwap
    >>> X = pd.DataFrame({"sex": ["f", "m"] * 20, "title": ["Ms", "Mr"] * 20})
    >>> ProxySwap(["sex"]).fit(X).proxies_
    {'title': 1.0}
    """

    columns: Any = field(default=None, kw_only=False)
    proxies: Any = "auto"
    fair_metric: Any = None
    sensitive_type: Any = "auto"
    n_variants: int = 4
    random_state: Any = 0

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        sensitive_proba: Any = None,
    ) -> Self:
        """Find the proxies, and the values that each group has in them.

        Parameters
        ----------
        {X}
            The search uses at most 20,000 of them.
        {y}
        sensitive_features : array-like, default=None
            Protected attributes that are not in ``X``. They may have missing values.
        {sensitive_proba}
            A column that they were computed from, such as a postcode, looks stronger
            than it is.

        Returns
        -------
        {self}
        """
        check_number(
            "n_variants", self.n_variants, at_least=1, at_most=1000, integer=True
        )
        is_auto = isinstance(self.proxies, str) and self.proxies == "auto"
        if self.fair_metric is not None and not is_auto:
            raise ValueError("Pass either proxies or fair_metric, and not both.")
        forget_fit(self)
        self._seed, self._draws_by_units = draw_seed(self.random_state), False
        view = view_for(self.fair_metric, X, always=True) or TableView.fit(X)
        data = check_fit_data(self, X, view=view, expand=False)
        table, values = data.raw.X, data.X
        if self.fair_metric is None:  # a metric's features follow the sorted levels
            view = _order_levels(view, values)
        self._view, positions = view, view.find(self.columns, "columns")
        attributes = self._read_attributes(
            table, values, positions, sensitive_features, sensitive_proba
        )
        others = [j for j in range(table.shape[1]) if j not in positions]
        found = find_proxies(view, values, attributes, others)
        self._exchanged = found.exchanged if self.fair_metric is None else {}
        if not is_auto:
            self._exchanged = dict.fromkeys(self._given_proxies(positions))

        # A proxy changes with the attribute that it tells most of.
        owners, self._swaps = found.strengths.argmax(axis=0), []
        for number, (own, attribute) in enumerate(
            zip_longest(positions, found.attributes)
        ):
            proxies = {j: v for j, v in self._exchanged.items() if owners[j] == number}
            self._swaps.append(AttributeSwap.fit(view, values, own, attribute, proxies))
        self._move, changing = None, set(self._exchanged)
        if self.fair_metric is not None:
            metric = with_sensitive_columns(
                self.fair_metric, self.columns, self.sensitive_type
            )
            rows = np.random.default_rng(0).permutation(len(values))[:_MOST_ROWS]
            sample, moved = values[rows], values[rows]
            self._move = MetricMove.fit(metric, table, view, sample, positions)
            self._move.apply(moved, self._draws(sample), view)
            changing = {j for j in others if differs(moved[:, j], sample[:, j]).any()}
        self.strengths_ = found.ranked(view, others)
        self.proxies_ = found.ranked(view, changing)

        # What a variant keeps of a category is whether it is one of those exchanged.
        for redraw in (each for swap in self._swaps for each in swap.redraws):
            if redraw.changing is not None:
                column = values[:, redraw.position]
                column[redraw.changes(column)] = redraw.changing[0]
                changing.remove(redraw.position)
        remaining = [j for j in others if j not in changing]
        self.remaining_auc_ = {
            each.name: group_auc(view, values, remaining, each) for each in attributes
        }
        return self

    def _read_attributes(
        self,
        table: Any,
        values: np.ndarray,
        positions: list[int],
        beside: Any,
        proba: Any,
    ) -> list[Attribute]:
        """The protected columns, as this view has them, and the other attributes."""
        given = []
        if positions:
            given = attribute_columns(columns_at(table, positions), positions)
        elif self.fair_metric is not None or (beside is None and proba is None):
            raise ValueError(
                "ProxySwap needs the protected columns. Without a fair_metric, you can "
                "instead pass sensitive_features or sensitive_proba to its fit."
            )
        if beside is not None:
            given += attribute_columns(beside)
            check_length("sensitive_features", len(given[-1].cells), len(values))
        attributes = check_attributes(given, self.sensitive_type)
        for position, attribute in zip_longest(positions, attributes):
            n_groups = attribute.groups.max() + 1
            if n_groups > _MOST_GROUPS:
                raise ValueError(
                    f"The protected column {attribute.name!r} has {n_groups} groups; "
                    f"the limit is {_MOST_GROUPS}. Merge groups, or set "
                    "sensitive_type='continuous'."
                )
            if position in self._view.identifiers:
                raise ValueError(
                    f"The protected column {attribute.name!r} has another value in "
                    "most rows, as an identifier has, so it holds no groups. Merge its "
                    "levels."
                )
        for number, position in enumerate(positions):
            attributes[number] = replace(attributes[number], values=values[:, position])
        if proba is not None:
            at, attribute = attach_proba(given, proba, len(values))
            attributes[at : at + 1] = [attribute]
        return attributes

    def _draws(self, values: np.ndarray) -> RowDraws:
        """Each row's own random numbers, which are the same in any units."""
        if not self._draws_by_units:
            values = values.copy()
            for position, column in self._view.read.items():
                if isinstance(column, Numbers):
                    steps = (values[:, position] - column.mean) / column.scale * _STEPS
                    values[:, position] = steps.round()
        return RowDraws(values, self._seed)

    def _given_proxies(self, protected: list[int]) -> list[int]:
        if self.proxies is None:
            raise ValueError("proxies must be 'auto' or a list of columns; got None.")
        view = self._view
        given = view.find(self.proxies, "proxies") if np.size(self.proxies) else []
        if both := [view.columns[j].name for j in given if j in protected]:
            raise ValueError(
                f"proxies and columns both name {both}. List each column in only one "
                "of them."
            )
        if ids := [view.columns[j].name for j in given if j in view.identifiers]:
            raise ValueError(
                f"proxies names the identifiers {ids}, whose values are not stored and "
                "so cannot be exchanged. Leave them out, or merge their rare levels."
            )
        return sorted(given)

    def generate(self, X: Any) -> tuple[Any, np.ndarray]:
        """Return the variants of all rows, without the originals.

        {rows_to_variants}
        """
        check_is_fitted(self)
        table = check_table(X)
        require_memory(
            8 * 6 * table.shape[0] * table.shape[1] * self.n_variants,
            f"Making {self.n_variants} variants of each of {table.shape[0]} rows",
            "Lower n_variants, or pass fewer rows.",
        )
        values = check_new_rows(self, table, self._view, expand=False)
        draws = self._draws(values)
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


def default_swap(columns: Any, n_rows: int, random_state: Any) -> ProxySwap:
    """The unfitted generator of a model that is given no variants of its rows."""
    n_variants = int(np.clip(_ENOUGH_VARIANTS // n_rows, 1, 4))
    return ProxySwap(columns, n_variants=n_variants, random_state=random_state)


def _order_levels(view: TableView, values: np.ndarray) -> TableView:
    """The view with its levels in an order that spelling does not change.

    ``values`` are recoded in place.
    """
    columns = list(view.columns)
    for position, column in view.read.items():
        if isinstance(column, Categories):
            present = ~np.isnan(values[:, position])
            codes = values[present, position].astype(np.intp)
            order = frequency_order(codes)
            values[present, position] = np.argsort(order)[codes]
            levels = [column.levels[code] for code in order]
            columns[position] = replace(column, levels=levels)
    return replace(view, columns=tuple(columns))
