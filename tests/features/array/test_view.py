"""The two screens inside the array: their views, their pages and their commands."""

import json
import random
import re

import numpy as np
import plotly.graph_objects as go
import pytest
from click.testing import CliRunner
from hypothesis import assume, given, settings
from streamlit.testing.v1 import AppTest

from majestic.array import link, systolic
from majestic.array.grid import COMPUTING
from majestic.array.wavefront import Wavefront
from majestic.core.settings import Choice, Flag, own_settings
from majestic.core.units import percent
from majestic.features.array.real_chips import tpu_actions
from majestic.features.array.settings import Settings as ArraySettings
from majestic.kit.catalogue import SCREENS, blocks_of, view_or_notice
from majestic.kit.charts.chart import Chart
from majestic.kit.content import wording
from majestic.kit.content.wording import GENERIC_ARRAY
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Notice, Table
from majestic.server import RateTable
from majestic.shell.cli import main
from tests.conftest import ROOT
from tests.kit.strategies import scenarios
from tests.shell.driver import notices

TABS = [(name, p.key) for name in ("array", "link") for p in SCREENS[name].view(Scenario()).panels]


def parts(name, tab, s, kind=object):
    panel = SCREENS[name].view(s).panel(tab)
    blocks = blocks_of(SCREENS[name], s, panel)
    flat = [part for b in blocks for part in (b if isinstance(b, tuple) else (b,))]
    return [part for part in flat if isinstance(part, kind)]


def metrics(name, s):
    return {metric.label: metric.value for metric in SCREENS[name].view(s).metrics}


def random_value(rng, setting):
    if isinstance(setting, Flag):
        return rng.random() < 0.5
    if isinstance(setting, Choice):
        return rng.choice(list(setting.options))
    low = setting.low or 1e-3
    between = low * (setting.high / low) ** rng.random()
    value = rng.choice([setting.low, setting.high, between, between])
    return round(value) if setting.integral else value


def random_scenario(seed):
    rng = random.Random(seed)
    names = [*own_settings(ArraySettings), "m", "k", "n", "tokens", "batch", "bandwidth_gbps"]
    names += [name for name in SETTINGS if name.startswith("conv_")]
    return Scenario(**{n: random_value(rng, SETTINGS[n]) for n in names if rng.random() < 0.6})


@pytest.mark.parametrize(("name", "tab"), TABS)
def test_each_chart_is_valid_and_says_what_it_rests_on(name, tab):
    s = Scenario(m=600, dataflow="ws", wave_k=2, wave_rows=2)
    for chart in parts(name, tab, s, Chart):
        go.Figure(json.loads(chart.to_json()))
        assert (wording.rests_on(s) if tab == "mind" else GENERIC_ARRAY) in " ".join(chart.footnote)
        assert len(chart.data())


@pytest.mark.parametrize("seed", range(25))
def test_any_setting_gives_a_picture_or_a_remedy(seed):
    s = random_scenario(seed)
    for name, tab in TABS:
        view = view_or_notice(SCREENS[name], s := s.changed(tab=tab))
        for part in [view] if isinstance(view, Notice) else parts(name, tab, s):
            if isinstance(part, Notice) and part.level == "error":
                assert part.actions[0].label != "Reset everything"
            if isinstance(part, Chart):
                layout = json.loads(part.to_json())["layout"]
                ranges = [layout[axis]["range"] for axis in ("xaxis", "yaxis")]
                assert all(None not in ends and ends[0] != ends[1] for ends in ranges)


@pytest.mark.parametrize(
    ("position", "folds", "time", "published"),
    [(0, "9", "17.4 µs", "9 steps, 18 µs"), (1, "4", "30.8 µs", "4 steps, 32 µs")],
)
def test_the_tpu_is_one_click_from_any_scenario(position, folds, time, published):
    s = Scenario(sparse=True, packing="4", m=7).changed(**tpu_actions()[position].changes)
    assert (metrics("array", s)["Folds"], metrics("array", s)["Time"]) == (folds, time)
    assert published in SCREENS["array"].view(s).notices[0].text
    assert published not in SCREENS["array"].view(s.changed(k=601)).notices[0].text


