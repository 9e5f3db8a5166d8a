"""``audit_decisions`` against independent formulas, and in known populations."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn import metrics as fairlearn
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.metrics import accuracy_score, roc_auc_score

from benchmarks.uncertain_groups import BROKEN, HOLDS, clue, verdicts
from sklearn_fairda.audit import audit_decisions

pytestmark = pytest.mark.filterwarnings("error")
ESTIMATE = ["value", "low", "high"]


def figure(audit, metric, attribute=None):
    rows = audit.attribute_rates.query("metric == @metric")
    return rows[rows.attribute == (attribute or rows.attribute.iloc[0])]


def counted(**cells):
    """Decisions and groups, from each group's numbers of selections and of rows."""
    decisions = np.concatenate([np.arange(n) < k for k, n in cells.values()])
    groups = np.repeat(list(cells), [n for _, n in cells.values()]).astype(object)
    return {"decisions": decisions, "sensitive_features": groups}


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    groups = pd.DataFrame(
        {"sex": rng.choice(["f", "m"], 6000), "race": rng.choice(list("abc"), 6000)}
    )
    scores = expit(rng.normal(size=6000) + 0.5 * (groups.sex == "m")).round(2)
    return groups, scores.to_numpy(), 1 * (rng.random(6000) < scores.to_numpy() ** 2)


@pytest.fixture(scope="module")
def audit(people):
    groups, scores, y = people
    return audit_decisions(
        scores,
        threshold=0.5,
        sensitive_features=groups,
        y_true=y,
        constraint=["demographic_parity", "equalized_odds"],
        min_ratio=0.8,
    )


@pytest.mark.parametrize("attribute", ["sex", "race", "sex × race"])
def test_rates_and_disparities_are_fairlearns(people, audit, attribute):
    groups, scores, y = people
    given = {"y_true": y, "y_pred": 1 * (scores >= 0.5)}
    given["sensitive_features"] = groups[attribute.split(" × ")]
    names = ["true_positive_rate", "false_positive_rate", "false_negative_rate"]
    oracles = {name: getattr(fairlearn, name) for name in ["selection_rate", *names]}
    frame = fairlearn.MetricFrame(
        metrics=oracles | {"accuracy": accuracy_score}, **given
    )
    for metric, expected in frame.by_group.items():
        assert_allclose(figure(audit, metric, attribute).value, expected)
    rates = frame.by_group.selection_rate
    assert_allclose(figure(audit, "impact_ratio", attribute).value, rates / rates.max())
    expected = [
        getattr(fairlearn, f"{constraint}_{measure}")(**given)
        for constraint in ("demographic_parity", "equalized_odds")
        for measure in ("ratio", "difference")
    ]
    assert_allclose(audit.disparities.query("attribute == @attribute").value, expected)
    assert audit.verdict == "fail"


def test_contrasts_match_the_closed_forms(people, audit):
    groups, scores, _ = people
    f, m = scores[groups.sex == "f"], scores[groups.sex == "m"]
    table = np.array([[(s >= 0.5).sum(), (s < 0.5).sum()] for s in (f, m)])
    risk = stats.contingency.relative_risk(table[0, 0], len(f), table[1, 0], len(m))
    woolf = np.array([0, -1.96, 1.96]) * np.sqrt((1 / table).sum())
    d = stats.ttest_ind(f, m).statistic * np.sqrt(1 / len(f) + 1 / len(m))
    error = np.sqrt(1 / len(f) + 1 / len(m) + d**2 / (2 * len(scores)))
    expected = {
        "impact_ratio": [risk.relative_risk, *risk.confidence_interval()],
        "odds_ratio": stats.fisher_exact(table).statistic * np.exp(woolf),
        "standardized_mean_difference": d + np.array([0, -1.96, 1.96]) * error,
    }
    for metric, (value, *ends) in expected.items():
        found = figure(audit, metric)[ESTIMATE].to_numpy()[0]
        assert_allclose(found[0], value)
        assert_allclose(found[1:], ends, atol=1.5e-3)


def test_auc_and_calibration_match_their_definitions(people, audit):
    groups, scores, y = people
    s, y = scores[groups.sex == "f"], y[groups.sex == "f"]
    wins = np.sign(s[y == 1, np.newaxis] - s[y == 0]) / 2 + 0.5
    delong = np.hypot(stats.sem(wins.mean(axis=0)), stats.sem(wins.mean(axis=1)))
    expected = roc_auc_score(y, s) + np.array([0, -1.96, 1.96]) * delong
    assert_allclose(figure(audit, "roc_auc")[ESTIMATE].iloc[0], expected, atol=1e-3)
    misses = pd.Series(s - y).groupby((10 * s).astype(int).clip(0, 9)).sum()
    found = [figure(audit, f"calibration_{k}").value.iloc[0] for k in ("error", "gap")]
    assert_allclose(found, [misses.abs().sum() / len(s), (s - y).mean()])


def test_a_small_group_is_shown_but_only_blocks_a_pass_if_clearly_beyond():
    large = {"a": (500, 1000), "b": (490, 1000)}
    audit = audit_decisions(**counted(**large, c=(0, 3)), min_ratio=0.8)
    assert (audit.verdict, audit.disparities.value[0]) == ("pass", pytest.approx(0.98))
    shown = figure(audit, "selection_rate")
    assert shown[["n_rows", "status"]].iloc[2].tolist() == [3, "small"]
    assert figure(audit, "impact_ratio").group.tolist() == ["a", "b"]
    for small in [(0, 25), (25, 25)]:
        audit = audit_decisions(**counted(**large, c=small), min_ratio=0.8)
        assert audit.verdict == "undecided"
        assert "turns a pass into undecided" in audit.to_html()
    counts = counted(**large, c=(0, 25))
    assert audit_decisions(**counts, min_ratio=0.8, min_group_size=0).verdict == "fail"
    few = audit_decisions(**counted(a=(5, 10), b=(5, 10)), max_gap=0.9)
    assert few.verdict == "undecided"
    assert "fewer than two groups" in few.to_html()


def test_unknown_groups_are_counted_for_each_attribute():
    given = counted(a=(500, 1000), b=(490, 1000), c=(10, 200))
    race = np.where(
        given["sensitive_features"] == "c", None, given["sensitive_features"]
    )
    groups = pd.DataFrame({"race": race, "sex": ["f", "m"] * 1100})
    audit = audit_decisions(
        given["decisions"], sensitive_features=groups, min_ratio=0.8
    )
    unknown = audit.attribute_rates.query("status == 'unknown'")
    assert unknown[["attribute", "value", "n_rows"]].to_numpy().tolist() == [
        ["race", 0.05, 200],
        ["race × sex", 0.05, 200],
    ]
    assert audit.verdict == "pass"
    assert "unknown for 200 of the rows" in audit.to_html()


def test_a_reference_group_is_compared_with_each_other_in_both_directions():
    given = counted(a=(4300, 10_000), b=(5000, 10_000), c=(5800, 10_000))
    assert audit_decisions(**given, min_ratio=0.8).verdict == "fail"
    audit = audit_decisions(**given, min_ratio=0.8, reference_group="b")
    assert (audit.verdict, audit.disparities.value[0]) == ("pass", pytest.approx(0.86))
    assert "between “a” and “b”" in repr(audit)
    ratios = figure(audit, "impact_ratio")
    assert_allclose(ratios.value, [0.86, 1, 1.16])
    katz = stats.contingency.relative_risk(5800, 10_000, 5000, 10_000)
    assert_allclose(
        ratios.iloc[2][["low", "high"]].astype(float), katz.confidence_interval(), 1e-3
    )
    assert_allclose(figure(audit, "ratio_to_highest").value, [43 / 58, 50 / 58, 1])
    assert (
        audit_decisions(**given, min_ratio=0.8, reference_group="a").verdict == "fail"
    )


@pytest.mark.parametrize("limit", [{"min_ratio": 0.8}, {"max_gap": 0.1}])
@pytest.mark.parametrize("k", [0, 1000])
def test_constant_decisions_never_pass(limit, k):
    given = counted(a=(k, 1000), b=(k, 1000))
    audit = audit_decisions(**given, **limit)
    assert audit.verdict == "undecided"
    assert "the same decision" in repr(audit)
    assert "undefined" in audit.to_html()
    given = counted(a=(k, 1000), b=(k, 1000), c=(1, 2))
    assert audit_decisions(**given, **limit).verdict == "undecided"
    given["decisions"] = np.full(2002, 0.3)
    for threshold in ("median", 0.1):
        tied = audit_decisions(
            **given, threshold=threshold, y_true=[0, 1] * 1001, **limit
        )
        assert tied.verdict == "undecided"


