"""Refusing dense work that cannot fit, and cutting other work into blocks."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil
from sklearn.utils import gen_batches

_BLOCK_BYTES = 64 * 2**20
_PROCESS = Path("/proc/self")
# For each version of control groups, by the name of its file system: the files of
# the cap and of the use, and the prefix of the statistics that include subgroups.
_CGROUP_FILES = {
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}


def available_memory() -> int:
    """Bytes that this process can still take, under a ulimit and control groups."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS"):
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            room.append(limit - used.vms)
    # Other systems have no such files, and a group without a cap holds "max".
    with suppress(OSError, ValueError):
        for folder, version in _control_groups():
            with suppress(OSError, ValueError):
                room.append(_room_in_group(folder, version, used.rss))
    return max(min(room), 0)


def _control_groups() -> Iterator[tuple[Path, str]]:
    """The folders of this process's memory group and of the groups above it."""
    groups = {}
    for line in (_PROCESS / "cgroup").read_text(errors="replace").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in (_PROCESS / "mountinfo").read_text(errors="replace").splitlines():
        mount, _, file_system = line.partition(" - ")
        version = file_system.split(" ")[0]
        if version not in groups:
            continue
        root, top = (field.replace(r"\040", " ") for field in mount.split(" ")[3:5])
        # A container mounts its own group at the top, and may name it by another path.
        group = groups[version]
        is_visible = group.is_relative_to(root) and ".." not in group.parts
        below = group.relative_to(root) if is_visible else PurePosixPath()
        for level in (below, *below.parents):
            yield Path(top, level), version


def _room_in_group(folder: Path, version: str, own_use: int) -> int:
    """The group's cap, less what all of its processes hold."""
    cap_file, use_file, prefix = _CGROUP_FILES[version]
    cap, use = int((folder / cap_file).read_text()), own_use
    with suppress(OSError, ValueError):
        lines = (folder / "memory.stat").read_text().splitlines()
        statistics = {name: int(value) for name, value in map(str.split, lines)}
        # Version 1 also reports the caps of parents that a container cannot see.
        cap = min(cap, statistics.get("hierarchical_memory_limit", cap))
        # The kernel drops cached files before it kills a process.
        cached = ("active_file", "inactive_file", "slab_reclaimable")
        reclaimable = sum(statistics.get(prefix + name, 0) for name in cached)
        use = int((folder / use_file).read_text()) - reclaimable
    return cap - use


def require_memory(n_bytes: float, what: str, fix: str) -> None:
    """Raise ``MemoryError`` now if ``what`` would run out of memory later."""
    if n_bytes > _BLOCK_BYTES and n_bytes > (room := available_memory()):
        raise MemoryError(
            f"{what} needs about {n_bytes / 2**30:.1f} GiB of memory, and "
            f"{room / 2**30:.1f} GiB are available. {fix}"
        )


def row_blocks(n_rows: int, row_width: int) -> Iterator[slice]:
    """Slices of rows, each about 64 MiB when a row has ``row_width`` float64s."""
    size = max(1, _BLOCK_BYTES // (8 * max(row_width, 1)))
    return gen_batches(n_rows, size) if n_rows else iter(())
