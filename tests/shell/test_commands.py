import io
import json
import sys
from importlib.metadata import version

import pandas as pd
import pytest
from click.testing import CliRunner

import majestic
from majestic.kit.catalogue import SCREENS, blocks_of
from majestic.kit.links.link import from_link
from majestic.kit.view import View
from majestic.shell.cli import main

VENDORS = "--m 4,096 --k 4096 --n 4096 --type-b fp8 --aius 8"


def run(line, *more, fails=False):
    done = CliRunner().invoke(main, [*line.split(), *map(str, more)], catch_exceptions=False)
    assert (done.exit_code != 0) == fails, done.output
    return done


def as_json(line, *more):
    return json.loads(run(line, *more, "--json").stdout)


def test_version():
    assert version("majestic") in run("--version").stdout


def test_gemm_json_keys_are_the_results_attributes():
    result = majestic.estimate(4096, 4096, 4096, type_b="FP8", aius=8)
    printed = as_json(f"gemm {VENDORS}")
    assert printed.keys() >= {*result.to_frame().columns, "rate_table"}
    verdict = {key: printed.pop(key) for key in ("fault", "held_bytes", "vendor_schedule_ns")}
    assert verdict["fault"] == "SRAM"
    assert printed == {key: getattr(result, key) for key in printed}
    # By hand: 16 × 16 tiles in one pass, each moving A in BF16, B in FP8 and C in FP32.
    tile_bytes = 256 * 4096 * 2 + 256 * 4096 + 4 * 256 * 256
    assert (printed["tiles"], printed["passes"], printed["slots"]) == (256, 1, 8 * 192)
    assert (printed["hex_bytes"], printed["fits"]) == (8 * tile_bytes, False)
    assert printed["transfer_ns"] == pytest.approx(tile_bytes / 256)
    assert printed["compute_ns"] == pytest.approx(256 * 256 * 4096 / 8070)
    assert printed["total_ns"] == pytest.approx(46575.37745)
    assert as_json("gemm --m 1e9 --k 1e9 --n 1e9")["macs"] == 10**27


def test_gemm_says_what_it_rests_on_and_the_flags_it_offers_fit():
    printed = run(f"gemm {VENDORS}").stdout
    assert "stand-in" in printed and "Not runnable" in printed
    flags = next(line for line in printed.splitlines() if "Apply" in line).rpartition(": ")[2]
    assert as_json(f"gemm {VENDORS} {flags}")["fits"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("gemm --m 0", "m must be a whole number from 1 to 1,000,000,000; got '0'"),
        ("gemm --k -4", "k must be"),
        ("gemm --n 1.5", "n must be"),
        ("gemm --m nan", "m must be"),
        ("gemm --tile-m 100", "tile_m must be a multiple of 128; got 100"),
        ("gemm --aius 13", "aius must be a whole number from 1 to 12; got 13"),
        ("gemm --type-a FP4", "type_a must be one of BF16, "),
        ("gemm --rates missing.csv", "Cannot read 'missing.csv'"),
        ("gemm --link /?m=0", "m must be"),
        ("gemm --save-scenario no/such/folder.json", "No such file"),
        ("tune --sram-mib 0.5", "needs 768 KiB"),
        ("tune --sram-mib 0.5 --json", "needs 768 KiB"),
        ("sweep --tile-m 128:512:100", "tile_m must be a multiple of 128; got 228"),
        ("sweep --sxm-mib 0:64:x2", "sxm_mib must be a range that starts above 0"),
        ("sweep --aius 1:13", "aius must be"),
        ("sweep --m 1:4 --columns time", "--columns must be one of"),
        ("compare --chips h900", "chips must be one of"),
        ("workload", "llama-3.1-8b"),
        ("workload bert-base-uncased --phase decode", "has no decode phase"),
        ("report /?k=0", "k must be"),
    ],
)
def test_bad_input_is_named_and_nothing_is_printed(line, words):
    done = run(line, fails=True)
    assert words in done.stderr and not done.stdout


@pytest.mark.parametrize("command", ["gemm", "tune", "compare", "workload gpt2"])
def test_rates_travel_through_a_link_and_a_scenario_file(command, tmp_path):
    rates, saved = tmp_path / "lab.csv", tmp_path / "s.json"
    rates.write_text("K;BF16\n64;1000\n")
    first = as_json(
        command, "--rates", rates, "--sram-mib", 16, "--print-link", "--save-scenario", saved
    )
    link = first.pop("link")
    name = command.split()[0]
    assert first == as_json(name, "--link", link) == as_json(name, "--scenario", saved)
    assert first != as_json(command)
    assert "lab.csv" in run(name, "--link", link).stdout


