"""The most accurate deterministic rule on any classifier, within a group limit."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, get_tags

from .._data.groups import Groups, check_groups
from .._data.rates import CRITERIA, positive_codes, require_cells
from .._data.side_data import FitData, encode_classes
from .._utils.estimator import parameters
from .._utils.params import check_choice, check_number
from ._estimator import GroupFair, deal, weights_of
from ._membership import ExactGroups
from ._offsets import constant, decide
from ._problem import Limit, Problem, gap_and_ratio
from ._promise import passing, rule_sequence
from ._scores import Scale, class_outputs
from ._search import RuleSearch
from ._thresholds import ThresholdSearch
from ._warnings import warn_if_useless, warn_of_no_promise

_CONSTRAINTS = ("demographic_parity", "equal_opportunity", "equalized_odds")
_DEFAULT_GAP = 0.02
_MOST_RATES = 400


@parameters
class GroupFairClassifier(ClassifierMixin, GroupFair):
    """Change a classifier's decisions so that groups' rates meet a limit.

    This estimator wraps any classifier, and looks for the most accurate deterministic
    decision rule that meets the limit. The rule compares the classifier's
    probabilities with a threshold. If the groups can be read from ``X``, each group
    has one threshold. Otherwise, the threshold depends on the row's estimated
    probability of belonging to each group. In both cases, ``predict`` needs only ``X``.

    The fit maximises the accuracy that is expected under the classifier's own
    probabilities. It therefore respects the classifier's class weights or tuned
    threshold, and leaves a classifier that already meets the limit unchanged.

    Without ``confidence``, the limit holds on the rows passed to ``fit``, when they are
    scored out of fold. On new rows, the rates differ because of sampling noise.

    Parameters
    ----------
    estimator : classifier
        Any classifier or pipeline. It is cloned, and fitted on ``X`` exactly as you
        passed it. To use a fitted model, wrap it in ``FrozenEstimator`` and call
        ``fit`` with rows that it was not trained on.
    constraint : str, default="demographic_parity"
        The rates to compare between groups. ``"demographic_parity"`` compares
        selection rates, which are the shares of rows that get the favourable label.
        ``"equal_opportunity"`` compares true positive rates. ``"equalized_odds"``
        compares both true positive rates and false positive rates.
    max_gap : float, default=None
        The largest difference allowed between two groups' rates. If you give neither
        this nor ``min_ratio``, it is 0.02.
    min_ratio : float, default=None
        The smallest ratio allowed between the lowest rate and the highest. The
        four-fifths rule is 0.8. If you also give ``max_gap``, the rule meets both.
    selection_rate : float, default=None
        The share of all rows that get the favourable label. If tied scores make that
        share impossible, the rule selects the nearest share below it.
    pos_label : label, default=None
        The favourable label. With two classes, the default is the second in sorted
        order. With more classes, the default limits the rate of every class, and a
        label limits only the rate of that class.
    confidence : float, default=None
        The probability with which the limit must hold in the population that the rows
        were drawn from. If it is set, half of the rows are used to fit the models and
        a sequence of candidate rules, and the other half to test those rules. If no
        rule passes, the fit warns and the model always predicts the same class.
    group_estimator : classifier, default=None
        A classifier with ``predict_proba`` that estimates the groups from ``X``. By
        default, the fit first looks for the groups among the columns of ``X``. If they
        are not there, it fits a logistic regression on the scores of ``estimator`` and
        on the columns, or on the words if ``X`` holds texts.
    cv : int, splitter or iterable, default=5
        The folds that give the out-of-fold scores and group probabilities. Each row
        must be in exactly one test fold.
    random_state : int or RandomState, default=None
        The seed for the folds, and for the two halves that ``confidence`` uses.
        ``None`` is the same as 0, so that the same rows give the same rule.

    Attributes
    ----------
    estimator_ : classifier
        The fitted classifier, without the rule.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    groups_ : list
        The groups. They are tuples if ``sensitive_features`` has several columns.
    gap_, ratio_ : float
        The largest difference and the smallest ratio between two groups' rates. They
        are measured out of fold or, with ``confidence``, on the half of the rows that
        was used for the test. They are NaN where they are undefined.
    selection_rate_ : float
        The share of those same rows that get the favourable label. It is NaN if there
        is no single favourable label.
    thresholds_ : dict or None
        Each group's threshold on the probability of the favourable label, or on its
        decision value if the classifier has no probabilities. It is ``None`` unless
        there are two classes and the groups can be read from ``X``.
    promised_ : bool
        Whether the rule passed the test that ``confidence`` asks for.
    n_features_in_ : int
        The number of columns of ``X``, if it has columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns, if they are all strings.

    References
    ----------
    Menon and Williamson (2018). The cost of fairness in binary classification.

    Angelopoulos, Bates, Candès, Jordan and Lei (2021). Learn then Test: calibrating
    predictive algorithms to achieve risk control.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_fairda.datasets import make_factor_model
    >>> data = make_factor_model(2000, confounding=0.4, random_state=0)
    >>> model = GroupFairClassifier(LogisticRegression(), min_ratio=0.8)
    >>> model = model.fit(data.X, data.y, sensitive_features=data.sensitive_features)
    >>> model.ratio_ >= 0.8
    True
    """

    constraint: str = "demographic_parity"
    max_gap: float | None = None
    min_ratio: float | None = None
    selection_rate: float | None = None
    pos_label: Any = None
    confidence: float | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("constraint", self.constraint, _CONSTRAINTS)
        for name in ("max_gap", "min_ratio"):
            check_number(name, getattr(self, name), at_least=0, at_most=1, also=[None])
        for name in ("selection_rate", "confidence"):
            check_number(name, getattr(self, name), above=0, below=1, also=[None])

    @property
    def _limit(self) -> Limit:
        has_none = self.max_gap is None and self.min_ratio is None
        return Limit(_DEFAULT_GAP if has_none else self.max_gap, self.min_ratio)

    def _fit(self, data: FitData) -> None:
        self._set_classes(data)
        self.thresholds_: dict[Any, float] | None = None
        self.promised_ = False
        if data.groups is None:
            self._fit_without_groups(data)
        elif self.confidence is None:
            self._require_cells(data, "sensitive_features")
            search = self._fit_models(data)
            offsets = search.exactly(self._limit)
            self._keep(offsets, search.problem, search.versions[0], data)
        else:
            self._fit_with_promise(data, data.groups)

    def _set_classes(self, data: FitData) -> None:
        """Set ``classes_``, and those of them whose rates are limited."""
        if data.y is None and self.constraint != "demographic_parity":
            raise ValueError(
                f"constraint={self.constraint!r} needs the labels y. Pass y to fit, or "
                "use constraint='demographic_parity'."
            )
        if self._is_frozen:
            self.classes_ = np.asarray(self.estimator.classes_)
            given = [] if data.y is None else np.unique(data.y).tolist()
            if unknown := [v for v in given if v not in self.classes_.tolist()]:
                raise ValueError(
                    f"y has the labels {unknown[:5]}, but the frozen estimator's "
                    f"classes are {self.classes_.tolist()}. Use the same labels."
                )
        else:
            self.classes_ = encode_classes(data.y)[0]
        one_sided = self.min_ratio is not None or self.selection_rate is not None
        limited = positive_codes(self.pos_label, self.classes_, matters=one_sided)
        self._limited = limited.tolist()
        if self.selection_rate is not None and len(self._limited) > 1:
            raise ValueError(
                "selection_rate is the share of the favourable label. With more than "
                "two classes, name that label in pos_label."
            )

    def _codes(self, data: FitData) -> np.ndarray:
        """Each label's position in ``classes_``; 0 without labels."""
        if data.y is None:
            return np.zeros(len(weights_of(data)), dtype=np.intp)
        order = self.classes_.argsort()
        return order[self.classes_.searchsorted(data.y, sorter=order)]

    def _require_cells(self, data: FitData, where: str) -> None:
        assert data.groups is not None
        signs = np.where(self._codes(data) == np.c_[self._limited], 1, -1)
        labels, weights = self.classes_[self._limited].tolist(), weights_of(data)
        require_cells(self.constraint, signs, labels, data.groups, weights, where)
        n_rates = len(signs) * len(CRITERIA[self.constraint]) * len(self.groups_)
        if n_rates > _MOST_RATES:
            raise ValueError(
                f"These classes and groups have {n_rates} rates to limit, but the "
                f"maximum is {_MOST_RATES}. Name one class in pos_label, or merge "
                "groups in sensitive_features."
            )

    def _problem(self, data: FitData, outputs: np.ndarray) -> Problem:
        weights = weights_of(data)
        groups = data.groups or check_groups(np.zeros(len(weights)), len(weights))
        return Problem(
            self._scale.gains(outputs),
            self._codes(data),
            groups.codes,
            weights,
            len(groups.labels),
            self.constraint if data.groups else "demographic_parity",
            self._limited,
            self.selection_rate,
        )

    def _fit_scale(self, data: FitData, outputs: np.ndarray) -> None:
        labels = None if data.y is None else self._codes(data)
        self._scale = Scale.fit(self.estimator_, outputs, labels)
        if len(self.classes_) == 2:
            X = data.X_named
            own = outputs if self._is_frozen else self._outputs(self.estimator_, X)
            second = self.classes_[1]
            self._scale = self._scale.following(self.estimator_, X, own, second)

    def _fit_without_groups(self, data: FitData) -> None:
        """The estimator's own decisions, or its best rows at the selection rate."""
        is_plain = self.selection_rate is None
        if is_plain:
            self.estimator_ = self._fit_estimator(data)
            outputs = self._finite_outputs(self.estimator_, data.X_named)
        else:
            outputs = self._fit_outputs(data, self._splits(data, self._codes(data)))
        self._fit_scale(data, outputs)
        self._groups, problem = None, self._problem(data, outputs)
        offsets = np.zeros((1, len(self.classes_)))
        if not is_plain:
            offsets[0, self._limited] = ThresholdSearch(problem).solve(self._limit)
        self._keep(offsets, problem, np.ones((len(outputs), 1)), data)

    def _fit_models(self, data: FitData) -> RuleSearch:
        """Fit the classifier and the model of the groups, but not the rule."""
        assert data.groups is not None
        codes = data.groups.codes
        columns = self._read_columns(data.X_named, len(self.groups_))
        splits = self._splits(data, self._codes(data) * len(self.groups_) + codes)
        outputs = self._fit_outputs(data, splits)
        self._fit_scale(data, outputs)
        logits, problem = self._scale.logits(outputs), self._problem(data, outputs)
        versions = self._fit_groups(columns, data, codes, logits, splits)
        is_exact = isinstance(self._groups, ExactGroups)
        self._quadratic = not (is_exact or self.constraint == "demographic_parity")
        return RuleSearch(problem, list(map(self._features, versions)), is_exact)

    def _fit_with_promise(self, data: FitData, groups: Groups) -> None:
        assert self.confidence is not None
        if np.ptp(weights_of(data)):
            raise ValueError(
                "confidence cannot be used with unequal sample_weight, because its "
                "test counts the rows. Leave out confidence or sample_weight."
            )
        self._require_cells(data, "sensitive_features")
        if (sizes := np.bincount(groups.codes)).min() < 2:
            raise ValueError(
                f"Group {groups.labels[sizes.argmin()]!r} has one row, which is too "
                "few for confidence. Merge it with another group, or add rows."
            )
        # Labels play no part in the split, so that the halves are independent.
        halves = deal(groups.codes, 2, self._generator())
        fitting, testing = (
            replace(data, sample_weight=None).take(np.flatnonzero(halves == half))
            for half in (0, 1)
        )
        for half in (fitting, testing):
            self._require_cells(half, "one of the halves that confidence needs")
        rules = rule_sequence(self._fit_models(fitting).roughly, self._limit)

        outputs = self._finite_outputs(self.estimator_, testing.X_named)
        problem = self._problem(testing, outputs)
        features = self._new_features(testing.X_named, outputs)
        decisions = partial(decide, problem.scores, features)
        passed = passing(
            lambda position: problem.counts(decisions(rules[position])),
            problem.sizes,
            self._limit,
            self.confidence,
        )
        if passed:
            self.promised_ = True
            # With a selection rate, a rule could gain by straying from it.
            choice = passed if self.selection_rate is None else passed[-1:]
            best = max(rules[choice], key=lambda rule: problem.value(decisions(rule)))
            self._keep(best, problem, features, testing)
            return
        # A ratio is undefined if nobody is selected.
        by_ratio = self.min_ratio is not None and len(self._limited) == 1
        label = self._limited[0] if by_ratio else problem.scores.sum(axis=0).argmax()
        self._keep(constant(rules[0].shape, label), problem, features)
        warn_of_no_promise(self, problem, label)

    def _keep(
        self,
        offsets: np.ndarray,
        problem: Problem,
        features: np.ndarray,
        data: FitData | None = None,
    ) -> None:
        """Store the rule and its figures; with ``data``, warn if it is of no use."""
        self._offsets = offsets
        decisions = decide(problem.scores, features, offsets)
        self.gap_, self.ratio_ = gap_and_ratio(problem.rates(decisions))
        label, self.selection_rate_ = self._limited[0], np.nan
        if len(self._limited) == 1:
            selected = np.average(decisions == label, weights=problem.weights)
            self.selection_rate_ = float(selected)
        if isinstance(self._groups, ExactGroups) and len(self.classes_) == 2:
            by_group = offsets[:-1] + offsets[-1]
            leads = by_group[:, label] - by_group[:, 1 - label]
            thresholds = self._scale.thresholds(leads, label).tolist()
            self.thresholds_ = dict(zip(self.groups_, thresholds, strict=True))
        if data is not None:
            warn_if_useless(self, problem, decisions, data)

    def _outputs(self, estimator: Any, X: Any) -> np.ndarray:
        return class_outputs(estimator, X, self.classes_)

    def _features(self, groups: np.ndarray) -> np.ndarray:
        """Return the features in which the thresholds are linear.

        These are the groups' probabilities and a constant. For constraints other than
        demographic parity the best thresholds are not linear, so squares are added.
        """
        squares = [groups**2] if self._quadratic else []
        return np.hstack([groups, *squares, np.ones((len(groups), 1))])

    def _new_features(self, X: Any, outputs: np.ndarray) -> np.ndarray:
        if self._groups is None:
            return np.ones((len(outputs), 1))
        return self._features(self._groups.predict(X, self._scale.logits(outputs)))

    def _values(self, X: Any) -> np.ndarray:
        outputs = self._new_outputs(X)
        return (
            self._scale.gains(outputs) - self._new_features(X, outputs) @ self._offsets
        )

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the classifier's probabilities, adjusted by the rule's thresholds.

        The limit holds only for the decisions of ``predict``. It does not hold if you
        apply another threshold to these scores.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or list of str
            The rows to predict, in the same format as in ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the score is positive where ``classes_[1]`` is predicted.
            With more classes, the predicted class has the largest score.
        """
        values = self._values(X)
        return values[:, 1] - values[:, 0] if values.shape[1] == 2 else values

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of each row with the rule that meets the limit.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or list of str
            The rows to predict, in the same format as in ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        codes = self._values(X).argmax(axis=1)
        return self.classes_[codes]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator).classifier_tags
            if inner and tags.classifier_tags:
                tags.classifier_tags.multi_class = inner.multi_class
        return tags
