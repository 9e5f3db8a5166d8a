"""``FairBoostingClassifier`` and ``FairBoostingRegressor``."""

from typing import Any

import numpy as np

from .._data.side_data import FitData, encode_classes
from .._data.weights import label_weights
from .._utils.estimator import parameters
from ._distributed import DistributedBoosting
from ._fitted import FittedClassifier, FittedRegressor
from ._rows import LabelledRows


@parameters
class FairBoostingClassifier(FittedClassifier, DistributedBoosting):
    """Boosted trees that use neither the protected columns nor their proxies.

    The model finds the columns that stand in for the protected ones, which are called
    proxies. A variant of a row gives the protected columns and their proxies the values
    of another group. XGBoost is then trained to give a row and its variants the same
    score. If there is no proxy, the model is XGBoost without the protected columns.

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
        The strength of the penalty on the differences between a row's score and its
        variants' scores. A weight of 0 gives XGBoost without the protected columns. A
        large weight slows the learning, so raise ``n_estimators`` with it. "auto"
        removes the effect of the proxies exactly, by withholding a proxy from the trees
        or by merging the categories that ``ProxySwap`` exchanges. Where that is not
        possible, as for ``X_counterfactual``, it uses a weight of 1.
    n_neighbors : int, default=10
        The number of neighbours of each row. It applies only with ``fair_metric`` or
        ``X_target``.
    neighbor_search : {"auto", "exact", "approximate"}, default="auto"
        How those neighbours are found. "auto" uses an approximate index for large
        tables, as :class:`GLIFClassifier` does.
    n_estimators : int, default=300
        The number of boosting rounds. Early stopping may end the fit sooner.
    learning_rate : float, default=0.05
        The factor by which each new tree is shrunk.
    max_depth : int, default=6
        The greatest depth of a tree.
    min_child_weight : float, default=1.0
        The least sum of Hessians in a leaf, as in XGBoost.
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

    Attributes
    ----------
    booster_ : xgboost.Booster
        The trees, with one feature for each column of ``X``. See :meth:`to_dmatrix`.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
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

    Notes
    -----
    The objective is ``Σ loss(y, f) + (penalty_weight / 2) · fᵀLf``, with the log loss.
    ``f`` holds the scores of all rows and variants. ``L`` is the Laplacian of the graph
    that joins each row to its variants, scaled so that a row's edges weigh 1 on
    average. The default variants are those of
    :class:`~sklearn_fairda.counterfactuals.ProxySwap`.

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

    def _encode(self, data: FitData) -> LabelledRows:
        self.classes_, codes = encode_classes(data.y)
        if len(self.classes_) > 2 and self.monotone_constraints is not None:
            raise ValueError(
                f"monotone_constraints needs two classes, but y has "
                f"{len(self.classes_)}, whose probabilities cannot all move one way."
            )
        classes = self.classes_.tolist()
        weights = label_weights(self.class_weight, classes, codes, data.sample_weight)
        return LabelledRows.of(data, codes, weights)

    def _loss(self) -> dict[str, Any]:
        if len(self.classes_) == 2:
            return {"objective": "binary:logistic"}
        return {"objective": "multi:softprob", "num_class": len(self.classes_)}

    def _base_score(self, y: np.ndarray, weights: np.ndarray) -> Any:
        shares = np.bincount(y, weights, len(self.classes_)) / weights.sum()
        shares = shares.clip(1e-6, 1 - 1e-6)
        if len(shares) == 2:
            return float(shares[1])
        return (np.log(shares) - np.log(shares).mean()).tolist()


@parameters
class FairBoostingRegressor(FittedRegressor, DistributedBoosting):
    """Boosted regression trees that use neither protected columns nor their proxies.

    This model works like :class:`FairBoostingClassifier`, but its loss is
    ``(y - f)² / 2``. It has the same parameters and attributes, except for
    ``class_weight`` and ``classes_``. The second derivative of this loss is about five
    times that of the log loss, so ``penalty_weight="auto"`` uses a weight of 5.
    """

    _automatic_weight = 5.0

    def _encode(self, data: FitData) -> LabelledRows:
        return LabelledRows.of(data, data.y.astype(np.float64), data.sample_weight)

    def _loss(self) -> dict[str, Any]:
        return {"objective": "reg:squarederror"}
