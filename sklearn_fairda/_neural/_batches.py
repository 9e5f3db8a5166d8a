"""From validated arrays to the batches of an epoch."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from skorch.dataset import Dataset
from torch import Tensor
from torch.utils.data import Subset

from .._data.domains import reliability
from .._data.rows import Matrix, dense
from .._data.scaling import is_memory_mapped
from .._data.side_data import FitData
from ..penalties import Batch, FitContext, Penalty, PenaltyPlan
from ._schedule import Schedule

_SMALL_BYTES = 32 * 2**20


class DeviceRows:
    """An array that gives rows as tensors on the device.

    It goes to the device once if there is room. Otherwise each batch is read from
    the array itself, as it is from one that is sparse or memory-mapped.
    """

    def __init__(
        self, values: Matrix, device: str, dtype: torch.dtype | None = None
    ) -> None:
        self.values, self.device, self.resident = values, device, None
        # Only CUDA promises to have read a temporary array when a copy returns.
        self.is_cuda = device.startswith("cuda")
        self.dtype = dtype or (
            torch.float32 if values.dtype.kind == "f" else torch.int64
        )
        if sparse.issparse(values) or is_memory_mapped(values):
            return
        room = torch.cuda.mem_get_info(device)[0] / 3 if self.is_cuda else _SMALL_BYTES
        if self.dtype.itemsize * values.size < room:
            whole = torch.from_numpy(np.array(values, order="C")).to(device, self.dtype)
            if device == "cpu":  # a frame's rows lie scattered in memory
                self.values = whole.numpy()
            else:
                self.resident = whole

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        if self.resident is not None:
            positions = torch.from_numpy(rows).to(
                self.device, non_blocking=self.is_cuda
            )
            return self.resident[positions]
        picked = torch.from_numpy(dense(self.values[rows]))
        return picked.to(self.device, self.dtype, non_blocking=self.is_cuda)


class Draw:
    """Equally many rows from each set, with replacement, by their weights."""

    def __init__(
        self, sets: Sequence[np.ndarray], size: int, weights: np.ndarray | None
    ) -> None:
        sizes = np.array([len(rows) for rows in sets])
        if not len(sizes) or not sizes.all():
            raise ValueError("Each set of rows in PenaltyPlan.draws must hold a row.")
        self.rows = np.concatenate(sets)
        ends = np.cumsum(sizes)
        mass = np.ones(len(self.rows)) if weights is None else weights[self.rows]
        self.cumulative = np.concatenate([[0], np.cumsum(mass)])
        self.low = np.repeat(self.cumulative[ends - sizes], size)
        self.high = np.repeat(self.cumulative[ends], size)

    def __call__(self, rng: np.random.Generator) -> np.ndarray:
        """The positions of the rows, set after set."""
        points = rng.uniform(self.low, self.high)
        return self.rows[np.searchsorted(self.cumulative[1:-1], points, side="right")]


@dataclass(frozen=True)
class LabeledTarget:
    """``labeled_target`` as the network sees it, with each row's class weight."""

    X: Matrix
    y: np.ndarray
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> "LabeledTarget":
        """These rows."""
        return LabeledTarget(self.X[rows], self.y[rows], self.weights[rows])


