"""Descriptions that several docstrings share.

A line that holds only ``{name}`` stands for the fragment of that name. Lines that are
indented under it continue the fragment's last entry with what is particular there::

    @documented()
    class Model:
        def fit(self, X, y, *, X_target=None):
            '''Fit the model.

            Parameters
            ----------
            {X_target}
                They are added to the graph.
            '''
"""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

_Documented = TypeVar("_Documented")
_PLACEHOLDER = re.compile(r"^( *)\{(\w+)\}$", re.MULTILINE)


def entries(text: str) -> dict[str, str]:
    """Split numpydoc entries into fragments, each named after what it describes."""
    parts = re.split(r"\n(?=\S)", textwrap.dedent(text).strip())
    return {part.split()[0]: part for part in parts}


SHARED = entries("""
    X : array-like of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        The label or response of each row.
    X_target : array-like or tuple of array-like, default=None
        Unlabelled rows from the population where the model will be used. A tuple holds
        one table for each target domain, and cross-validation never splits it.
    labeled_target : tuple (X, y), default=None
        Labelled rows from the target population. Cross-validation never splits them.
    X_counterfactual : array-like, list or generator, default=None
        The variants of each row, which should get the same output as that row, or a
        generator such as ``ColumnSwap`` that makes them. See :doc:`/side-data`.
    sensitive_features : array-like or data frame, default=None
        The group of each row. With several columns, each combination of their values
        is a group.
    sensitive_proba : frame or array of shape (n_samples, n_groups), default=None
        The probability of each group, which the frame's columns name. See
        :doc:`/side-data` for what the estimates assume.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.
    pos_label : label, default=None
        The positive, or favourable, class. ``None`` means 1 if the labels are 0 and 1,
        -1 and 1, or booleans.
    random_state : int, RandomState or None, default=None
        The seed. Pass an integer to get the same result at every call.
    n_jobs : int, default=None
        The number of fits to run in parallel, on joblib's active backend.
    input_features : array-like of str, default=None
        The names of the input columns. By default, those that ``fit`` saw are used.
    self : object
        The fitted estimator.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        The number of columns that ``fit`` saw.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns, if they were all strings.
""")
# The sections of a classifier's predict and predict_proba.
SHARED["rows_to_labels"] = """
    Parameters
    ----------
    {X}

    Returns
    -------
    ndarray of shape (n_samples,)
        The predicted labels.
"""
SHARED["rows_to_probabilities"] = """
    Parameters
    ----------
    {X}

    Returns
    -------
    ndarray of shape (n_samples, n_classes)
        The probabilities, in the order of ``classes_``.
"""


def documented(**fragments: str) -> Callable[[_Documented], _Documented]:
    """Fill in the docstring of a function, or those of a class and its own methods.

    ``fragments`` add to those of ``SHARED``, or replace them. They may be indented by
    any amount, and may hold placeholders themselves.
    """
    known = SHARED | fragments

    def fill(text: str) -> str:
        return _PLACEHOLDER.sub(expand, text)

    def expand(line: re.Match[str]) -> str:
        fragment = textwrap.dedent(known[line[2]]).strip("\n")
        return textwrap.indent(fill(fragment), line[1])

    def decorate(target: _Documented) -> _Documented:
        members = vars(target).values() if isinstance(target, type) else ()
        # A descriptor such as classmethod and the function in it each have a docstring.
        methods = [
            m for m in members if inspect.isfunction(m) or hasattr(m, "__wrapped__")
        ]
        owner: Any
        for owner in (target, *methods, *map(inspect.unwrap, methods)):
            if owner.__doc__:  # python -OO drops docstrings.
                owner.__doc__ = fill(owner.__doc__)
        return target

    return decorate
