import ast
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.test_manual import BLOCK

ROOT = Path(__file__).parents[1]


def test_the_quick_start_runs_from_a_wheel_in_an_empty_folder(tmp_path):
    source, empty = tmp_path / "source", tmp_path / "empty"
    shutil.copytree(ROOT / "sklearn_fairda", source / "sklearn_fairda")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", str(source)]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
        shipped = set(wheel.namelist())
    files = (p for p in (ROOT / "sklearn_fairda").rglob("*") if p.is_file())
    assert {
        p.relative_to(ROOT).as_posix() for p in files if "__pycache__" not in p.parts
    } <= shipped

    empty.mkdir()
    installed = str(tmp_path / "installed")
    code = (
        f"import sys; sys.path.insert(0, {installed!r})\n"
        + BLOCK.search((ROOT / "README.md").read_text("utf-8"))[1]
        + f"assert sys.modules['sklearn_fairda'].__file__.startswith({installed!r})"
    )
    subprocess.run([sys.executable, "-c", code], cwd=empty, check=True)


def test_no_private_name_of_another_package_is_imported():
    imported = set()
    for path in (ROOT / "sklearn_fairda").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported |= {f"{node.module}.{alias.name}" for alias in node.names}
    assert "sklearn.base.clone" in imported
    assert not {name for name in imported if "._" in name and "__future__" not in name}
