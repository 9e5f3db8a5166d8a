"""The corrections and the diagnosis of a shift, as earlier releases stored them."""

from .registry import State, added, moved, replaced

moved("_adaptive._corrections", "_shift.corrections", "Corrected")
moved(
    "_adaptive._estimators",
    "_shift.adaptive",
    "AdaptiveClassifier",
    "AdaptiveRegressor",
)
moved("_coral._estimators", "_shift.coral", "CORALClassifier", "CORALRegressor")
moved("audit._shift", "_shift.diagnosis", "ShiftDiagnosis")

added("_CORAL", _view=None)


@replaced("model_selection._label_free:_ImportanceWeightedScorer")
def _importance_weighted_scorer(state: State) -> object:
    from .._utils.scorer import Scorer
    from ..model_selection._label_free import importance_weighted_score

    return Scorer(importance_weighted_score, state, weighted=False)


@replaced("model_selection._label_free:_ConfidenceScorer")
def _confidence_scorer(state: State) -> object:
    from .._utils.scorer import Scorer
    from ..model_selection._label_free import confidence_score

    return Scorer(confidence_score, state, weighted=False)
