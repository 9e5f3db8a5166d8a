"""A fitted fair boosting model: its scores, its matrices and its pickle."""

import warnings
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.columns import _FEW_VALUES, Categories
from .._data.table import TableView
from .._utils.docs import documented
from .._utils.estimator import FairEstimator
from ._columns import as_codes, is_categorical
from ._export import name_features
from ._init import init_scores
from ._new_rows import read_new_rows
from ._rows import dense_rows
from ._xgboost import xgboost

NEW_ROWS = """
    X : array-like or frame of shape (n_samples, n_features)
        The rows. A category that ``fit`` did not see counts as missing.
"""


@documented(X=NEW_ROWS)
class FittedTrees(FairEstimator):
    """All that is done with ``booster_`` and ``_view`` once ``fit`` has set them."""

    n_jobs: int | None
    booster_: Any
    _view: TableView
    _used: np.ndarray  # a mask of the columns that the trees could split on
    _intercept: np.ndarray | None  # the booster's own, in double precision
    init_: Any
    init_weight_: float
    penalty_weight_: float
    proxies_: dict[Any, float]
    proxy_swap_: Any
    pos_label_: Any

    @property
    def _n_threads(self) -> int:
        """XGBoost's ``nthread``, in which 0 is all that OpenMP allows."""
        return 0 if self.n_jobs is None else effective_n_jobs(self.n_jobs)

    def _keep(self, booster: Any, view: TableView, used: np.ndarray) -> None:
        """End a fit: store the trees, and forget the columns that they never saw."""
        # A few levels stay, so that the booster accepts the user's own frame.
        forgotten = [
            position
            for position, column in enumerate(view.columns)
            if not used[position]
            and not 0 < len(getattr(column, "levels", ())) <= _FEW_VALUES
        ]
        self._view, self._used = view.without(forgotten), used
        name_features(booster, self._view)
        booster.set_param({"device": "cpu", "nthread": self._n_threads})
        self.booster_ = booster

    def _codes(self, X: Any) -> np.ndarray:
        """New rows as the trees read them. A frame needs only the used columns."""
        if not hasattr(self, "booster_"):
            check_is_fitted(self, "booster_")
        values = read_new_rows(self, dense_rows(X), self._view, self._used)
        return as_codes(self._view, values)

    def to_dmatrix(self, X: ArrayLike) -> Any:
        """Return rows in the form that ``booster_`` takes, as for TreeSHAP.

        Parameters
        ----------
        {X}

        Returns
        -------
        xgboost.DMatrix
            The matrix has one feature for each column of ``X``, under the same name.
            With ``init``, its ``base_margin`` holds that model's part of the scores.
        """
        codes, start = self._codes(X), self._start(X)
        return xgboost().DMatrix(
            codes,
            base_margin=start if hasattr(self, "init_") else None,
            feature_names=self.booster_.feature_names,
            feature_types=self.booster_.feature_types,
            enable_categorical=True,
            nthread=self._n_threads,
        )

    def _start(self, X: Any) -> np.ndarray | None:
        """What the leaves are added to, if it is more than the booster can hold."""
        if not hasattr(self, "init_"):
            return self._intercept
        scores = init_scores(self.init_, getattr(self, "classes_", None), dense_rows(X))
        return self.init_weight_ * scores + self._intercept

    def _margins(self, X: ArrayLike) -> np.ndarray:
        codes, start = self._codes(X), self._start(X)
        if start is None:
            margins = self.booster_.inplace_predict(codes, predict_type="margin")
            return margins.astype(np.float64)
        zeros = np.zeros((len(codes), start.shape[-1]), np.float32)
        leaves = self.booster_.inplace_predict(
            codes, predict_type="margin", base_margin=zeros
        )
        return (leaves.reshape(zeros.shape) + start).reshape(leaves.shape)

    @property
    def categories_(self) -> dict[Any, list[Any]]:
        """The levels of each categorical column that the trees use, in code order."""
        check_is_fitted(self)
        return {
            column.name: list(column.levels)
            for column, is_used in zip(self._view.columns, self._used, strict=True)
            if is_used and isinstance(column, Categories) and is_categorical(column)
        }

    @property
    def feature_importances_(self) -> np.ndarray:
        """The share of the total gain of all splits that comes from each column."""
        check_is_fitted(self)
        gains = self.booster_.get_score(importance_type="total_gain")
        shares = np.array(
            [gains.get(name, 0.0) for name in self.booster_.feature_names]
        )
        return shares / (shares.sum() or 1)

    def __getstate__(self) -> dict[str, Any]:
        # A pickled Booster is a snapshot that only its own XGBoost is sure to open.
        state = dict(super().__getstate__())
        if "booster_" in state:
            state["booster_"] = bytes(self.booster_.save_raw("ubj"))
            state["_xgboost_version"] = xgboost().__version__
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        stored_by = self.__dict__.pop("_xgboost_version", None)
        if "booster_" not in state:
            return
        with warnings.catch_warnings():
            # Versions differ in how they store names, which are written anew below.
            warnings.filterwarnings("ignore", "(?s).*old encoding for string category")
            self.booster_ = xgboost().Booster(
                {"nthread": self._n_threads}, model_file=bytearray(state["booster_"])
            )
        if stored_by != xgboost().__version__:
            name_features(self.booster_, self._view)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags
