"""The rows that one process trains on, and the matrices that XGBoost gets of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from ._columns import TreeColumns
from ._xgboost import xgboost

VALIDATION = -1  # the fold of the rows that stop a fit
N_FOLDS = 10  # of the other rows, which join into halves or fifths
_BATCH_ROWS = 50_000  # that are copied at a time on their way to XGBoost
_OF_LABELLED = ("labels", "weights", "folds", "cells", "members")


@dataclass(frozen=True, eq=False)
class Nodes:
    """Labelled rows, and after them the variants and target rows that are tied to them.

    Attributes
    ----------
    values, positions : ndarray
        A table's values, which subsets share, and the nodes' places among them.
    labels, weights, folds : ndarray of shape (n_labelled,)
        The labels as numbers, their weights in the loss, and who holds them out.
    cells, members : sparse array with n_labelled rows, or None
        The memberships of the control's cells, and the weights in the limit's rates.
    edges : sparse array of shape (n_nodes, n_nodes) or None
        The ties, multiplied by the penalty's weight.
    start : ndarray of shape (n_nodes, n_outputs) or None
        The scores of ``init``.
    masses : ndarray of shape (n_nodes,)
        The weights by which XGBoost chooses its bins. A variant has that of its row.
    """

    values: np.ndarray
    positions: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    folds: np.ndarray
    cells: Any
    members: Any
    edges: Any
    start: Any
    masses: np.ndarray

    def take(self, mask: np.ndarray, *, with_ties: bool = True) -> Self:
        """These labelled rows, with the nodes that are tied to them.

        XGBoost needs a row from every worker, so one stays even then, without weight.
        """
        if mask.all() and (with_ties or self.edges is None):
            return self
        rows = nodes = np.flatnonzero(mask) if mask.any() else np.zeros(1, np.intp)
        edges = self.edges if with_ties and mask.any() else None
        if edges is not None:
            is_kept = np.r_[mask, np.ones(len(self.positions) - len(mask), bool)]
            is_tied = (edges @ is_kept)[len(mask) :] > 0
            nodes = np.r_[rows, len(mask) + np.flatnonzero(is_tied)]
            edges = edges[nodes][:, nodes]
        whole = {name: getattr(self, name) for name in _OF_LABELLED}
        kept = {name: v[rows] for name, v in whole.items() if v is not None}
        kept |= {"positions": self.positions[nodes], "masses": self.masses[nodes]}
        for name in () if mask.any() else {*kept} & {"weights", "members", "masses"}:
            kept[name] = kept[name] * 0
        start = None if self.start is None else self.start[nodes]
        return replace(self, edges=edges, start=start, **kept)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The whole ``parts`` as one, with the labelled rows first again."""
        is_extra = [np.arange(len(p.positions)) >= len(p.labels) for p in parts]
        order = np.argsort(np.concatenate(is_extra), kind="stable")

        def stacked(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            if sparse.issparse(arrays[0]):
                return sparse.vstack(arrays, "csr")
            return None if arrays[0] is None else np.concatenate(arrays)

        edges = None
        if any(part.edges is not None for part in parts):
            blocks = [
                sparse.csr_array((len(p.values),) * 2) if p.edges is None else p.edges
                for p in parts
            ]
            edges = sparse.csr_array(sparse.block_diag(blocks))[order][:, order]
        start = None if parts[0].start is None else stacked("start")[order]
        rest = {name: stacked(name) for name in _OF_LABELLED}
        rest["masses"] = stacked("masses")[order]
        return cls(stacked("values"), order, edges=edges, start=start, **rest)

    def matrix(self, columns: TreeColumns, n_threads: int, like: Any = None) -> Any:
        """The nodes in XGBoost's bins, which are those of ``like`` if it is given."""
        xgb, nodes = xgboost(), self
        has_labels = len(self.positions) == len(self.labels)
        is_weighted = like is None and (self.masses != 1).any()

        class Batches(xgb.DataIter):  # type: ignore[name-defined]
            done = 0

            def reset(self) -> None:
                self.done = 0

            def next(self, input_data: Callable[..., None]) -> bool:
                batch = slice(self.done, self.done + _BATCH_ROWS)
                if not len(positions := nodes.positions[batch]):
                    return False
                input_data(
                    **columns.data(nodes.values[positions]),
                    label=nodes.labels[batch] if has_labels else None,
                    weight=nodes.masses[batch] if is_weighted else None,
                )
                self.done = batch.stop
                return True

        return xgb.QuantileDMatrix(
            Batches(), ref=like, enable_categorical=True, nthread=n_threads
        )
