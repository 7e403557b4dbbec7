import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from majestic import InputError, gpu
from majestic.features.compare.command import calibrate as command
from majestic.shell.cli import main

CHIP = gpu.Chip(name="Toy", bf16_tflops=200, fp8_tflops=400, memory_gbps=1000, sms=64)
SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "measure_gemms.py"))
TARGETS = {
    **{("b300_sxm", dtype): (6, 17) for dtype in ("BF16", "FP8", "NVFP4")},
    ("a100_sxm_80gb", "BF16"): (5.5, 18),
    ("h100_sxm", "BF16"): (4, 12),
    ("h200_sxm", "BF16"): (4.5, 13),
    ("b200_sxm", "BF16"): (5.5, 17),
    ("h100_sxm", "FP8"): (5, 14),
    ("h200_sxm", "FP8"): (5.5, 15),
    ("b200_sxm", "FP8"): (5, 16),
    ("b200_sxm", "NVFP4"): (6, 17),
}


def true_us(m, k, n):
    """A toy chip unlike the model: 6 µs to launch, then 70% of the peak or 80% of the bandwidth."""
    compute_us = 2.0 * m * k * n / (0.7 * 200e6)
    return 6 + np.maximum(compute_us, 2.0 * (m * k + k * n + m * n) / (0.8 * 1e6))


def toy_table(pairs=25):
    m, k, n = np.array(SCRIPT["shapes"](pairs, 16384)).T
    noise = np.random.default_rng(0).lognormal(0, 0.02, len(m))
    return pd.DataFrame({"m": m, "k": k, "n": n, "time_us": true_us(m, k, n) * noise})


@pytest.fixture(scope="module")
def toy():
    return gpu.calibrate(toy_table(), CHIP, name="Fitted toy")


@cache
def on_an_h100(device):
    return gpu.calibrate(toy_table(5).assign(device=device), "h100_sxm")


def test_a_fit_predicts_new_shapes_within_its_band(toy):
    rng = np.random.default_rng(5)
    m, k, n = rng.integers(1, 3000, 500), *rng.integers(2, 200, (2, 500)) * 32
    measured_ns = true_us(m, k, n) * 1e3 * rng.lognormal(0, 0.02, 500)
    result = gpu.estimate(m, k, n, toy.chip, basis="calibrated")
    assert np.median(np.abs(result.total_ns / measured_ns - 1)) < 0.04
    assert np.mean((result.low_ns < measured_ns) & (measured_ns < result.high_ns)) > 0.75
    assert (result.high_ns / result.low_ns < 1.25).all()
    assert (toy.chip.name, toy.chip.calibrated_dtypes) == ("Fitted toy", ("BF16",))


def test_a_table_of_large_gemms_does_not_vouch_for_small_ones():
    rows = toy_table().query("1.0 * m * k * n > 1e9")
    chip = gpu.calibrate(rows, CHIP).chip
    corner = [rows[side].min() for side in "mkn"]
    assert gpu.estimate(*corner, chip, basis="calibrated").extrapolated
    assert not gpu.estimate(1000, 2048, 2048, chip, basis="calibrated").extrapolated


def test_the_reported_errors_are_those_of_the_held_out_rows(toy):
    (errors,) = toy.errors.to_dict("records")
    rows = toy_table()
    ideal_us = gpu.estimate(rows["m"], rows["k"], rows["n"], CHIP).total_ns / 1e3
    assert (errors["rows"], errors["pairs"]) == (250, 25)
    for stage, us in (("before", ideal_us), ("after", toy.held_out["predicted_us"])):
        error = 100 * abs(us - rows["time_us"]) / rows["time_us"]
        assert errors[f"{stage}_median_pct"] == pytest.approx(error.median())
        assert errors[f"{stage}_p90_pct"] == pytest.approx(error.quantile(0.9))


