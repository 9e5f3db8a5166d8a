"""Sentence embeddings as a pipeline step that never encodes a text twice."""

import copy
from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted

from ..._utils.devices import cpu_by_default, device_for_prediction, resolve_device
from ..._utils.docs import documented
from ..._utils.estimator import forget_fit, parameters
from ..._utils.locks import ENCODER_LOCK
from ..._utils.memory import require_memory
from ..._utils.params import check_flag, check_number
from .._inputs import LearnsNothing, check_folder, read_texts, warn_truncated
from .batches import Embedder
from .fingerprint import Fingerprint, fingerprint
from .models import DEFAULT_MODEL, MODEL_DOCS, is_loaded, load_model
from .saved import SavesGivenModel
from .store import open_store
from .tokens import most_tokens


@documented(**MODEL_DOCS)
@parameters
class SentenceEncoder(
    SavesGivenModel,
    LearnsNothing,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    BaseEstimator,
):
    """Turn texts into embedding vectors with a pretrained sentence-transformers model.

    Use it as the first step of a pipeline, before any estimator that takes numbers. The
    model is not trained, so the embeddings are cached and shared between all folds,
    clones and candidates of a search. Each process encodes a distinct text only once.
    The model is loaded when it is first used. This class needs the ``text`` extra.

    Parameters
    ----------
    {model_name_or_path}
        A loaded model is shared between clones, and is included in a pickle. Of a name
        or a folder, a pickle contains only that.
    {revision}
    prompt : str, default=None
        A prefix for every text, such as ``"query: "`` for the E5 models. ``None`` uses
        the model's default prompt.
    normalize : bool, default=True
        Whether to scale the embeddings to length 1. Some models do this themselves,
        whatever you set here.
    batch_size : int, default=32
        The number of texts that are encoded together.
    device : str, default="cpu"
        Any device that torch has, such as ``"cuda:1"`` or ``"mps"``, or ``"auto"``,
        which uses a CUDA GPU if there is one. A fitted encoder whose device is missing
        falls back to ``"auto"``. A model that you pass loaded stays on its own device.
    cache_dir : str or path, default=None
        A folder in which to store all embeddings, so that parallel workers and later
        runs can reuse them. ``None`` keeps the most recent 1 GiB of embeddings in the
        memory of the process.
    verbose : bool, default=False
        Whether to show a progress bar for the texts that are not yet in the cache.

    Attributes
    ----------
    n_features_out_ : int
        The length of an embedding.
    """

    model_name_or_path: Any = field(default=DEFAULT_MODEL, kw_only=False)
    revision: str | None = None
    prompt: str | None = None
    normalize: bool = True
    batch_size: int = 32
    device: str = "cpu"
    cache_dir: Any = None
    verbose: bool = False

    def _fit(self, X: Any) -> None:
        self._check_parameters()
        resolve_device(self.device, float64=False)
        self.n_features_out_ = self._embed([""]).shape[1]

    def transform(self, X: Any) -> np.ndarray:
        """Return the embedding of each text.

        A text that is too long for the model is truncated, with a warning.

        Parameters
        ----------
        X : list, series, array or one-column frame of str
            The texts. They may be empty strings, but not missing values.

        Returns
        -------
        embeddings : ndarray of shape (n_samples, n_dimensions)
            The embeddings, as float32.
        """
        check_is_fitted(self)
        texts = read_texts(X)
        self._check_parameters()
        require_memory(
            12 * len(texts) * self.n_features_out_,
            f"Embedding {len(texts)} texts",
            "Pass fewer texts at a time, or lower WordSwap's max_variants.",
        )
        if not texts:
            return np.empty((0, self.n_features_out_), dtype=np.float32)
        return self._embed(texts)

    def _check_parameters(self) -> None:
        check_number("batch_size", self.batch_size, at_least=1, integer=True)
        check_flag("normalize", self.normalize)
        check_folder("cache_dir", self.cache_dir)
        if not isinstance(self.prompt, str | None):
            raise ValueError(f"prompt must be a string or None; got {self.prompt!r}.")

    def _model(self) -> tuple[Any, Fingerprint]:
        source = self.model_name_or_path
        if not is_loaded(source, self.revision, "SentenceEncoder"):
            device = device_for_prediction(self.device, float64=False)
            return load_model(source, self.revision, device)
        if self.device != "cpu":
            raise ValueError(
                "device says where to load a model, but model_name_or_path is loaded "
                "already. Leave device out, and move it with model.to(device)."
            )
        # Hashed at each call, since its owner may have trained it further.
        return source, fingerprint(source)

    def _embed(self, texts: list[str]) -> np.ndarray:
        with ENCODER_LOCK.hold(), cpu_by_default():
            model, identity = self._model()
            prompt = self.prompt
            if prompt is None:
                prompt = model.prompts.get(model.default_prompt_name) or ""
            settings = prompt, bool(self.normalize), int(self.batch_size)
            with open_store(self.cache_dir) as store:
                embedder = Embedder(model, identity, *settings, store)
                known = embedder.embed(texts, verbose=self.verbose)
        if cut := [row for row, text in enumerate(texts) if known[text].is_truncated]:
            warn_truncated(cut, len(texts), most_tokens(model), "X")
        return np.array([known[text].vector for text in texts], dtype=np.float32)

    @property
    def _n_features_out(self) -> int:
        return self.n_features_out_

    def __sklearn_clone__(self) -> Self:
        # scikit-learn's clone would copy a loaded model's weights for every fold.
        shared = {id(self.model_name_or_path): self.model_name_or_path}
        copied = copy.deepcopy(self, shared)
        forget_fit(copied)
        return copied
