"""A pretrained text encoder and its head, trained together on strings."""

import os
from copy import deepcopy
from dataclasses import field, replace
from typing import Any, ClassVar, Self

import joblib
import numpy as np
import torch
from sklearn.base import clone
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted
from skorch.callbacks import EarlyStopping
from skorch.dataset import Dataset

from ..._data.degenerate import warn_if_degenerate
from ..._data.side_data import FitData
from ..._neural import _session as session
from ..._neural._batches import Batches, BatchMaker
from ..._neural._core import AnyPenalty
from ..._neural._estimator import Labels, Start
from ..._neural._schedule import Schedule
from ..._neural._tasks import NeuralClassifier
from ..._utils.devices import cpu_by_default, device_for_prediction
from ..._utils.estimator import parameters
from ..._utils.params import check_flag, check_number
from ...penalties import Penalty
from .._embeddings.fingerprint import fingerprint
from .._embeddings.tokens import DEFAULT_MODEL, copy_of_model, read_texts
from .batches import TextBatches
from .callbacks import (
    Checkpoint,
    StepAnnealing,
    StepBar,
    StepCallback,
    checkpoint_path,
    read_checkpoint,
)
from .data import TextData, check_text_data
from .model import TextNetwork, TokenEncoder, lengths_of

_ENOUGH_STEPS = 100
_EPOCHS_TO_STOP_IN = 10
_ROWS_TO_JUDGE_ON = (32, 256)
# A fit may go on from a checkpoint although these have changed.
_INCIDENTAL = ("model_name_or_path", "checkpoint_dir", "device", "verbose", "callbacks")


