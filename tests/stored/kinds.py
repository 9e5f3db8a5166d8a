"""Everything that a user might pickle, made from a few made-up rows.

The kinds that work on a raw table are in ``tables``.
"""

import numpy as np
import pandas as pd
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import EpochScoring, GradientNormClipping, LRScheduler

import sklearn_fairda as fairda
from sklearn_fairda import audit, bounds, metrics, penalties, plotting, stability
from sklearn_fairda.counterfactuals import ColumnSwap, NameSwap, WordSwap
from sklearn_fairda.distances import CounterfactualMetric, SubspaceMetric
from sklearn_fairda.model_selection import (
    best_within,
    make_confidence_scorer,
    make_importance_weighted_scorer,
)
from sklearn_fairda.pipeline import FairPipeline
from sklearn_fairda.text import WordMask
from tests.conformance.catalogue import ESTIMATORS, build, data_for

TEXTS = ["he flies planes", "she flies jets", "he bakes bread", "she bakes pies"]
JOBS = ["pilot", "pilot", "baker", "baker"]

X, Y, SIDE = data_for(fairda.LaplacianFairClassifier, 30)
GROUPS = {"sensitive_features": SIDE["sensitive_features"]}
TARGET = {"X_target": SIDE["X_target"]}
PAIRS = {"X_counterfactual": SIDE["X_counterfactual"]}
FRAME = pd.DataFrame(X, columns=pd.Index(["a", "sex", "b", "c"], dtype=object))
THREE_CLASSES = np.digitize(X[:, 0], [-0.5, 0.5])


def _built(cls, **params):
    return build(cls).set_params(**params)


def models():
    """Each estimator's name, the unfitted model, and the arguments of its fit."""
    for cls in ESTIMATORS:
        yield cls.__name__, build(cls), *data_for(cls, 30)
    for cls in (fairda.LaplacianFairRegressor, fairda.StableFairSVC):
        for name, rank in {"exact": None, "nystroem": 10}.items():
            model = _built(cls, kernel="rbf", n_components=rank)
            yield f"{cls.__name__}-{name}", model, *data_for(cls, 30)

    attack = penalties.SenSeIPenalty(fair_metric=CounterfactualMetric(), attack="dual")
    penalty = penalties.PenaltySum(
        [("attack", attack), ("pairs", penalties.CLPPenalty())]
    )
    network = _built(fairda.RegularizedClassifier, penalty=penalty)
    steps = [("words", TfidfVectorizer()), ("clf", network)]
    pipeline = FairPipeline(steps, counterfactuals=WordSwap("gender"))
    yield "FairPipeline", pipeline, TEXTS, JOBS, {}


def networks():
    """Like ``models``, for each penalty and each setting that leaves other state."""
    free = SubspaceMetric([[0, 1, 0, 0]])
    for penalty, side in [
        (penalties.CLPPenalty(), PAIRS),
        (penalties.DANNPenalty(within_class=True), GROUPS),
        (penalties.DeepCORALPenalty(), TARGET),
        (penalties.DeepJDOTPenalty(), TARGET),
        (penalties.SenSeIPenalty(fair_metric=free), {}),
        (penalties.SenSRPenalty(fair_metric=free, attack="dual"), {}),
        (penalties.VADAPenalty(), TARGET),
        (penalties.WDAPenalty(max_points=8), TARGET),
    ]:
        model = _built(fairda.RegularizedClassifier, penalty=penalty)
        yield type(penalty).__name__, model, X, Y, side

    callbacks = [
        GradientNormClipping(1.0),
        LRScheduler("StepLR", step_size=1),
        EpochScoring("accuracy", lower_is_better=False),
    ]
    for name, params in {
        "verbose": {"verbose": True},
        "linear": {"hidden_layer_sizes": (), "class_weight": "balanced"},
        "early-stopping": {"early_stopping": True, "validation_fraction": 0.3},
        "callbacks": {
            "early_stopping": True,
            "validation_fraction": 0.3,
            "callbacks": callbacks,
        },
        "module": {
            "hidden_layer_sizes": fairda.CLPClassifier().hidden_layer_sizes,
            "module": torch.nn.Linear,
            "module__in_features": 4,
            "module__out_features": 3,
            "optimizer": torch.optim.SGD,
            "optimizer__momentum": 0.5,
        },
    }.items():
        yield name, _built(fairda.CLPClassifier, **params), X, Y, PAIRS
    yield "verbose-regressor", _built(fairda.CLPRegressor, verbose=1), X, X[:, 0], PAIRS


