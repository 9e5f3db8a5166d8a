"""The base of all penalties, and their sum."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from torch import Tensor, nn

from .._data.rows import Matrix
from .._utils.params import check_number
from .._utils.versioned import Versioned
from ._batch import Batch
from ._context import FitContext, PenaltyPlan


class Penalty(Versioned, BaseEstimator, nn.Module):
    """Base class for a term that is added to a network's label loss.

    A penalty is a torch module that also has scikit-learn parameters. To write one,
    store the arguments of ``__init__`` unchanged, and implement :meth:`forward`. The
    estimator's ``fit`` works on a clone of the penalty, and trains any torch parameters
    of the penalty together with those of the network.

    The other methods are optional hooks. They run in this order:

    1. :meth:`keywords_used` runs in every call to ``fit`` or ``partial_fit``.
    2. :meth:`start_training` and then :meth:`setup` run in the first such call.
    3. :meth:`plan_training` runs in every such call.
    4. :meth:`weight_labels` and then :meth:`forward` run in every training step.
    5. :meth:`end_epoch` runs after every epoch.

    A penalty can hold other penalties as attributes, also inside lists or dicts. It
    must call them in its own ``forward``. Their other hooks run automatically, each
    before the same hook of the penalty that holds them.

    To work with ``cuda_graph=True``, a penalty must keep the shapes of its tensors
    fixed, and keep its state in buffers that it updates in place. It must not copy
    values to the CPU, as ``.item()`` does.

    Attributes
    ----------
    requires : tuple of str
        The side data that each batch must hold, chosen from ``"X_target"``,
        ``"X_counterfactual"``, ``"sensitive_features"`` and ``"sensitive_values"``. If
        ``fit`` does not get that data, it warns and trains without the penalty.
    max_penalty_weight : float or None
        The largest ``penalty_weight`` that the penalty accepts. ``None`` sets no limit.
    """

    requires: ClassVar[tuple[str, ...]] = ()
    max_penalty_weight: ClassVar[float | None] = None

    def __init__(self) -> None:
        super().__init__()  # nn.Module's own signature has *args, which clone refuses

    def __post_init__(self) -> None:
        """A dataclass's constructor does not call that of ``nn.Module``."""
        nn.Module.__init__(self)

    def keywords_used(self, given: Collection[str]) -> set[str]:
        """Return the keywords of ``fit`` that this penalty needs or will use.

        Override this method if the keywords depend on the penalty's parameters, or on
        which data was passed.

        Parameters
        ----------
        given : collection of str
            The keywords that were passed to ``fit`` with data.

        Returns
        -------
        set of str
            The keywords. By default, they follow from ``requires``.
        """
        known = {"X_target", "X_counterfactual", "sensitive_features"}
        keywords = {name.replace("_values", "_features") for name in self.requires}
        if not keywords <= known:
            raise ValueError(
                f"{type(self).__name__}.requires must be a tuple drawn from "
                f"{[*sorted(known), 'sensitive_values']}; got {self.requires!r}."
            )
        return keywords

    def start_training(self, context: FitContext) -> None:
        """Check the parameters, and create buffers and sub-modules before training.

        Parameters
        ----------
        context : FitContext
            The data and the untrained network, which is still on the CPU.
        """

    def setup(self, model: nn.Module, X: Matrix) -> None:
        """Prepare for training, as a simpler alternative to :meth:`start_training`.

        Parameters
        ----------
        model : torch.nn.Module
            The untrained network. It has an ``encoder`` and a linear ``head``.
        X : {ndarray, sparse matrix} of shape (n_samples, n_features)
            The labelled rows.
        """

    def plan_training(self, context: FitContext) -> PenaltyPlan:
        """Return what the penalty needs from the training loop in this call.

        Parameters
        ----------
        context : FitContext
            The network and the data.

        Returns
        -------
        PenaltyPlan
            The extra rows to draw in each step, and any optimiser settings. The default
            plan asks for neither.
        """
        return PenaltyPlan()

    def weight_labels(
        self, model: Any, batch: Batch, features: Tensor, logits: Tensor
    ) -> Tensor | None:
        """Return a weight for each row's label loss, or ``None`` for no weights.

        The arguments are those of :meth:`forward`. The weights are not multiplied by
        ``penalty_weight``. They do not apply to the rows held out for early stopping.
        """
        return None

    def forward(
        self, model: Any, batch: Batch, features: Tensor, logits: Tensor
    ) -> Tensor | dict[str, Tensor]:
        """Return the penalty of one batch, before ``penalty_weight`` is applied.

        Parameters
        ----------
        model : torch.nn.Module
            The network, which maps rows to logits. Its ``encoder`` maps rows to
            features.
        batch : Batch
            The rows and their side data.
        features : Tensor of shape (batch_size, n_hidden)
            The value of ``model.encoder(batch.X)``.
        logits : Tensor of shape (batch_size, n_outputs)
            The value of ``model(batch.X)``.

        Returns
        -------
        Tensor or dict of str to Tensor
            A scalar, or a dict of scalars. The values of a dict are summed, and the
            history records each of them under its name.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement forward.")

    def end_epoch(self, context: FitContext, epoch: int) -> None:
        """Update state between epochs, with the model in evaluation mode.

        Parameters
        ----------
        context : FitContext
            The network, on its device, and the data.
        epoch : int
            The number of epochs that this call to ``fit`` or ``partial_fit`` has run.
        """

    def total_value(
        self, model: Any, batch: Batch, features: Tensor, logits: Tensor
    ) -> Tensor:
        """Return the value of :meth:`forward`, summed if it is a dict of terms."""
        return sum_of(self(model, batch, features, logits))

    def held_penalties(self) -> dict[str, "Penalty"]:
        """Return the penalties that this one holds, by name."""
        return dict(_penalties_among(vars(self) | dict(self.named_children())))

    def part_weights(self) -> dict[str, float] | None:
        """Return the weight of each held penalty, if ``forward`` is their weighted sum.

        If this returns weights, ``fit`` records each part separately in the history. It
        also leaves out only the parts whose side data is missing, instead of the whole
        penalty. The default is ``None``.
        """
        return None


def _penalties_among(held: Any, prefix: str = "") -> Iterator[tuple[str, Penalty]]:
    if isinstance(held, nn.Module):
        held = dict(held.named_children())
    for key, value in held.items() if isinstance(held, dict) else enumerate(held):
        if isinstance(value, Penalty):
            yield f"{prefix}{key}", value
        elif isinstance(value, list | tuple | dict | nn.Module) and key != "_modules":
            yield from _penalties_among(value, f"{prefix}{key}_")


def named_parts(name: str, penalty: Penalty) -> Iterator[tuple[str, Penalty]]:
    """All that ``penalty`` holds, at any depth, and then itself."""
    for own, part in penalty.held_penalties().items():
        yield from named_parts(f"{name}_{own}", part)
    yield name, penalty


def all_parts(penalty: Penalty | None) -> list[Any]:
    """As ``named_parts``, without the names."""
    return [] if penalty is None else [part for _, part in named_parts("", penalty)]


def sum_of(value: Tensor | dict[str, Tensor]) -> Any:
    """The scalar that a penalty's ``forward`` stands for."""
    return sum(value.values()) if isinstance(value, dict) else value


