import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer, make_scorer, recall_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from sklearn_fairda._utils.intervals import exact_share
from sklearn_fairda.audit import audit_decisions, diagnose_shift
from sklearn_fairda.plotting import ShiftDisplay
from tests.shift.shifts import blobs, loans, table_model

(LOANS, REPAID), (NEW, NEW_REPAID) = loans(400, 0), loans(400, 1)
BROKEN = NEW[:30].assign(income="none"), NEW_REPAID[:30]
FROZEN = FrozenEstimator(table_model().fit(*loans(400, 2)))


def text_of(found):
    return " ".join(str(found).split())


def test_false_alarms_are_as_rare_as_stated():
    model = FrozenEstimator(LogisticRegression().fit(*blobs(200, [0.5, 0.5], 999)))
    found = [
        diagnose_shift(
            model,
            *blobs(60, [0.5, 0.5], run),
            X_target=blobs(40, [0.5, 0.5], 100 + run)[0],
        )
        for run in range(60)
    ]
    assert np.mean([each.pvalue <= 0.05 for each in found]) <= 0.08
    assert np.mean([bool(each.moved_features) for each in found]) <= 0.05
    assert not any(each.broken_columns for each in found)
    assert all(each.estimated_score <= each.source_score for each in found)


def test_identifiers_and_rare_levels_are_no_shift_and_nothing_is_called_well():
    frame, y = loans(600, 0)
    frame["id"] = [f"person{n}" for n in range(600)]
    frame["town"] = np.random.default_rng(0).integers(250, size=600).astype(str)
    found = diagnose_shift(table_model(), frame[:300], y[:300], X_target=frame[300:])
    assert found.pvalue > 0.05 and not (found.moved_features or found.broken_columns)
    assert "not known" in text_of(found) and "Assuming" in text_of(found)
    assert found.score_interval is None and b"person" not in pickle.dumps(found)


def test_it_names_the_users_columns_and_agrees_with_scipy():
    target = NEW.assign(
        income=NEW["income"] + 9000, job=["office", *["field"] * 3] * 100
    )
    model = table_model()
    found = diagnose_shift(model, LOANS, REPAID, X_target=(target[:99], target[99:]))
    assert set(found.moved_features) == {"income", "job"}
    gap = stats.ks_2samp(LOANS["income"], target["income"]).statistic
    assert found.feature_changes["income"] == pytest.approx(gap)
    office = np.mean(LOANS["job"] == "office")
    assert found.feature_changes["job"] == pytest.approx(office - 0.25)
    assert not hasattr(model, "classes_")
    reordered = target[target.columns[::-1]].assign(extra=1)
    assert str(diagnose_shift(model, LOANS, REPAID, X_target=reordered)) == str(found)


@pytest.mark.parametrize(
    ("column", "cells", "fault"),
    [
        ("income", np.nan, "is empty"),
        ("income", None, "is empty"),
        ("job", np.nan, "is empty"),
        ("income", 0, "is constant"),
        ("income", NEW["income"].astype(str).to_numpy() + " secret", "another type"),
        ("job", np.arange(400) % 2, "another type"),
        ("job", ["secret", "office"] * 200, "unseen levels in 200 of 400"),
        ("income", [np.inf, 1.0] * 200, "infinity"),
        ("job", [None, "office", "field", "field"] * 100, "first missing"),
        ("income", ..., "is absent"),
    ],
)
@pytest.mark.parametrize("unknown", ["ignore", "error"])
def test_a_broken_column_comes_first(column, cells, fault, unknown):
    target = NEW.drop(columns=column) if cells is ... else NEW.assign(**{column: cells})
    model = FrozenEstimator(table_model(unknown).fit(LOANS, REPAID))
    found = diagnose_shift(model, LOANS, REPAID, X_target=target)
    assert list(found.broken_columns) == [column]
    assert fault in found.broken_columns[column] and found.estimated_score is None
    assert str(found).startswith(f"Broken columns in the target: '{column}'")
    assert b"secret" not in pickle.dumps(found)


