"""The presets that align domains: source and target, or protected groups."""

from .._utils.estimator import parameters
from ..penalties import (
    DANNPenalty,
    DeepCORALPenalty,
    DeepJDOTPenalty,
    VADAPenalty,
    WDAPenalty,
)
from ..penalties._alignment import AlignParameters
from ..penalties._discriminator import VADAParameters
from ..penalties._divergences import SinkhornParameters
from ..penalties._transport import JDOTParameters
from ._preset import AlignmentPreset
from ._tasks import NeuralClassifier, NeuralRegressor


@parameters
class DANNClassifier(AlignParameters, AlignmentPreset, NeuralClassifier):
    """A neural classifier whose features do not reveal the domain of a row.

    A second network, the discriminator, learns to predict the domain from the features.
    The classifier minimises ``mean cross-entropy - penalty_weight * discriminator's
    loss``. The domains are ``X`` and ``X_target``, or the groups of
    ``sensitive_features``.

    Parameters
    ----------
    penalty_weight : float, default=1.0
        The weight of the penalty. A weight of 0 gives the plain network.
    align, within_class, target_shares
        These choose the domains and their weights. See
        :class:`~sklearn_fairda.penalties.DANNPenalty`.

    See Also
    --------
    RegularizedClassifier : Documents the other parameters and the attributes.
    """

    _penalty_class = DANNPenalty


@parameters
class DANNRegressor(AlignParameters, AlignmentPreset, NeuralRegressor):
    """A neural regressor whose features do not reveal the domain of a row.

    A second network, the discriminator, learns to predict the domain from the features.
    The regressor minimises ``mean squared error - penalty_weight * discriminator's
    loss``. The domains are ``X`` and ``X_target``, or the groups of
    ``sensitive_features``.

    Parameters
    ----------
    penalty_weight : float, default=1.0
        The weight of the penalty. A weight of 0 gives the plain network.
    align, within_class, target_shares
        These choose the domains and their weights. See
        :class:`~sklearn_fairda.penalties.DANNPenalty`.

    See Also
    --------
    RegularizedRegressor : Documents the other parameters and the attributes.
    """

    _penalty_class = DANNPenalty


@parameters
class VADAClassifier(VADAParameters, AlignmentPreset, NeuralClassifier):
    """A DANN classifier that also keeps its decision boundary away from the rows.

    It adds two terms to the loss of :class:`DANNClassifier`. Virtual adversarial
    training keeps the predictions smooth around the rows of all domains, and an entropy
    term makes the predictions on the target rows confident.

    Parameters
    ----------
    penalty_weight : float, default=1.0
        The weight of the whole penalty, which multiplies the three weights below. A
        weight of 0 gives the plain network.
    align, within_class, target_shares
        These choose the domains and their weights. See
        :class:`~sklearn_fairda.penalties.DANNPenalty`.
    domain_weight, source_weight, target_weight, vat_radius
        These are the weights of the terms, and the distance over which the predictions
        are smoothed. See :class:`~sklearn_fairda.penalties.VADAPenalty`.

    See Also
    --------
    RegularizedClassifier : Documents the other parameters and the attributes.
    """

    _penalty_class = VADAPenalty


@parameters
class WDAClassifier(SinkhornParameters, AlignmentPreset, NeuralClassifier):
    """A neural classifier that aligns domains by an optimal transport distance.

    Training minimises ``mean cross-entropy + penalty_weight * divergence``. This is the
    Sinkhorn divergence, a smoothed optimal transport distance between the features of
    the domains. The domains are ``X`` and ``X_target``, or the groups of
    ``sensitive_features``.

    Parameters
    ----------
    penalty_weight : float, default=3.0
        The weight of the penalty. A weight of 0 gives the plain network.
    align, within_class, target_shares
        These choose the domains and their weights. See
        :class:`~sklearn_fairda.penalties.DANNPenalty`.
    blur, max_points
        These set the smoothing and the number of rows that are compared. See
        :class:`~sklearn_fairda.penalties.WDAPenalty`.

    See Also
    --------
    RegularizedClassifier : Documents the other parameters and the attributes.
    """

    penalty_weight: float = 3.0

    _penalty_class = WDAPenalty


