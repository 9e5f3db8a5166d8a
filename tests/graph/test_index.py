"""The approximate neighbour search, against all pairwise distances."""

import copy
import pickle
import subprocess
import sys
from dataclasses import replace

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

from sklearn_fairda import GLIFRegressor, LaplacianFairRegressor, glif_smooth
from sklearn_fairda._graph.similarity import hnsw, index, recall
from sklearn_fairda._graph.similarity.graph import EdgeRule, build_graph
from sklearn_fairda.bounds import transductive_bound
from sklearn_fairda.distances import SubspaceMetric
from sklearn_fairda.distances._fitting import geometry_of

pytest_plugins = ["tests.gpu.device"]
pytestmark = pytest.mark.filterwarnings("error:The approximate neighbour index")

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2500, 12)), RNG.normal(size=(2200, 12))
Y = np.sin(X[:, 0]) + X[:, 1]
CENTRES = 50 * NEW[RNG.integers(40, size=len(X))]
CLOUDS = {
    "gaussian": X,
    "far from 0": X + 1e9,
    "huge": X * 1e100,
    "tiny": X * 1e-60,
    "unequal scales": X * np.logspace(0, 6, 12),
    "heavy tails": np.exp(3 * X),
    "an outlier": np.vstack([np.full(12, 1e100), X]),
    "clusters": X + CENTRES,
    "clusters too tight for float32": 1e-7 * X + CENTRES,
    "ties": (X > 0.5).astype(float),
    "repeats": X[RNG.integers(600, size=len(X))],
    "many repeats": X[RNG.integers(30, size=len(X))],
    "three points": X[RNG.integers(3, size=len(X))],
    "one point": np.ones_like(X),
    "float32": X.astype(np.float32),
    "by columns": np.asfortranarray(X),
}


def true_recall(squares, positions, queries, nodes):
    """Checks the distances too. A neighbour that ties with the last one counts."""
    truth = cdist(queries, nodes, "sqeuclidean")
    assert_allclose(squares, np.take_along_axis(truth, positions, 1), rtol=1e-12)
    assert (np.diff(squares) >= 0).all() and np.diff(np.sort(positions)).all()
    last = np.partition(truth, squares.shape[1] - 1)[:, [squares.shape[1] - 1]]
    return np.mean(squares <= last * (1 + 1e-9))


def check_own_and_new_rows(rows):
    nodes, new = rows[:-200], rows[-200:]
    found, stated = recall.fit_index(nodes, nodes, 11, "approximate", "cpu")
    squares, positions = found.nearest(nodes, nodes, 11)
    own = true_recall(squares[:400], positions[:400], nodes[:400], nodes)
    assert own > 0.9 and stated == pytest.approx(own, abs=0.03)
    found = replace(found, effort=recall.NEW_ROW_EFFORT * found.effort)
    assert true_recall(*found.nearest(new, nodes, 10), new, nodes) > 0.9


@pytest.mark.parametrize("cloud", CLOUDS)
def test_the_index_finds_most_neighbours_at_their_exact_distances(cloud):
    check_own_and_new_rows(CLOUDS[cloud])


def test_a_one_hot_table_that_is_repeated_keeps_its_recall(real_data):
    rows = real_data.adult()[0].to_numpy()[:3000]
    check_own_and_new_rows(np.random.default_rng(0).permutation(np.tile(rows, (4, 1))))


@pytest.mark.parametrize("shift", [1, 3, 1e3, 1e60])
def test_rows_far_from_the_nodes_keep_their_recall(shift):
    nodes = (
        GLIFRegressor(Ridge(), neighbor_search="approximate").fit(X, Y)._smoothed.nodes
    )
    new = NEW[:200] + shift
    assert true_recall(*nodes.index.nearest(new, X, 10), new, X) > 0.9


def test_a_row_whose_search_reaches_too_few_points_gets_the_exact_search():
    import voyager

    class Stranded:
        def __init__(self, real):
            self.real = real

        def query(self, vectors, *arguments):
            if (vectors[:, 0] > 0.2).any():
                raise voyager.RecallError
            return self.real.query(vectors, *arguments)

    found, new = recall.fit_index(X, X, 11, "approximate", "cpu")[0], NEW[:50]
    found.hnsw._index = Stranded(found.hnsw._index)
    stranded = found.hnsw._vectors(new)[:, 0] > 0.2
    assert 0 < stranded.sum() < 50
    positions = found.nearest(new, X, 10)[1]
    assert_array_equal(positions[stranded], cdist(new[stranded], X).argsort()[:, :10])


