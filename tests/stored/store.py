"""Store small fitted models, which every later release must keep opening.

Run ``python -m tests.stored.store`` once for each release.
"""

from pathlib import Path

import joblib
from sklearn.feature_extraction.text import TfidfVectorizer

import sklearn_fairda as fairda
from sklearn_fairda.counterfactuals import WordSwap
from sklearn_fairda.distances import CounterfactualMetric
from sklearn_fairda.penalties import CLPPenalty, PenaltySum, SenSeIPenalty
from sklearn_fairda.pipeline import FairPipeline
from tests.conformance.catalogue import ESTIMATORS, build, data_for, outputs

FOLDER = Path(__file__).parent


def problems():
    """Each model's name, the unfitted model, and the arguments of its fit."""
    for cls in ESTIMATORS:
        yield cls.__name__, build(cls), *data_for(cls, 30)
    for cls in (fairda.LaplacianFairRegressor, fairda.StableFairSVC):
        for name, rank in {"exact": None, "nystroem": 10}.items():
            model = build(cls).set_params(kernel="rbf", n_components=rank)
            yield f"{cls.__name__}-{name}", model, *data_for(cls, 30)

    attack = SenSeIPenalty(fair_metric=CounterfactualMetric(), attack="dual")
    penalty = PenaltySum([("attack", attack), ("pairs", CLPPenalty())])
    network = build(fairda.RegularizedClassifier).set_params(penalty=penalty)
    steps = [("words", TfidfVectorizer()), ("clf", network)]
    texts = ["he flies planes", "she flies jets", "he bakes bread", "she bakes pies"]
    pipeline = FairPipeline(steps, counterfactuals=WordSwap("gender"))
    yield "FairPipeline", pipeline, texts, ["pilot", "pilot", "baker", "baker"], {}


def main():
    folder = FOLDER / fairda.__version__
    if folder.exists():
        raise SystemExit(f"{folder.name} is stored already. Raise the version first.")
    folder.mkdir()
    for name, model, X, y, side in problems():
        stored = {
            "model": model.fit(X, y, **side),
            "X": X,
            "outputs": outputs(model, X),
        }
        joblib.dump(stored, folder / f"{name}.joblib", compress=9)


if __name__ == "__main__":
    main()
