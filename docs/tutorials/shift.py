"""
Deploying under a shift
=======================

A model often does worse in use than in its tests, because the world changes. This is
called a :ref:`distribution shift <glossary:distribution shift>`. In this tutorial you
follow one model through a year. Each quarter you check it, and when it fails you label
30 rows, update it, and check its fairness again.

Run these two commands in a clone of the repository. The script waits at a picture until
you close it. Instead of the second command, you can paste the code into a notebook.

.. code-block:: sh

    pip install ".[report]" mapie
    python docs/tutorials/shift.py
"""

# %%
# The model
# ---------
# A lender predicts how much an applicant has left at the end of a month, and offers a
# loan from 500 up. The applicants are generated, so that we can compare each finding
# with the truth. The model never sees their sex, but more of the women have children.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from mapie.regression import SplitConformalRegressor
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_fairda import AdaptiveRegressor
from sklearn_fairda.audit import diagnose_shift
from sklearn_fairda.plotting import ShiftDisplay

rng = np.random.default_rng(0)


def applicants(n=4000, cost_of_child=50):
    sex = rng.choice(["female", "male"], n)
    children = rng.poisson(np.where(sex == "female", 1.4, 0.6))
    income, rent = rng.normal(3000, 600, n), rng.normal(900, 200, n)
    left = 0.6 * income - rent - cost_of_child * children + rng.normal(-150, 150, n)
    columns = {"income": income, "rent": rent, "children": children, "sex": sex}
    return pd.DataFrame(columns), left


read = make_column_transformer((StandardScaler(), ["income", "rent", "children"]))
model = FrozenEstimator(make_pipeline(read, Ridge()).fit(*applicants()))
X, y = applicants()  # a frozen model is judged on rows that it was not trained on


def check(model, new, labeled=None):
    found = diagnose_shift(
        model,
        X,
        y,
        X_target=new,
        labeled_target=labeled,
        scoring="neg_mean_absolute_error",
        sensitive_columns=["sex"],
        threshold=500,
        min_ratio=0.8,
    )
    print(found)
    return found


# %%
# First quarter: a broken column
# ------------------------------
# :func:`~sklearn_fairda.audit.diagnose_shift` needs no labels to compare the new
# applicants with the old. This quarter, a new form leaves the rent at 0.

spring, _ = applicants()
broken = check(model, spring.assign(rent=0))

# %%
# The diagnosis leads with that column. The model raised no error, and offered a loan to
# nearly everyone. No adaptation is called for: mend the form.
#
# Second quarter: nothing shows
# -----------------------------
# Now child care becomes far more expensive. The applicants look as they always did.

summer, y_summer = applicants(cost_of_child=350)
unlabelled = check(model, summer)

# %%
# No column has moved, and the groups are treated as before. The diagnosis does not say
# that all is well, because it cannot know. So pick 30 applicants at random, and find
# out what they really have left. Include the refused, or the sample is not random.

few = summer[:30], y_summer[:30]
labelled = check(model, summer, few)
ShiftDisplay(labelled).plot()
plt.show()

# %%
# The interval is wide, but it shows that the error has grown.
#
# Third quarter: update, and check again
# --------------------------------------
# ``correction="update"`` keeps the frozen model, and learns its errors from those 30
# rows. They can no longer measure it, so label 30 of the next quarter's applicants.

updated = AdaptiveRegressor(model, correction="update", random_state=0)
updated.fit(X, y, labeled_target=few)

autumn, y_autumn = applicants(cost_of_child=350)
after = check(FrozenEstimator(updated), autumn, (autumn[:30], y_autumn[:30]))

# %%
# The updated model is far more accurate on the new applicants, and worse on the old
# ones, for whom it is no longer meant. It also no longer meets the four-fifths rule: it
# has learnt what children cost, and that falls mostly on women. An update is a new
# model, and needs a new audit. ``after.target_audit.to_html()`` gives the page, and
# :doc:`the four-fifths tutorial <four_fifths>` shows how to search for an alternative.
#
# Fourth quarter: an interval for each applicant
# ----------------------------------------------
# `MAPIE <https://mapie.readthedocs.io>`_ puts an interval around each prediction.
# Calibrate it on labels from the new population that the update did not use. Its errors
# on its own 30 rows are too small. For comparison, we also calibrate the old model on
# the old rows.
#
# MAPIE tries a model on an array of zeros, which a model of named columns refuses. So
# we hand it the predictions, and a model that returns them as they are.

as_given = LinearRegression().fit([[0], [1]], [0, 1])
winter, y_winter = applicants(cost_of_child=350)
covered = {}
for name, estimator, rows, labels in [
    ("old model, old labels", model, X, y),
    ("updated model, 100 new labels", updated, winter[:100], y_winter[:100]),
]:
    conformal = SplitConformalRegressor(as_given, confidence_level=0.9, prefit=True)
    conformal.conformalize(estimator.predict(rows)[:, None], labels)
    _, intervals = conformal.predict_interval(estimator.predict(winter[100:])[:, None])
    low, high = intervals[:, :, 0].T
    covered[name] = np.mean((low <= y_winter[100:]) & (y_winter[100:] <= high))
    print(f"{name}: covers {covered[name]:.0%}, width {np.mean(high - low):.0f}")

# %%
# Only the intervals from new labels come near the 90% that was asked for. That promise
# holds on average over applicants, not within each group, and until the next shift.
#
# This shift was planted, and is large. On real ones, 30 labels often gain only a few
# points. :doc:`/shift` describes the other corrections, and their limits.
