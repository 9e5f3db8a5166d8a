"""The rows of a fit with their labels, weights and sensitive attribute."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from .._data.groups import Groups, attribute_table, check_continuous, check_groups
from .._data.limit import GroupLimit
from .._data.numeric import check_rows_like
from .._data.rows import (
    Matrix,
    as_array,
    check_length,
    column_names,
    stack_rows,
    take_columns,
)
from .._data.side_data import FitData
from .._data.weights import class_weights, label_weights
from .._utils.models import two_columns

# Groups, or one column for each continuous attribute.
Attribute: TypeAlias = Groups | np.ndarray


@dataclass(frozen=True, eq=False)
class Population:
    """Rows on which groups are compared: a run of the rows of a ``TrainingRows``.

    ``weights`` sum to 1, and ``name`` is the argument that gave the attribute.
    ``offsets`` are added to the ``rates``, to aim at those of new rows.
    """

    rows: slice
    labels: np.ndarray
    limit: GroupLimit
    weights: np.ndarray
    attribute: Attribute
    name: str
    offsets: Any = 0.0

    @cached_property
    def compared(self) -> np.ndarray:
        """The weights by positive class and set of compared rows; 0 outside the set."""
        return self.weights * self.limit.compared_rows(self.labels)

    @property
    def groups(self) -> Groups:
        """The attribute, where it is known not to be continuous."""
        assert isinstance(self.attribute, Groups)
        return self.attribute

    @property
    def outputs(self) -> list[int]:
        """The output that scores each positive class."""
        return [0] if len(self.limit.classes) == 2 else self.limit.positive_codes

    @property
    def direction(self) -> int:
        """-1 if a low score stands for the positive class, and otherwise 1."""
        is_first = len(self.limit.classes) == 2 and self.limit.positive_codes == [0]
        return -1 if is_first else 1

    def predicted(self, scores: np.ndarray) -> np.ndarray:
        """The label of each of these rows, from ``scores`` with a row for an output."""
        classes = np.array(self.limit.classes, dtype=self.labels.dtype)
        return classes[two_columns(scores[:, self.rows].T).argmax(axis=1)]

    def rates(self, scores: np.ndarray) -> np.ndarray:
        """The compared rates of the predictions; NaN if the attribute is continuous."""
        if not isinstance(self.attribute, Groups):
            return np.full((1, 1), np.nan)
        predicted = self.predicted(scores)
        rates = self.limit.rates(self.labels, predicted, self.attribute, self.weights)
        return rates + self.offsets


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The training rows, then those of a reference sample, which bear no loss."""

    X: Matrix
    signs: np.ndarray  # ±1, with a row for each output
    shares: np.ndarray  # of sample_weight, for the training rows alone
    class_weights: np.ndarray
    loss_weights: np.ndarray  # each row's share times the weight of its class
    own: Population | None  # the training rows, if they have an attribute
    reference: Population | None
    limit: GroupLimit  # without a constraint, the selection rates of gap_ and ratio_

    @property
    def constrained(self) -> Population | None:
        """The rows from which the constraint is built."""
        return self.reference or self.own


def join_attributes(model: Any, X: Any, given: Any) -> Any:
    """The ``sensitive_columns``, and those of ``given`` that are not among them."""
    columns = take_columns(X, model.sensitive_columns, "sensitive_columns")
    check = check_continuous if model.sensitive_type == "continuous" else check_groups
    check(columns, len(columns), name="sensitive_columns")
    if given is None:
        return columns
    own, table = list(as_array(columns).T), as_array(attribute_table(given))
    check_length("sensitive_features", len(table), len(own[0]))
    more = [new for new in table.T if not any(np.array_equal(new, c) for c in own)]
    return np.array([*own, *more], dtype=object).T if more else columns


def assemble(
    model: Any, data: FitData, limit: GroupLimit, codes: np.ndarray
) -> TrainingRows:
    """Join the validated ``data`` with the ``model``'s class weights and reference."""
    n_samples, classes = len(codes), model.classes_
    shares = data.weights / data.weights.sum()
    weighting = (model.class_weight, classes.tolist(), codes, shares)
    by_class, loss_weights = class_weights(*weighting), label_weights(*weighting)
    assert loss_weights is not None
    X, signs = data.X, _one_vs_rest(data.y, classes)

    own = reference = None
    attribute: Attribute | None = data.attributes
    if data.groups is not None:
        attribute = _with_weight(data.groups.discrete(), shares)
    if attribute is not None:
        name = "sensitive_columns" if model._withheld else "sensitive_features"
        own = Population(slice(n_samples), data.y, limit, shares, attribute, name)
    if model.reference is not None:
        rows, reference = _check_reference(model, data, limit)
        X = stack_rows([X, rows])
        signs = np.hstack([signs, _one_vs_rest(reference.labels, classes)])
        loss_weights = np.pad(loss_weights, (0, rows.shape[0]))
    X = model._inputs(X)
    return TrainingRows(X, signs, shares, by_class, loss_weights, own, reference, limit)


def _one_vs_rest(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Signs of shape (n_outputs, n_samples); two classes make one output."""
    positives = classes[1:] if len(classes) == 2 else classes
    return np.where(labels == positives[:, np.newaxis], 1.0, -1.0)


def _with_weight(groups: Groups, shares: np.ndarray) -> Groups:
    """Without the groups that have no weight, as if their rows were deleted."""
    kept = np.unique(groups.codes[shares > 0])
    codes = np.searchsorted(kept, groups.codes) % len(kept)
    return replace(groups, codes=codes, labels=[groups.labels[k] for k in kept])


def _check_reference(
    model: Any, data: FitData, limit: GroupLimit
) -> tuple[Matrix, Population]:
    given = model.reference
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise ValueError(
            "reference must be None, (X, sensitive_features) or "
            f"(X, sensitive_features, y); got {given!r:.60}."
        )
    names, rows = column_names(data.raw.X), given[0]
    if model._withheld is not None:
        rows = model._withheld.blanked(rows, 0.0, "reference[0]")
    rows = check_rows_like(data.X, names, rows, "reference[0]")
    n_rows = rows.shape[0]
    check = check_continuous if model.sensitive_type == "continuous" else check_groups
    attribute = check(given[1], n_rows, name="reference[1]", of="reference[0]")
    labels = np.repeat(model.classes_[:1], n_rows)
    if len(given) == 3:
        labels = np.ravel(given[2])
        check_length("reference[2]", len(labels), n_rows, "reference[0]")
        if unknown := set(labels.tolist()) - set(limit.classes):
            raise ValueError(
                f"reference[2] has labels that do not occur in y: {unknown}. Remove "
                "those rows from reference, or code the labels as in y."
            )
    elif limit.needs_labels:
        raise ValueError(
            f"constraint={model.constraint!r} compares rows of one class, so the "
            "reference needs labels: pass reference=(X, sensitive_features, y)."
        )
    span, weights = slice(data.X.shape[0], None), np.full(n_rows, 1 / n_rows)
    return rows, Population(span, labels, limit, weights, attribute, "reference")
