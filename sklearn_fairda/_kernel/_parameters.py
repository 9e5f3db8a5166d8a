"""The parameters that the three machines share: defaults, documentation and checks."""

from typing import Any

import numpy as np

from .._data.limit import CONSTRAINTS, GroupLimit
from .._math.expansion import KernelClassifierMixin
from .._utils.estimator import FairEstimator, parameters
from .._utils.params import check_choice, check_flag, check_number
from ._constraints import MISTREATMENT

PARAMETERS = """
    Parameters
    ----------
    alpha : float, default=1e-4
        The strength of the regularisation: the weight of ``‖f‖²``, which is added to
        the mean loss. With ``n`` rows, it corresponds to ``C = 1 / (2 * alpha * n)``.
    kernel : str or callable, default="rbf"
        One of ``"linear"``, ``"rbf"``, ``"laplacian"``, ``"poly"``, ``"cosine"``,
        ``"sigmoid"`` and ``"precomputed"``, a function of two sets of rows, or a kernel
        from ``sklearn.gaussian_process``. It must be positive semi-definite.
    gamma : float, "auto" or "scale", default="auto"
        The kernel coefficient, as in ``SVC``. ``"auto"`` is ``1 / n_features``.
        ``"scale"`` depends on the training rows, so it gives no stability bound.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant term of the polynomial and sigmoid kernels.
    n_components : int, default=None
        The number of training rows, called landmarks, in a Nyström approximation of
        the kernel. Set it for large data. ``None`` uses the exact kernel.
    sensitive_columns : list of str or int, default=None
        The columns of ``X`` that hold the protected attributes, which may be strings.
        The kernel, ``gamma`` and ``max_norm`` apply to the other columns, so the model
        never predicts from these, and a frame may omit them in ``predict``.
    constraint : str or None, default="demographic_parity"
        The fairness criterion, or ``None`` for no constraint.

        - ``"demographic_parity"`` limits the covariance between the protected attribute
          and the score ``f`` on all rows.
        - ``"equal_opportunity"`` limits it on the rows of the positive class.
        - ``"equalized_odds"`` limits it on the positive rows and on the negative rows,
          separately.
        - ``"error_rate"``, ``"false_positive_rate"`` and ``"false_negative_rate"``
          limit the covariance with ``min(0, y f)`` instead, on all rows, the negative
          rows and the positive rows respectively. These three are not convex.
    covariance_threshold : float, default=0.01
        The largest absolute covariance allowed for each group or continuous attribute.
    covariance_penalty : float, default=0.0
        If it is positive, a convex constraint is replaced by a penalty, which is this
        weight times the sum of the squared covariances. With more than two groups, the
        weight is halved.
    max_gap : float, default=None
        The largest difference allowed between two groups' decision rates. The rates are
        taken on the training rows that ``constraint`` compares. It overrides
        ``covariance_threshold``, and ``fit`` warns if it cannot be met.
    min_ratio : float, default=None
        The smallest ratio allowed between two groups' rates of the favourable decision.
        A value of 0.8 is the four-fifths rule. It works like ``max_gap``, and if both
        are set, both are enforced.
    margin : bool, default=True
        Whether ``max_gap`` and ``min_ratio`` leave a margin for noise and overfitting,
        so that new rows break them in at most 15% of fits. If that cannot be done,
        ``fit`` warns. ``False`` uses all of the limit on the training rows.
    pos_label : label, default=None
        The favourable class, whose rows ``constraint`` treats as positive. With two
        classes other than 0 and 1, -1 and 1, or booleans, it is required by
        ``min_ratio``, and by a constraint on the rows of only one class. With more, the
        default constrains every class, and a label constrains only that class.
    reference : tuple, default=None
        A fixed sample ``(X, sensitive_features)``, on which a convex constraint is
        computed instead of on the training rows. Add ``y`` as a third entry for
        ``"equal_opportunity"`` and ``"equalized_odds"``. Its rows must be preprocessed
        in the same way as those that ``fit`` receives.
    sensitive_type : {"groups", "continuous"}, default="groups"
        What ``sensitive_features`` holds. With ``"groups"`` it holds labels, and each
        combination of labels in several columns is a group. With ``"continuous"`` it
        holds quantities, and each column is constrained in its own units.
    fit_intercept : bool, default=True
        Whether to fit an intercept, by adding ``intercept_scaling**2`` to the kernel.
        The intercept is regularised, because the stability bounds require that.
    intercept_scaling : float, default=1.0
        The larger this value is, the less the intercept is regularised.
    class_weight : dict or "balanced", default=None
        The factor by which the loss of each class's rows is multiplied. ``"balanced"``
        depends on the training rows, so it gives no stability bound.
    max_norm : float, default=None
        An upper limit on the Euclidean norm of any row, including unseen rows. The
        stability bounds of the linear and polynomial kernels need it. With ``None``,
        they assume that no row has a larger norm than the rows seen in ``fit``.
    sensitive_range : (float, float), default=None
        The lowest and the highest possible value of continuous attributes, for the
        stability bounds. With ``None``, they assume the range seen in ``fit``.
    tol : float, default=1e-6
        The solver stops when the duality gap, divided by the objective, and the
        violation of the constraints are both at most this value.
    max_iter : int, default=2000
        The maximum number of rounds of the solver for each convex problem.
    warm_start : bool, default=False
        Whether to start from the solution of the previous fit. That fit must have had
        the same numbers of rows and of classes, or it is not used.
    random_state : int, RandomState or None, default=None
        The seed that draws the Nyström landmarks. Nothing else is random.
"""


