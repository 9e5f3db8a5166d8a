"""What the trees may see of a table: not every column, and not every category apart."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class TreeInputs:
    """A mask of the ``used`` columns, and some columns' codes that are ``merged``."""

    used: np.ndarray
    merged: dict[int, list[int]] = field(default_factory=dict)

    @property
    def unchanged(self) -> np.ndarray:
        """A mask of the columns that the trees see as they are."""
        return self.used & ~np.isin(np.arange(len(self.used)), list(self.merged))
