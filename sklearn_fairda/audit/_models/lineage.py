"""How each column passes through a pipeline's transformers.

Trying a few rows cannot prove that a step is linear, so this goes by the steps'
classes. What it does not know is taken to do anything with its columns.
"""

from collections import UserList
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn import decomposition, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion

from ..._data.cells import is_missing
from ..._data.columns import Categories
from ..._data.rows import column_names
from ..._data.table import TableView
from ..._utils.models import steps_of
from ...distances._fitting import is_metric
from ...metrics._stages import ColumnSelector
from .checks import is_known_class

_IDENTITIES = (None, sparse.csr_matrix)
_SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
_PROJECTIONS = (
    decomposition.IncrementalPCA,
    decomposition.PCA,
    decomposition.TruncatedSVD,
)
ENCODERS = (
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
    preprocessing.TargetEncoder,
)
SPLITTERS = (ColumnTransformer, FeatureUnion)
_CURVES = (
    preprocessing.Binarizer,
    preprocessing.KBinsDiscretizer,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.SplineTransformer,
)


class Origin(NamedTuple):
    """The input columns behind a feature, and whether it is one of them unchanged."""

    columns: frozenset[int]
    is_intact: bool = False


class Splits(NamedTuple):
    """Trees as a last step, which read the ``coded`` features as categories."""

    feature_names_in_: Any
    n_features_in_: int
    coded: Sequence[int]


@dataclass(frozen=True, eq=False)
class Reading:
    """The step inside a model by which it turns a raw table into features."""

    view: TableView

    @classmethod
    def of(cls, model: Any) -> list[Any]:
        """The steps between the input of ``model`` and its formula."""
        view = getattr(model, "view_", None) if is_known_class(model) else None
        return [] if view is None else [cls(view)]

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return len(self.view.columns)

    def transform(self, X: Any) -> np.ndarray:
        """The features of ``X``."""
        return self.view.encode(X)


