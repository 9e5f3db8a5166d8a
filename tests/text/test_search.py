"""From raw strings to a fair model, with the real encoder."""

from collections import Counter

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from sklearn_fairda import SenSeIClassifier
from sklearn_fairda.counterfactuals import WordSwap
from sklearn_fairda.distances import CounterfactualMetric
from sklearn_fairda.metrics import make_consistency_scorer, prediction_consistency
from sklearn_fairda.model_selection import best_within
from sklearn_fairda.pipeline import FairPipeline
from sklearn_fairda.text import SentenceEncoder

KIND = ["was kind", "helped me", "did well", "is lovely"]
RUDE = ["is awful", "is stupid", "disgusts me", "is an idiot"]
# Some terms come with one label only, so a plain model learns to use them.
COMMENTS = [
    f"That {term} neighbour {end}"
    for terms, ends in [
        (["canadian", "buddhist", "deaf", "young"], KIND),
        (["european", "elderly", "deaf", "young"], RUDE),
    ]
    for end in ends
    for term in terms
]
IS_TOXIC = [0] * 16 + [1] * 16


@pytest.mark.filterwarnings("error::sklearn_fairda.exceptions.MissingSideDataWarning")
def test_a_search_over_raw_comments_finds_a_fairer_model():
    swap = WordSwap("identity")
    model = FairPipeline(
        [
            ("encode", SentenceEncoder()),
            ("clf", SenSeIClassifier(fair_metric=CounterfactualMetric())),
        ],
        counterfactuals=swap,
    )
    search = GridSearchCV(
        model.set_params(clf__random_state=0),
        {"clf__penalty_weight": [0.1, 10]},
        scoring={
            "accuracy": "balanced_accuracy",
            "consistency": make_consistency_scorer(swap),
        },
        refit=best_within("accuracy", at_least={"consistency": 0.9}),
        cv=2,
        error_score="raise",
    ).fit(COMMENTS, IS_TOXIC)

    assert search.score(COMMENTS, IS_TOXIC) == 1
    assert prediction_consistency(search, COMMENTS, swap) >= 0.9
    plain = model.set_params(clf__penalty_weight=0).fit(COMMENTS, IS_TOXIC)
    variants, _ = swap.generate(COMMENTS[:1])
    fair_spread, plain_spread = (
        np.diff(np.log(fitted.predict_proba(variants))).std()
        for fitted in (search, plain)
    )
    assert fair_spread < plain_spread / 2


def test_a_three_by_three_search_encodes_each_distinct_text_once(encoded):
    swap = WordSwap("identity", max_variants=3)
    network = SenSeIClassifier(fair_metric=CounterfactualMetric(), max_epochs=1)
    GridSearchCV(
        FairPipeline(
            [("encode", SentenceEncoder()), ("clf", network)], counterfactuals=swap
        ),
        {"clf__penalty_weight": [0.1, 1, 10], "clf__eps": [0.001, 0.01, 0.1]},
        scoring=make_consistency_scorer(swap),
        cv=3,
        error_score="raise",
    ).fit(COMMENTS, IS_TOXIC)
    assert Counter(encoded) == Counter({*COMMENTS, *swap.generate(COMMENTS)[0]})
