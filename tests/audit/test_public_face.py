"""Reports read only the public attributes of estimators, metrics and generators."""

import ast
from pathlib import Path

import pytest

import sklearn_fairda

ROOT = Path(sklearn_fairda.__file__).parent
REPORTS = ("audit", "metrics", "model_selection", "plotting", "stability")
EXCEPTIONS = {
    # scikit-learn's SVC has no public attribute for what gamma="scale" came to.
    "audit/_models/formulas.py: model._gamma",
    # Nor have the trees of histogram boosting, or the codes of their categories.
    "audit/_certificates/trees/readers.py: model._predictors",
    "audit/_certificates/trees/readers.py: model._preprocess_X",
    # A wrapper of any library may keep its encoder under any name.
    "audit/_models/levels.py: getattr(thing, '__dict__', {})",
    # Not an estimator: a scorer's settings, since its repr would quote their data.
    "audit/_report/record.py: getattr(value, '__dict__', None)",
    # Nor is this: a diagnosis quotes the sentences of the audit that it made.
    "audit/_diagnosis/result.py: audit._findings",
    "audit/_diagnosis/result.py: audit._cautions",
}


def is_private(name):
    return name == "__dict__" or (name.startswith("_") and not name.endswith("__"))


def private_reads(source):
    """Each private access to another object than ``self``, as source code.

    A private method may be called on any instance, within the file that defines it.
    """
    nodes = list(ast.walk(ast.parse(source)))
    methods = {
        member.name
        for node in nodes
        if isinstance(node, ast.ClassDef)
        for member in node.body
        if isinstance(member, ast.FunctionDef)
    }
    for node in nodes:
        match node:
            case ast.Attribute(value=owner, attr=name):
                is_read = is_private(name) and name not in methods
            case ast.Call(func=ast.Name(id="vars"), args=[owner]):
                is_read = True
            case ast.Call(
                func=ast.Name(id="getattr" | "hasattr" | "setattr"),
                args=[owner, ast.Constant(value=str(name)), *_],
            ):
                is_read = is_private(name)
            case _:
                continue
        if is_read and ast.unparse(owner) not in ("self", "cls", "super()"):
            yield ast.unparse(node)


@pytest.mark.parametrize(
    "code",
    [
        "metric._view",
        "self.model._view",
        "getattr(metric, '_view', None)",
        "vars(model)",
        "model.__dict__",
    ],
)
def test_the_scan_finds_each_way_in(code):
    assert list(private_reads(f"self._own, model.view_, type(x).__name__, {code}")) == [
        code
    ]


def test_no_report_reads_a_private_attribute():
    found = {
        f"{path.relative_to(ROOT).as_posix()}: {code}"
        for package in REPORTS
        for path in (ROOT / package).rglob("*.py")
        for code in private_reads(path.read_text(encoding="utf-8"))
    }
    assert found == EXCEPTIONS