def test_assumptions_are_named_in_view_and_on_charts_until_reset():
    s = Scenario(packing="2", hide_load=True)
    (notice,) = SCREENS["array"].view(s).notices
    for text in (notice.text, *(c.footnote[0] for c in parts("array", "cycles", s, Chart))):
        assert "Hardware assumptions: Narrower types 2" in text
        assert "What-ifs: Hide the load" in text
    assert s.changed(**notice.actions[0].changes) == Scenario()


def test_the_folds_are_laid_over_the_matrix_that_stays():
    s = Scenario(m=5, k=600, n=300, array_rows=256, dataflow="ws")
    _, chart, _ = parts("array", "cycles", s, Chart)
    edges = chart.data().groupby(["axis", "matrix_cells"]).fold_edge_cells.agg(list)
    assert dict(edges) == {("K", 600): [0, 256, 512, 768], ("N", 300): [0, 128, 256, 384]}
    assert chart.title == f"B takes 9 folds, with {percent(1 - 600 * 300 / (768 * 384))} padding"
    huge = Scenario(m=10**9, k=1, n=10**9, array_rows=1, array_cols=1)
    down = parts("array", "cycles", huge, Chart)[1].data().query("axis == 'M'").fold_edge_cells
    assert (len(down), down.max()) == (65, 10**9)


@pytest.mark.parametrize(("dataflow", "axis"), [("os", "k"), ("ws", "m"), ("is", "n")])
def test_the_stream_curve_varies_the_streamed_dimension(dataflow, axis):
    case = {"m": 77, "k": 333, "n": 555, "dataflow": dataflow}
    curve = parts("array", "cycles", Scenario(**case, packing="2"), Chart)[2].data()
    expected = systolic(**case | {axis: curve["length"]}, packing=2).utilization
    np.testing.assert_array_equal(curve["utilization"], expected)
    assert curve["length"][curve["current"]].tolist() == [case[axis]]


def test_an_edited_cost_reaches_the_energy_chart():
    spent = parts("array", "grids", Scenario(cost_dram=512), Chart)[2].data()
    assert spent.dram_per_mac.tolist() == [3 * 512 / 256] * 4


@pytest.mark.parametrize("work", ["gemm", "workload"])
def test_applying_the_best_grid_leaves_nothing_to_gain(work):
    s = Scenario(m=16, k=4096, n=4096, array_for=work, phase="decode")
    table, _ = parts("array", "grids", s, Table)
    assert "of all with at most 16,384 cells" in table.title and "faster" in table.rows[0][-1]
    after, _ = parts("array", "grids", s.changed(**table.actions[0].changes), Table)
    assert after.rows[0][-1] == "the same"


@pytest.mark.parametrize(
    ("tab", "subject"),
    [("wavefront", "4×6×4"), ("convolution", "AlexNet"), ("published", "AlexNet")],
)
def test_a_tab_with_a_grid_of_its_own_has_its_own_headline(tab, subject):
    assert subject in SCREENS["array"].view(Scenario(tab=tab)).headline


def test_a_convolution_is_compared_with_eyeriss_only_on_its_grid():
    assert "39.2 ms" in parts("array", "convolution", Scenario(), str)[0]
    assert "Eyeriss" not in parts("array", "convolution", Scenario(rs_rows=13), str)[0]
    own = Scenario(rs_layer="own", conv_height=14, conv_width=20)
    # Four 3 × 14 sets at once, of 64 × 64; a pass takes 3 × 20 cycles.
    assert f"{64 * 64 // 4 * 60:,} cycles" in parts("array", "convolution", own, str)[0]


