"""The parameters that every network shares, with skorch's ``module__x`` kind."""

from copy import deepcopy
from typing import Any, Self

import torch
from sklearn.base import clone

from .._utils.estimator import FairEstimator, parameters
from .._utils.params import check_flag, check_number

_PREFIXES = ("module__", "optimizer__", "callbacks__")


@parameters
class NetworkParameters(FairEstimator):
    """``_docs.PARAMETERS`` describes them."""

    penalty_weight: float = 1.0
    augment: Any = None
    max_epochs: int | str = "auto"
    batch_size: int | str = "auto"
    lr: float = 3e-3
    anneal: bool = True
    optimizer: Any = torch.optim.Adam
    callbacks: Any = None
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 10
    warm_start: bool = False
    device: Any = "auto"
    cuda_graph: bool = False
    compile: bool | dict[str, Any] = False
    random_state: Any = None
    verbose: bool | int = False

    def _prefixed(self, prefix: str = "") -> dict[str, Any]:
        """The ``module__x`` kind of parameters under ``prefix``, without it."""
        stored = getattr(self, "_prefixed_params", {})
        return {
            k.removeprefix(prefix): v for k, v in stored.items() if k.startswith(prefix)
        }

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; if ``deep``, nested ones such as ``module__x`` too."""
        return super().get_params(deep) | (self._prefixed() if deep else {})

    def set_params(self, **params: Any) -> Self:
        """Set parameters, ``module__x``, ``optimizer__x`` and ``callbacks__x`` too."""
        prefixed = {k: params.pop(k) for k in list(params) if k.startswith(_PREFIXES)}
        super().set_params(**params)
        if prefixed:
            self._prefixed_params = self._prefixed() | prefixed
        return self

    def __sklearn_clone__(self) -> Self:
        prefixed = {k: clone(v, safe=False) for k, v in self._prefixed().items()}
        return super().__sklearn_clone__().set_params(**prefixed)

    def __getstate__(self) -> dict[str, Any]:
        """A ``module`` or ``penalty`` that was passed on a GPU is stored on the CPU."""
        state = dict(super().__getstate__())
        for name, value in state.items():
            if isinstance(value, torch.nn.Module):
                tensors = (*value.parameters(), *value.buffers())
                if any(not (each.is_cpu or each.is_meta) for each in tensors):
                    state[name] = deepcopy(value).cpu()
        return state

    def _check_parameters(self) -> None:
        check_number("penalty_weight", self.penalty_weight, at_least=0)
        for name in ("max_epochs", "batch_size"):
            value = getattr(self, name)
            check_number(name, value, at_least=1, integer=True, also=["auto"])
        check_number("lr", self.lr, above=0)
        check_number("validation_fraction", self.validation_fraction, above=0, below=1)
        check_number(
            "n_iter_no_change", self.n_iter_no_change, at_least=1, integer=True
        )
        for name in ("anneal", "early_stopping", "warm_start", "cuda_graph"):
            check_flag(name, getattr(self, name))
        if not isinstance(self.compile, dict):
            check_flag("compile", self.compile)
        if isinstance(self.augment, type) or not (
            self.augment is None or callable(self.augment)
        ):
            raise ValueError(
                "augment must be None or a function from a batch of tensors to "
                f"another, such as a torchvision transform; got {self.augment!r}."
            )
        if not callable(self.optimizer):
            raise ValueError(
                "optimizer must be a class such as torch.optim.Adam; "
                f"got {self.optimizer!r}."
            )
