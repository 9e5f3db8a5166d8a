"""Variants are scored in blocks: the same figures, in memory that stays bounded."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB

from sklearn_fairda.counterfactuals import ColumnSwap
from sklearn_fairda.metrics import counterfactual_gap, prediction_consistency
from tests.audit.report.test_compare import PLAIN, compare, figures, people

CAP = 128 * 2**20


def comparison(model, X, swap, y):
    halves = np.arange(len(y)) % 10 == 0
    compare(
        {"model": model},
        X,
        y,
        X_counterfactual=swap,
        cv=[(halves, ~halves)],
        scoring=[],
    )


@pytest.mark.parametrize(
    "tool", [prediction_consistency, counterfactual_gap, comparison]
)
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_classes"), [(10_000, 80, 2), (1200, 2, 400)]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_memory_stays_far_below_that_of_all_variants(
    tool, n_rows, n_columns, n_classes
):
    rng = np.random.default_rng(0)
    X, y = rng.random((n_rows, n_columns)), rng.integers(n_classes, size=n_rows)
    X[:, 0] = np.arange(n_rows) % 70
    assert 8 * n_rows * 69 * max(n_columns, n_classes) > 1.9 * CAP
    model = MultinomialNB().fit(X, y)
    tracemalloc.start()
    try:
        tool(model, X, ColumnSwap([0]), *[y] * (tool is comparison))
        assert tracemalloc.get_traced_memory()[1] < CAP
    finally:
        tracemalloc.stop()


def test_blocks_that_cut_through_a_rows_variants_change_no_figure(monkeypatch):
    def measure():
        report = compare(PLAIN, X, y, X_counterfactual=swap, scoring=[], max_flips=20)
        scores = [
            f(model, X, swap) for f in (prediction_consistency, counterfactual_gap)
        ]
        return figures(report), scores, report.flips

    X, y = people()
    X[:, 1] = X[:, 1].round()
    model, swap = LogisticRegression().fit(X, y), ColumnSwap([0, 1])
    whole = measure()
    monkeypatch.setattr("sklearn_fairda.metrics._variants._MOST_SCORES", 16 * 37)
    cut = measure()
    assert_allclose(cut[0], whole[0])
    assert_allclose(cut[1], whole[1])
    assert_array_equal(cut[2], whole[2])
