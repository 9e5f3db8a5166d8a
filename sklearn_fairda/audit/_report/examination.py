"""The audit, the certificates and the proxies of a comparison."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone

from ..._data.rows import (
    as_array,
    as_table,
    column_names,
    find_columns,
    is_frame,
    take_rows,
)
from ..._data.variants import Variants
from ..._utils.models import is_fitted
from ...counterfactuals import ProxySwap
from ...distances._fitting import side_data_needed_by
from ...metrics._stages import is_metric
from .._attack.loss_ratio import audit_individual_fairness
from .._certificates.certificate import certify_individual_fairness
from .._settings import check_settings
from .entrants import Entrant, GroupReader, column_levels
from .trial import Trial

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


@dataclass(eq=False)
class Findings:
    """A fold's audit and certificate, or for each the reason why there is none."""

    audit: Any = None
    certificate: Any = None


@dataclass(frozen=True, eq=False)
class Examination:
    """Which ``rows`` of each fold are audited and certified, and with what settings.

    ``audit`` and ``certify`` are keywords of the two functions, or ``None`` to skip
    one. ``side`` is the side data with which they fit a metric that is not fitted.
    """

    metric: Any
    side: dict[str, Any]
    audit: Mapping[str, Any] | None
    certify: Mapping[str, Any] | None
    rows: list[np.ndarray]

    @classmethod
    def of(
        cls,
        trial: Trial,
        fair_metric: Any,
        sensitive_features: Any,
        audit: Any,
        certify: Any,
        max_audited: int,
        confidence: float,
    ) -> Self | None:
        """Check the arguments, and fit the metric once for all models."""
        _check_keywords("audit", audit, audit_individual_fairness)
        _check_keywords("certify", certify, certify_individual_fairness)
        by_column = certify is not None and "changes" in certify
        if by_column:
            certify = {**certify, "changes": _spell_out(certify["changes"], trial.X)}
        if fair_metric is None:
            if audit is not None or not (certify is None or by_column):
                raise ValueError(
                    "The arguments audit and certify need a fair_metric, such as "
                    "ProtectedAttributeMetric(['sex']). Only certify={'changes': ...} "
                    "works without one."
                )
            if not by_column:
                return None
            return cls(None, {}, None, certify, _choose_rows(trial, max_audited))
        if not is_metric(fair_metric):
            raise ValueError(
                "fair_metric must be a fair metric from sklearn_fairda.distances, or "
                f"have the same methods; got {fair_metric!r:.80}."
            )
        side = {}
        if not is_fitted(fair_metric):
            given = {
                "sensitive_features": sensitive_features,
                "X_counterfactual": trial.variants,
            }
            side = {
                keyword: value
                for keyword, value in given.items()
                if value is not None and keyword in side_data_needed_by(fair_metric)
            }
            # Texts have no columns: there the metric measures each model's features.
            if _is_table(trial.X):
                fair_metric, side = clone(fair_metric).fit(trial.X, trial.y, **side), {}
        defaults = {"confidence": max(confidence, 0.5), "random_state": trial.seed}
        audit = {**defaults, **(audit or {})}
        if not by_column and (certify is not None or trial.classes is not None):
            certify = {**_NEIGHBOURHOOD, **(certify or {})}
        return cls(fair_metric, side, audit, certify, _choose_rows(trial, max_audited))

    def examine(self, entrant: Entrant, trial: Trial, fold: int) -> Findings:
        """Audit and certify a fold's model on its share of the rows."""
        findings = Findings()
        if len(rows := self.rows[fold]) < 2:
            return findings
        X, side = take_rows(trial.X, rows), {"fair_metric": self.metric}
        for keyword, value in self.side.items():
            if isinstance(value, Variants):
                value = value[rows]
            elif not hasattr(value, "generate"):
                value = take_rows(value, rows)
            side[keyword] = value
        if self.audit is not None:
            keywords = {**side, **self.audit}
            if entrant.groups is not None:
                keywords["sensitive_features"] = take_rows(entrant.groups.given, rows)
            findings.audit = _or_reason(
                audit_individual_fairness, entrant.model, X, trial.y[rows], **keywords
            )
        if self.certify is not None:
            keywords = {**({} if "changes" in self.certify else side), **self.certify}
            findings.certificate = _or_reason(
                certify_individual_fairness, entrant.model, X, **keywords
            )
        return findings

    def proxies(self, trial: Trial, sensitive_features: Any) -> dict[Any, float] | None:
        """How strongly columns stand in for the protected ones, if these are known."""
        if self.metric is None or not _is_table(trial.X):
            return None
        columns = getattr(self.metric, "columns", None)
        if columns is None and sensitive_features is not None:
            sources = GroupReader.of(sensitive_features, trial.X).sources
            names = column_names(trial.X)
            columns = [names[s[0]] if names else s[0] for s in sources if s is not None]
        if columns is None or not np.size(columns) or sparse.issparse(trial.X):
            return None
        return ProxySwap(columns).fit(trial.X, trial.y).proxies_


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
    table, spelled = as_table(X, "changes"), dict(changes)
    for column, change in changes.items():
        (position,) = find_columns([column], column_names(X), table.shape[1], "changes")
        if isinstance(change, str) and change == "any":
            values = [v for v in column_levels(table, position)[0] if v is not None]
            spelled[column] = values if len(values) > 1 else change
    return spelled


def _choose_rows(trial: Trial, most: int) -> list[np.ndarray]:
    """Random test rows of each fold, of which no two are the same row or cluster."""
    tests = [test for _, test in trial.splits]
    order = np.random.default_rng(trial.seed).permutation(sum(map(len, tests)))
    rows = np.concatenate(tests)[order]
    folds = np.repeat(np.arange(len(tests)), list(map(len, tests)))[order]
    units = rows if trial.clusters is None else trial.clusters[rows]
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


def pool_findings(
    examination: Examination, folds: Sequence[Findings]
) -> dict[str, Any]:
    """A model's row of ``ComparisonReport.audits``."""
    row: dict[str, Any] = {
        "n_rows": sum(len(r) for r in examination.rows if len(r) > 1)
    }
    audits = [fold.audit for fold in folds if fold.audit is not None]
    if examination.audit is not None and (reason := _reason(audits)):
        row["not_audited"] = reason
    elif examination.audit is not None:
        row |= {"method": audits[0].method, "threshold": audits[0].threshold}
        free = [audit.free for audit in audits]
        for prefix, parts in (("", audits), ("free_", free)):
            if all(part is not None for part in parts):
                ratios = np.concatenate([part.ratios for part in parts])
                pooled = replace(parts[0], ratios=ratios)
                for name in ("mean_ratio", "lower_bound", "pvalue", "rejected"):
                    row[prefix + name] = getattr(pooled, name)
    proofs = [fold.certificate for fold in folds if fold.certificate is not None]
    if examination.certify is not None and (reason := _reason(proofs)):
        row["not_certified"] = reason
    elif examination.certify is not None:
        for name in ("certified", "refuted"):
            row[name] = float(np.concatenate([getattr(p, name) for p in proofs]).mean())
        row["coverage"] = " ".join(dict.fromkeys(proof.coverage for proof in proofs))
    return row
