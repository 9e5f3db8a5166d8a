"""``FairBoostingClassifier`` and ``FairBoostingRegressor``."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from .._data.limit import GroupLimit
from .._utils.docs import documented
from .._utils.estimator import parameters
from .._utils.models import two_columns
from .._utils.params import check_number
from ._distributed import DistributedBoosting
from ._fitted import NEW_ROWS
from ._partitions import by_partition
from ._rows import Task

_CONSTRAINTS = ("demographic_parity", "equal_opportunity", "equalized_odds")


@documented(X=NEW_ROWS)
@parameters
class FairBoostingClassifier(ClassifierMixin, DistributedBoosting):
    """Boosted trees that use neither the protected columns nor their proxies.

    A column that all but names a protected group is hidden from the trees. For all
    other proxies, training *controls* for the groups: it explains their effect on the
    labels by offsets, which are then dropped, so a tree gains nothing by revealing a
    group. With ``min_ratio`` or ``max_gap``, the trees also meet a limit between the
    groups' rates. Predictions never need the groups.

    This class needs the extra ``sklearn-fairda[trees]``.

    Parameters
    ----------
    sensitive_columns : list of str or int, default=None
        The protected columns, by name or position. They may hold categories or
        quantities. No tree splits on them.
    fair_metric : object from sklearn_fairda.distances, default=None
        If it is given, the penalty also covers each row and its nearest neighbours in
        this metric. A ``ProtectedAttributeMetric`` without ``columns`` uses
        ``sensitive_columns``.
    penalty_weight : float or "auto", default="auto"
        0 gives XGBoost without the protected columns, with no control. "auto" withholds
        the strong proxies, or merges the categories that ``ProxySwap`` exchanges. A
        positive number keeps them, and weighs a penalty on the differences between the
        scores of a row and of its variants. For ``X_counterfactual``, "auto" is 1.
    n_neighbors : int, default=10
        The number of neighbours of each row. It applies only with ``fair_metric`` or
        ``X_target``.
    neighbor_search : {"auto", "exact", "approximate"}, default="auto"
        How those neighbours are found. "auto" uses an approximate index for large
        tables, as :class:`GLIFClassifier` does.
    max_gap : float, default=None
        The largest difference between the rates of two groups of any one attribute.
    init : estimator, default=None
        A model whose scores the trees start from. It gets the columns of ``X`` that it
        was fitted on, even protected ones. A fitted one is kept, and an unfitted one is
        cloned and fitted; ``FrozenEstimator`` keeps it fitted through cross-validation
        too.
    rows_new_to_init : bool, default=False
        Set this if a fitted ``init`` was trained on no row of ``X``. Only then can a
        limit be measured. It does not change the trees.
    n_estimators : int, default=300
        The number of boosting rounds. Early stopping may end the fit sooner.
    learning_rate : float, default=0.05
        The factor by which each new tree is shrunk.
    max_depth : int, default=6
        The greatest depth of a tree.
    min_child_weight : float, default=1.0
        The least sum of Hessians in a leaf, as in XGBoost.
    min_split_loss : float or "auto", default="auto"
        The least gain of a split, which XGBoost also calls ``gamma``. With the control
        or a regressor's limit, "auto" is about what a split of noise gains, and else 0.
    subsample : float, default=1.0
        The share of the rows and variants that each tree is grown on.
    colsample_bytree : float, default=1.0
        The share of the columns that each tree may use.
    reg_lambda : float, default=1.0
        The L2 regularisation of the leaves' values.
    monotone_constraints : dict or array-like, default=None
        Give a column 1 if the score must not fall as the column rises, and -1 if the
        score must not rise. Pass a dict such as ``{"income": 1}``, or one entry for
        each column. The score is that of ``classes_[1]``, so there must be two classes.
        ``init`` must obey them too, which the fit tests on a sample of rows.
    early_stopping : bool, default=False
        Whether to hold out some rows, and to keep the trees up to the round at which
        the loss on those rows was lowest.
    validation_fraction : float, default=0.1
        The share of the rows that early stopping holds out.
    n_iter_no_change : int, default=20
        Early stopping ends the fit after this many rounds without an improvement.
    n_jobs : int, default=None
        The number of threads. ``None`` leaves it to OpenMP, as XGBoost does. On a Dask
        cluster it is the number for each worker, and ``None`` or a negative number
        uses all of a worker's threads.
    device : str, default="cpu"
        Where the trees are grown: "cpu", "cuda", "cuda:N" or "auto".
    verbose : bool, default=False
        Whether to show a progress bar.
    random_state : int, RandomState or None, default=None
        The seed of the variants, of the held-out rows and of the subsampling. With
        ``None``, the variants are still the same in every fit.
    class_weight : dict or "balanced", default=None
        A weight for each class, which multiplies ``sample_weight``. "balanced" gives
        all classes the same total weight.
    constraint : str, default="demographic_parity"
        The rates that a limit compares: the shares selected of all rows, of those with
        the favourable label ("equal_opportunity"), or of those with and of those
        without it ("equalized_odds").
    min_ratio : float, default=None
        The least ratio between the rates of two groups of any one attribute.
    selection_rate : float or tuple of two floats, default=None
        The share of rows that will be selected by their scores. With a range, the limit
        holds at every cut-off that selects such a share. With ``None``, it holds for
        the most probable class.
    pos_label : label, default=None
        The favourable label. Ratios, equal opportunity and ``selection_rate`` need it,
        unless the labels are 0 and 1, -1 and 1, or booleans. Of more than two classes,
        each is limited if none is named.

    Attributes
    ----------
    booster_ : xgboost.Booster
        The trees, with one feature for each column of ``X``. See :meth:`to_dmatrix`.
    {classes_}
    proxies_ : dict of column to float
        The proxies that were found and their strengths, strongest first.
    proxy_swap_ : ProxySwap
        The fitted generator of the default variants. It exists only if the fit
        searched for proxies.
    fair_metric_ : object
        The fitted metric. This attribute and the next two exist only if rows were
        joined to their neighbours.
    neighbor_search_ : {"exact", "approximate"}
        The search that found the neighbours.
    neighbor_recall_ : float
        The estimated share of the true neighbours that the search found.
    penalty_weight_ : float
        The value of ``penalty_weight`` that was used.
    n_iter_ : int
        The number of rounds in ``booster_``.
    init_ : estimator
        The fitted ``init``, if there is one.
    init_weight_ : float
        The factor on its scores, which the calibration after a limit may put below 1.
    limit_met_ : bool or None
        Whether the model meets the limit, as measured with held-out rows. It is
        ``None`` if they meet it but ``limit_risk_`` is over 0.5, or if a fitted
        ``init`` may have seen them, which also makes the figures NaN. This attribute
        and those below exist only with a limit.
    limit_risk_ : float
        The chance that as many new rows break it.
    gap_ : float
        The largest gap so measured, over all attributes and cut-offs.
    ratio_ : float
        The least ratio.
    group_rates_ : dict
        The rates, by attribute and group. Each array runs over the classes, then the
        compared sets of rows, and then the cut-offs from the least share selected.
    pos_label_ : label or None
        The favourable label.
    threshold_ : float
        With ``selection_rate``, the probability of ``pos_label_`` above which
        ``predict`` selects it. It is the nearest to 0.5 that selects such a share, or
        as nearly as it can, since rows with equal scores are selected together.

    Notes
    -----
    Given a Dask frame, the methods that predict return a lazy Dask series or frame
    with the same index.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_fairda import FairBoostingClassifier
    >>> X = pd.DataFrame(
    ...     {"sex": ["f", "m"] * 50, "title": ["Ms", "Mr"] * 50, "years": range(100)}
    ... )
    >>> FairBoostingClassifier(["sex"]).fit(X, X["years"] > 40).proxies_
    {'title': 1.0}
    """

    _automatic_weight = 1.0

    class_weight: Any = None
    constraint: str = "demographic_parity"
    min_ratio: float | None = None
    selection_rate: float | tuple[float, float] | None = None
    pos_label: Any = None

    @by_partition
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the logits.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, the log-odds of ``classes_[1]``. With ``selection_rate``,
            ``predict`` cuts at ``threshold_``, which need not be at log-odds of 0.
        """
        return self._margins(X)

    @by_partition
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each class.

        {rows_to_probabilities}
        """
        return softmax(two_columns(self._margins(X)), axis=1)

    @by_partition
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class, or ``pos_label_`` above ``threshold_``.

        {rows_to_labels}
        """
        scores = two_columns(self._margins(X))
        if hasattr(self, "threshold_"):
            own = self.classes_.tolist().index(self.pos_label_)
            is_selected = softmax(scores, axis=1)[:, own] > self.threshold_
            scores[:, own] = np.where(is_selected, np.inf, -np.inf)
        return self.classes_[scores.argmax(axis=1)]

    def _task(self, y: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> Task:
        task = Task.of_classes(y, weights, counts, self.class_weight)
        self.classes_ = np.asarray(task.classes)
        if len(self.classes_) > 2 and self.monotone_constraints is not None:
            raise ValueError(
                f"monotone_constraints needs two classes, but y has "
                f"{len(self.classes_)}, whose probabilities cannot all move one way."
            )
        return task

    def _limit(self) -> tuple[GroupLimit, tuple[float, float] | None]:
        if not self._is_limited and (
            self.selection_rate is not None or self.constraint != _CONSTRAINTS[0]
        ):
            raise ValueError(
                "constraint and selection_rate describe a limit, but none is set. Set "
                "min_ratio or max_gap, or leave them out."
            )
        limit = GroupLimit.check(
            self.constraint,
            self.classes_,
            max_gap=self.max_gap,
            min_ratio=self.min_ratio,
            pos_label=self.pos_label,
            needs_ratio=self.selection_rate is not None,
            supported=_CONSTRAINTS,
        )
        if self.selection_rate is None:
            return limit, None
        shares = np.ravel(np.array(self.selection_rate, object)).tolist()
        for share in shares:
            check_number("selection_rate", share, above=0, below=1)
        if len(shares) not in (1, 2) or shares[0] > shares[-1]:
            raise ValueError(
                "selection_rate must be a share or a range (low, high); got "
                f"{self.selection_rate!r}."
            )
        if limit.pos_label is None:
            raise ValueError(
                f"selection_rate is the share of one class, but y has "
                f"{len(self.classes_)}. Name it with pos_label."
            )
        return limit, (shares[0], shares[-1])


@documented(X=NEW_ROWS)
@parameters
class FairBoostingRegressor(RegressorMixin, DistributedBoosting):
    """Boosted regression trees that use neither protected columns nor their proxies.

    This model works like :class:`FairBoostingClassifier`, but its loss is
    ``(y - f)² / 2``. It has the same parameters and attributes, except for those about
    classes, ratios and cut-offs. ``max_gap`` limits the difference between the groups'
    mean predictions, in the units of ``y``. The second derivative of this loss is about
    five times that of the log loss, so ``penalty_weight="auto"`` uses a weight of 5.
    """

    _automatic_weight = 5.0

    @by_partition
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the predictions.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted responses.
        """
        return self._margins(X)

    def _task(self, y: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> Task:
        return Task.of_responses(y, weights, counts, self._is_plain)

    def _limit(self) -> tuple[GroupLimit, None]:
        return GroupLimit.check(_CONSTRAINTS[0], None, max_gap=self.max_gap), None
