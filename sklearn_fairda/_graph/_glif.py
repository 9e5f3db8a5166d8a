"""Graph Laplacian individual fairness (GLIF): post-processing for any model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from .._utils.cutoff import find_cutoff
from .._utils.docs import documented
from .._utils.estimator import parameters
from .._utils.models import response_method_of, scores_of, two_columns
from ._estimator import DOCS
from ._smoother import SMOOTHING
from ._wrapper import GLIF

_PARAMETERS = """
    estimator : estimator
        The model to smooth. It is cloned and fitted. To use a model that is already
        fitted, wrap it in ``FrozenEstimator``.
    penalty_weight : float or "auto", default="auto"
        The strength of the smoothing. At 0 the outputs stay as they are. "auto" is 1
        without a ``fair_metric`` or variants. With either, it is between 1 and 20, and
        is larger when the neighbours are nearer to each other.
    {sensitive_columns}
    {fair_metric}
    {smoothing}
"""
_ATTRIBUTES = """
    transduction_ : ndarray of shape (n_nodes,) or (n_nodes, n_outputs)
        The smoothed outputs for the rows given to ``fit``: first those of ``X``, then
        those of ``X_target``, then the variants. A prediction for such a row equals
        this only approximately if ``n_neighbors`` is set or if the row has variants.
    estimator_ : estimator
        The fitted model whose outputs are smoothed.
    fair_metric_ : object
        The fitted fair metric.
    penalty_weight_ : float
        The value of ``penalty_weight`` that was used.
    {graph_attributes}
    n_iter_ : int
        The number of iterations that the solver took. It is 1 for "direct".
"""
_documented = documented(
    **DOCS, smoothing=SMOOTHING, parameters=_PARAMETERS, attributes=_ATTRIBUTES
)


@_documented
@parameters
class GLIFRegressor(RegressorMixin, GLIF):
    """Smooth any regressor's predictions over a graph of similar rows.

    GLIF (graph Laplacian individual fairness) [1]_ post-processes a model so that
    similar rows get similar predictions. ``fit`` joins the rows that are near in the
    fair metric, and replaces the model's predictions ``Ŷ`` for them by
    ``F = (I + penalty_weight * L)⁻¹ Ŷ``, where ``L`` is the Laplacian of that graph.
    ``predict`` moves the model's prediction for a new row towards the ``F`` of its
    neighbours. The result does not depend on the other rows in the batch.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    .. [1] Petersen, Mukherjee, Sun and Yurochkin (2021). Post-processing for
       individual fairness.
    """

    def _outputs(self, X: Any) -> np.ndarray:
        return self.estimator_.predict(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the smoothed predictions.

        {rows_to_responses}
        """
        return self._smooth_new(X)[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _response(wrapper: Any) -> str:
    """The estimator's most informative method."""
    return response_method_of(getattr(wrapper, "estimator_", wrapper.estimator))


@_documented
@parameters
class GLIFClassifier(ClassifierMixin, GLIF):
    """Smooth any classifier's outputs over a graph of similar rows.

    It works as :class:`GLIFRegressor` does, on the logarithms of the classifier's
    probabilities, which are first clipped at 1e-12. If the classifier has no
    ``predict_proba``, its ``decision_function`` is smoothed. If it has neither, the
    one-hot encoding of its predicted class is smoothed. ``predict`` keeps the
    classifier's own decision threshold, such as that of a
    ``TunedThresholdClassifierCV``.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {classes_}
    {attributes}
    """

    @property
    def classes_(self) -> np.ndarray:
        """The class labels of the estimator."""
        return np.asarray(self.estimator_.classes_)

    def _outputs(self, X: Any) -> np.ndarray:
        if _response(self) == "predict":
            return self._votes(X)
        return scores_of(self.estimator_, X, log=True)

    def _votes(self, X: Any) -> np.ndarray:
        return np.reshape(self.estimator_.predict(X), (-1, 1)) == self.classes_

    def _fit_decisions(self, parts: list[Any], outputs: np.ndarray) -> None:
        decisions = np.concatenate([self._votes(part).argmax(axis=1) for part in parts])
        self._cutoff = find_cutoff(self.estimator_, two_columns(outputs), decisions)

    def _read(self, values: np.ndarray) -> np.ndarray:
        return softmax(values, axis=1) if _response(self) == "predict_proba" else values

    @available_if(lambda self: _response(self) == "predict_proba")
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the smoothed probabilities, if the estimator has probabilities.

        {rows_to_probabilities}
        """
        return self._read(self._smooth_new(X)[0])

    @available_if(lambda self: _response(self) == "decision_function")
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the smoothed scores, if the estimator has no probabilities.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The smoothed values of the estimator's ``decision_function``.
        """
        return self._read(self._smooth_new(X)[0])

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the class from the smoothed outputs, at the estimator's threshold.

        {rows_to_labels}
        """
        smoothed, outputs, given = self._smooth_new(X)
        scores = two_columns(smoothed), two_columns(outputs)
        decisions = self._votes(given).argmax(axis=1)
        return self.classes_[_decide(*scores, decisions, self._cutoff)]


def _decide(
    smoothed: np.ndarray, scores: np.ndarray, decisions: np.ndarray, cutoff: float
) -> np.ndarray:
    """The position of the class with the best smoothed score, less ``cutoff``.

    The classifier's own ``scores`` may not explain one of its ``decisions``. Such a
    decision is kept unless smoothing moves its score further below the best score.
    """
    offsets = cutoff * (np.arange(scores.shape[1]) == 1)

    def shortfall(values: np.ndarray) -> np.ndarray:
        return values.max(axis=1) - values[np.arange(len(values)), decisions]

    stands = shortfall(smoothed - offsets) <= shortfall(scores - offsets)
    return np.where(stands, decisions, (smoothed - offsets).argmax(axis=1))
