"""A generator of variants that reaches a pipeline's step without having been run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .variants import fit_generator


@dataclass(frozen=True, eq=False)
class DeferredVariants:
    """``X_counterfactual`` for a step whose ``_draws_variants`` is true.

    Attributes
    ----------
    generator : object
        A fitted generator.
    X : array-like, frame or list
        The pipeline's raw rows, in the order of the rows that the step gets.
    transforms : tuple of callable
        The earlier steps, fitted.
    """

    generator: Any
    X: Any
    transforms: tuple[Callable[[Any], Any], ...] = ()

    @classmethod
    def of(cls, generator: Any, X: Any, y: Any) -> Self:
        """Start from the raw argument."""
        return cls(fit_generator(generator, X, y), X)

    def through(self, transform: Callable[[Any], Any]) -> Self:
        """After one more step."""
        return replace(self, transforms=(*self.transforms, transform))

    def deliver(self, Xt: Any) -> Self:
        """The argument for a step."""
        return self

    def generate(self, raw_rows: Any) -> tuple[Any, np.ndarray]:
        """The variants of some raw rows after the earlier steps, and their rows."""
        variants, rows = self.generator.generate(raw_rows)
        if not len(rows):
            return [], rows
        for transform in self.transforms:
            variants = transform(variants)
        return variants, rows
