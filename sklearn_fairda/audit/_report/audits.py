"""The audit and the certificates of a comparison."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from inspect import getfullargspec
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from ..._data.degenerate import is_constant
from ..._data.rows import as_table, positions_in, take_rows
from ..._data.variants import Variants
from ..._utils.intervals import mean_lower_bound, mean_p_value
from ..._utils.models import is_fitted
from ...distances._fitting import is_metric, side_data_needed_by, unfrozen
from ...metrics._stages import steps_for
from .._attack.loss_ratio import audit_individual_fairness
from .._attack.result import AuditResult
from .._certificates.certify import certify_individual_fairness
from .._certificates.result import Certificate
from .._models.levels import KnownLevels, any_value
from .._settings import check_settings
from .data import ComparisonData, is_table
from .folds import FittedFold, frozen_parts
from .messages import Message, safe_text
from .protected import protected_changes

# Enough for any one category to change, and a tenth of a unit of fair distance.
_NEIGHBOURHOOD = {"eps": 0.01, "reach": 1.5}
_CONSTANT = (
    "The model gives all rows the same prediction, which is no evidence of fairness."
)
# The metric's own parameter decides on standardize.
_SUPPLIED = ("fair_metric", "standardize", "sensitive_features", "X_counterfactual")


@dataclass(frozen=True, eq=False)
class AuditSettings:
    """Which ``rows`` of each fold are audited and certified, and how.

    ``audit`` and ``certify`` are the user's keywords of the two functions with their
    defaults, or ``None`` to skip one. ``metric_keywords`` give them the fair metric,
    and ``side_data`` is what they need to fit it, if it is not fitted. ``protected``
    are ``changes`` that a row must withstand besides the metric's neighbourhood.
    """

    rows: list[np.ndarray]
    audit: Mapping[str, Any] | None = None
    certify: Mapping[str, Any] | None = None
    metric_keywords: Mapping[str, Any] = field(default_factory=dict)
    side_data: Mapping[str, Any] = field(default_factory=dict)
    protected: Mapping[Any, Any] = field(default_factory=dict)

    @classmethod
    def check(
        cls,
        data: ComparisonData,
        fair_metric: Any,
        audit: Any,
        certify: Any,
        max_audited: int,
    ) -> Self:
        """Check the arguments, and fit the metric once for all models."""
        _check_keywords("audit", audit, audit_individual_fairness)
        _check_keywords("certify", certify, certify_individual_fairness)
        rows = _choose_rows(data, max_audited)
        by_column = certify is not None and "changes" in certify
        if by_column:
            _check_changes(certify["changes"], data.X)
        if fair_metric is None:
            if audit is not None or not (certify is None or by_column):
                raise ValueError(
                    "The arguments audit and certify need a fair_metric, such as "
                    "ProtectedAttributeMetric(['sex']). Only certify={'changes': ...} "
                    "works without one."
                )
            return cls(rows, certify=certify)
        if not is_metric(fair_metric):
            raise ValueError(
                "fair_metric must be a fair metric from sklearn_fairda.distances, or "
                f"have the same methods; got {fair_metric!r:.80}."
            )
        defaults = {"confidence": max(data.confidence, 0.5), "random_state": data.seed}
        audit = {**defaults, **(audit or {})}
        given = {
            "sensitive_features": data.sensitive_features,
            "X_counterfactual": data.variants,
        }
        needed = () if is_fitted(fair_metric) else side_data_needed_by(fair_metric)
        side_data = {key: given[key] for key in needed if given[key] is not None}
        keywords = {"fair_metric": fair_metric}
        # Texts have no columns: there the metric measures each model's features.
        if not is_fitted(fair_metric) and is_table(data.X):
            fair_metric = clone(fair_metric).fit(data.X, data.y, **side_data)
            keywords, side_data = {"fair_metric": fair_metric, "metric_input": "X"}, {}
        protected = {}
        if not by_column and (certify is not None or data.classes is not None):
            if "reach" not in (certify or {}):
                protected = protected_changes(data, unfrozen(fair_metric))
            certify = {**_NEIGHBOURHOOD, **(certify or {})}
        return cls(rows, audit, certify, keywords, side_data, protected)

    def examine(self, fold: FittedFold) -> dict[str, Any]:
        """A fold's ``"audit"`` and ``"certificate"``, or why it has none."""
        rows = np.concatenate(self.rows) if fold.data.frozen else self.rows[fold.index]
        if len(rows) < 2:
            return {}
        is_same = is_constant(fold.y_pred) and not is_constant(fold.data.y[fold.test])
        found: dict[str, Any] = {"n_rows": len(rows), "constant": is_same}
        X, y = take_rows(fold.data.X, rows), fold.data.y[rows]
        by_metric = dict(self.metric_keywords)
        for keyword, value in self.side_data.items():
            is_variants = isinstance(value, Variants)
            by_metric[keyword] = value[rows] if is_variants else take_rows(value, rows)
        if self.audit is not None:
            keywords = {**by_metric, **self.audit}
            if fold.groups is not None:
                keywords["sensitive_features"] = take_rows(fold.groups, rows)
            attack = partial(audit_individual_fairness, fold.model, X, y, **keywords)
            found["audit"] = _or_reason(fold, attack)
        if self.certify is not None:
            prove = partial(self._certify, fold, X, by_metric)
            found["certificate"] = _or_reason(fold, prove)
        return found

    def _certify(
        self, fold: FittedFold, X: Any, by_metric: dict[str, Any]
    ) -> list[Certificate]:
        """The certificates that a row needs, all of them, to count as certified."""
        keywords, proofs = {"verbose": False, **(self.certify or {})}, []
        changes = keywords.pop("changes", None)
        if changes is None:
            keywords = by_metric | keywords
            with warnings.catch_warnings():
                if self.protected:  # the second proof covers what reach does not
                    warnings.filterwarnings("ignore", "reach=.* does not cover")
                proofs = [certify_individual_fairness(fold.model, X, **keywords)]
            changes, keywords = self.protected, {"verbose": keywords["verbose"]}
        if changes or not proofs:
            keywords["changes"] = _spell_out(changes, fold)
            proofs.append(certify_individual_fairness(fold.model, X, **keywords))
        return proofs

    def pool(self, folds: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """A model's row of ``ComparisonReport.audits``; empty if none was asked for."""
        examined = [found for found in folds if found]
        row: dict[str, Any] = {}
        if self.audit is not None:
            row |= _pool_audits(examined)
        if self.certify is not None:
            row |= _pool_certificates(examined)
        n_rows = sum(found["n_rows"] for found in examined)
        return {"n_rows": n_rows, **row} if row else {}


def _check_keywords(name: str, given: Any, function: Callable) -> None:
    known = [key for key in getfullargspec(function).kwonlyargs if key not in _SUPPLIED]
    is_valid = isinstance(given, Mapping) and set(given) <= set(known)
    if given is not None and not is_valid:
        raise ValueError(
            f"{name} must be a dict of keywords of {function.__name__}, among "
            f"{known}; got {given!r:.80}."
        )
    check_settings(name, **given or {})


def _check_changes(changes: Any, X: Any) -> None:
    if not isinstance(changes, Mapping):
        raise ValueError(
            "certify['changes'] must be a dict such as {'sex': 'any', 'age': 5}; "
            f"got {changes!r:.80}."
        )
    positions_in(X, list(changes), "changes")


def _spell_out(changes: Mapping[Any, Any], fold: FittedFold) -> dict[Any, Any]:
    """Replace each ``"any"`` by the values in all of ``X``, which a fold may lack."""
    X, spelled = as_table(fold.data.X, "changes"), dict(changes)
    known = KnownLevels.of(steps_for(fold.model, X), X)
    if not frozen_parts(fold.model):  # all that it knows is then in X
        known.hidden, known.opaque = {}, {}
    for column, change in changes.items():
        if isinstance(change, str) and change == "any":
            (position,) = positions_in(X, [column], "changes")
            spelled[column] = any_value(X, position, known)
    return spelled


def _choose_rows(data: ComparisonData, most: int) -> list[np.ndarray]:
    """Random test rows of each fold, of which no two are the same row or cluster."""
    order = np.random.default_rng(data.seed).permutation(len(data.tested))
    tests, rows = data.tests, data.tested[order]
    folds = np.repeat(np.arange(len(tests)), list(map(len, tests)))[order]
    units = rows if data.clusters is None else data.clusters[rows]
    kept = np.sort(np.unique(units, return_index=True)[1])[:most]
    return [np.sort(rows[kept][folds[kept] == fold]) for fold in range(len(tests))]


def _or_reason(fold: FittedFold, examine: Callable[[], Any]) -> Any:
    """The result, or a reason for the page, which must quote no cell."""
    try:
        return examine()
    except (ValueError, TypeError, AttributeError, MemoryError) as error:
        if reason := safe_text(error):
            return reason
        fold.problems.append(Message.of_error(error, "An audit or certificate failed"))
        return f"It failed with a {type(error).__name__}; see the report's warnings."


def _reason(results: Sequence[Any]) -> str | None:
    if not results:
        return "No split has the two or more sampled test rows that are needed."
    return next((result for result in results if isinstance(result, str)), None)


def _pool_audits(folds: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    if reason := _reason([fold["audit"] for fold in folds]):
        return {"not_audited": reason}
    # The ratios of a constant fit would dilute the others', unless it is rejected.
    audits = [f["audit"] for f in folds if not f["constant"] or f["audit"].rejected]
    if not audits:
        return {"not_audited": _CONSTANT}
    row = {"method": audits[0].method, "threshold": audits[0].threshold}
    for prefix, parts in (("", audits), ("free_", [audit.free for audit in audits])):
        if all(part is not None for part in parts):
            row |= {prefix + key: value for key, value in _test_fits(parts).items()}
    return row


def _test_fits(audits: Sequence[AuditResult]) -> dict[str, Any]:
    """Test that no fit's mean ratio is above the threshold; the bound is on the worst.

    Pooled rows find a fault that all fits share, but fair fits would dilute an unfair
    one. So half of the error rate goes to the pool, and the folds share the rest.
    """
    threshold, level = audits[0].threshold, 1 - audits[0].confidence
    pooled = np.concatenate([audit.ratios for audit in audits])
    tests = [(pooled, 1.0)]
    if len(audits) > 1:
        tests = [(pooled, 0.5), *((each.ratios, 0.5 / len(audits)) for each in audits)]
    bound = max(mean_lower_bound(ratios, 1 - level * share) for ratios, share in tests)
    pvalue = min(mean_p_value(ratios, threshold) / share for ratios, share in tests)
    return {
        "mean_ratio": float(pooled.mean()),
        "lower_bound": bound,
        "pvalue": min(pvalue, 1.0),
        "rejected": bound > threshold,
    }


def _pool_certificates(folds: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    if reason := _reason([fold["certificate"] for fold in folds]):
        return {"not_certified": reason}
    if not (by_fold := [f["certificate"] for f in folds if not f["constant"]]):
        return {"not_certified": _CONSTANT}
    certified = [np.all([p.certified for p in proofs], axis=0) for proofs in by_fold]
    refuted = [np.any([p.refuted for p in proofs], axis=0) for proofs in by_fold]
    coverage = dict.fromkeys(
        proof.coverage.replace("Covered", "Also covered, by a second proof", k)
        for proofs in by_fold
        for k, proof in enumerate(proofs)
    )
    return {
        "certified": float(np.concatenate(certified).mean()),
        "refuted": float(np.concatenate(refuted).mean()),
        "coverage": " ".join(coverage),
    }
