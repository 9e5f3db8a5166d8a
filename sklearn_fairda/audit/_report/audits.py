"""The audit, the certificates and the proxies of a comparison."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from inspect import signature
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone

from ..._data.groups import factorize, is_missing
from ..._data.rows import (
    as_array,
    is_frame,
    take_columns,
    take_rows,
)
from ..._data.variants import Variants
from ..._utils.models import is_fitted
from ...counterfactuals import ProxySwap
from ...distances._fitting import is_metric, side_data_needed_by
from .._attack.loss_ratio import audit_individual_fairness
from .._certificates.certify import certify_individual_fairness
from .._settings import check_settings
from .data import ComparisonData
from .folds import FittedFold

# Enough for any one category to change, and a tenth of a unit of fair distance.
_NEIGHBOURHOOD = {"eps": 0.01, "reach": 1.5}
_SUPPLIED = (
    "estimator",
    "X",
    "y",
    "fair_metric",
    "sensitive_features",
    "X_counterfactual",
)


@dataclass(frozen=True, eq=False)
class AuditSettings:
    """Which ``rows`` of each fold are audited and certified, and how.

    ``audit`` and ``certify`` are the user's keywords of the two functions with their
    defaults, or ``None`` to skip one. ``metric_keywords`` give them the fair metric,
    and ``side_data`` is what they need to fit it, if it is not fitted.
    """

    rows: list[np.ndarray]
    audit: Mapping[str, Any] | None = None
    certify: Mapping[str, Any] | None = None
    metric_keywords: Mapping[str, Any] = field(default_factory=dict)
    side_data: Mapping[str, Any] = field(default_factory=dict)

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
            certify = {**certify, "changes": _spell_out(certify["changes"], data.X)}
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
        if not by_column and (certify is not None or data.classes is not None):
            certify = {**_NEIGHBOURHOOD, **(certify or {})}
        if is_fitted(fair_metric):
            return cls(rows, audit, certify, {"fair_metric": fair_metric})
        given = {
            "sensitive_features": data.sensitive_features,
            "X_counterfactual": data.variants,
        }
        needed = side_data_needed_by(fair_metric)
        side_data = {key: given[key] for key in needed if given[key] is not None}
        # Texts have no columns: there the metric measures each model's features.
        if not _is_table(data.X):
            return cls(rows, audit, certify, {"fair_metric": fair_metric}, side_data)
        fitted = clone(fair_metric).fit(data.X, data.y, **side_data)
        return cls(rows, audit, certify, {"fair_metric": fitted, "metric_input": "X"})

    def examine(self, fold: FittedFold) -> dict[str, Any]:
        """A fold's ``"audit"`` and ``"certificate"``, or why it has none."""
        found: dict[str, Any] = {}
        if len(rows := self.rows[fold.index]) < 2:
            return found
        X, y = take_rows(fold.data.X, rows), fold.data.y[rows]
        by_metric = dict(self.metric_keywords)
        for keyword, value in self.side_data.items():
            is_variants = isinstance(value, Variants)
            by_metric[keyword] = value[rows] if is_variants else take_rows(value, rows)
        if self.audit is not None:
            keywords = {**by_metric, **self.audit}
            if fold.groups is not None:
                keywords["sensitive_features"] = take_rows(fold.groups, rows)
            found["audit"] = _or_reason(
                audit_individual_fairness, fold.model, X, y, **keywords
            )
        if self.certify is not None:
            by_column = "changes" in self.certify
            keywords = {**({} if by_column else by_metric), **self.certify}
            found["certificate"] = _or_reason(
                certify_individual_fairness, fold.model, X, **keywords
            )
        return found

    def pool(self, folds: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """A model's row of ``ComparisonReport.audits``; empty if none was asked for."""
        examined = [found for found in folds if found]
        row: dict[str, Any] = {}
        if self.audit is not None:
            row |= _pool_audits([found["audit"] for found in examined])
        if self.certify is not None:
            row |= _pool_certificates([found["certificate"] for found in examined])
        n_rows = sum(len(rows) for rows in self.rows if len(rows) > 1)
        return {"n_rows": n_rows, **row} if row else {}


def find_proxies(data: ComparisonData, fair_metric: Any) -> dict[Any, float] | None:
    """How strongly columns stand in for the protected ones, if the user named these."""
    if data.variants is not None and hasattr(data.variants.generator, "proxies_"):
        return data.variants.generator.proxies_
    if fair_metric is None or not _is_table(data.X) or sparse.issparse(data.X):
        return None
    columns = getattr(fair_metric, "columns", None)
    columns = data.sensitive_columns if columns is None else columns
    if columns is None or not np.size(columns):
        return None
    return ProxySwap(columns).fit(data.X, data.y).proxies_


def _is_table(X: Any) -> bool:
    return is_frame(X) or len((X if hasattr(X, "shape") else as_array(X)).shape) == 2


def _check_keywords(name: str, given: Any, function: Callable) -> None:
    known = [key for key in signature(function).parameters if key not in _SUPPLIED]
    if given is not None and not (
        isinstance(given, Mapping) and set(given) <= {*known}
    ):
        raise ValueError(
            f"{name} must be a dict of keywords of {function.__name__}, among "
            f"{known}; got {given!r:.80}."
        )
    check_settings(name, **given or {})


def _spell_out(changes: Any, X: Any) -> dict[Any, Any]:
    """Replace each ``"any"`` by the values in all of ``X``, which a fold may lack."""
    if not isinstance(changes, Mapping):
        raise ValueError(
            "certify['changes'] must be a dict such as {'sex': 'any', 'age': 5}; "
            f"got {changes!r:.80}."
        )
    spelled = dict(changes)
    for column, change in changes.items():
        cells = as_array(take_columns(X, [column], "changes")).ravel()
        if isinstance(change, str) and change == "any":
            values = [value for value in factorize(cells)[0] if not is_missing(value)]
            spelled[column] = values if len(values) > 1 else change
    return spelled


def _choose_rows(data: ComparisonData, most: int) -> list[np.ndarray]:
    """Random test rows of each fold, of which no two are the same row or cluster."""
    tests = data.tests
    order = np.random.default_rng(data.seed).permutation(sum(map(len, tests)))
    rows = np.concatenate(tests)[order]
    folds = np.repeat(np.arange(len(tests)), list(map(len, tests)))[order]
    units = rows if data.clusters is None else data.clusters[rows]
    kept = np.sort(np.unique(units, return_index=True)[1])[:most]
    return [np.sort(rows[kept][folds[kept] == fold]) for fold in range(len(tests))]


def _or_reason(function: Callable, *arguments: Any, **keywords: Any) -> Any:
    try:
        return function(*arguments, **keywords)
    except (ValueError, TypeError, AttributeError, MemoryError) as error:
        return str(error)


def _reason(results: Sequence[Any]) -> str | None:
    if not results:
        return "No split has the two or more sampled test rows that are needed."
    return next((result for result in results if isinstance(result, str)), None)


def _pool_audits(audits: Sequence[Any]) -> dict[str, Any]:
    if reason := _reason(audits):
        return {"not_audited": reason}
    row = {"method": audits[0].method, "threshold": audits[0].threshold}
    for prefix, parts in (("", audits), ("free_", [audit.free for audit in audits])):
        if all(part is not None for part in parts):
            ratios = np.concatenate([part.ratios for part in parts])
            pooled = replace(parts[0], ratios=ratios)
            for name in ("mean_ratio", "lower_bound", "pvalue", "rejected"):
                row[prefix + name] = getattr(pooled, name)
    return row


def _pool_certificates(proofs: Sequence[Any]) -> dict[str, Any]:
    if reason := _reason(proofs):
        return {"not_certified": reason}
    return {
        "certified": float(np.concatenate([each.certified for each in proofs]).mean()),
        "refuted": float(np.concatenate([each.refuted for each in proofs]).mean()),
        "coverage": " ".join(dict.fromkeys(each.coverage for each in proofs)),
    }
