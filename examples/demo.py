"""A plain model beside fair and adapted ones, on real data that ships in packages.

Prints two tables, and writes a picture and a report page to build/demo/.
"""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklego.datasets import load_arrests

from sklearn_fairda import (
    DANNClassifier,
    LaplacianFairRegressor,
    RegularizedClassifier,
    SenSeIClassifier,
)
from sklearn_fairda.audit import compare_models
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import ProtectedAttributeMetric
from sklearn_fairda.metrics import make_consistency_scorer
from sklearn_fairda.model_selection import best_within
from sklearn_fairda.pipeline import FairPipeline

OUTPUT = Path("build/demo")
FOLDS = KFold(3, shuffle=True, random_state=0)
NOTE = "83% were released; the models weigh both answers equally."
SHOWN = {
    "balanced_accuracy": "Balanced accuracy\n1997–1999",
    "consistency": "Same answer for any\nrace and sex",
    "target_accuracy": "Accuracy\n2000–2002",
    "target_balanced_accuracy": "Balanced accuracy\n2000–2002",
}


def pipeline(model, **side_data):
    """Encode the raw frame, and hand the model its side data in that same form."""
    encode = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(drop="if_binary", sparse_output=False),
    )
    return FairPipeline([("encode", encode), ("model", model)], **side_data)


def tuned(model, score, swap, weights):
    """Search for the best ``score`` among the weights with 95% consistency."""
    return GridSearchCV(
        model,
        {"model__penalty_weight": weights},
        scoring={score: score, "consistency": make_consistency_scorer(swap)},
        refit=best_within(score, at_least={"consistency": 0.95}),
        cv=KFold(2, shuffle=True, random_state=0),
    )


def compare_on_arrests():
    """Was a person arrested for marijuana in Toronto released with a summons?"""
    X = load_arrests(as_frame=True)
    y = X.pop("released")
    early = X["year"] < 2000
    # DANN sees half of the later rows, without labels. The other half is the test.
    unlabelled, X_target = X[~early][::2], X[~early][1::2]
    protected = ["colour", "sex"]
    swap = ColumnSwap({"colour": ["Black", "White"], "sex": ["Female", "Male"]})

    network = {
        "hidden_layer_sizes": (32, 32),
        "max_epochs": 40,
        "class_weight": "balanced",
        "random_state": 0,
    }
    sensei = SenSeIClassifier(fair_metric=ProtectedAttributeMetric(), **network)
    sensei = pipeline(sensei, sensitive_columns=protected)
    models = {
        "plain": pipeline(RegularizedClassifier(**network)),
        "fair (SenSeI)": tuned(sensei, "balanced_accuracy", swap, [0.1, 1]),
        "adapted (DANN)": pipeline(DANNClassifier(**network)),
    }
    return compare_models(
        models,
        X[early],
        y[early],
        params={"adapted (DANN)": {"X_target": (unlabelled,)}},
        sensitive_features=X.loc[early, "colour"],
        X_counterfactual=swap,
        X_target=X_target,
        y_target=y[X_target.index],
        cv=3,
        n_jobs=2,
    )


def compare_on_diabetes():
    """Progression of diabetes, learned on patients under 55 and used on older ones."""
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    young, swap = X["age"] < 55, ColumnSwap({"sex": [1, 2]})
    unlabelled, X_target = X[~young][::2], X[~young][1::2]
    fair = LaplacianFairRegressor(fair_metric=ProtectedAttributeMetric())
    fair = pipeline(fair, sensitive_columns=["sex"], counterfactuals=swap)
    models = {
        "plain": (pipeline(LaplacianFairRegressor(penalty_weight=0)), {}),
        "fair and adapted (Laplacian)": (
            tuned(fair, "r2", swap, [1, 3, 10, 30, 100]),
            {"X_target": (unlabelled,)},
        ),
    }
    scoring = {
        "R2": "r2",
        "consistency": make_consistency_scorer(swap),
        "target_R2": lambda model, *_: model.score(X_target, y[X_target.index]),
    }
    rows = {}
    for name, (model, params) in models.items():
        folds = cross_validate(
            model, X[young], y[young], params=params, scoring=scoring, cv=FOLDS
        )
        rows[name] = {key: folds[f"test_{key}"].mean() for key in scoring}
    return pd.DataFrame(rows).T


def draw(table):
    """A panel for each figure, with its 95% intervals."""
    figure = Figure((9, 2.5), layout="constrained")
    axes = figure.subplots(1, len(SHOWN), sharey=True)
    for ax, (metric, title) in zip(axes, SHOWN.items(), strict=True):
        for name, row in table.iterrows():
            value, low, high = 100 * row[[metric, f"{metric}_low", f"{metric}_high"]]
            ax.errorbar(value, name, xerr=[[value - low], [high - value]], fmt="o")
            above = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
            ax.annotate(f"{value:.1f}%", (value, name), **above)
        ax.set_title(title, fontsize="medium")
        ax.margins(x=0.22)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylim(len(table) - 0.5, -0.7)
    figure.supxlabel(f"Toronto arrests, with 95% intervals. {NOTE}", fontsize="small")
    return figure


def main():
    OUTPUT.mkdir(parents=True, exist_ok=True)
    report = compare_on_arrests()
    if report.errors:
        raise SystemExit(f"Some models failed: {report.errors}")
    print("\nToronto arrests: trained on 1997-1999; the target is 2000-2002.")
    print("Consistency is the share of answers that no change of race or sex alters.\n")
    table = report.to_frame(intervals=True)
    print(table[["accuracy", *SHOWN]].round(3).to_string(index_names=False))
    print(f"\n{NOTE}")

    print("\nDiabetes: trained on patients under 55; the target is the older ones.")
    print("Consistency is the share of predictions that sex moves by under 0.1 sd.\n")
    print(compare_on_diabetes().round(3).to_string())

    draw(table).savefig(OUTPUT / "demo.png", dpi=110)
    report.to_html(OUTPUT / "report.html", title="Toronto arrests: who is released?")
    print(f"\nWrote {OUTPUT / 'demo.png'} and {OUTPUT / 'report.html'}.")


if __name__ == "__main__":
    main()
