"""What several columns of a table tell together, however they combine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, stats
from sklearn.linear_model import ridge_regression
from sklearn.tree import ExtraTreeRegressor

from .._utils.out_of_fold import out_of_fold, shuffled_folds
from .attributes import Attribute, cell_codes, frequency_order, indicators
from .columns import Categories
from .table import TableView

_AUC_ROWS = 2000  # give an AUC a standard error of about 0.01
_LEAST_ROWS = 10  # of a group that is predicted, and of a level that gets a coefficient
_MOST_LEVELS = 256  # of one column that get a coefficient
_SPLIT_CANDIDATES = 32


@dataclass(frozen=True, eq=False)
class Clues:
    """Some columns as features for a ``linear`` model, and as ``ranks`` for trees.

    Neither depends on the units of a number or on the spelling of a level.
    """

    linear: np.ndarray
    ranks: np.ndarray

    @classmethod
    def of(cls, view: TableView, values: np.ndarray, positions: Sequence[int]) -> Self:
        """The columns at ``positions`` of these rows of a table's ``values``."""
        constant = np.zeros(len(values))  # so that there is always a feature
        linear, ranks = [constant], []
        for position in positions:
            column = values[:, position]
            codes = cell_codes(column)
            if isinstance(view.columns[position], Categories):
                codes = np.argsort(frequency_order(codes))[codes]
                common = np.flatnonzero(np.bincount(codes) >= _LEAST_ROWS)
                linear += [codes == code for code in common[:_MOST_LEVELS]]
            elif codes.any():
                missing = np.isnan(column)
                centred = np.where(missing, 0, column - np.nanmean(column))
                linear.append(centred / (centred.std() or 1))
                if missing.any():
                    linear.append(missing)
            counts = np.bincount(codes)
            ranks.append((np.cumsum(counts) - counts / 2)[codes])
        return cls(
            np.column_stack(linear), np.column_stack(ranks or [constant]).astype("f4")
        )

    def predict(
        self, targets: np.ndarray, n_folds: int = 2, n_trees: int = 8
    ) -> np.ndarray:
        """Cross-validated predictions of each column of ``targets``, less its mean.

        A linear model adds up many weak clues, and random trees find the clues that
        only tell in combination. The two are blended by least squares.
        """
        targets = targets - targets.mean(axis=0)
        rng = np.random.RandomState(0)
        tree = ExtraTreeRegressor(
            min_samples_leaf=2,
            max_features=min(_SPLIT_CANDIDATES, self.ranks.shape[1]),
            random_state=rng,
        )

        def fit_predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            features = self.linear - self.linear[train].mean(axis=0)
            known = targets[train] - targets[train].mean(axis=0)
            coef = ridge_regression(features[train], known, 1.0, solver="cholesky")
            lines = features[test] @ np.atleast_2d(coef).T
            seen, new = self.ranks[train], self.ranks[test]
            votes = [
                tree.fit(seen, known, check_input=False).predict(new, check_input=False)
                for _ in range(n_trees)
            ]
            return np.stack([lines, np.mean(votes, axis=0).reshape(lines.shape)], -1)

        both = out_of_fold(fit_predict, shuffled_folds(len(targets), n_folds, 0))
        pairs = zip(both.swapaxes(0, 1), targets.T, strict=True)
        return np.column_stack([two @ optimize.nnls(two, y)[0] for two, y in pairs])


def group_auc(
    view: TableView,
    values: np.ndarray,
    positions: Sequence[int],
    attribute: Attribute,
    effort: int = 1,
) -> float:
    """The cross-validated AUC with which these columns predict an attribute.

    It is the mean over the groups, each against the rest, and a quantity is split at
    its median. It is NaN without two groups of 10 rows. ``effort`` multiplies the
    numbers of rows and of trees.
    """
    known = attribute.known
    groups = cell_codes(attribute.values[known], 2 if attribute.is_quantity else None)
    large = np.flatnonzero(np.bincount(groups) >= _LEAST_ROWS)
    if len(large) < 2:
        return np.nan
    # An AUC does not depend on the groups' sizes, so each gets an equal share of rows.
    order = np.random.default_rng(0).permutation(len(known))
    shuffled, share = groups[order], max(effort * _AUC_ROWS // len(large), _LEAST_ROWS)
    rows = np.sort(np.hstack([order[shuffled == g][:share] for g in large]))
    members = indicators(groups[rows])[:, : 1 if len(large) == 2 else None]
    clues = Clues.of(view, values[known[rows]], positions)
    ranks = stats.rankdata(clues.predict(members, n_trees=8 * effort), axis=0)
    sizes = members.sum(axis=0)
    mean_ranks = np.sum(ranks * members, axis=0) / sizes
    return float(np.mean((mean_ranks - (sizes + 1) / 2) / (len(rows) - sizes)))
