"""Time GEMMs on your GPU, and write the table that `majestic calibrate` reads.

    python scripts/measure_gemms.py times.csv --dtype BF16 FP8

It needs PyTorch and nothing of Majestic. Each GEMM is replayed inside a CUDA graph with L2 not
flushed, as in the data behind the shipped fits. FP8 includes quantising the activations.
This script has not been run on a GPU; `--device cpu` tries everything but the graphs.
"""

import argparse
import csv
import random
import statistics
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

BATCHES = (1, 2, 4, 8, 16, 32, 64, 96, 128, 129, 192, 256, 257, 512, 768, 1025, 2048, 4096, 8192)
SIDES = (32, 64, 128, 256, 512, 768, 1024, 1536, 2048, 3072, 4096, 5120, 8192, 12288, 16384)
BATCHES_PER_PAIR = 10
CALLS_PER_RUN = 10
RUNS = 5
FP8_MAX = 448.0


def shapes(pairs: int, max_side: int) -> list[tuple[int, int, int]]:
    """Seeded (m, k, n), in random order so that a GPU warming up does not look like a trend."""
    rng = random.Random(0)
    sides = [side for side in SIDES if side <= max_side]
    batches = [m for m in BATCHES if m <= max_side]
    grid = [(k, n) for k in sides for n in sides]
    chosen = [
        (m, k, n)
        for k, n in rng.sample(grid, min(pairs, len(grid)))
        for m in rng.sample(batches, min(BATCHES_PER_PAIR, len(batches)))
    ]
    rng.shuffle(chosen)
    return chosen


def gemm(m: int, k: int, n: int, dtype: str, device: str) -> Callable[[], object]:
    import torch

    held_as = torch.float32 if dtype == "FP32" else torch.bfloat16
    activations = torch.randn(m, k, dtype=held_as, device=device)
    weights = torch.randn(n, k, dtype=held_as, device=device)
    if dtype != "FP8":
        return partial(torch.nn.functional.linear, activations, weights)

    weights = weights.to(torch.float8_e4m3fn).t()
    weight_scale = torch.ones((), device=device)

    def quantise_and_multiply() -> object:
        scale = activations.abs().amax().float() / FP8_MAX
        quantised = (activations / scale).to(torch.float8_e4m3fn)
        return torch._scaled_mm(quantised, weights, scale, weight_scale, out_dtype=torch.bfloat16)

    return quantise_and_multiply


def graph_run_us(call: Callable[[], object]) -> list[float]:
    import torch

    # Capture needs the library's workspaces to exist already, made off the default stream.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            call()
    torch.cuda.current_stream().wait_stream(stream)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(CALLS_PER_RUN):
            call()
    graph.replay()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(RUNS + 1)]
    marks[0].record()
    for mark in marks[1:]:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    return [marks[run].elapsed_time(marks[run + 1]) * 1e3 for run in range(RUNS)]


def cpu_run_us(call: Callable[[], object]) -> list[float]:
    call()
    return [seconds * 1e6 for seconds in timeit.repeat(call, number=CALLS_PER_RUN, repeat=RUNS)]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path, help="the CSV file to write")
    parser.add_argument(
        "--dtype", nargs="+", type=str.upper, choices=["BF16", "FP8", "FP32"], default=["BF16"]
    )
    parser.add_argument("--pairs", type=int, default=60, help="(k, n) pairs; ten rows each")
    parser.add_argument("--max-side", type=int, default=max(SIDES), help="the largest m, k or n")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    args = parser.parse_args()
    if args.pairs < 5 or args.max_side < 128:
        parser.error("a fit needs --pairs of at least 5 and --max-side of at least 128")
    return args


def main() -> None:
    args = arguments()
    try:
        import torch
    except ImportError:
        sys.exit("This script needs PyTorch: pip install torch")
    if args.device == "cuda":
        if not torch.cuda.is_available():
            sys.exit("PyTorch sees no GPU")
        gpu = torch.cuda.get_device_properties(0)
        print(f"{gpu.name}: {gpu.multi_processor_count} SMs", file=sys.stderr)
    # FP32 is judged against the peak without tensor cores, so TF32 must stay off.
    torch.set_float32_matmul_precision("highest")
    run_us = graph_run_us if args.device == "cuda" else cpu_run_us

    with args.out.open("w", newline="", buffering=1) as file, torch.no_grad():
        table = csv.writer(file)
        table.writerow(["dtype", "m", "k", "n", "time_us"])
        for dtype in args.dtype:
            for m, k, n in shapes(args.pairs, args.max_side):
                try:
                    runs = run_us(gemm(m, k, n, dtype, args.device))
                except torch.cuda.OutOfMemoryError:
                    print(f"Skipped {dtype} {m}x{k}x{n}: out of memory", file=sys.stderr)
                    continue
                table.writerow([dtype, m, k, n, f"{statistics.median(runs) / CALLS_PER_RUN:.6g}"])
    print(f"Wrote {args.out}. Next: majestic calibrate {args.out} --chip CHIP", file=sys.stderr)


if __name__ == "__main__":
    main()
