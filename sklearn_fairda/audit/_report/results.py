"""What a report stores: the table of scores, and what is needed to read it."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ..._data.verdict import overall
from ..._utils.versioned import Versioned
from .table import ScoreFormat, ScoreTable, format_of


@dataclass(frozen=True)
class Flip(Versioned):
    """A ``row`` of ``X`` that gets another answer after a ``change``, in words."""

    row: int
    original: str
    change: str
    label: Any
    answer: Any
    answer_after: Any


@dataclass(eq=False, kw_only=True)
class ModelNotes(Versioned):
    """What is known of a model besides its scores.

    Attributes
    ----------
    degenerate : str or None
        A phrase that says how the model is constant, or nearly so.
    frozen, by_group, at_random : bool
        Whether it has a part that was not refitted, has a threshold for each group,
        and may decide at random.
    predicts_with_groups : str or None
        If ``predict`` gets groups, which it gets for a variant.
    flips, flipped_rows
        The rows that are quoted, and the positions of all that flip.
    """

    degenerate: str | None = None
    frozen: bool = False
    by_group: bool = False
    at_random: bool = False
    predicts_with_groups: Literal["of the row", "of the variant"] | None = None
    flips: list[Flip] = field(default_factory=list)
    flipped_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))


@dataclass(frozen=True, kw_only=True)
class Setup(Versioned):
    """What the models were compared on; ``classes`` is ``None`` in a regression.

    Attributes
    ----------
    n_varied, n_clusters, n_tested_classes : int
        Among the tested rows: those with variants, the clusters and the classes.
    majority : float
        The share of the tested rows that have the commonest label.
    positives : list
        The labels that were taken as favourable, each in turn.
    names_pos_label : bool
        Whether the user named the favourable label.
    custom : list of str
        The metrics that come from the user's own scorers.
    """

    n_rows: int
    n_tested: int
    n_varied: int
    n_target: int
    n_folds: int
    n_clusters: int
    clusters_leak: bool
    all_refitted: bool
    classes: list[Any] | None
    n_tested_classes: int
    majority: float
    positives: list[Any]
    names_pos_label: bool
    custom: list[str]
    baseline: str | None
    confidence: float

    @property
    def pos_label(self) -> Any:
        """The favourable label, if there is just one."""
        return self.positives[0] if len(self.positives) == 1 else None


@dataclass(frozen=True, eq=False, kw_only=True)
class Results(Versioned):
    """All that ``ComparisonReport`` shows; ``models`` are those that did not fail."""

    scores: ScoreTable
    models: dict[str, ModelNotes]
    audits: dict[str, dict[str, Any]]
    errors: dict[str, str]
    warnings: dict[str, list[str]]
    proxies: dict[Any, float] | None
    record: dict[str, Any]
    setup: Setup

    @property
    def overall(self) -> ScoreTable:
        """Each model's scores on all rows."""
        return self.scores.where(kind="overall")

    @property
    def metrics(self) -> list[str]:
        """The names of those scores."""
        return self.overall.distinct("metric")

    @property
    def crossed(self) -> str | None:
        """The name of the last attribute, which is all of them crossed."""
        attributes = self.scores.distinct("attribute")
        return attributes[-1] if attributes else None

    @property
    def verdicts(self) -> dict[str, str]:
        """Each model's worst verdict on the limits."""
        by_model = self.scores.by("model").items()
        worst = {name: overall(own.distinct("verdict")) for name, own in by_model}
        return {name: verdict for name, verdict in worst.items() if verdict}

    def has_own(self, metric: str) -> bool:
        """Whether ``metric`` was measured, and not by a user's scorer of that name."""
        return metric in self.metrics and metric not in self.setup.custom

    def format_of(self, metric: str) -> ScoreFormat:
        """How one of the ``metrics`` is printed."""
        return format_of(metric, self.setup.classes is None, self.setup.custom)
