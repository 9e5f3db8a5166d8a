from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from sklearn_fairda import GLIFRegressor, LaplacianFairRegressor
from sklearn_fairda._utils import memory
from sklearn_fairda.bounds import (
    extrapolation_map,
    generalization_bound,
    inductive_bound,
    transductive_bound,
)
from sklearn_fairda.distances import SubspaceMetric

from . import reference
from .reference import shifted

X, y, X_target = shifted()
NODES = np.vstack([X, X_target])
RIDGE = Ridge().fit(X, y)
PAPER = {
    "n_neighbors": None,
    "graph_gamma": 0.3,
    "normalize_graph": False,
    "standardize": False,
}
ONES = PAPER | {"graph_gamma": 0}
ON_A_GRAPH = [transductive_bound, inductive_bound]


def truth(rows):
    return 3 + np.sin(2 * rows[:, 0]) + rows[:, -1]


def as_model(function):
    return SimpleNamespace(predict=function)


def mse(model, function, rows):
    return np.mean((model.predict(rows) - function(rows)) ** 2)


@pytest.mark.parametrize("n_neighbors", [None, 4])
def test_extrapolation_map_is_the_harmonic_extension(n_neighbors):
    graph = {"graph_gamma": 0.3, "n_neighbors": n_neighbors}
    L = reference.laplacian(reference.weights(NODES, **graph))
    H = extrapolation_map(X, X_target, **graph, standardize=False)
    assert_allclose(H, -np.linalg.inv(L[20:, 20:]) @ L[20:, :20], atol=1e-12)
    assert H.min() >= 0
    assert_allclose(H.sum(axis=1), 1)


def test_transductive_bound_equals_its_definition():
    model = LaplacianFairRegressor(penalty_weight=2, **PAPER).fit(X, y)
    L = reference.laplacian(reference.weights(NODES, graph_gamma=0.3))
    H = -np.linalg.inv(L[20:, 20:]) @ L[20:, :20]
    mu, largest = np.linalg.eigvalsh(L[20:, 20:])[0], np.linalg.eigvalsh(L)[-1]
    C, both = 32**2 / (12 * mu), np.array([model.predict(NODES), truth(NODES)])
    R = np.array([f @ L @ f / 32**2 for f in both])
    gaps = [np.linalg.norm(f[20:] - H @ f[:20]) / np.sqrt(12) for f in both]
    E_S, gain = mse(model, truth, X), np.linalg.norm(H, 2) * np.sqrt(20 / 12)
    alpha = 3 * max(20 / 12 * (largest / mu - 1), C / 2)

    bound = transductive_bound(model, X, y, X_target, true_function=truth)
    assert_allclose([*bound.terms.values()], [gain * np.sqrt(E_S), *gaps])
    assert_allclose(bound.value, sum(bound.terms.values()) ** 2)
    assert_allclose(
        [bound.details["roughness_bound"], bound.details["objective_bound"]],
        [
            (gain * np.sqrt(E_S) + np.sqrt(C * R).sum()) ** 2,
            alpha * (E_S + 2 * R[0]) + 3 * C * R[1],
        ],
    )
    assert (bound.measured, bound.assumed) == (tuple(bound.terms), ())

    bound = transductive_bound(model, X, y, X_target, assumed_roughness=0.2)
    source = gain * np.sqrt(np.mean((model.predict(X) - y) ** 2))
    assert_allclose([*bound.terms.values()], [source, gaps[0], np.sqrt(C * 0.2)])
    assert bound.measured == ("source_error", "model_roughness")
    assert bound.assumed == ("true_roughness",)
    assert str(bound).endswith("assumed")


@pytest.mark.parametrize("n_neighbors", [None, 4])
def test_inductive_bound_equals_its_definition(n_neighbors):
    W = reference.weights(NODES, graph_gamma=0.3, n_source=20, n_neighbors=n_neighbors)
    W = W[:20, 20:]
    R = [
        np.mean(W * np.subtract.outer(f(X), f(X_target)) ** 2) / 2
        for f in (RIDGE.predict, truth)
    ]
    squares = [W.mean(axis=1).max() * mse(RIDGE, truth, X), 2 * R[0], 2 * R[1]]
    graph = PAPER | {"n_neighbors": n_neighbors}
    bound = inductive_bound(RIDGE, X, y, X_target, true_function=truth, **graph)
    assert_allclose([*bound.terms.values()], np.sqrt(squares / W.mean(axis=0).min()))


