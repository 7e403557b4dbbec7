from majestic.features.workload.view import view
from majestic.kit.charts.chart import Chart
from majestic.kit.scenario import Scenario
from majestic.kit.workload_settings import workload_changes
from majestic.workload import Gemm, Layers


def charts_of(s, tab):
    return {part.name: part for part in view(s).panel(tab).build() if isinstance(part, Chart)}


def test_a_cache_larger_than_the_servers_memory_does_not_look_like_a_result():
    # 128 KiB of cache a token, so 16 GiB a sequence, and 128 TiB holds just under 8,192.
    s = Scenario(preset="llama-3.1-8b", phase="decode", tokens=131_072, batch=10_000)
    shown = view(s)
    (notice,) = (x for x in shown.notices if x.level == "error")
    assert not shown.runnable and "of the server's 128 TiB" in notice.text
    assert "NOT RUNNABLE" in shown.panels[0].build()[0].footnote[-1]
    assert notice.actions[0].changes == {"batch": 8191}
    assert view(s.changed(batch=8191)).runnable and not view(s.changed(batch=8192)).runnable


def test_a_server_with_no_sxm_still_has_a_chart_of_memory():
    chart = charts_of(Scenario(preset="gpt2", sxm_mib=0), "gpus")["workload-memory"]
    assert chart.title.endswith("past the 0 B on chip") and "Infinity" not in chart.to_json()


def test_bars_of_a_graphs_nodes_that_differ_only_in_their_numbers_are_told_apart():
    gemms = [Gemm(f"MatMul_{i}", 8, 64, n) for i, n in enumerate([64, 64, 256, 256])]
    s = Scenario().changed(**workload_changes(Layers(gemms, origin="graph")))
    labels = charts_of(s, "time")["workload-time"].layout["yaxis"]["ticktext"]
    assert sorted(labels) == ["MatMul_* 8×64×256", "MatMul_* 8×64×64"]
