import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from sklearn_fairda.audit import diagnose_shift
from sklearn_fairda.plotting import ShiftDisplay
from tests.shift.shifts import blobs, loans, table_model


def text_of(found):
    return " ".join(str(found).split())


def test_the_test_keeps_its_level():
    pvalues = [
        diagnose_shift(
            LogisticRegression(),
            *blobs(60, [0.5, 0.5], run),
            X_target=blobs(40, [0.5, 0.5], 100 + run)[0],
        ).pvalue
        for run in range(60)
    ]
    assert np.mean(np.array(pvalues) <= 0.05) <= 0.08


def test_identifiers_and_rare_levels_are_no_shift():
    frame, y = loans(600, 0)
    rng = np.random.default_rng(0)
    frame["id"] = [f"row {n}" for n in range(600)]
    frame["town"] = rng.integers(250, size=600).astype(str)
    found = diagnose_shift(table_model(), frame[:300], y[:300], X_target=frame[300:])
    assert found.pvalue > 0.05 and not found.moved_features
    assert "No shift was found" in text_of(found)
    assert "Keep the model as it is" in text_of(found)


def test_it_names_the_users_columns():
    (X, y), (target, _) = loans(400, 0), loans(400, 1)
    target = target.assign(region="s", debt=target["debt"].where(target.index % 3 > 0))
    model = table_model()
    found = diagnose_shift(model, X, y, X_target=(target[:100], target[100:]))
    assert found.pvalue < 1e-6 and found.domain_auc > 0.8
    assert found.moved_features == ["region", "debt"]
    assert found.feature_changes["region"] == pytest.approx((X["region"] != "s").mean())
    assert "'region'" in text_of(found) and "Without labels" in text_of(found)
    assert not hasattr(model, "classes_")


def test_a_change_of_correlation_shows_in_no_column():
    X, target = np.random.default_rng(0).normal(size=(2, 400, 3))
    target[:, 1] = 0.8 * target[:, 0] + 0.6 * target[:, 1]
    found = diagnose_shift(LogisticRegression(), X, X[:, 2] > 0, X_target=target)
    assert found.pvalue < 0.001 and "No single column" in text_of(found)


def test_shares_and_score_of_a_frozen_model():
    model = LogisticRegression().fit(*blobs(500, [0.85, 0.15], 2, gap=1.5))
    target, truth = blobs(1500, [0.3, 0.7], 1, gap=1.5)
    source = blobs(1500, [0.85, 0.15], 0, gap=1.5)
    found = diagnose_shift(FrozenEstimator(model), *source, X_target=target)
    assert found.correction == "class_shares"
    assert_allclose(found.class_shares, [0.3, 0.7], atol=0.05)
    assert found.source_score == pytest.approx(model.score(*source))
    low, high = found.score_interval
    assert low < model.score(target, truth) < high < found.source_score - 0.1


def test_a_regressors_score_falls_where_the_noise_is():
    rng = np.random.default_rng(0)
    X, target = rng.normal(size=(2, 2000, 2))
    target[:, 1] += 0.8
    y, truth = (x[:, 0] + rng.normal(0, 0.3 + 0.7 * (x[:, 1] > 0)) for x in (X, target))
    found = diagnose_shift(Ridge(), X, y, X_target=target)
    score = Ridge().fit(X, y).score(target, truth)
    assert abs(found.estimated_score - score) < 0.04 < found.source_score - score
    assert found.class_shares is None and "R²" in text_of(found)
    far = diagnose_shift(Ridge(), X, y, X_target=target + 9)
    assert far.score_interval[0] == -np.inf and "any amount lower" in text_of(far)
    assert len(ShiftDisplay(far).plot().ax_) == 2
    plt.close("all")


def test_texts_and_sparse_rows():
    texts, y = ["good film", "bad film"] * 40, [1, 0] * 40
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    found = diagnose_shift(model, texts, y, X_target=["good", "bad"] * 20)
    assert found.moved_features == ["film"]
    rows = sparse.csr_array(CountVectorizer().fit_transform(texts))
    assert diagnose_shift(LogisticRegression(), rows, y, X_target=rows).pvalue == 1


def test_too_few_rows():
    X, y = blobs(50, [0.5, 0.5], 0)
    for target in (X[:5], None):
        with pytest.raises(ValueError, match="at least 10 rows"):
            diagnose_shift(LogisticRegression(), X, y, X_target=target)


def test_display_draws_the_findings_and_keeps_names_as_text():
    (X, y), (target, _) = blobs(300, [0.5, 0.5], 0), blobs(300, [0.9, 0.1], 1)
    X, target = (pd.DataFrame(x, columns=[r"$\a$", *"bcdef"]) for x in (X, target))
    display = ShiftDisplay.from_estimator(
        LogisticRegression(), X, y, X_target=target, max_features=3
    )
    display.figure_.canvas.draw()
    found, (columns, shares, _) = display.diagnosis, display.ax_
    widths = [[bar.get_width() for bar in ax.patches] for ax in (columns, shares)]
    assert_allclose(widths[0], list(found.feature_changes.values())[:3])
    assert_allclose(widths[1], [*found.source_shares, *found.class_shares])
    plt.close("all")
