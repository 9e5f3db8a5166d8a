"""The search for the best rule when the groups are only estimated.

With the groups' probabilities as the features, the form of a rule follows from the dual
of the linear programme for demographic parity. The search optimises the offsets
directly, subject to the limit on the *true* groups.

A softmax replaces the hard decisions, so that the rates have gradients. Its temperature
falls from round to round, and each round corrects the soft rates by their difference
from the hard rates of the round before.
"""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from .._data.limit import GroupLimit
from ._repair import excess, repair
from ._scored_rows import ScoredRows, cuts_between, lead_of, rank, running_sum

# The share of rows whose decision is soft, round by round.
_SOFT_SHARES = (0.4, 0.15, 0.06, 0.03, 0.02)
_SHARP_ROUNDS = 4
_LEEWAY = 0.5  # the largest standard error that a rate can have, times sqrt(rows)
_MOST_ROUNDS = 16
_PRICE_OF_EXCESS = 3.0
_REACH = 5  # of one round, in temperatures
_SOFT_ROWS = 40_000


def shift_offsets(offsets: np.ndarray, label: int, amount: float) -> np.ndarray:
    """``offsets`` that favour ``label`` by ``amount`` more; the last feature is 1."""
    moved = offsets.copy()
    moved[-1, label] -= amount
    return moved


def constant_offsets(shape: tuple[int, ...], label: int) -> np.ndarray:
    """The offsets that give ``label`` to every row."""
    return shift_offsets(np.zeros(shape), label, 4.0)


