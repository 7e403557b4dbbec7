"""Time GEMMs on your GPU, and write the table that `majestic calibrate` reads.

    python scripts/measure_gemms.py times.csv --dtype BF16 FP8

It needs PyTorch and nothing of Majestic. Each GEMM is replayed inside a CUDA graph. As in a real
model, its weights come from memory: the calls rotate through copies, which are pushed out of L2
before each replay. `--warm` leaves them in L2, as the data behind the shipped fits did. FP8
includes quantising the activations. `--device cpu` tries everything but the graphs.
"""

import argparse
import csv
import math
import random
import statistics
import sys
import timeit
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

BATCHES = (1, 2, 4, 8, 16, 32, 64, 96, 128, 129, 192, 256, 257, 512, 768, 1025, 2048, 4096, 8192)
SIDES = (32, 64, 128, 256, 512, 768, 1024, 1536, 2048, 3072, 4096, 5120, 8192, 12288, 16384)
BATCHES_PER_PAIR = 10
CALLS_PER_RUN = 10
RUNS = 5
# A cache does not evict strictly by age, so it takes several times its size to empty it.
L2_TURNOVERS = 4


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


def copies(weight_bytes: int, l2_bytes: int) -> int:
    """Enough that no call of a replay finds its weights left in L2 by an earlier one."""
    return max(1, min(CALLS_PER_RUN, math.ceil(L2_TURNOVERS * l2_bytes / weight_bytes)))


def gemm(m: int, k: int, n: int, dtype: str, device: str, l2_bytes: int) -> Callable[[], object]:
    """Each call takes the next copy of the weights."""
    import torch

    held_as = torch.float32 if dtype == "FP32" else torch.bfloat16
    activations = torch.randn(m, k, dtype=held_as, device=device)
    first = torch.randn(n, k, dtype=held_as, device=device)
    first = first.to(torch.float8_e4m3fn) if dtype == "FP8" else first
    weights = cycle([first, *(first.clone() for _ in range(copies(first.nbytes, l2_bytes) - 1))])
    if dtype != "FP8":
        return lambda: torch.nn.functional.linear(activations, next(weights))
    scale = torch.ones((), device=device)

    def quantise_and_multiply() -> object:
        # One pass over A, as an engine's quantiser with a fixed scale makes.
        quantised = activations.to(torch.float8_e4m3fn)
        return torch._scaled_mm(quantised, next(weights).t(), scale, scale, out_dtype=held_as)

    return quantise_and_multiply


def graph_run_us(call: Callable[[], object], l2_bytes: int) -> list[float]:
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
    filler = torch.zeros(L2_TURNOVERS * l2_bytes // 4, device="cuda")
    marks = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(RUNS)]
    for start, end in marks:
        filler.sum()  # Reading evicts the weights, and leaves nothing to be written back.
        start.record()
        graph.replay()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) * 1e3 for start, end in marks]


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
    parser.add_argument("--warm", action="store_true", help="leave the weights in L2")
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
    name, l2_bytes = "CPU", 0
    if args.device == "cuda":
        if not torch.cuda.is_available():
            sys.exit("PyTorch sees no GPU")
        gpu = torch.cuda.get_device_properties(0)
        name, l2_bytes = gpu.name, 0 if args.warm else gpu.L2_cache_size
        print(f"{name}: {gpu.multi_processor_count} SMs", file=sys.stderr)
    # FP32 is judged against the peak without tensor cores, so TF32 must stay off.
    torch.set_float32_matmul_precision("highest")

    with args.out.open("w", newline="", buffering=1) as file, torch.no_grad():
        table = csv.writer(file)
        table.writerow(["gpu", "dtype", "m", "k", "n", "time_us"])
        for dtype in args.dtype:
            for m, k, n in shapes(args.pairs, args.max_side):
                try:
                    call = gemm(m, k, n, dtype, args.device, l2_bytes)
                    runs = cpu_run_us(call) if name == "CPU" else graph_run_us(call, l2_bytes)
                except torch.cuda.OutOfMemoryError:
                    print(f"Skipped {dtype} {m}x{k}x{n}: out of memory", file=sys.stderr)
                    continue
                time_us = statistics.median(runs) / CALLS_PER_RUN
                table.writerow([name, dtype, m, k, n, f"{time_us:.6g}"])
    print(f"Wrote {args.out}. Next: majestic calibrate {args.out} --chip CHIP", file=sys.stderr)


if __name__ == "__main__":
    main()