def test_one_new_level_is_a_fault_only_if_the_model_refuses_it():
    target = NEW.assign(job=["other", *NEW["job"][1:]])
    assert not diagnose_shift(FROZEN, LOANS, REPAID, X_target=target).broken_columns
    found = diagnose_shift(table_model("error"), LOANS, REPAID, X_target=target)
    assert found.broken_columns == {"job": "has unseen levels in 1 of 400 rows"}
    assert found.selection_rates is None and "cannot predict" in text_of(found)


def test_a_column_that_the_model_accepts_is_not_blamed_for_its_refusal():
    X = LOANS.assign(age=20 + np.arange(400) % 20)
    target = NEW.assign(age=[41, *X["age"][1:]], job=["other", *NEW["job"][1:]])
    found = diagnose_shift(table_model("error"), X, REPAID, X_target=target)
    assert list(found.broken_columns) == ["job"]


def test_polars_gives_the_same():
    def frames(X):
        return pl.DataFrame(X.astype({"region": str}).to_dict("list"), nan_to_null=True)

    encode = make_column_transformer(("passthrough", ["savings", "income"]))
    model, target = make_pipeline(encode, LinearSVC()), NEW.assign(savings=0.0)
    options = {"sensitive_columns": "job", "pos_label": "repaid"}
    first = diagnose_shift(model, LOANS, REPAID, X_target=target, **options)
    X, target = frames(LOANS), frames(target)
    assert str(diagnose_shift(model, X, REPAID, X_target=target, **options)) == str(
        first
    )


def test_a_cast_to_float32_is_no_shift():
    X, target = np.random.default_rng(0).choice([0.1, 0.2, 0.3, 0.7], (2, 2000, 2))
    X[:, 1] = target[:, 1] = 0.1
    found = diagnose_shift(Ridge(), X, X[:, 0], X_target=target.astype(np.float32))
    assert found.pvalue > 0.05 and not found.broken_columns


def test_a_change_of_correlation_shows_in_no_column():
    X, target = np.random.default_rng(0).normal(size=(2, 400, 3))
    target[:, 1] = 0.8 * target[:, 0] + 0.6 * target[:, 1]
    found = diagnose_shift(LogisticRegression(), X, X[:, 2] > 0, X_target=target)
    assert found.pvalue < 0.001 and "No single column" in text_of(found)


def test_scores_and_rates_come_from_the_models_own_predict():
    (X, y), (target, _) = (blobs(500, [s, 1 - s], 0, gap=1) for s in (0.7, 0.4))
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.15).fit(X, y)
    found = diagnose_shift(FrozenEstimator(model), X, y, X_target=target)
    assert found.source_score == pytest.approx(np.mean(model.predict(X) == y))
    assert_allclose(
        found.selection_rates, [model.predict(x).mean() for x in (X, target)]
    )
    means = [model.predict_proba(x)[:, 1].mean() for x in (X, target)]
    assert_allclose(found.mean_outputs, means)
    refitted = diagnose_shift(model, X, y, X_target=target)
    assert refitted.source_score == pytest.approx(found.source_score, abs=0.03)


def test_groups_are_audited_as_by_audit_decisions():
    options = {"pos_label": "repaid", "min_ratio": 0.9}
    X, target = (x.assign(sex=["f", "m"] * 200) for x in (LOANS, NEW))
    target["income"] -= 30_000 * (target["sex"] == "f").to_numpy()
    found = diagnose_shift(
        FROZEN, X, REPAID, X_target=target, sensitive_columns=["sex"], **options
    )
    for audit, rows in (found.source_audit, X), (found.target_audit, target):
        decisions = FROZEN.predict(rows.drop(columns="sex"))
        direct = audit_decisions(decisions, sensitive_features=rows[["sex"]], **options)
        assert_frame_equal(audit.attribute_rates, direct.attribute_rates)
        assert_frame_equal(audit.disparities, direct.disparities)
    assert "Verdict on the target: fail" in text_of(found)


