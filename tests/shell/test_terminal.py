"""What reaches a terminal or a redirected stream: no traceback, and no text that steers it."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from majestic.kit.links.link import from_link
from majestic.kit.scenario import Scenario
from tests.conftest import ROOT
from tests.shell.test_commands import as_json, run

RED = "\x1b]0;title\x07\x9b31m"


def spawn(line, stdout=subprocess.PIPE, **env):
    command = [sys.executable, "-m", "majestic", *line.split()]
    return subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | env, cwd=ROOT
    )


def scenario_file(folder, **values):
    path = folder / "s.json"
    path.write_text(json.dumps({"format": "majestic-scenario", "version": 1, "scenario": values}))
    return path


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("line", ["gemm", "sweep --m 1:4", "--help"])
def test_a_full_standard_output_is_one_line(line):
    with Path("/dev/full").open("wb") as full:
        done = spawn(line, full)
    assert done.returncode == 1
    assert done.stderr == b"Error: Cannot write the output: No space left on device\n"


HUGE_GEMM = "gemm --m 1e9 --k 1e9 --n 1e6"


@pytest.fixture(scope="module")
def huge_gemm():
    """Starting Python takes seconds, so two tests read one run. Its imports go to stderr."""
    return spawn(HUGE_GEMM, PYTHONIOENCODING="cp1252", PYTHONPROFILEIMPORTTIME="1")


def test_output_is_utf8_whatever_the_code_page(huge_gemm):
    assert huge_gemm.stdout.decode().splitlines() == run(HUGE_GEMM).stdout.splitlines()
    assert "×10⁸" in huge_gemm.stdout.decode()


def test_python_pptx_is_loaded_only_for_a_deck(huge_gemm):
    imported = huge_gemm.stderr.decode().split()
    assert "majestic.shell.report" in imported and "pptx" not in imported


def test_half_a_surrogate_pair_survives_every_output(tmp_path):
    table = {"csv": ["name,m,k,n", "a\ud800,8,8,8"], "notes": ["note \ud800 😀"]}
    path = scenario_file(tmp_path, source="table", gemms=table)
    assert "note ? 😀" in run("workload --scenario", path).stdout
    printed = as_json("workload --print-link --scenario", path, "--save-scenario", path)
    assert printed["gemms"][0]["name"] == "a?"
    assert from_link(printed["link"]).scenario.gemms.notes == ("note ? 😀",)
    run("report", path, "--screens", "workload", "-o", tmp_path / "r.html")
    assert "note ? 😀" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.skipif(os.name != "posix", reason="such file names")
@pytest.mark.parametrize("odd", [RED, "\udcff"])
def test_names_and_keys_do_not_steer_the_terminal(tmp_path, odd):
    rates, chip = tmp_path / f"lab{odd}.csv", tmp_path / "chip.json"
    rates.write_text("k,bf16\n64,1000\n")
    chip.write_text(json.dumps({"format": "majestic-chip", "version": 1, "name": "X", odd: 1}))
    runs = [
        run("sweep --m 1:2 --rates", rates),
        run("gemm --print-link --rates", rates),
        run("gemm --json --rates", rates),
        run("compare --chip-file", chip, fails=True),
        run("gemm --save-scenario", tmp_path / odd / "s.json", fails=True),
        run("gemm --scenario", scenario_file(tmp_path, **{odd: 1}), fails=True),
        run("gemm", odd, fails=True),
    ]
    for done in runs:
        assert done.output.replace("\n", "").isprintable(), done.output
    assert "lab?" in runs[0].stdout


def test_a_scenario_file_can_be_edited_in_place_but_no_other_input_overwritten(tmp_path):
    path = scenario_file(tmp_path, m=5)
    run("gemm --k 7 --scenario", path, "--save-scenario", path)
    assert "overwrite an input" in run("sweep --scenario", path, "-o", path, fails=True).stderr
    printed = as_json("gemm --scenario", path)
    assert (printed["m"], printed["k"]) == (5, 7)


def test_a_sweep_refused_midway_keeps_the_old_file(tmp_path):
    (tmp_path / "o.csv").write_text("old")
    run("sweep --aius 1:8 --aius-per-server 12,4,8 -o", tmp_path / "o.csv", fails=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_during_a_sweep_keeps_the_old_file(tmp_path):
    old = tmp_path / "old.csv"
    old.write_text("old")
    command = [sys.executable, "-m", "majestic", "sweep", "--m", "1:3000000", "-o", old]

    def interruptible():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background shell leaves it ignored.

    with subprocess.Popen(command, cwd=ROOT, preexec_fn=interruptible) as sweep:
        while sweep.poll() is None and sum(f.stat().st_size for f in tmp_path.iterdir()) < 1000:
            time.sleep(0.05)
        sweep.send_signal(signal.SIGINT)
    assert sweep.returncode == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "line",
    ["workload {0} --csv {0}", "workload {0} --save-scenario {0}", "study --job {0} --csv {0}"],
)
def test_no_command_overwrites_its_table(tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    Path("mine.csv").write_text("m,k,n\n8,8,8\n")
    assert "overwrite an input" in run(line.format("mine.csv"), fails=True).stderr
    assert Path("mine.csv").read_text() == "m,k,n\n8,8,8\n"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    "line",
    [
        "sweep --m 1:3 -o",
        "gemm --save-scenario",
        "workload gpt2 --csv",
        "study --job 8x8x8 --csv",
        "report /?v=1 --screens sram -o",
    ],
)
def test_a_full_disk_is_one_line(line):
    done = run(line, "/dev/full", fails=True)
    assert done.stderr == "Error: Cannot write '/dev/full': No space left on device\n"


def test_a_new_axis_drops_the_old_values_but_a_link_keeps_them_in_any_order():
    swept = Scenario(sweep_x_values="8,12", sweep_y_values="64,512")
    moved = swept.changed(sweep_x="clock_ghz")
    assert (moved.sweep_x_values, moved.sweep_y_values) == ("", "64,512")
    assert swept.changed(sweep_x="SRAM_MIB") == swept
    for query in ("sweep_y=m&sweep_y_values=1,2", "sweep_y_values=1,2&sweep_y=m"):
        assert from_link(f"/?{query}") == (Scenario(sweep_y="m", sweep_y_values="1,2"), [])
