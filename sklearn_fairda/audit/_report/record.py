"""What is needed to repeat a comparison: versions, settings, seeds and the data."""

import hashlib
import platform
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from inspect import signature
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..._data.cells import is_missing
from ..._data.rows import as_array, column_names, is_frame
from ..._data.variants import is_generator
from .._models.checks import is_known_class
from .._page.formats import now
from .data import ComparisonData
from .folds import parts_of

_ALWAYS = ("sklearn_fairda", "sklearn", "numpy", "scipy", "pandas")
# What our models run on, which they import only when they are fitted.
_ENGINES = {
    "_boosting": ("xgboost", "xgboost-cpu"),
    "_neural": ("torch", "skorch"),
    "text": ("torch", "sentence-transformers"),
}
_DATA = ("X", "y", "sensitive_features", "sensitive_proba", "X_target", "y_target")
_NO_SETTINGS = (*_DATA, "estimators", "groups", "n_jobs", "verbose")
_ROWS = (*_DATA, "X_counterfactual", "labeled_target", "domains")  # however few
_MOST_ITEMS = 12
_CONTAINERS = (Mapping, list, tuple, set, frozenset)
_PLAIN = (type(None), range, slice, set, frozenset, np.dtype)


def make_record(arguments: Mapping[str, Any], data: ComparisonData) -> dict[str, Any]:
    """``ComparisonReport.record``, of plain strings."""
    estimators = arguments["estimators"]
    parts = {name: list(parts_of(model)) for name, model in estimators.items()}
    used = [type(part).__module__ for own in parts.values() for part in own]
    packages = [*_ALWAYS, *(module.partition(".")[0] for module in used)]
    versions = {p: getattr(sys.modules.get(p), "__version__", None) for p in packages}
    for family, engines in _ENGINES.items():
        if any(module.startswith(f"sklearn_fairda.{family}") for module in used):
            for engine in engines:
                with suppress(PackageNotFoundError):
                    versions[engine] = version(engine)
    return {
        "time": now(),
        "versions": {"python": platform.python_version()}
        | {package: str(number) for package, number in versions.items() if number},
        "settings": _describe_settings(arguments),
        "models": {name: describe(model) for name, model in estimators.items()},
        "seeds": {
            name: [
                f"{type(part).__name__}: {describe(own['random_state'])}"
                for part in parts[name]
                if "random_state" in (own := part.get_params(deep=False))
            ]
            for name in estimators
        },
        "fingerprints": _fingerprints(data, arguments["groups"]),
    }


def _describe_settings(arguments: Mapping[str, Any]) -> dict[str, str]:
    """The settings as text, without the data that some of them hold."""
    shown = {key: value for key, value in arguments.items() if key not in _NO_SETTINGS}
    variants, cv = shown["X_counterfactual"], shown["cv"]
    if variants is not None and not is_generator(variants):
        shown["X_counterfactual"] = True
    if not (hasattr(cv, "split") or cv is None or np.isscalar(cv)):
        shown["cv"] = "given splits"
    shown["params"] = {name: list(own) for name, own in shown["params"].items()} or None
    return {key: describe(value) for key, value in shown.items() if value is not None}


def _fingerprints(data: ComparisonData, clusters: Any) -> dict[str, str]:
    given = {key: getattr(data, key) for key in _DATA}
    if data.variants is not None and data.generator is None:
        given["X_counterfactual"] = data.variants.values
    splits = [np.append(rows, -1) for split in data.splits for rows in split]
    given |= {"groups": clusters, "splits": np.concatenate(splits)}
    return {key: fingerprint(own) for key, own in given.items() if own is not None}


def describe(value: Any, name: Any = None) -> str:
    """A setting as text, in which tables and long lists are named but not quoted."""
    if isinstance(value, type):
        return value.__name__
    if hasattr(value, "get_params"):
        defaults = signature(type(value).__init__).parameters
        changed = [
            f"{key}={describe(item, key)}"
            for key, item in value.get_params(deep=False).items()
            if describe(item) != describe(getattr(defaults.get(key), "default", None))
        ]
        return f"{type(value).__name__}({', '.join(changed)})"
    if name in _ROWS and isinstance(value, list | tuple):
        return "<rows>"
    if getattr(value, "shape", ()):
        return f"<{type(value).__name__} of shape {tuple(value.shape)}>"
    is_long = isinstance(value, _CONTAINERS) and len(value) > _MOST_ITEMS
    if is_long and next(parts_of(value), None) is None:
        return f"<{len(value)} items>"
    if isinstance(value, Mapping):
        pairs = (f"{key!r}: {describe(item, key)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(describe, value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if np.isscalar(value) or isinstance(value, _PLAIN):
        return text if len(text := repr(value)) <= 200 else f"{text[:200]}…"
    # The repr of any other object may quote the data that it holds, as a scorer's does.
    if is_known_class(value) and (held := getattr(value, "__dict__", None)):
        shown = (f"{key.lstrip('_')}={describe(own, key)}" for key, own in held.items())
        return f"{type(value).__name__.lstrip('_')}({', '.join(shown)})"
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def fingerprint(values: Any) -> str:
    """SHA-256 of the column names and the values, whatever library holds them."""
    names = repr(column_names(values))
    digest = hashlib.sha256(names.encode(errors="backslashreplace"))
    if sparse.issparse(values):
        matrix = sparse.csr_array(values, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        columns = [np.array(matrix.shape), matrix.indptr, matrix.indices, matrix.data]
    elif is_frame(values):
        columns = [c.to_numpy() for c in nw.from_native(values).iter_columns()]
    else:
        array = as_array(values)
        columns = list(array.reshape(len(array), -1).T)
    for column in columns:
        if column.dtype.kind in "biuf":
            numbers = np.where(column == column, column + 0.0, np.nan)  # one NaN, one 0
            digest.update(numbers.astype("<f8").tobytes())
        else:
            cells = [None if is_missing(cell) else str(cell) for cell in column]
            digest.update(ascii(cells).encode())
        digest.update(b"|%d|" % len(column))
    return digest.hexdigest()
