"""Fair boosting at its defaults, beside XGBoost without the protected columns.

``python -m benchmarks.tables [adult control on_dask]``
"""

import sys
import time

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier, XGBRegressor

from benchmarks.data import adult_raw, read_table
from benchmarks.harness import print_table, run_parts
from sklearn_fairda import FairBoostingClassifier
from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.metrics import prediction_consistency

SEEDS = range(5)
PROTECTED = ["sex", "race"]


class Dropping:
    """The sceptic's model: XGBoost without some columns, and with our rounds."""

    def __init__(self, columns: list[str]) -> None:
        self.columns = columns

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> "Dropping":
        kept = X.drop(columns=self.columns)
        strings = kept.select_dtypes(exclude="number")
        self.dtypes = {
            c: pd.CategoricalDtype(kept[c].dropna().unique()) for c in strings
        }
        cls = XGBRegressor if y.dtype.kind == "f" else XGBClassifier
        self.trees = cls(n_estimators=300, learning_rate=0.05, enable_categorical=True)
        self.trees.fit(self._read(X), y)
        return self

    def _read(self, X: pd.DataFrame) -> pd.DataFrame:
        known = {c: X[c].where(X[c].isin(t.categories)) for c, t in self.dtypes.items()}
        return X.drop(columns=self.columns).assign(**known).astype(self.dtypes)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.trees.predict(self._read(X))

    def score(self, X: pd.DataFrame, y: np.ndarray) -> float:
        return self.trees.score(self._read(X), y)


def spread(values: np.ndarray, digits: int = 3) -> str:
    return f"{np.mean(values):.{digits}f} ({np.min(values):.{digits}f})"


def adult() -> None:
    """Each seed draws its own 80/20 split."""
    X, y = adult_raw()
    models = {
        "all columns": lambda seed: Dropping([]),
        "sex and race dropped": lambda seed: Dropping(PROTECTED),
        "fair boosting, penalty_weight=1": lambda seed: FairBoostingClassifier(
            PROTECTED, penalty_weight=1, random_state=seed
        ),
        "fair boosting": lambda seed: FairBoostingClassifier(
            PROTECTED, random_state=seed
        ),
    }
    rows = []
    for name, make in models.items():
        scores = []
        for seed in SEEDS:
            train, test, y_train, y_test = train_test_split(
                X, y, test_size=0.2, random_state=seed
            )
            model = make(seed).fit(train, y_train)
            spouses = [test.assign(relationship=role) for role in ("Husband", "Wife")]
            scores.append(
                [
                    balanced_accuracy_score(y_test, model.predict(test)),
                    prediction_consistency(model, *spouses),
                    prediction_consistency(model, test, ColumnSwap(PROTECTED)),
                ]
            )
        rows.append([name, *map(spread, np.transpose(scores))])
    header = ["model", "balanced accuracy", "spouse", "sex and race"]
    print_table("Adult: mean (lowest) of 5 seeds", header, rows)


def control() -> None:
    """The AUC with and without the control, on the same five splits."""
    census, compas = read_table("acs_income_co_ne"), read_table("compas")
    codes = dict.fromkeys(["COW", "MAR", "RELP", "RAC1P", "state"], "category")
    rich = census.pop("income_over_50k")
    tables = {
        "Adult": (*adult_raw(), PROTECTED),
        "census": (census.astype(codes), rich, ["SEX", "RAC1P"]),
        "COMPAS": (
            compas.loc[:, "sex":"length_of_stay"],
            compas["two_year_recid"],
            PROTECTED,
        ),
    }
    rows = []
    for name, (X, y, protected) in tables.items():
        aucs = np.empty((2, len(SEEDS)))
        for seed in SEEDS:
            train, test, y_train, y_test = train_test_split(
                X, y, test_size=0.2, random_state=seed
            )
            for row, weight in enumerate([0, "auto"]):
                model = FairBoostingClassifier(
                    protected, penalty_weight=weight, random_state=seed
                )
                scores = model.fit(train, y_train).decision_function(test)
                aucs[row, seed] = roc_auc_score(y_test, scores)
        rows.append([name, *map(spread, aucs), spread(aucs[1] - aucs[0], 4)])
    header = ["table", "`penalty_weight=0`", "fair boosting", "change"]
    print_table("AUC: mean (lowest) of 5 seeds", header, rows)


def on_dask() -> None:
    """Times are by the clock, since the work is spread over processes."""
    import dask.dataframe as dd
    from dask.distributed import Client

    X, y = adult_raw()
    train, test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    drawn = np.random.default_rng(0).integers(len(y), size=1_000_000)
    frame = train.assign(y=y).iloc[drawn].reset_index(drop=True)
    rows, loopback = [], {"host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=2, threads_per_worker=1, **loopback) as client:
        pieces = [frame[start : start + 125_000] for start in range(0, 10**6, 125_000)]
        spread_out = dd.from_delayed(client.scatter(pieces), meta=frame[:0])
        for weight in ("auto", 1):
            model = FairBoostingClassifier(PROTECTED, penalty_weight=weight, n_jobs=1)
            cells, answers = [], []
            for table in (frame, spread_out):
                start = time.perf_counter()
                model.fit(table.drop(columns="y"), table["y"])
                cells.append(f"{time.perf_counter() - start:.1f}")
                answers.append(model.predict(test))
            cells += [f"{balanced_accuracy_score(y_test, a):.4f}" for a in answers]
            rows.append([weight, *cells, f"{np.mean(answers[0] == answers[1]):.4f}"])
    header = ["penalty_weight", "one thread, s", "two workers, s"]
    header += ["balanced accuracy, one thread", "two workers", "same label"]
    print_table("1,000,000 rows drawn from Adult", header, rows)


def main(names: list[str] | None = None) -> None:
    run_parts([adult, control, on_dask], names or [])


if __name__ == "__main__":
    main(sys.argv[1:])
