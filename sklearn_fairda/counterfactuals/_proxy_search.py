"""Which columns of a table stand in for its protected attributes."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, stats

_BINS = 8
_STRONG = 0.35  # a column this strong is a proxy, whatever else it tells
_WEAK = 0.02  # one weaker than this never is
_WEAK_IN_DOUBT = 0.06  # nor one weaker than this, if the rows are very few
_LEADING = 0.05  # without labels: this strong, and near the strongest column
_NEAR = 0.6
_CHANCE = 1e-3  # how often a test may mistake noise for a signal
# The share of the explained variance of y that one proxy, and all together, may add.
_OWN_SHARE, _JOINT_SHARE = 0.005, 0.015
_COMMONEST_LEVELS = 50  # of a category, that get a feature of their own in the basis


def cell_codes(
    values: np.ndarray, is_category: bool, n_bins: int = _BINS
) -> np.ndarray:
    """A code for each level or each bin of about equal size, and for missing cells."""
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if is_category or len(distinct) <= n_bins:
        return codes
    middles = (np.cumsum(counts) - counts / 2) / len(values)
    bins = np.where(np.isnan(distinct), n_bins, np.floor(n_bins * middles))
    return np.unique(bins, return_inverse=True)[1][codes]


def strength(cells: np.ndarray, attribute: np.ndarray) -> float:
    """The share of the attribute's variance that a column's ``cells`` explain.

    It is adjusted for chance, and 0 unless an analysis of variance finds it real. For
    groups it is the Goodman–Kruskal tau: their indicators' variances are summed.
    """
    if attribute.dtype.kind == "f":
        present = ~np.isnan(attribute)
        cells, ranks = cells[present], stats.rankdata(attribute[present])
        ranks -= ranks.mean()
        sizes = np.bincount(cells)
        between = np.sum(np.bincount(cells, ranks) ** 2 / sizes.clip(min=1))
        total = ranks @ ranks
    else:
        sizes, groups = np.bincount(cells), np.bincount(attribute)
        pairs, counts = np.unique(cells * len(groups) + attribute, return_counts=True)
        chance = groups @ groups / len(cells)
        between = np.sum(counts**2 / sizes[pairs // len(groups)]) - chance
        total = len(cells) - chance
    used = np.count_nonzero(sizes) - 1
    left = len(cells) - 1 - used
    if not used or left < 2 * _BINS or total <= 0:
        return 0.0
    within = max(total - between, 0) / left
    if between / used <= within * stats.f.isf(_CHANCE, used, left):
        return 0.0
    return float(1 - within * (len(cells) - 1) / total)


def leading_columns(strengths: np.ndarray, *, has_labels: bool) -> np.ndarray:
    """A mask of the columns that are proxies by their strength alone.

    ``strengths`` has a row for each attribute. With labels only the strong columns
    are, since ``idle_columns`` can then judge the weaker ones.
    """
    leading = strengths >= _STRONG
    if not has_labels:
        strongest = strengths.max(axis=1, keepdims=True)
        leading |= strengths >= np.maximum(_LEADING, _NEAR * strongest)
    return np.max(leading, axis=0)


def basis(values: np.ndarray, is_category: bool, degree: int) -> np.ndarray:
    """Features of one column in which an additive model of the labels is linear."""
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if is_category or len(distinct) <= degree + 1:
        common = np.argsort(-counts, kind="stable")[:_COMMONEST_LEVELS]
        # The commonest level is left to the intercept, unless the rare ones are.
        return codes[:, np.newaxis] == common[len(distinct) <= _COMMONEST_LEVELS :]
    missing = np.isnan(values)
    ranks = (np.cumsum(counts) - counts / 2)[codes] / np.count_nonzero(~missing)
    powers = np.polynomial.legendre.legvander((2 * ranks - 1) * ~missing, degree)[:, 1:]
    return np.column_stack([powers, missing]) if missing.any() else powers


def idle_columns(
    bases: Sequence[np.ndarray], targets: np.ndarray, strengths: np.ndarray
) -> np.ndarray:
    """A mask of the columns that tell of an attribute, and nothing else of the labels.

    The ``targets`` are regressed on the ``bases`` of all columns, the protected ones
    too. A column is idle if leaving it out loses next to nothing, or no more than
    noise would. Columns leave one at a time, so of two that say the same, one stays.
    The more of a real loss that noise could hide, the stronger a column must be.
    """
    idle = np.zeros(len(bases), dtype=bool)
    owner = np.repeat(np.arange(len(bases)), [each.shape[1] for each in bases])
    n_left = len(targets) - len(owner) - 1
    if strengths.max() < _WEAK or n_left < len(owner) or not targets.size:
        return idle
    features = np.column_stack(bases).astype(np.float64)
    features -= features.mean(axis=0)
    targets = targets - targets.mean(axis=0)
    gram, moments = features.T @ features, features.T @ targets
    inverse = linalg.inv(gram + 1e-3 * np.eye(len(gram)))
    coef = inverse @ moments
    explained = np.sum(coef * moments, axis=0)
    noise = (np.sum(targets**2, axis=0) - explained).clip(min=1e-100) / n_left

    def lost(columns: np.ndarray) -> np.ndarray:
        """The sums of squares that the fit loses without these columns."""
        out = np.flatnonzero(columns[owner])
        return np.sum(
            coef[out] * np.linalg.solve(inverse[np.ix_(out, out)], coef[out]), 0
        )

    def excess(loss: np.ndarray, columns: np.ndarray, share: float) -> float:
        """That loss as a multiple of what is allowed."""
        size = np.count_nonzero(columns[owner])
        by_chance = noise * stats.chi2.isf(_CHANCE / len(noise), size)
        allowed = np.maximum(by_chance, share * explained + noise * size)
        return float(np.max(loss / allowed.clip(min=1e-300)))

    hidden = stats.chi2.isf(_CHANCE, 3) / max(
        _JOINT_SHARE * np.max(explained / noise), 1e-9
    )
    weakest = np.clip(_WEAK * hidden, _WEAK, _WEAK_IN_DOUBT)
    alone = {
        j: np.arange(len(bases)) == j for j in np.flatnonzero(strengths >= weakest)
    }
    price = {j: excess(lost(c), c, _OWN_SHARE) / strengths[j] for j, c in alone.items()}
    # A strong column changes in any case, so it cannot stand in for a weaker one.
    strong = strengths >= _STRONG
    for stage, gone in ((strong, np.zeros_like(strong)), (~strong, strong)):
        before, so_far = lost(gone), lost(gone)
        # Those that say least of the labels, for what they say of a group, go first.
        for j in sorted(filter(stage.__getitem__, alone), key=price.__getitem__):
            loss = lost(gone | idle | alone[j])
            own = excess(loss - so_far, alone[j], _OWN_SHARE)
            joint = excess(loss - before, (idle | alone[j]) & stage, _JOINT_SHARE)
            if max(own, joint) <= 1:
                idle[j], so_far = True, loss
    return idle


def typical_cells(cells: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Which cells, one a row, are typical of which groups, one a column.

    A cell is typical of a group if it raises that group's log-odds by at least half
    as much as any cell does: "wife" is typical of women, and "unmarried" is not.
    """
    counts = np.zeros((cells.max() + 1, groups.max() + 1))
    np.add.at(counts, (cells, groups), 1)
    shares = counts.sum(axis=0) / len(cells)
    counts += 2 * shares  # two rows' worth of doubt, so that no rare cell is extreme
    odds = counts / (counts.sum(axis=1, keepdims=True) - counts).clip(min=1e-300)
    lift = np.log(odds * (1 - shares) / shares)
    return (lift > 0) & (lift >= lift.max(axis=0) / 2)
