"""The arguments of ``fit`` and ``predict`` as partitions of Dask frames."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, Self, TypeVar, cast

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from .._data.columns import Categories
from .._data.groups import attribute_table
from .._data.rows import check_length
from .._data.table import TableView
from .._utils.extras import import_extra

SAMPLE_ROWS = 100_000  # that come to the client, for the search for proxies
MOST_LEVEL_ROWS = 10_000  # that come to the client to show it one column's levels

# One partition of each argument of ``fit``, as pandas objects under their keywords.
Part = dict[str, Any]
_Method = TypeVar("_Method", bound=Callable[..., Any])


def dask_module(name: str) -> Any:
    """A module of Dask, which is an optional extra."""
    return import_extra(name, extra="dask", needed_by="Fair boosting on a cluster")


def is_dask(given: Any) -> bool:
    """Whether ``given`` is a Dask collection of any kind."""
    return hasattr(given, "__dask_graph__")


def _check_frame(X: Any) -> None:
    if not isinstance(X, dask_module("dask.dataframe").DataFrame):
        raise TypeError(
            f"X is a Dask {type(X).__name__}, but only a Dask DataFrame is read by "
            "partition. Convert it, for example with dask.dataframe.from_dask_array."
        )


@dataclass(frozen=True, eq=False)
class Partitions:
    """The ``futures`` of parts that the workers hold, and their ``sizes`` in rows."""

    client: Any
    futures: list[Any]
    sizes: list[int]

    @classmethod
    def of(cls, X: Any, y: Any, **others: Any) -> Self:
        """Load ``X``, ``y`` and the ``others`` that are not ``None`` on the cluster."""
        _check_frame(X)
        dd, dask = dask_module("dask.dataframe"), dask_module("dask")
        given = {"X": X, "y": y} | {k: v for k, v in others.items() if v is not None}
        for name, values in given.items():
            kind = dd.DataFrame if name.startswith(("X", "sensitive_p")) else dd.Series
            if name == "sensitive_features" and isinstance(values, dd.DataFrame):
                kind = dd.DataFrame
            if not isinstance(values, kind) or values.npartitions != X.npartitions:
                raise ValueError(
                    f"X is a Dask frame, so {name} must be a Dask {kind.__name__} with "
                    f"the same {X.npartitions} partition(s). Take both from one frame, "
                    "as in fit(frame.drop(columns='label'), frame['label'])."
                )
        try:
            client = dask_module("distributed").get_client()
        except ValueError as error:
            raise ValueError(
                "X is a Dask frame, but no cluster is connected. Create a "
                "dask.distributed.Client first, or pass X.compute() to train here."
            ) from error
        pieces = zip(*(values.to_delayed() for values in given.values()), strict=True)
        futures = client.compute(
            [dask.delayed(_join)(**dict(zip(given, p, strict=True))) for p in pieces]
        )
        sizes = client.gather(client.map(_count_rows, futures))
        if not any(sizes):
            raise ValueError(
                "X has no rows, or sample_weight is zero for every row. Pass some rows "
                "with a positive weight."
            )
        kept = np.flatnonzero(sizes)
        return cls(client, [futures[i] for i in kept], [sizes[i] for i in kept])

    def map(
        self, work: Callable[..., Any], *each: Iterable, **shared: Any
    ) -> list[Any]:
        """The futures of ``work(part, *each, **shared)`` for every part."""
        # Inside a partial, Dask leaves the shared arguments as they are.
        work = partial(work, **shared)
        return self.client.map(work, self.futures, *each, pure=False)

    def sample(self, *, has_classes: bool) -> Part:
        """Random rows, joined by rows that show every level and every class.

        A frame of at most ``SAMPLE_ROWS`` rows comes whole, and in its own order.
        """
        pd, starts = dask_module("pandas"), np.cumsum([0, *self.sizes])
        size = min(starts[-1], SAMPLE_ROWS)
        drawn = np.sort(np.random.default_rng(0).choice(starts[-1], size, False))
        rows = np.split(drawn, np.searchsorted(drawn, starts[1:-1]))
        rows = [own - start for own, start in zip(rows, starts[:-1], strict=True)]
        parts = self.client.gather(self.map(_excerpt, rows, has_classes=has_classes))
        sample = {name: pd.concat([p[name] for p in parts]) for name in parts[0]}
        # Partitions may know different categories, which concat makes plain values.
        coded = parts[0]["X"].select_dtypes("category")
        for name in {"X", "X_counterfactual"} & sample.keys():
            own = sample[name].columns.intersection(coded.columns)
            sample[name] = sample[name].astype(dict.fromkeys(own, "category"))
        _level_rows(sample["X"])
        return sample


def _join(**part: Any) -> Part:
    for name, values in part.items():
        check_length(f"A partition of {name}", len(values), len(part["X"]), "that of X")
        if not values.index.equals(part["X"].index):
            raise ValueError(
                f"A partition of {name} has another index than that of X, so their "
                "rows may not belong together. Take both from one frame, and persist "
                "that frame first if it was shuffled or merged."
            )
    return part


def _count_rows(part: Part) -> int:
    """A part whose weights are all zero counts as empty."""
    weights = part.get("sample_weight")
    is_weightless = weights is not None and not np.asarray(weights, float).any()
    return 0 if is_weightless else len(part["X"])


def _level_rows(X: Any) -> np.ndarray:
    """A mask of the rows in which a level of some column first occurs."""
    first = np.zeros(len(X), dtype=bool)
    for position, column in enumerate(TableView.fit(X).columns):
        if isinstance(column, Categories):
            if len(column.levels) > MOST_LEVEL_ROWS:
                raise ValueError(
                    f"The column {column.name!r} of X has over {MOST_LEVEL_ROWS:,} "
                    "levels, which is too many to bring a row of each to the client. "
                    "Drop it, or merge its rare levels."
                )
            first |= ~X.iloc[:, position].duplicated().to_numpy()
    return first


def _excerpt(part: Part, rows: np.ndarray, *, has_classes: bool) -> Part:
    kept = _level_rows(part["X"])
    kept[rows] = True
    if "sensitive_features" in part:
        kept |= _level_rows(attribute_table(part["sensitive_features"]))
    if has_classes:
        if part["y"].isna().any():
            raise ValueError("y has missing labels. Drop those rows first.")
        check_classification_targets(part["y"].to_numpy())
        kept |= ~part["y"].duplicated().to_numpy()
    return {name: values[kept] for name, values in part.items()}


def by_partition(method: _Method) -> _Method:
    """Make a method of a fitted model answer a Dask frame with a lazy Dask result."""

    @wraps(method)
    def dispatched(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return method(self, X)
        _check_frame(X)
        # The copy keeps the answers from changing if the model is fitted again.
        answer = partial(_answers, copy(self), method.__name__)
        no_rows = dask_module("pandas").DataFrame(columns=X.columns)
        return X.map_partitions(answer, meta=answer(no_rows), enforce_metadata=False)

    return cast(_Method, dispatched)


def _answers(model: Any, method: str, X: Any) -> Any:
    """The model's answers under the index of ``X``, which may have no rows."""
    pd = dask_module("pandas")
    rows = X
    if not len(X):  # only the form of the answer matters, and init may refuse gaps
        rows, model = pd.DataFrame(np.nan, [0], X.columns), copy(model)
        vars(model).pop("init_", None)
    values = getattr(model, method)(rows)
    if values.ndim == 1:
        answers = pd.Series(values)
    else:
        answers = pd.DataFrame(values, columns=model.classes_)
    return answers.iloc[: len(X)].set_axis(X.index)
