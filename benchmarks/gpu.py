"""The networks on a GPU, beside inFairness and skada. It needs no data files."""

import time

import numpy as np
import torch

import sklearn_fairda as fairda
from benchmarks import peers
from benchmarks.harness import print_table
from sklearn_fairda.distances import SubspaceMetric

# Batch, features, hidden layers and attack steps.
SHAPES = [(64, 41, (100, 100), 100), (256, 384, (1000,), 20), (504, 768, (2000,), 50)]
MODES = {
    "eager": {},
    "graph": {"cuda_graph": True},
    "compiled graph": {"cuda_graph": True, "compile": True},
}


def per_step(fit, steps_an_epoch, device):
    """Milliseconds a step, and the model: the gap between a short and a long fit."""

    def seconds(epochs):
        start = time.perf_counter()
        model = fit(epochs)
        if device != "cpu":
            torch.cuda.synchronize()
        return time.perf_counter() - start, model

    seconds(1)  # imports and compilation
    (short, _), (long, model) = seconds(1), seconds(4)
    return 1000 * (long - short) / (3 * steps_an_epoch), model


def compare(name, ours, theirs, X, y, steps_an_epoch, device, modes):
    """A row of the table; the accuracies show that both did the work."""
    peer_ms, peer = per_step(theirs, steps_an_epoch, device)
    row = [name, f"{peer_ms:.1f} ms, {np.mean(peer.cpu().predict(X) == y):.2f}"]
    for mode in modes:
        ms, model = per_step(
            lambda epochs, mode=mode: ours(max_epochs=epochs, **MODES[mode]),
            steps_an_epoch,
            device,
        )
        row.append(f"{peer_ms / ms:.1f}x, {model.score(X, y):.2f}")
    return row


def gaussian(n_rows, n_features):
    X = np.random.default_rng(0).standard_normal((n_rows, n_features), dtype="float32")
    return X, (X[:, 0] > 0).astype(int)


def sensei(shape, n_steps, device, modes):
    batch, n_features, hidden, attack_steps = shape
    X, y = gaussian(n_steps * batch, n_features)
    directions = np.eye(n_features)[1:5]

    def ours(**options):
        return fairda.SenSeIClassifier(
            fair_metric=SubspaceMetric(directions),
            hidden_layer_sizes=hidden,
            attack="dual",
            attack_steps=attack_steps,
            eps=0.1,
            batch_size=batch,
            lr=1e-3,
            anneal=False,
            device=device,
            **options,
        ).fit(X, y)

    def theirs(epochs):
        network = peers.Perceptron(n_features, hidden)
        loss = peers.infairness_loss(
            "SenSeI", network, directions, attack_steps, device
        )
        return peers.torch_loop(
            loss, network, X, y, epochs=epochs, batch_size=batch, device=device
        )

    return compare(f"SenSeI {shape}", ours, theirs, X, y, n_steps, device, modes)


def aligning(method, n_steps, device, modes):
    X, y = gaussian(n_steps * 64, 41)
    shared = {"batch_size": 64, "device": device}

    def ours(**options):
        model = getattr(fairda, f"{method}Classifier")(
            anneal=False, **shared, **options
        )
        return model.fit(X, y, X_target=X[::-1] + 0.1)

    def theirs(epochs):
        return peers.fit_skada(method, X, y, X[::-1] + 0.1, max_epochs=epochs, **shared)

    return compare(method, ours, theirs, X, y, n_steps, device, modes)


def main():
    if not torch.cuda.is_available():
        print("\nNetworks on a GPU: skipped, as torch sees none.")
        return
    rows = [sensei(shape, 30, "cuda", MODES) for shape in SHAPES]
    rows += [aligning(method, 300, "cuda", MODES) for method in ("DANN", "DeepCORAL")]
    print_table(
        f"A step on {torch.cuda.get_device_name()}: speed-up, and training accuracy "
        f"(peak {torch.cuda.max_memory_allocated() / 2**30:.2f} GiB)",
        ["work", "inFairness or skada", *MODES],
        rows,
    )


if __name__ == "__main__":
    main()
