"""Which stability theorem covers a fit, and the constants that it gives.

With N rows, λ = alpha, a covariance threshold c and a covariance penalty w::

    S1: β = σ²κ² / (λN)
    S2: β = σκ · min(σκ / (λN) + √(δBℓ₀ / (λc)), 2B)
    S3: β = σκ · (σκ / (λN) + wδκBr / λ), the last term for each set of rows compared

- ℓ₀ is the loss of f = 0, and κ bounds √k(x, x), the intercept's part included.
- σ is the loss's largest slope: 1, or 2κB + 2 for least squares.
- B bounds ‖f‖ for any sample: min(√(ℓ₀ / (2λ)), κ / (2λ)), or 1 / (2√λ) for least
  squares. A class weight above 1 multiplies σ and ℓ₀, and raises B.
- δ bounds how far one row moves the covariance of a function of norm 1: 2κ/N, or 2.5κ/n
  among the n rows of one class. In S2, a continuous attribute's range multiplies it.
- r is 2(1 - 1/g) for g groups, or the sum of the continuous attributes' squared ranges.
- With unequal weights, N is their sum over the largest, δ takes the factor 2.5, and a
  new row may weigh no more than the largest.

Proof: let Δ be the difference between the fits before and after the replacement. Adding
their optimality conditions gives 2λ‖Δ‖² ≤ 2σκ‖Δ‖/N, plus a term for the change in the
constraint. That term is 0 in S1. In S2 it is δB times the sum of both fits' Lagrange
multipliers, and comparing a fit's objective with that of f = 0 bounds its sum by ℓ₀/c.
"""

from math import sqrt
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.gaussian_process.kernels import Kernel as ProcessKernel
from sklearn.utils.extmath import row_norms

from .._data.groups import Groups
from .._math.kernels import Kernel
from ._basis import Basis
from ._bounds import StabilityBounds, loss_at
from ._constraints import MISTREATMENT
from ._training import TrainingRows
from .dual.problem import Solution


def check_domain(model: Any, kernel: Kernel, training: TrainingRows) -> None:
    """Require the training rows to lie within the domain that the user stated."""
    if model.max_norm is not None:
        if not kernel.is_named("linear", "poly"):
            raise ValueError(
                "max_norm is for the 'linear' and 'poly' kernels only. With any other "
                "kernel, set max_norm=None."
            )
        longest = row_norms(training.X[: len(training.shares)]).max()
        if longest > model.max_norm * (1 + 1e-6):
            raise ValueError(
                f"max_norm={model.max_norm}, but a row of X has norm {longest:.6g}. "
                "Raise max_norm, or clip the rows."
            )
    if model.sensitive_range is not None and training.own is not None:
        low, high = model.sensitive_range
        values = np.asarray(training.own.attribute)
        if values.min() < low or values.max() > high:
            raise ValueError(
                f"sensitive_range=({low}, {high}), but sensitive_features runs from "
                f"{values.min():.6g} to {values.max():.6g}. Widen sensitive_range."
            )


def stability_bounds(
    model: Any, basis: Basis, training: TrainingRows, solutions: list[Solution]
) -> StabilityBounds:
    """Apply the theorem that fits the ``model``'s settings, if one does."""
    loss, alpha, n_samples = model._loss, model.alpha, float(1 / training.shares.max())
    weight = max(1.0, float(training.class_weights.max()))
    kappa, conditions = _kappa(model, basis)
    case, reason = _case(model, basis.kernel, training, solutions)
    norm = max(solution.norm for solution in solutions)
    norm_bound = sqrt(weight / alpha) / 2
    if loss != "squared":
        norm_bound = min(
            sqrt(weight * loss_at(loss, 0) / (2 * alpha)), weight * kappa / (2 * alpha)
        )
    if case is None:  # a search for rates minimises more than the loss and the norm
        norm_bound = max(norm_bound, norm)
    sigma = slope = weight * (2 * kappa * norm_bound + 2)
    if loss != "squared":
        sigma = weight
        slope = weight * (1 if loss == "hinge" else float(expit(kappa * norm_bound)))

    move = sigma * kappa / (alpha * n_samples)  # bounds ‖f - f'‖
    uniform = not np.ptp(training.shares)
    if not uniform:
        conditions.append("no new row has a larger sample_weight than those seen")
    if case in ("S2", "S3"):
        of_row, of_penalty, assumed = _drift(model, training, kappa)
        conditions += assumed
        uniform = uniform and not training.limit.needs_labels
        if case == "S2":
            price = weight * loss_at(loss, 0) / model.covariance_threshold
            move += sqrt(of_row * norm_bound * price / alpha)
            move = min(move, 2 * norm_bound)
        else:
            move += model.covariance_penalty * of_penalty * norm_bound / alpha
    is_linear = case == "S1" and basis.kernel.is_named("linear")
    gap = max(solution.dual_gap for solution in solutions)
    return StabilityBounds(
        beta=sigma * kappa * move if case else None,
        case=case,
        reason=reason,
        conditions=tuple(conditions),
        gradient_beta=(slope * kappa) ** 2 / (alpha * n_samples) if is_linear else None,
        sigma=sigma,
        kappa=kappa,
        norm_bound=norm_bound,
        norm=norm,
        solver_error=sigma * kappa * sqrt(gap / alpha),
        loss=loss,
        alpha=alpha,
        n_samples=n_samples,
        training_risk=max(solution.risk for solution in solutions),
        max_loss=weight * loss_at(loss, -kappa * norm_bound),
        uniform=uniform,
    )


