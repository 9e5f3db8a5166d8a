"""Disagreement between fits on random subsets of the rows: the paper's *stab*."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit
from sklearn.utils.parallel import Parallel, delayed

from .._data.groups import Groups, check_groups, encode_labels
from .._data.limit import CONSTRAINTS, GroupLimit
from .._data.rows import take_columns
from .._utils.docs import documented
from .._utils.params import check_choice, check_number
from .._utils.randomness import own_generator
from .._utils.versioned import Versioned
from ._refit import DOCS, RefitData, final_step, reported_beta

_SPLITS = """
    n_fits : int, default=10
        The number of training subsets, which must be at least 2.
    test_size : float, default=0.2
        The share of the rows that is held out as the test set.
    subset_size : float, default=0.75
        The share of the remaining rows that each training subset contains.
    {refits}
"""
_STAB = """
    stab : float, or ndarray of shape (n_alphas,) in a path
        The number of test rows on which two fits predict different labels, averaged
        over all pairs of fits. For a regressor, it is the root mean squared difference
        between two fits' predictions. Lower is more stable.
    stab_fraction : float, or ndarray of shape (n_alphas,) in a path
        ``stab`` divided by the number of test rows. For a regressor, it is ``stab``
        divided by the standard deviation of ``y`` on the test rows.
