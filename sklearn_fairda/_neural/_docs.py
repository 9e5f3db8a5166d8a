"""The docstrings of the networks, which share all but their first paragraph."""

import inspect
import re
from typing import Any, TypeVar, dataclass_transform

from sklearn.base import ClassifierMixin

from .._utils.docs import SHARED, entries
from .._utils.estimator import parameters
from ..penalties import DANNPenalty, SenSeIPenalty

_Class = TypeVar("_Class", bound=type)

PARAMETERS = entries("""
    penalty : Penalty, default=None
        The fairness or alignment term, from ``sklearn_fairda.penalties``. ``None``
        gives the plain network.
    penalty_weight : float, default=1.0
        The weight of the penalty. A weight of 0 gives exactly the plain network.
    sensitive_columns : list of str or int, default=None
        The protected columns. The network never predicts from them, and a frame may
        omit them in ``predict``. They give the penalty the fair metric, the variants or
        the groups that it needs and was not given.
    module : torch.nn.Module or its class, default=None
        The encoder. ``None`` builds a ReLU network. An instance is copied with its
        weights, and a class is called with the arguments that you set as ``module__x``.
        It gets float32, or int64 if it starts with an embedding layer or has the
        attribute ``takes_ids = True``. If its attribute ``attack_after`` names a layer,
        an attack changes the output of that layer instead of the rows. The default is
        the embedding layer that gets all the ids, if there is one.
    hidden_layer_sizes : tuple of int, default=(100, 100)
        The widths of the built-in network's hidden layers. ``()`` gives a linear model.
    standardize : bool, default=True
        Whether the built-in network and its penalty get each column centred and divided
        by its standard deviation. A ``module`` gets the numbers as they are, and so
        does a network whose ``fair_metric`` is given in your units.
    augment : callable, default=None
        A function that changes a batch of rows at random and keeps its shape, such as a
        torchvision transform. In each training step it gets the rows as a tensor on the
        device, in their own shape and units, or as the ``view_`` of a raw table.
        ``random_state`` seeds what it draws from torch. With ``X_target``, a classifier
        also trains augmented target rows on its own confident labels for the plain
        ones, whatever ``penalty_weight`` is.
    max_epochs : int or "auto", default="auto"
        The number of passes over the data. ``"auto"`` takes enough for 1,000 steps, but
        at least 10 and at most 200.
    batch_size : int or "auto", default="auto"
        The number of rows in a step. ``"auto"`` is 256 for more than 5,000 rows, and
        otherwise 128. The last batch of an epoch is filled up with rows from the first.
    lr : float, default=3e-3
        The learning rate.
    anneal : bool, default=True
        Whether to lower the learning rate linearly over the second half of the epochs,
        which helps the adversarial methods to converge. An ``LRScheduler`` among the
        callbacks is used instead.
    optimizer : class, default=torch.optim.Adam
        The optimiser, which gets the arguments that you set as ``optimizer__x``. Unless
        you set ``optimizer__weight_decay``, Adam trains the built-in ReLU network with
        a weight decay that depends on the numbers of rows and columns.
    callbacks : list of skorch callbacks, default=None
        Callbacks for the training loop. They see the rows as the network does, and
        ``y`` as class indices or, in a regressor, as standardised values. If one reads
        a validation score, ``validation_fraction`` of the rows are held out for it.
    class_weight : dict or "balanced", default=None
        The weight of each class in the label loss.
    early_stopping : bool, default=False
        Whether to hold out some rows, and stop when the label loss on them stops
        falling. The weights of the best epoch are kept. With ``labeled_target``, half
        of those rows are held out instead, and their squared error is recorded as
        ``target_loss``. A network that adapts to ``X_target`` without them stops only
        in the second half of the epochs, and keeps its last weights.
    validation_fraction : float, default=0.1
        The share of the rows that are held out for early stopping or for callbacks.
    n_iter_no_change : int, default=10
        The number of epochs that early stopping waits for an improvement.
    warm_start : bool, default=False
        Whether ``fit`` continues from the previous fit. The penalty keeps its state too
        if its parameters have not changed.
    device : str, default="auto"
        Any device that torch has, such as ``"cpu"``, ``"cuda:1"`` or ``"mps"``.
        ``"auto"`` uses a CUDA GPU if there is one. The model is stored on the CPU.
    cuda_graph : bool, default=False
        Whether to record the training step once as a CUDA graph, and replay it for each
        batch. If that is not possible, a warning says why, and training goes on.
    compile : bool or dict, default=False
        Whether to compile the loss with ``torch.compile``. A dict gives its arguments.
    random_state : int, RandomState or None, default=None
        The seed. On the CPU, the same seed gives the same model. The fit does not
        change the state of any global random number generator.
    verbose : bool, default=False
        Whether to show a progress bar.
""")

