"""The interval of a root mean square."""

import numpy as np
import pytest

from sklearn_fairda._utils.intervals import PairedEstimate


def interval(errors):
    blocks = np.square(errors).reshape(50, -1).mean(axis=1)
    means = np.append(blocks.mean(), (blocks.sum() - blocks) / 49)
    return PairedEstimate.of_scale(np.sqrt(means), 0.95).estimate


@pytest.mark.parametrize(
    ("law", "mean", "truth"),
    [("normal", 0, 1), ("lognormal", np.e**0.5, np.sqrt(np.e**2 - np.e))],
)
def test_it_holds_for_short_and_for_long_tails(law, mean, truth):
    samples = getattr(np.random.default_rng(0), law)(size=(1500, 500)) - mean
    held = [low <= truth <= high for _, low, high in map(interval, samples)]
    assert 0.935 < np.mean(held) < 0.975  # a plain jackknife's is 0.92 with long tails


def test_no_errors_and_a_single_error_give_finite_ends():
    assert interval(np.zeros(100)) == (0, 0, 0)
    value, low, high = interval(np.eye(100)[0])
    assert 0 <= low < value < high < np.inf