@parameters
class FineTunedTextClassifier(NeuralClassifier):
    """A text classifier that fine-tunes a pretrained encoder, with any penalty.

    It adds a linear head to a copy of the encoder, and trains both to minimise
    ``mean cross-entropy + penalty_weight * penalty``. The encoder's embedding tables
    stay fixed, unless it has no other weights. The fitted model contains the encoder
    and its tokenizer, so you can load its pickle offline.

    This class needs the extra ``sklearn-fairda[text]``.

    Parameters
    ----------
    model_name_or_path : str, path or SentenceTransformer, \
default="sentence-transformers/all-MiniLM-L6-v2"
        The encoder, given as a name on the Hugging Face Hub, a folder, or a loaded
        model. If a Hugging Face encoder has no pooling of its own, a text's embedding
        is the mean over its tokens.
    penalty : Penalty, default=None
        The fairness or alignment term. ``None`` gives the plain model. The attack of
        SenSeI or SenSR moves all token embeddings of a text by the same vector, and the
        fair metric is applied to the mean of those embeddings.
    penalty_weight : float, default=1.0
        The weight of the penalty. A weight of 0 gives exactly the plain model.
    revision : str, default=None
        The commit, tag or branch of a model on the Hub.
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
    device : str, default="auto"
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``. ``"auto"`` uses a GPU if there is one.
    mixed_precision : bool or "auto", default="auto"
        Whether training computes matrix products in bfloat16. The weights and the
        predictions stay in float32. ``"auto"`` uses bfloat16 on a GPU that supports it.
        ``True`` also speeds up a CPU that supports it, but slows down any other CPU.
    verbose : bool, default=False
        Whether to show a progress bar over the steps.
    class_weight, early_stopping, validation_fraction, warm_start, callbacks, \
random_state
        These are the same as in :class:`RegularizedClassifier`.

    Attributes
    ----------
    classes_ : ndarray
        The class labels.
    encoder_ : SentenceTransformer
        The fine-tuned encoder. If the original ended by normalising its embeddings to
        length 1, that layer is removed.
    penalty_, history_, n_iter_, batch_size_
        These are the same as in :class:`RegularizedClassifier`.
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

    # Not parameters here: the encoder is given, and its batches vary in shape.
    module: ClassVar[None] = None  # type: ignore[misc]
    hidden_layer_sizes: ClassVar[None] = None  # type: ignore[misc]
    cuda_graph: ClassVar[bool] = False  # type: ignore[misc]
    compile: ClassVar[bool] = False  # type: ignore[misc]

    _make_penalty = AnyPenalty._make_penalty
    _draws_variants = True  # so a FairPipeline hands over its generator
    _checkpoint = None  # only during a fit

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
            tuple holds one collection of texts for each target domain, and
            cross-validation never splits it.
        sensitive_features : array-like, default=None
            The group of each text. If there are several columns, each combination of
            their values is a group.
        X_counterfactual : generator or list, default=None
            The variants of each text, which should get the same prediction as the text.
            A generator, such as ``WordSwap``, makes them for one batch at a time.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each text, in both the label loss and the penalty.

        Returns
        -------
        self : object
            Fitted estimator.
        """
        return self._train(
            X,
            y,
            X_target=X_target,
            sensitive_features=sensitive_features,
            X_counterfactual=X_counterfactual,
            sample_weight=sample_weight,
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._make_penalty()
        check_number("batch_size", self.batch_size, at_least=1, integer=True)
        length = self.max_seq_length
        check_number("max_seq_length", length, at_least=3, integer=True, also=[None])
        if str(self.mixed_precision) != "auto":
            check_flag("mixed_precision, unless it is 'auto',", self.mixed_precision)
        if not isinstance(self.revision, str | None):
            raise ValueError(
                f"revision must be a string or None; got {self.revision!r}."
            )
        if not isinstance(folder := self.checkpoint_dir, str | os.PathLike | None):
            raise ValueError(
                f"checkpoint_dir must be a folder or None; got {folder!r}."
            )
        if options := self._prefixed("module__"):
            raise ValueError(
                f"module__{next(iter(options))} is set, but the encoder is given by "
                "model_name_or_path. Pass a loaded model with that setting."
            )

    def _read_rows(
        self, X: Any, y: Any, side: dict[str, Any]
    ) -> tuple[FitData, tuple[int, ...]]:
        read_texts(X)  # before a model is loaded
        if not hasattr(self, "net_"):
            name = type(self).__name__
            with torch.inference_mode(False):
                model = copy_of_model(self.model_name_or_path, self.revision, name)
                encoder = TokenEncoder(model, self.max_seq_length)
        elif self._describe_layers() == self._layout:
            encoder = self.net_.module_.encoder
        else:
            raise ValueError(
                "model_name_or_path, revision or max_seq_length changed, so training "
                "cannot continue. Call fit with warm_start=False."
            )
        data = check_text_data(self, encoder, X, y, side)
        if self.checkpoint_dir is not None:
            path = checkpoint_path(self.checkpoint_dir, self._identify_fit(data))
            self._checkpoint = Checkpoint(path, read_checkpoint(path))
            self._seed = self._checkpoint.saved.get("seed", self._seed)
        return data, ()

    def _identify_fit(self, data: TextData) -> str:
        """A hash of all that decides the result."""
        settings = self.get_params(deep=False) | self._prefixed()
        settings = {k: v for k, v in settings.items() if k not in _INCIDENTAL}
        settings["penalty"] = session.fingerprint(self.penalty)
        if isinstance(self.random_state, np.random.RandomState):
            settings["random_state"] = None  # each fit moves its state on
        sample = [] if data.variants is None else [data.variants.values]
        rows = [(m.data, m.indptr) for m in (data.X, *data.targets, *sample)]
        ready_made = data.variants_named
        facts = (
            sorted((name, str(value)) for name, value in settings.items()),
            [type(each).__name__ for each in self.callbacks or ()],
            fingerprint(data.encoder.model).full,
            repr(data.y.tolist()),
            ready_made and (repr(ready_made.values), ready_made.rows),
            data.groups and data.groups.codes,
        )
        return joblib.hash((facts, rows, data.sample_weight))

    def _describe_layers(self) -> str:
        return repr((self.model_name_or_path, self.revision, self.max_seq_length))

    def _begin(self, data: Any, labels: Labels, row_shape: tuple[int, ...]) -> Start:
        self._layout = self._describe_layers()
        model = TextNetwork(data.encoder, labels.n_outputs)
        return Start(model, clone(self._make_penalty(), safe=False))

    def _run_epochs(
        self,
        start: Start,
        data: FitData,
        labels: Labels,
        schedule: Schedule,
        device: str,
    ) -> None:
        if self.max_epochs == "auto":
            n_steps = -(-len(schedule.train_rows) // schedule.batch_size)
            fewest = _EPOCHS_TO_STOP_IN if self.early_stopping else 1
            n_epochs = max(-(-_ENOUGH_STEPS // n_steps), fewest)
            last_step = schedule.first_step + n_epochs * n_steps
            schedule = replace(schedule, n_epochs=n_epochs, last_step=last_step)
        encoder: Any = start.model.encoder
        encoder.mixed_precision = self.mixed_precision
        super()._run_epochs(start, data, labels, schedule, device)
        # These hold the texts, and copies of the weights.
        net, spent = self.net_, (StepCallback, EarlyStopping)
        net.callbacks = None
        net.callbacks_ = [c for c in net.callbacks_ if not isinstance(c[1], spent)]
        if not self.warm_start:
            net.optimizer_.state.clear()
        if self._checkpoint is not None:
            self._checkpoint.path.unlink(missing_ok=True)
            del self._checkpoint

    def _make_batches(
        self, maker: BatchMaker, dataset: Dataset, schedule: Schedule, data: Any
    ) -> list[Batches]:
        return [TextBatches(maker, dataset, schedule, f, data) for f in (True, False)]

    def _all_callbacks(self) -> list[Any]:
        by_step = {session.Annealing: StepAnnealing, session.EpochBar: StepBar}
        callbacks = [
            by_step[type(each)]() if type(each) in by_step else each
            for each in super()._all_callbacks()
        ]
        # Last, since the others start afresh when training begins.
        return callbacks + ([self._checkpoint] if self._checkpoint else [])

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
        """Equal rows are run once, so that they get exactly the same answer."""
        model, device = self.net_.module_.eval(), device_for_prediction(self.device)
        width = model.head.in_features if encode else model.head.out_features
        result = np.empty((rows.shape[0], width))
        if not len(result):
            return result
        seen: dict[bytes, int] = {}
        tokens = np.split(rows.data, rows.indptr[1:-1])
        first = [seen.setdefault(ids.tobytes(), row) for row, ids in enumerate(tokens)]
        distinct = np.array([*seen.values()])
        order = distinct[np.argsort(lengths_of(rows)[distinct], kind="stable")]
        model = model if device == "cpu" else deepcopy(model).to(device)
        part = model.encoder if encode else model
        with torch.no_grad(), cpu_by_default():
            for batch in gen_batches(len(order), self.batch_size_):
                result[order[batch]] = (
                    part(model.inputs(rows[order[batch]])).cpu().numpy()
                )
        return result[first]

    @property
    def encoder_(self) -> Any:
        """The fine-tuned ``SentenceTransformer``. Its ``save`` writes a folder."""
        return self.net_.module_.encoder.model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.sparse = tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags
