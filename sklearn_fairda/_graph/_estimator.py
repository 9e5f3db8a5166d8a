"""The parameters of the similarity graph, which the whole family shares."""

from typing import Any

from .._data.side_data import target_domains
from .._data.table import TableView, needs_view
from .._utils.devices import resolve_device
from .._utils.docs import entries
from .._utils.estimator import FairEstimator, parameters
from .._utils.params import check_choice, check_flag, check_number
from .._utils.warnings import warn
from ..distances._fitting import geometry_of, metric_of_columns, view_for
from ._rows import NodeRows
from .similarity.graph import EdgeRule, Nodes, build_graph
from .similarity.laplacian import LAPLACIANS, NO_WEIGHT, Laplacian
from .similarity.recall import SEARCHES

DOCS = entries("""
    sensitive_columns : list of str or int, default=None
        The protected columns of ``X``. They give the default ``fair_metric``, which
        ignores them and their linear proxies. Only a wrapped ``estimator`` can predict
        from them, so a frame may omit them in ``predict`` unless that needs them.
    fair_metric : object from sklearn_fairda.distances, default=None
        The distance ``d`` that decides which rows are similar. It is cloned and fitted
        during the fit. ``None`` means ``ProtectedAttributeMetric(sensitive_columns)``,
        or without such columns the Euclidean distance.
    standardize : bool, default=True
        Whether to measure each number in its column's standard deviation. ``False``
        keeps your units, as for pixels. So does a ``fair_metric`` that is given in your
        units, and a frozen one measures as it was fitted.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows to predict for.
""")
DOCS["graph"] = """
    n_neighbors : int or None, default=10
        The number of nearest rows that each row is joined to. ``None`` joins all pairs
        of rows within ``radius``.
    radius : float, default=None
        The largest distance ``d`` (not squared) between two joined rows. ``None`` sets
        no limit.
    graph_gamma : float or "scale", default="scale"
        How fast an edge's weight ``exp(-graph_gamma * d²)`` falls with its length.
        "scale" uses one over the mean ``d²`` of the edges.
    neighbor_search : {"auto", "exact", "approximate"}, default="auto"
        How the ``n_neighbors`` nearest rows are found. "auto" uses an approximate index
        on the CPU if the graph has more than 100,000 rows and more than 6 features. If
        that index finds less than 90% of the true neighbours, "auto" warns and uses the
        exact search. "approximate" uses the index at any size. The index has a fixed
        seed, so the same rows in the same order always give the same graph.
    laplacian : {"unnormalized", "symmetric", "random_walk"}, default="unnormalized"
        The kind of graph Laplacian ``L``. The two normalised kinds even out dense and
        sparse regions of the data. Only "symmetric" penalises a constant output.
"""
DOCS["graph_attributes"] = """
    graph_gamma_ : float
        The value of ``graph_gamma`` that was used.
    neighbor_search_ : {"exact", "approximate"}
        The search that built the graph.
    neighbor_recall_ : float
        The share of the true nearest neighbours that the search found. It is 1 for the
        exact search, and is estimated on up to 1,000 rows for the approximate one.
    {n_features_in_}
    {feature_names_in_}
"""
DOCS["rows_to_responses"] = """
    Parameters
    ----------
    {X}

    Returns
    -------
    ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The predicted responses.
"""
DOCS["side_data"] = """
    {X_target}
        They are added to the graph.
    sensitive_features : array-like, default=None
        The protected group of each row, for a ``fair_metric`` that learns from it.
    {X_counterfactual}
        They are added to the graph, and each is joined to its original row.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights of the rows, in the model's loss and in the graph. A row of weight 2
        counts as two copies, and a row of weight 0 is left out.
"""


@parameters
class GraphEstimator(FairEstimator):
    """An estimator that penalises differences along the edges of a graph."""

    penalty_weight: float | str = "auto"
    sensitive_columns: Any = None
    fair_metric: Any = None
    standardize: bool = True
    n_neighbors: int | None = EdgeRule.n_neighbors
    radius: float | None = EdgeRule.radius
    graph_gamma: float | str = EdgeRule.graph_gamma
    neighbor_search: str = "auto"
    laplacian: str = "unnormalized"
    normalize_graph: bool = True
    device: str = "cpu"

    @property
    def _metric(self) -> Any:
        return metric_of_columns(self.fair_metric, self.sensitive_columns)

    def _view_of(
        self, X: Any, side_data: dict[str, Any], standardize: bool
    ) -> TableView | None:
        """The view of ``X``, if it or the target is more than complete numbers."""
        return view_for(
            self._metric,
            X,
            always=any(map(needs_view, target_domains(side_data["X_target"]))),
            standardize=standardize,
            sample_weight=side_data["sample_weight"],
        )

    def _check_parameters(self) -> None:
        check_number("penalty_weight", self.penalty_weight, at_least=0, also=["auto"])
        EdgeRule(self.n_neighbors, self.radius, self.graph_gamma)
        check_choice("laplacian", self.laplacian, LAPLACIANS)
        check_flag("standardize", self.standardize)
        check_flag("normalize_graph", self.normalize_graph)
        check_choice("neighbor_search", self.neighbor_search, SEARCHES)
        wants_index = self.neighbor_search == "approximate"
        if wants_index and self.n_neighbors is None:
            raise ValueError(
                "neighbor_search='approximate' needs n_neighbors, because the pairs "
                "within a radius are always found exactly. Set n_neighbors, or set "
                "neighbor_search='auto'."
            )
        on_gpu = resolve_device(self.device) != "cpu"
        if on_gpu and wants_index:
            warn(
                "The index of neighbor_search='approximate' runs on the CPU. For the "
                f"exact search on device={self.device!r}, set neighbor_search='auto'."
            )
        if on_gpu and self.n_neighbors is None:
            warn(
                f"device={self.device!r} has no effect with n_neighbors=None, because "
                "such a graph is built on the CPU. Set n_neighbors to use the GPU."
            )

    def _fit_graph(
        self, rows: NodeRows, total: float, n_source: int | None = None
    ) -> tuple[Nodes, Laplacian]:
        """The graph in ``fair_metric_``; normalised weights sum to ``total``."""
        mass = rows.mass
        nodes, weights = build_graph(
            rows.X,
            geometry_of(self.fair_metric_),
            EdgeRule(self.n_neighbors, self.radius, self.graph_gamma),
            n_source=n_source,
            mass=mass,
            ties=rows.ties,
            search=self.neighbor_search,
            device=resolve_device(self.device),
        )
        self.graph_gamma_ = nodes.rule.graph_gamma
        self.neighbor_search_, self.neighbor_recall_ = nodes.search_report
        copies = mass if self.n_neighbors is None and (mass != 1).any() else None
        scaled_to = total if self.normalize_graph else None
        laplacian = Laplacian.of(weights, self.laplacian, scaled_to, mass, copies)
        if laplacian.diagonal.sum() <= NO_WEIGHT and len(mass) > 1:
            warn(
                "The similarity graph has no edges, so penalty_weight has no effect. "
                "Raise radius or lower graph_gamma."
            )
        return nodes, laplacian

    @property
    def _derives_weight(self) -> bool:
        return self.penalty_weight == "auto" and self.normalize_graph