def test_a_grouped_convolution_has_the_macs_of_its_gemms():
    s = Scenario(rs_layer="own", conv_groups=8, conv_stride=2, tab="convolution")
    spent = parts("array", "convolution", s, Chart)[1].data()
    assert spent.mac_accesses.tolist() == [28 * 28 * 64 * 8 * 9] * 4


def test_the_four_dataflows_stand_beside_the_published_range():
    table, _ = parts("array", "convolution", Scenario(), Table)
    assert "1.4 to 2.5×" in table.title
    assert table.headers[1:] == [
        "Row-stationary",
        "Weight-stationary",
        "Output-stationary",
        "No local reuse",
    ]
    assert table.rows[-1] == ["All five", "8.37", "7.78 (0.93×)", "8.28 (0.99×)", "25.5 (3.05×)"]
    free_registers, _ = parts("array", "convolution", Scenario(cost_register=0), Table)
    assert free_registers.rows[-1][1:3] == ["3.98", "6.78 (1.70×)"]


def test_a_convolution_too_large_for_a_gemm_keeps_its_mapping():
    s = Scenario(rs_layer="own", conv_height=10**6, conv_width=10**6, tab="convolution")
    assert [chart.name for chart in parts("array", "convolution", s, Chart)] == [
        "convolution-mapping"
    ]
    assert "As a GEMM" in parts("array", "convolution", s, str)[0]


@pytest.mark.parametrize("dataflow", ["os", "ws", "is"])
def test_the_wavefront_fills_in_the_product(dataflow):
    s = Scenario(wave_m=3, wave_k=5, wave_n=4, wave_rows=2, wave_cols=3, dataflow=dataflow)
    (chart,) = parts("array", "wavefront", s)
    a, b = (np.array(chart.traces[i]["text"], dtype=int) for i in (2, 3))
    first, last = (chart.frames[i]["data"][1] for i in (0, -1))
    assert not np.any(first["z"])
    assert np.min(last["z"]) == 2
    assert np.array(last["text"], dtype=int).tolist() == (a @ b).tolist()


@pytest.mark.parametrize("dataflow", ["os", "ws", "is"])
def test_the_lit_operands_are_those_in_the_busy_cells(dataflow):
    wave = Wavefront(3, 5, 4, 2, 3, dataflow)
    for index, frame in enumerate(wave.run.frames):
        busy, (in_a, in_b) = frame.phase == COMPUTING, wave.in_use(index)
        assert sorted(wave.a[in_a]) == sorted(frame.a[busy])
        assert sorted(wave.b[in_b]) == sorted(frame.b[busy])


def test_the_link_feeds_the_array_that_was_chosen_until_it_is_given_its_own():
    def headline(**settings):
        return SCREENS["link"].view(Scenario(**settings)).headline

    assert headline().startswith("A 128×128 array needs 5.12 B/cycle")
    assert SCREENS["array"].view(Scenario()).headline.startswith("A 128×128 ")
    assert headline(array_cols=512).startswith("A 128×512 array needs 20.48 B/cycle")
    assert headline(array_cols=512, link_n=256).startswith("A 256×256 array needs 10.24 B/cycle")
    assert "needs 41.6 B/cycle" in headline(array_rows=16, array_cols=1024, link_shared=True)


def test_the_link_says_when_it_has_stopped_following_the_array_and_offers_the_way_back():
    following = Scenario(array_rows=16, array_cols=1024)
    assert "It is the grid of the Array screen" in SCREENS["link"].view(following).notices[0].text
    parted = following.changed(link_n=64)
    (notice,) = SCREENS["link"].view(parted).notices
    assert "does not follow the Array screen's 16×1024 grid" in notice.text
    assert parted.changed(**notice.actions[0].changes) == following


