"""``AdaptiveClassifier`` and ``AdaptiveRegressor``."""

from collections.abc import Callable
from dataclasses import field
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier, is_regressor
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data.cells import check_table
from .._data.degenerate import warn_if_degenerate
from .._data.rows import count_rows, is_text, join_rows, take_rows
from .._data.side_data import (
    FitData,
    check_fit_data,
    check_wrapped_rows,
    labeled_rows,
    warn_missing,
)
from .._data.table import TableView
from .._data.wrapped import Wrapper, class_codes, classes_of, inner_has
from .._utils.cutoff import find_cutoff
from .._utils.docs import documented
from .._utils.estimator import all_or_nothing, forget_fit, parameters
from .._utils.params import check_choice
from .._utils.randomness import draw_seed
from .._utils.warnings import warn
from ..exceptions import DegenerateModelWarning, MissingSideDataWarning
from .average import Average
from .corrections import Corrected, Corrector
from .domains import check_labels, is_table, rows_like
from .scores import answers_of, fit_clone
from .shift import Shift

_FEWEST_ROWS = 10
_LEAST_OVERLAP = 0.1  # below which importance weights say little


def _obstacle(shift: Shift, correction: str) -> str | None:
    """Why a correction from unlabelled rows cannot be made here, if it cannot."""
    sizes = shift.size, count_rows(shift.X_target)
    if correction != "none" and min(sizes) < _FEWEST_ROWS:
        return (
            f"A correction needs {_FEWEST_ROWS} rows or more in both X and X_target, "
            f"but X has n_samples={sizes[0]} and the target has {sizes[1]}. Pass more "
            "rows, or set correction='none'."
        )
    if correction == "align" and not (shift.is_classifier or is_table(shift.X_target)):
        return (
            "For a regressor, correction='align' shifts and rescales the numeric "
            "columns, which it cannot do for sparse rows or texts. Pass dense rows, or "
            "choose another correction."
        )
    return None


def _threshold_of(model: Any, X: Any) -> float:
    """What ``model`` takes off its second logit to decide; it warns of other rules."""
    logits = answers_of(model, X)
    answers = np.ravel(model.predict(X))
    codes = class_codes(answers, np.asarray(model.classes_), "estimator.predict")
    threshold = find_cutoff(model, logits, codes)
    logits = logits - threshold * (np.arange(logits.shape[1]) == 1)
    # A row that lies on the threshold may go either way.
    wrong = np.mean(logits[np.arange(len(codes)), codes] < logits.max(axis=1) - 1e-6)
    if wrong > 0.01:
        warn(
            f"The estimator's predict departs from its scores on {wrong:.0%} of the "
            "rows, as with a threshold for each group. The corrected model decides by "
            "its scores alone, so put such a rule around it, and not inside it."
        )
    return threshold


