import csv
import gzip
import math
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from majestic import InputError
from majestic.workload import estimate, read

FOLDER = Path(__file__).parent / "files" / "onnx"
EXPECTED, NODES = (
    list(csv.DictReader((FOLDER / name).read_text().splitlines()))
    for name in ("expected.csv", "nodes.csv")
)
node = helper.make_node


def graph(nodes, weights=(), functions=(), **inputs):
    given = [helper.make_tensor_value_info(k, TensorProto.FLOAT16, v) for k, v in inputs.items()]
    body = helper.make_graph(nodes, "g", given, [], weights)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("mine", 1)]
    return helper.make_model(body, opset_imports=opsets, functions=functions).SerializeToString()


def shapes(content, **sizes):
    return [(g.m, g.k, g.n, g.count) for g in read(content, **sizes).gemms]


@pytest.mark.parametrize("case", EXPECTED, ids=lambda case: f"{case['file']} {case['dims']}")
def test_macs_equal_pytorchs_node_by_node(case):
    dims = {k: int(v) for k, _, v in (d.partition("=") for d in case["dims"].split(";")) if k}
    bill = estimate(
        FOLDER / case["file"], batch=dims.get("batch", 1), tokens=dims.get("sequence", 9)
    )
    found = Counter()
    for name, macs in zip(bill["name"], bill.macs, strict=True):
        found[name.removesuffix(" input").removesuffix(" recurrence")] += macs
    nodes = [n for n in NODES if (n["file"], n["dims"]) == (case["file"], case["dims"])]
    assert found == {n["node"]: int(n["macs"]) for n in nodes if int(n["macs"])}
    assert bill.macs.sum() == int(case["total_macs"])
    assert not [note for note in bill.attrs["notes"] if "not counted" in note or "not used" in note]


def test_quantised_nodes_keep_their_types():
    types = {gemm.type_b for gemm in read(FOLDER / "quantised.onnx").gemms}
    assert {"INT8", "INT4"} <= types


@given(st.lists(st.sampled_from(["a", "b", "ab", ""]), max_size=3), *[st.integers(1, 5)] * 3)
def test_matmul_broadcasts_as_numpy_does(owners, m, k, n):
    a, b = ([2 + i if side in own else 1 for i, own in enumerate(owners)] for side in "ab")
    a, b = [*a, m, k], [*b, k, n]
    (gemm,) = read(graph([node("MatMul", ["a", "b"], ["c"])], a=a, b=b)).gemms
    assert gemm.macs == (np.ones(a) @ np.ones(b)).sum()


def test_other_symbolic_sizes_are_asked_for_by_name():
    weights = [numpy_helper.from_array(np.zeros((8, 3, 3, 3), np.float16), "w")]
    content = graph([node("Conv", ["x", "w"], ["y"])], weights, x=["N", 3, "height", None])
    with pytest.raises(InputError, match=r"needs a size for 'height', 'x\[3\]'"):
        read(content)
    assert shapes(content, batch=2, dims={"height": 12, "x[3]": 7}) == [(2 * 10 * 5, 27, 8, 1)]
    with pytest.raises(InputError, match="no symbolic size 'hieght'"):
        read(content, dims={"hieght": 12})


def test_sizes_that_the_graph_cannot_run_with_are_refused():
    target = [numpy_helper.from_array(np.array([20, 4]), "target")]
    nodes = [node("Reshape", ["x", "target"], ["y"], "flat"), node("MatMul", ["y", "w"], ["z"])]
    content = graph(nodes, target, x=[1, "sequence", 4], w=[4, 5])
    assert shapes(content, tokens=20) == [(20, 4, 5, 1)]
    with pytest.raises(InputError, match="cannot run with these sizes: 'flat'"):
        read(content, tokens=21)


def test_onnx_runtimes_fused_matmul_moves_its_axes():
    moves = {"transBatchA": 1, "transB": 1, "domain": "com.microsoft"}
    nodes = [node("FusedMatMul", ["a", "b"], ["c"], **moves), node("MatMul", ["c", "w"], ["d"])]
    content = graph(nodes, a=[5, 2, 7], b=[2, 3, 7], w=[3, 4])
    assert shapes(content) == [(5, 7, 3, 2), (10, 3, 4, 1)]


def test_a_function_counts_at_each_call():
    body = [node("MatMul", ["p", "p"], ["q"])]
    square = helper.make_function("mine", "F", ["p"], ["q"], body, [helper.make_opsetid("", 18)])
    nodes = [node("F", ["x"], ["y"], domain="mine"), node("F", ["y"], ["z"], domain="mine")]
    assert shapes(graph(nodes, functions=[square], x=[6, 6])) == [(6, 6, 6, 1)] * 2


LOOP_BODY = helper.make_graph([node("MatMul", ["x", "x"], ["inner"], "odd")], "body", [], [])


@pytest.mark.parametrize(
    "nodes",
    [
        [node("Mystery", ["x"], ["y"], "odd", domain="mine")],
        [node("Attention", ["x", "x"], ["y"], "odd", domain="com.microsoft")],
        [node("Einsum", ["x", "x", "x"], ["y"], "odd", equation="ij,jk,kl->il")],
        [node("NonZero", ["x"], ["i"]), node("MatMul", ["x", "i"], ["y"], "odd")],
        [node("Loop", ["", ""], ["y"], body=LOOP_BODY)],
    ],
)
def test_a_node_that_cannot_be_counted_is_named(nodes):
    found = read(graph([node("MatMul", ["x", "x"], ["z"]), *nodes], x=[2, 2]))
    assert len(found.gemms) == 1
    assert found.notes[0].startswith("Warning") and "'odd'" in found.notes[0]
    with pytest.raises(InputError, match=r"no multiplying node that can be counted: .*'odd'"):
        read(graph(nodes, x=[2, 2]))


def test_external_data_is_never_opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("target.bin").write_bytes(np.array([4, 4]).tobytes())
    target = TensorProto(name="t", dims=[2], data_type=TensorProto.INT64, data_location="EXTERNAL")
    target.external_data.add(key="location", value="target.bin")
    nodes = [node("Reshape", ["x", "t"], ["y"]), node("MatMul", ["y", "y"], ["z"])]
    Path("m.onnx").write_bytes(graph(nodes, [target], x=[16]))
    with pytest.raises(InputError, match="shapes are not known"):
        read("m.onnx")


def test_a_vast_constant_is_never_built():
    side = [numpy_helper.from_array(np.array([10**6, 10**6]), "side")]
    nodes = [node("ConstantOfShape", ["side"], ["y"]), node("MatMul", ["y", "y"], ["z"])]
    assert math.prod(shapes(graph(nodes, side))[0]) == 10**18


def test_a_damaged_file_is_read_or_refused():
    content, chance, refused = (FOLDER / "quantised.onnx").read_bytes(), random.Random(0), 0
    assert read(gzip.compress(content)) == read(content)
    for _ in range(300):
        damaged = bytearray(content)
        for _ in range(3):
            damaged[chance.randrange(len(content))] = chance.randrange(256)
        try:
            read(bytes(damaged))
        except InputError:
            refused += 1
    assert 0 < refused < 300
    with pytest.raises(InputError, match="damaged or cut short"):
        read(content[:1000])
