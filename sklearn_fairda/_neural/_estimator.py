"""The order of a fit, which all networks share."""

import math
from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import check_array, column_or_1d
from skorch.callbacks import LRScheduler, PrintLog

from .._data.side_data import FitData, warn_unused
from .._utils.devices import resolve_device
from .._utils.docs import documented
from .._utils.estimator import all_or_nothing, forget_fit
from .._utils.params import resolve_auto
from .._utils.randomness import draw_seed
from ..penalties import FitContext, Penalty, PenaltyPlan
from ..penalties._confident import ConfidentLabels
from ..penalties._network import Network
from . import _session as session
from ._augment import Augmenter
from ._batches import Batches, BatchMaker, LabeledTarget
from ._callbacks import Annealing, ProgressBar, ProgressCallback
from ._capture import captured
from ._inputs import check_ids
from ._model import check_trainable, weight_decay_for
from ._net import Net
from ._objective import Objective
from ._parameters import NetworkParameters
from ._schedule import Schedule, hold_out, rows_to_train_on
from ._target import read_with_labeled_target, split_in_halves, stopping_callbacks
from ._user_callbacks import copy_callbacks, read_callbacks, reads_validation

_ENOUGH_STEPS = 1000
ROWS = """
    Parameters
    ----------
    X : {frame, array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, in the form that ``fit`` got.

    Returns
    -------
"""


@dataclass(frozen=True)
class Labels:
    """``y`` as the network sees it, and the weight of each row's label loss."""

    y: np.ndarray
    n_outputs: int
    weights: np.ndarray | None
    target: LabeledTarget | None = None


@dataclass(frozen=True)
class Start:
    """What a call trains: the network and the penalty, with their state if resumed."""

    model: Network
    penalty: Penalty | None
    started: Collection[str] = ()
    optimizer: torch.optim.Optimizer | None = None


