"""The target's class shares, to which an alignment reweights the labelled rows.

They are estimated from the rows, and not from the network's predictions. During
training, a network tends to predict the shares that the alignment assumes, so an
estimate from its predictions would confirm its own early mistakes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.stats import chi2
from sklearn.utils.extmath import safe_sparse_dot

from .._data.rows import Matrix, stack_rows
from .._utils.params import check_number
from ._context import FitContext

_MOST_ROWS = 600  # of a domain
_MOST_VALUES = 2**23
_MOST_FORCED = 0.05  # the share of a group whose class an alignment may have to change
_RESOLUTION = 16  # the mean number of repeats that stand for a row's weight
_MOST_LEFT = 0.75  # the share of the discrepancy that an accepted estimate may leave


def class_shares(context: FitContext) -> np.ndarray:
    """Each class's share of the labelled rows' weight."""
    assert context.classes is not None
    totals = np.bincount(context.y, context.sample_weight, len(context.classes))
    return totals / totals.sum()


def shares_of_target(setting: Any, context: FitContext) -> np.ndarray:
    """The shares that ``target_shares=setting`` stands for; targets count equally."""
    source = class_shares(context)
    if isinstance(setting, Mapping):
        return _stated(setting, np.asarray(context.classes).tolist())
    n_present = np.count_nonzero(source)
    if setting == "source" or context.model.takes_ids or n_present < 2:
        return source
    found = [_estimated(context, target, source) for target in context.targets]
    shares = source + np.mean(np.subtract(found, source), axis=0)
    known = context.target_labels
    return shares if known is None else _toward_counts(shares, known)


def _toward_counts(shares: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """``shares``, moved to those of ``codes`` by the part of the gap that is not noise.

    Chance alone gives Pearson's statistic a mean of one less than the classes' number.
    """
    seen = np.bincount(codes, minlength=len(shares)) / len(codes)
    statistic = len(codes) * np.square(seen - shares) @ (1 / shares.clip(min=1e-3))
    chance = len(shares) - 1
    return seen + (shares - seen) * chance / max(statistic, chance)


def with_similar_shares(
    groups: list[np.ndarray], context: FitContext
) -> list[np.ndarray]:
    """Each group's rows, repeated so that its class shares are near the common ones.

    Groups with equal features get equal predictions. So the total variation between a
    group's shares and the common ones is a share of rows that must change their class.
    A common share follows the harmonic mean of the class's counts in the groups that
    have it, which keeps a group's few rows of a class from ruling its draws.
    """
    y, weights, n_classes = context.y, context.sample_weight, context.y.max() + 1
    weights = np.ones(len(y)) if weights is None else weights
    counts = np.array([np.bincount(y[g], weights[g], n_classes) for g in groups])
    inverse = np.divide(1, counts, out=np.zeros_like(counts), where=counts > 0)
    harmonic = (counts > 0).sum(axis=0) / inverse.sum(axis=0).clip(min=1e-300)
    repeated = []
    for rows, own in zip(groups, counts, strict=True):
        own, common = own / own.sum(), harmonic * (own > 0) / harmonic[own > 0].sum()
        if (gap := np.abs(own - common).sum() / 2) > _MOST_FORCED:
            wanted = common + (own - common) * _MOST_FORCED / gap
            repeats = _RESOLUTION * wanted[y[rows]] / own[y[rows]]
            rows = np.repeat(rows, np.rint(repeats).astype(int))
        repeated.append(rows)
    return repeated


def _stated(shares: Mapping, classes: list) -> np.ndarray:
    if shares.keys() != set(classes):
        raise ValueError(
            f"target_shares must have a share for each of the classes {classes}, and "
            f"for no other; got {list(shares)}."
        )
    for label, share in shares.items():
        check_number(f"target_shares[{label!r}]", share, at_least=0)
    values = np.array([shares[label] for label in classes], dtype=float)
    check_number("The sum of target_shares", float(values.sum()), above=0)
    return values / values.sum()


def _estimated(context: FitContext, target: Matrix, source: np.ndarray) -> np.ndarray:
    """The mixture of the classes nearest to ``target``, or ``source`` without evidence.

    Nearness is the maximum mean discrepancy. A shift of the features can look like a
    change of shares. So the mixture must remove a good part of the discrepancy, and
    about as much of it as matching the domains' means does.
    """
    present, rng = np.flatnonzero(source), np.random.default_rng(0)
    most = _MOST_ROWS
    if not (sparse.issparse(context.X) or sparse.issparse(target)):
        most = min(most, _MOST_VALUES // target.shape[1])
    if min(most, target.shape[0]) < 5 * len(present):
        return source
    members = [np.flatnonzero(context.y == code) for code in present]
    drawn = [rng.permutation(rows)[: most // len(present)] for rows in members]
    own, other = np.concatenate(drawn), rng.permutation(target.shape[0])[:most]
    rows = stack_rows([context.X[own], target[other]]).astype(np.float64)
    products = safe_sparse_dot(rows, rows.T, dense_output=True)

    # Each column averages the rows of one class, and the last those of the target.
    cell = np.repeat(np.arange(len(present) + 1), [*map(len, drawn), len(other)])
    means = np.eye(len(present) + 1)[cell]
    if context.sample_weight is not None:
        means[: len(own)] *= context.sample_weight[own, np.newaxis]
    means /= means.sum(axis=0)
    before = source[present]
    centre = means[:, :-1] @ before
    variance = centre @ products.diagonal() - centre @ products @ centre
    if variance <= 1e-12 * products.diagonal().max():
        return source

    given = _kernel_means(products, means, variance)
    found = _nearest_mixture(given)
    gap, noise = _discrepancy(given, means, before)
    left = _discrepancy(given, means, found)[0]
    change = np.square(found - before) @ (1 / before)
    change /= 1 / len(context.y) + 1 / len(other)
    is_chance = gap - left < noise or chi2.sf(change, len(present) - 1) > 0.01
    if is_chance or left > _MOST_LEFT * gap:
        return source
    centres, domain = np.c_[centre, means[:, -1]], (cell == len(present)).astype(int)
    for _ in range(2):  # centre each domain, on both sides of the products
        products = (products - (centres.T @ products)[domain]).T
    moved = _discrepancy(_kernel_means(products, means, variance), means, before)[0]
    if left > max(moved, 0) + noise / 4:
        return source
    shares = source.copy()
    shares[present] = found
    return shares


def _kernel_means(
    products: np.ndarray, means: np.ndarray, variance: float
) -> np.ndarray:
    """The mean, between each two cells, of a wide and a narrow Gaussian kernel."""
    norms = products.diagonal()
    wide = np.exp((products - (norms[:, np.newaxis] + norms) / 2) / variance)
    return means.T @ (wide + np.square(np.square(wide))) @ means / 2


def _nearest_mixture(kernel: np.ndarray) -> np.ndarray:
    """The shares of the other cells whose mixture is nearest to the last one."""
    n_classes = len(kernel) - 1
    contrast = np.c_[np.eye(n_classes), -np.ones(n_classes)]
    values, vectors = np.linalg.eigh(contrast @ kernel @ contrast.T)
    root = (vectors * np.sqrt(values.clip(min=1e-12))).T
    # The discrepancy is homogeneous, so a soft constraint on the sum gives the optimum.
    design, goal = np.vstack([root, np.ones(n_classes)]), np.eye(n_classes + 1)[-1]
    shares = nnls(design, goal, maxiter=100 * n_classes)[0]
    return shares / shares.sum()


def _discrepancy(
    kernel: np.ndarray, means: np.ndarray, shares: np.ndarray
) -> tuple[float, float]:
    """The squared discrepancy of a mixture, less its sampling noise; and that noise."""
    contrast, chance = np.r_[shares, -1], np.square(means).sum(axis=0)
    variances = (1 - kernel.diagonal()) * chance / np.maximum(1 - chance, 1e-6)
    noise = np.square(contrast) @ variances
    return contrast @ kernel @ contrast - noise, noise
