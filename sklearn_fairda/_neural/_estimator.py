"""The fit that the core and all presets share."""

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
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted
from skorch.callbacks import LRScheduler, PrintLog
from skorch.dataset import Dataset

from .._data.degenerate import warn_if_degenerate
from .._data.rows import take_rows
from .._data.scaling import Scaling
from .._data.side_data import (
    NUMERIC_ROWS,
    FitData,
    check_fit_data,
    check_float32,
    warn_unused,
)
from .._data.table import TableView
from .._utils.devices import device_for_prediction, resolve_device
from .._utils.estimator import all_or_nothing, forget_fit
from .._utils.params import resolve_auto
from .._utils.randomness import own_generator
from ..penalties import FitContext, Penalty, PenaltyPlan
from ..penalties._confident import ConfidentLabels
from ..penalties._network import Network
from . import _session as session
from ._augment import Augmenter
from ._batches import Batches, BatchMaker, LabeledTarget
from ._callbacks import Annealing, ProgressBar, ProgressCallback
from ._capture import captured
from ._inputs import check_ids, flattened, flattened_side_data, row_shape_of
from ._model import (
    build_network,
    check_trainable,
    dense_layers,
    run_network,
    weight_decay_for,
)
from ._net import Net
from ._objective import Objective
from ._parameters import NetworkParameters
from ._schedule import Schedule, hold_out, rows_to_train_on
from ._tables import TableReader, scaling_for, sensitive_positions, with_default_metrics
from ._target import (
    read_with_labeled_target,
    split_in_halves,
    stopping_callbacks,
    with_last_domain,
)
from ._user_callbacks import copy_callbacks, read_callbacks, reads_validation

_ENOUGH_STEPS = 1000


@dataclass(frozen=True)
class Labels:
    """``y`` as the network sees it, and the weight of each row's label loss."""

    y: np.ndarray
    n_outputs: int
    weights: np.ndarray | None
    target: LabeledTarget | None = None

    @property
    def class_shares(self) -> np.ndarray | None:
        """Each class's share of the weight, if ``y`` holds classes."""
        if self.y.ndim > 1:
            return None
        totals = np.bincount(self.y, self.weights, self.n_outputs)
        return totals / totals.sum()


@dataclass(frozen=True)
class Start:
    """What a call trains: the network and the penalty, with their state if resumed."""

    model: Network
    penalty: Penalty | None
    started: Collection[str] = ()
    optimizer: torch.optim.Optimizer | None = None


