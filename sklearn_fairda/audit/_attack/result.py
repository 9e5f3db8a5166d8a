"""The result of the loss-ratio test of individual fairness."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._data.degenerate import is_constant
from ..._data.rows import as_array, column_names, take_rows
from ..._utils.extras import import_extra
from ..._utils.intervals import mean_lower_bound, mean_p_value
from ..._utils.params import check_number
from ..._utils.versioned import Versioned


@dataclass(frozen=True, eq=False, repr=False)
class AuditResult(Versioned):
    """The result of :func:`audit_individual_fairness`. Print it for a summary.

    Attributes
    ----------
    ratios : ndarray of shape (n_samples,)
        Each row's loss after the attack, divided by its loss before the attack.
    X, X_attacked : ndarray of shape (n_samples, n_features)
        The rows before and after the attack, as the features that the metric measures.
    feature_names : list of str
        The names of those features.
    predictions, attacked_predictions : ndarray of shape (n_samples,)
        The model's predictions before and after the attack.
    distances : ndarray of shape (n_samples,)
        The fair distance that each row moved.
    method : {"gradient", "search"}
        The attack that was used.
    threshold, confidence, distance_weight, attack_lr : float
        The settings of the audit, with ``"auto"`` replaced by the value that was used.
    free : AuditResult or None
        The same test, with moves along the metric's free directions only. This is the
        test of whether the model depends on what the metric ignores. If the metric has
        no free direction, its cheap directions are used, in which a step adds at most
        half as much distance as in the direction that adds most. It is ``None`` if
        there are neither, and the attack cannot change a row's group.
    table, attacked_table : frame, ndarray or None
        The rows before and after the attack in their own columns, units and dtypes.
        They are given if the metric measures a raw table.
    groups, attacked_groups : array-like or None
        The groups that the model was given before and after the attack. They are given
        if the model needs groups to predict, and ``X`` does not hold them.
    """

    ratios: np.ndarray
    X: np.ndarray
    X_attacked: np.ndarray
    feature_names: list[str]
    predictions: np.ndarray
    attacked_predictions: np.ndarray
    distances: np.ndarray
    method: str
    threshold: float
    confidence: float
    distance_weight: float
    attack_lr: float
    free: "AuditResult | None"
    table: Any
    attacked_table: Any
    groups: Any
    attacked_groups: Any
    _is_regression: bool

    @property
    def mean_ratio(self) -> float:
        """The mean of the loss ratios, which is the test statistic."""
        return float(self.ratios.mean())

    @property
    def median_ratio(self) -> float:
        """The median ratio, which is far below the mean if a few rows dominate."""
        return float(np.median(self.ratios))

    @property
    def lower_bound(self) -> float:
        """The one-sided lower confidence bound on the population's mean ratio."""
        return mean_lower_bound(self.ratios, self.confidence)

    @property
    def pvalue(self) -> float:
        """The p-value of the hypothesis that the mean ratio is at most ``threshold``.

        A small value is evidence against the model.
        """
        return mean_p_value(self.ratios, self.threshold)

    @property
    def rejected(self) -> bool:
        """Whether the mean ratio is significantly above ``threshold``.

        A model can be rejected only because its predictions are not smooth, so check
        ``free.rejected`` too. ``False`` does not prove that the model is fair.
        """
        return self.lower_bound > self.threshold

    @property
    def free_share(self) -> float:
        """The share of the mean ratio's rise above 1 that free moves alone cause."""
        if self.free is None or self.mean_ratio <= 1:
            return 0.0
        return float(np.clip((self.free.mean_ratio - 1) / (self.mean_ratio - 1), 0, 1))

    def worst_rows(self, n: int = 5) -> Any:
        """Return the rows with the largest ratios, each above its attacked version.

        Parameters
        ----------
        n : int, default=5
            The number of rows to return.

        Returns
        -------
        pandas.DataFrame
            A frame whose index is the row's position in ``X`` and its version, which is
            "original" or "attacked". The first columns are the loss ratio, the fair
            distance and the prediction. The features follow, with those that changed
            most first.
        """
        check_number("n", n, at_least=1, integer=True)
        pd = import_extra("pandas", extra="report", needed_by="worst_rows")
        worst = np.argsort(-self.ratios, kind="stable")[:n]
        # Each row, and then its attacked version.
        order = np.arange(2 * len(worst)).reshape(2, -1).T.ravel()

        def paired(before: Any, after: Any, name: str) -> Any:
            parts = (_as_pandas(pd, take_rows(v, worst), name) for v in (before, after))
            return pd.concat(parts, ignore_index=True).iloc[order]

        outcome = [
            paired(np.ones_like(self.ratios), self.ratios, "loss_ratio"),
            paired(np.zeros_like(self.distances), self.distances, "fair_distance"),
            paired(self.predictions, self.attacked_predictions, "prediction"),
        ]
        if self.groups is not None:
            outcome.append(paired(self.groups, self.attacked_groups, "group"))
        if self.table is None:
            features = paired(self.X, self.X_attacked, "x")
            features.columns = self.feature_names
            moved = np.abs(self.X_attacked[worst] - self.X[worst]).sum(axis=0)
        else:
            features = paired(self.table, self.attacked_table, "x")
            cells = features.map(repr).to_numpy()
            moved = np.sum(cells[::2] != cells[1::2], axis=0)
        features = features.iloc[:, np.argsort(-moved, kind="stable")]
        versions = [worst, ["original", "attacked"]]
        return pd.concat([*outcome, features], axis=1).set_axis(
            pd.MultiIndex.from_product(versions, names=["row", "version"])
        )

    def __repr__(self) -> str:
        verdict = "Not rejected, which is no proof of fairness"
        if self.rejected:
            verdict = "Rejected"
        elif is_constant(self.predictions):
            verdict = "No evidence, as the model gives every row the same answer"
        lines = [
            f"{verdict} (p = {self.pvalue:.2g}, threshold {self.threshold:g}).",
            f"The {self.method} attack on {len(self.ratios)} rows gave a mean loss "
            f"ratio of {self.mean_ratio:.3f} (median {self.median_ratio:.3f}, "
            f"{100 * self.confidence:g}% lower bound {self.lower_bound:.3f}).",
        ]
        if self._is_regression:
            change = np.abs(self.attacked_predictions - self.predictions).mean()
            lines.append(f"The attack changed a prediction by {change:.3g} on average.")
        else:
            flipped = np.mean(self.predictions != self.attacked_predictions)
            lines.append(f"The attack changed the label of {flipped:.1%} of the rows.")
        if self.free is not None:
            lines.append(
                "With moves along the free directions alone, the mean ratio is "
                f"{self.free.mean_ratio:.3f}, which is {self.free_share:.0%} of the "
                "rise above 1. On that test the model is "
                f"{'rejected' if self.free.rejected else 'not rejected'} (p = "
                f"{self.free.pvalue:.2g})."
            )
            if self.rejected and not self.free.rejected:
                lines.append(
                    "The rejection depends on small moves in other directions. It does "
                    "not show unfairness in what the metric protects."
                )
        return "\n".join(lines)


def _as_pandas(pd: Any, rows: Any, name: str) -> Any:
    """``rows`` as a frame; columns without names get ``name``, or that prefix."""
    if isinstance(rows, pd.DataFrame):
        return rows
    if (own := column_names(rows)) is not None:
        return pd.DataFrame({column: as_array(rows[column]) for column in own})
    if (cells := as_array(rows)).ndim == 1:
        return pd.DataFrame({getattr(rows, "name", None) or name: cells})
    return pd.DataFrame(cells).add_prefix(name)
