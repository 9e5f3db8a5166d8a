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
moved("audit._shift", "audit._diagnosis.result", "ShiftDiagnosis")


@upgrade("ShiftDiagnosis")
def _had_no_labels_and_no_groups(state: State) -> None:
    """Its advice and its label-free interval stay as attributes, and are not shown."""
    unknown = ["mean_outputs", "output_change", "predicted_shares", "pos_label"]
    unknown += ["source_audit", "target_audit", "target_score"]
    state.update(dict.fromkeys(unknown), broken_columns={}, n_labeled=0)
    state["scoring"] = "r2" if state["classes"] is None else "accuracy"
    state["_width_of_one"] = float("nan")


@upgrade("_Adaptive")
def _made_one_correction(state: State) -> None:
    if "correction_" in state:
        weights = {state["correction_"]: 1.0}
        state.update(correction_weights_=weights, _average_=None, _threshold_=0.0)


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
