"""Errors and warnings of the models, whose texts may quote the user's data."""

from pathlib import Path
from traceback import extract_tb
from typing import NamedTuple, Self
from warnings import WarningMessage

_OWN_FOLDER = str(Path(__file__).parents[1])


class Message(NamedTuple):
    """A ``full`` text, and the ``plain`` part that is known to quote no data."""

    plain: str
    full: str

    @classmethod
    def of_error(cls, error: Exception, prefix: str | None = None) -> Self:
        """Its type and its text, after a ``prefix`` that says what failed."""
        kind = type(error).__name__
        if prefix is None:
            text = safe_text(error)
            return cls(f"{kind}: {text}" if text else kind, f"{kind}: {error}")
        return cls(f"{prefix}: {kind}", f"{prefix}: {kind}: {error}")

    @classmethod
    def of_warning(cls, warning: WarningMessage) -> Self:
        """Its category and its text."""
        kind = warning.category.__name__
        return cls(kind, f"{kind}: {warning.message}")


def safe_text(error: Exception) -> str:
    """The part of an error's text that names only models, columns and settings."""
    if type(error).__name__ == "InvalidParameterError":  # it ends with the value
        # cross_validate puts its own name in place of the model's.
        return str(error).partition(" Got ")[0].replace(" of cross_validate", "")
    last = extract_tb(error.__traceback__)[-1]
    # NumPy's errors, which quote cells, also end in our frames, but at other lines.
    is_own = last.filename.startswith(_OWN_FOLDER) and (last.line or "")[:6] == "raise "
    return str(error) if is_own else ""
