"""The compiled search of a row's box of options, by branch and bound.

Each column that may change has a list of options, and a box holds an interval of each
list. First the branches that a row's box cannot reach are dropped. The least and the
greatest leaves that are left bound each output, and so the lead of the row's class.
A box that this does not settle is split where the tree with the widest spread splits,
and the half that is worse in that tree is searched first. Only the halves that wait
along the current path are stored.

A box in which another class must win ends the row's search. A cell whose lead is
within rounding of 0 does not. A point of either is handed back, for the model's own
``predict`` to decide. All state is in arrays, so the search can pause at any box.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numba import njit

from ...._utils.compiled import compile_cached
from .model import Rule
from .nodes import Nodes, side_of

Array = np.ndarray

_VISITS_PER_CALL = 10**7  # some tenths of a second, after which Ctrl-C is heard
_POINTS_PER_CALL = 4096


class Moving(NamedTuple):
    """For each feature, the column that moves it or -1, and its value at each option.

    Those ``values`` begin at the feature's ``offset``.
    """

    column: np.ndarray
    offset: np.ndarray
    is_monotone: np.ndarray
    values: np.ndarray


class Rows(NamedTuple):
    """Some rows, and what is found of them.

    ``spans`` holds each column's first, last and own option. The own one is just
    before the first if the row's cell is none of the options. ``margins`` bound the
    lead in the whole box, and in the parts of it that have been settled.
    """

    features: np.ndarray
    winners: np.ndarray
    spans: np.ndarray
    refuted: np.ndarray
    is_complete: np.ndarray
    margins: np.ndarray


class State(NamedTuple):
    """The search's memory.

    Attributes
    ----------
    place : ndarray
        The row, the boxes that wait, those examined, and the points handed back.
    pruned : ndarray
        Each reachable node's column or -1, its first child or its leaf, and the span of
        its ``turns``: the options at which the other child takes over.
    active : ndarray
        The trees and their pruned roots. Those that still vary come first.
    boxes, n_active, sums : ndarray
        For each waiting box, its ends, how many trees may vary in it, and the outputs
        of the others.
    bounds : ndarray
        The outputs' lower and upper bounds, and how much each adds to the lead.
    points : ndarray
        The row and the options of each point to predict.
    """

    place: np.ndarray
    pruned: np.ndarray
    turns: np.ndarray
    active: np.ndarray
    boxes: np.ndarray
    n_active: np.ndarray
    sums: np.ndarray
    bounds: np.ndarray
    queue: np.ndarray
    points: np.ndarray


def new_state(nodes: Nodes, rule: Rule, moving: Moving, spans: np.ndarray) -> State:
    """Room for the search of rows with these ``spans``."""
    widths = (spans[:, :, 1] - spans[:, :, 0] + 2).max(axis=0)
    n_turns = np.where(moving.is_monotone, 2, widths[moving.column])
    n_turns = (n_turns * (moving.column >= 0))[nodes.feature[nodes.feature >= 0]].sum()
    depth, n_outputs = widths.sum() + 2, len(rule.start)
    return State(
        place=np.zeros(4, np.intp),
        pruned=np.empty((len(nodes.feature), 4), np.intp),
        turns=np.empty(n_turns, np.int32),
        active=np.empty((len(nodes.roots), 2), np.intp),
        boxes=np.empty((depth, len(widths), 2), np.intp),
        n_active=np.empty(depth, np.intp),
        sums=np.empty((depth, n_outputs)),
        bounds=np.empty((3, n_outputs)),
        queue=np.empty(np.diff(nodes.roots, append=len(nodes.feature)).max(), np.intp),
        points=np.empty((_POINTS_PER_CALL, 1 + len(widths)), np.intp),
    )


@njit
def _prune(nodes: Nodes, moving: Moving, x: Array, spans: Array, state: State) -> int:
    """Make the row's whole box the first; return the number of nodes visited."""
    pruned, turns = state.pruned, state.turns
    n_pruned = n_turns = n_visits = 0
    for tree in range(len(nodes.roots)):
        root = k = n_pruned
        pruned[root, 1] = nodes.roots[tree]
        n_pruned += 1
        while k < n_pruned:
            node, begin, side, column = pruned[k, 1], n_turns, 0, -1
            while nodes.feature[node] >= 0:
                feature = nodes.feature[node]
                side, column = side_of(nodes, node, x[feature]), moving.column[feature]
                n_visits += 1
                if column >= 0 and spans[column, 0] <= spans[column, 1]:
                    low, high = spans[column, 0], spans[column, 1]
                    offset = moving.offset[feature]
                    now = side_of(nodes, node, moving.values[offset + low])
                    if spans[column, 2] >= low:
                        side = now
                    elif side != now:
                        turns[n_turns] = low
                        n_turns += 1
                    step = high - low if moving.is_monotone[feature] else 1
                    while low < high:  # with a long step, a bisection
                        value = moving.values[offset + min(low + step, high)]
                        n_visits += 1
                        if side_of(nodes, node, value) == now:
                            low += step
                        elif step > 1:
                            step = (step + 1) // 2
                        else:
                            low, now, turns[n_turns] = low + 1, 1 - now, low + 1
                            n_turns += 1
                            if moving.is_monotone[feature]:
                                break
                    if n_turns > begin:
                        break
                node = nodes.children[node, side]
            if n_turns > begin:
                pruned[k, 0], pruned[k, 1] = column, n_pruned
                pruned[k, 2], pruned[k, 3] = begin, n_turns
                pruned[n_pruned, 1] = nodes.children[node, side]
                pruned[n_pruned + 1, 1] = nodes.children[node, 1 - side]
                n_pruned += 2
            else:
                pruned[k, 0], pruned[k, 1] = -1, node
            k += 1
        state.active[tree, 0], state.active[tree, 1] = tree, root
    for column in range(len(spans)):
        state.boxes[0, column, 0] = min(spans[column, 0], spans[column, 2])
        state.boxes[0, column, 1] = spans[column, 1]
    return n_visits


