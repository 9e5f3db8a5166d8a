"""The peers' training loops, as their own examples write them."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn


class Perceptron(nn.Module):
    """ReLU layers under a linear head, as our built-in network."""

    def __init__(self, n_features, hidden=(100, 100), n_classes=2):
        super().__init__()
        pairs = pairwise([n_features, *hidden])
        self.encoder = nn.Sequential(
            *(part for pair in pairs for part in (nn.Linear(*pair), nn.ReLU()))
        )
        self.head = nn.Linear(hidden[-1], n_classes)

    def forward(self, X, sample_weight=None):
        return self.head(self.encoder(X))

    def predict(self, X):
        with torch.no_grad():
            return self(torch.tensor(np.asarray(X, "float32"))).argmax(dim=1).numpy()


class Discriminator(nn.Module):
    """For skada's DANN. Its default ends in a softmax over one output, a constant."""

    def __init__(self, n_features=100):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(n_features, 100),
            nn.BatchNorm1d(100),
            nn.ReLU(),
            nn.Linear(100, 1),
            nn.Sigmoid(),
        )

    def forward(self, features, sample_weight=None):
        from skada.deep.modules import GradientReversalLayer

        return self.layers(GradientReversalLayer.apply(features, 1)).squeeze(1)


def torch_loop(loss_of, network, X, y, *, epochs, batch_size, device="cpu"):
    """A bare loop: data on the device once, index slices and fused Adam."""
    X = torch.tensor(np.asarray(X, "float32"), device=device)
    y = torch.tensor(y, device=device)
    optimizer = torch.optim.Adam(network.to(device).parameters(), lr=1e-3, fused=True)
    for _ in range(epochs):
        for rows in torch.randperm(len(X), device=device).split(batch_size):
            optimizer.zero_grad()
            loss_of(X[rows], y[rows]).backward()
            optimizer.step()
    return network


def infairness_loss(method, network, directions, steps, device="cpu"):
    """inFairness's SenSeI or SenSR at the settings of its Adult example."""
    from inFairness import distances, fairalgo

    distance_x = distances.SensitiveSubspaceDistance()
    distance_x.fit(torch.tensor(directions.T, dtype=torch.float32))
    distance_x.to(device)
    loss = nn.CrossEntropyLoss()
    if method == "SenSeI":
        distance_y = distances.SquaredEuclideanDistance()
        distance_y.fit(num_dims=2)
        distance_y.to(device)
        model = fairalgo.SenSeI(
            network, distance_x, distance_y, loss, 5.0, 0.1, steps, 0.01
        )
    else:
        model = fairalgo.SenSR(network, distance_x, loss, 0.1, 1.0, 1.0, steps, 0.01)
    return lambda X, y: model(X, y).loss


def fit_skada(method, X, y, X_target, *, weight=1.0, lr=3e-3, **options):
    """skada's DANN, DeepCORAL or DeepJDOT on our network; returns that network."""
    from skada import deep

    network = Perceptron(X.shape[1], n_classes=len(np.unique(y)))
    build, own = {
        "DANN": (deep.DANN, {"reg": weight, "domain_classifier": Discriminator()}),
        "DeepCORAL": (deep.DeepCoral, {"reg": weight}),
        "DeepJDOT": (deep.DeepJDOT, {"reg_dist": weight / 100, "reg_cl": weight}),
    }[method]
    options = {"optimizer": torch.optim.Adam, "optimizer__fused": True, **options}
    net = build(
        network, "encoder", lr=lr, train_split=None, verbose=0, **own, **options
    )
    rows, labels, domains = with_domains(X, y, X_target)
    net.fit(rows, labels, sample_domain=domains)
    return net.module_.base_module_.cpu().eval()


def with_domains(X, y, X_target):
    """All rows, the labels with -1 for the target, and skada's domain codes."""
    return (
        np.vstack([X, X_target]).astype("float32"),
        np.r_[y, np.full(len(X_target), -1)],
        np.repeat([1, -2], [len(X), len(X_target)]),
    )