class PenaltySum(Penalty):
    """Combine several named penalties in a weighted sum.

    You can tune each part by its name. In a grid search, ``penalty__fair__eps`` is the
    parameter ``eps`` of the part named ``"fair"``, and ``penalty__weights__fair`` is
    the weight of that part. The training history records the value of each part.

    Parameters
    ----------
    penalties : list of (str, Penalty)
        The parts of the sum, each with its name.
    weights : list of float or dict of str to float, default=None
        The weight of each part, as a list in the same order or as a dict by name. A
        part without a given weight has the weight 1.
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
        parts = self.held_penalties()
        return sum(
            weight * parts[name].total_value(model, batch, features, logits)
            for name, weight in self._weights().items()
        )

    def part_weights(self) -> dict[str, float] | None:
        """Return the weights by name, unless a subclass has its own ``forward``."""
        weights = self._weights()
        for name, weight in weights.items():
            check_number(f"weights[{name!r}]", weight, at_least=0)
        return weights if type(self).forward is PenaltySum.forward else None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, with those of the parts if ``deep``."""
        params = super().get_params(deep=False)
        if deep:
            for name, part in self.held_penalties().items():
                params[name] = part
                params |= {f"{name}__{k}": v for k, v in part.get_params().items()}
                params[f"weights__{name}"] = self._weights()[name]
        return params

    def set_params(self, **params: Any) -> Self:
        """Set the sum's parameters, or a part, its parameters or its weight."""
        for key in ("penalties", "weights"):
            if key in params:
                setattr(self, key, params.pop(key))
        for name in self.held_penalties():
            if name in params:
                self.penalties = list(
                    (self.held_penalties() | {name: params.pop(name)}).items()
                )
            if (key := f"weights__{name}") in params:
                self.weights = self._weights() | {name: params.pop(key)}
        return super().set_params(**params)

    def held_penalties(self) -> dict[str, Any]:
        """Return the named parts."""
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
                "penalties must be a list of (name, Penalty) with distinct names. A "
                "name cannot be 'penalties' or 'weights', or contain '__'; got "
                f"{self.penalties!r}."
            )
        return parts

    def _weights(self) -> dict[str, float]:
        weights = dict.fromkeys(self.held_penalties(), 1.0)
        given: Any = {} if self.weights is None else self.weights
        if np.ndim(given) == 1 and len(given) == len(weights):
            return dict(zip(weights, given, strict=True))
        if not isinstance(given, Mapping) or not given.keys() <= weights.keys():
            raise ValueError(
                f"weights must be a list or a dict for the parts {list(weights)}; "
                f"got {given!r}."
            )
        return {**weights, **given}
