"""Traces of serving engines: their own GEMMs, kernels outside operators, and CUDA graphs."""

import gzip
import json
from itertools import count

import pytest

from majestic import InputError
from majestic.workload import read
from majestic.workload.importers import _trace_graphs
from tests.features.workload.test_controls import uploaded, uploaded_together
from tests.shell.driver import headline, warnings
from tests.shell.test_commands import as_json
from tests.workload.test_workload_traces import HEAD, LAYER, held, op, recorded

HALF, FP8, WORDS, BYTES = "c10::Half", "c10::Float8_e4m3fn", "int", "unsigned char"
M, K, N = 4, 256, 384
X, SCALE = ([M, K], HALF), ([M, 1], "float")
NONE = [], ""
# vLLM's ids of uint4b8, uint8b128, float8_e4m3fn and float4_e2m1f.
UINT4, UINT8, E4M3, E2M1 = 1125899907892224, 1125899923621888, 2814749767172868, 562949953487106


def call(name, *inputs, type_id=""):
    dims, types = zip(*inputs, strict=True)
    return op(name, 0, 9, *dims, types=types, values={len(inputs): type_id})


def marlin(bits, scales=HALF, *, type_id):
    inputs = X, NONE, ([K // 16, N * bits // 2], WORDS), ([N], HALF), ([2, N], scales)
    return call("_C::marlin_gemm", *inputs, ([108], WORDS), type_id=type_id)


# The inputs are in the order of the schemas in vLLM 0.11 and 0.36, SGLang 1.0 and AITER 0.1.7.
PRODUCTS = [
    (marlin(4, type_id=UINT4), "FP16", "INT4"),
    (marlin(8, type_id=UINT8), "FP16", "INT8"),
    (marlin(8, type_id=E4M3), "FP16", "FP8"),
    (marlin(4, FP8, type_id=E2M1), "FP16", "NVFP4"),
    (marlin(4, "c10::Float8_e8m0fnu", type_id=E2M1), "FP16", "MXFP4"),
    (call("_C::awq_gemm", X, ([K, N // 8], WORDS), ([2, N], HALF)), "FP16", "INT4"),
    (
        call("_C::gptq_gemm", X, ([K // 8, N], WORDS), ([2, N // 8], WORDS), ([2, N], HALF)),
        "FP16",
        "INT4",
    ),
    (
        call("_C::cutlass_scaled_mm", ([M, N], HALF), ([M, K], FP8), ([K, N], FP8), SCALE),
        "FP8",
        "FP8",
    ),
    (
        call(
            "_C::cutlass_scaled_fp4_mm",
            ([M, N], HALF),
            ([M, K // 2], BYTES),
            ([N, K // 2], BYTES),
            ([128, K // 16], FP8),
        ),
        "NVFP4",
        "NVFP4",
    ),
    (
        call("aiter::gemm_a8w8_blockscale_ck", ([M, K], FP8), ([N, K], FP8), SCALE, ([M, N], HALF)),
        "FP8",
        "FP8",
    ),
    (call("aiter::gemm_a16w16", ([1, M, K], HALF), ([N, K], HALF)), "FP16", "FP16"),
    (call("aiter::hipb_mm", X, ([K, N], HALF)), "FP16", "FP16"),
    (
        call("aiter::gemm_a4w4", ([M, K // 2], BYTES), ([N, K // 2], BYTES), ([M, K // 32], BYTES)),
        "MXFP4",
        "MXFP4",
    ),
    (call("vllm::rocm_aiter_gemm_a8wfp4", ([M, K], FP8), ([N, K // 2], BYTES)), "FP8", "MXFP4"),
    (
        call(
            "sglang::deep_gemm_fp8_fp8_bf16_nt", ([M, K], FP8), SCALE, ([N, K], FP8), ([M, N], HALF)
        ),
        "FP8",
        "FP8",
    ),
]


@pytest.mark.parametrize(("event", "type_a", "type_b"), PRODUCTS)
def test_an_engines_gemm_is_found_by_its_shapes(event, type_a, type_b):
    (gemm,) = read(recorded(event)).gemms
    assert (gemm.m, gemm.k, gemm.n, gemm.count) == (M, K, N, 1)
    assert (gemm.type_a, gemm.type_b) == (type_a, type_b)


@pytest.mark.parametrize(
    "event",
    [
        call("aiter::gemm_a8w8", ([M, K], FP8), ([N // 16, K * 16], FP8)),  # Shuffled.
        call("mine::w4a16_gemm", X, ([K, N // 2], "signed char")),
        call("mine::gemm", X, ([K, N // 2], BYTES)),
        call("_C::gptq_marlin_24_gemm", X, ([K // 32, N * 4], WORDS), ([2, N], HALF)),
        call("_C::cutlass_moe_mm", ([M, N], HALF), X, ([8, N, K], HALF)),
        call("mine::gemm", X),
        call("mine::merge_mm_embeddings", X, ([N, K], HALF)),
        call("mine::linear_scan", ([2, M, K], HALF), ([2, M, K], HALF)),
    ],
)
def test_a_call_whose_shapes_do_not_prove_its_sizes_is_uncounted(event):
    found = read(recorded(event, op("aten::mm", 20, 1, [1, 2], [2, 3])))
    assert found.uncounted == (f"the calls of {event['name']!r} × 1",)


def test_an_engines_wrapper_gives_way_to_the_calls_inside_it():
    outer = call("vllm::rocm_unquantized_gemm", X, ([N, K], HALF))
    halves = [op("aten::mm", ts, 1, [M, K], [K, N // 2]) for ts in (1, 3)]
    (gemm,) = read(recorded(outer, *halves)).gemms
    assert (gemm.n, gemm.repeat) == (N // 2, 2)


def test_experts_count_for_each_token_and_choice():
    choices = [M, 2], "float"
    weights = ([8, 2 * N, K], FP8), ([8, K, N], FP8)
    fused = read(recorded(call("aiter::fused_moe_", X, *weights, choices, ([M, 2], WORDS))))
    assert sum(gemm.macs for gemm in fused.gemms) == M * 2 * 3 * K * N
    for rows in (M, M * 2):  # Up, from the tokens; and down, from each of their choices.
        packed = ([8, K // 16, N * 2], WORDS), ([8, 2, N], HALF)
        event = call("_moe_C::moe_wna16_marlin_gemm", ([rows, K], HALF), *packed, choices)
        (gemm,) = read(recorded(event)).gemms
        assert (gemm.macs, gemm.b_matrices, gemm.type_b) == (M * 2 * K * N, 8, "INT4")


class Profiler:
    """A GPU as PyTorch's profiler sees it. A launch during a capture runs no kernel."""

    def __init__(self):
        self.events, self.clock, self.graph = [], count(step=10), None

    def runtime(self, name):
        now = next(self.clock)
        args = {"correlation": now}
        self.events.append(
            {"ph": "X", "cat": "cuda_runtime", "name": name, "tid": 1, "ts": now, "args": args}
        )
        return now

    def run(self, correlation, name, us, grid, stream=7):
        args = {"correlation": correlation, "grid": [grid, 1, 1]}
        event = {"ph": "X", "cat": "kernel", "name": name, "tid": stream, "dur": us, "args": args}
        self.events.append(event | {"ts": next(self.clock)})

    def launch(self, name, us=1, grid=1):
        correlation = self.runtime("cudaLaunchKernel")
        if self.graph is None:
            self.run(correlation, name, us, grid)
        else:
            self.graph.append((name, us, grid))

    def call(self, name, dims, *kernels):
        start = next(self.clock)
        for kernel in kernels:
            self.launch(*kernel)
        self.events.append(op(name, start, next(self.clock) - start, *dims))

    def layers(self, m, shapes):
        for k, n in shapes:
            self.call("aten::mm", ([m, k], [k, n]), ("nvjet_tst", n), ("splitKreduce_kernel", 1))
            self.call("aten::add", ([m, n], [m, n]), ("bespoke", 500, m))

    def capture(self, m, shapes, *, stray=None):
        self.runtime("cudaStreamBeginCapture")
        graph = self.graph = []
        self.layers(m, shapes)
        if stray:
            self.launch(stray, us=1000)
        self.graph = None
        self.runtime("cudaStreamEndCapture")
        return graph

    def replay(self, graph, times=1, streams=1):
        for _ in range(times):
            correlation = self.runtime("cudaGraphLaunch")
            self.run(correlation, "memcpy32_post", 1, 1)
            for place, kernel in enumerate(graph if streams == 1 else reversed(graph)):
                self.run(correlation, *kernel, stream=place % streams)

    def save(self):
        content, self.events = recorded(*self.events), []
        return content


MODEL = LAYER * 3


def eagerly(*steps):
    gpu = Profiler()
    for m, shapes in steps:
        gpu.layers(m, shapes)
    return read(gpu.save())


def work(found):
    return {(g.m, g.k, g.n): (g.repeat, g.measured_ns) for g in found.gemms}


def weights(shapes):
    return pytest.approx(sum(k * n for k, n in shapes))


@pytest.mark.parametrize(
    ("name", "us", "is_uncounted"),
    [
        ("_fwd_grouped_kernel_stage1", 100, True),
        ("_fwd_grouped_kernel_stage1", 1, False),  # Under 1% of the time.
        ("void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm>(Params)", 1, True),
        ("fused_qk_norm_attn_kernel", 100, True),
        ("void mine::unheard_of<float>(float const* norm)", 100, True),
        ("void vllm::fused_add_rms_norm_kernel<c10::BFloat16, 8>(int)", 100, False),
        ("_gemma_rmsnorm_kernel", 100, False),
        ("triton_poi_fused_addmm_gelu_0", 100, False),
        ("ncclDevKernel_SendRecv(ncclDevKernelArgsStorage<4096ul>)", 100, False),
    ],
)
def test_a_kernel_outside_any_call_is_uncounted_unless_known_to_be_harmless(name, us, is_uncounted):
    gpu = Profiler()
    gpu.layers(8, LAYER)
    gpu.launch(name, us)
    assert bool(read(gpu.save()).uncounted) == is_uncounted


def test_an_unknown_operator_does_not_excuse_its_kernel_and_nor_does_a_lost_launch():
    gpu = Profiler()
    gpu.run(-1, "nvjet_launched_before_the_trace", 100, 1)
    gpu.layers(8, LAYER)
    gpu.call("sgl_kernel::fwd", [], ("first", 100))
    gpu.run(10**6, "second", 100, 1)
    assert read(gpu.save()).uncounted == ("the GPU kernels 'first' × 1, 'second' × 1",)


def test_replays_count_as_the_eager_run_does_in_one_file_or_two():
    gpu = Profiler()
    gpu.replay(gpu.capture(8, MODEL), times=5)
    together = read(gpu.save())
    gpu.layers(8, MODEL)  # A warm-up, which is not part of the run.
    graph, capture = gpu.capture(8, MODEL), gpu.save()
    gpu.replay(graph, times=5)
    run = gpu.save()
    assert read(run, captures=capture) == read(capture, captures=[run]) == together
    assert work(together) == work(eagerly((8, MODEL * 5)))
    assert held(together.gemms) == weights(MODEL) and not together.uncounted
    with pytest.raises(InputError, match=r"only the work inside CUDA graphs.*--capture FILE"):
        read(run)


def test_the_command_and_the_app_take_two_files(tmp_path):
    gpu = Profiler()
    graph, capture = gpu.capture(8, MODEL), gpu.save()
    gpu.replay(graph, times=5)
    run = gpu.save()
    (tmp_path / "run.json").write_bytes(run)
    (tmp_path / "capture.json").write_bytes(capture)
    said = as_json("workload", tmp_path / "run.json", "--capture", tmp_path / "capture.json")
    assert said["macs"] == 5 * 8 * sum(k * n for k, n in MODEL) and not said["at_least"]
    files = ("capture.json", capture, "text/plain"), ("run.json", run, "text/plain")
    assert "capture.json and run.json" in headline(uploaded_together(*files))
    assert "upload them together" in warnings(uploaded("run.json", run))


def test_eager_steps_and_replays_share_their_weights():
    gpu = Profiler()
    gpu.layers(100, MODEL * 2)
    gpu.replay(gpu.capture(8, MODEL), times=3)
    found = read(gpu.save())
    assert work(found) == work(eagerly((100, MODEL * 2), (8, MODEL * 3)))
    assert held(found.gemms) == weights(MODEL)


@pytest.mark.parametrize("head", [HEAD, []])
def test_a_graph_for_each_layer_has_weights_of_its_own(head):
    gpu = Profiler()
    pieces = [LAYER[:1], *[LAYER[1:] + LAYER[:1]] * 4, LAYER[1:]]
    graphs = [gpu.capture(8, piece) for piece in pieces]
    for _ in range(3):
        for graph in graphs:
            gpu.replay(graph)
        gpu.layers(8, head)
    found = read(gpu.save())
    assert work(found) == work(eagerly((8, (LAYER * 5 + head) * 3)))
    assert held(found.gemms) == weights(LAYER * 5 + head) and not found.uncounted


def sizes_captured(sizes, replayed, *, warm_up):
    gpu, graphs = Profiler(), {}
    for m in (32, 16, 8):
        if warm_up and m in sizes:
            gpu.layers(m, MODEL)
        graphs[m] = (gpu if m in sizes else Profiler()).capture(m, MODEL)
    capture = gpu.save()
    for m in replayed:
        gpu.replay(graphs[m])
        gpu.layers(m, HEAD)
    return read(gpu.save(), captures=capture)


def test_warm_ups_tell_the_batch_sizes_apart():
    found = sizes_captured([32, 16, 8], [16, 32, 16], warm_up=True)
    assert work(found) == work(eagerly(*[(m, MODEL + HEAD) for m in (16, 32, 16)]))
    assert held(found.gemms) == weights(MODEL + HEAD) and not found.uncounted


def test_without_them_the_smallest_size_is_a_lower_bound():
    found = sizes_captured([32, 16, 8], [16], warm_up=False)
    assert work(found) == work(eagerly((8, MODEL), (16, HEAD)))
    assert "captures of several sizes" in found.uncounted[0]


@pytest.mark.parametrize(("warm_up", "unexplained"), [(True, "1 replay"), (False, "")])
def test_one_capture_does_not_explain_replays_of_two_sizes(warm_up, unexplained):
    (phrase,) = sizes_captured([16], [16, 32], warm_up=warm_up).uncounted
    assert phrase.startswith("the work inside CUDA graphs") and unexplained in phrase


@pytest.mark.parametrize("streams", [1, 2])
def test_a_kernel_outside_any_call_is_uncounted_in_a_graph_too(streams):
    gpu = Profiler()
    gpu.replay(gpu.capture(8, MODEL, stray="_fwd_kernel"), times=2, streams=streams)
    found = read(gpu.save())
    assert "'_fwd_kernel' × 2" in found.uncounted[0]
    assert sum(gemm.macs for gemm in found.gemms) == 2 * 8 * sum(k * n for k, n in MODEL)
    assert {gemm.measured_ns is None for gemm in found.gemms} == {streams > 1}


def test_a_capture_without_its_launches_is_joined_by_its_gemms():
    gpu = Profiler()
    graph = gpu.capture(8, MODEL)
    gpu.events = [event for event in gpu.events if event["name"] != "cudaLaunchKernel"]
    gpu.replay(graph, times=2)
    assert work(read(gpu.save()))[8, 64, 192] == (6, 6 * 192_000)


def test_a_capture_alone_counts_once():
    gpu = Profiler()
    gpu.capture(8, MODEL)
    found = read(gpu.save())
    assert sum(gemm.repeat for gemm in found.gemms) == len(MODEL)
    assert "replays none" in found.notes[0]


def test_files_that_do_not_go_together_are_refused(monkeypatch):
    gpu = Profiler()
    gpu.layers(8, MODEL)
    eager = gpu.save()
    graphs = [gpu.capture(m, MODEL) for m in (1, 2, 3)]
    capture = gpu.save()
    gpu.replay(graphs[0])
    run = gpu.save()
    monkeypatch.setattr(_trace_graphs, "MAX_GRAPHS", 2)
    for source, captures, message in [
        (run, eager, "one at a time"),
        (eager, capture, "one at a time"),
        (run, b"m,k,n\n1,2,3", "both must be PyTorch profiler traces"),
        (run, capture[:-5], "Trace 2 of 2 is cut short"),
        (run, 3, "captures must be a path or bytes"),
        (run, [capture] * 101, "limit of 100 files"),
        (run, capture, "limit of 2 different graphs captured"),
    ]:
        with pytest.raises(InputError, match=message):
            read(source, captures=captures)


def test_the_reference_samples(reference):
    folder = reference / "engines_and_models"
    right = {
        c["file"]: c["right"] for c in json.loads((folder / "expected.json").read_text())["cases"]
    }
    sizes = {
        "if_sample_rate.onnx": {"batch": 5, "dims": {"rate": 48000}},
        "loop_six_trips.onnx": {"batch": 4},
    }
    for name in ("marlin_w4a16.json", "graph_four_replays.json", "hipblaslt_calls.log", *sizes):
        found = read(folder / name, **sizes.get(name, {}))
        assert sum(gemm.macs for gemm in found.gemms) == right[name]["macs"]
        assert not found.uncounted
    name = "one_step_router_last.json"
    assert 2 * held(read(folder / name).gemms) == right[name]["weight_bytes"]
    assert "stage1" in read(folder / "triton_decode_attention.json").uncounted[0]
    runs = read(folder / "rocblas_two_types.log").gemms
    rows = [[g.m, g.k, g.n, g.count, g.type_b, g.measured_ns] for g in runs]
    assert rows == right["rocblas_two_types.log"]["rows"]


def test_a_real_run_restaged_as_a_capture_and_three_replays(reference):
    path = reference / "kernel_reports" / "bert-small.h100.json.gz"
    events = [
        e for e in json.loads(gzip.decompress(path.read_bytes()))["traceEvents"] if e["ph"] == "X"
    ]
    on_gpu = [e for e in events if e.get("cat") in ("kernel", "gpu_memset", "gpu_memcpy")]
    on_cpu = [e for e in events if e.get("cat") in ("cpu_op", "cuda_runtime", "cuda_driver")]

    def runtime(name, ts):
        return {
            "ph": "X",
            "cat": "cuda_runtime",
            "name": name,
            "ts": ts,
            "args": {"correlation": ts},
        }

    capture = recorded(
        runtime("cudaStreamBeginCapture", 0), *on_cpu, runtime("cudaStreamEndCapture", 1e18)
    )
    replays = []
    for ts in (1, 2, 3):
        replays.append(runtime("cudaGraphLaunch", ts))
        replays += [e | {"args": e["args"] | {"correlation": ts}} for e in on_gpu]
    eager, joined = read(path), read(recorded(*replays), captures=capture)
    assert [g.macs for g in joined.gemms] == [3 * g.macs for g in eager.gemms]
    assert [g.measured_ns for g in joined.gemms] == pytest.approx(
        [3 * g.measured_ns for g in eager.gemms]
    )
    assert held(joined.gemms) == pytest.approx(held(eager.gemms)) and not joined.uncounted
