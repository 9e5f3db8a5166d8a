"""Fitted fair boosting models, as earlier releases stored them."""

from .registry import State, added, upgrade

added("FittedTrees", max_gap=None, min_split_loss=0.0, _intercept=None)
added("FittedTrees", init=None, rows_new_to_init=False)
added(
    "FairBoostingClassifier",
    constraint="demographic_parity",
    min_ratio=None,
    selection_rate=None,
    pos_label=None,
)


@upgrade("FittedTrees")
def _used_columns(state: State) -> None:
    """They read every column but the protected ones."""
    if "booster_" not in state:
        return
    import numpy as np

    from .._data.rows import find_columns

    view, protected = state["_view"], state["sensitive_columns"]
    used = state["_used"] = np.ones(len(view.columns), dtype=bool)
    if protected is not None:
        where = (view.names, len(used), "sensitive_columns")
        used[find_columns(protected, *where)] = False
