"""
Does individual fairness help under a shift?
============================================

Mukherjee et al. (2022) claim that it does, if the shift lies along differences that the
:ref:`fair metric <glossary:fair metric>` ignores. The data is simulated, so we can draw
the true error beside their :doc:`upper bound <../bounds>`.

Only ``skill`` determines ``y``. In the source, ``commute`` is a noisy copy of it, which
tempts a model. In the :ref:`target <glossary:source and target>` it has moved, and says
nothing about ``y``. The fair model may read both columns, but its metric ignores
``commute``, and it sees the target's rows without their labels.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_fairda import LaplacianFairRegressor
from sklearn_fairda.bounds import transductive_bound
from sklearn_fairda.datasets import make_covariate_shift
from sklearn_fairda.distances import SubspaceMetric


def errors(shift, seed):
    data = make_covariate_shift(150, shift=shift, random_state=seed)
    X, target = (
        pd.DataFrame(rows, columns=["skill", "commute"])
        for rows in (data.X, data.X_target)
    )
    fair = LaplacianFairRegressor(fair_metric=SubspaceMetric([[0, 1]]), kernel="rbf")
    fair.fit(X, data.y, X_target=target)
    plain = LaplacianFairRegressor(penalty_weight=0, kernel="rbf")
    predictions = {
        "plain": plain.fit(X, data.y).predict(target),
        "fair": fair.predict(target),
        "without commute": plain.fit(X[["skill"]], data.y).predict(target[["skill"]]),
    }
    truth = data.true_function
    found = {name: np.mean((p - truth(target)) ** 2) for name, p in predictions.items()}
    bound = transductive_bound(fair, X, None, target, true_function=truth)
    return found | {"bound for fair": bound.value, "shift": shift}


runs = pd.DataFrame(errors(shift, seed) for shift in (0, 2, 4) for seed in range(10))
by_shift = runs.groupby("shift")
print(by_shift.median().round(4))

ax = by_shift.median().plot(marker="o", logy=True, ylabel="squared error on the target")
for name in by_shift.median():
    ax.fill_between([0, 2, 4], by_shift[name].min(), by_shift[name].max(), alpha=0.15)
plt.show()

# %%
# The lines are medians of ten seeds, and the bands span all ten. The plain model gets
# worse as the shift grows. The fair one does not, and stays under its bound. But
# dropping the column does better still, so the penalty is for differences that are not
# whole columns. The bound here uses the true function; on real data you must assume how
# much that varies between similar rows.
