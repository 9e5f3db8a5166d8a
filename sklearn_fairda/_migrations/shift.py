"""The corrections and the diagnosis of a shift, as earlier releases stored them."""

from .registry import added, moved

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
