"""The presets that align domains: source and target, or protected groups."""

from .. import penalties
from ..penalties._alignment import AlignParameters
from ..penalties._discriminator import VADAParameters
from ..penalties._divergences import SinkhornParameters
from ..penalties._transport import JDOTParameters
from ._docs import network
from ._preset import AlignmentPreset
from ._tasks import NeuralClassifier, NeuralRegressor


@network
class DANNClassifier(AlignParameters, AlignmentPreset, NeuralClassifier):
    """A neural classifier whose features do not reveal the domain of a row."""

    _penalty_class = penalties.DANNPenalty


@network
class DANNRegressor(AlignParameters, AlignmentPreset, NeuralRegressor):
    """A neural regressor whose features do not reveal the domain of a row."""

    _penalty_class = penalties.DANNPenalty


@network
class VADAClassifier(VADAParameters, AlignmentPreset, NeuralClassifier):
    """A DANN classifier that also keeps its decision boundary away from the rows."""

    _penalty_class = penalties.VADAPenalty


@network
class WDAClassifier(SinkhornParameters, AlignmentPreset, NeuralClassifier):
    """A neural classifier that aligns domains by an optimal transport distance."""

    penalty_weight: float = 3.0
    _penalty_class = penalties.WDAPenalty


@network
class WDARegressor(SinkhornParameters, AlignmentPreset, NeuralRegressor):
    """A neural regressor that aligns domains by an optimal transport distance."""

    penalty_weight: float = 3.0
    _penalty_class = penalties.WDAPenalty


@network
class DeepCORALClassifier(AlignParameters, AlignmentPreset, NeuralClassifier):
    """A neural classifier that aligns the means and covariances of domains."""

    _penalty_class = penalties.DeepCORALPenalty


@network
class DeepCORALRegressor(AlignParameters, AlignmentPreset, NeuralRegressor):
    """A neural regressor that aligns the means and covariances of domains."""

    _penalty_class = penalties.DeepCORALPenalty


@network
class DeepJDOTClassifier(JDOTParameters, AlignmentPreset, NeuralClassifier):
    """A neural classifier that also trains on target rows matched to labelled rows."""

    _penalty_class = penalties.DeepJDOTPenalty


@network
class DeepJDOTRegressor(JDOTParameters, AlignmentPreset, NeuralRegressor):
    """A neural regressor that also trains on target rows matched to labelled rows."""

    _penalty_class = penalties.DeepJDOTPenalty
