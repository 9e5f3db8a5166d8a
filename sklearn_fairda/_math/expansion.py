"""The fitted function of a linear or kernel model, and its public attributes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.columns import Plain
from .._data.rows import Matrix, dense
from .._data.scaling import Scaling
from .._data.side_data import FitData, check_measured_rows
from .._data.table import TableView
from .._data.withheld import Withheld
from .._utils.docs import documented
from .._utils.models import two_columns
from .kernels import Kernel, resolve_kernel

NEW_ROWS = """
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows to predict for. With ``kernel="precomputed"``, pass the kernel matrix
        between them and the training rows.
"""
_TOO_NARROW = (
    "The kernel is so narrow that most training rows are similar to no other row. The "
    "model can only memorise such rows, so this check treated them as new rows. Try a "
    "lower gamma."
)


@dataclass(frozen=True, eq=False)
class Expansion:
    """``f(x) = k(x, basis) @ coef + intercept``, or without a basis ``x @ coef + ...``.

    ``coef`` has a row for each row of ``basis`` (or each column of ``x``) and a column
    for each output. It is 1-D for a regressor whose ``y`` was. If there is a ``scale``,
    ``x`` is first divided by it.
    """

    kernel: Kernel
    basis: Matrix | None
    coef: np.ndarray
    intercept: Any
    scale: np.ndarray | None = None

    def __call__(self, X: Matrix) -> np.ndarray:
        """``f(X)``."""
        if self.scale is not None:
            X = Scaling(self.scale).measure(X)
        if self.basis is None:
            return X @ self.coef + self.intercept
        return self.kernel.apply(X, self.basis, self.coef) + self.intercept


class KernelModelMixin:
    """Keeps an ``Expansion`` as ``coef_``, or as ``X_fit_`` and ``dual_coef_``."""

    # Whether dual_coef_ has a row for each output as in SVC, or a column as in
    # KernelRidge. Its shape cannot tell when the matrix is square.
    _dual_coef_by_output: ClassVar[bool]
    _kernel_: Kernel
    _withheld: Withheld | None
    _view: TableView | None = None  # of all columns, if X was a raw table
    _means: np.ndarray | None = None  # if they stand in for missing numbers

    @property
    def view_(self) -> TableView | None:
        """What makes the features of ``expansion_``; ``None`` if ``X`` holds them."""
        check_is_fitted(self)
        view, withheld = self._view, self._withheld
        if withheld is None:
            return view
        if view is None:
            names = withheld.names or [f"x{j}" for j in range(withheld.n_columns)]
            fills = [np.nan] * len(names) if self._means is None else self._means
            view = TableView(tuple(map(Plain.of, names, fills)), withheld.names)
        return view.without(withheld.positions)

    @property
    def _fill(self) -> float:
        """A cell that is valid in any column."""
        return 0.0 if self._view is None else np.nan

    def _inputs(self, X: Matrix) -> Matrix:
        """Validated rows, without the features of ``sensitive_columns``."""
        if self._withheld is None:
            return X
        kept = X[:, np.flatnonzero(self._withheld.other_features(self._view))]
        return kept if sparse.issparse(X) else np.ascontiguousarray(kept)

    def _own_data(self, data: FitData) -> FitData:
        """``data`` with the labelled and target rows that the function may see."""
        targets = tuple(map(self._inputs, data.targets))
        return replace(data, X=self._inputs(data.X), targets=targets)

    @property
    def _coef_places(self) -> np.ndarray | None:
        """Where the function's features lie in ``coef_``, if it has zeros between."""
        if self._withheld is None or self._view is not None:
            return None
        return self._withheld.other_features()

    def _fit_kernel(self: Any, data: FitData) -> Kernel:
        self._kernel_ = resolve_kernel(
            self.kernel,
            data.X,
            gamma=self.gamma,
            degree=self.degree,
            coef0=self.coef0,
            sample_weight=data.sample_weight,
            centred=bool(data.scaling or data.view),
        )
        self.gamma_ = self._kernel_.gamma
        return self._kernel_

    def _store_expansion(
        self, basis: Matrix | None, coef: np.ndarray, intercept: Any
    ) -> None:
        self.intercept_ = intercept
        if self._kernel_.is_named("linear"):
            self.coef_ = (coef if basis is None else dense(basis.T @ coef)).T
            if (places := self._coef_places) is not None:
                own, shape = self.coef_, (*self.coef_.shape[:-1], len(places))
                self.coef_ = np.zeros(shape)
                self.coef_[..., places] = own
            return
        self.dual_coef_ = coef.T if self._dual_coef_by_output else coef
        if basis is not None and not self._kernel_.is_named("precomputed"):
            self.X_fit_ = basis.copy()

    @property
    def expansion_(self) -> Expansion:
        """The fitted function: its kernel, basis, coefficients and intercept."""
        check_is_fitted(self)
        kernel = self._kernel_
        if kernel.is_named("linear"):
            places = self._coef_places
            coef = self.coef_.T if places is None else self.coef_.T[places]
            return Expansion(kernel, None, coef, self.intercept_)
        coef = self.dual_coef_.T if self._dual_coef_by_output else self.dual_coef_
        return Expansion(kernel, getattr(self, "X_fit_", None), coef, self.intercept_)

    def _scores(self: Any, X: ArrayLike) -> np.ndarray:
        f, view = self.expansion_, self._view
        if self._withheld is not None:
            X = self._withheld.blanked(X, self._fill)
        rows = check_measured_rows(
            self, X, view, self._means, accept_sparse="csr", dtype=np.float64
        )
        return f(self._inputs(rows))

    def _answers_as_new(
        self: Any, data: FitData, scores: Any = None
    ) -> tuple[Callable[[np.ndarray], np.ndarray], str | None]:
        """The ``predict`` and the ``fix`` of ``warn_if_degenerate``.

        A kernel so narrow that it only memorises the rows is constant on new ones.
        ``scores`` are the model's on ``data.X``, where the fit has them at hand.
        """
        f = self.expansion_
        memorises = _isolated(f, data.X[:: 1 + len(data.y) // 50]).mean() > 0.5

        def answers(rows: np.ndarray) -> np.ndarray:
            values = f(data.X[rows]) if scores is None else scores[rows]
            if memorises:
                values[_isolated(f, data.X[rows])] = f.intercept
            if is_classifier(self):
                return self.classes_[two_columns(values).argmax(axis=1)]
            return values

        return answers, _TOO_NARROW if memorises else None

    @property
    def _is_precomputed(self: Any) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._is_precomputed
        return tags


@documented(X=NEW_ROWS)
class KernelClassifierMixin(KernelModelMixin):
    """Its function has one output for two classes, or else one for each class."""

    classes_: np.ndarray

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the scores ``f(X)``.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The scores. With two classes, a positive score predicts the second class.
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class with the highest score.

        {rows_to_labels}
        """
        codes = two_columns(self._scores(X)).argmax(axis=1)
        return self.classes_[codes]


def _isolated(f: Expansion, X: Matrix) -> np.ndarray:
    """Which rows are in the basis of a local kernel, and far from the rest of it."""
    if f.basis is None or not f.kernel.is_named("rbf", "laplacian"):
        return np.zeros(X.shape[0], bool)
    # Far from 0, the distances of inner products would be lost to rounding.
    centre = 0 if sparse.issparse(X) else X[0]
    reach = f.kernel.apply(X - centre, f.basis - centre, np.ones(len(f.coef)))
    return (reach > 0.99) & (reach < 1.1)
