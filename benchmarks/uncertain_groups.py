"""How often ``audit_decisions`` is wrong when the groups are given as probabilities.

``python -m benchmarks.uncertain_groups [n_runs]``
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from sklearn_fairda.audit import audit_decisions

from .data import read_table
from .harness import print_table

LIMIT, JUST_UNDER, FAIR = 0.8, 0.799, 0.95
RACES = ["black", "white", "hispanic", "asian"]
Sample = dict[str, Any]


@cache
def census() -> np.ndarray:
    """The share of people with each surname and each of the ``RACES``."""
    table = read_table("surnames_us")
    joint = table[RACES].fillna(0).to_numpy(float) * table[["count"]].to_numpy()
    return joint / joint.sum()


def surnames(
    rng: Any, ratio: float, n: int, *, merged: bool = False, labels: bool = False
) -> Sample:
    """The first group has ``ratio`` times the others' rate, whatever the surname."""
    joint = census()
    if merged:
        joint = np.c_[joint[:, 0], joint[:, 1:].sum(axis=1)]
    cells = rng.choice(joint.size, n, p=joint.ravel())
    name, group = np.divmod(cells, joint.shape[1])
    sample = {"sensitive_proba": (joint / joint.sum(axis=1, keepdims=True))[name]}
    rate = np.where(group == 0, ratio, 1) * 0.5
    if labels:  # the base rates differ, so b is not calibrated within a label
        y = rng.random(n) < np.where(group == 0, 0.35, 0.6)
        sample |= {"y_true": y, "constraint": "equal_opportunity"}
        rate = np.where(y, 1.6 * rate, 0.2)
    return sample | {"decisions": rng.random(n) < rate}


def clue(
    rng: Any,
    ratio: float,
    n: int,
    *,
    link: float = 0.0,
    sharpen: float = 1.0,
    known: tuple[float, float] | None = None,
    copies: int = 1,
) -> Sample:
    """A clue 1.5 sd apart, correlated by ``link`` with the feature that decides.

    ``sharpen`` multiplies the log odds. ``known`` are the chances that the group is
    recorded: for the smaller group's rejected members, and for everyone else.
    """
    n //= copies
    minor = rng.random(n) < 0.3
    feature, noise = rng.normal(size=(2, n))
    z = link * feature + np.sqrt(1 - link**2) * noise - 1.5 * minor
    b = expit(sharpen * (logit(0.3) - 1.5 * z - 1.5**2 / 2))
    selected = feature + ndtri(0.5 * ratio) * minor > 0
    sample = {"decisions": selected, "sensitive_proba": np.c_[1 - b, b]}
    if known:
        answers = rng.random(n) < np.where(minor & ~selected, *known)
        sample["sensitive_features"] = np.where(answers, minor, np.nan)
    if copies > 1:
        sample["groups"] = np.arange(n)
    return {key: np.repeat(each, copies, axis=0) for key, each in sample.items()}


HOLDS = {
    "surnames, 2 groups": partial(surnames, merged=True),
    "surnames, 4 groups": surnames,
    "surnames, equal opportunity": partial(surnames, merged=True, labels=True),
    "clue, no link": clue,
    "clue, link 0.04": partial(clue, link=0.04),
    "clue, clusters of 4": partial(clue, copies=4),
    "clue, link -0.15, 10% known": partial(clue, link=-0.15, known=(0.1, 0.1)),
    "clue, overconfident, 1% known": partial(clue, sharpen=3, known=(0.01, 0.01)),
}
BROKEN = {
    "clue, link -0.05": partial(clue, link=-0.05),
    "clue, link -0.15": partial(clue, link=-0.15),
    "clue, link 0.4": partial(clue, link=0.4),
    "clue, overconfident": partial(clue, sharpen=3),
    "clue, volunteered": partial(clue, known=(0.07, 0.1)),
}


def verdicts(
    draw: Callable, ratio: float, n: int, n_runs: int, *, likeliest: bool = False
) -> Counter:
    """The verdicts of ``n_runs`` audits; ``likeliest`` thresholds the probabilities."""
    rng, found = np.random.default_rng(0), Counter()
    for _ in range(n_runs):
        sample = draw(rng, ratio, n)
        if likeliest:
            sample["sensitive_features"] = sample.pop("sensitive_proba").argmax(axis=1)
        found[audit_decisions(**sample, min_ratio=LIMIT).verdict] += 1
    return found


def speed(n: int = 1_000_000) -> None:
    """Print the CPU time of an audit of ``n`` scores, by sex and six races."""
    rng = np.random.default_rng(0)
    scores, races = rng.random(n), list("uvwxyz")
    table = pd.DataFrame(
        {"sex": rng.choice(["f", "m"], n), "race": rng.choice(races, n)}
    )
    proba = pd.DataFrame(rng.dirichlet([0.3] * 6, n), columns=races)
    cases = {
        "recorded": {"sensitive_features": table},
        "recorded, in clusters": {
            "sensitive_features": table,
            "groups": table.index // 3,
        },
        "race as probabilities": {
            "sensitive_features": table.sex,
            "sensitive_proba": proba,
        },
    }
    rows = [[name] for name in cases]
    for row, given in zip(rows, cases.values(), strict=True):
        for y in (None, rng.random(n) < scores):
            start = time.process_time()
            audit_decisions(scores, threshold=0.5, y_true=y, min_ratio=LIMIT, **given)
            row.append(f"{time.process_time() - start:.1f}")
    print_table(f"CPU seconds for {n} rows", ["Groups", "No labels", "Labels"], rows)


def main(n_runs: int = 1000, n: int = 20_000) -> None:
    """Print the tables of ``uncertain_groups.md``."""
    speed()
    rows, fewer = [], n_runs // 10
    for name, draw in (HOLDS | BROKEN).items():
        ours = verdicts(draw, JUST_UNDER, n, n_runs)["pass"] / n_runs
        naive = verdicts(draw, JUST_UNDER, n, fewer, likeliest=True)["pass"] / fewer
        fair = verdicts(draw, FAIR, n, fewer)
        shares = naive, fair["pass"] / fewer, fair["fail"] / fewer
        holds = "yes" if name in HOLDS else "no"
        rows.append([name, holds, f"{ours:.1%}", *(f"{s:.0%}" for s in shares)])
    columns = ["Wrong pass", "With the likeliest group", "Fair: pass", "Fair: fail"]
    print_table(
        f"{n_runs} audits of {n} rows", ["Groups", "Assumption holds", *columns], rows
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
