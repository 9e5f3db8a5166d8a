"""The table encoder and the generators, as earlier releases stored them."""

from .registry import State, added, moved, replaced, upgrade

moved("_base.table", "_data.columns", "Categories", "Numbers")
moved("_base.table", "_data.table", "TableView")
added("ProxyDisplay", remaining_auc=None)


@upgrade("Categories")
def _identifier_by_its_levels(state: State) -> None:
    state["is_identifier"] = len(state["levels"]) + state["has_missing"] > 1001


@replaced("_group_limits._columns:Columns")
def _row_encoder(state: State) -> object:
    """Its view held only the ``tabular`` columns, and was ``None`` without any."""
    from .._data.columns import Unread
    from .._data.encoder import RowEncoder
    from .._data.table import TableView

    if state["scale"] is not None:
        return RowEncoder(None, [], state["scale"])
    read = state["view"].columns if state["view"] else ()
    columns = dict(zip(state["tabular"], read, strict=True))
    columns |= {position: Unread(f"x{position}") for position in state["worded"]}
    view = TableView(tuple(columns[position] for position in sorted(columns)), None)
    return RowEncoder(view, state["worded"])