def fine_tuned():
    """Each name, its parameters, its side data, and whether the encoder is loaded."""
    swap = {"X_counterfactual": WordSwap("gender")}
    attack = penalties.SenSeIPenalty(fair_metric=CounterfactualMetric(1))
    target = {"X_target": (["He flies.", "She bakes.", "jets", "bread"] * 3,)}
    yield "plain", {}, {}, False
    yield (
        "CLPPenalty",
        {"penalty": penalties.CLPPenalty(), "warm_start": True},
        swap,
        False,
    )
    yield "SenSeIPenalty", {"penalty": attack}, swap, False
    yield "DeepCORALPenalty", {"penalty": penalties.DeepCORALPenalty()}, target, False
    watched = {"early_stopping": True, "validation_fraction": 0.3, "verbose": True}
    yield "early-stopping", watched | {"checkpoint_dir": "checkpoints"}, {}, False
    yield "loaded-encoder", {}, {}, True


def settings():
    """Like ``networks``, for the other families."""
    frozen = FrozenEstimator(LogisticRegression().fit(X, Y))
    for name, params in {
        "symmetric": {"laplacian": "symmetric"},
        "random-walk": {"laplacian": "random_walk"},
        "unnormalized": {"laplacian": "unnormalized"},
        "all-pairs": {"n_neighbors": None, "solver": "direct"},
        "radius": {"n_neighbors": None, "radius": 2.0},
        "frozen": {"estimator": frozen},
        "approximate": {"neighbor_search": "approximate"},
    }.items():
        yield f"GLIF-{name}", _built(fairda.GLIFClassifier, **params), X, Y, SIDE

    for name, params in {
        "max-gap": {"max_gap": 0.1},
        "min-ratio": {"min_ratio": 0.8, "constraint": "demographic_parity"},
        "linear-max-gap": {"max_gap": 0.1, "kernel": "linear"},
        "odds": {"constraint": "equalized_odds", "warm_start": True},
        "mistreatment": {"constraint": "false_negative_rate"},
        "penalty": {"covariance_penalty": 1.0, "kernel": Matern()},
        "reference": {"reference": (X[:10], GROUPS["sensitive_features"][:10])},
    }.items():
        model = _built(fairda.StableFairSVC, alpha=0.01, tol=1e-5, **params)
        yield f"SVC-{name}", model, X, Y, GROUPS
    for cls in (fairda.StableFairLogisticRegression, fairda.StableFairRidgeClassifier):
        model = _built(cls, alpha=0.01, tol=1e-5, max_gap=0.1)
        yield f"{cls.__name__}-max-gap", model, X, Y, GROUPS
        ratio = {"min_ratio": 0.8, "constraint": "demographic_parity"}
        model = _built(cls, alpha=0.01, tol=1e-5, **ratio)
        yield f"{cls.__name__}-min-ratio", model, X, Y, GROUPS

    # As many classes as components: the shape of dual_coef_ does not tell its axes.
    for cls in (fairda.StableFairRidgeClassifier, fairda.LaplacianFairClassifier):
        model = _built(cls, kernel="rbf", n_components=3)
        yield f"{cls.__name__}-3-by-3", model, X, THREE_CLASSES, GROUPS
    model = _built(fairda.CORALClassifier, within_class=True)
    yield "CORAL-within-class", model, X, Y, GROUPS

    steps = [
        ("scale", StandardScaler()),
        ("metric", CounterfactualMetric(1)),
        ("clf", fairda.StableFairRidgeClassifier()),
    ]
    swap = ColumnSwap(["sex"])
    model = FairPipeline(steps, counterfactuals=swap, sensitive_columns=["sex"])
    yield "FairPipeline-frame", model, FRAME, Y, {}

    spanish = WordMask(["él", "ella"], mask="alguien", language="es")
    for name, mask, texts in [
        ("WordMask", WordMask("gender"), TEXTS),
        ("WordMask-spanish", spanish, ["él vuela", "Ella vuela", "él asa", "ella asa"]),
    ]:
        # The last step knows the masks, so a change of mask changes the outputs.
        model = make_pipeline(mask, TfidfVectorizer(), LogisticRegression())
        yield name, model, texts, JOBS, {}