@pytest.mark.parametrize(
    ("cells", "fault"),
    [(None, "is empty"), ("f", "one group"), (np.linspace(0, 1, 400), "a quantity")],
)
def test_a_target_without_groups_to_compare_is_broken(cells, fault):
    X, target = LOANS.assign(sex=["f", "m"] * 200), NEW.assign(sex=cells)
    found = diagnose_shift(
        FROZEN, X, REPAID, X_target=target, sensitive_columns="sex", pos_label="repaid"
    )
    assert fault in found.broken_columns["sex"]
    assert found.source_audit.verdict and found.target_audit is None


def test_a_regressors_score_falls_where_the_noise_is():
    rng = np.random.default_rng(0)
    X, target = rng.normal(size=(2, 2000, 3))
    target[:, 1] += 0.8
    X[:, 2], target[:, 2] = X[:, 0] > 1, target[:, 0] > 1
    y = X[:, 0] + rng.normal(0, 0.3 + 0.7 * (X[:, 1] > 0))
    found = diagnose_shift(Ridge(), X, y, X_target=target, sensitive_columns=2)
    score = 1 / (1 + 0.3**2 + (1 - 0.3**2) * stats.norm.cdf(0.8))  # in the population
    assert abs(found.estimated_score - score) < 0.05 < found.source_score - score
    assert found.source_audit.threshold == found.target_audit.threshold
    assert found.target_audit.verdict == "fail"
    far = diagnose_shift(Ridge(), X, y, X_target=target + 9)
    assert far.estimated_score is None and len(ShiftDisplay(far).plot().ax_) == 2
    plt.close("all")


@pytest.mark.parametrize("n_rows", [30, 100])
def test_the_interval_of_accuracy_is_exact_and_within_the_binomial_one(n_rows):
    hits, shares = np.arange(n_rows + 1), np.linspace(0, 1, 501)[:, np.newaxis]
    _, low, high = np.transpose([exact_share(k, n_rows, 0.95) for k in hits])
    covers = (low <= shares) & (shares <= high)
    assert (stats.binom.pmf(hits, n_rows, shares) * covers).sum(axis=1).min() >= 0.95
    exact = np.array([stats.binomtest(k, n_rows).proportion_ci() for k in hits])
    assert (low >= exact[:, 0]).all() and (high <= exact[:, 1]).all()
    assert np.mean(high - low) < 0.99 * np.diff(exact).mean()


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc", "neg_log_loss"])
def test_labels_give_the_users_score(scoring):
    (X, y), (target, truth) = (blobs(2000, [0.5, 0.5], seed, gap=1) for seed in (0, 1))
    model = FrozenEstimator(LogisticRegression().fit(X, y))
    truth = np.where(target[:, 0] > 1, 1 - truth, truth)  # no column shows this
    found = diagnose_shift(
        model,
        X,
        y,
        X_target=target,
        labeled_target=(target[:300], truth[:300]),
        scoring=scoring,
    )
    scorer, (low, high) = get_scorer(scoring), found.score_interval
    assert found.target_score == pytest.approx(scorer(model, target[:300], truth[:300]))
    assert low < scorer(model, target, truth) < high < found.source_score
    assert 299 <= found.labels_needed(high - low) <= 350 and "95%" in text_of(found)


def test_a_perfect_or_undefined_score_of_few_labels_is_not_certain():
    X, y = blobs(200, [0.5, 0.5], 0, gap=9)
    options = {"X_target": X, "scoring": "roc_auc"}
    model = FrozenEstimator(LogisticRegression().fit(X, y))
    found = diagnose_shift(model, X, y, labeled_target=(X[:30], y[:30]), **options)
    assert found.score_interval[0] < 0.95 and found.score_interval[1] == 1
    found = diagnose_shift(model, X, y, labeled_target=(X[y > 0], y[y > 0]), **options)
    assert "not defined" in text_of(found)
    options["scoring"] = make_scorer(recall_score, pos_label=0)
    found = diagnose_shift(model, X, y, labeled_target=(X[:30], y[:30]), **options)
    assert found.scoring == "recall" and found.score_interval[0] < 0.95
    assert found.score_interval[1] == 1


