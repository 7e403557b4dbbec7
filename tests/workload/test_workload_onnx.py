import csv
import gzip
import math
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from majestic import InputError
from majestic.workload import Gemm, estimate, read
from majestic.workload.importers import File, onnx_graph, read_file

FOLDER = Path(__file__).parent / "files" / "onnx"
EXPECTED, NODES = (
    list(csv.DictReader((FOLDER / name).read_text().splitlines()))
    for name in ("expected.csv", "nodes.csv")
)
node = helper.make_node


def runtime(kind, inputs, outputs=("y",), **attributes):
    return node(kind, inputs, outputs, domain="com.microsoft", **attributes)


def weight(name, *dims, dtype=TensorProto.FLOAT16):
    return TensorProto(name=name, dims=dims, data_type=dtype, data_location="EXTERNAL")


def constant(name, value):
    return numpy_helper.from_array(np.array(value), name)


def graph(nodes, weights=(), functions=(), opset=18, **inputs):
    given = [helper.make_tensor_value_info(k, TensorProto.FLOAT16, v) for k, v in inputs.items()]
    body = helper.make_graph(nodes, "g", given, [], weights)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("mine", 1)]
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
    assert not [note for note in bill.attrs["notes"] if "not used" in note]
    assert not read(
        FOLDER / case["file"], tokens=dims.get("sequence", 9), batch=dims.get("batch", 1)
    ).uncounted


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


@pytest.mark.parametrize(
    ("name", "macs", "type_b"),
    [
        ("packed_gqa", 983_040, None),
        ("moe", 189_440, None),
        ("dequantise_then_cast", 16_384, "INT8"),
    ],
)
def test_onnx_runtimes_files_count_in_full(name, macs, type_b):
    found = read(FOLDER / f"{name}.onnx")
    assert sum(gemm.macs for gemm in found.gemms) == macs
    assert {gemm.type_b for gemm in found.gemms} == {type_b} and not found.uncounted


X, KV, PAST = [2, 5, 32], [2, 5, 16], [2, 2, 7, 8]
GROUPS = {"num_heads": 4, "kv_num_heads": 2}
CACHED = ["q", "k", "k", "past", "past"]
ATTENTIONS = {
    "cross": (runtime("MultiHeadAttention", "qkk", num_heads=4), {"k": [2, 9, 32]}, 9, 45, 4),
    "packed KV": (
        runtime("MultiHeadAttention", "qk", num_heads=4),
        {"k": [2, 9, 4, 2, 8]},
        9,
        45,
        4,
    ),
    "packed QKV": (
        runtime("MultiHeadAttention", "k", num_heads=4, unidirectional=1),
        *({"k": [2, 5, 4, 3, 8]}, 5, 15, 4),
    ),
    "cache": (runtime("GroupQueryAttention", CACHED, **GROUPS), {"k": KV, "past": PAST}, 12, 50, 2),
    "window": (
        runtime("GroupQueryAttention", CACHED, local_window_size=3, **GROUPS),
        *({"k": KV, "past": PAST}, 12, 15, 2),
    ),
    "roomy cache": (
        runtime("GroupQueryAttention", [*CACHED, "", "six"], **GROUPS),
        *({"k": KV, "past": PAST}, 6, 20, 2),
    ),
    "standard": (
        node("Attention", "qkk", "y", q_num_heads=4, kv_num_heads=2, is_causal=1),
        *({"k": [2, 9, 16]}, 9, 15, 2),
    ),
}


@pytest.mark.parametrize("case", ATTENTIONS)
def test_a_fused_attention_has_its_keys_and_its_mask(case):
    fused, inputs, keys, pairs, kv_heads = ATTENTIONS[case]
    nodes, weights = [fused, node("MatMul", "yw", "z")], [weight("w", 32, 3), constant("six", 6)]
    scores, values, after = read(graph(nodes, weights, opset=23, q=X, **inputs)).gemms
    assert (scores.op_kind, values.op_kind, scores.count) == ("scores", "values", 2 * kv_heads)
    assert scores.macs == values.macs == 2 * 5 * 32 * keys
    assert scores.unmasked_share == values.unmasked_share == pairs / (5 * keys)
    assert (after.m, after.type_a) == (10, "FP16")
    if "past" in inputs:
        assert (scores.b_holds, scores.b_new_share) == ("kv", 5 / keys)


