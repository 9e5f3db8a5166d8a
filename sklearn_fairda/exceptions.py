"""Warnings that callers may want to filter or turn into errors."""

__all__ = ["DegenerateModelWarning", "MissingSideDataWarning", "TooFewRowsWarning"]


class MissingSideDataWarning(UserWarning):
    """``fit`` did not get the side data that its method works on.

    The message names the keyword. The fit goes on without the part that needed
    it, so the result is not the fair or adapted model that was asked for.
    """


class DegenerateModelWarning(UserWarning):
    """A fit ended in a model that is constant, or nearly.

    Such a model scores as perfectly consistent and meets every limit between
    groups, but is of no use. The message names the likely cause and the fix.
    """


class TooFewRowsWarning(UserWarning):
    """Sampling noise alone is likely to break a limit between groups on new rows.

    No margin can prevent that. The message gives the range to expect, and names
    the group that needs more rows.
    """
