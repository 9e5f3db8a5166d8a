"""Refusing dense work that cannot fit, and cutting other work into blocks."""

from collections.abc import Iterator
from pathlib import Path

import psutil
from sklearn.utils import gen_batches

_BLOCK_BYTES = 64 * 2**20
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> int:
    """Bytes that this process can still take, under a ulimit or in a container."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS"):
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            room.append(limit - used.vms)
    if _CONTAINER_LIMIT.exists() and (text := _CONTAINER_LIMIT.read_text()) != "max\n":
        room.append(int(text) - used.rss)
    return max(min(room), 0)


def require_memory(n_bytes: float, what: str, fix: str) -> None:
    """Raise ``MemoryError`` now if ``what`` would run out of memory later."""
    if n_bytes > _BLOCK_BYTES and n_bytes > (room := available_memory()):
        raise MemoryError(
            f"{what} needs about {n_bytes / 2**30:.1f} GiB of memory, and "
            f"{room / 2**30:.1f} GiB are available. {fix}"
        )


def row_blocks(n_rows: int, row_width: int) -> Iterator[slice]:
    """Slices of rows, each about 64 MiB when a row has ``row_width`` float64s."""
    return gen_batches(n_rows, max(1, _BLOCK_BYTES // (8 * max(row_width, 1))))