def test_a_single_group_or_row_is_only_described():
    for n in (1, 100):
        audit = audit_decisions(
            np.linspace(0, 1, n),
            threshold=0.5,
            sensitive_features=["a"] * n,
            y_true=np.arange(n) % 2,
        )
        assert audit.verdict is None
        assert "fewer than two groups" in audit.to_html()


def test_scores_of_risk_are_pointed_out(people):
    groups, scores, y = people
    given = {"threshold": "median", "sensitive_features": groups.sex, "y_true": y}
    assert "negate" in repr(audit_decisions(scores, pos_label=0, **given))
    assert "negate" not in repr(audit_decisions(-scores, pos_label=0, **given))


def test_copies_of_a_person_add_no_evidence():
    given = counted(a=(30, 60), b=(29, 60))
    copies = {key: np.repeat(each, 50) for key, each in given.items()}
    assert audit_decisions(**copies, min_ratio=0.8).verdict == "pass"
    person = np.repeat(np.arange(120), 50)
    clustered = audit_decisions(**copies, min_ratio=0.8, groups=person).disparities
    once = audit_decisions(**given, min_ratio=0.8).disparities
    assert_allclose(clustered[ESTIMATE], once[ESTIMATE], atol=0.025)


def test_containers_and_labels_do_not_matter(people):
    groups, scores, y = people
    scores = scores.astype(np.float32)
    plain = audit_decisions(scores >= 0.7, sensitive_features=groups.sex, y_true=y)
    words = np.where(scores >= 0.7, "hire", "reject"), np.where(y, "hire", "reject")
    others = [
        {"decisions": pl.Series(scores), "threshold": 0.7, "y_true": y.tolist()},
        {"decisions": pd.DataFrame(words[0], index=-groups.index), "y_true": words[1]},
    ]
    for given, pos_label in zip(others, [None, "hire"], strict=True):
        sex = pl.DataFrame({"sex": groups.sex.tolist()})
        found = audit_decisions(**given, sensitive_features=sex, pos_label=pos_label)
        pd.testing.assert_frame_equal(found.disparities, plain.disparities)
    median = audit_decisions(scores, threshold="median", sensitive_features=groups.sex)
    assert median.n_selected == (scores > np.median(scores)).sum()
    assert median.verdict is None


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"decisions": np.linspace(0, 1, 80)}, "Set threshold"),
        ({"decisions": ["yes", "no"] * 40}, "Set pos_label"),
        ({"decisions": [1, None] * 40}, "decisions has missing"),
        ({"decisions": [1, np.nan] * 40, "threshold": 0.5}, "finite numbers"),
        ({"decisions": np.eye(80, 2)}, "one value for each person"),
        ({"decisions": []}, "one value for each person"),
        ({"threshold": "mean"}, "threshold"),
        ({"threshold": 0.5, "pos_label": 0}, "negate"),
        ({"y_true": ["good", "bad"] * 40}, "Set pos_label"),
        ({"y_true": ["good"] * 80}, "Set pos_label"),
        ({"y_true": [0, 1]}, "y_true has 2 rows"),
        ({"constraint": "equal_opportunity"}, "Pass y_true"),
        ({"sensitive_features": None}, "no groups"),
        ({"reference_group": "z"}, "reference_group"),
        ({"reference_group": {"sex": "a"}}, "reference_group"),
        ({"reference_group": "a", "min_group_size": 50}, "at least min_group_size"),
        ({"sensitive_proba": np.full((80, 2), 0.6)}, r"sum to 1.*\[0, 1, 2"),
        ({"groups": [0, 1]}, "groups has 2 rows, but decisions"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        audit_decisions(**counted(a=(20, 40), b=(10, 40)) | given)


def test_the_page_has_new_yorks_figures_and_escapes_labels():
    given = counted(**{"<script>": (1234, 4000), "b": (1600, 4000), "c": (1, 7)})
    audit = pickle.loads(pickle.dumps(audit_decisions(**given, min_ratio=0.8)))
    page = audit.to_html(title="<i>")
    for text in ("4,000", "1,234", "40.0%", "0.771", "14.3%", "no legal opinion"):
        assert text in page
    assert "<script>" not in page
    assert "&lt;i&gt;" in page
    assert "<html" not in audit._repr_html_()


def test_probabilities_give_the_range_from_weighted_to_linear():
    sample = clue(np.random.default_rng(0), 0.7, 200_000, link=0.1)
    y, b = sample["decisions"], sample["sensitive_proba"]
    audit = audit_decisions(**sample)
    linear, weighted = np.linalg.lstsq(b, y)[0], y @ b / b.sum(axis=0)
    rates = figure(audit, "selection_rate")
    assert_allclose(rates.value, linear)
    assert_allclose(rates.low, np.minimum(linear, weighted) - 0.004, atol=0.003)
    assert_allclose(rates.high, np.maximum(linear, weighted) + 0.004, atol=0.003)
    assert audit.disparities.low[0] < 0.7 < audit.disparities.high[0]
    assert "same sign" in audit.to_html()


def test_probabilities_that_tell_nothing_decide_nothing():
    for proba in ([0.3, 0.7], [1.0, 0.0], [0.2, 0.3, 0.5]):
        audit = audit_decisions(
            [0, 1] * 5000, sensitive_proba=np.tile(proba, (10_000, 1)), min_ratio=0.8
        )
        assert audit.verdict == "undecided"
        audit.to_html()


def test_a_recorded_attribute_does_not_widen_its_crossing_with_probabilities():
    rng = np.random.default_rng(0)
    sex, b = rng.random(50_000) < 0.5, rng.beta(0.5, 0.5, 50_000)
    audit = audit_decisions(
        rng.random(50_000) < np.where(sex, 0.45, 0.5),
        sensitive_features=sex,
        sensitive_proba=pd.DataFrame({"a": 1 - b, "b": b}),
        min_ratio=0.8,
    )
    assert audit.disparities.verdict.dropna().tolist() == ["pass"] * 3


def test_a_known_subset_corrects_the_probabilities():
    sample = clue(np.random.default_rng(0), 0.7, 100_000, link=-0.3, known=(0.1, 0.1))
    y, b, truth = (
        sample["decisions"],
        sample["sensitive_proba"][:, 1],
        sample["sensitive_features"],
    )
    known = ~np.isnan(truth)
    gamma = min(stats.linregress(b[known], truth[known]).slope, 1)
    top, bottom = (
        gamma * np.mean(b * v) + np.mean(((truth - gamma * b) * v)[known])
        for v in (y, 1)
    )
    audit = audit_decisions(**sample, min_ratio=0.8)
    assert_allclose(figure(audit, "selection_rate").value.iloc[1], top / bottom)
    assert audit.disparities.low[0] < 0.7 < audit.disparities.high[0] < 0.8
    assert "random sample" in audit.assumptions[0]


@pytest.mark.parametrize(
    "name", ["surnames, 2 groups", "clue, link 0.04", "clue, link -0.15, 10% known"]
)
def test_wrong_passes_are_rare_where_the_assumption_holds(name, request):
    if name.startswith("surnames"):
        request.getfixturevalue("real_data")
    assert verdicts(HOLDS[name], 0.799, 10_000, 80)["pass"] <= stats.binom.isf(
        0.01, 80, 0.025
    )
    assert verdicts(HOLDS[name], 1.0, 30_000, 3)["pass"] == 3


def test_opposite_links_pass_wrongly_as_the_page_warns():
    assert verdicts(BROKEN["clue, link -0.15"], 0.799, 20_000, 3)["pass"] == 3


def test_the_score_and_the_outcome_of_a_lone_person_are_withheld(people):
    groups, scores, y = people
    audit = audit_decisions(
        np.r_[0.123456, scores[1:]],
        threshold=0.5,
        y_true=y,
        sensitive_features=["x", *groups.sex[1:]],
    )
    shown = audit.attribute_rates.query("group == 'x'").dropna(subset="value")
    assert shown[["metric", "n_rows"]].to_numpy().tolist() == [["selection_rate", 1]]
    assert "withheld" in audit.to_html()
