"""Store small models and results, which every later release must keep opening.

Run ``python -m tests.stored.store`` for each release, with that release's code. It
writes only what the release's folder lacks, and never replaces a file.
"""

import pickle
import warnings
from contextlib import chdir
from importlib.metadata import version
from itertools import chain
from numbers import Number
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd

import sklearn_fairda as fairda
from sklearn_fairda.counterfactuals import WordSwap
from sklearn_fairda.pipeline import FairPipeline
from sklearn_fairda.text import SentenceEncoder
from tests.conformance.catalogue import outputs
from tests.stored import kinds, tables

FOLDER = Path(__file__).parent


def _public(thing):
    with warnings.catch_warnings(action="ignore"):
        return {n: getattr(thing, n, None) for n in dir(thing) if n[0] != "_"}


def _is_plain(value):
    if type(value) is dict:
        return _is_plain(list(value.items()))
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, str | Number | np.generic)


def facts(thing):
    """Like ``figures``, for strings, and for lists and dicts of plain values."""
    return {
        name: value
        for name, value in _public(thing).items()
        if isinstance(value, str | list | tuple | dict) and _is_plain(value)
    }


def figures(thing):
    """The numbers in the public attributes and properties of ``thing``, by name."""
    return {
        name: value
        for name, value in _public(thing).items()
        if isinstance(value, Number | np.generic | np.ndarray)
        and np.asarray(value).dtype.kind in "biuf"
    }


def _model(model, X, y, side):
    model.fit(X, y, **side)
    data = {"X": X, "y": y, "side": side}
    return {
        "model": model,
        "outputs": outputs(model, X),
        "figures": figures(model),
        "facts": facts(model),
    } | data


def _search(search, X, y, side):
    stored = _model(search, X, y, side)
    scores = {
        name: scorer(search.best_estimator_, X, y)
        for name, scorer in search.scorer_.items()
    }
    return stored | {"scores": scores}


def _generator(generator, X):
    return {"generator": generator, "X": X, "variants": generator.generate(X)}


def _result(result):
    # A figure's pickle is matplotlib's business, and opens in one version only.
    if type(result).__name__.endswith("Display"):
        for drawn in [name for name in vars(result) if name.endswith("_")]:
            delattr(result, drawn)
    stored = {"result": result, "figures": figures(result), "facts": facts(result)}
    # A report's pickle leaves out the parts of these texts that may quote data.
    for name in {"errors", "warnings"} & stored["facts"].keys():
        stored["facts"][name] = getattr(pickle.loads(pickle.dumps(result)), name)
    stored["tables"] = {
        name: value.to_dict()
        for name, value in _public(result).items()
        if isinstance(value, pd.DataFrame)
    }
    return stored | (
        {"frame": result.to_frame().to_dict()} if hasattr(result, "to_frame") else {}
    )


def _encoder(folder):
    """The paths are relative, so the pickle works wherever ``folder`` is copied."""
    from tests.text.tiny import MOST_TOKENS, save_tiny_encoder

    encoder = SentenceEncoder("model", cache_dir="cache")
    steps = [("encode", encoder), ("clf", fairda.LaplacianFairClassifier())]
    pipeline = FairPipeline(steps, counterfactuals=WordSwap("gender"))
    prompted = SentenceEncoder(
        "model", cache_dir="cache", prompt="query: ", normalize=False
    )
    texts = [*kinds.TEXTS, "She flies.", "he bakes " + "pies " * MOST_TOKENS]
    with chdir(folder), warnings.catch_warnings(action="ignore"):
        save_tiny_encoder("model")
        return _model(pipeline, texts, [*kinds.JOBS, "pilot", "baker"], {}) | {
            "prompted": prompted,
            "prompted_vectors": prompted.fit_transform(texts),
            "sentence_transformers": version("sentence_transformers"),
        }


def _fine_tuned(params, side, is_loaded):
    """The encoder's folder is gone by the time that the model is stored."""
    from sentence_transformers import SentenceTransformer

    from tests.text.tiny import save_tiny_encoder

    small = {"max_epochs": 4, "batch_size": 4, "lr": 0.02, "random_state": 0}
    with TemporaryDirectory() as folder, chdir(folder):
        save_tiny_encoder("model")
        encoder = SentenceTransformer("model", device="cpu") if is_loaded else "model"
        model = fairda.FineTunedTextClassifier(encoder, **small, **params)
        stored = _model(model, kinds.TEXTS * 3, kinds.JOBS * 3, side)
    assert folder.encode() not in pickle.dumps(stored)
    return stored


def contents(folder):
    """Each file of a release, the function that makes it, and its arguments."""
    for subfolder, make, cases in [
        ("", _model, kinds.models()),
        ("networks", _model, kinds.networks()),
        ("settings", _model, kinds.settings()),
        ("boosting", _model, tables.boosting()),
        ("tables", _model, tables.tables()),
        ("group-limits", _model, tables.group_limits()),
        ("corrections", _model, tables.corrections()),
        ("searches", _search, chain(kinds.searches(), tables.searches())),
        ("generators", _generator, chain(kinds.generators(), tables.generators())),
        ("results", _result, chain(kinds.results(), tables.results())),
        ("fine-tuned", _fine_tuned, kinds.fine_tuned()),
        ("encoder", _encoder, [("FairPipeline", folder / "encoder")]),
    ]:
        for name, *arguments in cases:
            yield folder / subfolder / f"{name}.joblib", make, arguments


def main():
    if ".dev" in fairda.__version__:
        raise SystemExit("A development version stores nothing. Set the version first.")
    for path, make, arguments in contents(FOLDER / fairda.__version__):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            joblib.dump(make(*arguments), path, compress=9)


if __name__ == "__main__":
    main()