def test_the_bounds_are_attained():
    source, target = np.zeros((20, 1)), np.ones((20, 1))
    zero, step = as_model(lambda rows: 0 * rows), np.ravel
    bound = transductive_bound(zero, source, None, target, true_function=step, **ONES)
    assert_allclose([bound.value, bound.details["roughness_bound"]], 1)

    model = as_model(lambda rows: 1 + rows)  # f = (1, 2) and f0 = (0, -1)
    pair = (model, source[:1], None, target[:1])
    for bound in (
        inductive_bound(*pair, true_function=np.negative, **ONES),
        transductive_bound(*pair, true_function=np.negative, **ONES),
        generalization_bound(*pair, true_function=np.negative),
    ):
        assert bound.value == pytest.approx(9)


@settings(max_examples=100)
@given(
    seed=st.integers(0, 2**31),
    sizes=st.tuples(st.integers(2, 40), st.integers(1, 40)),
    n_outputs=st.integers(1, 2),
    estimator=st.sampled_from(
        [
            LaplacianFairRegressor(),
            LaplacianFairRegressor(kernel="rbf", penalty_weight=0.01),
            LaplacianFairRegressor(kernel="rbf", penalty_weight=30, edges="cross"),
            GLIFRegressor(DecisionTreeRegressor(random_state=0)),
        ]
    ),
    graph=st.fixed_dictionaries(
        {
            "n_neighbors": st.sampled_from([None, 2, 10]),
            "graph_gamma": st.sampled_from(["scale", 0, 0.1, 3]),
            "normalize_graph": st.booleans(),
        }
    ),
)
def test_no_bound_is_violated(seed, sizes, n_outputs, estimator, graph):
    rng = np.random.default_rng(seed)
    source = rng.normal(size=(sizes[0], 2))
    target = rng.normal(rng.uniform(0, 2), size=(sizes[1], 2))
    moved = source + rng.normal(rng.normal(size=2), rng.uniform(), size=source.shape)
    frequencies = rng.normal(size=(2, n_outputs))

    def wave(rows):
        return np.sin(rows @ frequencies).squeeze(axis=1 if n_outputs == 1 else ())

    labels = rng.normal(wave(source), 0.2)
    model = estimator.fit(source, labels, X_target=target)
    for function, rows, options in [
        (generalization_bound, moved, {}),
        (inductive_bound, target, graph),
        (transductive_bound, target, graph),
    ]:
        known = function(model, source, labels, rows, true_function=wave, **options)
        options = {"assumed_roughness": known.details["R_true"], **options}
        assumed = function(model, source, wave(source), rows, **options)
        looser = [known.details.get(f"{n}_bound") for n in ("roughness", "objective")]
        chain = [mse(model, wave, rows), known.value, assumed.value]
        chain = np.array([*chain, *filter(None, looser)])
        assert (chain[:-1] <= chain[1:] * (1 + 1e-7)).all()


@pytest.mark.parametrize("function", ON_A_GRAPH)
@pytest.mark.parametrize(
    "graph", [{"radius": 5}, {"radius": 5, "n_neighbors": None}, PAPER]
)
def test_a_disconnected_graph_gives_infinity_and_the_reason(function, graph):
    target = np.vstack([X_target, X_target[:2] + 100])
    bound = function(RIDGE, X, y, target, assumed_roughness=0, **graph)
    assert bound.value == np.inf
    assert "2 of the 14 target rows" in bound.reason
    assert "position 12" in str(bound)
    with pytest.raises(ValueError, match="no path to a source row"):
        extrapolation_map(X, target, **graph)


def test_weak_links_are_used_unless_rounding_loses_them():
    def bound(far):
        target = np.vstack([X_target, far + 10])
        result = transductive_bound(RIDGE, X, y, target, true_function=truth, **PAPER)
        assert result.value >= mse(RIDGE, truth, target)
        return result

    assert 0 < bound(X_target[:1]).details["mu"] < 1e-20
    assert "lost in rounding" in bound(X_target).reason