@njit(inline="always")
def _reach(state: State, root: int, level: int) -> tuple[int, int, int]:
    """Queue the leaves that a box reaches; return their number and the first split."""
    queue, pruned, turns = state.queue, state.pruned, state.turns
    queue[0], n_leaves, k, split, option = root, 1, 0, -1, 0
    while k < n_leaves:
        node = queue[k]
        column = pruned[node, 0]
        if column < 0:
            queue[k] = pruned[node, 1]
            k += 1
            continue
        low, high = state.boxes[level, column, 0], state.boxes[level, column, 1]
        turn, end = pruned[node, 2], pruned[node, 3]
        while turn < end and turns[turn] <= low:
            turn += 1
        side = (turn - pruned[node, 2]) & 1
        queue[k] = pruned[node, 1] + side
        if turn < end and turns[turn] <= high:
            queue[n_leaves] = pruned[node, 1] + 1 - side
            n_leaves += 1
            if split < 0:
                while turn + 1 < end and 2 * turns[turn + 1] <= low + high + 1:
                    turn += 1
                split, option = column, turns[turn]
    return n_leaves, split, option


@njit(inline="always")
def _extremes(values: Array, queue: Array, n: int, k: int) -> tuple[float, float]:
    least = most = values[queue[0], k]
    for leaf in range(1, n):
        value = values[queue[leaf], k]
        least, most = min(least, value), max(most, value)
    return least, most


@njit
def _bound(nodes: Nodes, state: State, level: int) -> tuple[int, int]:
    """Bound the outputs in a box; return the place of the widest tree, and the work."""
    active, bounds, sums = state.active, state.bounds, state.sums
    for output in range(sums.shape[1]):
        bounds[0, output] = bounds[1, output] = sums[level, output]
    place, n_active, n_visits = 0, state.n_active[level], 1
    widest, most_spread = -1, -1.0
    while place < n_active:
        tree, root = active[place, 0], active[place, 1]
        first, n_leaves = nodes.outputs[tree, 0], _reach(state, root, level)[0]
        n_visits += 4 * n_leaves
        spread, varies = 0.0, False
        for k in range(nodes.outputs[tree, 1]):
            least, most = _extremes(nodes.values, state.queue, n_leaves, k)
            bounds[0, first + k] += least
            bounds[1, first + k] += most
            spread += (most - least) * abs(bounds[2, first + k])
            varies |= most > least
        if varies:
            if spread > most_spread:
                widest, most_spread = place, spread
            place += 1
            continue
        for k in range(nodes.outputs[tree, 1]):
            sums[level, first + k] += nodes.values[state.queue[0], k]
        n_active -= 1
        active[place, 0], active[place, 1] = active[n_active, 0], active[n_active, 1]
        active[n_active, 0], active[n_active, 1] = tree, root
    state.n_active[level] = n_active
    return widest, n_visits


@njit
def _leads(rule: Rule, bounds: Array, winner: int) -> tuple[float, float]:
    """Bound the winner's lead from both sides, and note which outputs matter to it."""
    n, floor_low, floor_high = rule.n_classes, -np.inf, -np.inf
    for k in range(n, bounds.shape[1]):  # turn the outputs of init into logits
        low, high = bounds[0, k] - rule.init_noise, bounds[1, k] + rule.init_noise
        width = high - low
        if rule.init_is_mean:
            low, high = np.log(max(low, 1e-12)), np.log(max(high, 1e-12))
        elif n == 2:  # 1 - p keeps only the absolute precision of p
            cap = 0.2 - rule.least_logit
            low -= 4 * rule.init_roundoff * np.exp(min(abs(low), cap))
            high += 4 * rule.init_roundoff * np.exp(min(abs(high), cap))
        bounds[0, k], bounds[1, k], bounds[2, k] = low, high, (high - low) / width
        floor_low = max(floor_low, low + rule.least_logit)
        floor_high = max(floor_high, high + rule.least_logit)
    least, most, rival = np.inf, np.inf, 0
    for k in range(n):
        if k == winner:
            continue
        low, high = bounds[0, winner] - bounds[1, k], bounds[1, winner] - bounds[0, k]
        if bounds.shape[1] > n:
            more_low, more_high = np.inf, -np.inf
            for floor in (floor_low, floor_high):  # a lead is monotone in the floor
                own, other = bounds[0, n + winner], bounds[1, n + k]
                more_low = min(more_low, max(own, floor) - max(other, floor))
                own, other = bounds[1, n + winner], bounds[0, n + k]
                more_high = max(more_high, max(own, floor) - max(other, floor))
            low += rule.init_weight * more_low
            high += rule.init_weight * more_high
        if low < least:
            least, rival = low, k
        most = min(most, high)
    for k in range(n):
        bounds[2, k] = 1.0 if k == winner else -1.0 if k == rival else -1e-3
        if bounds.shape[1] > n:
            bounds[2, n + k] *= rule.init_weight * bounds[2, k]
    return least, most


