"""The networks whose rows are tables, arrays or images, and not texts."""

from typing import Any

import numpy as np
import torch
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.degenerate import warn_if_degenerate
from .._data.numeric import check_float32
from .._data.rows import take_rows
from .._data.side_data import NUMERIC_ROWS, FitData, check_fit_data
from .._data.table import TableView
from .._data.withheld import Withheld
from .._utils.devices import device_for_prediction
from .._utils.estimator import parameters
from .._utils.params import check_flag
from ..penalties import Penalty
from ..penalties._network import Network
from ._defaults import set_default_metrics, supply
from ._estimator import NeuralEstimator
from ._inputs import flattened, flattened_side_data, row_shape_of
from ._model import (
    DEFAULT_HIDDEN,
    around_module,
    build_mlp_network,
    check_layers,
    dense_layers,
    run_network,
)
from ._session import private_torch_state
from ._tables import TableReader, view_of
from ._target import with_last_domain


@parameters
class ArrayNetwork(NeuralEstimator):
    """Reads its rows with a ``TableReader``, and builds or takes its encoder."""

    sensitive_columns: Any = None
    module: Any = None
    hidden_layer_sizes: Any = DEFAULT_HIDDEN
    standardize: bool = True

    _layer_parameters = "module, hidden_layer_sizes, standardize or sensitive_columns"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("standardize", self.standardize)
        check_layers(self.module, self._prefixed("module__"), self.hidden_layer_sizes)

    def _describe_layers(self) -> str:
        layers = self.module, self._prefixed("module__"), self.hidden_layer_sizes
        return repr((*layers, self.standardize, self.sensitive_columns))

    def _new_penalty(self) -> Penalty | None:
        return set_default_metrics(super()._new_penalty(), self.sensitive_columns)

    def _read_rows(self, X: Any, y: Any, side: dict[str, Any]) -> FitData:
        """The validated data, in which images are flat."""
        with private_torch_state("cpu"):  # a penalty's constructor may draw numbers
            penalty = self._new_penalty()
        ends_labeled = side.pop("ends_labeled", False)  # the last domain has labels
        shape = () if self.module is None else row_shape_of(X)
        is_first = not hasattr(self, "net_")
        if is_first:
            hidden = Withheld.find(self.sensitive_columns, X)
            view = None if shape else view_of(self, penalty, X, side)
            self._table = TableReader(view, hidden)
        elif shape:
            shape = self.net_.module_.row_shape or (self.n_features_in_,)
        if shape:
            X, side = flattened(X, shape, "X"), flattened_side_data(side, X)
        self._table, side = supply(
            self._table, penalty, X, side, self._seed, ends_labeled
        )
        checks: Any = NUMERIC_ROWS | self._label_checks | {"view": self.view_}
        data = check_fit_data(self, X, y, **side, reset=is_first, **checks)
        if is_first and self.standardize and self.module is None and not self.view_:
            labelled = with_last_domain(data) if ends_labeled else data
            self._table = self._table.with_scaling(labelled, penalty)
        data = self._table.prepared(data)
        check_float32(self, data.X, *data.targets)
        return data

    def _build_network(self, X: Any, data: FitData, n_outputs: int) -> Network:
        if self.module is None:
            sizes = np.atleast_1d(self.hidden_layer_sizes).tolist()
            return build_mlp_network(sizes, data.X, self._table, n_outputs)
        options = self._prefixed("module__")
        model = around_module(self.module, options, data.X, row_shape_of(X), n_outputs)
        if self._table.sensitive:
            mask = np.isin(np.arange(data.X.shape[1]), self._table.withheld)
            model.withheld = torch.from_numpy(mask)
        return model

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
        model, scaling = self.net_.module_, self._table.scaling
        if model.row_shape and row_shape_of(X):
            X = flattened(X, model.row_shape, "X")
        rows = self._table.new_rows(self, X)
        check_float32(self, rows)
        device = device_for_prediction(self.device, float64=False)
        return run_network(
            model, rows, device, self.batch_size_, encode=encode, scaling=scaling
        )

    def _layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        model, scaling = self.net_.module_, self._table.scaling
        *hidden, (weights, biases) = dense_layers(model, scaling)
        scale, mean = getattr(self, "y_scale_", 1.0), getattr(self, "y_mean_", 0.0)
        return [*hidden, (weights * scale, biases * scale + mean)]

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
