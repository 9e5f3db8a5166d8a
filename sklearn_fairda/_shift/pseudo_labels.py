"""Labels for the target, from a model's guesses and the target's own clusters."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from .._data.rows import Matrix, stack_rows
from .._data.scaling import Scaling
from .._utils.logistic import logistic_regression
from .features import centred, column_scales, principal_scores
from .shares import balance

_COMPONENTS = 100
_NEIGHBORS = 10
_ROUNDS = 5
_SPREAD = 0.75  # the part of a row's label that comes from its neighbours
_POWER = 1.7  # sharpens the labels in each round
_KEPT = 0.3  # the part of each round's guess that stays the model's own
_SHARPNESS = 10.0  # turns least-squares fits of 0/1 labels into probabilities


@dataclass(frozen=True)
class Clusters:
    """Both domains in one space, each centred and scaled apart, and the target's graph.

    ``graph`` averages over each target row's nearest neighbours.
    """

    source: np.ndarray
    target: np.ndarray
    graph: Any

    @classmethod
    def fit(cls, source: Matrix, target: Matrix) -> Self:
        """Embed the features of both domains."""
        if sparse.issparse(source):
            rows = stack_rows([source, target])
            rows = normalize(Scaling(column_scales(rows)).measure(rows))
        else:
            scaled = [centred(each) / column_scales(each) for each in (source, target)]
            rows = _directions(np.vstack(scaled))
        leading = np.split(principal_scores(rows, _COMPONENTS), [source.shape[0]])
        own, other = (_directions(centred(each)) for each in leading)
        links = kneighbors_graph(other, max(1, min(_NEIGHBORS, len(other) // 10)))
        return cls(own, other, normalize(links + links.T, "l1"))

    def label(
        self, codes: np.ndarray, guesses: np.ndarray, shares: np.ndarray, known: Any
    ) -> np.ndarray:
        """Refine the probabilities ``guesses`` of the target's rows.

        Each round spreads them over the graph, scales them to average ``shares``, and
        refits a ridge classifier on both domains, which pulls each class's target rows
        toward its source rows. ``codes`` are the source's classes; ``known`` are those
        of the first target rows.
        """
        one_hot, given = np.eye(len(shares)), slice(len(known))
        weights = np.ones(len(guesses))
        weights[given] = max(1, len(guesses) / (4 * len(known) + 1))
        weighted = self.target.T * weights / weights.sum()
        gram = self.source.T @ self.source / len(codes) + weighted @ self.target
        ridge = np.trace(gram) / len(gram) or 1.0
        inverse = linalg.inv(gram + ridge * np.eye(len(gram)))
        from_source = self.source.T @ one_hot[codes] / len(codes)

        def settle(start: np.ndarray) -> np.ndarray:
            start = start.copy()
            start[given] = one_hot[known] * weights[given, None]
            spread = start
            for _ in range(15):
                spread = _SPREAD * (self.graph @ spread) + (1 - _SPREAD) * start
            labels = balance(normalize(spread, "l1") ** _POWER, shares)
            labels[given] = one_hot[known]
            return labels

        labels = settle(guesses)
        for _ in range(_ROUNDS):
            coef = inverse @ (from_source + weighted @ (labels - shares))
            fitted = softmax(_SHARPNESS * self.target @ coef + np.log(shares), axis=1)
            labels = settle((1 - _KEPT) * fitted + _KEPT * guesses)
        return labels


def pseudo_labels(source: Matrix, codes: np.ndarray, target: Matrix) -> np.ndarray:
    """The target's class probabilities, with no model to start from."""
    clusters = Clusters.fit(source, target)
    model = logistic_regression(3, max_iter=1000).fit(clusters.source, codes)
    shares = np.bincount(codes) / len(codes)
    return clusters.label(codes, model.predict_proba(clusters.target), shares, [])


def _directions(rows: np.ndarray) -> np.ndarray:
    """Rows of about unit length; in few dimensions, more of the length is kept."""
    squares = np.square(rows).sum(axis=1, keepdims=True)
    damped = squares + squares.mean() * 4 / rows.shape[1]
    return rows / np.sqrt(np.maximum(damped, 1e-24))
