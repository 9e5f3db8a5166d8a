"""The generators of variants, as earlier releases stored them."""

from .registry import State, is_fitted, upgrade


@upgrade("ProxySwap")
def _proxy_swap(state: State) -> None:
    """Its draws followed the rows' own numbers, and it measured no AUC."""
    if is_fitted(state):
        state.pop("_redrawn", None)
        state.update(_draws_by_units=True, _exchanged={}, remaining_auc_={})
