import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from majestic import InputError, gpu
from majestic.gpu._fit import Coefficients

FITTED = [(key, dtype) for key, chip in gpu.chips().items() for dtype in chip.calibrated_dtypes]


def calibrated(m, k, n, count=1, chip="h100_sxm", dtype="BF16"):
    return gpu.estimate(m, k, n, chip, dtype, "calibrated", count=count)


def test_batching_is_free_up_to_the_ridge():
    small = gpu.estimate(np.arange(1, 257), 4096, 4096)
    assert set(np.round(small.total_ns / 1e3)) == {10, 11}
    assert set(small.bound) == {"memory"}
    assert small.utilization[0] == pytest.approx(0.003, abs=0.0005)
    large = gpu.estimate([512, 1024], 4096, 4096)
    assert set(large.bound) == {"compute"}
    assert large.total_ns[1] == 2 * large.total_ns[0]


def test_intensity_counts_each_number_once_at_its_width():
    result = gpu.estimate(4096, 4096, 4096, dtype=["bf16", "FP8", " int8", "FP32"])
    assert np.round(result.intensity).tolist() == [1365, 2731, 2731, 683]
    assert result.flops[0] == 137_438_953_472


def test_an_ideal_estimate_by_hand():
    chip = gpu.Chip(name="X", bf16_tflops=500, memory_gbps=2000)
    r = gpu.estimate(100, "2,000", 3000.0, chip, count=3)
    assert (r.compute_ns, r.memory_ns, r.overhead_ns) == (7200, 19_500, 0)
    assert r.low_ns == r.total_ns == r.high_ns == 19_500
    assert (r.bound, r.extrapolated, r.flops) == ("memory", False, 3_600_000_000)
    assert r.utilization == pytest.approx(7200 / 19_500)
    assert r.tflops == pytest.approx(3.6e9 / 19.5e-6 / 1e12)


@pytest.mark.parametrize(
    ("a", "b", "computed", "widths"),
    [
        ("FP16", "FP16", "BF16", (2, 2, 2)),
        ("FP16", "BF16", "BF16", (2, 2, 2)),
        ("BF16", "FP8", "FP8", (1, 1, 1)),
        ("FP8", "FP16", "FP8", (1, 1, 1)),
        ("BF16", "INT8", "BF16", (2, 1, 2)),
        ("FP16", "INT4", "BF16", (2, 0.5, 2)),
        ("BF16", "NVFP4", "BF16", (2, 0.5625, 2)),
        ("FP8", "MXFP4", "FP8", (1, 0.53125, 1)),
        ("FP8", "INT8", "FP8", (1, 1, 1)),
        ("INT4", "BF16", "BF16", (0.5, 2, 2)),
        ("INT8", "INT8", "INT8", (1, 1, 1)),
        ("NVFP4", "NVFP4", "NVFP4", (0.5625,) * 3),
    ],
)
def test_what_a_pair_of_types_moves_and_computes_in(a, b, computed, widths):
    r = gpu.estimate(10, 200, 3000, "b200_sxm", a, type_b=b)
    peak = {"BF16": 2250, "FP8": 4500, "INT8": 4500, "NVFP4": 9000}[computed]
    assert (r.dtype, r.compute_ns) == (computed, pytest.approx(12e6 / peak / 1e3))
    assert r.memory_ns == pytest.approx(np.dot(widths, [2000, 600_000, 30_000]) / 7700)


def test_narrow_weights_speed_up_decode_but_not_prefill_and_were_not_measured():
    r = gpu.estimate([[1], [8192]], 16384, 16384, basis="calibrated", type_b=["BF16", "INT4"])
    decode, prefill = r.total_ns[:, 0] / r.total_ns[:, 1]
    assert 2.5 < decode < 4
    assert 1 <= prefill < 1.05
    assert r.extrapolated[0].tolist() == [False, True]


@pytest.mark.parametrize("basis", ["ideal", "calibrated"])
def test_arrays_agree_with_scalar_calls_across_blocks(basis):
    m, n, dtype = np.arange(1, 3001)[:, None, None], np.array([64, 999, 4096]), [["BF16"], ["FP8"]]
    frame = gpu.estimate(m, 512, n, "B200_sxm", dtype, basis).to_frame()
    assert len(frame) == 18_000
    for row in frame.iloc[::701].to_dict("records"):
        one = gpu.estimate(row["m"], row["k"], row["n"], "b200_sxm", row["dtype"], basis)
        scalars = {name: getattr(one, name) for name in row if name != "chip"}
        assert {type(value) for value in scalars.values()} <= {int, float, str, bool}
        assert row == pytest.approx({"chip": "B200 SXM", **scalars})


