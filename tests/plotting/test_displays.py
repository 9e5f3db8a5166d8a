from io import BytesIO
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_fairda import (
    FairBoostingClassifier,
    LaplacianFairClassifier,
    LaplacianFairRegressor,
)
from sklearn_fairda.bounds import inductive_bound
from sklearn_fairda.counterfactuals import ProxySwap
from sklearn_fairda.datasets import make_covariate_shift, make_factor_model
from sklearn_fairda.distances import (
    MahalanobisMetric,
    ProtectedAttributeMetric,
    SubspaceMetric,
)
from sklearn_fairda.model_selection import best_within
from sklearn_fairda.pipeline import FairPipeline
from sklearn_fairda.plotting import (
    AlignmentDisplay,
    BoundDisplay,
    FairMetricDisplay,
    FrontierDisplay,
    ProxyDisplay,
    StabilityPathDisplay,
)
from tests.audit.problems import METRIC_KINDS, blobs, metric_of_kind


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_frontier_holds_the_candidates_that_none_beats():
    x, y = [0.9, 0.5, 0.7, 0.6, np.nan, 0.9], [0.1, 0.9, 0.5, 0.4, 1, 0.05]
    names = ["_hidden", "$\\costs$", *"cdef"]
    display = FrontierDisplay(x, y, names=names, x_name="x", y_name="y").plot()
    assert display.frontier_.tolist() == [1, 2, 0]
    assert legend_of(display.ax_) == ["_hidden", "\\$\\costs\\$", *"cdf"]
    display.figure_.canvas.draw()


def test_a_large_search_names_its_choice_and_draws_its_limit():
    search = GridSearchCV(
        LogisticRegression(),
        {"C": np.geomspace(1e-3, 10, 14)},
        scoring=["accuracy", "neg_log_loss"],
        refit=best_within("accuracy", at_least={"neg_log_loss": -0.6}),
        cv=2,
    ).fit(*blobs())
    display = FrontierDisplay.from_estimator(search, x="neg_log_loss")
    legend = legend_of(display.ax_)
    assert legend[0] == f"C={search.best_params_['C']:.3g}"
    assert legend[-2:] == ["chosen", "limit on neg_log_loss"]
    assert_array_equal(display.y, search.cv_results_["mean_test_accuracy"])
    ax = plt.subplots()[1]
    frame = pd.DataFrame(search.cv_results_)
    again = FrontierDisplay.from_cv_results(frame, x="neg_log_loss", ax=ax)
    assert again.ax_ is ax
    assert_array_equal(again.frontier_, display.frontier_)
    with pytest.raises(ValueError, match="no score called 'consistency'"):
        FrontierDisplay.from_estimator(search)


def test_the_stability_path_has_a_panel_for_what_was_measured():
    X, y = blobs()
    path = {"alphas": [1, 0.01], "param_name": "C", "n_fits": 2, "random_state": 0}
    display = StabilityPathDisplay.from_estimator(
        LogisticRegression(),
        X,
        y,
        sensitive_features=X[:, 0] > np.median(X[:, 0]),
        **path,
    )
    accuracy, _, stab = (ax.lines[0].get_ydata() for ax in display.axes_)
    assert_allclose(accuracy, display.path.accuracy.mean(axis=1)[::-1])
    assert_allclose(stab, display.path.stab_fraction[::-1])
    with pytest.raises(ValueError, match="ax must hold 3 axes; got 1"):
        display.plot(plt.subplots()[1])


def test_a_regressors_stability_path_is_not_titled_as_labels():
    X, path = blobs()[0], {"alphas": [1, 10], "n_fits": 2, "random_state": 0}
    display = StabilityPathDisplay.from_estimator(Ridge(), X, X[:, 0], **path)
    titles = [ax.get_title() for ax in display.axes_]
    assert titles == ["R²", "Difference between fits / sd of y"]


def test_the_bars_of_a_bound_add_up_to_its_root():
    data = make_covariate_shift(40, random_state=0)
    model = LaplacianFairRegressor(fair_metric=SubspaceMetric(data.directions))
    model.fit(data.X, data.y, X_target=data.X_target)
    rows = (model, data.X, data.y, data.X_target)
    display = BoundDisplay.from_estimator(*rows, assumed_roughness=0.01)
    *terms, total = display.ax_.patches
    assert_allclose([bar.get_width() for bar in terms], [*display.bound.terms.values()])
    assert_allclose(total.get_width() ** 2, display.bound.value)
    assert [bool(bar.get_hatch()) for bar in terms] == [False, False, True]
    display = BoundDisplay.from_estimator(
        *rows, bound=inductive_bound, assumed_roughness=0.01, radius=1e-9
    )
    assert display.ax_.texts[0].get_text().startswith("No bound")


