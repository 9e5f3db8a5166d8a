"""The class behind every scorer, which works with metadata routing on and off."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from sklearn.utils.metadata_routing import MetadataRequest

from .versioned import Versioned


@dataclass(frozen=True, eq=False, repr=False)
class Scorer(Versioned):
    """A callable ``(estimator, X, y)`` to which a search can route metadata.

    A plain function would silently receive no metadata.

    Attributes
    ----------
    function : callable
        Called as ``function(estimator, X, y, **options, **metadata)``. Pickles refer
        to it by name, so moving it needs a migration.
    options : dict
    sign : {1, -1}
        -1 if a lower value of ``function`` is better.
    weighted : bool
        Whether ``function`` takes ``sample_weight``.
    requests : tuple of str
        The other metadata that it needs.
    """

    function: Callable[..., float]
    options: dict[str, Any]
    _: KW_ONLY
    sign: int = 1
    weighted: bool = True
    requests: tuple[str, ...] = ()

    def __call__(self, estimator: Any, X: Any, y: Any = None, **metadata: Any) -> float:
        return self.sign * self.function(estimator, X, y, **self.options, **metadata)

    def __repr__(self) -> str:
        shown = [self.function.__name__.lstrip("_")]
        for name, value in self.options.items():
            # A tuple may hold rows, such as those of a target, which are not for logs.
            text = "..." if isinstance(value, tuple) else repr(value)
            shown.append(f"{name}={getattr(value, '__name__', text)}")
        return f"Scorer({', '.join(shown)})"

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the request for this scorer's metadata."""
        request = MetadataRequest(owner=type(self).__name__)
        for keyword in (*self.requests, *["sample_weight"] * self.weighted):
            request.score.add_request(param=keyword, alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """scikit-learn's searches ask this when routing is off."""
        return self.weighted
