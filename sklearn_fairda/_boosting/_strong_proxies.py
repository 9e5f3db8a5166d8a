"""Hiding strong proxies from the trees, which is exact where the control is not."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import is_classifier

from .._data.attributes import Attribute, attribute_terms, indicators
from .._data.cells import factorize
from .._data.clues import Clues
from .._data.side_data import FitData
from .._utils.warnings import warn
from ..counterfactuals._proxies import default_swap
from ..counterfactuals._proxy_search import find_proxies
from ..exceptions import DegenerateModelWarning
from ._columns import TreeColumns
from ._protected import Protected

# Enough for the search even if the groups are known for only a fifth of the rows.
_MOST_ROWS = 100_000


def hide_proxies(
    model: Any,
    data: FitData,
    columns: TreeColumns,
    protected: Protected,
    attributes: list[Attribute],
) -> TreeColumns:
    """Set the model's ``proxies_`` and ``proxy_swap_``; return what the trees may see.

    Proxies of ``sensitive_columns`` are left to the penalty if the user has chosen its
    weight. Those of ``sensitive_features`` have no variants, and so are always hidden.
    """
    view, allowed = columns.view, np.flatnonzero(columns.used).tolist()
    rows, sample = np.arange(len(data.y)), data
    if len(rows) > _MOST_ROWS:  # so that a large table is not read twice
        rows = np.sort(np.random.default_rng(0).choice(len(rows), _MOST_ROWS, False))
        sample = data.take(rows)
    strengths: dict[Any, float] = {}
    if protected.positions:
        seed = 0 if model.random_state is None else model.random_state
        swap = default_swap(model.sensitive_columns, len(data.y), seed)
        proba = None if protected.beside else sample.sensitive_proba
        model.proxy_swap_ = swap.fit(sample.raw.X, sensitive_proba=proba)
        model.proxies_, strengths = swap.proxies_, swap.strengths_
        if model.penalty_weight == "auto":
            columns = columns.hiding(swap._exchanged, has_variants=True)
    if protected.beside or not protected.positions:
        n_inside = len(protected.positions)
        rest = [a for j, a in enumerate(attributes) if j >= n_inside or a.uncertain]
        found = find_proxies(view, data.X, rest, allowed)
        model.proxies_ = _strongest(model.proxies_, found.ranked(view, found.exchanged))
        strengths = _strongest(strengths, found.ranked(view, allowed))
        columns = columns.hiding(found.exchanged, has_variants=False)

    # Once the strong proxies are withheld, the trees must not fall back on weak ones.
    keys = view.names or range(len(view.columns))
    left = np.flatnonzero(columns.used).tolist()
    weak = {keys[j]: strengths.get(keys[j], 0.0) for j in left}
    if left == allowed or not all(weak.values()):
        return columns
    if left:
        clues = Clues.of(view, sample.X, left)
        y = indicators(factorize(sample.y)[1]) if is_classifier(model) else sample.y
        shares = [each.uncertain.shares for each in attributes if each.uncertain]
        terms = np.column_stack([attribute_terms(attributes), *shares])[rows]
        if _tell_more(clues, terms, np.c_[y].astype(np.float64)):
            return columns
    model.proxies_ = _strongest(model.proxies_, weak)
    warn(
        f"Nothing is left to learn from: every column of X is protected or a proxy "
        f"({list(model.proxies_)!s:.200}), so the trees are constant. Add other "
        "columns. If these may be used, set penalty_weight=0.",
        DegenerateModelWarning,
    )
    return replace(columns, used=np.zeros_like(columns.used), merged={})


def _strongest(first: dict[Any, float], second: dict[Any, float]) -> dict[Any, float]:
    both = {key: max(first.get(key, 0), second.get(key, 0)) for key in first | second}
    return dict(sorted(both.items(), key=lambda item: -item[1]))


def _tell_more(clues: Clues, terms: np.ndarray, targets: np.ndarray) -> bool:
    """Whether ``clues`` predict anything of the ``targets`` that ``terms`` do not."""
    terms = np.column_stack([np.ones(len(targets)), terms])
    residuals = targets - terms @ np.linalg.lstsq(terms, targets, rcond=None)[0]
    gains = residuals * clues.predict(residuals)
    errors = np.sqrt(np.square(gains).sum(axis=0))
    # Residuals that are only rounding errors follow the groups, and tell nothing.
    are_real = residuals.std(axis=0) > 1e-8 * targets.std(axis=0)
    return bool(np.any(are_real & (gains.sum(axis=0) > stats.norm.isf(1e-3) * errors)))
