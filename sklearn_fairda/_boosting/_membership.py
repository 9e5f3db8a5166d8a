"""Groups that are known for only some rows, or only as probabilities.

Small trees estimate P(group | x), and Bayes' rule joins that with what is known of a
row. The control takes this posterior: given only the probabilities, it would leave the
proxies to explain the rest of the group's effect. A limit does not trust the posterior.
It takes the weights of ``Groups.members``, in which the known rows correct it.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from .._data.groups import Groups, warn_if_proba_follows_features
from ..counterfactuals._proxy_moves import RowDraws
from ._columns import TreeColumns
from ._xgboost import xgboost

_N_FOLDS = 3
_MOST_ROWS = 50_000
_N_ROUNDS = 30
_PARAMS = {"max_depth": 4, "learning_rate": 0.2, "min_child_weight": 5, "nthread": 1}


class Uncertain(NamedTuple):
    """Each row's probability of each group, and its weight in that group's rates."""

    shares: np.ndarray
    members: np.ndarray


def _folds(values: np.ndarray) -> np.ndarray:
    """Each row's fold, which is the same in a sample and in a partition."""
    return (RowDraws(values, 0).uniform() * _N_FOLDS).astype(int)


@dataclass(frozen=True, eq=False)
class GroupModel:
    """What a sample has shown of one attribute.

    Attributes
    ----------
    values : ndarray of shape (n_groups,)
        What the attribute's column holds for each group; NaN if it never does.
    prior : ndarray of shape (n_groups,)
    columns, boosters : TreeColumns and list
        What the trees read, and those that have not seen each fold.
    is_corrected : bool
        Whether the known rows are a random sample, which corrects the posterior.
    mixing : ndarray or None
        From the ``_terms`` to the members; ``None`` if the known rows suffice.
    """

    values: np.ndarray
    prior: np.ndarray
    columns: TreeColumns
    boosters: list[Any]
    is_corrected: bool
    mixing: np.ndarray | None = None

    @classmethod
    def fit(
        cls,
        groups: Groups,
        column: np.ndarray,
        X: np.ndarray,
        columns: TreeColumns,
        for_limit: bool,
    ) -> Self:
        """Learn from the rows ``X``, their ``groups`` and the attribute's column."""
        shares, is_held = groups.shares, ~np.isnan(column)
        values = np.full(len(groups.labels), np.nan)
        values[shares[is_held].argmax(axis=1)] = column[is_held]
        told = np.flatnonzero(shares.any(axis=1))
        prior = shares[told].mean(axis=0).clip(1e-6)
        told = told[:: 1 + len(told) // _MOST_ROWS]
        folds = _folds(X[told])
        boosters = [
            _grow(columns.matrix(X[rows]), shares[rows], prior)
            for rows in (told[folds != fold] for fold in range(_N_FOLDS))
        ]
        model = cls(values, prior, columns, boosters, bool(groups.known.any()))
        if not for_limit or groups.is_certain:
            return model
        if not model.is_corrected:
            unknown = np.full(len(X), np.nan)
            warn_if_proba_follows_features(groups, model._terms(unknown, None, X)[0])
        # The members are linear in the terms, so this map gives those of other rows.
        _, terms = model._terms(column, groups.proba, X)
        members = replace(groups, proba=terms[:, : len(prior)]).members
        inverse = np.linalg.pinv(terms.T @ terms, 1e-12, hermitian=True)
        return replace(model, mixing=inverse @ (terms.T @ members))

    def read(self, column: np.ndarray, proba: Any, X: np.ndarray) -> Uncertain:
        """The groups of any rows; ``proba`` may be ``None``."""
        own = column[:, np.newaxis] == self.values
        if self.mixing is None and own.any(axis=1).all():
            return Uncertain(own, own)
        shares, terms = self._terms(column, proba, X)
        return Uncertain(shares, own if self.mixing is None else terms @ self.mixing)

    def _terms(
        self, column: np.ndarray, proba: Any, X: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The posterior, and all that the members depend on, probabilities first."""
        own = column[:, np.newaxis] == self.values
        known, folds = own.any(axis=1, keepdims=True), _folds(X)
        logits = np.log(self.prior) + np.zeros(own.shape)
        for fold, booster in enumerate(self.boosters):
            if booster is not None and len(rows := np.flatnonzero(folds == fold)):
                matrix = self.columns.matrix(X[rows])
                logits[rows] += booster.predict(matrix, output_margin=True)
        if proba is not None:
            logits += np.log(proba / self.prior + 1e-12)  # a row of zeros adds nothing
        posterior = softmax(logits, axis=1)
        terms = [posterior, known * posterior, own]
        if not self.is_corrected:
            terms = [np.where(known, own, 0.0 if proba is None else proba)]
        return np.where(known, own, posterior), np.hstack(terms)


def _grow(matrix: Any, shares: np.ndarray, prior: np.ndarray) -> Any:
    """Trees for the logits of P(group | x) beyond ``prior``, by maximum likelihood."""
    if not len(shares):
        return None
    params = {"objective": "multi:softprob", "num_class": len(prior), **_PARAMS}
    booster, logits = xgboost().Booster(params, [matrix]), np.zeros(shares.shape)
    # Probabilities hold about this share of what the true groups would tell.
    doubt = (1 - np.square(shares).sum(axis=1).mean()) / max(1 - prior @ prior, 1e-12)
    for number in range(_N_ROUNDS):
        by_features = softmax(np.log(prior) + logits, axis=1)
        posterior = softmax(np.log(shares + 1e-12) + logits, axis=1)
        hessian = 2 * by_features * (1 - by_features) * max(1 - doubt, 0.1)
        booster.boost(matrix, number, grad=by_features - posterior, hess=hessian)
        logits = booster.predict(matrix, output_margin=True)
    return booster
