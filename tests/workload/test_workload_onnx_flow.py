"""Ifs and loops, against the MACs that ONNX's reference runtime performs on the same graph."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from majestic import InputError
from majestic.workload import read
from majestic.workload.importers import File, _onnx_flow, onnx_graph
from tests.workload.test_workload_onnx import constant, node

WIDTH = 20
VALUES = {
    "w": np.zeros((WIDTH, WIDTH), np.float32),
    "wide": np.zeros((WIDTH, 50), np.float32),
    "stack": np.zeros((5, WIDTH, WIDTH), np.float32),
    "yes": True,
    "no": False,
    "zero": 0,
    "one": 1,
    "three": 3,
    "five": 5,
    "endless": 2**63 - 1,
}


def body(inputs, nodes, outputs):
    def values(names):
        return [helper.make_empty_tensor_value_info(name) for name in names.split()]

    return helper.make_graph(nodes, "body", values(inputs), values(outputs))


def model(*nodes, values=VALUES):
    inputs = [
        helper.make_tensor_value_info("x", TensorProto.FLOAT, [3, WIDTH]),
        helper.make_tensor_value_info("n", TensorProto.INT64, []),
    ]
    after = node("MatMul", ["y", "wide"], ["z"])
    weights = [constant(name, value) for name, value in values.items()]
    outputs = [helper.make_empty_tensor_value_info("z")]
    graph = helper.make_graph([*nodes, after], "g", inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def loop(trips, condition, *nodes, go_on="go", start="x", end="y", s="s", t="t"):
    steps = body(f"i{s} go {s}", nodes, f"{go_on} {t}")
    return node("Loop", [trips, condition, start], [end], body=steps)


def branches(condition, x, end):
    once = body("", [node("MatMul", [x, "w"], ["a"])], "a")
    twice = body("", [node("MatMul", [x, "w"], ["b"]), node("MatMul", "bw", "c")], "c")
    return node("If", [condition], [end], then_branch=once, else_branch=twice)


def macs_when_run(graph, n):
    done = []

    class MatMul(OpRun):
        def _run(self, a, b):
            done.append((a @ b).size * a.shape[-1])
            return (a @ b,)

    feeds = {"x": np.zeros((3, WIDTH), np.float32), "n": np.array(n)}
    ReferenceEvaluator(graph, new_ops=[MatMul]).run(None, feeds)
    return sum(done)


def weights_held(found):
    return sum((g.b_matrices or g.count * g.repeat) * g.k * g.n for g in found.gemms)


STEP = node("MatMul", "sw", "t")
PICK = node("Gather", ["stack", "is"], ["layer"])
GROW = node("Concat", "px", "t", axis=0)
BEFORE_THREE = node("Less", ["is", "three"], ["more"])
SCAN_BODY = body("s layer", [node("MatMul", ["s", "layer"], "t")], "t")


def gathering(trips, *nodes, go_on="go"):
    """As PyTorch exports `out.append(t)` in a loop, and `torch.cat(out)` after it."""
    append = node("SequenceInsert", ["list", "t"], ["longer"])
    steps = body("is go s list", [STEP, append, *nodes], f"{go_on} t longer")
    return [
        node("SequenceEmpty", [], ["empty"]),
        node("Loop", [trips, "yes", "x", "empty"], ["last", "all"], body=steps),
        node("ConcatFromSequence", ["all"], "y", axis=0),
    ]


# Each graph, and how many square matrices of weights it uses.
GRAPHS = {
    "fixed trips": ([loop("five", "yes", STEP)], 1),
    "no trips": ([loop("zero", "yes", STEP)], 0),
    "never entered": ([loop("five", "no", STEP)], 0),
    "trips from a shape": (
        [node("Shape", "x", "d"), node("Gather", ["d", "zero"], "r"), loop("r", "yes", STEP)],
        1,
    ),
    "a while on its counter": ([loop("endless", "yes", STEP, BEFORE_THREE, go_on="more")], 1),
    "a state that grows": ([loop("five", "yes", node("MatMul", "sw", "p"), GROW)], 1),
    "a branch by the trip": ([loop("five", "yes", BEFORE_THREE, branches("more", "s", "t"))], 1),
    "a layer for each trip": ([loop("five", "yes", PICK, node("MatMul", ["s", "layer"], "t"))], 5),
    "both": ([loop("five", "yes", PICK, node("MatMul", ["s", "layer"], "p"), GROW)], 5),
    "nested": (
        [loop("three", "yes", loop("five", "yes", STEP, start="u", end="v"), s="u", t="v")],
        1,
    ),
    "results gathered in a list": (gathering("five"), 1),
    "and by a while": (gathering("endless", BEFORE_THREE, go_on="more"), 1),
    "a scan": ([node("Scan", ["x", "stack"], "y", body=SCAN_BODY, num_scan_inputs=1)], 5),
    "a scan's stacked output": (
        [node("Scan", "x", "y", body=body("s", [STEP], "t"), num_scan_inputs=1)],
        1,
    ),
}
STEERED = {
    "an If": [node("Equal", ["n", "three"], "e"), branches("e", "x", "y")],
    "a Loop": [node("Add", ["n", "one"], "r"), loop("r", "yes", STEP)],
}


@pytest.mark.parametrize(("nodes", "matrices"), GRAPHS.values(), ids=GRAPHS)
def test_a_loop_counts_what_a_runtime_does_and_holds_its_weights_once(nodes, matrices):
    graph = model(*nodes)
    found = read(graph.SerializeToString())
    assert sum(gemm.macs for gemm in found.gemms) == macs_when_run(graph, n=0)
    assert weights_held(found) == pytest.approx(matrices * WIDTH**2 + WIDTH * 50)
    assert not found.uncounted


@pytest.mark.parametrize("nodes", STEERED.values(), ids=STEERED)
def test_an_integer_input_steers(nodes):
    graph = model(*nodes)
    content = graph.SerializeToString()
    for n in (0, 3, 7):
        found = read(content, dims={"n": n})
        assert sum(gemm.macs for gemm in found.gemms) == macs_when_run(graph, n)
        assert not found.uncounted
    _, asked = onnx_graph.outline(File(content, "", 1, 1, {}))
    assert asked == {"n": None}
    with pytest.raises(InputError, match="needs a size for 'n', to tell which branch"):
        read(content)
    found = read(model(node("MatMul", "xw", "f"), *nodes).SerializeToString())
    assert found.uncounted and "needs a size for 'n'" in found.notes[0]


def test_a_million_like_trips_are_one_row():
    content = model(loop("five", "yes", STEP), values=VALUES | {"five": 10**6}).SerializeToString()
    assert [gemm.repeat for gemm in read(content).gemms] == [10**6, 1]


def test_a_loop_that_the_data_ends_counts_only_the_trip_that_is_sure():
    stop = node("ReduceMax", "t", "m", keepdims=0), node("Cast", "m", ["more"], to=TensorProto.BOOL)
    found = read(model(loop("five", "yes", STEP, *stop, go_on="more")).SerializeToString())
    assert [gemm.repeat for gemm in found.gemms] == [1]
    assert "trips of a loop" in found.uncounted[0]


def test_an_endless_loop_is_followed_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(_onnx_flow, "MAX_EXTRA_VISITS", 100)
    found = read(model(loop("endless", "yes", STEP)).SerializeToString())
    assert 5 < found.gemms[0].repeat < 100
    assert "trips of a loop" in found.uncounted[0]
