import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from sklearn_fairda.model_selection import best_within


def results(**scores):
    n = len(next(iter(scores.values())))
    means = {f"mean_test_{name}": np.array(v) for name, v in scores.items()}
    return {"params": [{"C": i} for i in range(n)], **means}


@given(st.lists(st.tuples(*[st.integers(0, 10)] * 3), max_size=8))
def test_takes_the_best_of_those_that_qualify(rows):
    rows = [*rows, (0, 5, 5)]
    a, b, c = zip(*rows, strict=True)
    qualified = [i for i in range(len(rows)) if b[i] >= 5 and c[i] <= 5]
    rule = best_within("a", at_least={"b": 5}, at_most={"c": 5})
    assert rule(results(a=a, b=b, c=c)) == max(qualified, key=a.__getitem__)


def test_when_none_qualifies_it_warns_or_raises():
    scores = results(a=[0.9, 0.7, 0.8], b=[0.5, 0.8, 0.8])
    with pytest.warns(UserWarning, match=r"closest is {'C': 2}, with b = 0.8"):
        assert best_within("a", at_least={"b": 0.9})(scores) == 2
    with pytest.raises(ValueError, match="No candidate meets"):
        best_within("a", at_least={"b": 0.9}, if_none="raise")(scores)


@pytest.mark.filterwarnings("error")
def test_failed_candidates_are_skipped_and_rounding_is_forgiven():
    rule = best_within("a", at_least={"b": 0.7})
    just = np.mean([0.7] * 3)
    assert just < 0.7
    assert rule(results(a=[np.nan, 1, 0.5, 0.1], b=[1, np.nan, just, 1])) == 2
    with pytest.raises(ValueError, match="error_score='raise'"):
        rule(results(a=[np.nan], b=[1]))


@pytest.mark.parametrize("routing", [False, True])
def test_in_a_search_that_is_cloned_scored_and_pickled(routing):
    X, y = make_classification(weights=[0.6], random_state=0)
    rule = best_within("accuracy", at_most={"size": 1.0})
    scoring = {"accuracy": "accuracy", "size": coefficient_norm}
    search = GridSearchCV(
        LogisticRegression(), {"C": [1e-6, 0.05, 100]}, scoring=scoring, refit=rule
    )
    with config_context(enable_metadata_routing=routing):
        search = pickle.loads(pickle.dumps(clone(search).fit(X, y)))
        assert search.score(X, y) == np.mean(search.predict(X) == y)
    assert search.best_params_ == {"C": 0.05}
    assert repr(search.refit) == repr(rule)
    assert "at_most={'size': 1.0}" in repr(rule)


def coefficient_norm(estimator, X, y):
    return np.linalg.norm(estimator.coef_)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at_least": 0.9}, "at_least must map"),
        ({"at_most": {"b": "high"}}, r"at_most\['b'\] must be"),
        ({"at_least": {"b": 2}, "at_most": {"b": 1}}, ">= 2"),
        ({"at_least": {"typo": 1}}, r"no score called 'typo'; it has \['a', 'b'\]"),
        ({"if_none": "ignore"}, "if_none must be"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        best_within("a", **arguments)(results(a=[1], b=[1]))
