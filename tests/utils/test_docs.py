"""Docstrings that are composed from shared fragments."""

import inspect
import re
from importlib import import_module
from pkgutil import walk_packages

import pytest
from sklearn.utils.metaestimators import available_if

import sklearn_fairda
from sklearn_fairda._utils.docs import documented, entries
from sklearn_fairda._utils.estimator import all_or_nothing

LOCAL = entries("""
    solver : {"cg", "direct"}
        How to solve.

        - A list.
    tol : float
        When to stop.
""")
BOTH = """
    {solver}
    {tol}
"""


@documented(**LOCAL, both=BOTH)
class Model:
    """Summary.

    {both}
        It is relative.
    """

    @all_or_nothing
    def fit(self):
        """Fit.

        {sample_weight}
        """

    @available_if(lambda self: True)
    def score(self):
        """Score.

        {sample_weight}
        """


def test_fragments_nest_and_take_the_indentation_of_their_line():
    assert inspect.getdoc(Model) == (
        'Summary.\n\nsolver : {"cg", "direct"}\n    How to solve.\n\n    - A list.\n'
        "tol : float\n    When to stop.\n    It is relative."
    )


@pytest.mark.parametrize("method", [Model.fit, Model.score, Model().score])
def test_decorated_methods_are_filled_in(method):
    assert inspect.getdoc(method).endswith("None\n    The weight of each row.")


def test_a_missing_docstring_is_left_and_an_unknown_name_is_refused():
    def function(): ...

    assert documented()(function).__doc__ is None
    function.__doc__ = "Summary.\n\n{typo}"
    with pytest.raises(KeyError, match="typo"):
        documented()(function)


def test_no_placeholder_is_left_in_the_package():
    left = set()
    for found in walk_packages(sklearn_fairda.__path__, "sklearn_fairda."):
        try:
            module = import_module(found.name)
        except ImportError:  # An extra is not installed.
            continue
        for each in vars(module).values():
            if getattr(each, "__module__", None) == module.__name__:
                members = vars(each).values() if isinstance(each, type) else ()
                for owner in (each, *members):
                    if re.search(r"^ *\{\w+\}$", str(owner.__doc__), re.MULTILINE):
                        left.add(f"{module.__name__}.{each.__name__}")
    assert not left
