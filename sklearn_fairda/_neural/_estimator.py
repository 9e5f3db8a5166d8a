"""The fit that the core and all presets share."""

from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data
from skorch.callbacks import EarlyStopping, LRScheduler

from .._base.devices import resolve_device
from .._base.estimator import all_or_nothing, forget_fit
from .._base.memory import require_memory
from .._base.params import chosen
from .._base.randomness import own_generator
from .._base.side_data import FitData, check_fit_data
from ..penalties import Penalty
from ..penalties._network import Network
from ..penalties._penalty import Training
from . import _session as session
from ._batches import Batches, BatchMaker, Clock
from ._capture import captured
from ._model import build_network, dense_layers, run_network, widest_layer
from ._net import Net
from ._objective import Objective
from ._parameters import NetworkParameters
from ._rows import hold_out, rows_to_train_on

_INPUT: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
_ENOUGH_STEPS = 1000


@dataclass(frozen=True)
class Labels:
    """``y`` as the network sees it, and the weight of each row's label loss."""

    y: np.ndarray
    n_outputs: int
    weights: np.ndarray | None

    @property
    def class_codes(self) -> np.ndarray | None:
        """``y`` if it holds classes."""
        return self.y if self.y.ndim == 1 else None


class NeuralEstimator(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, NetworkParameters
):
    """Subclasses give the task (labels and predictions) and the penalty."""

    _net_class: ClassVar[type[Net]]
    _label_checks: ClassVar[dict[str, Any]] = {}
    net_: Net
    penalty_: Any
    _n_steps: int
    _layout: str
    _recipe: str

    def _make_penalty(self) -> Penalty | None:
        raise NotImplementedError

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
            raise ValueError("partial_fit runs one epoch; set early_stopping=False.")
        device = resolve_device(self.device)
        resumed = (by_chunks or self.warm_start) and hasattr(self, "net_")
        if not resumed:
            forget_fit(self)
            self._seed = int(own_generator(self.random_state).randint(2**31))
        data = check_fit_data(
            self, X, y, **side, reset=not resumed, **_INPUT, **self._label_checks
        )
        if not resumed:
            self._learn_labels(data, classes, by_chunks=by_chunks)
        batch_size = chosen(self.batch_size, 256 if len(data.y) > 5000 else 128)
        data = rows_to_train_on(data, batch_size)
        labels = self._encode_labels(data, classes, by_chunks=by_chunks)
        train_rows, valid_rows = hold_out(
            len(labels.y),
            labels.class_codes,
            self.validation_fraction if self.early_stopping else None,
            self._seed,
        )
        self.batch_size_ = min(batch_size, len(train_rows))
        n_steps = -(-len(train_rows) // self.batch_size_)
        automatic = min(max(-(-_ENOUGH_STEPS // n_steps), 10), 200)
        n_epochs = 1 if by_chunks else chosen(self.max_epochs, automatic)
        done = self._n_steps if resumed else 0
        clock = Clock(done, _ENOUGH_STEPS if by_chunks else done + n_epochs * n_steps)

        with session.private_torch_state(device):
            session.seed_torch(self._seed + done, device)
            net, training = self._make_net(data, labels, device, n_epochs, resumed)
            keywords = net.criterion_.keywords
            maker = BatchMaker(training, labels.y, labels.weights, keywords, device)
            train = Batches(maker, train_rows, batch_size, (self._seed, done), clock)
            valid = (
                None if valid_rows is None else Batches(maker, valid_rows, batch_size)
            )
            # Again, so that dropout does not depend on what a penalty drew to start.
            session.seed_torch(self._seed + done + 1, device)
            with session.quiet_numpy():
                net.train_on(
                    train,
                    valid,
                    wrap_objective=self._compiled,
                    wrap_step=partial(captured, net) if self.cuda_graph else None,
                )
            session.put_to_rest(net)
        self.net_, self._n_steps, self.n_iter_ = net, clock.step, len(net.history)
        return self

    def _make_net(
        self, data: FitData, labels: Labels, device: str, n_epochs: int, resumed: bool
    ) -> tuple[Net, Training]:
        """An initialised net: new, or a copy of the fitted one to go on with."""
        penalty, options = self._make_penalty(), self._prefixed("module__")
        layout = repr((self.module, options, self.hidden_layer_sizes))
        recipe = session.fingerprint(penalty)
        fresh, started, old_optimizer = clone(penalty, safe=False), set(), None
        if not resumed:
            model = build_network(
                self.module, options, self.hidden_layer_sizes, data.X, labels.n_outputs
            )
        elif layout != self._layout:
            raise ValueError(
                "module or hidden_layer_sizes changed, so training cannot go on. Call "
                "fit with warm_start=False."
            )
        else:
            kept = (self.net_.module_, self.penalty_, self.net_.optimizer_)
            model, trained, old_optimizer = deepcopy(kept)
            if recipe == self._recipe:
                fresh, started = trained, self.net_.criterion_.started
        self._layout, self._recipe, self.penalty_ = layout, recipe, fresh
        self._check_batch_fits(model, data, device)

        training = Training(data, model, labels.class_codes, self.batch_size_)
        objective = Objective(self, fresh, self.penalty_weight, training, started)
        capture = self.cuda_graph and device != "cpu"
        tuning = session.optimizer_options(
            self.optimizer, self._prefixed("optimizer__"), capture=capture
        )
        net = self._net_class(
            module=model,
            criterion=objective.float(),
            optimizer=self.optimizer,
            lr=self.lr,
            max_epochs=n_epochs,
            batch_size=self.batch_size_,
            callbacks=self._all_callbacks(),
            train_split=None,
            predict_nonlinearity=None,
            device=device,
            verbose=0,
            **{f"optimizer__{key}": value for key, value in tuning.items()},
            **{f"callbacks__{k}": v for k, v in self._prefixed("callbacks__").items()},
        ).initialize()
        if old_optimizer is not None:
            session.carry_over(old_optimizer, net.optimizer_)
            net.history.extend(self.net_.history)
        return net, training

    def _check_batch_fits(self, model: Network, data: FitData, device: str) -> None:
        if device == "cpu":
            width = widest_layer(model, data.X.shape[1])
            require_memory(
                4 * 12 * self.batch_size_ * width * (1 + len(data.targets)),
                f"A step on {self.batch_size_} rows of up to {width} values",
                "Lower batch_size.",
            )

    def _all_callbacks(self) -> list[Any]:
        callbacks = session.own_callbacks(self.callbacks)
        listed = [each[1] if isinstance(each, tuple) else each for each in callbacks]
        if self.anneal and not any(isinstance(each, LRScheduler) for each in listed):
            callbacks.append(session.Annealing())
        if self.verbose:
            callbacks.append(session.EpochBar())
        if self.early_stopping:
            callbacks.append(
                EarlyStopping(patience=self.n_iter_no_change, load_best=True)
            )
        return callbacks

    def _compiled(self, objective: Any) -> Any:
        if isinstance(self.compile, dict):
            return torch.compile(objective, **self.compile)
        return torch.compile(objective) if self.compile else objective

    def _run(self, X: ArrayLike, *, encode: bool = False) -> np.ndarray:
        check_is_fitted(self, "net_")
        rows = validate_data(self, X, reset=False, **_INPUT)
        # A model fitted with device="cuda" must still predict where there is no GPU.
        device = resolve_device(self.device) if torch.cuda.is_available() else "cpu"
        return run_network(self.net_.module_, rows, device, encode=encode)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the learned representation: the encoder's output.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_hidden)
            The features that the linear head acts on.
        """
        return self._run(X, encode=True)

    def _layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return dense_layers(self.net_.module_)

    @property
    def coefs_(self) -> list[np.ndarray]:
        """The weights of the built-in network, as in ``MLPClassifier``."""
        return [weights for weights, _ in self._layers()]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        """The biases of the built-in network, as in ``MLPClassifier``."""
        return [biases for _, biases in self._layers()]

    @property
    def history_(self) -> Any:
        """skorch's history: a row for each epoch, with each term of the loss."""
        return self.net_.history

    @property
    def _n_features_out(self) -> int:
        return self.net_.module_.head.in_features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
