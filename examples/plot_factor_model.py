"""
Does aligning groups raise consistency?
=======================================

:ref:`Aligning <glossary:alignment>` two groups gives their learned features the same
distribution. Mukherjee et al. (2022) claim that this can also make a model
:ref:`individually fair <glossary:individual fairness>`.

Each simulated row is ``a U + b Z + noise``. Here ``U`` is the quality that should
matter, ``Z`` is the group, and ``a`` and ``b`` are fixed directions. Suppose that ``U``
is independent of ``Z``. A *linear* encoder that gives both groups the same distribution
must then map ``b`` to zero, so that changing a row's group changes no answer. If ``U``
depends on ``Z``, this theorem does not hold.
"""

import matplotlib.pyplot as plt
import pandas as pd

from sklearn_fairda import DeepCORALClassifier
from sklearn_fairda.datasets import make_factor_model
from sklearn_fairda.metrics import prediction_consistency


def measure(confounding, weight, seed):
    data = make_factor_model(2000, confounding=confounding, random_state=seed)
    train, test = slice(1000), slice(1000, None)
    model = DeepCORALClassifier(
        penalty_weight=weight,
        hidden_layer_sizes=(),
        max_epochs=20,
        lr=0.02,
        random_state=seed,
    ).fit(
        data.X[train], data.y[train], sensitive_features=data.sensitive_features[train]
    )
    new, twins = data.X[test], data.X_counterfactual[test]
    return {
        "U depends on Z": confounding > 0,
        "model": "aligned" if weight else "plain",
        "consistency": prediction_consistency(model, new, twins),
        "accuracy for U": model.score(new, data.relevant[test]),
    }


runs = pd.DataFrame(
    measure(confounding, weight, seed)
    for confounding in (0.0, 0.6)
    for weight in (0, 10)
    for seed in range(5)
).groupby(["U depends on Z", "model"], sort=False)
print(runs.agg(["mean", "min", "max"]).round(3))

fig, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
for ax, name in zip(axes, ["consistency", "accuracy for U"], strict=True):
    means, deviations = runs[name].mean().unstack(), runs[name].std().unstack()
    means.plot.bar(yerr=deviations, title=name, rot=0, ax=ax)
plt.show()

# %%
# Consistency is the share of new rows whose answer stays the same when their group
# changes. The bars are means of five seeds, with one standard deviation. When ``U`` is
# independent of ``Z``, alignment makes the model almost perfectly consistent, and
# better at finding ``U``. Otherwise about a tenth of the answers still depend on the
# group.
#
# When ``U`` depends on ``Z``, the difference between the groups' means is ``b`` plus a
# multiple of ``a``. The encoder removes that difference by using ``b`` to cancel ``a``.
# The groups then look alike, but each person's answer depends on their group. In that
# case, train with a fair metric or with :ref:`variants <glossary:variant>`, or align
# the groups class by class with ``within_class=True``.