@parameters
class WDARegressor(SinkhornParameters, AlignmentPreset, NeuralRegressor):
    """A neural regressor that aligns domains by an optimal transport distance.

    Training minimises ``mean squared error + penalty_weight * divergence``. This is the
    Sinkhorn divergence, a smoothed optimal transport distance between the features of
    the domains. The domains are ``X`` and ``X_target``, or the groups of
    ``sensitive_features``.

    Parameters
    ----------
    penalty_weight : float, default=3.0
        The weight of the penalty. A weight of 0 gives the plain network.
    align, within_class, target_shares
        These choose the domains and their weights. See
        :class:`~sklearn_fairda.penalties.DANNPenalty`.
    blur, max_points
        These set the smoothing and the number of rows that are compared. See
        :class:`~sklearn_fairda.penalties.WDAPenalty`.

    See Also
    --------
    RegularizedRegressor : Documents the other parameters and the attributes.
    """

    penalty_weight: float = 3.0

    _penalty_class = WDAPenalty


@parameters
class DeepCORALClassifier(AlignParameters, AlignmentPreset, NeuralClassifier):
    """A neural classifier that aligns the means and covariances of domains.

    Training minimises ``mean cross-entropy + penalty_weight * penalty``. The penalty
    measures how much the means and covariances of the features differ between the
    domains. The domains are ``X`` and ``X_target``, or the groups of
    ``sensitive_features``.

    Parameters
    ----------
    penalty_weight : float, default=1.0
        The weight of the penalty. A weight of 0 gives the plain network.
    align, within_class, target_shares
        These choose the domains and their weights. See
        :class:`~sklearn_fairda.penalties.DANNPenalty`.

    See Also
    --------
    RegularizedClassifier : Documents the other parameters and the attributes.
    """

    _penalty_class = DeepCORALPenalty


@parameters
class DeepCORALRegressor(AlignParameters, AlignmentPreset, NeuralRegressor):
    """A neural regressor that aligns the means and covariances of domains.

    Training minimises ``mean squared error + penalty_weight * penalty``. The penalty
    measures how much the means and covariances of the features differ between the
    domains. The domains are ``X`` and ``X_target``, or the groups of
    ``sensitive_features``.

    Parameters
    ----------
    penalty_weight : float, default=1.0
        The weight of the penalty. A weight of 0 gives the plain network.
    align, within_class, target_shares
        These choose the domains and their weights. See
        :class:`~sklearn_fairda.penalties.DANNPenalty`.

    See Also
    --------
    RegularizedRegressor : Documents the other parameters and the attributes.
    """

    _penalty_class = DeepCORALPenalty


@parameters
class DeepJDOTClassifier(JDOTParameters, AlignmentPreset, NeuralClassifier):
    """A neural classifier that also trains on target rows matched to labelled rows.

    Each step matches labelled rows with target rows by optimal transport, so that each
    target row is trained on the ``y`` of its matches. Training minimises ``mean
    cross-entropy + penalty_weight * transport cost``.

    Parameters
    ----------
    penalty_weight : float, default=1.0
        The weight of the penalty. A weight of 0 gives the plain network.
    align, within_class, target_shares, feature_weight, label_weight, max_points
        These choose the domains and define the transport cost. See
        :class:`~sklearn_fairda.penalties.DeepJDOTPenalty`.

    See Also
    --------
    RegularizedClassifier : Documents the other parameters and the attributes.
    """

    _penalty_class = DeepJDOTPenalty


@parameters
class DeepJDOTRegressor(JDOTParameters, AlignmentPreset, NeuralRegressor):
    """A neural regressor that also trains on target rows matched to labelled rows.

    Each step matches labelled rows with target rows by optimal transport, so that each
    target row is trained on the ``y`` of its matches. Training minimises ``mean squared
    error + penalty_weight * transport cost``.

    Parameters
    ----------
    penalty_weight : float, default=1.0
        The weight of the penalty. A weight of 0 gives the plain network.
    align, within_class, target_shares, feature_weight, label_weight, max_points
        These choose the domains and define the transport cost. See
        :class:`~sklearn_fairda.penalties.DeepJDOTPenalty`.

    See Also
    --------
    RegularizedRegressor : Documents the other parameters and the attributes.
    """

    _penalty_class = DeepJDOTPenalty
