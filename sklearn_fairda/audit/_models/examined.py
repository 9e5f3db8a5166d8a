"""Until the report imports ``takes`` from ``checks``."""

from .checks import takes

__all__ = ["takes"]
