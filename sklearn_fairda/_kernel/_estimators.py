"""The three public machines, which differ in their loss."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, softmax

from .._math.kernels import Kernel
from .._utils.devices import resolve_device
from .._utils.estimator import parameters
from ._basis import Basis, build_basis
from ._machine import ATTRIBUTES, Machine
from ._parameters import PARAMETERS
from ._training import TrainingRows
from .dual.ascent import AscentSolver
from .dual.direct import DirectSolver
from .dual.problem import MarginObjective, Solver
from .dual.spaces import MOST_FACTORED_FEATURES, FeatureSpace


def _docstring(summary: str, loss: str, more_parameters: str = "") -> str:
    return f"""{summary}

    It is a linear or kernel classifier whose scores, or decisions, may differ only a
    little between the groups of ``sensitive_columns`` or ``sensitive_features``. To
    limit the difference in decision rates, set ``max_gap`` or ``min_ratio``, which
    leave a margin for new rows. ``predict`` needs only ``X``.

    With labels ``y = ±1`` and the score ``f``, it minimises
    ``mean({loss}) + alpha * ‖f‖²``. By default, this is subject to a limit on
    the covariance between the protected attribute and the scores. The method is that of
    Huang and Vishnoi (2019), *Stable and Fair Classification*.

    Parameters
    ----------
    {PARAMETERS}{more_parameters}

    Attributes
    ----------
    {ATTRIBUTES}
    """


@parameters
class StableFairSVC(Machine):
    __doc__ = _docstring(
        "Support vector classifier with a group constraint and a stability bound.",
        "max(0, 1 - y f)",
    )

    _loss = "hinge"


@parameters
class StableFairLogisticRegression(Machine):
    __doc__ = _docstring(
        "Kernel logistic regression with a group constraint and a stability bound.",
        "log(1 + exp(-y f))",
    )

    _loss = "logistic"

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return class probabilities: the sigmoids of the scores, normalised.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict. With ``kernel="precomputed"``, pass the kernel matrix
            between them and the training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probability of each class. If the constraint has changed the model,
            these are not calibrated within each group.
        """
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return expit(np.column_stack([-scores, scores]))
        return softmax(log_expit(scores), axis=1)


@parameters
class StableFairRidgeClassifier(Machine):
    __doc__ = _docstring(
        "Least-squares classifier with a group constraint and a stability bound.",
        "(f - y)**2",
        """
    device : str, default="cpu"
        Where an exact kernel matrix is computed and factorised. It can be ``"cpu"``,
        ``"cuda"``, ``"cuda:N"``, or ``"auto"``, which uses a GPU if there is one.
        Linear and Nyström models, and all predictions, use the CPU.""",
    )

    _loss = "squared"

    device: str = "cpu"

    def _prepare(
        self, kernel: Kernel, training: TrainingRows, objective: MarginObjective
    ) -> tuple[Basis, Solver]:
        has_features = kernel.is_named("linear") or self.n_components is not None
        if has_features and str(self.device).startswith("cuda"):
            raise ValueError(
                f"device={self.device!r} is for exact kernels only. A model with "
                "kernel='linear' or with n_components runs on the CPU, so set "
                "device='cpu' or 'auto'."
            )
        device = resolve_device(self.device)
        basis = build_basis(self, kernel, training, device, n_matrices=2.1)
        space, stop = basis.space, (self.tol, self.max_iter)
        if (
            isinstance(space, FeatureSpace)
            and space.matrix.shape[1] > MOST_FACTORED_FEATURES
        ):
            return basis, AscentSolver(space, objective, *stop)
        return basis, DirectSolver(space, objective, *stop)