def test_flags_override_a_link():
    printed = as_json(
        "gemm --link http://lab.test/sram?m=9&k=9&auto_tiling=1 --k 7 --tile-m 384 --print-link"
    )
    assert (printed["m"], printed["k"], printed["tile_m"]) == (9, 7, 384)
    assert printed["link"].startswith("http://lab.test/?v=3")


def test_tune():
    best = as_json(f"tune {VENDORS} --no-allow-split --target-us 20")
    assert (best["tile_m"], best["tile_k"], best["fewest_aius"]) == (128, 2048, 6)
    assert "met from 6 AIUs" in run(f"tune {VENDORS} --no-allow-split").stdout


def test_tune_offers_split_k_beside_the_vendors_schedule_and_its_flags_give_that_time():
    layer = "--m 1 --k 8192 --n 28672"
    printed = run(f"tune {layer} --no-allow-split").stdout
    assert "51.9 µs" in printed.splitlines()[0]
    offer, button = printed.partition("Split-K would take ")[2].splitlines()[:2]
    assert offer.startswith("22.2 µs with 2,240 MINDs") and "if links can carry" in offer
    applied = as_json(f"gemm {layer} --auto-tiling {button.rpartition(': ')[2]}")
    assert applied["fits"] and applied["total_ns"] == pytest.approx(22_187, abs=5)
    assert as_json(f"tune {layer}")["total_ns"] == applied["total_ns"]
    assert "Split-K would" not in run("tune --m 8192 --k 1024 --n 8192 --no-allow-split").stdout


@pytest.mark.parametrize(
    "line",
    [
        "gemm",
        "tune",
        "compare",
        "array",
        "link",
        "workload gpt2 --step-budget-ms 9",
        "serving gpt2",
    ],
)
def test_every_tab_that_a_command_prints_exists(line, monkeypatch):
    found, panel = {}, View.panel
    monkeypatch.setattr(View, "panel", lambda view, key: found.setdefault(key, panel(view, key)))
    run(line)
    assert found and None not in found.values(), found


def test_sweep_writes_the_grid_in_order():
    done = run("sweep --m 1:3 --type-b bf16,fp8 --sram-mib 2:4:x2 --overlap false,true --k 300")
    frame = pd.read_csv(io.StringIO(done.stdout))
    assert len(frame) == 24 and frame.m.is_monotonic_increasing
    for row in frame.itertuples():
        hardware = majestic.Hardware(sram_mib=row.sram_mib)
        alone = majestic.estimate(
            row.m, 300, 256, type_b=row.type_b, overlap=row.overlap, hardware=hardware
        )
        assert (row.total_ns, row.fits) == (pytest.approx(alone.total_ns), alone.fits)
    assert set(frame.rate_table) == {"stand-in (approximation)"}


@pytest.mark.parametrize("name", ["overlap", "multicast"])
def test_a_sweep_takes_a_switch_alone_or_as_a_list(name):
    for text, expected in (("", [True]), ("false,true", [False, True])):
        done = run(f"sweep --columns {name} --{name} {text}".strip())
        assert pd.read_csv(io.StringIO(done.stdout))[name].tolist() == expected
    for flag, expected in (("", True), (f" --no-{name}", False)):
        done = run(f"sweep --columns {name} --link v=2&{name}=true{flag}")
        assert pd.read_csv(io.StringIO(done.stdout))[name].tolist() == [expected]


