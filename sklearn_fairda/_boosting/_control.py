"""The control: offsets that explain the groups' effects on the labels during training.

A model that is blind to a group uses its proxies, since it has no other way to say that
the group affects the labels. Training therefore fits ``f(x) + offset(group)``. The
offsets take full Newton steps while the trees are shrunk, so they get whatever both
could explain, and they are dropped afterwards (Pope and Sydnor, 2011).

A *cell* is a group, a crossing of groups or a step of a quantity, and has one offset.
Rows belong to cells by a matrix of probabilities, as a group may have to be estimated.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from .._data.attributes import Attribute
from ._columns import TreeColumns
from ._xgboost import xgboost

# Prior variances of the offsets, in logits or in variances of y. An attribute's own
# effect is all but free. What one crossing of groups, or one step of a quantity, adds
# to it rests on few rows, and is shrunk.
_FREE, _SHRUNK = 100.0, 0.25
MOST_CELLS = 64  # of a quantity, of a crossing, or of groups that are estimated
_MOST_GROUPS = 500  # rarer ones share a cell, since the system of all cells is dense
_SMOOTHNESS = 0.25  # the share of a quantity's range over which its effect is alike
# Rows without a group teach the trees about their share of a proxy's effect.
HARMLESS_UNKNOWN = 0.01
_MOST_ESTIMATE_ROWS = 50_000


def one_hot(codes: np.ndarray, n_codes: int) -> sparse.csr_array:
    """The memberships of rows that each have one of the ``codes``."""
    ends = np.arange(len(codes) + 1, dtype=np.int32)
    entries = np.ones(len(codes), np.float32), codes.astype(np.int32), ends
    return sparse.csr_array(entries, shape=(len(codes), n_codes))


@dataclass(frozen=True, eq=False)
class _Cells:
    """The sorted ``values`` of groups, or those at which a quantity's steps start.

    One more cell takes the rows without a value, unless ``estimator`` places them
    among the steps, or the groups are ``Uncertain``.
    """

    values: np.ndarray
    is_quantity: bool
    estimator: Any = None
    is_uncertain: bool = False

    @classmethod
    def fit(
        cls, attribute: Attribute, X: np.ndarray, columns: TreeColumns, estimates: bool
    ) -> Self:
        known = attribute.known
        values, counts = np.unique(attribute.values[known], return_counts=True)
        if attribute.is_quantity:
            middles = (counts.cumsum() - counts / 2) / len(known)
            values = values[np.unique(middles * MOST_CELLS // 1, return_index=True)[1]]
        else:
            values = np.sort(values[np.argsort(-counts, kind="stable")[:_MOST_GROUPS]])
        cells = cls(values, attribute.is_quantity)
        estimates |= len(known) < (1 - HARMLESS_UNKNOWN) * len(attribute.values)
        if not (estimates and attribute.is_quantity and len(values) > 1):
            return cells
        known = known[:: 1 + len(known) // _MOST_ESTIMATE_ROWS]
        params, rows = {"max_depth": 4, "nthread": 1}, columns.matrix(X[known])
        rows.set_label(cells.codes(attribute.values[known]))
        return replace(cells, estimator=xgboost().train(params, rows, 30))

    def __len__(self) -> int:
        return len(self.values) + 1

    def codes(self, column: np.ndarray) -> np.ndarray:
        codes = (np.searchsorted(self.values, column, side="right") - 1).clip(0)
        unknown = np.isnan(column) if self.is_quantity else self.values[codes] != column
        codes[unknown] = len(self.values)
        return codes

    def memberships(
        self, column: Any, X: np.ndarray, columns: TreeColumns
    ) -> sparse.csr_array:
        if self.is_uncertain:
            return sparse.csr_array(np.pad(column.shares, [(0, 0), (0, 1)]), dtype="f4")
        codes = self.codes(column)
        unknown = np.flatnonzero(codes == len(self.values))
        if self.estimator is not None and len(unknown):
            estimates = self.estimator.predict(columns.matrix(X[unknown]))
            codes[unknown] = estimates.round().clip(0, len(self.values) - 1)
        return one_hot(codes, len(self))

    def covariance(self) -> np.ndarray:
        if not self.is_quantity:
            return _FREE * np.eye(len(self))
        ranks = np.linspace(0, 1 / _SMOOTHNESS, len(self.values))
        smooth = np.exp(-np.square(ranks - ranks[:, np.newaxis]) / 2)
        return block_diag(_FREE * smooth + _SHRUNK * np.eye(len(ranks)), _FREE)


@dataclass(frozen=True, eq=False)
class ControlDesign:
    """How protected attributes become cells; each of the ``terms`` crosses some."""

    attributes: list[_Cells]
    terms: list[list[int]]
    columns: TreeColumns

    @classmethod
    def fit(
        cls,
        given: Sequence[Attribute],
        X: np.ndarray,
        columns: TreeColumns,
        estimates: np.ndarray,
        models: Mapping[int, Any],
    ) -> Self:
        """Learn the cells; ``estimates`` marks attributes that other rows will lack.

        The groups of those that have ``models`` are ``Uncertain``.
        """
        attributes = [
            _Cells(models[j].values, False, is_uncertain=True)
            if j in models
            else _Cells.fit(attribute, X, columns, estimates[j])
            for j, attribute in enumerate(given)
        ]
        crossed: list[int] = []
        alone, n_cells = [], 1
        for position, cells in enumerate(attributes):
            is_plain = not (cells.is_quantity or cells.is_uncertain)
            if is_plain and n_cells * len(cells) <= MOST_CELLS:
                crossed.append(position)
                n_cells *= len(cells)
            else:
                alone.append([position])
        return cls(attributes, [crossed, *alone] if crossed else alone, columns)

    def cells(self, values: Sequence[Any], X: np.ndarray) -> sparse.csr_array:
        """Each row's probability of each cell, from the attributes' ``values``."""
        blocks = []
        for term in self.terms:
            if len(term) == 1:
                cells = self.attributes[term[0]]
                blocks.append(cells.memberships(values[term[0]], X, self.columns))
                continue
            codes = [self.attributes[j].codes(values[j]) for j in term]
            sizes = [len(self.attributes[j]) for j in term]
            crossed = np.ravel_multi_index(codes, sizes)
            blocks.append(one_hot(crossed, int(np.prod(sizes))))
        return sparse.hstack(blocks, "csr") if len(blocks) > 1 else blocks[0]

    def precision(self) -> np.ndarray:
        """The inverse of the offsets' prior covariance."""
        blocks = []
        for term in self.terms:
            covariance, *others = (self.attributes[j].covariance() for j in term)
            for other in others:
                covariance = np.kron(covariance, np.ones_like(other)) + np.kron(
                    np.ones_like(covariance), other
                )
                covariance += _SHRUNK * np.eye(len(covariance))
            blocks.append(np.linalg.inv(covariance))
        return block_diag(*blocks)
