"""
How much accuracy does consistency cost?
========================================

A search over ``penalty_weight`` scores every candidate twice: by balanced accuracy,
and by the share of people whose answer stays the same under any race and sex.
:func:`~sklearn_fairda.model_selection.best_within` refits the most accurate one that
is at least 95% consistent. The data are arrests for marijuana in Toronto, and the
label is whether the person was released with a summons.
"""

import matplotlib.pyplot as plt
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklego.datasets import load_arrests

from sklearn_fairda import SenSeIClassifier
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import ProtectedAttributeMetric
from sklearn_fairda.metrics import make_consistency_scorer
from sklearn_fairda.model_selection import best_within
from sklearn_fairda.pipeline import FairPipeline
from sklearn_fairda.plotting import FairMetricDisplay, FrontierDisplay

X = load_arrests(as_frame=True)
y = X.pop("released")
encode = make_column_transformer(
    (StandardScaler(), ["year", "age", "checks"]),
    remainder=OneHotEncoder(drop="if_binary", sparse_output=False),
    verbose_feature_names_out=False,
)
sensei = SenSeIClassifier(
    fair_metric=ProtectedAttributeMetric(),
    hidden_layer_sizes=(32,),
    max_epochs=10,
    batch_size=256,
    lr=0.01,
    class_weight="balanced",
    random_state=0,
)
model = FairPipeline(
    [("encode", encode), ("clf", sensei)], sensitive_columns=["colour", "sex"]
)
swap = ColumnSwap({"colour": ["Black", "White"], "sex": ["Female", "Male"]})
accuracy = "balanced_accuracy"
search = GridSearchCV(
    model,
    {"clf__penalty_weight": [0, 0.01, 0.1, 1, 10]},
    scoring={accuracy: accuracy, "consistency": make_consistency_scorer(swap)},
    refit=best_within(accuracy, at_least={"consistency": 0.95}),
    cv=3,
).fit(X, y)

# %%
# Weight 0 is the plain network. The bars are one standard deviation over the folds.
FrontierDisplay.from_estimator(search, y=accuracy)

# %%
# The metric ignores race and sex themselves, and for each of them the mix of other
# features that predicts it best. Here that is mostly employment and citizenship, so
# the model is also asked to ignore those two.
FairMetricDisplay.from_estimator(search)
plt.show()
