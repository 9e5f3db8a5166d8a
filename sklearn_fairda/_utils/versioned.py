"""The format version that every pickled object of the library carries."""

from typing import Any

# Raise it in the first change after a release that alters what an object stores.
FORMAT_VERSION = 1

_KEY = "_fairda_format"


class Versioned:
    """Stamps its pickles, and hands the state of any other format to the migrations.

    It goes first among the bases. A subclass that converts its own state calls
    ``super().__setstate__`` before it reads any attribute.
    """

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return {**(state or {}), _KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop(_KEY, 0)) != FORMAT_VERSION:
            from .._migrations import upgrade_state

            upgrade_state(type(self), state, version)
        # Not through setattr, which a frozen dataclass refuses.
        getattr(super(), "__setstate__", vars(self).update)(state)
