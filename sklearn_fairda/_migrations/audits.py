"""The fair metrics, audits and certificates, as earlier releases stored them."""

from .registry import added, moved

moved("_base.geometry", "_math.geometry", "Geometry")
moved("audit._audit_result", "audit._attack.result", "AuditResult")
moved("audit._certificate", "audit._certificates.certificate", "Certificate")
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
added("FairMetric", _view=None, _sizes=None)
