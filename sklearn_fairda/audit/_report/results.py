"""What a report stores: one long table of scores, and what is needed to read it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._data.verdict import overall
from ..._utils.versioned import Versioned
from .._decisions.scores import Score
from .._page.table import Table


@dataclass(frozen=True)
class Flip(Versioned):
    """A ``row`` of ``X`` that gets another answer after a ``change``, in words."""

    row: int
    original: str
    change: str
    label: Any
    answer: Any
    answer_after: Any


@dataclass(frozen=True)
class Driver(Versioned):
    """The ``gap`` between two groups narrows by ``value`` if ``column`` is shuffled."""

    attribute: str
    highest: Any
    lowest: Any
    gap: float
    column: Any
    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelNotes(Versioned):
    """What is known of a model besides its scores."""

    degenerate: str | None  # a phrase that says how it is constant, or nearly so
    traits: set[str]  # those of FittedFold.traits
    drivers: Table[Driver]
    flips: list[Flip]  # the rows that are quoted
    flipped_rows: np.ndarray
    audit: dict[str, Any]  # its row of ComparisonReport.audits


@dataclass(frozen=True, eq=False, kw_only=True)
class Results(Versioned):
    """All that ``ComparisonReport`` shows."""

    scores: Table[Score]
    models: dict[str, ModelNotes]  # those that did not fail
    errors: dict[str, str]  # these two quote no data, and so may be only types
    warnings: dict[str, list[str]]
    proxies: dict[Any, float] | None
    remaining_auc: dict[Any, float]
    record: dict[str, Any]
    baseline: str | None
    confidence: float
    threshold: float | str | None
    custom: dict[str, bool]  # whether lower is better, for each of the user's scorers
    classes: list[Any] | None  # None in a regression
    positives: list[Any]  # the labels that were taken as favourable, each in turn
    names_pos_label: bool
    assumptions: list[str]  # of the groups' probabilities
    clusters_leak: bool
    n_rows: int
    n_target: int
    n_folds: int
    # These describe the tested rows.
    n_tested: int
    n_varied: int
    n_clusters: int
    n_tested_classes: int
    majority: float  # the share of the commonest label

    @property
    def pos_label(self) -> Any:
        """The favourable label, if there is just one."""
        return self.positives[0] if len(self.positives) == 1 else None

    @property
    def overall(self) -> Table[Score]:
        return self.scores.where(kind="overall")

    @property
    def metrics(self) -> list[str]:
        return self.overall.distinct("metric")

    @property
    def verdicts(self) -> dict[str, str]:
        """Each model's worst verdict on the limits."""
        by_model = self.scores.by("model").items()
        worst = {name: overall(own.distinct("verdict")) for name, own in by_model}
        return {name: verdict for name, verdict in worst.items() if verdict}

    @property
    def audits(self) -> dict[str, dict[str, Any]]:
        return {name: notes.audit for name, notes in self.models.items() if notes.audit}

    def models_that(self, trait: str) -> list[str]:
        return [name for name, notes in self.models.items() if trait in notes.traits]

    def has_own(self, metric: str) -> bool:
        """Whether ``metric`` was measured, and not by a user's scorer of that name."""
        return metric in self.metrics and metric not in self.custom