def test_alignment_shows_the_groups_apart_and_then_together():
    data = make_factor_model(300, 2, random_state=0)
    metric = SubspaceMetric([data.direction]).fit(data.X)
    groups = data.sensitive_features
    display = AlignmentDisplay.from_estimator(metric, data.X, sensitive_features=groups)
    before, after = (
        np.linalg.norm(points[0].mean(axis=0) - points[1].mean(axis=0))
        for points in (display.before, display.after)
    )
    assert before > 2.5 > 0.5 > after
    assert_allclose(pdist(display.before[1]), pdist(data.X[groups == 1]))

    targets = (data.X + 1, data.X[:5])
    display = AlignmentDisplay.from_estimator(metric, data.X, targets, max_points=20)
    assert legend_of(display.axes_[1]) == ["source", "target 1", "target 2"]
    assert [len(points) for points in display.after.values()] == [20, 20, 5]
    with pytest.raises(ValueError, match="sensitive_features has missing values"):
        AlignmentDisplay.from_estimator(
            metric, data.X[:3], sensitive_features=["a", "b", np.nan]
        )
    with pytest.raises(AttributeError, match="transform"):
        model = LogisticRegression().fit(data.X, data.y)
        AlignmentDisplay.from_estimator(model, data.X, targets)


@pytest.mark.parametrize("kind", METRIC_KINDS[:3])
def test_discounts_are_the_diagonal_of_the_metric(kind):
    metric = metric_of_kind(kind, blobs()[0])
    sigma, display = (
        metric.get_mahalanobis_matrix(),
        FairMetricDisplay.from_estimator(metric),
    )
    order = [int(name[1:]) for name in display.feature_names]
    expected = 1 - np.diag(sigma) / np.linalg.eigvalsh(sigma).max()
    assert_allclose(display.discounts, expected[order])
    assert_allclose(np.linalg.norm(display.directions, axis=1), 1)


def test_a_pipeline_names_the_protected_feature_and_then_its_proxy():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["age", "height", "skill"])
    X["sex"] = np.where(X["height"] + rng.normal(size=200) > 0, "m", "f")
    prepare = make_column_transformer(
        (OneHotEncoder(drop="first"), ["sex"]),
        remainder=StandardScaler(),
        verbose_feature_names_out=False,
    )
    clf = LaplacianFairClassifier(fair_metric=ProtectedAttributeMetric())
    model = FairPipeline(
        [("prepare", prepare), ("clf", clf)], sensitive_columns=["sex"]
    )
    display = FairMetricDisplay.from_estimator(
        model.fit(X, X["skill"] > 0), max_features=2
    )
    assert display.feature_names == ["sex_m", "height"]
    assert_allclose(display.directions, np.eye(2), atol=0.05)
    with pytest.raises(ValueError, match="no free or cheap direction"):
        FairMetricDisplay.from_estimator(MahalanobisMetric().fit([[1, 2]]))
    with pytest.raises(ValueError, match="none of its steps has one"):
        FairMetricDisplay.from_estimator(model[0])


def raw_table(n=200):
    rng = np.random.default_rng(0)
    sex = rng.choice(["f", "m"], n)
    role = np.where(rng.random(n) < 0.9, np.where(sex == "f", "wife", "husband"), None)
    pay = np.where(rng.random(n) < 0.1, np.nan, rng.normal(5e4, 1e4, n))
    return pd.DataFrame({"pay": pay, "role": pd.Categorical(role), "sex": sex})


def test_a_metric_on_a_raw_table_is_shown_by_level():
    X = raw_table()
    metric = ProtectedAttributeMetric(["sex"]).fit(X)
    shown = FairMetricDisplay.from_estimator(metric, max_features=4).feature_names
    assert set(shown) == {"sex_f", "sex_m", "role_wife", "role_husband"}
    display = AlignmentDisplay.from_estimator(metric, X, sensitive_features=X["sex"])
    before, after = (
        np.linalg.norm(points["f"].mean(axis=0) - points["m"].mean(axis=0))
        for points in (display.before, display.after)
    )
    assert before > 1 > 0.3 > after


def test_any_name_gives_a_valid_picture():
    names, points = ["bell\x07", "$\\x$\ud800", "\uffff"], np.eye(3)[:, :2]
    domains = dict.fromkeys(names, points)
    for display in [
        FrontierDisplay(*points.T, names=names, x_name=names[0], y_name=names[1]),
        FairMetricDisplay(names, np.ones(3), np.eye(3)),
        AlignmentDisplay(domains, domains),
        ProxyDisplay(dict.fromkeys(names, 0.5)),
    ]:
        buffer = BytesIO()
        with plt.rc_context({"svg.fonttype": "none"}):
            display.plot().figure_.savefig(buffer, format="svg")
        text = "".join(ElementTree.fromstring(buffer.getvalue()).itertext())
        assert "bell\\x07" in text and "$\\x$\\ud800" in text


def test_proxies_come_first_and_the_other_columns_are_grey():
    swap = ProxySwap(["sex"]).fit(raw_table())
    display = ProxyDisplay.from_estimator(swap)
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == [
        "role",
        "pay",
    ]
    widths = [bar.get_width() for bar in display.ax_.patches]
    assert widths == [swap.proxies_["role"], swap.strengths_["pay"]]
    assert legend_of(display.ax_) == ["proxy", "left alone"]
    assert display.ax_.get_title().endswith(f"{swap.remaining_auc_['sex']:.2f}")
    assert list(ProxyDisplay.from_estimator(swap, max_features=1).strengths) == ["role"]
    X = raw_table()
    trees = FairBoostingClassifier(sensitive_columns=["sex"], n_estimators=2)
    model = FairPipeline([("trees", trees)]).fit(X, X["pay"] > 5e4)
    assert ProxyDisplay.from_estimator(model).proxies == ["role"]
    with pytest.raises(ValueError, match="No fitted ProxySwap"):
        ProxyDisplay.from_estimator(LogisticRegression().fit(*blobs()))
