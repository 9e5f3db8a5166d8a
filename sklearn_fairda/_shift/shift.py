"""What the corrections need to know of a model, its source rows and the target."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator

from .._data.columns import Categories
from .._data.rows import Matrix, is_text, join_rows, take_rows
from .._data.side_data import FitData, encode_classes
from .._data.table import TableView
from .._data.used_columns import used_columns
from .._utils.models import last_step
from .domains import is_table, sample_rows
from .features import features_of
from .overlap import Separation
from .scores import answers_of, cross_fit, fit_clone, with_each_value
from .shares import Calibration

_MOST_ROWS = 20_000


@dataclass(eq=False)
class Shift:
    """A model, its labelled rows and the target. Results are computed on first use."""

    estimator: Any
    data: FitData
    X_target: Any
    seed: int

    def __post_init__(self) -> None:
        self.is_classifier = is_classifier(self.estimator)
        self.is_frozen = isinstance(self.estimator, FrozenEstimator)
        self.X_target = self.some(self.X_target, _MOST_ROWS)
        y, self.weights = self.data.y, self.data.weights
        # Whole weights count rows; others only say how much each row matters.
        self.size = len(y) if (self.weights % 1).any() else int(self.weights.sum())
        if self.is_classifier:
            self.classes = encode_classes(y)[0]
            known = getattr(self.estimator, "classes_", self.classes)
            if self.is_frozen and not np.array_equal(known, self.classes):
                raise ValueError(
                    f"The frozen estimator has the classes {list(known)}, but y has "
                    f"{self.classes.tolist()}. Pass labelled rows of every class that "
                    "the estimator knows, and of no other."
                )

    @property
    def rng(self) -> np.random.RandomState:
        """A new generator, so that no result depends on the order of the others."""
        return np.random.RandomState(self.seed)

    def some(self, rows: Any, most: int) -> Any:
        """At most this many of the ``rows``, at random."""
        return sample_rows(rows, most, self.rng)

    @cached_property
    def model(self) -> Any:
        """The estimator fitted on the source alone."""
        data = self.data
        return fit_clone(self.estimator, data.X, data.y, data.sample_weight)

    @cached_property
    def used(self) -> list[int]:
        """The positions of the columns that the model uses."""
        # With the target's rows, since a column may be constant within the source.
        return used_columns(self.model, join_rows(self.data.X, self.X_target))

    def features(self, source: Any, target: Any) -> list[Matrix]:
        """A table's used columns, sparse rows, or what a pipeline makes of texts."""
        if is_text(source):
            source, target = (last_step(self.model, x)[1] for x in (source, target))
            if is_text(source):
                raise ValueError(
                    "X holds texts, so estimator must be a pipeline whose last step "
                    "receives numeric features, on which the shift is measured. Start "
                    "the pipeline with a vectoriser, such as TfidfVectorizer."
                )
        return features_of(source, target, self.used if is_table(self.data.X) else None)

    @cached_property
    def drawn(self) -> np.ndarray:
        """Positions of source rows, each as often as its weight says.

        They are drawn in the order of the rows' contents, so weighted rows and repeated
        rows give the same sample, and the same folds.
        """
        X, y = self.data.X, self.data.y
        if is_text(X):
            keys = np.unique(np.array(X, object), return_inverse=True)[1]
        else:
            X = self._contents() if is_table(X) else X
            keys = X @ self.rng.normal(size=X.shape[1])
        codes = np.unique(y, return_inverse=True)[1]
        order = np.lexsort((keys, codes))
        ends = self.weights[order].cumsum()
        size = min(self.size, max(len(y), _MOST_ROWS))
        rows = order[np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)]
        return self.rng.permutation(with_each_value(rows, [codes] * self.is_classifier))

    def _contents(self) -> np.ndarray:
        """A table's used columns, as numbers that ignore units and spelling."""
        view = TableView.fit(self.data.X, self.used)
        cells = view.values(self.data.X)[:, self.used]
        for column, position in zip(cells.T, self.used, strict=True):
            if isinstance(view.columns[position], Categories):
                codes = np.unique(column, return_inverse=True)[1]
                column[:] = np.bincount(codes, self.weights)[codes]
        cells -= np.fmin.reduce(cells)
        spans = np.fmax.reduce(cells)
        return np.nan_to_num(cells / np.where(spans > 0, spans, 1))

    @cached_property
    def X(self) -> Any:
        """The ``drawn`` rows."""
        return take_rows(self.data.X, self.drawn)

    @cached_property
    def codes(self) -> np.ndarray:
        """The position of each ``drawn`` row's class."""
        return np.searchsorted(self.classes, self.data.y[self.drawn])

    @cached_property
    def separation(self) -> Separation:
        """A domain classifier's findings on the ``drawn`` rows and the target."""
        rng, most = self.rng, len(self.drawn)
        rows = (sample_rows(each, most, rng) for each in (self.X, self.X_target))
        source, target = self.features(*rows)
        return Separation.fit(source, target, self.seed)

    @cached_property
    def answers(self) -> list[np.ndarray]:
        """Held-out logits, on the ``drawn`` rows and on the target."""
        rows, y = join_rows(self.X, self.X_target), self.data.y[self.drawn]
        answers = cross_fit(self.estimator, rows, y, self.seed, answers_of)[1]
        return np.split(answers, [len(y)])

    @cached_property
    def calibration(self) -> Calibration:
        """The calibration that turns a classifier's logits into probabilities."""
        return Calibration.fit(self.answers[0], self.codes)
