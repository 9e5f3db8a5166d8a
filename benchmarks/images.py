"""A small convolutional network between MNIST and USPS, with and without augment."""

import os
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import sklearn_fairda as fairda
from benchmarks.adaptation import summary
from benchmarks.harness import print_table, run_parts

SEEDS = range(3)


def images(name):
    """The 16 x 16 images of ``"mnist"`` or ``"usps"``, and their digits."""
    stored = np.load(Path(os.environ["FAIRDA_DATA"]) / "shift" / "mnist_usps.npz")
    rows = stored["domain"] == name
    return stored["X"][rows].reshape(-1, 1, 16, 16), stored["y"][rows]


def small_cnn(normalised=False):
    def block(n_in, n_out, size):
        norm = nn.BatchNorm2d(n_out) if normalised else nn.Identity()
        return nn.Conv2d(n_in, n_out, size, padding=1), nn.MaxPool2d(2), norm, nn.ReLU()

    dense = nn.Flatten(), nn.Linear(288, 64), nn.ReLU()
    layers = nn.Sequential(*block(1, 16, 5), *block(16, 32, 3), *dense)
    return layers.to(memory_format=torch.channels_last)


def warp(batch, n_draws=None):
    """Zoom, shear and shift each image by its own draw, or all by ``n_draws=1``."""
    draws = 2 * torch.rand(n_draws or len(batch), 4, device=batch.device) - 1
    zoom, shear, right, down = (draws * batch.new_tensor([0.25, 0.3, 0.15, 0.15])).T
    entries = 1 + zoom, shear, right, 0 * zoom, 1 + zoom, down
    matrices = torch.stack(entries, dim=1).view(-1, 2, 3).expand(len(batch), 2, 3)
    grid = functional.affine_grid(matrices, batch.shape, align_corners=False)
    return functional.grid_sample(batch, grid, align_corners=False)


def accuracy(method, seed, source="mnist", target="usps", adapts=True, **params):
    (X, y), (X_target, y_target) = images(source), images(target)
    model = getattr(fairda, f"{method}Classifier")(module=small_cnn, random_state=seed)
    model.set_params(**params).fit(X, y, X_target=X_target if adapts else None)
    return model.score(X_target, y_target)


def over_seeds(method, **params):
    return summary([accuracy(method, seed, **params) for seed in SEEDS])


def augmentation():
    methods = {
        "augmentation alone": ("Regularized", False),
        "with confident labels": ("Regularized", True),
        "with those and DANN": ("DANN", True),
        "with those and DeepJDOT": ("DeepJDOT", True),
    }
    tasks = {"source": "mnist", "target": "usps"}, {"source": "usps", "target": "mnist"}
    rows = [
        [name, *(over_seeds(method, adapts=adapts, augment=warp, **t) for t in tasks)]
        for name, (method, adapts) in methods.items()
    ]
    header = ["method", "MNIST to USPS", "USPS to MNIST"]
    print_table("Target accuracy in %", header, rows)


def without_augmentation():
    rows = [
        ["DeepJDOT", over_seeds("DeepJDOT")],
        ["DeepJDOT, early stopping", over_seeds("DeepJDOT", early_stopping=True)],
        ["DANN, batch normalisation", over_seeds("DANN", module__normalised=True)],
    ]
    print_table("Target accuracy in %", ["method", "MNIST to USPS"], rows)


def main(names=()):
    run_parts([augmentation, without_augmentation], names)


if __name__ == "__main__":
    main(sys.argv[1:])
