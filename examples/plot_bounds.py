"""
How large can my error be after a shift?
========================================

In the source, the second column is a proxy for the cause of ``y``; in the target it
has moved, and tells nothing. The fair metric ignores it. Because this is a simulation,
the true error on the target can be drawn beside its bounds.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_fairda import LaplacianFairRegressor
from sklearn_fairda.bounds import inductive_bound, transductive_bound
from sklearn_fairda.datasets import make_covariate_shift
from sklearn_fairda.distances import SubspaceMetric


def fit(penalty_weight, shift, seed):
    data = make_covariate_shift(150, shift=shift, random_state=seed)
    model = LaplacianFairRegressor(
        kernel="rbf",
        penalty_weight=penalty_weight,
        fair_metric=SubspaceMetric(data.directions),
    )
    return model.fit(data.X, data.y, X_target=data.X_target), data


def bounds_and_error(model, data):
    truth = data.true_function
    bounds = [
        bound(model, data.X, data.y, data.X_target, true_function=truth).value
        for bound in (inductive_bound, transductive_bound)
    ]
    error = np.mean((model.predict(data.X_target) - truth(data.X_target)) ** 2)
    return [*bounds, error]


def draw(ax, positions, settings):
    """Lines at the medians of 10 seeds, and bands from the least to the greatest."""
    runs = [[bounds_and_error(*fit(*s, seed)) for s in settings] for seed in range(10)]
    names = ["inductive bound", "transductive bound", "true error"]
    colours = ["tab:orange", "tab:blue", "black"]
    for values, name, colour in zip(np.transpose(runs), names, colours, strict=True):
        low, middle, high = np.quantile(values, [0, 0.5, 1], axis=1)
        ax.plot(positions, middle, "o-", color=colour, label=name, markersize=4)
        ax.fill_between(positions, low, high, color=colour, alpha=0.15, linewidth=0)


# %%
# Bounds against the true error
# -----------------------------
# The transductive bound follows the error down as the penalty grows, and up again
# when it flattens the model. The plain model gets worse with the shift; the penalised
# one does not, and its bounds stay low too.

weights, shifts = np.logspace(-3, 3, 7), [0, 1, 2, 3, 4]
fig, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
draw(axes[0], weights, [(weight, 3) for weight in weights])
axes[0].set(title="Shift of 3", xlabel="penalty_weight", xscale="log")
axes[0].set(ylabel="mean squared error on the target", yscale="log")
for ax, weight in zip(axes[1:], (0, 1), strict=True):
    draw(ax, shifts, [(weight, shift) for shift in shifts])
    ax.set(title=f"penalty_weight={weight}", xlabel="shift", xticks=shifts)
axes[2].legend()
plt.show()

# %%
# Without the true function
# -------------------------
# On real data, the source error comes from held-out labels, noise included, and the
# roughness of the true function is an assumption. Here we assume that rows joined by
# an edge differ in their true response by 0.05 in root mean square.

model, data = fit(penalty_weight=1, shift=3, seed=0)
held_out = make_covariate_shift(150, random_state=1)
print(
    transductive_bound(
        model, held_out.X, held_out.y, data.X_target, assumed_roughness=0.05**2 / 2
    )
)
