"""The loss-ratio test of individual fairness."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import norm

from .._base.extras import import_extra
from .._base.groups import check_groups
from .._base.params import check_choice, check_number
from .._base.randomness import own_generator
from ._attacks import dearest_scale, follow_gradient, log_loss, search
from ._subject import Subject


@dataclass(frozen=True, eq=False, repr=False)
class AuditResult:
    """What :func:`audit_individual_fairness` found; ``print`` it for a summary.

    Attributes
    ----------
    ratios : ndarray of shape (n_samples,)
        Each row's loss after the attack, divided by its loss before.
    X, X_attacked : ndarray of shape (n_samples, n_features)
        The rows before and after, in the metric's space.
    feature_names : list of str
        The columns of that space.
    predictions, attacked_predictions : ndarray of shape (n_samples,)
        The model's labels before and after.
    distances : ndarray of shape (n_samples,)
        The fair distance that each row moved.
    method : {"gradient", "search"}
        The attack that was used.
    threshold, confidence, distance_weight, attack_lr : float
        The settings, with ``"auto"`` resolved.
    """

    ratios: np.ndarray
    X: np.ndarray
    X_attacked: np.ndarray
    feature_names: list[str]
    predictions: np.ndarray
    attacked_predictions: np.ndarray
    distances: np.ndarray
    method: str
    threshold: float
    confidence: float
    distance_weight: float
    attack_lr: float

    @property
    def mean_ratio(self) -> float:
        """The test statistic."""
        return float(self.ratios.mean())

    @property
    def median_ratio(self) -> float:
        """Far below the mean when a few rows carry the result."""
        return float(np.median(self.ratios))

    @property
    def _standard_error(self) -> float:
        return float(self.ratios.std(ddof=1) / np.sqrt(len(self.ratios)))

    @property
    def lower_bound(self) -> float:
        """The one-sided confidence bound on the population's mean ratio."""
        return self.mean_ratio - float(norm.ppf(self.confidence)) * self._standard_error

    @property
    def pvalue(self) -> float:
        """For the hypothesis that this mean is at most ``threshold``."""
        excess, error = self.mean_ratio - self.threshold, self._standard_error
        return float(norm.sf(excess / error) if error else excess <= 0)

    @property
    def rejected(self) -> bool:
        """Whether the model was shown to be unfair. ``False`` proves nothing."""
        return self.lower_bound > self.threshold

    def worst_rows(self, n: int = 5) -> Any:
        """Return the rows with the largest ratios, each above its attacked version.

        Parameters
        ----------
        n : int, default=5
            How many rows.

        Returns
        -------
        pandas.DataFrame
            Indexed by position in ``X`` and version. The ratio, the fair distance
            and the prediction come first, then the features, most moved first.
        """
        check_number("n", n, at_least=1, integer=True)
        pd = import_extra("pandas", extra="report", needed_by="worst_rows")
        worst = np.argsort(-self.ratios, kind="stable")[:n]
        moved = np.abs(self.X_attacked[worst] - self.X[worst]).sum(axis=0)
        order = np.argsort(-moved, kind="stable")

        def paired(before: np.ndarray, after: np.ndarray) -> np.ndarray:
            pairs = np.stack([before[worst], after[worst]], axis=1)
            return pairs.reshape(-1, *before.shape[1:])

        outcome = {
            "loss_ratio": paired(np.ones_like(self.ratios), self.ratios),
            "fair_distance": paired(np.zeros_like(self.distances), self.distances),
            "prediction": paired(self.predictions, self.attacked_predictions),
        }
        features = pd.DataFrame(
            paired(self.X, self.X_attacked), columns=self.feature_names
        )
        table = pd.concat([pd.DataFrame(outcome), features.iloc[:, order]], axis=1)
        versions = [worst, ["original", "attacked"]]
        return table.set_axis(
            pd.MultiIndex.from_product(versions, names=["row", "version"])
        )

    def __repr__(self) -> str:
        verdict = "Rejected" if self.rejected else "Not rejected, which is no proof"
        flipped = np.mean(self.predictions != self.attacked_predictions)
        return (
            f"{verdict} (p = {self.pvalue:.2g}, threshold {self.threshold:g}).\n"
            f"Loss ratio on {len(self.ratios)} rows, by {self.method}: mean "
            f"{self.mean_ratio:.3f}, median {self.median_ratio:.3f}, "
            f"{100 * self.confidence:g}% lower bound {self.lower_bound:.3f}.\n"
            f"The attack changed the label of {flipped:.1%} of the rows."
        )


