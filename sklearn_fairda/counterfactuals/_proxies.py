"""Variants of table rows in which the protected columns' proxies change too."""

from collections.abc import Sequence
from dataclasses import replace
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
from .._data.groups import attribute_table, check_length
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
    in_units_of,
    view_for,
    with_sensitive_columns,
)
from ._proxy_moves import AttributeSwap, MetricMove, Redraw, RowDraws, blurred
from ._proxy_search import find_proxies, typical_cells

_MOST_ROWS = 20_000  # that show which way a metric moves them
_MOST_GROUPS = 100
_ENOUGH_VARIANTS = 20_000  # to train on; a smaller table gets several a row
_STEPS = 64  # in a standard deviation; rows that are closer share their random draws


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

    def __init__(
        self,
        columns: Any = None,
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
        X : array-like or frame of shape (n_samples, n_features)
            The rows, without preprocessing. The search uses at most 20,000 of them.
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.
        sensitive_features : array-like, default=None
            Protected attributes that are not in ``X``. They may have missing values.
        sensitive_proba : frame or array of shape (n_samples, n_groups), default=None
            The probabilities of the groups that name its columns. A column of ``X``
            that they were computed from, such as a postcode, looks stronger than it is.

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
        self._view = view_for(self.fair_metric, X, always=True) or TableView.fit(X)
        data = check_fit_data(self, X, view=self._view, expand=False)
        table, values, names = data.raw.X, data.X, self._view.names
        if self.fair_metric is None:  # a metric's features follow the sorted levels
            self._view = _order_levels(self._view, values)
        positions = []
        if self.columns is not None:
            positions = find_columns(self.columns, names, table.shape[1], "columns")
        attributes = self._read_attributes(
            table, values, positions, sensitive_features, sensitive_proba
        )
        others = [j for j in range(table.shape[1]) if j not in positions]
        found = find_proxies(self._view, values, attributes, others)
        self._exchanged = found.exchanged if self.fair_metric is None else {}
        if not is_auto:
            self._exchanged = dict.fromkeys(self._given_proxies(positions))

        # A proxy changes with the attribute that it tells most of.
        owners = found.strengths.argmax(axis=0)
        self._swaps = [
            self._attribute_swap(
                values,
                positions[number] if number < len(positions) else None,
                attribute,
                [j for j in self._exchanged if owners[j] == number],
            )
            for number, attribute in enumerate(found.attributes)
        ]
        self._draws_by_units, self._move = False, None
        changing = set(self._exchanged)
        if self.fair_metric is not None:
            sample = values[
                np.random.default_rng(0).permutation(len(values))[:_MOST_ROWS]
            ]
            self._move = self._metric_move(table, sample, positions)
            moved = sample.copy()
            self._move.apply(moved, self._draws(sample), self._view)
            changing = {j for j in others if differs(moved[:, j], sample[:, j]).any()}

        self.strengths_ = found.ranked(self._view, others)
        self.proxies_ = found.ranked(self._view, changing)
        # What a variant keeps of a category is whether it is one of those exchanged.
        for swap in self._swaps:
            for redraw in swap.redraws:
                if redraw.changing is not None:
                    column = values[:, redraw.position]
                    column[redraw.changes(column)] = redraw.changing[0]
                    changing.remove(redraw.position)
        remaining = [j for j in others if j not in changing]
        self.remaining_auc_ = {
            attribute.name: group_auc(self._view, values, remaining, attribute)
            for attribute in attributes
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
            columns = take_columns(table, self.columns, "columns")
            given = attribute_columns(columns, positions)
        elif self.fair_metric is not None or (beside is None and proba is None):
            raise ValueError(
                "ProxySwap needs the protected columns. Without a fair_metric, you can "
                "instead pass sensitive_features or sensitive_proba to its fit."
            )
        if beside is not None:
            check_length(
                "sensitive_features", len(attribute_table(beside)), len(values)
            )
            given += attribute_columns(beside)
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

    def _given_proxies(self, protected: Sequence[int]) -> list[int]:
        n_columns, given = len(self._view.columns), []
        if np.size(self.proxies):
            given = find_columns(self.proxies, self._view.names, n_columns, "proxies")
        if both := [self._view.columns[j].name for j in given if j in protected]:
            raise ValueError(
                f"proxies and columns both name {both}. List each column in only one "
                "of them."
            )
        if ids := [
            self._view.columns[j].name for j in given if j in self._view.identifiers
        ]:
            raise ValueError(
                f"proxies names the identifiers {ids}, whose values are not stored and "
                "so cannot be exchanged. Leave them out, or merge their rare levels."
            )
        return sorted(given)

    def _attribute_swap(
        self,
        values: np.ndarray,
        position: int | None,
        attribute: Attribute,
        proxies: list[int],
    ) -> AttributeSwap:
        if position is not None and attribute.uncertain is not None:
            # Only the groups that the column holds can be written into it.
            own, codes = values[:, position], attribute.uncertain.shares.argmax(axis=1)
            held = np.full(len(attribute.uncertain.labels) + 1, np.nan)
            held[codes[~np.isnan(own)]] = own[~np.isnan(own)]
            drawn = np.nan_to_num(attribute.values, nan=-1).astype(int)
            attribute = replace(attribute, values=held[drawn])
        known, groups = attribute.known, attribute.groups
        redraws = []
        for j in proxies if position is None else [position, *proxies]:
            column, typical = self._view.columns[j], None
            pool = (attribute.values if j == position else values[:, j])[known]
            if self._exchanged.get(j) is not None:
                cells = np.unique(pool, return_inverse=True)[1]
                typical = typical_cells(cells, groups)[cells, groups]
            elif isinstance(column, Numbers) and (
                j != position or attribute.is_quantity
            ):
                pool = blurred(column, pool)
            redraws.append(Redraw.fit(j, pool, groups, typical))
        if position is None:
            return AttributeSwap(np.full(groups.max() + 1, np.nan), tuple(redraws))
        lowest = redraws[0].pools[redraws[0].starts[:-1]]
        if attribute.is_quantity:
            lowest[0] = -np.inf
        return AttributeSwap(lowest, tuple(redraws))

    def _metric_move(
        self, table: Any, sample: np.ndarray, positions: list[int]
    ) -> MetricMove:
        metric = with_sensitive_columns(
            self.fair_metric, self.columns, self.sensitive_type
        )
        is_plain = view_for(metric, table, always=True) is None
        view = None if is_plain else self._view
        data = in_units_of(metric, check_fit_data(BaseEstimator(), table, view=view))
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
        own = np.array(units) / (data.scaling.scale if data.scaling else 1)
        return MetricMove.fit(geometry, features, protected, own if is_plain else None)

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
            columns[position] = replace(
                column, levels=[column.levels[c] for c in order]
            )
    return replace(view, columns=tuple(columns))
