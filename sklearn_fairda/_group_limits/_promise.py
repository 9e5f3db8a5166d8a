"""The test behind ``confidence``, which follows Learn then Test (Angelopoulos, 2021).

Each candidate rule has the null hypothesis that it breaks the limit in the population.
It gets the same test as a model in a report.

The rules share the significance level by the fallback procedure (Wiens, 2003). Some
rules start with a part of the level, and each rule that passes hands its level on to
the next. Plain fixed-sequence testing would often stop at the first rule by chance.
"""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import make_interp_spline

from .._data.limit import GroupLimit
from .._data.verdict import p_within
from .._utils.means import Means

# Rules are solved at these shares of the limit, and the others are interpolated.
_SOLVED = (0.1, 0.4, 0.7, 1.0)
# A rule at a negative share overcorrects on the fitted rows, but may suit new ones.
_SEQUENCE = np.arange(-16, 21) / 20
_OTHER_STARTS = (-0.8, -0.4, 0.4, 0.8)


def rule_sequence(
    solve: Callable[[GroupLimit], np.ndarray], limit: GroupLimit
) -> np.ndarray:
    """The offsets of ever looser rules, the last of which is solved at ``limit``."""
    solved = [solve(limit.scaled(share)) for share in _SOLVED]
    return make_interp_spline(_SOLVED, solved, k=1)(_SEQUENCE)


def passing(
    counts_of: Callable[[int], np.ndarray],
    sizes: np.ndarray,
    limit: GroupLimit,
    confidence: float,
) -> list[int]:
    """The positions in ``rule_sequence`` of rules that all meet ``limit``.

    The chance that any of them does not is at most ``1 - confidence``. ``counts_of``
    a position and ``sizes`` have a row for each compared set and a column a group.
    """

    def p_value(position: int) -> float:
        return p_within(limit, list(map(Means.of_counts, counts_of(position), sizes)))

    # With few groups, sampling noise can favour a rule other than the one with no gap.
    # With many, noise only widens the gap, so that rule gets most of the level.
    elsewhere = 1 / sizes.shape[1]
    parts = dict.fromkeys(_OTHER_STARTS, elsewhere / len(_OTHER_STARTS))
    parts[0.0] = 1 - elsewhere
    passed, level = [], 0.0
    for position, share in enumerate(_SEQUENCE):
        level += (1 - confidence) * parts.get(share, 0)
        if level and p_value(position) <= level:
            passed.append(position)
        else:
            level = 0.0
    return passed
