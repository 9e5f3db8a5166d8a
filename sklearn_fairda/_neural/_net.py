"""The skorch net: its loop, on our batches and our objective."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.base import ClassifierMixin, RegressorMixin
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping, EpochTimer
from skorch.utils import TeeGenerator
from torch import Tensor, nn

from .._data.scaling import Scaling
from .._utils.locks import TRAINING_LOCK
from .._utils.versioned import Versioned
from ..penalties import Batch, FitContext
from ._batches import Batches
from ._callbacks import ProgressCallback, overrides, watches_batches, without
from ._user_callbacks import check_callbacks, check_monitors

# y is standardised and cross-entropy is logarithmic, so a sound fit stays far below.
_DIVERGED = 1e10
_GPU_STEPS_BETWEEN_READS = 64
_WHILE_TRAINING = ("_context", "_objective", "_step")


class Step(NamedTuple):
    """What a step leaves: the loss and then its terms, their names, and the logits."""

    values: Tensor
    names: tuple[str, ...]
    logits: Tensor


class Net(Versioned, NeuralNet):
    """A ``NeuralNet`` whose step reads nothing back from the device."""

    # skorch owns the constructor, and may build the optimiser again at any time.
    _settings: Mapping[Tensor, dict[str, Any]] = {}
    scaling: Scaling | None = None  # so that a checkpoint takes the user's own rows

    def __getstate__(self) -> dict[str, Any]:
        """A callback may pickle the net while it refers to the training rows."""
        state = super().__getstate__()
        for name in ("callbacks", "callbacks_"):
            state[name] = without(ProgressCallback, state[name])
        return {name: v for name, v in state.items() if name not in _WHILE_TRAINING}

    def get_default_callbacks(self) -> list[tuple[str, Any]]:
        """The losses are recorded by the epoch itself."""
        return [("epoch_timer", EpochTimer())]

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        """Our data sets iterate over whole batches themselves."""
        if isinstance(dataset, Batches) and training == dataset.training:
            return dataset
        return super().get_iterator(dataset, training)

    def infer(self, x: Any, **fit_params: Any) -> Tensor:
        """The outputs for rows of any numeric type; in training they are measured."""
        if self.scaling is not None and not hasattr(self, "_context"):
            x = self.scaling.measure(torch.as_tensor(x).cpu().double().numpy())
        dtype = torch.int64 if self.module_.takes_ids else torch.float32
        return self.module_(torch.as_tensor(x).to(self.device, dtype))

    def initialize_with(self, groups: Iterable[tuple[Iterable[Tensor], Any]]) -> "Net":
        """Initialise with the optimiser's settings for ``groups``; later ones win."""
        accepted = {"lr", *signature(self.optimizer).parameters}
        settings: dict[Tensor, dict[str, Any]] = {}
        for parameters, options in groups:
            known = {key: value for key, value in options.items() if key in accepted}
            settings |= {each: settings.get(each, {}) | known for each in parameters}
        self._settings = settings
        self.initialize()
        del self._settings
        return self

    def get_params_for_optimizer(self, prefix: str, named_parameters: Any) -> Any:
        """skorch's groups, split by the settings; the user's own take precedence."""
        (groups,), options = super().get_params_for_optimizer(prefix, named_parameters)
        merged: dict[str, dict[str, Any]] = {}
        for number, group in enumerate(groups):
            for parameter in group["params"]:
                own = self._settings.get(parameter, {})
                new = own | group | {"params": []}
                merged.setdefault(f"{number}{own}", new)["params"].append(parameter)
        return (list(merged.values()),), options

    def get_split_datasets(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """``X`` already is the pair of training and validation batches."""
        return X

    def train_on(
        self,
        train: Batches,
        valid: Batches,
        context: FitContext,
        *,
        compile: bool | dict[str, Any],
        wrap_step: Callable[[Any], Any] | None,
    ) -> None:
        """Run the epochs. skorch's ``partial_fit`` would swallow Ctrl-C."""
        listening = [callback for _, callback in self.callbacks_]
        self._watched = any(map(watches_batches, listening))
        self._clipped = any(overrides(each, "on_grad_computed") for each in listening)
        check_callbacks(self)
        self._make_gradients_dense()
        self._context = context
        self._objective: Any = partial(self.criterion_, self.module_)
        if compile or isinstance(compile, dict):
            options = compile if isinstance(compile, dict) else {}
            self._objective = torch.compile(self._objective, **options)
        self._step = wrap_step(self._eager_step) if wrap_step else self._eager_step
        X, y = train.dataset.X, train.dataset.y  # type: ignore[attr-defined]
        self.notify("on_train_begin", X=X, y=y)
        # A checkpoint may bring epochs: of an earlier call, or of this one.
        self._epochs_before = len(self.history) + self.max_epochs - context.n_epochs
        try:
            self.fit_loop((train, valid if len(valid) else None))
        except KeyError:
            check_monitors(listening, self.history[-1])
            raise
        except KeyboardInterrupt:  # also the way in which EarlyStopping ends a loop
            if not any(
                isinstance(each, EarlyStopping) and each.misses_ >= each.patience
                for each in listening
            ):
                raise
        finally:
            for name in _WHILE_TRAINING:
                delattr(self, name)
        self.notify("on_train_end", X=X, y=y)
        # Check the final weights: no loss has been computed since the last update.
        self.module_.eval()
        rows = train.rows[: context.batch_size]
        self._read(self.validation_step(train.maker.labelled(rows)))

    def _make_gradients_dense(self) -> None:
        """Do so for embeddings, unless all that reads a gradient takes sparse ones."""
        kind, groups = type(self.optimizer_), self.optimizer_.param_groups
        is_users = not kind.__module__.startswith("torch.optim")
        has_decay = any(group.get("weight_decay") for group in groups)
        is_plain = kind in (torch.optim.SGD, torch.optim.Adagrad) and not has_decay
        if is_users or (is_plain and not self._clipped):
            return
        for part in self.module_.modules():
            if isinstance(part, nn.Embedding | nn.EmbeddingBag):
                part.sparse = False

    def drop_callbacks(self, kind: type[Callback]) -> None:
        """Forget the callbacks of this kind, with all that they hold."""
        self.callbacks_: list[tuple[str, Callback]] = without(kind, self.callbacks_)
        self.callbacks = [pair for pair in self.callbacks_ if pair[0] != "epoch_timer"]

    def train_step(self, batch: Batch, **fit_params: Any) -> Step:
        """One update, eager or replayed."""
        return self._step(batch)

    def _eager_step(self, batch: Batch) -> Step:
        steps = []

        def closure() -> Tensor:
            for group in self.optimizer_.param_groups:
                for parameter in group["params"]:
                    parameter.grad = None
            loss, terms, logits = self._objective(batch)
            loss.backward()
            steps.append(_step(loss, terms, logits))
            if self._clipped:
                self.notify(
                    "on_grad_computed",
                    named_parameters=TeeGenerator(self.get_all_learnable_params()),
                    batch=batch,
                    training=True,
                )
            return loss

        self.optimizer_.step(closure)
        return steps[0]

    @torch.no_grad()
    def validation_step(self, batch: Batch, **fit_params: Any) -> Step:
        """The label loss alone: adversarial terms do not fall as a model improves."""
        return _step(*self.criterion_(self.module_, batch, penalised=False))

    def run_single_epoch(
        self,
        iterator: Any,
        training: bool,
        prefix: str,
        step_fn: Any,
        **fit_params: Any,
    ) -> None:
        """Take the steps, and record the mean of each term of the loss."""
        if iterator is None:
            return
        # Reading a GPU's losses makes the host wait for it, so that is done seldom.
        patience = 1 if self.device == "cpu" else _GPU_STEPS_BETWEEN_READS
        unread: list[Step] = []
        losses: list[list[float]] = []
        sizes: list[int] = []
        for batch in iterator:
            TRAINING_LOCK.allow_fork()
            if self._watched:
                self.notify("on_batch_begin", batch=batch, training=training)
            if self._watched or not sizes:  # a callback may have predicted
                self.module_.train(training)
                self.criterion_.train(training)
            step = step_fn(batch)
            unread.append(step)
            sizes.append(len(batch.X))
            if len(unread) == patience:
                losses += map(self._read, unread)
                unread.clear()
            if self._watched:
                loss = step.values[0]
                self.history.record_batch(f"{prefix}_loss", loss.item())
                self.history.record_batch(f"{prefix}_batch_size", len(batch.X))
                self.notify(
                    "on_batch_end",
                    batch=batch,
                    training=training,
                    loss=loss,
                    y_pred=step.logits,
                )
        losses += map(self._read, unread)
        loss, *terms = np.average(losses, axis=0, weights=sizes).tolist()
        key = f"{prefix}_loss"
        best = all(loss < row.get(key, np.inf) for row in self.history[:-1][::-1])
        row = {key: loss, f"{key}_best": best, f"{prefix}_batch_count": len(sizes)}
        if training:
            row |= dict(zip(step.names, terms, strict=True))
            epoch = len(self.history) - self._epochs_before
            self.criterion_.end_epoch(self._context, epoch)
        for name, value in row.items():
            self.history.record(name, value)

    def _read(self, step: Step) -> list[float]:
        """The values of a step, unless a term is not finite, or is absurdly large."""
        values = step.values.tolist()
        for name, value in zip(step.names, values[1:], strict=True):
            if not abs(value) < _DIVERGED:
                raise ValueError(
                    f"Training diverged in epoch {len(self.history)}: the term "
                    f"{name!r} became {value:.3g}, which is non-finite or too large to "
                    "recover from. Standardise the features, or lower lr or "
                    "penalty_weight."
                )
        return values


def _step(loss: Tensor, terms: dict[str, Tensor], logits: Tensor) -> Step:
    with torch.no_grad():
        return Step(torch.stack([loss, *terms.values()]), tuple(terms), logits.detach())


class ClassifierNet(ClassifierMixin, Net):
    """Predicts class codes, so that skorch's scoring callbacks work."""

    @property
    def classes_(self) -> np.ndarray:
        """The codes."""
        return np.arange(self.module_.head.out_features)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each code."""
        return self.forward(X).softmax(dim=1).numpy()

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest code."""
        return self.predict_proba(X).argmax(axis=1)


class RegressorNet(RegressorMixin, Net):
    """Predicts standardised responses."""
