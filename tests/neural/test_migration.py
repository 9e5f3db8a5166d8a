"""A network that 0.1.0 stored has the attributes that are documented today."""

import joblib
import numpy as np
import pytest

from tests.stored.store import FOLDER

pytest.importorskip("sklearn", minversion="1.9")  # its own pickles do not go back


def stored(name):
    return joblib.load(FOLDER / "0.1.0" / f"{name}.joblib")


def test_it_had_no_automatic_weight_decay():
    assert stored("DANNClassifier")["model"].weight_decay_ == 0
    assert stored("networks/module")["model"].weight_decay_ is None  # not Adam


def test_the_longest_move_is_twice_the_radius_of_its_rows():
    file = stored("SenSeIClassifier")
    radius = np.sqrt(file["X"].var(axis=0).sum())
    assert file["model"].penalty_.max_move_ == pytest.approx(2 * radius)
