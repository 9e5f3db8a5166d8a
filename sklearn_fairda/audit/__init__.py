"""Evidence about a model: audits, certificates, comparisons and shift diagnoses."""

from ._attack.loss_ratio import audit_individual_fairness
from ._attack.result import AuditResult
from ._certificates.certify import certify_individual_fairness
from ._certificates.result import Certificate
from ._counterfactuals.audit import CounterfactualAudit, audit_counterfactuals
from ._decisions.audit import audit_decisions
from ._decisions.result import DecisionAudit
from ._diagnosis.diagnose import diagnose_shift
from ._diagnosis.result import ShiftDiagnosis
from ._report.compare import compare_models
from ._report.report import ComparisonReport

__all__ = [
    "AuditResult",
    "Certificate",
    "ComparisonReport",
    "CounterfactualAudit",
    "DecisionAudit",
    "ShiftDiagnosis",
    "audit_counterfactuals",
    "audit_decisions",
    "audit_individual_fairness",
    "certify_individual_fairness",
    "compare_models",
    "diagnose_shift",
]
