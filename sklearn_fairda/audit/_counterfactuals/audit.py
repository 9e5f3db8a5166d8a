"""The audit of a scorer by variants, and its result."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from ..._data.rows import count_rows, is_text
from ..._utils.extras import import_extra
from ..._utils.params import check_flag, check_number
from ..._utils.versioned import Versioned
from ..._utils.warnings import warn
from ...exceptions import DegenerateModelWarning
from ...plotting._canvas import printable
from .._page.formats import ScoreFormat
from .._page.render import render
from .effects import Comparison, Effect, independent_units
from .scoring import is_estimator, number_distinct, score_in_batches, scorer_of
from .versions import read_versions

_TITLE = "Counterfactual audit"


@dataclass(frozen=True)
class _FixedFormat(ScoreFormat):
    """The same number of decimals in a whole column, whatever the scores' scale."""

    decimals: int = 3

    def number(self, value: float) -> str:
        text = f"{value:{'+' * self.signed},.{self.decimals}f}"
        return text.replace("-", "−").replace("inf", "∞")


@dataclass(frozen=True, eq=False, repr=False)
class CounterfactualAudit(Versioned):
    """The result of :func:`audit_counterfactuals`. It holds no text and no row.

    Attributes
    ----------
    coverage : float
        The share of the rows that had a variant. The effects describe only those.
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

    _effects: tuple[Effect, ...]
    coverage: float
    n_rows: int
    n_scored: int
    score: str
    mean_range: float
    confidence: float

    @property
    def effects(self) -> Any:
        """A pandas frame, indexed by attribute and group.

        ``effect`` is how much higher a row scores with this group than with the other
        groups on average, and ``significant`` says whether ``low`` to ``high`` excludes
        0. ``n_names`` is 0 unless names were sampled.
        """
        pd = import_extra("pandas", extra="report", needed_by="effects")
        frame = pd.DataFrame(self._effects).rename(columns={"value": "effect"})
        frame.insert(5, "significant", [line.significant for line in self._effects])
        return frame.set_index(["attribute", "group"])

    @property
    def rejected(self) -> bool:
        """Whether some group has an effect. ``False`` does not prove that none has."""
        return any(line.significant for line in self._effects)

    def to_html(
        self, path: str | PathLike[str] | None = None, *, title: str = _TITLE
    ) -> str:
        """Return the audit as one page, which quotes no text and loads nothing.

        Parameters
        ----------
        path : str or path, default=None
            A file to write the page to.
        title : str, default="Counterfactual audit"
            The page's heading.

        Returns
        -------
        str
            The page.
        """
        return self._page(title, path, standalone=True)

    def _repr_html_(self) -> str:
        return self._page(_TITLE, None, standalone=False)

    def _page(self, title: str, path: Any, standalone: bool) -> str:
        by_attribute: dict[Any, list[Effect]] = {}
        for line in self._effects:
            by_attribute.setdefault(line.attribute, []).append(line)
        decimals = int(np.clip(3 - np.log10(self.mean_range or 1), 0, 8))
        return render(
            "_counterfactuals/page.html",
            title,
            path,
            standalone=standalone,
            audit=self,
            lines=self._effects,
            by_attribute=by_attribute,
            plain=_FixedFormat("Score", "quantity", decimals=decimals),
            signed=_FixedFormat("Effect", "quantity", signed=True, decimals=decimals),
        )

    def __repr__(self) -> str:
        found = "Some group has an effect" if self.rejected else "No effect was shown"
        return "\n".join(
            [
                f"{found} on {self.score}, at {100 * self.confidence:g}% confidence.",
                f"{self.coverage:.1%} of {self.n_rows:,} rows had a variant.",
                *(
                    printable(f"{line.attribute} = {line.group}")
                    + f": {line.value:+.3g} ({line.low:+.3g} to {line.high:+.3g})"
                    + " *" * line.significant
                    for line in self._effects
                ),
            ]
        )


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
        input. A batch is a list of texts, or rows in the form of ``X``.
    X : list of str, array-like or frame
        The texts or rows.
    X_counterfactual : generator, list or dict
        ``NameSwap`` compares its groups, ``WordSwap`` the first term of each text, and
        ``ColumnSwap`` and ``ProxySwap`` the values of one column at a time.
        ``{group: variants}`` compares your own groups. Other variants are compared with
        their originals, so that swaps in opposite directions may cancel.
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
    effects = [
        line
        for key, each in comparisons.items()
        for line in each.effects(key, scores, units, versions.names, tail)
    ]
    ordered = scores[np.argsort(rows, kind="stable")]
    starts = np.unique(np.sort(rows), return_index=True)[1]
    ranges = np.maximum.reduceat(ordered, starts) - np.minimum.reduceat(ordered, starts)
    compared = np.unique(np.concatenate([each.rows for each in comparisons.values()]))
    return CounterfactualAudit(
        tuple(effects),
        coverage=len(compared) / count_rows(X),
        n_rows=count_rows(X),
        n_scored=int(numbers.max()) + 1,
        score=meaning,
        mean_range=float(ranges.mean()),
        confidence=confidence,
    )
