"""The hooks of a penalty, and building on the built-in ones."""

import ast
import pickle
from dataclasses import FrozenInstanceError, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from sklearn_fairda import (
    DANNClassifier,
    RegularizedClassifier,
    RegularizedRegressor,
    _neural,
    penalties,
)
from sklearn_fairda.distances import CounterfactualMetric
from sklearn_fairda.exceptions import MissingSideDataWarning
from sklearn_fairda.penalties import Penalty, PenaltyPlan, PenaltySum
from tests.neural.presets import CASES, SMALL, problem

_, X, Y, SIDE = problem(CASES[0])
PAIRS, TARGET = ({key: SIDE[key]} for key in ("X_counterfactual", "X_target"))
GROUPS = {"sensitive_features": X[:, 0]}
METRIC = {"fair_metric": CounterfactualMetric(1)}
PARTS = [("pairs", penalties.CLPPenalty()), ("domains", penalties.VADAPenalty())]
every_built_in = pytest.mark.parametrize(
    ("cls", "params", "side"),
    [
        (penalties.CLPPenalty, {}, PAIRS),
        (penalties.SenSeIPenalty, METRIC, PAIRS),
        (penalties.SenSRPenalty, METRIC | {"attack": "dual", "attack_steps": 2}, PAIRS),
        (penalties.DANNPenalty, {}, GROUPS),
        (penalties.VADAPenalty, {}, TARGET),
        (penalties.WDAPenalty, {"max_points": 16}, GROUPS),
        (penalties.DeepCORALPenalty, {}, TARGET),
        (penalties.DeepJDOTPenalty, {}, TARGET),
        (PenaltySum, {"penalties": PARTS, "weights": [2, 0.5]}, PAIRS | GROUPS),
    ],
)


def fitted(penalty, weight=1.0, **side):
    model = RegularizedClassifier(**SMALL, penalty=penalty, penalty_weight=weight)
    return model.set_params(lr=0.02).fit(X, Y, **side)


class Halved(Penalty):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, model, batch, features, logits):
        return self.inner.total_value(model, batch, features, logits) / 2


@every_built_in
def test_a_subclass_and_a_wrapper_train_as_the_penalty_does(cls, params, side):
    class Subclass(cls):
        def setup(self, model, X):
            self.register_buffer("factor_", torch.tensor(0.5))

        def forward(self, *args):
            value = super().forward(*args)
            return self.factor_ * (
                sum(value.values()) if isinstance(value, dict) else value
            )

    expected = fitted(cls(**params), 0.5, **side).predict_proba(X)
    assert np.abs(fitted(None).predict_proba(X) - expected).max() > 1e-3
    for penalty in (Subclass(**params), Halved(cls(**params))):
        assert_allclose(fitted(penalty, **side).predict_proba(X), expected, atol=1e-5)


def test_the_core_uses_no_private_name_of_a_penalty():
    def private_names(package, kind):
        files = Path(package.__file__).parent.glob("*.py")
        nodes = (n for file in files for n in ast.walk(ast.parse(file.read_text())))
        names = {
            getattr(n, "attr", None) or n.name for n in nodes if isinstance(n, kind)
        }
        return {name for name in names if name[0] == "_" and name[-1] != "_"}

    methods = private_names(penalties, ast.FunctionDef)
    assert methods and not methods & private_names(_neural, ast.Attribute)


class Held(Penalty):
    """Holds a DANN penalty in a way that torch does not see, or makes it late."""

    def __init__(self, how):
        super().__init__()
        self.how = how
        if how != "setup":
            self.held = {"list": list, "modules": nn.ModuleList}[how](
                [penalties.DANNPenalty()]
            )

    def setup(self, model, X):
        if self.how == "setup":
            self.held = [penalties.DANNPenalty()]

    def forward(self, *args):
        return self.held[0](*args)


@pytest.mark.parametrize("how", ["list", "modules", "setup"])
def test_a_held_penalty_is_found_trained_and_resumed(how):
    models = [fitted(each, **GROUPS) for each in (Held(how), penalties.DANNPenalty())]
    held, bare = (
        pickle.loads(pickle.dumps(m)).partial_fit(X, Y, **GROUPS) for m in models
    )
    assert_array_equal(held.predict_proba(X), bare.predict_proba(X))
    with pytest.warns(MissingSideDataWarning, match="without Held"):
        fitted(Held(how))


