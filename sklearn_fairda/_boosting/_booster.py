"""What the fair boosting classifier and regressor share."""

from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.model_selection import train_test_split
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.degenerate import warn_if_degenerate
from .._data.rows import find_columns, take_rows
from .._data.side_data import (
    FitData,
    check_fit_data,
    check_new_rows,
    target_domains,
    warn_unused,
)
from .._data.table import TableView
from .._graph.similarity.recall import SEARCHES
from .._utils.estimator import all_or_nothing, forget_fit, parameters
from .._utils.extras import import_extra
from .._utils.memory import require_memory
from .._utils.params import check_choice, check_flag, check_number
from .._utils.randomness import own_generator
from ..distances._fitting import side_data_used_by
from ._inputs import TreeInputs
from ._objective import PenalizedLoss
from ._penalty import GraphPenalty
from ._rows import LabelledRows
from ._xgboost import as_frame, monotone_signs, resolve_device, train, xgboost


@parameters
class FairBoosting(GraphPenalty):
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
            "X": _dense(given["X"]),
            "X_target": tuple(map(_dense, target_domains(given["X_target"]))) or None,
            "X_counterfactual": _dense(given["X_counterfactual"]),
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
            training = self._matrix(nodes)
        else:
            training = self._matrix(nodes[: len(labels)], labels, weight=weights)
        self.booster_ = train(
            params, training, self.n_estimators, verbose=self.verbose, **options
        )
        inputs.extend_splits(self.booster_, self._view)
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

    @property
    def _n_threads(self) -> int:
        """XGBoost's ``nthread``, in which 0 is all that OpenMP allows."""
        return 0 if self.n_jobs is None else effective_n_jobs(self.n_jobs)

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

    def _matrix(self, values: np.ndarray, label: Any = None, **options: Any) -> Any:
        return xgboost().DMatrix(
            as_frame(self._view, values),
            label,
            enable_categorical=True,
            nthread=self._n_threads,
            **options,
        )

    def to_dmatrix(self, X: ArrayLike) -> Any:
        """Return rows in the form that ``booster_`` takes, as for TreeSHAP.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The rows. A category that ``fit`` did not see counts as missing.

        Returns
        -------
        xgboost.DMatrix
            The matrix has one feature for each column of ``X``, under the same name.
        """
        check_is_fitted(self)
        return self._matrix(check_new_rows(self, _dense(X), self._view, expand=False))

    def _margins(self, X: ArrayLike) -> np.ndarray:
        rows = self.to_dmatrix(X)
        return self.booster_.predict(rows, output_margin=True).astype(np.float64)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The share of the total gain of all splits that comes from each column."""
        check_is_fitted(self)
        gains = self.booster_.get_score(importance_type="total_gain")
        shares = np.array(
            [gains.get(name, 0.0) for name in self.booster_.feature_names]
        )
        return shares / (shares.sum() or 1)

    def __getstate__(self) -> dict[str, Any]:
        # A pickled Booster is a snapshot that only its own XGBoost is sure to open.
        state = dict(super().__getstate__())
        if "booster_" in state:
            state["booster_"] = bytes(self.booster_.save_raw("ubj"))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "booster_" in state:
            self.booster_ = xgboost().Booster(
                {"nthread": self._n_threads}, model_file=bytearray(state["booster_"])
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags


def _dense(X: Any) -> Any:
    """``X``, made dense if it is sparse: XGBoost would take its zeros for missing."""
    if not sparse.issparse(X):
        return X
    require_memory(
        4 * 8 * X.shape[0] * X.shape[1],
        f"Making {X.shape[0]} x {X.shape[1]} sparse values dense",
        "Pass the raw columns, whose categories need no encoding.",
    )
    return X.toarray()
