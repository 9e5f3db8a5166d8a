"""Timing and memory measurement that every benchmark shares.

Each contender runs in a new process on one thread, so that peak memory is its
own. Times are CPU seconds of that process, which other load on the machine moves
much less than the clock.
"""

import os
import platform
import resource
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil
from tabulate import tabulate

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Measured:
    """CPU seconds of the timed part, peak GiB of the process, and the result."""

    seconds: float
    peak_gib: float
    result: Any


def timed(work: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[float, Any]:
    """The CPU seconds that ``work`` takes, and what it returns."""
    start = time.process_time()
    result = work(*args, **kwargs)
    return time.process_time() - start, result


def _run(job: Callable[..., tuple[float, Any]], args: tuple[Any, ...]) -> Measured:
    seconds, result = job(*args)
    status = Path("/proc/self/status")
    # On Linux, ru_maxrss starts from the parent's size; VmHWM does not.
    if status.exists():
        peak = 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Measured(seconds, peak / 2**30, result)


def measure(job: Callable[..., tuple[float, Any]], *args: Any) -> Measured:
    """Run a module-level ``job``, which returns ``(seconds, result)``, on its own."""
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_run, job, args).result()


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence]) -> None:
    """Print a Markdown table under its title."""
    table = tabulate(rows, header, tablefmt="github", disable_numparse=True)
    print(f"\n{title}\n\n{table}", flush=True)


def hardware() -> str:
    """The processor, the memory and Python's version."""
    name, cpuinfo = platform.processor(), Path("/proc/cpuinfo")
    if cpuinfo.exists() and "model name" in (text := cpuinfo.read_text()):
        name = text.split("model name")[1].splitlines()[0].strip(":\t ")
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{name}, {os.cpu_count()} cores (one thread used), {memory:.0f} GiB, "
        f"Python {platform.python_version()}"
    )


def run_parts(parts: Sequence[Callable[[], None]], names: Sequence[str]) -> None:
    """Run the named parts of a benchmark, or all of them."""
    known = {part.__name__: part for part in parts}
    if unknown := set(names) - known.keys():
        raise SystemExit(f"Unknown part {sorted(unknown)}; choose from {list(known)}.")
    for name in names or known:
        known[name]()
