"""The fair metrics, audits and certificates, as earlier releases stored them."""

import numpy as np

from .registry import State, added, moved, upgrade

moved("_base.geometry", "_math.geometry", "Geometry")
moved("audit._audit_result", "audit._attack.result", "AuditResult")
moved("audit._certificate", "audit._certificates.result", "Certificate")
moved("audit._loss_ratio", "audit._attack.result", "AuditResult")
moved("metrics._individual", "metrics._lipschitz", "LipschitzRatio")

added(
    "AuditResult",
    free=None,
    table=None,
    attacked_table=None,
    groups=None,
    attacked_groups=None,
    _is_regression=False,
)
added("Certificate", covered=None, coverage="")
added("FrontierDisplay", lower_is_better=())


@upgrade("FairMetric")
def _publish_the_geometry(state: State) -> None:
    view, sizes = state.pop("_view", None), state.pop("_sizes", None)
    if "_geometry" in state:
        geometry = state.pop("_geometry")
        if sizes is None:  # 0.1.0 did not round its coordinates, and sizes of 0 do not
            sizes = np.zeros(geometry.n_features)
        state.update(geometry_=geometry, view_=view, max_abs_=sizes, scaling_=None)


@upgrade(
    "CounterfactualMetric",
    "ExploreMetric",
    "ProtectedAttributeMetric",
    "SubspaceMetric",
)
def _standardised_only_raw_tables(state: State) -> None:
    """An unfitted metric leaves it to the estimator that holds it."""
    state["standardize"] = state.get("view_", True) is not None