def test_the_worst_of_several_maps_counts():
    near, far = (
        generalization_bound(RIDGE, X, y, X + shift, assumed_roughness=0.04)
        for shift in (0.1, 1)
    )
    assert far.terms["model_roughness"] == pytest.approx(abs(RIDGE.coef_.sum()))
    assert far.terms["true_roughness"] == pytest.approx(0.2)
    both = generalization_bound(RIDGE, X, y, (X + 0.1, X + 1), assumed_roughness=0.04)
    assert both == far != near


@pytest.mark.parametrize("function", ON_A_GRAPH)
def test_the_graph_is_the_estimators_own_unless_given(function):
    def value(model, rows=X, target=X_target, **graph):
        return function(model, rows, y, target, assumed_roughness=0.1, **graph).value

    own = {"fair_metric": SubspaceMetric([[0, 1, 0]]), "n_neighbors": 5}
    model = LaplacianFairRegressor(**own).fit(X, y)
    bare = as_model(model.predict)
    assert value(model) == value(bare, **own)
    assert value(model) != value(model, fair_metric=None)
    assert value(model, n_neighbors=7) == value(bare, **own | {"n_neighbors": 7})

    neighbours = KNeighborsRegressor(2).fit(X, y)
    assert value(neighbours) == value(as_model(neighbours.predict))

    pipeline = make_pipeline(StandardScaler(), LaplacianFairRegressor(**own))
    search = GridSearchCV(pipeline, {}, cv=2).fit(X, y)
    scale, last = search.best_estimator_
    expected = value(last, scale.transform(X), scale.transform(X_target))
    assert value(search) == value(FrozenEstimator(search.best_estimator_)) == expected
    assert value(search, **own) == value(as_model(search.predict), **own)


@pytest.mark.parametrize("function", [*ON_A_GRAPH, generalization_bound])
def test_a_pipeline_on_a_raw_frame(function):
    frame = pd.DataFrame({"x": X[:, 0], "job": np.where(X[:, 2] > 0, "a", "b")})
    encode = make_column_transformer(
        (OneHotEncoder(), ["job"]), remainder="passthrough"
    )
    model = make_pipeline(encode, Ridge()).fit(frame, y)
    target = frame.assign(x=frame["x"] + 0.5)
    bound = function(model, frame, None, target, true_function=lambda rows: rows["x"])
    assert mse(model, lambda rows: rows["x"], target) <= bound.value < np.inf


@pytest.mark.parametrize("function", [*ON_A_GRAPH, generalization_bound])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"assumed_roughness": None}, "exactly one of"),
        ({"true_function": truth}, "exactly one of"),
        ({"assumed_roughness": -1}, "assumed_roughness must be"),
        ({"y": y[:3]}, "y has 3 rows, but X has 20"),
        ({"y": None}, "y is needed"),
        ({"y": X}, "1 output.*y has 3"),
        ({"estimator": LogisticRegression()}, "fitted regressor"),
        ({"estimator": Ridge()}, "not fitted"),
        ({"other": None}, "X_t.* is None"),
        ({"other": X[:, :2]}, r"predict\(X_t"),
    ],
)
def test_bad_arguments(function, arguments, message):
    defaults = {"estimator": RIDGE, "X": X, "y": y, "other": X, "assumed_roughness": 1}
    arguments = defaults | arguments
    first = [arguments.pop(name) for name in ("estimator", "X", "y", "other")]
    with pytest.raises(ValueError, match=message):
        function(*first, **arguments)


def test_misspelt_graph_parameters_and_unpaired_rows_are_refused():
    with pytest.raises(TypeError, match="neighbours"):
        inductive_bound(RIDGE, X, y, X_target, assumed_roughness=1, neighbours=3)
    with pytest.raises(ValueError, match="X_transported has 12 rows, but X has 20"):
        generalization_bound(RIDGE, X, y, X_target, assumed_roughness=1)


def test_too_many_target_rows_are_refused(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 2**27)
    target = shifted(n_target=5000)[2]
    with pytest.raises(MemoryError, match="5000 target rows.*inductive_bound"):
        transductive_bound(RIDGE, X, y, target, assumed_roughness=1)
    assert inductive_bound(RIDGE, X, y, target, assumed_roughness=1).value < np.inf
