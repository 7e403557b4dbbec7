import csv
import gzip
import json
import math
import os
import threading
from pathlib import Path

import pytest

from majestic import InputError
from majestic.core import files
from majestic.workload import Gemm, estimate, read
from majestic.workload.importers import File, read_file

FOLDER = Path(__file__).parent / "files" / "traces"
REPORT = (
    "name,param: M,param: N,param: K,param: dtype_A_B,param: B,TFLOPS/s_mean,"
    "Kernel Time (µs)_mean,Kernel Time (µs)_sum,name_count,UID_first\n"
    "aten::addmm,141,512,256,\"('c10::BFloat16', 'c10::BFloat16')\",1,12.7,5.5,93.5,17,3\n"
    "aten::bmm,64,32,16,\"('c10::Half', 'c10::Half')\",8,2.5,2.0,4.0,2,9\n"
)


def op(name, ts, dur, *dims, tid=1, types=None, values=()):
    args = {"Input Dims": dims, "Input type": types or ["c10::BFloat16"] * len(dims)}
    args["Concrete Inputs"] = [str(dict(values).get(place, "")) for place in range(24)]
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
    assert not found.uncounted


@pytest.mark.parametrize(
    ("name", "macs", "type_b"),
    [
        ("cnn_training", 35_835_648, None),
        ("transposed_training", 1_052_352, None),
        ("attention_training", 29_360_128, None),
        ("autocast_training", 1_728, "BF16"),
        ("causal", 153_600, None),
        ("lstm", 6_681_600, None),
        ("lstm_packed", 23_296, None),
        ("lstm_projected", 53_760, None),
        ("gru_training", 176_832, None),
        ("int8_weights", 1_572_864, "INT8"),
        ("int4_weights", 40_960, "INT4"),
        ("fp4", 268_435_456, "NVFP4"),
        ("grouped", 2_097_152, "BF16"),
        ("grouped_along_k", 24_576, "BF16"),
        ("grouped_on_the_left", 49_152, "BF16"),
        ("vectors", 396, None),
    ],
)
def test_every_kind_of_operator_counts_as_its_plain_form_does(name, macs, type_b):
    found = read(FOLDER / f"{name}.json.gz")
    assert sum(gemm.macs for gemm in found.gemms) == macs
    assert {gemm.type_b for gemm in found.gemms} == {type_b}
    assert not found.uncounted


def test_fp4s_scales_tell_its_kind():
    types = ["c10::Float4_e2m1fn_x2"] * 2 + ["c10::Float8_e8m0fnu"] * 2
    mx = op("aten::_scaled_mm", 0, 1, [4, 32], [32, 16], [8], [32], types=types)
    nv = op("aten::_scaled_mm_v2", 2, 1, [4, 32], [32, 16], types=types, values={3: [2]})
    assert [(g.k, g.type_b) for g in read(recorded(mx, nv)).gemms] == [(64, "MXFP4"), (64, "NVFP4")]


def test_a_cudnn_layers_backward_pass_is_twice_its_forward_pass():
    x, weights = [3, 7, 12], [[64, 12], [64, 16], [64], [64]]
    forward = op("aten::lstm", 0, 1, x, [], weights, values={8: True})
    backward = op("aten::_cudnn_rnn_backward", 2, 1, x, weights, values={14: True, 21: [True] * 4})
    gemms = read(recorded(forward, backward)).gemms
    assert (gemms[1].m, gemms[1].repeat, gemms[1].b_matrices) == (3, 7, 1)
    assert sum(gemm.macs for gemm in gemms) == 3 * (7 * 3 * 64 * (12 + 16))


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
        Gemm("baddbmm 4×8×16", 4, 8, 16, 3, 1, "BF16", "BF16"),
    )
    assert (found.origin, found.device) == ("trace", "GPU X")
    assert found.uncounted == ("the GPU kernels 'sm90_gemm' × 2",)


