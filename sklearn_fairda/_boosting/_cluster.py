"""Growing the trees on a Dask cluster, through XGBoost's own Dask interface.

Each worker makes the variants of the partitions that it holds, and stores each row's
variants right after the row. No tie crosses a partition, so a worker can compute the
penalty's gradient alone, and XGBoost exchanges only its usual histograms.

The rows that early stopping holds out stay in the same matrix, marked by a negative
weight. A second matrix could leave a worker without rows in one of the two, which
XGBoost refuses for categories.
"""

from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from .._data.side_data import check_fit_data
from .._data.table import TableView
from ._graph import find_ties
from ._inputs import TreeInputs
from ._objective import Derivatives, PenalizedLoss, loss_values
from ._partitions import Part, Partitions, dask_module
from ._rows import LabelledRows
from ._xgboost import after_each_round, as_frame, best_rounds, progress_bar, xgboost

# Columns beside the features, none of whose names can hold a "<".
_LABEL, _WEIGHT, _TIE = "<label>", "<weight>", "<tie>"


@dataclass(frozen=True, eq=False)
class PartReader:
    """Validates a part on its worker, and encodes it as the client encoded the sample.

    ``classes`` is ``None`` for a regressor.
    """

    view: TableView
    classes: np.ndarray | None

    def read(self, part: Part) -> LabelledRows:
        """Validate the part, and encode its labels."""
        data = check_fit_data(
            BaseEstimator(),
            **part,
            view=self.view,
            expand=False,
            y_numeric=self.classes is None,
        )
        labels = data.y
        if self.classes is not None:
            labels = np.searchsorted(self.classes, labels)
        return LabelledRows.of(data, labels, data.sample_weight)

    def label_totals(self, part: Part) -> np.ndarray:
        """Each class's code over its total weight, or the mean response over it."""
        rows = self.read(part | {"X_counterfactual": None})
        labels, weights = rows.labels, rows.weights
        if self.classes is None:
            return np.array([[np.average(labels, weights=weights)], [weights.sum()]])
        codes = np.arange(len(self.classes))
        return np.array([codes, np.bincount(labels, weights, len(codes))])

    def training_rows(
        self,
        part: Part,
        seed: int,
        *,
        inputs: TreeInputs,
        generator: Any,
        is_penalized: bool,
        class_factors: np.ndarray | None,
        validation_fraction: float,
    ) -> Any:
        """The part's rows and variants as a frame, with their labels and weights.

        The variants come from the fitted ``generator``, or else with the part.
        """
        if generator is not None or not is_penalized:
            part = part | {"X_counterfactual": generator if is_penalized else None}
        rows = self.read(part)
        if class_factors is not None:
            weights = rows.weights * class_factors[rows.labels]
            rows = LabelledRows.of(rows.data, rows.labels, weights)
        values, labels, weights = rows.data.X, rows.labels, rows.weights
        is_held = np.random.default_rng(seed).random(len(labels)) < validation_fraction
        tied, owners, shares = values[:0], np.zeros(0, np.intp), weights[:0]
        if rows.data.variants is not None:
            ties = find_ties(values, rows.data.variants, inputs.used, weights)
            tied, owners, shares = (each[~is_held[ties.owners]] for each in ties)
        order = np.argsort(np.r_[np.arange(len(labels)), owners], kind="stable")
        nodes = inputs.restrict(np.vstack([values, tied])[order])
        extra = {
            _LABEL: np.r_[labels, labels[owners]],
            _WEIGHT: np.r_[np.where(is_held, -weights, weights), np.zeros(len(owners))],
            _TIE: np.r_[np.zeros(len(labels)), shares],
        }
        return as_frame(self.view, nodes).assign(
            **{name: column[order].astype(np.float32) for name, column in extra.items()}
        )


