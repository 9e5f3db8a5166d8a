"""The kinds that work on a raw table, made from a few made-up people."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch.nn import Dropout

import sklearn_fairda as fairda
from sklearn_fairda import audit, distances, metrics, plotting
from sklearn_fairda.counterfactuals import ColumnSwap, ProxySwap
from sklearn_fairda.model_selection import (
    best_within,
    make_confidence_scorer,
    make_importance_weighted_scorer,
)
from sklearn_fairda.pipeline import FairPipeline


def _people(n_rows, seed):
    """A table and a score, in which ``role`` and ``height`` are proxies of ``sex``.

    The strings have the object dtype, so that the pickles do not need pyarrow.
    """
    rng = np.random.default_rng(seed)
    is_man = np.arange(n_rows) % 2
    skill = rng.normal(size=n_rows).round(2)
    role = np.where(is_man, "husband", "wife").astype(object)
    is_alone = rng.random(n_rows) < 0.3
    role[is_alone] = rng.choice(["single", "child"], is_alone.sum())
    regions = pd.Index(["north", "south", "west"], dtype=object)
    columns = {
        "sex": pd.Series(np.where(is_man, "man", "woman"), dtype=object),
        "role": pd.Series(role, dtype=object).mask(rng.random(n_rows) < 0.05, None),
        "region": pd.Categorical.from_codes(rng.integers(-1, 3, n_rows), regions),
        "age": rng.integers(20, 70, n_rows),
        "height": (165 + 12 * is_man + 6 * rng.normal(size=n_rows)).round(),
        "skill": np.where(rng.random(n_rows) < 0.05, np.nan, skill),
    }
    table = pd.DataFrame(columns).set_axis(pd.Index([*columns], dtype=object), axis=1)
    score = skill + 0.5 * is_man - 0.8 * is_alone + 0.3 * rng.normal(size=n_rows)
    return table, score.round(2)


def _hired(score):
    return np.where(score > 0, "yes", "no")


TABLE, SCORE = _people(200, seed=0)
HIRED, GRADE = _hired(SCORE), np.digitize(SCORE, [-0.5, 0.5])
OTHERS, OTHER_SCORE = _people(120, seed=1)
SHIFTED = OTHERS.assign(skill=1.5 * OTHERS["skill"] + 0.7, age=OTHERS["age"] + 5)
SEX = {"sensitive_features": TABLE["sex"].to_numpy()}
TARGET = {"X_target": (SHIFTED,)}
LABELED = TARGET | {"labeled_target": (SHIFTED[:20], _hired(OTHER_SCORE)[:20])}
_IS_MAN = np.where(TABLE["sex"] == "man", 0.9, 0.1)
PROBA = {"sensitive_proba": np.c_[_IS_MAN, 1 - _IS_MAN]}


def _encoding():
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["role", "region"]),
        (numbers, ["age", "height", "skill"]),
    )


def _on_table(model):
    return make_pipeline(_encoding(), model)


def _boosting(cls=fairda.FairBoostingClassifier, columns=("sex",), **params):
    small = {"n_estimators": 8, "max_depth": 3, "learning_rate": 0.3, "random_state": 0}
    return cls(list(columns), **small | params)


def _frozen(model, y):
    return FrozenEstimator(_on_table(clone(model)).fit(OTHERS, y))


def _by_sex():
    return distances.ProtectedAttributeMetric(columns=["sex"])


def boosting():
    """Each case's name, the unfitted model, and the arguments of its fit."""
    yield "binary", _boosting(), TABLE, HIRED, {}
    yield "three-classes", _boosting(class_weight="balanced"), TABLE, GRADE, {}
    yield "regressor", _boosting(fairda.FairBoostingRegressor), TABLE, SCORE, {}
    yield "two-attributes", _boosting(columns=["sex", "age"]), TABLE, HIRED, {}
    yield "target", _boosting(), TABLE, HIRED, TARGET
    variants = {"X_counterfactual": ColumnSwap({"role": ["husband", "wife"]})}
    yield "variants", _boosting(), TABLE, HIRED, variants
    for name, params in {
        "metric": {"fair_metric": distances.ProtectedAttributeMetric()},
        "no-penalty": {"penalty_weight": 0},
        "early-stopping": {
            "early_stopping": True,
            "n_estimators": 30,
            "n_iter_no_change": 1,
            "monotone_constraints": {"skill": 1},
        },
    }.items():
        yield name, _boosting(**params), TABLE, HIRED, {}

    limit = {"min_ratio": 0.8, "pos_label": "yes"}
    yield "limit", _boosting(selection_rate=(0.3, 0.7), **limit), TABLE, HIRED, {}
    champion = _frozen(LogisticRegression(), _hired(OTHER_SCORE))
    model = _boosting(init=champion, rows_new_to_init=True, **limit)
    yield "init", model, TABLE, HIRED, {}
    model = _boosting(fairda.FairBoostingRegressor, init=_on_table(Ridge()), max_gap=1)
    yield "regressor-limit", model, TABLE, SCORE, {}
    model = _boosting(**limit).set_params(sensitive_columns=None)
    yield "probabilities", model, TABLE.iloc[:, 1:], HIRED, PROBA