def test_a_fused_attention_counts_once_and_shares_its_time():
    q, kv = [2, 8, 10, 16], [2, 2, 30, 16]
    names = ["scaled_dot_product_attention", "_scaled_dot_product_flash_attention"]
    calls = [op(f"aten::{name}", i, 20 - 2 * i, q, kv, kv) for i, name in enumerate(names)]
    inner = op("aten::_flash_attention_forward", 3, 9, [2, 10, 8, 16], *[[2, 30, 2, 16]] * 2)
    for events in ([*calls, inner], [inner]):
        bill = estimate(recorded(*events, *kernel(4, 6)))
        assert list(bill.macs) == [2 * 8 * 10 * 30 * 16] * 2
        assert list(bill.measured_ns) == [3000, 3000]


@pytest.mark.parametrize(
    ("name", "values", "pairs"),
    [
        ("aten::_flash_attention_forward", {}, 4 * 6),
        ("aten::_flash_attention_forward", {8: True}, 3 + 4 + 5 + 6),
        ("aten::_flash_attention_forward", {8: True, 11: 1}, 4 * 2),
        ("flash_attn::_flash_attn_forward", {5: False, 6: 1, 7: 1}, 3 + 3 + 3 + 2),
        ("aten::_efficient_attention_forward", {9: 1}, 1 + 2 + 3 + 4),
        ("aten::_efficient_attention_forward", {9: 2}, 3 + 4 + 5 + 6),
    ],
)
def test_masks_and_windows_leave_their_share(name, values, pairs):
    q, kv = [1, 4, 8, 16], [1, 6, 2, 16]
    gemms = read(recorded(op(name, 0, 1, q, kv, kv, values=values))).gemms
    assert [(g.op_kind, g.b_holds, g.m, g.count) for g in gemms] == [
        (half, "kv", 16, 2) for half in ("scores", "values")
    ]
    assert {(g.unmasked_share, g.b_new_share) for g in gemms} == {(pairs / 24, 4 / 6)}


def test_a_mixture_counts_where_its_weights_show_and_is_named_where_not():
    x = [5, 64]
    outer = op("vllm::moe_forward", 0, 9, x, [5, 32]), op("aten::mm", 1, 1, x, [64, 32])
    assert read(recorded(*outer)).uncounted == ("the calls of 'vllm::moe_forward' × 1",)
    inner = op("vllm::fused_experts", 3, 5, x, [32, 96, 64], [32, 64, 48], [5, 4], [5, 4])
    found = read(recorded(*outer, inner))
    assert [(g.op_kind, g.macs, g.b_matrices) for g in found.gemms[1:]] == [
        ("expert", 5 * 4 * 64 * n, 32) for n in (96, 48)
    ]
    assert 4 < found.gemms[1].count < 20 and not found.uncounted


def test_calls_that_are_not_counted_are_named_even_beside_one_that_is():
    graph = {
        "ph": "X",
        "cat": "cuda_runtime",
        "name": "cudaGraphLaunch",
        "args": {"correlation": 1},
    }
    found = read(
        recorded(
            *(op("MyAttention", 0, 20), op("aten::mm", 1, 5, [1, 2], [2, 3])),
            *(op("_C::marlin_gemm", 9, 5), *kernel(10, 1), op("aten::upsample_linear1d", 30, 1)),
            graph,
        )
    )
    assert found.uncounted == ("the work inside CUDA graphs", "the calls of '_C::marlin_gemm' × 1")
    assert not found.notes


LAYER = [(64, 192), (64, 64), (64, 256), (256, 64)]
HEAD = [(64, 1000)]


def run(rows, shapes, *, first=None):
    """A pass for each number of rows. `first` gives an event that starts each."""
    events = []
    for step, m in enumerate(rows):
        events += [first(step, 1000 * step)] if first else []
        events += [
            op("aten::mm", 1000 * step + 2 * place + 2, 1, [m, k], [k, n])
            for place, (k, n) in enumerate(shapes)
        ]
    return events


def held(gemms, b_holds="weights"):
    rows = (g for g in gemms if g.b_holds == b_holds)
    return sum((g.b_matrices or g.count * g.repeat) * g.k * g.n for g in rows)


