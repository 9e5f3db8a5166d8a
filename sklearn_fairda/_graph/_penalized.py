"""The base of the Laplacian regressor and classifier, which differ in their loss."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import Tags

from .._data.degenerate import warn_if_degenerate
from .._data.side_data import (
    FitData,
    check_fit_data,
    target_domains,
    warn_missing,
    warn_unused,
)
from .._data.withheld import Withheld
from .._math.expansion import Expansion, KernelModelMixin
from .._utils.docs import documented
from .._utils.estimator import all_or_nothing, forget_fit, parameters
from .._utils.params import check_choice, check_flag, check_number, resolve_auto
from .._utils.randomness import own_generator
from ..distances import MahalanobisMetric
from ..distances._fitting import fit_fair_metric, in_units_of, side_data_used_by
from ._auto_weight import auto_weight
from ._estimator import DOCS, GraphEstimator
from ._features import NodeFeatures, make_features, require_room
from ._objective import GraphProblem, Penalties, build_problem
from ._rows import NodeRows
from .similarity.laplacian import count_pairs


@documented(**DOCS)
@parameters
class LaplacianModel(KernelModelMixin, GraphEstimator):
    """``f`` minimises ``mean loss + penalty_weight * R(f) + alpha * ‖f‖²``."""

    _dual_coef_by_output = False

    edges: str = "all"
    alpha: float = 1e-4
    kernel: Any = "linear"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    n_components: int | None = None
    fit_intercept: bool | str = True
    random_state: Any = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("edges", self.edges, ("all", "cross"))
        check_number("alpha", self.alpha, at_least=0)
        rank = self.n_components
        check_number("n_components", rank, at_least=1, integer=True, also=[None])
        if self.fit_intercept != "auto":
            check_flag("fit_intercept, unless it is 'auto',", self.fit_intercept)
        own_generator(self.random_state)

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
        """Build the graph and minimise the objective.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The labelled training rows. They may hold strings, categories, times and
            missing values. Identifiers and free text are not read.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels or responses. Only the regressor accepts several outputs.
        {side_data}

        Returns
        -------
        {self}
        """
        self._check_parameters()
        forget_fit(self)
        side_data = {
            "X_target": X_target,
            "sensitive_features": sensitive_features,
            "X_counterfactual": X_counterfactual,
            "sample_weight": sample_weight,
        }
        data = self._check_data(X, y, side_data)
        self._fit_kernel(self._own_data(data))
        # A precomputed kernel has no other way to bring unlabelled rows.
        data = data if self._is_precomputed else data.with_weight()
        self.scale_: np.ndarray | None = None
        self._fit_function(data)
        answers, fix = self._answers_as_new(self._own_data(data))
        warn_if_degenerate(self, data, answers, fix=fix)
        if data.scaling and self._kernel_.is_named("linear"):
            self.coef_ = self.coef_ / data.scaling.scale
        elif data.scaling:
            self.scale_ = self._inputs(data.scaling.scale[np.newaxis])[0]
        return self

    def _check_data(self, X: Any, y: Any, side_data: dict[str, Any]) -> FitData:
        """The arguments of ``fit``, with all rows as the metric measures them."""
        metric, joined = self._metric, {"X_target", "X_counterfactual"}
        if self._is_precomputed and any(
            each is not None for each in (metric, *map(side_data.get, joined))
        ):
            raise ValueError(
                "sensitive_columns, fair_metric, X_target and X_counterfactual need "
                "features, which kernel='precomputed' lacks. Pass the kernel as a "
                "callable, or put the unlabelled rows in X with a sample_weight of 0."
            )
        # The user's own kernel gets the numbers as they are.
        is_named = isinstance(self.kernel, str) and not self._is_precomputed
        standardize = self.standardize and is_named
        self._withheld = Withheld.find(self.sensitive_columns, X)
        self._view = self._means = None
        if not self._is_precomputed:
            self._view = self._view_of(X, side_data, standardize)
        targets = self._completed(target_domains(side_data["X_target"]))
        side_data["X_target"] = targets or None
        data = check_fit_data(
            self,
            X,
            y,
            **side_data,
            view=self._view,
            accept_sparse="csr",
            multi_output=is_regressor(self),
            y_numeric=is_regressor(self),
        )
        warn_unused(self, data, joined | side_data_used_by(metric))
        if not (self._view or self._is_precomputed or sparse.issparse(data.X)):
            self._means = np.average(data.X, axis=0, weights=data.sample_weight)
        return in_units_of(metric, data) if standardize else data

    def _completed(self, targets: tuple[Any, ...]) -> tuple[Any, ...]:
        """The default metric ignores ``sensitive_columns``, which targets may omit."""
        if self._withheld is None or self.fair_metric is not None:
            return targets
        return tuple(self._withheld.blanked(X, self._fill, "X_target") for X in targets)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = not self._is_precomputed
        return tags

    @property
    def expansion_(self) -> Expansion:
        """The fitted function: its kernel, basis, coefficients, intercept and scale."""
        return replace(super().expansion_, scale=self.scale_)

    def _fit_function(self, data: FitData) -> None:
        """Solve for the subclass's loss, and store the expansion."""
        raise NotImplementedError

    def _fit_nodes(self, data: FitData) -> NodeRows:
        if self._is_precomputed:
            return NodeRows.unmerged(data.X)
        self.fair_metric_ = fit_fair_metric(self._metric, data)
        cross = self.edges == "cross"
        return NodeRows.merge(data, relative=self.normalize_graph, cross=cross)

    def _build_problem(
        self, rows: NodeRows, y: np.ndarray, weights: np.ndarray
    ) -> tuple[GraphProblem, NodeFeatures]:
        """Build the graph and the features; ``weights`` are those of the loss."""
        require_room(self._kernel_, inputs := self._inputs(rows.X), self.n_components)
        arguments = (self._kernel_, inputs, self.n_components, self.random_state)
        if self._is_precomputed:
            features = make_features(*arguments)
            # Euclidean distance between these features is the kernel's distance. The
            # zero column is there for a kernel of rank 0.
            points = np.column_stack([features.values, np.zeros(len(weights))])
            self.fair_metric_ = MahalanobisMetric().fit(points)
            penalties = self._penalties(NodeRows.unmerged(points), y, weights)
        else:
            # The graph first: it refuses at once if it is too large.
            penalties = self._penalties(rows, y, weights)
            features = make_features(*arguments)
        return build_problem(features.values, weights, penalties), features

    def _penalties(
        self, rows: NodeRows, y: np.ndarray, weights: np.ndarray
    ) -> Penalties:
        """Build the graph, if it is needed, and choose its weight."""
        has_intercept = self.fit_intercept
        if has_intercept == "auto":
            has_intercept = self._kernel_.is_named("linear")
        plain = Penalties(None, 0.0, self.alpha, bool(has_intercept))
        n_source = rows.n_labelled if self.edges == "cross" else None
        self.penalty_weight_ = 0.0
        if self.penalty_weight == 0:
            return plain
        if n_source == rows.X.shape[0]:
            warn_missing(self, "X_target", "edges='cross' gives the plain model")
            return plain
        n_pairs, divisor = count_pairs(rows.mass, n_source)
        nodes, laplacian = self._fit_graph(rows, n_pairs, n_source)
        weight = resolve_auto(self.penalty_weight, 1.0)
        if self._derives_weight:
            logistic = is_classifier(self)
            weight = auto_weight(nodes, rows, laplacian, divisor, y, weights, logistic)
            # A larger weight is for closing the gap between twins. Those that differ
            # in withheld columns have none, and the user has named no others.
            if self._withheld and self.fair_metric is None and rows.ties is None:
                weight = min(weight, 1.0)
        self.penalty_weight_ = weight
        return plain._replace(laplacian=laplacian, strength=weight / divisor)
