import subprocess
import sys

import pytest

import accelerator_calculator as calculator
from tests.conftest import ROOT


def run(*flags):
    command = [sys.executable, ROOT / "accelerator_calculator.py", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_vendors_library_example(capsys):
    r = calculator.compute(
        M=1024, K=2048, N=1024, tile_m=256, tile_n=256, type_a="BF16", type_b="FP8", avail_aius=12
    )
    assert r["ns_total"] == pytest.approx(24046.48692)
    assert (r["hex_total"], r["n_passes"], r["speedup"]) == (14 * 2**20, 1, pytest.approx(16))
    calculator.print_results(r)
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("24 µs", "DOES NOT FIT", "stand-in"))


def test_the_documented_functions():
    assert [calculator.bytes_per_elem(dtype) for dtype in ("BF16", "FP8")] == [2, 1]
    assert calculator.get_macs_per_cycle(96, "BF16") == pytest.approx((2081 + 2759) / 2)
    assert calculator.get_macs_per_cycle(10_000, "FP8") == pytest.approx(8128)
    a, b, c = 256 * 512 * 2, 128 * 512, 256 * 128 * 4
    assert calculator.tile_a_mem(256, 512, "BF16") == a
    assert calculator.tile_b_mem(128, 512, "FP8") == b
    assert calculator.tile_c_mem(256, 128) == c
    assert calculator.mind_mem_total(256, 128, 512, "BF16", "FP8") == 2 * (a + b + c)
    assert calculator.hex_mem_total(256, 128, 512, "BF16", "FP8") == 8 * (a + b + c)


def test_the_command_with_its_defaults_and_all_eight_flags():
    assert "7.14 µs" in run().stdout
    flags = "--M 4096 --K 4096 --N 4096 --tile_m 256 --tile_n 256 --type_a BF16 --type_b FP8"
    assert "46.6 µs" in run(*flags.split(), "--avail_aius", "8").stdout


def test_bad_input_exits_without_a_traceback():
    done = run("--avail_aius", "13")
    assert done.returncode == 2
    assert "error: avail_aius must be a whole number from 1 to 12; got '13'" in done.stderr
    assert "Traceback" not in done.stderr


def test_errors_use_the_vendors_names_and_types():
    with pytest.raises(ValueError, match=r"^K must be"):
        calculator.tile_a_mem(256, 0, "BF16")
    for call in (
        lambda: calculator.compute(type_b="INT4"),
        lambda: calculator.bytes_per_elem("FP16"),
        lambda: calculator.get_macs_per_cycle(64, "INT8"),
        lambda: calculator.hex_mem_total(256, 256, 64, "MXFP4", "BF16"),
    ):
        with pytest.raises(ValueError, match="must be one of BF16, FP8; got"):
            call()
