"""What the trees may see of a table: not every column, and not every category apart."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._data.table import Categories, TableView
from ..counterfactuals import ProxySwap
from ._xgboost import is_categorical


@dataclass(frozen=True, eq=False)
class TreeInputs:
    """A mask of the ``used`` columns, and some columns' codes that are ``merged``.

    In training, every other column holds ``filler`` in all rows.
    """

    used: np.ndarray
    filler: float
    merged: dict[int, list[int]] = field(default_factory=dict)

    @classmethod
    def of(cls, used: np.ndarray, min_child_weight: float, weights: np.ndarray) -> Self:
        """The inputs that keep every tree from splitting on a column outside ``used``.

        A constant does so if the empty side of a split, which weighs only a rounding
        error, is too light for ``min_child_weight``. Missing values always do so, but
        they make XGBoost treat the table as sparse, which takes up to twice as long.
        """
        return cls(used, 0.0 if min_child_weight >= 1e-3 * weights.mean() else np.nan)

    def blind_to(self, swap: ProxySwap, view: TableView) -> Self:
        """The inputs on which trees give a row and its variants the same score.

        This is the limit of an infinite penalty, and it needs no variants. A proxy
        whose values are all exchanged is withheld. If only some of its categories are
        exchanged, those become one. A missing value cannot be merged with categories,
        so a proxy that exchanges it is left to the penalty.
        """
        used = self.used & ~swap._redrawn
        merged = {}
        for position, levels in swap._exchanged_levels().items():
            column = view.columns[position]
            if levels and is_categorical(column) and None not in levels:
                assert isinstance(column, Categories)
                merged[position] = [column.levels.index(level) for level in levels]
        return replace(self, used=used if used.any() else self.used, merged=merged)

    @property
    def unchanged(self) -> np.ndarray:
        """A mask of the columns that the trees see as they are."""
        return self.used & ~np.isin(np.arange(len(self.used)), list(self.merged))

    def restrict(self, values: np.ndarray) -> np.ndarray:
        """A copy of a table's ``values``, as the trees see it in training."""
        with np.errstate(over="ignore"):  # as_codes names a column that overflows
            seen = values.astype(np.float32)
        seen[:, ~self.used] = self.filler
        for position, codes in self.merged.items():
            seen[np.isin(seen[:, position], codes), position] = codes[0]
        return seen

    def extend_splits(self, booster: Any, view: TableView) -> None:
        """Make the merged categories follow their first one at every split.

        The booster then gives the right answers for unchanged rows, also outside this
        library. The fields are those of XGBoost's documented model format.
        """
        if not self.merged:
            return
        model = json.loads(booster.save_raw("json"))
        for tree in model["learner"]["gradient_booster"]["model"]["trees"]:
            flat, sets = tree["categories"], []
            for node, start, size in zip(
                tree["categories_nodes"],
                tree["categories_segments"],
                tree["categories_sizes"],
                strict=True,
            ):
                own, position = flat[start : start + size], tree["split_indices"][node]
                if codes := self.merged.get(position):
                    kept = (
                        set(own) | set(codes)
                        if codes[0] in own
                        else set(own) - set(codes)
                    )
                    # A set must not be empty, so it may hold a code that no row has.
                    own = sorted(kept) or [len(view.columns[position].feature_names)]
                sets.append(own)
            sizes = list(map(len, sets))
            tree["categories"] = [code for own in sets for code in own]
            tree["categories_segments"] = np.cumsum([0, *sizes])[:-1].tolist()
            tree["categories_sizes"] = sizes
        booster.load_model(bytearray(json.dumps(model, ensure_ascii=False), "utf-8"))