def audit_individual_fairness(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    fair_metric: Any,
    sensitive_features: Any = None,
    X_counterfactual: Any = None,
    threshold: float = 1.25,
    confidence: float = 0.95,
    method: str = "auto",
    distance_weight: float | str = "auto",
    attack_steps: int = 200,
    attack_lr: float | str = "auto",
    min_loss: float = 0.01,
    random_state: Any = 0,
) -> AuditResult:
    """Test whether fairly similar rows can raise a classifier's loss.

    Each row is moved to increase ``loss - distance_weight · d²``, with the log loss.
    The model is rejected if the mean of ``loss after / loss before`` is above
    ``threshold`` at the given confidence (Maity, Xue, Yurochkin and Sun, 2021).

    Parameters
    ----------
    estimator : fitted classifier, pipeline or search
        Any that has ``predict_proba``; failing that, ``decision_function``, whose
        values are then read as logits.
    X : array-like of shape (n_samples, ...)
        Independent held-out rows, as ``estimator.predict`` takes them.
    y : array-like of shape (n_samples,)
        Their labels.
    fair_metric : fair metric or None
        A metric on the input of the last step (before any fair-metric steps that
        directly precede it). A fitted one, such as a model's ``fair_metric_``, is
        used as it is; otherwise a clone is fitted on ``X``. ``None`` is Euclidean.
    sensitive_features, X_counterfactual : array-like, default=None
        Side data of ``X`` for fitting ``fair_metric``.
    threshold : float, default=1.25
        The largest mean ratio that counts as fair.
    confidence : float, default=0.95
        One minus the false-alarm rate.
    method : {"auto", "gradient", "search"}, default="auto"
        ``"auto"`` takes the gradient of linear models, RBF machines and networks,
        and otherwise searches at random along the metric's cheap directions.
    distance_weight : float or "auto", default="auto"
        The price of ``d²``. ``"auto"`` is 50 on standardised features, and in
        general 50 over the largest variance of a feature, rounded to a power of 10.
    attack_steps : int, default=200
        Gradient steps, or trials a row. Only ``attack_steps · attack_lr`` limits
        how far a row moves along free directions.
    attack_lr : float or "auto", default="auto"
        Step size. ``"auto"`` is the most allowed: ``1 / (2 distance_weight λ_max(Σ))``.
    min_loss : float, default=0.01
        Both losses are raised to at least this, so that going from 99.99% sure to
        99.9% sure does not count as a tenfold loss.
    random_state : int, RandomState or None, default=0
        Seeds the search.

    Returns
    -------
    AuditResult
        With ``pvalue``, ``lower_bound``, ``rejected`` and ``worst_rows()``.
    """
    check_number("threshold", threshold, at_least=1)
    check_number("confidence", confidence, at_least=0.5, below=1)
    check_choice("method", method, ("auto", "gradient", "search"))
    check_number("distance_weight", distance_weight, above=0, also=["auto"])
    check_number("attack_steps", attack_steps, at_least=1, integer=True)
    check_number("attack_lr", attack_lr, above=0, also=["auto"])
    check_number("min_loss", min_loss, above=0)
    rng = own_generator(random_state)
    subject = Subject.of(
        estimator, X, fair_metric, sensitive_features, X_counterfactual
    )
    rows, codes = subject.rows, _class_codes(subject, y)
    before = log_loss(subject.logits(rows), codes)
    weight, step = _resolve_steps(subject, distance_weight, attack_lr)
    method = _resolve_method(subject, method)
    if method == "gradient":
        attacked = follow_gradient(subject, codes, weight, attack_steps, step)
    else:
        attacked = search(subject, codes, weight, attack_steps, step, rng)
    after = log_loss(subject.logits(attacked), codes)
    return AuditResult(
        ratios=after.clip(min=min_loss) / before.clip(min=min_loss),
        X=rows.copy(),
        X_attacked=attacked,
        feature_names=subject.feature_names,
        predictions=subject.predict(rows),
        attacked_predictions=subject.predict(attacked),
        distances=np.linalg.norm(subject.geometry.transform(attacked - rows), axis=1),
        method=method,
        threshold=threshold,
        confidence=confidence,
        distance_weight=weight,
        attack_lr=step,
    )


def _class_codes(subject: Subject, y: ArrayLike) -> np.ndarray:
    """Each label's position in the model's classes."""
    if len(subject.rows) < 2:
        raise ValueError("X has 1 row; the test needs at least 2, and better hundreds.")
    given = check_groups(y, len(subject.rows), name="y")
    classes = np.asarray(subject.model.classes_).tolist()
    if unknown := [label for label in given.labels if label not in classes]:
        raise ValueError(
            f"y has the labels {unknown[:5]}, but estimator's classes are {classes}."
        )
    return np.array([classes.index(label) for label in given.labels])[given.codes]


def _resolve_steps(subject: Subject, weight: Any, step: Any) -> tuple[float, float]:
    if weight == "auto":
        variances = subject.rows.var(axis=0)
        if variances.max() > 100 * max(np.median(variances), 1):
            warnings.warn(
                f"The feature {subject.feature_names[variances.argmax()]!r} varies far "
                "more than the others, so moves in those cost next to nothing. Put a "
                "scaler before the model, or set distance_weight.",
                stacklevel=3,
            )
        # Rounded, so that samples of one table get the same test.
        weight = 50 / 10 ** np.round(np.log10(variances.max() or 1))
    longest = 1 / (2 * weight * (dearest_scale(subject.geometry) or 1) ** 2)
    if step == "auto":
        step = longest
    if step > longest * (1 + 1e-9):
        raise ValueError(
            f"attack_lr={step} overshoots: with distance_weight={weight:g} and this "
            f"metric it must be at most {longest:.4g}. Raise attack_steps instead."
        )
    return float(weight), float(step)


def _resolve_method(subject: Subject, method: str) -> str:
    has_proba = hasattr(subject.model, "predict_proba")
    output = "predict_proba" if has_proba else "decision_function"
    if method != "search" and subject.formula_gives(output):
        return "gradient"
    if method == "gradient":
        raise ValueError(
            f"The gradient of {type(subject.model).__name__}.{output} is not known. "
            "Use method='search'."
        )
    return "search"
