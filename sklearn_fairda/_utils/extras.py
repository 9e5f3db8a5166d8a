"""Importing the packages of an optional extra."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, *, extra: str, needed_by: str) -> ModuleType:
    """Import ``module``, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{needed_by} needs {module.partition('.')[0].replace('_', '-')}. Install "
            f"the extra sklearn-fairda[{extra}]. In a checkout of the source, run pip "
            f'install ".[{extra}]".'
        ) from error
