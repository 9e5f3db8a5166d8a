"""The presets for individual fairness, which need no rows from the target."""

from ..penalties import CLPPenalty, SenSeIPenalty, SenSRPenalty
from ..penalties._individual import AttackParameters
from ._docs import network
from ._preset import MetricPreset, PairingPreset
from ._tasks import NeuralClassifier, NeuralRegressor


@network
class SenSeIClassifier(AttackParameters, MetricPreset, NeuralClassifier):
    """A neural classifier that gives similar outputs for similar rows."""

    _penalty_class = SenSeIPenalty


@network
class SenSeIRegressor(AttackParameters, MetricPreset, NeuralRegressor):
    """A neural regressor that gives similar outputs for similar rows.

    Its default ``penalty_weight`` is higher than the classifier's, because a
    regressor's output shows every remaining difference between similar rows.
    """

    penalty_weight: float = 20.0
    _penalty_class = SenSeIPenalty


@network
class SenSRClassifier(AttackParameters, MetricPreset, NeuralClassifier):
    """A neural classifier that is trained on the worst row similar to each row."""

    _penalty_class = SenSRPenalty


@network
class SenSRRegressor(AttackParameters, MetricPreset, NeuralRegressor):
    """A neural regressor that is trained on the worst row similar to each row."""

    _penalty_class = SenSRPenalty


@network
class CLPClassifier(PairingPreset, NeuralClassifier):
    """A neural classifier that gives a row and its variants similar outputs."""

    _penalty_class = CLPPenalty


@network
class CLPRegressor(PairingPreset, NeuralRegressor):
    """A neural regressor that gives a row and its variants similar outputs."""

    _penalty_class = CLPPenalty
