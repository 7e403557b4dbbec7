"""How fast the GPU models run: `python -m benchmarks.gpu`."""

import numpy as np
import pandas as pd

from benchmarks._timing import best_seconds, peak_mb, report
from majestic import gpu

POINTS = 1_000_000
LOOPED = 1_000


def _shapes(points: int) -> np.ndarray:
    return np.exp2(np.random.default_rng(0).uniform(0, 16, (3, points))).astype(int)


def _measurements(rows: int) -> pd.DataFrame:
    """The H100 model's own times with 3% noise: no table of real ones is in the repository."""
    m, k, n = _shapes(rows)
    noise = np.random.default_rng(1).lognormal(0, 0.03, rows)
    time_us = gpu.estimate(m, k, n, basis="calibrated").total_ns / 1e3 * noise
    return pd.DataFrame({"m": m, "k": k, "n": n, "time_us": time_us})


def main() -> None:
    shapes = _shapes(POINTS)
    singles = shapes[:, :LOOPED].T.tolist()

    def sweep(basis: str = "calibrated") -> object:
        return gpu.estimate(*shapes, basis=basis).total_ns

    def loop() -> object:
        return [gpu.estimate(*shape, basis="calibrated").total_ns for shape in singles]

    single_s = best_seconds(loop, 3) / LOOPED
    report(
        "GPU, calibrated, a million random shapes",
        f"{POINTS / best_seconds(sweep, 5) / 1e6:.2f} million/s",
        "at least 1 million/s",
    )
    report("  baseline: one call per shape", f"{1 / single_s:,.0f}/s")
    report(
        "  baseline: the ideal roofline, same shapes",
        f"{POINTS / best_seconds(lambda: sweep('ideal'), 5) / 1e6:.1f} million/s",
    )
    report("  peak memory", f"{peak_mb(sweep):.0f} MB")
    report("GPU, calibrated, one shape", f"{single_s * 1e6:.0f} µs", "under 1 ms")
    for rows in (300, 100_000):
        table = _measurements(rows)
        seconds = best_seconds(lambda table=table: gpu.calibrate(table), 2)
        report(f"GPU, calibrating on {rows:,} rows", f"{seconds:.1f} s")


if __name__ == "__main__":
    main()