def mark(step, ts):
    return {"ph": "X", "cat": "user_annotation", "name": f"ProfilerStep#{step}", "ts": ts}


def look_up(step, ts):
    return op("aten::embedding", ts, 1, [1000, 64], [1, 8])


@pytest.mark.parametrize(
    ("shapes", "first"),
    [(LAYER * 3, mark), (LAYER * 3, look_up), (LAYER * 3 + HEAD, None), (LAYER + HEAD, None)],
)
def test_weights_count_once_over_the_steps(shapes, first):
    found = read(recorded(*run([8] * 16, shapes, first=first)))
    assert held(found.gemms) == sum(k * n for k, n in shapes)
    assert sum(gemm.macs for gemm in found.gemms) == 16 * 8 * held(found.gemms)
    assert "16 passes" in found.notes[0]


def test_a_trace_may_start_and_stop_in_the_middle_of_a_step():
    shapes = LAYER * 6 + HEAD
    gemms = read(recorded(*run([8, 3, 5, 8], shapes)[9:-7])).gemms
    assert held(gemms) == pytest.approx(sum(k * n for k, n in shapes))


def test_like_layers_are_never_taken_for_steps():
    found = read(recorded(*run([8], LAYER * 12)))
    assert held(found.gemms) == 12 * sum(k * n for k, n in LAYER)
    assert "read as one step" in found.notes[0]


ATTENTION = [(64, 96), (64, 64)]
ROUTER = [(64, 8)]


@pytest.mark.parametrize(
    "layer",
    [
        ATTENTION + ROUTER,
        [(64, 64), (64, 16), (64, 16), (64, 64), *ROUTER],
        [*ATTENTION, (64, 256)],  # Its last GEMM is one that cannot be counted.
        [*ATTENTION, (64, 256), (128, 64), *ROUTER],  # With a shared expert.
        LAYER + ATTENTION + ROUTER,  # Dense and sparse layers in turn.
        *(LAYER[start:] + LAYER[:start] for start in (1, 2, 3)),
        [(128, 64), *ATTENTION, (64, 256)],
    ],
)
def test_one_step_with_no_embedding_or_head_holds_every_layer(layer):
    assert held(read(recorded(*run([8], layer * 6))).gemms) == 6 * sum(k * n for k, n in layer)


@pytest.mark.parametrize(
    "model", [[(64, 64), (64, 32), (32, 10)], LAYER * 2 + ROUTER, [(80, 64), *LAYER, *ROUTER]]
)
def test_a_sequence_that_cannot_be_a_layer_is_a_pass(model):
    assert held(read(recorded(*run([8] * 5, model))).gemms) == sum(k * n for k, n in model)


def test_a_prefill_and_its_decoding_share_weights_and_a_cache():
    events = run([8, 1, 2, 1], LAYER * 20 + HEAD, first=look_up)
    for step, queries in enumerate([8, 1, 1, 1]):
        q, kv = [1, 4, queries, 16], [1, 4, 8 + step, 16]
        name = "aten::_scaled_dot_product_flash_attention"
        starts = range(1000 * step + 500, 1000 * step + 520)
        events += [op(name, ts, 1, q, kv, kv, values={4: True}) for ts in starts]
    gemms = read(recorded(*events)).gemms
    assert held(gemms) == pytest.approx(sum(k * n for k, n in LAYER * 20 + HEAD))
    assert held(gemms, "kv") == pytest.approx(20 * 2 * 4 * 11 * 16)


def test_a_backward_pass_brings_no_weights():
    backward = op("autograd::engine::evaluate_function: MmBackward0", 100, 99, tid=2)
    gradients = [
        op("aten::mm", 101 + 2 * place, 1, *dims, tid=2)
        for place, dims in enumerate([([8, 32], [32, 64]), ([64, 8], [8, 32])] * 3)
    ]
    gemms = read(recorded(*run([8], [(64, 32)] * 3), backward, *gradients)).gemms
    assert [gemm.b_holds for gemm in gemms] == ["weights", "weights", "activations"]
    assert held(gemms) == 3 * 64 * 32


