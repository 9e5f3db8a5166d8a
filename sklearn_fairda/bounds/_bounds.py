"""The transductive, inductive and generalisation bounds."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.rows import check_length, count_rows
from .._graph.similarity.laplacian import NO_WEIGHT
from .._utils.docs import documented
from .._utils.models import steps_of
from ._domains import DomainGraph, domain_graph
from ._evidence import gather_evidence
from ._extrapolation import (
    WIDER_GRAPH,
    DisconnectedError,
    Extrapolation,
    check_targets,
    largest_eigenvalue,
)
from ._result import TargetErrorBound

_CLAIM = """
    The bound is on the mean squared difference, over ``X_target``, between the model
    ``f`` and the true function ``f₀``. It holds only if ``f₀`` varies between similar
    rows by no more than ``assumed_roughness``, which the data cannot confirm.
"""
_SOURCE = """
    estimator : fitted regressor
        The model ``f``. It can be any regressor, including a pipeline or a search.
    X : array-like of shape (n_samples, n_features)
        Labelled source rows. With ``assumed_roughness``, they must be rows that the
        model was not trained on.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Their responses, from which the source error is measured. It may be ``None`` if
        you pass ``true_function``.
"""
_TRUE_FUNCTION = """
    true_function : callable, default=None
        The true function ``f₀``, which maps rows to their noise-free responses. It is
        known only in a simulation. Pass either this or ``assumed_roughness``.
"""
_GRAPH = """
    **graph
        Settings of the similarity graph, which override the estimator's own or the
        defaults: ``fair_metric``, ``n_neighbors``, ``radius``, ``graph_gamma``,
        ``standardize`` and ``normalize_graph``. For a pipeline, the graph is built on
        the last step's input, or on ``X`` itself if you pass a ``fair_metric``.
"""
_documented = documented(
    claim=_CLAIM, source=_SOURCE, true_function=_TRUE_FUNCTION, graph=_GRAPH
)


@_documented
def transductive_bound(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike | None,
    X_target: Any,
    *,
    true_function: Callable[[Any], ArrayLike] | None = None,
    assumed_roughness: float | None = None,
    **graph: Any,
) -> TargetErrorBound:
    """Bound a regressor's error on unlabelled rows, using a graph of similar rows.

    {claim}
    Each target row needs a path to a source row, which may lead through other targets.

    Parameters
    ----------
    {source}
    X_target : array-like of shape (n_target, n_features), or a tuple of them
        The rows whose error is bounded. The time is cubic in their number.
    {true_function}
    assumed_roughness : float, default=None
        Your upper limit on the roughness ``R(f₀)``. On a normalised graph, that is
        about half the mean squared difference of ``f₀`` between neighbouring rows.
    {graph}

    Returns
    -------
    TargetErrorBound
        The bound. Its ``details`` hold ``source_mse``, ``R_model``, ``R_true``, ``h``,
        ``mu`` and ``C``, and two looser bounds. ``roughness_bound`` replaces both gaps
        by ``√(C R)``. ``objective_bound`` is in terms of the training objective, and is
        given only if the estimator has a positive ``penalty_weight``.

    Notes
    -----
    Let ``E_S`` and ``E_T`` be the mean squared errors on the ``n_s`` source rows and
    the ``n_t`` target rows. Then ``√E_T <= h √(E_S n_s / n_t) + gap(f) + gap(f₀)``.

    The :func:`extrapolation_map` extends a function's source values to the target rows,
    and ``h`` is its spectral norm. ``gap`` is the root mean squared difference between
    that extension and the function's own target values.

    The roughness is ``R(f) = fᵀLf / n²``, where ``L`` is the graph Laplacian of all
    ``n`` rows. For an unknown ``f₀``, ``gap(f₀) <= √(C R(f₀))``. Here
    ``C = n² / (n_t μ)``, and ``μ`` is the smallest eigenvalue of the target's block of
    ``L``.
    """
    targets = check_targets(X_target)
    evidence = gather_evidence(
        estimator, X, y, targets, "X_target", true_function, assumed_roughness
    )
    domains = domain_graph(estimator, X, targets, graph, cross=False)
    details = evidence.quantities(domains.roughness)
    try:
        extrapolation = Extrapolation(domains)
    except DisconnectedError as error:
        return evidence.bound([np.inf] * 3, details | {"mu": 0.0}, str(error))

    h, mu = extrapolation.norm(), extrapolation.connectivity()
    C = domains.divisor / domains.n_target / mu
    source = h * np.sqrt(domains.n_source / domains.n_target * evidence.source_mse)
    model, truth = np.sqrt([C * details["R_model"], C * details["R_true"]])
    details |= {"h": h, "mu": mu, "C": C}
    details["roughness_bound"] = (source + model + truth) ** 2
    fitted = steps_of(estimator)[-1]
    weight = getattr(fitted, "penalty_weight_", getattr(fitted, "penalty_weight", 0))
    if isinstance(weight, Real) and weight:
        details["objective_bound"] = _objective_bound(domains, details, float(weight))
    if evidence.truth is not None:
        truth = extrapolation.gap(evidence.truth)
    return evidence.bound([source, extrapolation.gap(evidence.model), truth], details)


def _objective_bound(
    domains: DomainGraph, details: dict[str, float], weight: float
) -> float:
    """The paper's form, a multiple of the training objective plus one of ``R(f₀)``."""
    laplacian, C = domains.laplacian, details["C"]
    largest = largest_eigenvalue(
        lambda v: (laplacian @ v.reshape(-1, 1)).ravel(), len(laplacian.diagonal)
    )
    spread = domains.n_source / domains.n_target * (largest / details["mu"] - 1)
    objective = details["source_mse"] + weight * details["R_model"]
    return 3 * max(spread, C / weight) * objective + 3 * C * details["R_true"]


