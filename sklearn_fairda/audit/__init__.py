"""Evidence about any classifier: a test, a proof, and a comparison of models."""

from ._certificate import Certificate, certify_individual_fairness
from ._compare import compare_models
from ._loss_ratio import AuditResult, audit_individual_fairness
from ._report import ComparisonReport

__all__ = [
    "AuditResult",
    "Certificate",
    "ComparisonReport",
    "audit_individual_fairness",
    "certify_individual_fairness",
    "compare_models",
]