@pytest.mark.parametrize(
    ("rule", "arguments"),
    [
        (EdgeRule(), {}),
        (EdgeRule(60), {}),
        (EdgeRule(radius=2.5), {}),
        (EdgeRule(), {"n_source": 1500}),
        (EdgeRule(), {"mass": 1.0 + np.arange(len(X)) % 3}),
    ],
)
def test_the_graph_has_most_of_the_exact_edges_with_their_weights(rule, arguments):
    rows = sparse.csr_array(X + 0.5 * (np.arange(len(X)) >= 1500)[:, np.newaxis])
    geometry = geometry_of(SubspaceMetric(np.eye(12)[:1]).fit(X))
    rule = replace(rule, graph_gamma=0.1)
    exact = build_graph(rows, geometry, rule, **arguments)[1]
    nodes, ours = build_graph(rows, geometry, rule, search="approximate", **arguments)
    shared = exact.multiply(ours).nonzero()
    assert len(shared[0]) > 0.9 * exact.nnz and 0.9 < nodes.recall <= 1
    assert_allclose(ours[shared], exact[shared])
    assert not ours.diagonal().any()


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(recall, "MOST_EXACT_ROWS", 1000)


@pytest.mark.parametrize(
    ("shape", "parameters", "search"),
    [
        ((1001, 7), {}, "approximate"),
        ((1000, 7), {}, "exact"),
        ((1001, 6), {}, "exact"),
        ((1001, 7), {"neighbor_search": "exact"}, "exact"),
        ((1001, 7), {"n_neighbors": None, "radius": 1.5}, "exact"),
        ((5, 2), {"neighbor_search": "approximate"}, "approximate"),
    ],
)
@pytest.mark.parametrize("model", [GLIFRegressor(Ridge()), LaplacianFairRegressor()])
def test_which_search_a_fit_uses(low_limit, model, shape, parameters, search):
    model = clone(model).set_params(**parameters)
    model.fit(X[: shape[0], : shape[1]], Y[: shape[0]])
    assert model.neighbor_search_ == search
    assert 0.9 < model.neighbor_recall_ <= 1


def test_a_small_target_is_searched_exactly_for_cross_edges(low_limit):
    model = LaplacianFairRegressor(edges="cross")
    assert model.fit(X, Y, X_target=NEW[:1000]).neighbor_search_ == "exact"
    assert model.fit(X, Y, X_target=NEW[:1001]).neighbor_search_ == "approximate"


def test_a_gpu_searches_exactly_unless_the_index_is_asked_for(low_limit, gpu):
    model = GLIFRegressor(Ridge(), device="cuda")
    assert model.fit(X[:1001], Y[:1001]).neighbor_search_ == "exact"
    with pytest.warns(UserWarning, match="runs on the CPU"):
        model.set_params(neighbor_search="approximate").fit(X[:200], Y[:200])
    assert model.neighbor_search_ == "approximate"


def test_a_bound_uses_the_exact_graph_whatever_the_model_used(low_limit, monkeypatch):
    model = LaplacianFairRegressor(neighbor_search="approximate").fit(X, Y)
    monkeypatch.setattr(recall, "_tune", None)
    bound = transductive_bound(model, X[:1000], Y[:1000], NEW[:50], assumed_roughness=1)
    assert np.isfinite(bound.value)


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="neighbor_search must be"):
        glif_smooth(Y, X, neighbor_search="hnsw")
    with pytest.raises(ValueError, match="needs n_neighbors"):
        glif_smooth(Y, X, neighbor_search="approximate", n_neighbors=None)


