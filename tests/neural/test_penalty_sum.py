import numpy as np
import pytest
import torch
from sklearn import clone
from sklearn.model_selection import GridSearchCV

from sklearn_fairda import RegularizedClassifier
from sklearn_fairda.exceptions import MissingSideDataWarning
from sklearn_fairda.penalties import (
    CLPPenalty,
    DANNPenalty,
    Penalty,
    PenaltySum,
    SenSeIPenalty,
)
from tests.neural.presets import CASES, SMALL, problem

_, X, Y, SIDE = problem(CASES[0])


class Towards(Penalty):
    """Pulls a parameter of its own to ``goal``."""

    def __init__(self, *, goal=1.0):
        super().__init__()
        self.goal = goal

    def setup(self, model, X):
        self.position_ = torch.nn.Parameter(torch.zeros(()))

    def forward(self, model, batch, features, logits):
        return (self.position_ - self.goal).square()


def test_the_loss_is_the_weighted_sum_and_each_part_is_recorded():
    inner = PenaltySum([("own", Towards()), ("attack", SenSeIPenalty())], {"own": 4})
    penalty = PenaltySum([("pairs", CLPPenalty()), ("inner", inner)], weights=[3, 0.5])
    model = RegularizedClassifier(**SMALL, penalty=penalty, penalty_weight=2)
    row = model.fit(X, Y, X_counterfactual=SIDE["X_counterfactual"]).history_[-1]
    parts = 3 * row["penalty_pairs"] + 2 * row["penalty_inner_own"]
    parts += 0.5 * row["penalty_inner_attack"]
    assert row["train_loss"] == pytest.approx(row["label_loss"] + 2 * parts, rel=1e-5)
    assert model.penalty_.get_params()["inner__own"].position_ > 0
    assert not hasattr(inner.penalties[0][1], "position_")


def test_parts_and_weights_are_tunable_by_name():
    penalty = PenaltySum([("a", Towards()), ("b", Towards())])
    grid = {
        "penalty__a__goal": [-2.0],
        "penalty__b": [CLPPenalty()],
        "penalty__weights__b": [0.0, 50.0],
    }
    search = GridSearchCV(RegularizedClassifier(**SMALL, penalty=penalty), grid, cv=2)
    search.fit(X, Y, X_counterfactual=SIDE["X_counterfactual"])
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.best_estimator_.penalty_.get_params()["a"].position_ < 0
    assert clone(penalty).get_params()["a__goal"] == 1


def test_a_part_without_its_side_data_is_left_out_alone():
    penalty = PenaltySum([("pairs", CLPPenalty()), ("domains", DANNPenalty())])
    with pytest.warns(MissingSideDataWarning, match="X_counterfactual.*CLPPenalty"):
        model = RegularizedClassifier(**SMALL, penalty=penalty).fit(X, Y, X_target=X)
    assert [key for key in model.history_[0] if "penalty" in key] == ["penalty_domains"]


class NotANumber(Penalty):
    def forward(self, model, batch, features, logits):
        return logits.sum() * np.nan


class PerRow(Penalty):
    def forward(self, model, batch, features, logits):
        return logits[:, 0]


@pytest.mark.parametrize(
    ("penalty", "message"),
    [
        (PenaltySum([("mine", NotANumber())]), "epoch 1: the term 'penalty_mine'"),
        (PerRow(), "PerRow.forward must return a scalar"),
        (PenaltySum([("a", Towards()), ("a", Towards())]), "distinct names"),
        (PenaltySum([("a", Towards())], weights=[1, 2]), "weights must be"),
        (PenaltySum([("a", Towards())], weights={"a": -1}), r"weights\['a'\]"),
        (Towards, "penalty must be None or an instance"),
    ],
)
def test_faulty_penalties_are_named(penalty, message):
    with pytest.raises(ValueError, match=message):
        RegularizedClassifier(**SMALL, penalty=penalty).fit(X, Y)