def test_the_hooks_run_in_their_order_and_the_context_cannot_be_changed():
    calls = []

    class Recording(Penalty):
        def start_training(self, context):
            calls.append("start")
            assert context.classes.tolist() == [0, 1, 2] and context.batch_size == 200
            for array in (context.X, context.y):
                with pytest.raises(ValueError, match="read-only"):
                    array[0] = 0
            with pytest.raises(FrozenInstanceError):
                context.batch_size = 1

        def setup(self, model, X):
            calls.append("setup")

        def plan_training(self, context):
            calls.append("prepare")
            return PenaltyPlan()

        def weight_labels(self, *args):
            calls.append("weights")

        def forward(self, model, batch, features, logits):
            calls.append("forward")
            return 0 * logits.sum()

        def end_epoch(self, context, epoch):
            assert not context.model.training
            calls.append(f"{epoch} of {context.n_epochs}")

    model = RegularizedClassifier(
        penalty=Halved(Recording()), max_epochs=2, batch_size=200
    )
    model.fit(X, Y).partial_fit(X, Y)
    step = ["weights", "forward"]
    first = ["start", "setup", "prepare", *step, "1 of 2", *step, "2 of 2"]
    assert calls == [*first, "prepare", *step, "1 of 1"]


def test_a_stored_model_does_not_hold_the_rows():
    sizes = []
    for repeats in (1, 30):
        model = DANNClassifier(hidden_layer_sizes=(2,), max_epochs=1)
        rows, y = np.tile(X, (repeats, 1)), np.tile(Y, repeats)
        model.fit(rows, y, sensitive_features=rows[:, 0])
        sizes.append(len(pickle.dumps(model)))
    assert sizes[1] < sizes[0] + 3000


class Reweighting(Penalty):
    def weight_labels(self, model, batch, features, logits):
        return 1 + 2 * (batch.y == 2)

    def forward(self, model, batch, features, logits):
        return 0 * logits.sum()


def test_a_penalty_weights_the_label_loss():
    model = fitted(Reweighting()).set_params(lr=1e-12, max_epochs=1, batch_size=200)
    weights = np.linspace(1, 2, 200)
    losses = -model.fit(X, Y, sample_weight=weights).predict_log_proba(X)[range(200), Y]
    expected = np.average(losses * np.where(Y == 2, 3, 1), weights=weights)
    assert model.history_[0, "label_loss"] == pytest.approx(expected, rel=1e-5)


def test_each_penalty_gets_its_own_draws():
    seen = []

    class AlsoByClass(penalties.DeepCORALPenalty):
        def plan_training(self, context):
            plan = super().plan_training(context)
            by_class = [np.flatnonzero(context.y == code) for code in range(3)]
            return replace(plan, draws=[*plan.draws, by_class])

        def forward(self, model, batch, features, logits):
            seen.append(batch.draws_for(self))
            return super().forward(model, batch, features, logits)

    parts = [("first", penalties.DANNPenalty()), ("second", AlsoByClass())]
    model = RegularizedClassifier(**SMALL, penalty=PenaltySum(parts), standardize=False)
    model.fit(X, Y, **GROUPS)
    by_group, by_class = seen[-1]
    assert by_group[:, 0].tolist() == [0] * 128 + [1] * 128
    codes = np.digitize(by_class[:, 0] + by_class[:, 1], [0, 1])
    assert_array_equal(codes, np.repeat([0, 1, 2], 85))


def test_the_users_optimizer_groups_merge_with_the_penaltys():
    def settings(model, part):
        groups = model.net_.optimizer_.param_groups
        (group,) = (g for g in groups if any(p is part for p in g["params"]))
        return group["lr"], group["betas"][0], group["weight_decay"]

    model = DANNClassifier(**SMALL, lr=0.01)
    groups = [("*.bias", {"lr": 0.5}), ("*discriminator_.1.*", {"betas": (0.3, 0.9)})]
    model.set_params(optimizer__param_groups=groups, optimizer__weight_decay=0.2)
    model.fit(X, Y, **TARGET)
    head, ((hidden, _), last) = model.net_.module_.head, model.penalty_.discriminator_
    assert settings(model, head.weight) == (0.01, 0.9, 0.2)
    assert settings(model, head.bias) == (0.5, 0.9, 0.2)
    assert settings(model, hidden.weight) == (0.01, 0.0, 0.2)
    assert settings(model, hidden.bias) == (0.5, 0.0, 0.2)
    assert settings(model, last.weight) == (0.01, 0.3, 0.2)


class Uncorrelated(Penalty):
    requires = ("sensitive_values",)

    def forward(self, model, batch, features, logits):
        assert torch.equal(batch.sensitive_values[:, 0], batch.X[:, 1] * 8)
        assert batch.sensitive_features.dtype == torch.int64
        return (logits[:, 0] * (batch.X[:, 1] - batch.X[:, 1].mean())).mean().square()


def test_a_penalty_gets_the_values_of_a_quantity():
    age, sex = 8 * X[:, 1], np.where(X[:, 0], "f", "m")
    model = RegularizedRegressor(**SMALL, penalty=Uncorrelated(), standardize=False)
    for given in (age, pd.DataFrame({"sex": sex, "age": age})):
        assert model.fit(X, Y, sensitive_features=given).history_[-1, "penalty"] > 0
    with pytest.raises(
        ValueError, match="no column of sensitive_features holds numbers"
    ):
        model.fit(X, Y, sensitive_features=sex)
