"""Nearest neighbours in blocks, and products with the graph, through torch.

Half-precision products shortlist the nodes, and the shortlist is measured in
float64. A query whose shortlist rounding could have spoiled is searched again in
float64, so the distances are those that the CPU finds.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import pad

from .space import spaced_rows

_BLOCK_BYTES = 2**31
_GROUP = 128
_LONGEST = 100.0  # products of rows this long are far from float16's limit


class WeightsOnDevice:
    """A sparse matrix that multiplies NumPy arrays."""

    def __init__(self, weights: sparse.csr_array, device: str) -> None:
        counts, columns, values = (
            torch.tensor(part, device=device)
            for part in (np.diff(weights.indptr), weights.indices, weights.data)
        )
        positions = torch.stack([torch.repeat_interleave(counts), columns]).long()
        self.matrix = torch.sparse_coo_tensor(
            positions, values, weights.shape, device=device, check_invariants=True
        ).coalesce()

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        product = self.matrix @ torch.tensor(values, device=self.matrix.device)
        return product.cpu().numpy()


def nearest_on_device(
    queries: np.ndarray, nodes: np.ndarray, k: int, device: str
) -> tuple[np.ndarray, np.ndarray]:
    """The squared distances and positions of the ``k`` nearest nodes, nearest first."""
    centre = torch.tensor(np.median(spaced_rows(nodes), axis=0), device=device)
    points = torch.tensor(nodes, device=device) - centre
    asked = (
        points if queries is nodes else torch.tensor(queries, device=device) - centre
    )
    reach = points.norm(dim=1).max()
    unit = float(torch.maximum(reach, asked.norm(dim=1).max())) / _LONGEST or 1.0

    squares, positions, cutoff = _search(asked, points, k, unit, torch.float16)
    # A node that is nearer than the k-th is no longer than `longest`.
    lengths = asked.norm(dim=1)
    longest = (lengths + squares[:, -1].sqrt()).clamp(max=reach)
    rounding = 2.0**-10 * longest * (4 * lengths + longest) + 1e-3 * unit**2
    unsure = (cutoff - rounding < squares[:, -1]) & (squares[:, -1] > 0)
    if unsure.any():
        again = _search(asked[unsure], points, k, unit, torch.float64)
        squares[unsure], positions[unsure] = again[:2]
    return squares.cpu().numpy(), positions.cpu().numpy()


def _search(
    queries: Tensor, nodes: Tensor, k: int, unit: float, dtype: torch.dtype
) -> tuple[Tensor, ...]:
    """The nearest ``k`` of each shortlist, and the rough d² at which the list ends."""
    n_nodes, n_features = nodes.shape
    n_listed = min(2 * k + 16, n_nodes)
    # A node's score is q·y − |y|²/2. Tensor cores want widths that 8 divides, and
    # the rows that fill the last group score −inf.
    spare = -(n_features + 1) % 8
    right = pad((nodes / unit).to(dtype), (0, 1 + spare, 0, -n_nodes % _GROUP))
    right[:n_nodes, n_features] = -0.5 * (nodes.norm(dim=1) / unit) ** 2
    right[n_nodes:, n_features] = -torch.inf
    n_groups = len(right) // _GROUP
    members = torch.arange(_GROUP, device=nodes.device)

    row_bytes = len(right) * dtype.itemsize + 24 * n_listed * (n_features + _GROUP)
    found = []
    for block in queries.split(max(1, _BLOCK_BYTES // row_bytes)):
        left = pad((block / unit).to(dtype), (0, 1 + spare), value=1.0)
        scores = left @ right.T
        # The best n nodes lie in the n groups with the best maxima, and a maximum
        # costs much less than a top-k over all nodes.
        maxima = scores.view(len(block), n_groups, _GROUP).amax(dim=2)
        groups = maxima.topk(min(n_listed, n_groups), sorted=False).indices
        columns = (groups[:, :, None] * _GROUP + members).flatten(1)
        best = scores.gather(1, columns).topk(n_listed)
        listed = columns.gather(1, best.indices).sort().values
        squares = (nodes[listed] - block[:, None]).square().sum(dim=2)
        squares, order = squares.sort(stable=True)
        cutoff = block.square().sum(dim=1) - 2 * unit**2 * best.values[:, -1].double()
        found.append((squares[:, :k], listed.gather(1, order[:, :k]), cutoff))
    return tuple(map(torch.cat, zip(*found, strict=True)))