@pytest.mark.parametrize(("rows", "cols"), [(16, 1024), (1024, 16), (143, 100)])
@pytest.mark.parametrize("shared", [False, True])
def test_every_chart_of_the_link_is_about_the_oblong_array(rows, cols, shared):
    s = Scenario(array_rows=rows, array_cols=cols, link_shared=shared)
    _, _, size, *maps = parts("link", "utilisation", s, Chart)
    pace = max(100, 4 * (rows + cols if shared else max(rows, cols)) / 8)
    assert size.traces[-1]["x"] == [max(rows, cols)]
    assert size.traces[-1]["y"] == [pytest.approx(cols / pace)]
    assert size.data().set_index("side").output_per_cycle[max(rows, cols)] == pytest.approx(
        cols / pace
    )
    assert not any("shapes" in chart.layout for chart in maps)
    busy_rows, busy_cols = map(int, metrics("link", s)["Largest it keeps busy"].split("×"))
    assert link(busy_rows, 100, 8, shared, cols=busy_cols).bound == "array size"
    assert link(busy_rows + 1, 100, 8, shared, cols=busy_cols + 1).bound == "link bandwidth"


def test_each_plateau_is_given_exactly():
    sentence = SCREENS["link"].view(Scenario(link_n=256, link_shared=True)).method[-1]
    assert re.findall(r"([\d.]+) B/cycle", sentence) == ["81.92", "40.96", "20.48", "10.24"]


def test_both_regions_are_named_about_the_balance_point():
    chart = parts("link", "utilisation", Scenario(), Chart)[2]
    spans = {trace["name"]: (trace["x"][0], trace["x"][-1]) for trace in chart.traces[:2]}
    assert spans == {"Array-size-bound": (32, 200), "Link-bandwidth-bound": (200, 1024)}


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("saved", "cycles"), [({}, (50, 50)), ({"separate_mvm_cycles": 30}, (30, 100))]
)
def test_a_map_follows_the_mvm_time_and_a_click_opens_its_cell(shared, saved, cycles):
    s = Scenario(mvm_cycles=50, link_shared=not shared, **saved)
    chart = parts("link", "utilisation", s, Chart)[3 + shared]
    cells = chart.traces[0]
    after = s.changed(**chart.changes(cells["customdata"][2][4]))
    expected = Scenario(link_n=512, link_bandwidth=4, link_shared=shared, mvm_cycles=cycles[shared])
    assert after == expected
    marker = parts("link", "utilisation", after, Chart)[0].traces[-1]
    assert marker["y"] == [cells["z"][2][4]] == [pytest.approx(cycles[shared] / 512 / (1 + shared))]


@pytest.mark.parametrize("seed", range(40))
def test_the_bandwidth_and_size_that_are_named_keep_the_array_busy_when_typed(seed):
    s = random_scenario(seed) if seed else Scenario(link_n=128, mvm_cycles=60, link_value_bytes=1)
    said = metrics("link", s)
    typed = float(said["Required"].split()[0].replace(",", ""))
    assert said["Required"] in SCREENS["link"].view(s).headline
    assert link(**s.link_inputs | {"bandwidth": typed}).bound == "array size"
    assert link(**s.link_inputs | {"bandwidth": typed * 0.98}).bound == "link bandwidth"
    n = int(said["Largest N it keeps busy"].replace(",", ""))
    if 0 < n < 10**9:
        assert link(**s.link_inputs | {"n": [n, n + 1]}).bound.tolist() == [
            "array size",
            "link bandwidth",
        ]


def test_a_mind_is_as_busy_as_the_server_model_says():
    s = Scenario(m=2048, k=4096, n=14336, tile_k=1024, overlap=True, memory_gbps=100, tab="mind")
    s = s.changed(sxm_mib=0)
    assert s.result.busy_share == pytest.approx(0.33, abs=0.005)
    assert f"MIND computes {percent(s.result.busy_share)}" in SCREENS["link"].view(s).headline
    assert "Memory holds it there" in parts("link", "mind", s, Notice)[0].text


