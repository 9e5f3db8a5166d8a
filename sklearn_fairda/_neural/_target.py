"""The target's labelled rows, and early stopping while a network adapts."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from sklearn.utils import gen_batches
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping

from .._data.rows import Matrix, count_rows, stack_rows
from .._data.scaling import is_memory_mapped
from .._data.side_data import FitData, labeled_rows, target_domains
from ._batches import Batches, LabeledTarget
from ._callbacks import ProgressCallback


def read_with_labeled_target(
    read: Callable[[dict[str, Any]], FitData], side: dict[str, Any]
) -> tuple[FitData, tuple[Matrix, Any] | None]:
    """What ``read(side)`` gives, and the labelled target rows in the same form."""
    side = dict(side)
    if (pair := side.pop("labeled_target", None)) is None:
        return read(side), None
    rows, labels = labeled_rows(pair)
    if not count_rows(rows):
        raise ValueError("labeled_target has no rows. Give it some, or pass None.")
    domains = target_domains(side.get("X_target"))
    try:  # as one more domain, since those take the same way as X
        data = read(side | {"X_target": (*domains, rows), "ends_labeled": True})
    except ValueError as error:
        if "X_target" not in str(error):
            raise
        name = "X_target or labeled_target" if domains else "labeled_target"
        raise ValueError(str(error).replace("X_target", name)) from error
    raw = replace(data.raw, targets=data.raw.targets[:-1])
    return replace(data, targets=data.targets[:-1], raw=raw), (data.targets[-1], labels)


def with_last_domain(data: FitData) -> FitData:
    """``data`` with its last domain among the rows, for learning their units.

    A column that hardly varies in the source would otherwise be huge in the target.
    """
    if is_memory_mapped(data.X):
        return data
    few, weights = data.targets[-1], data.sample_weight
    if weights is not None:
        weights = np.r_[weights, np.full(few.shape[0], weights.mean())]
    return replace(data, X=stack_rows([data.X, few]), sample_weight=weights)


def split_in_halves(
    labeled: LabeledTarget, seed: int
) -> tuple[LabeledTarget, LabeledTarget]:
    """Rows to train on and rows to stop on, with each class shared evenly."""
    if len(labeled.y) < 2:
        raise ValueError(
            "early_stopping=True holds out half of labeled_target, which has one row. "
            "Pass more rows, or set early_stopping=False."
        )
    order = np.random.default_rng(seed).permutation(len(labeled.y))
    if labeled.y.ndim == 1:
        order = order[np.argsort(labeled.y[order], kind="stable")]
    return labeled.take(order[::2]), labeled.take(order[1::2])


class TargetLoss(ProgressCallback):
    """Records ``target_loss``, the squared error on held-out labelled target rows.

    For classes it is Brier's score. A few confident mistakes would rule the
    cross-entropy, which therefore prefers an early network that is still unsure.
    """

    def __init__(self, batches: Batches, held: LabeledTarget) -> None:
        super().__init__(batches)
        self.held = held

    @torch.no_grad()
    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        model, held = net.module_.eval(), self.held
        blocks = gen_batches(len(held.y), net.batch_size)
        outputs = torch.cat([model(model.inputs(held.X[rows])) for rows in blocks])
        found, truth = outputs.cpu().numpy(), held.y
        if truth.ndim == 1:
            found, truth = softmax(found, axis=1), np.eye(found.shape[1])[truth]
        errors = np.square(found - truth).sum(axis=1)
        net.history.record("target_loss", float(errors @ held.weights / len(errors)))


class LateStopping(EarlyStopping):
    """Early stopping that starts after ``wait`` epochs, and keeps the last weights.

    The source's loss is lowest before the network has adapted, so it cannot choose an
    epoch for the target. It can only tell when the labels have no more to teach.
    """

    def __init__(self, patience: int, wait: int) -> None:
        super().__init__(patience=patience)
        self.wait = wait

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        super().on_train_begin(net, **kwargs)
        self.first_epoch_ = len(net.history) + self.wait

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        if len(net.history) > self.first_epoch_:
            super().on_epoch_end(net, **kwargs)


def stopping_callbacks(
    train: Batches, patience: int, held: LabeledTarget | None
) -> list[Any]:
    """The callbacks of ``early_stopping=True``."""
    if held is not None:
        stop = EarlyStopping(monitor="target_loss", patience=patience, load_best=True)
        return [TargetLoss(train, held), stop]
    if not train.maker.adapts:
        return [EarlyStopping(patience=patience, load_best=True)]
    return [LateStopping(patience, train.schedule.n_epochs // 2)]
