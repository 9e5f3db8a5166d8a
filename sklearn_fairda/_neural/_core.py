"""The networks that take any penalty."""

from typing import Any, Self

from numpy.typing import ArrayLike

from .._utils.estimator import parameters
from ..penalties import Penalty
from ._estimator import NeuralEstimator
from ._tasks import NeuralClassifier, NeuralRegressor


@parameters
class AnyPenalty(NeuralEstimator):
    """Takes the penalty as a parameter, and so every kind of side data."""

    penalty: Penalty | None = None

    def _make_penalty(self) -> Penalty | None:
        if self.penalty is not None and not isinstance(self.penalty, Penalty):
            raise ValueError(
                "penalty must be None or an instance of sklearn_fairda.penalties."
                f"Penalty, such as SenSeIPenalty(); got {self.penalty!r}."
            )
        return self.penalty

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        X_target: Any = None,
        labeled_target: Any = None,
        sensitive_features: Any = None,
        X_counterfactual: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train the network to minimise ``mean label loss + penalty_weight * penalty``.

        Parameters
        ----------
        X : {frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The labelled rows, which may hold strings, categories, dates and missing
            values. A memory-mapped array is read one batch at a time. With a
            ``module``, the rows may also be token ids, or images.
        y : array-like
            The class labels, or the target values of a regressor.
        X_target : array-like or tuple of array-like, default=None
            Unlabelled rows from the population on which the model will be used. A tuple
            holds one array for each target domain, and cross-validation never splits
            it.
        labeled_target : tuple (X, y), default=None
            A few labelled rows of that population. Their mean loss joins the label
            loss, in full from 100 rows and in proportion below. Cross-validation never
            splits them.
        sensitive_features : array-like, default=None
            The group of each row. If there are several columns, each combination of
            their values is a group.
        X_counterfactual : array-like, list or generator, default=None
            The variants of each row, which should get the same prediction as the row.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row, in both the label loss and the penalty.

        Returns
        -------
        self : object
            Fitted estimator.
        """
        return self._train(
            X,
            y,
            X_target=X_target,
            labeled_target=labeled_target,
            sensitive_features=sensitive_features,
            X_counterfactual=X_counterfactual,
            sample_weight=sample_weight,
        )

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        *,
        X_target: Any = None,
        labeled_target: Any = None,
        sensitive_features: Any = None,
        X_counterfactual: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train for one more epoch on these rows.

        The keywords are those of :meth:`fit`. The first call to a classifier also needs
        ``classes``, the list of all labels that will ever occur. The first call
        determines the fair metric, the automatic settings and the set of groups.
        """
        return self._train(
            X,
            y,
            by_chunks=True,
            classes=classes,
            X_target=X_target,
            labeled_target=labeled_target,
            sensitive_features=sensitive_features,
            X_counterfactual=X_counterfactual,
            sample_weight=sample_weight,
        )


@parameters
class RegularizedClassifier(AnyPenalty, NeuralClassifier):
    """A neural network classifier that is trained with any penalty.

    The network is an encoder, which maps rows to features, followed by a linear head.
    Training minimises ``mean cross-entropy + penalty_weight * penalty``. Classes such
    as :class:`SenSeIClassifier` are presets of this one, with one penalty built in.
    They take all the parameters below except ``penalty``.

    Parameters
    ----------
    penalty : Penalty, default=None
        The fairness or alignment term, from ``sklearn_fairda.penalties``. ``None``
        gives the plain network.
    sensitive_columns : list of str or int, default=None
        The protected columns. The network never predicts from them, and a frame may
        omit them in ``predict``. They give the penalty the fair metric, the variants or
        the groups that it needs and was not given.
    penalty_weight : float, default=1.0
        The weight of the penalty. A weight of 0 gives exactly the plain network.
    module : torch.nn.Module or its class, default=None
        The encoder. ``None`` builds a ReLU network. An instance is copied with its
        weights, and a class is called with the arguments that you set as ``module__x``.

        The module gets float32 input. It gets int64 instead if it starts with an
        embedding layer, or has the attribute ``takes_ids = True``. Its attribute
        ``attack_after`` can name a layer, and an attack then changes the output of that
        layer instead of the rows. If an embedding layer gets all the ids, it is the
        default for ``attack_after``.
    hidden_layer_sizes : tuple of int, default=(100, 100)
        The widths of the hidden layers of the built-in network. ``()`` gives a linear
        model.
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
        Whether to lower the learning rate linearly over the second half of the epochs.
        This helps the adversarial methods to converge. If you pass an ``LRScheduler``
        callback, it is used instead.
    optimizer : class, default=torch.optim.Adam
        The optimiser, which gets the arguments that you set as ``optimizer__x``. Unless
        you set ``optimizer__weight_decay``, Adam trains the built-in ReLU network with
        a weight decay that depends on the numbers of rows and columns.
    callbacks : list of skorch callbacks, default=None
        Callbacks for the training loop. They see the rows as the network does, and
        ``y`` as class indices or, in a regressor, as standardised values. If one reads
        a validation score,
        ``validation_fraction`` of the rows are held out for it.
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
        batch. If that is not possible, a warning says why, and training continues
        without the graph.
    compile : bool or dict, default=False
        Whether to compile the loss with ``torch.compile``. A dict gives the arguments
        for that function.
    random_state : int, RandomState or None, default=None
        The seed. On the CPU, the same seed gives the same model. The fit does not
        change the state of any global random number generator.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray
        The class labels.
    net_ : skorch.NeuralNet
        The trained skorch net. Its ``module_`` maps float32 rows to logits.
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
    """


@parameters
class RegularizedRegressor(AnyPenalty, NeuralRegressor):
    """A neural network regressor that is trained with any penalty.

    Training minimises ``mean squared error + penalty_weight * penalty``. Both terms are
    computed after standardising ``y``, which may have several columns. The parameters
    and attributes are those of :class:`RegularizedClassifier`, except for
    ``class_weight`` and ``classes_``.

    Attributes
    ----------
    y_mean_, y_scale_ : ndarray of shape (n_outputs,)
        The mean and the scale of ``y``. A prediction is the output of ``net_`` times
        ``y_scale_``, plus ``y_mean_``.
    """
