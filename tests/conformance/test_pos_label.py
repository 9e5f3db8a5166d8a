"""One rule for the favourable label: whatever depends on it asks, and none guesses."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, RidgeClassifier

from sklearn_fairda import (
    GroupFairClassifier,
    StableFairLogisticRegression,
    StableFairRidgeClassifier,
    StableFairSVC,
    metrics,
)
from sklearn_fairda.audit import compare_models
from sklearn_fairda.stability import stability_path

pytestmark = pytest.mark.filterwarnings("error:.*pos_label")


def applicants(n_rows):
    """15% are approved. One group's approvals are easy to predict, the other's hard."""
    rng, group = np.random.default_rng(0), np.arange(n_rows) % 2
    approved = rng.random(n_rows) < 0.15
    clue = approved * np.where(group == 0, 4.0, 1.0) + rng.normal(size=n_rows)
    return np.column_stack([clue, group]), approved, group


X, APPROVED, GROUP = applicants(400)
GROUPS = {"sensitive_features": GROUP}


def coded(favourable, other, approved=APPROVED):
    return np.where(approved, favourable, other)


# Each of these takes y and options, and returns a figure and the label that it names.
def of_estimator(make, y, **options):
    model = make(**options).fit(X, y, **GROUPS)
    return model.gap_, model.pos_label_


def of_metric(metric, y, **options):
    said = LogisticRegression().fit(X, y).predict(X)
    is_overlapping = metric is metrics.group_true_negative_rate
    groups = {"membership": GROUP} if is_overlapping else GROUPS
    return metric(y, said, **groups, **options), None


def of_scorer(make, y, **options):
    scorer = make(sensitive_columns=[1], **options)
    return scorer(LogisticRegression().fit(X, y), X, y), None


def of_path(y, constraint="demographic_parity", **options):
    options |= {"criterion": constraint, "alphas": [1], "n_fits": 2, "random_state": 0}
    path = stability_path(RidgeClassifier(), X, y, **GROUPS, **options)
    return None, path.pos_label


def compared(X, y, **options):
    models = {"plain": LogisticRegression()}
    return compare_models(models, X, y, cv=2, scoring={}, verbose=False, **options)


def of_report(y, **options):
    return None, compared(X, y, **GROUPS, **options).pos_label


MACHINES = [StableFairSVC, StableFairLogisticRegression, StableFairRidgeClassifier]
wrapper = partial(GroupFairClassifier, LogisticRegression(), cv=2)
ESTIMATORS = {
    **{cls.__name__: partial(cls, kernel="linear", alpha=0.01) for cls in MACHINES},
    "GroupFairClassifier": wrapper,
}
LIMITED = {name: partial(of_estimator, make) for name, make in ESTIMATORS.items()}
LIMITED["compare_models"] = of_report
GAPS = {
    **LIMITED,
    "stability_path": of_path,
    "group_gap": partial(of_metric, metrics.group_gap),
    "gap scorer": partial(of_scorer, metrics.make_group_gap_scorer),
}
ONE_SIDED = {
    "group_ratio": partial(of_metric, metrics.group_ratio),
    "ratio scorer": partial(of_scorer, metrics.make_group_ratio_scorer),
    "true negatives": partial(of_metric, metrics.group_true_negative_rate),
    "true negatives scorer": partial(
        of_scorer, metrics.make_group_true_negative_rate_scorer
    ),
    "selection_rate": partial(of_estimator, wrapper, selection_rate=0.1),
    **{f"{k} min_ratio": partial(run, min_ratio=0.8) for k, run in LIMITED.items()},
    **{
        f"{name} {constraint}": partial(run, constraint=constraint)
        for name, run in GAPS.items()
        for constraint in ("equal_opportunity", "false_positive_rate")
        if name != "GroupFairClassifier" or constraint == "equal_opportunity"
    },
}


@pytest.mark.parametrize("name", ONE_SIDED)
def test_what_depends_on_the_favourable_label_asks_for_it(name):
    for y, classes in [
        (coded("approve", "reject"), r"\['approve', 'reject'\]"),
        (coded(1, 2), r"\[1, 2\]"),
    ]:
        for wrong in (None, "aprove"):
            with pytest.raises(ValueError, match=f"^Set pos_label .*{classes}"):
                ONE_SIDED[name](y, pos_label=wrong)


@pytest.mark.parametrize("name", ONE_SIDED)
def test_a_named_label_acts_as_1_does(name):
    run = ONE_SIDED[name]
    expected, label = run(coded(1, 0))
    names_it = not ("scorer" in name or name.startswith(("group_", "true ")))
    assert label == 1 or not names_it
    for y, given, favourable in [
        (coded("select", "reject"), "select", "select"),
        (coded(1, -1), None, 1),
        (APPROVED, None, True),
    ]:
        figure, label = run(y, pos_label=given)
        assert figure == expected
        assert label == favourable or not names_it


@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds"])
@pytest.mark.parametrize("name", GAPS)
def test_a_gap_that_is_the_same_for_both_labels_needs_neither(name, constraint):
    run, y = partial(GAPS[name], constraint=constraint), coded("approve", "reject")
    figure, label = run(y)
    assert label is None
    assert figure == pytest.approx(run(y, pos_label="approve")[0])


@pytest.mark.parametrize("metric", [metrics.group_gap, metrics.group_ratio])
def test_an_error_rate_needs_no_label(metric):
    run = partial(of_metric, metric, constraint="error_rate")
    assert run(coded("approve", "reject")) == run(coded(1, 0))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_no_ratio_is_reported_for_a_guessed_label(name):
    model = ESTIMATORS[name]().fit(X, coded("approve", "reject"), **GROUPS)
    assert np.isnan(model.ratio_) and np.isfinite(model.gap_)


@pytest.mark.parametrize("name", LIMITED)
def test_of_more_classes_each_is_limited_unless_one_is_named(name):
    y = coded("approve", np.where(X[:, 0] > 0, "refer", "reject"))
    assert LIMITED[name](y, min_ratio=0.5)[1] is None
    assert LIMITED[name](y, min_ratio=0.5, pos_label="refer")[1] == "refer"


def test_equal_opportunity_for_the_wrong_label_is_no_pass():
    # The true gap for "reject" is about 0.037, and a pass must hold for every fit. With
    # 6,000 rows one fold's model truly has 0.047, which is too near the limit to tell.
    X, approved, group = applicants(20_000)
    y = coded("approve", "reject", approved)
    limit = {"constraint": "equal_opportunity", "max_gap": 0.05}
    run = partial(compared, X, y, sensitive_features=group, **limit)
    with pytest.raises(ValueError, match="Set pos_label"):
        run()
    assert run(pos_label="reject").verdicts == {"plain": "pass"}
    assert run(pos_label="approve").verdicts == {"plain": "fail"}


def test_a_selection_rate_is_that_of_the_favourable_label():
    y = coded("approve", "reject")
    with pytest.raises(ValueError, match="Set pos_label"):
        wrapper(selection_rate=0.1).fit(X, y, **GROUPS)
    model = wrapper(selection_rate=0.1, pos_label="approve").fit(X, y, **GROUPS)
    assert_allclose(np.mean(model.predict(X) == "approve"), 0.1, atol=0.03)
