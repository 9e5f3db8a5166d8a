"""What the displays share."""

import re
from collections.abc import Sequence
from typing import Any

from .._utils.docs import entries
from .._utils.extras import import_extra
from .._utils.versioned import Versioned

# Control characters but the line break and the tab, what XML forbids, and the
# overrides of direction, which would reverse the text that follows a name.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]"
)

DISPLAY_DOCS = entries("""
    ax : matplotlib Axes, default=None
        The axes to draw on. ``None`` creates a new figure.
    ax_ : matplotlib Axes
        The axes of the plot.
    axes_ : list of matplotlib Axes
        The panels.
    figure_ : matplotlib Figure
        The figure that holds the plot.
""") | {
    "axes": """
        ax : sequence of matplotlib Axes, default=None
            The axes to draw on, one for each panel. ``None`` creates a new figure.
    """,
    "returns_display": """
        Returns
        -------
        display : object
            The display, which holds the figure and the plotted values.
    """,
}


class Display(Versioned):
    """A plot's values; ``plot`` draws them on the axes that these methods provide."""

    def _panel(self, ax: Any, height: float = 3.8) -> Any:
        (self.ax_,) = self._find_axes(ax, 1, height)
        return self.ax_

    def _panels(self, ax: Any, n_panels: int, height: float = 3.8) -> list[Any]:
        self.axes_ = self._find_axes(ax, n_panels, height)
        return self.axes_

    def _find_axes(self, ax: Any, n_panels: int, height: float) -> list[Any]:
        """The axes that were given as ``ax``, or those of a new figure."""
        if ax is None:
            name = type(self).__name__
            plt = import_extra("matplotlib.pyplot", extra="report", needed_by=name)
            size = (max(6.0, 3.6 * n_panels), height)
            ax = plt.subplots(1, n_panels, figsize=size, layout="constrained")[1]
        axes = [ax] if hasattr(ax, "figure") else list(ax)
        if len(axes) != n_panels:
            raise ValueError(f"ax must hold {n_panels} axes; got {len(axes)}.")
        for panel in axes:
            panel.spines[["top", "right"]].set_visible(False)
        self.figure_ = axes[0].figure
        return axes


def printable(text: object) -> str:
    """``text`` with each character that cannot be shown spelled as its escape."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def shortened(text: object, most: int) -> str:
    """``text`` in at most this many characters."""
    return whole if len(whole := str(text)) <= most else f"{whole[: most - 1]}…"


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
