"""Problems in which what should not matter is known exactly."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.datasets import make_moons
from sklearn.utils import Bunch

from .._base.params import check_number
from .._base.randomness import own_generator


def _wave(X: ArrayLike) -> np.ndarray:
    return np.sin(2 * np.asarray(X)[:, 0])


def make_covariate_shift(
    n_samples: int = 400,
    *,
    shift: float = 3.0,
    noise: float = 0.1,
    random_state: Any = None,
) -> Bunch:
    """Generate a regression in which a proxy of the cause stops working.

    ``y = sin(2u) + noise``, with the first column ``u`` uniform on [-2, 2]. The
    second column is ``u + N(0, 0.2²)`` in the source and ``N(shift, 1)`` in the
    target.

    Parameters
    ----------
    n_samples : int, default=400
        Rows in each domain.
    shift : float, default=3.0
        Mean of the second column in the target.
    noise : float, default=0.1
        Standard deviation of the noise in ``y``.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    Bunch
        ``X``, ``y``, ``X_target`` and ``y_target``; ``true_function``, which maps
        rows to their response without noise; and ``directions``, the axis of the
        second column, for ``SubspaceMetric``.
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
    """Generate ``X = a U + b Z + noise``: a relevant factor and a protected one.

    ``U`` and ``Z`` are 0 or 1 with equal chance, and ``a``, of length 3, is
    orthogonal to ``b``. When ``U`` is independent of ``Z``, a linear encoder gives
    both groups the same law exactly if it maps ``b`` to zero.

    Parameters
    ----------
    n_samples : int, default=2000
        Rows.
    n_features : int, default=10
        Columns, at least 2.
    protected_strength : float, default=3.0
        Length of ``b``.
    noise : float, default=0.5
        Standard deviation of the Gaussian noise in each column.
    label_bias : float, default=0.3
        Share of the labels that copy ``Z`` instead of ``U``, which is what leads
        a plain model to use ``Z``.
    confounding : float, default=0.0
        Correlation of ``U`` with ``Z``. Above 0, aligning the groups no longer
        removes ``b``.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    Bunch
        ``X`` and ``y``; ``sensitive_features``, which is ``Z``; ``relevant``, which
        is ``U``; ``X_counterfactual``, the rows with ``Z`` flipped; and
        ``direction``, which is ``b``.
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


def make_rotated_moons(
    n_samples: int = 600,
    *,
    angle: float = 35.0,
    noise: float = 0.1,
    random_state: Any = None,
) -> Bunch:
    """Generate two centred half-moons, and a rotated second sample as the target.

    Parameters
    ----------
    n_samples : int, default=600
        Rows in each domain.
    angle : float, default=35.0
        Anticlockwise rotation of the target, in degrees.
    noise : float, default=0.1
        Standard deviation of the Gaussian noise.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    Bunch
        ``X``, ``y``, ``X_target`` and ``y_target``.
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
