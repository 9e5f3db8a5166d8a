"""Covariances between the sensitive attribute and the scores, as linear limits."""

import numpy as np

from .._data.groups import Groups
from .._utils.memory import require_memory
from ._training import Population
from .dual.problem import Limits

# These bound the covariance with min(0, y f), which is not convex.
MISTREATMENT = ("error_rate", "false_positive_rate", "false_negative_rate")

_MOST_GROUPS = 200


def check_population(population: Population) -> None:
    """Require that the constraint has something to compare in every set of rows."""
    attribute, name, limit = population.attribute, population.name, population.limit
    n_positives, n_sets, n_rows = population.compared.shape
    if isinstance(attribute, Groups):
        if len(attribute.labels) > _MOST_GROUPS:
            raise ValueError(
                f"{name} has {len(attribute.labels)} groups, but at most "
                f"{_MOST_GROUPS} are allowed. Merge some groups."
            )
        limit.require_rows(population.labels, attribute, population.weights, name)
        require_memory(
            8 * len(attribute.labels) * n_sets * n_rows * (n_positives + 5),
            f"A constraint on {len(attribute.labels)} groups of {n_rows} rows",
            "Merge some groups.",
        )
        return
    for weights in population.compared.reshape(-1, n_rows):
        if not weights.any() or not np.ptp(attribute[weights > 0], axis=0).all():
            raise ValueError(
                f"A column of {name} is constant on the rows that {limit.constraint} "
                "compares, so there is nothing to constrain. Drop that column."
            )


def covariance_rows(
    population: Population, n_rows: int, *, every_group: bool = False
) -> dict[int, np.ndarray]:
    """For each constrained output, the rows ``a`` of the covariances ``a @ scores``.

    There is one for each set of compared rows and each group or continuous column.
    Of two groups only the second counts, since their rows are opposite.
    """
    attribute = population.attribute
    if isinstance(attribute, Groups):
        first = int(len(attribute.labels) == 2 and not every_group)
        levels = np.arange(first, len(attribute.labels))
        columns = attribute.codes == levels[:, np.newaxis]
    else:
        columns = attribute.T
    by_output = {}
    for output, sets in zip(population.outputs, population.compared, strict=True):
        rows = np.zeros((len(sets), len(columns), n_rows))
        for block, weights in zip(rows, sets, strict=True):
            shares = weights / weights.sum()
            block[:, population.rows] = (columns - (columns @ shares)[:, None]) * shares
        by_output[output] = rows.reshape(-1, n_rows)
    return by_output


def covariance_limits(
    rows: np.ndarray, population: Population, threshold: float, penalty: float
) -> Limits:
    """``|rows @ scores| <= threshold``, or the quadratic ``penalty`` if it is not 0."""
    if not penalty:
        return Limits.of(rows, -threshold, threshold)
    # Half the penalty on each of many groups is what two opposite rows add up to.
    attribute = population.attribute
    halved = isinstance(attribute, Groups) and len(attribute.labels) > 2
    return Limits.of(rows, 0, 0, (1 + halved) / penalty)


def covariances(
    constraint: str, rows: np.ndarray, signs: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """The quantities that ``constraint`` bounds."""
    values = np.minimum(0, signs * scores) if constraint in MISTREATMENT else scores
    return rows @ values