ATTRIBUTES = entries("""
    net_ : skorch.NeuralNet
        The trained skorch net. Its ``module_`` maps rows, encoded and standardised as
        in training, to logits or to standardised responses.
    penalty_ : Penalty or None
        The trained penalty, with the settings that it chose.
    history_ : skorch.history.History
        The losses of each epoch: ``train_loss``, ``label_loss``, ``penalty`` and, with
        early stopping, ``valid_loss``. ``penalty`` is recorded before its weight is
        applied. The parts of a sum are recorded as ``penalty_<name>``.
    coefs_, intercepts_ : list of ndarray
        The weights and biases of each layer of the built-in network. For a table, the
        codes of its numbers come first, as one more layer of ReLUs.
    view_ : TableView or None
        For a raw table, ``view_.encode(X)`` gives the features on which ``coefs_`` act,
        and ``view_.feature_names`` their names.
    weight_decay_ : float or None
        The automatic weight decay. It is ``None`` if you chose another optimiser or set
        the weight decay yourself.
    batch_size_, n_iter_ : int
        The batch size that was used, and the number of epochs that were run.
""")

_CLASSIFIER = "Training minimises ``mean cross-entropy + penalty_weight * penalty``."
_REGRESSOR = """\
Training minimises ``mean squared error + penalty_weight * penalty``. Both terms are
computed after standardising ``y``, which may have several columns."""
_UNITS = """\
y_mean_, y_scale_ : ndarray of shape (n_outputs,)
    A prediction is the output of ``net_`` times ``y_scale_``, plus ``y_mean_``."""


def _sections(cls: Any) -> dict[str, str]:
    """The sections of a docstring by title, which is ``""`` for the text on top."""
    parts = re.split(r"\n\n(\w+)\n-+\n", inspect.getdoc(cls) or "")
    return dict(zip(["", *parts[1::2]], parts[::2], strict=True))


# The penalties that document the parameters which others share.
_SHARED_BY_PENALTIES = [_sections(each) for each in (DANNPenalty, SenSeIPenalty)]


@dataclass_transform(kw_only_default=True, eq_default=False)
def network(cls: _Class) -> _Class:
    """As ``parameters``, and complete the docstring; a preset's has its penalty's."""
    made: Any = parameters(cls)
    penalty = _sections(made._penalty_class) if hasattr(cls, "_penalty_class") else {}
    known: dict[str, str] = {}
    for each in (*_SHARED_BY_PENALTIES, penalty):
        known |= entries(each["Parameters"]) if "Parameters" in each else {}
    known |= PARAMETERS
    weight = known["penalty_weight"]
    known["penalty_weight"] = weight.replace("1.0", str(made.penalty_weight))
    names = inspect.signature(cls).parameters
    is_classifier = issubclass(cls, ClassifierMixin)
    loss = _CLASSIFIER if is_classifier else _REGRESSOR
    method = penalty.get("", "").partition("\n\n")[2]
    own = SHARED["classes_"] if is_classifier else _UNITS
    sections = {
        "Parameters": "\n".join(known[name] for name in known if name in names),
        "Attributes": "\n".join([own, *ATTRIBUTES.values()]),
        "References": penalty.get("References", ""),
    }
    titled = [f"{k}\n{'-' * len(k)}\n{text}" for k, text in sections.items() if text]
    cls.__doc__ = "\n\n".join(filter(None, [_sections(cls)[""], loss, method, *titled]))
    return cls
