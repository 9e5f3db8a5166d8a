"""The networks that take any penalty."""

from typing import Any, Self

from numpy.typing import ArrayLike

from .._utils.docs import documented
from .._utils.estimator import parameters
from ..penalties import Penalty
from ._arrays import ArrayNetwork
from ._docs import network
from ._tasks import NeuralClassifier, NeuralRegressor


@documented()
@parameters
class AnyPenalty(ArrayNetwork):
    """Takes the penalty as a parameter, and so every kind of side data."""

    penalty: Penalty | None = None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        X_target: Any = None,
        labeled_target: Any = None,
        sensitive_features: Any = None,
        X_counterfactual: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train the network to minimise ``mean label loss + penalty_weight * penalty``.

        Parameters
        ----------
        X : {frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The labelled rows, which may hold strings, categories, dates and missing
            values. A memory-mapped array is read one batch at a time. A ``module`` may
            also take token ids, or images.
        {y}
        {X_target}
        {labeled_target}
            Their mean loss joins the label loss, in full from 100 rows and in
            proportion below.
        {sensitive_features}
        {X_counterfactual}
        {sample_weight}
            It applies to both the label loss and the penalty.

        Returns
        -------
        {self}
        """
        return self._train(
            X,
            y,
            X_target=X_target,
            labeled_target=labeled_target,
            sensitive_features=sensitive_features,
            X_counterfactual=X_counterfactual,
            sample_weight=sample_weight,
        )

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        *,
        X_target: Any = None,
        labeled_target: Any = None,
        sensitive_features: Any = None,
        X_counterfactual: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train for one more epoch on these rows.

        The keywords are those of :meth:`fit`. The first call to a classifier also needs
        ``classes``, the list of all labels that will ever occur. The first call
        determines the fair metric, the automatic settings and the set of groups.
        """
        return self._train(
            X,
            y,
            by_chunks=True,
            classes=classes,
            X_target=X_target,
            labeled_target=labeled_target,
            sensitive_features=sensitive_features,
            X_counterfactual=X_counterfactual,
            sample_weight=sample_weight,
        )


@network
class RegularizedClassifier(AnyPenalty, NeuralClassifier):
    """A neural network classifier that is trained with any penalty.

    The network is an encoder, which maps rows to features, followed by a linear head.
    Classes such as :class:`SenSeIClassifier` are presets, with one penalty built in.
    """


@network
class RegularizedRegressor(AnyPenalty, NeuralRegressor):
    """A neural network regressor that is trained with any penalty."""