@parameters
class MachineParameters(KernelClassifierMixin, FairEstimator):
    """The constructor of a kernel machine."""

    alpha: float = 1e-4
    kernel: Any = "rbf"
    gamma: float | str = "auto"
    degree: int = 3
    coef0: float = 0.0
    n_components: int | None = None
    sensitive_columns: Any = None
    constraint: str | None = "demographic_parity"
    covariance_threshold: float = 0.01
    covariance_penalty: float = 0.0
    max_gap: float | None = None
    min_ratio: float | None = None
    margin: bool = True
    pos_label: Any = None
    reference: Any = None
    sensitive_type: str = "groups"
    fit_intercept: bool = True
    intercept_scaling: float = 1.0
    class_weight: Any = None
    max_norm: float | None = None
    sensitive_range: tuple[float, float] | None = None
    tol: float = 1e-6
    max_iter: int = 2000
    warm_start: bool = False
    random_state: Any = None

    def _check_limit(self, classes: np.ndarray) -> GroupLimit:
        limit = GroupLimit.check(
            self.constraint or "demographic_parity",
            classes,
            max_gap=self.max_gap,
            min_ratio=self.min_ratio,
            pos_label=self.pos_label,
        )
        if limit.max_gap == 0 or limit.min_ratio == 1:
            raise ValueError(
                "max_gap must be above 0 and min_ratio below 1, because a machine "
                "cannot make rates exactly equal. Loosen the limit."
            )
        return limit

    def _check_parameters(self) -> None:
        check_number("alpha", self.alpha, above=0)
        rank = self.n_components
        check_number("n_components", rank, at_least=1, integer=True, also=[None])
        check_choice("constraint", self.constraint, (*CONSTRAINTS, None))
        check_number("covariance_threshold", self.covariance_threshold, at_least=0)
        check_number("covariance_penalty", self.covariance_penalty, at_least=0)
        check_choice("sensitive_type", self.sensitive_type, ("groups", "continuous"))
        check_flag("fit_intercept", self.fit_intercept)
        check_number("intercept_scaling", self.intercept_scaling, above=0)
        check_number("max_norm", self.max_norm, above=0, also=[None])
        check_number("tol", self.tol, at_least=0)
        check_number("max_iter", self.max_iter, at_least=1, integer=True)
        check_flag("margin", self.margin)
        check_flag("warm_start", self.warm_start)
        if (ends := self.sensitive_range) is not None:
            if np.shape(ends) != (2,):
                raise ValueError(
                    f"sensitive_range must be a pair (low, high); got {ends!r}."
                )
            check_number("sensitive_range[0]", ends[0])
            check_number("sensitive_range[1]", ends[1], above=ends[0])
        self._check_combinations()

    def _check_combinations(self) -> None:
        """Refuse a setting that another would leave without effect or meaning."""
        ratio, penalty = self.min_ratio is not None, self.covariance_penalty > 0
        gap = ratio or self.max_gap is not None
        limit = "min_ratio" if ratio else "max_gap"
        reference, groups = self.reference is not None, self.sensitive_type == "groups"
        columns = self.sensitive_columns is not None
        ranged, precomputed = self.sensitive_range is not None, "kernel='precomputed'"
        constraint = f"constraint={self.constraint!r}"
        convex = self.constraint not in (None, *MISTREATMENT)
        conflicts = [
            (gap and self.constraint in (None, "error_rate"), limit, constraint),
            # Its rate is that of the unfavourable decision.
            (ratio and self.constraint == "false_negative_rate", limit, constraint),
            (gap and not groups, limit, "sensitive_type='continuous'"),
            (gap and penalty, limit, "covariance_penalty"),
            (gap and reference, limit, "reference"),
            (penalty and not convex, "covariance_penalty", constraint),
            (reference and not convex, "reference", constraint),
            (reference and self._is_precomputed, "reference", precomputed),
            (columns and self._is_precomputed, "sensitive_columns", precomputed),
            (groups and ranged, "sensitive_range", "sensitive_type='groups'"),
        ]
        for applies, setting, other in conflicts:
            if applies:
                raise ValueError(
                    f"{setting} cannot be used with {other}. Change one of the two."
                )