def tables():
    """Like ``boosting``, for the other estimators that measure a raw table."""
    swap = {"X_counterfactual": ColumnSwap(["sex"])}
    for metric, side in [
        (distances.ProtectedAttributeMetric(columns=["sex", "age"]), {}),
        (distances.CounterfactualMetric(), swap),
        (distances.ExploreMetric(random_state=0), swap),
        (distances.SubspaceMetric([np.eye(6)[0]]), {}),
        (distances.MahalanobisMetric(np.diag(np.arange(6.0))), {}),
    ]:
        yield type(metric).__name__, metric, TABLE, HIRED, side

    for cls, model, y in [
        (fairda.GLIFClassifier, LogisticRegression(), HIRED),
        (fairda.GLIFRegressor, Ridge(), SCORE),
    ]:
        yield cls.__name__, cls(_on_table(model), fair_metric=_by_sex()), TABLE, y, {}
    for cls, model, y in [
        (fairda.CORALClassifier, LogisticRegression(), HIRED),
        (fairda.CORALRegressor, Ridge(), SCORE),
    ]:
        yield cls.__name__, cls(_on_table(model)), TABLE, y, TARGET

    steps = [("encode", _encoding()), ("clf", fairda.LaplacianFairClassifier())]
    pipeline = FairPipeline(steps, counterfactuals=ProxySwap(["sex"]))
    yield "FairPipeline", pipeline, TABLE, HIRED, {}

    sex = {"sensitive_columns": ["sex"]}
    small = {"hidden_layer_sizes": (8,), "max_epochs": 2, "random_state": 0, **sex}
    many, score = _people(1000, seed=2)  # enough for codes of the numbers
    yield "SenSeI", fairda.SenSeIClassifier(**small), many, _hired(score), {}
    yield "CLP", fairda.CLPRegressor(**small), TABLE, SCORE, {}
    network = fairda.DANNClassifier(augment=Dropout(0.1), **small)
    yield "DANN", network, TABLE, HIRED, LABELED
    yield "Laplacian", fairda.LaplacianFairClassifier(**sex), TABLE, HIRED, {}
    model = fairda.LaplacianFairRegressor(kernel="rbf", n_components=10, **sex)
    yield "Laplacian-rbf", model, TABLE, SCORE, {}
    yield (
        "GLIF-columns",
        fairda.GLIFRegressor(_on_table(Ridge()), **sex),
        TABLE,
        SCORE,
        {},
    )
    named = TABLE.assign(role=pd.Series(map(hex, TABLE.index), dtype=object))
    yield "identifier", fairda.LaplacianFairRegressor(**sex), named, SCORE, {}
    numbers = np.c_[TABLE["sex"] == "man", TABLE["skill"].fillna(0), GRADE]
    machine = fairda.StableFairSVC(sensitive_columns=[0], max_gap=0.2, alpha=0.01)
    yield "StableFairSVC", machine, numbers, HIRED, {}


