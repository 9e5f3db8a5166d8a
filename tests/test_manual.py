"""The code in the README and the manual runs, each page from top to bottom."""

import re
import sys
import types
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))],
    ids=lambda p: p.name,
)
@pytest.mark.filterwarnings("error::sklearn_fairda.exceptions.MissingSideDataWarning")
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FAIRDA_DATA", raising=False)
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # for true line numbers
        exec(compile(padding + block[1], str(page), "exec"), vars(module))


def test_the_reference_lists_every_public_name():
    package, reference = (
        ROOT / "sklearn_fairda",
        (ROOT / "docs/api.md").read_text("utf-8"),
    )
    public = [p.stem for p in package.iterdir() if p.stem[0] != "_" and p.stem != "py"]
    modules = ["sklearn_fairda", *(f"sklearn_fairda.{name}" for name in public)]
    exported = {name for module in modules for name in import_module(module).__all__}
    assert exported == set(re.findall(r"^   (\w+)$", reference, re.MULTILINE))
