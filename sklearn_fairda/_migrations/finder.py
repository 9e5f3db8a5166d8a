"""Serving classes at the paths under which earlier releases pickled them."""

import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from .registry import OLD_CLASSES


class _Finder(MetaPathFinder):
    """Takes over the import of each module that has lost a class, or has vanished."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        holds_old = any(old.startswith(f"{name}.") for old in OLD_CLASSES)
        if not (name in OLD_CLASSES or holds_old):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.loader is None:  # or a folder of stale bytecode
            return ModuleSpec(name, _Loader(None), is_package=True)
        if name not in OLD_CLASSES:
            return None
        spec.loader = _Loader(spec.loader)
        return spec


class _Loader(Loader):
    """Runs the module, if it still exists, and lets it answer for its old classes."""

    def __init__(self, real: Loader | None) -> None:
        self.real = real

    def exec_module(self, module: Any) -> None:
        if self.real is not None:
            module.__loader__ = module.__spec__.loader = self.real
            self.real.exec_module(module)
        module.__getattr__ = lambda name: _old_class(module, name)


def _old_class(module: ModuleType, name: str) -> type:
    if name not in OLD_CLASSES.get(module.__name__, ()):
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
    return OLD_CLASSES[module.__name__][name]()


def serve_old_paths() -> None:
    """Let ``pickle`` and its like import what ``registry.OLD_CLASSES`` lists."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
