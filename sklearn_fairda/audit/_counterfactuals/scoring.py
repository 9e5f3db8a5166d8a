"""Asking an estimator or a function for one score of each distinct input."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..._data.limit import check_pos_label
from ..._data.rows import count_rows, take_rows
from ..._utils.models import RESPONSE_METHODS, response_method_of, scores_of
from ..._utils.warnings import first_few
from ...metrics._stages import columns_for


def is_estimator(model: Any) -> bool:
    """Whether ``model`` is read by scikit-learn's methods, and not called."""
    return any(hasattr(model, method) for method in RESPONSE_METHODS)


def scorer_of(model: Any, pos_label: Any) -> tuple[Callable[[Any], Any], str]:
    """A function from a batch to its scores, and what those are."""
    if not is_estimator(model) and not callable(model):
        raise TypeError(
            "model must be a fitted estimator, or a function from a batch of rows or "
            f"texts to their scores; got {type(model).__name__}."
        )
    classes = getattr(model, "classes_", None)
    if classes is None and pos_label is not None:
        raise ValueError(
            "pos_label is for fitted classifiers. Leave it out, and let a function "
            "return the score of the favourable outcome."
        )
    if not is_estimator(model):
        return model, "the function's score"
    method, column = response_method_of(model), None
    if classes is not None:
        pos_label = check_pos_label(pos_label, classes, required=True)
        column = list(classes).index(pos_label)

    def score(batch: Any) -> np.ndarray:
        scores = scores_of(model, columns_for(model, batch))
        if column is None:
            return scores
        return scores[:, column] if scores.ndim > 1 else scores * (2 * column - 1)

    if classes is None:
        return score, f"the output of {method}"
    kind = {"predict_proba": "probability", "predict": "rate"}.get(method, "score")
    return score, f"the {kind} of the class {pos_label!r}"


def score_in_batches(
    score: Callable[[Any], Any],
    inputs: Any,
    rows: np.ndarray,
    numbers: np.ndarray,
    batch_size: int,
    verbose: bool,
) -> np.ndarray:
    """Every input's score, asking once for each of the ``numbers``."""
    # In a random order, a service that drifts or reads a batch together favours nobody.
    firsts = np.unique(numbers, return_index=True)[1]
    firsts = np.random.default_rng(0).permutation(firsts)
    starts = range(0, len(firsts), batch_size)
    if verbose:
        print(
            f"Scoring {len(firsts):,} inputs in {len(starts):,} call(s) of at most "
            f"{batch_size:,}.",
            file=sys.stderr,
            flush=True,
        )
    scores = np.empty(len(firsts))
    with tqdm(starts, "Auditing", unit="call", disable=not verbose) as bar:
        for call, start in enumerate(bar, 1):
            batch = firsts[start : start + batch_size]
            of_rows = first_few(np.unique(rows[batch]).tolist(), 32)
            where = f"batch {call} of {len(starts)} (versions of the rows {of_rows})"
            scores[numbers[batch]] = _ask(score, take_rows(inputs, batch), where)
    return scores[numbers]


def _ask(score: Callable[[Any], Any], batch: Any, where: str) -> np.ndarray:
    size = count_rows(batch)
    try:
        answer = score(batch)
    except Exception as error:
        raise RuntimeError(
            f"model raised {type(error).__name__} on {where}: {error}"
        ) from error
    advice = f"It gets {size} input(s), and must return one finite number for each."
    try:
        scores = np.asarray(answer, dtype=np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"model returned no numbers for {where}. {advice}") from error
    if scores.shape not in ((size,), (size, 1)):
        raise ValueError(f"model returned shape {scores.shape} for {where}. {advice}")
    if not np.isfinite(scores).all():
        raise ValueError(f"model returned NaN, None or infinity for {where}. {advice}")
    return scores.ravel()
