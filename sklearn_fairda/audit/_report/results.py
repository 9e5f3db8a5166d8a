"""What a report stores: one long table of scores, and what is needed to read it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ..._data.verdict import overall
from ..._utils.versioned import Versioned
from .._decisions.table import ScoreTable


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
    uncut, trained_on_proba : bool
        Whether it lacks scores for the threshold, and was given ``sensitive_proba``.
    predicts_with_groups : str or None
        If ``predict`` gets groups, which it gets for a variant.
    flips, flipped_rows
        The rows that are quoted, and the positions of all that flip.
    audit : dict
        Its row of ``ComparisonReport.audits``.
    """

    degenerate: str | None = None
    frozen: bool = False
    by_group: bool = False
    at_random: bool = False
    uncut: bool = False
    trained_on_proba: bool = False
    drivers: Sequence[Driver] = ()
    predicts_with_groups: Literal["of the row", "of the variant"] | None = None
    flips: list[Flip] = field(default_factory=list)
    flipped_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))
    audit: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True)
class Results(Versioned):
    """All that ``ComparisonReport`` shows; ``classes`` is ``None`` in a regression.

    Attributes
    ----------
    models : dict of str to ModelNotes
        The models that did not fail.
    errors, warnings : dict
        Those parts of the messages that quote no data, which may be only their types.
    full_texts : dict
        Those two fields with their whole texts. It is left out of a pickle.
    remaining_auc : dict
        That of the ``ProxySwap`` that made the variants, if one did.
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
    assumptions, scored_once : list of str
        What is assumed of groups' probabilities, and the models that are wholly frozen.
    """

    scores: ScoreTable
    models: dict[str, ModelNotes]
    errors: dict[str, str]
    warnings: dict[str, list[str]]
    full_texts: dict[str, Any] = field(default_factory=dict)
    proxies: dict[Any, float] | None
    remaining_auc: dict[Any, float] = field(default_factory=dict)
    record: dict[str, Any]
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
    threshold: float | str | None = None
    assumptions: Sequence[str] = ()
    scored_once: Sequence[str] = ()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"full_texts": {}}

    def with_full_texts(self) -> "Results":
        """The results with the texts of errors and warnings, which may quote data."""
        return replace(self, **self.full_texts)

    @property
    def pos_label(self) -> Any:
        """The favourable label, if there is just one."""
        return self.positives[0] if len(self.positives) == 1 else None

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

    @property
    def audits(self) -> dict[str, dict[str, Any]]:
        """Each model's audit and certificates, if any were asked for."""
        return {name: notes.audit for name, notes in self.models.items() if notes.audit}

    def has_own(self, metric: str) -> bool:
        """Whether ``metric`` was measured, and not by a user's scorer of that name."""
        return metric in self.metrics and metric not in self.custom