@settings(max_examples=60)
@given(s=scenarios())
def test_the_advice_for_a_minds_link_holds(s):
    view = view_or_notice(SCREENS["link"], s := s.changed(tab="mind"))
    assume(not isinstance(view, Notice))
    (advice,) = parts("link", "mind", s, Notice)
    assume(advice.actions)
    after = s.changed(**advice.actions[0].changes)
    assert f"compute {percent(after.result.busy_share)} of" in advice.text
    links = after.changed(memory_gbps="unlimited").result
    assert links.transfer_ns <= links.compute_ns * (1 + 1e-11)
    assert links.transfer_ns > 0.98 * links.compute_ns or after.bandwidth_gbps == 0.001


def test_the_mind_follows_the_rate_table_and_never_hides_an_overflow():
    def plateau_gbps(rate):
        s = Scenario(rates=RateTable(name="mine", bf16=[(1, rate), (4096, rate)]))
        assert "“mine”" in parts("link", "mind", s, str)[-1]
        curve = parts("link", "mind", s, Chart)[0].data()
        return curve.bandwidth_gbps[curve.busy_share > 1 - 1e-9].min()

    assert plateau_gbps(2000) == pytest.approx(2 * plateau_gbps(1000))
    assert "Not runnable" in parts("link", "mind", Scenario(k=4096), Notice)[0].text
    assert not SCREENS["link"].view(Scenario(k=4096, tab="mind")).runnable


def page(name, **query):
    app = AppTest.from_file(str(ROOT / "pages" / f"{name}.py"), default_timeout=30)
    app.query_params.update(query)
    return app.run()


@pytest.mark.parametrize(("name", "tab"), TABS)
def test_each_tab_of_the_pages_runs(name, tab):
    app = page(name, tab=tab, array_for="workload", rs_layer="own")
    assert not app.exception
    assert not notices(app, "warning")
    assert (GENERIC_ARRAY in notices(app, "info")[0]) == (tab != "mind")


def test_the_tpu_button_changes_the_page():
    app = page("array").button(key="act_tpu_1").click().run()
    assert "512×512" in app.subheader[0].value
    assert "600×600×600" in app.subheader[0].value


def run(line):
    return CliRunner().invoke(main, line.split())


def test_majestic_array():
    line = "array --m 600 --k 600 --n 600 --rows 256 --cols 256 --dataflow ws"
    result = json.loads(run(f"{line} --json").output)
    assert (result["cycles"], result["a_reads"], result["c_writes"]) == (
        12_294,
        1_080_000,
        1_080_000,
    )
    assert result["energy"]["per_mac"] == pytest.approx(8.58, abs=0.005)
    assert all(text in run(line).output for text in ("12,294", "26.8%", "4,590", GENERIC_ARRAY))
    assert (
        json.loads(run("array --m 1e9 --k 1e9 --n 1e9 --rows 1 --cols 1 --json").output)["cycles"]
        == 10**27
    )


def test_majestic_link():
    line = "link --n 256 --mvm-cycles 100 --bandwidth 8"
    assert json.loads(run(f"{line} --json").output)["required_bandwidth"] == 10.24
    shared = json.loads(run(f"{line} --shared --json").output)
    assert (shared["required_bandwidth"], shared["balance_n"]) == (20.48, 100)
    oblong = json.loads(
        run("link --link v=2&link_n=8 --rows 16 --cols 1024 --shared --json").output
    )
    assert oblong["required_bandwidth"] == 41.6
    assert "not both" in run("link --n 8 --rows 16").output
    assert all(text in run(line).output for text in ("10.24", GENERIC_ARRAY, "stand-in"))


@pytest.mark.parametrize(
    ("line", "named"), [("array --rows 0", "rows"), ("link --mvm-cycles x", "mvm_cycles")]
)
def test_a_bad_flag_is_named(line, named):
    result = run(line)
    assert result.exit_code == 1
    assert named in result.output
