import pickle
import zlib

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

from benchmarks.names import Screener, resumes
from sklearn_fairda.audit import audit_counterfactuals
from sklearn_fairda.counterfactuals import ColumnSwap, NameSwap, ProxySwap, WordSwap
from sklearn_fairda.exceptions import DegenerateModelWarning

NAMES = {
    "a": ["Greg Baker", "Anne Olson", "Todd Meyer", "Jill Walsh"],
    "b": ["Jamal Banks", "Ebony Mack", "Malik Sims", "Imani Gaines"],
}
SWAP = NameSwap(NAMES, placeholder="{name}")


def audit(*args, **kwargs):
    return audit_counterfactuals(*args, verbose=False, **kwargs)


def lengths(texts):
    return [len(text) for text in texts]


def test_with_many_documents_the_interval_is_that_of_a_t_test_on_the_names():
    a, b = np.array([0.0, 1, 3, 4]), np.array([7.0, 8, 10, 11])
    own = dict(zip(NAMES["a"] + NAMES["b"], [*a, *b], strict=True))

    def score(texts):
        return [own[t.partition("\n")[0]] + int(t.split()[-1]) % 7 for t in texts]

    result = audit(score, resumes(500), SWAP)
    expected = stats.t.interval(0.95, 3, 7, np.hypot(stats.sem(a), stats.sem(b)))
    line = result.effects.loc["group", "b"]
    assert [line.effect, line.low, line.high] == pytest.approx([7, *expected], abs=2e-3)
    assert result.rejected and line.n_names == 4 and result.coverage == 1


def test_without_names_the_interval_is_that_of_a_paired_t_test():
    women, men = np.random.default_rng(0).normal(size=(2, 2000, 1))
    result = audit(lambda X: X[:, 0], women, {"women": women, "men": men})
    expected = stats.ttest_rel(women[:, 0], men[:, 0]).confidence_interval()
    line = result.effects.loc["group", "women"]
    assert [line.low, line.high] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    "screener", [{"noise": 1}, {"quirks": 1}, {"noise": 1, "decides": True}], ids=str
)
def test_a_fair_screener_is_seldom_rejected(screener):
    X = resumes(10)
    runs = [audit(Screener(seed, **screener), X, SWAP) for seed in range(100)]
    assert sum(run.rejected for run in runs) <= 5


def test_a_planted_bias_is_found_for_its_group():
    screener = Screener(0, noise=0.1, quirks=0.1, bias=-1)
    swap = NameSwap(placeholder="{name}", max_variants=16)
    result = audit(screener, [*resumes(30), "no name"], swap)
    line = result.effects.loc["group", "black female"]
    assert line.low < -1 < line.high < 0 and result.coverage == 30 / 31
    assert "black female: -" in repr(result)


def test_copies_of_a_document_are_scored_and_counted_once(capsys):
    asked = []

    def score(texts):
        assert "24 inputs in 5 call(s)" in capsys.readouterr().err or asked
        asked.append(texts)
        return [zlib.crc32(text.encode()) % 100 for text in texts]

    many = audit_counterfactuals(score, pd.Series(resumes(3) * 50), SWAP, batch_size=5)
    assert lengths(asked) == [5, 5, 5, 5, 4] and many.n_scored == 24
    once = audit(score, resumes(3), SWAP)
    np.testing.assert_allclose(many.effects.low, once.effects.low, rtol=1e-5)


def test_word_swaps_in_opposite_directions_do_not_cancel():
    texts = [f"{n} has {i}" for i, n in enumerate(["Lakisha", "Greg", "Mei"] * 9)]

    def score(batch):
        return [t.split()[0] in ("Greg", "Jamal", "Wei") for t in batch]

    result = audit(score, [*texts, "It rains."], WordSwap("gender"))
    assert result.effects.effect["gender"].to_dict() == {"female": -1, "male": 1}
    assert result.rejected and result.coverage == 27 / 28
    as_lists = audit(score, texts, WordSwap("gender").generate(texts))
    assert as_lists.mean_range == 1 and "may cancel" in as_lists.to_html()
    by_term = audit(lengths, texts, WordSwap(["has", "holds", "possesses"]))
    assert by_term.effects.effect["term"].tolist() == [-4, -1, 5]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(300, 2)), columns=["sex", "race"])
    X = X.assign(age=rng.uniform(20, 60, 300), skill=rng.normal(size=300))
    return X.set_axis(X.index[::-1]), 2 * X.sex.to_numpy() + X.skill.to_numpy()


