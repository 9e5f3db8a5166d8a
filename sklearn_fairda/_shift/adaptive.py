"""``AdaptiveClassifier`` and ``AdaptiveRegressor``."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import softmax
from sklearn.base import (
    ClassifierMixin,
    MetaEstimatorMixin,
    RegressorMixin,
    is_classifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_array, column_or_1d, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data.cells import check_table
from .._data.degenerate import warn_if_degenerate
from .._data.rows import count_rows, is_text, join_rows, take_rows
from .._data.side_data import (
    FitData,
    check_wrapped_rows,
    encode_classes,
    labeled_rows,
    warn_missing,
)
from .._utils.estimator import FairEstimator, all_or_nothing, forget_fit, parameters
from .._utils.params import check_choice
from .._utils.randomness import own_generator
from .._utils.routing import fit_keyword
from .._utils.warnings import warn
from ..exceptions import DegenerateModelWarning, MissingSideDataWarning
from .average import Average
from .corrections import Corrected, Corrector
from .domains import check_like, check_shift_data
from .scores import check_model, fit_clone, threshold_of
from .shift import Shift

_FEWEST_ROWS = 10
_LEAST_OVERLAP = 0.1  # below which importance weights say little
_NEEDS_REFIT = (
    "correction='reweight' refits the estimator, so it cannot be frozen. Pass it "
    "without FrozenEstimator, or choose another correction."
)


def _inner_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


def _obstacle(shift: Shift, correction: str) -> str | None:
    """Why a correction from unlabelled rows cannot be made here, if it cannot."""
    sizes = shift.size, count_rows(shift.X_target)
    if correction != "none" and min(sizes) < _FEWEST_ROWS:
        return (
            f"A correction needs {_FEWEST_ROWS} rows or more in both X and X_target, "
            f"but X has n_samples={sizes[0]} and the target has {sizes[1]}. Pass more "
            "rows, or set correction='none'."
        )
    if correction == "reweight" and shift.is_frozen:
        return _NEEDS_REFIT
    if correction == "align" and not shift.is_classifier and shift.data.view is None:
        return (
            "For a regressor, correction='align' shifts and rescales the numeric "
            "columns, which it cannot do for sparse rows or texts. Pass dense rows, or "
            "choose another correction."
        )
    return None


@parameters
class _Adaptive(MetaEstimatorMixin, FairEstimator):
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
        y : array-like of shape (n_samples,)
            Their labels or responses.
        X_target : rows like X, or a tuple of them, default=None
            Unlabelled rows from the population on which the model will be used. If
            the tuple holds several sets of rows, they are pooled.
        labeled_target : tuple (X, y), default=None
            Labelled rows, drawn at random from the target. ``"auto"`` and ``"update"``
            need them. The other corrections add them to the training rows with a larger
            weight, unless the estimator is frozen.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the rows of ``X``. A whole number counts as that many copies.

        Returns
        -------
        self : object
            Fitted estimator.
        """
        self._check_parameters(weighted=sample_weight is not None)
        seed = own_generator(self.random_state).randint(2**31)
        forget_fit(self)
        data = check_shift_data(self, X, y, X_target, sample_weight).with_weight()
        X_few, y_few = None, data.y[:0]
        if labeled_target is not None:
            rows, labels = labeled_rows(labeled_target)
            X_few = check_like(data, rows, "labeled_target")
            y_few = column_or_1d(labels)
        y_few = self._check_labels(data.y, y_few)

        self.correction_, self.reason_ = "none", "No target rows were passed to fit."
        self.target_losses_: dict[str, float] = {}
        self._average_: Average | None = None
        self._threshold_ = 0.0
        shift = None
        if self.correction in ("auto", "update") and not len(y_few):
            self.reason_ = "No labelled target rows were passed to fit."
            warn(
                f"{type(self).__name__} got no labeled_target, so it keeps the plain "
                "model. Unlabelled rows cannot show which correction is safe. "
                "Pass about 30 labelled target rows as labeled_target, or, if you know "
                "what has changed, X_target and a named correction such as 'align'.",
                MissingSideDataWarning,
            )
        elif data.targets or len(y_few):
            targets = join_rows(*data.raw.targets or (X_few,))
            shift = Shift(self.estimator, data, targets, seed)
            self._correct(Corrector(shift, X_few, y_few))
        elif self.correction != "none":
            warn_missing(self, "X_target", "it fits the estimator on X as it is")
        if shift is None:
            model = fit_clone(self.estimator, data.raw.X, data.y, data.sample_weight)
            self._corrected_ = Corrected(model)
        self.correction_weights_ = (
            self._average_.weights if self._average_ else {self.correction_: 1.0}
        )
        self.estimator_ = self._corrected_.model
        self._warn_if_degenerate(data)
        if shift is not None and self.correction_ != "none":
            if shift.is_classifier and self._is_rescored:
                rows = join_rows(shift.some(shift.X, 5000), shift.X_target)
                self._threshold_ = threshold_of(shift.model, rows)
            self._warn_if_constant(shift.some(shift.X_target, 2000))
        return self

    def _check_parameters(self, *, weighted: bool) -> None:
        check_model(self.estimator)
        check_choice("correction", self.correction, ("auto", *self._corrections))
        name = type(self.estimator).__name__
        if is_classifier(self.estimator) != is_classifier(self):
            kind = "classifier" if is_classifier(self) else "regressor"
            other = "Regressor" if is_classifier(self) else "Classifier"
            raise ValueError(
                f"estimator must be a {kind}; got a {name}. Wrap a {kind}, or use "
                f"Adaptive{other}."
            )
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        if is_frozen and self.correction == "reweight":
            raise ValueError(_NEEDS_REFIT)
        if weighted and (is_frozen or not fit_keyword(self.estimator, "sample_weight")):
            raise ValueError(
                f"sample_weight was passed, but {name}.fit does not use it. Leave it "
                "out, or wrap an estimator that does."
            )

    def _check_labels(self, y: np.ndarray, y_few: np.ndarray) -> np.ndarray:
        """Validate both sets of labels, and return ``y_few`` in the type of ``y``."""
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        """Return the corrected predictions for the target rows ``X``."""
        rows = self._rows(X)
        return self._answers(rows) if self._is_rescored else self._ask("predict", rows)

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
        others = [name for name in self._corrections if name not in ("update", "none")]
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

    @property
    def _needs_table(self) -> bool:
        if self._average_ is None:
            return self._corrected_.columns is not None
        return self._average_.kernels.encoder.view is not None

    def _answers(self, rows: Any) -> np.ndarray:
        return (self._average_ or self._corrected_).answers(rows)

    def _warn_if_degenerate(self, data: FitData) -> None:
        # Source rows go to the uncorrected model, as the correction is for the target.
        warn_if_degenerate(
            self,
            data,
            lambda rows: self.estimator_.predict(take_rows(data.raw.X, rows)),
            fix="Check how the wrapped estimator does alone.",
            scale_matters=False,
        )

    def _warn_if_constant(self, X_target: Any) -> None:
        if len(answers := np.unique(self.predict(X_target))) == 1:
            warn(
                f"With correction={self.correction_!r}, {type(self).__name__} gives "
                "every row of the target the same prediction, "
                f"{answers.tolist()[0]!r}. Unless you expect that, pass more labelled "
                "target rows, or choose another correction.",
                DegenerateModelWarning,
            )

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        if not hasattr(self, "n_features_in_"):  # fitted on texts
            return list(X) if is_text(X) else X
        if sparse.issparse(X):
            rows = validate_data(self, X, reset=False, accept_sparse="csr")
            return rows.toarray() if self._needs_table else rows
        rows = check_table(X)
        check_wrapped_rows(self, rows)
        validate_data(self, rows, reset=False, skip_check_array=True)
        return rows

    def _ask(self, method: str, X: Any) -> np.ndarray:
        return getattr(self.estimator_, method)(self._corrected_.move(X))

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator).input_tags
        tags.input_tags.sparse = inner.sparse
        tags.input_tags.allow_nan = inner.allow_nan
        return tags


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

    def _check_labels(self, y: np.ndarray, y_few: np.ndarray) -> np.ndarray:
        self.classes_ = encode_classes(y)[0]
        if isinstance(self.estimator, FrozenEstimator):
            self.classes_ = np.asarray(self.estimator.classes_)
        codes = {label: code for code, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in y_few.tolist() if label not in codes]:
            raise ValueError(
                f"labeled_target has the label {unknown[0]!r}, which is not among the "
                f"classes of y, {list(codes)}. Add rows of that class to X and y, or "
                "remove them from labeled_target."
            )
        return self.classes_[[codes[label] for label in y_few.tolist()]]

    @property
    def class_shares_(self) -> np.ndarray | None:
        """The target's class shares that the correction assumes."""
        return self._corrected_.shares

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted labels of the target rows ``X``."""
        rows = self._rows(X)
        if not self._is_rescored:
            return self._ask("predict", rows)
        logits = self._answers(rows)
        logits[:, 1] -= self._threshold_
        return self.classes_[logits.argmax(axis=1)]

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the class probabilities of the target rows ``X``."""
        rows = self._rows(X)
        if not self._is_rescored:
            return self._ask("predict_proba", rows)
        return softmax(self._answers(rows), axis=1)

    @available_if(_inner_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores of the target rows ``X``, as a vector for two classes."""
        rows = self._rows(X)
        if not self._is_rescored:
            return self._ask("decision_function", rows)
        logits = self._answers(rows)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits


class AdaptiveRegressor(RegressorMixin, _Adaptive):
    """Correct any regressor for the shift between its training data and a target.

    The target is the population on which the model will be used. You pass rows from
    it to ``fit``, as ``labeled_target`` and ``X_target``. The fitted model is meant for
    target rows, so do not score it on source rows.

    Parameters
    ----------
    estimator : regressor or pipeline
        The model to correct, which must have one output. It is cloned, and receives
        the rows in the form in which you pass them. A ``FrozenEstimator`` is not
        refitted, so it cannot be used with ``correction="reweight"``.
    correction : {"auto", "update", "reweight", "align", "none"}, default="auto"
        The correction to make, as in :class:`AdaptiveClassifier`. Here ``"align"``
        only matches the target's numeric columns to the source's, and makes no
        pseudo-labels.
    random_state : int, RandomState or None, default=None
        The seed of the cross-validation folds and the subsamples. It does not seed
        ``estimator``.

    Attributes
    ----------
    correction_, correction_weights_, reason_, target_losses_, estimator_
        As in :class:`AdaptiveClassifier`. The losses are mean squared errors.
    """

    _corrections = ("update", "reweight", "align", "none")

    def _check_labels(self, y: np.ndarray, y_few: np.ndarray) -> np.ndarray:
        return check_array(
            y_few,
            ensure_2d=False,
            ensure_min_samples=0,
            dtype=np.float64,
            input_name="labeled_target",
        )
