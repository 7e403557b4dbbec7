import json
from pathlib import Path

import pytest

from majestic import InputError, gpu

PLAIN = {"name": "X", "bf16_tflops": 500, "memory_gbps": 2000}


@pytest.mark.parametrize("key", gpu.chips())
def test_presets_survive_files_and_links(key, tmp_path):
    chip = gpu.chips()[key]
    gpu.save_chip(chip, tmp_path / "chip.json")
    dumped = json.dumps(chip.model_dump(mode="json"))
    copies = {gpu.load_chip(tmp_path / "chip.json"), gpu.Chip.model_validate(json.loads(dumped))}
    assert copies == {chip}
    assert len(dumped) < 500 + 1000 * len(chip.fits)


def test_absent_figures_take_no_room():
    assert gpu.Chip(**PLAIN).model_dump(mode="json") == PLAIN


def test_a_file_written_by_hand():
    text = '\ufeff{"name": " My\u00a0GPU ", "fp8_tflops": "1,200", "memory_gbps": 3e3, "sms": 90.0}'
    chip = gpu.load_chip(text.encode())
    assert (chip.name, chip.dtypes, chip.ridge("fp8"), chip.sms) == ("My GPU", ("FP8",), 400, 90)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bf16_tflops": -1}, "bf16_tflops.*-1"),
        ({"bf16_tflops": float("nan")}, "bf16_tflops.*finite"),
        ({"bf16_tflops": True}, "bf16_tflops must be a number"),
        ({"bf16_tflops": 10**400}, "bf16_tflops"),
        ({"bf16_tflops": None}, "at least one peak"),
        ({"memory_gbps": 3.35e12}, "memory_gbps"),
        ({"sms": 1.5}, "sms"),
        ({"name": " "}, "name"),
        ({"name": "a\x1b[0m"}, "name"),
        ({"bandwidth": 1}, "bandwidth"),
        ({"fits": [3]}, "fits"),
        ({"version": 2}, "version"),
    ],
)
def test_a_bad_field_is_named(change, message):
    fields = PLAIN | change
    with pytest.raises(InputError, match=message):
        gpu.Chip(**fields)
    with pytest.raises(InputError, match=message):
        gpu.load_chip(json.dumps(fields).encode())


@pytest.mark.parametrize(
    ("mangle", "message"),
    [
        (lambda c: c["fits"][0]["coefficients"].update(compute_efficiency=2), "compute_efficiency"),
        (lambda c: c["fits"][0]["coefficients"].pop("launch_ns"), "launch_ns"),
        (lambda c: c["fits"][0].update(low_ratio=1.5), "low_ratio"),
        (lambda c: c["fits"][0].update(dtype="fp8"), "FP8 is fitted more than once"),
        (lambda c: c["fits"][0]["coverage"].update(m=[9, 1]), "coverage.m"),
        (lambda c: c.pop("fp8_tflops"), "needs fp8_tflops"),
        (lambda c: c.pop("sms"), "sms"),
    ],
)
def test_a_mangled_fit_is_refused(mangle, message):
    content = gpu.chips()["h100_sxm"].model_dump(mode="json")
    mangle(content)
    with pytest.raises(InputError, match=message):
        gpu.Chip.model_validate(content)


def test_files_that_cannot_be_read_or_written(tmp_path):
    with pytest.raises(InputError, match="chip file is not valid JSON"):
        gpu.load_chip(b"m,k,n")
    with pytest.raises(InputError, match="Cannot write"):
        gpu.save_chip(gpu.Chip(**PLAIN), tmp_path / "absent" / "chip.json")


def test_a_users_fit_stays_theirs_though_it_equals_a_presets(tmp_path):
    old = gpu.load_chip(Path(__file__).with_name("released_h100.chip.json"))
    own = old.fits[0].model_copy(update={"shipped": False})
    gpu.save_chip(old.model_copy(update={"fits": (own,)}), tmp_path / "chip.json")
    assert old.fits[0].shipped and not gpu.load_chip(tmp_path / "chip.json").fits[0].shipped


def test_a_file_of_the_first_release_keeps_its_numbers_and_its_fits_stay_the_presets():
    chip = gpu.load_chip(Path(__file__).with_name("released_h100.chip.json"))
    result = gpu.estimate([1, 100, 4096], 4096, 4096, chip, "FP8", "calibrated")
    assert result.total_ns == pytest.approx([18_411.624, 20_009.929, 146_886.491])
    assert [not fit.shipped for fit in chip.fits] == [False, False]
