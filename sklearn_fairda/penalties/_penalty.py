"""The base of all penalties, and their sum."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from torch import Tensor, nn

from .._base.params import check_number
from .._base.rows import Matrix
from .._base.side_data import FitData
from ._batch import Batch
from ._network import Network


@dataclass(frozen=True)
class Training:
    """What the built-in penalties may know of a call to ``fit``.

    A penalty that wants rows drawn evenly from some sets appends the sets' row
    positions to ``draws``, and finds the rows at that place in ``Batch.draws``.
    """

    data: FitData
    model: Network
    class_codes: np.ndarray | None
    batch_size: int
    draws: list[list[np.ndarray]] = field(default_factory=list)

    def rows_per_draw(self, n_sets: int) -> int:
        """How many rows each of ``n_sets`` sets gives to a step."""
        return max(2 * self.batch_size // n_sets, 16)


class Penalty(BaseEstimator, nn.Module):
    """A term added to the label loss: a torch module with scikit-learn parameters.

    A subclass stores its arguments unchanged in ``__init__``, and implements
    :meth:`forward`. ``fit`` works on a clone. Its torch parameters are trained by
    the model's optimiser. For a step to be captured on a GPU, keep shapes fixed,
    keep state in buffers updated in place, and read nothing back (no ``.item()``).

    Attributes
    ----------
    requires : tuple of str
        Which of ``"X_target"``, ``"X_counterfactual"`` and ``"sensitive_features"``
        the batch must hold. Without them ``fit`` warns and leaves the penalty out.
    """

    requires: ClassVar[tuple[str, ...]] = ()
    _largest_weight: ClassVar[float | None] = None

    def __init__(self) -> None:
        super().__init__()  # nn.Module's own signature has *args, which clone refuses

    def __post_init__(self) -> None:
        """A dataclass's constructor does not call that of ``nn.Module``."""
        nn.Module.__init__(self)

    def setup(self, model: nn.Module, X: Matrix) -> None:
        """Make buffers and sub-modules, once, before the first step.

        Parameters
        ----------
        model : torch.nn.Module
            The untrained network, with ``encoder`` and linear ``head``.
        X : {ndarray, sparse matrix} of shape (n_samples, n_features)
            The labelled rows.
        """

    def forward(
        self, model: Any, batch: Batch, features: Tensor, logits: Tensor
    ) -> Tensor | dict[str, Tensor]:
        """Return the penalty of one batch, without ``penalty_weight``.

        Parameters
        ----------
        model : torch.nn.Module
            Maps rows to logits; ``model.encoder`` maps them to features.
        batch : Batch
            The rows and their side data.
        features : Tensor of shape (batch_size, n_hidden)
            ``model.encoder(batch.X)``.
        logits : Tensor of shape (batch_size, n_outputs)
            ``model(batch.X)``.

        Returns
        -------
        Tensor or dict of str to Tensor
            A scalar, or scalars to be summed and recorded by name.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement forward.")

    def _needs(self, given: Collection[str]) -> set[str]:
        """The keywords without which this penalty cannot run."""
        known = {"X_target", "X_counterfactual", "sensitive_features"}
        if not known.issuperset(self.requires):
            raise ValueError(
                f"{type(self).__name__}.requires must be a tuple drawn from "
                f"{sorted(known)}; got {self.requires!r}."
            )
        return set(self.requires)

    def _learns_from(self) -> set[str]:
        """Other keywords that it makes use of when they are there."""
        return set()

    def _start(self, training: Training) -> None:
        """Before the first step ever."""
        self.setup(training.model, training.data.X)

    def _attach(self, training: Training) -> None:
        """Before the first step of every call to ``fit`` or ``partial_fit``."""

    def _terms(
        self, name: str, weight: float
    ) -> Iterator[tuple[str, float, "Penalty"]]:
        """The single penalties in this one, each with its name and weight."""
        yield name, weight, self


def total(value: Tensor | dict[str, Tensor]) -> Any:
    """The scalar that a penalty's ``forward`` stands for."""
    return sum(value.values()) if isinstance(value, dict) else value


class PenaltySum(Penalty):
    """A weighted sum of penalties, each tunable by name.

    In a search, ``penalty__fair__eps`` is a parameter of the part named ``"fair"``,
    and ``penalty__weights__fair`` is its weight. The history has each part's value.

    Parameters
    ----------
    penalties : list of (str, Penalty)
        The named parts.
    weights : list of float or dict of str to float, default=None
        The weight of each part, in order or by name; 1 where none is given.
    """

    def __init__(
        self,
        penalties: Sequence[tuple[str, Penalty]],
        weights: Sequence[float] | Mapping[str, float] | None = None,
    ) -> None:
        super().__init__()
        self.penalties = penalties
        self.weights = weights

    def forward(
        self, model: Any, batch: Batch, features: Tensor, logits: Tensor
    ) -> Any:
        """Return the weighted sum; the arguments are those of :class:`Penalty`."""
        return sum(
            weight * total(part(model, batch, features, logits))
            for _, weight, part in self._terms("", 1.0)
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, with those of the parts if ``deep``."""
        params = super().get_params(deep=False)
        if deep:
            for name, part in self._parts().items():
                params[name] = part
                params |= {f"{name}__{k}": v for k, v in part.get_params().items()}
                params[f"weights__{name}"] = self._weights()[name]
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, parts, the parts' parameters or single weights."""
        for key in ("penalties", "weights"):
            if key in params:
                setattr(self, key, params.pop(key))
        for name in self._parts():
            if name in params:
                self.penalties = list(
                    (self._parts() | {name: params.pop(name)}).items()
                )
            if (key := f"weights__{name}") in params:
                self.weights = self._weights() | {name: params.pop(key)}
        return super().set_params(**params)

    def _parts(self) -> dict[str, Any]:
        pairs = [
            p for p in self.penalties if isinstance(p, tuple | list) and len(p) == 2
        ]
        parts = {
            name: part
            for name, part in pairs
            if isinstance(part, Penalty)
            and isinstance(name, str)
            and "__" not in name
            and name not in ("penalties", "weights")
        }
        if not parts or len(parts) != len(self.penalties):
            raise ValueError(
                "penalties must be a list of (name, Penalty) with distinct names, none "
                f"of them 'penalties', 'weights' or with '__'; got {self.penalties!r}."
            )
        return parts

    def _weights(self) -> dict[str, float]:
        weights = dict.fromkeys(self._parts(), 1.0)
        given: Any = {} if self.weights is None else self.weights
        if np.ndim(given) == 1 and len(given) == len(weights):
            return dict(zip(weights, given, strict=True))
        if not isinstance(given, Mapping) or not given.keys() <= weights.keys():
            raise ValueError(
                f"weights must be a list or a dict for the parts {list(weights)}; "
                f"got {given!r}."
            )
        return {**weights, **given}

    def _terms(self, name: str, weight: float) -> Iterator[tuple[str, float, Penalty]]:
        for own, share in self._weights().items():
            check_number(f"weights[{own!r}]", share, at_least=0)
            yield from self._parts()[own]._terms(f"{name}_{own}", weight * share)