def in_turn(*calls, start=0):
    return [op(f"aten::{name}", start + 2 * i, 1, *dims) for i, (name, *dims) in enumerate(calls)]


def test_batched_experts_are_held_and_read_from_memory():
    experts = ("bmm", [16, 1, 4096], [16, 4096, 8192]), ("bmm", [16, 1, 8192], [16, 8192, 4096])
    router = ("mm", [1, 4096], [4096, 16]), ("softmax", [1, 16])
    found = read(recorded(*in_turn(*[*router, *experts] * 20)))
    assert held(found.gemms) == 20 * 16 * 4096 * (1 + 2 * 8192)
    assert "100% of the weights are assumed: 'bmm 1×4096×8192'" in found.notes[-1]
    bill = estimate(found, allow_split=True, aius=1, memory_gbps=1000)
    assert bill.total_ns.sum() > (2 * held(found.gemms) - 2**30) / 1000


@pytest.mark.parametrize(("queries", "b_holds"), [(1, "kv"), (30, "kv"), (100, "activations")])
def test_attention_that_is_spelled_out_reads_as_the_fused_call_does(queries, b_holds):
    q, kv = [2, 8, queries, 16], [2, 2, 100, 16]
    copies = op("aten::expand", -1, 1, [2, 2, 1, 100, 16], values={1: [2, 2, 4, 100, 16]})
    calls = in_turn(
        ("bmm", [16, queries, 16], [16, 16, 100]),
        ("_softmax", [2, 8, queries, 100]),
        ("bmm", [16, queries, 100], [16, 100, 16]),
    )
    found = read(recorded(copies, *calls))
    fused = read(recorded(op("aten::_scaled_dot_product_flash_attention", 0, 1, q, kv, kv)))
    assert found.gemms == fused.gemms and not found.notes
    assert held(found.gemms, b_holds) == 2 * math.prod(kv)


def test_products_of_activations_bring_no_weights_where_the_trace_shows_it():
    square, wide = [4, 8, 8], [4, 8, 16]
    attention = ("bmm", wide, [4, 16, 8]), ("softmax", square), ("bmm", square, wide)
    rotary = "bmm", [1, 32, 1], [1, 1, 8]
    backward = op("autograd::engine::evaluate_function: BmmBackward0", 100, 99)
    gradients = in_turn(attention[0], attention[2], ("bmm", [4, 16, 8], square), start=101)
    forward = in_turn(rotary, ("mm", [32, 64], [64, 48]), *attention)
    found = read(recorded(*forward, backward, *gradients))
    assert held(found.gemms) == 64 * 48 and not found.notes


def test_a_batched_product_that_changes_shape_does_not_make_a_step_another_model():
    changing = [op("aten::bmm", 1000 * i + 500, 1, [2, 4, 4], [2, 4, 2 + i]) for i in range(3)]
    found = read(recorded(*run([8, 1, 1], LAYER, first=look_up), *changing))
    assert held(found.gemms) == pytest.approx(sum(k * n for k, n in LAYER), rel=0.01)
    assert not any(note.startswith("Warning") for note in found.notes)


@pytest.mark.parametrize(
    ("inner", "samples"),
    [
        ([("mm", [20, 8], [8, 6])], 5),
        ([("bmm", [5, 4, 8], [5, 8, 6])], 5),
        ([("addmm", [6], [4, 8], [8, 6])] * 5, 5),  # A loop, where vmap has no rule.
        ([("mv", [6, 8], [8])] * 4, 1),  # Parts of the outer call.
    ],
)
def test_vmap_counts_every_sample(inner, samples):
    outer = op("aten::addmm", 0, 99, [6], [4, 8], [8, 6])
    gemms = read(recorded(outer, *in_turn(*inner, start=1))).gemms
    assert sum(gemm.macs for gemm in gemms) == samples * 4 * 8 * 6


def test_convolutions_that_torchscript_hides_are_named():
    (phrase,) = read(recorded(*in_turn(("to_mkldnn", [1] * 4), ("mm", [1, 2], [2, 3])))).uncounted
    assert "convolutions that TorchScript" in phrase