@dataclass
class Lineage:
    """What some transformers do with their input columns, by position.

    Attributes
    ----------
    curved : dict of int to str
        The columns in which the output is not linear, and the step that bends each.
    mixed : set of int
        Those of them whose effect may also depend on other columns.
    levels : dict of int to list
        The columns that an encoder reads as categories, and the levels that it knows.
    blended : dict of int to str
        The columns that may share a feature with others, and the step that joins them.
    """

    curved: dict[int, str] = field(default_factory=dict)
    mixed: set[int] = field(default_factory=set)
    levels: dict[int, list[Any]] = field(default_factory=dict)
    blended: dict[int, str] = field(default_factory=dict)

    def follow(self, steps: Sequence[Any], table: Any) -> Self:
        """Add what these fitted steps do with the columns of ``table``."""
        names = column_names(table)
        origins = [Origin(frozenset([j]), True) for j in range(table.shape[1])]
        # Up to the first real step, columns go by name.
        for step in steps:
            fitted = getattr(step, "feature_names_in_", None)
            if names is not None and fitted is not None:
                by_name, names = dict(zip(names, origins, strict=True)), fitted
                origins = [by_name.get(name, Origin(frozenset())) for name in fitted]
            if type(step) is not ColumnSelector:
                break
        rest = dropwhile(lambda step: type(step) is ColumnSelector, steps)
        self._through(list(rest), origins)
        return self

    def _through(self, steps: Sequence[Any], origins: list[Origin]) -> list[Origin]:
        """The origins of the outputs; a single one stands for any number of them."""
        for step in steps:
            if not isinstance(step, str):  # "passthrough"
                width = getattr(step, "n_features_in_", len(origins))
                fits = len(origins) == width
                origins = self._step(step, origins if fits else merge(origins) * width)
        return origins

    def _step(self, step: Any, origins: list[Origin]) -> list[Origin]:
        kind = type(step)
        if kind is preprocessing.FunctionTransformer and step.func in _IDENTITIES:
            return origins
        if kind is ColumnSelector:  # the names of these features are not known
            return merge(origins)
        if kind is Splits:
            coded = merge([origins[j] for j in step.coded])[0].columns
            self.curved |= dict.fromkeys(coded, "a split on categories")
            return origins
        if kind is Reading:
            return self._read(step.view, origins)
        if kind is ColumnTransformer:
            return self._split(step, origins)
        if kind is FeatureUnion:
            parts = (part for _, part in step.transformer_list)
            followed = (self._through(steps_of(part), origins) for part in parts)
            return merge([origin for part in followed for origin in part])
        if isinstance(step, SelectorMixin) and is_known_class(step):
            return [origins[j] for j in step.get_support(indices=True)]
        gap = step.missing_values if kind is SimpleImputer else 0
        if is_missing(gap) or isinstance(gap, str):  # then it replaces no number
            same = list(step.get_feature_names_out(_names_in(step))) == _names_in(step)
            return origins if same else merge(origins)
        if kind in _SCALERS and not getattr(step, "clip", False):
            return [Origin(origin.columns) for origin in origins]
        if kind in _PROJECTIONS or (is_metric(step) and is_known_class(step)):
            self.blended |= dict.fromkeys(merge(origins)[0].columns, kind.__name__)
            return self._read(getattr(step, "view_", None), origins)
        one_by_one = kind in (*_SCALERS, *ENCODERS, *_CURVES, SimpleImputer)
        for position, origin in enumerate(origins):
            levels = step.categories_[position].tolist() if kind in ENCODERS else None
            self._encode(origin, levels, kind.__name__)
            if not one_by_one:
                self.mixed |= origin.columns
                self.blended |= dict.fromkeys(origin.columns, kind.__name__)
        return merge(origins)

    def _read(self, view: TableView | None, origins: list[Origin]) -> list[Origin]:
        """A view is linear in its numbers, but not in what it reads as categories."""
        for position, read in view.read.items() if view else ():
            if isinstance(read, Categories):
                self._encode(origins[position], read.levels, "the model's encoder")
        return merge(origins)

    def _encode(self, origin: Origin, levels: list[Any] | None, step: str) -> None:
        """Note a feature that ``step`` reads as these ``levels``, or else bends."""
        for column in origin.columns:
            if levels is not None and origin.is_intact:
                self.levels.setdefault(column, []).extend(levels)
            else:
                self.curved.setdefault(column, step)
        if len(origin.columns) > 1:
            self.mixed |= origin.columns

    def _split(self, step: Any, origins: list[Origin]) -> list[Origin]:
        outputs: list[Origin] = []
        for name, part, columns in step.transformers_:
            place = step.output_indices_[name]
            if width := place.stop - place.start:
                taken = [origins[j] for j in _positions(columns, _names_in(step))]
                made = self._through(steps_of(part), taken)
                if name in (step.transformer_weights or ()):
                    made = [Origin(origin.columns) for origin in made]
                outputs += made if len(made) == width else merge(made) * width
        return outputs


def merge(origins: list[Origin]) -> list[Origin]:
    """One origin for features that may each depend on all of these columns."""
    return [Origin(frozenset().union(*(origin.columns for origin in origins)))]


def _names_in(step: Any) -> list[str]:
    default = [f"x{j}" for j in range(step.n_features_in_)]
    return list(getattr(step, "feature_names_in_", default))


def _positions(columns: Any, names: list[str]) -> Sequence[int]:
    """Read any of a ``ColumnTransformer``'s ways to give columns."""
    if isinstance(columns, UserList):  # in scikit-learn 1.6 it warns when it is read
        columns = columns.data
    if isinstance(columns, slice):
        # A slice of names includes its end.
        start, stop = columns.start, columns.stop
        start = names.index(start) if isinstance(start, str) else start
        stop = names.index(stop) + 1 if isinstance(stop, str) else stop
        return range(len(names))[start : stop : columns.step]
    given = np.atleast_1d(columns).tolist()
    if isinstance(given[0], str):
        return [names.index(name) for name in given]
    return np.arange(len(names))[given].tolist()