def test_an_attention_with_weights_counts_its_projections():
    fused = runtime("Attention", "xw", num_heads=4, qkv_hidden_sizes=[16, 16, 48])
    weights = [weight("w", 32, 80), weight("o", 48, 3)]
    found = shapes(graph([fused, node("MatMul", "yo", "z")], weights, x=X))
    assert found == [(10, 32, 80, 1), (5, 4, 5, 8), (5, 5, 12, 8), (10, 48, 3, 1)]


def test_attention_that_is_spelled_out_reads_as_the_fused_node_does():
    def heads(name):
        return [
            node("Concat", [f"past_{name}", name], [f"{name}1"], axis=2),
            node("Unsqueeze", [f"{name}1", "two"], [f"{name}2"]),
            node("Expand", [f"{name}2", "copies"], [f"{name}3"]),
            node("Reshape", [f"{name}3", "all"], [f"{name}4"]),
        ]

    nodes = [
        *(*heads("k"), *heads("v"), node("Transpose", ["k4"], "t", perm=[0, 1, 3, 2])),
        *(node("MatMul", "qt", "s"), node("Add", "ms", "a"), node("Softmax", "a", "p")),
        node("MatMul", ["p", "v4"], "y"),
    ]
    sizes = [constant("two", [2]), constant("copies", [2, 1, 1]), constant("all", [2, 4, 12, 8])]
    new = dict.fromkeys("kv", (2, 2, 5, 8))
    spelled = graph(nodes, sizes, q=[2, 4, 5, 8], m=[5, 12], past_k=PAST, past_v=PAST, **new)
    fused = graph([ATTENTIONS["cache"][0]], q=X, k=KV, past=PAST)
    for ours, theirs in zip(read(spelled).gemms, read(fused).gemms, strict=True):
        assert ours.b_new_share == pytest.approx(theirs.b_new_share)
        assert replace(ours, name=theirs.name, b_new_share=theirs.b_new_share) == theirs


def test_a_mask_that_is_built_outside_a_fused_node_is_read():
    nodes = [node("Trilu", "m", "t", upper=0), node("Attention", "qqqt", "y")]
    gemms = read(graph(nodes, opset=23, q=[1, 2, 4, 8], m=[4, 4])).gemms
    assert [(gemm.unmasked_share, gemm.b_holds) for gemm in gemms] == [(10 / 16, "kv")] * 2


def test_only_a_softmax_makes_two_products_an_attention():
    def kinds(between):
        nodes = [node("MatMul", "xx", "s"), node(between, "s", "p"), node("MatMul", "px", "y")]
        return [(g.op_kind, g.unmasked_share) for g in read(graph(nodes, x=[2, 4, 4])).gemms]

    assert kinds("Softmax") == [("scores", 1), ("values", 1)]
    assert kinds("Tanh") == [("gemm", 1)] * 2


