"""A pretrained text encoder and its head, trained together on strings."""

import math
from dataclasses import field, replace
from typing import Any, ClassVar, Self

import joblib
import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from skorch.callbacks import EarlyStopping

from ..._data.degenerate import warn_if_degenerate
from ..._data.side_data import FitData
from ..._neural import _session as session
from ..._neural._docs import ATTRIBUTES, PARAMETERS
from ..._neural._estimator import Labels, Start
from ..._neural._model import run_network
from ..._neural._schedule import Schedule
from ..._neural._tasks import NeuralClassifier
from ..._utils.devices import device_for_prediction
from ..._utils.docs import documented
from ..._utils.estimator import parameters
from ..._utils.params import check_flag, check_number
from ...penalties import Penalty
from ...penalties._network import Network
from .._embeddings.fingerprint import fingerprint
from .._embeddings.models import DEFAULT_MODEL, MODEL_DOCS, copy_of_model
from .._embeddings.saved import SavesGivenModel, without_home
from .._inputs import TextInputMixin, check_folder, read_texts
from .batches import TextBatches
from .checkpoint import Checkpoint, CheckpointFile
from .data import TextData, check_text_data
from .model import TextNetwork, TokenEncoder

_ENOUGH_STEPS = 100
_EPOCHS_TO_STOP_IN = 10
_ROWS_TO_JUDGE_ON = (32, 256)
# A fit may go on from a checkpoint although these have changed.
_INCIDENTAL = ("model_name_or_path", "checkpoint_dir", "device", "verbose", "callbacks")