def test_no_points_give_an_empty_table():
    assert calibrated([], 4, 4).to_frame().empty


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"m": 0}, "m must be a whole number"),
        ({"k": [1, 2.5]}, "k must be .* got 2.5"),
        ({"n": 10**9 + 1}, "n must be"),
        ({"count": math.nan}, "count must be"),
        ({"m": [1, 2], "count": [1, 2, 3]}, r"m \(2,\), count \(3,\)"),
        ({"dtype": "FP4"}, "dtype must be one of"),
        ({"type_b": "FP4"}, "type_b must be one of"),
        ({"dtype": "NVFP4"}, "H100 SXM has no NVFP4 peak"),
        ({"dtype": "INT4", "chip": "b200_sxm"}, "B200 SXM has no INT4 peak"),
        ({"basis": "real"}, "basis must be one of"),
        ({"chip": None}, "chip must be one of"),
        ({"chip": "a100_sxm_80gb", "dtype": ["BF16", "FP8"]}, "A100 80 GB has no FP8"),
        ({"chip": "a100_sxm_80gb", "dtype": "FP8", "basis": "calibrated"}, "has no FP8"),
        ({"chip": "mi300x", "basis": "calibrated"}, "MI300X is not calibrated for BF16"),
        ({"dtype": "INT8", "basis": "calibrated"}, "H100 SXM is not calibrated for INT8"),
    ],
)
def test_refusals_name_the_cause(change, message):
    with pytest.raises(InputError, match=message):
        gpu.estimate(**{"m": 8, "k": 8, "n": 8, **change})


def documented_ns(m, k, n, count, chip, dtype, c):
    """The equations of docs/gpu-model.md, one kernel at a time, with nothing from the code."""
    width = {"BF16": 2, "FP8": 1, "NVFP4": 0.5625}[dtype]
    tiles = [(32, 32), (64, 16), (64, 32), (128, 32), (64, 64), (64, 128), (128, 64), (128, 128)]
    peak, gbps, sms = chip.peak_tflops(dtype) * 1e3, chip.memory_gbps, chip.sms
    kernels = []
    for tm, tn in [*tiles, (128, 256), (256, 128)]:
        for split in (1, 2, 4, 8, 32):
            work = 2 * tm * tn * 64 / (c.compute_efficiency * peak / sms)
            feed = c.step_ns + (tm + tn) * 64 * width / (c.feed_ratio * gbps / sms)
            feed += c.past_128_rows_step_ns if m > 128 else 0
            step = max(work, feed) + c.stall_share * min(work, feed)
            wave = max(math.ceil(k / split / 64), c.least_steps) * step + c.tile_ns
            wave += c.epilogue_passes * tm * tn * 2 / (gbps / sms)
            load = max(1, count * math.ceil(m / tm) * math.ceil(n / tn) * split / sms)
            ns = (load + c.wave_rounding * (math.ceil(load) - load)) * wave
            if split > 1:
                ns += c.split_ns + c.split_passes * split * count * m * n * 4 / gbps
            kernels.append(ns + c.fill_ns * (tm + tn) / 256)
    sm = min(kernels) * (1 + c.long_run_slowdown / (1 + c.long_run_ns * peak / (2 * m * k * n)))

    def missed(size):
        return 1 / (1 + (c.resident_mib * 2**20 / size) ** 3)

    a, b, out = count * m * k * width, count * k * n * width, count * m * n * 2
    miss = missed(a + c.resident_weight * (b + out))
    memory = ((a + b) / c.read_efficiency + out / c.write_efficiency) / gbps
    memory = memory * (miss + (1 - miss) * c.l2_cost) + miss * c.miss_ns
    a16 = count * m * k * 2
    quantise = c.quantise_passes * a16 / gbps * (1 - (1 - missed(a16)) * (1 - c.quantise_l2_cost))
    overhead = c.launch_ns + c.ramp_ns / (1 + c.ramp_kib * 1024 / a16) + quantise
    overhead += c.scale_k_ns * k + c.scale_rows_ns * m / (m + c.scale_rows)
    overhead += c.past_64_rows_ns if m > 64 else 0
    return overhead + (sm**c.overlap_norm + memory**c.overlap_norm) ** (1 / c.overlap_norm)


@pytest.mark.parametrize(("key", "dtype"), FITTED)
def test_the_model_is_the_documented_one(key, dtype):
    """On sizes that people run, where every term counts and every kernel gets its turn."""
    rng = np.random.default_rng(2)
    m, k, n = np.round(2 ** rng.uniform([[0], [5], [5]], 16, (3, 400)))
    points = np.array([m, k, n, rng.choice([1, 1, 1, 12], 400)])
    chip = gpu.chips()[key]
    (c,) = (fit.coefficients for fit in chip.fits if fit.dtype == dtype)
    expected_ns = [documented_ns(*point, chip, dtype, c) for point in points.T.tolist()]
    assert calibrated(*points, key, dtype).total_ns == pytest.approx(expected_ns, rel=1e-9)


