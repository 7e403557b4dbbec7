import numpy as np
import pytest

import majestic
from majestic import Hardware, InputError, gpu
from majestic.workload import Gemm, Layers, estimate, on_server, presets, read
from majestic.workload.evaluation import evaluate
from majestic.workload.model import step_of
from majestic.workload.on_gpu import GpuMachine
from majestic.workload.on_server import ServerMachine
from majestic.workload.operations import Types
from majestic.workload.work import Footprint, Work

GEMMS = [Gemm("a", 300, 4096, 5000, 3, 7), Gemm("b", 9000, 100, 2, type_a="FP8", type_b="BF16")]


def on_h100(gemms, basis="ideal", **types):
    machine = GpuMachine(gpu.chips()["h100_sxm"], basis)
    return evaluate(Work(Layers(gemms), **types).operations, machine)


def over_batches(model, machine, batches, phase, tokens, weights="BF16"):
    operations = model.operations(step_of(phase, np.array(batches), tokens), Types.checked(weights))
    return evaluate(operations, machine).total_ns


@pytest.mark.parametrize("tiling", [None, (256, 384, None), (128, 128, 512)])
def test_each_row_is_the_single_gemm_estimate(tiling):
    inputs = {"aius": 2, "bandwidth_scope": "hex", "overlap": True}
    frame = estimate(GEMMS, weights="FP8", tiling=tiling, **inputs)
    types = [("BF16", "FP8"), ("FP8", "BF16")]
    for row, gemm, (type_a, type_b) in zip(frame.to_dict("records"), GEMMS, types, strict=True):
        sides = dict(zip(("tile_m", "tile_n", "tile_k"), tiling or (), strict=False))
        alone = (majestic.estimate if tiling else majestic.best_tiling)(
            gemm.m,
            gemm.k,
            gemm.n,
            count=gemm.count,
            type_a=type_a,
            type_b=type_b,
            b_on_chip=2 * 192 * 2**20 / (4096 * 5000 * 21 + 100 * 2 * 2),
            **sides,
            **inputs,
        )
        for column in ("tile_m", "tile_n", "tile_k", "fits", "hex_bytes", "type_a", "type_b"):
            assert row[column] == getattr(alone, column)
        assert (row["macs"], row["bound"]) == (alone.macs * gemm.repeat, alone.bottleneck)
        assert row["each_ns"] == pytest.approx(alone.total_ns)
        assert row["total_ns"] == pytest.approx(alone.total_ns * gemm.repeat)
        assert row["share"] == pytest.approx(row["total_ns"] / frame["total_ns"].sum())


def test_a_preset_by_key():
    frame = estimate("Llama-3.1-8B", logits="all")
    assert 2 * frame["macs"].sum() == 1_929_782_493_184
    assert frame["fits"].all()


def test_a_file_by_path_keeps_its_notes(tmp_path):
    path = tmp_path / "layers.csv"
    path.write_text("name,m,k,n,owner\na,1,2,3,me\n")
    frame = estimate(str(path))
    assert (list(frame["macs"]), frame.attrs["notes"]) == ([6], ("Columns not used: owner",))


def test_macs_stay_exact_past_int64():
    assert estimate([Gemm("a", 10**9, 10**9, 7)] * 2)["macs"].sum() == 14 * 10**18
    assert estimate([Gemm("a", 10**9, 10**9, 10**9, repeat=3)])["macs"].sum() == 3 * 10**27


def test_blocks_report_progress_and_change_nothing(monkeypatch):
    gemms = [Gemm(f"g{i}", 1000 * i, 700 * i, 90 * i) for i in range(1, 8)]
    at_once, calls = estimate(gemms), []
    monkeypatch.setattr(on_server, "BLOCK_POINTS", 3)
    assert estimate(gemms, progress=lambda *call: calls.append(call)).equals(at_once)
    assert calls == [(3, 7), (6, 7), (7, 7)]


@pytest.mark.parametrize("position", range(5))
def test_an_error_names_the_row_that_causes_it(position):
    gemms = GEMMS * 2
    gemms.insert(position, Gemm("huge", 10**9, 1, 10**9, count=10**9))
    with pytest.raises(InputError, match=r"^GEMM 'huge': .*2\^53"):
        estimate(gemms)


@pytest.mark.parametrize(
    ("workload", "inputs", "message"),
    [
        ("llama-9", {}, "neither a file nor a preset. The presets are llama-3.1-8b"),
        ("absent.json", {}, "Cannot read"),
        ([], {}, "at least one"),
        ([(1, 2, 3)], {}, "Item 1 of the list must be a Gemm"),
        (GEMMS, {"aius": 13}, "^aius must be"),
        (GEMMS, {"aius": [1, 2]}, "^aius must be one value"),
        (GEMMS, {"count": 2}, "server input must be one of"),
        (GEMMS, {"tiling": (100, 128, None)}, "^tile_m must be a multiple of 128"),
        (GEMMS, {"tiling": 128}, "^tiling must be"),
        (GEMMS, {"hardware": Hardware(sram_mib=0.5)}, "No tiling fits"),
    ],
)
def test_bad_input(workload, inputs, message):
    with pytest.raises(InputError, match=message):
        estimate(workload, **inputs)