def test_a_long_sweep_comes_in_chunks_with_progress(tmp_path):
    done = run("sweep --m 1:250001 --columns m,passes -o", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").m.tolist() == list(range(1, 250_002))
    assert "250,001 points" in done.stderr


def test_a_sweep_says_how_it_read_a_comma_and_links_to_its_heatmap():
    done = run("sweep --n 14,336 --aius 1:4 --print-link")
    assert "n 14,336 is read as a list" in done.stderr
    scenario, _ = from_link(done.stderr.splitlines()[-1])
    assert (scenario.tab, scenario.sweep_x, scenario.sweep_x_values) == ("sweep", "aius", "1:4")


@pytest.mark.parametrize(
    ("flag", "text", "values", "warned"),
    [
        ("aius", "1,all", [1, 12], False),
        ("m", "64,128,256", [64, 128, 256], False),
        ("m", "512,256,128", [512, 256, 128], False),
        ("m", "1,048,576", [1048576], False),
        ("m", "128,256", [128, 256], True),
        ("m", "16,777,216", [16, 777, 216], True),
    ],
)
def test_a_list_is_questioned_only_if_it_could_be_one_number(flag, text, values, warned):
    done = run(f"sweep --{flag} {text} --columns {flag}")
    assert done.stdout.split() == [flag, *map(str, values)]
    assert ("For one number" in done.stderr) == warned


def test_the_apps_sweep_takes_and_refuses_the_same_values():
    def blocks(query):
        s = from_link(f"/hardware?{query}").scenario
        return blocks_of(SCREENS["hardware"], s, SCREENS["hardware"].view(s).panel("sweep"))

    (refusal,) = blocks("sweep_x=sxm_mib&sweep_x_values=0:64:x2")
    assert "starts above 0" in refusal.text
    chart, _ = blocks("sweep_x=aius&sweep_x_values=1,all&sweep_y=m&sweep_y_values=64,128,256")
    assert chart.data().aius.tolist() == [1, 1, 1, 12, 12, 12]
    chart, *_ = blocks("sweep_x=memory_gib&sweep_x_values=0.001,1&sweep_y=m&sweep_y_values=4096")
    assert chart.data().fits.tolist() == [False, True]


def test_compare_gives_both_bases_and_loads_a_chip_file(tmp_path):
    majestic.gpu.save_chip(
        majestic.gpu.Chip(name="X", fp8_tflops=100, memory_gbps=1e4), tmp_path / "x.json"
    )
    chips = as_json(f"compare {VENDORS} --chips h100_sxm --chip-file", tmp_path / "x.json")["chips"]
    assert [(c["chip"], c["basis"]) for c in chips] == [
        ("H100 SXM", "ideal"),
        ("H100 SXM", "calibrated"),
        ("X", "ideal"),
    ]
    assert chips[2]["total_ns"] == pytest.approx(2 * 4096**3 / 100e3)
    printed = run(f"compare {VENDORS}").stdout
    assert all(words in printed for words in ("A100 80 GB has no FP8", "flatters", "quantising"))


def test_workload_json_is_exact():
    printed = as_json("workload llama-3.1-8b --phase prefill --batch 1 --tokens 128 --logits all")
    assert (printed["matmul_params"], printed["kv_elements_per_token"]) == (7504658432, 65536)
    assert 2 * printed["macs"] == 1929782493184
    assert printed["macs"] == sum(
        g["m"] * g["k"] * g["n"] * g["count"] * g["repeat"] for g in printed["gemms"]
    )


def test_workload_of_a_table_and_of_a_convolution(tmp_path):
    (tmp_path / "net.csv").write_text("name,m,k,n,sparsity\n=1+1,8,16,32,2:4\n")
    assert "sparsity" in run("workload", tmp_path / "net.csv", "--csv", tmp_path / "out.csv").stdout
    assert "'=1+1,8,16,32" in (tmp_path / "out.csv").read_text()
    (gemm,) = as_json("workload --conv-height 8 --conv-width 8 --conv-stride 2 --batch 3")["gemms"]
    assert (gemm["m"], gemm["k"], gemm["n"]) == (3 * 4 * 4, 9 * 64, 64)


def test_report_holds_the_verdicts_and_keeps_text_as_text(tmp_path):
    link = as_json(f"tune {VENDORS} --print-link")["link"]
    run("report", link, "-o", tmp_path / "r.html", "--title", "<i>T</i>", "--note", "</script>&")
    page = (tmp_path / "r.html").read_text().partition("<script>")[0]
    for words in (
        "&lt;i&gt;T",
        "&lt;/script&gt;&amp;",
        "46.6 µs",
        "9.67 µs",
        "stand-in",
        version("majestic"),
    ):
        assert words in page
    assert link.replace("&", "&amp;") in page


def test_figures_without_kaleido_say_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kaleido", None)
    done = run(
        "report /?v=1 --screens sram -o", tmp_path / "r.html", "--figures", tmp_path, fails=True
    )
    assert 'pip install ".[kaleido]"' in done.stderr
