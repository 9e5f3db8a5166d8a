"""The penalty that keeps groups' rates within a limit while the trees grow.

For every cut-off and every ordered pair of groups, the *breach* is how far the one's
rate lies below what the other's allows. The penalty is the sum of the breaches, each
times a multiplier. A multiplier grows while its breach is positive on held-out rows,
and otherwise shrinks to 0, so it settles at the least that meets the limit. This is
dual ascent, with the augmented Lagrangian's term in the present breach to damp it.

A rate is a step function of the scores, so its gradient is that of a smoothed step.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from .._data.margin import Forecast, correlation_root, with_true_groups
from .._math.control import Reduce
from ._control import one_hot
from ._objective import Derivatives
from ._rates import LimitDesign, Rates, whole_cutoffs

_BANDWIDTH = 0.25  # of the smoothed step, in standard deviations of the scores
_DAMPING = 0.25  # about the sum of learning rates for which a gradient is kept
# The share of a step that a multiplier keeps. Scores sum the pushes, and multipliers
# the breaches, so with a large share the two swing past the limit together.
_MEMORY = 0.15
_MOST_GAIN = 20.0
# The loss pulls on a row with at most about 1. A limit that needs five times as much is
# beyond what the columns can do, and more would only make the trees fit noise.
_STRONGEST = 5.0
# Where noise would take more of the limit than this leaves, no margin is safe anyway.
_LEAST_SHARE = 1 / 3


class _Multipliers:
    """Those of one class, by line of the limit, cut-off and pair of columns.

    Their unit is the gradient that they give a row of weight 1 at the cut-off.
    """

    def __init__(self, blocks: Sequence[np.ndarray], sizes: np.ndarray) -> None:
        pairs = [
            (attribute, low, top)
            for attribute, sets in enumerate(blocks)
            for columns in sets
            for low in columns
            for top in columns[columns != low]
        ]
        self.attributes, self.low, self.top = np.array(pairs).T
        # The two groups get equal totals, so a row of the smaller gets the most.
        part = sizes[self.top] / (sizes[self.low] + sizes[self.top])
        self.parts = part, 1 - part
        self.sides = one_hot(self.low, len(sizes)), one_hot(self.top, len(sizes))
        self.sizes = sizes
        self.gains, self.errors = np.ones(len(pairs)), np.zeros(len(pairs))
        self.settled: np.ndarray | float = 0.0

    def pushes(self, measured: Rates, lines: np.ndarray, mobility: float) -> np.ndarray:
        """Take a step, and return the gradient for a weight of 1 by column and bin.

        ``lines`` holds each attribute's slopes and slacks. Until the next step, a
        gradient of 1 moves a score by ``mobility``.
        """
        slopes, slacks = lines[self.attributes].T[:, :, np.newaxis]
        rates, bins = measured.rates, measured.bins
        breaches = slopes * rates[:, self.top] - slacks - rates[:, self.low]
        kernels = np.ones((1, 1))
        if measured.spreads is None:
            width = _BANDWIDTH * bins.deviation
            middles = bins.edges[1:] - bins.width / 2
            distances = (middles - measured.cutoffs[:, np.newaxis]) / width
            kernels = np.exp(-np.minimum(distances**2, 100) / 2)
            mobility /= np.sqrt(2 * np.pi) * width

        # Trees that could tell the groups apart would remove the breaches in one step,
        # and so no trees overshoot. Those that share rows must share that step.
        overlaps = kernels * (measured.density[-1] + 0.01 / bins.n_bins) @ kernels.T
        is_active = ((breaches > 0) | (self.settled > 0)).sum(axis=0)
        load = overlaps @ self._by_column(is_active, is_active)
        response = load[:, self.low] * self.parts[0] + load[:, self.top] * self.parts[1]
        response = np.maximum(response, overlaps.diagonal()[:, np.newaxis] + 1e-3)
        step = self._gains(breaches.max(axis=(0, 1))) * breaches / (mobility * response)
        self.settled = np.maximum(self.settled + _MEMORY * step, 0)
        now = np.maximum(self.settled + step, 0)

        by_column = self._by_column(-now.sum(axis=0), (now * slopes).sum(axis=0))
        # A cut-off moves with the scores, by its share or by their calibration.
        near = kernels @ measured.density.T * self.sizes
        by_column[:, -1] = -(by_column * near).sum(axis=1) / (near[:, -1] + 1e-12)
        table = by_column.T @ kernels
        excess = max(np.abs(table).max() / _STRONGEST, 1)
        self.settled = self.settled / excess
        return table / excess

    def _gains(self, worst: np.ndarray) -> np.ndarray:
        """Longer steps for each pair whose ``worst`` breach, or slack, hardly shrinks.

        Where the columns say little of the groups, a step achieves little of its aim.
        Slack counts while a multiplier pushes, since it is paid for in accuracy.
        """
        is_pushing = np.any(np.atleast_3d(self.settled) > 0, axis=(0, 1))
        errors = np.where(is_pushing, worst, np.maximum(worst, 0))
        turns = np.sign(errors * self.errors)
        is_stuck = (turns > 0) & (np.abs(errors) > 0.9 * np.abs(self.errors))
        self.gains *= np.where(turns < 0, 0.5, np.where(is_stuck, 1.2, 1))
        self.gains, self.errors = self.gains.clip(1, _MOST_GAIN), errors
        return self.gains

    def _by_column(self, low: np.ndarray, top: np.ndarray) -> np.ndarray:
        """Sum what the pairs give to their ``low`` and their ``top`` column."""
        return low * self.parts[0] @ self.sides[0] + top * self.parts[1] @ self.sides[1]


class LimitPenalty:
    """The multipliers of the learners that have these ``members``.

    The last learners score the ``held_out`` members, one each.
    """

    def __init__(
        self,
        design: LimitDesign,
        members: Sequence[sparse.csr_array],
        held_out: Sequence[sparse.csr_array],
        reduce: Reduce,
    ) -> None:
        self.design, self.reduce = design, reduce
        self.members, self.held_out = members, held_out
        entries = [(m.indices, m.data.astype(float), m.shape[1]) for m in held_out]
        sums: Any = [[np.bincount(c, v**p, n) for p in (1, 2)] for c, v, n in entries]
        sums = reduce(np.array(sums))
        sizes, squares = sums.sum(axis=0)
        if not (sizes > 0).all():
            raise ValueError(
                "A group has no rows left on which to measure the limit. Merge small "
                "groups, or stop early on X_val and y_val."
            )
        self.sizes = sizes
        self.worths = sizes**2 / squares  # Kish's effective numbers of rows
        self.overlaps = None
        if reduce(np.array([sum((m.data < 0).sum() for m in held_out)]))[0]:
            products = (m.T.astype(float) @ m for m in held_out)
            self.overlaps = reduce(np.sum([m.toarray() for m in products], axis=0))
            whole = sizes * self.worths[-1] / sizes[-1]
            self.worths = with_true_groups(self.worths, whole)
        self.parts = sums[:, 0] / sizes  # of each column, in each held-out part
        by_class = list(zip(*design.columns, strict=True))
        self.multipliers = [
            [_Multipliers(blocks, sizes) for blocks in by_class] for _ in members
        ]
        self.shares = np.ones(len(design.columns))  # of the limit, after the margin
        self.n_steps = 0

    def measure(
        self, scores: Sequence[np.ndarray], held_scores: Sequence[np.ndarray]
    ) -> None:
        """Measure the learners' calibrated ``scores`` of their own rows and of others.

        ``expected`` then holds each learner's rates by class, as new rows will have
        them: its own, plus what the rates change by from own rows to held-out ones.
        The model can meet those by memorising its rows' groups, so the ``evidence``
        for the limit is both its expected rates and the held-out ones themselves.
        """
        own = list(map(self._rates, self.members, scores))
        held_out = list(map(self._rates, self.held_out, held_scores))
        if self.design.of_means:  # memorised rows spread far less than new ones
            spreads = np.max([np.asarray(part[0].spreads) for part in held_out], axis=0)
            own[0] = [replace(own[0][0], spreads=spreads)]
        # Each half trains on the rows that the other holds out.
        seen = self._pooled(own[-len(self.parts) :], self.parts[::-1])
        unseen = self._pooled(held_out, self.parts)
        # Overfitting falls at least with the root of the rows, and the model has twice
        # those of a half.
        factors = [1.0] if len(own) == 1 else [np.sqrt(0.5), 1.0, 1.0]
        self.expected = [
            [
                replace(one, rates=one.rates + factor * change)
                for one, change in zip(mine, unseen - seen, strict=True)
            ]
            for mine, factor in zip(own, factors, strict=True)
        ]
        pairs = zip(own[0], unseen, strict=True)
        held = [replace(one, rates=rates) for one, rates in pairs]
        self.evidence = self.expected[0], held, factors[0] * (unseen - seen)

    def recount(self, scores: np.ndarray) -> np.ndarray | None:
        """Count whom the finished model selects, and return the shares' cut-offs."""
        (expected, _, drifts), members = self.evidence, self.members[0].astype(float)
        design, cutoffs = self.design, np.zeros(1)
        for j, output in enumerate([] if design.of_means else design.outputs):
            leads = design.leads(scores, output)
            if design.shares is not None:
                people = self.members[0][:, [-1]].toarray()[:, 0]
                cutoffs = whole_cutoffs(leads, people, design.shares, self.reduce)
            totals = [(leads > cutoff) @ members for cutoff in (-np.inf, *cutoffs)]
            sizes, *selected = self.reduce(np.array(totals))
            rates = selected / np.where(sizes > 0, sizes, np.inf)
            expected[j] = replace(expected[j], rates=rates + drifts[j])
        return None if design.shares is None else cutoffs

    def _rates(self, members: sparse.csr_array, scores: np.ndarray) -> list[Rates]:
        leads = (self.design.leads(scores, k) for k in self.design.outputs)
        return [Rates.of(self.design, members, each, self.reduce) for each in leads]

    @staticmethod
    def _pooled(parts: Sequence[list[Rates]], shares: np.ndarray) -> np.ndarray:
        """Each class's rates over all ``parts``, which have cut-offs of their own."""
        rates = [[each.rates for each in part] for part in parts]
        return np.einsum("pc,pkjc->kjc", shares, rates)

    def forecasts(self, n_draws: int = 4000) -> list[Forecast]:
        """Each attribute's expected rates, or held-out ones if they break it more."""
        limit = self.design.limit

        def breach(each: Forecast) -> float:
            return 0.0 if limit.is_met(each.rates) else limit.gap(each.rates)

        own, held = (self._forecasts(each, n_draws) for each in self.evidence[:2])
        return [max(pair, key=breach) for pair in zip(own, held, strict=True)]

    def _forecasts(self, measured: Sequence[Rates], n_draws: int) -> list[Forecast]:
        """Each attribute's, from each class's rates."""
        design, worths, overlaps = self.design, self.worths, self.overlaps
        made, rng = [], np.random.default_rng(0)
        for columns, labels in zip(design.columns, design.groups.values(), strict=True):
            # By class and set, cut-off, and group.
            pairs = zip(measured, columns, strict=True)
            rates = np.array([one.rates[:, own] for one, sets in pairs for own in sets])
            rates = rates if design.of_means else rates.clip(0, 1)
            sizes = worths[columns].reshape(-1, 1, len(labels)) + np.zeros_like(rates)
            noise = rng.standard_normal((n_draws, *rates.shape))
            # Rows above one cut-off are above the next, so errors form a Markov chain.
            odds = (rates * sizes + 0.5) / ((1 - rates) * sizes + 0.5)
            for j in range(1, rates.shape[1]):
                kept = np.minimum(odds[:, j - 1] / odds[:, j], 1)
                noise[:, :, j] *= np.sqrt(1 - kept)
                noise[:, :, j] += np.sqrt(kept) * noise[:, :, j - 1]
            if overlaps is not None:  # estimated groups share rows
                for j, own in enumerate(columns.reshape(-1, len(labels))):
                    root = correlation_root(overlaps[np.ix_(own, own)])
                    noise[:, j] = noise[:, j] @ root
            spreads = measured[0].spreads
            made.append(
                Forecast(
                    design.limit,
                    rates.reshape(-1, len(labels)),
                    sizes.reshape(-1, len(labels)),
                    None if spreads is None else spreads[columns[0]],
                    noise.reshape(n_draws, -1, len(labels)),
                    labels,
                )
            )
        return made

    @property
    def is_nearly_safe(self) -> bool:
        """Whether the measured rates keep at least three quarters of their margin."""
        return all(
            each.limit.scaled(share + (1 - share) / 4).is_met(each.rates)
            for each, share in zip(self.forecasts(1), self.shares, strict=True)
        )

    def step(
        self, scores: Sequence[np.ndarray], slope: float, mobility: float
    ) -> list[Derivatives]:
        """Move the multipliers, and return each learner's derivatives.

        The learners' ``scores`` of their own rows have been calibrated by ``slope``.
        """
        self.n_steps += 1
        if self.n_steps in (2, 8, 32, 128):  # the margin changes ever more slowly
            own = self._forecasts(self.expected[0], 1000)
            safe = [_at_the_limit(each).safe_share() for each in own]
            self.shares = np.maximum(safe, _LEAST_SHARE)
        lines = np.array([self.design.limit.scaled(s).lines for s in self.shares])
        steps = []
        for learner, calibrated in enumerate(scores):
            gradient, hessian = np.zeros_like(calibrated), np.zeros_like(calibrated)
            for j, measured in enumerate(self.expected[learner]):
                multipliers = self.multipliers[learner][j]
                table = multipliers.pushes(measured, lines, mobility)
                if not table.any():
                    continue
                push = _by_row(self.members[learner], table, measured.places)
                push = push * self._direction(calibrated, self.design.outputs[j])
                gradient += push
                if not self.design.of_means:  # no leaf may leap the smoothed step
                    width = _BANDWIDTH * measured.bins.deviation / slope
                    hessian += np.abs(push) * (_DAMPING / width)
            steps.append((gradient, hessian))
        return steps

    def _direction(self, scores: np.ndarray, output: int) -> np.ndarray | int:
        """The gradient of a class's lead in the ``scores``."""
        if scores.shape[1] == 1:
            return 1 if output or self.design.of_means else -1
        is_own = np.arange(scores.shape[1]) == output
        return is_own - softmax(np.where(is_own, -np.inf, scores), axis=1)


def _at_the_limit(forecast: Forecast) -> Forecast:
    """With rates that use all of the limit, as they would if the penalty let go."""
    rates = forecast.rates
    with np.errstate(divide="ignore", invalid="ignore"):
        usage = float(forecast.limit.usage(rates))
    if not 0 < usage < 1:
        return forecast
    pooled = np.average(rates, axis=1, weights=forecast.sizes, keepdims=True)
    return replace(forecast, rates=pooled + (rates - pooled) / usage)


def _by_row(members: sparse.csr_array, table: np.ndarray, places: Any) -> np.ndarray:
    """Each row's sum of its weights times their ``places`` in the ``table``."""
    entries = table.astype(np.float32).take(places) * members.data
    pushes = sparse.csr_array((entries, members.indices, members.indptr), members.shape)
    return pushes @ np.ones((members.shape[1], 1), np.float32)
