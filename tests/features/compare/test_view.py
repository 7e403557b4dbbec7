import pytest

from majestic import RateTable, gpu
from majestic.features.compare.baseline import pinned
from majestic.kit.catalogue import SCREENS
from majestic.kit.charts.chart import Chart
from majestic.kit.content.export import labelled
from majestic.kit.scenario import Scenario
from majestic.kit.view import Notice, Table, flattened
from majestic.kit.workload_settings import workload_changes
from majestic.server.parts import PARTS
from majestic.workload import Gemm, Layers

DECODE_70B = Scenario(subject="workload", preset="llama-3.1-70b", phase="decode", tokens=4096)


def parts(view, key, kind):
    return [part for part in flattened(view.panel(key).build()) if isinstance(part, kind)]


def ratios(table):
    column = table.headers.index("One AIU is")
    return {row[0]: row[column] for row in table.rows[2:]}


def test_the_verdict_is_on_the_model_and_only_against_a_chip_that_holds_it():
    view = SCREENS["compare"].view(DECODE_70B.changed(chips=("h100_sxm", "h200_sxm")))
    assert "70b decode, batch 1, context 4,096 takes" in view.headline.lower()
    assert "one calibrated H200 SXM" in view.headline
    table, *_ = parts(view, "winners", Table)
    assert ratios(table)["H100 SXM"] == "✗ no ratio: it takes 2 of them"
    assert ratios(table)["H200 SXM"].endswith("× slower")
    data = table.data()
    assert data.chip[:2].tolist() == ["Majestic, 1 AIU", "Majestic, 12 AIUs"]
    assert data.ratio.notna().tolist() == [False, False, False, False, True, True]


@pytest.mark.parametrize(
    ("screen", "tabs"),
    [(SCREENS["compare"], ("times", "winners")), (SCREENS["workload"], ("gpus", "gpus"))],
)
def test_a_gpu_that_cannot_hold_the_model_gets_no_ratio_and_leads_to_serving(screen, tabs):
    view = screen.view(DECODE_70B.changed(chips=("h100_sxm",)))
    chart, table = parts(view, tabs[0], Chart)[0], parts(view, tabs[1], Table)[0]
    notice = [*parts(view, tabs[0], Notice), *view.notices][0]
    for text in (view.headline, chart.title, *ratios(table).values()):
        assert "faster" not in text
        assert "slower" not in text
    assert "can hold" in chart.title
    assert notice.actions[0].route == "serving"


def test_memory_is_gib_so_one_h100_holds_70b_in_fp8_up_to_the_batch_that_fills_it():
    s = DECODE_70B.changed(weights="FP8", batch=8, chips=("h100_sxm",), step_budget_ms=1000)
    assert "one calibrated H100 SXM" in SCREENS["compare"].view(s).headline
    # 80 GiB less 67.7 of weights and embeddings, at 1.25 GiB of cache a user.
    *_, table = parts(SCREENS["compare"].view(s), "winners", Table)
    assert table.rows[2][-1] == "9 (memory is full)"
    assert "one calibrated H100 SXM" in SCREENS["compare"].view(s.changed(batch=9)).headline
    assert "no chosen chip can hold" in SCREENS["compare"].view(s.changed(batch=10)).headline


@pytest.mark.parametrize("basis", ["calibrated", "ideal"])
def test_a_chip_has_one_time_on_the_screen(basis):
    view = SCREENS["compare"].view(Scenario(m=2048, chips=("b200_sxm", "tpu_v5e"), gpu_basis=basis))
    table, _ = parts(view, "winners", Table)
    assert [row[:2] for row in table.rows[2:]] == [["B200 SXM", basis], ["TPU v5e", "ideal"]]
    assert [metric.value for metric in view.metrics] == [row[2] for row in table.rows]


def test_a_tiling_that_overflows_is_not_compared():
    view = SCREENS["compare"].view(Scenario(k=8192))
    assert "not compared" in view.headline
    assert set(ratios(*parts(view, "winners", Table)).values()) == {"✗ not runnable"}


def test_a_presets_fit_in_a_users_chip_is_named_as_such():
    own = gpu.chips()["h100_sxm"].model_copy(update={"name": "Mine"})
    view = SCREENS["compare"].view(
        Scenario(custom_chip=own, chips=("custom", "h100_sxm"), type_b="FP8")
    )
    _, caveat = parts(view, "winners", str)
    assert caveat.startswith("Mine in FP8 is calibrated by a preset's fit.")


