"""The graph models, as earlier releases stored them."""

from .registry import State, added, is_fitted, moved, upgrade

moved("_similarity.graph", "_graph.similarity.graph", "EdgeRule", "Nodes")
moved("_similarity.hnsw", "_graph.similarity.hnsw", "Hnsw")
moved("_similarity.index", "_graph.similarity.index", "NeighborIndex")
moved("_similarity.index", "_graph.similarity.duplicates", "Duplicates")
moved("_similarity.laplacian", "_graph.similarity.laplacian", "Normalization")
moved("_similarity.space", "_graph.similarity.space", "FairSpace")

added("Nodes", index=None, recall=None, sorts_ties=False)
added("Normalization", copies=None)
added("LaplacianFairClassifier", within_class=False)


@upgrade("GLIF", "LaplacianModel")
def _exact_search_and_stated_weight(state: State) -> None:
    """0.1.0 had only the exact search, and never chose its own weight."""
    if "neighbor_search" in state:
        return
    state["neighbor_search"] = "exact"
    if is_fitted(state):
        state.setdefault("neighbor_search_", "exact")
        state.setdefault("neighbor_recall_", 1.0)
        state.setdefault("penalty_weight_", state["penalty_weight"])


@upgrade("LaplacianModel")
def _kernel_name_and_own_units(state: State) -> None:
    if "_kernel" in state:
        state["_kernel_"] = state.pop("_kernel")
    state["standardize"] = False
    if is_fitted(state):
        state["scale_"] = None


@upgrade("GLIF")
def _standardised_only_raw_tables(state: State) -> None:
    state["standardize"] = state.get("_view") is not None


added("GraphEstimator", sensitive_columns=None, _withheld=None)
added("GLIF", _view=None, _means=None, _scaling=None)
added("GLIFClassifier", _cutoff=0.0)