def group_limits():
    """Like ``boosting``, for each way to know the groups and each kind of rule."""
    plain, blind = _on_table(LogisticRegression()), TABLE.drop(columns="sex")

    def limited(model=plain, **params):
        return fairda.GroupFairClassifier(model, cv=2, **params)

    def by_sex(model=plain, **params):
        return limited(model, **known | params)

    known = {"sensitive_columns": ["sex"], "by_group": True}
    for name, model in {
        "exact": by_sex(),
        "ratio": by_sex(min_ratio=0.8, pos_label="yes"),
        "selection-rate": by_sex(selection_rate=0.3, pos_label="yes"),
        "confidence": by_sex(max_gap=0.4, confidence=0.8),
        "decision-function": by_sex(_on_table(RidgeClassifier())),
        "frozen": by_sex(_frozen(LogisticRegression(), _hired(OTHER_SCORE))),
    }.items():
        yield name, model, TABLE, HIRED, {}
    yield "no-groups", limited(selection_rate=0.3, pos_label="yes"), TABLE, HIRED, {}
    yield "three-classes", by_sex(max_gap=0.1), TABLE, GRADE, {}
    crossed = by_sex(max_gap=0.1, sensitive_columns=["sex", "young"])
    banded = TABLE.assign(young=TABLE["age"] < 45)
    banded.columns = banded.columns.astype(object)
    yield "crossed", crossed, banded, HIRED, {}

    for name, params in {
        "logistic": {},
        "logistic-odds": {"constraint": "equalized_odds"},
        "estimated": {"group_estimator": plain},
    }.items():
        yield name, limited(max_gap=0.1, **params), blind, HIRED, SEX
    yield "probabilities", limited(max_gap=0.1), blind, HIRED, PROBA
    notes = [f"{role} aged {age}" for role, age in TABLE[["role", "age"]].to_numpy()]
    worded = blind.assign(role=pd.Series(notes, dtype=object))
    worded.columns = blind.columns
    yield "words", limited(max_gap=0.1), worded, HIRED, SEX
    encoded = sparse.csr_array(_encoding().fit_transform(TABLE))
    wide = sparse.hstack([encoded, sparse.csr_array((len(TABLE), 100))], format="csr")
    yield "sparse", limited(LogisticRegression(), max_gap=0.1), wide, HIRED, SEX

    ridge = _on_table(Ridge())
    for name, model, rows, params in [
        ("exact", ridge, TABLE, known),
        ("logistic", ridge, blind, {}),
        ("estimated", ridge, blind, {"group_estimator": plain}),
        (
            "frozen",
            _frozen(Ridge(), OTHER_SCORE),
            TABLE,
            {"sensitive_columns": ["sex"]},
        ),
    ]:
        model = fairda.GroupFairRegressor(model, max_gap=0.1, cv=2, **params)
        side = {} if model.sensitive_columns else SEX
        yield f"regressor-{name}", model, rows, SCORE, side


def corrections():
    """Like ``boosting``, for each correction of a shift."""
    for kind, cls, model, y, y_target in [
        (
            "classifier",
            fairda.AdaptiveClassifier,
            LogisticRegression(),
            HIRED,
            _hired(OTHER_SCORE),
        ),
        ("regressor", fairda.AdaptiveRegressor, Ridge(), SCORE, OTHER_SCORE),
    ]:
        plain = _on_table(model)
        for correction in cls._corrections:
            adaptive = cls(plain, correction=correction, random_state=0)
            yield f"{kind}-{correction}", adaptive, TABLE, y, TARGET
        labeled = TARGET | {"labeled_target": (SHIFTED[:20], y_target[:20])}
        yield f"{kind}-labeled", cls(plain, random_state=0), TABLE, y, labeled
        adaptive = cls(_frozen(model, y_target), correction="align", random_state=0)
        yield f"{kind}-frozen", adaptive, TABLE, y, TARGET
        adaptive = cls(_frozen(model, y_target), correction="update", random_state=0)
        yield f"{kind}-frozen-labeled", adaptive, TABLE, y, labeled


def searches():
    """Like ``boosting``, for a search with the scorers that suit a raw table."""
    sex = {"sensitive_columns": ["sex"], "pos_label": "yes"}
    scoring = {
        "accuracy": "accuracy",
        "gap": metrics.make_group_gap_scorer(constraint="equal_opportunity", **sex),
        "ratio": metrics.make_group_ratio_scorer(**sex),
        "variants": metrics.make_counterfactual_gap_scorer(ProxySwap(["sex"])),
        "weighted": make_importance_weighted_scorer(SHIFTED),
        "confidence": make_confidence_scorer(SHIFTED),
    }
    rule = best_within("accuracy", at_least={"ratio": 0.1})
    grid = {"penalty_weight": [0.1, 1.0]}
    search = GridSearchCV(_boosting(), grid, scoring=scoring, refit=rule, cv=2)
    yield "raw-table", search, TABLE, HIRED, {}


