"""Memory caps, read from folders that are laid out like Linux's."""

from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from sklearn_fairda import StableFairSVC
from sklearn_fairda._utils import memory

MIB, GIB = 2**20, 2**30
MACHINE, OWN_USE = 64 * GIB, 100 * MIB


class Linux:
    """A process's view of one version of control groups."""

    def __init__(self, folder, version):
        self.process, self.top = folder / "self", folder / "control groups"
        self.version = version
        self.process.mkdir()

    def join(self, group, mounted="/"):
        top = str(self.top).replace(" ", r"\040")
        own, kind = {
            1: (f"5:cpu:/other\n4:hugetlb,memory:{group}\n0::/", "cgroup x rw,memory"),
            2: (f"0::{group}", "cgroup2 x rw"),
        }[self.version]
        (self.process / "cgroup").write_text(own + "\n")
        (self.process / "mountinfo").write_text(
            "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
            f"40 20 0:36 {mounted} {top} rw shared:9 - {kind}\n"
        )

    def group(self, path, cap=None, use=0, cached=0, more=""):
        folder = self.top / path
        folder.mkdir(parents=True, exist_ok=True)
        if self.version == 1:
            files = {"limit_in_bytes": cap or 2**63 - 4096, "usage_in_bytes": use}
            stat = "inactive_file 7\ntotal_active_file {0}\ntotal_inactive_file {0}\n"
        else:
            files = {"max": cap or "max", "current": use}
            stat = "anon 7\nactive_file {0}\ninactive_file {0}\n"
        for name, value in files.items():
            (folder / f"memory.{name}").write_text(f"{value}\n")
        (folder / "memory.stat").write_text(stat.format(cached // 2) + more)
        return folder


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def linux(request, tmp_path, monkeypatch):
    linux = Linux(tmp_path, request.param)
    monkeypatch.setattr(memory, "_PROCESS", linux.process)
    machine, own = SimpleNamespace(available=MACHINE), SimpleNamespace(rss=OWN_USE)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda self: own)
    monkeypatch.delattr(psutil, "RLIMIT_AS", raising=False)
    return linux


def test_without_control_groups_or_a_cap_the_machine_decides(linux):
    assert memory.available_memory() == MACHINE
    linux.join("/job")
    assert memory.available_memory() == MACHINE
    linux.group("job", use=GIB)
    linux.group("neighbour", cap=GIB)
    assert memory.available_memory() == MACHINE


@pytest.mark.parametrize(
    ("group", "mounted"),
    [("/", "/"), ("/docker/a1", "/docker/a1"), ("/docker/a1", "/"), ("/../b2", "/")],
)
def test_a_containers_cap_is_seen(linux, group, mounted):
    linux.join(group, mounted)
    linux.group("", cap=4 * GIB, use=GIB)
    assert memory.available_memory() == 3 * GIB


def test_the_tightest_of_the_parents_decides(linux):
    linux.join("/slurm/job:7/step/task")
    linux.group("slurm", cap=32 * GIB, use=10 * GIB)
    linux.group("slurm/job:7", cap=8 * GIB, use=3 * GIB)
    linux.group("slurm/job:7/step/task", use=GIB)
    assert memory.available_memory() == 5 * GIB
    linux.group("slurm", cap=32 * GIB, use=30 * GIB)
    assert memory.available_memory() == 2 * GIB


def test_other_workers_count_and_cached_files_do_not(linux):
    linux.join("/job")
    linux.group("job", cap=8 * GIB, use=7 * GIB)
    assert memory.available_memory() == GIB
    linux.group("job", cap=8 * GIB, use=7 * GIB, cached=4 * GIB)
    assert memory.available_memory() == 5 * GIB
    linux.group("job", cap=8 * GIB, use=9 * GIB)
    assert memory.available_memory() == 0


@pytest.mark.parametrize("linux", [1], indirect=True)
def test_version_1_reports_the_cap_of_a_hidden_parent(linux):
    linux.join("/pod/container", mounted="/pod/container")
    linux.group("", use=GIB, more=f"hierarchical_memory_limit {3 * GIB}\n")
    assert memory.available_memory() == 2 * GIB


def test_unreadable_statistics_leave_the_cap_in_force(linux):
    linux.join("/job")
    (linux.group("job", cap=GIB) / "memory.stat").write_text("garbled\n")
    assert memory.available_memory() == GIB - OWN_USE


def test_a_fit_that_a_parents_cap_would_kill_is_refused(linux):
    linux.join("/job/step")
    linux.group("job", cap=GIB, use=GIB - 50 * MIB)
    X = np.random.default_rng(0).normal(size=(6000, 2))
    with pytest.raises(MemoryError, match="GiB are available"):
        StableFairSVC(constraint=None).fit(X, X[:, 0] > 0)
