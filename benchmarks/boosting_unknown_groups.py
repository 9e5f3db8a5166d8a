"""Fair boosting's limit on Adult, where sex is known only in part or by a clue.

``python -m benchmarks.boosting_unknown_groups``
"""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.boosting_limits import MIN_RATIO, RANGE, TREES, Rows, splits, summarise
from sklearn_fairda import FairBoostingClassifier

APART = 1.5  # standard deviations between the sexes' clues


def knowledge(train: Rows, rng: np.random.Generator) -> dict[str, dict[str, Any]]:
    """The keywords of ``fit`` for each way to know the groups."""
    woman = train.woman
    evidence = APART * (rng.normal(size=len(woman)) + APART * (woman - 0.5))
    by_job = pd.Series(woman).groupby(train.X["occupation"].cat.codes.to_numpy())
    priors = woman.mean(), by_job.transform("mean").clip(0.01, 0.99).to_numpy()
    alone, with_job = (expit(evidence + logit(prior)) for prior in priors)
    tenth = np.where(rng.random(len(woman)) < 0.1, woman, np.nan)
    return {
        "known for every row": {"sensitive_features": woman},
        "probabilities": {"sensitive_proba": np.c_[1 - alone, alone]},
        "probabilities, thresholded": {"sensitive_features": alone > 0.5},
        "probabilities that use the occupation": {
            "sensitive_proba": np.c_[1 - with_job, with_job]
        },
        "the same, and known for a tenth": {
            "sensitive_proba": np.c_[1 - with_job, with_job],
            "sensitive_features": tenth,
        },
        "known for a tenth": {"sensitive_features": tenth},
    }


def main() -> None:
    for weight in ("auto", 0):
        results, rng = defaultdict(list), np.random.default_rng(0)
        model = FairBoostingClassifier(
            **TREES,
            min_ratio=MIN_RATIO,
            selection_rate=RANGE,
            penalty_weight=weight,
            random_state=0,
        )
        for train, test in splits("Adult"):
            for name, told in knowledge(train, rng).items():
                scores = model.fit(train.X, train.y, **told).predict_proba(test.X)
                results[name].append(test.judge_scores(scores[:, 1]))
        meets = partial(np.less_equal, MIN_RATIO)
        summarise(f"penalty_weight={weight!r}", ["AUC", "worst ratio"], results, meets)


if __name__ == "__main__":
    main()