"""
_documented = documented(**DOCS, splits=_SPLITS, stab=_STAB)


@_documented
@dataclass(frozen=True, eq=False)
class EmpiricalStability(Versioned):
    """The result of :func:`empirical_stability`.

    Attributes
    ----------
    {stab}
    predictions : ndarray of shape (n_fits, n_test)
        Each fit's predictions for the test rows.
    test_rows : ndarray of shape (n_test,)
        The positions of the test rows in ``X``.
    """

    stab: float
    stab_fraction: float
    predictions: np.ndarray
    test_rows: np.ndarray


@_documented
@dataclass(frozen=True, eq=False)
class StabilityPath(Versioned):
    """The result of :func:`stability_path`.

    Attributes
    ----------
    param_name : str
        The parameter that was varied.
    alphas : ndarray of shape (n_alphas,)
        Its values, in the order given.
    accuracy : ndarray of shape (n_alphas, n_fits)
        The accuracy of each fit on the test rows, or its R² if it is a regressor.
    gap : ndarray of shape (n_alphas, n_fits), or None
        The largest difference between two groups' rates on the test rows. For a
        regressor, it compares their mean predictions. It is ``None`` without groups.
    criterion : str
        The fairness criterion whose rates ``gap`` compares.
    pos_label : label or None
        The favourable class of those rates. It is ``None`` if none was needed, and the
        labels are not 0 and 1, -1 and 1, or booleans.
    {stab}
    beta : ndarray of shape (n_alphas,)
        The largest proved stability bound that the fits report, as in a kernel
        machine's ``stability_.beta``. It is NaN where no bound holds.
    is_regression : bool
        Whether the estimator is a regressor.
    """

    param_name: str
    alphas: np.ndarray
    accuracy: np.ndarray
    gap: np.ndarray | None
    criterion: str
    pos_label: Any
    stab: np.ndarray
    stab_fraction: np.ndarray
    beta: np.ndarray
    is_regression: bool


@_documented
def empirical_stability(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    sensitive_features: ArrayLike | None = None,
    n_fits: int = 10,
    test_size: float = 0.2,
    subset_size: float = 0.75,
    n_jobs: int | None = None,
    random_state: Any = None,
    **fit_params: Any,
) -> EmpiricalStability:
    """Measure how much a model's predictions depend on its training rows.

    One test set is held out, and a clone is fitted on each of ``n_fits`` random
    subsets of the other rows. The result says how often two of these fits disagree on
    the test set. For a classifier, all of the splits are stratified by class.

    Parameters
    ----------
    {estimator}
    {X}
    {y}
    {sensitive_features}
    {splits}

    Returns
    -------
    EmpiricalStability
        The mean disagreement between two fits, and each fit's predictions.
    """
    data = RefitData.check(estimator, X, y, sensitive_features, fit_params)
    subsets, test = _draw(data, n_fits, test_size, subset_size, random_state)
    (predictions,), _ = _fit_all([estimator], data, subsets, test, n_jobs)
    stab, fraction = _disagreement(predictions, data, test)
    return EmpiricalStability(stab, fraction, predictions, test)


@_documented
def stability_path(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    alphas: ArrayLike = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1),
    param_name: str | None = None,
    sensitive_features: ArrayLike | None = None,
    criterion: str = "demographic_parity",
    pos_label: Any = None,
    n_fits: int = 10,
    test_size: float = 0.2,
    subset_size: float = 0.75,
    n_jobs: int | None = None,
    random_state: Any = None,
    **fit_params: Any,
) -> StabilityPath:
    """Measure accuracy, fairness and stability for each value of a parameter.

    This repeats :func:`empirical_stability` for each value, by default of the
    regularisation strength ``alpha``. Every value uses the same test set and training
    subsets, which are those that :func:`empirical_stability` draws from the same seed.

    Parameters
    ----------
    {estimator}
    {X}
    {y}
    alphas : array-like of shape (n_alphas,), default=(1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
        The values of the parameter to try.
    param_name : str, default=None
        The name of the parameter to vary. ``None`` varies the ``alpha`` of the last
        step or, if it has none, the ``alpha`` of the estimator that it wraps.
    {sensitive_features}
        The gap is measured between these groups or, with ``None``, between those in the
        estimator's ``sensitive_columns``. Quantities, such as age, have no gap.
    criterion : str, default="demographic_parity"
        The fairness criterion whose rates are compared. It can be any ``constraint`` of
        the kernel machines. A regressor accepts only the default.
    pos_label : label, default=None
        The favourable class, as in :func:`~sklearn_fairda.metrics.group_gap`. ``None``
        means the ``pos_label`` of the estimator's last step, if it has one.
    {splits}

    Returns
    -------
    StabilityPath
        The measurements, with one entry for each of the ``alphas``.
    """
    data = RefitData.check(estimator, X, y, sensitive_features, fit_params)
    is_regression = data.classes is None
    criteria = ["demographic_parity"] if is_regression else CONSTRAINTS
    check_choice("criterion", criterion, criteria)
    name, values = _check_path(estimator, param_name, alphas)
    if pos_label is None:
        pos_label = getattr(final_step(estimator)[1], "pos_label", None)
    limit = GroupLimit.check(criterion, data.classes, pos_label=pos_label)
    subsets, test = _draw(data, n_fits, test_size, subset_size, random_state)
    truth = data.y[test]
    groups = _test_groups(estimator, data, sensitive_features, test)
    if groups is not None:
        limit.require_rows(truth, groups, where="the test rows")

    candidates = [clone(estimator).set_params(**{name: v}) for v in values.tolist()]
    predictions, betas = _fit_all(candidates, data, subsets, test, n_jobs)
    stab, fraction = np.transpose(
        [_disagreement(fits, data, test) for fits in predictions]
    )
    score = r2_score if is_regression else accuracy_score
    accuracy = [[score(truth, said) for said in fits] for fits in predictions]
    gap = None
    if groups is not None:
        gap = np.apply_along_axis(
            lambda said: limit.gap(limit.rates(truth, said, groups)), 2, predictions
        )
    return StabilityPath(
        param_name=name,
        alphas=values,
        accuracy=np.array(accuracy),
        gap=gap,
        criterion=criterion,
        pos_label=limit.pos_label,
        stab=stab,
        stab_fraction=fraction,
        beta=betas.max(axis=1),
        is_regression=is_regression,
    )


def _check_path(
    estimator: Any, param_name: str | None, alphas: ArrayLike
) -> tuple[str, np.ndarray]:
    prefix, last = final_step(estimator)
    own = "alpha" if hasattr(last, "alpha") else "estimator__alpha"
    name = prefix + own if param_name is None else param_name
    if name not in estimator.get_params():
        raise ValueError(
            f"{type(estimator).__name__} has no parameter {param_name or 'alpha'!r}. "
            "Set param_name to the parameter to vary, such as 'C', 'clf__C' or "
            "'max_gap'."
        )
    values = np.array(alphas)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"alphas must be a list of numbers; got {alphas!r}.")
    for value in values.tolist():
        check_number("Each of alphas", value, at_least=0)
    return name, values


def _test_groups(
    estimator: Any, data: RefitData, sensitive_features: Any, test: np.ndarray
) -> Groups | None:
    if getattr(final_step(estimator)[1], "sensitive_type", None) == "continuous":
        return None
    if sensitive_features is not None:
        return check_groups(sensitive_features, len(data.y)).take(test)
    if (columns := getattr(estimator, "sensitive_columns", None)) is None:
        return None
    # The model may take what a gap cannot: quantities, and groups that are missing.
    values = take_columns(data.X, columns, "sensitive_columns")
    groups = encode_labels(values, len(data.y), allow_missing=True)
    return None if groups.quantities else groups.take(test)


def _draw(
    data: RefitData, n_fits: int, test_size: float, subset_size: float, seed: Any
) -> tuple[list[np.ndarray], np.ndarray]:
    """The positions of each training subset, and of the test rows."""
    check_number("n_fits", n_fits, at_least=2, integer=True)
    check_number("test_size", test_size, above=0, below=1)
    check_number("subset_size", subset_size, above=0, below=1)
    rng, y = own_generator(seed), data.y
    splitter = ShuffleSplit if data.classes is None else StratifiedShuffleSplit
    pool, test = next(splitter(1, test_size=test_size, random_state=rng).split(y, y))
    pool = np.sort(pool)
    subsets = splitter(n_fits, train_size=subset_size, random_state=rng)
    drawn = [np.sort(pool[rows]) for rows, _ in subsets.split(pool, y[pool])]
    return drawn, np.sort(test)


def _fit_all(
    estimators: list[Any],
    data: RefitData,
    subsets: list[np.ndarray],
    test: np.ndarray,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Test predictions and β (or NaN), by estimator and then by subset."""
    results = Parallel(n_jobs=n_jobs)(
        delayed(_fit_and_predict)(estimator, data, train, test)
        for estimator in estimators
        for train in subsets
    )
    predictions, betas = zip(*results, strict=True)
    shape = (len(estimators), len(subsets))
    return np.reshape(predictions, (*shape, -1)), np.array(betas, float).reshape(shape)


def _fit_and_predict(
    estimator: Any, data: RefitData, train: np.ndarray, test: np.ndarray
) -> tuple[np.ndarray, float | None]:
    model = data.fit(estimator, train)
    return model.predict(data.rows_for(model, test, train)), reported_beta(model)[0]


def _disagreement(
    predictions: np.ndarray, data: RefitData, test: np.ndarray
) -> tuple[float, float]:
    """*stab*, and its share of the test rows or of the spread of their responses."""
    pairs = combinations(predictions, 2)
    if data.classes is not None:
        stab = float(np.mean([np.sum(a != b) for a, b in pairs]))
        return stab, stab / len(test)
    stab = float(np.sqrt(np.mean([np.mean(np.square(a - b)) for a, b in pairs])))
    return stab, stab / (float(np.std(data.y[test])) or np.nan)