def test_a_report_holds_the_b_of_batched_products_other_than_self_attentions():
    rows = "aten::bmm,50,50,16,8\naten::bmm,50,16,50,8\naten::bmm,2,64,32,8\naten::bmm,2,32,64,8"
    found = read(f"name,param: M,param: N,param: K,param: B\n{rows}".encode())
    assert [g.b_holds for g in found.gemms] == ["activations"] * 2 + ["weights"] * 2
    assert "weights are assumed: 'bmm 2×32×64'" in found.notes[-1]


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("cnn_training", 64 * 3 * 9 + 64 * 64 * 9 + 64 * 10),
        ("gru_training", 48 * (12 + 16 + 16 + 16)),
        ("lstm_packed", 64 * (12 + 16)),
    ],
)
def test_a_real_trace_holds_its_models_weights(name, weights):
    assert held(read(FOLDER / f"{name}.json.gz").gemms) == pytest.approx(weights)


def test_odd_but_real_events_change_nothing():
    product = op("aten::mm", 0, 5, [1, 2], [2, 3])
    odd = [
        op("aten::add", 9, 1) | {"args": "text"},
        kernel(20, 1)[1] | {"args": "text", "name": "copy BYTES"},
        {"ph": "i", "args": {"Addr": 2**64 - 1}},
        {},
    ]
    clean = read(recorded(product))
    assert read(b"\xef\xbb\xbf" + recorded(product, *odd).replace(b"BYTES", b"\xff")) == clean
    assert read(json.dumps([product]).encode()).gemms == clean.gemms
    unknown = op("aten::bmm", 9, 1) | {"args": "text"}
    assert read(recorded(product, unknown)).uncounted == ("the calls of 'aten::bmm' × 1",)


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_numbers_that_only_python_writes_change_nothing(monkeypatch, value):
    calls = op("aten::mm", 0, 5, [1, 2], [2, 3]), op("my::NaN_InfinityGemm", 9, 1)
    odd = {"ph": "X", "name": "step", "args": {"loss": value, "norms": [value, value]}}
    clean = read(recorded(*calls))
    assert "NaN_InfinityGemm" in clean.uncounted[0]
    assert read(json.dumps([*calls, odd], indent=1).encode()).gemms == clean.gemms
    monkeypatch.setattr(files, "_CHUNK_BYTES", 7)
    for shift in range(7):  # So that a chunk ends at each letter.
        assert read(recorded(*calls, {"pad": " " * shift}, odd)) == clean


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_trace_may_come_through_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    content = (FOLDER / "cnn.json.gz").read_bytes()
    threading.Thread(target=pipe.write_bytes, args=(content,), daemon=True).start()
    assert read(pipe) == read(content)


def test_reading_stops_when_its_progress_raises():
    def leave(done, total):
        if done > total / 4:
            raise InterruptedError(done / total)

    content = recorded(*[op("aten::mm", 0, 5, [1, 2], [2, 3])] * 5000)
    with pytest.raises(InterruptedError, match=r"^0\.[234]"):
        read_file(File(content, "", 1, 1, {}, leave))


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


def test_a_kernel_report_brings_its_times():
    found = read(REPORT.encode())
    assert found.origin == "report"
    assert found.gemms == (
        Gemm("addmm 141×256×512", 141, 256, 512, 1, 17, "BF16", "BF16", measured_ns=93_500),
        Gemm("bmm 64×16×32", 64, 16, 32, 8, 2, "FP16", "FP16", "weights", 4000),
    )


def test_real_reports_and_their_trace_agree(reference):
    folder = reference / "kernel_reports"
    for row in csv.DictReader((folder / "SOURCES.csv").read_text().splitlines()):
        gemms = [g for g in read(folder / row["file"]).gemms if "attention" not in g.name]
        assert sum(g.macs for g in gemms) == int(row["gemm_macs"])
        measured_us = sum(g.measured_ns for g in gemms) / 1e3
        assert measured_us == pytest.approx(float(row["gemm_kernel_us"]), abs=0.01)
