"""
Can a model adapt to rows that have no labels?
==============================================

The target is the source turned by 35°. Each network sees the target's rows, never
their labels, and aligns its features across the two domains.
"""

import matplotlib.pyplot as plt
from sklearn.inspection import DecisionBoundaryDisplay

from sklearn_fairda import DANNClassifier, DeepCORALClassifier
from sklearn_fairda.datasets import make_rotated_moons

data = make_rotated_moons(random_state=0)
models = {
    "plain": DANNClassifier(penalty_weight=0, random_state=0),
    "DANN": DANNClassifier(random_state=0),
    "Deep CORAL": DeepCORALClassifier(random_state=0),
}

fig, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    model.fit(data.X, data.y, X_target=data.X_target)
    DecisionBoundaryDisplay.from_estimator(
        model,
        data.X,
        response_method="predict",
        eps=0.4,
        cmap="coolwarm",
        alpha=0.2,
        ax=ax,
    )
    ax.scatter(*data.X.T, c="silver", s=5, label="source")
    ax.scatter(*data.X_target.T, c=data.y_target, cmap="coolwarm", s=7, label="target")
    accuracy = model.score(data.X_target, data.y_target)
    ax.set(title=f"{name}: {accuracy:.0%} on the target", xlabel="", ylabel="")
axes[0].legend(loc="lower right")
plt.show()

# %%
# This is one seed. :doc:`../benchmarks` has the spread over seeds, and a real shift
# on which adaptation gains nothing.
