"""
How much accuracy does consistency cost?
========================================

This example searches over ``penalty_weight``, and gives every candidate two scores. The
first is balanced accuracy. The second is
:ref:`consistency <glossary:prediction consistency>`, which here is the share of people
whose answer is the same for every race and sex.
:func:`~sklearn_fairda.model_selection.best_within` then picks the most accurate
candidate that is at least 95% consistent, and the search refits it.

The data describes arrests for possessing marijuana in Toronto. The label says whether
the person was released with a summons.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import GridSearchCV
from sklego.datasets import load_arrests

from sklearn_fairda import SenSeIClassifier
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import ProtectedAttributeMetric
from sklearn_fairda.metrics import make_consistency_scorer
from sklearn_fairda.model_selection import best_within
from sklearn_fairda.plotting import FairMetricDisplay, FrontierDisplay

X = load_arrests(as_frame=True)
y = X.pop("released")
model = SenSeIClassifier(
    fair_metric=ProtectedAttributeMetric(["colour", "sex"]),
    hidden_layer_sizes=(32,),
    max_epochs=10,
    batch_size=256,
    lr=0.01,
    class_weight="balanced",
    random_state=0,
)
swap = ColumnSwap({"colour": ["Black", "White"], "sex": ["Female", "Male"]})
accuracy = "balanced_accuracy"
search = GridSearchCV(
    model,
    {"penalty_weight": [0, 0.01, 0.1, 1, 10]},
    scoring={accuracy: accuracy, "consistency": make_consistency_scorer(swap)},
    refit=best_within(accuracy, at_least={"consistency": 0.95}),
    cv=3,
).fit(X, y)

# %%
# Each point is one candidate, and the weight 0 gives the plain network. The bars show
# one standard deviation over the folds.
FrontierDisplay.from_estimator(search, y=accuracy)

# %%
# The next picture shows what the :ref:`fair metric <glossary:fair metric>` ignores. It
# ignores race and sex themselves. For each of them, it also ignores the combination of
# other features that predicts it best. Here those combinations consist mostly of
# employment and citizenship, so the model is also asked to ignore these two features.
FairMetricDisplay.from_estimator(search)
plt.show()
