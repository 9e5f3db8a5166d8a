"""The parameters of the similarity graph, which the whole family shares."""

from typing import Any

from sklearn.utils import Tags

from .._data.rows import Matrix
from .._data.side_data import target_domains
from .._data.table import TableView, needs_view
from .._utils.devices import resolve_device
from .._utils.estimator import FairEstimator, parameters
from .._utils.params import check_choice, check_flag, check_number
from .._utils.warnings import warn
from ..distances._fitting import geometry_of, metric_of_columns, view_for
from ._rows import NodeRows
from .similarity.graph import EdgeRule, Nodes, build_graph
from .similarity.laplacian import LAPLACIANS, Laplacian
from .similarity.recall import SEARCHES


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

    def _edge_rule(self) -> EdgeRule:
        return EdgeRule(self.n_neighbors, self.radius, self.graph_gamma)

    def _check_parameters(self) -> None:
        check_number("penalty_weight", self.penalty_weight, at_least=0, also=["auto"])
        self._edge_rule()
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
        self, rows: NodeRows, n_source: int | None = None
    ) -> tuple[Nodes, Matrix]:
        """Build the graph of ``rows`` in the metric ``fair_metric_``."""
        nodes, weights = build_graph(
            rows.X,
            geometry_of(self.fair_metric_),
            self._edge_rule(),
            n_source=n_source,
            mass=rows.mass,
            ties=rows.ties,
            search=self.neighbor_search,
            device=resolve_device(self.device),
        )
        self.graph_gamma_ = nodes.rule.graph_gamma
        self.neighbor_search_, self.neighbor_recall_ = nodes.search_report
        return nodes, weights

    def _masses(self, rows: NodeRows) -> dict[str, Any]:
        """The Laplacian's arguments for nodes that stand for several rows."""
        mass = rows.mass
        counts_all = self.n_neighbors is None and (mass != 1).any()
        return {"mass": mass, "copies": mass if counts_all else None}

    @property
    def _derives_weight(self) -> bool:
        return self.penalty_weight == "auto" and self.normalize_graph

    def _warn_if_edgeless(self, laplacian: Laplacian) -> None:
        if not laplacian.has_edges and len(laplacian.diagonal) > 1:
            warn(
                "The similarity graph has no edges, so penalty_weight has no effect. "
                "Raise radius or lower graph_gamma."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
