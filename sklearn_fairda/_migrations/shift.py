"""The corrections and the diagnosis of a shift, as earlier releases stored them."""

from .registry import State, moved, replaced, upgrade

moved("_adaptive._corrections", "_shift.corrections", "Corrected")
moved(
    "_adaptive._estimators",
    "_shift.adaptive",
    "AdaptiveClassifier",
    "AdaptiveRegressor",
)
moved("_coral._estimators", "_shift.coral", "CORALClassifier", "CORALRegressor")
moved("audit._shift", "_shift.diagnosis", "ShiftDiagnosis")


@upgrade("_CORAL")
def _standardised_only_raw_tables(state: State) -> None:
    state["standardize"] = state.setdefault("_view", None) is not None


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
