"""The term that gives each class the same mean logits in the source and the target."""

from dataclasses import replace

import numpy as np
from sklearn.preprocessing import normalize

from .._data.rows import stack_rows
from .._data.side_data import FitData
from .._shift.pseudo_labels import pseudo_labels
from ._objective import GraphProblem
from ._rows import NodeRows

# The gaps are few beside the features, so any large weight closes them alike.
_WEIGHT = 1.0


def align_classes(
    problem: GraphProblem,
    features: np.ndarray,
    rows: NodeRows,
    data: FitData,
    codes: np.ndarray,
) -> tuple[GraphProblem, np.ndarray]:
    """Add ``Σ_k share_k ‖mean f(source in k) - mean f(target in k)‖²`` to ``problem``.

    ``features`` are those of the nodes. The target's classes are pseudo-labels, whose
    codes are returned too. A class that no target row gets adds nothing.
    """
    guessed = pseudo_labels(data.X, codes, stack_rows(data.targets)).argmax(axis=1)
    one_hot = np.eye(codes.max() + 1)
    own, other = one_hot[codes] * data.weights[:, np.newaxis], one_hot[guessed]
    shares = own.sum(axis=0) / own.sum() * other.any(axis=0)
    by_row = np.hstack([normalize(own.T, "l1"), -normalize(other.T, "l1")])
    by_node = np.zeros((len(features), len(shares)))
    np.add.at(by_node, rows.node_of[: by_row.shape[1]], by_row.T * np.sqrt(shares))
    gaps = np.pad(by_node.T @ features, ((0, 0), (0, 1)))  # the intercept cancels
    return replace(problem, penalty=problem.penalty + _WEIGHT * gaps.T @ gaps), guessed