@njit
def _split(nodes: Nodes, state: State, level: int, place: int) -> None:
    """Replace a box by its halves, with the worse one on top."""
    boxes, tree, root = state.boxes, state.active[place, 0], state.active[place, 1]
    _, column, option = _reach(state, root, level)
    state.n_active[level + 1] = state.n_active[level]
    for k in range(state.sums.shape[1]):
        state.sums[level + 1, k] = state.sums[level, k]
    for j in range(boxes.shape[1]):
        for end in range(2):
            boxes[level + 1, j, end] = boxes[level, j, end]
    boxes[level, column, 1], boxes[level + 1, column, 0] = option - 1, option
    gain = 0.0
    for half in range(2):
        n_leaves = _reach(state, root, level + half)[0]
        for k in range(nodes.outputs[tree, 1]):
            least, most = _extremes(nodes.values, state.queue, n_leaves, k)
            pull = state.bounds[2, nodes.outputs[tree, 0] + k]
            gain += (2 * half - 1) * min(pull * least, pull * most)
    if gain > 0:
        for end in range(2):
            lower, upper = boxes[level, column, end], boxes[level + 1, column, end]
            boxes[level, column, end], boxes[level + 1, column, end] = upper, lower


@njit
def _restart(rule: Rule, state: State, level: int) -> None:
    """Let all trees vary in a box."""
    state.n_active[level] = len(state.active)
    for k in range(len(rule.start)):
        state.sums[level, k], state.bounds[2, k] = rule.start[k], 1.0


@partial(compile_cached, nogil=True)
def search(
    nodes: Nodes, rule: Rule, moving: Moving, rows: Rows, state: State, budget: int
) -> None:
    """Go on from ``state.place``, until the rows end or it is time for a pause."""
    row, n_waiting, n_boxes = state.place[0], state.place[1], state.place[2]
    boxes, n_points, n_visits = state.boxes, 0, 0
    while n_visits < _VISITS_PER_CALL and n_points < len(state.points):
        if n_boxes and (not n_waiting or n_boxes >= budget or rows.refuted[row]):
            if n_waiting:
                rows.is_complete[row] = False
            row, n_boxes = row + 1, 0
        if row == len(rows.winners):
            break
        winner, spans = rows.winners[row], rows.spans[row]
        if not n_boxes:
            n_visits += _prune(nodes, moving, rows.features[row], spans, state)
            n_waiting = 1
            _restart(rule, state, n_waiting - 1)
        level = n_waiting - 1
        widest, work = _bound(nodes, state, level)
        least, most = _leads(rule, state.bounds, winner)
        if not n_boxes:
            rows.margins[row, 0] = least
        n_boxes, n_visits = n_boxes + 1, n_visits + work
        flips = most < -rule.noise
        if least <= rule.noise and not flips and widest >= 0:
            _split(nodes, state, level, widest)
            n_waiting += 1
            continue
        n_waiting -= 1
        rows.margins[row, 1] = min(rows.margins[row, 1], least)
        if least > rule.noise:
            continue
        for j in range(len(spans)):  # the box's point that is nearest to the row
            nearest = min(max(spans[j, 2], boxes[level, j, 0]), boxes[level, j, 1])
            boxes[level, j, 0] = boxes[level, j, 1] = nearest
        state.points[n_points, 0] = row
        for j in range(len(spans)):
            option = boxes[level, j, 0]
            if flips and option != spans[j, 2]:  # undo a change that is not needed
                boxes[level, j, 0] = boxes[level, j, 1] = spans[j, 2]
                _restart(rule, state, level)
                n_visits += _bound(nodes, state, level)[1]
                if _leads(rule, state.bounds, winner)[1] >= -rule.noise:
                    boxes[level, j, 0] = boxes[level, j, 1] = option
            state.points[n_points, 1 + j] = boxes[level, j, 0]
        n_points += 1
        if flips:
            rows.is_complete[row], n_waiting = False, 0
    state.place[0], state.place[1] = row, n_waiting
    state.place[2], state.place[3] = n_boxes, n_points
