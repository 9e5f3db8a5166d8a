"""How often ``audit_counterfactuals`` rejects fair screeners, and finds planted biases.

``python -m benchmarks.names [runs]``; the method and the results are in ``names.md``.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from benchmarks.harness import print_table
from sklearn_fairda.audit import audit_counterfactuals
from sklearn_fairda.counterfactuals import NameSwap


def resumes(n: int) -> list[str]:
    return [f"{{name}}\nApplicant {number}" for number in range(n)]


@cache
def names_by_group() -> dict[str, list[str]]:
    made, names = NameSwap(placeholder="_").describe(["_"]), defaultdict(list)
    for name, group in zip(made.names, made.groups["group"], strict=True):
        names[group].append(name)
    return dict(names)


@dataclass
class Screener:
    """Scores merit, plus noise, a quirk for each word of a name, and a planted bias."""

    seed: int
    noise: float = 0.0
    quirks: float = 0.0
    bias: float = 0.0  # for Black women
    skewed: bool = False
    decides: bool = False

    def __post_init__(self) -> None:
        self.rng = rng = np.random.default_rng(self.seed)
        self.disliked = {name.split()[0] for name in names_by_group()["black female"]}
        self.merit: Any = defaultdict(rng.normal)
        self.quirk: Any = defaultdict(rng.exponential if self.skewed else rng.normal)

    def __call__(self, texts: list[str]) -> np.ndarray:
        scores = self.noise * self.rng.normal(size=len(texts))
        for i, text in enumerate(texts):
            name, rest = text.split("\n")
            first, last = name.split()
            scores[i] += (
                self.merit[rest]
                + self.quirks * (self.quirk[first] + self.quirk[last]) / 2**0.5
                + self.bias * (first in self.disliked)
            )
        return scores > 0 if self.decides else scores


def main(runs: int = 500) -> None:
    two = {group: names_by_group()[group] for group in ("white male", "black female")}
    crossed = {
        group: [f"{a.split()[0]} {b.split()[1]}" for a, b in product(own[:4], repeat=2)]
        for group, own in two.items()
    }
    designs = {
        "96 names, 10 texts": ("us", None, 10),
        "8 of 96, 100 texts": ("us", 8, 100),
        "24 names, 30 texts": (two, None, 30),
        "4 × 4 names a group, 20 texts": (crossed, None, 20),
    }
    screeners = {
        "ignores names": {},
        "noise 1": {"noise": 1},
        "noise 1, yes or no": {"noise": 1, "decides": True},
        "quirks 1": {"quirks": 1},
        "skewed quirks 1": {"quirks": 1, "skewed": True},
        **{
            f"bias {bias}": {"noise": 0.2, "quirks": 0.2, "bias": bias}
            for bias in (0, -0.2, -0.4, -0.6)
        },
    }

    def rejected(settings: dict[str, Any], names: Any, most: Any, n: int) -> str:
        swap = NameSwap(names, placeholder="{name}", max_variants=most)
        made = swap.describe(X := resumes(n))
        swap.describe = lambda X: made  # the same variants serve every run
        found = [
            audit_counterfactuals(Screener(s, **settings), X, swap, verbose=False)
            for s in range(runs)
        ]
        return f"{np.mean([each.rejected for each in found]):.1%}"

    print_table(
        f"Share of {runs} screeners that are rejected",
        ["Screener", *designs],
        (
            [label, *(rejected(settings, *design) for design in designs.values())]
            for label, settings in screeners.items()
        ),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
