"""The update of a model, and the average of corrections by their evidence.

Each correction is first made without the labels, so its update's evidence is a fair
test of it, and needs no folds. By Bayes' rule, that evidence gives its weight.
Before the labels, making no correction is as likely as all the others together.
A model that can be refitted gives half of each weight to the same correction, made with
the labels pooled: an update keeps the source's rule, and a refit can change it.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from .._data.encoder import RowEncoder
from .._data.rows import column_names, is_text, join_rows, positions_in, take_rows
from .._utils.models import steps_of
from .._utils.versioned import Versioned
from .corrections import Corrected, Corrector
from .shift import Shift
from .update import Kernels, Update

_SCALING_ROWS = 1000
_LEAST_WEIGHT = 0.05  # a lighter correction is not worth its time in predict


@dataclass(frozen=True, eq=False)
class Average(Versioned):
    """Corrected models, each with a weight and perhaps an update; heaviest first."""

    members: list[tuple[float, Corrected, Update | None]]
    kernels: Kernels
    weights: dict[str, float]
    losses: dict[str, float]

    @classmethod
    def fit(cls, labeled: Corrector, names: list[str], *, refit: bool) -> Self:
        """Update the named corrections, of which the first is none, and weigh them."""
        shift = labeled.shift
        order = shift.rng.permutation(len(labeled.y_few))
        X_few, y = take_rows(labeled.X_few, order), labeled.y_few[order]
        if shift.is_classifier:
            y = np.searchsorted(shift.classes, y)
        target = join_rows(
            *(shift.some(r, _SCALING_ROWS) for r in (X_few, shift.X_target))
        )
        rows = join_rows(shift.some(shift.X, _SCALING_ROWS), target)
        encoder = RowEncoder.fit(rows, _readable(shift), words=True)
        kernels = Kernels.fit(encoder, target, X_few)
        gram = np.concatenate([block for _, block in kernels.blocks(X_few)], axis=1)

        blind, fits, losses = Corrector(shift, None, labeled.y_few[:0]), {}, {}
        for name in names:
            corrected = blind.correct(name)
            answers = corrected.answers(X_few)
            update = Update.fit(gram, answers, y, corrected.answers(target))
            errors = answers.argmax(axis=1) != y if shift.is_classifier else answers - y
            fits[name], losses[name] = (corrected, update), float(np.mean(errors**2))
        evidences = np.array([update.log_evidence for _, update in fits.values()])
        evidences[1:] -= np.log(max(len(names) - 1, 1))
        shares = softmax(evidences)
        shares[shares < _LEAST_WEIGHT] = 0
        weights = dict(zip(names, (shares / shares.sum()).tolist(), strict=True))

        members: list[tuple[float, Corrected, Update | None]] = []
        for name in sorted(names, key=lambda name: -weights[name]):
            if weight := weights[name] / (1 + refit):
                members += [(weight, labeled.correct(name), None)] if refit else []
                members.append((weight, *fits[name]))
        return cls(members, kernels, weights, losses)

    def answers(self, X: Any) -> np.ndarray:
        """The mean response, or the logarithms of the mean probabilities."""
        weights, models, updates = zip(*self.members, strict=True)
        answers = np.stack([model.answers(X) for model in models])
        for block, gram in self.kernels.blocks(X):
            for own, update in zip(answers, updates, strict=True):
                if update is not None:
                    own[block] = update(gram, own[block])
        if answers.ndim == 2:
            return np.array(weights) @ answers
        shares = np.reshape(weights, (-1, 1, 1))
        return logsumexp(log_softmax(answers, axis=2), axis=0, b=shares)


def _readable(shift: Shift) -> list[int] | None:
    """The columns that the model uses, without those that it calls sensitive."""
    X, model = shift.data.X, shift.model
    if is_text(X):
        return None
    names, steps, protected = column_names(X) or [], steps_of(model), []
    for step in (model, getattr(model, "best_estimator_", None), *steps):
        if (given := getattr(step, "sensitive_columns", None)) is None:
            continue
        if any(step is later for later in steps[1:]):  # its positions are not X's
            given = [name for name in np.ravel(given) if name in names]
        if np.size(given):
            protected += positions_in(X, given)
    return sorted(set(shift.used) - set(protected))