def _case(
    model: Any, kernel: Kernel, training: TrainingRows, solutions: list[Solution]
) -> tuple[str | None, str]:
    constrained = model.constraint is not None and training.constrained is not None
    sampled = constrained and training.reference is None
    uses_gamma = kernel.is_named("rbf", "laplacian", "poly", "sigmoid")
    is_searched = sampled and training.limit.is_set
    is_mistreatment = sampled and not is_searched and model.constraint in MISTREATMENT
    is_hard = sampled and not (is_searched or model.covariance_penalty)
    limit = "max_gap" if model.min_ratio is None else "min_ratio"
    obstacles = {
        "gamma='scale' depends on the training rows": (
            uses_gamma and model.gamma == "scale"
        ),
        "class_weight='balanced' depends on the training rows": (
            model.class_weight == "balanced"
        ),
        "the Nyström landmarks (n_components) are drawn from the training rows": (
            model.n_components is not None
        ),
        "this kernel is indefinite on some samples": (
            kernel.is_named("sigmoid", "poly") and not kernel.is_always_valid
        ),
        f"{limit} adjusts the constraint to the training rows": is_searched,
        f"constraint={model.constraint!r} is not convex": is_mistreatment,
        "with covariance_threshold=0, one row can change the model completely": (
            is_hard and not is_mistreatment and not model.covariance_threshold
        ),
        "the solver did not converge to tol": not all(
            solution.is_within(model.tol) for solution in solutions
        ),
    }
    if any(obstacles.values()):
        return None, "; ".join(text for text, applies in obstacles.items() if applies)
    if is_hard:
        return "S2", "the constraint is computed from the training rows"
    if sampled:
        return "S3", "the penalty is computed from the training rows"
    if constrained:
        return "S1", "the constraint comes from a fixed reference sample"
    return "S1", "there is no constraint"


def _kappa(model: Any, basis: Basis) -> tuple[float, list[str]]:
    """A bound on ``√k(x, x)``, and what it assumes."""
    kernel, offset = basis.kernel, basis.constant**2
    seen = sqrt(max(basis.space.diagonal.max(), 0))
    if kernel.is_named("rbf", "laplacian", "cosine"):
        return sqrt(1 + offset), []
    if isinstance(kernel.function, ProcessKernel) and kernel.function.is_stationary():
        return seen, []
    if model.max_norm is not None:
        top = model.max_norm**2
        if kernel.is_named("poly"):
            top = (kernel.gamma * top + abs(kernel.coef0)) ** kernel.degree
        return sqrt(top + offset), []
    if kernel.is_named("linear", "poly"):
        longest = row_norms(basis.rows).max()
        return seen, [f"no row has a norm above {longest:.6g} (see max_norm)"]
    return seen, [
        "the kernel is positive semi-definite and was chosen without these rows",
        f"k(x, x) never exceeds {seen**2 - offset:.6g}",
    ]


def _drift(
    model: Any, training: TrainingRows, kappa: float
) -> tuple[float, float, list[str]]:
    """``δ`` and ``δκr``, as in the module's docstring, and what they assume."""
    population = training.own
    assert population is not None
    attribute, heaviest = population.attribute, population.weights.max()
    conditions = []
    if isinstance(attribute, Groups):
        widest, squares = 1.0, 2 * (1 - 1 / len(attribute.labels))
        if model.covariance_penalty:
            conditions.append("every row belongs to one of the groups seen")
    else:
        if model.sensitive_range is None:
            ranges = np.ptp(attribute, axis=0)
            conditions.append(
                "sensitive_features stay within the range seen (see sensitive_range)"
            )
        else:
            ranges = np.full(attribute.shape[1], np.ptp(model.sensitive_range))
        widest, squares = float(ranges.max()), float(ranges @ ranges)
    # A replacement can change the total weight of a set, unless all rows count alike.
    keeps_total = not training.limit.needs_labels and not np.ptp(population.weights)
    shares = heaviest / population.compared.sum(axis=-1)
    deltas = (2 if keeps_total else 2.5) * kappa * shares
    of_penalty = float(deltas.sum(axis=1).max()) * kappa * squares
    return float(deltas.max()) * widest, of_penalty, conditions
