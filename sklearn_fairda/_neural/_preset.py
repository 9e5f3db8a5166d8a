"""The base classes of the presets, which are networks with one penalty built in."""

from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from ..penalties import Penalty
from ._arrays import ArrayNetwork


class Preset(ArrayNetwork):
    """Has the parameters of its penalty as its own."""

    _penalty_class: ClassVar[Any]

    def _make_penalty(self) -> Penalty:
        names = self._penalty_class().get_params()
        return self._penalty_class(**{name: getattr(self, name) for name in names})


class MetricPreset(Preset):
    """Takes the side data that a fair metric can learn from."""

    @property
    def fair_metric_(self) -> Any:
        """The fitted fair metric."""
        return self.penalty_.fair_metric_

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        labeled_target: Any = None,
        sensitive_features: Any = None,
        X_counterfactual: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train the network. See :meth:`RegularizedClassifier.fit` for arguments."""
        return self._train(
            X,
            y,
            sensitive_features=sensitive_features,
            X_counterfactual=X_counterfactual,
            labeled_target=labeled_target,
            sample_weight=sample_weight,
        )

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        *,
        labeled_target: Any = None,
        sensitive_features: Any = None,
        X_counterfactual: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train one more epoch. See :meth:`RegularizedClassifier.partial_fit`."""
        return self._train(
            X,
            y,
            by_chunks=True,
            classes=classes,
            sensitive_features=sensitive_features,
            X_counterfactual=X_counterfactual,
            labeled_target=labeled_target,
            sample_weight=sample_weight,
        )


class PairingPreset(Preset):
    """Takes variants."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        labeled_target: Any = None,
        X_counterfactual: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train the network. See :meth:`RegularizedClassifier.fit` for arguments."""
        return self._train(
            X,
            y,
            X_counterfactual=X_counterfactual,
            labeled_target=labeled_target,
            sample_weight=sample_weight,
        )

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        *,
        labeled_target: Any = None,
        X_counterfactual: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train one more epoch. See :meth:`RegularizedClassifier.partial_fit`."""
        return self._train(
            X,
            y,
            by_chunks=True,
            classes=classes,
            X_counterfactual=X_counterfactual,
            labeled_target=labeled_target,
            sample_weight=sample_weight,
        )


class AlignmentPreset(Preset):
    """Takes domains."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        X_target: Any = None,
        labeled_target: Any = None,
        sensitive_features: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train the network. See :meth:`RegularizedClassifier.fit` for arguments."""
        return self._train(
            X,
            y,
            X_target=X_target,
            labeled_target=labeled_target,
            sensitive_features=sensitive_features,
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
        sample_weight: Any = None,
    ) -> Self:
        """Train one more epoch. See :meth:`RegularizedClassifier.partial_fit`."""
        return self._train(
            X,
            y,
            by_chunks=True,
            classes=classes,
            X_target=X_target,
            labeled_target=labeled_target,
            sensitive_features=sensitive_features,
            sample_weight=sample_weight,
        )
