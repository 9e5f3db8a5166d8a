"""The audit of a scorer by variants, and its result."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._data.rows import count_rows, is_text
from ..._utils.params import check_flag, check_number
from ..._utils.warnings import warn
from ...exceptions import DegenerateModelWarning
from .._page.formats import ScoreFormat
from .._page.render import Page
from .._page.table import ESTIMATE, Table
from .effects import Comparison, Effect, independent_units
from .scoring import is_estimator, score_in_batches, scorer_of
from .versions import number_distinct, read_versions


@dataclass(frozen=True, eq=False, repr=False)
class CounterfactualAudit(Page):
    """The result of :func:`audit_counterfactuals`. It holds no text and no row.

    Attributes
    ----------
    effects : pandas.DataFrame
        A row for each attribute and group. ``effect`` is how much higher a row scores
        with this group than with the other groups on average, and ``significant`` says
        whether ``low`` to ``high`` excludes 0. ``n_names`` is 0 unless names were
        sampled.
    rejected : bool
        Whether some group has an effect. ``False`` does not prove that none has.
    coverage : float
        The share of the rows that had a variant, other than a copy. The effects
        describe only those.
    n_rows, n_scored : int
        The numbers of rows in ``X``, and of inputs that the model scored.
    score : str
        What the model's score is, in words.
    mean_range : float
        The mean distance between a row's highest and lowest score. Changes that cancel
        in the effects show here.
    confidence : float
        The probability that all intervals hold together.
    """

    _TEMPLATE, _TITLE = "_counterfactuals/page.html", "Counterfactual audit"

    _effects: Table[Effect]
    coverage: float
    n_rows: int
    n_scored: int
    score: str
    mean_range: float
    confidence: float

    @property
    def effects(self) -> Any:
        index = ["attribute", "group"]
        columns = *ESTIMATE, "significant", "mean_score", "n_rows", "n_names"
        frame = self._effects.to_frame(*index, *columns)
        return frame.rename(columns={"value": "effect"}).set_index(index)

    @property
    def rejected(self) -> bool:
        return any(line.significant for line in self._effects)

    def _context(self) -> dict[str, Any]:
        # A whole column has the same number of decimals, whatever the scores' scale.
        decimals = int(np.clip(3 - np.log10(self.mean_range or 1), 0, 8))
        plain = ScoreFormat("Score", "score", decimals=decimals)
        return {"audit": self, "plain": plain, "signed": replace(plain, signed=True)}

    def _lines(self) -> list[str]:
        found = "Some group has an effect" if self.rejected else "No effect was shown"
        return [
            f"{found} on {self.score}, at {100 * self.confidence:g}% confidence.",
            f"{self.coverage:.1%} of {self.n_rows:,} rows had a variant.",
            *(
                f"{line.attribute} = {line.group}: {line.value:+.3g} "
                f"({line.low:+.3g} to {line.high:+.3g}){' *' * line.significant}"
                for line in self._effects
            ),
        ]


def audit_counterfactuals(
    model: Any,
    X: Any,
    X_counterfactual: Any,
    *,
    pos_label: Any = None,
    confidence: float = 0.95,
    batch_size: int | None = None,
    verbose: bool = True,
) -> CounterfactualAudit:
    """Measure which groups a model scores higher or lower, all else being equal.

    The model scores versions of each row that stand for different groups. The intervals
    allow for the sample of rows, for the sample of names under ``NameSwap``, and for
    the number of groups. A function is asked only once about each distinct input.

    Parameters
    ----------
    model : estimator or callable
        A fitted estimator, or a function from a batch to one number or boolean for each
        input. A batch is a list of texts, or rows in the form of ``X``. An estimator
        that was fitted on some of a frame's columns gets only those.
    X : list of str, array-like or frame
        The texts or rows.
    X_counterfactual : generator, list or dict
        ``NameSwap`` compares its groups, ``WordSwap`` the first term of each text, and
        ``ColumnSwap`` and ``ProxySwap`` the values of one column at a time; the latter
        cuts a quantity into quartiles. ``{group: variants}`` compares your own groups.
        Other variants are compared with their originals, so that swaps in opposite
        directions may cancel.
    pos_label : label, default=None
        The class whose score is audited. It may be left out for 0 and 1, -1 and 1, or
        booleans.
    confidence : float, default=0.95
        The probability that all intervals hold together.
    batch_size : int, default=None
        The most inputs in one call: by default 32 for a function, and 4,096 for an
        estimator.
    verbose : bool, default=True
        Whether to print the number of calls before the first, and a progress bar.

    Returns
    -------
    CounterfactualAudit
        Its ``effects``, ``coverage`` and ``rejected``, and ``to_html()``.
    """
    check_number("confidence", confidence, above=0, below=1)
    check_number("batch_size", batch_size, at_least=1, integer=True, also=[None])
    check_flag("verbose", verbose)
    score, meaning = scorer_of(model, pos_label)
    if isinstance(X, str) or not count_rows(X):
        raise ValueError("X must be a collection of texts or rows, and not empty.")
    versions = read_versions(X_counterfactual, X)
    inputs, rows = versions.inputs, versions.rows
    comparisons = {key: Comparison(own, rows) for key, own in versions.groups.items()}
    comparisons = {key: each for key, each in comparisons.items() if each.n_tests}
    if not comparisons:
        raise ValueError(
            "No row has versions for two groups, so there is nothing to compare. Give "
            "X_counterfactual more groups, or raise its max_variants."
        )
    # Equal rows of a table are different people, and an estimator adds no noise.
    is_cheap = is_estimator(model) and not is_text(inputs)
    numbers = np.arange(len(rows)) if is_cheap else number_distinct(inputs)
    size = batch_size or (4096 if is_estimator(model) else 32)
    scores = score_in_batches(score, inputs, rows, numbers, size, verbose)
    if not np.ptp(scores):
        warn(
            "The model gives every input the same score, so the audit is no evidence "
            "that it is fair. Check that its scores follow merit.",
            DegenerateModelWarning,
        )

    units = independent_units(rows, numbers)
    tail = (1 - confidence) / 2 / sum(each.n_tests for each in comparisons.values())
    effects: Table[Effect] = Table()
    for attribute, each in comparisons.items():
        effects += each.effects(attribute, scores, units, versions.names, tail)
    ordered = scores[np.argsort(rows, kind="stable")]
    starts = np.unique(np.sort(rows), return_index=True)[1]
    ranges = np.maximum.reduceat(ordered, starts) - np.minimum.reduceat(ordered, starts)
    compared = np.unique(np.concatenate([each.rows for each in comparisons.values()]))
    return CounterfactualAudit(
        effects,
        coverage=len(compared) / count_rows(X),
        n_rows=count_rows(X),
        n_scored=int(numbers.max()) + 1,
        score=meaning,
        mean_range=float(ranges.mean()),
        confidence=confidence,
    )