@documented()
@parameters
class _Adaptive(Wrapper):
    _corrections: ClassVar[tuple[str, ...]]

    estimator: Any = field(kw_only=False)
    correction: str = "auto"
    random_state: Any = None

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        X_target: Any = None,
        labeled_target: tuple[Any, ArrayLike] | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit the estimator, and correct it for the target.

        Parameters
        ----------
        X : data frame, array, sparse matrix or list of texts
            The labelled source rows, in any form that ``estimator`` accepts. If the
            estimator is frozen, pass rows that it was not trained on.
        {y}
        {X_target}
            The domains are pooled.
        {labeled_target}
            They must be drawn at random. ``"auto"`` and ``"update"`` need them. The
            other corrections add them to the training rows with a larger weight, unless
            the estimator is frozen.
        {sample_weight}
            A whole number counts as that many copies.
        """
        self._check_parameters(weighted=sample_weight is not None)
        seed = draw_seed(self.random_state)
        forget_fit(self)
        data, X_few, y_few = self._check_data(
            X, y, X_target, labeled_target, sample_weight
        )
        self.correction_, self.reason_ = "none", "No target rows were passed to fit."
        self.target_losses_: dict[str, float] = {}
        self._average_: Average | None = None
        self._threshold_ = 0.0
        shift = None
        if self.correction in ("auto", "update") and X_few is None:
            self.reason_ = "No labelled target rows were passed to fit."
            warn(
                f"{type(self).__name__} got no labeled_target, so it keeps the plain "
                "model. Unlabelled rows cannot show which correction is safe. "
                "Pass about 30 labelled target rows as labeled_target, or, if you know "
                "what has changed, X_target and a named correction such as 'align'.",
                MissingSideDataWarning,
            )
        elif data.targets or X_few is not None:
            target = join_rows(*data.targets) if data.targets else X_few
            shift = Shift(self.estimator, data, target, seed)
            self._correct(Corrector(shift, X_few, y_few))
        elif self.correction != "none":
            warn_missing(self, "X_target", "it fits the estimator on X as it is")
        if shift is None:
            model = fit_clone(self.estimator, data.X, data.y, data.sample_weight)
            self._corrected_ = Corrected(model)
        self.correction_weights_ = (
            self._average_.weights if self._average_ else {self.correction_: 1.0}
        )
        self.estimator_ = self._corrected_.model
        # Source rows go to the uncorrected model, as the correction is for the target.
        warn_if_degenerate(
            self,
            data,
            lambda rows: self.estimator_.predict(take_rows(data.X, rows)),
            fix="Check how the wrapped estimator does alone.",
            scale_matters=False,
        )
        if shift is not None and self.correction_ != "none":
            if shift.is_classifier and self._is_rescored:
                rows = join_rows(shift.some(shift.X, 5000), shift.X_target)
                self._threshold_ = _threshold_of(shift.model, rows)
            self._warn_if_constant(shift.some(shift.X_target, 2000))
        return self

    def _check_parameters(self, *, weighted: bool) -> None:
        self._check_estimator()
        check_choice("correction", self.correction, ("auto", *self._corrections))
        name = type(self.estimator).__name__
        if is_classifier(self) and not is_classifier(self.estimator):
            raise ValueError(f"estimator must be a classifier; got a {name}.")
        if self._is_frozen and self.correction == "reweight":
            raise ValueError(
                "correction='reweight' refits the estimator, so it cannot be frozen. "
                "Pass it without FrozenEstimator, or choose another correction."
            )
        if weighted:
            self._require_weighted_fit()

    def _check_data(
        self, X: Any, y: Any, X_target: Any, labeled_target: Any, sample_weight: Any
    ) -> tuple[FitData, Any, np.ndarray]:
        """The rows in the user's own form, and the labelled ones of the target."""
        X = rows_like(X, X, "X")
        view = TableView.fit(X) if is_table(X) else None

        def read(rows: Any, name: str) -> Any:
            rows = rows_like(X, rows, name)
            if view is not None and rows is not X:
                view.values(rows, name)  # it refuses other columns and types
            return rows

        data = check_fit_data(
            self,
            X,
            y,
            X_target=X_target,
            sample_weight=sample_weight,
            read_rows=read,
            y_numeric=is_regressor(self),
        ).with_weight()
        classes = None
        if is_classifier(self):
            classes = self.classes_ = classes_of(self.estimator, data.y)
        if labeled_target is None:
            return data, None, data.y[:0]
        (rows, labels), name = labeled_rows(labeled_target), "labeled_target"
        return data, read(rows, name), check_labels(labels, name, classes)

    def _correct(self, corrector: Corrector) -> None:
        """Make the correction that the user named, or those that the labels favour."""
        shift, n_labels = corrector.shift, len(corrector.y_few)
        self.correction_ = self.correction
        self.reason_ = f"The parameter correction was set to {self.correction!r}."
        if self.correction not in ("auto", "update"):
            if obstacle := _obstacle(shift, self.correction):
                raise ValueError(obstacle)
            self._warn_of_asked(shift, n_labels)
            self._corrected_ = corrector.correct(self.correction)
            return
        is_auto = self.correction == "auto"
        skipped = ["update", "none", *["reweight"] * shift.is_frozen]
        others = [name for name in self._corrections if name not in skipped]
        names = ["none", *(n for n in others if is_auto and not _obstacle(shift, n))]
        average = Average.fit(corrector, names, refit=is_auto and not shift.is_frozen)
        self._average_, self._corrected_ = average, average.members[0][1]
        if is_auto:
            best = max(names, key=average.weights.__getitem__)
            self.correction_ = "update" if best == "none" else best
            self.target_losses_ = average.losses
            self.reason_ = (
                f"The {n_labels} labelled rows gave {average.weights[best]:.0%} of the "
                f"weight to the correction {best!r}, and then updated the model."
            )

    def _warn_of_asked(self, shift: Shift, n_labels: int) -> None:
        if self.correction == "reweight" and shift.separation.overlap < _LEAST_OVERLAP:
            warn(
                "X_target hardly overlaps X, so correction='reweight' finds few source "
                "rows that resemble the target. Pass a few labelled target rows as "
                "labeled_target, with correction='auto'."
            )
        has_shares = shift.is_classifier and self.correction != "none"
        if n_labels and shift.is_frozen and not has_shares:
            warn(
                "labeled_target is not used, because a frozen estimator cannot be "
                "refitted. Set correction to 'auto' or 'update'."
            )

    @property
    def _is_rescored(self) -> bool:
        """Whether the answers are other than the wrapped model's own."""
        return self._average_ is not None or self._corrected_.bias is not None

    def _warn_if_constant(self, X_target: Any) -> None:
        if len(answers := np.unique(self.predict(X_target))) == 1:
            warn(
                f"With correction={self.correction_!r}, {type(self).__name__} gives "
                "every row of the target the same prediction, "
                f"{answers.tolist()[0]!r}. Unless you expect that, pass more labelled "
                "target rows, or choose another correction.",
                DegenerateModelWarning,
            )

    def _respond(self, method: str, X: Any, read: Callable[[Any], Any]) -> np.ndarray:
        """The wrapped model's ``method``, or ``read`` of the corrected answers."""
        check_is_fitted(self)
        if not hasattr(self, "n_features_in_"):  # fitted on texts
            X = list(X) if is_text(X) else X
        elif sparse.issparse(X):
            X = validate_data(self, X, reset=False, accept_sparse="csr")
        else:
            X = check_table(X)
            check_wrapped_rows(self, X)
            validate_data(self, X, reset=False, skip_check_array=True)
        if self._is_rescored:
            return read((self._average_ or self._corrected_).answers(X))
        return getattr(self.estimator_, method)(self._corrected_.move(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the corrected predictions for the target rows ``X``."""
        return self._respond("predict", X, self._predictions)

    def _predictions(self, answers: np.ndarray) -> np.ndarray:
        return answers


class AdaptiveClassifier(ClassifierMixin, _Adaptive):
    """Correct any classifier for the shift between its training data and a target.

    The target is the population on which the model will be used. You pass rows from
    it to ``fit``, as ``labeled_target`` and ``X_target``. The fitted model is meant for
    target rows, so do not score it on source rows. It keeps the estimator's decision
    threshold. Columns of a table that the model does not use have no effect.

    Parameters
    ----------
    estimator : classifier or pipeline
        The model to correct. It is cloned, and receives the rows in the form in which
        you pass them. A ``FrozenEstimator`` is not refitted, so it cannot be used with
        ``correction="reweight"``.
    correction : str, default="auto"
        The correction to make.

        - ``"auto"`` averages the corrections below by how well each predicts
          ``labeled_target``, and updates them. Without labels, it warns and keeps the
          plain model.
        - ``"update"`` changes the model's scores as far as ``labeled_target`` supports,
          and refits nothing. It does not read the model's ``sensitive_columns``.
        - ``"class_shares"`` estimates the target's class shares by the EM algorithm
          [1]_, and rescales the model's calibrated probabilities to match them.
        - ``"reweight"`` refits the model with importance weights, which make the
          source resemble the target.
        - ``"align"`` matches the means and scales of the target's numeric columns to
          the source's. It then gives the target's rows pseudo-labels, and refits the
          model on both domains.
        - ``"none"`` makes no correction, but still trains on ``labeled_target``.
    random_state : int, RandomState or None, default=None
        The seed of the cross-validation folds and the subsamples. It does not seed
        ``estimator``.

    Attributes
    ----------
    correction_ : str
        The correction that was made. For ``"auto"`` it is the one of most weight, or
        ``"update"`` if that is the uncorrected model.
    correction_weights_ : dict of str to float
        The weight of each correction in the average; ``"none"`` is the plain model.
    reason_ : str
        A sentence that says why that correction was chosen.
    target_losses_ : dict of str to float
        The error rate on ``labeled_target`` of each correction that ``"auto"`` tried,
        before it saw those labels.
    class_shares_ : ndarray of shape (n_classes,) or None
        The target's class shares that the correction assumes, or ``None`` if it
        assumes none.
    estimator_ : classifier
        The fitted clone of ``estimator``. Calling it directly skips the correction.
    classes_ : ndarray of shape (n_classes,)
        The class labels.

    References
    ----------
    .. [1] Saerens, Latinne and Decaestecker (2002). Adjusting the outputs of a
       classifier to new a priori probabilities.
    """

    _corrections = ("update", "class_shares", "reweight", "align", "none")

    @property
    def class_shares_(self) -> np.ndarray | None:
        """The target's class shares that the correction assumes."""
        return self._corrected_.shares

    def _predictions(self, answers: np.ndarray) -> np.ndarray:
        answers[:, 1] -= self._threshold_
        return self.classes_[answers.argmax(axis=1)]

    @available_if(inner_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the class probabilities of the target rows ``X``."""
        return self._respond("predict_proba", X, partial(softmax, axis=1))

    @available_if(inner_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores of the target rows ``X``, as a vector for two classes."""
        return self._respond(
            "decision_function", X, lambda f: f if f.shape[1] > 2 else f[:, 1] - f[:, 0]
        )


class AdaptiveRegressor(RegressorMixin, _Adaptive):
    """Correct any regressor for the shift between its training data and a target.

    As with :class:`AdaptiveClassifier`, the fitted model is meant for the target's
    rows, so do not score it on source rows.

    Parameters
    ----------
    estimator, random_state
        As in :class:`AdaptiveClassifier`. The regressor must have one output.
    correction : {"auto", "update", "reweight", "align", "none"}, default="auto"
        The correction to make, as in :class:`AdaptiveClassifier`. Here ``"align"``
        only matches the target's numeric columns to the source's, and makes no
        pseudo-labels.

    Attributes
    ----------
    correction_, correction_weights_, reason_, target_losses_, estimator_
        As in :class:`AdaptiveClassifier`. The losses are mean squared errors.
    """

    _corrections = ("update", "reweight", "align", "none")
