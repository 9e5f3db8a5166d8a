"""The tables of migrations, and the functions that fill them.

Paths are relative to the package, and a class is written ``"module:Name"``.
"""

from collections import defaultdict
from collections.abc import Callable
from inspect import signature
from pkgutil import resolve_name
from typing import Any

from .._utils.versioned import FORMAT_VERSION

PACKAGE = "sklearn_fairda"

State = dict[str, Any]
Upgrade = Callable[[State], None]
Conversion = Callable[[State], Any]

# For each module that a release had, how to get each class that is no longer there.
OLD_CLASSES: dict[str, dict[str, Callable[[], type]]] = defaultdict(dict)
_UPGRADES: dict[tuple[int, str], list[Upgrade]] = defaultdict(list)


def moved(old_module: str, new_module: str, *names: str, **renamed: str) -> None:
    """Say where the classes ``names``, and each ``OldName="NewName"``, are today."""

    def finder_of(name: str) -> Callable[[], type]:
        return lambda: resolve_name(f"{PACKAGE}.{new_module}:{name}")

    for old, new in (dict(zip(names, names, strict=True)) | renamed).items():
        OLD_CLASSES[f"{PACKAGE}.{old_module}"][old] = finder_of(new)


def upgrade(*class_names: str, of_format: int = 0) -> Callable[[Upgrade], Upgrade]:
    """Register a function that edits a stored state into that of the next format.

    It serves today's classes of these names and their subclasses, bases first. The
    objects that the state holds have been upgraded already.
    """

    def register(function: Upgrade) -> Upgrade:
        for name in class_names:
            _UPGRADES[of_format, name].append(function)
        return function

    return register


def added(*class_names: str, of_format: int = 0, **values: Any) -> None:
    """Give a state that lacks these attributes the values that its release implied."""

    @upgrade(*class_names, of_format=of_format)
    def fill(state: State) -> None:
        state.update(values | state)


def replaced(old_class: str) -> Callable[[Conversion], Conversion]:
    """Register a function that makes today's object from a deleted class's state."""
    module, _, name = old_class.partition(":")

    def register(convert: Conversion) -> Conversion:
        class StandIn:
            def __setstate__(self, state: State) -> None:
                # The unpickler has handed this object out, so it must become the new.
                new = convert(state)
                vars(self).update(vars(new))
                self.__class__ = type(new)

        OLD_CLASSES[f"{PACKAGE}.{module}"][name] = lambda: StandIn
        return convert

    return register


def is_fitted(state: State) -> bool:
    """Whether this is the state of a fitted estimator."""
    return any(name.endswith("_") and not name.startswith("__") for name in state)


def upgrade_state(cls: type, state: State, version: int) -> None:
    """Bring the ``state`` of a ``cls`` from this format ``version`` up to date."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {cls.__name__} was stored by a later release of sklearn-fairda, in "
            f"format {version}; this release reads formats up to {FORMAT_VERSION}. "
            "Upgrade sklearn-fairda to open it."
        )
    _complete_parameters(state, set())
    ours = [c for c in reversed(cls.__mro__) if c.__module__.startswith(f"{PACKAGE}.")]
    for step in range(version, FORMAT_VERSION):
        for base in ours:
            for function in _UPGRADES.get((step, base.__name__), ()):
                function(state)


def _complete_parameters(held: Any, seen: set[int]) -> None:
    """Give scikit-learn's estimators in ``held`` the parameters added since.

    Without them, they would predict, but could be neither printed nor cloned.
    """
    if type(held).__module__.startswith("sklearn.") and hasattr(held, "get_params"):
        for name, parameter in signature(type(held)).parameters.items():
            if parameter.default is not parameter.empty and not hasattr(held, name):
                setattr(held, name, parameter.default)
        held = vars(held)
    if isinstance(held, dict | list | tuple) and id(held) not in seen:
        seen.add(id(held))
        for each in held.values() if isinstance(held, dict) else held:
            _complete_parameters(each, seen)
