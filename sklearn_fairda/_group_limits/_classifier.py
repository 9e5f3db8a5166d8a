"""The most accurate deterministic rule on any classifier, within a group limit."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, get_tags

from .._data.groups import encode_labels
from .._data.limit import GroupLimit, check_pos_label
from .._data.rows import count_rows
from .._data.side_data import FitData
from .._data.wrapped import check_finite_outputs, class_codes, classes_of
from .._utils.estimator import parameters
from .._utils.out_of_fold import stratified_folds
from .._utils.params import check_number
from ._estimator import GroupFair
from ._offsets import constant_offsets
from ._promise import passing, rule_sequence
from ._scored_rows import ScoredRows
from ._scores import Scale, class_outputs
from ._search import RuleSearch
from ._warnings import warn_if_useless, warn_of_no_promise, warn_of_overfit

_CONSTRAINTS = ("demographic_parity", "equal_opportunity", "equalized_odds")
_DEFAULT_GAP = 0.02
_MOST_RATES = 400


@parameters
class GroupFairClassifier(ClassifierMixin, GroupFair):
    """Change a classifier's decisions so that groups' rates meet a limit.

    The rule compares the classifier's probabilities with a threshold, which depends on
    the row's estimated group. It is deterministic, needs only ``X`` in ``predict``, and
    has the best accuracy that is expected under the classifier's own probabilities
    (Menon and Williamson, 2018). So it respects class weights and a tuned threshold.

    Parameters
    ----------
    estimator : classifier
        Any classifier or pipeline, which is cloned and gets ``X`` as you passed it.
        Wrap a fitted one in ``FrozenEstimator``, and pass rows that are new to it.
    sensitive_columns : list of str or int, default=None
        The columns of ``X`` that hold the groups, in place of ``sensitive_features``.
        ``estimator`` gets them, but the rule reads them only with ``by_group=True``.
    by_group : bool, default=False
        Whether to read each row's group from ``sensitive_columns``, and give each
        group its own threshold. ``predict`` then refuses a missing or unknown group.
    constraint : str, default="demographic_parity"
        The rates to compare: selection rates, true positive rates with
        ``"equal_opportunity"``, or those and false ones with ``"equalized_odds"``.
    max_gap, min_ratio : float, default=None
        The largest difference and the smallest ratio allowed between two groups' rates.
        The four-fifths rule is ``min_ratio=0.8``. With neither, ``max_gap`` is 0.02.
    selection_rate : float, default=None
        The share of rows that get the favourable label; less, if their scores tie.
    pos_label : label, default=None
        The favourable label; 1 for 0 and 1, -1 and 1, or booleans. Two other labels
        need it for ``min_ratio``, ``selection_rate`` and ``"equal_opportunity"``. With
        more classes, the rate of every class is limited unless you name one.
    margin : bool, default=True
        Whether to leave a margin for noise, so that new rows break the limit in at most
        15% of fits. If the rows are too few for that, ``fit`` warns. ``False`` uses all
        of the limit, which suits a batch whose rows are the only ones to decide.
    confidence : float, default=None
        The probability with which the limit must hold in the population. Half of the
        rows then test the rules that the other half gave, which sets the margin. If no
        rule passes, ``fit`` warns and the model always predicts the same class.
    monotone_columns : list of str or int, default=None
        Columns in which ``estimator`` is monotone, and the decisions must be too. Those
        of its own ``monotone_constraints`` or ``monotonic_cst`` need not be listed.
    group_estimator : classifier, default=None
        What estimates the groups, from all columns but sensitive and monotone ones. The
        default is a logistic regression on what ``estimator`` uses, and on its scores.
    cv : int, splitter or iterable, default=5
        The folds for the scores and the groups. Each row must be in one test fold.
    random_state : int or RandomState, default=None
        The seed for the folds and the halves. ``None`` is the same as 0.

    Attributes
    ----------
    estimator_ : classifier
        The fitted classifier, without the rule.
    classes_, groups_ : ndarray and list
        The labels and the groups, which are tuples if they come from several columns.
    pos_label_ : label or None
        The favourable label, if there is one and it is known.
    by_group_ : bool
        Whether the rule reads each row's group: with ``by_group``, or if ``estimator``
        uses a column that holds the groups and is not among ``sensitive_columns``.
    rule_columns_, monotone_columns_ : list
        The columns that the rule reads (``None`` if ``X`` is not a table), and those
        that are kept from it so that it stays monotone. ``by_group`` always does.
    group_accuracy_ : float
        The share of rows whose likeliest group is their known one, out of fold.
    gap_, ratio_, selection_rate_ : float
        What the rule achieves out of fold, or on the tested half with ``confidence``.
    gap_range_, ratio_range_ : (float, float)
        The 95% ranges of the gap and the ratio, on as many new rows or more.
    thresholds_ : dict or None
        With ``by_group`` and two classes, each group's threshold on the probability
        or decision value of ``pos_label_``, or else of ``classes_[1]``.
    promised_ : bool
        Whether the rule passed the test of ``confidence``, and is not constant.
    n_features_in_, feature_names_in_ : int and ndarray
        The number of columns of ``X`` and their names, if it has any.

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
        for name in ("selection_rate", "confidence"):
            check_number(name, getattr(self, name), above=0, below=1, also=[None])
        if self.confidence is not None and not self.margin:
            raise ValueError("confidence sets a margin, so leave out margin=False.")

    def _fit(self, data: FitData) -> None:
        self.classes_ = classes_of(self.estimator, data.y)
        limit = self._check_limit(data)
        self.pos_label_ = limit.pos_label
        self.thresholds_: dict[Any, float] | None = None
        self.promised_ = False
        self.ratio_range_ = (np.nan, np.nan)
        self._quadratic = limit.needs_labels and not self.by_group
        if data.groups is None:  # all rows are one group, for the selection rate
            limit = replace(limit, constraint="demographic_parity")
        else:
            self._require_rows(data, limit, self._groups_argument)
        if data.groups is not None and self.confidence is not None:
            self._fit_with_promise(data, limit, self.confidence)
            return
        rows = self._fit_models(data, limit)
        search = RuleSearch(rows, self.by_group)
        offsets = search.exactly(limit)
        if data.groups is not None and self.margin:
            offsets = search.with_margin(offsets)
        if not limit.is_met(final := rows.rates(rows.decide(offsets, -1))):
            warn_of_overfit(rows.describe(final))
        self._keep(offsets, rows, data)

    def _check_limit(self, data: FitData) -> GroupLimit:
        has_none = self.max_gap is None and self.min_ratio is None
        selects = self.selection_rate is not None
        limit = GroupLimit.check(
            self.constraint,
            self.classes_,
            max_gap=_DEFAULT_GAP if has_none else self.max_gap,
            min_ratio=self.min_ratio,
            pos_label=check_pos_label(self.pos_label, self.classes_, required=selects),
            supported=_CONSTRAINTS,
        )
        if data.y is None and limit.needs_labels:
            raise ValueError(
                f"constraint={self.constraint!r} needs the labels y. Pass y to fit, or "
                "use constraint='demographic_parity'."
            )
        n_rates = limit.compared_rows(self.classes_[:1]).size * len(self.groups_)
        if n_rates > _MOST_RATES:
            raise ValueError(
                f"These classes and groups have {n_rates} rates to limit, but the "
                f"maximum is {_MOST_RATES}. Name one class in pos_label, or merge "
                f"groups in {self._groups_argument}."
            )
        return limit

    def _codes(self, data: FitData) -> np.ndarray:
        """Each label's position in ``classes_``; 0 without labels."""
        if data.y is None:
            return np.zeros(count_rows(data.X), dtype=np.intp)
        return class_codes(data.y, self.classes_, "y")

    def _require_rows(self, data: FitData, limit: GroupLimit, where: str) -> None:
        assert data.groups is not None
        labels = self.classes_[self._codes(data)]
        limit.require_rows(labels, data.groups, data.weights, where)

    def _scored(
        self,
        data: FitData,
        outputs: np.ndarray,
        groups: list[np.ndarray],
        limit: GroupLimit,
    ) -> ScoredRows:
        """The rows, with these versions of their ``groups``' probabilities."""
        labels = self._codes(data)
        return ScoredRows(
            scores=self._scale.gains(outputs),
            versions=list(map(self._features, groups)),
            labels=labels,
            groups=data.groups or encode_labels(np.zeros_like(labels), len(labels)),
            weights=data.weights,
            limit=limit,
            selection_rate=self.selection_rate,
        )

    def _fit_models(self, data: FitData, limit: GroupLimit) -> ScoredRows:
        """Fit the classifier and the model of the groups, but not the rule."""
        labels, groups = self._codes(data), data.groups
        strata = labels * (len(self.groups_) + 1) + (groups.codes if groups else 0)
        folds = self._folds(data, strata) if groups or self.selection_rate else []
        outputs, model = self._fit_outputs(data, folds), self.estimator_
        known = None if data.y is None else labels
        self._scale = Scale.fit(model, outputs, known, data.weights)
        if len(self.classes_) == 2:
            own = outputs if self._is_frozen else self._outputs(model, data.X)
            self._scale = self._scale.following(model, data.X, own, self.classes_[1])
        versions = self._fit_groups(data, self._scale.logits(outputs), folds)
        return self._scored(data, outputs, versions, limit)

    def _halves(self, data: FitData, limit: GroupLimit) -> list[FitData]:
        """The rows that fit the candidates for a promise, and those that test them."""
        assert data.groups is not None
        if np.ptp(data.weights):
            raise ValueError(
                "confidence cannot be used with unequal sample_weight, because its "
                "test counts the rows. Leave out confidence or sample_weight."
            )
        if data.groups.is_estimated:
            raise ValueError(
                "confidence cannot be used with sensitive_proba, because its test "
                "counts the rows of each group. Leave out one of the two."
            )
        if (sizes := data.groups.totals(np.ones(count_rows(data.X)))).min() < 2:
            raise ValueError(
                f"Group {self.groups_[sizes.argmin()]!r} has one row, which is too "
                "few for confidence. Merge it with another group, or add rows."
            )
        # Labels play no part in the split, so that the halves are independent.
        split = stratified_folds(data.groups.codes, 2, self._generator())[0]
        halves = [replace(data, sample_weight=None).take(half) for half in split]
        for half in halves:
            self._require_rows(half, limit, "one of the halves that confidence needs")
        return halves

    def _fit_with_promise(
        self, data: FitData, limit: GroupLimit, confidence: float
    ) -> None:
        fitting, testing = self._halves(data, limit)
        search = RuleSearch(self._fit_models(fitting, limit), self.by_group)
        rules = rule_sequence(search.roughly, limit)

        outputs = check_finite_outputs(self._outputs(self.estimator_, testing.X))
        groups = self._group_probabilities(testing.X, self._scale.logits(outputs))
        rows = self._scored(testing, outputs, [groups], limit)
        passed = passing(
            lambda position: rows.counts(rows.decide(rules[position])),
            rows.sizes,
            limit,
            confidence,
        )
        if passed:
            # With a selection rate, a rule could gain by straying from it.
            choice = passed if self.selection_rate is None else passed[-1:]
            best = max(rules[choice], key=rows.value)
            self.promised_ = bool(np.ptp(rows.decide(best)))  # not for a constant
            self._keep(best, rows, testing)
            return
        # A ratio is undefined if nobody is selected.
        by_ratio = self.min_ratio is not None and len(rows.limited) == 1
        label = rows.limited[0] if by_ratio else rows.scores.sum(axis=0).argmax()
        self._keep(constant_offsets(rules[0].shape, label), rows, None)
        warn_of_no_promise(self, rows, label)

    def _keep(
        self, offsets: np.ndarray, rows: ScoredRows, data: FitData | None
    ) -> None:
        """Store the rule and its figures; with ``data``, warn if it is of no use."""
        self._offsets = offsets
        decisions = rows.decide(offsets)
        rates = rows.rates(decisions)
        self.gap_, self.ratio_ = rows.limit.gap(rates), rows.limit.ratio(rates)
        label, self.selection_rate_ = rows.limited[0], np.nan
        if self.pos_label_ is not None:
            self.selection_rate_ = rows.selected(decisions)
        if self.by_group and len(self.classes_) == 2:
            of_groups = offsets[:-1] + offsets[-1]
            leads = of_groups[:, label] - of_groups[:, 1 - label]
            thresholds = self._scale.thresholds(leads, label).tolist()
            self.thresholds_ = dict(zip(self.groups_, thresholds, strict=True))
        if data is None:
            return
        if data.groups is not None:
            forecast = rows.forecast(decisions)
            self.gap_range_, self.ratio_range_ = forecast.ranges()
            if self.margin and self.confidence is None:
                forecast.warn_if_unsafe()
        warn_if_useless(self, rows, decisions, data)

    def _outputs(self, estimator: Any, X: Any) -> np.ndarray:
        return class_outputs(estimator, X, self.classes_)

    def _features(self, groups: np.ndarray) -> np.ndarray:
        """What the thresholds are linear in; only parity needs no squares."""
        squares = [groups**2] if self._quadratic else []
        return np.hstack([groups, *squares, np.ones((len(groups), 1))])

    def _values(self, X: Any) -> np.ndarray:
        outputs = self._new_outputs(X)
        groups = self._group_probabilities(X, self._scale.logits(outputs))
        return self._scale.gains(outputs) - self._features(groups) @ self._offsets

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the classifier's probabilities, adjusted by the rule's thresholds.

        With two classes, one score is positive where ``classes_[1]`` is predicted. With
        more, the largest is predicted. The limit holds for no other threshold.
        """
        values = self._values(X)
        return values[:, 1] - values[:, 0] if values.shape[1] == 2 else values

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of each row of ``X``, which has the format of ``fit``."""
        codes = self._values(X).argmax(axis=1)
        return self.classes_[codes]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator).classifier_tags
            if inner and tags.classifier_tags:
                tags.classifier_tags.multi_class = inner.multi_class
        return tags
