"""The suite draws the same random numbers in every run."""

import numpy as np

from sklearn_fairda._utils.randomness import own_generator
from tests.conftest import reseed


def test_generators_without_a_seed_differ_but_repeat_in_each_test():
    def draws():
        return [own_generator(None).rand(), own_generator(None).rand()]

    first = [*draws(), np.random.default_rng().random()]
    reseed()
    assert first == [*draws(), np.random.default_rng().random()]
    assert first[0] != first[1]