@_documented
def inductive_bound(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike | None,
    X_target: Any,
    *,
    true_function: Callable[[Any], ArrayLike] | None = None,
    assumed_roughness: float | None = None,
    **graph: Any,
) -> TargetErrorBound:
    """Bound a regressor's error on unlabelled rows, using their similar source rows.

    {claim}
    Each target row needs an edge to a source row, and one remote row makes it loose.

    Parameters
    ----------
    {source}
    X_target : array-like of shape (n_target, n_features), or a tuple of them
        The rows whose error is bounded.
    {true_function}
    assumed_roughness : float, default=None
        Your upper limit on the roughness ``R(f₀)``. On a normalised graph, that is half
        the mean squared difference of ``f₀`` between a source row and a target row that
        are neighbours.
    {graph}

    Returns
    -------
    TargetErrorBound
        The bound. Its ``details`` hold ``source_mse``, ``R_model``, ``R_true``, ``phi``
        and ``psi``.

    Notes
    -----
    Let ``E_S`` and ``E_T`` be the mean squared errors on the source and on the target.
    Then ``√(φ E_T) <= √(ψ E_S) + √(2 R(f)) + √(2 R(f₀))``.

    ``R`` is the roughness over the edges between source and target, as with
    ``edges="cross"`` in the Laplacian models. Among the target rows, ``φ`` is the
    smallest mean edge weight to the source rows. Among the source rows, ``ψ`` is the
    largest mean edge weight to the target rows.
    """
    targets = check_targets(X_target)
    evidence = gather_evidence(
        estimator, X, y, targets, "X_target", true_function, assumed_roughness
    )
    domains = domain_graph(estimator, X, targets, graph, cross=True)
    source, target = np.split(domains.laplacian.diagonal, [domains.n_source])
    phi, psi = target.min() / len(source), source.max() / len(target)
    details = evidence.quantities(domains.roughness) | {"phi": phi, "psi": psi}
    if (cut_off := target <= NO_WEIGHT).any():
        return evidence.bound(
            [np.inf] * 3,
            details,
            f"{cut_off.sum()} of the {len(target)} target rows have no edge to a "
            f"source row. The first is at position {cut_off.argmax()}. {WIDER_GRAPH}",
        )
    squares = [psi * evidence.source_mse, 2 * details["R_model"], 2 * details["R_true"]]
    return evidence.bound(np.sqrt(squares) / np.sqrt(phi), details)


@_documented
def generalization_bound(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike | None,
    X_transported: Any,
    *,
    true_function: Callable[[Any], ArrayLike] | None = None,
    assumed_roughness: float | None = None,
) -> TargetErrorBound:
    """Bound a regressor's error after a known change to its rows, without a graph.

    The bound is on the mean squared difference, over ``X_transported``, between the
    model ``f`` and the true function ``f₀``. It holds only if the change moves ``f₀``
    by no more than ``assumed_roughness``, which the data cannot confirm.

    Parameters
    ----------
    {source}
    X_transported : array-like of shape (n_samples, n_features), or a tuple of them
        The rows of ``X``, in the same order, after the change. For a tuple of several
        changes, the largest bound is returned. It says nothing about other changes.
    {true_function}
    assumed_roughness : float, default=None
        Your upper limit on ``R(f₀)``, the mean squared change in the true responses. A
        value of 0 states that the change affects no true response.

    Returns
    -------
    TargetErrorBound
        The bound. Its ``details`` hold ``source_mse``, ``R_model`` and ``R_true``.

    Notes
    -----
    Let ``E_S`` and ``E_T`` be the mean squared errors on ``X`` and on the changed rows
    ``t(X)``. Then ``√E_T <= √E_S + √R(f) + √R(f₀)``, where
    ``R(f) = mean((f(X) - f(t(X)))²)``.
    """
    name, n_rows = "X_transported", count_rows(X)

    def roughness(values: np.ndarray) -> float:
        return float(np.mean(np.square(values[:n_rows] - values[n_rows:])))

    bounds = []
    for moved in check_targets(X_transported, name):
        check_length(name, count_rows(moved), n_rows)
        evidence = gather_evidence(
            estimator, X, y, (moved,), name, true_function, assumed_roughness
        )
        details = evidence.quantities(roughness)
        bounds.append(evidence.bound(np.sqrt([*details.values()]), details))
    return max(bounds, key=lambda bound: bound.value)
