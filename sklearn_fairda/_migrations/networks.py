"""The networks and their penalties, as earlier releases stored them."""

import math

from .registry import State, added, moved, upgrade

moved("_neural._session", "_neural._callbacks", "Annealing", EpochBar="ProgressBar")

# 0.1.0 aligned the labelled rows as they were, and had no automatic weight decay.
added("AlignParameters", target_shares="source")
added("NeuralEstimator", _automatic_decay=0.0, augment=None)
added("ArrayNetwork", standardize=False, sensitive_columns=None)
added("Network", row_shape=(), id_layer=None, attack_after=None, withheld=None)


@upgrade("ArrayNetwork")
def _table(state: State) -> None:
    from .._neural._tables import TableReader

    if "net_" in state:
        state["_table"] = TableReader()
        state["_layout"] = state["_layout"].removesuffix(")") + ", False, None)"


@upgrade("NeuralEstimator")
def _weight_decay(state: State) -> None:
    import torch

    if "net_" in state:
        is_chosen = "optimizer__weight_decay" in state.get("_prefixed_params", {})
        is_automatic = state["optimizer"] is torch.optim.Adam and not is_chosen
        state.setdefault("weight_decay_", 0.0 if is_automatic else None)


@upgrade("Net")
def _without_progress_callbacks(state: State) -> None:
    from .._neural._callbacks import ProgressCallback, without

    for name in ("callbacks", "callbacks_"):
        state[name] = without(ProgressCallback, state.get(name))


@upgrade("AdversarialPenalty")
def _longest_move(state: State) -> None:
    """In 0.1.0 only a hard metric's automatic reach, 75% of the radius, tells it."""
    from ..distances._fitting import geometry_of

    if "reach_" in state and "max_move_" not in state:
        is_hard = geometry_of(state["fair_metric_"]).spread is None
        is_known = is_hard and state["reach"] == "auto"
        state["max_move_"] = 2 * state["reach_"] / 0.75 if is_known else math.nan


@upgrade("AlignmentPenalty")
def _shares_of_a_started_penalty(state: State) -> None:
    if "align_" in state:
        state.setdefault("target_shares_", None)
        if "_ratios" not in state["_buffers"]:
            state["_buffers"]["_ratios"] = None
            state["_non_persistent_buffers_set"].add("_ratios")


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
