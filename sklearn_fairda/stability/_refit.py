"""Fitting clones of any model on chosen rows, and reading their bounds."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import column_or_1d, get_tags

from .._data.rows import check_length, count_rows, dense, take_rows
from .._data.side_data import encode_classes
from .._data.variants import Variants
from .._utils.docs import entries
from .._utils.params import check_model
from .._utils.routing import fit_keyword, forwarding

DOCS = entries("""
    estimator : classifier, regressor or pipeline
        The model to examine. Clones of it are fitted, so it is not changed. Fix its
        seed, or the result will include the model's own randomness.
    X : array-like of shape (n_samples, ...)
        The rows, in any form that the estimator accepts.
    sensitive_features : array-like, default=None
        The group of each row. It is passed to ``fit`` if the estimator accepts it.
    random_state : int, RandomState or None, default=None
        The seed that draws the rows. It does not seed the estimator.
""")
DOCS["refits"] = """
    {n_jobs}
    {random_state}
    **fit_params : dict
        Other keywords for ``fit``. Those that have an entry for each row are sliced
        along with the rows, except for ``X_target``.
"""

_GROUPS = "sensitive_features"
_ALWAYS_ALIGNED = (_GROUPS, "sensitive_proba", "sample_weight", "X_counterfactual")


@dataclass(frozen=True, eq=False)
class RefitData:
    """Labelled rows with the keywords of ``fit``: ``aligned`` ones follow the rows."""

    X: Any
    y: np.ndarray
    classes: np.ndarray | None  # None for a regressor
    aligned: dict[str, Any]
    shared: dict[str, Any]

    @classmethod
    def check(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        sensitive_features: Any,
        fit_params: dict[str, Any],
    ) -> Self:
        """Validate the arguments; the groups go to ``fit`` only if it takes them."""
        check_model("estimator", estimator, "predict")
        if isinstance(final_step(estimator)[1], FrozenEstimator):
            raise ValueError(
                "estimator is frozen, so it is never refitted and would look perfectly "
                "stable. Pass the model without FrozenEstimator."
            )
        labels, n_rows = column_or_1d(y), count_rows(X)
        check_length("y", len(labels), n_rows)
        keywords = dict(fit_params)
        name = fit_keyword(estimator, _GROUPS, guess=True)
        if sensitive_features is not None and name:
            keywords[name] = sensitive_features
        aligned = {
            name: keywords.pop(name)
            for name, value in list(keywords.items())
            if _is_aligned(name, value, n_rows)
        }
        classes = None if is_regressor(estimator) else encode_classes(labels)[0]
        return cls(X, labels, classes, aligned, keywords)

    def rows_for(self, estimator: Any, rows: np.ndarray, train: np.ndarray) -> Any:
        """These rows of ``X``; of a precomputed kernel, the ``train`` columns only."""
        taken = take_rows(self.X, rows)
        if get_tags(estimator).input_tags.pairwise:
            return dense(taken)[:, train]
        return taken

    def fit(self, estimator: Any, train: np.ndarray) -> Any:
        """A clone of ``estimator`` fitted on the ``train`` rows."""
        sliced = {
            name: side[train] if isinstance(side, Variants) else take_rows(side, train)
            for name, side in self.aligned.items()
        }
        model, X = clone(estimator), self.rows_for(estimator, train, train)
        with forwarding(sliced | self.shared):
            model.fit(X, self.y[train], **sliced, **self.shared)
        return model


def _is_aligned(name: str, value: Any, n_rows: int) -> bool:
    if isinstance(value, str | dict) or not (
        hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
    ):
        return False
    if name.endswith(_ALWAYS_ALIGNED):
        check_length(name, count_rows(value), n_rows)
    return not name.endswith("X_target") and count_rows(value) == n_rows


def final_step(estimator: Any) -> tuple[str, Any]:
    """The prefix of the last step's parameters, and that step, through pipelines."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, last = estimator.steps[-1]
    prefix, final = final_step(last)
    return f"{name}__{prefix}", final


def reported_beta(model: Any) -> tuple[float | None, str]:
    """The β of a fitted model, if one holds for the whole of it, and why."""
    if isinstance(model, Pipeline):
        for name, step in model.steps[:-1]:
            if not _is_fixed(step):
                return None, (
                    f"the step {name!r} learns from the training rows; fit it on "
                    "other rows and wrap it in FrozenEstimator"
                )
        return reported_beta(model[-1])
    if not hasattr(model, "stability_"):
        return None, f"{type(model).__name__} reports no bound"
    return model.stability_.beta, model.stability_.reason


def _is_fixed(step: Any) -> bool:
    if step is None or isinstance(step, str | FrozenEstimator):
        return True
    if isinstance(step, Pipeline):
        return all(_is_fixed(inner) for _, inner in step.steps)
    return not get_tags(step).requires_fit