@pytest.mark.parametrize(
    ("attributes", "bits", "dtype"),
    [({}, 4, "INT4"), ({"expert_weight_bits": 8}, 8, "INT8"), ({"quant_type": "fp4"}, 4, "MXFP4")],
)
def test_quantised_experts_are_unpacked_and_all_held(attributes, bits, dtype):
    mixture = runtime("QMoE", ["x", "x", "up", "", "", "down"], k=4, **attributes)
    weights = [weight("up", 64, 96, 32 * bits // 8), weight("down", 64, 32, 48 * bits // 8)]
    gemms = read(graph([mixture], weights, x=[1, 32])).gemms
    assert [(g.m, g.k, g.n, g.count) for g in gemms] == [(1, 32, 96, 4), (1, 48, 32, 4)]
    assert {(g.op_kind, g.b_matrices, g.type_b) for g in gemms} == {("expert", 64, dtype)}


DEQUANTISED = [node("DequantizeLinear", "ws", "b")]
WIDENED = node("Cast", "w", "c", to=TensorProto.FLOAT16)


@pytest.mark.parametrize(
    ("stored", "nodes", "dtype"),
    [
        ("FLOAT4E2M1", DEQUANTISED, "NVFP4"),
        ("FLOAT4E2M1", [node("DequantizeLinear", "ws", "b", block_size=32)], "MXFP4"),
        ("INT2", DEQUANTISED, "INT4"),
        ("INT8", [WIDENED, node("Mul", "sc", "b")], "INT8"),
        ("FLOAT8E4M3FN", [WIDENED, node("Transpose", "c", "b")], "FP8"),
        ("FLOAT", [WIDENED, node("Identity", "c", "b")], "FP16"),
    ],
)
@pytest.mark.parametrize("operands", ["xb", "bx"])
def test_weights_keep_their_stored_type_on_either_side(stored, nodes, dtype, operands):
    weights = [weight("w", 32, 32, dtype=getattr(TensorProto, stored)), weight("s")]
    x = [5, 32] if operands == "xb" else [32, 5]
    found = read(graph([*nodes, node("MatMul", operands, "y")], weights, opset=25, x=x))
    assert found.gemms == (Gemm("y", 5, 32, 32, 1, 1, "FP16", dtype),)
    assert ("no INT2" in str(found.notes)) == (stored == "INT2")


def test_weights_that_are_used_again_are_held_once():
    nodes = [node("MatMul", "xw", "a"), node("Transpose", "w", "t"), node("MatMul", "at", "b")]
    shared, own = read(
        graph([*nodes, node("MatMul", "bv", "c")], [weight(n, 8, 8) for n in "wv"], x=[3, 8])
    ).gemms
    assert (shared.repeat, shared.b_matrices, own.repeat) == (2, 1, 1)
    nodes = [node("MatMul", "xw", "a"), node("MatMul", "yw", "b")]
    unlike = read(graph(nodes, [weight("w", 8, 8)], x=[3, 8], y=[5, 8])).gemms
    assert [gemm.b_matrices for gemm in unlike] == [0.5, 0.5]
    recurrences = [g for g in read(FOLDER / "lstm.onnx").gemms if g.name.endswith("recurrence")]
    assert recurrences and all(g.repeat > 1 and g.b_matrices == g.count for g in recurrences)


def test_a_merged_decoder_takes_the_branch_that_its_past_implies():
    def branch(operand):
        end = helper.make_empty_tensor_value_info(f"{operand}w")
        return helper.make_graph([node("MatMul", [operand, "w"], [end.name])], operand, [], [end])

    choice = node("If", ["use_cache_branch"], "y", then_branch=branch("p"), else_branch=branch("x"))
    inputs = {"x": ["sequence_length", 8], "p": ["past_sequence_length + 1", 8]}
    content = graph(
        [choice, node("MatMul", "yw", "z")], [weight("w", 8, 8)], use_cache_branch=[1], **inputs
    )
    for dims, rows in [({}, 33), ({"past_sequence_length": 0}, 3), ({"use_cache_branch": 0}, 3)]:
        (gemm,) = read(content, tokens=3, dims={"past_sequence_length": 30} | dims).gemms
        assert (gemm.m, gemm.repeat) == (rows, 2)
    with pytest.raises(InputError, match="needs a size for 'some_other_input'"):
        read(
            content.replace(b"use_cache_branch", b"some_other_input"),
            dims={"past_sequence_length": 1},
        )


def test_a_length_that_depends_on_the_data_is_asked_for_by_name():
    path = FOLDER / "data_length.onnx"
    with pytest.raises(InputError, match=r"needs a size for 'r\[0\]', which depends on the data"):
        read(path)
    file, sizes = onnx_graph.outline(File(path.read_bytes(), "", 1, 1, {}))
    assert sizes == {"r[0]": None}
    assert sum(g.macs for g in read_file(file._replace(dims={"r[0]": 400})).gemms) == 1_654_784
    with pytest.raises(InputError, match=r"no symbolic size 'e\[0\]'. It has 'r\[0\]'"):
        read(path, dims={"e[0]": 400})


def test_a_length_that_no_product_needs_is_not_asked_for():
    nodes = [node("NonZero", "x", "i"), node("Transpose", "i", "t"), node("ScatterND", "xtx", "s")]
    assert shapes(graph([*nodes, node("MatMul", "sx", "y")], x=[9, 9])) == [(9, 9, 9, 1)]


LOOP_BODY = helper.make_graph([node("MatMul", ["x", "x"], ["inner"], "odd")], "body", [], [])


@pytest.mark.parametrize(
    "nodes",
    [
        [node("Mystery", ["x"], ["y"], "odd", domain="mine")],
        [node("LongformerAttention", ["x", "x"], ["y"], "odd", domain="com.microsoft")],
        [node("Einsum", ["x", "x", "x"], ["y"], "odd", equation="ij,jk,kl->il")],
        [node("MatMul", ["x", "nowhere"], ["y"], "odd")],
        [node("Loop", ["", ""], ["y"], body=LOOP_BODY)],
    ],
)
def test_a_node_that_cannot_be_counted_is_named(nodes):
    found = read(graph([node("MatMul", ["x", "x"], ["z"]), *nodes], x=[2, 2]))
    assert len(found.gemms) == 1
    assert "'odd'" in found.uncounted[0] and "odd" not in str(found.notes)
    with pytest.raises(InputError, match=r"no multiplying node that can be counted, only .*'odd'"):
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


@pytest.mark.parametrize("zero", [TensorProto.INT8, TensorProto.UINT8])
def test_shapes_pass_through_onnx_runtimes_quantised_concat_and_where(zero):
    scale = "s", "z"
    nodes = [
        runtime("QLinearConcat", [*scale, "x", *scale, "more", *scale], ["joined"], axis=-2),
        runtime("QLinearWhere", ["mask", "joined", *scale, "s", *scale, *scale], ["picked"]),
        node("DequantizeLinear", ["picked", *scale], ["wide"]),
        node("MatMul", ["wide", "w"], ["y"]),
    ]
    stored = [
        weight("w", 8, 6, dtype=TensorProto.FLOAT),
        weight("s", dtype=TensorProto.FLOAT),
        weight("z", dtype=zero),
        weight("mask", 1, dtype=TensorProto.BOOL),
    ]
    content = graph(nodes, stored, x=[2, 3, 8], more=[2, 4, 8])
    assert shapes(content) == [(14, 8, 6, 1)] and not read(content).uncounted


@pytest.mark.parametrize(
    "how", [{"domain": "com.microsoft.nchwc"}, {"domain": "com.microsoft", "channels_last": 1}]
)
def test_a_layout_for_one_processor_is_refused_with_advice(how):
    nodes = [node("Conv", ["x", "w"], ["y"], **how)]
    with pytest.raises(InputError, match="file from before ONNX Runtime's layout optimisation"):
        read(graph(nodes, [weight("w", 8, 8, 1, 1)], x=[1, 8, 8, 8]))


def test_experts_that_the_data_picks_are_weights_and_all_held():
    nodes = [
        node("ArgMax", ["x"], ["best"], axis=2, keepdims=0),
        node("Gather", ["experts", "best"], ["picked"]),
        node("Squeeze", ["picked", "axis"], ["b"]),
        node("MatMul", ["x", "b"], ["y"]),
    ]
    stored = [weight("experts", 16, 8, 6), constant("axis", [1])]
    (gemm,) = read(graph(nodes, stored, x=[2, 1, 8])).gemms
    assert (gemm.b_holds, gemm.count, gemm.b_matrices) == ("weights", 2, 16)
