"""The result of a certificate of individual fairness."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._utils.versioned import Versioned


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Versioned):
    """The result of :func:`certify_individual_fairness`. Print it for a summary.

    Each row is certified, refuted or, if it is neither, undecided.

    Attributes
    ----------
    certified : ndarray of bool, shape (n_samples,)
        True for the rows for which it is proved that every input in the neighbourhood
        gets the same class.
    refuted : ndarray of bool, shape (n_samples,)
        True for the rows for which an input in the neighbourhood was found that gets
        another class.
    counterexamples : ndarray or frame of shape (n_refuted, n_features)
        One such input for each refuted row, in the order of the rows. With ``changes``,
        or with a metric on a raw table, they have the same type and dtypes as that
        table. Otherwise they are an array of the features that the metric measures.
    feature_names : list of str
        The names of the columns of ``counterexamples``.
    margins : ndarray of shape (n_samples,)
        For each row, a lower bound over its neighbourhood on the margin. The margin is
        the score of the predicted class minus the best score of any other class.
        A search of trees counts it from the model's threshold, in logits or, for a
        forest, in probabilities.
    eps, reach : float or None
        The size of the neighbourhood, if a fair metric defined it.
    covered : dict
        What the certificate covers for each column of ``X``. The value is the largest
        covered change in the column's own units, or a list of values among which every
        change is covered. With ``changes``, the columns may all change together. With a
        metric, each entry applies while the other columns stay as they are.
    coverage : str
        A description of the neighbourhood in words.
    """

    certified: np.ndarray
    refuted: np.ndarray
    counterexamples: Any
    feature_names: list[str]
    margins: np.ndarray
    eps: float | None
    reach: float | None
    covered: dict[Any, Any] | None
    coverage: str

    def __repr__(self) -> str:
        undecided = ~(self.certified | self.refuted)
        within = ""
        if self.eps is not None:
            within = f", within eps={self.eps:g} and reach={self.reach:g}"
        return (
            f"Of {len(undecided)} rows{within}: {self.certified.mean():.1%} certified, "
            f"{self.refuted.mean():.1%} refuted, {undecided.mean():.1%} undecided.\n"
            f"{self.coverage}"
        ).rstrip()
