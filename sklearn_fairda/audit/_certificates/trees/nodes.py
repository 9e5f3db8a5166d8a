"""One form in arrays for the trees of any library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from ...._utils.compiled import compile_cached


class UnreadableTrees(Exception):
    """Why these trees cannot be searched, as a clause."""


@dataclass(frozen=True, eq=False)
class Tree:
    """A tree whose root is node 0, and whose leaves have a ``feature`` of -1.

    A number goes left if it is at most ``cut``, and a category if its code is in the
    node's entry of ``sets``. A leaf's ``values`` add to the outputs from ``output`` on.
    """

    feature: np.ndarray
    cut: np.ndarray
    left: np.ndarray
    right: np.ndarray
    missing_left: np.ndarray
    values: np.ndarray
    output: int
    sets: Mapping[int, Any] = field(default_factory=dict)


class Nodes(NamedTuple):
    """The nodes of many trees, end to end.

    A split on categories has a ``cut`` of NaN, and its codes lie between two of the
    ``code_ends``. Each tree has a root, and its first output and their number.
    """

    feature: np.ndarray
    cut: np.ndarray
    children: np.ndarray
    missing_left: np.ndarray
    code_ends: np.ndarray
    codes: np.ndarray
    values: np.ndarray
    roots: np.ndarray
    outputs: np.ndarray


def join(trees: Sequence[Tree]) -> Nodes:
    """The nodes of all ``trees``."""
    ends = np.cumsum([0, *(len(tree.feature) for tree in trees)])
    outputs = np.array([(tree.output, tree.values.shape[1]) for tree in trees])
    cut = np.concatenate([tree.cut for tree in trees], dtype=np.float64)
    children = np.empty((len(cut), 2), np.int32)
    values = np.zeros((len(cut), outputs[:, 1].max()))
    n_codes, codes = np.zeros(len(cut) + 1, np.intp), []
    for tree, root, end in zip(trees, ends, ends[1:], strict=False):
        children[root:end] = np.column_stack([tree.left, tree.right]) + root
        values[root:end, : tree.values.shape[1]] = tree.values
        for node, own in sorted(tree.sets.items()):
            cut[root + node], n_codes[root + node + 1] = np.nan, len(own)
            codes += sorted(own)
    feature = np.concatenate([tree.feature for tree in trees]).astype(np.int32)
    values[feature >= 0] = 0
    return Nodes(
        feature,
        cut,
        children,
        np.concatenate([tree.missing_left for tree in trees]).astype(bool),
        n_codes.cumsum(),
        np.array(codes, np.float64),
        values,
        ends[:-1],
        outputs,
    )


@njit(inline="always")
def side_of(nodes: Nodes, node: int, value: float) -> int:
    """0 if ``value`` goes left at ``node``, and 1 if it goes right."""
    if np.isnan(value):
        return 0 if nodes.missing_left[node] else 1
    if not np.isnan(nodes.cut[node]):
        return 1 if value > nodes.cut[node] else 0
    code, low, high = np.trunc(value), nodes.code_ends[node], nodes.code_ends[node + 1]
    while low < high:
        middle = (low + high) // 2
        if nodes.codes[middle] == code:
            return 0
        low, high = (middle + 1, high) if nodes.codes[middle] < code else (low, middle)
    return 1


@compile_cached
def add_leaves(nodes: Nodes, features: np.ndarray, sums: np.ndarray) -> None:
    """Add the leaves that each row of ``features`` reaches to its ``sums``."""
    for tree in range(len(nodes.roots)):
        for row in range(len(features)):
            node = nodes.roots[tree]
            while nodes.feature[node] >= 0:
                value, cut = features[row, nodes.feature[node]], nodes.cut[node]
                side = 1 if value > cut else 0
                if np.isnan(value - cut):
                    side = side_of(nodes, node, value)
                node = nodes.children[node, side]
            for k in range(nodes.outputs[tree, 1]):
                sums[row, nodes.outputs[tree, 0] + k] += nodes.values[node, k]
