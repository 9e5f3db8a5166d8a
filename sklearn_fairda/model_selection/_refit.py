"""A ``refit`` rule that takes the best candidate within limits on other scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._utils.params import check_choice, check_number
from .._utils.versioned import Versioned
from .._utils.warnings import warn

# A mean over folds can fall a rounding error short of a limit that every fold meets.
_ROUNDING = 1e-12


def mean_test_scores(cv_results: Mapping[str, Any], name: str) -> np.ndarray:
    """Each candidate's mean score under the scorer called ``name``."""
    prefix = "mean_test_"
    if prefix + name not in cv_results:
        known = [key.removeprefix(prefix) for key in cv_results if prefix in key]
        raise ValueError(
            f"The search has no score called {name!r}; it has {known}. Use the keys "
            "of its scoring dict."
        )
    return np.asarray(cv_results[prefix + name], dtype=float)


class _BestWithin(Versioned, str):
    """Equal to the metric's name, since ``search.score`` reads ``scorer_[refit]``."""

    at_least: dict[str, float]
    at_most: dict[str, float]
    if_none: str

    def __call__(self, cv_results: Mapping[str, Any]) -> int:
        scores = mean_test_scores(cv_results, str(self))
        shortfall = np.zeros(len(scores))
        for sign, limits in ((1, self.at_least), (-1, self.at_most)):
            for name, limit in limits.items():
                miss = sign * (limit - mean_test_scores(cv_results, name))
                shortfall += np.maximum(miss - _ROUNDING, 0)
        usable = np.flatnonzero(~np.isnan(scores + shortfall))
        if not len(usable):
            raise ValueError(
                f"{self!r} cannot choose a candidate, because every candidate has a "
                "NaN score. Run the search with error_score='raise' to see why."
            )
        best = int(usable[np.lexsort((-scores[usable], shortfall[usable]))[0]])
        if shortfall[best] > 0:
            self._report_miss(cv_results, best)
        return best

    def _report_miss(self, cv_results: Mapping[str, Any], closest: int) -> None:
        reached = ", ".join(
            f"{name} = {mean_test_scores(cv_results, name)[closest]:.4g}"
            for name in self.at_least | self.at_most
        )
        message = (
            f"No candidate meets the limits of {self!r}. The closest is "
            f"{cv_results['params'][closest]}, with {reached}. Widen the grid or "
            "relax the limits."
        )
        if self.if_none == "raise":
            raise ValueError(message)
        warn(f"{message} The closest candidate is refitted.")

    def __repr__(self) -> str:
        given = [f"{name}={value!r}" for name, value in vars(self).items() if value]
        return f"best_within({', '.join([repr(str(self)), *given])})"


def best_within(
    metric: str,
    *,
    at_least: Mapping[str, float] | None = None,
    at_most: Mapping[str, float] | None = None,
    if_none: str = "closest",
) -> str:
    """Make a ``refit`` rule that picks the best candidate within limits.

    Use it in a search with several scorers, for example to choose the most accurate
    model whose consistency is at least 0.9.

    The limits apply to the mean test scores as they appear in ``cv_results_``.
    scikit-learn negates losses, so limit a ``neg_`` scorer with ``at_least``.
    Candidates with a NaN score are skipped.

    Parameters
    ----------
    metric : str
        The key in the search's ``scoring`` of the score to maximise.
    at_least, at_most : dict of str to float, default=None
        Lower and upper limits on scores, by their keys in ``scoring``.
    if_none : {"closest", "raise"}, default="closest"
        What to do if no candidate meets the limits. ``"closest"`` warns, and refits the
        candidate that misses the limits by the smallest total amount. ``"raise"``
        raises a ``ValueError``, and the search then has no ``cv_results_``.

    Returns
    -------
    callable str
        The rule, to pass as ``refit`` to ``GridSearchCV`` or ``RandomizedSearchCV``. It
        is also a string equal to ``metric``, so that ``search.score`` works. As with
        any callable ``refit``, the search has no ``best_score_``.

    Examples
    --------
    >>> from sklearn_fairda.model_selection import best_within
    >>> rule = best_within("accuracy", at_least={"consistency": 0.9})
    >>> rule({"mean_test_accuracy": [0.9, 0.8], "mean_test_consistency": [0.7, 1]})
    1
    """
    if not isinstance(metric, str) or not metric:
        raise ValueError(f"metric must be a key of the scoring dict; got {metric!r}.")
    check_choice("if_none", if_none, ("closest", "raise"))
    rule = _BestWithin(metric)
    rule.at_least = _check_limits("at_least", at_least)
    rule.at_most = _check_limits("at_most", at_most)
    rule.if_none = if_none
    for name in rule.at_least.keys() & rule.at_most.keys():
        check_number(
            f"at_most[{name!r}]", rule.at_most[name], at_least=rule.at_least[name]
        )
    return rule


def _check_limits(argument: str, limits: Any) -> dict[str, float]:
    if limits is None:
        return {}
    if not isinstance(limits, Mapping) or not all(isinstance(k, str) for k in limits):
        raise ValueError(
            f"{argument} must map keys of the scoring dict to limits, as in "
            f"{{'consistency': 0.9}}; got {limits!r}."
        )
    for name, limit in limits.items():
        check_number(f"{argument}[{name!r}]", limit)
    return dict(limits)
