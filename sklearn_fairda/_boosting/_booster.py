"""What the fair boosting classifier and regressor share."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.model_selection import GroupShuffleSplit, train_test_split
from sklearn.utils.metadata_routing import MetadataRequest

from .._data.degenerate import warn_if_degenerate
from .._data.groups import encode_labels
from .._data.limit import GroupLimit
from .._data.rows import take_rows
from .._data.side_data import FitData, warn_unused
from .._data.table import TableView
from .._data.wrapped import class_codes
from .._graph.similarity.recall import SEARCHES
from .._utils.docs import documented
from .._utils.estimator import all_or_nothing, forget_fit, parameters
from .._utils.extras import import_extra
from .._utils.params import check_choice, check_flag, check_number, resolve_auto
from .._utils.randomness import own_generator
from .._utils.warnings import warn
from ._columns import TreeColumns
from ._control import ControlDesign
from ._export import export
from ._init import check_init, fit_init, needs_fit
from ._nodes import N_FOLDS, VALIDATION, Nodes
from ._objective import LOGISTIC
from ._plan import Plan
from ._protected import Protected
from ._rates import LimitDesign
from ._report import report_limit
from ._rows import LabelledRows, Task, dense_rows, read_data
from ._strong_proxies import hide_proxies
from ._ties import GraphPenalty
from ._training import Trained, train
from ._xgboost import progress_bar, resolve_device

_OF_XGBOOST = ["learning_rate", "max_depth", "min_child_weight", "subsample"]
_OF_XGBOOST += ["colsample_bytree", "reg_lambda"]


@documented()
@parameters
class FairBoosting(GraphPenalty):
    """Subclasses give the task and the limit."""

    _automatic_weight: ClassVar[float]

    max_gap: float | None = None
    init: Any = None
    rows_new_to_init: bool = False
    n_estimators: int = 300
    learning_rate: float = 0.05
    max_depth: int = 6
    min_child_weight: float = 1.0
    min_split_loss: float | str = "auto"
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

    def _task(self, y: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> Task:
        raise NotImplementedError

    def _limit(self) -> tuple[GroupLimit, tuple[float, float] | None]:
        """The limit, and the range of shares that its cut-offs select."""
        raise NotImplementedError

    @property
    def _is_limited(self) -> bool:
        return self.max_gap is not None or getattr(self, "min_ratio", None) is not None

    @property
    def _is_plain(self) -> bool:
        return self.penalty_weight == 0 and not self._is_limited and self.init is None

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the requests; ``groups`` is asked for only if rows are held out."""
        request, stops = super().get_metadata_routing(), bool(self.early_stopping)
        wanted = {"groups": stops or self._is_limited, "X_val": stops, "y_val": stops}
        for name, is_wanted in wanted.items():
            if request.fit.requests.get(name, False) is None:
                request.fit.add_request(param=name, alias=is_wanted)
        return request

    def _check_parameters(self) -> None:
        for name in ("penalty_weight", "min_split_loss"):
            check_number(name, getattr(self, name), at_least=0, also=["auto"])
        if self.init is not None:
            check_init(self.init, for_classes=is_classifier(self))
        for name in ("min_child_weight", "reg_lambda"):
            check_number(name, getattr(self, name), at_least=0)
        for name in ("n_neighbors", "n_estimators", "max_depth", "n_iter_no_change"):
            check_number(name, getattr(self, name), at_least=1, integer=True)
        for name in ("learning_rate", "subsample", "colsample_bytree"):
            check_number(name, getattr(self, name), above=0, at_most=1)
        check_number("validation_fraction", self.validation_fraction, above=0, below=1)
        check_number("n_jobs", self.n_jobs, integer=True, also=[None])
        check_choice("neighbor_search", self.neighbor_search, SEARCHES)
        for name in ("early_stopping", "rows_new_to_init"):
            check_flag(name, getattr(self, name))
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
        sensitive_proba: Any = None,
        X_counterfactual: Any = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Hide the strong proxies, and grow the trees with the control.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The training rows. They need no preprocessing, and may hold numbers in any
            units, strings, categories and missing values. A Dask frame is trained on
            the current cluster, and all else that has an entry for each row must then
            be Dask collections with the same partitions.
        {y}
        {X_target}
            If they are given, every row is also joined to its nearest neighbours.
        sensitive_features : array-like, default=None
            Protected attributes that are not in ``X``, in one column or several. They
            are treated like ``sensitive_columns``, and may have missing values. For
            a limit, the rows whose group is known must be a random sample.
        {sensitive_proba}
        {X_counterfactual}
            They replace the default variants, which come from ``ProxySwap``.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row, which counts as that many copies of it, except in
            the search for neighbours and in the choice of held-out rows. Weights that
            average less than 1 are scaled to average 1.
        groups : array-like of shape (n_samples,), default=None
            Ids, such as those of people with several rows. Early stopping and limits
            hold out all rows of an id together.
        X_val : array-like or frame of shape (n_validation, n_features), default=None
            The rows on which to stop early, in place of ``validation_fraction``.
        y_val : array-like of shape (n_validation,), default=None
            Their labels or responses.

        Returns
        -------
        {self}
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
            "sensitive_proba": sensitive_proba,
            "X_counterfactual": X_counterfactual,
            "sample_weight": sample_weight,
            "groups": groups,
        }
        validation = self._check_held_out(groups, X_val, y_val)
        data, is_penalized = self._grow(given, validation, rng)
        warn_if_degenerate(
            self,
            data,
            lambda rows: self.predict(take_rows(data.raw.X, rows)),
            fix="Lower penalty_weight, or raise n_estimators." if is_penalized else "",
            scale_matters=False,
        )
        return self

    def _check_held_out(self, groups: Any, X_val: Any, y_val: Any) -> Any:
        """``X_val`` and ``y_val`` as the arguments of a fit, or ``None``."""
        is_given = X_val is not None
        if is_given != (y_val is not None) or (is_given and not self.early_stopping):
            raise ValueError(
                "X_val and y_val go together, and need early_stopping=True. Pass both "
                "and set it, or leave both out."
            )
        holds_out = self._is_limited or (self.early_stopping and not is_given)
        if groups is not None and not holds_out:
            warn(
                f"{type(self).__name__} got groups, but holds out none of its rows, so "
                "they have no effect. Pass protected groups as sensitive_features."
            )
        return {"X": X_val, "y": y_val} if is_given else None

    def _read(self, given: dict[str, Any]) -> tuple[FitData, TreeColumns, Any]:
        """The validated arguments, the unprotected columns, and the rows' ids."""
        X, ids = dense_rows(given["X"]), given["groups"]
        view = TableView.fit(X)
        columns = TreeColumns.of(view, view.find(self.sensitive_columns))
        data = read_data(given | {"X": X}, view, is_classifier(self), self)
        if ids is not None:
            ids = encode_labels(ids, len(data.y), name="groups").codes
        if self._is_limited and not self._knows_groups(data):
            raise ValueError(
                "A limit compares groups, but none are given. Set sensitive_columns, "
                "or pass sensitive_features or sensitive_proba to fit."
            )
        if self.penalty_weight == 0 and not self._is_limited:
            warn_unused(self, data, {"X_target", "X_counterfactual"})
        return data, columns, ids

    def _grow(
        self, given: dict[str, Any], validation: Any, rng: np.random.RandomState
    ) -> tuple[FitData, bool]:
        """Set ``booster_``; return the training rows, and whether any are tied."""
        params = {"device": resolve_device(self.device), "nthread": self._n_threads}
        params["seed"] = rng.randint(2**31)
        data, columns, ids = self._read(given)
        task = self._task(data.y, data.weights, data.weights > 0)
        rows = task.rows(data, ids)
        folds = self._folds(rows, self.early_stopping and validation is None, rng)
        plan, rows, edges = self._plan(rows, task, columns, params, validation)
        start = None
        if needs_fit(self.init):
            init, start = fit_init(
                self.init, rows.data, folds, task.classes, for_limit=self._is_limited
            )
            plan = replace(plan, init=init)
        plan.check_monotone(rows.data)
        nodes = plan.nodes(rows, folds, edges, start)
        held_out = self._validation_nodes(plan, validation)
        with progress_bar(self.n_estimators, self.verbose) as bar:
            self._store(plan, train(plan, nodes, held_out, np.asarray, bar.update))
        return rows.data, edges is not None

    def _folds(
        self, rows: LabelledRows, holds_out: bool, rng: np.random.RandomState
    ) -> np.ndarray:
        """Each row's fold, which is ``VALIDATION`` for some if the fit holds out."""
        n_rows = len(rows.labels)
        folds = np.zeros(n_rows, np.int8)
        if holds_out:
            split = {"test_size": self.validation_fraction, "random_state": rng}
            strata = rows.labels if is_classifier(self) else None
            try:
                if rows.ids is None:
                    held = train_test_split(np.arange(n_rows), stratify=strata, **split)
                else:
                    held = next(GroupShuffleSplit(**split).split(folds, None, rows.ids))
            except ValueError as error:
                raise ValueError(
                    f"early_stopping cannot hold out {self.validation_fraction:.0%} of "
                    f"{n_rows} sample(s): {error} Set early_stopping=False, or add "
                    "rows."
                ) from error
            folds[held[1]] = VALIDATION
        if self._is_limited:
            kept = np.flatnonzero(folds != VALIDATION)
            ids = kept if rows.ids is None else rows.ids[kept]
            ids = np.unique(ids, return_inverse=True)[1]
            if not ids.any():
                raise ValueError("A limit holds out rows, so groups needs several ids.")
            folds[kept] = rng.permutation(ids.max() + 1)[ids] % N_FOLDS
        return folds

    def _plan(
        self,
        rows: LabelledRows,
        task: Task,
        columns: TreeColumns,
        params: dict[str, Any],
        validation: Any,
    ) -> tuple[Plan, LabelledRows, Any]:
        """Learn all that comes before the trees, from ``rows`` that may be a sample.

        The rows come back with the variants that the returned edges tie to them.
        """
        data, has_X_val = rows.data, validation is not None
        self.penalty_weight_ = resolve_auto(self.penalty_weight, self._automatic_weight)
        self.proxies_ = {}
        signs = None
        if self.monotone_constraints is not None:
            signs = columns.monotone_signs(self.monotone_constraints)
        (wanted, selection), protected = self._limit(), Protected([])
        limit = control = edges = None
        is_controlled = self.penalty_weight_ > 0 and self._knows_groups(data)
        if is_controlled or wanted.is_set:
            positions = columns.view.find(self.sensitive_columns)
            protected, attributes = Protected.fit(positions, columns.view, data)
            # X_val comes without the attributes that are not among its columns.
            is_lost = (np.arange(len(attributes)) >= len(positions)) & has_X_val
            protected = protected.with_models(
                attributes, data, columns, is_lost, wanted.is_set
            )
        if wanted.is_set:
            wanted = wanted if wanted.classes else wanted.scaled(1 / task.scale)
            limit = LimitDesign.fit(wanted, selection, attributes, protected, data.y)
        if is_controlled:
            if data.variants is None:
                columns = hide_proxies(self, data, columns, protected, attributes)
            control = ControlDesign.fit(
                attributes, data.X, columns, is_lost, protected.models
            )
        if self.penalty_weight_:
            rows, edges = self._tie(rows, columns)

        params = params | task.params | {n: getattr(self, n) for n in _OF_XGBOOST}
        if signs is not None:
            params["monotone_constraints"] = tuple(signs[columns.positions].tolist())
        if self.init is not None:  # which has its own constant
            params["base_score"] = 0.5 if params["objective"] == LOGISTIC else 0.0
        if self._is_plain:
            del params["base_score"]
        if self.min_split_loss != "auto":
            params["gamma"] = float(self.min_split_loss) / task.scale**2
        # A limit on means can push without bound, and trees would learn it by heart.
        is_noisy = is_controlled or (limit is not None and limit.of_means)
        plan = Plan(
            columns,
            task,
            protected,
            control,
            limit,
            self.init,
            signs,
            params,
            self.n_estimators,
            is_plain=self._is_plain,
            prunes=is_noisy and self.min_split_loss == "auto",
            patience=self.n_iter_no_change if self.early_stopping else None,
        )
        return plan, rows, edges

    def _validation_nodes(self, plan: Plan, validation: Any) -> Nodes | None:
        if validation is None:
            return None
        try:
            data = read_data(validation, plan.columns.view, is_classifier(self))
        except ValueError as error:
            raise ValueError(
                f"X_val and y_val are not like X and y: {error}"
            ) from error
        if plan.task.classes is not None:
            class_codes(data.y, plan.task.classes, "y_val")
        rows = plan.task.rows(data)
        return replace(plan, limit=None).nodes(rows, np.zeros(len(rows.labels)))

    def _store(self, plan: Plan, trained: Trained) -> None:
        """Fold the calibration and the units into the trees, and report the limit."""
        calibration, task = trained.calibration, plan.task
        intercept = task.scale * calibration.intercept
        if plan.init is None:
            intercept += task.centre
        else:
            self.init_, self.init_weight_ = plan.init, calibration.slope
        slope = task.scale * calibration.slope
        intercept = export(trained.booster, plan.columns, slope, intercept)
        is_exact = task.classes is None or plan.init is not None
        self._intercept = intercept if is_exact else None
        self._keep(trained.booster, plan.columns.view, plan.columns.used)
        self.n_iter_ = self.booster_.num_boosted_rounds()
        if plan.limit is not None:
            report_limit(self, self._limit()[0], list(plan.limit.groups), task, trained)
