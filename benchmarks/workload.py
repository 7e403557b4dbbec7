"""Whole models and long tables, against a Python loop of single-GEMM searches."""

from collections.abc import Sequence

import numpy as np

import majestic
from benchmarks._timing import best_seconds, peak_mb, report
from majestic.workload import Gemm, estimate, presets, read
from majestic.workload.evaluation import evaluate
from majestic.workload.importers.gemm_table import table_text
from majestic.workload.on_server import ServerMachine
from majestic.workload.operations import Step, Types

ROWS = 10_000
LOOPED_ROWS = 200


def one_by_one(gemms: Sequence[Gemm]) -> float:
    return sum(
        majestic.best_tiling(g.m, g.k, g.n, count=g.count).total_ns * g.repeat for g in gemms
    )


def distinct_rows(rows: int) -> list[Gemm]:
    """Sides from 1 to 65,536, spread evenly over the powers of two; m makes each row unique."""
    sides = (2 ** np.random.default_rng(0).uniform(0, 16, (rows, 2))).astype(int).tolist()
    return [Gemm(f"layer {i}", 1 + 6 * i, k, n) for i, (k, n) in enumerate(sides)]


def main() -> None:
    model = presets()["llama-3.1-8b"]
    seconds = best_seconds(lambda: estimate(model), 30)
    looped = best_seconds(lambda: one_by_one(model.gemms()))
    report(
        "Llama-3.1-8B, a tiling search per GEMM",
        f"{seconds * 1e3:.1f} ms (one by one {looped * 1e3:.1f} ms)",
        "under 10 ms; GenZ takes 31 to 45 ms without a search",
    )

    batches = [2**power for power in range(12)]
    step, types = Step(batches, 128, 0), Types.checked()
    seconds = best_seconds(
        lambda: evaluate(model.operations(step, types), ServerMachine.of()).total_ns
    )
    looped = best_seconds(lambda: [estimate(model, batch=batch) for batch in batches])
    report(
        "Llama-3.1-8B at 12 batch sizes",
        f"{seconds * 1e3:.1f} ms (one by one {looped * 1e3:.1f} ms)",
    )

    gemms = distinct_rows(ROWS)
    content = table_text(gemms).encode()
    seconds = best_seconds(lambda: estimate(read(content)), 3)
    looped = best_seconds(lambda: one_by_one(gemms[:: ROWS // LOOPED_ROWS]), 1) * ROWS / LOOPED_ROWS
    report(
        f"{ROWS:,} distinct rows, read and searched",
        f"{seconds:.2f} s (one by one about {looped:.0f} s)",
        "under 10 s",
    )
    peak = peak_mb(lambda: estimate(read(content)))
    report(f"{ROWS:,} distinct rows, peak allocation", f"{peak:.0f} MB", "under 500 MB")


if __name__ == "__main__":
    main()