def generators():
    """Each generator's name, the fitted generator, and rows to make variants of."""
    for name, swap in {
        "search": ProxySwap(["sex", "age"]),
        "given": ProxySwap(["sex"], proxies=["role"]),
        "metric": ProxySwap(["sex"], fair_metric=distances.ProtectedAttributeMetric()),
    }.items():
        yield f"ProxySwap-{name}", swap.fit(TABLE, HIRED), TABLE[:40]
    numbers = np.c_[TABLE["sex"] == "man", TABLE[["age", "height"]]].astype(float)
    metric = distances.SubspaceMetric([[1, 0, 0], [0, 0, 1]]).fit(numbers)
    swap = ProxySwap([0], fair_metric=metric).fit(numbers)
    yield "ProxySwap-numbers", swap, numbers[:40]


def results():
    """Each result's name, and the result."""
    plain = _on_table(LogisticRegression()).fit(TABLE, HIRED)
    changes = {"role": ["husband", "wife"], "region": "any", "height": 5}
    certificate = audit.certify_individual_fairness(plain, TABLE[:40], changes=changes)
    yield "Certificate-changes", certificate
    metric = {"fair_metric": _by_sex().fit(TABLE)}
    certificate = audit.certify_individual_fairness(
        plain, TABLE[:40], eps=0.01, reach=1.5, **metric
    )
    yield "Certificate-table", certificate
    result = audit.audit_individual_fairness(plain, TABLE[:40], HIRED[:40], **metric)
    yield "AuditResult-table", result

    shift = audit.diagnose_shift(plain, TABLE, HIRED, X_target=SHIFTED)
    yield "ShiftDiagnosis", shift
    yield "ShiftDisplay", plotting.ShiftDisplay(shift)
    shift = audit.diagnose_shift(_on_table(Ridge()), TABLE, SCORE, X_target=SHIFTED)
    yield "ShiftDiagnosis-regressor", shift
    groups = {"sensitive_columns": ["sex"], "pos_label": "yes"}
    shift = audit.diagnose_shift(plain, TABLE, HIRED, **LABELED, **groups)
    yield "ShiftDiagnosis-labeled", shift

    trees, changes = _boosting().fit(TABLE, HIRED), {"role": "any", "skill": 0.25}
    certificate = audit.certify_individual_fairness(trees, TABLE[:40], changes=changes)
    yield "Certificate-trees", certificate
    yield "ProxyEffect", metrics.proxy_effect(plain, TABLE, HIRED, **SEX)
    swap = ColumnSwap({"role": ["husband", "wife"]})
    result = audit.audit_counterfactuals(plain, TABLE, swap, pos_label="yes")
    yield "CounterfactualAudit", result
    scores, limit = plain.predict_proba(TABLE)[:, 1], {"min_ratio": 0.8}
    result = audit.audit_decisions(
        scores, threshold="median", y_true=HIRED, pos_label="yes", **SEX, **limit
    )
    yield "DecisionAudit", result
    result = audit.audit_decisions(scores > 0.5, **PROBA, **limit)
    yield "DecisionAudit-probabilities", result

    swap = ProxySwap(["sex"]).fit(TABLE, HIRED)
    yield "ProxyDisplay", plotting.ProxyDisplay.from_estimator(swap)

    attributes = TABLE[["sex"]].assign(young=TABLE["age"] < 45)
    common = {"X_counterfactual": ProxySwap(["sex"]), "cv": 2, "verbose": False}
    report = audit.compare_models(
        {"plain": plain, "fair": _boosting()},
        TABLE,
        HIRED,
        sensitive_features=attributes,
        scoring=["roc_auc", "recall"],
        pos_label="yes",
        constraint=["demographic_parity", "equal_opportunity"],
        min_ratio=0.8,
        max_gap=0.2,
        fair_metric=_by_sex(),
        max_audited=20,
        max_flips=2,
        **common,
    )
    yield "ComparisonReport-limits", report
    models = {"plain": _on_table(Ridge()), "strong": _on_table(Ridge(100))}
    report = audit.compare_models(models, TABLE, SCORE, max_gap=0.2, **SEX, **common)
    yield "ComparisonReport-regressors", report
