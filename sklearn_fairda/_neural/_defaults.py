"""The fair metric, the variants and the groups that ``sensitive_columns`` give."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._data.attributes import attribute_columns, cell_codes, check_attributes
from .._data.cells import read_column
from .._data.rows import as_table, columns_at, count_rows, take_rows
from .._data.scaling import is_memory_mapped, measured
from .._data.side_data import check_new_rows, target_domains
from .._math.geometry import Geometry
from ..counterfactuals import ProxySwap
from ..counterfactuals._proxies import default_swap
from ..distances import ProtectedAttributeMetric
from ..distances._fitting import with_sensitive_columns
from ..distances._metric import EncodedTable
from ..penalties._penalty import Penalty, all_parts
from ._tables import TableReader, with_weight

_SWAPPED_ROWS = 2000
_MOST_LOADED_ROWS = 20_000  # as many as ProxySwap searches


class ColumnsMetric(ProtectedAttributeMetric):
    """The default fair metric of a network with ``sensitive_columns``.

    A regression blends a strong proxy with weak ones in a single direction, which
    leaves "husband" far from "wife". So the moves of ``ProxySwap`` are free as well.
    """

    def fit(self, X: Any, y: Any = None, *, sensitive_features: Any = None) -> Self:
        """Learn the directions that the metric ignores."""
        super().fit(X, y, sensitive_features=sensitive_features)
        table = X.table if isinstance(X, EncodedTable) else X
        if sparse.issparse(table):
            return self
        swap = ProxySwap(self.columns, sensitive_type=self.sensitive_type)
        if swap.fit(_loaded(table)).proxies_:
            n_rows = count_rows(table)
            sample = take_rows(table, np.arange(0, n_rows, 1 + n_rows // _SWAPPED_ROWS))
            variants, owners = swap.generate(sample)
            before, after = (
                measured(check_new_rows(self, rows, self.view_), self.scaling_)
                for rows in (sample, variants)
            )
            moves = np.unique(after - before[owners], axis=0)
            free = np.vstack([self.geometry_.directions, moves[moves.any(axis=1)]])
            self.geometry_ = Geometry.ignoring(free)
        return self


def set_default_metrics(penalty: Penalty | None, columns: Any) -> Penalty | None:
    """Tell the fair metrics of ``penalty`` the sensitive ``columns``, and return it."""
    for part in all_parts(penalty) if columns is not None else ():
        if hasattr(part, "fair_metric"):
            metric = ColumnsMetric() if part.fair_metric is None else part.fair_metric
            part.fair_metric = with_sensitive_columns(metric, columns)
    return penalty


def supply(
    reader: TableReader,
    penalty: Any,
    X: Any,
    side: dict[str, Any],
    seed: int,
    ends_labeled: bool,
) -> tuple[TableReader, dict[str, Any]]:
    """``side``, with the groups or the variants that ``penalty`` lacks."""
    if not (columns := reader.sensitive):
        return reader, side
    domains = target_domains(side.get("X_target"))
    blanked = tuple(reader.blanked(domain, "X_target") for domain in domains)
    side = side | {"X_target": blanked or None}
    given = {keyword for keyword, value in side.items() if value is not None}
    if ends_labeled and len(domains) == 1:
        given.remove("X_target")  # it holds only the rows of labeled_target
    table, parts = as_table(X, "sensitive_columns"), all_parts(penalty)
    wanted: set[str] = set()
    for part in parts:
        if part.keywords_used(given) - given:
            wanted |= part.keywords_used({*given, "sensitive_features"}) - given
    if "sensitive_features" in wanted:
        own = columns_at(table, columns)
        as_numbers = any("sensitive_values" in part.requires for part in parts)
        side["sensitive_features"] = own if as_numbers else _as_groups(own)
    if "X_counterfactual" in wanted:
        if sparse.issparse(X):
            raise ValueError(
                "X is sparse, so sensitive_columns cannot give its variants. Pass "
                "X_counterfactual, or make X dense."
            )
        if reader.swap is None:
            swap = default_swap(columns, count_rows(X), seed)
            reader = replace(
                reader, swap=swap.fit(_loaded(with_weight(table, side)[0]))
            )
        side["X_counterfactual"] = reader.swap
    return reader, side


def _loaded(table: Any) -> Any:
    """``table``, or a sample of it if it is a long one on disk."""
    if not is_memory_mapped(table):
        return table
    order = np.random.default_rng(0).permutation(len(table))
    return table[np.sort(order[:_MOST_LOADED_ROWS])]


def _as_groups(table: Any) -> np.ndarray:
    """Sensitive columns with quantities cut into quartiles, and gaps as one group."""
    groups = np.empty(table.shape, object)
    for j, attribute in enumerate(check_attributes(attribute_columns(table), "auto")):
        is_missing, cells = np.isnan(attribute.values), read_column(table, j)
        if attribute.is_quantity:
            cells = cell_codes(attribute.values, 4)
        groups[:, j] = np.where(is_missing, "missing", cells.astype(object))
    return groups