def test_a_poor_recall_is_measured_and_never_silent(low_limit, monkeypatch):
    monkeypatch.setattr(hnsw, "_LINKS", 3)
    rows = np.random.default_rng(0).normal(size=(1500, 64))
    with pytest.warns(UserWarning, match="finds only .* uses the exact search"):
        smoothed = glif_smooth(rows[:, 0], rows)
    assert_array_equal(smoothed, glif_smooth(rows[:, 0], rows, neighbor_search="exact"))

    model = GLIFRegressor(Ridge(), neighbor_search="approximate")
    with pytest.warns(UserWarning, match="finds only .* not joined"):
        model.fit(rows, rows[:, 0])
    with pytest.warns(UserWarning, match="finds only"):
        found = recall.fit_index(rows, rows, 11, "approximate", "cpu")[0]
    truth = cdist(rows, rows).argsort()[:, 1:11]
    pairs = zip(found.nearest(rows, rows, 11)[1], truth, strict=True)
    share = np.mean([np.isin(true, ours) for ours, true in pairs])
    assert share < 0.9 and model.neighbor_recall_ == pytest.approx(share, abs=0.03)


def test_rows_that_float32_cannot_tell_apart_are_searched_exactly(low_limit):
    with pytest.warns(UserWarning, match="cannot tell these rows apart"):
        glif_smooth(Y, CLOUDS["clusters too tight for float32"])


def glif(search="approximate"):
    tree = DecisionTreeRegressor(random_state=0)  # its outputs have no rounding
    metric = SubspaceMetric([np.arange(12.0)])
    return GLIFRegressor(tree, fair_metric=metric, neighbor_search=search)


@pytest.fixture(scope="module")
def fitted():
    model = glif().fit(X, Y)
    return model, model.predict(NEW)


def test_the_model_is_near_the_exact_one(fitted):
    model, predictions = fitted
    exact = glif("exact").fit(X, Y)
    effect = np.abs(exact.predict(NEW) - exact.estimator_.predict(NEW)).mean()
    assert 0 < np.abs(predictions - exact.predict(NEW)).mean() < 0.05 * effect
    assert np.abs(model.transduction_ - exact.transduction_).mean() < 0.05 * effect


def test_the_same_rows_give_one_result_on_any_number_of_threads(fitted, monkeypatch):
    monkeypatch.setattr(index, "search_threads", lambda: 3)
    model = glif().fit(X, Y)
    assert_array_equal(model.transduction_, fitted[0].transduction_)
    assert_array_equal(model.predict(NEW), fitted[1])


def test_a_prediction_does_not_depend_on_its_batch(fitted):
    model, predictions = fitted
    assert_array_equal(model.predict(NEW[::-1]), predictions[::-1])
    assert_array_equal(model.predict(NEW[7:300]), predictions[7:300])
    among_outliers = model.predict(np.vstack([1e6 * NEW[:5], 3 * NEW[:5], NEW[:20]]))
    alone = [model.predict([row])[0] for row in [*3 * NEW[:5], *NEW[:20]]]
    assert_array_equal(alone, among_outliers[5:])
    assert_array_equal(alone[5:], predictions[:20])


def test_a_stored_model_predicts_alike_without_a_new_index(
    fitted, tmp_path, monkeypatch
):
    model, predictions = fitted
    monkeypatch.setattr(hnsw.Hnsw, "_build", None)
    stored = pickle.dumps(model)
    assert b"voyager" not in stored
    joblib.dump(model, path := tmp_path / "model")
    for again in (
        pickle.loads(stored),
        pickle.loads(pickle.dumps(pickle.loads(stored))),
        copy.deepcopy(model),
        joblib.load(path),
        joblib.load(path, mmap_mode="r"),
    ):
        assert_array_equal(again.predict(NEW[:300]), predictions[:300])
        assert not isinstance(again._smoothed.nodes.index.hnsw._index, np.ndarray)


def test_an_index_in_an_unknown_format_is_built_again_once(fitted, recwarn):
    model = copy.deepcopy(fitted[0])
    stored = model._smoothed.nodes.index.hnsw
    stored._index = stored._index.copy()
    stored._index[4] = 99  # the version of the file's format
    for _ in range(2):
        assert_array_equal(model.predict(NEW), fitted[1])
    assert ["built again" in str(each.message) for each in recwarn] == [True]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_voyager_loads_only_when_used_and_survives_a_fork():
    code = """
import multiprocessing, sys
import numpy as np
from sklearn_fairda import glif_smooth
from sklearn_fairda._graph.similarity import index

X = np.random.default_rng(0).normal(size=(2100, 8))
glif_smooth(X[:, 0], X)
assert "voyager" not in sys.modules
index.search_threads = lambda: 2

def smooth():
    return glif_smooth(X[:, 0], X, neighbor_search="approximate")

here = smooth()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert np.array_equal(pool.apply_async(smooth).get(300), here)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
