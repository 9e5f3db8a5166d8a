"""The presets for individual fairness, which need no rows from the target."""

from .._utils.estimator import parameters
from ..penalties import CLPPenalty, SenSeIPenalty, SenSRPenalty
from ..penalties._individual import AttackParameters
from ._preset import MetricPreset, PairingPreset
from ._tasks import NeuralClassifier, NeuralRegressor


@parameters
class SenSeIClassifier(AttackParameters, MetricPreset, NeuralClassifier):
    """A neural classifier that gives similar outputs for similar rows.

    Training minimises ``mean cross-entropy + penalty_weight * mean ‖h(x) - h(x')‖²``.
    Here ``h`` is the logits, and ``x'`` is the row near ``x`` in the fair metric that
    changes ``h`` most.

    Parameters
    ----------
    penalty_weight : float, default=1.0
        The weight of the penalty. A weight of 0 gives the plain network.
    fair_metric : fair metric, default=None
        The distance that says which rows are similar, from
        ``sklearn_fairda.distances``. ``None`` is the Euclidean distance.
    attack, eps, reach, attack_steps, attack_lr
        These control the search for ``x'``. See
        :class:`~sklearn_fairda.penalties.SenSeIPenalty`.

    See Also
    --------
    RegularizedClassifier : Documents the other parameters and the attributes.
    """

    _penalty_class = SenSeIPenalty


@parameters
class SenSeIRegressor(AttackParameters, MetricPreset, NeuralRegressor):
    """A neural regressor that gives similar outputs for similar rows.

    Training minimises ``mean squared error + penalty_weight * mean ‖h(x) - h(x')‖²``.
    Here ``h`` is the standardised prediction, and ``x'`` is the row near ``x`` in the
    fair metric that changes ``h`` most.

    Parameters
    ----------
    penalty_weight : float, default=20.0
        The weight of the penalty. A weight of 0 gives the plain network. The default is
        higher than the classifier's, because a regressor's output shows every remaining
        difference between similar rows.
    fair_metric : fair metric, default=None
        The distance that says which rows are similar, from
        ``sklearn_fairda.distances``. ``None`` is the Euclidean distance.
    attack, eps, reach, attack_steps, attack_lr
        These control the search for ``x'``. See
        :class:`~sklearn_fairda.penalties.SenSeIPenalty`.

    See Also
    --------
    RegularizedRegressor : Documents the other parameters and the attributes.
    """

    penalty_weight: float = 20.0

    _penalty_class = SenSeIPenalty


@parameters
class SenSRClassifier(AttackParameters, MetricPreset, NeuralClassifier):
    """A neural classifier that is trained on the worst row similar to each row.

    Training minimises ``(1 - w) * loss(x) + w * loss(x')``, where ``w`` is
    ``penalty_weight`` and the loss is the mean cross-entropy. ``x'`` is the row near
    ``x`` in the fair metric that has the highest loss.

    Parameters
    ----------
    penalty_weight : float, default=1.0
        The weight of the worst rows, between 0 and 1. A weight of 0 gives the plain
        network, and 1 gives the method of the paper.
    fair_metric : fair metric, default=None
        The distance that says which rows are similar, from
        ``sklearn_fairda.distances``. ``None`` is the Euclidean distance.
    attack, eps, reach, attack_steps, attack_lr
        These control the search for ``x'``. See
        :class:`~sklearn_fairda.penalties.SenSeIPenalty`.

    See Also
    --------
    RegularizedClassifier : Documents the other parameters and the attributes.
    """

    _penalty_class = SenSRPenalty


@parameters
class SenSRRegressor(AttackParameters, MetricPreset, NeuralRegressor):
    """A neural regressor that is trained on the worst row similar to each row.

    Training minimises ``(1 - w) * loss(x) + w * loss(x')``, where ``w`` is
    ``penalty_weight`` and the loss is the mean squared error. ``x'`` is the row near
    ``x`` in the fair metric that has the highest loss.

    Parameters
    ----------
    penalty_weight : float, default=1.0
        The weight of the worst rows, between 0 and 1. A weight of 0 gives the plain
        network, and 1 gives the method of the paper.
    fair_metric : fair metric, default=None
        The distance that says which rows are similar, from
        ``sklearn_fairda.distances``. ``None`` is the Euclidean distance.
    attack, eps, reach, attack_steps, attack_lr
        These control the search for ``x'``. See
        :class:`~sklearn_fairda.penalties.SenSeIPenalty`.

    See Also
    --------
    RegularizedRegressor : Documents the other parameters and the attributes.
    """

    _penalty_class = SenSRPenalty


@parameters
class CLPClassifier(PairingPreset, NeuralClassifier):
    """A neural classifier that gives a row and its variants similar outputs.

    This is counterfactual logit pairing. Training minimises ``mean cross-entropy +
    penalty_weight * mean ‖h(x) - h(x')‖``. Here ``h`` is the logits, and ``x'`` is a
    random variant of ``x``. Pass the variants to ``fit`` as ``X_counterfactual``.

    Parameters
    ----------
    penalty_weight : float, default=1.0
        The weight of the penalty. A weight of 0 gives the plain network.

    See Also
    --------
    RegularizedClassifier : Documents the other parameters and the attributes.
    """

    _penalty_class = CLPPenalty


@parameters
class CLPRegressor(PairingPreset, NeuralRegressor):
    """A neural regressor that gives a row and its variants similar outputs.

    This is counterfactual logit pairing. Training minimises ``mean squared error +
    penalty_weight * mean ‖h(x) - h(x')‖``. Here ``h`` is the standardised prediction,
    and ``x'`` is a random variant of ``x``. Pass the variants to ``fit`` as
    ``X_counterfactual``.

    Parameters
    ----------
    penalty_weight : float, default=1.0
        The weight of the penalty. A weight of 0 gives the plain network.

    See Also
    --------
    RegularizedRegressor : Documents the other parameters and the attributes.
    """

    _penalty_class = CLPPenalty
