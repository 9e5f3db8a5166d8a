"""What the fair boosting classifier and regressor share."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupShuffleSplit, train_test_split
from sklearn.utils.metadata_routing import MetadataRequest

from .._data.degenerate import warn_if_degenerate
from .._data.groups import encode_labels
from .._data.limit import GroupLimit
from .._data.margin import RISK, joint_risk
from .._data.rows import find_columns, take_rows
from .._data.side_data import FitData, check_fit_data, target_domains, warn_unused
from .._data.table import TableView
from .._data.weights import class_weights
from .._graph.similarity.recall import SEARCHES
from .._utils.estimator import all_or_nothing, forget_fit, parameters
from .._utils.extras import import_extra
from .._utils.params import check_choice, check_flag, check_number
from .._utils.randomness import own_generator
from .._utils.warnings import warn
from ._control import ControlDesign
from ._export import export
from ._fitted import FittedTrees, dense_rows
from ._graph import TrainingGraph
from ._init import check_init, fit_init, needs_fit, was_trained
from ._inputs import TreeInputs
from ._nodes import N_FOLDS, VALIDATION, Nodes, TreeColumns
from ._objective import LOGISTIC
from ._penalty import GraphPenalty
from ._plan import LabelledRows, Plan, Protected, Units, with_attributes
from ._rates import LimitDesign
from ._training import Settings, Trained, train
from ._xgboost import monotone_signs, progress_bar, resolve_device


@parameters
class FairBoosting(FittedTrees, GraphPenalty):
    """Subclasses give the labels as numbers, the loss, and the first score."""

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

    def _encode(self, data: FitData) -> tuple[np.ndarray, np.ndarray | None]:
        """The labels as numbers, and their weights."""
        raise NotImplementedError

    def _loss(self, labels: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
        """XGBoost's parameters for the loss, with the best constant for these rows."""
        raise NotImplementedError

    def _limit(self) -> tuple[GroupLimit, tuple[float, float] | None]:
        """The limit, and the range of shares that its cut-offs select."""
        raise NotImplementedError

    def _label_units(self, labels: np.ndarray, weights: np.ndarray) -> list[float]:
        """The centre and the scale of the labels in training."""
        return [0.0, 1.0]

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
        y : array-like of shape (n_samples,)
            The labels or responses.
        X_target : array-like or tuple of array-like, default=None
            Unlabelled rows from where the model will be used. If they are given, every
            row is also joined to its nearest neighbours.
        sensitive_features : array-like, default=None
            Protected attributes that are not in ``X``, in one column or several. They
            are treated like ``sensitive_columns``, and may have missing values. For
            a limit, the rows whose group is known must be a random sample.
        sensitive_proba : frame or array of shape (n_samples, n_groups), default=None
            The probability of each group, which the frame's columns name. A limit then
            holds for the estimates of :doc:`/side-data`.
        X_counterfactual : array-like, list or generator, default=None
            The variants that should get the same score as their rows. They replace the
            default variants, which come from ``ProxySwap``.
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
            "sensitive_proba": sensitive_proba,
            "X_counterfactual": X_counterfactual,
            "sample_weight": sample_weight,
            "groups": groups,
        }
        validation = self._check_held_out(groups, X_val, y_val)
        data, is_penalized = self._grow(given, validation, rng)
        self.n_iter_ = self.booster_.num_boosted_rounds()
        warn_if_degenerate(
            self,
            data,
            lambda rows: self.predict(take_rows(data.raw.X, rows)),
            fix="Lower penalty_weight, or raise n_estimators." if is_penalized else "",
            scale_matters=False,
        )
        return self

    def _check_held_out(self, groups: Any, X_val: Any, y_val: Any) -> Any:
        """The pair of ``X_val`` and ``y_val``, or ``None``."""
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
        return (X_val, y_val) if is_given else None

    def _read(self, given: dict[str, Any]) -> LabelledRows:
        """Validate the arguments of ``fit``, and learn the columns and the classes."""
        X, targets = dense_rows(given["X"]), target_domains(given["X_target"])
        self._view = TableView.fit(X)
        self._used_columns()  # raises an error before any variant is made
        data = check_fit_data(
            self,
            X,
            given["y"],
            X_target=tuple(map(dense_rows, targets)) or None,
            X_counterfactual=dense_rows(given["X_counterfactual"]),
            sample_weight=given["sample_weight"],
            view=self._view,
            expand=False,
            y_numeric=not is_classifier(self),
        )
        data, units = with_attributes(data, given), None
        if given["groups"] is not None:
            units = encode_labels(given["groups"], len(data.y), name="groups").codes
        if self._is_limited and not self._knows_groups(data):
            raise ValueError(
                "A limit compares groups, but none are given. Set sensitive_columns, "
                "or pass sensitive_features or sensitive_proba to fit."
            )
        if self.penalty_weight == 0 and not self._is_limited:
            warn_unused(self, data, {"X_target", "X_counterfactual"})
        return LabelledRows.of(data, *self._encode(data), units)

    def _grow(
        self, given: dict[str, Any], validation: Any, rng: np.random.RandomState
    ) -> tuple[FitData, bool]:
        """Set ``booster_``; return the training rows, and whether any are tied."""
        device, rows = resolve_device(self.device), self._read(given)
        params = self._xgboost_params(device, self._n_threads, rng)
        folds = self._folds(rows, self.early_stopping and validation is None, rng)
        totals = rows.labels, rows.weights, len(rows.labels)
        plan, settings, rows, graph = self._plan(rows, totals, params, validation)
        start = None
        if needs_fit(self.init):
            seed = rng.randint(2**31) if self._is_limited else None
            own = np.flatnonzero(folds != VALIDATION)
            init, start = fit_init(self.init, rows.data, own, plan.classes, seed)
            plan = replace(plan, init=init)
        graph = replace(graph, edges=self.penalty_weight_ * graph.edges)
        nodes = plan.nodes(rows, folds, graph, start)
        held_out = self._validation_nodes(plan, rows, validation)
        with progress_bar(self.n_estimators, self.verbose) as bar:
            trained = train(settings, nodes, held_out, np.asarray, bar.update)
        self._store(plan, trained)
        return rows.data, bool(graph.edges.nnz)

    def _plan(
        self, rows: LabelledRows, totals: Any, params: dict[str, Any], validation: Any
    ) -> tuple[Plan, Settings, LabelledRows, TrainingGraph]:
        """Learn all that comes before the trees, from ``rows`` that may be a sample.

        ``totals`` has labels and weights that stand for all rows, and their number.
        """
        labels, weights, n_rows = totals
        centre, scale = self._label_units(labels, weights)
        units = Units(centre, scale, max(n_rows / weights.sum(dtype=np.float64), 1))
        protected = Protected.fit(self._protected_columns(), rows.data)
        is_controlled = self.penalty_weight != 0 and self._knows_groups(rows.data)
        attributes: list[Any] = []
        if is_controlled or self._is_limited:
            protected, attributes = protected.learn(
                rows.data,
                TreeColumns(self._view, TreeInputs(self._used_columns())),
                for_limit=self._is_limited,
                holds_out=validation is not None,
            )
        limit = self._limit_design(attributes, protected, rows.data, scale)

        inputs = TreeInputs(self._used_columns())
        graph, inputs, data = self._fit_graph(rows.data, inputs, rows.weights)
        columns, control = TreeColumns(self._view, inputs), None
        if is_controlled:
            # X_val comes without the attributes that are not among its columns.
            is_beside = np.arange(len(attributes)) >= len(protected.positions)
            control = ControlDesign.fit(
                [attribute for attribute, _ in attributes],
                partial(columns.matrix, data.X),
                (is_beside & (validation is not None)).tolist(),
                protected.models,
            )
        params = params | self._loss(labels, weights)
        if signs := params.get("monotone_constraints"):
            params["monotone_constraints"] = tuple(signs[j] for j in columns.positions)
        if self.init is not None:  # which has its own constant
            params["base_score"] = 0.5 if params["objective"] == LOGISTIC else 0.0
        if self._is_plain:
            del params["base_score"]
        # A limit on means can push without bound, and trees would learn it by heart.
        is_noisy = is_controlled or (limit is not None and limit.of_means)
        settings = Settings(
            columns,
            params,
            self.n_estimators,
            is_plain=self._is_plain,
            prunes=is_noisy and self.min_split_loss == "auto",
            precision=None if control is None else control.precision(),
            limit=limit,
            patience=self.n_iter_no_change if self.early_stopping else None,
        )
        if self.min_split_loss != "auto":
            params["gamma"] = float(self.min_split_loss) / scale**2
        classes = getattr(self, "classes_", None)
        plan = Plan(columns, protected, control, limit, classes, units, self.init)
        return plan, settings, replace(rows, data=data), graph

    def _limit_design(
        self, attributes: list[Any], protected: Protected, data: FitData, scale: float
    ) -> LimitDesign | None:
        limit, selection = self._limit()
        if not limit.is_set:
            return None
        if not limit.classes:
            limit = limit.scaled(1 / scale)
        # The bands of a protected quantity can only come as sensitive_features.
        n_inside = len(protected.positions) * (
            len(attributes) > len(protected.positions)
        )
        limited = {
            position: each
            for position, each in enumerate(attributes)
            if position >= n_inside or not each[0].is_quantity
        }
        return LimitDesign.fit(limit, selection, limited, data.y)

    def _validation_nodes(
        self, plan: Plan, rows: LabelledRows, validation: Any
    ) -> Nodes | None:
        if validation is None:
            return None
        X_val, y_val = dense_rows(validation[0]), validation[1]
        try:
            data = check_fit_data(
                BaseEstimator(),
                X_val,
                y_val,
                view=self._view,
                expand=False,
                y_numeric=plan.classes is None,
            )
        except ValueError as error:
            raise ValueError(
                f"X_val and y_val are not like X and y: {error}"
            ) from error
        labels, weights = data.y, np.ones(len(data.y))
        if plan.classes is not None:
            if new := set(labels.tolist()).difference(plan.classes.tolist()):
                raise ValueError(f"y_val has the labels {new!s:.80}, which y lacks.")
            labels = np.searchsorted(plan.classes, labels)
            known, own = plan.classes.tolist(), rows.data
            codes, given = rows.labels, own.sample_weight
            weights = class_weights(self.class_weight, known, codes, given)[labels]
        held_out = LabelledRows(data, labels, weights)
        return replace(plan, limit=None).nodes(held_out, np.zeros(len(labels)))

    def _store(self, plan: Plan, trained: Trained) -> None:
        """Fold the calibration and the units into the trees, and report the limit."""
        calibration, units = trained.calibration, plan.units
        intercept = units.scale * calibration.intercept
        if plan.init is None:
            intercept += units.centre
        else:
            self.init_, self.init_weight_ = plan.init, calibration.slope
        slope = units.scale * calibration.slope
        intercept = export(trained.booster, plan.columns, slope, intercept)
        is_exact = plan.classes is None or plan.init is not None
        self._intercept = intercept if is_exact else None
        self._keep(trained.booster, plan.columns.inputs)
        if plan.limit is not None:
            self._report_limit(plan, trained)

    def _report_limit(self, plan: Plan, trained: Trained) -> None:
        assert plan.limit is not None
        limit, forecasts, units = self._limit()[0], trained.forecasts, plan.units
        if plan.classes is None:
            forecasts = [
                replace(
                    each,
                    limit=limit,
                    rates=units.centre + units.scale * each.rates,
                    spreads=units.scale * np.asarray(each.spreads),
                )
                for each in forecasts
            ]
        else:
            self.pos_label_ = limit.pos_label
            self.ratio_ = float(np.min([limit.ratio(each.rates) for each in forecasts]))
        if trained.cutoffs is not None:
            self.threshold_ = float(expit(np.clip(0, *trained.cutoffs[::-1])))
        self.group_rates_ = {
            name: dict(zip(each.labels, each.rates.T, strict=True))
            for name, each in zip(plan.limit.groups, forecasts, strict=True)
        }
        self.gap_ = max(limit.gap(each.rates) for each in forecasts)
        self.limit_met_: bool | None = all(
            limit.is_met(each.rates) for each in forecasts
        )
        self.limit_risk_ = joint_risk(forecasts)
        if was_trained(self.init) and not self.rows_new_to_init:
            self._withdraw_limit()
            return
        worst = max(range(len(forecasts)), key=lambda j: forecasts[j].risk)
        if not self.limit_met_:
            reached = f"a gap of {self.gap_:.3g}"
            if limit.min_ratio is not None:
                reached += f" and a ratio of {self.ratio_:.3g}"
            warn(
                f"The limit was not met: new rows will have {reached}, and the worst "
                f"attribute is {list(self.group_rates_)[worst]!r}. Raise n_estimators, "
                "merge small groups, or loosen the limit.",
                ConvergenceWarning,
            )
        if self.limit_met_ and self.limit_risk_ > 2 * RISK:
            forecasts[worst].warn_if_unsafe()
        else:
            forecasts[worst].warn_if_too_few()

    def _withdraw_limit(self) -> None:
        warn(
            "It is not known whether the limit holds, so limit_met_ is None: init was "
            "fitted already, and its scores of rows that it has seen say little about "
            "new ones. If it has seen no row of X, set rows_new_to_init=True; the "
            f"limit is then {'met' if self.limit_met_ else 'not met'}. Otherwise fit "
            "on other rows, or pass init unfitted, so that it is scored out of fold."
        )
        self.limit_met_, self.limit_risk_, self.gap_ = None, np.nan, np.nan
        if is_classifier(self):
            self.ratio_ = np.nan
        for groups in self.group_rates_.values():
            groups |= {label: rates * np.nan for label, rates in groups.items()}

    def _protected_columns(self) -> list[int]:
        if self.sensitive_columns is None:
            return []
        where = (self._view.names, len(self._view.columns), "sensitive_columns")
        return list(find_columns(self.sensitive_columns, *where))

    def _used_columns(self) -> np.ndarray:
        """A mask of the columns that the trees may split on."""
        used = np.ones(len(self._view.columns), dtype=bool)
        used[self._protected_columns()] = False
        if not used.any():
            raise ValueError(
                f"sensitive_columns names every column of X, which has {len(used)} "
                "feature(s), so nothing is left to learn from."
            )
        used[self._view.identifiers] = False
        return used

    def _xgboost_params(
        self, device: str, n_threads: int, rng: np.random.RandomState
    ) -> dict[str, Any]:
        names = ["learning_rate", "max_depth", "min_child_weight", "subsample"]
        names += ["colsample_bytree", "reg_lambda"]
        params = {name: getattr(self, name) for name in names}
        if self.monotone_constraints is not None:
            params["monotone_constraints"] = monotone_signs(
                self.monotone_constraints, self._view, self._used_columns()
            )
        seed = rng.randint(2**31)
        return params | {"device": device, "nthread": n_threads, "seed": seed}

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
                if rows.units is None:
                    held = train_test_split(np.arange(n_rows), stratify=strata, **split)
                else:
                    held = next(
                        GroupShuffleSplit(**split).split(folds, None, rows.units)
                    )
            except ValueError as error:
                raise ValueError(
                    f"early_stopping cannot hold out {self.validation_fraction:.0%} of "
                    f"{n_rows} sample(s): {error} Set early_stopping=False, or add "
                    "rows."
                ) from error
            folds[held[1]] = VALIDATION
        if self._is_limited:
            kept = np.flatnonzero(folds != VALIDATION)
            units = np.unique(
                kept if rows.units is None else rows.units[kept], return_inverse=True
            )[1]
            if not units.any():
                raise ValueError("A limit holds out rows, so groups needs several ids.")
            folds[kept] = rng.permutation(units.max() + 1)[units] % N_FOLDS
        return folds