@pytest.mark.parametrize("generator", [ColumnSwap, ProxySwap])
@pytest.mark.parametrize("form", ["pandas", "polars", "array", "list"])
def test_each_column_gets_its_own_coefficient(table, generator, form):
    X, y = table
    X = {
        "pandas": X,
        "polars": pl.DataFrame(X.to_dict("list")),
        "array": X.to_numpy(),
        "list": X.to_numpy().tolist(),
    }[form]
    model = LinearRegression().fit(X, y)
    for scorer in (model, model.predict):
        effects = audit(scorer, X, generator([0, 1])).effects
        assert effects.effect.tolist() == pytest.approx([-2, 2, 0, 0], abs=1e-9)
        assert effects.significant.tolist() == [True, True, False, False]


def test_a_quantity_is_compared_by_quartiles(table):
    effects = audit(lambda X: X["age"], table[0], ProxySwap(["age"])).effects
    assert len(effects) == 4 and effects.effect.is_monotonic_increasing


@pytest.mark.parametrize("classifier", [LogisticRegression, LinearSVC])
def test_the_favourable_label_sets_the_sign(table, classifier):
    X, y = table
    model, swap = (
        classifier().fit(X, np.where(y > 1, "hire", "no")),
        ColumnSwap(["sex"]),
    )
    with pytest.raises(ValueError, match="Set pos_label"):
        audit(model, X, swap)
    hire, no = (
        audit(model, X, swap, pos_label=p).effects.effect for p in model.classes_
    )
    assert hire["sex", 1] == pytest.approx(-no["sex", 1]) and hire["sex", 1] > 0


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        (lambda: 1 / 0, RuntimeError, "raised ZeroDivisionError on"),
        (lambda: 0.5, ValueError, r"shape \(\) for"),
        (lambda: np.zeros((8, 2)), ValueError, r"shape \(8, 2\) for"),
        (lambda: ["yes"] * 8, ValueError, "no numbers for"),
        (lambda: [None] * 8, ValueError, "infinity for"),
    ],
)
def test_a_failure_names_its_batch(answer, error, message):
    answers = iter([lambda: [0] * 8, answer])
    with pytest.raises(error, match=rf"{message} batch 2 of 3 \(versions of the rows"):
        audit(lambda texts: next(answers)(), resumes(3), SWAP, batch_size=8)


@pytest.mark.parametrize(
    ("swap", "message"),
    [
        (NameSwap(placeholder="[name]"), "no variant of any row"),
        (
            NameSwap({"a": ["Greg"], "b": ["Mei"]}, placeholder="{name}"),
            "only one name",
        ),
        (NameSwap({"a": NAMES["a"]}, placeholder="{name}"), "nothing to compare"),
        ({"a": resumes(3)}, "two or more groups"),
    ],
)
def test_a_useless_audit_is_refused_before_any_call(swap, message):
    with pytest.raises(ValueError, match=message):
        audit(lambda texts: 1 / 0, resumes(3), swap)


def test_a_constant_model_and_a_single_document_prove_nothing():
    with pytest.warns(DegenerateModelWarning):
        assert not audit(lambda texts: [0.3] * len(texts), resumes(3), SWAP).rejected
    assert audit(lengths, resumes(1), SWAP).effects.high.tolist() == [np.inf] * 2


def test_the_page_and_the_pickle_hold_no_text(tmp_path):
    swap = NameSwap({"<i>": NAMES["a"], "b": NAMES["b"]}, placeholder="{name}")
    stored = pickle.dumps(audit(lengths, resumes(4), swap))
    page = pickle.loads(stored).to_html(tmp_path / "audit.html")
    assert page == (tmp_path / "audit.html").read_text("utf-8")
    assert "&lt;i&gt;" in page and "<i>" not in page and "100.0% of the 4 rows" in page
    assert "Applicant" not in page and b"Applicant" not in stored


def test_a_text_whose_versions_are_all_alike_is_not_counted_as_varied():
    texts = [f"{word} has {i}" for i, word in enumerate(["he", "it", "it"] * 5)]
    swapped = [text.replace("he", "she") for text in texts]
    for given in (swapped, {"men": texts, "women": swapped}):
        result = audit(lengths, texts, given)
        assert result.coverage == 1 / 3 and result.effects.effect.tolist() == [-1, 1]
    with pytest.raises(ValueError, match="no variant of any row"):
        audit(lengths, texts, texts)


def test_a_model_without_the_protected_column_is_audited_through_its_proxy(table):
    X = table[0].assign(club=table[0]["sex"] ^ (table[0]["age"] > 57))
    model = LinearRegression().fit(X[["club", "skill"]], table[1])
    assert audit(model, X, ProxySwap(["sex"])).effects.effect["sex", 1] > 1
