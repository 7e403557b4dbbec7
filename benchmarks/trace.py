"""Reading a large profiler trace: the memory of the whole process, and its CPU time."""

import gzip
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


def write(path: Path) -> None:
    with path.open("w") as file:
        size = file.write('{"traceEvents": [')
        for event in events():
            size += file.write(json.dumps(event) + ",\n")
            if size >= TRACE_BYTES:
                break
        file.write("{}]}")


def measure(what: str, work: str, path: Path, guide: str = "") -> None:
    command = [sys.executable, "-c", MEASURE.format(work=work), path]
    peak_mb, seconds = map(float, subprocess.check_output(command).split())
    report(what, f"{peak_mb:,.0f} MB, {seconds:.1f} s of CPU", guide)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        plain, packed = Path(folder, "trace.json"), Path(folder, "trace.json.gz")
        write(plain)
        with plain.open("rb") as source, gzip.open(packed, "wb", compresslevel=6) as target:
            shutil.copyfileobj(source, target)
        measure("The library, having read nothing", "", plain)
        measure("A trace of 264 MB", "read(sys.argv[1])", plain, "under 250 MB")
        measure("The same, gzipped", "read(sys.argv[1])", packed, "under 250 MB")


if __name__ == "__main__":
    main()