def test_a_pairs_own_times_never_reach_its_predictions(toy):
    rows = toy_table()
    pair = (rows["k"] == rows["k"][0]) & (rows["n"] == rows["n"][0])
    rows.loc[pair, "time_us"] *= 5
    spoiled = gpu.calibrate(rows, CHIP)
    before, after = toy.held_out["predicted_us"], spoiled.held_out["predicted_us"]
    assert after[pair].equals(before[pair])
    assert not after.equals(before)
    assert spoiled.errors["after_median_pct"][0] < 4, "a few wild rows must not drag the fit"


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (toy_table().head(12), {}, "Too few BF16 measurements: 12 rows .* at least 40"),
        (pd.concat([toy_table().head(12)] * 9), {}, "108 rows with 12 shapes"),
        (toy_table().assign(k=64, n=64, m=range(1, 251)), {}, r"over 1 \(k, n\) pair,"),
        (toy_table().head(0), {}, "no rows"),
        (toy_table().drop(columns="k"), {}, "No header with the columns m, k, n"),
        (toy_table().assign(time_us=np.nan), {}, "No row has a time"),
        (toy_table().eval("time_us = time_us / 1000"), {}, "beat the BF16 peak of Toy"),
        (toy_table().assign(dtype="bf16"), {"dtype": "FP8"}, "no FP8 rows; it has BF16"),
        (toy_table(), {"dtype": "INT8"}, "Toy has no INT8"),
        (toy_table(), {"chip": "tpu_v5e"}, "sms: .*TPU v5e"),
        (toy_table(), {"name": ""}, "name"),
        ([1, 2], {}, "measurements must be"),
    ],
)
def test_refusals_name_the_cause(rows, options, message):
    with pytest.raises(InputError, match=message):
        gpu.calibrate(rows, **{"chip": CHIP, **options})


def test_counts_are_fitted_as_batched_launches():
    rows = toy_table(10).assign(count=np.resize([1, 8, 32], 100))
    rows["time_us"] = 6 + (rows["time_us"] - 6).clip(0) * rows["count"]
    chip = gpu.calibrate(rows, CHIP).chip
    result = gpu.estimate(1024, 2048, 2048, chip, basis="calibrated", count=[1, 16, 64])
    expected_us = 6 + (true_us(1024, 2048, 2048) - 6) * np.array([1, 16, 64])
    assert result.total_ns / 1e3 == pytest.approx(expected_us, rel=0.1)
    assert result.extrapolated.tolist() == [False, False, True]


def test_a_type_that_cannot_be_fitted_leaves_a_note_and_the_others(toy):
    rows = toy_table(5)
    odd = [rows.assign(dtype="fp6"), rows.assign(dtype="int8"), rows.head(3).assign(dtype="fp8")]
    shares = []
    fitted = gpu.calibrate(
        pd.concat([rows.assign(dtype="float16"), *odd]), CHIP, progress=shares.append
    )
    assert fitted.chip.calibrated_dtypes == ("BF16",)
    for note, words in zip(fitted.notes, ["'fp6'", "Too few FP8", "no INT8 peak"], strict=True):
        assert words in note
    assert shares == pytest.approx(np.arange(1, 7) / 6)


@pytest.mark.parametrize(
    "device", ["a100_sxm_80gb", "NVIDIA A100-SXM4-80GB", "RTX 4090", "H200", "H100 PCIe", "cpu"]
)
def test_another_chips_timings_are_refused(device, tmp_path):
    toy_table().assign(gpu=device).to_csv(tmp_path / "times.csv")
    with pytest.raises(InputError, match=f"measured on '{device}', not on H100 SXM"):
        gpu.calibrate(gpu.read_measurements(tmp_path / "times.csv"), "h100_sxm")


@pytest.mark.parametrize(("device", "doubts"), [("NVIDIA H100 80GB HBM3", 0), ("cuda:0", 1)])
def test_a_device_that_does_not_confirm_the_chip_gets_a_note(device, doubts):
    notes = on_an_h100(device).notes
    assert [device in note for note in notes] == [True] * doubts


def test_the_two_a100s_are_told_apart():
    with pytest.raises(InputError, match="not on A100 80 GB"):
        gpu.calibrate(toy_table(5).assign(gpu="NVIDIA A100-SXM4-40GB"), "a100_sxm_80gb")


