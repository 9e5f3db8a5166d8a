"""The compiled loops run whatever the state of numba's cache."""

import runpy

import numpy as np
import pytest
from numba import config

from sklearn_fairda._utils.compiled import compile_cached


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Compiles afresh, as a new process would, a function whose file is in tmp_path."""
    source = tmp_path / "loop.py"
    source.write_text("def double(values):\n    values[0] *= 2\n")
    monkeypatch.setattr(config, "CACHE_DIR", "")

    def run():
        values = np.ones(1)
        compile_cached(runpy.run_path(source, run_name=__name__)["double"])(values)
        return values[0]

    return run


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("length", [0, 40])
def test_a_truncated_cache_file_is_replaced(run, tmp_path, suffix, length):
    assert run() == 2
    (cached,) = tmp_path.rglob(f"*.{suffix}")
    cached.write_bytes(cached.read_bytes()[:length])
    assert run() == run() == 2
    assert cached.stat().st_size > 100


def test_no_folder_can_be_written_to(run, tmp_path, monkeypatch):
    # A file in the folder's place stops root too, which permissions would not.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(blocked))
    assert run() == 2
    assert not list(tmp_path.rglob("*.nbi"))
