import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.planted import planted_table
from sklearn_fairda.counterfactuals import ColumnSwap, ProxySwap
from sklearn_fairda.distances import ProtectedAttributeMetric, SubspaceMetric
from sklearn_fairda.metrics import prediction_consistency
from tests.tables import make_table

X, SCORE, _ = make_table()
POLARS = pl.DataFrame(
    {c: X[c].astype(object).where(X[c].notna(), None).tolist() for c in X}
)


def changes(swap, X=X):
    variants, rows = swap.generate(X)
    return X.iloc[rows].reset_index(drop=True), variants.reset_index(drop=True)


def test_the_strong_columns_are_the_proxies():
    swap = ProxySwap(["sex"]).fit(X)
    assert list(swap.proxies_) == ["role", "height"]
    assert swap.strengths_["shop"] > 0.1 and swap.strengths_["age"] == 0


def test_a_proxy_is_found_from_the_rows_whose_group_is_known():
    known = np.random.default_rng(1).random(len(X)) < 0.2
    swap = ProxySwap(["sex"]).fit(X.assign(sex=X["sex"].where(known)))
    assert swap.proxies_ == pytest.approx(ProxySwap(["sex"]).fit(X[known]).proxies_)
    assert list(swap.proxies_) == ["role", "height"]


def test_levels_of_one_sex_in_twenty_are_exchanged_beside_those_of_none():
    table = planted_table("role").X
    before, after = changes(ProxySwap(["sex"]).fit(table), table)
    same = (before["role"] == after["role"]).groupby(before["role"]).mean()
    assert same.pop("single") == 1 and (same < 0.1).all()


@pytest.mark.parametrize(
    ("kind", "best", "allowed"),
    [
        ("xor", 1, 0.01),
        ("three-way", 1, 0.01),
        ("difference", stats.norm.cdf(4 / 2**0.5), 0.01),
        ("40 weak", stats.norm.cdf(0.25 * 20**0.5), 0.03),
        ("zip codes", 1, 0.2),
        ("role", 0.5, 0.04),
        ("height", 0.5, 0.04),
    ],
)
def test_the_remaining_columns_predict_the_group_as_planted(kind, best, allowed):
    swap = ProxySwap(["sex"]).fit(planted_table(kind).X)
    assert swap.remaining_auc_ == {"sex": pytest.approx(best, abs=allowed)}


def test_too_few_rows_give_no_auc():
    assert np.isnan(ProxySwap(["sex"]).fit(X[:15]).remaining_auc_["sex"])


def test_nothing_personal_is_stored():
    table = X.assign(mail=[f"person{i}@example.org" for i in range(len(X))])
    stored = pickle.dumps(ProxySwap(["sex", "pay"]).fit(table))
    assert b"example.org" not in stored
    numbers = [*X["height"], *X["pay"].dropna()]
    assert not any(np.float64(number).tobytes() in stored for number in numbers)
    with pytest.raises(ValueError, match=r"\['mail'\] have another value"):
        ColumnSwap(["mail"]).fit(table)
    with pytest.raises(ValueError, match=r"identifiers \['mail'\]"):
        ProxySwap(["sex"], proxies=["mail"]).fit(table)


def test_spelling_and_units_change_nothing():
    names = {"wife": "А", "husband": "Я", "single": "Б", "f": "女", "m": "m"}
    names |= {"x": "ω", "y": "β", "z": "λ"}

    def rewritten(table):
        words = {c: table[c].astype(object).map(names) for c in ("sex", "role", "city")}
        return table.assign(
            **words, height=table["height"] / 2.54, pay=table["pay"] / 7
        )

    first, second = (ProxySwap(["sex", "city"]).fit(t) for t in (X, rewritten(X)))
    assert second.strengths_ == pytest.approx(first.strengths_)
    assert second.remaining_auc_ == pytest.approx(first.remaining_auc_)
    pd.testing.assert_frame_equal(
        second.generate(rewritten(X))[0], rewritten(first.generate(X)[0])
    )


def test_strength_is_the_adjusted_r2_of_the_attribute():
    levels, female = pd.get_dummies(X["role"]), X["sex"] == "f"
    r2 = LinearRegression().fit(levels, female).score(levels, female)
    expected = 1 - (1 - r2) * (len(X) - 1) / (len(X) - 3)
    assert_allclose(ProxySwap("sex").fit(X).proxies_["role"], expected)


def test_a_variant_is_the_row_as_the_other_group_would_have_it():
    before, after = changes(ProxySwap(["sex"]).fit(X))
    assert list(after.dtypes) == list(X.dtypes)
    assert (before["sex"] != after["sex"]).all()
    spouse = {"wife": "husband", "husband": "wife", "single": "single"}
    assert_array_equal(after["role"], before["role"].map(spouse))
    kept = ["shop", "pay", "hours", "age", "city", "owner"]
    pd.testing.assert_frame_equal(after[kept], before[kept])
    for sex in "fm":
        made, real = (t.loc[t["sex"] == sex, "height"] for t in (after, X))
        assert stats.ks_2samp(made, real).statistic < 0.04


