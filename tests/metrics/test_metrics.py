import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import balanced_accuracy_score, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.distances import MahalanobisMetric, SubspaceMetric
from sklearn_fairda.metrics import (
    group_true_negative_rate,
    lipschitz_ratio,
    make_lipschitz_ratio_scorer,
    prediction_consistency,
    subspace_leakage,
    worst_group_accuracy,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
TRUTH, GUESS = RNG.integers(2, size=(2, 60))
WEIGHTS = RNG.random(60)


class Sign:
    def predict(self, X):
        return np.where(np.asarray(X)[:, 0] > 0, "yes", "no")


def test_one_group_gives_the_plain_metrics():
    weighted = {"sample_weight": WEIGHTS}
    assert worst_group_accuracy(
        TRUTH, GUESS, sensitive_features=["a"] * 60, **weighted
    ) == pytest.approx(balanced_accuracy_score(TRUTH, GUESS, **weighted))
    assert group_true_negative_rate(
        TRUTH, GUESS, membership=np.ones((60, 1)), **weighted
    ) == pytest.approx(recall_score(TRUTH, GUESS, pos_label=0, **weighted))


def test_each_class_has_its_own_worst_group_and_empty_cells_are_reported():
    truth, guess, groups = list("xxxxyyy"), list("xyxxyyx"), list("aabbbbb")
    with pytest.warns(UndefinedMetricWarning, match=r"\('y', 'a'\)"):
        score = worst_group_accuracy(truth, guess, sensitive_features=groups)
    assert score == pytest.approx((1 / 2 + 2 / 3) / 2)


def test_groups_may_overlap_and_count_equally():
    membership = pd.DataFrame({"a": [1, 1, 1, 0], "b": [0, 0, 1, 0], "c": [0, 0, 0, 1]})
    truth, guess = ["ok", "ok", "ok", "bad"], ["ok", "ok", "bad", "bad"]
    with pytest.warns(UndefinedMetricWarning, match="'c'"):
        rate = group_true_negative_rate(
            truth, guess, membership=membership, pos_label="bad"
        )
    assert rate == pytest.approx((2 / 3 + 0) / 2)
    with pytest.raises(ValueError, match="Set pos_label"):
        group_true_negative_rate(truth, guess, membership=membership)
    with pytest.raises(ValueError, match="undefined"):
        group_true_negative_rate([1, 0], [1, 0], membership=[[1], [0]])


@pytest.mark.parametrize("form", [list, pd.Series, lambda g: np.array(g, dtype=object)])
def test_missing_groups_give_the_error_of_a_fit(form):
    groups, y = form(["a", "b", np.nan]), [0, 1, 0]
    with pytest.raises(ValueError, match="sensitive_features has missing values"):
        subspace_leakage(np.eye(3), X[:3], sensitive_features=groups)
    with pytest.raises(ValueError, match="membership has missing values"):
        group_true_negative_rate(y, y, membership=groups)


def test_consistency_needs_all_variants_and_skips_rows_without():
    rows = [[1.0], [1.0], [1.0], [-1.0]]
    variants = [[[2.0], [3.0]], [[2.0], [-1.0]], [], [[-2.0]]]
    assert prediction_consistency(Sign(), rows, variants) == pytest.approx(2 / 3)
    weighted = prediction_consistency(
        Sign(), rows, variants, sample_weight=[1, 2, 9, 1]
    )
    assert weighted == pytest.approx(2 / 4)
    with pytest.raises(ValueError, match="no variant"):
        prediction_consistency(Sign(), rows, [[]] * 4)


def test_a_generator_and_its_output_give_the_same_consistency():
    frame = pd.DataFrame({"z": TRUTH, "x": X[:, 0]})
    model = LogisticRegression().fit(frame, X[:, 0] + TRUTH > 0.5)
    flipped = frame.assign(z=1 - TRUTH)
    expected = np.mean(model.predict(frame) == model.predict(flipped))
    swap = ColumnSwap(["z"])
    assert 0 < expected < 1
    assert prediction_consistency(model, frame, swap) == pytest.approx(expected)
    pair = swap.fit(frame).generate(frame)
    assert prediction_consistency(model, frame, pair) == pytest.approx(expected)


def test_a_regressor_is_consistent_within_the_tolerance():
    model = LinearRegression().fit(X, X[:, 0])
    assert prediction_consistency(model, X, X + 0.01) == 1
    assert prediction_consistency(model, X, X + 0.01, tolerance=0.005) == 0


def test_lipschitz_ratio_of_a_linear_model_is_bounded_and_attained():
    sigma, w = np.diag([4.0, 0.25, 0.0]), np.array([1.0, 2.0, 0.0])
    model, metric = LinearRegression().fit(X, X @ w), MahalanobisMetric(sigma)
    bound = np.sqrt(w @ np.linalg.pinv(sigma) @ w)
    pairs = lipschitz_ratio(model, X, fair_metric=metric)
    assert len(pairs.ratios) == 60 * 59 // 2
    assert pairs.quantiles[0.5] < pairs.max <= bound + 1e-9
    along = lipschitz_ratio(model, X, X + np.linalg.pinv(sigma) @ w, fair_metric=metric)
    assert along.max == pytest.approx(bound)
    assert len(lipschitz_ratio(model, X, max_pairs=50).ratios) == 50


def test_twins_with_different_outputs_are_counted_apart():
    direction = np.array([1.0, 2.0, 0.0])
    metric = SubspaceMetric([direction])
    for model, differing in [
        (LinearRegression(), 60),
        (make_pipeline(metric, LinearRegression()), 0),
    ]:
        model.fit(X, X[:, 0])
        result = lipschitz_ratio(model, X, X + direction, fair_metric=metric)
        assert (result.n_twins, result.n_twins_differing) == (60, differing)


def test_leakage_is_the_share_of_the_direction_that_is_kept():
    encoder, b = np.diag([2.0, 1.0, 0.0]), np.array([0.0, 3.0, 4.0])
    assert subspace_leakage(encoder, direction=b) == pytest.approx(3 / (2 * 5))
    linear = FunctionTransformer(lambda rows: rows @ encoder + 7).fit(X)
    assert subspace_leakage(linear, X, direction=b) == pytest.approx(0.3)
    with pytest.warns(UserWarning, match="not linear"):
        subspace_leakage(FunctionTransformer(np.abs).fit(X), X, direction=b)


def test_projecting_out_the_mean_gap_equalises_the_means():
    gap = X[TRUTH == 1].mean(axis=0) - X[TRUTH == 0].mean(axis=0)
    metric = SubspaceMetric([gap]).fit(X)
    codes = metric.transform(X)
    assert np.allclose(codes[TRUTH == 1].mean(axis=0), codes[TRUTH == 0].mean(axis=0))
    assert subspace_leakage(metric, X, sensitive_features=TRUTH) < 1e-10


@pytest.mark.parametrize("name", ["quantile", "metric_input", "standardize"])
def test_the_lipschitz_scorer_checks_its_settings_before_a_search(name):
    with pytest.raises(ValueError, match=f"{name} must be"):
        make_lipschitz_ratio_scorer(**{name: "last"})