def test_a_fit_that_came_with_the_preset_is_not_the_users(tmp_path):
    gpu.save_chip(on_an_h100("cuda:0").chip, tmp_path / "chip.json")
    fits = gpu.load_chip(tmp_path / "chip.json").fits
    assert {fit.dtype: not fit.shipped for fit in fits} == {"BF16": True, "FP8": False}


def test_the_script_rotates_weights_past_l2():
    l2_bytes = 50 * 2**20
    counts = [SCRIPT["copies"](mib * 2**20, l2_bytes) for mib in (1, 32, 128, 512)]
    assert counts == [SCRIPT["CALLS_PER_RUN"], 7, 2, 1]
    assert SCRIPT["copies"](2**20, 0) == 1


def test_the_command_fits_one_type_and_keeps_the_other(toy, tmp_path):
    rows = toy_table(5)
    slower = rows.assign(dtype="fp8", time_us=rows["time_us"] + 20)
    pd.concat([rows.assign(dtype="bf16"), slower]).to_csv(tmp_path / "times.csv")
    gpu.save_chip(toy.chip, tmp_path / "toy.json")
    arguments = [tmp_path / "times.csv", "--chip", tmp_path / "toy.json", "--dtype", "fp8"]
    result = CliRunner().invoke(command, map(str, arguments), catch_exceptions=False)
    saved = gpu.load_chip(tmp_path / "times.chip.json")
    assert saved.fits[0] == toy.chip.fits[0]
    fp8 = gpu.estimate(1, 64, 64, saved, "FP8", "calibrated")
    assert fp8.total_ns == pytest.approx(26_000, rel=0.05)
    assert f"{saved.fits[1].median_error_pct:.1f}%" in result.output
    assert "kept from --chip: BF16" in result.output


def test_the_command_does_not_overwrite_its_input(tmp_path):
    file = str(tmp_path / "times.csv")
    toy_table(5).to_csv(file)
    result = CliRunner().invoke(main, ["calibrate", file, "--out", file])
    assert "would overwrite" in result.output
    assert len(gpu.read_measurements(file)) == len(toy_table(5))


@pytest.mark.parametrize(("key", "dtype"), TARGETS)
def test_shipped_fits_meet_their_targets_on_real_times(reference, key, dtype):
    folder = reference / "gpu_times" / ("" if dtype == "BF16" and key != "b300_sxm" else "fastest")
    rows = gpu.read_measurements(folder / f"{key}.csv").query("dtype == @dtype")
    result = gpu.estimate(rows["m"], rows["k"], rows["n"], key, dtype, "calibrated")
    measured_ns = rows["time_us"].to_numpy() * 1e3
    errors = np.percentile(100 * np.abs(result.total_ns / measured_ns - 1), [50, 90])
    (fit,) = (fit for fit in gpu.chips()[key].fits if fit.dtype == dtype)
    held_out = np.array([fit.median_error_pct, fit.p90_error_pct])
    assert (held_out <= TARGETS[key, dtype]).all()
    assert errors == pytest.approx(held_out, rel=0.12)
    assert 0.88 < np.mean((result.low_ns <= measured_ns) & (measured_ns <= result.high_ns)) < 0.93
    assert not result.extrapolated.any()


@pytest.mark.slow
def test_calibrating_again_gives_the_shipped_fit(reference):
    again = gpu.calibrate(reference / "gpu_times" / "b200_sxm.csv", "b200_sxm", "BF16")
    shipped = gpu.chips()["b200_sxm"].fits[0]
    assert again.errors["after_median_pct"][0] == pytest.approx(shipped.median_error_pct, abs=0.2)
    shapes = [again.held_out[side] for side in "mkn"]
    new, old = (gpu.estimate(*shapes, c, basis="calibrated") for c in (again.chip, "b200_sxm"))
    assert np.median(np.abs(new.total_ns / old.total_ns - 1)) < 0.01