@dataclass(eq=False)
class WorkerLoss:
    """``PenalizedLoss`` on whichever rows XGBoost has given to a worker.

    The worker's matrix carries each row's weight in the loss as the label's lower
    bound, and the weight of a variant's tie as the upper bound. Only survival models
    read those two fields.
    """

    loss: str
    tie_factor: float
    learning_rate: float
    _losses: dict[int, PenalizedLoss] = field(default_factory=dict)

    def __call__(self, margins: np.ndarray, rows: Any) -> Derivatives:
        if id(rows) not in self._losses:
            self._losses[id(rows)] = self._read(rows)
        return self._losses[id(rows)](margins)

    def held_out_loss(self, margins: np.ndarray, rows: Any) -> tuple[str, float]:
        """The mean loss of the held-out rows of all workers, as a custom metric."""
        weights, collective = (
            -rows.get_float_info("label_lower_bound"),
            xgboost().collective,
        )
        held = np.flatnonzero(weights > 0)
        scores = margins.reshape(len(weights), -1)[held].astype(np.float64)
        losses = loss_values(self.loss, scores, rows.get_label()[held])
        sums = np.array([weights[held] @ losses, weights[held].sum(dtype=np.float64)])
        loss, weight = collective.allreduce(sums, collective.Op.SUM)
        # XGBoost keeps six decimals, which a logarithm makes enough in any unit of y.
        return "log_of_loss", float(np.log(max(loss / weight, 1e-300)))

    def _read(self, rows: Any) -> PenalizedLoss:
        weights = rows.get_float_info("label_lower_bound").clip(min=0)
        shares = rows.get_float_info("label_upper_bound").astype(np.float64)
        originals, variants = np.flatnonzero(shares == 0), np.flatnonzero(shares)
        owners = originals[np.searchsorted(originals, variants) - 1]
        ties = sparse.csr_array(
            (self.tie_factor * shares[variants], (owners, variants)),
            shape=(len(shares), len(shares)),
        )
        return PenalizedLoss.of(
            self.loss, rows.get_label(), weights, ties + ties.T, self.learning_rate
        )


def _totals(frame: Any) -> list[float]:
    """The weights of the rows to train on, of the held-out rows, and of the ties."""
    weights, ties = frame[[_WEIGHT, _TIE]].to_numpy(np.float64).T
    return [weights[weights > 0].sum(), -weights[weights < 0].sum(), ties.sum()]


def train_on_cluster(
    parts: Partitions,
    frames: list[Any],
    params: dict[str, Any],
    n_rounds: int,
    *,
    penalty_weight: float,
    patience: int | None,
    verbose: bool,
) -> Any:
    """Train on the futures of ``PartReader.training_rows``, and return the booster."""
    client, interface = parts.client, dask_module("xgboost.dask")
    totals = np.array(client.gather(client.map(_totals, frames)))
    weight, held_weight, tie_weight = totals.sum(axis=0)
    if patience and not (weight and held_weight):
        raise ValueError(
            f"early_stopping cannot hold out some of only {sum(parts.sizes)} rows. Set "
            "early_stopping=False, or add rows."
        )
    filled = [frames[i] for i in np.flatnonzero(totals.any(axis=1))]
    frame = dask_module("dask.dataframe").from_delayed(
        filled,
        meta=client.submit(lambda part: part.iloc[:0], filled[0]).result(),
        verify_meta=False,
    )
    options: dict[str, Any] = {}
    fields = {"weight": _WEIGHT}
    if tie_weight or patience:
        # As on one machine, all ties together weigh as much as all labelled rows.
        factor = penalty_weight * weight / (tie_weight or 1)
        options["obj"] = WorkerLoss(
            params["objective"], factor, params["learning_rate"]
        )
        fields = {"label_lower_bound": _WEIGHT, "label_upper_bound": _TIE}
    training = interface.DaskDMatrix(
        client,
        frame.drop(columns=[_LABEL, _WEIGHT, _TIE]),
        frame[_LABEL],
        enable_categorical=True,
        **{name: frame[column] for name, column in fields.items()},
    )
    if patience:
        params = params | {"disable_default_eval_metric": True}
        options["evals"] = [(training, "validation")]
        options["custom_metric"] = options["obj"].held_out_loss
        options["early_stopping_rounds"] = patience

    topic = f"fair-boosting-{uuid4()}"

    def report() -> None:
        if verbose and not xgboost().collective.get_rank():
            dask_module("distributed").get_worker().log_event(topic, 1)

    with progress_bar(n_rounds, verbose) as bar:
        client.subscribe_topic(topic, lambda _: bar.update())
        try:
            booster = interface.train(
                client,
                params,
                training,
                n_rounds,
                verbose_eval=False,
                callbacks=[after_each_round(report)],
                **options,
            )["booster"]
        finally:
            client.unsubscribe_topic(topic)
        bar.update(booster.num_boosted_rounds() - bar.n)  # reports arrive in batches
    return best_rounds(booster, stopped_early=bool(patience))