class BatchMaker:
    """Makes the batch of given rows, with the side data in ``keywords``."""

    def __init__(
        self,
        context: FitContext,
        held_out: np.ndarray,
        label_weight: np.ndarray | None,
        keywords: Collection[str],
        plans: Mapping[Penalty, PenaltyPlan],
        device: str,
        labeled: LabeledTarget | None = None,
        augment: Callable[[Batch, int], Batch] | None = None,
    ) -> None:
        self.device, self.shaped, self.augment = device, context.model.shaped, augment
        dtype = torch.int64 if context.model.takes_ids else torch.float32
        self.X, self.y = DeviceRows(context.X, device, dtype), context.y.copy()
        weights = {"sample_weight": context.sample_weight, "label_weight": label_weight}
        aligned: dict[str, Any] = {"y": self.y}
        aligned |= {name: w / w.mean() for name, w in weights.items() if w is not None}
        if "sensitive_features" in keywords and context.groups is not None:
            aligned["sensitive_features"] = context.groups.codes
            aligned["sensitive_values"] = context.sensitive_values
        self.variants = None
        if "X_counterfactual" in keywords and context.variants is not None:
            values, originals = context.variants
            self.variants = DeviceRows(values, device, dtype)
            self.counts = np.bincount(originals, minlength=len(context.y))
            self.starts = np.cumsum(self.counts) - self.counts
            aligned["has_counterfactual"] = 1.0 * (self.counts > 0)
        self.aligned = {
            k: DeviceRows(v, device) for k, v in aligned.items() if v is not None
        }
        targets = context.targets if "X_target" in keywords else ()
        self.targets = [DeviceRows(domain, device, dtype) for domain in targets]
        self.adapts, self.labeled = bool(targets), None
        if labeled is not None:
            # They count as a domain does in an alignment: in full from 100 rows.
            trust = labeled.weights * reliability(np.array(len(labeled.y)))
            rest = (DeviceRows(values, device) for values in (labeled.y, trust))
            self.labeled = (DeviceRows(labeled.X, device, dtype), *rest)
        self.drawn_for = tuple(p for p, plan in plans.items() for _ in plan.draws)
        self.draws = []
        for sets in (sets for plan in plans.values() for sets in plan.draws):
            # Held-out rows are not trained on, unless a set has no others.
            kept = [np.asarray(rows)[~np.isin(rows, held_out)] for rows in sets]
            kept = [a if len(a) else b for a, b in zip(kept, sets, strict=True)]
            size = context.rows_per_draw(len(sets))
            self.draws.append(Draw(kept, size, context.sample_weight))

    def labelled(self, rows: np.ndarray) -> Batch:
        """The batch without anything random."""
        aligned: Any = {name: values[rows] for name, values in self.aligned.items()}
        return Batch(self.shaped(self.X[rows]), **aligned)

    def complete(self, rows: np.ndarray, rng: np.random.Generator) -> Batch:
        """The batch with its variants, target rows and draws."""
        batch, size = self.labelled(rows), len(rows)
        if self.variants is not None and batch.has_counterfactual is not None:
            offsets = (rng.random(size) * self.counts[rows]).astype(np.intp)
            last = self.variants.values.shape[0] - 1
            drawn = self.variants[np.minimum(self.starts[rows] + offsets, last)]
            has_one = batch.has_counterfactual[:, None] > 0
            variants = torch.where(has_one, drawn, batch.X.flatten(1))
            batch.X_counterfactual = self.shaped(variants)
        if self.targets:
            parts = [
                t[rng.integers(t.values.shape[0], size=size)] for t in self.targets
            ]
            batch.X_target = self.shaped(torch.cat(parts))
        batch.draws = tuple(self.shaped(self.X[draw(rng)]) for draw in self.draws)
        batch.drawn_for = self.drawn_for
        if self.labeled is not None:
            n_rows = self.labeled[0].values.shape[0]
            few = rng.choice(n_rows, min(n_rows, size), replace=False)
            X, batch.y_labeled, batch.labeled_weight = (v[few] for v in self.labeled)
            batch.X_labeled = self.shaped(X)
        if self.augment is not None:
            batch = self.augment(batch, int(rng.integers(2**63)))
        return batch


class Batches(Subset):
    """Some labelled rows: a data set to skorch's callbacks, batches to its loop.

    The training rows are shuffled, and the last batch is filled up from the first.
    The validation rows come in order.
    """

    by_step = False  # whether progress is followed in steps, and not in epochs

    def __init__(
        self, maker: BatchMaker, data: FitData, schedule: Schedule, *, training: bool
    ) -> None:
        self.rows = schedule.train_rows if training else schedule.valid_rows
        super().__init__(Dataset(data.X, maker.y), self.rows)  # type: ignore[arg-type]
        self.maker, self.data, self.schedule = maker, data, schedule
        self.training, self.step = training, schedule.first_step
        # Two streams, so that side data does not change the order of the rows.
        seed = (schedule.seed, schedule.first_step)
        self.order_rng, self.side_rng = np.random.default_rng(seed).spawn(2)

    @property
    def n_made(self) -> int:
        """The number of training batches that this call has handed out."""
        return self.step - self.schedule.first_step

    def __iter__(self) -> Iterator[Batch]:
        size, n_rows = self.schedule.batch_size, len(self.rows)
        if not self.training:
            for start in range(0, n_rows, size):
                yield self.maker.labelled(self.rows[start : start + size])
            return
        n_steps = self.schedule.steps_per_epoch
        order = self.order_rng.permutation(self.rows)
        order = np.concatenate([order, order[: n_steps * size - n_rows]])
        steps = torch.arange(n_steps, dtype=torch.float32, device=self.maker.device)
        progress = ((steps + self.step) / self.schedule.last_step).clamp_(max=1)
        for number, rows in enumerate(order.reshape(n_steps, size)):
            batch = self.maker.complete(rows, self.side_rng)
            batch.progress = progress[number]
            self.step += 1
            yield batch
