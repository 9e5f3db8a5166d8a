"""What a bound returns."""

from dataclasses import dataclass

from .._utils.versioned import Versioned


@dataclass(frozen=True)
class TargetErrorBound(Versioned):
    """An upper bound on a model's mean squared error on the target rows.

    The error is measured against the true, noise-free function. The error against
    observed labels is larger by the variance of their noise.

    Attributes
    ----------
    value : float
        The bound, which is ``sum(terms.values()) ** 2``. It is ``inf`` if there is no
        bound.
    terms : dict of str to float
        The three terms whose sum is the square root of the bound, in the units of
        ``y``. They are ``"source_error"``, ``"model_roughness"`` and
        ``"true_roughness"``.
    measured : tuple of str
        The names of the terms that were computed from the data or ``true_function``.
    assumed : tuple of str
        The names of the terms that depend on ``assumed_roughness``.
    details : dict of str to float
        The constants and other quantities from which the terms were computed.
    reason : str or None
        Why ``value`` is infinite, or ``None`` if it is finite.
    """

    value: float
    terms: dict[str, float]
    measured: tuple[str, ...]
    assumed: tuple[str, ...]
    details: dict[str, float]
    reason: str | None = None

    def __str__(self) -> str:
        if self.reason is not None:
            return f"No bound holds for the target MSE. {self.reason}"
        lines = [
            f"  {name:<16}{term:>10.4g}  "
            + ("assumed" if name in self.assumed else "measured")
            for name, term in self.terms.items()
        ]
        title = f"Target MSE <= {self.value:.4g}, the square of the sum of"
        return "\n".join([title, *lines])
