"""The model from whose scores the trees start."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import PredefinedSplit

from .._data.rows import column_names, take_columns, take_rows
from .._data.side_data import FitData
from .._utils.models import clipped_logits, is_fitted, logits_of, scores_of
from .._utils.out_of_fold import out_of_fold
from .._utils.routing import fit_keywords
from ._nodes import VALIDATION

_N_FOLDS = 5


def needs_fit(init: Any) -> bool:
    """Whether ``init`` is an estimator that has not been fitted."""
    if not hasattr(init, "fit"):
        return False
    return hasattr(init, "__sklearn_tags__") and not is_fitted(init)


def was_trained(init: Any) -> bool:
    """Whether ``init``, or a frozen part of it, has learned from rows of its own."""
    if not needs_fit(init):
        return init is not None
    return any(isinstance(p, FrozenEstimator) for p in init.get_params().values())


def check_init(init: Any, *, for_classes: bool) -> None:
    """Require a model whose scores are of the right kind."""
    methods = ("predict_proba", "decision_function") if for_classes else ("predict",)
    is_other = hasattr(init, "__sklearn_tags__") and is_classifier(init) > for_classes
    if is_other or not any(hasattr(init, method) for method in methods):
        raise ValueError(
            f"init must be a {'classifier' if for_classes else 'regressor'} with the "
            f"method {' or '.join(methods)}; got {init!r:.80}."
        )


def fit_init(
    init: Any, data: FitData, folds: np.ndarray, classes: Any, *, for_limit: bool
) -> tuple[Any, np.ndarray | None]:
    """A clone fitted on all but the validation rows, and its scores out of fold.

    Only a limit needs those, since a model's scores of its own rows have other rates.
    """

    def fitted(rows: np.ndarray) -> Any:
        rows = rows[folds[rows] != VALIDATION]
        weights = None if data.sample_weight is None else data.sample_weight[rows]
        keywords = fit_keywords(init, sample_weight=weights)
        return clone(init).fit(take_rows(data.raw.X, rows), data.y[rows], **keywords)

    def held_out(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        return init_scores(fitted(train), classes, take_rows(data.raw.X, test))

    model = fitted(np.arange(len(folds)))
    if not for_limit:
        return model, None
    return model, out_of_fold(held_out, list(PredefinedSplit(folds % _N_FOLDS).split()))


def init_scores(init: Any, classes: np.ndarray | None, X: Any) -> np.ndarray:
    """Responses or log-odds in one column, or logits in one for each class."""
    wanted, names = list(getattr(init, "feature_names_in_", ())), column_names(X)
    if wanted and names and wanted != names and set(wanted) <= set(names):
        X = take_columns(X, wanted, "init")  # it may never have seen the groups
    if classes is None:
        scores = scores_of(init, X, "predict")
        scores = scores.reshape(len(scores), -1)
    else:
        scores = logits_of(init, X)
        known = list(getattr(init, "classes_", classes))
        if set(known) != set(classes) or scores.shape[1] != len(classes):
            raise ValueError(
                f"init scores the classes {np.asarray(known).tolist()}, but y has "
                f"{classes.tolist()}. Give y the labels that init was fitted on."
            )
        scores = scores[:, [known.index(label) for label in classes]]
        scores = clipped_logits(scores)
        scores = np.diff(scores) if len(classes) == 2 else scores
    if not np.isfinite(scores).all() or (classes is None and scores.shape[1] > 1):
        raise ValueError("init must give finite scores, and one response for a row.")
    return scores