def whitening(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A map to uncorrelated features of unit size, without the redundant ones."""
    sizes, axes = np.linalg.eigh(features.T * (weights / weights.sum()) @ features)
    kept = sizes > 1e-9 * sizes[-1]
    return axes[:, kept] / np.sqrt(sizes[kept])


class _Attempt(NamedTuple):
    """The rule that a round of the search ended with, and its real rates."""

    offsets: np.ndarray
    rates: np.ndarray


class _SoftRule:
    """The loss and rates of soft decisions, with their derivatives, on a subsample."""

    def __init__(self, rows: ScoredRows) -> None:
        cells = (rows.groups.codes + 1) * rows.scores.shape[1] + rows.labels
        counts = np.bincount(cells, rows.weights > 0)
        chance = np.ones(len(cells))
        # Only large cells are thinned. An estimate needs the known rows to be random.
        if counts.sum() > _SOFT_ROWS and not rows.groups.is_estimated:
            most = _SOFT_ROWS / np.count_nonzero(counts)
            chance = most / np.maximum(counts, most)[cells]
        drawn = np.random.default_rng(0).random(len(cells)) < chance
        kept = np.flatnonzero(drawn & (rows.weights > 0))
        weights = rows.weights[kept] / chance[kept]
        self.rows = replace(
            rows,
            scores=rows.scores[kept],
            labels=rows.labels[kept],
            groups=rows.groups.take(kept),
            weights=weights / weights.sum(),
            versions=[rows.versions[0][kept]],
        )
        self.basis = whitening(self.rows.versions[0], weights)
        self.features = self.rows.versions[0] @ self.basis
        self.shape = len(rows.limited), self.basis.shape[1]

    def offsets(self, x: np.ndarray) -> np.ndarray:
        """The offsets that the search's variables ``x`` stand for."""
        offsets = np.zeros((len(self.basis), self.rows.scores.shape[1]))
        offsets[:, self.rows.limited] = self.basis @ x.reshape(self.shape).T
        return offsets

    def variables(self, offsets: np.ndarray) -> np.ndarray:
        """The inverse of ``offsets``."""
        return (np.linalg.pinv(self.basis) @ offsets[:, self.rows.limited]).T.ravel()

    def _shifts(self, x: np.ndarray) -> np.ndarray:
        shifts = np.zeros(self.rows.scores.shape[::-1])
        shifts[self.rows.limited] = x.reshape(self.shape) @ self.features.T
        return shifts

    def soften(self, x: np.ndarray, share: float) -> None:
        """Choose the temperature at which about this ``share`` of rows is in doubt."""
        second, first = np.sort(self.rows.scores.T - self._shifts(x), axis=0)[-2:]
        margins = first - second
        share = min(max(share, 10 * self.rows.n_groups / len(margins)), 0.5)
        self.temperature = max(np.quantile(margins, share) / 2, 1e-4)
        self._at: np.ndarray | None = None

    def move_to(self, x: np.ndarray) -> None:
        """Set ``loss``, ``rates`` and ``selected`` for ``x``."""
        if self._at is not None and np.array_equal(x, self._at):
            return
        self._at, rows = x.copy(), self.rows
        self.shifts = self._shifts(x)
        logits = (rows.scores.T - self.shifts) / self.temperature
        totals = logsumexp(logits, axis=0)
        self.soft = np.exp(logits - totals)
        self.mean_shift = (self.soft * self.shifts).sum(axis=0)
        # Minus the mean gain and the entropy: least where no score is shifted.
        self.loss = -rows.weights @ (self.mean_shift + self.temperature * totals)
        counts = [each @ self.soft[label] for label, each in rows.sets]
        self.rates = np.array(counts) / rows.sizes
        self.selected = rows.weights @ self.soft[rows.limited[0]]

    def loss_gradient(self) -> np.ndarray:
        """The derivative of ``loss``."""
        pull = (self.soft * (self.shifts - self.mean_shift))[self.rows.limited]
        return (pull * self.rows.weights @ self.features).ravel() / self.temperature

    def jacobian(self, label: int, weights: np.ndarray) -> np.ndarray:
        """The derivative of ``weights @ soft[label]``; ``weights`` may be sparse."""
        slopes = (
            self.soft[label] * (self.soft[other] - (other == label)) / self.temperature
            for other in self.rows.limited
        )
        return np.hstack([(weights * slope) @ self.features for slope in slopes])

    def rates_jacobian(self) -> np.ndarray:
        """The derivative of the flattened ``rates``."""
        stacked = np.vstack([self.jacobian(*each) for each in self.rows.sets])
        return stacked / self.rows.sizes.reshape(-1, 1)


class OffsetSearch:
    """A search at any limit, which must hold with each version of the features.

    The search follows the first version, and the last sets the selection rate.
    """

    def __init__(self, rows: ScoredRows) -> None:
        self.rows, self.rule = rows, _SoftRule(rows)

    def _meets(self, offsets: np.ndarray, limit: GroupLimit) -> bool:
        return limit.is_met(self.rows.all_rates(offsets))

    def solve(self, limit: GroupLimit) -> np.ndarray | None:
        """The best offsets found that meet ``limit``, if there are any."""
        tried = self._attempts(limit)
        if not (met := [offsets for offsets, rates in tried if limit.is_met(rates)]):
            nearest = min(tried, key=lambda each: excess(each.rates, limit).sum())
            return self.repaired(nearest.offsets, limit)
        best, plain = max(met, key=self.rows.value), tried[0].offsets
        if len(tried) > 1:  # move towards the plain rule, to use up all of the limit
            for power in range(3, 10):
                trial = self._selecting(best + (plain - best) / 2**power)
                best = trial if self._meets(trial, limit) else best
        return best

    def repaired(self, offsets: np.ndarray, limit: GroupLimit) -> np.ndarray | None:
        """Offsets near these that meet ``limit``, if any are found."""
        offsets = repair(self.rows, offsets, self.rule.basis, limit)
        return offsets if self._meets(offsets, limit) else None

    def near(self, limit: GroupLimit) -> np.ndarray:
        """Offsets that miss ``limit`` by less than sampling noise, or the nearest."""
        tried = self._attempts(limit, leeway=_LEEWAY)
        sharp = tried[_SHARP_ROUNDS:] or tried
        return min(sharp, key=lambda each: excess(each.rates, limit).max()).offsets

    def _attempts(
        self, limit: GroupLimit, n_rounds: int = _MOST_ROUNDS, leeway: float = 0.0
    ) -> list[_Attempt]:
        """Each round's offsets and rates, until a sharp rule meets ``limit``.

        A rule also ends the search if its rates miss by under ``leeway / sqrt(rows)``.
        """
        rule = self.rule
        offsets = self._selecting(rule.offsets(np.zeros(rule.shape)))
        rates = self.rows.all_rates(offsets)
        tried, errors, margins = [_Attempt(offsets, rates)], 0 * rates, 0 * rates
        noise = 1 / np.sqrt(self.rows.sizes)
        for number in range(0 if limit.is_met(rates) else n_rounds):
            x = rule.variables(offsets)
            rule.soften(x, _SOFT_SHARES[min(number, len(_SOFT_SHARES) - 1)])
            rule.move_to(x)
            if number > 1:  # before that, the rule is too soft for this to carry over
                errors = rates - rule.rates
            x, tops = self._descend(x, limit, errors, margins)
            offsets = self._selecting(rule.offsets(x))
            rates = self.rows.all_rates(offsets)
            tried.append(_Attempt(offsets, rates))
            if number + 1 >= _SHARP_ROUNDS:
                if limit.is_met(rates):
                    break
                # Aim further inside the windows, small groups the most.
                outside = np.maximum(rates - tops, limit.floor(tops) - rates).clip(0)
                worst = (outside / noise).max(axis=-1, keepdims=True)
                if worst.max() < leeway:
                    break
                margins += (outside + worst * noise) / 4 + 1e-6 * 2**number
        return tried

    def _descend(
        self,
        x: np.ndarray,
        limit: GroupLimit,
        errors: np.ndarray,
        margins: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Minimise the soft loss near ``x``, with the corrected rates in their windows.

        The variables are ``x`` and the top of each window, which are returned, and a
        costly excess over the limit, which keeps every step feasible.
        """
        rule, n = self.rule, len(x)
        rates = rule.rates + errors
        tops = rates.max(axis=-1, keepdims=True)
        spare = np.minimum(margins, 0.45 * (tops - limit.floor(tops))).ravel()
        own_rate = np.tile(np.eye(rule.rates.size), (len(errors), 1))
        own_top = np.repeat(np.eye(tops.size), errors.shape[-1], axis=0)
        # Each side of a window is sign * rate - slope * top + slack + excess >= 0.
        sides = [(-1, -1.0, 0.0), *((1, *line) for line in limit.lines)]
        by_rate = np.vstack([sign * own_rate for sign, _, _ in sides])
        by_top = np.vstack([-slope * own_top for _, slope, _ in sides])
        by_rest = np.column_stack([by_top, np.ones(len(by_top))])
        slack = np.concatenate(
            [sign * errors.ravel() + s - spare for sign, _, s in sides]
        )

        def at(z: np.ndarray) -> _SoftRule:
            rule.move_to(z[:n])
            return rule

        def loss(z: np.ndarray) -> float:
            return at(z).loss + _PRICE_OF_EXCESS * z[-1]

        def gradient(z: np.ndarray) -> np.ndarray:
            by_x = at(z).loss_gradient()
            return np.concatenate([by_x, np.zeros(tops.size), [_PRICE_OF_EXCESS]])

        def room(z: np.ndarray) -> np.ndarray:
            return by_rate @ at(z).rates.ravel() + by_rest @ z[n:] + slack

        def room_jacobian(z: np.ndarray) -> np.ndarray:
            return np.hstack([by_rate @ at(z).rates_jacobian(), by_rest])

        constraints = [{"type": "ineq", "fun": room, "jac": room_jacobian}]
        if (target := self.rows.selection_rate) is not None:
            everyone = self.rows.limited[0], rule.rows.weights
            rest = np.zeros(by_rest.shape[1])
            constraints.append(
                {
                    "type": "eq",
                    "fun": lambda z: at(z).selected - target,
                    "jac": lambda z: np.append(at(z).jacobian(*everyone), rest),
                }
            )
        reach = _REACH * rule.temperature
        found = minimize(
            loss,
            np.concatenate([x, tops.ravel(), [np.ptp(rates, axis=-1).max()]]),
            jac=gradient,
            method="SLSQP",
            bounds=[*zip(x - reach, x + reach, strict=True)]
            + [(0, 1)] * by_rest.shape[1],
            constraints=constraints,
            options={"maxiter": 40, "ftol": 1e-6},
        ).x
        if not np.isfinite(found).all():
            return x, tops
        return found[:n], found[n:-1].reshape(tops.shape)

    def _cuts(self, offsets: np.ndarray, label: int) -> tuple[np.ndarray, np.ndarray]:
        """The thresholds on the lead of ``label``, and the share that each selects."""
        values = self.rows.scores - self.rows.versions[-1] @ offsets
        distinct, positions = rank(lead_of(values, label))
        selected = running_sum(positions, self.rows.weights)
        return cuts_between(distinct), selected / selected[-1]

    def _selecting(self, offsets: np.ndarray) -> np.ndarray:
        """``offsets`` moved to select as many as the selection rate allows."""
        if (target := self.rows.selection_rate) is None:
            return offsets
        label = self.rows.limited[0]
        cuts, shares = self._cuts(offsets, label)
        cut = cuts[shares.searchsorted(target + 1e-12) - 1]
        return shift_offsets(offsets, label, -cut)

    def last_resort(self, limit: GroupLimit) -> np.ndarray:
        """The best rule within ``limit`` on the way from a near one to a constant."""
        rows, met = self.rows, []
        start = self._attempts(limit, _SHARP_ROUNDS)[-1].offsets
        for label in range(rows.scores.shape[1]):
            if rows.selection_rate and label in rows.limited:
                continue  # that way lie more rows than may be selected
            cuts = self._cuts(start, label)[0]
            cuts = cuts[cuts < 0]
            step = len(cuts) // 32 + 1
            way = (shift_offsets(start, label, -cut) for cut in cuts[::step])
            within = (offsets for offsets in way if self._meets(offsets, limit))
            met += [constant_offsets(start.shape, label), *islice(within, 1)]
        return met[-1] if rows.selection_rate else max(met, key=rows.value)