def test_fp8_decode_on_an_h100_takes_what_the_fastest_framework_does():
    assert calibrated(1, 4096, 4096, dtype="FP8").total_ns == pytest.approx(11_600, rel=0.06)


@pytest.mark.parametrize(("key", "dtype"), FITTED)
def test_sensible_everywhere(key, dtype):
    rng = np.random.default_rng(1)
    point = np.floor(10 ** rng.uniform(0, 8.9, (4, 3000)) ** rng.uniform(0.3, 1, (4, 3000)))
    result = calibrated(*point, key, dtype)
    ideal = gpu.estimate(*point[:3], key, dtype, count=point[3])
    assert (result.low_ns >= ideal.compute_ns * (1 - 1e-12)).all()
    assert ((result.low_ns < result.total_ns) & (result.total_ns < result.high_ns)).all()
    past_any_cache = ideal.memory_ns > 1e5
    assert (result.total_ns >= ideal.total_ns)[past_any_cache].all()
    for axis in np.eye(4)[:, :, None]:
        grown = calibrated(*(point + axis * np.ceil(point / 10)), key, dtype)
        assert (grown.total_ns >= result.total_ns * (1 - 1e-12)).all()
    assert 0.35 < calibrated(10**9, 10**9, 10**9, 1, key, dtype).utilization < 0.9
    assert calibrated(1, 32, 32, 1, key, dtype).bound == "overhead"
    assert calibrated(1, 16384, 16384, 1, key, dtype).bound == "memory"
    assert calibrated(8192, 8192, 8192, 1, key, dtype).bound == "compute"


def extremes(model):
    fields = model.model_json_schema()["properties"].items()
    return {name: st.sampled_from([f["minimum"], f["maximum"]]) for name, f in fields}


@given(
    st.fixed_dictionaries(extremes(Coefficients)),
    st.sampled_from([1e-3, 1e7]),
    st.sampled_from([1e-3, 1e9]),
    st.sampled_from([1, 10**6]),
)
def test_any_chip_that_loads_gives_finite_times_under_the_peak(coefficients, peak, gbps, sms):
    fit = gpu.chips()["h100_sxm"].fits[0].model_dump() | {"coefficients": coefficients}
    chip = gpu.Chip(name="X", bf16_tflops=peak, memory_gbps=gbps, sms=sms, fits=[fit])
    result = calibrated(*np.meshgrid(*[[1, 10**9]] * 4), chip)
    assert np.isfinite(result.high_ns).all()
    assert (result.low_ns > 0).all()
    assert (result.tflops <= peak * (1 + 1e-12)).all()


def test_a_batched_launch_shares_its_overhead_and_waves():
    assert calibrated(64, 64, 64, 100).total_ns < 2 * calibrated(64, 64, 64).total_ns
    large = calibrated(4096, 4096, 4096, [1, 100]).total_ns
    assert 90 < large[1] / large[0] <= 100


def test_a_ragged_wave_costs_a_step_in_time():
    # 27 × 4 tiles of 256×128 fill the A100's 108 SMs exactly.
    below, full, over = calibrated([6911, 6912, 6913], 4096, 512, chip="a100_sxm_80gb").total_ns
    assert full / below < 1.001
    assert over / full > 1.1


@pytest.mark.parametrize(
    ("point", "outside"),
    [
        ((1, 32, 65536), False),
        ((32768, 4096, 4096), False),
        ((32769, 4096, 4096), True),
        ((8, 131072, 4096), True),
        ((8, 4096, 16), True),
        ((8, 4096, 50257), True),
        ((8, 4096, 4096, 2), True),
    ],
)
def test_shapes_unlike_those_measured_are_flagged(point, outside):
    assert calibrated(*point).extrapolated is outside


def test_the_in_model_band_is_wider_most_of_all_for_small_and_odd_shapes():
    r = calibrated([4096, 64, 4096], [4096, 512, 4096], [4096, 512, 4097])
    assert ((r.in_model_low_ns <= r.low_ns) & (r.high_ns < r.in_model_high_ns)).all()
    usual, small, odd = r.in_model_high_ns / r.total_ns
    assert usual < 1.5 < small < 2.5 < odd
    ideal = gpu.estimate(64, 511, 511)
    assert ideal.in_model_low_ns == ideal.total_ns == ideal.in_model_high_ns


def test_the_in_model_band_holds_nine_in_ten_gemms_of_real_models(reference):
    files = (reference / "kernel_reports").glob("*.GEMM.csv")
    rows = pd.concat(map(pd.read_csv, files))
    r = calibrated(*(rows[f"param: {side}"] for side in "MKNB"))
    measured_ns = 1e3 * rows["Kernel Time (µs)_mean"]
    assert measured_ns.between(r.in_model_low_ns, r.in_model_high_ns).mean() >= 0.9
    assert measured_ns.between(r.low_ns, r.high_ns).mean() < 0.6
