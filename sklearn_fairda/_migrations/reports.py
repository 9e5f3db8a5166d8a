"""The comparison of models, as earlier releases stored them."""

from .registry import added, moved

moved("audit._report", "audit._report.report", "ComparisonReport", "ModelResult")

added(
    "ModelResult",
    n_varied=0,
    attribute_rates=(),
    disparities=(),
    differences=None,
    audit=None,
    degenerate=None,
)
