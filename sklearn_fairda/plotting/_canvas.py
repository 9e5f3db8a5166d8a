"""What the displays share."""

import re
from collections.abc import Sequence
from typing import Any

from .._utils.extras import import_extra

# Control characters but the line break and the tab, what XML forbids, and the
# overrides of direction, which would reverse the text that follows a name.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]"
)


def axes_for(
    display: object, ax: Any, n_panels: int = 1, height: float = 3.8
) -> list[Any]:
    """The ``n_panels`` axes that were given as ``ax``, or those of a new figure."""
    if ax is None:
        name = type(display).__name__
        plt = import_extra("matplotlib.pyplot", extra="report", needed_by=name)
        size = (max(6.0, 3.6 * n_panels), height)
        ax = plt.subplots(1, n_panels, figsize=size, layout="constrained")[1]
    axes = [ax] if hasattr(ax, "figure") else list(ax)
    if len(axes) != n_panels:
        raise ValueError(f"ax must hold {n_panels} axes; got {len(axes)}.")
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return axes


def printable(text: object) -> str:
    """``text`` with each character that cannot be shown spelled as its escape."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def literal(text: object) -> str:
    """``text`` so that matplotlib does not read dollar signs as a formula."""
    return printable(text).replace("\t", " ").replace("$", r"\$")


def add_legend(
    ax: Any, handles: Sequence[Any], labels: Sequence[Any], **at: Any
) -> None:
    """Add a legend; matplotlib would skip labels that start with an underscore."""
    legend = ax.legend(handles, ["name"] * len(handles), fontsize="small", **at)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(literal(label))
