"""What a bound returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TargetErrorBound:
    """An upper bound on the mean squared distance from the true function.

    Attributes
    ----------
    value : float
        The bound on the target rows: ``sum(terms.values()) ** 2``. Noisy labels add
        their variance to the error that is observed. ``inf`` if there is no bound.
    terms : dict of str to float
        What ``"source_error"``, ``"model_roughness"`` and ``"true_roughness"`` each
        add to the root of the bound, in the units of ``y``.
    measured : tuple of str
        The terms that were computed from the data, or from ``true_function``.
    assumed : tuple of str
        The terms that rest on ``assumed_roughness``.
    details : dict of str to float
        The constants and raw quantities behind the terms.
    reason : str or None
        Why ``value`` is infinite.
    """

    value: float
    terms: dict[str, float]
    measured: tuple[str, ...]
    assumed: tuple[str, ...]
    details: dict[str, float]
    reason: str | None = None

    def __str__(self) -> str:
        if self.reason is not None:
            return f"No bound on the target MSE: {self.reason}"
        lines = [
            f"  {name:<16}{term:>10.4g}  "
            + ("assumed" if name in self.assumed else "measured")
            for name, term in self.terms.items()
        ]
        title = f"Target MSE <= {self.value:.4g}, the square of the sum of"
        return "\n".join([title, *lines])
