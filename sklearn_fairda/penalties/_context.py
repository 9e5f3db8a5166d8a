"""What a penalty may know of a fit, and what it may ask of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import gen_batches
from torch import Tensor

from .._data.groups import Groups
from .._data.rows import Matrix
from .._data.side_data import FitData, check_fit_data
from ..distances._fitting import fit_fair_metric
from ._network import Network


@dataclass(frozen=True)
class PenaltyPlan:
    """What a penalty needs from the training loop.

    :meth:`Penalty.plan_training` returns one of these.

    Attributes
    ----------
    draws : list of lists of ndarray
        The extra rows to draw in every step. Each draw is a list of sets, and each set
        is an array of row positions, such as those of one group. A step takes
        ``context.rows_per_draw(len(sets))`` random rows from each set, in proportion to
        their sample weights. ``batch.draws_for(penalty)`` returns those rows, one set
        after another.
    optimizer_groups : list of (parameters, dict)
        Optimiser settings, such as ``{"lr": 0.1}``, for some torch parameters. A
        setting that the optimiser does not have is skipped. If the user sets the same
        option for the same parameters in ``optimizer__param_groups``, the user's value
        is used.
    automatic_weight_decay : bool
        Whether the built-in network may use its automatic weight decay.
    """

    draws: Sequence[Sequence[np.ndarray]] = ()
    optimizer_groups: Sequence[tuple[Iterable[Tensor], Mapping[str, Any]]] = ()
    automatic_weight_decay: bool = True


@dataclass(frozen=True, eq=False)
class FitContext:
    """The model and the data of one call to ``fit`` or ``partial_fit``, read-only.

    A penalty's hooks get this object. Its rows are two-dimensional arrays or CSR
    matrices, so images are flattened. Use ``model.inputs(rows)`` to turn some of those
    rows into the encoder's input.

    A penalty should not store the context, because the pickled model would then
    contain the training data.

    Attributes
    ----------
    model : torch.nn.Module
        The network that is being trained. It has an ``encoder`` and a linear ``head``.
    classes : ndarray or None
        The class labels of a classifier, or ``None`` for a regressor.
    batch_size, n_epochs : int
        The number of rows in a step, and the largest number of epochs that this call
        will run.
    target_labels : ndarray or None
        The labels of ``labeled_target``, in the form of ``y``.
    """

    _data: FitData = field(repr=False)
    _y: np.ndarray = field(repr=False)
    model: Network
    classes: np.ndarray | None
    batch_size: int
    n_epochs: int
    target_labels: np.ndarray | None = field(default=None, repr=False)

    @property
    def given(self) -> set[str]:
        """The keywords that were passed to ``fit`` with side data."""
        return self._data.given

    @property
    def X(self) -> Matrix:
        """The labelled rows."""
        return _read_only(self._data.X)

    @property
    def y(self) -> np.ndarray:
        """The index of each row's class, or a regressor's standardised 2-D ``y``."""
        return _read_only(self._y)

    @property
    def sample_weight(self) -> np.ndarray | None:
        """The weight of each labelled row, or ``None``."""
        return _read_only(self._data.sample_weight)

    @property
    def targets(self) -> tuple[Matrix, ...]:
        """The rows of each domain in ``X_target``."""
        return tuple(map(_read_only, self._data.targets))

    @property
    def groups(self) -> Groups | None:
        """The groups, with their ``labels`` and each row's index in ``codes``."""
        if (groups := self._data.groups) is None:
            return None
        codes, by_attribute = map(_read_only, (groups.codes, groups.attribute_codes))
        return Groups(
            codes, list(groups.labels), by_attribute, groups.names, groups.quantities
        )

    @property
    def sensitive_values(self) -> np.ndarray | None:
        """The numeric columns of ``sensitive_features``, if it has any."""
        if (groups := self._data.groups) is None:
            return None
        columns = (
            np.array(groups.labels, dtype=object).reshape(len(groups.labels), -1).T
        )
        numeric = [c for c in columns if np.array(c.tolist()).dtype.kind in "biuf"]
        return np.array(numeric, dtype=float).T[groups.codes] if numeric else None

    @property
    def variants(self) -> tuple[Matrix, np.ndarray] | None:
        """The rows of ``X_counterfactual``, and the position of each one's original."""
        flat = self._data.variants
        return flat and (_read_only(flat.values), _read_only(flat.rows))  # type: ignore[return-value]

    def rows_per_draw(self, n_sets: int) -> int:
        """Return how many rows a step takes from each set in a draw of ``n_sets``."""
        return max(2 * self.batch_size // n_sets, 16)

    def fit_metric(self, metric: Any) -> Any:
        """Return a clone of a fair metric, fitted on the rows and their side data."""
        return fit_fair_metric(metric, self._data)

    def at_attack_points(self) -> Self:
        """Return a context whose rows are the vectors that an attack changes.

        These are the outputs of the layer that the module names in ``attack_after``, or
        the rows themselves if it names none.
        """
        model, data = self.model, self._data
        if model.attack_after is None and model.takes_ids:
            raise ValueError(
                "An attack cannot move ids, so it must change a layer's output. Give "
                "the module an attribute attack_after with the name of that layer."
            )
        if model.attack_after is None:
            return self

        def points(rows: Matrix) -> np.ndarray:
            cuts = gen_batches(rows.shape[0], self.batch_size)
            blocks = (model.inputs(rows[cut]) for cut in cuts)
            return np.vstack([model.attack_points(X).cpu().numpy() for X in blocks])

        flat = data.variants
        moved = check_fit_data(
            BaseEstimator(),
            points(data.X),
            X_target=tuple(map(points, data.targets)) or None,
            sensitive_features=data.sensitive_features,
            X_counterfactual=flat and flat.through(points),
            sample_weight=data.sample_weight,
        )
        return replace(self, _data=replace(moved, y=data.y))


def _read_only(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        values = values.view()
        values.flags.writeable = False
    return values
