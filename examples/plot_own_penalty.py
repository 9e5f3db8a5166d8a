"""
How do I add a penalty of my own?
=================================

This one keeps the score from falling as the first feature rises. ``PenaltySum`` puts
it beside logit pairing, which keeps the second feature, a group, from mattering.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_fairda import RegularizedClassifier
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.penalties import CLPPenalty, Penalty, PenaltySum


class Increasing(Penalty):
    def __init__(self, *, column=0, step=0.1):
        super().__init__()
        self.column = column
        self.step = step

    def forward(self, model, batch, features, logits):
        raised = batch.X.clone()
        raised[:, self.column] += self.step
        gain = (model(raised) - logits).diff(dim=1)[:, 0]  # in the log-odds
        return batch.mean((-gain / self.step).relu())


rng = np.random.default_rng(0)
X = np.column_stack([rng.uniform(-2, 2, 1000), rng.integers(2, size=1000)])
y = rng.logistic(X[:, 0] + 1.5 * np.sin(4 * X[:, 0]) + 2 * X[:, 1] - 1) > 0
penalty = PenaltySum(
    [("rising", Increasing()), ("pairs", CLPPenalty())], weights=[3, 1]
)

fig, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
grid = np.linspace(-2, 2, 200)
for ax, weight in zip(axes, [0, 1], strict=True):
    model = RegularizedClassifier(
        penalty=penalty, penalty_weight=weight, random_state=0
    )
    model.fit(X, y, X_counterfactual=ColumnSwap([1]))
    for group, style in enumerate(["-", "--"]):
        rows = np.column_stack([grid, np.full(200, group)])
        ax.plot(grid, model.predict_proba(rows)[:, 1], style, label=f"group {group}")
    ax.set(title=f"penalty_weight={weight}", xlabel="first feature")
axes[0].set_ylabel("probability")
axes[0].legend()
plt.show()

# %%
# In a search, the parts are ``penalty__rising__step`` and ``penalty__weights__pairs``.
