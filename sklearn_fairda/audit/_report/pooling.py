"""Pooling the folds of every model into one table of scores."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from sklearn.exceptions import FitFailedWarning

from ..._data.degenerate import degeneracy, is_constant
from ..._data.verdict import can_pass
from ..._utils.intervals import Estimate, PairedEstimate
from ..._utils.warnings import warn
from ...exceptions import DegenerateModelWarning
from .._decisions.figures import group_scores
from .._decisions.fits import Fits
from .._decisions.predictions import Predictions
from .._decisions.scores import Score
from .._page.table import Table
from .audits import AuditSettings
from .data import ComparisonData
from .drivers import find_drivers
from .evaluation import FoldResult
from .messages import Message
from .results import ModelNotes
from .scorers import pool_scores
from .scores import accuracies, regression_errors, worst_recall

_WHERE = ". Its text may quote your data; read it in report.errors."


class PooledModel:
    """A model's ``overall`` scores and those ``by_group``, from all of its fits."""

    def __init__(
        self, name: str, data: ComparisonData, results: Sequence[FoldResult]
    ) -> None:
        self.data, self.folds = data, results[: len(data.splits)]
        y_pred = [fold.y_pred for fold in self.folds]
        of = partial(
            Predictions, data.y, confidence=data.confidence, clusters=data.clusters
        )
        self.tested = of(data.tested, np.concatenate(y_pred), blocks=data.blocks)
        refits = enumerate(results if data.refits else ())
        trained = [of(data.training_rows(k), fit.training_pred) for k, fit in refits]
        self.fits = Fits(list(map(of, data.tests, y_pred)), trained)
        self.by_group: Table[Score] = Table()
        if data.grouping is not None:
            self.by_group = group_scores(name, self.tested, data.grouping, self.fits)
        if data.variants is not None:
            self.effects = np.concatenate([fold.effects for fold in self.folds])
        self.overall = self._own_scores() | {
            metric: pool_scores(scorer, [f.scores[metric] for f in self.folds], data)
            for metric, scorer in data.scorers.items()
        }

    def _own_scores(self) -> dict[str, PairedEstimate]:
        data, tested = self.data, self.tested
        basic_scores = regression_errors if data.classes is None else accuracies
        found = basic_scores(tested)
        if data.variants is not None:
            varied = self.effects["varied"]
            gaps = tested.replicates(self.effects["gap"], varied)
            found["consistency"] = tested.share(~self.effects["flipped"], varied)
            gap = PairedEstimate.smooth(gaps, data.confidence, least=0)
            found["counterfactual_gap"] = gap
        if data.y_target is not None:
            rows = np.tile(np.arange(len(data.y_target)), len(self.folds))
            y_pred = np.concatenate([fold.target_pred for fold in self.folds])
            target = Predictions(data.y_target, rows, y_pred, data.confidence)
            found |= {f"target_{k}": each for k, each in basic_scores(target).items()}
        of_first = self.by_group.where(constraint=data.limit.constraint)
        for measure, own in of_first.by("metric").items():
            # The worst attribute's. That is the crossing, unless it has small groups.
            worst_of = np.fmin if measure == "ratio" else np.fmax
            estimate = worst_of.reduce([(s.value, s.low, s.high) for s in own])
            found[f"group_{measure}"] = PairedEstimate(Estimate(*estimate))
        if data.grouping and "worst_group_accuracy" in data.metrics:
            groups, fewest = data.grouping.groups, data.grouping.min_group_size
            worst = worst_recall(tested, groups, fewest)
            found["worst_group_accuracy"] = PairedEstimate(worst)
        return {metric: found[metric] for metric in data.metrics}

    def rows_that(self, effect: str) -> np.ndarray:
        """The positions of the rows that are ``"varied"`` or ``"flipped"``."""
        if self.data.variants is None:
            return np.zeros(0, int)
        return np.unique(self.tested.rows[self.effects[effect]])

    def notes(self, auditing: AuditSettings) -> ModelNotes:
        """What the fits show of the model, besides its scores."""
        folds, data = self.folds, self.data
        # A row that flips in several folds is quoted from the first.
        quoted = {flip.row: flip for fold in folds[::-1] for flip in fold.flips}
        shuffles = [fold.shuffles for fold in folds]
        return ModelNotes(
            degenerate=self._degeneracy() or self._constant_decisions(),
            traits={trait for fold in folds for trait in fold.traits},
            drivers=Table(find_drivers(shuffles, self.tested, self.by_group, data)),
            flips=[quoted[row] for row in sorted(quoted)[: data.max_flips]],
            flipped_rows=self.rows_that("flipped"),
            audit=auditing.pool([fold.audits for fold in folds]),
        )

    def _degeneracy(self) -> str | None:
        """A phrase that says how the model is constant or nearly so, or ``None``."""
        y_true, y_pred = self.tested.y_true, self.tested.y_pred
        if (y_true == y_true[0]).all():
            return None
        if fault := degeneracy(y_true, y_pred, regression=self.data.classes is None):
            return f"{fault} on the test rows"
        folds = self.fits.tested
        n = sum(is_constant(f.y_pred) and not is_constant(f.y_true) for f in folds)
        where = f"in {n} of the {len(folds)} splits"
        return f"gives all test rows the same prediction {where}" if n else None

    def _constant_decisions(self) -> str | None:
        """A phrase for what else keeps it from passing, as ``can_pass`` judges it."""
        limit, decided = self.data.limit, [self.tested, *self.fits.trained]
        if limit.is_set and not all(
            can_pass(limit, "gap", each.y_true, each.y_pred) for each in decided
        ):
            return "gives all or nearly all rows the same decision in at least one fit"
        if self.by_group.where(status="constant"):
            return "gives all rows of the compared groups the same decision"
        return None


def all_scores(models: Mapping[str, PooledModel], baseline: str) -> Iterator[Score]:
    """All scores of the models, and their differences from the ``baseline``."""
    for name, model in models.items():
        seconds = float(np.mean([fold.seconds for fold in model.folds]))
        yield Score("time", name, "fit_seconds", seconds)
        yield from model.by_group
        for metric, found in model.overall.items():
            yield Score("overall", name, metric, *found.estimate)
            if name != baseline and baseline in models:
                base = models[baseline].overall[metric]
                change = found.minus(base, model.data.confidence)
                yield Score("difference", name, metric, *change, baseline=baseline)


def report_problems(
    runs: Mapping[str, Sequence[FoldResult]], notes: Mapping[str, ModelNotes]
) -> tuple[dict[str, Message], dict[str, list[Message]]]:
    """Warn of each model's first error and distinct warnings, and return both."""
    errors, raised = {}, {}
    for name, fits in runs.items():
        if distinct := list(dict.fromkeys(w for fit in fits for w in fit.warnings)):
            raised[name] = distinct
            kinds = " | ".join(list(dict.fromkeys(w.plain for w in distinct))[:3])
            warn(f"{name!r} warned: {kinds}. Read the texts in report.warnings.")
        if error := next((fit.error for fit in fits if fit.error), None):
            errors[name] = error
            where = "." if error.plain == error.full else _WHERE
            warn(f"{name!r} failed. {error.plain.rstrip('.')}{where}", FitFailedWarning)
        elif fault := notes[name].degenerate:
            message = (
                f"{name!r} {fault}, so its fairness scores are no evidence of a fair "
                "model. Weaken its penalty, scale its features or set class_weight."
            )
            text = f"DegenerateModelWarning: {message}"
            raised.setdefault(name, []).append(Message(text, text))
            warn(message, DegenerateModelWarning)
    return errors, raised
