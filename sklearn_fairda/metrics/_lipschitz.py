"""How much a model's output changes for each unit of fair distance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.degenerate import warn_if_constant
from .._data.rows import Matrix
from .._data.side_data import warn_unused
from .._data.variants import read_variants
from .._utils.memory import row_blocks
from .._utils.models import scores_of, transform_through
from .._utils.params import check_number
from .._utils.randomness import own_generator
from .._utils.versioned import Versioned
from ._docs import with_shared_docs
from ._space import MetricSpace, SideData
from ._stages import Stages, naming_rejected_columns
from ._variants import blocks_to_score, method_to_score

_QUANTILES = (0.5, 0.9, 0.99)


@dataclass(frozen=True)
class LipschitzRatio(Versioned):
    """The result of :func:`lipschitz_ratio`.

    The ratio of a pair of rows is the change in the model's output divided by the fair
    distance between the rows. Two rows at distance 0 are called twins, and have no
    ratio.

    Attributes
    ----------
    max : float
        The largest ratio. It is a lower bound on the model's Lipschitz constant. It is
        NaN if all the pairs are twins.
    quantiles : dict of float to float
        The quantiles of the ratios at 0.5, 0.9 and 0.99.
    ratios : ndarray
        The ratio of each pair whose distance is positive.
    n_twins : int
        The number of pairs at distance 0, up to rounding error.
    n_twins_differing : int
        The number of those pairs whose outputs differ. If there are any, the model has
        no finite Lipschitz constant under this metric.
    """

    max: float
    quantiles: dict[float, float]
    ratios: np.ndarray
    n_twins: int
    n_twins_differing: int


@with_shared_docs
def lipschitz_ratio(
    estimator: Any,
    X: Any,
    X_counterfactual: Any = None,
    *,
    fair_metric: Any = None,
    metric_input: str = "auto",
    standardize: bool = True,
    sensitive_features: Any = None,
    response_method: str = "auto",
    max_pairs: int = 100_000,
    random_state: Any = 0,
) -> LipschitzRatio:
    """Measure how much a model's output changes for each unit of fair distance.

    For pairs of rows ``x`` and ``x'``, this computes ``‖f(x) - f(x')‖ / d(x, x')``,
    where ``f`` is the model's score and ``d`` is the fair metric. Small ratios mean
    that similar rows get similar outputs.

    Parameters
    ----------
    {estimator}
    {X}
        A table may hold strings, categories and missing values.
    X_counterfactual : array-like, list or generator, default=None
        The variants of each row. If they are given, each row is paired with its
        variants. Otherwise the rows of ``X`` are paired with each other.
    fair_metric : fair metric, default=None
        The distance ``d``. If it is not fitted, a clone is fitted on these rows.
        ``None`` uses the model's own ``fair_metric_``, or the Euclidean distance if the
        model has none.
    {metric_input}
    {standardize}
    sensitive_features : array-like, default=None
        The group of each row, if ``fair_metric`` needs them to be fitted.
    {response_method}
    max_pairs : int, default=100000
        If ``X`` has more pairs of rows than this, this many are drawn at random.
    random_state : int, RandomState or None, default=0
        Controls the random choice of pairs.

    Returns
    -------
    LipschitzRatio
        The ratios, their maximum and quantiles, and the number of pairs that are at
        distance 0 but get different outputs.
    """
    method = method_to_score(estimator, response_method, "lipschitz_ratio")
    check_number("max_pairs", max_pairs, at_least=1, integer=True)
    if X_counterfactual is not None:
        X_counterfactual = read_variants(X_counterfactual, X, allow_pair=True)
    stages = Stages.of(estimator, X)
    if fair_metric is None:
        fair_metric = getattr(stages.model, "fair_metric_", None)
    side_data = SideData(sensitive_features, X_counterfactual)
    space = MetricSpace.of(stages, fair_metric, metric_input, standardize, side_data)
    warn_unused(space.metric, space.data, space.used | {"X_counterfactual"})
    with naming_rejected_columns(X):
        rows, outputs = space.data.X, _outputs(space, space.table, method)
    pairs = []
    if X_counterfactual is None:
        first, second = _row_pairs(len(outputs), max_pairs, random_state)
        for block in row_blocks(len(first), rows.shape[1] + outputs.shape[1]):
            i, j = first[block], second[block]
            pairs.append(_compare(space, rows[i], rows[j], outputs[i], outputs[j]))
    else:
        for i, variants in blocks_to_score(X_counterfactual, X, stages.model):
            table = transform_through(space.before, variants)
            others = space.encode(table, "X_counterfactual")
            answers = _outputs(space, table, method)
            pairs.append(_compare(space, rows[i], others, outputs[i], answers))
    warn_if_constant("Lipschitz ratio", outputs)
    distances, changes = np.hstack(pairs)
    twins = distances == 0
    ratios = changes[~twins] / distances[~twins]
    found = np.quantile(ratios if len(ratios) else [np.nan], [1, *_QUANTILES]).tolist()
    return LipschitzRatio(
        max=found[0],
        quantiles=dict(zip(_QUANTILES, found[1:], strict=True)),
        ratios=ratios,
        n_twins=int(twins.sum()),
        n_twins_differing=int((changes[twins] > 1e-6 * np.abs(outputs).max()).sum()),
    )


def _outputs(space: MetricSpace, table: Any, method: str) -> np.ndarray:
    inputs = transform_through(space.after, table)
    if method != "predict":
        outputs = scores_of(space.model, inputs, method)
    elif (outputs := np.asarray(space.model.predict(inputs))).dtype.kind not in "biuf":
        raise ValueError(
            "lipschitz_ratio needs numeric outputs, but predict returns labels. Use a "
            "model with predict_proba or decision_function."
        )
    return outputs.reshape(len(outputs), -1).astype(np.float64)


def _row_pairs(n_rows: int, most: int, random_state: Any) -> tuple[np.ndarray, ...]:
    if n_rows < 2:
        raise ValueError(
            "X has 1 sample, so there is no pair of rows to compare. Pass more rows, "
            "or pass X_counterfactual."
        )
    if n_rows * (n_rows - 1) // 2 <= most:
        return np.triu_indices(n_rows, k=1)
    rng = own_generator(random_state)
    first = rng.randint(n_rows, size=most)
    return first, (first + rng.randint(1, n_rows, size=most)) % n_rows


def _compare(
    space: MetricSpace, rows: Matrix, others: Matrix, outputs: Any, answers: Any
) -> np.ndarray:
    """Each pair's fair distance, which is exactly 0 for twins, and change in output."""
    steps = rows - others
    distances = np.linalg.norm(space.geometry.transform(steps), axis=1)
    # Projecting leaves rounding in proportion to the step, or to the row.
    rounding = np.ravel((1e-6 * abs(steps) + 1e-12 * abs(rows)).sum(axis=1))
    distances[distances <= rounding] = 0
    return np.array([distances, np.linalg.norm(outputs - answers, axis=1)])
