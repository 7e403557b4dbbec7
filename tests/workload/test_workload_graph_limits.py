"""Small graphs and traces that ask for much, read in a process with capped memory and CPU time."""

import gzip
import json
import subprocess
import sys

import pytest
from onnx import TensorProto, helper

from majestic import InputError
from majestic.workload import read
from majestic.workload.importers import File, _trace_events, _trace_json, read_file
from tests.workload.test_workload_onnx import constant, graph, node

pytest.importorskip("resource", reason="the caps need a POSIX system")

READ = """
import os, resource, sys, time
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
import majestic, onnx.reference
for path in sys.argv[1:]:
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 6, -1))
    try:
        print("read", len(majestic.workload.read(path).gemms))
    except majestic.InputError as error:
        print(error)
"""
PRODUCT = node("MatMul", "xx", ["product"])


def trace(events):
    return b'{"traceEvents": [%b{}]}' % events


def products(count):
    args = ({"Input Dims": [[m + 1, 2], [2, 3]]} for m in range(count))
    call = {"ph": "X", "name": "aten::mm", "dur": 1}
    events = (call | {"ts": 2 * ts, "args": each} for ts, each in enumerate(args))
    return json.dumps(list(events)).encode()


def doubling_functions(levels):
    def function(level, body):
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("mine", 1)]
        return helper.make_function("mine", f"F{level}", "p", "q", body, opsets)

    def call(level, source, target):
        return node(f"F{level}", source, target, domain="mine")

    functions = [function(0, [node("MatMul", "pp", "q")])]
    functions += [function(i + 1, [call(i, "p", "t"), call(i, "t", "q")]) for i in range(levels)]
    return graph([call(levels, "x", "y")], functions=functions, x=[2, 2])


def of_empty(field_tag, count):
    """A model whose graph holds that many empty messages, of two bytes each."""
    length = TensorProto(dims=[2 * count]).SerializeToString()[1:]
    return b"\x08\x08\x3a" + length + (field_tag + b"\x00") * count


def cases():
    yield "limit of 300 times its size", gzip.compress(trace(b"{}," * 10**7))
    yield "limit of 1,000 events without", trace(b"{}," * 10**6)
    yield "limit of 5,000,000 events", trace(b'{"ph":0},' * 5_100_000)
    yield "limit of 32 levels", trace(b'{"a":' + b"[" * 10**6)
    yield "limit of 4 MB", trace(b'{"a":"%b"},' % (b"x" * 10**7))
    yield "limit of 1,000 digits", trace(b'{"a":%b},' % (b"9" * 5000))
    yield "read 2000", products(2000)
    ranks = [node("Gather", [f"a{i}"] * 2, [f"a{i + 1}"]) for i in range(30)]
    yield "limit of 32 axes", graph(ranks, [constant("a0", [[[0]]])])
    yield "limit of 32 axes", graph([node("ConstantOfShape", "x", "y")], x=[10**9])
    yield "read 1", graph([node("Split", "x", "y", num_outputs=10**9), PRODUCT], x=[2, 2])
    yield "limit of 100,000 nodes", doubling_functions(40)
    yield "limit of 300 times the file's size", doubling_functions(15)
    yield "read 32", doubling_functions(5)
    yield "limit of 100,000 nodes", of_empty(b"\x0a", 200_000)
    yield "limit of 300,000 tensors", of_empty(b"\x2a", 400_000)
    yield "limit of 2,000,000 fields", of_empty(b"\x0a", 10**7)
    yield "limit of 200 symbolic sizes", graph([], **{f"x{i}": [None] for i in range(201)})
    yield "limit of 200 characters", graph([], x=["9*" * 10**5])


@pytest.mark.slow
def test_each_is_read_or_refused_by_name(tmp_path):
    expected = {}
    for number, (message, content) in enumerate(cases()):
        (path := tmp_path / str(number)).write_bytes(content)
        expected[str(path)] = message
    command = [sys.executable, "-c", READ, *expected]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    for message, said in zip(expected.values(), done.stdout.splitlines(), strict=True):
        assert message in said


@pytest.mark.parametrize(
    ("module", "limit", "value", "message"),
    [
        (_trace_json, "MAX_BYTES", 2**20, "limit of 1 MB"),
        (_trace_events, "MAX_ROWS", 9_000, "9,000 different multiplying"),
    ],
)
def test_a_traces_limits_count_what_is_unpacked(monkeypatch, module, limit, value, message):
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(InputError, match=message):
        read(gzip.compress(products(12_000)))


def test_reading_a_graph_stops_when_its_progress_raises():
    def leave(done, total):
        if done == 5:
            raise InterruptedError(total)

    with pytest.raises(InterruptedError, match="32"):
        read_file(File(doubling_functions(5), "", 1, 1, {}, leave))