def test_it_tells_a_model_that_only_dropped_the_column():
    def without(*columns):
        drop = FunctionTransformer(lambda X: pd.get_dummies(X.drop(columns=[*columns])))
        trees = HistGradientBoostingClassifier(max_iter=30)
        return make_pipeline(drop, trees).fit(X, SCORE > 0)

    dropped, fair = without("sex"), without("sex", "role", "height")
    assert prediction_consistency(dropped, X, ColumnSwap(["sex"])) == 1
    assert prediction_consistency(dropped, X, ProxySwap(["sex"])) < 0.8
    assert prediction_consistency(fair, X, ProxySwap(["sex"])) == 1


@pytest.mark.parametrize(
    "form", [POLARS, X.to_numpy(), X.to_numpy().tolist()], ids=type
)
def test_every_container_gets_the_same_variants(form):
    expected, expected_rows = ProxySwap([0, 6]).fit(X).generate(X)
    variants, rows = ProxySwap([0, 6]).fit(form).generate(form)
    assert type(variants) is type(form)
    assert_array_equal(rows, expected_rows)
    cells = np.array(variants, dtype=object)
    assert_array_equal(cells[:, [0, 1, 2, 3, 6]], expected.iloc[:, [0, 1, 2, 3, 6]])


def test_a_rows_variants_do_not_depend_on_the_batch():
    swap = ProxySwap(["sex", "age"]).fit(X)
    every, rows = swap.generate(X)
    pd.testing.assert_frame_equal(swap.generate(X.iloc[[7]])[0], every[rows == 7])
    other = ProxySwap(["sex", "age"], random_state=1).fit(X).generate(X)[0]
    assert not other.equals(every)


def test_a_quantity_is_protected_beside_a_category():
    table = X.assign(service=X["age"] - 18 - X["hours"] % 5)
    swap = ProxySwap(["sex", "age"], n_variants=1).fit(table)
    before, after = changes(swap, table)
    assert next(iter(swap.proxies_)) == "service"
    assert (after["age"] != before["age"]).all() and after["age"].dtype == int
    assert after["age"].corr(after["service"]) > 0.9


def test_rows_of_no_known_group_join_one():
    swap = ProxySwap(["sex"]).fit(X.assign(sex=X["sex"].where(X["age"] > 25)))
    for unknown in (None, "other"):
        after = changes(swap, X[:50].assign(sex=pd.array([unknown] * 50, "string")))[1]
        assert set(after["sex"]) == {"f", "m"}


def test_the_user_may_name_the_proxies():
    before, after = changes(swap := ProxySwap(["sex"], proxies=["hours"]).fit(X))
    assert list(swap.proxies_) == ["hours"]
    assert (before["hours"] != after["hours"]).mean() > 0.8
    assert before["height"].equals(after["height"])


def test_a_metrics_moves_are_valid_and_nearly_free():
    metric = ProtectedAttributeMetric(["sex"]).fit(X)
    for given in (FrozenEstimator(metric), ProtectedAttributeMetric()):
        swap = ProxySwap(["sex"], fair_metric=given).fit(X)
        before, after = changes(swap)
        moved = before["role"] != after["role"]
        assert moved.mean() > 0.1 and "role" in swap.proxies_
        assert set(after["role"][moved]) == {"wife", "husband"}
        assert after["height"].between(X["height"].min(), X["height"].max()).all()
        step = metric.transform(after) - metric.transform(before)
        assert np.linalg.norm(step[moved], axis=1).max() < 1.5


def test_a_metric_on_plain_numbers_moves_in_their_units():
    rows = np.random.default_rng(0).normal(size=(500, 3)) * [1, 1, 1000]
    metric = FrozenEstimator(SubspaceMetric([[0, 1, 1000]]).fit(rows))
    variants, owners = ProxySwap([0], fair_metric=metric).fit(rows).generate(rows)
    steps = variants - rows[owners]
    assert_allclose(np.median(steps[:, 2] / (steps[:, 1] + 1e-12)), 1000, rtol=1e-3)


@pytest.mark.parametrize(
    ("swap", "table", "message"),
    [
        (ProxySwap(["gender"]), X, "'gender'"),
        (ProxySwap(["sex"]), X.assign(sex=None), "'sex' is missing in every row"),
        (ProxySwap(["sex"], proxies=["sex"]), X, r"both name \['sex'\]"),
        (
            ProxySwap(["sex"], proxies=["shop"], fair_metric=SubspaceMetric()),
            X,
            "either",
        ),
        (ProxySwap(["height"], sensitive_type="groups"), X, "'height' has 3000 groups"),
        (ProxySwap(["sex"], sensitive_type={"age": "groups"}), X, "names \\['age'\\]"),
    ],
)
def test_bad_input_is_named(swap, table, message):
    with pytest.raises(ValueError, match=message):
        swap.fit(table)
