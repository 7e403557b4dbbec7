"""Reading large traces and logs: the memory of the whole process, and its CPU time."""

import gzip
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks._timing import report

TRACE_BYTES = 264_000_000
LAYER = [(4096, 6144), (4096, 4096), (4096, 28672), (14336, 4096)]
KERNEL = "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>>"
# VmHWM, unlike getrusage's figure, leaves out what the parent held.
MEASURE = """
import re, sys, time
from majestic.workload import read
start = time.process_time()
{work}
peak_kb = re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]
print(int(peak_kb) * 1024 / 1e6, time.process_time() - start)
"""


def events() -> Iterator[dict[str, object]]:
    """Decoding on a GPU: each linear layer, two pointwise operators, and their kernels."""
    for call in range(sys.maxsize):
        k, n = LAYER[call // 3 % len(LAYER)]
        names = ["aten::linear", "aten::mm"] if call % 3 == 0 else ["aten::add"]
        start = {"ph": "X", "pid": 1, "tid": 1, "ts": 7e12 + 20.125 * call}
        inputs = {"Input Dims": [[8, k], [k, n]], "Input Strides": [[k, 1], [1, k]]}
        inputs |= {"Input type": ["c10::BFloat16"] * 2, "Concrete Inputs": ["", ""]}
        for depth, name in enumerate(names):
            args = inputs | {"External id": call, "Ev Idx": call}
            yield start | {"cat": "cpu_op", "name": name, "dur": 15.5 - depth, "args": args}
        launch = start | {"dur": 4.25, "args": {"External id": call, "correlation": call}}
        yield launch | {"cat": "cuda_runtime", "name": "cudaLaunchKernel"}
        yield launch | {"cat": "kernel", "name": KERNEL if call % 3 else "nvjet_tst", "tid": 7}
        for phase in "sf":
            yield start | {"ph": phase, "id": call, "cat": "ac2g", "name": "ac2g"}


def replayed_events() -> Iterator[dict[str, object]]:
    """The capture of 32 such layers as a CUDA graph, and then its replays."""
    step = list(itertools.takewhile(lambda event: event.get("id") != 32 * 12, events()))[:-4]
    kernels = [event for event in step if event["cat"] == "kernel"]
    runtime = {"ph": "X", "cat": "cuda_runtime", "pid": 1, "tid": 1, "dur": 1}
    yield runtime | {"name": "cudaStreamBeginCapture", "ts": 6e12}
    yield from (event for event in step if event["cat"] != "kernel")
    yield runtime | {"name": "cudaStreamEndCapture", "ts": 8e12}
    for replay in itertools.count(10**6):
        args = {"correlation": replay, "grid": [132, 1, 1]}
        yield runtime | {"name": "cudaGraphLaunch", "ts": 9e12 + replay, "args": args}
        yield from (kernel | {"args": args} for kernel in kernels)


def logged_calls() -> Iterator[str]:
    """The same layers in hipBLASLt's log, at a thousand batch sizes."""
    for call in itertools.count():
        k, n = LAYER[call % len(LAYER)]
        yield (
            f"hipblaslt-bench --api_method c -m {n} -n {call // 128 % 1000 + 1} -k {k} --lda {k} "
            f"--ldb {k} --ldc {n} --ldd {n} --alpha 1.000000 --beta 0.000000 --transA T --transB N "
            "--batch_count 1 --a_type bf16_r --b_type bf16_r --c_type bf16_r --compute_type f32_r\n"
        )


def write(
    path: Path, lines: Iterator[str], size_bytes: int, *, start: str = "", end: str = ""
) -> None:
    with path.open("w") as file:
        size = file.write(start)
        while size < size_bytes:
            size += file.write(next(lines))
        file.write(end)


def write_trace(path: Path, content: Iterator[dict[str, object]], size_bytes: int) -> None:
    lines = (json.dumps(event) + ",\n" for event in content)
    write(path, lines, size_bytes, start='{"traceEvents": [', end="{}]}")


def measure(what: str, work: str, path: Path, guide: str = "") -> None:
    command = [sys.executable, "-c", MEASURE.format(work=work), path]
    peak_mb, seconds = map(float, subprocess.check_output(command).split())
    report(what, f"{peak_mb:,.0f} MB, {seconds:.1f} s of CPU", guide)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        plain, packed = Path(folder, "trace.json"), Path(folder, "trace.json.gz")
        write_trace(plain, events(), TRACE_BYTES)
        with plain.open("rb") as source, gzip.open(packed, "wb", compresslevel=6) as target:
            shutil.copyfileobj(source, target)
        measure("The library, having read nothing", "", plain)
        measure("A trace of 264 MB", "read(sys.argv[1])", plain, "under 250 MB")
        measure("The same, gzipped", "read(sys.argv[1])", packed, "under 250 MB")
        for size_bytes in (TRACE_BYTES // 4, TRACE_BYTES):
            size = f"{size_bytes / 1e6:.0f} MB"
            write_trace(plain, replayed_events(), size_bytes)
            measure(f"Replays of a CUDA graph, {size}", "read(sys.argv[1])", plain)
            write(plain, logged_calls(), size_bytes)
            measure(f"A log of BLAS calls, {size}", "read(sys.argv[1])", plain)


if __name__ == "__main__":
    main()
