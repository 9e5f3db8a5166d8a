"""The tensors of one training step."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor


@dataclass(slots=True)
class Batch:
    """The rows of one training step, and their side data.

    All tensors are on the training device, and keep their shapes from step to step.
    Each kind of side data is ``None`` unless a penalty names it in ``requires``.

    Attributes
    ----------
    X : Tensor of shape (batch_size, n_features)
        The labelled rows, in the type that the encoder takes: float32, or int64 for
        token ids. Images keep their own shape, both here and in the side data.
    y : Tensor
        For a classifier, the index of each row's class, of shape (batch_size,). For a
        regressor, the standardised ``y``, of shape (batch_size, n_outputs).
    sample_weight : Tensor of shape (batch_size,), or None
        The sample weights, scaled so that they average 1 over the training set.
    label_weight : Tensor of shape (batch_size,), or None
        The weights of the label loss. They are the sample weights times the class
        weights, scaled in the same way.
    X_counterfactual : Tensor of shape (batch_size, n_features), or None
        A random variant of each row, or the row itself if it has no variants.
    has_counterfactual : Tensor of shape (batch_size,), or None
        This is 1 for the rows that have a variant, and 0 for the others.
    X_target : Tensor of shape (n_domains * batch_size, n_features), or None
        Random rows of the target domains, one domain after another.
    sensitive_features : Tensor of shape (batch_size,), or None
        The index of each row's group.
    progress : Tensor of shape (), or None
        The share of the training that is done, from 0 to 1.
    draws : tuple of Tensor
        The extra rows that the penalties asked for in their :class:`PenaltyPlan`. Read
        them with :meth:`draws_for`.
    sensitive_values : Tensor of shape (batch_size, n_attributes), or None
        The numeric columns of ``sensitive_features``, in their original units.
    drawn_for : tuple of Penalty
        The penalty that asked for each entry of ``draws``.
    X_target_plain : Tensor, or None
        With ``augment``, all rows above are augmented, and this is ``X_target`` before.
    target_features : Tensor, or None
        The value of ``model.encoder(X_target)``, if the step has computed it already.
    class_ratios : Tensor of shape (n_classes,), or None
        With ``augment``, how much more common each class seems in the target.
    X_labeled, y_labeled, labeled_weight : Tensor, or None
        Some rows of ``labeled_target``, their labels, and the weights of their loss.
    """

    X: Tensor
    y: Tensor
    sample_weight: Tensor | None = None
    label_weight: Tensor | None = None
    X_counterfactual: Tensor | None = None
    has_counterfactual: Tensor | None = None
    X_target: Tensor | None = None
    sensitive_features: Tensor | None = None
    progress: Tensor | None = None
    draws: tuple[Tensor, ...] = ()
    sensitive_values: Tensor | None = None
    drawn_for: tuple[object, ...] = ()
    X_target_plain: Tensor | None = None
    target_features: Tensor | None = None
    class_ratios: Tensor | None = None
    X_labeled: Tensor | None = None
    y_labeled: Tensor | None = None
    labeled_weight: Tensor | None = None

    def __iter__(self) -> Iterator[Tensor]:
        """skorch's callbacks unpack a batch as ``X, y``."""
        return iter((self.X, self.y))

    def draws_for(self, penalty: object) -> list[Tensor]:
        """Return the extra rows that ``penalty`` asked for in its plan.

        Parameters
        ----------
        penalty : Penalty
            The penalty that asked, which is usually ``self``.

        Returns
        -------
        list of Tensor
            One tensor of rows for each entry of ``PenaltyPlan.draws``, in order.
        """
        pairs = zip(self.drawn_for, self.draws, strict=True)
        return [rows for asker, rows in pairs if asker is penalty]

    def mean(self, values: Tensor) -> Tensor:
        """Return the mean of ``values`` over the batch, using the sample weights.

        Parameters
        ----------
        values : Tensor of shape (batch_size,)
            One value for each row.

        Returns
        -------
        Tensor
            The weighted mean, as a scalar.
        """
        return weighted_mean(values, self.sample_weight)


def weighted_mean(values: Tensor, weights: Tensor | None) -> Tensor:
    """The weighted mean. Dividing by the batch's own total weight would bias it."""
    return (values if weights is None else values * weights).mean()
