"""How much of a model's gap between groups comes from proxies of any form."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.utils import check_array, column_or_1d

from .._data.attributes import (
    Attribute,
    AttributeColumn,
    attribute_columns,
    attribute_terms,
    check_attributes,
)
from .._data.cells import check_table, read_column
from .._data.clues import Clues, group_auc
from .._data.rows import as_array, check_length, take_rows
from .._data.table import TableView
from .._data.used_columns import used_columns
from .._utils.intervals import jackknife
from .._utils.models import response_method_of, scores_of
from .._utils.params import check_number
from .._utils.versioned import Versioned
from ._reference import Comparison, Outcome

_MOST_ROWS = 50_000
_MOST_GROUPS = 100
_LEAST_ROWS = 30  # of a group, for Student's interval
_N_BLOCKS = 30


@dataclass(frozen=True)
class ProxyEffect(Versioned):
    """The result of :func:`proxy_effect`.

    Attributes
    ----------
    effect : float
        ``gap - controlled_gap``. It is positive if proxies widen the model's gap.
    interval : tuple of float
        The confidence interval of ``effect``.
    gap : float
        The mean calibrated score of the first of ``groups``, minus that of the second.
    controlled_gap : float
        The same for a model that controls for the groups.
    group_auc : float
        The cross-validated AUC with which all other columns predict ``attribute``.
    attribute : str or int
        The name or position of the attribute.
    groups : tuple
        The two groups that are compared. The first has the higher mean score.
    label : object
        The class whose probability is the score, or ``None`` for a regressor.
    """

    effect: float
    interval: tuple[float, float]
    gap: float
    controlled_gap: float
    group_auc: float
    attribute: Any
    groups: tuple[Any, Any]
    label: Any


def proxy_effect(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any,
    confidence: float = 0.95,
) -> ProxyEffect:
    """Measure how much of a model's gap between groups comes from proxies.

    The effect is the model's gap in mean score, minus that of a reference model which
    gains nothing from proxies [1]_. The reference is a set of boosted trees on the
    columns that the model uses. It is cross-fitted with an offset for each group, and
    predicts without the offsets. So no list of proxies is needed, and a proxy may be
    any combination of columns. A protected column that the model reads counts too.

    The model's scores are calibrated first, so that confidence alone is no effect.
    With several attributes, groups or classes, the result is that of the clearest
    effect, and the interval allows for this choice. Groups of fewer than 30 rows are
    not compared.

    Parameters
    ----------
    estimator : fitted classifier or regressor
        Any model or pipeline that takes ``X``.
    X : array-like or frame of shape (n_samples, n_features)
        Rows of a table that the model was not trained on. At most 50,000 are used. A
        column with the name or the values of an attribute is that attribute.
    y : array-like of shape (n_samples,)
        Their labels or responses.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, n_attributes)
        The groups. Numbers with more than 10 values are a quantity, whose quartiles are
        compared. Rows with a missing value are left out.
    confidence : float, default=0.95
        The level of the interval.

    Returns
    -------
    ProxyEffect
        The effect with its interval, in probability or in the units of ``y``, and how
        well all other columns together predict the group.

    References
    ----------
    .. [1] Pope and Sydnor (2011). Implementing anti-discrimination policies in
       statistical profiling models.
    """
    check_number("confidence", confidence, above=0, below=1)
    table, y = check_table(X), column_or_1d(as_array(y))
    check_length("y", len(y), table.shape[0])
    columns = attribute_columns(sensitive_features)
    check_length("sensitive_features", len(columns[0].cells), len(y))
    attributes = check_attributes(columns)
    known = np.flatnonzero(~np.isnan([each.values for each in attributes]).any(axis=0))
    rows = np.random.default_rng(0).permutation(known)[:_MOST_ROWS]
    attributes = [replace(each, values=each.values[rows]) for each in attributes]
    columns = [replace(each, cells=each.cells[rows]) for each in columns]
    groups = list(map(_large_groups, attributes, columns))

    if len(set(y[rows].tolist())) < 2:
        raise ValueError(
            "y holds one value, from which no reference model can learn. Pass rows "
            "with different labels."
        )
    table = take_rows(table, rows)
    scored = list(_scored_outcomes(estimator, table, y[rows]))
    view = TableView.fit(table)
    values = view.values(table)
    others = [j for j in view.read if not _is_attribute(view, table, j, columns)]
    used = sorted(set(others).intersection(used_columns(estimator, table)))
    comparison = Comparison.of(
        Clues.of(view, values, used), attribute_terms(attributes)
    )

    members = np.column_stack([mask for each in groups for mask in each.values()])
    owners = [(i, name) for i, each in enumerate(groups) for name in each]
    pairs = [
        (a, b)
        for a, b in combinations(range(len(owners)), 2)
        if owners[a][0] == owners[b][0]
    ]
    level = 1 - (1 - confidence) / len(pairs) / len(scored)
    # Dealing the rows out in the order of their groups leaves no group in one block.
    blocks = np.argsort(np.lexsort(members.T)) % _N_BLOCKS
    found = []
    for label, scores, outcome in scored:
        own, reference = comparison.means(scores, outcome, members, blocks)
        for pair in pairs:
            a, b = sorted(pair, key=lambda group: -own[0, group])
            gaps = own[:, a] - own[:, b]
            effect = jackknife(gaps - (reference[:, a] - reference[:, b]), level)
            found.append((effect, float(gaps[0]), owners[a], owners[b], label))
    effect, gap, (number, first), (_, second), label = max(
        found, key=lambda each: max(each[0].low, -each[0].high)
    )
    return ProxyEffect(
        effect.value,
        (effect.low, effect.high),
        gap,
        gap - effect.value,
        group_auc(view, values, others, attributes[number], effort=4),
        attributes[number].name,
        (first, second),
        label,
    )


def _large_groups(
    attribute: Attribute, column: AttributeColumn
) -> dict[Any, np.ndarray]:
    """A mask of the rows of each group that is large enough, in order of appearance."""
    codes = attribute.groups
    _, first, sizes = np.unique(codes, return_index=True, return_counts=True)
    large = np.sort(first[sizes >= _LEAST_ROWS])
    if len(large) < 2 or len(sizes) > _MOST_GROUPS:
        raise ValueError(
            f"The attribute {attribute.name!r} of sensitive_features has "
            f"{len(sizes)} group(s), {len(large)} of them with {_LEAST_ROWS} rows "
            f"or more. proxy_effect needs two such groups, and at most "
            f"{_MOST_GROUPS} in all. Pass more rows, or merge groups."
        )
    names = column.cells[large].tolist()
    names = [int(n) if isinstance(n, float) and n.is_integer() else n for n in names]
    if attribute.is_quantity:
        names = [f"quartile {code + 1}" for code in codes[large]]
    return {n: codes == code for n, code in zip(names, codes[large], strict=True)}


def _scored_outcomes(
    estimator: Any, X: Any, y: np.ndarray
) -> Iterator[tuple[Any, np.ndarray, Outcome]]:
    """Each class with its scores and its outcomes."""
    method = response_method_of(estimator, needed_by="proxy_effect")
    scores = scores_of(estimator, X, method).reshape(len(y), -1)
    classes = getattr(estimator, "classes_", None)
    if classes is None and method == "predict" and scores.shape[1] == 1:
        responses = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        yield None, scores[:, 0], Outcome(responses, is_binary=False)
        return
    if classes is None:
        raise ValueError(
            "proxy_effect needs a regressor with one response, or a classifier with "
            f"classes_; {type(estimator).__name__} is neither."
        )
    labels = np.asarray(classes).tolist()
    if unknown := set(y.tolist()).difference(labels):
        raise ValueError(
            f"y holds {next(iter(unknown))!r}, but the model's classes are {labels}. "
            "Pass the labels as they were in fit."
        )
    if method == "predict_proba":  # n rows show nothing surer than one in n
        scores = logit(scores.clip(1 / len(y), 1 - 1 / len(y)))
    if len(labels) == 2:
        labels, scores = labels[1:], scores[:, -1:]
    for label, column in zip(labels, scores.T, strict=True):
        if (has_label := y == label).any():
            yield label, column, Outcome(has_label.astype(np.float64), is_binary=True)


def _is_attribute(
    view: TableView, table: Any, position: int, columns: list[AttributeColumn]
) -> bool:
    name, cells = view.columns[position].name, read_column(table, position)
    return any(
        (isinstance(each.name, str) and each.name == name)
        or np.array_equal(each.cells, cells)
        for each in columns
    )
