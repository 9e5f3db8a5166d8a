"""The change in loss when one training row is replaced: what β bounds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.parallel import Parallel, delayed

from .._math.losses import MARGIN_LOSSES
from .._utils.docs import documented
from .._utils.params import check_choice, check_number
from .._utils.randomness import own_generator
from .._utils.versioned import Versioned
from ._refit import DOCS, RefitData, final_step, reported_beta


@dataclass(frozen=True, eq=False)
class ReplaceOneSensitivity(Versioned):
    """The result of :func:`replace_one_sensitivity`.

    Attributes
    ----------
    max_change : float
        The largest of ``changes``. It is only a lower bound on the change that the
        worst possible replacement would cause.
    beta : float or None
        The proved upper bound on that change, as in a kernel machine's
        ``stability_.beta``. It is the largest bound among the fits, or ``None`` if any
        fit has no bound for this loss.
    reason : str
        Why ``beta`` holds, or why there is none.
    loss : str
        The loss that was measured.
    changes : ndarray of shape (n_replacements,)
        For each replacement, the largest change in the loss over all rows and labels.
    removed, added : ndarray of shape (n_replacements,)
        For each replacement, the positions in ``X`` of the row that was removed and of
        the row that took its place.
    """

    max_change: float
    beta: float | None
    reason: str
    loss: str
    changes: np.ndarray
    removed: np.ndarray
    added: np.ndarray


@documented(**DOCS)
def replace_one_sensitivity(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    sensitive_features: ArrayLike | None = None,
    n_replacements: int = 20,
    loss: str = "auto",
    n_jobs: int | None = None,
    random_state: Any = None,
    **fit_params: Any,
) -> ReplaceOneSensitivity:
    """Measure how much the loss changes when one training row is replaced.

    ``n_replacements`` random rows are set aside, and a clone is fitted on the rest.
    Each of those rows in turn then replaces a random training row, together with its
    group and other side data, and the model is refitted. The losses of the two fits are
    compared at every row of ``X``, for every possible label.

    Parameters
    ----------
    {estimator}
    {X}
    {y}
    {sensitive_features}
    n_replacements : int, default=20
        The number of replacements, which can be at most half the number of rows.
    loss : {"auto", "hinge", "squared", "logistic", "zero_one", "absolute"}, \
default="auto"
        The loss to measure. The hinge, squared and logistic losses are applied to each
        column of ``decision_function``. ``"auto"`` uses a kernel machine's own loss,
        and ``"zero_one"`` for other classifiers. A regressor always uses the
        ``"absolute"`` error, whose largest possible change equals the change in the
        prediction.
    {refits}

    Returns
    -------
    ReplaceOneSensitivity
        The measured changes, and the proved upper bound if the model has one.
    """
    data = RefitData.check(estimator, X, y, sensitive_features, fit_params)
    losses = ("absolute",) if data.classes is None else (*MARGIN_LOSSES, "zero_one")
    check_choice("loss", loss, ("auto", *losses))
    most = len(data.y) // 2
    check_number(
        "n_replacements", n_replacements, at_least=1, at_most=most, integer=True
    )
    if loss in MARGIN_LOSSES and not hasattr(estimator, "decision_function"):
        raise ValueError(
            f"loss={loss!r} needs decision_function, which {type(estimator).__name__} "
            "does not have. Use loss='zero_one'."
        )
    rng = own_generator(random_state)
    added, train = np.split(rng.permutation(len(data.y)), [n_replacements])
    removed = rng.choice(train, n_replacements, replace=False)

    model = data.fit(estimator, train)
    bounds = getattr(final_step(model)[1], "stability_", None)
    own_loss = losses[-1] if bounds is None else bounds.loss
    loss = own_loss if loss == "auto" else loss
    before = _losses(model, data, train, loss)
    refits = Parallel(n_jobs=n_jobs)(
        delayed(_refit)(
            estimator, data, np.where(train == old, new, train), loss, before
        )
        for old, new in zip(removed, added, strict=True)
    )
    changes = np.array([change for change, _ in refits])
    # The largest β is that of a fit whose domain covers the longest row of X.
    beta, reason = max(
        [reported_beta(model), *(report for _, report in refits)],
        key=lambda report: np.inf if report[0] is None else report[0],
    )
    if beta is not None and loss != own_loss:
        beta, reason = None, f"the model's bound is only for the {own_loss} loss"
    return ReplaceOneSensitivity(
        float(changes.max()), beta, reason, loss, changes, removed, added
    )


def _losses(model: Any, data: RefitData, train: np.ndarray, loss: str) -> np.ndarray:
    """The loss at every row under every label."""
    X = data.rows_for(model, np.arange(len(data.y)), train)
    if data.classes is None:  # the absolute error, less the response
        return np.asarray(model.predict(X), dtype=np.float64)
    if loss == "zero_one":
        return 1.0 * (np.asarray(model.predict(X)) != data.classes[:, np.newaxis])
    return MARGIN_LOSSES[loss](np.multiply.outer([1, -1], model.decision_function(X)))


def _refit(
    estimator: Any, data: RefitData, train: np.ndarray, loss: str, before: np.ndarray
) -> tuple[float, tuple[float | None, str]]:
    model = data.fit(estimator, train)
    after = _losses(model, data, train, loss)
    if after.shape != before.shape:
        raise ValueError(
            "A replacement added or removed a class, so the scores cannot be "
            "compared. Drop the rarest class of y, or use loss='zero_one'."
        )
    return np.abs(after - before).max(), reported_beta(model)
