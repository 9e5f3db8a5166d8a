"""Batches of texts of like length, which need little padding."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse

from ..._neural._batches import Batches, BatchMaker, DeviceRows
from ..._neural._schedule import Schedule
from ..._neural._session import seed_torch
from ...penalties import Batch
from .._inputs import read_texts
from .data import TextData
from .model import lengths_of

_BATCHES_SORTED_TOGETHER = 50


class TextBatches(Batches):
    """Each step's randomness follows from its number, so training can start at any."""

    data: TextData
    by_step = True  # since fine-tuning may last only one epoch

    def __init__(
        self, maker: BatchMaker, data: TextData, schedule: Schedule, *, training: bool
    ) -> None:
        super().__init__(maker, data, schedule, training=training)
        self.lengths = lengths_of(data.X)
        if not training:
            self.rows = self._by_length(self.rows)
            return
        if data.checkpoint is not None:
            self.step = data.checkpoint.saved.get("step", self.step)
        # These two are drawn here, not by the maker.
        self.has_variants, self.targets = maker.variants is not None, maker.targets
        maker.variants, maker.targets = None, []
        self.ranks = np.argsort(np.argsort(self.lengths, kind="stable"))
        self.target_orders = [np.argsort(lengths_of(t.values)) for t in self.targets]

    def _by_length(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.argsort(self.lengths[rows], kind="stable")]

    def rows_of_steps(self, epoch: int) -> np.ndarray:
        """The rows of each step of an epoch, which is counted within this call."""
        size, seed = self.schedule.batch_size, self.schedule.seed
        rng = np.random.default_rng([seed, self.schedule.first_step, epoch, 0])
        n_rows = self.schedule.steps_per_epoch * size
        order = np.resize(rng.permutation(self.rows), n_rows)
        together = _BATCHES_SORTED_TOGETHER * size
        parts = np.split(order, range(together, len(order), together))
        batches = np.concatenate([self._by_length(part) for part in parts])
        return rng.permutation(batches.reshape(-1, size))

    def __iter__(self) -> Iterator[Batch]:
        if not self.training:
            yield from super().__iter__()
            return
        epoch, done = divmod(self.n_made, self.schedule.steps_per_epoch)
        device = self.maker.device
        for rows in self.rows_of_steps(epoch)[done:]:
            rng = np.random.default_rng([self.schedule.seed, self.step, 0, 1])
            seed_torch(int(rng.integers(2**63)), device)
            batch = self.maker.complete(rows, rng)
            if self.has_variants:
                self._add_variants(batch, rows, rng)
            if self.targets:
                batch.X_target = torch.cat([*self._target_rows(rows, rng)])
            progress = self.step / self.schedule.last_step
            batch.progress = torch.tensor(progress, dtype=torch.float32, device=device)
            self.step += 1
            yield batch

    def _add_variants(
        self, batch: Batch, rows: np.ndarray, rng: np.random.Generator
    ) -> None:
        """One random variant of each row that has any, made only now."""
        assert self.data.raw.variants is not None
        drawn = self.data.raw.variants[rows].draw(rng)
        if drawn.is_empty:
            batch.X_counterfactual = batch.X
            return
        picked = np.arange(len(rows))
        picked[drawn.rows] = len(rows) + np.arange(len(drawn.rows))
        texts = read_texts(drawn.values, "X_counterfactual")
        tokens = self.data.encoder.tokenize(texts)
        both = sparse.vstack([self.data.X[rows], tokens], format="csr")
        batch.X_counterfactual = DeviceRows(both, self.maker.device)[picked]

    def _target_rows(
        self, rows: np.ndarray, rng: np.random.Generator
    ) -> Iterator[torch.Tensor]:
        """Rows of each domain that rank by length as ``rows`` do among the labelled.

        Every target row is equally likely, but a batch of short texts is not aligned
        with texts of all lengths.
        """
        for domain, order in zip(self.targets, self.target_orders, strict=True):
            shares = (self.ranks[rows] + rng.random(len(rows))) / len(self.ranks)
            yield domain[order[(shares * len(order)).astype(np.intp)]]
