import csv
import gzip
import json
from pathlib import Path

import pytest

from majestic import InputError
from majestic.workload import Gemm, estimate, read
from majestic.workload.importers import trace

FOLDER = Path(__file__).parent / "files" / "traces"
REPORT = (
    "name,param: M,param: N,param: K,param: dtype_A_B,param: B,TFLOPS/s_mean,"
    "Kernel Time (µs)_mean,Kernel Time (µs)_sum,name_count,UID_first\n"
    "aten::addmm,141,512,256,\"('c10::BFloat16', 'c10::BFloat16')\",1,12.7,5.5,93.5,17,3\n"
    "aten::bmm,64,32,16,\"('c10::Half', 'c10::Half')\",8,2.5,2.0,4.0,2,9\n"
)


def op(name, ts, dur, *dims, tid=1):
    args = {"Input Dims": dims, "Input type": ["c10::BFloat16"] * len(dims)}
    return {
        "ph": "X",
        "cat": "cpu_op",
        "name": name,
        "tid": tid,
        "ts": ts,
        "dur": dur,
        "args": args,
    }


def kernel(launched, dur, tid=1):
    """It runs long after its launch, as on a busy GPU."""
    both = {"ph": "X", "args": {"correlation": launched * 10 + tid}}
    return [
        both | {"cat": "cuda_runtime", "name": "launch", "tid": tid, "ts": launched, "dur": 1},
        both | {"cat": "kernel", "name": "sm90_gemm", "tid": 7, "ts": launched + 500, "dur": dur},
    ]


def recorded(*events):
    return json.dumps({"deviceProperties": [{"name": "GPU X"}], "traceEvents": events}).encode()


@pytest.mark.parametrize(
    ("name", "macs", "gemms"), [("transformer", 8_276_304, 24 + 2 * 2), ("cnn", 1_452_080, 8)]
)
def test_macs_equal_pytorchs_own_count(name, macs, gemms):
    path = FOLDER / f"{name}.json.gz"
    found = read(path)
    assert sum(gemm.macs for gemm in found.gemms) == macs
    assert sum(gemm.repeat for gemm in found.gemms) == gemms
    assert read(gzip.decompress(path.read_bytes())) == found
    assert "measured_ns" not in estimate(path)
    assert not any(note.startswith("Warning") for note in found.notes)


def test_kernels_go_to_the_call_that_launched_them():
    a, b = [4, 8], [8, 16]
    content = recorded(
        *(op("aten::linear", 0, 20, a, b), op("aten::mm", 2, 10, a, b)),
        *(*kernel(3, 5), *kernel(6, 1), *kernel(15, 99), *kernel(4, 99, tid=2)),
        *(op("aten::mm", 30, 10, a, b), *kernel(31, 4)),
        op("aten::baddbmm", 50, 10, [1], [3, *a], [3, *b]),
    )
    found = read(content)
    assert found.gemms == (
        Gemm("mm 4×8×16", 4, 8, 16, 1, 2, "BF16", "BF16", measured_ns=10_000),
        Gemm("baddbmm 4×8×16", 4, 8, 16, 3, 1, "BF16", "BF16", "activations"),
    )
    assert (found.origin, found.device, found.notes) == ("trace", "GPU X", ())


def test_a_fused_attention_counts_once_and_shares_its_time():
    q, kv = [2, 8, 10, 16], [2, 2, 30, 16]
    names = ["scaled_dot_product_attention", "_scaled_dot_product_flash_attention"]
    calls = [op(f"aten::{name}", i, 20 - 2 * i, q, kv, kv) for i, name in enumerate(names)]
    inner = op("aten::_flash_attention_forward", 3, 9, [2, 10, 8, 16], *[[2, 30, 2, 16]] * 2)
    for events in ([*calls, inner], [inner]):
        bill = estimate(recorded(*events, *kernel(4, 6)))
        assert list(bill.macs) == [2 * 8 * 10 * 30 * 16] * 2
        assert list(bill.measured_ns) == [3000, 3000]


def test_calls_that_are_not_counted_are_named():
    content = recorded(op("aten::mm", 0, 5, [1, 2], [2, 3]), op("aten::convolution_backward", 9, 5))
    assert "not counted: 'aten::convolution_backward' × 1" in read(content).notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((FOLDER / "no_shapes.json.gz").read_bytes(), "no shapes.*record_shapes=True"),
        ((FOLDER / "cnn.json.gz").read_bytes()[:999], "gzip file is damaged or cut short"),
        (recorded(op("aten::mm", 0, 5, [1, 2], [2, 3]))[:-9], "not valid JSON"),
        (recorded(*kernel(1, 2)), "no multiplying operator.*CPU activity"),
        (recorded(op("aten::mm", "soon", None)), "not as PyTorch writes|not valid"),
        (recorded(op("aten::mm", 0, 5, [1, "x"], None)), "'aten::mm' × 1"),
        (b'{"some": "json"}', "neither a model's config.json nor a profiler trace"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_the_limit_counts_what_is_unpacked(monkeypatch):
    monkeypatch.setattr(trace, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="limit of 1 MB"):
        read(gzip.compress(b'{"traceEvents": [' + b" " * 2**21 + b"]}"))


def test_a_kernel_report_brings_its_times():
    found = read(REPORT.encode())
    assert found.origin == "report"
    assert found.gemms == (
        Gemm("addmm 141×256×512", 141, 256, 512, 1, 17, "BF16", "BF16", measured_ns=93_500),
        Gemm("bmm 64×16×32", 64, 16, 32, 8, 2, "FP16", "FP16", "activations", 4000),
    )


def test_real_reports_and_their_trace_agree(reference):
    folder = reference / "kernel_reports"
    for row in csv.DictReader((folder / "SOURCES.csv").read_text().splitlines()):
        gemms = [g for g in read(folder / row["file"]).gemms if "attention" not in g.name]
        assert sum(g.macs for g in gemms) == int(row["gemm_macs"])
        measured_us = sum(g.measured_ns for g in gemms) / 1e3
        assert measured_us == pytest.approx(float(row["gemm_kernel_us"]), abs=0.01)