@documented(rows=ROWS)
class NeuralEstimator(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, NetworkParameters
):
    """Subclasses give the task (``_tasks``) and the rows (``_arrays``, or texts).

    Between calls it keeps its seed, the number of steps taken, and descriptions of its
    layers (``_layout``) and its penalty (``_recipe``), which tell what can be resumed.
    """

    _net_class: ClassVar[type[Net]]
    _batches_class: ClassVar[type[Batches]] = Batches
    _label_checks: ClassVar[dict[str, Any]] = {}
    _layer_parameters: ClassVar[str]  # those that ``_describe_layers`` reads
    penalty: Any
    net_: Net
    penalty_: Any
    _n_steps: int
    _layout: str
    _recipe: str

    def _learn_labels(self, data: FitData, classes: Any) -> None:
        """On a first fit, store what ``_encode_labels`` needs."""

    def _encode_labels(self, y: np.ndarray, weights: np.ndarray | None) -> Labels:
        raise NotImplementedError

    def _read_rows(self, X: Any, y: Any, side: dict[str, Any]) -> FitData:
        raise NotImplementedError

    def _describe_layers(self) -> str:
        raise NotImplementedError

    def _build_network(self, X: Any, data: FitData, n_outputs: int) -> Network:
        raise NotImplementedError

    def _warn_if_degenerate(self, data: FitData) -> None:
        raise NotImplementedError

    def _run(self, X: Any, *, encode: bool = False) -> np.ndarray:
        """The outputs of the fitted network or, with ``encode``, its features."""
        raise NotImplementedError

    def _make_penalty(self) -> Penalty | None:
        """The penalty as the user gave it."""
        if not isinstance(self.penalty, Penalty | None):
            raise ValueError(
                "penalty must be None or an instance of sklearn_fairda.penalties."
                f"Penalty, such as SenSeIPenalty(); got {self.penalty!r}."
            )
        return self.penalty

    def _new_penalty(self) -> Penalty | None:
        """An untrained copy of it."""
        return clone(self._make_penalty(), safe=False)

    @all_or_nothing
    def _train(
        self,
        X: Any,
        y: Any,
        *,
        by_chunks: bool = False,
        classes: Any = None,
        **side: Any,
    ) -> Self:
        """``fit``, or with ``by_chunks`` the single epoch of ``partial_fit``."""
        self._check_parameters()
        holds_out = any(map(reads_validation, self._callbacks()))
        if by_chunks:
            self._check_partial_fit(classes)
        device = resolve_device(self.device, float64=False)
        resumed = (by_chunks or self.warm_start) and hasattr(self, "net_")
        if not resumed:
            forget_fit(self)
            self._seed, self._n_steps = draw_seed(self.random_state), 0
            self._layout = self._describe_layers()
        elif self._describe_layers() != self._layout:
            raise ValueError(
                f"{self._layer_parameters} changed, so training cannot continue. Call "
                "fit with warm_start=False."
            )

        data, few = read_with_labeled_target(partial(self._read_rows, X, y), side)
        if not resumed:
            self._learn_labels(data, classes)
        size = resolve_auto(self.batch_size, 256 if len(data.y) > 5000 else 128)
        data = rows_to_train_on(data, size)
        labels = self._encode_labels(data.y, data.sample_weight)
        if few is not None:
            labels = replace(labels, target=self._encode_target(*few))
        holds_out = holds_out or (self.early_stopping and few is None)
        schedule = self._make_schedule(labels.y, size, by_chunks, holds_out)

        with session.private_torch_state(device):
            session.seed_torch(self._seed + self._n_steps, device)
            if resumed:
                start = self._resume()
            else:
                model = self._build_network(X, data, labels.n_outputs)
                start = Start(model, self._new_penalty())
                # The decay depends on the number of rows, which a chunk does not tell.
                decay = weight_decay_for(model, data.X, labels.y, labels.weights)
                self._automatic_decay = 0.0 if by_chunks else decay
            self._run_epochs(start, data, labels, schedule, device)
            if not by_chunks:
                self._warn_if_degenerate(data)
        return self

    def _callbacks(self) -> list[Any]:
        return read_callbacks(self.callbacks, self._prefixed("callbacks__"))

    def _check_partial_fit(self, classes: Any) -> None:
        if self.early_stopping:
            raise ValueError(
                "partial_fit runs one epoch, so it cannot stop early. Set "
                "early_stopping=False."
            )
        if readers := [c for c in self._callbacks() if reads_validation(c)]:
            raise ValueError(
                f"The callback {type(readers[0]).__name__} reads held-out rows, but "
                "partial_fit has none. Set its on_train=True, or let it monitor the "
                "train_loss."
            )

    def _encode_target(self, X: Any, y: Any) -> LabeledTarget:
        try:
            y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
            y = column_or_1d(y) if hasattr(self, "classes_") else y
            labels = self._encode_labels(y, None)
        except ValueError as error:
            raise ValueError(f"In labeled_target: {error}") from error
        weights = np.ones(len(y)) if labels.weights is None else labels.weights
        return LabeledTarget(X, labels.y, weights / weights.mean())

    def _make_schedule(
        self, y: np.ndarray, size: int, by_chunks: bool, holds_out: bool
    ) -> Schedule:
        train, valid = np.arange(len(y)), np.arange(0)
        if holds_out:
            train, valid = hold_out(y, self.validation_fraction, self._seed)
        size, done = min(size, len(train)), self._n_steps
        per_epoch = math.ceil(len(train) / size)
        if by_chunks:  # the end is not known, so assume the usual number of steps
            n_epochs, last = 1, _ENOUGH_STEPS
        else:
            n_epochs = resolve_auto(self.max_epochs, self._auto_epochs(per_epoch))
            last = done + n_epochs * per_epoch
        return Schedule(train, valid, size, per_epoch, n_epochs, done, last, self._seed)

    def _auto_epochs(self, steps_per_epoch: int) -> int:
        return min(max(math.ceil(_ENOUGH_STEPS / steps_per_epoch), 10), 200)

    def _resume(self) -> Start:
        """Copies of what the last call trained, but a new penalty if that changed."""
        net, new = self.net_, self._new_penalty()
        model, old, optimizer = deepcopy((net.module_, self.penalty_, net.optimizer_))
        is_same = session.fingerprint(self._make_penalty()) == self._recipe
        # The recipe may hold the address of a function, which a pickle does not keep.
        if is_same or session.fingerprint(new) == session.fingerprint(old):
            return Start(model, old, net.criterion_.started, optimizer)
        return Start(model, new, optimizer=optimizer)

    def _run_epochs(
        self,
        start: Start,
        data: FitData,
        labels: Labels,
        schedule: Schedule,
        device: str,
    ) -> None:
        """Train from ``start``, and store the result."""
        size, classes = schedule.batch_size, getattr(self, "classes_", None)
        few, held = labels.target, None
        known = None if few is None else few.y
        context = FitContext(
            data, labels.y, start.model, classes, size, schedule.n_epochs, known
        )
        if few is not None:
            check_ids(start.model, few.X, "labeled_target")
            if self.early_stopping:
                few, held = split_in_halves(few, self._seed)
        check_trainable(context, device)
        objective = Objective(start.started)
        if start.penalty is not None:
            objective.add("penalty", self.penalty_weight, start.penalty, context, self)
        if self.augment is not None and data.targets and classes is not None:
            term = ConfidentLabels.beside(start.penalty)
            objective.add("confident_labels", 1.0, term, context, self)
        warn_unused(self, data, objective.used)
        plans = objective.plan_training(context)

        augment = None
        if self.augment is not None:
            augment = Augmenter(self.augment, data.scaling, device)
        held_out, keywords = schedule.valid_rows, objective.keywords
        maker = BatchMaker(
            context, held_out, labels.weights, keywords, plans, device, few, augment
        )
        train = self._batches_class(maker, data, schedule, training=True)
        valid = self._batches_class(maker, data, schedule, training=False)
        callbacks = self._make_callbacks(train, held)
        net = self._make_net(context, objective, plans.values(), callbacks, device)
        net.scaling = data.scaling
        if start.optimizer is not None:
            session.carry_over(start.optimizer, net.optimizer_)
            net.history.extend(self.net_.history)
        # Seed again, so that dropout does not depend on a penalty's initial draws.
        session.seed_torch(self._seed + self._n_steps + 1, device)
        wrap_step = partial(captured, net) if self.cuda_graph else None
        net.train_on(train, valid, context, compile=self.compile, wrap_step=wrap_step)
        net.drop_callbacks(ProgressCallback)
        session.move_to_cpu(net)

        self.net_, self.penalty_, self.batch_size_ = net, start.penalty, size
        self._recipe = session.fingerprint(self._make_penalty())
        self._n_steps, self.n_iter_ = train.step, len(net.history)

    def _make_callbacks(self, train: Batches, held: LabeledTarget | None) -> list[Any]:
        callbacks = copy_callbacks(self.callbacks)
        is_scheduled = any(isinstance(each, LRScheduler) for each in self._callbacks())
        if self.anneal and not is_scheduled:
            # First, so that it notes the rates before a checkpoint brings lowered ones.
            callbacks.insert(0, Annealing(train))
        if self.verbose:
            callbacks.append(ProgressBar(train))
        if self.early_stopping:
            callbacks += stopping_callbacks(train, self.n_iter_no_change, held)
        return callbacks

    def _make_net(
        self,
        context: FitContext,
        objective: Objective,
        plans: Collection[PenaltyPlan],
        callbacks: list[Any],
        device: str,
    ) -> Net:
        """An initialised skorch net."""
        given = self._prefixed("optimizer__")
        options = session.optimizer_options(
            self.optimizer, given, device, cuda_graph=self.cuda_graph
        )
        groups = [group for plan in plans for group in plan.optimizer_groups]
        # Other optimisers have no weight decay, or mean something else by it.
        is_ours = self.optimizer is torch.optim.Adam and "weight_decay" not in given
        is_wanted = all(plan.automatic_weight_decay for plan in plans)
        self.weight_decay_ = self._automatic_decay * is_wanted if is_ours else None
        if self.weight_decay_:
            decay = {"weight_decay": self.weight_decay_}
            groups.insert(0, (context.model.parameters(), decay))
        return self._net_class(
            module=context.model,
            criterion=objective.float(),
            optimizer=self.optimizer,
            lr=self.lr,
            max_epochs=context.n_epochs,
            batch_size=context.batch_size,
            callbacks=callbacks,
            train_split=None,
            predict_nonlinearity=None,
            device=device,
            verbose=any(isinstance(each, PrintLog) for each in self._callbacks()),
            **{f"optimizer__{key}": value for key, value in options.items()},
            **{f"callbacks__{k}": v for k, v in self._prefixed("callbacks__").items()},
        ).initialize_with(groups)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the learned features of each row, which are the encoder's output.

        {rows}
        ndarray of shape (n_samples, n_hidden)
            The features that the linear head takes as its input.
        """
        return self._run(X, encode=True)

    @property
    def history_(self) -> Any:
        """The skorch history, which records each term of the loss for each epoch."""
        return self.net_.history

    @property
    def _n_features_out(self) -> int:
        return self.net_.module_.head.in_features