def searches():
    """Like ``models``, for searches that hold every scorer between them."""
    sex, target = {"sensitive_columns": [1]}, SIDE["X_target"]
    scoring = {
        "accuracy": "accuracy",
        "consistency": metrics.make_consistency_scorer(ColumnSwap([1])),
        "worst_group": metrics.make_worst_group_accuracy_scorer(**sex),
        "true_negatives": metrics.make_group_true_negative_rate_scorer(**sex),
        "lipschitz": metrics.make_lipschitz_ratio_scorer(
            SubspaceMetric([[0, 1, 0, 0]])
        ),
        "leakage": metrics.make_subspace_leakage_scorer(**sex),
        "weighted": make_importance_weighted_scorer(target, flattening=0.5),
        "confidence": make_confidence_scorer(target),
    }
    rule = best_within(
        "accuracy", at_least={"consistency": 0.1}, at_most={"leakage": 0}
    )
    grid = {"penalty_weight": [0.1, 10.0]}
    network = build(fairda.CLPClassifier)
    yield (
        "table",
        GridSearchCV(network, grid, scoring=scoring, refit=rule, cv=2),
        X,
        Y,
        PAIRS,
    )

    swap = WordSwap("gender")
    scoring = {
        "consistency": metrics.make_consistency_scorer(swap),
        "true_negatives": metrics.make_group_true_negative_rate_scorer(
            WordSwap(["he", "she"]), pos_label="pilot"
        ),
    }
    steps = [("words", TfidfVectorizer()), ("clf", fairda.LaplacianFairClassifier())]
    search = GridSearchCV(
        FairPipeline(steps, counterfactuals=swap),
        {"clf__penalty_weight": [0.1, 10.0]},
        scoring=scoring,
        refit=best_within("consistency", if_none="raise"),
        cv=2,
    )
    yield "text", search, TEXTS * 2, JOBS * 2, {}


def generators():
    """Each generator's name, the generator, and rows to make variants of."""
    yield "ColumnSwap", ColumnSwap(["sex"]).fit(FRAME), FRAME[:5]
    yield "ColumnSwap-values", ColumnSwap({1: [1, 0]}).fit(X), X[:5]
    texts = ["A Sikh's choir of sikhs", "An old man thanked her."]
    yield "WordSwap", WordSwap("identity", max_variants=3).fit(texts), texts
    yield "WordSwap-unfitted", WordSwap({"sikh": "asian", "man": "owl"}), texts
    texts = ["Greg Baker applied. Mr Baker sent his CV.", "Nobody is named here."]
    yield "NameSwap", NameSwap(max_variants=3).fit(texts), texts
    texts = ["İyi kız geldi.", "KIZ geldi."]
    yield (
        "WordSwap-turkish",
        WordSwap(["kız", "erkek"], language="tr").fit(texts),
        texts,
    )


def results():
    """Each result's name, and the result."""
    model = LogisticRegression().fit(FRAME, Y)
    metric = {"fair_metric": SubspaceMetric([[0, 1, 0, 0]])}
    certificate = audit.certify_individual_fairness(
        model, FRAME, eps=0.1, reach=1, **metric
    )
    yield "Certificate", certificate
    yield "AuditResult", audit.audit_individual_fairness(model, FRAME, Y, **metric)
    yield "LipschitzRatio", metrics.lipschitz_ratio(model, FRAME[:10], **metric)
    report = audit.compare_models(
        {"plain": LogisticRegression(), "broken": LogisticRegression(C=-1)},
        X,
        Y,
        X_counterfactual=ColumnSwap([1]),
        X_target=PAIRS["X_counterfactual"],
        y_target=Y,
        cv=2,
        verbose=False,
        **GROUPS,
    )
    yield "ComparisonReport", report

    machine = fairda.StableFairRidgeClassifier(alpha=0.1)
    refits = {"random_state": 0, **GROUPS}
    path = stability.stability_path(machine, X, Y, alphas=[0.1, 1], n_fits=2, **refits)
    yield "StabilityPath", path
    spread = stability.empirical_stability(machine, X, Y, n_fits=2, **refits)
    yield "EmpiricalStability", spread
    change = stability.replace_one_sensitivity(
        machine, X, Y, n_replacements=2, **refits
    )
    yield "ReplaceOneSensitivity", change
    proved = machine.fit(X, Y, **GROUPS).stability_
    yield "StabilityBounds", proved
    yield "RiskBound", proved.generalization_bound()

    (target,) = SIDE["X_target"]
    graph = fairda.LaplacianFairRegressor().fit(X, X[:, 0], **TARGET)
    bound = bounds.transductive_bound(graph, X, X[:, 0], target, assumed_roughness=1.0)
    yield "TargetErrorBound", bound

    network = build(fairda.DeepCORALClassifier).fit(X, Y, **TARGET)
    for display in [
        report.plot(),
        plotting.BoundDisplay(bound),
        plotting.StabilityPathDisplay(path),
        plotting.AlignmentDisplay.from_estimator(network, X, target),
        plotting.FairMetricDisplay.from_estimator(metric["fair_metric"].fit(X)),
    ]:
        yield type(display).__name__, display
