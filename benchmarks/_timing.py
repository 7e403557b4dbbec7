"""What every benchmark shares: best-of-N timing, peak memory, and one line per figure."""

import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path


def best_seconds(work: Callable[[], object], repeats: int = 7) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_mb(work: Callable[[], object]) -> float:
    """The most that `work` holds at once, numpy's buffers included."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def stolen_s() -> float:
    """CPU time that a virtual machine's host has kept from it, which spoils any timing."""
    stat = Path("/proc/stat")
    return int(stat.read_text().split()[8]) / 100 if stat.exists() else 0.0


def report(what: str, measured: str, guide: str = "") -> None:
    print(f"{what:<57} {measured:<43} {f'guide: {guide}' if guide else ''}".rstrip(), flush=True)
