import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn import metrics as fairlearn
from sklearn import config_context
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeRegressor

from sklearn_fairda.exceptions import DegenerateModelWarning
from sklearn_fairda.metrics import (
    group_gap,
    group_ratio,
    group_true_negative_rate,
    make_group_gap_scorer,
    make_group_ratio_scorer,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
TRUTH, GUESS = RNG.integers(2, size=(2, 300))
WEIGHTS = RNG.random(300)
GROUPS = pd.DataFrame({"sex": RNG.choice(["f", "m"], 300), "age": np.arange(300) % 3})
PEERS = {
    "demographic_parity": "demographic_parity",
    "equal_opportunity": "true_positive_rate",
    "equalized_odds": "equalized_odds",
    "false_positive_rate": "false_positive_rate",
    "false_negative_rate": "false_negative_rate",
    "error_rate": "zero_one_loss",
}


@pytest.mark.parametrize("constraint", PEERS)
@pytest.mark.parametrize(
    ("metric", "suffix"), [(group_gap, "difference"), (group_ratio, "ratio")]
)
def test_weighted_and_crossed_figures_are_fairlearns(metric, suffix, constraint):
    side = {"sensitive_features": GROUPS, "sample_weight": WEIGHTS}
    expected = getattr(fairlearn, f"{PEERS[constraint]}_{suffix}")(TRUTH, GUESS, **side)
    assert metric(TRUTH, GUESS, constraint=constraint, **side) == pytest.approx(
        expected
    )
    words = np.array(["deny", "approve"])  # the favourable label sorts first
    side["sensitive_features"] = pl.DataFrame(GROUPS.to_dict("list"))
    assert metric(
        words[TRUTH], words[GUESS], constraint=constraint, pos_label="approve", **side
    ) == pytest.approx(expected)


@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds"])
def test_of_several_classes_the_worst_counts_unless_one_is_named(constraint):
    truth, guess = np.random.default_rng(1).choice(list("abc"), size=(2, 300))
    groups = {"sensitive_features": GROUPS["age"]}
    for metric, suffix, worst in [
        (group_gap, "difference", max),
        (group_ratio, "ratio", min),
    ]:
        peer = getattr(fairlearn, f"{constraint}_{suffix}")
        each = [peer(truth == c, guess == c, **groups) for c in "abc"]
        for label, expected in [(None, worst(each)), ("b", each[1])]:
            got = metric(truth, guess, constraint=constraint, pos_label=label, **groups)
            assert got == pytest.approx(expected)


def test_a_favourable_label_is_never_guessed_where_it_matters():
    y, groups = (
        ["approve", "deny", "deny", "deny"],
        {"sensitive_features": [0, 0, 1, 1]},
    )
    assert group_gap(y, y, **groups) == 0.5
    assert group_ratio(y, y, pos_label="approve", **groups) == 0
    for wrong in (None, "aprove"):
        with pytest.raises(ValueError, match="Set pos_label"):
            group_ratio(y, y, pos_label=wrong, **groups)
    with pytest.raises(ValueError, match="constraint must be one of"):
        group_gap(y, y, constraint="parity", **groups)


def test_a_regressor_is_compared_by_its_mean_prediction():
    means = pd.Series(WEIGHTS).groupby(GROUPS["age"]).mean()
    groups = {"sensitive_features": GROUPS["age"]}
    assert group_gap(WEIGHTS, WEIGHTS, **groups) == pytest.approx(np.ptp(means))
    ratio = group_ratio(WEIGHTS, WEIGHTS, **groups)
    assert ratio == pytest.approx(means.min() / means.max())
    with pytest.raises(ValueError, match="negative"):
        group_ratio(WEIGHTS, -WEIGHTS, **groups)
    X, pay = GROUPS[["age"]], 10 * GROUPS["age"]
    tree = DecisionTreeRegressor().fit(X, pay)
    assert make_group_gap_scorer(sensitive_columns="age")(tree, X, pay) == -20


def test_what_is_undefined_or_constant_is_said():
    truth, guess, groups = [1, 1, 1, 1, 0], [1, 0, 1, 1, 0], list("aabbc")
    with pytest.warns(UndefinedMetricWarning, match=r"\['c'\]"):
        side = {"sensitive_features": groups, "constraint": "equal_opportunity"}
        assert group_gap(truth, guess, **side) == 0.5
    with pytest.warns(UndefinedMetricWarning, match="two groups"):
        assert np.isnan(group_gap(truth, guess, sensitive_features=[0] * 5))
    with pytest.warns(UndefinedMetricWarning, match="above 0"):
        assert np.isnan(group_ratio(truth, [0] * 5, sensitive_features=groups))
    for metric in (group_gap, group_ratio):
        with pytest.warns(DegenerateModelWarning):
            metric(TRUTH, np.ones(300, int), sensitive_features=GROUPS)
    with pytest.warns(DegenerateModelWarning):
        group_true_negative_rate(TRUTH, 0 * TRUTH, membership=GROUPS["sex"])


@pytest.mark.parametrize(
    ("make", "metric", "sign"),
    [(make_group_gap_scorer, group_gap, -1), (make_group_ratio_scorer, group_ratio, 1)],
)
def test_scorers_read_columns_or_routed_groups(make, metric, sign):
    X = np.column_stack([GROUPS["age"], TRUTH + WEIGHTS * 3])
    train, test = np.arange(150), np.arange(150, 300)
    labels = LogisticRegression().fit(X[train], TRUTH[train]).predict(X[test])
    settings = {"constraint": "equal_opportunity", "pos_label": 0}
    expected = metric(TRUTH[test], labels, sensitive_features=X[test, 0], **settings)
    routed = {"sensitive_features": X[:, 0]}
    for columns, params in [([0], None), (None, routed)]:
        scorer = pickle.loads(pickle.dumps(make(sensitive_columns=columns, **settings)))
        run = {"scoring": scorer, "cv": [(train, test)], "params": params}
        with config_context(enable_metadata_routing=params is not None):
            (score,) = cross_val_score(LogisticRegression(), X, TRUTH, **run)
        assert score == pytest.approx(sign * expected)
