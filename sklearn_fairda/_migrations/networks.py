"""The networks and their penalties, as earlier releases stored them."""

from .registry import State, added, upgrade

# 0.1.0 aligned the labelled rows as they were, and had no automatic weight decay.
added("AlignParameters", target_shares="source")
added("NeuralEstimator", _automatic_decay=0.0)
added("Network", row_shape=(), id_layer=None, attack_after=None)


@upgrade("AlignmentPenalty")
def _shares_of_a_started_penalty(state: State) -> None:
    if "align_" in state:
        state.setdefault("target_shares_", None)


@upgrade("Network")
def _takes_ids(state: State) -> None:
    """A text network's class implied it, and no other network of 0.1.0 took ids."""
    encoder = state["_modules"]["encoder"]
    state.setdefault("takes_ids", type(encoder).__name__ == "TokenEncoder")


@upgrade("Adversary")
def _factorised_moves(state: State) -> None:
    """0.1.0 kept the free axes and the stretch of the budget apart."""
    import torch

    buffers = state["_buffers"]
    if "swept" in buffers:
        free, directions = buffers.pop("swept"), buffers["directions"]
        budget = directions.t() * buffers.pop("stretch") * state["eps"] ** 0.5
        buffers["to_axes"] = torch.block_diag(torch.eye(len(free)).to(budget), budget)
        buffers["axes"] = torch.cat([free, directions])
        state["n_free"] = len(free)