@pytest.mark.parametrize("phase", ["prefill", "decode"])
@pytest.mark.parametrize("key", ["mixtral-8x7b", "deepseek-v3", "gpt-oss-20b"])
def test_a_step_broadcasts(key, phase):
    model, batches = presets()[key], [1, 5, 512]
    inputs = {"phase": phase, "tokens": 500, "weights": "FP8"}
    totals = [estimate(model, batch=b, aius=3, **inputs)["total_ns"].sum() for b in batches]
    assert over_batches(model, ServerMachine.of(aius=3), batches, **inputs) == pytest.approx(totals)
    on_gpu = [on_h100(model.gemms(batch=b, **inputs)).total_ns for b in batches]
    h100 = GpuMachine(gpu.chips()["h100_sxm"], "ideal")
    assert over_batches(model, h100, batches, **inputs) == pytest.approx(on_gpu)


def test_gpu_total_is_in_fp8_if_either_operand_is():
    first = gpu.estimate(300, 4096, 5000, "h100_sxm", "BF16", count=3).total_ns
    second = gpu.estimate(9000, 100, 2, "h100_sxm", "FP8").total_ns
    assert on_h100(GEMMS).total_ns == pytest.approx(7 * first + second)


@pytest.mark.parametrize("weights", ["INT8", "INT4", "MXFP4", "NVFP4"])
def test_narrow_weights_reach_the_gpu_as_fewer_bytes(weights):
    gemms = [Gemm("decode", 1, 16384, 65536)]
    wide, narrow = (on_h100(gemms, weights=w).total_ns for w in ("BF16", weights))
    bits = {"INT8": 8, "INT4": 4, "MXFP4": 4.25, "NVFP4": 4.5}[weights]
    assert narrow / wide == pytest.approx(bits / 16, rel=0.01)


def test_open_types_follow_what_b_holds():
    gemms = [Gemm("g", 1, 2, 3, b_holds=holds) for holds in ("weights", "kv", "activations")]
    bill = estimate(gemms, weights="NVFP4", kv="INT8", activations="FP16")
    assert (list(bill.type_b), set(bill.type_a)) == (["NVFP4", "INT8", "FP16"], {"FP16"})


def test_experts_share_passes_as_if_each_had_the_rows_of_the_fullest():
    bill = estimate("mixtral-8x7b", phase="decode", batch=129, tokens=4096)
    down = bill.set_index("name").loc["expert down"]
    assert (down.m, down["count"], down.macs) == (33, 8, 2 * 129 * 14336 * 4096 * 32)
    together = majestic.best_tiling(33, 14336, 4096, count=8, b_on_chip=down.b_on_chip)
    assert down.each_ns == pytest.approx(together.total_ns)
    assert down.tflops == pytest.approx(2 * down.macs / down.total_ns / 1e3)


@pytest.mark.parametrize("key", ["mixtral-8x7b", "qwen3-30b-a3b"])
def test_a_larger_batch_is_never_quicker(key):
    batches = [*range(1, 20), *range(125, 135), *range(508, 520)]
    times_ns = over_batches(presets()[key], ServerMachine.of(), batches, "decode", 4096)
    assert (np.diff(times_ns) > -1e-3).all()


def test_active_weights_grow_with_the_experts_reached():
    model, expert = presets()["mixtral-8x7b"], 32 * 3 * 4096 * 14336
    for batch, idle in [(1, 6), (3, 4), (500, 0)]:
        params, found = 46_571_454_464, Work(model, "decode", batch, 10, kv="FP8").footprint
        assert found == Footprint(2 * params, 2 * (params - idle * expert), batch * 10 * 65_536, 0)


def test_a_list_holds_each_of_its_b_operands_once():
    source = Layers([*GEMMS, Gemm("steps", 1, 10, 10, repeat=64, b_matrices=4)])
    found = Work(source, weights="FP8").footprint
    assert found.weight_bytes == 4096 * 5000 * 21 + 100 * 2 * 2 + 4 * 100


def test_a_workloads_gpu_band_holds_the_gemms_of_real_models(reference):
    reports = sorted((reference / "kernel_reports").glob("*.h100*.csv"))
    assert len(reports) == 3
    for gemms in (read(report).gemms for report in reports):
        times = on_h100(gemms, "calibrated")
        low_ns, high_ns = times.summed(times.rows.low_ns), times.summed(times.rows.high_ns)
        assert low_ns < sum(gemm.measured_ns for gemm in gemms) < high_ns


def test_a_workloads_gpu_band_is_wider_than_that_of_a_gemm_alone():
    alone = gpu.estimate(64, 4096, 4096, "h100_sxm", basis="calibrated")
    row = on_h100([Gemm("a", 64, 4096, 4096)], "calibrated").rows
    assert row.low_ns < alone.low_ns and row.high_ns > 1.2 * alone.high_ns