class NeuralEstimator(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, NetworkParameters
):
    """Subclasses give the task (labels and predictions) and the penalty.

    Between calls it keeps its seed, the number of steps taken, and descriptions of its
    layers (``_layout``) and its penalty (``_recipe``), which tell what can be resumed.
    """

    _net_class: ClassVar[type[Net]]
    _label_checks: ClassVar[dict[str, Any]] = {}
    _layer_parameters: ClassVar[str] = "module or hidden_layer_sizes"
    net_: Net
    penalty_: Any
    _table: TableReader
    _scaling: Scaling | None
    _seed: int
    _n_steps: int
    _layout: str
    _recipe: str
    _automatic_decay: float

    def _make_penalty(self) -> Penalty | None:
        raise NotImplementedError

    def _penalty(self) -> Penalty | None:
        return with_default_metrics(self._make_penalty(), self.sensitive_columns)

    def _learn_labels(self, data: FitData, classes: Any, *, by_chunks: bool) -> None:
        """On a first fit, store what ``_encode_labels`` needs."""
        raise NotImplementedError

    def _encode_labels(self, data: FitData, classes: Any, *, by_chunks: bool) -> Labels:
        raise NotImplementedError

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
        if by_chunks and self.early_stopping:
            raise ValueError(
                "partial_fit runs one epoch, so it cannot stop early. Set "
                "early_stopping=False."
            )
        readers = [type(c).__name__ for c in self._callbacks() if reads_validation(c)]
        if by_chunks and readers:
            raise ValueError(
                f"The callback {readers[0]} reads held-out rows, but partial_fit "
                "has none. Set its on_train=True, or let it monitor the train_loss."
            )
        device = resolve_device(self.device, float64=False)
        resumed = (by_chunks or self.warm_start) and hasattr(self, "net_")
        if resumed:
            self._check_same_layers()
        else:
            self._reset()
        data, few = read_with_labeled_target(partial(self._read_rows, X, y), side)
        if not resumed:
            self._learn_labels(data, classes, by_chunks=by_chunks)
        size = resolve_auto(self.batch_size, 256 if len(data.y) > 5000 else 128)
        data = rows_to_train_on(data, size)
        labels = self._encode_labels(data, classes, by_chunks=by_chunks)
        if few is not None:
            labels = replace(labels, target=self._encode_target(data, *few))
        holds_out = bool((self.early_stopping and few is None) or readers)
        schedule = self._make_schedule(
            labels, size, by_chunks=by_chunks, holds_out=holds_out
        )
        with session.private_torch_state(device):
            session.seed_torch(self._seed + self._n_steps, device)
            if resumed:
                start = self._resume()
            else:
                start = self._begin(X, data, labels, by_chunks=by_chunks)
            self._run_epochs(start, data, labels, schedule, device)
            if not by_chunks:
                self._warn_if_degenerate(data)
        return self

    def _encode_target(self, data: FitData, X: Any, y: Any) -> LabeledTarget:
        try:
            y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
            y = column_or_1d(y) if hasattr(self, "classes_") else y
            few = replace(data, y=y, sample_weight=None)
            labels = self._encode_labels(few, None, by_chunks=False)
        except ValueError as error:
            raise ValueError(f"In labeled_target: {error}") from error
        weights = np.ones(len(y)) if labels.weights is None else labels.weights
        return LabeledTarget(X, labels.y, weights / weights.mean())

    def _callbacks(self) -> list[Any]:
        return read_callbacks(self.callbacks, self._prefixed("callbacks__"))

    def _reset(self) -> None:
        forget_fit(self)
        self._table, self._scaling = TableReader(), None
        self._seed = int(own_generator(self.random_state).randint(2**31))
        self._n_steps, self._layout = 0, self._describe_layers()

    def _describe_layers(self) -> str:
        return repr((self.module, self._prefixed("module__"), self.hidden_layer_sizes))

    def _check_same_layers(self) -> None:
        if self._describe_layers() != self._layout:
            raise ValueError(
                f"{self._layer_parameters} changed, so training cannot continue. Call "
                "fit with warm_start=False."
            )

    def _read_rows(self, X: Any, y: Any, side: dict[str, Any]) -> FitData:
        """The validated data, in which images are flat."""
        is_first, penalty = not hasattr(self, "net_"), self._penalty()
        ends_labeled = side.pop("ends_labeled", False)  # the last domain has labels
        sensitive = sensitive_positions(self.sensitive_columns, X)
        if not is_first and sensitive != self._table.sensitive:
            raise ValueError(
                "sensitive_columns changed, so training cannot continue. Call fit "
                "with warm_start=False."
            )
        if shape := self._row_shape(X):
            if not is_first:
                shape = self.net_.module_.row_shape or (self.n_features_in_,)
            X, side = flattened(X, shape, "X"), flattened_side_data(side, X)
        elif is_first:
            self._table = TableReader.fit(self, penalty, X, side)
        self._table, side = self._table.supply(penalty, X, side, self._seed)
        checks = NUMERIC_ROWS | self._label_checks
        checks["view"] = self.view_
        data = check_fit_data(self, X, y, **side, reset=is_first, **checks)
        if is_first and self.standardize and self.module is None and not self.view_:
            labelled = with_last_domain(data) if ends_labeled else data
            self._scaling = self._table.scaling(scaling_for(penalty, labelled))
        data = self._table.blind(data.scaled(self._scaling))
        check_float32(self, data.X, *data.targets)
        return data

    def _row_shape(self, X: Any) -> tuple[int, ...]:
        return () if self.module is None else row_shape_of(X)

    def _make_schedule(
        self, labels: Labels, size: int, *, by_chunks: bool, holds_out: bool
    ) -> Schedule:
        y, done = labels.y, self._n_steps
        fraction = self.validation_fraction if holds_out else None
        train, valid = hold_out(
            len(y), y if y.ndim == 1 else None, fraction, self._seed
        )
        batch_size = min(size, len(train))
        steps_per_epoch = math.ceil(len(train) / batch_size)
        if by_chunks:  # the end is not known, so assume the usual number of steps
            n_epochs, last_step = 1, _ENOUGH_STEPS
        else:
            n_epochs = resolve_auto(self.max_epochs, self._auto_epochs(steps_per_epoch))
            last_step = done + n_epochs * steps_per_epoch
        return Schedule(
            train_rows=train,
            valid_rows=valid,
            batch_size=batch_size,
            steps_per_epoch=steps_per_epoch,
            n_epochs=n_epochs,
            first_step=done,
            last_step=last_step,
            seed=self._seed,
        )

    def _auto_epochs(self, steps_per_epoch: int) -> int:
        return min(max(math.ceil(_ENOUGH_STEPS / steps_per_epoch), 10), 200)

    def _build_network(self, X: Any, data: FitData, n_outputs: int) -> Network:
        options, sizes = self._prefixed("module__"), self.hidden_layer_sizes
        shape, table = self._row_shape(X), self._table
        return build_network(self.module, options, sizes, data, table, shape, n_outputs)

    def _begin(
        self, X: Any, data: FitData, labels: Labels, *, by_chunks: bool
    ) -> Start:
        """A new network, and a clone of the penalty."""
        model = self._build_network(X, data, labels.n_outputs)
        # The decay depends on the number of rows, which a chunk does not tell.
        self._automatic_decay = (
            0.0 if by_chunks else weight_decay_for(model, data.X, labels.class_shares)
        )
        return Start(model, clone(self._penalty(), safe=False))

    def _resume(self) -> Start:
        """Copies of what the last call trained, but a new penalty if that changed."""
        net, penalty = self.net_, self._penalty()
        model, trained, optimizer = deepcopy(
            (net.module_, self.penalty_, net.optimizer_)
        )
        # The recipe may hold the address of a function, which a pickle does not keep.
        if session.fingerprint(penalty) in (self._recipe, session.fingerprint(trained)):
            return Start(model, trained, net.criterion_.started, optimizer)
        return Start(model, clone(penalty, safe=False), optimizer=optimizer)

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
            augment = Augmenter(self.augment, self._scaling, device)
        maker = BatchMaker(
            context, labels.weights, objective.keywords, plans, device, few, augment
        )
        dataset = Dataset(data.X, labels.y)
        train = self._make_batches(maker, dataset, schedule, data, training=True)
        valid = self._make_batches(maker, dataset, schedule, data, training=False)
        callbacks = self._make_callbacks(train, held)
        net = self._make_net(context, objective, plans.values(), callbacks, device)
        net.scaling = self._scaling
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
        self._recipe = session.fingerprint(self._penalty())
        self._n_steps, self.n_iter_ = train.step, len(net.history)

    def _make_batches(
        self,
        maker: BatchMaker,
        dataset: Dataset,
        schedule: Schedule,
        data: FitData,
        *,
        training: bool,
    ) -> Batches:
        return Batches(maker, dataset, schedule, training=training)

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
        ).initialize_with(session.settings_by_parameter(self.optimizer, groups))

    def _warn_if_degenerate(self, data: FitData) -> None:
        fix = "The features may say little about y, or max_epochs or lr may be too low."
        if self.weight_decay_:
            fix += " On few rows, also try set_params(optimizer__weight_decay=0)."
        warn_if_degenerate(
            self,
            data,
            lambda rows: self.predict(take_rows(data.raw.X, rows)),
            fix=None if self.net_.criterion_.terms else fix,
            scale_matters=not self.net_.module_.takes_ids,
        )

    def _run(self, X: Any, *, encode: bool = False) -> np.ndarray:
        check_is_fitted(self, "net_")
        model = self.net_.module_
        if model.row_shape and row_shape_of(X):
            X = flattened(X, model.row_shape, "X")
        rows = self._table.new_rows(self, X, self._scaling)
        check_float32(self, rows)
        device = device_for_prediction(self.device, float64=False)
        return run_network(
            model, rows, device, self.batch_size_, encode=encode, scaling=self._scaling
        )

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the learned features of each row, which are the encoder's output.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to transform.

        Returns
        -------
        ndarray of shape (n_samples, n_hidden)
            The features that the linear head takes as its input.
        """
        return self._run(X, encode=True)

    def _layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return dense_layers(self.net_.module_, self._scaling)

    @property
    def view_(self) -> TableView | None:
        """What turns a raw table into features; ``None`` for complete numbers."""
        return self._table.view

    @property
    def coefs_(self) -> list[np.ndarray]:
        """The weights of the built-in network, on ``X`` or its ``view_``."""
        return [weights for weights, _ in self._layers()]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        """The biases of the built-in network, as in ``MLPClassifier``."""
        return [biases for _, biases in self._layers()]

    @property
    def history_(self) -> Any:
        """The skorch history, which records each term of the loss for each epoch."""
        return self.net_.history

    @property
    def _n_features_out(self) -> int:
        return self.net_.module_.head.in_features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags
