"""From validated arrays to the batches of an epoch."""

import mmap
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from skorch.dataset import Dataset
from torch import Tensor
from torch.utils.data import Subset

from .._base.rows import Matrix
from ..penalties import Batch
from ..penalties._penalty import Training

_SMALL_BYTES = 32 * 2**20


def as_tensor(values: Matrix, dtype: torch.dtype = torch.float32) -> Tensor:
    """A dense copy of a few rows."""
    values = (
        values.toarray() if sparse.issparse(values) else np.array(values, order="C")
    )
    return torch.from_numpy(values).to(dtype)


def _is_memory_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


class Store:
    """An array that gives rows as tensors on the device.

    It goes to the device once if there is room. Otherwise each batch is read from
    the array itself, as it is from one that is sparse or memory-mapped.
    """

    def __init__(self, values: Matrix, device: str) -> None:
        self.values, self.device = values, device
        self.dtype = torch.float32 if values.dtype.kind == "f" else torch.int64
        self.resident = None
        if sparse.issparse(values) or _is_memory_mapped(values):
            return
        if device == "cpu":
            if values.nbytes <= _SMALL_BYTES:  # a frame's rows lie scattered in memory
                self.values = as_tensor(values, self.dtype).numpy()
        elif self.dtype.itemsize * values.size < torch.cuda.mem_get_info(device)[0] / 3:
            self.resident = as_tensor(values, self.dtype).to(device)

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        if self.resident is not None:
            positions = torch.from_numpy(rows).to(self.device, non_blocking=True)
            return self.resident[positions]
        picked = self.values[rows]
        picked = picked if isinstance(picked, np.ndarray) else picked.toarray()
        return torch.from_numpy(picked).to(self.device, self.dtype, non_blocking=True)


class Draw:
    """Equally many rows from each set, with replacement, by their weights."""

    def __init__(
        self, sets: list[np.ndarray], size: int, weights: np.ndarray | None
    ) -> None:
        self.rows = np.concatenate(sets)
        sizes = np.array([len(rows) for rows in sets])
        ends = np.cumsum(sizes)
        mass = np.ones(len(self.rows)) if weights is None else weights[self.rows]
        self.cumulative = np.concatenate([[0], np.cumsum(mass)])
        self.low = np.repeat(self.cumulative[ends - sizes], size)
        self.high = np.repeat(self.cumulative[ends], size)

    def __call__(self, rng: np.random.Generator) -> np.ndarray:
        """The positions of the rows, set after set."""
        points = rng.uniform(self.low, self.high)
        return self.rows[np.searchsorted(self.cumulative[1:-1], points, side="right")]


class BatchMaker:
    """Makes the batch of given rows, with the side data in ``keywords``."""

    def __init__(
        self,
        training: Training,
        y: np.ndarray,
        label_weight: np.ndarray | None,
        keywords: Collection[str],
        device: str,
    ) -> None:
        data, self.device = training.data, device
        self.dataset = Dataset(data.X, y)
        self.X = Store(data.X, device)
        self.aligned = {"y": Store(y, device)}
        for name, weights in (
            ("sample_weight", data.sample_weight),
            ("label_weight", label_weight),
        ):
            if weights is not None:
                self.aligned[name] = Store(weights / weights.mean(), device)
        if "sensitive_features" in keywords and data.groups is not None:
            self.aligned["sensitive_features"] = Store(data.groups.codes, device)
        self.variants = None
        if "X_counterfactual" in keywords and data.variants is not None:
            self.variants = Store(data.variants.values, device)
            self.counts = data.variants.counts
            self.starts = np.cumsum(self.counts) - self.counts
            self.aligned["has_counterfactual"] = Store(1.0 * (self.counts > 0), device)
        targets = data.targets if "X_target" in keywords else ()
        self.targets = [Store(domain, device) for domain in targets]
        self.draws = [
            Draw(sets, training.rows_per_draw(len(sets)), data.sample_weight)
            for sets in training.draws
        ]

    def labelled(self, rows: np.ndarray) -> Batch:
        """The batch without anything random."""
        aligned: Any = {name: store[rows] for name, store in self.aligned.items()}
        return Batch(self.X[rows], **aligned)

    def complete(self, rows: np.ndarray, rng: np.random.Generator) -> Batch:
        """The batch with its variants, target rows and draws."""
        batch = self.labelled(rows)
        if self.variants is not None and batch.has_counterfactual is not None:
            offsets = (rng.random(len(rows)) * self.counts[rows]).astype(np.intp)
            last = self.variants.values.shape[0] - 1
            drawn = self.variants[np.minimum(self.starts[rows] + offsets, last)]
            has_one = batch.has_counterfactual[:, None] > 0
            batch.X_counterfactual = torch.where(has_one, drawn, batch.X)
        if self.targets:
            batch.X_target = torch.cat(
                [
                    t[rng.integers(t.values.shape[0], size=len(rows))]
                    for t in self.targets
                ]
            )
        batch.draws = tuple(self.X[draw(rng)] for draw in self.draws)
        return batch


@dataclass
class Clock:
    """The steps taken so far, and the step at which training counts as done."""

    step: int
    horizon: int


class Batches(Subset):
    """Some labelled rows: a data set to skorch's callbacks, batches to its loop.

    With a ``clock`` they are shuffled and all of one size, the last being filled up
    from the first; without, they are the validation rows in order.
    """

    def __init__(
        self,
        maker: BatchMaker,
        rows: np.ndarray,
        batch_size: int,
        seed: Any = None,
        clock: Clock | None = None,
    ) -> None:
        super().__init__(maker.dataset, rows)  # type: ignore[arg-type]
        self.maker, self.rows, self.clock = maker, rows, clock
        self.batch_size = min(batch_size, len(rows))
        # Two streams, so that side data does not change the order of the rows.
        self.order_rng, self.side_rng = np.random.default_rng(seed).spawn(2)

    def __iter__(self) -> Iterator[Batch]:
        size, n_rows, clock = self.batch_size, len(self.rows), self.clock
        if clock is None:
            for start in range(0, n_rows, size):
                yield self.maker.labelled(self.rows[start : start + size])
            return
        n_steps = -(-n_rows // size)
        order = self.order_rng.permutation(self.rows)
        order = np.concatenate([order, order[: n_steps * size - n_rows]])
        steps = torch.arange(n_steps, dtype=torch.float32, device=self.maker.device)
        progress = ((steps + clock.step) / clock.horizon).clamp_(max=1)
        for number, rows in enumerate(order.reshape(n_steps, size)):
            batch = self.maker.complete(rows, self.side_rng)
            batch.progress = progress[number]
            clock.step += 1
            yield batch
