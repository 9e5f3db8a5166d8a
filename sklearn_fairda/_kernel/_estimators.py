"""The three public machines, which differ in their loss."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, softmax

from .._math.expansion import NEW_ROWS
from .._utils.devices import resolve_device
from .._utils.docs import documented
from .._utils.estimator import parameters
from ._machine import ATTRIBUTES, Machine
from ._parameters import PARAMETERS

_ABOUT = """
    It is a linear or kernel classifier whose scores, or decisions, may differ only a
    little between the groups of ``sensitive_columns`` or ``sensitive_features``. By
    default, it limits the covariance between the protected attribute and the score, as
    in Huang and Vishnoi (2019), *Stable and Fair Classification*. To limit the
    difference in decision rates, set ``max_gap`` or ``min_ratio``, which leave a margin
    for new rows. ``predict`` needs only ``X``.

    With labels ``y = ±1`` and the score ``f``, the objective is
"""
_documented = documented(
    about=_ABOUT, parameters=PARAMETERS, attributes=ATTRIBUTES, X=NEW_ROWS
)


@_documented
@parameters
class StableFairSVC(Machine):
    """Support vector classifier with a group constraint and a stability bound.

    {about}
    ``mean(max(0, 1 - y f)) + alpha * ‖f‖²``.

    {parameters}

    {attributes}
    """

    _loss = "hinge"


@_documented
@parameters
class StableFairLogisticRegression(Machine):
    """Kernel logistic regression with a group constraint and a stability bound.

    {about}
    ``mean(log(1 + exp(-y f))) + alpha * ‖f‖²``.

    {parameters}

    {attributes}
    """

    _loss = "logistic"

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return class probabilities: the sigmoids of the scores, normalised.

        {rows_to_probabilities}
            If the constraint has changed the model, they are not calibrated within
            each group.
        """
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return expit(np.column_stack([-scores, scores]))
        return softmax(log_expit(scores), axis=1)


@_documented
@parameters
class StableFairRidgeClassifier(Machine):
    """Least-squares classifier with a group constraint and a stability bound.

    {about}
    ``mean((f - y)²) + alpha * ‖f‖²``.

    {parameters}
    device : str, default="cpu"
        Where an exact kernel matrix is computed and factorised. It can be ``"cpu"``,
        ``"cuda"``, ``"cuda:N"``, or ``"auto"``, which uses a GPU if there is one.
        Linear and Nyström models, and all predictions, use the CPU.

    {attributes}
    """

    _loss = "squared"

    device: str = "cpu"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        has_features = self.kernel == "linear" or self.n_components is not None
        if has_features and str(self.device).startswith("cuda"):
            raise ValueError(
                f"device={self.device!r} is for exact kernels only. A model with "
                "kernel='linear' or with n_components runs on the CPU, so set "
                "device='cpu' or 'auto'."
            )
        resolve_device(self.device)
