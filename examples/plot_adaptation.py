"""
Can a model adapt to rows that have no labels?
==============================================

This example uses made-up data, in which the :ref:`target <glossary:source and target>`
is the source rotated by 35°. A plain network is trained on the source alone. DANN and
Deep CORAL also see the target's rows, but never their labels. They learn features that
have about the same distribution in both domains, which is called
:ref:`alignment <glossary:alignment>`.
"""

import matplotlib.pyplot as plt
from sklearn.inspection import DecisionBoundaryDisplay

from sklearn_fairda import DANNClassifier, DeepCORALClassifier
from sklearn_fairda.datasets import make_rotated_moons

data = make_rotated_moons(random_state=0)
settings = {"standardize": False, "random_state": 0}  # both axes share one unit
models = {
    "plain": DANNClassifier(penalty_weight=0, **settings),
    "DANN": DANNClassifier(**settings),
    "Deep CORAL": DeepCORALClassifier(**settings),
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
# The grey dots are the source, and the coloured dots are the target with its true
# classes. The background shows what each network predicts. The plain network gets the
# tips of the target's moons wrong, while the aligned networks turn their boundary to
# follow them.
#
# The picture shows one seed. The tables in ``benchmarks/adaptation.md`` give the
# spread over seeds, and real shifts on which alignment gains nothing.