@pytest.mark.parametrize("dtype", ["INT4", "NVFP4"])
def test_where_no_chip_runs_a_type_the_button_finds_one_that_does(dtype):
    s = Scenario(type_a=dtype, type_b=dtype, chips=("h100_sxm",))
    (action,) = SCREENS["compare"].view(s).notices[-1].actions
    assert " than one " in SCREENS["compare"].view(s.changed(**action.changes)).headline


def against_baseline(before, **changes):
    view = SCREENS["compare"].view(before.changed(**pinned(before), **changes, tab="baseline"))
    chart, table = view.panel("baseline").build()
    return view, chart, {label: cells for label, *cells in table.rows}


def test_the_baseline_tab_gives_the_change_and_the_inputs_behind_it():
    view, chart, rows = against_baseline(Scenario(overlap=True), clock_ghz=0.5)
    assert [metric.value for metric in view.metrics] == ["5.09 µs", "10.2 µs", "+100%", "1"]
    assert view.metrics[-1].note == "Clock" and rows["Compute"][-1] == "+100%"
    assert chart.title == "The time rises from 5.09 µs to 10.2 µs"


def test_with_work_uncounted_no_part_of_the_baseline_tab_takes_a_ratio():
    layers = Layers([Gemm("a", 64, 4096, 4096)], uncounted=["a scan"])
    before = Scenario(subject="workload").changed(**workload_changes(layers))
    view, chart, rows = against_baseline(before, clock_ghz=2)
    assert view.headline.count("at least") == chart.title.count("at least") == 2
    assert "baseline's at least" not in view.headline and "falls" not in chart.title
    assert view.metrics[2].value == "✗ no ratio"
    for old, new, change in (rows["Total time"], rows["Compute"]):
        assert old.startswith("at least") and new.startswith("at least") and not change


def test_against_what_overflows_only_the_sram_needed_has_a_ratio():
    *_, rows = against_baseline(Scenario(), k=8192)
    assert [label for label, cells in rows.items() if "%" in cells[-1]] == ["SRAM needed"]


def test_the_outlined_cell_has_the_winner_of_the_headline():
    outlined = set()
    for s in (Scenario(), Scenario(auto_tiling=True), Scenario(m=1, k=65536, auto_tiling=True)):
        view = SCREENS["compare"].view(s)
        (chart,) = parts(view, "winners", Chart)
        outlined.add("shapes" in chart.layout)
        wins = "faster than" in view.headline
        for box in chart.layout.get("shapes", ()):
            cell = chart.traces[0]["text"][round(box["y0"] + 0.5)][round(box["x0"] + 0.5)]
            assert cell.startswith("✓") == wins
        assert "shapes" in chart.layout or chart.subtitle.endswith("Majestic wins") == wins
    assert outlined == {True, False}


def test_the_map_takes_no_ratio_against_a_chip_that_cannot_hold_a_cell():
    (chart,) = parts(
        SCREENS["compare"].view(Scenario(count=100, chips=("h100_sxm",))), "winners", Chart
    )
    # One row by a square of 16,384 is 0.5 GiB of weights, and by one of 32,768 it is 2 GiB.
    *_, held, too_large = (row[0] for row in chart.traces[0]["text"])
    assert held.endswith("×") and too_large == "✓<br>alone"


def test_no_ratio_is_taken_where_the_servers_memory_cannot_hold_the_model():
    s = DECODE_70B.changed(memory_gib=100, chips=("b200_sxm",))
    view = SCREENS["compare"].view(s)
    assert "of the server's 100 GiB of memory, so it is not compared" in view.headline
    assert not view.runnable
    assert set(ratios(*parts(view, "winners", Table)).values()) == {"✗ not runnable"}
    assert "in memory cannot run, so there is no ratio" in against_baseline(s, aius=6)[0].headline


def test_the_servers_largest_batch_ends_where_its_memory_does():
    s = DECODE_70B.changed(weights="FP8", memory_gib=80, chips=("h100_sxm",), step_budget_ms=1000)
    *_, table = parts(SCREENS["compare"].view(s), "winners", Table)
    assert [row[-1] for row in table.rows] == ["9 (memory is full)"] * 3


def test_the_baselines_data_gives_each_row_its_own_basis_and_the_charts_parts():
    s = DECODE_70B.changed(**pinned(DECODE_70B), rates=RateTable("lab", bf16=[(64, 9000)]))
    (chart,) = parts(SCREENS["compare"].view(s), "baseline", Chart)
    rows = labelled(chart.data(), s)
    assert rows.rate_table.tolist() == ["stand-in (approximation)", "lab"]
    parts_ns = rows[[part.attribute for part in PARTS.values()]].sum(axis=1)
    assert parts_ns.tolist() == pytest.approx(rows.total_ns.tolist())
