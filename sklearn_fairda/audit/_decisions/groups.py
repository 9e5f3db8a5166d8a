"""Which groups are compared and how, and what a reader must know of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ..._data.groups import Groups
from ..._data.limit import GroupLimit
from ..._utils.params import check_number
from .._page.formats import listed, quoted
from .._page.table import Table
from .scores import Score

MOST_GROUPS = 100
FEWEST_SHOWN = 5  # the mean score or outcome of fewer rows gives a person's away


def check_limits(constraint: Any, classes: Any, **bounds: Any) -> list[GroupLimit]:
    """A limit for each constraint; ``bounds`` go to ``GroupLimit.check``."""
    is_list = isinstance(constraint, list | tuple) and len(constraint) > 0
    constraints = constraint if is_list else [constraint]
    limits = [GroupLimit.check(each, classes, **bounds) for each in constraints]
    return list(dict.fromkeys(limits))


@dataclass(frozen=True, eq=False)
class GroupSettings:
    """Which groups are compared, and by which limits.

    ``references`` holds the position of an attribute's reference group, if it has one.
    """

    groups: Groups
    limits: Sequence[GroupLimit]
    references: dict[str, int]
    min_group_size: int

    @classmethod
    def check(
        cls,
        groups: Groups,
        limits: Sequence[GroupLimit],
        reference_group: Any = None,
        min_group_size: Any = 30,
    ) -> Self:
        """Validate a user's arguments."""
        check_number("min_group_size", min_group_size, at_least=0, integer=True)
        if len(groups.labels) > MOST_GROUPS:
            raise ValueError(
                f"sensitive_features has {len(groups.labels)} groups; the limit is "
                f"{MOST_GROUPS}. Merge groups, or put a continuous attribute into bins."
            )
        attributes = groups.by_attribute()
        for name, attribute in attributes.items():
            if limits[0].is_set and len(attribute.labels) < 2:
                raise ValueError(
                    f"sensitive_features has only one group in {name!r}, so no limit "
                    "between its groups can be checked. Leave that column out."
                )
        references = {}
        for name, label in _references(groups, reference_group).items():
            own = attributes[name]
            code = own.labels.index(label) if label in own.labels else None
            if code is None or own.shares[:, code].sum() < min_group_size - 0.5:
                raise ValueError(
                    f"reference_group must be a group with at least min_group_size="
                    f"{min_group_size} rows, but {label!r} is not one in {name!r}. Its "
                    f"groups are {own.labels!s:.200}."
                )
            references[name] = code
        return cls(groups, limits, references, min_group_size)

    @property
    def assumptions(self) -> list[str]:
        """What the figures assume of groups that are given as probabilities."""
        attributes = self.groups.parts or [self.groups]
        return [_assumption(each) for each in attributes if each.is_estimated]


def _references(groups: Groups, given: Any) -> dict[str, Any]:
    """The label of each attribute's reference group; the crossing's follows."""
    parts = groups.parts or (groups,)
    if given is None:
        return {}
    if isinstance(given, Mapping):
        found = {str(name): label for name, label in given.items()}
    else:
        found = {p.name: given for p in parts if given in p.labels or len(parts) == 1}
        found = found if len(found) == 1 else {}
    if not found or not set(found) <= set(groups.names):
        raise ValueError(
            "reference_group must be a group of exactly one attribute, or a dict from "
            f"attributes among {list(groups.names)} to their groups; got {given!r:.80}."
        )
    if len(found) == len(parts) > 1:
        found[groups.name] = tuple(found[name] for name in groups.names)
    return found


def _assumption(groups: Groups) -> str:
    if n_known := groups.known.sum():
        return (
            f"“{groups.name}” is recorded for {n_known:,} of {len(groups.codes):,} "
            "rows. Its rates come from probabilities, corrected by those rows. That "
            "assumes that they are a random sample, which volunteered answers seldom "
            "are. It assumes nothing of the probabilities."
        )
    return (
        f"“{groups.name}” is known only as probabilities, so its counts are estimates. "
        "Each interval and verdict covers the whole range from the weighted to the "
        "linear estimate, and the value is the linear one. This assumes that the "
        "probabilities are calibrated for these people (for error rates, within each "
        "label), and that two links have the same sign or are absent: that of the "
        "decision with the group, among people with the same probabilities, and that "
        "of the decision with the probability, among people of the same group. If not, "
        "a pass can be wrong. These probabilities are no independent check of a model "
        "that was trained to be fair by them."
    )


def group_cautions(scores: Table[Score]) -> Iterator[str]:
    """The sentences on the groups that are left out of the ratios and gaps."""
    n_unknown = set()
    for name, own in scores.where(kind="rate").by("attribute").items():
        # A group's first rate is that of all of its rows.
        groups = Table(rates[0] for rates in own.by("group").values())
        if small := groups.where(status="small"):
            named = listed((f"{quoted(s.group)} ({s.n_rows:,})" for s in small), most=4)
            sentence = (
                f"In “{name}”, these groups have too few rows, and are left out of the "
                f"ratios and gaps: {named}."
            )
            if any((s.n_rows or 0) < FEWEST_SHOWN for s in small):
                sentence += (
                    f" Under {FEWEST_SHOWN} rows, scores and errors are withheld."
                )
            if scores.where(kind="disparity", attribute=name, status="small"):
                sentence += (
                    " The whole interval of at least one is beyond the limit, which "
                    "turns a pass into undecided."
                )
            yield sentence
        for n_rows in groups.where(status="unknown").distinct("n_rows"):
            # A crossing that lacks only the rows of one attribute is no news.
            if " × " not in name or n_rows not in n_unknown:
                n_unknown.add(n_rows)
                yield (
                    f"“{name}” is unknown for {n_rows:,} row(s). The ratios and gaps "
                    "describe the others, and hold for everyone only if those are a "
                    "random sample, which volunteered answers seldom are."
                )