@documented(**PARAMETERS, **ATTRIBUTES, **MODEL_DOCS)
@parameters
class FineTunedTextClassifier(SavesGivenModel, TextInputMixin, NeuralClassifier):
    """A text classifier that fine-tunes a pretrained encoder, with any penalty.

    It adds a linear head to a copy of the encoder, and trains both to minimise
    ``mean cross-entropy + penalty_weight * penalty``. The encoder's embedding tables
    stay fixed, unless it has no other weights, so that unseen words stay near similar
    seen ones. A pickle holds the encoder's weights, vocabulary and settings, so it
    opens offline and under later ``transformers``. This class needs the ``text`` extra.

    Parameters
    ----------
    {model_name_or_path}
        If the encoder has no pooling of its own, it gets the mean over the tokens.
    {penalty}
        The attack of SenSeI or SenSR moves all token embeddings of a text by the same
        vector, and the fair metric is applied to the mean of those embeddings.
    {penalty_weight}
    {revision}
    max_seq_length : int, default=None
        The largest number of tokens that are read from a text. ``None`` uses the
        model's own limit.
    max_epochs : int or "auto", default="auto"
        The number of passes over the texts. ``"auto"`` takes enough for 100 steps, and
        at least 10 with ``early_stopping``.
    batch_size : int, default=32
        The number of texts in a step. Texts of similar length are batched together.
    lr : float, default=1e-4
        The learning rate. Encoders the size of BERT usually need 2e-5 to 5e-5.
    anneal : bool, default=True
        Whether to lower the learning rate linearly over the second half of the steps.
    optimizer : class, default=torch.optim.AdamW
        The optimiser, which gets the arguments that you set as ``optimizer__x``.
    n_iter_no_change : int, default=2
        The number of epochs that early stopping waits for an improvement.
    checkpoint_dir : str or path, default=None
        A folder in which the fit saves its state every minute and every epoch. A later
        fit with the same data and parameters resumes from that state, and deletes the
        file when it finishes. All folds and candidates of a search can share a folder.
    {device}
    mixed_precision : bool or "auto", default="auto"
        Whether training computes matrix products in bfloat16. The weights and the
        predictions stay in float32. ``"auto"`` uses bfloat16 on a GPU that supports it.
        ``True`` also speeds up a CPU that supports it, but slows down any other CPU.
    early_stopping : bool, default=False
        Whether to hold out some texts, and stop when the label loss on them stops
        falling, as in :class:`RegularizedClassifier`.
    {class_weight}
    {validation_fraction}
    {warm_start}
    {callbacks}
    {random_state}
    {verbose}

    Attributes
    ----------
    {classes_}
    encoder_ : SentenceTransformer
        The fine-tuned encoder. It adds no default prompt to a text, and does not
        normalise its embeddings to length 1, even if the original did.
    {penalty_}
    {history_}
    batch_size_, n_iter_ : int
        The batch size that was used, and the number of epochs that were run.
    """

    model_name_or_path: Any = field(default=DEFAULT_MODEL, kw_only=False)
    penalty: Penalty | None = None
    revision: str | None = None
    max_seq_length: int | None = None
    batch_size: int = 32
    lr: float = 1e-4
    optimizer: Any = torch.optim.AdamW
    n_iter_no_change: int = 2
    checkpoint_dir: Any = None
    mixed_precision: bool | str = "auto"

    # Not parameters here: the batches are ids, and vary in shape.
    augment: ClassVar[None] = None  # type: ignore[misc]
    cuda_graph: ClassVar[bool] = False  # type: ignore[misc]
    compile: ClassVar[bool] = False  # type: ignore[misc]

    _layer_parameters = "model_name_or_path, revision or max_seq_length"
    _batches_class = TextBatches
    _draws_variants = True  # so a FairPipeline hands over its generator

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        X_target: Any = None,
        sensitive_features: Any = None,
        X_counterfactual: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fine-tune the encoder and train the head on labelled texts.

        Parameters
        ----------
        X : list, series, array or one-column frame of str
            The labelled texts. A text may be empty, but not missing.
        y : array-like of shape (n_samples,)
            The class labels.
        X_target : texts or tuple of texts, default=None
            Unlabelled texts from the population on which the model will be used. A
            tuple holds those of several domains, and cross-validation never splits it.
        {sensitive_features}
        X_counterfactual : generator or list, default=None
            The variants of each text, which should get the same prediction as the text.
            A generator, such as ``WordSwap``, makes them for one batch at a time.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each text, in both the label loss and the penalty.

        Returns
        -------
        {self}
        """
        return self._train(
            X,
            y,
            X_target=X_target,
            sensitive_features=sensitive_features,
            X_counterfactual=X_counterfactual,
            sample_weight=sample_weight,
        )

    def __getstate__(self) -> dict[str, Any]:
        """A fitted model predicts without its folders, so it need not say whose."""
        state = super().__getstate__()
        for name in ("model_name_or_path", "checkpoint_dir") if "net_" in state else ():
            state[name] = without_home(state[name])
        return state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._make_penalty()
        check_number("batch_size", self.batch_size, at_least=1, integer=True)
        length = self.max_seq_length
        check_number("max_seq_length", length, at_least=3, integer=True, also=[None])
        if str(self.mixed_precision) != "auto":
            check_flag("mixed_precision, unless it is 'auto',", self.mixed_precision)
        check_folder("checkpoint_dir", self.checkpoint_dir)
        if options := self._prefixed("module__"):
            raise ValueError(
                f"module__{next(iter(options))} is set, but the encoder is given by "
                "model_name_or_path. Pass a loaded model with that setting."
            )

    def _read_rows(self, X: Any, y: Any, side: dict[str, Any]) -> TextData:
        read_texts(X)  # before a model is loaded
        if hasattr(self, "net_"):
            encoder = self.net_.module_.encoder
        else:
            name = type(self).__name__
            with torch.inference_mode(False):
                model = copy_of_model(self.model_name_or_path, self.revision, name)
                encoder = TokenEncoder(model, self.max_seq_length)
        data = check_text_data(self, encoder, X, y, side)
        if self.checkpoint_dir is None:
            return data
        checkpoint = CheckpointFile(self.checkpoint_dir, self._identify_fit(data))
        self._seed = checkpoint.saved.get("seed", self._seed)
        return replace(data, checkpoint=checkpoint)

    def _identify_fit(self, data: TextData) -> str:
        """A hash of all that decides the result."""
        settings = self.get_params(deep=False) | self._prefixed()
        settings = {k: v for k, v in settings.items() if k not in _INCIDENTAL}
        settings["penalty"] = session.fingerprint(self.penalty)
        if isinstance(self.random_state, np.random.RandomState):
            settings["random_state"] = None  # each fit moves its state on
        sample = [] if data.variants is None else [data.variants.values]
        rows = [(m.data, m.indptr) for m in (data.X, *data.targets, *sample)]
        variants, ready_made = data.raw.variants, None
        if variants is not None and variants.generator is None:
            ready_made = repr(read_texts(variants.values)), variants.rows
        facts = (
            sorted((name, str(value)) for name, value in settings.items()),
            [type(each).__name__ for each in self.callbacks or ()],
            fingerprint(data.encoder.model).full,
            repr(data.y.tolist()),
            ready_made,
            data.groups and data.groups.codes,
        )
        return joblib.hash((facts, rows, data.sample_weight))

    def _describe_layers(self) -> str:
        source = without_home(self.model_name_or_path)
        return repr((source, self.revision, self.max_seq_length))

    def _auto_epochs(self, steps_per_epoch: int) -> int:
        fewest = _EPOCHS_TO_STOP_IN if self.early_stopping else 1
        return max(math.ceil(_ENOUGH_STEPS / steps_per_epoch), fewest)

    def _build_network(self, X: Any, data: Any, n_outputs: int) -> Network:
        return TextNetwork(data.encoder, n_outputs)

    def _resume(self) -> Start:
        start = super()._resume()
        assert start.optimizer is not None
        weights = dict(start.model.named_parameters())
        session.replace_parameters(start.optimizer, weights)
        return start

    def _run_epochs(
        self, start: Start, data: Any, labels: Labels, schedule: Schedule, device: str
    ) -> None:
        encoder: Any = start.model.encoder
        encoder.mixed_precision = self.mixed_precision
        super()._run_epochs(start, data, labels, schedule, device)
        # These hold copies of the weights.
        self.net_.drop_callbacks(EarlyStopping)
        if not self.warm_start:
            self.net_.optimizer_.state.clear()
        # A pickle holds the weights as files, so the optimiser must know them by name.
        names = {weights: name for name, weights in start.model.named_parameters()}
        session.replace_parameters(self.net_.optimizer_, names)
        if data.checkpoint is not None:
            data.checkpoint.path.unlink(missing_ok=True)

    def _make_callbacks(self, train: Any, held: Any) -> list[Any]:
        callbacks = super()._make_callbacks(train, held)
        if (file := train.data.checkpoint) is not None:
            # Last, since the others start afresh when training begins.
            callbacks.append(Checkpoint(train, file))
        return callbacks

    def _warn_if_degenerate(self, data: FitData) -> None:
        """Check a few rows of each class, at about 1% of the cost of training."""
        n_rows = np.clip(self._n_steps * self.batch_size_ // 30, *_ROWS_TO_JUDGE_ON)
        rng, each = np.random.default_rng(0), -(-n_rows // len(self.classes_))
        classes = [np.flatnonzero(data.y == label) for label in self.classes_]
        few = data.take(np.concatenate([rng.permutation(c)[:each] for c in classes]))
        fix = "Try another lr or more max_epochs"
        fix += ", a lower penalty_weight" * bool(self.net_.criterion_.terms)
        fix += ", or class_weight='balanced'" * (self.class_weight is None)
        warn_if_degenerate(
            self,
            few,
            lambda rows: self.classes_[self._run_tokens(few.X[rows]).argmax(axis=1)],
            fix=fix + ".",
            scale_matters=False,
        )

    def _run(self, X: Any, *, encode: bool = False) -> np.ndarray:
        check_is_fitted(self, "net_")
        rows = self.net_.module_.encoder.tokenize(read_texts(X), "X")
        return self._run_tokens(rows, encode=encode)

    def _run_tokens(self, rows: Any, *, encode: bool = False) -> np.ndarray:
        """Rows are run by length, and equal ones once, so they get the same answer."""
        model = self.net_.module_
        device = device_for_prediction(self.device, float64=False)
        if not rows.shape[0]:
            head = model.head
            return np.empty((0, head.in_features if encode else head.out_features))
        keys = [ids.tobytes() for ids in np.split(rows.data, rows.indptr[1:-1])]
        row_of = {key: row for row, key in enumerate(keys)}
        places = {key: place for place, key in enumerate(sorted(row_of, key=len))}
        distinct = rows[[row_of[key] for key in places]]
        found = run_network(model, distinct, device, self.batch_size_, encode=encode)
        return found[[places[key] for key in keys]]

    @property
    def encoder_(self) -> Any:
        """The fine-tuned ``SentenceTransformer``. Its ``save`` writes a folder."""
        return self.net_.module_.encoder.model
