import pandas as pd
import pytest

from majestic import Hardware, gpu, workload
from majestic.features.workload.charts import time_chart
from majestic.kit.charts.chart import Chart
from majestic.kit.content import rivals

BASIS = "Times rest on the stand-in MACs/cycle table (our guess) and one link per MIND"


def chart(**fields):
    return Chart("name", "A conclusion", [], {}, pd.DataFrame, **fields)


def footnote(figure):
    return figure["layout"]["annotations"][-1]["text"].split("<br>")


@pytest.mark.parametrize("settings", range(0, 40, 3))
def test_a_slides_footnote_has_two_lines_and_loses_nothing_without_saying_so(settings):
    clauses = [f"Figure {i} at {i} GB/s" for i in range(settings)]
    lines = footnote(chart(footnote=["; ".join(["A GEMM", *clauses]), BASIS, "A caveat"]).slide())
    text = " ".join(lines)
    assert len(lines) <= 2 and "A GEMM" in text and BASIS in text and "A caveat" in text
    assert all(clause in text for clause in clauses) != ("not shown" in text)
    assert settings > 12 or "not shown" not in text


def test_what_cannot_run_is_said_under_the_title():
    slide = chart(footnote=["A GEMM", BASIS, "NOT RUNNABLE: too big"]).slide()
    assert "NOT RUNNABLE: too big" in slide["layout"]["title"]["text"]
    assert footnote(slide) == ["A GEMM", BASIS]


def test_a_click_carries_the_points_values_and_what_all_points_assumed():
    clickable = chart(click=("m", "tile_k"), on_click={"auto_tiling": False})
    assert clickable.changes([8, None, "a tip"]) == {"m": 8, "tile_k": None, "auto_tiling": False}


@pytest.mark.parametrize("overlap", [False, True])
def test_a_workloads_bars_are_its_terms_and_add_up_to_each_time(overlap):
    hardware = Hardware(launch_ns=500, bandwidth_gbps=120)
    options = {"overlap": overlap, "allow_split": True, "hardware": hardware}
    bill = workload.estimate("llama-3.1-8b", phase="decode", **options)
    bars = [trace for trace in time_chart(bill, [], is_whole=True).traces if trace["type"] == "bar"]
    assert {"Reduction", "Overhead", "Memory wait"} < {bar["name"] for bar in bars}
    ends = sum(bar["x"] for bar in bars)
    assert ends / ends.sum() == pytest.approx(sorted(bill.share, reverse=True))


def test_no_two_chips_share_a_colour_however_many_there_are(monkeypatch):
    one = gpu.chips()["h100_sxm"]
    own, *presets = (one.model_copy(update={"name": f"Chip {i}"}) for i in range(41))
    monkeypatch.setattr(gpu, "chips", lambda: {chip.name: chip for chip in presets})
    assert len({rivals.color(chip) for chip in (own, *presets)}) == 41
