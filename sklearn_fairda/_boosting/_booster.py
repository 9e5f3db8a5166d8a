"""What the fair boosting classifier and regressor share."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.model_selection import train_test_split

from .._data.degenerate import warn_if_degenerate
from .._data.rows import find_columns, take_rows
from .._data.side_data import (
    FitData,
    check_fit_data,
    target_domains,
    warn_unused,
)
from .._data.table import TableView
from .._graph.similarity.recall import SEARCHES
from .._utils.estimator import all_or_nothing, forget_fit, parameters
from .._utils.extras import import_extra
from .._utils.params import check_choice, check_flag, check_number
from .._utils.randomness import own_generator
from ..distances._fitting import side_data_used_by
from ._fitted import FittedTrees, dense_rows
from ._inputs import TreeInputs
from ._objective import PenalizedLoss
from ._penalty import GraphPenalty
from ._rows import LabelledRows
from ._xgboost import monotone_signs, resolve_device, train


@parameters
class FairBoosting(FittedTrees, GraphPenalty):
    """Subclasses give the labels as numbers, the loss, and the first score."""

    n_estimators: int = 300
    learning_rate: float = 0.05
    max_depth: int = 6
    min_child_weight: float = 1.0
    subsample: float = 1.0
    colsample_bytree: float = 1.0
    reg_lambda: float = 1.0
    monotone_constraints: Any = None
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 20
    n_jobs: int | None = None
    device: str = "cpu"
    verbose: bool = False

    def _encode(self, data: FitData) -> LabelledRows:
        """The rows with their labels as numbers, and their weights."""
        raise NotImplementedError

    def _loss(self) -> dict[str, Any]:
        """XGBoost's parameters for the loss."""
        raise NotImplementedError

    def _base_score(self, y: np.ndarray, weights: np.ndarray) -> Any:
        """The best constant, which XGBoost finds only for its own objectives."""
        return float(np.average(y, weights=weights))

    def _check_parameters(self) -> None:
        check_number("penalty_weight", self.penalty_weight, at_least=0, also=["auto"])
        for name in ("min_child_weight", "reg_lambda"):
            check_number(name, getattr(self, name), at_least=0)
        for name in ("n_neighbors", "n_estimators", "max_depth", "n_iter_no_change"):
            check_number(name, getattr(self, name), at_least=1, integer=True)
        for name in ("learning_rate", "subsample", "colsample_bytree"):
            check_number(name, getattr(self, name), above=0, at_most=1)
        check_number("validation_fraction", self.validation_fraction, above=0, below=1)
        check_number("n_jobs", self.n_jobs, integer=True, also=[None])
        check_choice("neighbor_search", self.neighbor_search, SEARCHES)
        check_flag("early_stopping", self.early_stopping)
        if not isinstance(self.verbose, bool):
            check_number("verbose", self.verbose, at_least=0, integer=True)

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        X_target: Any = None,
        sensitive_features: Any = None,
        X_counterfactual: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Find the proxies, make the variants of each row, and grow the trees.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The training rows. They need no preprocessing, and may hold numbers in any
            units, strings, categories and missing values. A Dask frame is trained on
            the current cluster, and ``y`` and ``sample_weight`` must then be Dask
            series with the same partitions.
        y : array-like of shape (n_samples,)
            The labels or responses.
        X_target : array-like or tuple of array-like, default=None
            Unlabelled rows from where the model will be used. If they are given, every
            row is also joined to its nearest neighbours.
        sensitive_features : array-like, default=None
            The group of each row, for a ``fair_metric`` that learns from it.
        X_counterfactual : array-like, list or generator, default=None
            The variants that should get the same score as their rows. They replace the
            default variants, which come from ``ProxySwap``.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row, both in the loss and in the penalty.

        Returns
        -------
        self : object
            Fitted estimator.
        """
        self._check_parameters()
        for module in ("xgboost", "pandas"):
            import_extra(module, extra="trees", needed_by=type(self).__name__)
        rng = own_generator(self.random_state)
        forget_fit(self)
        given = {
            "X": X,
            "y": y,
            "X_target": X_target,
            "sensitive_features": sensitive_features,
            "X_counterfactual": X_counterfactual,
            "sample_weight": sample_weight,
        }
        data, is_penalized = self._grow(given, rng)
        self.n_iter_ = self.booster_.num_boosted_rounds()
        warn_if_degenerate(
            self,
            data,
            lambda rows: self.predict(take_rows(data.raw.X, rows)),
            fix="Lower penalty_weight, or raise n_estimators." if is_penalized else "",
            scale_matters=False,
        )
        return self

    def _read(self, given: dict[str, Any]) -> LabelledRows:
        """Validate the arguments of ``fit``, and learn the columns and the classes."""
        dense = {
            "X": dense_rows(given["X"]),
            "X_target": tuple(map(dense_rows, target_domains(given["X_target"])))
            or None,
            "X_counterfactual": dense_rows(given["X_counterfactual"]),
        }
        self._view = TableView.fit(dense["X"])
        self._used_columns()  # raises an error before any variant is made
        data = check_fit_data(
            self,
            **given | dense,
            view=self._view,
            expand=False,
            y_numeric=not is_classifier(self),
        )
        taken = {"X_target", "X_counterfactual", *side_data_used_by(self.fair_metric)}
        warn_unused(self, data, taken)
        return self._encode(data)

    def _grow(
        self, given: dict[str, Any], rng: np.random.RandomState
    ) -> tuple[FitData, bool]:
        """Set ``booster_``; return the training rows, and whether any are tied."""
        device = resolve_device(self.device)
        rows = self._read(given)
        params = self._xgboost_params(device, rng)
        params["nthread"] = self._n_threads
        held_out = None
        if self.early_stopping:
            rows, held_out = self._split(rows, rng)
        labels, weights = rows.labels, rows.weights

        inputs = TreeInputs.of(self._used_columns(), self.min_child_weight, weights)
        graph, inputs = self._fit_graph(rows.data, inputs, weights)
        nodes = inputs.restrict(graph.rows)
        options: dict[str, Any] = {}
        if held_out is not None:
            X = inputs.restrict(held_out.data.X)
            matrix = self._matrix(X, held_out.labels, weight=held_out.weights)
            options["evals"] = [(matrix, "validation")]
            options["early_stopping_rounds"] = self.n_iter_no_change
        if graph.edges.nnz:
            edges = self.penalty_weight_ * graph.edges
            options["obj"] = PenalizedLoss.of(
                params["objective"], labels, weights, edges, self.learning_rate
            )
            params["base_score"] = self._base_score(labels, weights)
            training = self._matrix(nodes, binned=True)
        else:
            nodes = nodes[: len(labels)]
            training = self._matrix(nodes, labels, binned=True, weight=weights)
        booster = train(
            params, training, self.n_estimators, verbose=self.verbose, **options
        )
        self._keep(booster, inputs)
        return rows.data, bool(graph.edges.nnz)

    def _used_columns(self) -> np.ndarray:
        """A mask of the columns that the trees may split on."""
        used = np.ones(len(self._view.columns), dtype=bool)
        if self.sensitive_columns is not None:
            where = (self._view.names, len(used), "sensitive_columns")
            used[find_columns(self.sensitive_columns, *where)] = False
        if not used.any():
            raise ValueError(
                f"sensitive_columns names every column of X, which has {len(used)} "
                "feature(s), so nothing is left to learn from."
            )
        return used

    def _xgboost_params(
        self, device: str, rng: np.random.RandomState
    ) -> dict[str, Any]:
        names = ["learning_rate", "max_depth", "min_child_weight", "subsample"]
        names += ["colsample_bytree", "reg_lambda"]
        params = {name: getattr(self, name) for name in names}
        if self.monotone_constraints is not None:
            params["monotone_constraints"] = monotone_signs(
                self.monotone_constraints, self._view, self._used_columns()
            )
        return params | self._loss() | {"device": device, "seed": rng.randint(2**31)}

    def _split(
        self, rows: LabelledRows, rng: np.random.RandomState
    ) -> tuple[LabelledRows, LabelledRows]:
        """The rows to train on, and those that stop the fit."""
        n_rows = len(rows.labels)
        try:
            kept, held_out = train_test_split(
                np.arange(n_rows),
                test_size=self.validation_fraction,
                stratify=rows.labels if is_classifier(self) else None,
                random_state=rng,
            )
        except ValueError as error:
            raise ValueError(
                f"early_stopping cannot hold out {self.validation_fraction:.0%} of "
                f"{n_rows} sample(s): {error} Set early_stopping=False, or add rows."
            ) from error
        return rows.take(np.sort(kept)), rows.take(held_out)
