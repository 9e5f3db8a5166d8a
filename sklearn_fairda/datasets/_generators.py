"""Problems in which what should not matter is known exactly."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.datasets import make_moons
from sklearn.utils import Bunch

from .._utils.docs import documented
from .._utils.params import check_number
from .._utils.randomness import own_generator


def _wave(X: ArrayLike) -> np.ndarray:
    return np.sin(2 * np.asarray(X)[:, 0])


@documented()
def make_covariate_shift(
    n_samples: int = 400,
    *,
    shift: float = 3.0,
    noise: float = 0.1,
    random_state: Any = None,
) -> Bunch:
    """Generate a regression problem with a feature that misleads after a shift.

    There are two columns, and ``y`` depends only on the first. In the source domain,
    which has the training rows, the second column is a noisy copy of the first, so a
    model is tempted to use it. In the target domain, where the model is tested, the
    second column is unrelated to ``y``.

    Parameters
    ----------
    n_samples : int, default=400
        The number of rows in each domain.
    shift : float, default=3.0
        The mean of the second column in the target domain.
    noise : float, default=0.1
        The standard deviation of the noise in ``y``.
    {random_state}

    Returns
    -------
    Bunch
        ``X`` and ``y`` are the source data, and ``X_target`` and ``y_target`` are the
        target data. ``true_function`` maps rows to their value of ``y`` without noise.
        ``directions`` holds the axis of the second column, which you can pass to
        ``SubspaceMetric``.

    Notes
    -----
    The first column ``u`` is uniform on [-2, 2], and ``y = sin(2u) + noise``. The
    second column is ``u + N(0, 0.2²)`` in the source and ``N(shift, 1)`` in the target.
    """
    check_number("n_samples", n_samples, at_least=1, integer=True)
    check_number("shift", shift)
    check_number("noise", noise, at_least=0)
    rng = own_generator(random_state)
    source, target = rng.uniform(-2, 2, size=(2, n_samples))
    X = np.column_stack([source, rng.normal(source, 0.2)])
    X_target = np.column_stack([target, rng.normal(shift, 1, n_samples)])
    return Bunch(
        X=X,
        y=rng.normal(_wave(X), noise),
        X_target=X_target,
        y_target=rng.normal(_wave(X_target), noise),
        true_function=_wave,
        directions=np.array([[0.0, 1.0]]),
    )


@documented()
def make_factor_model(
    n_samples: int = 2000,
    n_features: int = 10,
    *,
    protected_strength: float = 3.0,
    noise: float = 0.5,
    label_bias: float = 0.3,
    confounding: float = 0.0,
    random_state: Any = None,
) -> Bunch:
    """Generate a classification problem in which a protected attribute shifts the rows.

    The features depend on two binary factors. ``U`` is the relevant factor, which a
    fair model should use. ``Z`` is the protected attribute, which it should not use.
    Some of the labels are biased, and equal ``Z`` instead of ``U``.

    Parameters
    ----------
    n_samples : int, default=2000
        The number of rows.
    n_features : int, default=10
        The number of columns, which must be at least 2.
    protected_strength : float, default=3.0
        How far the protected attribute moves a row. This is the length of ``b`` in the
        Notes.
    noise : float, default=0.5
        The standard deviation of the Gaussian noise in each column.
    label_bias : float, default=0.3
        The share of the labels that are copied from ``Z`` instead of ``U``. This bias
        is what leads an ordinary model to use ``Z``.
    confounding : float, default=0.0
        The correlation between ``U`` and ``Z``. If it is above 0, giving the two groups
        the same distribution of features is not the same as removing ``b``.
    {random_state}

    Returns
    -------
    Bunch
        ``X`` and ``y`` are the rows and their labels. ``sensitive_features`` is ``Z``,
        and ``relevant`` is ``U``. ``X_counterfactual`` holds the same rows with ``Z``
        flipped. ``direction`` is the vector ``b``.

    Notes
    -----
    ``U`` and ``Z`` are each 0 or 1 with equal probability, and a row is
    ``(U - ½) a + (Z - ½) b + noise``. The vector ``a`` has length 3 and is orthogonal
    to ``b``. If ``U`` is independent of ``Z``, a linear encoder gives both groups the
    same distribution if and only if it maps ``b`` to zero.
    """
    check_number("n_samples", n_samples, at_least=1, integer=True)
    check_number("n_features", n_features, at_least=2, integer=True)
    check_number("protected_strength", protected_strength, at_least=0)
    check_number("noise", noise, at_least=0)
    check_number("label_bias", label_bias, at_least=0, at_most=1)
    check_number("confounding", confounding, at_least=0, at_most=1)
    rng = own_generator(random_state)
    axes = np.linalg.qr(rng.normal(size=(n_features, 2)))[0].T
    a, b = 3 * axes[0], protected_strength * axes[1]
    group, coin = rng.randint(2, size=(2, n_samples))
    relevant = np.where(rng.random_sample(n_samples) < confounding, group, coin)
    X = rng.normal(np.outer(relevant - 0.5, a) + np.outer(group - 0.5, b), noise)
    return Bunch(
        X=X,
        y=np.where(rng.random_sample(n_samples) < label_bias, group, relevant),
        sensitive_features=group,
        relevant=relevant,
        X_counterfactual=X + np.outer(1 - 2 * group, b),
        direction=b,
    )


@documented()
def make_rotated_moons(
    n_samples: int = 600,
    *,
    angle: float = 35.0,
    noise: float = 0.1,
    random_state: Any = None,
) -> Bunch:
    """Generate a classification problem whose target domain is rotated.

    The source domain, which has the training rows, consists of two interleaving
    half-moons that are centred on the origin. The target domain, where the model is
    tested, is a second sample that is rotated around the origin.

    Parameters
    ----------
    n_samples : int, default=600
        The number of rows in each domain.
    angle : float, default=35.0
        The anticlockwise rotation of the target domain, in degrees.
    noise : float, default=0.1
        The standard deviation of the Gaussian noise.
    {random_state}

    Returns
    -------
    Bunch
        ``X`` and ``y`` are the source data, and ``X_target`` and ``y_target`` are the
        target data.
    """
    check_number("n_samples", n_samples, at_least=2, integer=True)
    check_number("angle", angle)
    check_number("noise", noise, at_least=0)
    rng = own_generator(random_state)
    X, y = make_moons(n_samples, noise=noise, random_state=rng)
    X_target, y_target = make_moons(n_samples, noise=noise, random_state=rng)
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    X_target = (X_target - X_target.mean(axis=0)) @ [[cos, sin], [-sin, cos]]
    return Bunch(X=X - X.mean(axis=0), y=y, X_target=X_target, y_target=y_target)