def test_texts_in_a_frame_are_as_in_a_list_and_no_word_is_kept():
    rng, words = np.random.default_rng(0), [f"word{n}" for n in range(60)]
    texts, new = (
        [" ".join(rng.choice(some, 6)) for _ in range(200)]
        for some in (words, words[20:])
    )
    y = ["word1" in text for text in texts]
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    listed = diagnose_shift(model, texts, y, X_target=new)
    model.steps[0] = "read", make_column_transformer((CountVectorizer(), "text"))
    X, target = (pd.DataFrame({"text": x, "id": range(200)}) for x in (texts, new))
    framed = diagnose_shift(model, X, y, X_target=target)
    assert listed.moved_features == ["text"] and listed.pvalue < 0.001
    assert str(framed) == str(listed) and b"word" not in pickle.dumps(framed)
    rows = sparse.csr_array(CountVectorizer().fit_transform(texts))
    assert diagnose_shift(LogisticRegression(), rows, y, X_target=rows).pvalue == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X_target": NEW[:5]}, "at least 10 rows"),
        ({"X_target": None}, "at least 10 rows"),
        ({"labeled_target": NEW}, "must be a tuple"),
        ({"labeled_target": (NEW[:3], [0, 1, 1])}, "not among the model's classes"),
        ({"labeled_target": (NEW[:3], NEW_REPAID)}, "labeled_target's y has 400"),
        ({"labeled_target": BROKEN, "scoring": "roc_auc"}, "rows of labeled_target"),
        ({"sensitive_columns": "job"}, "Set pos_label"),
        ({"min_ratio": 0.8}, "need sensitive_columns"),
        ({"scoring": ["f1"]}, "one name"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        diagnose_shift(FROZEN, LOANS, REPAID, **{"X_target": NEW} | options)


def test_display_draws_the_findings_and_keeps_names_as_text():
    (X, y), (target, truth) = blobs(300, [0.5, 0.5], 0), blobs(300, [0.9, 0.1], 1)
    X, target = (pd.DataFrame(x, columns=[r"$\a$", *"bcdef"]) for x in (X, target))
    options = {"labeled_target": (target, truth), "max_features": 3}
    display = ShiftDisplay.from_estimator(
        LogisticRegression(), X, y, X_target=target, **options
    )
    display.figure_.canvas.draw()
    found, (columns, shares, score) = display.diagnosis, display.ax_
    widths = [[bar.get_width() for bar in ax.patches] for ax in (columns, shares)]
    assert_allclose(widths[0], list(found.feature_changes.values())[:3])
    assert_allclose(widths[1], found.predicted_shares.ravel())
    assert_allclose(score.collections[0].get_segments()[0][:, 1], found.score_interval)
    plt.close("all")


@pytest.mark.parametrize("seed", [0, 2, 3, 4])
def test_folds_that_favour_different_groups_do_not_pass_on_the_source(seed):
    rng = np.random.default_rng(seed)
    group, y = rng.integers(2, size=3000), rng.integers(2, size=3000)
    favours = [y + rng.normal(size=3000) + k * (group - 0.5) for k in (0.6, -0.6)]
    X = np.column_stack([*favours, group])
    stump = DecisionTreeClassifier(max_depth=1)
    found = diagnose_shift(stump, X, y, X_target=X[:50], sensitive_columns=2)
    rates = pd.Series(stump.fit(X, y).predict(X)).groupby(group).mean()
    assert rates.min() / rates.max() < 0.75
    assert found.source_audit.verdict != "pass"


@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"], ["a", "b", "c"]])
def test_a_named_scorer_scores_the_favourable_label(labels):
    rng = np.random.default_rng(0)
    codes = rng.integers(len(labels), size=90)
    X, y = rng.normal(codes)[:, np.newaxis], np.array(labels)[codes]
    model = FrozenEstimator(LogisticRegression().fit(X, y))
    for label in labels:
        found = diagnose_shift(
            model, X, y, X_target=X, scoring="recall", pos_label=label
        )
        assert_allclose(
            found.source_score, np.mean(model.predict(X[y == label]) == label)
        )
