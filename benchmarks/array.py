"""Speed of the systolic-array models: `python -m benchmarks.array`."""

from functools import partial

import numpy as np

from benchmarks._timing import best_seconds, peak_mb, report
from majestic.array import best_shape, simulate, systolic
from majestic.array.simulation import sample_matrices

SHAPES = 1_000_000
TIMING = ("cycles", "utilization")
EVERY_COUNT = (*TIMING, "a_reads", "b_reads", "c_writes")


def _shapes(count: int, largest: int) -> np.ndarray:
    return np.random.default_rng(0).integers(1, largest, (3, count), endpoint=True)


def _read(shapes: np.ndarray, names: tuple[str, ...]) -> list[object]:
    result = systolic(*shapes, dataflow="ws")
    return [getattr(result, name) for name in names]


def _plain_python(shapes: list[list[int]]) -> list[tuple[int, float]]:
    """The baseline: the same cycles and utilisation, one shape at a time and unchecked."""
    results = []
    for m, k, n in shapes:
        cycles = -(-k // 128) * -(-n // 128) * (m + 3 * 128 - 2)
        results.append((cycles, m * k * n / (cycles * 128 * 128)))
    return results


def _rate(count: int, seconds: float) -> str:
    return f"{count / seconds / 1e6:.1f} M shapes/s"


def main() -> None:
    for largest in (4096, 10**6, 10**9):
        shapes = _shapes(SHAPES, largest)
        for label, names in (("cycles, utilisation", TIMING), ("with accesses", EVERY_COUNT)):
            seconds = best_seconds(partial(_read, shapes, names), 5)
            report(f"systolic, sides to {largest:,}: {label}", _rate(SHAPES, seconds), "5 M/s")
        some = shapes[:, :100_000].T.tolist()
        seconds = best_seconds(partial(_plain_python, some), 3)
        report("  baseline: cycles, utilisation in a Python loop", _rate(len(some), seconds))

    seconds = best_seconds(lambda: _read(np.full(3, 256), EVERY_COUNT))
    report("systolic, one 256³ GEMM", f"{seconds * 1e6:.0f} µs", "SCALE-Sim is quoted at 2 s")

    gemms = _shapes(100_000, 65_536)
    # The second budget has the most factors of any that is allowed.
    for cells in (128 * 128, 14_414_400):
        search = partial(best_shape, *gemms, cells)
        measured = f"{best_seconds(search, 2):.2f} s, {peak_mb(search):.0f} MB"
        report(f"best_shape, 100,000 GEMMs, {cells:,} cells", measured)

    a, b = sample_matrices(16, 16, 16)
    seconds = best_seconds(lambda: simulate(a, b, 8, 8, "ws"), 3)
    report("simulate, 16³ on 8×8 with every frame", f"{seconds * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
