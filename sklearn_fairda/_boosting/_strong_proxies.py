"""Hiding strong proxies from the trees, which is exact where the control is not."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import is_classifier

from .._data.attributes import (
    attach_proba,
    attribute_columns,
    attribute_terms,
    check_attributes,
    indicators,
)
from .._data.clues import Clues
from .._data.groups import check_proba, factorize
from .._data.rows import take_columns
from .._data.side_data import FitData
from .._data.table import Categories, TableView
from .._utils.warnings import warn
from ..counterfactuals import ProxySwap
from ..counterfactuals._proxy_search import find_proxies
from ..exceptions import DegenerateModelWarning
from ._inputs import TreeInputs
from ._xgboost import is_categorical

# Enough for the search even if the groups are known for only a fifth of the rows.
_MOST_ROWS = 100_000


def search_rows(data: FitData) -> FitData:
    """The rows in which to search, so that a large table is not read twice."""
    if len(data.y) <= _MOST_ROWS:
        return data
    rng = np.random.default_rng(0)
    return data.take(np.sort(rng.choice(len(data.y), _MOST_ROWS, replace=False)))


def blind_inputs(
    model: Any, data: FitData, inputs: TreeInputs, swap: ProxySwap | None
) -> tuple[dict[Any, float], TreeInputs]:
    """The proxies with their strengths, and what the trees may see of ``inputs``.

    Those of ``swap`` are left to the penalty if the user has chosen its weight. Those
    of ``sensitive_features`` have no variants, and so are always hidden.
    """
    view, allowed = data.view, inputs.used
    assert view is not None
    proxies: dict[Any, float] = {}
    strengths: dict[Any, float] = {}
    if swap is not None:
        proxies, strengths = swap.proxies_, swap.strengths_
        if model.penalty_weight == "auto":
            inputs = _hide(inputs, view, swap._exchanged, has_variants=True)
    if data.sensitive_features is not None or swap is None:
        beside = data.sensitive_features
        columns = [] if beside is None else attribute_columns(beside)
        given = check_attributes(columns)
        if data.sensitive_proba is not None:
            at, attribute = attach_proba(columns, data.sensitive_proba, len(data.y))
            given[at : at + 1] = [attribute]
        candidates = np.flatnonzero(allowed).tolist()
        found = find_proxies(view, data.X, given, candidates)
        proxies = _strongest(proxies, found.ranked(view, found.exchanged))
        strengths = _strongest(strengths, found.ranked(view, candidates))
        inputs = _hide(inputs, view, found.exchanged, has_variants=False)

    keys, left = view.names or range(len(allowed)), np.flatnonzero(inputs.used).tolist()
    only_clues_left = all(strengths.get(keys[j]) for j in left)
    if (inputs.used == allowed).all() or not only_clues_left:
        return proxies, inputs
    if left and _tell_of_labels(model, data, left):
        return proxies, inputs
    proxies = _strongest(proxies, {keys[j]: strengths[keys[j]] for j in left})
    warn(
        f"Nothing is left to learn from: every column of X is protected or a proxy "
        f"({list(proxies)!s:.200}), so the trees are constant. Add other columns. If "
        "these may be used, set penalty_weight=0.",
        DegenerateModelWarning,
    )
    return proxies, replace(inputs, used=np.zeros_like(allowed), merged={})


def _hide(
    inputs: TreeInputs,
    view: TableView,
    exchanged: dict[int, list[Any] | None],
    *,
    has_variants: bool,
) -> TreeInputs:
    """The inputs on which trees give a row and its variants the same score.

    A proxy whose values are all exchanged is withheld. If only some of its categories
    are, those become one. A missing value cannot be merged with categories, so a proxy
    that exchanges it is left to the penalty, or is withheld if there are no variants.
    """
    used, merged = inputs.used.copy(), dict(inputs.merged)
    for position, levels in exchanged.items():
        column = view.columns[position]
        if levels and None not in levels and is_categorical(column):
            assert isinstance(column, Categories)
            codes = column.values(np.fromiter(levels, object), "X").astype(int).tolist()
            merged[position] = sorted({*codes, *merged.get(position, ())})
        elif levels is None or not has_variants:
            used[position] = False
    return replace(inputs, used=used, merged=merged)


def _strongest(first: dict[Any, float], second: dict[Any, float]) -> dict[Any, float]:
    both = {key: max(first.get(key, 0), second.get(key, 0)) for key in first | second}
    return dict(sorted(both.items(), key=lambda item: -item[1]))


def _tell_of_labels(model: Any, data: FitData, positions: list[int]) -> bool:
    """Whether these columns predict anything of the labels that the groups do not."""
    assert data.view is not None
    tables = [data.sensitive_features]
    if model.sensitive_columns is not None:
        tables.append(take_columns(data.raw.X, model.sensitive_columns, "columns"))
    columns = [c for t in tables if t is not None for c in attribute_columns(t)]
    known = [attribute_terms(check_attributes(columns))] if columns else []
    if data.sensitive_proba is not None:
        known.append(check_proba(data.sensitive_proba, len(data.y))[1])
    if is_classifier(model):
        targets = indicators(factorize(data.y)[1])
    else:
        targets = data.y.astype(np.float64)[:, np.newaxis]
    terms = np.column_stack([np.ones(len(targets)), *known])
    residuals = targets - terms @ np.linalg.lstsq(terms, targets, rcond=None)[0]
    gains = residuals * Clues.of(data.view, data.X, positions).predict(residuals)
    errors = np.sqrt(np.square(gains).sum(axis=0))
    # Residuals that are only rounding errors follow the groups, and tell nothing.
    are_real = residuals.std(axis=0) > 1e-8 * targets.std(axis=0)
    return bool(np.any(are_real & (gains.sum(axis=0) > stats.norm.isf(1e-3) * errors)))
